//! How effects are spelled, and that those of other servers apply. `tests/socket/differential/replay.rs`
//! shows that they leave equal data.
//!
//! A script's lines run a second apart, the first at 1,000 ms.

use crate::Millis;
use crate::command::{Registry, Run};
use crate::commands::FAMILIES;
use crate::keyspace::{Effects, Keyspace, Shard};
use crate::resp::{OwnedRequest, Reply};
use crate::settings::Settings;
use crate::store::KeyHasher;

struct Server {
    registry: Registry<Run>,
    shards: [Option<Box<Shard>>; 1],
    settings: Settings,
}

impl Server {
    fn new(settings: Settings) -> Self {
        let mut registry = Registry::new(Run::Keyed(|_, _, _| Ok(())));
        FAMILIES.iter().for_each(|family| registry.add(family));
        let shards = [Some(Box::new(Shard::new(2, &KeyHasher::new([1, 2, 3, 4]), 5)))];
        Self { registry, shards, settings: Settings { reports_effects: true, ..settings } }
    }

    /// Runs a command, or a sweep, and returns its effects.
    fn effects_of(&mut self, line: &str, now: Millis) -> Vec<String> {
        let mut db = Keyspace::new(&mut self.shards, &self.settings, now);
        match line {
            "sweep" => _ = db.sweep(0),
            _ => _ = run(&self.registry, &mut db, line),
        }
        let stitched =
            Effects::stitch(&[&db.notices().effects], &[], crate::keyspace::Targets::LOG);
        let text = text_of(stitched.map(|it| it.bytes.to_vec()).unwrap_or_default());
        let commands = text.split("* ").map(|command| command.trim_end().to_owned());
        commands.filter(|command| !["", "MULTI", "EXEC"].contains(&command.as_str())).collect()
    }

    /// Applies an effect long after every deadline, and returns the reply.
    fn apply(&mut self, line: &str) -> String {
        let mut db = Keyspace::for_effects(&mut self.shards, &self.settings, 1 << 40);
        let reply = run(&self.registry, &mut db, line);
        reply.unwrap_or_else(|error| panic!("`{line}` fails: {error}"))
    }
}

fn run(registry: &Registry<Run>, db: &mut Keyspace, line: &str) -> crate::Result<String> {
    let (request, mut reply): (OwnedRequest, _) = (line.split(' ').collect(), Reply::default());
    let (spec, run) = registry.resolve(&request.args()).expect(line);
    db.run(&spec.meta, run, &request.args(), &mut reply)?;
    Ok(text_of(reply.rope.to_vec()).replace("* ", ""))
}

/// The words of some RESP, with a `*` where an array starts.
fn text_of(encoded: Vec<u8>) -> String {
    let text = String::from_utf8_lossy(&encoded);
    let lines = text.lines().filter(|line| !line.starts_with('$'));
    lines.map(|line| if line.starts_with('*') { "*" } else { line }).collect::<Vec<_>>().join(" ")
}

/// Each line's command, and what follows its `=>`.
fn lines(script: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    script.trim().lines().map(|line| match line.split_once("=>") {
        Some((command, expected)) => (command.trim(), Some(expected.trim())),
        None => (line.trim(), None),
    })
}

#[track_caller]
fn assert_effects(settings: Settings, script: &str) {
    let mut server = Server::new(settings);
    for ((command, expected), second) in lines(script).zip(1..) {
        let effects = server.effects_of(command, second * 1000).join("; ");
        assert_eq!(effects, expected.unwrap_or(command), "the effects of `{command}`");
    }
}

#[track_caller]
fn assert_applies(settings: Settings, script: &str) {
    let mut server = Server::new(settings);
    for (command, expected) in lines(script) {
        let reply = server.apply(command);
        assert!(expected.is_none_or(|expected| expected == reply), "`{command}` answers {reply}");
    }
}

#[test]
fn strings_have_absolute_deadlines_and_no_conditions() {
    let script = r"
        SET a 1 EX 100 NX GET       => SET a 1 PXAT 101000
        SET a 2 IFEQ 1 KEEPTTL      => SET a 2 KEEPTTL
        SET a 3 IFEQ 1              =>
        INCRBYFLOAT a 0.5           => SET a 2.5 KEEPTTL
        GETEX a PX 1500             => PEXPIREAT a 6500
        GETEX a PERSIST             => PERSIST a
        EXPIRE a 100 LT             => PEXPIREAT a 107000
        EXPIRE a -1                 => DEL a
        SET a 1 PXAT 5              =>
        MSETEX 2 a 1 b 2 NX PX 1    => SET a 1 PXAT 10001; SET b 2 PXAT 10001
        INCREX a BYINT 3 EX 100     => DEL a; SET a 3 PXAT 111000
        COPY a c DB 1
        BITOP ONE c a               => SET c 3
        DELEX a IFEQ 3              => DEL a
        SET c 1 PXAT 5              => DEL c";
    assert_effects(Settings::default(), script);
}

#[test]
fn fields_lapse_by_effects_of_their_own() {
    let script = r"
        HSETEX h FNX FIELDS 3 a 1 b 2 c 3   => HSET h a 1 b 2 c 3
        HEXPIRE h 100 NX FIELDS 2 a z       => HPEXPIREAT h 102000 FIELDS 1 a
        HPEXPIRE h 1 NX FIELDS 2 a b        => HPEXPIREAT h 3001 FIELDS 1 b
        HMGET h a b                         => HDEL h b
        HINCRBYFLOAT h a 0.5                => HSETEX h KEEPTTL FIELDS 1 a 1.5
        HINCRBYFLOAT h c 0.5                => HSET h c 3.5
        HGETEX h PERSIST FIELDS 1 a         => HSET h a 1.5
        HGETEX h PXAT 5 FIELDS 1 a          => HDEL h a
        HSETEX h PX 1 FIELDS 2 a 1 b 2      => HSETEX h PXAT 9001 FIELDS 2 a 1 b 2
        sweep                               => HDEL h a b
        HPEXPIRE h 1500 FIELDS 1 c          => HPEXPIREAT h 12500 FIELDS 1 c
        PEXPIREAT h 99000
        HINCRBY h c 1                       => HDEL h c; HINCRBY h c 1
        PERSIST h                           =>
        HSETEX h PX 1 FIELDS 1 a 1          => HSETEX h PXAT 15001 FIELDS 1 a 1
        HEXPIRE h 100 FIELDS 1 a            => HDEL h a
        HGETDEL h FIELDS 1 c                => HDEL h c";
    assert_effects(Settings::default(), script);
}

#[test]
fn pops_name_one_key_and_stores_their_outcome() {
    let script = r"
        RPUSH l 3 1 2 4 5
        BRPOP none l 0                      => RPOP l
        LMPOP 2 none l RIGHT COUNT 1        => RPOP l 1
        BRPOPLPUSH l m 0                    => LMOVE l m RIGHT LEFT
        SORT l STORE m                      => DEL m; RPUSH m 1 3
        ZADD z 1 a 2 b 3 c
        BZPOPMAX none z 0                   => ZPOPMAX z 1
        ZUNIONSTORE y 1 z AGGREGATE COUNT   => DEL y; ZADD y 1 a 1 b
        ZREMRANGEBYLEX y (a +               => ZREMRANGEBYRANK y 1 1
        ZINCRBY z 0.5 b                     => ZADD z 2.5 b
        ZRANGESTORE y z 2 inf BYSCORE       => ZRANGESTORE y z 1 1
        ZADD x GT 0x10 a                    => ZADD x GT 16 a
        ZUNIONSTORE y 1 x WEIGHTS -0x2      => DEL y; ZADD y -32 a
        GEOADD g NX 1 1 a                   => ZADD g NX 3377822707026402 a
        SADD s 1 2
        SPOP s 0                            =>
        SPOP s 2                            => DEL s
        BF.ADD f a                          => BF.RESERVE f 0.01 100 EXPANSION 2; BF.ADD f a";
    assert_effects(Settings::default(), script);
}

#[test]
fn a_large_pop_is_removed_in_pieces() {
    let (mut server, mut copy) =
        (Server::new(Settings::default()), Server::new(Settings::default()));
    let add = (0..3000).fold("SADD s".to_owned(), |line, member| format!("{line} {member}"));
    let effects = [server.effects_of(&add, 1), server.effects_of("SPOP s 2500", 1)].concat();
    let counts: Vec<_> = effects.iter().map(|effect| copy.apply(effect)).collect();
    assert_eq!(counts, [":3000", ":1024", ":1024", ":452"]);
    assert_eq!(copy.apply("SORT s"), server.apply("SORT s"));
}

#[test]
fn streams_have_exact_ids_trims_and_deliveries() {
    let script = r"
        XADD s * f v                                => XADD s 1000-0 f v
        XADD s NOMKSTREAM MAXLEN ~ 1 * f v          => XADD s 2000-0 f v
        XADD s MINID ~ 2500 * f v                   => XADD s MAXLEN 1 3000-0 f v
        XADD s 3000-* f v                           => XADD s 3000-1 f v
        XGROUP CREATE s g 0                         => XGROUP CREATE s g 0-0
        XREADGROUP GROUP g a STREAMS s >            => XGROUP CREATECONSUMER s g a; XCLAIM s g a 0 3000-0 3000-1 TIME 6000 RETRYCOUNT 1 FORCE JUSTID; XGROUP SETID s g 3000-1 ENTRIESREAD 4
        XREADGROUP GROUP g a STREAMS s 3000         => XCLAIM s g a 0 3000-1 TIME 7000 RETRYCOUNT 2 FORCE JUSTID
        XREADGROUP GROUP g a STREAMS s >            =>
        XDELEX s IDS 1 3000                         => XDEL s 3000-0
        XAUTOCLAIM s g a 0 0                        => XACK s g 3000-0; XCLAIM s g a 0 3000-1 TIME 10000 RETRYCOUNT 3 FORCE JUSTID
        XCLAIM s g a 99999 3000-1 LASTID 4000       => XCLAIM s g a 0 0-0 LASTID 4000-0
        XACKDEL s g IDS 1 3000-1                    => XACK s g 3000-1; XDEL s 3000-1
        XADD s IDMP p t * f v                       => XADD s 13000-0 f v; XCFGSET s IDMP-DURATION 100 IDMP-MAXSIZE 100; XIDMPRECORD s p t 13000-0
        XADD s IDMP p t * f v                       => XADD s IDMP p t 13000-0 f v
        XTRIM s MINID ~ 99999 DELREF                => XTRIM s MAXLEN 0";
    assert_effects(Settings { stream_node_max_entries: 2, ..Settings::default() }, script);
}

#[test]
fn trims_that_mind_references_are_said_without_those_options() {
    let script = r"
        XADD s 1-1 f v
        XADD s 1-2 f v
        XADD s 1-3 f v
        XGROUP CREATE s g $ ENTRIESREAD 9   => XGROUP CREATE s g 1-3 ENTRIESREAD 3
        XCLAIM s g a 0 1-2 FORCE JUSTID     => XGROUP CREATECONSUMER s g a; XCLAIM s g a 0 1-2 TIME 5000 RETRYCOUNT 1 FORCE JUSTID
        XTRIM s MAXLEN 0 ACKED              => XTRIM s MAXLEN 2; XDEL s 1-3; XSETID s 1-3 MAXDELETEDID 0-0 MAXDELETEDID 0-0
        XADD s DELREF MAXLEN 1 1-4 f v      => XADD s MAXLEN 1 1-4 f v; XACK s g 1-2
        XSETID s 2-0 MAXDELETEDID 1-1 MAXDELETEDID 0-0  => XSETID s 2-0";
    assert_effects(Settings::default(), script);
}

#[test]
fn a_new_stream_reports_an_unusual_retention() {
    let script = r"
        XADD s 1-1 f v                  => XADD s 1-1 f v; XCFGSET s IDMP-DURATION 7 IDMP-MAXSIZE 100
        XGROUP CREATE t g 0 MKSTREAM    => XGROUP CREATE t g 0-0 MKSTREAM; XCFGSET t IDMP-DURATION 7 IDMP-MAXSIZE 100";
    assert_effects(Settings { stream_idmp_duration: 7, ..Settings::default() }, script);
}

#[test]
fn a_sketch_that_turns_dense_does_so_in_any_copy() {
    let mut server = Server::new(Settings { hll_sparse_max_bytes: 22, ..Settings::default() });
    assert_eq!(server.effects_of("PFADD p a", 1), ["PFADD p a"]);
    assert_eq!(server.effects_of("PFCOUNT p", 1), ["SETRANGE p 8 \x01\0\0\0\0\0\0\0"]);
    assert!(server.effects_of("PFADD p b", 1)[0].starts_with("SET p HYLL\0"));
    assert_eq!(server.effects_of("PFADD p c", 1), ["PFADD p c"]);
}

#[test]
fn nothing_lapses_where_effects_apply() {
    let script = r"
        SET a 1 PXAT 5
        PEXPIREAT a 6 GT                    => :1
        MSETEX 1 b 1 NX PXAT 5
        MGET a b                            => 1 1
        HSETEX h PXAT 5 FIELDS 1 a 1
        HPEXPIREAT h 6 XX FIELDS 1 a        => :1
        HINCRBY h a 1                       => :2
        HGETALL h                           => a 2
        HPEXPIRETIME h FIELDS 1 a           => :6";
    assert_applies(Settings::default(), script);
}

#[test]
fn effects_may_say_what_a_client_may_not() {
    let script = r"
        SETRANGE a 100 x                            => :101
        SETBIT a 1000 1
        HSETEX h PXAT 9999999999999999 FIELDS 1 a 1
        HPEXPIRETIME h FIELDS 1 a                   => :70368744177663
        XADD s MAXLEN = 1 LIMIT 10 1-1 f v
        XADD s IDMP p t 2-1 f v
        XADD s IDMP p t * f v                       => 2-1
        XADD s IDMP p t 2-1 f v                     => 2-1
        XADD s IDMPAUTO p * f v
        XLEN s                                      => :2
        XADD s IDMP p t 3-1 f v
        XADD s IDMP p t * f v                       => 3-1
        XIDMPRECORD s p t 1-1
        XADD s IDMP p t * f v                       => 1-1
        XTRIM s MINID = 3-1 LIMIT 1                 => :2";
    assert_applies(Settings { proto_max_bulk_len: 10, ..Settings::default() }, script);
}
