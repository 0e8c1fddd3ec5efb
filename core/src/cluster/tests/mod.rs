mod chaos;
mod files;
mod messages;
mod network;
mod scenarios;

use super::*;
use crate::Millis;
use crate::slot::Slot;

const TIMEOUT: Millis = 2000;

fn settings(number: usize) -> Settings {
    let port = 7000 + number as u16;
    Settings {
        address: Address {
            host: String::new(),
            port,
            tls_port: 0,
            bus_port: port + BUS_PORT_OFFSET,
        },
        labels: Labels::default(),
        tls: false,
        endpoint_type: EndpointType::Ip,
        node_timeout: TIMEOUT,
        ping_interval: TIMEOUT / 2,
        requires_full_coverage: true,
        never_fails_over: false,
        max_silence: Some(10 * TIMEOUT),
        manual_failover_timeout: 5000,
        allows_replica_migration: true,
        migration_barrier: 1,
        ban_time: 60_000,
    }
}

fn slot(number: usize) -> Slot {
    Slot::new(number as i64).unwrap()
}

fn slots(numbers: impl IntoIterator<Item = usize>) -> SlotSet {
    numbers.into_iter().map(slot).collect()
}

proptest::proptest! {
    #[test]
    fn a_slot_set_lists_its_longest_runs(runs in proptest::collection::vec((0..16384usize, 0..200usize), 0..6)) {
        let numbers = runs.iter().flat_map(|&(first, length)| first..(first + length).min(16384));
        let model: std::collections::BTreeSet<_> = numbers.collect();
        let set = slots(model.iter().copied());
        assert_eq!(set.len(), model.len());
        assert!(set.iter().map(Slot::index).eq(model.iter().copied()));
        assert!(set.ranges().all(|run| !model.contains(&(run.end() + 1))));
    }
}
