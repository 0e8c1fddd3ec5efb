//! Random faults, and then none: the network checks safety throughout, and the cluster must heal.

use super::network::Network;
use super::*;

fn survive(seed: u64) {
    println!("seed {seed}");
    let mut network = match seed % 3 {
        0 => Network::cluster(seed, 3, &[0, 1, 2]),
        1 => Network::cluster(seed, 3, &[0, 0, 1, 1, 2]),
        _ => Network::cluster(seed, 5, &[0, 0, 1, 2, 3, 4]),
    };
    let hosts = network.hosts.len();
    for _ in 0..24 {
        let (host, other, now) =
            (network.rng.usize(..hosts), network.rng.usize(..hosts), network.now);
        match network.rng.u8(..12) {
            0 | 1 => network.crash(host),
            2 => network.hosts[host].is_doomed = true,
            3 | 4 => (0..hosts).for_each(|host| network.start(host)),
            5 => network.isolate(&[host, other]),
            6 => _ = network.cuts.insert((host, other)),
            7 => network.cuts.clear(),
            8 => network.max_delay = [1, 100, TIMEOUT / 2][network.rng.usize(..3)],
            9 => (0..hosts).for_each(|_| network.break_some_link()),
            _ => {
                let how = if network.rng.bool() { Failover::Force } else { Failover::Orderly };
                for host in [host, other] {
                    network.hosts[host]
                        .member
                        .iter_mut()
                        .for_each(|member| _ = member.fail_over(now, how));
                }
            }
        }
        let pause = network.rng.i64(0..TIMEOUT);
        network.run_for(pause);
    }
    network.cuts.clear();
    network.max_delay = 1;
    for host in 0..hosts {
        network.hosts[host].is_doomed = false;
        network.start(host);
    }
    network.settle();
}

/// `CLUSTER_SEEDS=1000` searches further.
#[test]
fn no_slot_has_two_owners_in_an_epoch_and_the_cluster_heals() {
    let seeds = std::env::var("CLUSTER_SEEDS").map_or(9, |count| count.parse().unwrap());
    (0..seeds).for_each(survive);
}
