//! Shows that effects go both ways between tutti and the servers that it replicates with.
//!
//! They travel as logs, which every server applies as it does the stream of a master.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use tutti_persistence::disk::RealDisk;
use tutti_persistence::log::reader;
use tutti_persistence::recovery::Origin;
use tutti_persistence::{DataFolder, Names};

use super::compare::Comparison::Shape;
use super::replay::{
    BEYOND_REDIS, COMMANDS_PER_CHECK, Load, TIME_AND_CHANCE, culprit, digests, for_each_key,
};
use super::{Family, PROMPT_TIMEOUTS};
use crate::harness::{Client, Folder, Program, Server, Value, encode};

const LOGGING: &[&str] = &["--appendonly", "yes", "--enable-debug-command", "yes"];

/// What Valkey has beyond Redis.
const VALKEY: Family = Family {
    name: "Valkey",
    pools: &[("digit", "1 2 3"), ("degrees", "0.1 1.3 2.7 3.2 4.9 6.1 7.7")],
    templates: &[
        (Shape, "(DELIFEQ k0 {digit}|SET k0 {digit} [IFEQ {digit}] [GET])"),
        (Shape, "HSETEX h_{digit} [NX|XX] [FNX|FXX] [EX 9999|KEEPTTL] FIELDS 1 (f|g) {digit}"),
        (Shape, "GEOADD places ({degrees} {degrees} {digit}{digit})..."),
        (Shape, "GEOSEARCHSTORE in{digit} places BYPOLYGON 4 0 {degrees} 3 8 9 {degrees} 4 1"),
    ],
};

#[test]
fn other_servers_follow_our_effects() {
    for peer in [Program::Redis7, Program::Redis, Program::Valkey] {
        let mut load = load_for_follower(peer);
        for round in 0..load.mix.rounds(COMMANDS_PER_CHECK, 400) {
            let tutti = Server::start(4, LOGGING);
            load.write(&tutti, round);
            let mut ours = tutti.client();
            restore_from_redis_8(&mut ours, peer);
            let folder = Folder::new();
            fs::write(folder.join("appendonly.aof"), effects_in(tutti.folder())).unwrap();
            let args = [LOGGING, &["--propagation-error-behavior", "panic"]].concat();
            let follower = Server::spawn_in(&folder, peer, &args, |_| {}).ready();
            expect_equal(&mut load, round, &mut ours, &mut follower.client(), peer);
        }
    }
}

/// `replay.rs` has Redis 8.8.
#[test]
fn we_follow_the_effects_of_other_servers() {
    for peer in [Program::Redis7, Program::Valkey] {
        let mut load = load_for_leader();
        for round in 0..load.mix.rounds(COMMANDS_PER_CHECK, 400) {
            let leader = Server::spawn(peer, &[LOGGING, PROMPT_TIMEOUTS].concat(), |_| {}).ready();
            load.write(&leader, round);
            let mut theirs = leader.client();
            // Their logs leave some things out, so they go by them too.
            theirs.ok(&["DEBUG", "LOADAOF"]);
            theirs.ok(&["CONFIG", "SET", "appendonly", "no"]);
            let folder = ["--dir", leader.folder().to_str().unwrap()];
            let tutti = Server::start(4, &[LOGGING, &folder].concat());
            expect_equal(&mut load, round, &mut tutti.client(), &mut theirs, peer);
        }
    }
}

/// What tutti can write and `peer` can hold.
pub fn load_for_follower(peer: Program) -> Load {
    let mut load = Load::new(&[&TIME_AND_CHANCE, &BEYOND_REDIS]);
    load.skips = match peer {
        Program::Redis7 => |words| needs_module(words) || needs_8(words) || times_fields(words),
        Program::Valkey => |words| needs_module(words) || needs_8(words),
        Program::Redis => needs_module,
        Program::Tutti { .. } => |_| false,
    };
    load
}

/// What another server can write.
pub fn load_for_leader() -> Load {
    let mut load = Load::new(&[&TIME_AND_CHANCE, &VALKEY]);
    // Valkey 9.1 can stop answering in the middle of these pipelines.
    load.depths = [1; 4];
    // They keep a count above that of the entries added, which Redis 8.8 and tutti lower.
    load.skips = |words| words.contains(&"ENTRIESREAD");
    load
}

fn needs_module(words: &[&str]) -> bool {
    words[0].starts_with("BF.")
}

/// Whether it leaves a stream with something that only Redis 8 can hold.
fn needs_8(words: &[&str]) -> bool {
    words.iter().any(|word| word.contains("IDMP") || *word == "XNACK")
}

fn times_fields(words: &[&str]) -> bool {
    let is_timed =
        |word: &&str| word.contains("EXPIRE") || ["EX", "PX", "EXAT", "PXAT"].contains(word);
    words[0].starts_with('H') && words.iter().any(is_timed)
}

/// Gives tutti payloads that name a version which only Redis 8.8 reads.
fn restore_from_redis_8(ours: &mut Client, peer: Program) {
    let redis = Server::spawn(Program::Redis, &[], |_| {}).ready();
    let mut theirs = redis.client();
    theirs.pipeline([
        "SADD set a b",
        "XADD log 1-1 f v",
        "XGROUP CREATE log g 0",
        "HSET hash a 1 b 2",
    ]);
    if peer != Program::Redis7 {
        theirs.call(&["HEXPIRE", "hash", "9999", "FIELDS", "1", "a"]);
    }
    for (key, ttl) in [("set", "0"), ("log", "9999999"), ("hash", "9999999")] {
        let payload = theirs.call(&["DUMP", key]);
        let words = ["RESTORE-ASKING", key, ttl].map(str::as_bytes);
        ours.ok(&[&words[..], &[payload.as_text().unwrap().1]].concat());
    }
}

/// All of tutti's log, as one in Redis's format.
fn effects_in(dir: &Path) -> Vec<u8> {
    let [dbfilename, appenddirname, appendfilename] =
        ["dump.rdb", "appendonlydir", "appendonly.aof"].map(Path::new);
    let names = Names { dir, dbfilename, appenddirname, appendfilename };
    let (folder, mut effects) = (DataFolder::new(Arc::new(RealDisk), names), Vec::new());
    let Ok(Some(Origin::Log(manifest))) = folder.log_origin() else { panic!("there is no log") };
    let read = reader::read(&folder.log, &manifest, |record| {
        effects.extend([&encode(&["SELECT", "0"]), record.payload].concat());
        Ok(true)
    });
    read.map(|_| effects).unwrap()
}

/// Copies their keys into another tutti, whose digests can be compared with ours.
pub fn expect_equal(
    load: &mut Load,
    round: usize,
    ours: &mut Client,
    theirs: &mut Client,
    peer: Program,
) {
    let server = Server::start(1, &LOGGING[2..]);
    let mut copy = server.client();
    for_each_key(theirs, |theirs, database, key| {
        let deadline = theirs.call(&[b"PEXPIRETIME", key]).int().max(0).to_string();
        let Value::Bulk(payload) = theirs.call(&[b"DUMP", key]) else { return };
        [&mut copy, ours].into_iter().for_each(|it| it.ok(&["SELECT", database]));
        copy.ok(&[b"RESTORE", key, deadline.as_bytes(), &payload, b"ABSTTL"]);
        // After a trim with `ACKED`, other servers cannot set the last deleted ID back to zero.
        let info = ours.call(&[b"XINFO", &b"STREAM"[..], key]);
        let fields = || info.as_aggregate().into_iter().flat_map(|(_, items)| items.chunks(2));
        let field = |name: &str| fields().find(|it| it[0].text() == name).map(|it| it[1].text());
        if field("max-deleted-entry-id").is_some_and(|id| id == "0-0") {
            let last = field("last-generated-id").unwrap();
            for client in [&mut copy, ours] {
                client.call(&[b"XSETID", key, last.as_bytes(), b"MAXDELETEDID", b"0-1"]);
            }
        }
    });
    if let Some(key) = culprit(&digests(ours), &digests(&mut copy)) {
        load.fail(round, key, &format!("it differs in {peer:?}"));
    }
    load.history.clear();
}
