//! The format's numbers: versions, opcodes and value types.

use crc_fast::CrcAlgorithm;

use super::{DecodeError, Result};
use crate::store::Kind;

pub const CHECKSUM: CrcAlgorithm = CrcAlgorithm::Crc64Redis;

/// A version of the format. Each constant is named after what it added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u16);

impl Version {
    pub const CHECKSUMS: Self = Self(5);
    /// That of Redis 5 to 6.2, and the oldest that is written.
    pub const STREAMS: Self = Self(9);
    pub const FUNCTIONS: Self = Self(10);
    pub const STREAM_COUNTERS: Self = Self(10);
    /// The newest that Redis 7.0 reads.
    pub const REDIS_7: Self = Self(10);
    pub const CONSUMER_ACTIVITY: Self = Self(11);
    pub const FIELD_DEADLINES: Self = Self(12);
    pub const PRODUCERS: Self = Self(13);
    pub const RELEASED_ENTRIES: Self = Self(14);
    pub const SHORT_BACK_SIZES: Self = Self(14);
    pub const VALKEY_9: Self = Self(80);

    /// None for a version that is unknown.
    pub fn dialect(self) -> Option<Dialect> {
        match self {
            Self::VALKEY_9 => Some(Dialect::Valkey),
            _ => (self <= Self::RELEASED_ENTRIES).then_some(Dialect::Redis),
        }
    }
}

/// After version 11, Redis and Valkey gave different meanings to the same numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Redis,
    Valkey,
}

/// Whom values are written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    /// Anyone who needs all of the data, as from a file on disk.
    Exact,
    /// Redis from 7.0 on, or Valkey 8. A consumer's active time does not raise the version, as
    /// replication does not keep it equal either.
    Redis,
    /// Valkey 9. Its streams have no producers, and a consumer with an empty name gets the entries
    /// that were released.
    Valkey,
}

impl Reader {
    /// The version of data that needs nothing newer.
    pub fn oldest_version(self) -> Version {
        if self == Self::Valkey { Version::VALKEY_9 } else { Version::STREAMS }
    }
}

/// What a file has in the place of a value's type.
pub mod opcode {
    /// A module's data about a key to Redis, a slot import to Valkey.
    pub const DIALECTAL: u8 = 243;
    pub const SLOT_INFO: u8 = 244;
    pub const LIBRARY: u8 = 245;
    pub const PRERELEASE_FUNCTION: u8 = 246;
    pub const MODULE_AUX: u8 = 247;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUX: u8 = 250;
    pub const RESIZE_DB: u8 = 251;
    pub const DEADLINE_MILLIS: u8 = 252;
    pub const DEADLINE_SECONDS: u8 = 253;
    pub const SELECT_DB: u8 = 254;
    pub const END: u8 = 255;
}

/// How a value is laid out. The numbers are Redis's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    String = 0,
    List = 1,
    Set = 2,
    SortedSetWithTextScores = 3,
    Hash = 4,
    SortedSet = 5,
    Module = 7,
    ListZiplist = 10,
    Intset = 11,
    SortedSetZiplist = 12,
    HashZiplist = 13,
    ListOfZiplists = 14,
    Stream = 15,
    HashListpack = 16,
    SortedSetListpack = 17,
    ListOfListpacks = 18,
    StreamWithCounters = 19,
    SetListpack = 20,
    StreamWithActivity = 21,
    PrereleaseTimedHash = 22,
    PrereleaseTimedHashListpack = 23,
    TimedHash = 24,
    TimedHashListpack = 25,
    StreamWithProducers = 26,
    StreamWithReleases = 27,
    /// Valkey's 22.
    ValkeyTimedHash,
}

impl Type {
    #[inline]
    pub fn new(number: u8, dialect: Dialect) -> Result<Self> {
        let unknown = DecodeError::Damaged("a value is of no known type");
        Ok(match number {
            0 => Self::String,
            1 => Self::List,
            2 => Self::Set,
            3 => Self::SortedSetWithTextScores,
            4 => Self::Hash,
            5 => Self::SortedSet,
            6 => return Err(DecodeError::unsupported("a module's value from before Redis 4.0")),
            7 => Self::Module,
            9 => return Err(DecodeError::unsupported("a hash in the zipmap form of Redis 2.4")),
            10 => Self::ListZiplist,
            11 => Self::Intset,
            12 => Self::SortedSetZiplist,
            13 => Self::HashZiplist,
            14 => Self::ListOfZiplists,
            15 => Self::Stream,
            16 => Self::HashListpack,
            17 => Self::SortedSetListpack,
            18 => Self::ListOfListpacks,
            19 => Self::StreamWithCounters,
            20 => Self::SetListpack,
            21 => Self::StreamWithActivity,
            22 if dialect == Dialect::Valkey => Self::ValkeyTimedHash,
            _ if dialect == Dialect::Valkey => return Err(unknown),
            22 => Self::PrereleaseTimedHash,
            23 => Self::PrereleaseTimedHashListpack,
            24 => Self::TimedHash,
            25 => Self::TimedHashListpack,
            26 => Self::StreamWithProducers,
            27 => Self::StreamWithReleases,
            28 => return Err(DecodeError::unsupported("a value of Redis's array type")),
            _ => return Err(unknown),
        })
    }

    #[inline]
    pub fn kind(self) -> Kind {
        use Type::*;
        match self {
            String => Kind::String,
            List | ListZiplist | ListOfZiplists | ListOfListpacks => Kind::List,
            Set | Intset | SetListpack => Kind::Set,
            SortedSet | SortedSetWithTextScores | SortedSetZiplist | SortedSetListpack => {
                Kind::SortedSet
            }
            Hash | HashZiplist | HashListpack | TimedHash | TimedHashListpack => Kind::Hash,
            PrereleaseTimedHash | PrereleaseTimedHashListpack | ValkeyTimedHash => Kind::Hash,
            Stream | StreamWithCounters | StreamWithActivity => Kind::Stream,
            StreamWithProducers | StreamWithReleases => Kind::Stream,
            Module => Kind::Bloom,
        }
    }

    #[inline]
    pub(super) fn number(self) -> u8 {
        (if self == Self::ValkeyTimedHash { Self::PrereleaseTimedHash } else { self }) as u8
    }

    /// The oldest version that has a type which is written.
    #[inline]
    pub(super) fn version(self) -> Version {
        match self {
            Self::StreamWithCounters => Version::STREAM_COUNTERS,
            Self::StreamWithActivity => Version::CONSUMER_ACTIVITY,
            Self::TimedHash => Version::FIELD_DEADLINES,
            Self::StreamWithProducers => Version::PRODUCERS,
            Self::StreamWithReleases => Version::RELEASED_ENTRIES,
            Self::ValkeyTimedHash => Version::VALKEY_9,
            _ => Version::STREAMS,
        }
    }
}

/// The first byte of a length, or of a string.
pub(super) mod prefix {
    /// Below this the byte is the length. From it on, its low six bits are the top of fourteen.
    pub const LENGTH_14: u8 = 0x40;
    pub const LENGTH_32: u8 = 0x80;
    pub const LENGTH_64: u8 = 0x81;
    pub const INT_8: u8 = 0xc0;
    pub const INT_16: u8 = 0xc1;
    pub const INT_32: u8 = 0xc2;
    pub const COMPRESSED: u8 = 0xc3;
}
