//! Shows that a log of random commands brings back the data that they left: tutti's own log, and Redis's.
//!
//! Here commands may depend on time and chance, and deadlines pass while they run. Invariant: every
//! near deadline has passed before data is compared, so nothing lapses in the middle of a comparison.

use fastrand::Rng;

use super::compare::Comparison::{self, Exact, Shape};
use super::template::{Command, Generator};
use super::{Difference, Family, Mix, PROMPT_TIMEOUTS, dataset, line_of, spell, transactions};
use crate::harness::{Client, Program, Server, Value, encode, wait_until};

/// The most milliseconds in the pool `soon`.
const LATEST_NEAR_DEADLINE: i64 = 20;
pub const COMMANDS_PER_CHECK: usize = 400;

/// What two servers would answer differently, and so only a log can check.
pub const TIME_AND_CHANCE: Family = Family {
    name: "time and chance",
    pools: &[
        ("soon", "1 1 2 3 5 10 20"),
        ("key", "k0 k1 k2 {tag}a"),
        ("hash", "h_1 h_2 h_3"),
        ("field", "f f g a"),
        ("log", "log0 log0 log1"),
        ("name", "a a b c"),
        ("few", "0 1 2 3 5 9"),
    ],
    templates: &[
        (Shape, "SET {key} {few} [NX|XX] [GET] PX {soon}"),
        (Shape, "(PSETEX {key} {soon} 1|MSETEX 2 {key} 1 {key} 2 PX {soon})"),
        (Shape, "(GETEX|INCREX) {key} (PX {soon}|PERSIST)"),
        (Shape, "PEXPIRE ({key}|{hash}) {soon} [NX|XX|GT|LT]"),
        (Shape, "(PERSIST ({key}|{hash})|EXPIRE {hash} 100000)"),
        (Shape, "HSETEX {hash} (PX {soon}|PX {soon}|KEEPTTL) FIELDS # ({field} {few})..."),
        (Shape, "HPEXPIRE {hash} {soon} [NX|XX|GT|LT] FIELDS # {field}..."),
        (Shape, "HGETEX {hash} PX {soon} FIELDS # {field}..."),
        (Shape, "(HINCRBY|HINCRBYFLOAT|HSETNX|HSET) {hash} {field} {few}"),
        (Shape, "(HGET {hash} {field}|HRANDFIELD {hash}|HGETDEL {hash} FIELDS 1 {field})"),
        (Shape, "SADD {key} {member}... {few}..."),
        (Shape, "SPOP {key} [{few}]"),
        (Shape, "((BLPOP|BZPOPMIN) {key}...|BLMOVE {key} {key} LEFT RIGHT|BRPOP {key}) 0.002 !"),
        (Shape, "(BZMPOP 0.002 2 {key} {key} MAX COUNT {few}|ZADD {key} {few} {name}) !"),
        (Shape, "(ZUNIONSTORE|ZINTERSTORE) {key} # {key}... AGGREGATE COUNT"),
        (Shape, "XADD {log} [DELREF|ACKED] [MAXLEN [~] {few} [LIMIT 4]] * f {few}"),
        (Shape, "XADD once (IDMP {name} {few}|IDMPAUTO auto) * f {few}"),
        (Shape, "(XCFGSET once IDMP-MAXSIZE {few}|XIDMPRECORD k0 {name} {few} 1-{few})"),
        (Shape, "XGROUP CREATE {log} g 0 MKSTREAM"),
        (
            Shape,
            "XREADGROUP GROUP g {name} [BLOCK 2] [CLAIM {soon}] COUNT 2 STREAMS {log} (>|>|0) !",
        ),
        (Shape, "XAUTOCLAIM {log} g {name} {soon} 0 COUNT 2"),
        (
            Shape,
            r#"EVAL "return redis.call('set', KEYS[1], tostring(redis.call('spop', KEYS[2])), 'px', ARGV[1])" 2 {key} {key} {soon}"#,
        ),
    ],
};

/// What needs Redis's modules, and what its own log does not bring back. That leaves results to the order
/// of tables and the shape of trees, lets fields lapse under `HPERSIST`, `FNX` and `FXX`, and adds a
/// duplicate message whose original was trimmed.
pub const BEYOND_REDIS: Family = Family {
    name: "beyond Redis",
    pools: &[("bound", r#"- + "[a" "(c" "[1""#), ("filter", "filter0 filter1"), ("digit", "1 2 3")],
    templates: &[
        (Shape, "SORT {key} BY (w_*|h_*->f) ALPHA [GET h_*->f] STORE {key}"),
        (Shape, "(HPERSIST h_{digit}|HGETEX h_{digit} PERSIST) FIELDS 2 f g"),
        (Shape, "HPEXPIRE {key} (1|5) FIELDS # {member}..."),
        (Shape, "XADD log0 IDMP p {digit} [MAXLEN (0|{digit})] * f v"),
        (Shape, "HSETEX h_{digit} (FNX|FXX) [PX 5|KEEPTTL] FIELDS # ((f|g|a) {digit})..."),
        (Shape, "ZREMRANGEBYLEX {key} {bound} {bound}"),
        (Shape, "ZRANGESTORE {key} {key} {bound} {bound} BYLEX"),
        (Shape, "BF.RESERVE {filter} 0.001 (1|4) [EXPANSION 3|NONSCALING]"),
        (Shape, "(BF.MADD {filter}|BF.INSERT {filter} CAPACITY 2 [NONSCALING] ITEMS) {member}..."),
    ],
};

/// Limits that give even small values the large forms, and their defaults.
const FORM_LIMITS: &[(&str, [&str; 2])] = &[
    ("hash-max-listpack-entries", ["2", "512"]),
    ("list-max-listpack-size", ["2", "-2"]),
    ("set-max-intset-entries", ["2", "512"]),
    ("set-max-listpack-entries", ["2", "128"]),
    ("stream-node-max-entries", ["2", "100"]),
    ("zset-max-listpack-entries", ["2", "128"]),
];

#[test]
fn the_log_and_a_snapshot_bring_back_what_was_written() {
    let mut load = Load::new(&[&TIME_AND_CHANCE, &TIME_AND_CHANCE, &BEYOND_REDIS]);
    for round in 0..load.mix.rounds(3 * COMMANDS_PER_CHECK, 2400) {
        let server = Server::start(4, &["--appendonly", "yes", "--enable-debug-command", "yes"]);
        let mut client = server.client();
        load.choose_forms(&mut client);
        for reload in ["LOADAOF", "LOADAOF", "RELOAD"] {
            load.write(&server, round);
            let before = digests(&mut client);
            load.choose_forms(&mut client);
            for reload in ["LOADAOF", reload] {
                client.ok(&["DEBUG", reload]);
                if let Some(key) = culprit(&before, &digests(&mut client)) {
                    load.fail(round, key, &format!("DEBUG {reload} changed it"));
                }
            }
        }
        load.history.clear();
    }
}

#[test]
fn the_log_of_redis_brings_back_what_it_does_in_redis() {
    let mut load = Load::new(&[&TIME_AND_CHANCE]);
    for round in 0..load.mix.rounds(2 * COMMANDS_PER_CHECK, 1600) {
        // The other base of a log is a series of commands.
        let preamble = if load.rng.bool() { "yes" } else { "no" };
        let log = ["--appendonly", "yes", "--aof-use-rdb-preamble", preamble];
        let args = [&log[..], &["--enable-debug-command", "yes"], PROMPT_TIMEOUTS].concat();
        let redis = Server::spawn(Program::Redis, &args, |_| {}).ready();
        let mut theirs = redis.client();
        load.choose_forms(&mut theirs);
        load.write(&redis, round);
        theirs.call(&["BGREWRITEAOF"]);
        load.write(&redis, round);
        wait_until("the rewrite ends", || {
            theirs.info("persistence", "aof_rewrite_in_progress") == "0"
        });
        // Redis's log leaves some things out, so Redis goes by it too.
        theirs.ok(&["DEBUG", "LOADAOF"]);
        for_each_key(&mut theirs, |client, _, key| _ = client.call(&[b"HRANDFIELD", key]));
        theirs.ok(&["CONFIG", "SET", "appendonly", "no"]);

        let tutti =
            Server::start(4, &["--appendonly", "yes", "--dir", redis.folder().to_str().unwrap()]);
        let (mut ours, mut key) = (tutti.client(), Vec::new());
        let compared = dataset::compare(Exact, &mut |comparison: Comparison, words: &[&[u8]]| {
            key = words[if words[0] == b"XINFO" { 2 } else { 1 }].to_vec();
            let [ours, theirs] =
                [&mut ours, &mut theirs].map(|client| scrub(words, client.call(words)));
            match comparison.agree(&ours, &theirs) {
                true => Ok(theirs),
                false => Err(Difference(format!(
                    "to {}\n# tutti: {ours}\n# Redis: {theirs}",
                    line_of(words)
                ))),
            }
        });
        if let Err(Difference(difference)) = compared {
            load.fail(round, &key, &difference);
        }
        load.history.clear();
    }
}

/// Random writes, and what they were.
pub struct Load {
    /// Which commands it leaves out.
    pub skips: fn(&[&str]) -> bool,
    /// The lengths of its pipelines.
    pub depths: [usize; 4],
    pub mix: Mix,
    transactions: Generator,
    extras: Vec<Generator>,
    rng: Rng,
    pub history: Vec<(usize, Command, Value)>,
}

impl Load {
    pub fn new(extras: &[&Family]) -> Self {
        let (mix, transactions) = (Mix::from_env(), Generator::new(&transactions::FAMILY));
        let extras = extras.iter().map(|family| Generator::new(family)).collect();
        Self {
            skips: |_| false,
            depths: [1, 2, 8, 30],
            rng: Rng::with_seed(mix.seed),
            mix,
            transactions,
            extras,
            history: Vec::new(),
        }
    }

    fn choose_forms(&mut self, client: &mut Client) {
        for (directive, values) in FORM_LIMITS {
            client.ok(&["CONFIG", "SET", directive, values[self.rng.usize(..2)]]);
        }
    }

    /// Sends pipelines on two connections at once, and waits until their near deadlines have passed.
    pub fn write(&mut self, server: &Server, round: usize) {
        let mut clients = [server.client(), server.client()];
        let end = self.history.len() + COMMANDS_PER_CHECK;
        while self.history.len() < end {
            let pipelines = clients.each_mut().map(|client| {
                let depth = self.depths[self.rng.usize(..4)];
                let commands: Vec<_> = (0..depth).map(|_| self.command(round)).collect();
                let requests = commands.iter().flat_map(|command| encode(&command.words));
                client.send_bytes(&requests.collect::<Vec<_>>());
                commands
            });
            for (number, commands) in pipelines.into_iter().enumerate() {
                let client = &mut clients[number];
                self.history
                    .extend(commands.into_iter().map(|command| (number, command, client.read())));
            }
        }
        let mut client = server.client();
        let mut now = || {
            let time = client.call(&["TIME"]);
            let [seconds, micros] =
                [0, 1].map(|at| time.items()[at].text().parse::<i64>().unwrap());
            seconds * 1000 + micros / 1000
        };
        let last = now() + LATEST_NEAR_DEADLINE;
        wait_until("the near deadlines have passed", || now() > last + 1);
    }

    fn command(&mut self, round: usize) -> Command {
        let rng = &mut self.rng;
        let command = match rng.u8(..100) {
            0..8 => self.transactions.command(rng),
            8..35 => self.extras[rng.usize(..self.extras.len())].command(rng),
            _ => self.mix.command(rng, round, None),
        };
        let words: Vec<_> =
            command.words.iter().map(|it| str::from_utf8(it).unwrap_or("")).collect();
        if (self.skips)(&words) { self.command(round) } else { command }
    }

    /// Shows the commands that name `key`, and those that say where and when they ran.
    pub fn fail(&self, round: usize, key: &[u8], difference: &str) -> ! {
        let frames = ["SELECT", "SWAPDB", "MULTI", "EXEC", "DISCARD"].map(str::as_bytes);
        let steps = self.history.iter().filter(|(_, Command { words, .. }, reply)| {
            (words[1..].iter().any(|word| word == key) || frames.contains(&&words[0][..]))
                && !matches!(reply, Value::Error(_))
        });
        let lines: String = steps
            .map(|(number, command, reply)| {
                format!("@{number} {} => {reply}\n", line_of(&command.words))
            })
            .collect();
        panic!(
            "TUTTI_SEED={}, round {round}:\n{lines}# The key {}: {difference}",
            self.mix.seed,
            spell(key)
        );
    }
}

pub fn for_each_key(client: &mut Client, mut visit: impl FnMut(&mut Client, &str, &[u8])) {
    for database in (0..dataset::DATABASES).map(|number| number.to_string()) {
        client.ok(&["SELECT", &database]);
        dataset::strings(&client.call(&["KEYS", "*"]))
            .for_each(|key| visit(client, &database, key));
    }
}

/// The digest of each key that holds anything, which names a culprit, and then that of everything.
pub fn digests(client: &mut Client) -> Vec<(Vec<u8>, Value)> {
    let nothing = client.call(&["DEBUG", "DIGEST-VALUE", "no such key"]);
    let mut digests = Vec::new();
    for_each_key(client, |client, _, key| {
        digests.push((key.to_vec(), client.call(&[&b"DEBUG"[..], b"DIGEST-VALUE", key])));
    });
    digests.retain(|(_, digest)| *digest != nothing);
    digests.push((b"*".to_vec(), client.call(&["DEBUG", "DIGEST"])));
    digests
}

/// The first key in which two lists of [`digests`] differ.
pub fn culprit<'d>(one: &'d [(Vec<u8>, Value)], other: &'d [(Vec<u8>, Value)]) -> Option<&'d [u8]> {
    let differing = one.iter().chain(other).find(|it| !one.contains(it) || !other.contains(it));
    differing.map(|(key, _)| &key[..])
}

/// Leaves of a reply what two servers that loaded one log agree on.
fn scrub(command: &[&[u8]], reply: Value) -> Value {
    // Only some forms of a sorted set keep the sign of a zero.
    let unsigned =
        |item: &Value| if *item == Value::bulk("-0") { Value::bulk("0") } else { item.clone() };
    match command[0] {
        b"ZRANGE" => Value::Array(reply.items().iter().map(unsigned).collect()),
        b"XINFO" => logged_part(reply),
        _ => reply,
    }
}

/// Takes out of `XINFO STREAM` what follows from a server's own clock and nodes, and what counts
/// tokens, which lapse at any sweep.
fn logged_part(reply: Value) -> Value {
    let Value::Array(items) = reply else { return reply };
    let own = ["radix-tree-", "seen-time", "active-time", "pids-", "iids-"];
    let is_own = |name: &Value| {
        name.as_text()
            .is_some_and(|(_, name)| own.iter().any(|own| name.starts_with(own.as_bytes())))
    };
    let kept = items.chunks(2).filter(|pair| !is_own(&pair[0]));
    Value::Array(kept.flatten().cloned().map(logged_part).collect())
}
