//! A place in a history, as the protocol and snapshots spell it.

use std::fmt;

/// Forty hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HistoryId([u8; 40]);

impl HistoryId {
    /// What `INFO` shows in the place of none.
    pub const NONE: Self = Self([b'0'; 40]);

    pub fn random(rng: &mut fastrand::Rng) -> Self {
        Self(std::array::from_fn(|_| rng.digit(16) as u8))
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let digits = text.to_ascii_lowercase().try_into().ok();
        digits.filter(|_| text.iter().all(u8::is_ascii_hexdigit)).map(Self)
    }
}

impl fmt::Display for HistoryId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.escape_ascii().fmt(formatter)
    }
}

/// All that a server needs, besides its data, to go on from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub id: HistoryId,
    pub offset: u64,
    /// The database that the stream has selected.
    pub db: u32,
}

impl Checkpoint {
    const FIELDS: [&str; 3] = ["repl-id", "repl-offset", "repl-stream-db"];

    /// As the auxiliary fields of an RDB file.
    pub fn fields(&self) -> [(&'static str, String); 3] {
        let [id, offset, db] = Self::FIELDS;
        [(id, self.id.to_string()), (offset, self.offset.to_string()), (db, self.db.to_string())]
    }

    pub fn from_fields(fields: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)]) -> Option<Self> {
        let [id, offset, db] = Self::FIELDS.map(|wanted| {
            let (_, value) = fields.iter().find(|(name, _)| name.as_ref() == wanted.as_bytes())?;
            str::from_utf8(value.as_ref()).ok()
        });
        let (id, offset) = (HistoryId::parse(id?.as_bytes())?, parse_offset(offset?.as_bytes())?);
        Some(Self { id, offset, db: db?.parse().ok()? })
    }
}

/// Offsets are signed on the wire, which leaves room to count on from any.
pub(super) fn parse_offset(text: &[u8]) -> Option<u64> {
    crate::number::parse_int(text)?.try_into().ok()
}
