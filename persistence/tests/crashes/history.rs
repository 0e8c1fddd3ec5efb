//! A history of writes, from whose result anybody can tell which of them it holds.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use tutti_core::keyspace::Shard;
use tutti_core::rdb::Reader;
use tutti_core::resp::{Reply, Rope};
use tutti_core::settings::Settings;
use tutti_core::store::KeyHasher;
use tutti_persistence::log::reader::Ending;
use tutti_persistence::recovery::{Progress, Recovery};
use tutti_persistence::replay::replay;
use tutti_persistence::{DataFolder, Names, Outline, Result};

use crate::disk::{Image, ROOT, SimulatedDisk};

pub type Shards = Vec<Option<Box<Shard>>>;

/// A write, by a number that no other one has.
pub type Write = u32;

const JOURNAL: &str = "journal";
const DATABASES: usize = 2;
const NOW: i64 = 1_000_000;

pub fn folder_on(disk: &SimulatedDisk) -> DataFolder {
    let [dir, dbfilename, appenddirname, appendfilename] =
        [ROOT, "dump.rdb", "log", "aof"].map(Path::new);
    DataFolder::new(
        Arc::new(disk.clone()),
        Names { dir, dbfilename, appenddirname, appendfilename },
    )
}

pub fn encode(commands: &[Vec<String>]) -> Rope {
    let mut reply = Reply::default();
    commands.iter().for_each(|words| reply.bulks(words));
    reply.rope
}

/// The key in database 1 that a write sets besides the journal, and its value. Some span several sectors.
fn filler(write: Write) -> (String, String) {
    let length = [1, 40, 300, 1300][write as usize / 5 % 4];
    (format!("filler-{}", write % 5), format!("{write:x<length$}"))
}

pub fn payload(write: Write) -> Rope {
    let (key, value) = filler(write);
    let text = format!("MULTI|APPEND {JOURNAL} {write},|SELECT 1|SET {key} {value}|EXEC");
    encode(&text.split('|').map(|it| it.split(' ').map(String::from).collect()).collect::<Vec<_>>())
}

fn empty_shards(count: usize) -> Shards {
    let hasher = KeyHasher::new([1, 2, 3, 4]);
    (0..count).map(|_| Some(Box::new(Shard::new(DATABASES, &hasher, 0)))).collect()
}

/// The result of a history, as a snapshot takes it.
pub fn cut(history: &[Write], count: usize) -> (Outline, Shards) {
    let (mut shards, settings) = (empty_shards(count), Settings::default());
    replay(&mut shards, &settings, NOW, |replay| {
        history
            .iter()
            .try_for_each(|&write| replay.push_record(Path::new(""), 0, &payload(write).to_vec()))
    })
    .unwrap();
    let key_counts = vec![vec![0; DATABASES]; count];
    let (libraries, has_checksum, has_usage) = (Vec::new(), true, false);
    let (now, reader, version) = (NOW, Reader::Exact, None);
    (
        Outline {
            settings,
            now,
            libraries,
            key_counts,
            checkpoint: None,
            has_checksum,
            has_usage,
            reader,
            version,
        },
        shards,
    )
}

pub fn sources(shards: &mut Shards) -> Vec<&mut Shard> {
    shards.iter_mut().flatten().map(|shard| &mut **shard).collect()
}

pub fn load(
    folder: &DataFolder,
    count: usize,
    prefers_log: bool,
) -> Result<(Shards, Option<Ending>)> {
    let (mut shards, settings, progress) =
        (empty_shards(count), Settings::default(), &Progress::default());
    let recovery = Recovery { folder, settings, now: NOW, accepts_torn_tail: true, progress };
    let recovered = recovery.run(&folder.origin(prefers_log)?, &mut shards)?;
    Ok((shards, recovered.ending))
}

/// The writes that the shards hold. It checks that each is whole.
pub fn writes_in(shards: &Shards) -> Vec<Write> {
    let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
    let mut databases = [const { BTreeMap::new() }; DATABASES];
    for (db, value) in shards.iter().flatten().flat_map(|shard| shard.values()) {
        databases[db].insert(text(value.key()), text(value.bytes()));
    }
    let journal = databases[0].remove(JOURNAL).unwrap_or_default();
    let writes: Vec<Write> = journal.split_terminator(',').map(|it| it.parse().unwrap()).collect();
    assert_eq!(databases, [BTreeMap::new(), writes.iter().copied().map(filler).collect()]);
    writes
}

/// The writes that a start with the log on would find.
pub fn recover(image: Image, count: usize) -> Result<Vec<Write>> {
    load(&folder_on(&SimulatedDisk::new(image)), count, true).map(|(shards, _)| writes_in(&shards))
}
