//! Stock Sentinels watch tutti, and fail it over.

use std::fs;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::thread;

use super::node::{Node, request};
use crate::harness::{Client, Folder, Program, Server, Value, wait_until};

/// Shortens Sentinel's pauses, and keeps it from taking a busy machine for a broken clock.
const HURRY: &str =
    "SENTINEL DEBUG info-period 200 publish-period 100 ask-period 100 tilt-trigger 600000";

fn start_sentinel(master: &Node) -> Node {
    let (folder, place) = (Folder::new(), master.place());
    let lines = format!(
        "sentinel monitor main {place} 2\n\
         sentinel down-after-milliseconds main 60000\n\
         sentinel failover-timeout main 2000\n"
    );
    fs::write(folder.join("sentinel.conf"), lines).unwrap();
    let args = ["sentinel.conf", "--sentinel"];
    let mut sentinel = Node::of(Server::spawn_in(&folder, Program::Redis, &args, |_| {}).ready());
    sentinel.run(&[HURRY]);
    sentinel
}

fn set_patience(sentinels: &mut [Node], millis: u32) {
    let line = format!("SENTINEL SET main down-after-milliseconds {millis}");
    sentinels.iter_mut().for_each(|sentinel| sentinel.run(&[&line]));
}

/// The port of the master, once all Sentinels name the same one.
fn agreed_master(sentinels: &mut [Node]) -> Option<u16> {
    let named = |it: &mut Node| it.ask("SENTINEL GET-MASTER-ADDR-BY-NAME main").items()[1].text();
    let mut ports: Vec<_> = sentinels.iter_mut().map(named).collect();
    ports.dedup();
    (ports.len() == 1).then(|| ports[0].parse().unwrap())
}

/// None if the connection has ended, which Sentinel and a crash both see to.
fn try_ask(client: &mut Client, line: &str) -> Option<Value> {
    client.try_send_bytes(&request(line)).ok()?;
    client.try_read().ok()?
}

#[test]
fn sentinels_promote_a_replica_and_bring_the_old_master_back() {
    let mut old = Node::tutti(2, "--appendonly yes");
    let priorities = ["--replica-priority 0", "--replica-priority 100"];
    let [barred, heir] = priorities.map(|args| old.new_replica(3, args));
    let mut sentinels = [(); 3].map(|()| start_sentinel(&old));
    for sentinel in &mut sentinels {
        wait_until("it knows everybody", || {
            sentinel.field("master0").ends_with("slaves=2,sentinels=3")
        });
    }

    let (mut writer, confirmed) = (old.server.client(), AtomicI64::new(0));
    thread::scope(|scope| {
        scope.spawn(|| {
            while let Some(Value::Int(count)) = try_ask(&mut writer, "INCR n")
                && try_ask(&mut writer, "WAIT 2 0") == Some(Value::Int(2))
            {
                confirmed.store(count, Relaxed);
            }
        });
        wait_until("writes are confirmed", || confirmed.load(Relaxed) > 50);
        old.server.crash();
    });
    // Only while the master is dead, so that a busy machine causes no failover.
    set_patience(&mut sentinels, 500);
    wait_until("the heir is named", || agreed_master(&mut sentinels) == Some(heir.port()));
    set_patience(&mut sentinels, 60_000);

    let mut heir = Node::of(heir.server);
    let count = heir.ask("INCR n").int() - 1;
    assert!((0..=1).contains(&(count - confirmed.load(Relaxed))), "{count} after {confirmed:?}");
    old = old.relaunch(4, "--appendonly yes");
    heir.await_field("connected_slaves", "2");
    for node in [barred, old] {
        wait_until("it has the heir's data", || {
            try_ask(&mut node.server.client(), "DEBUG DIGEST") == Some(heir.digest())
        });
    }
}
