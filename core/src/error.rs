//! Error replies. Clients match on Redis's text, so each message is spelled once, exactly.

use std::borrow::Cow;

use crate::keyspace::Wait;

pub type Result<T = (), E = CommandError> = std::result::Result<T, E>;

/// Why a command gave no ordinary reply. Messages that one family owns are constants beside it.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("ERR syntax error")]
    Syntax,
    #[error("WRONGTYPE Operation against a key holding the wrong kind of value")]
    WrongType,
    #[error("ERR wrong number of arguments for '{0}' command")]
    WrongArity(&'static str),
    #[error("ERR value is not an integer or out of range")]
    NotAnInteger,
    #[error("ERR value is not a valid float")]
    NotAFloat,
    #[error("ERR value is out of range, must be positive")]
    NotPositive,
    #[error("ERR value is out of range, value must between {0} and {1}")]
    NotBetween(i64, i64),
    #[error("ERR increment or decrement would overflow")]
    Overflow,
    #[error("ERR invalid expire time in '{0}' command")]
    InvalidExpireTime(&'static str),
    #[error("ERR no such key")]
    NoSuchKey,
    #[error("ERR DB index is out of range")]
    NoSuchDatabase,
    #[error("{0}")]
    Fixed(&'static str),
    /// A message that quotes the client's bytes, which need not be UTF-8.
    #[error("{}", String::from_utf8_lossy(.0))]
    Quoting(Box<[u8]>),
    /// Not a failure: a blocking command found nothing, and runs again when one of its keys changes.
    #[error("ERR this command cannot block here")]
    Blocked(Box<Wait>),
}

impl CommandError {
    /// Joins the pieces of a message. Like Redis, it cuts each at its first NUL.
    pub fn quoting(pieces: &[&[u8]]) -> Self {
        let printed = pieces.iter().flat_map(|piece| piece.iter().take_while(|&&byte| byte != 0));
        Self::Quoting(printed.copied().collect())
    }

    /// Redis's answer to a subcommand with arguments that its arity cannot rule out.
    pub fn misused_subcommand(container: &str, name: &[u8]) -> Self {
        let complaint = b"ERR unknown subcommand or wrong number of arguments for '";
        let name = &name[..name.len().min(128)];
        Self::quoting(&[complaint, name, b"'. Try ", container.as_bytes(), b" HELP."])
    }

    /// A message that is put together at run time.
    pub fn formatted(message: impl ToString) -> Self {
        Self::Quoting(message.to_string().into_bytes().into())
    }

    pub fn message(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Fixed(text) => text.as_bytes().into(),
            Self::Quoting(bytes) => Cow::Borrowed(bytes),
            other => other.to_string().into_bytes().into(),
        }
    }
}

impl From<Wait> for CommandError {
    fn from(wait: Wait) -> Self {
        Self::Blocked(Box::new(wait))
    }
}
