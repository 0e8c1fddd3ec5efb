//! Payloads and files go both ways between tutti and real Redis and Valkey.

#[path = "../../persistence/tests/rdb/cases.rs"]
mod cases;

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicU64;
use std::time::UNIX_EPOCH;

use tutti_core::Millis;
use tutti_core::digest::Digest;
use tutti_core::keyspace::{Keyspace, Shard};
use tutti_core::rdb::{Reader, Version};
use tutti_core::settings::Settings;
use tutti_core::store::KeyHasher;
use tutti_persistence::rdb::{self, Header, LoadOptions, Writer};

use crate::harness::{Client, Program, Server, Value, redis_tool};
use cases::Case;

const DEBUG: [&str; 2] = ["--enable-debug-command", "yes"];
const LIBRARY: &str = "#!lua name=one\nredis.register_function('f', function() return 7 end)";
const TUTTI: Program = Program::Tutti { shards: 2 };
/// Each with the newest version whose data it can build, and the newest that it reads.
const PEERS: [(Program, u16, u16); 2] = [(Program::Redis, 14, 14), (Program::Valkey, 12, 11)];

fn start(program: Program) -> (Server, Client) {
    let server = Server::spawn(program, &DEBUG, |_| {}).ready();
    let client = server.client();
    (server, client)
}

/// Leaves the case's value under `key`.
fn build(client: &mut Client, case: &Case, key: &str) {
    let replies = client.pipeline(&case.commands);
    assert!(!replies.iter().any(|reply| matches!(reply, Value::Error(_))), "{replies:?}");
    client.ok(&["RENAME", "k", key]);
}

fn dump(client: &mut Client, command: &[&str]) -> Vec<u8> {
    client.call(command).as_text().expect("a payload is a string").1.to_vec()
}

#[track_caller]
fn transfer(from: &mut Client, key: &str, to: &mut Client, new_key: &str) {
    let payload = dump(from, &["DUMP", key]);
    let deadline = from.call(&["PEXPIRETIME", key]).int().max(0).to_string();
    to.ok(&[b"RESTORE", new_key.as_bytes(), deadline.as_bytes(), &payload, b"ABSTTL", b"REPLACE"]);
}

fn digest(client: &mut Client, key: &str) -> Value {
    client.call(&["DEBUG", "DIGEST-VALUE", key])
}

/// All of a stream but the shape of its index.
fn stream(client: &mut Client, key: &str) -> Vec<Value> {
    let info = client.call(&["XINFO", "STREAM", key, "FULL", "COUNT", "0"]);
    let fields = info.as_aggregate().map_or(&[][..], |(_, fields)| fields).chunks(2);
    fields.filter(|field| !field[0].text().starts_with("radix")).flatten().cloned().collect()
}

#[test]
fn payloads_go_both_ways() {
    for (peer, builds, reads) in PEERS {
        let ((_us, mut ours), (_them, mut theirs)) = (start(TUTTI), start(peer));
        for (number, case) in cases::all().iter().enumerate().filter(|it| it.1.version <= builds) {
            let context = format!("case {number} with {peer:?}");
            build(&mut theirs, case, "built");
            transfer(&mut theirs, "built", &mut ours, "received");
            // Generated IDs differ between servers.
            if !case.commands[0].contains(" * ") {
                build(&mut ours, case, "built");
                assert_eq!(digest(&mut ours, "received"), digest(&mut ours, "built"), "{context}");
            }
            if case.version <= reads {
                transfer(&mut ours, "received", &mut theirs, "returned");
                let [built, returned] = ["built", "returned"]
                    .map(|key| (digest(&mut theirs, key), stream(&mut theirs, key)));
                assert_eq!(returned, built, "{context}");
                transfer(&mut theirs, "returned", &mut ours, "again");
                assert_eq!(digest(&mut ours, "again"), digest(&mut ours, "received"), "{context}");
            }
        }
    }
}

#[test]
fn libraries_go_both_ways() {
    for (peer, ..) in PEERS {
        for (from, to) in [(TUTTI, peer), (peer, TUTTI)] {
            let ((_source, mut from), (_target, mut to)) = (start(from), start(to));
            from.call(&["FUNCTION", "LOAD", LIBRARY]);
            to.ok(&[&b"FUNCTION"[..], b"RESTORE", &dump(&mut from, &["FUNCTION", "DUMP"])]);
            assert_eq!(to.call(&["FCALL", "f", "0"]), Value::Int(7));
        }
    }
}

#[test]
fn files_go_both_ways() {
    for (peer, _, reads) in PEERS {
        let ((_us, mut ours), (them, mut theirs)) = (start(TUTTI), start(peer));
        for (number, case) in cases::all().iter().enumerate().filter(|it| it.1.version <= reads) {
            let (key, db) = (number.to_string(), (number % 3).to_string());
            [&mut ours, &mut theirs].into_iter().for_each(|client| client.ok(&["SELECT", &db]));
            build(&mut theirs, case, &key);
            transfer(&mut theirs, &key, &mut ours, &key);
        }
        theirs.call(&["FUNCTION", "LOAD", LIBRARY]);
        theirs.ok(&["SAVE"]);
        let path = them.folder().join("dump.rdb");

        let mut loaded = Loaded::from(&path);
        let digest = Value::Simple(Digest::of_all(&mut loaded.keyspace()).to_string().into());
        assert_eq!(digest, ours.call(&["DEBUG", "DIGEST"]));

        loaded.save(File::create(&path).unwrap(), Reader::Exact, None);
        let check = Command::new(redis_tool("redis-check-rdb")).arg(&path).output().unwrap();
        assert!(check.status.success(), "{}", check.stdout.escape_ascii());
        let before = theirs.call(&["DEBUG", "DIGEST"]);
        theirs.ok(&["FUNCTION", "FLUSH"]);
        theirs.ok(&["DEBUG", "RELOAD", "NOSAVE"]);
        assert_eq!(theirs.call(&["DEBUG", "DIGEST"]), before, "{peer:?}");
        assert_eq!(theirs.call(&["FCALL", "f", "0"]), Value::Int(7));
    }
}

#[test]
fn a_replica_of_each_kind_reads_the_file_that_is_written_for_it() {
    // Each with the newest version whose cases it must read.
    let replicas = [
        (Program::Redis7, Reader::Redis, 11),
        (Program::Redis, Reader::Redis, 14),
        (Program::Valkey, Reader::Valkey, 14),
    ];
    for (peer, reader, reads) in replicas {
        let ((us, mut ours), (them, mut theirs)) = (start(TUTTI), start(peer));
        let cases = cases::all().into_iter().filter(|case| case.version <= reads);
        let keys = cases.enumerate().map(|(number, case)| {
            build(&mut ours, &case, &number.to_string());
            number.to_string()
        });
        let keys: Vec<_> = keys.collect();
        ours.ok(&["SAVE"]);
        let mut loaded = Loaded::from(&us.folder().join("dump.rdb"));
        let version = loaded.keyspace().rdb_version(reader, false);
        loaded.save(File::create(them.folder().join("dump.rdb")).unwrap(), reader, version);
        theirs.ok(&["DEBUG", "RELOAD", "NOSAVE"]);
        for key in &keys {
            let context = format!("case {key} with {peer:?}");
            let pending = ["XPENDING", key, "g"];
            if let Value::Array(summary) = ours.call(&pending) {
                assert_eq!(theirs.call(&pending).items()[..3], summary[..3], "{context}");
            }
            transfer(&mut theirs, key, &mut ours, "returned");
            let entries = |key| ["XRANGE", key, "-", "+"];
            assert_eq!(ours.call(&entries("returned")), ours.call(&entries(key)), "{context}");
            let has_more_than_valkey = ours.call(&["DUMP", key]).as_text().unwrap().1[0] >= 26;
            if !(reader == Reader::Valkey && has_more_than_valkey) {
                assert_eq!(digest(&mut ours, "returned"), digest(&mut ours, key), "{context}");
            }
        }
    }
}

#[test]
fn a_version_that_is_known_beforehand_needs_no_seeking() {
    struct Pipe<'a>(&'a mut Vec<u8>);
    impl Write for Pipe<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.write(bytes)
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    impl Seek for Pipe<'_> {
        fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
            Err(io::ErrorKind::NotSeekable.into())
        }
    }
    let (us, mut ours) = start(TUTTI);
    let steps: [(&[&str], _); 5] = [
        (&["HSET", "h", "f", "v"], Some(9)),
        (&["FUNCTION", "LOAD", LIBRARY], Some(10)),
        (&["HEXPIRE", "h", "9999", "FIELDS", "1", "f"], Some(12)),
        (&["XADD", "s", "*", "f", "v"], None),
        (&["SET", "s", "v"], Some(12)),
    ];
    for (command, expected) in steps {
        ours.call(command);
        ours.ok(&["SAVE"]);
        let mut loaded = Loaded::from(&us.folder().join("dump.rdb"));
        let has_libraries = !loaded.libraries.is_empty();
        let version = loaded.keyspace().rdb_version(Reader::Redis, has_libraries);
        assert_eq!(version, expected.map(Version), "{command:?}");
        if version.is_some() {
            let (mut piped, mut sought) = (Vec::new(), io::Cursor::new(Vec::new()));
            loaded.save(Pipe(&mut piped), Reader::Redis, version);
            loaded.save(&mut sought, Reader::Redis, None);
            assert_eq!(&piped, sought.get_ref(), "{command:?}");
        }
    }
}

/// A file's data, in this process.
struct Loaded {
    shards: [Option<Box<Shard>>; 3],
    libraries: Vec<Vec<u8>>,
    settings: Settings,
    now: Millis,
}

impl Loaded {
    fn from(path: &Path) -> Self {
        let (settings, hasher) = (&Settings::default(), KeyHasher::new([1; 4]));
        let now = UNIX_EPOCH.elapsed().unwrap().as_millis() as Millis;
        let mut shards = [1, 2, 3].map(|seed| Some(Box::new(Shard::new(16, &hasher, seed))));
        let (total_bytes, progress) = (fs::metadata(path).unwrap().len(), AtomicU64::new(0));
        let options =
            LoadOptions { settings, now, keeps_lapsed: false, total_bytes, progress: &progress };
        let loaded = rdb::load(vec![File::open(path).unwrap()], &mut shards, options).unwrap();
        assert_eq!(progress.into_inner(), total_bytes);
        Self { shards, libraries: loaded.libraries, settings: settings.clone(), now }
    }

    fn keyspace(&mut self) -> Keyspace<'_> {
        Keyspace::new(&mut self.shards, &self.settings, self.now)
    }

    fn save(&mut self, out: impl Write + Seek, reader: Reader, version: Option<Version>) {
        let header = Header {
            settings: &self.settings,
            now: self.now,
            libraries: &self.libraries.iter().map(Vec::as_slice).collect::<Vec<_>>(),
            key_counts: &[10; 3],
            aux: &[],
            has_checksum: true,
            has_usage: true,
            reader,
            version,
        };
        let writer = Writer::new(out, header).unwrap();
        let mut db = self.keyspace();
        for index in db.databases() {
            db.select(index);
            let mut part = writer.part();
            db.values().for_each(|value| part.add(index.index(), value).unwrap());
            part.finish().unwrap();
        }
        writer.finish().unwrap();
    }
}
