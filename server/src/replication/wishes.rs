//! What a replica says of itself with `REPLCONF`, before it asks for the data.

use tutti_core::rdb::Reader;

#[derive(Clone, Default)]
pub struct Wishes {
    /// Where it listens, if that is not the address that it connects from.
    pub host: Option<String>,
    pub port: u16,
    /// Whether it can find the end of a snapshot by a mark, so that the size need not be known first.
    pub takes_mark: bool,
    /// Whether it can go on under a new history id.
    pub takes_new_id: bool,
    pub is_tutti: bool,
    /// Only Valkey tells its version.
    pub valkey_major: u32,
    pub skips_stream: bool,
    pub skips_keys: bool,
    pub skips_libraries: bool,
}

impl Wishes {
    pub fn reader(&self) -> Reader {
        match self.valkey_major {
            _ if self.is_tutti || self.skips_stream => Reader::Exact,
            9.. => Reader::Valkey,
            _ => Reader::Redis,
        }
    }

    /// Whether one snapshot serves both.
    pub fn suits(&self, other: &Self) -> bool {
        let contents = |it: &Self| (it.reader(), it.skips_keys, it.skips_libraries);
        contents(self) == contents(other)
    }
}
