//! One rule of the protocol at a time.

use super::network::Network;
use super::*;
use crate::pubsub::Scope;

fn is_master(network: &Network, host: usize) -> bool {
    network.view(host).myself().is_master()
}

fn follows(network: &Network, replica: usize, master: usize) -> bool {
    network.view(replica).myself().master() == Some(network.id(master))
}

#[test]
fn the_replica_with_most_data_replaces_a_dead_master_which_returns_as_its_replica() {
    let mut network = Network::cluster(1, 3, &[0, 0, 0]);
    network.hosts[4].progress.offset = 100;
    network.crash(0);
    network.run_until("a promotion", |network| (3..6).any(|host| is_master(network, host)));
    assert!(is_master(&network, 4));
    network.start(0);
    network.run_until("a demotion", |network| {
        assert!(network.hosts[0].member.as_ref().unwrap().is_down() || !is_master(network, 0));
        [0, 3, 5].iter().all(|&host| follows(network, host, 4))
    });
    network.settle();
}

#[test]
fn a_stale_or_barred_replica_stands_only_when_forced() {
    let mut network = Network::cluster(2, 3, &[0, 0, 0]);
    network.hosts[3].progress.silence = Some(11 * TIMEOUT);
    network.hosts[4].progress.silence = None;
    network.configure(5, |settings| settings.never_fails_over = true);
    network.crash(0);
    network.run_for(5 * TIMEOUT);
    assert!(network.members().all(Member::is_down));
    let now = network.now;
    assert!(network.member(3).fail_over(now, Failover::Orderly).is_err());
    network.member(3).fail_over(now, Failover::Force).unwrap();
    network.settle();
    assert!(is_master(&network, 3));
}

#[test]
fn a_minority_stops_serving_and_elects_nobody_but_can_be_told_to_take_over() {
    let mut network = Network::cluster(3, 3, &[1]);
    network.isolate(&[0, 3]);
    network.run_for(2 * TIMEOUT);
    assert!(network.member(0).is_down());
    network.run_for(4 * TIMEOUT);
    assert!(!is_master(&network, 3));
    let now = network.now;
    network.member(3).fail_over(now, Failover::Takeover).unwrap();
    network.cuts.clear();
    network.run_for(TIMEOUT / 2);
    assert!(network.member(0).is_down(), "it waits to hear whether it was replaced");
    network.settle();
    assert!(follows(&network, 1, 3));
}

#[test]
fn a_master_that_restarts_alone_never_serves() {
    let mut network = Network::cluster(4, 3, &[]);
    network.crash(0);
    network.isolate(&[0]);
    network.start(0);
    for _ in 0..3 * TIMEOUT / TICK {
        network.run_for(TICK);
        assert!(network.member(0).is_down());
    }
}

#[test]
fn without_full_coverage_the_majority_serves_what_it_has() {
    let mut network = Network::cluster(5, 3, &[]);
    network.configure(1, |settings| settings.requires_full_coverage = false);
    network.crash(0);
    network.run_for(3 * TIMEOUT);
    assert!(!network.member(1).is_down() && network.member(2).is_down());
}

#[test]
fn an_orderly_failover_waits_for_the_hold_and_for_the_last_write() {
    let mut network = Network::cluster(6, 3, &[0]);
    let now = network.now;
    network.member(3).fail_over(now, Failover::Orderly).unwrap();
    network.run_for(5 * TICK);
    assert!(!is_master(&network, 3), "the offsets agree, but writes still go on");
    network.hosts[0].progress.offset = 50;
    network.run_for(TICK);
    let now = network.now;
    let until = network.member(0).duties(now).hold_writes_until.unwrap();
    network.member(0).writes_are_held(now, until);
    network.run_for(5 * TICK);
    assert!(!is_master(&network, 3));
    network.hosts[3].progress.offset = 50;
    network.run_for(5 * TICK);
    let duties = network.member(0).duties(now);
    assert_eq!((duties.hold_writes_until, duties.master.unwrap().port), (None, 7003));
}

#[test]
fn a_handover_that_comes_to_nothing_lets_writes_go_on() {
    let mut network = Network::cluster(7, 1, &[0]);
    let now = network.now;
    network.member(1).fail_over(now, Failover::Orderly).unwrap();
    network.run_for(7000);
    assert_eq!(network.member(0).duties(now).hold_writes_until, None);
    assert!(follows(&network, 1, 0));
}

#[test]
fn a_spare_replica_moves_to_a_master_that_lost_its_own() {
    let mut network = Network::cluster(8, 3, &[0, 0, 1]);
    network.crash(5);
    network.run_for(8 * TIMEOUT);
    let moved = [3, 4].iter().filter(|&&host| follows(&network, host, 1)).count();
    let stayed = [3, 4].iter().filter(|&&host| follows(&network, host, 0)).count();
    assert_eq!((moved, stayed), (1, 1));
}

#[test]
fn an_imported_slot_is_lost_to_its_source_and_the_last_one_makes_it_a_replica() {
    let mut network = Network::cluster(9, 2, &[]);
    let small = network.add_host();
    network.meet(small, 0);
    network.settle();
    let import = |network: &mut Network, source: usize, target: usize| {
        let (from, to) = (network.id(source), network.id(target));
        network
            .member(target)
            .set_slot(slot(7), SlotChange::Importing(from.bytes()), false)
            .unwrap();
        network.member(source).set_slot(slot(7), SlotChange::Migrating(to.bytes()), true).unwrap();
        assert!(
            network.member(source).set_slot(slot(7), SlotChange::Owner(to.bytes()), true).is_err()
        );
        network.member(target).set_slot(slot(7), SlotChange::Owner(to.bytes()), true).unwrap();
        network.settle();
        let now = network.now;
        network.member(source).duties(now)
    };
    let duties = import(&mut network, 0, small);
    assert_eq!(duties.lost, slots([7]));
    assert!(
        duties.routes.migrating.is_empty() && matches!(duties.routes.owners[7], Owner::Other(_))
    );
    let duties = import(&mut network, small, 1);
    assert!(duties.lost.is_empty() && matches!(duties.routes.owners[7], Owner::MyMaster(_)));
}

#[test]
fn a_move_follows_a_failover_at_its_other_end() {
    let mut network = Network::cluster(10, 3, &[0]);
    let source = network.id(0);
    network.member(1).set_slot(slot(7), SlotChange::Importing(source.bytes()), false).unwrap();
    network.crash(0);
    network.run_until("a promotion", |network| is_master(network, 3));
    network.settle();
    assert_eq!(network.view(1).moves().importing[&slot(7)], network.id(3));
}

#[test]
fn forgetting_spreads_and_gossip_does_not_undo_it() {
    let mut network = Network::cluster(11, 3, &[0]);
    let (now, gone) = (network.now, network.id(3));
    network.member(1).forget(now, gone.bytes()).unwrap();
    network.run_for(3 * TIMEOUT);
    assert!((0..3).all(|host| network.view(host).get(gone).is_none()));
    network.member(2).forget(now, gone.bytes()).unwrap();
}

#[test]
fn a_new_node_at_an_old_address_is_not_taken_for_the_old_one() {
    let mut network = Network::cluster(12, 3, &[0]);
    let old = network.id(0);
    network.member(0).reset(true);
    network.run_until("a promotion", |network| is_master(network, 3));
    assert!(!network.view(1)[old].address.is_known());
    assert_eq!(network.member(0).known_nodes(), 1);
}

#[test]
fn a_node_that_returns_elsewhere_is_found_there_with_its_labels() {
    let mut network = Network::cluster(13, 2, &[0]);
    network.crash(0);
    let labels = Labels { hostname: "a.example".into(), client_port: 9, ..Labels::default() };
    network.hosts[0].settings = Settings { labels: labels.clone(), ..settings(50) };
    network.start(0);
    network.run_for(2 * TIMEOUT);
    let now = network.now;
    assert_eq!(network.member(2).duties(now).master.unwrap().port, 7050);
    assert_eq!(network.view(1)[network.id(0)].labels, labels);
}

#[test]
fn a_channel_reaches_every_node_and_a_shard_channel_its_group() {
    let mut network = Network::cluster(14, 2, &[0, 1]);
    network.member(0).publish(Scope::Channel, b"news", b"all");
    network.member(0).publish(Scope::ShardChannel, b"news", b"some");
    network.run_for(TICK);
    let heard: Vec<_> = network.hosts.iter().map(|host| host.delivered.join(&b' ')).collect();
    assert_eq!(heard, [&b""[..], b"all", b"all some", b"all"]);
}

#[test]
fn loaded_keys_take_free_slots_and_open_the_others() {
    let mut network = Network::cluster(15, 2, &[]);
    network.member(0).delete_slots(&slots([1]));
    network.member(0).account_for(&slots([0, 1, 16000]));
    assert!(network.view(0).myself().slots.contains(slot(1)));
    assert_eq!(network.view(0).moves().importing, [(slot(16000), network.id(1))].into());
}
