//! `CLIENT` across workers, and what it says of addresses and traffic.

use std::collections::HashMap;

use socket2::SockAddr;

use crate::harness::{Client, Server, Value, encode, on_one_and_four_shards, wait_until};

type Fields = HashMap<String, String>;

fn parse(line: &str) -> Fields {
    let fields = line.split_whitespace().map(|field| field.split_once('=').unwrap());
    fields.map(|(name, value)| (name.into(), value.into())).collect()
}

fn own_fields(client: &mut Client) -> Fields {
    parse(&client.call(&["CLIENT", "INFO"]).text())
}

fn listed(client: &mut Client) -> Vec<Fields> {
    client.call(&["CLIENT", "LIST"]).text().lines().map(parse).collect()
}

fn named_clients(server: &Server, count: usize) -> Vec<Client> {
    let connect = |number: usize| {
        let mut client = server.client();
        client.ok(&["CLIENT", "SETNAME", &number.to_string()]);
        client
    };
    (0..count).map(connect).collect()
}

#[test]
fn the_list_has_the_connections_of_all_workers_oldest_first() {
    on_one_and_four_shards(&[], |server| {
        let mut clients = named_clients(server, 6);
        clients.remove(2).finish().unwrap();
        let names: Vec<_> = listed(&mut clients[3]).iter().map(|of| of["name"].clone()).collect();
        assert_eq!(names, ["0", "1", "3", "4", "5"]);
    });
}

#[test]
fn a_connection_is_described_by_its_addresses_and_traffic() {
    on_one_and_four_shards(&["--unixsocket", "server.sock"], |server| {
        let mut client = server.client();
        client.ok(&["SET", "k", "v"]);
        let fields = listed(&mut server.client()).remove(0);
        assert_eq!(fields["laddr"], server.address().to_string());
        assert!(fields["addr"].starts_with("127.0.0.1:") && fields["addr"] != fields["laddr"]);
        assert_eq!(fields["tot-net-in"], encode(&["SET", "k", "v"]).len().to_string());
        assert_eq!(["tot-net-out", "tot-cmds", "cmd"].map(|name| &fields[name]), ["5", "1", "set"]);

        let path = SockAddr::unix(server.folder().join("server.sock")).unwrap();
        let fields = own_fields(&mut Client::connect(path).unwrap());
        assert_eq!(["addr", "laddr"].map(|name| &fields[name]), ["server.sock:0"; 2]);
        assert_eq!(fields["flags"], "U");
    });
}

#[test]
fn replies_that_nobody_reads_are_charged_to_their_connection() {
    on_one_and_four_shards(&[], |server| {
        let (mut deaf, mut watcher) = (server.client(), server.client());
        deaf.ok(&["SET", "k", &"x".repeat(10_000)]);
        deaf.send_bytes(&encode(&["GET", "k"]).repeat(5000));
        wait_until("its replies pile up", || {
            listed(&mut watcher)[0]["omem"].parse::<usize>().unwrap() > 1_000_000
        });
    });
}

#[test]
fn kill_finds_connections_by_address_on_any_worker() {
    on_one_and_four_shards(&[], |server| {
        let (mut killer, mut victims) = (server.client(), named_clients(server, 7));
        let [first, second] = [0, 1].map(|index| own_fields(&mut victims[index])["addr"].clone());
        killer.ok(&["CLIENT", "KILL", &first]);
        assert_eq!(killer.call(&["CLIENT", "KILL", "ADDR", &second]), Value::Int(1));
        assert!(victims[2].is_served());
        let port = server.address().to_string();
        assert_eq!(killer.call(&["CLIENT", "KILL", "LADDR", &port]), Value::Int(5));
        assert_eq!(killer.info("clients", "connected_clients"), "1");
        victims.iter_mut().for_each(|victim| assert_eq!(victim.try_read().unwrap(), None));

        let own = own_fields(&mut killer)["addr"].clone();
        killer.send_bytes(format!("CLIENT KILL {own}\r\nSET late v\r\n").as_bytes());
        assert_eq!(killer.finish().unwrap(), [Value::ok()]);
        assert_eq!(server.client().call(&["EXISTS", "late"]), Value::Int(0));
    });
}

#[test]
fn clients_that_list_each_other_at_once_are_all_answered() {
    let server = Server::start(4, &[]);
    let mut clients = named_clients(&server, 8);
    std::thread::scope(|scope| {
        for client in &mut clients {
            scope.spawn(|| {
                let replies = client.pipeline(["INCR n", "CLIENT LIST"].repeat(50));
                let mut lists = replies.iter().skip(1).step_by(2);
                assert!(lists.all(|list| list.text().lines().count() == 8));
            });
        }
    });
}

#[cfg(feature = "reference")]
#[test]
fn a_line_has_the_fields_of_redis_in_its_order() {
    let redis = Server::spawn(crate::harness::Program::Redis, &[], |_| {}).ready();
    let [ours, theirs] = [Server::start(1, &[]), redis].map(|server| {
        let line = server.client().call(&["CLIENT", "INFO"]).text();
        line.split(' ').map(|field| field.split('=').next().unwrap().to_owned()).collect::<Vec<_>>()
    });
    assert_eq!(ours, theirs);
}

#[test]
fn a_command_that_waits_to_run_alone_dies_with_its_connection() {
    on_one_and_four_shards(&["--enable-debug-command", "yes"], |server| {
        let [mut sleeper, mut killer, mut victim] = [(); 3].map(|()| server.client());
        let id = victim.call(&["CLIENT", "ID"]).int();
        killer.pipeline(["MULTI", &format!("CLIENT KILL ID {id}"), "GET k"]);
        victim.pipeline(["MULTI", "SET k late", "INFO"]);
        sleeper.send(&["DEBUG", "SLEEP", "0.2"]);
        killer.send(&["EXEC"]);
        // It fails if the kill came first.
        let _ = victim.try_send_bytes(&encode(&["EXEC"]));
        let at_the_kill = killer.read().items()[1].clone();
        assert_eq!(killer.call(&["GET", "k"]), at_the_kill);
    });
}
