//! Replication's state machines on many nodes, with links that are cut and nodes that crash, from one seed.
//!
//! A node's data is a hash of the writes that made it, in their order and with their databases. So it equals a
//! state that a master has had only if no write was lost, repeated, misplaced or split from its transaction.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use tutti_core::Millis;
use tutti_core::replication::{
    Checkpoint, Handshake, HistoryId, Introduction, Phase, Replica, Resync, Source, Stretch,
};
use tutti_core::resp::{Reply, Rope};

const NODES: usize = 5;
const RUNS: u64 = 100;
const STEPS: usize = 1500;
const BACKLOGS: [u64; 3] = [1, 3000, 1 << 20];
/// What the runs must come upon between them, or they prove too little.
const CASES: [&str; 7] = [
    "a full sync",
    "a partial sync",
    "a partial sync under the former id",
    "a partial sync from a replica",
    "a start from a checkpoint",
    "a cut in a transfer",
    "a cut in a command or a transaction",
];

type Data = u64;

fn written(data: Data, db: u32, key: &[u8]) -> Data {
    let mut hasher = DefaultHasher::new();
    (data, db, key).hash(&mut hasher);
    hasher.finish()
}

struct Node {
    source: Source<()>,
    data: Data,
    disk: (Data, Option<Checkpoint>),
    master: Option<usize>,
    link: Option<Link>,
    /// Its own account of where a replica may go on from: this offset on, and the former id up to its end.
    held_from: u64,
    former: Option<(HistoryId, u64)>,
}

/// A replica's end of a connection. The master's end is its entry in that one's `Source`, and either may outlive the other.
struct Link {
    id: u64,
    stage: Stage,
}

enum Stage {
    Asking(Handshake),
    AwaitingCut(Handshake),
    /// The reply is on its way, and any snapshot behind it.
    Answered(Handshake, String, Option<(Data, u32)>),
    Transferring(Data, Checkpoint),
    Loading(Data, Checkpoint),
    Streaming {
        in_flight: Vec<u8>,
        arrived: Vec<u8>,
    },
}

struct World {
    rng: Rng,
    nodes: Vec<Node>,
    links_made: u64,
    masters_states: HashSet<Data>,
    data_at: HashMap<(String, u64), Data>,
    cases: HashSet<&'static str>,
}

#[test]
fn nodes_hold_prefixes_of_a_masters_history_and_converge() {
    let first = env::var("TUTTI_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut runs_by_case = BTreeMap::from(CASES.map(|case| (case, 0)));
    for seed in first..first + RUNS {
        eprintln!("TUTTI_SEED={seed}");
        let mut world = World::new(seed);
        (0..STEPS).for_each(|_| world.step(true));
        world.heal();
        world.cases.iter().for_each(|case| *runs_by_case.get_mut(case).unwrap() += 1);
    }
    assert!(runs_by_case.values().all(|&runs| runs >= RUNS / 5), "{runs_by_case:?}");
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let node = |number: usize| Node {
            source: Source::new(HistoryId::random(&mut rng), BACKLOGS[rng.usize(..3)]),
            data: 0,
            disk: (0, None),
            master: (number > 0).then(|| rng.usize(..number)),
            link: None,
            held_from: 0,
            former: None,
        };
        let nodes = (0..NODES).map(node).collect();
        let (masters_states, data_at, cases) = ([0].into(), HashMap::new(), HashSet::new());
        let mut world = Self { rng, nodes, links_made: 0, masters_states, data_at, cases };
        (0..NODES).for_each(|number| world.follow(number, world.nodes[number].master));
        world
    }

    fn step(&mut self, has_faults: bool) {
        let (number, other) = (self.rng.usize(..NODES), self.rng.usize(..NODES));
        let node = &mut self.nodes[number];
        match self.rng.u32(if has_faults { 0..1000 } else { 100..1000 }) {
            0..12 => self.cut(number),
            12..20 => {
                // The master's end times out, or passes its limit.
                let first = node.source.replicas().first().map(|replica| replica.id);
                first.and_then(|id| node.source.detach(id));
            }
            20..24 => self.follow(number, None),
            24..36 => self.follow(number, Some(other)),
            36..42 => node.disk = (node.data, node.source.checkpoint()),
            42..44 => node.disk = (node.data, None),
            44..47 => self.restart(number),
            47..52 => {
                node.disk = (node.data, node.source.checkpoint());
                self.restart(number);
            }
            52..55 if node.master.is_none() && node.source.replicas().is_empty() => {
                drop(node.source.forget(HistoryId::random(&mut self.rng)));
                node.start_backlog();
            }
            55..70 => node.source.ping(0),
            70..80 => _ = node.source.ask_for_acknowledgement(node.source.offset(), 0),
            _ if node.master.is_some() => self.advance_link(number),
            ..500 if has_faults => self.write(number),
            _ => {}
        }
        self.check(number);
    }

    fn check(&mut self, number: usize) {
        let Node { source, data, .. } = &self.nodes[number];
        assert!(self.masters_states.contains(data), "no master ever had the data of node {number}");
        if let Some(Checkpoint { id, offset, .. }) = source.checkpoint() {
            let known = self.data_at.entry((id.to_string(), offset)).or_insert(*data);
            assert_eq!(known, data, "node {number} differs from another at {id} {offset}");
        }
    }

    fn heal(&mut self) {
        self.follow(0, None);
        for number in 1..NODES {
            let master = self.rng.usize(..number);
            self.follow(number, Some(master));
        }
        self.write(0);
        let state = |node: &Node| (node.data, node.source.id(), node.source.offset());
        let has_converged = (0..STEPS * 10).any(|_| {
            self.step(false);
            self.nodes.iter().all(|node| state(node) == state(&self.nodes[0]))
        });
        assert!(has_converged, "the nodes do not converge");
    }

    /// One batch of a master's: a command, a transaction or a message.
    fn write(&mut self, number: usize) {
        let (node, rng) = (&mut self.nodes[number], &mut self.rng);
        let dbs: Vec<_> = (0..rng.usize(..4)).map(|_| [0, 0, 1, 9][rng.usize(..4)]).collect();
        let (mut out, mut selected) = (Reply::default(), dbs.first().copied().unwrap_or(0));
        out.bulks([if dbs.is_empty() { "PUBLISH" } else { "MULTI" }]);
        for &db in &dbs {
            if std::mem::replace(&mut selected, db) != db {
                out.bulks(["SELECT", &db.to_string()]);
            }
            // The backlog keeps a long stretch as a chunk of its own.
            let key = rng.u64(..).to_string().repeat(if rng.u8(..20) == 0 { 120 } else { 1 });
            node.data = written(node.data, db, key.as_bytes());
            out.bulks(["SET", &key]);
        }
        out.bulks([if dbs.is_empty() { "PUBLISH" } else { "EXEC" }]);
        self.masters_states.insert(node.data);
        if node.source.is_recording() {
            let (first_db, last_db) = (dbs.first().copied(), dbs.last().copied());
            node.source.append(Stretch { bytes: out.rope, first_db, last_db });
        }
    }

    fn follow(&mut self, number: usize, master: Option<usize>) {
        self.cut(number);
        let node = &mut self.nodes[number];
        node.source.silent_until = if master.is_some() { Millis::MAX } else { 0 };
        if std::mem::replace(&mut node.master, master).is_some() && master.is_none() {
            node.branch(HistoryId::random(&mut self.rng), Source::promote);
        }
    }

    fn cut(&mut self, number: usize) {
        self.cases.extend(match self.nodes[number].link.take().map(|link| link.stage) {
            Some(Stage::Transferring(..) | Stage::Loading(..)) => Some("a cut in a transfer"),
            Some(Stage::Streaming { arrived, .. }) if !arrived.is_empty() => {
                Some("a cut in a command or a transaction")
            }
            _ => None,
        });
    }

    fn restart(&mut self, number: usize) {
        let node = &mut self.nodes[number];
        node.source = Source::new(HistoryId::random(&mut self.rng), node.source.backlog_bytes);
        node.data = node.disk.0;
        node.disk.1.inspect(|&checkpoint| drop(node.source.adopt(checkpoint)));
        node.start_backlog();
        self.cases.extend(node.disk.1.map(|_| "a start from a checkpoint"));
        // It starts as a replica, so that a master takes a new id.
        let master = node.master.replace(number);
        self.follow(number, master);
    }

    fn advance_link(&mut self, number: usize) {
        let node = &mut self.nodes[number];
        let master = node.master.expect("it is a replica");
        let Some(Link { id, stage }) = node.link.take() else {
            let handshake = Handshake::new(Introduction {
                user: b"",
                password: if self.rng.bool() { b"secret" } else { b"" },
                host: b"",
                port: 1,
                checkpoint: node.source.checkpoint(),
                hands_over: false,
            });
            self.links_made += 1;
            node.link = Some(Link { id: self.links_made, stage: Stage::Asking(handshake) });
            return;
        };
        let is_attached = self.nodes[master].source.replica(id).is_some();
        let streaming = Stage::Streaming { in_flight: Vec::new(), arrived: Vec::new() };
        let next = match stage {
            Stage::Asking(handshake) => Some(self.ask(master, id, handshake)),
            Stage::AwaitingCut(handshake) => is_attached.then(|| {
                let Node { source, data, .. } = &mut self.nodes[master];
                let Checkpoint { id: history, offset, db } = source.record();
                source.begin_transfer(id, Some(offset));
                let line = format!("+FULLRESYNC {history} {offset}");
                Stage::Answered(handshake, line, Some((*data, db)))
            }),
            Stage::Answered(mut handshake, line, snapshot) => {
                match (handshake.reply(line.as_bytes()), snapshot) {
                    (Ok(Some(Resync::Partial(history))), None) => {
                        self.nodes[number].branch(history, Source::branch);
                        Some(streaming)
                    }
                    (Ok(Some(Resync::Full(id, offset))), Some((data, db))) => {
                        Some(Stage::Transferring(data, Checkpoint { id, offset, db }))
                    }
                    (Err(_), _) if line.starts_with('-') => None,
                    (other, _) => panic!("{line} was read as {other:?}"),
                }
            }
            Stage::Transferring(data, checkpoint) => is_attached.then(|| {
                self.nodes[master].source.end_transfer(id, self.rng.bool(), 0);
                Stage::Loading(data, checkpoint)
            }),
            Stage::Loading(data, checkpoint) => {
                let node = &mut self.nodes[number];
                drop(node.source.adopt(checkpoint));
                node.data = data;
                node.start_backlog();
                self.cases.insert("a full sync");
                Some(streaming)
            }
            Stage::Streaming { mut in_flight, mut arrived } => {
                let (applied, mut fed) = (self.nodes[number].source.offset(), Rope::default());
                let source = &mut self.nodes[master].source;
                source.feed(id, self.rng.usize(..3000), &mut fed);
                source.acknowledge(id, applied, None, 0);
                source.trim();
                in_flight.extend(fed.to_vec());
                let count = self.rng.usize(..=2 * in_flight.len()).min(in_flight.len());
                arrived.extend(in_flight.drain(..count));
                self.nodes[number].apply(&mut arrived);
                // What was sent before the master hung up still arrives.
                (is_attached || !in_flight.is_empty())
                    .then_some(Stage::Streaming { in_flight, arrived })
            }
        };
        self.nodes[number].link = next.map(|stage| Link { id, stage });
    }

    /// Has the master answer the requests of a handshake.
    fn ask(&mut self, master: usize, id: u64, mut handshake: Handshake) -> Stage {
        let has = loop {
            let line: &[u8] = match handshake.request()[..] {
                [b"PSYNC", history, next] => {
                    let next = str::from_utf8(next).unwrap().parse::<u64>().ok();
                    break HistoryId::parse(history).zip(next.map(|next| next - 1));
                }
                [b"REPLCONF", b"version", _] => b"-ERR Unrecognized REPLCONF option: version",
                _ => b"+OK",
            };
            assert_eq!(handshake.reply(line), Ok(None));
        };
        let node = &mut self.nodes[master];
        let is_link_up = matches!(node.link, Some(Link { stage: Stage::Streaming { .. }, .. }));
        if node.master.is_some() && !is_link_up {
            return Stage::Answered(handshake, "-NOMASTERLINK".into(), None);
        }
        let is_owed = has.is_some_and(|(history, offset)| node.must_resume(history, offset));
        if node.source.attach(id, (), has, 0) == Phase::AwaitingSnapshot {
            assert!(!is_owed, "a partial sync from {has:?} was refused");
            return Stage::AwaitingCut(handshake);
        }
        let own = node.source.id();
        self.cases.insert(match has {
            Some((history, _)) if history != own => "a partial sync under the former id",
            _ if node.master.is_some() => "a partial sync from a replica",
            _ => "a partial sync",
        });
        Stage::Answered(handshake, format!("+CONTINUE {own}"), None)
    }
}

impl Node {
    fn start_backlog(&mut self) {
        (self.held_from, self.former) = (self.source.offset(), None);
    }

    fn branch(&mut self, id: HistoryId, how: fn(&mut Source<()>, HistoryId) -> Vec<Replica<()>>) {
        if id != self.source.id() {
            self.former = self.source.checkpoint().map(|it| (it.id, it.offset));
        }
        how(&mut self.source, id);
    }

    fn must_resume(&self, history: HistoryId, offset: u64) -> bool {
        let Some(now) = self.source.checkpoint() else { return false };
        let first = self.held_from.max(now.offset.saturating_sub(self.source.backlog_bytes));
        let mut histories = [(now.id, now.offset)].into_iter().chain(self.former);
        histories.any(|(id, last)| id == history && (first..=last).contains(&offset))
    }

    /// Applies the whole commands and transactions that have arrived, and passes their bytes on.
    fn apply(&mut self, arrived: &mut Vec<u8>) {
        let mut db = self.source.checkpoint().expect("it has synced").db;
        let (mut rest, mut data, mut is_open, mut whole) = (&arrived[..], self.data, false, None);
        while let Some(words) = next_command(&mut rest) {
            match words[..] {
                ["SELECT", number] => db = number.parse().unwrap(),
                ["SET", key] => data = written(data, db, key.as_bytes()),
                [name @ ("MULTI" | "EXEC")] => is_open = name == "MULTI",
                ["PING" | "PUBLISH"] | ["REPLCONF", "GETACK", "*"] => {}
                _ => panic!("the stream has {words:?}"),
            }
            if !is_open {
                whole = Some((arrived.len() - rest.len(), data, db));
            }
        }
        if let Some((length, data, db)) = whole {
            let bytes = arrived.drain(..length).collect::<Vec<_>>().into();
            self.source.append(Stretch { bytes, first_db: None, last_db: Some(db) });
            self.data = data;
        }
    }
}

/// No word here has a line end in it.
fn next_command<'a>(rest: &mut &'a [u8]) -> Option<Vec<&'a str>> {
    let mut line = || {
        let (line, after) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
        *rest = after;
        Some(str::from_utf8(line).unwrap().trim_end())
    };
    let count = line()?.strip_prefix('*').expect("a command starts here").parse().unwrap();
    (0..count).map(|_: usize| line().and_then(|_| line())).collect()
}
