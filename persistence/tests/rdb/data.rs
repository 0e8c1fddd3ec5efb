//! Shards that a test can run commands on, save and load.

use std::io::Cursor;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;

use tutti_core::Millis;
use tutti_core::command::{Registry, Run};
use tutti_core::commands::FAMILIES;
use tutti_core::digest::Digest;
use tutti_core::keyspace::{Keyspace, Shard};
use tutti_core::rdb::Reader;
use tutti_core::resp::{OwnedRequest, Reply};
use tutti_core::settings::Settings;
use tutti_core::store::KeyHasher;
use tutti_persistence::rdb::{self, Header, LoadError, LoadOptions, Loaded, Writer};

use crate::cases;

pub const NOW: Millis = 2_000_000_000_000;

static COMMANDS: LazyLock<Registry<Run>> = LazyLock::new(|| {
    let mut registry = Registry::new(Run::Keyed(|_, _, _| Ok(())));
    FAMILIES.iter().for_each(|family| registry.add(family));
    registry
});

pub struct Data {
    pub shards: Vec<Option<Box<Shard>>>,
    pub settings: Settings,
    pub now: Millis,
    pub db: i64,
    pub keeps_lapsed: bool,
}

impl Data {
    /// The hasher differs with the number of shards.
    pub fn new(shards: usize) -> Self {
        let hasher = KeyHasher::new([shards as u64, 2, 3, 4]);
        let shards = (0..shards).map(|_| Some(Box::new(Shard::new(4, &hasher, 5)))).collect();
        Self { shards, settings: Settings::default(), now: NOW, db: 0, keeps_lapsed: false }
    }

    /// One shard after these commands.
    pub fn after(commands: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut data = Self::new(1);
        commands.into_iter().for_each(|command| _ = data.run(command.as_ref()));
        data
    }

    /// Every case of at most this version, under keys of their own in several databases.
    pub fn of_cases(shards: usize, version: u16) -> Self {
        let mut data = Self::new(shards);
        for (number, case) in cases::all().iter().filter(|it| it.version <= version).enumerate() {
            data.db = number as i64 % 3;
            case.commands.iter().for_each(|command| _ = data.run(command));
            data.run(&format!("RENAME k {number}"));
        }
        data
    }

    pub fn keyspace(&mut self) -> Keyspace<'_> {
        let mut db = Keyspace::new(&mut self.shards, &self.settings, self.now);
        db.select(db.database(self.db).unwrap());
        db
    }

    /// The encoded reply, or the error's text.
    pub fn call(&mut self, words: &[&[u8]]) -> Result<Vec<u8>, String> {
        let (request, mut reply) = (OwnedRequest::from_iter(words), Reply::default());
        let (spec, run) = COMMANDS.resolve(&request.args()).unwrap();
        let result = self.keyspace().run(&spec.meta, run, &request.args(), &mut reply);
        result.map(|()| reply.rope.to_vec()).map_err(|error| error.to_string())
    }

    pub fn try_run(&mut self, line: &str) -> Result<String, String> {
        let reply = self.call(&line.split(' ').map(str::as_bytes).collect::<Vec<_>>())?;
        Ok(reply.escape_ascii().to_string().replace("\\r\\n", " ").trim_end().to_owned())
    }

    /// The reply, with spaces in the place of line ends.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> String {
        self.try_run(line).unwrap()
    }

    /// The payload of the key `k`.
    pub fn dump(&mut self) -> Vec<u8> {
        let reply = self.call(&[b"DUMP", b"k"]).unwrap();
        reply[reply.iter().position(|&byte| byte == b'\n').unwrap() + 1..reply.len() - 2].to_vec()
    }

    pub fn restore(&mut self, payload: &[u8]) -> Result<(), String> {
        self.call(&[b"RESTORE", b"k", b"0", payload, b"REPLACE"]).map(drop)
    }

    pub fn digest(&mut self) -> Digest {
        Digest::of_all(&mut self.keyspace())
    }

    pub fn header(&self) -> Header<'_> {
        Header {
            settings: &self.settings,
            now: self.now,
            libraries: &[],
            key_counts: &[10, 10, 10],
            aux: &[],
            has_checksum: true,
            has_usage: true,
            reader: Reader::Exact,
            version: None,
        }
    }

    pub fn save(&mut self) -> Vec<u8> {
        let writer = Writer::new(Cursor::new(Vec::new()), self.header()).unwrap();
        self.write_to(&writer);
        writer.finish().unwrap().into_inner()
    }

    /// Writes each shard from a thread of its own.
    pub fn write_to(&mut self, writer: &Writer<Cursor<Vec<u8>>>) {
        std::thread::scope(|scope| {
            for shard in self.shards.chunks_mut(1) {
                let (mut part, settings) = (writer.part(), &self.settings);
                scope.spawn(move || {
                    let mut db = Keyspace::new(shard, settings, 0);
                    for index in db.databases() {
                        db.select(index);
                        db.values().for_each(|value| part.add(index.index(), value).unwrap());
                    }
                    part.finish().unwrap();
                });
            }
        });
    }

    pub fn load(&mut self, files: &[&[u8]]) -> Result<Loaded, LoadError> {
        let options = LoadOptions {
            settings: &self.settings,
            now: self.now,
            keeps_lapsed: self.keeps_lapsed,
            total_bytes: files.iter().map(|file| file.len() as u64).sum(),
            progress: &AtomicU64::new(0),
        };
        rdb::load(files.to_vec(), &mut self.shards, options)
    }
}

/// A payload that ends in its version, with its checksum added.
pub fn sealed(unsealed: &[u8]) -> Vec<u8> {
    [unsealed, &crc_fast::checksum(tutti_core::rdb::CHECKSUM, unsealed).to_le_bytes()].concat()
}

pub struct Sample {
    pub title: &'static str,
    pub commands: Vec<String>,
    pub payload: Vec<u8>,
}

pub fn samples() -> impl Iterator<Item = Sample> {
    include_str!("samples.txt").split("\n\n").skip(1).map(|sample| {
        let (title, lines) = sample.split_once('\n').unwrap();
        let (commands, digits): (Vec<_>, Vec<_>) = lines.lines().partition(|it| it.contains(' '));
        let payload = sealed(&hex::decode(digits.concat()).unwrap());
        Sample { title, commands: commands.into_iter().map(cases::expand).collect(), payload }
    })
}
