//! Messages have one order and exact counts, though publishers and subscribers race on different workers.

use std::collections::BTreeMap;
use std::thread;

use crate::harness::{Client, Server, Value, on_one_and_four_shards, wait_until};

/// With four shards, they do not all share one.
const CHANNELS: [&str; 4] = ["news:0", "news:1", "news:2", "news:3"];

/// The ways to publish a message to every channel.
#[derive(Clone, Copy, PartialEq)]
enum Publisher {
    Pipeline,
    Transaction,
    WatchedTransaction,
    Script,
}

const PUBLISHERS: [Publisher; 4] =
    [Publisher::Pipeline, Publisher::Transaction, Publisher::WatchedTransaction, Publisher::Script];

/// Who published a message, in which of its rounds, and to which channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Message {
    publisher: usize,
    round: usize,
    channel: usize,
}

impl Publisher {
    /// Returns the messages, each with the count that `PUBLISH` gave.
    fn publish(self, client: &mut Client, round: usize) -> Vec<(Message, i64)> {
        let publisher = self as usize;
        let payload = format!("{publisher}.{round}");
        let commands = CHANNELS.map(|channel| format!("PUBLISH {channel} {payload}")).to_vec();
        let counts = match self {
            Self::Pipeline => Value::Array(client.pipeline(commands)),
            Self::Transaction => client.transaction(commands),
            Self::WatchedTransaction => {
                client.ok(&["WATCH", "untouched"]);
                client.transaction(commands)
            }
            Self::Script => {
                let script = "local counts = {} \
                    for i, channel in ipairs(KEYS) do counts[i] = redis.call('PUBLISH', channel, ARGV[1]) end \
                    return counts";
                client.call(&[&["EVAL", script, "4"][..], &CHANNELS, &[&payload]].concat())
            }
        };
        let counted = |(channel, count): (usize, &Value)| {
            (Message { publisher, round, channel }, count.int())
        };
        counts.items().iter().enumerate().map(counted).collect()
    }
}

struct Subscriber {
    client: Client,
    by_pattern: bool,
}

impl Subscriber {
    /// Eight in a row cover both protocols and both ways to subscribe, and spread over the workers.
    fn several(server: &Server) -> [Self; 8] {
        std::array::from_fn(|number| {
            let mut client = server.client();
            client.call(&["HELLO", ["2", "3"][number % 2]]);
            Self { client, by_pattern: number >= 4 }
        })
    }

    /// Sends `subscribe` or `unsubscribe` for all channels, and returns the messages up to the last confirmation.
    fn change(&mut self, verb: &str) -> Vec<Message> {
        let (verb, names) = if self.by_pattern {
            (format!("p{verb}"), &["news:*"][..])
        } else {
            (verb.into(), &CHANNELS[..])
        };
        self.client.send(&[&[verb.as_str()], names].concat());
        let (mut frame, mut earlier) = (self.client.read(), Vec::new());
        while frame.items()[0].text() != verb {
            earlier.push(parse(&frame));
            frame = self.client.read();
        }
        // One command's confirmations come together.
        for name in &names[1..] {
            assert_eq!(self.client.read().items()[..2], [Value::bulk(&*verb), Value::bulk(*name)]);
        }
        earlier
    }

    fn subscribe(&mut self) {
        assert_eq!(self.change("subscribe"), [], "messages came outside a subscription");
    }

    fn receive(&mut self) -> Message {
        parse(&self.client.read())
    }
}

fn parse(frame: &Value) -> Message {
    let [kind, .., channel, payload] = frame.items() else { panic!("{frame} is no message") };
    assert!(kind.text().ends_with("message"), "{frame} is no message");
    let (channel, payload) = (channel.text(), payload.text());
    let (publisher, round) = payload.split_once('.').unwrap();
    Message {
        publisher: publisher.parse().unwrap(),
        round: round.parse().unwrap(),
        channel: CHANNELS.iter().position(|name| *name == channel).unwrap(),
    }
}

/// Runs `listen` for each subscriber while all publishers work, each until `is_done(round, listeners_ended)`.
/// Returns what was published, and what each subscriber received.
fn broadcast(
    server: &Server,
    subscribers: [Subscriber; 8],
    listen: impl Fn(Subscriber) -> Vec<Message> + Sync,
    is_done: impl Fn(usize, bool) -> bool + Sync,
) -> (Vec<(Message, i64)>, [Vec<Message>; 8]) {
    thread::scope(|scope| {
        let listeners = subscribers.map(|subscriber| scope.spawn(|| listen(subscriber)));
        let publish = &|publisher: Publisher| {
            let mut client = server.client();
            let ended = || listeners.iter().all(|listener| listener.is_finished());
            let rounds = (0..).take_while(|&round| !is_done(round, ended()));
            rounds.flat_map(|round| publisher.publish(&mut client, round)).collect::<Vec<_>>()
        };
        let published = thread::scope(|scope| {
            let threads = PUBLISHERS.map(|publisher| scope.spawn(move || publish(publisher)));
            threads.map(|thread| thread.join().unwrap()).concat()
        });
        (published, listeners.map(|listener| listener.join().unwrap()))
    })
}

#[test]
fn all_subscribers_see_one_order() {
    const ROUNDS: usize = 200;
    on_one_and_four_shards(&[], |server| {
        let mut subscribers = Subscriber::several(server);
        subscribers.iter_mut().for_each(Subscriber::subscribe);
        let total = ROUNDS * PUBLISHERS.len() * CHANNELS.len();
        let listen =
            |mut subscriber: Subscriber| (0..total).map(|_| subscriber.receive()).collect();
        let (published, received) =
            broadcast(server, subscribers, listen, |round, _| round == ROUNDS);

        let order = &received[0];
        assert!(received.iter().all(|other| other == order), "subscribers disagree on the order");
        let mut by_publisher: Vec<_> =
            order.iter().map(|&message| (message, received.len() as i64)).collect();
        by_publisher.sort_by_key(|(message, _)| message.publisher);
        assert!(
            by_publisher == published,
            "a publisher's messages were lost, miscounted or reordered"
        );
        for run in
            order.chunk_by(|one, next| (one.publisher, one.round) == (next.publisher, next.round))
        {
            let is_atomic = PUBLISHERS[run[0].publisher] != Publisher::Pipeline;
            assert!(!is_atomic || run.len() == CHANNELS.len(), "{run:?} was interrupted");
        }
    });
}

#[test]
fn counts_are_exact_while_subscribers_come_and_go() {
    const VISITS: usize = 60;
    on_one_and_four_shards(&[], |server| {
        let listen = |mut subscriber: Subscriber| {
            let mut received = Vec::new();
            for visit in 0..VISITS {
                subscriber.subscribe();
                received.extend((0..visit % 3).map(|_| subscriber.receive()));
                received.extend(subscriber.change("unsubscribe"));
            }
            assert_eq!(subscriber.client.finish().unwrap(), []);
            received
        };
        let (mut published, received) =
            broadcast(server, Subscriber::several(server), listen, |_, ended| ended);

        let mut deliveries = BTreeMap::new();
        received
            .concat()
            .into_iter()
            .for_each(|message| *deliveries.entry(message).or_default() += 1);
        published.retain(|&(_, count)| count > 0);
        assert!(deliveries.into_iter().eq(published), "PUBLISH counted other than what arrived");
    });
}

#[test]
fn a_subscriber_that_does_not_read_is_disconnected_and_others_get_everything() {
    on_one_and_four_shards(&["--client-output-buffer-limit", "pubsub 1mb 0 0"], |server| {
        let [mut publisher, mut idler] = [(); 2].map(|()| server.client());
        let mut readers = [(); 4].map(|()| server.client());
        for subscriber in readers.iter_mut().chain([&mut idler]) {
            subscriber.call(&["SUBSCRIBE", "news"]);
        }
        // In all, far more than the limit and the kernel's buffers together.
        let mut counts = (0..2000).map(|number| {
            let payload = format!("{number:08}").repeat(8 * 1024);
            let count = publisher.call(&["PUBLISH", "news", &payload]).int();
            assert!(readers.iter_mut().all(|reader| reader.read().items()[2].text() == payload));
            count
        });
        assert_eq!(counts.find(|&count| count != 5), Some(4));
        assert_eq!(counts.next(), Some(4));
        assert_eq!(publisher.info("stats", "client_output_buffer_limit_disconnections"), "1");
        assert_eq!(publisher.info("clients", "pubsub_clients"), "4");
    });
}

#[test]
fn a_disconnect_leaves_no_subscription_behind() {
    on_one_and_four_shards(&[], |server| {
        let mut observer = server.client();
        // Each leaves in another state. The last does not wait to be confirmed.
        for last_words in
            ["PING", "MULTI", "BLPOP a b 0", "QUIT", "INFO", "SUBSCRIBE late"].repeat(4)
        {
            let mut client = server.client();
            client.pipeline(["HELLO 3", "SUBSCRIBE news", "PSUBSCRIBE n*", "SSUBSCRIBE news"]);
            client.send(&last_words.split(' ').collect::<Vec<_>>());
        }
        wait_until("all are gone", || observer.info("clients", "connected_clients") == "1");
        for field in ["pubsub_channels", "pubsub_patterns", "pubsubshard_channels"] {
            wait_until(&format!("{field} is 0"), || observer.info("stats", field) == "0");
        }
        assert_eq!(
            observer.pipeline(["PUBLISH news x", "SPUBLISH news x"]),
            [Value::Int(0), Value::Int(0)]
        );
    });
}
