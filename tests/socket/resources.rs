//! What connections cost, and what happens when the machine's resources run out.

use std::fs;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, kill_process, prlimit, setrlimit};

use crate::harness::{Client, Program, Server, Value, connect_socket, wait_until};

fn start(shards: usize, args: &[&str]) -> Server {
    Server::spawn(Program::Tutti { shards }, args, |_| {}).ready()
}

pub fn in_proc(server: &Server, name: &str) -> String {
    format!("/proc/{}/{name}", server.pid().as_raw_pid())
}

pub fn resident_bytes(server: &Server) -> usize {
    let status = fs::read_to_string(in_proc(server, "status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
}

#[test]
fn idle_connections_cost_under_4_kb_each() {
    let limit = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: limit, maximum: limit }).unwrap();
    let server = start(2, &["--maxclients", "10001"]);
    let mut first = server.client();
    // Fewer where descriptors are short, which leaves some for the other tests.
    let room = first.info("clients", "maxclients").parse::<usize>().unwrap() - 1;
    let count = room.min(limit.unwrap_or(u64::MAX) as usize * 3 / 4);
    let value = "x".repeat(8000);
    first.ok(&["SET", "k", &value]);

    let before = resident_bytes(&server);
    let mut clients = Vec::new();
    while clients.len() < count {
        let old = clients.len();
        clients.extend((old..count.min(old + 100)).map(|_| server.client()));
        clients[old..].iter_mut().for_each(|client| client.send(&["SET", "k", &value, "GET"]));
        assert!(clients[old..].iter_mut().all(|client| client.read().text() == value));
    }
    let each = (resident_bytes(&server) - before) / count;
    println!("{count} connections take {each} bytes each");
    assert!(each < 4096);
    // The side that hangs up first keeps its port for a minute, and the server has only one.
    drop(server);
}

#[test]
fn running_out_of_descriptors_only_keeps_new_clients_waiting() {
    let server = start(2, &["--logfile", "tutti.log"]);
    let mut early = server.client();
    assert!(early.is_served());
    let maximum = getrlimit(Resource::Nofile).maximum;
    let limit =
        |current| prlimit(Some(server.pid()), Resource::Nofile, Rlimit { current, maximum });
    let open = fs::read_dir(in_proc(&server, "fd")).unwrap().count();
    // Below all that are free, even those that closed connections left.
    let before = limit(Some(open as u64 / 2)).unwrap();

    let mut late: Vec<_> = (0..20).map(|_| server.client()).collect();
    let log = || fs::read_to_string(server.folder().join("tutti.log")).unwrap();
    wait_until("the shortage is logged", || log().contains("Too many open files"));
    early.ok(&["SET", "k", "v"]);
    limit(before.current).unwrap();
    assert!(late.iter_mut().all(|client| client.call(&["GET", "k"]).text() == "v"));
}

#[test]
fn more_input_at_once_than_the_receive_buffers_hold_is_all_served() {
    let server = start(1, &[]);
    let mut clients: Vec<_> = (0..300).map(|_| server.client()).collect();
    assert!(clients.iter_mut().all(Client::is_served));
    let text = |number: usize| format!("{number:04}").repeat(5000);
    kill_process(server.pid(), Signal::STOP).unwrap();
    for (number, client) in clients.iter_mut().enumerate() {
        client.send(&["ECHO", &text(number)]);
    }
    kill_process(server.pid(), Signal::CONT).unwrap();
    for (number, client) in clients.iter_mut().enumerate() {
        assert!(client.read().text() == text(number) && client.is_served());
    }
}

/// The whole seconds until the kernel probes a new connection, if it will.
fn seconds_until_probe(server: &Server) -> Option<u64> {
    const KEEPALIVE_TIMER: &str = "02";
    const NO_TIMER: &str = "00";
    let socket = connect_socket(server.address()).unwrap();
    let ports = [server.address(), socket.local_addr().unwrap().as_socket().unwrap()];
    let ports = ports.map(|address| format!(":{:04X}", address.port()));
    let mut client = Client::over(socket);
    assert_eq!(client.call(&["PING"]), Value::pong());
    let mut seconds = None;
    // Until the reply is acknowledged, the table shows another timer.
    wait_until("the connection is at rest", || {
        let table = fs::read_to_string("/proc/net/tcp").unwrap();
        let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let row = rows.find(|row| row[1].ends_with(&ports[0]) && row[2].ends_with(&ports[1]));
        row.and_then(|row| row[5].split_once(':')).is_some_and(|(timer, hundredths)| {
            let left = u64::from_str_radix(hundredths, 16).unwrap() / 100;
            seconds = (timer == KEEPALIVE_TIMER).then_some(left);
            matches!(timer, KEEPALIVE_TIMER | NO_TIMER)
        })
    });
    seconds
}

#[test]
fn tcp_keepalive_reaches_new_sockets() {
    let server = start(1, &[]);
    assert!(matches!(seconds_until_probe(&server), Some(200..=300)));
    server.client().ok(&["CONFIG", "SET", "tcp-keepalive", "5000"]);
    assert!(matches!(seconds_until_probe(&server), Some(4900..=5000)));
    server.client().ok(&["CONFIG", "SET", "tcp-keepalive", "0"]);
    assert_eq!(seconds_until_probe(&server), None);
}
