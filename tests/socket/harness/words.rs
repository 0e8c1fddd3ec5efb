//! Bytes as words of a transcript: `plain`, `"two words\r\n\xff"`, or `"ab"*1000` for repeated text.
//!
//! Invariant: what `Quoted` writes, `Scanner` reads back as the same bytes.

use std::fmt;

/// Shorter runs of one byte are easier to read spelled out.
const LONG_RUN: usize = 24;

pub struct Quoted<'a>(pub &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let escape = |bytes: &[u8]| bytes.escape_ascii().to_string().replace("\\'", "'");
        let mut pending = Vec::new();
        for run in self.0.chunk_by(|a, b| a == b) {
            if run.len() < LONG_RUN {
                pending.extend_from_slice(run);
                continue;
            }
            if !pending.is_empty() {
                write!(f, "\"{}\"", escape(&std::mem::take(&mut pending)))?;
            }
            write!(f, "\"{}\"*{}", escape(&run[..1]), run.len())?;
        }
        if !pending.is_empty() || self.0.is_empty() {
            write!(f, "\"{}\"", escape(&pending))?;
        }
        Ok(())
    }
}

pub fn line_of(words: &[impl AsRef<[u8]>]) -> String {
    words.iter().map(|word| spell(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// An argument as a transcript has it, in quotes only if it needs them.
pub fn spell(word: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.:*_{}([".contains(byte);
    let is_bare = (1..24).contains(&word.len()) && word.iter().all(is_plain);
    if is_bare { word.escape_ascii().to_string() } else { Quoted(word).to_string() }
}

/// The unread part of a line.
pub struct Scanner<'a>(pub &'a str);

impl<'a> Scanner<'a> {
    /// Skips spaces, and says whether anything follows.
    pub fn more(&mut self) -> bool {
        self.0 = self.0.trim_start();
        !self.0.is_empty()
    }

    /// Consumes `prefix` if it comes next.
    pub fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !wanted(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    /// Reads bare and quoted pieces up to a space, or to one of `stops` outside quotes.
    pub fn word(&mut self, stops: &[&str]) -> Result<Vec<u8>, String> {
        let mut word = Vec::new();
        while !stops.iter().any(|stop| self.0.starts_with(stop)) && self.0.starts_with(|c| c != ' ')
        {
            match self.next_char()? {
                '"' => word.extend(self.quoted()?),
                other => word.extend(other.to_string().bytes()),
            }
        }
        Ok(word)
    }

    fn quoted(&mut self) -> Result<Vec<u8>, String> {
        let mut text = Vec::new();
        loop {
            text.extend(self.take_while(|c| c != '"' && c != '\\').bytes());
            if self.next_char()? == '"' {
                break;
            }
            text.push(match self.next_char()? {
                'r' => b'\r',
                'n' => b'\n',
                't' => b'\t',
                '"' => b'"',
                '\\' => b'\\',
                'x' => u8::from_str_radix(
                    &String::from_iter([self.next_char()?, self.next_char()?]),
                    16,
                )
                .map_err(|_| "`\\x` needs two hex digits")?,
                other => return Err(format!("unknown escape `\\{other}`")),
            });
        }
        if !self.eat("*") {
            return Ok(text);
        }
        let count = self
            .take_while(|c| c.is_ascii_digit())
            .parse()
            .map_err(|_| "`*` after quotes needs a count")?;
        Ok(text.repeat(count))
    }

    fn next_char(&mut self) -> Result<char, String> {
        let mut chars = self.0.chars();
        let next = chars.next().ok_or("a quote is not closed")?;
        self.0 = chars.as_str();
        Ok(next)
    }
}

#[test]
fn quoted_bytes_read_back_unchanged() {
    let every_byte: Vec<u8> = (0..=u8::MAX).collect();
    let runs = [b"a".as_slice(), &[0; 100], &[b'7'; 100], b"7 \\' *2"].concat();
    for bytes in [Vec::new(), every_byte, runs] {
        assert_eq!(Scanner(&Quoted(&bytes).to_string()).word(&[]), Ok(bytes));
    }
}
