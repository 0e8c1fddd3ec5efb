//! Clients that cache, racing with writers on four shards.

use std::collections::HashMap;
use std::thread;

use crate::harness::{Client, Server, Value, encode};

const KEYS: usize = 16;
const ROUNDS: usize = 150;

/// A client that keeps what it reads until it is told otherwise.
pub struct Cache {
    client: Client,
    values: HashMap<String, Value>,
    invalidations: usize,
}

impl Cache {
    pub fn new(server: &Server, options: &[&str]) -> Self {
        let mut client = server.client();
        client.call(&["HELLO", "3"]);
        client.ok(&[&["CLIENT", "TRACKING", "ON"], options].concat());
        Self { client, values: HashMap::new(), invalidations: 0 }
    }

    /// The next reply, after acting on the invalidations that come before it.
    fn reply(&mut self) -> Value {
        loop {
            match self.client.read() {
                Value::Push(push) => {
                    self.invalidations += 1;
                    push[1].items().iter().for_each(|key| _ = self.values.remove(&key.text()));
                }
                reply => return reply,
            }
        }
    }

    /// Reads two keys on any shards, in one of the ways that are routed differently.
    pub fn fetch(&mut self, keys: [&str; 2], way: usize) {
        let [one, other] = keys;
        let script = "return {redis.call('GET', ARGV[1]), redis.call('GET', ARGV[2])}";
        let commands: &[&[&str]] = match way % 4 {
            0 => &[&["MGET", one, other]],
            1 => &[&["MULTI"], &["GET", one], &["GET", other], &["EXEC"]],
            2 => &[&["WATCH", "quiet"], &["MULTI"], &["GET", one], &["GET", other], &["EXEC"]],
            _ => &[&["EVAL", script, "0", one, other]],
        };
        self.client
            .send_bytes(&commands.iter().flat_map(|words| encode(words)).collect::<Vec<_>>());
        (1..commands.len()).for_each(|_| _ = self.reply());
        let reply = self.reply();
        assert!(matches!(reply.items(), [Value::Bulk(_), Value::Bulk(_)]), "{reply}");
        self.values.extend(keys.map(str::to_owned).into_iter().zip(reply.items().iter().cloned()));
    }

    /// Whatever is still cached when a later read is answered must equal that read.
    pub fn check(&mut self, keys: &[String]) {
        self.client.send_bytes(&encode(&[&["MGET".to_owned()], keys].concat()));
        for (key, value) in keys.iter().zip(self.reply().items()) {
            assert!(self.values.get(key).is_none_or(|cached| cached == value), "{key} is stale");
        }
    }
}

#[test]
fn a_caching_client_never_keeps_a_stale_value() {
    let keys: Vec<_> = (0..KEYS).map(|number| format!("key:{number}")).collect();
    // The second limit has the table invalidate keys that did not change.
    for max_keys in ["0", "5"] {
        let server = Server::start(4, &["--tracking-table-max-keys", max_keys]);
        server.client().pipeline(keys.iter().map(|key| format!("SET {key} 0")));
        thread::scope(|scope| {
            for seed in 0..4 {
                let (server, keys) = (&server, &keys);
                scope.spawn(move || {
                    let options: &[_] = if seed == 0 { &["BCAST", "PREFIX", "key:"] } else { &[] };
                    let (mut cache, mut writer) = (Cache::new(server, options), server.client());
                    let mut rng = fastrand::Rng::with_seed(seed);
                    for round in 0..ROUNDS {
                        let [one, other] = [(); 2].map(|()| keys[rng.usize(..KEYS)].as_str());
                        // Sent without waiting, so that they race with the read.
                        writer.send_bytes(&encode(&["INCR", one]));
                        writer.send_bytes(&encode(&["COPY", one, other, "REPLACE"]));
                        cache.fetch([one, other], round);
                        (0..2).for_each(|_| _ = writer.read());
                        cache.check(keys);
                    }
                    assert!(cache.invalidations > 0);
                });
            }
        });
    }
}

#[test]
fn the_table_keeps_to_its_limit_across_shards() {
    let server = Server::start(4, &["--tracking-table-max-keys", "40"]);
    let (mut cache, mut admin) = (Cache::new(&server, &[]), server.client());
    let keys: Vec<_> = (0..100).map(|number| format!("key:{number}")).collect();
    for key in keys.chunks(1) {
        cache.check(key);
    }
    for limit in [40, 3] {
        admin.ok(&["CONFIG", "SET", "tracking-table-max-keys", &limit.to_string()]);
        assert_eq!(admin.info("stats", "tracking_total_keys"), limit.to_string());
        cache.client.send_bytes(&encode(&["PING"]));
        assert_eq!((cache.reply(), cache.invalidations), (Value::pong(), keys.len() - limit));
    }
}
