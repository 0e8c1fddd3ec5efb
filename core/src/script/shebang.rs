//! The `#!` line that a script may start with, and a library must.
//!
//! The code that follows keeps that line's end, so that its line numbers count from the top.

use super::Flags;
use crate::{CommandError, Result, words};

const ENDLESS: CommandError = CommandError::Fixed("ERR Invalid script shebang");
const UNBALANCED: CommandError = CommandError::Fixed("ERR Invalid engine in script shebang");
const NO_METADATA: CommandError = CommandError::Fixed("ERR Missing library metadata");
const BAD_METADATA: CommandError = CommandError::Fixed("ERR Invalid library metadata");
const NO_NAME: CommandError = CommandError::Fixed("ERR Library name was not given");
const TWO_NAMES: CommandError =
    CommandError::Fixed("ERR Invalid metadata value, name argument was given multiple times");
const BAD_NAME: CommandError = CommandError::Fixed(
    "ERR Library names can only contain letters, numbers, or underscores(_) and must be at least \
     one character long",
);

/// A script's flags, if it has the line, and its code.
pub fn of_script(source: &[u8]) -> Result<(Option<Flags>, &[u8])> {
    if !source.starts_with(b"#!") {
        return Ok((None, source));
    }
    let (line, code) = first_line(source).ok_or(ENDLESS)?;
    let words = words::split(line).map_err(|_| UNBALANCED)?;
    let refuse = |why: &str, word: &[u8]| CommandError::quoting(&[why.as_bytes(), word]);
    if words[0] != b"#!lua" {
        return Err(refuse("ERR Unexpected engine in script shebang: ", &words[0]));
    }
    let mut flags = Flags::empty();
    for option in &words[1..] {
        let names = option.strip_prefix(b"flags=");
        let names = names.ok_or_else(|| refuse("ERR Unknown lua shebang option: ", option))?;
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            flags |= Flags::named(name)
                .ok_or_else(|| refuse("ERR Unexpected flag in script shebang: ", name))?;
        }
    }
    Ok((Some(flags), code))
}

/// A library's name and its code.
pub fn of_library(source: &[u8]) -> Result<(String, &[u8])> {
    if !source.starts_with(b"#!") {
        return Err(NO_METADATA);
    }
    let (line, code) = first_line(source).ok_or(BAD_METADATA)?;
    let words = words::split(line).map_err(|_| BAD_METADATA)?;
    let mut name = None;
    for option in &words[1..] {
        let Some((_, value)) =
            option.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name="))
        else {
            return Err(CommandError::quoting(&[b"ERR Invalid metadata value given: ", option]));
        };
        if name.replace(value).is_some() {
            return Err(TWO_NAMES);
        }
    }
    let name = valid_name(name.ok_or(NO_NAME)?)?;
    let engine = &words[0][2..];
    if !engine.eq_ignore_ascii_case(b"lua") {
        return Err(CommandError::quoting(&[b"ERR Engine '", engine, b"' not found"]));
    }
    Ok((name, code))
}

/// The name of a library or a function.
pub fn valid_name(name: &[u8]) -> Result<String> {
    if name.is_empty() || !name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(BAD_NAME);
    }
    Ok(String::from_utf8_lossy(name).into())
}

fn first_line(source: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b'\n', source).map(|end| source.split_at(end))
}
