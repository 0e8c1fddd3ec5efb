//! Blocked clients are served as one Redis would serve them, wherever their keys live.
//!
//! Every test runs on one shard and on four, over keys that fall on all four.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use crate::harness::{Client, Server, Value, encode, on_one_and_four_shards, wait_until};

const KEYS: [&str; 4] = ["a", "b", "c", "d"];

/// A server, and a connection to it that never blocks.
struct Scene<'a> {
    server: &'a Server,
    control: Client,
}

fn in_each_scene(test: impl Fn(&mut Scene)) {
    on_one_and_four_shards(&[], |server| test(&mut Scene { server, control: server.client() }));
}

fn request(line: &str) -> Vec<u8> {
    encode(&line.split(' ').collect::<Vec<_>>())
}

/// Checks a reply against its spelling in a transcript.
#[track_caller]
fn expect(client: &mut Client, reply: &str) {
    assert_eq!(client.read().to_string(), reply);
}

impl Scene<'_> {
    #[track_caller]
    fn run(&mut self, line: &str, reply: &str) {
        self.control.send_bytes(&request(line));
        expect(&mut self.control, reply);
    }

    fn blocked_clients(&mut self) -> usize {
        self.control.info("clients", "blocked_clients").parse().unwrap()
    }

    fn wait_for_blocked(&mut self, count: usize) {
        wait_until("the number of blocked clients is right", || self.blocked_clients() == count);
    }

    /// Sends the lines as one pipeline, and returns once one of them has blocked.
    fn block_on(&mut self, mut client: Client, lines: &[&str]) -> Client {
        let before = self.blocked_clients();
        client.send_bytes(&lines.iter().flat_map(|line| request(line)).collect::<Vec<_>>());
        self.wait_for_blocked(before + 1);
        client
    }

    fn block(&mut self, line: &str) -> Client {
        self.block_on(self.server.client(), &[line])
    }
}

#[test]
fn the_keys_fall_on_different_shards() {
    let mut shards = KEYS.map(|key| tutti_core::slot::shard_of(key.as_bytes(), 4));
    shards.sort_unstable();
    assert_eq!(shards, [0, 1, 2, 3]);
}

#[test]
fn the_first_to_come_is_the_first_served() {
    in_each_scene(|scene| {
        let lines = ["BLPOP a b 0", "BLPOP b 0", "BLMOVE b c LEFT LEFT 0", "BLMPOP 0 2 d b LEFT"];
        let mut clients = lines.map(|line| scene.block(line));
        scene.run("RPUSH b 1 2 3", ":3");
        scene.run("EXISTS b", ":0");
        expect(&mut clients[0], r#"["b" "1"]"#);
        expect(&mut clients[1], r#"["b" "2"]"#);
        expect(&mut clients[2], r#""3""#);
        scene.wait_for_blocked(1);
        scene.run("RPUSH b 4", ":1");
        expect(&mut clients[3], r#"["b" ["4"]]"#);
    });
}

#[test]
fn the_order_of_keys_is_their_priority() {
    in_each_scene(|scene| {
        KEYS.iter().for_each(|key| scene.run(&format!("RPUSH {key} job"), ":1"));
        for key in ["c", "a", "d", "b"] {
            scene.run("BRPOP c a d b 0", &format!(r#"["{key}" "job"]"#));
        }
    });
}

#[test]
fn a_client_is_served_once_however_many_of_its_keys_fill() {
    in_each_scene(|scene| {
        let mut client = scene.block("BLPOP a b c c d 0");
        scene.control.pipeline(["RPUSH c 1 2", "RPUSH a 3", "RPUSH d 4"]);
        expect(&mut client, r#"["c" "1"]"#);
        assert!(client.is_served());
        scene.run("EXISTS a c d", ":3");
    });
}

#[test]
fn a_chain_of_moves_runs_before_the_next_command() {
    in_each_scene(|scene| {
        let mut last = scene.block("BLPOP d 0");
        let movers = ["BLMOVE c d LEFT LEFT 0", "BRPOPLPUSH a b 0", "BLMOVE b c RIGHT RIGHT 0"];
        let mut movers = movers.map(|line| scene.block(line));
        let replies = scene.control.pipeline(["RPUSH a job", "EXISTS a b c d"]);
        assert_eq!(Value::Array(replies).to_string(), "[:1 :0]");
        movers.iter_mut().for_each(|mover| expect(mover, r#""job""#));
        expect(&mut last, r#"["d" "job"]"#);
    });
}

#[test]
fn a_move_onto_another_type_fails_and_leaves_the_element_to_the_next() {
    in_each_scene(|scene| {
        let (mut mover, mut next) = (scene.block("BRPOPLPUSH a b 0"), scene.block("BLPOP a 0"));
        scene.run("SET b text", "+OK");
        scene.run("RPUSH a job", ":1");
        assert!(mover.read().to_string().starts_with("-WRONGTYPE"));
        expect(&mut next, r#"["a" "job"]"#);
    });
}

#[test]
fn a_key_of_another_type_wakes_nobody() {
    in_each_scene(|scene| {
        let mut client = scene.block("BLPOP a b 0");
        scene.control.pipeline(["SET a text", "DEL a", "FLUSHALL", "RPUSH b job"]);
        expect(&mut client, r#"["b" "job"]"#);
    });
}

#[test]
fn a_fractional_time_out_passes_in_full_and_leaves_no_claim() {
    in_each_scene(|scene| {
        for line in ["BLPOP a b c 0.05", "BLMOVE a b LEFT LEFT 0.05", "BLMPOP 0.05 2 a d LEFT"] {
            let start = Instant::now();
            scene.run(line, "nil-array");
            // The server's clock counts whole milliseconds.
            assert!(start.elapsed() >= Duration::from_millis(49));
        }
        scene.run("BLPOP a 0.00001", "nil-array");
        scene.run("RPUSH a job", ":1");
        scene.run("LLEN a", ":1");
    });
}

#[test]
fn client_unblock_ends_a_wait() {
    let error = "-UNBLOCKED client unblocked via CLIENT UNBLOCK";
    in_each_scene(|scene| {
        for (how, reply) in [("", "nil-array"), (" TIMEOUT", "nil-array"), (" ERROR", error)] {
            let mut client = scene.server.client();
            let id = client.call(&["CLIENT", "ID"]).to_string();
            let unblock = format!("CLIENT UNBLOCK {}{how}", id.trim_start_matches(':'));
            let mut client = scene.block_on(client, &["BLPOP a b c 0", "PING"]);
            scene.run(&unblock, ":1");
            scene.run("RPUSH b job", ":1");
            expect(&mut client, reply);
            expect(&mut client, "+PONG");
            scene.run(&unblock, ":0");
            scene.run("LPOP b", r#""job""#);
        }
    });
}

#[test]
fn a_pipeline_is_answered_up_to_the_block_and_waits_there() {
    in_each_scene(|scene| {
        let lines = ["SET c early", "BLPOP a b 0", "SET d late", "BLPOP b 0", "GET d"];
        let mut client = scene.block_on(scene.server.client(), &lines);
        expect(&mut client, "+OK");
        scene.run("MGET c d", r#"["early" nil]"#);
        scene.run("RPUSH a 1", ":1");
        expect(&mut client, r#"["a" "1"]"#);
        expect(&mut client, "+OK");
        scene.run("RPUSH b 2", ":1");
        expect(&mut client, r#"["b" "2"]"#);
        expect(&mut client, r#""late""#);
    });
}

#[test]
fn every_way_of_putting_a_list_there_wakes_a_client() {
    let ways: [&[&str]; 8] = [
        &["RPUSH c 1", "RENAME c a"],
        &["RPUSH c 1", "RENAMENX c a"],
        &["RPUSH c 1", "COPY c a"],
        &["RPUSH c 1", "LMOVE c a LEFT LEFT"],
        &["RPUSH c 1", "SORT c STORE a"],
        &["SELECT 1", "RPUSH a 1", "MOVE a 0"],
        &["SELECT 1", "RPUSH c 1", "COPY c a DB 0"],
        &["SELECT 1", "RPUSH a 1", "SWAPDB 0 1"],
    ];
    in_each_scene(|scene| {
        for lines in ways {
            for (line, reply) in [("BLPOP b a 0", r#"["a" "1"]"#), ("BRPOPLPUSH a d 0", r#""1""#)] {
                scene.run("FLUSHALL", "+OK");
                let mut client = scene.block(line);
                scene.server.client().pipeline(lines);
                scene.run("EXISTS a", ":0");
                expect(&mut client, reply);
            }
        }
    });
}

#[test]
fn a_client_that_hangs_up_takes_nothing() {
    in_each_scene(|scene| {
        let gone = ["BLPOP a b 0", "BLMOVE b c LEFT LEFT 0"].map(|line| scene.block(line));
        let mut patient = scene.block("BLPOP b 0");
        drop(gone);
        scene.wait_for_blocked(1);
        scene.run("RPUSH b 1 2", ":2");
        expect(&mut patient, r#"["b" "1"]"#);
        scene.run("LRANGE b 0 -1", r#"["2"]"#);
        scene.run("EXISTS c", ":0");
    });
}

#[test]
fn each_element_is_delivered_once_while_time_outs_race_pushes() {
    const PRODUCERS: usize = 2;
    const JOBS_EACH: usize = 500;
    const CONSUMERS: [&str; 5] = [
        "BLPOP a b c d 0.001",
        "BRPOP d c 0.002",
        "BLPOP b 0.001",
        "BLMPOP 0.001 2 c a LEFT COUNT 2",
        "BLMOVE a d LEFT RIGHT 0.001",
    ];
    in_each_scene(|scene| {
        let (server, is_over) = (scene.server, AtomicBool::new(false));
        let produce = |producer: usize| {
            let mut client = server.client();
            for job in producer * JOBS_EACH..(producer + 1) * JOBS_EACH {
                client.call(&["RPUSH", KEYS[job % KEYS.len()], &job.to_string()]);
                // Pausing for as long as the consumers wait puts the next push next to their time-outs.
                if job % 3 == 0 {
                    client.call(&["BLPOP", "pause", "0.001"]);
                }
            }
        };
        let consume = |line: &str| {
            let (mut client, mut jobs) = (server.client(), Vec::new());
            while !is_over.load(SeqCst) {
                // A move answers with a bare string, and its element is still to be delivered.
                match client.pipeline([line]).remove(0) {
                    Value::Array(popped) => match &popped[1] {
                        Value::Array(several) => jobs.extend(several.iter().map(Value::text)),
                        one => jobs.push(one.text()),
                    },
                    other => assert!(!matches!(other, Value::Error(_)), "{other}"),
                }
            }
            jobs
        };
        let delivered = thread::scope(|scope| {
            let consumers = CONSUMERS.map(|line| scope.spawn(move || consume(line)));
            let producers: [_; PRODUCERS] =
                std::array::from_fn(|producer| scope.spawn(move || produce(producer)));
            let finished = producers.map(|producer| producer.join().is_ok());
            is_over.store(true, SeqCst);
            assert_eq!(finished, [true; PRODUCERS]);
            consumers.map(|consumer| consumer.join().unwrap()).concat()
        });
        assert!(!delivered.is_empty());
        let queued = scene.control.pipeline(KEYS.map(|key| format!("LRANGE {key} 0 -1")));
        let queued = queued.iter().flat_map(Value::items).map(Value::text);
        let mut jobs: Vec<usize> =
            delivered.into_iter().chain(queued).map(|job| job.parse().unwrap()).collect();
        jobs.sort_unstable();
        assert_eq!(jobs, Vec::from_iter(0..PRODUCERS * JOBS_EACH));
    });
}

/// A subscriber's replies are stitched after those of the connections behind it in the batch.
#[test]
fn a_subscriber_and_another_client_that_block_together_keep_their_own_waits() {
    on_one_and_four_shards(&["--enable-debug-command", "yes"], |server| {
        let mut scene = Scene { server, control: server.client() };
        // Twice as many as there are workers, so that each subscriber shares one with another client.
        let [mut subscribers, mut others] = [(); 2].map(|()| KEYS.map(|_| server.client()));
        for subscriber in &mut subscribers {
            subscriber.pipeline(["HELLO 3", "SUBSCRIBE news"]);
        }
        scene.run("BLPOP a b c d 0.001", "nil-array");
        scene.control.send(&["DEBUG", "SLEEP", "0.2"]);
        subscribers.iter_mut().for_each(|client| client.send_bytes(&request("BLPOP a b 0.01")));
        others.iter_mut().for_each(|client| client.send_bytes(&request("BLPOP c d 0")));
        expect(&mut scene.control, "+OK");
        subscribers.iter_mut().for_each(|client| expect(client, "null"));
        scene.wait_for_blocked(others.len());
        scene.run("RPUSH c job job job job", ":4");
        others.iter_mut().for_each(|client| expect(client, r#"["c" "job"]"#));
    });
}
