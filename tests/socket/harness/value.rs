//! A reply, read from the wire and shown in the notation of transcripts.
//!
//! The reader shares no code with the server, and is strict: equal values were equal bytes.

use std::fmt;
use std::io::{self, BufRead};

use super::words::Quoted;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Simple(Vec<u8>),
    Error(Vec<u8>),
    Bulk(Vec<u8>),
    /// With its format, as in `txt:hello`.
    Verbatim(Vec<u8>),
    /// As it was spelled, since clients show those digits to their users.
    Double(Vec<u8>),
    BigNumber(Vec<u8>),
    Int(i64),
    Bool(bool),
    /// RESP2's `$-1`.
    Nil,
    /// RESP2's `*-1`.
    NilArray,
    /// RESP3's `_`.
    Null,
    Array(Vec<Value>),
    Set(Vec<Value>),
    Push(Vec<Value>),
    /// Keys and values, alternating.
    Map(Vec<Value>),
}

impl Value {
    pub fn ok() -> Self {
        Self::Simple(b"OK".into())
    }

    pub fn pong() -> Self {
        Self::Simple(b"PONG".into())
    }

    pub fn bulk(bytes: impl Into<Vec<u8>>) -> Self {
        Self::Bulk(bytes.into())
    }

    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line)?;
        let malformed = || io::Error::other(format!("malformed reply at {}", Quoted(&line)));
        let [marker, rest @ .., b'\r', b'\n'] = line.as_slice() else { return Err(malformed()) };
        let int = || {
            let int = str::from_utf8(rest).ok().and_then(|digits| digits.parse::<i64>().ok());
            int.filter(|int| int.to_string().as_bytes() == rest).ok_or_else(malformed)
        };
        let length = || usize::try_from(int()?).map_err(|_| malformed());
        Ok(match (marker, rest) {
            (b'$', b"-1") => Self::Nil,
            (b'*', b"-1") => Self::NilArray,
            (b'_', b"") => Self::Null,
            (b'#', b"t" | b"f") => Self::Bool(rest == b"t"),
            (b'+', _) => Self::Simple(rest.into()),
            (b'-', _) => Self::Error(rest.into()),
            (b',', _) => Self::Double(rest.into()),
            (b'(', _) => Self::BigNumber(rest.into()),
            (b':', _) => Self::Int(int()?),
            (b'$', _) => Self::Bulk(read_payload(input, length()?)?),
            (b'=', _) => Self::Verbatim(read_payload(input, length()?)?),
            (b'*', _) => Self::Array(read_items(input, length()?)?),
            (b'~', _) => Self::Set(read_items(input, length()?)?),
            (b'>', _) => Self::Push(read_items(input, length()?)?),
            (b'%', _) => Self::Map(read_items(input, length()? * 2)?),
            _ => return Err(malformed()),
        })
    }

    #[track_caller]
    pub fn text(&self) -> String {
        let (Self::Bulk(text) | Self::Verbatim(text)) = self else {
            panic!("expected a string, got {self}")
        };
        String::from_utf8_lossy(text).into_owned()
    }

    #[track_caller]
    pub fn int(&self) -> i64 {
        let Self::Int(int) = self else { panic!("expected an integer, got {self}") };
        *int
    }

    #[track_caller]
    pub fn items(&self) -> &[Value] {
        let Some((_, items)) = self.as_aggregate() else {
            panic!("expected an aggregate, got {self}")
        };
        items
    }

    /// The sign that marks this kind of text in a transcript, and the text.
    pub fn as_text(&self) -> Option<(&'static str, &[u8])> {
        match self {
            Self::Bulk(text) => Some(("", text)),
            Self::Simple(text) => Some(("+", text)),
            Self::Error(text) => Some(("-", text)),
            Self::Verbatim(text) => Some(("=", text)),
            Self::Double(text) => Some((",", text)),
            Self::BigNumber(text) => Some(("(", text)),
            _ => None,
        }
    }

    /// The bracket that opens this kind of aggregate in a transcript, and the items.
    pub fn as_aggregate(&self) -> Option<(&'static str, &[Value])> {
        match self {
            Self::Array(items) => Some(("[", items)),
            Self::Set(items) => Some(("~[", items)),
            Self::Push(items) => Some((">[", items)),
            Self::Map(items) => Some(("{", items)),
            _ => None,
        }
    }
}

fn read_payload(input: &mut impl BufRead, length: usize) -> io::Result<Vec<u8>> {
    let (mut payload, mut end) = (vec![0; length], [0; 2]);
    input.read_exact(&mut payload)?;
    input.read_exact(&mut end)?;
    if end == *b"\r\n" {
        Ok(payload)
    } else {
        Err(io::Error::other("a string is longer than announced"))
    }
}

fn read_items(input: &mut impl BufRead, count: usize) -> io::Result<Vec<Value>> {
    (0..count).map(|_| Value::read(input)).collect()
}

/// A whole reply: a status or an error needs no quotes there, since it runs to the end of the line.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some((sign @ ("+" | "-"), text)) = self.as_text()
            && text.iter().all(|byte| (b' '..=b'~').contains(byte))
            && !(text.starts_with(b"\"") || text.trim_ascii() != text || text.ends_with(b"..."))
        {
            return write!(f, "{sign}{}", String::from_utf8_lossy(text));
        }
        write!(f, "{self:?}")
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some((sign, text)) = self.as_text() {
            let bare = !sign.is_empty()
                && text.iter().all(|b| b.is_ascii_alphanumeric() || b"+-.".contains(b));
            return if bare {
                write!(f, "{sign}{}", text.escape_ascii())
            } else {
                write!(f, "{sign}{}", Quoted(text))
            };
        }
        if let Some((open, items)) = self.as_aggregate() {
            let items: Vec<_> = items.iter().map(|item| format!("{item:?}")).collect();
            return write!(f, "{open}{}{}", items.join(" "), if open == "{" { "}" } else { "]" });
        }
        match self {
            Self::Int(int) => write!(f, ":{int}"),
            Self::Bool(truth) => f.write_str(if *truth { "#t" } else { "#f" }),
            Self::Nil => f.write_str("nil"),
            Self::NilArray => f.write_str("nil-array"),
            _ => f.write_str("null"),
        }
    }
}
