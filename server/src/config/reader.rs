//! Reads directives from files and arguments into a [`Config`]; the last value of each wins.
//!
//! Files are bytes, not text, so a comment may be in any encoding. An error says where and why, and never
//! repeats a value, which may be a password.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tutti_core::words;

use super::directive::{Directive, Support};
use super::syntax::{self, Invalid};
use super::{Config, Statement};

pub const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_FILES: usize = 1000;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Why the configuration cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct ConfigError {
    place: String,
    problem: String,
}

impl ConfigError {
    pub(super) fn new(place: &str, problem: impl ToString) -> Self {
        Self { place: place.to_owned(), problem: problem.to_string() }
    }
}

pub struct Reader {
    config: Config,
    /// The directives that were given, in order, and where each was given last.
    given: Vec<(&'static Directive, String)>,
    /// The files being read, outermost first.
    open_files: Vec<PathBuf>,
    files_read: usize,
}

impl Reader {
    pub fn new() -> Self {
        Self {
            config: Config::declared(),
            given: Vec::new(),
            open_files: Vec::new(),
            files_read: 0,
        }
    }

    /// What a file would come to with this text, if the server started in the same folder again.
    pub fn reload(text: &[u8], file: &Path, started_in: &Path) -> Result<Config, ConfigError> {
        let mut reader = Self::new();
        reader.config.started_in = started_in.to_owned();
        reader.read_lines(text, &file.display().to_string())?;
        Ok(reader.config.resolve())
    }

    /// Only final values must be ones that the server can keep, so `--save ""` can override a file's rules.
    pub fn finish(self) -> Result<Config, ConfigError> {
        for (directive, place) in &self.given {
            let outcome = directive.check_promise(&self.config);
            outcome
                .map_err(|why| ConfigError::new(place, format!("{}: {why}", directive.name())))?;
        }
        Ok(self.config.resolve())
    }

    /// Reads the file that was named at `place`.
    pub fn read_file(&mut self, path: &Path, place: &str) -> Result<(), ConfigError> {
        let unreadable = |why: &dyn ToString| {
            ConfigError::new(place, format!("cannot read {}: {}", path.display(), why.to_string()))
        };
        let file = File::open(path).map_err(|error| unreadable(&error))?;
        // A pipe, such as a shell's `<(...)`, has no canonical path.
        let identity = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if self.open_files.contains(&identity) {
            return Err(unreadable(&"it includes itself"));
        }
        self.files_read += 1;
        if self.files_read > MAX_FILES {
            return Err(unreadable(&format!("the limit is {MAX_FILES} files")));
        }
        self.open_files.push(identity);
        self.read_lines(file, &path.display().to_string())?;
        self.open_files.pop();
        Ok(())
    }

    pub fn read_lines(&mut self, source: impl Read, name: &str) -> Result<(), ConfigError> {
        let contents = read_text(source).map_err(|error| ConfigError::new(name, error))?;
        for (number, line) in significant_lines(&contents) {
            let place = format!("{name}:{number}");
            let words = words::split(line).map_err(|error| ConfigError::new(&place, error))?;
            match words.as_slice() {
                [] => {}
                // A lone word may be a password that slipped off its line.
                [word] if Directive::find(word).is_none() => {
                    return Err(ConfigError::new(
                        &place,
                        "expected a directive, a space and a value",
                    ));
                }
                [name, values @ ..] => self.apply(name, values, &place)?,
            }
        }
        Ok(())
    }

    pub fn apply(
        &mut self,
        name: &[u8],
        values: &[Vec<u8>],
        place: &str,
    ) -> Result<(), ConfigError> {
        let (name, directive) =
            Directive::find(name).ok_or_else(|| ConfigError::new(place, unknown(name)))?;
        if let "user" | "rename-command" = name {
            let Config { users, renames, .. } = &mut self.config;
            let statements = if name == "user" { users } else { renames };
            statements.push(Statement { words: values.to_vec(), place: place.to_owned() });
            return Ok(());
        }
        let invalid = |why| ConfigError::new(place, format!("{name}: {why}"));
        let value = value_of(directive, values).map_err(invalid)?;
        // An unset variable in a start script must not make a master of a replica.
        if name == "replicaof" && value.trim_ascii().is_empty() {
            return Err(invalid("expected a host and a port, or `no one`".into()));
        }
        if name == "include" {
            let files = self.included_files(&value).map_err(invalid)?;
            return files.iter().try_for_each(|file| self.read_file(file, place));
        }
        // The first `save` line replaces the default rules, and further ones add to them, unless they say `""`.
        let adds =
            name == "save" && values != [b""] && self.given.iter().any(|(it, _)| it.name() == name);
        let value = if adds { [directive.read(&self.config), value].join(&b' ') } else { value };
        directive.write(&mut self.config, &value).map_err(invalid)?;
        self.given.retain(|(earlier, _)| earlier.name() != directive.name());
        self.given.push((directive, place.to_owned()));
        Ok(())
    }

    /// As in Redis, a relative path starts from `dir` as set so far, and a pattern may match nothing.
    fn included_files(&self, pattern: &[u8]) -> Result<Vec<PathBuf>, Invalid> {
        let dir = self.config.started_in.join(&self.config.dir);
        if !pattern.iter().any(|byte| b"*?[".contains(byte)) {
            return Ok(vec![dir.join(syntax::path(pattern))]);
        }
        let dir = glob::Pattern::escape(&dir.to_string_lossy());
        let pattern = Path::new(&dir).join(syntax::path(pattern));
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let files = glob::glob_with(pattern.to_str().ok_or("a pattern must be UTF-8")?, options);
        files
            .map_err(|error| error.msg)?
            .map(|file| file.map_err(|error| error.to_string().into()))
            .collect()
    }
}

pub fn read_text(source: impl Read) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut contents)?;
    if contents.len() as u64 > MAX_FILE_BYTES {
        Err(io::Error::other(format!("it is larger than {} MB", MAX_FILE_BYTES >> 20)))
    } else if contents.contains(&0) {
        Err(io::Error::other("it holds NUL bytes, so it is UTF-16 or not text; save it as UTF-8"))
    } else {
        Ok(contents)
    }
}

/// The lines that are neither blank nor comments, with their numbers.
pub fn significant_lines(contents: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    (1..).zip(raw_lines(contents)).filter_map(|(number, line)| Some((number, significant(line)?)))
}

pub fn significant(line: &[u8]) -> Option<&[u8]> {
    // Files that were joined with `cat` have byte-order marks in the middle too.
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
    (!line.is_empty() && !line.starts_with(b"#")).then_some(line)
}

/// The lines with their ends. A bare CR is one too; otherwise a file with those would pass as one long comment.
pub fn raw_lines(contents: &[u8]) -> impl Iterator<Item = &[u8]> {
    contents.chunk_by(|&byte, next| byte != b'\n' && (byte != b'\r' || b"\r\n".contains(next)))
}

fn value_of(directive: &Directive, values: &[Vec<u8>]) -> Result<Vec<u8>, Invalid> {
    match (directive.support, values) {
        (Support::Refused(reason), _) => Err(reason.into()),
        (_, []) if !directive.syntax.takes_many_words() => Err("a value is missing".into()),
        (_, [value]) => Ok(value.clone()),
        (_, [_, rest @ ..]) if rest.iter().any(|word| word.starts_with(b"#")) => {
            Err("a comment must be on a line of its own".into())
        }
        _ if directive.syntax.takes_many_words() => Ok(values.join(&b' ')),
        _ => Err("expected one value; put quotes around one that has spaces".into()),
    }
}

/// Repeats only what looks like a name, since `requirepass=secret` is one word.
fn unknown(word: &[u8]) -> String {
    let name_len = word
        .iter()
        .take_while(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
        .count();
    match (String::from_utf8_lossy(&word[..name_len]), word.get(name_len)) {
        (name, _) if name.is_empty() => "expected a directive's name".into(),
        (name, None) => format!("unknown directive '{name}'"),
        (name, Some(_)) => format!("expected a plain space after '{name}'"),
    }
}
