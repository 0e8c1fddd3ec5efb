//! Splits a line into words, by the quoting rules that inline commands and configuration files share.
//!
//! Double quotes take the escapes `\n`, `\r`, `\t`, `\b`, `\a` and `\xHH`; single quotes take only `\'`. A quote
//! may open inside a word, but must close at its end.

use std::fmt;

use hex::FromHex;

/// A quote was never closed, or was closed in the middle of a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// The words of `line`, without their quotes and escapes.
pub fn split(mut line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let mut words = Vec::new();
    while let Some(start) = line.iter().position(|&byte| !is_blank(byte)) {
        line = &line[start..];
        // Vertical tabs and form feeds are skipped between words, yet do not end one.
        let bare_len = line.iter().take_while(|byte| !b" \t\r\n\"'".contains(byte)).count();
        let mut word = line[..bare_len].to_vec();
        line = match &line[bare_len..] {
            [quote @ (b'"' | b'\''), rest @ ..] => take_quoted(rest, *quote, &mut word)?,
            rest => rest,
        };
        words.push(word);
    }
    Ok(words)
}

/// A word in printable ASCII, quoted if [`split`] needs that to read it back.
pub fn quoted(word: &[u8]) -> impl fmt::Display {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !br#""'\"#.contains(byte);
    let quote = if !word.is_empty() && word.iter().all(is_plain) { "" } else { "\"" };
    fmt::from_fn(move |out| write!(out, "{quote}{}{quote}", word.escape_ascii()))
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Appends the text up to the closing `quote` to `word`, and returns what follows that quote.
fn take_quoted<'a>(
    mut text: &'a [u8],
    quote: u8,
    word: &mut Vec<u8>,
) -> Result<&'a [u8], UnbalancedQuotes> {
    loop {
        let (byte, rest) = match (quote, text) {
            (_, []) => return Err(UnbalancedQuotes),
            (b'"', [b'\\', b'x', high, low, rest @ ..])
                if let Ok([byte]) = <[u8; 1]>::from_hex([*high, *low]) =>
            {
                (byte, rest)
            }
            (b'"', [b'\\', escaped, rest @ ..]) => (unescape(*escaped), rest),
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) if *byte != quote => (*byte, rest),
            (_, [_, next, ..]) if !is_blank(*next) => return Err(UnbalancedQuotes),
            (_, [_, rest @ ..]) => return Ok(rest),
        };
        word.push(byte);
        text = rest;
    }
}

fn unescape(escaped: u8) -> u8 {
    match escaped {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(line: &[u8], words: &[&[u8]]) {
        assert_eq!(split(line).unwrap(), words);
    }

    #[test]
    fn blanks_separate_words() {
        check(b" \t\r\n", &[]);
        check(b"  set\tkey  value\r", &[b"set", b"key", b"value"]);
        check(b"\x0ba\x0cb", &[b"a\x0cb"]);
    }

    #[test]
    fn quotes_keep_blanks_and_may_be_empty() {
        check(br#""a b" '' "" key"x y" "it's""#, &[b"a b", b"", b"", b"keyx y", b"it's"]);
    }

    #[test]
    fn escapes_depend_on_the_quote() {
        check(br#""\n\r\t\b\a\"\\\q\x41\xfF\x4z""#, &[b"\n\r\t\x08\x07\"\\qA\xffx4z"]);
        check(br"'\n\'' \n", &[br"\n'", br"\n"]);
    }

    #[test]
    fn a_quoted_word_reads_back() {
        for word in (0..=u8::MAX).map(|byte| vec![byte, b'a']).chain([Vec::new()]) {
            check(quoted(&word).to_string().as_bytes(), &[&word]);
        }
        assert_eq!(quoted(b"plain").to_string(), "plain");
    }

    #[test]
    fn a_quote_must_close_at_the_end_of_a_word() {
        for line in [r#""open"#, "'open", r#""a"b"#, "'a''b'", r#""a\""#, r#""a\"#, "it's"] {
            assert_eq!(split(line.as_bytes()), Err(UnbalancedQuotes), "{line}");
        }
    }
}
