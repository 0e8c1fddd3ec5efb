//! Transactions and scripts under contention, and what becomes of a watch as time passes or its client leaves.

use std::sync::Barrier;
use std::thread;

use crate::harness::{Client, Value, on_one_and_four_shards, wait_until};

const STOCK: usize = 50;
const BUYERS: usize = 200;

/// Every user tries from two connections at once. `buy` says whether it got an item.
fn flash_sale(buy: impl Fn(&mut Client, &str) -> bool + Sync) {
    on_one_and_four_shards(&[], |server| {
        let mut shop = server.client();
        shop.ok(&["SET", "stock:7", &STOCK.to_string()]);
        let (start, buy) = (&Barrier::new(BUYERS * 2), &buy);
        let mut winners: Vec<_> = thread::scope(|scope| {
            let attempt = |number: usize| {
                let (mut client, user) = (server.client(), (number / 2).to_string());
                scope.spawn(move || {
                    start.wait();
                    buy(&mut client, &user).then(|| Value::bulk(user))
                })
            };
            let attempts: Vec<_> = (0..BUYERS * 2).map(attempt).collect();
            attempts.into_iter().filter_map(|attempt| attempt.join().unwrap()).collect()
        });
        assert_eq!(winners.len(), STOCK);
        assert_eq!(shop.call(&["GET", "stock:7"]).text(), "0");
        let mut owners = shop.call(&["SMEMBERS", "owners:7"]).items().to_vec();
        owners.sort();
        winners.sort();
        assert_eq!(winners, owners, "somebody bought twice");
    });
}

#[test]
fn a_flash_sale_by_watch_never_oversells() {
    flash_sale(|client, user| {
        // Each lost race is somebody else's purchase.
        for _ in 0..=STOCK {
            let ownership = format!("SISMEMBER owners:7 {user}");
            let seen = client.pipeline(["WATCH stock:7 owners:7", "GET stock:7", &ownership]);
            if seen[1].text() == "0" || seen[2].int() == 1 {
                return false;
            }
            if client.transaction(["DECR stock:7", &format!("SADD owners:7 {user}")])
                != Value::NilArray
            {
                return true;
            }
        }
        panic!("more races were lost than there were items");
    });
}

#[test]
fn a_flash_sale_by_a_script_that_builds_its_key_names_never_oversells() {
    const SCRIPT: &str = "
        local user, stock, owners = KEYS[1], 'stock:' .. KEYS[2], 'owners:' .. KEYS[2]
        if redis.call('GET', stock) == '0' or redis.call('SISMEMBER', owners, user) == 1 then return 0 end
        redis.call('DECR', stock)
        redis.call('SADD', owners, user)
        return 1";
    flash_sale(|client, user| client.call(&["EVAL", SCRIPT, "2", user, "7"]).int() == 1);
}

#[test]
fn a_deadline_that_passes_breaks_a_watch_though_nobody_removed_the_key() {
    on_one_and_four_shards(&["--enable-debug-command", "yes"], |server| {
        let mut client = server.client();
        client.ok(&["DEBUG", "SET-ACTIVE-EXPIRE", "0"]);
        wait_until("the key is watched while it lives", || {
            client.pipeline(["UNWATCH", "SET k v PX 20", "WATCH k", "EXISTS k"])[3].int() == 1
        });
        client.ok(&["DEBUG", "SLEEP", "0.03"]);
        assert_eq!(client.transaction(["PING"]), Value::NilArray);
    });
}

/// The shards keep a copy of each watched key, so long keys make a leftover visible.
#[test]
fn a_disconnect_leaves_no_watch_behind() {
    const KEY_BYTES: usize = 8 << 20;
    on_one_and_four_shards(&[], |server| {
        let mut observer = server.client();
        let mut used_memory = || observer.info("memory", "used_memory").parse::<usize>().unwrap();
        let before = used_memory();
        let watchers = ["PING", "MULTI", "BLPOP a b 0", "QUIT"].map(|last_words| {
            let mut client = server.client();
            client.ok(&["WATCH", &last_words[..1].repeat(KEY_BYTES)]);
            (client, last_words)
        });
        assert!(used_memory() > before + watchers.len() * KEY_BYTES);
        for (mut client, last_words) in watchers {
            client.send(&last_words.split(' ').collect::<Vec<_>>());
        }
        wait_until("the keys are freed", || used_memory() < before + KEY_BYTES);
        assert_eq!(observer.info("clients", "total_watched_keys"), "0");
    });
}
