//! Decoding one shard's keys and inserting them.

use tutti_core::keyspace::{Loading, Shard, UsageClock};
use tutti_core::rdb::{Decoder, Input};

use super::scanner::{Block, Record, Share};
use super::{Fault, LoadError, LoadOptions, Loaded};

/// How many keys have their buckets fetched together.
const GROUP: usize = 32;
/// Room is made for no more keys than the files could hold if each took this much.
const MIN_KEY_BYTES: u64 = 8;

pub struct Filler<'a> {
    shard: Loading<'a>,
    decoder: Decoder<'a>,
    options: LoadOptions<'a>,
    /// What turns one file's count of keys into this shard's: files and shards each take equal parts.
    files_and_shards: (u64, u64),
    /// How many more keys it may make room for before they are seen.
    credit: u64,
    presized: Vec<bool>,
    key_scratch: Vec<u8>,
    loaded: Loaded,
}

impl<'a> Filler<'a> {
    pub fn new(
        shard: &'a mut Shard,
        options: LoadOptions<'a>,
        files: usize,
        shards: usize,
    ) -> Self {
        let shard = Loading::new(shard, UsageClock::new(options.settings.usage, options.now));
        Self {
            decoder: Decoder::new(options.settings, shard.hasher().plain().clone()),
            options,
            files_and_shards: (files as u64, shards as u64),
            credit: options.total_bytes / MIN_KEY_BYTES / shards as u64,
            presized: vec![false; shard.databases()],
            shard,
            key_scratch: Vec::new(),
            loaded: Loaded::default(),
        }
    }

    pub fn databases(&self) -> usize {
        self.shard.databases()
    }

    /// Inserts a share's keys, and leaves it empty.
    pub fn fill(&mut self, block: &Block, share: &mut Share) -> Result<(), LoadError> {
        share.key_counts.drain(..).for_each(|(db, keys)| self.presize(db, keys));
        let mut ahead = share.records.chunks(GROUP);
        self.prefetch(block, ahead.next().unwrap_or_default());
        for group in share.records.chunks(GROUP) {
            self.prefetch(block, ahead.next().unwrap_or_default());
            for record in group {
                let bytes = &block.bytes[record.span.clone()];
                self.insert(bytes, record).map_err(|fault| block.blame(record, fault))?;
            }
        }
        share.records.clear();
        Ok(())
    }

    pub fn finish(self) -> Loaded {
        self.shard.finish();
        self.loaded
    }

    fn presize(&mut self, db: usize, keys_in_file: u64) {
        if !std::mem::replace(&mut self.presized[db], true) {
            let (files, shards) = self.files_and_shards;
            let keys = (keys_in_file.saturating_mul(files) / shards).min(self.credit);
            self.credit -= keys;
            self.shard.presize(db, keys as usize);
        }
    }

    fn prefetch(&mut self, block: &Block, group: &[Record]) {
        let mut keys = [(0, 0); GROUP];
        for (place, record) in keys.iter_mut().zip(group) {
            let key = Input(&block.bytes[record.span.clone()]).text();
            if let Ok(key) = key.and_then(|key| key.bytes(&mut self.key_scratch)) {
                *place = (record.db, self.shard.hasher().hash(key));
            }
        }
        self.shard.prefetch(&keys[..group.len()]);
    }

    #[inline(always)]
    fn insert(&mut self, bytes: &[u8], record: &Record) -> Result<(), Fault> {
        let Record { db, layout, remembered, .. } = *record;
        let has_lapsed = remembered.deadline.is_some_and(|deadline| deadline < self.options.now);
        if has_lapsed && !self.options.keeps_lapsed {
            self.loaded.lapsed_keys += 1;
            return Ok(());
        }
        let mut input = Input(bytes);
        let key = input.text()?.bytes(&mut self.key_scratch)?;
        let Some(content) = self.decoder.value(layout, input.0)? else {
            self.loaded.empty_keys += 1;
            return Ok(());
        };
        self.loaded.keys += 1;
        let is_new = self.shard.insert(db, key, layout.kind(), content, remembered);
        if is_new { Ok(()) } else { Err(Fault::DuplicateKey) }
    }
}
