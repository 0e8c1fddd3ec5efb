//! Compares the keyspace events that the two servers publish.

use super::{Difference, Step, spell};
use crate::harness::{Client, Server, Value, encode};

/// A subscriber on tutti, and one on Redis.
pub struct Listeners([Client; 2]);

impl Listeners {
    pub fn new(tutti: &Server, redis: &Server) -> Self {
        Self([tutti, redis].map(|server| {
            let mut client = server.client();
            // Transcripts show the other channels, which say the same in other words, and
            // `expired`, whose moment is each server's own.
            client.ok(&["CONFIG", "SET", "notify-keyspace-events", "g$lshztnocmET"]);
            client.call(&["PSUBSCRIBE", "*"]);
            client
        }))
    }

    /// Compares the events of `pipeline`, which both servers have answered.
    pub fn compare(&mut self, pipeline: &[Step]) -> Result<(), Difference> {
        self.0.iter_mut().for_each(|client| client.send_bytes(&encode(&["PING"])));
        let [ours, theirs] = self.0.each_mut().map(events_until_pong);
        if ours == theirs {
            return Ok(());
        }
        let lines: String = pipeline.iter().map(|step| format!("\n#   {}", step.line())).collect();
        let common = ours.iter().zip(&theirs).take_while(|(ours, theirs)| ours == theirs).count();
        let [ours, theirs] = [&ours, &theirs].map(|events| &events[common.saturating_sub(1)..]);
        Err(Difference(format!(
            "alike, but the events differ for:{lines}\n# tutti: {}\n# Redis: {}",
            ours.join(", "),
            theirs.join(", ")
        )))
    }
}

fn events_until_pong(client: &mut Client) -> Vec<String> {
    let text = |value: &Value| spell(value.as_text().expect("a message is made of strings").1);
    let next = || match client.read().items() {
        [_, _, channel, payload] => Some(format!("{} {}", text(channel), text(payload))),
        _ => None,
    };
    let mut events: Vec<_> = std::iter::from_fn(next).collect();
    // `SORT` looks keys up in the order of a set's members, which is each server's own.
    let is_miss = |event: &str| event.contains(":keymiss");
    events.chunk_by_mut(|one, next| is_miss(one) && is_miss(next)).for_each(<[_]>::sort);
    events
}
