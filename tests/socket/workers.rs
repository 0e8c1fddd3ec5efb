//! How tutti uses the machine: its threads, their I/O driver, and their shares of connections and keys.

use std::{env, fs};

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::harness::{Client, Program, Server, Value, wait_until};

const SHARDS: usize = 4;

fn start(args: &[&str]) -> Server {
    Server::spawn(Program::Tutti { shards: SHARDS }, args, |_| {}).ready()
}

fn allowed_cpus(thread: Option<Pid>) -> Vec<usize> {
    let set = sched_getaffinity(thread).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
}

/// The CPUs that each worker may use, in sorted order.
fn worker_cpus(server: &Server) -> Vec<Vec<usize>> {
    let threads = fs::read_dir(format!("/proc/{}/task", server.pid().as_raw_pid()))
        .unwrap()
        .map(Result::unwrap);
    let mut cpus: Vec<_> = threads
        .filter(|thread| {
            fs::read_to_string(thread.path().join("comm"))
                .is_ok_and(|name| name.starts_with("worker-"))
        })
        .map(|thread| {
            allowed_cpus(Pid::from_raw(thread.file_name().to_str().unwrap().parse().unwrap()))
        })
        .collect();
    cpus.sort();
    cpus
}

/// A client for each worker, already served, so that every worker has finished starting.
fn served_clients(server: &Server, each: usize) -> Vec<Client> {
    let mut clients: Vec<_> = (0..SHARDS * each).map(|_| server.client()).collect();
    assert!(clients.iter_mut().all(Client::is_served));
    clients
}

/// One figure from each line of `INFO shards`.
fn shares(client: &mut Client, name: &str) -> [usize; SHARDS] {
    std::array::from_fn(|shard| {
        let line = client.info("shards", &format!("shard{shard}"));
        line.split(',')
            .find_map(|field| field.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
            .expect(name)
    })
}

#[test]
fn workers_are_unpinned_by_default() {
    let server = start(&[]);
    let _clients = served_clients(&server, 2);
    assert_eq!(worker_cpus(&server), vec![allowed_cpus(None); SHARDS]);
}

#[test]
fn server_cpulist_pins_each_worker_to_one_of_its_cpus() {
    let ours = allowed_cpus(None);
    let (first, last) = (ours[0], ours[ours.len() - 1]);
    let server = start(&["--server-cpulist", &format!("{first},{last}")]);
    let _clients = served_clients(&server, 2);
    assert_eq!(worker_cpus(&server), [[first], [first], [last], [last]]);
}

#[test]
fn connections_and_keys_spread_evenly() {
    let server = start(&[]);
    let mut clients = served_clients(&server, 10);
    let client = &mut clients[0];
    wait_until("INFO counts every client", || {
        shares(client, "clients").iter().sum::<usize>() == 10 * SHARDS
    });
    let connections = shares(client, "clients");
    assert!(connections.iter().all(|count| (9..=11).contains(count)), "{connections:?}");

    client.pipeline((0..1000 * SHARDS).map(|number| format!("SET key:{number} v")));
    let keys = shares(client, "keys");
    assert!(
        keys.iter().sum::<usize>() == 1000 * SHARDS && keys.iter().all(|&count| count > 900),
        "{keys:?}"
    );
}

#[test]
fn the_driver_that_is_asked_for_serves() {
    let driver = env::var("TUTTI_IO_DRIVER")
        .ok()
        .filter(|name| name != "auto")
        .unwrap_or_else(|| "epoll".into());
    assert_eq!(start(&["--io-driver", &driver]).client().info("server", "io_driver"), driver);
}

/// `tests/run` learns from this test's output whether the machine allows io_uring.
#[test]
fn auto_takes_io_uring_or_says_why_not() {
    let server = start(&["--io-driver", "auto"]);
    let (driver, log) = (server.client().info("server", "io_driver"), server.log());
    println!("{log}");
    assert_eq!(driver, if log.contains("io_uring is unavailable") { "epoll" } else { "io_uring" });
}

#[test]
fn connections_lose_nothing_as_they_move_between_workers() {
    const ROUNDS: usize = 40;
    const DEPTH: usize = 5;
    let server = start(&["--enable-debug-command", "yes"]);
    let (mut clients, mut operator) = (served_clients(&server, 2), server.client());
    for round in 0..ROUNDS {
        for (number, client) in clients.iter_mut().enumerate() {
            // The last request is cut in two, and a transaction is open, while the connection moves.
            let increments = format!("INCR counter{number}\r\n").repeat(DEPTH - 1);
            client.send_bytes(format!("MULTI\r\n{increments}INCR coun").as_bytes());
            (0..DEPTH).for_each(|_| _ = client.read());
        }
        operator.ok(&["DEBUG", "WORKERS", &(1 + round % SHARDS).to_string()]);
        for (number, client) in clients.iter_mut().enumerate() {
            client.send_bytes(format!("ter{number}\r\nEXEC\r\n").as_bytes());
            client.read();
            let counts = (1..=DEPTH).map(|step| Value::Int((round * DEPTH + step) as i64));
            assert_eq!(client.read(), Value::Array(counts.collect()));
        }
    }
    // glommio cannot let go of a socket.
    if operator.info("server", "io_driver") != "glommio" {
        for (workers, expected) in [(1, [9, 0, 0, 0]), (SHARDS, [3, 2, 2, 2])] {
            wait_until("they have all moved", || {
                operator.ok(&["DEBUG", "WORKERS", &workers.to_string()]);
                clients.iter_mut().all(Client::is_served)
                    && shares(&mut operator, "clients") == expected
            });
        }
    }
}
