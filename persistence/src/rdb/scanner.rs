//! Reading one file a block at a time, and dealing its keys out to the shards undecoded.
//!
//! Invariant: a block holds whole records, so it is only as large as the largest value demands.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crc_fast::Digest;
use tutti_core::keyspace::Remembered;
use tutti_core::rdb::{CHECKSUM, DecodeError, Dialect, Input, Type, Version, opcode};
use tutti_core::rdb::{skip_module_data, skip_value};
use tutti_core::slot::shard_of;

use super::{Fault, LoadError, LoadOptions, Loaded, MAGIC_BYTES};

/// Small enough that a block is still in the cache when it is decoded.
const BLOCK_BYTES: usize = 256 << 10;

/// A stretch of a file.
#[derive(Clone, Default)]
pub struct Block {
    pub source: usize,
    pub offset: u64,
    pub bytes: Arc<Vec<u8>>,
}

impl Block {
    pub fn error(&self, at: usize, key: Option<&[u8]>, fault: impl Into<Fault>) -> LoadError {
        let (index, offset) = (self.source, self.offset + at as u64);
        LoadError { index, offset, key: key.map(<[u8]>::to_vec), fault: fault.into() }
    }

    pub fn blame(&self, record: &Record, fault: impl Into<Fault>) -> LoadError {
        // The record began with its type.
        let start = record.span.start - 1;
        let key = Input(&self.bytes[record.span.clone()]).text().and_then(|key| key.to_vec());
        self.error(start, key.ok().as_deref(), fault)
    }
}

/// A key and its value within a block.
pub struct Record {
    pub db: usize,
    pub layout: Type,
    pub remembered: Remembered,
    pub span: Range<usize>,
}

/// What a block has for one shard.
#[derive(Default)]
pub struct Share {
    /// Databases, and how many keys the file says that it has in them.
    pub key_counts: Vec<(usize, u64)>,
    pub records: Vec<Record>,
}

pub struct Scanner<'a, R> {
    input: R,
    options: LoadOptions<'a>,
    databases: usize,
    block: Block,
    shares: Vec<Share>,
    /// Known once the magic is read.
    format: Option<(Version, Dialect)>,
    db: usize,
    /// What was said of the key that comes next.
    remembered: Remembered,
    key_scratch: Vec<u8>,
    loaded: Loaded,
}

impl<'a, R: Read> Scanner<'a, R> {
    pub fn new(
        (source, input): (usize, R),
        options: LoadOptions<'a>,
        shards: usize,
        databases: usize,
    ) -> Self {
        Self {
            input,
            options,
            databases,
            block: Block { source, ..Block::default() },
            shares: (0..shards).map(|_| Share::default()).collect(),
            format: None,
            db: 0,
            remembered: Remembered::default(),
            key_scratch: Vec::new(),
            loaded: Loaded::default(),
        }
    }

    /// Reads to the end. `deal` gets each block, must empty the shares, and says whether to go on.
    pub fn run(
        mut self,
        mut deal: impl FnMut(&Block, &mut [Share]) -> Result<bool, LoadError>,
    ) -> Result<Loaded, LoadError> {
        let (mut digest, mut used) = (Digest::new(CHECKSUM), 0);
        loop {
            let is_last = self.advance(used)?;
            let bytes = self.block.bytes.clone();
            let ending;
            (used, ending) = self.scan(&bytes, is_last)?;
            self.options.progress.fetch_add(used as u64, Relaxed);
            let checksum = ending.and_then(|ending| ending.checksum);
            let summed = used - checksum.map_or(0, |sum| size_of_val(&sum));
            digest.update(&bytes[..summed]);
            if checksum.is_some_and(|sum| sum != 0 && sum != digest.finalize()) {
                return Err(self.block.error(summed, None, Fault::Checksum));
            }
            if !deal(&self.block, &mut self.shares)? || ending.is_some() {
                self.loaded.ends.push(self.block.offset + used as u64);
                return Ok(self.loaded);
            }
        }
    }

    /// Drops the bytes that were used and reads more. Tells whether the file has ended.
    fn advance(&mut self, used: usize) -> Result<bool, LoadError> {
        let block = &mut self.block;
        block.offset += used as u64;
        match Arc::get_mut(&mut block.bytes).filter(|_| used <= 2 * BLOCK_BYTES) {
            Some(bytes) => _ = bytes.drain(..used),
            None => block.bytes = block.bytes[used..].to_vec().into(),
        }
        let bytes = Arc::make_mut(&mut block.bytes);
        // A record that is cut off is scanned again, so its block must grow by a factor.
        let wanted = BLOCK_BYTES.max(bytes.len() / 2);
        bytes.reserve_exact(wanted);
        let read = self.input.by_ref().take(wanted as u64).read_to_end(bytes);
        Ok(read.map_err(|cause| block.error(block.bytes.len(), None, cause))? < wanted)
    }

    /// Reads the whole records, and returns their size and the ending, if that is among them.
    fn scan(&mut self, bytes: &[u8], is_last: bool) -> Result<(usize, Option<Ending>), LoadError> {
        let mut input = Input(bytes);
        loop {
            let start = bytes.len() - input.0.len();
            match self.record(&mut input, bytes.len()) {
                Ok(None) => {}
                Ok(ending) => return Ok((bytes.len() - input.0.len(), ending)),
                Err(Fault::Data(DecodeError::Truncated)) if !is_last => return Ok((start, None)),
                Err(fault) => {
                    let key = self.format.and_then(|_| key_of(&bytes[start..]));
                    return Err(self.block.error(start, key.as_deref(), fault));
                }
            }
        }
    }

    /// A record that is cut off changes nothing.
    #[inline(always)]
    fn record(&mut self, input: &mut Input, block_len: usize) -> Result<Option<Ending>, Fault> {
        let Some((version, dialect)) = self.format else {
            self.format = Some(format_of(input.array()?)?);
            return Ok(None);
        };
        match input.byte()? {
            opcode::DEADLINE_MILLIS => self.remembered.deadline = Some(input.int(8)?.max(0)),
            opcode::END => {
                let checksum =
                    (version >= Version::CHECKSUMS).then(|| input.array()).transpose()?;
                return Ok(Some(Ending { checksum: checksum.map(u64::from_le_bytes) }));
            }
            opcode @ opcode::DIALECTAL.. => self.instruction(opcode, input, dialect)?,
            number => {
                let (layout, start) = (Type::new(number, dialect)?, block_len - input.0.len());
                let key = input.text()?;
                skip_value(input, layout)?;
                let shard = shard_of(key.bytes(&mut self.key_scratch)?, self.shares.len());
                let remembered = std::mem::take(&mut self.remembered);
                let span = start..block_len - input.0.len();
                self.shares[shard].records.push(Record { db: self.db, layout, remembered, span });
            }
        }
        Ok(None)
    }

    fn instruction(
        &mut self,
        opcode: u8,
        input: &mut Input,
        dialect: Dialect,
    ) -> Result<(), Fault> {
        let unsupported = |what| Err(DecodeError::unsupported(what).into());
        match opcode {
            opcode::SELECT_DB => {
                let (number, databases) = (input.length()?, self.databases);
                let db = usize::try_from(number).ok().filter(|&db| db < databases);
                self.db = db.ok_or(Fault::NoSuchDatabase { number, databases })?;
            }
            opcode::RESIZE_DB => {
                let (keys, _with_deadlines) = (input.length()?, input.length()?);
                self.shares.iter_mut().for_each(|share| share.key_counts.push((self.db, keys)));
            }
            opcode::DEADLINE_SECONDS => {
                self.remembered.deadline = Some(input.int(4)?.max(0) * 1000)
            }
            opcode::IDLE => {
                self.remembered.idle_seconds = Some(input.length()?.try_into().unwrap_or(u32::MAX));
            }
            opcode::FREQUENCY => self.remembered.frequency = Some(input.byte()?),
            opcode::AUX => {
                let (name, value) = (input.text()?, input.text()?);
                self.loaded.aux.push((name.to_vec()?, value.to_vec()?));
            }
            opcode::LIBRARY => self.loaded.libraries.push(input.text()?.to_vec()?),
            opcode::MODULE_AUX => self.loaded.skipped_modules.push(skip_module_data(input)?),
            opcode::SLOT_INFO => input.skip_lengths(3)?,
            opcode::PRERELEASE_FUNCTION => {
                return unsupported("a function from a release candidate of Redis 7.0");
            }
            _ if dialect == Dialect::Valkey => {
                return unsupported("a slot that Valkey was in the middle of importing");
            }
            _ => return unsupported("the data that a module attached to a key"),
        }
        Ok(())
    }
}

/// The end of a file.
#[derive(Clone, Copy)]
struct Ending {
    /// None in the oldest versions, and zero if the writer computed none.
    checksum: Option<u64>,
}

fn format_of(magic: [u8; MAGIC_BYTES]) -> Result<(Version, Dialect), Fault> {
    let (digits, dialect) = match &magic[..] {
        [b'R', b'E', b'D', b'I', b'S', digits @ ..] => (digits, Dialect::Redis),
        [b'V', b'A', b'L', b'K', b'E', b'Y', digits @ ..] => (digits, Dialect::Valkey),
        _ => return Err(Fault::NotRdb),
    };
    let number = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
    let version = Version(number.ok_or(Fault::NotRdb)?);
    let is_known = version.dialect() == Some(dialect);
    is_known.then_some((version, dialect)).ok_or(Fault::Version(version.0))
}

/// The key of a record that could not be read, if it is a key's and got that far.
fn key_of(record: &[u8]) -> Option<Vec<u8>> {
    let mut input = Input(record);
    input.byte().ok().filter(|&number| number < opcode::DIALECTAL)?;
    input.text().ok()?.to_vec().ok()
}
