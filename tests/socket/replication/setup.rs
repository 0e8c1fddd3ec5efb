//! How a replica finds its master, logs in, and tells of itself.

use std::fs;

use super::node::Node;
use crate::harness::{Folder, Program, Server, assert_error, wait_until};

#[test]
fn a_replica_logs_in_and_its_own_users_do_not_bind_the_stream() {
    let mut master = Node::tutti(1, "");
    master.run(&["ACL SETUSER copier on >key +psync +replconf", "CONFIG SET requirepass secret"]);
    let mut replica = Node::tutti(2, "");
    replica.run(&["CONFIG SET requirepass other", "ACL SETUSER default -@write resetkeys"]);
    replica.follow(&master);
    for (complaint, change) in [("NOAUTH", "masterauth key"), ("WRONGPASS", "masteruser copier")] {
        wait_until(complaint, || replica.server.log().contains(complaint));
        assert_eq!(replica.field("master_link_status"), "down");
        replica.run(&[&format!("CONFIG SET {change}")]);
    }
    master.run(&["INCR n", "WAIT 1 0", "INCR n"]);
    replica.assert_copy_of(&mut master);

    replica.run(&[r#"CONFIG SET masteruser "" masterauth secret"#, "CLIENT KILL TYPE master"]);
    master.run(&["INCR n"]);
    replica.assert_copy_of(&mut master);
    assert!(!replica.server.log().contains("secret"));
}

#[test]
fn renamed_commands_replicate() {
    const RENAMED: &str = "--rename-command FLUSHALL wipe --rename-command INCR up";
    let mut master = Node::tutti(2, RENAMED);
    let mut replica = master.new_replica(2, &format!("{RENAMED} --replica-read-only no"));
    master.run(&["SET k v", "wipe", "MULTI", "up n", "up n", "EXEC"]);
    replica.assert_copy_of(&mut master);
    assert_error(replica.ask("INCR n"), "ERR unknown command");

    // One that fails as it runs is counted, and the stream goes on.
    replica.run(&["SET n text"]);
    master.run(&["up n", "SET n 9"]);
    replica.assert_copy_of(&mut master);
    replica.await_field("unexpected_error_replies", "1");
}

#[test]
fn both_sides_tell_where_the_other_is() {
    let mut master = Node::tutti(1, "--repl-ping-replica-period 9999");
    let args = format!("--replicaof localhost {} --replica-priority 7", master.port());
    let mut replica = Node::tutti(1, &args);
    replica.catch_up(&mut master);
    master.run(&["INCR n"]);
    let (offset, port) = (master.number("master_repl_offset"), master.port());
    let listed = format!(r#"["master" :{offset} [["127.0.0.1" "{}" "{offset}"]]]"#, replica.port());
    master.comes_to_say("ROLE", &listed);
    replica.says("ROLE", &format!(r#"["slave" "localhost" :{port} "connected" :{offset}]"#));
    replica.says(&format!("SLAVEOF LOCALHOST {port}"), "+OK Already connected to specified master");
    assert_eq!(replica.number("slave_priority"), 7);
    assert!(master.ask("CLIENT LIST TYPE replica").text().contains(" flags=S "));
    assert!(replica.ask("CLIENT LIST TYPE master").text().contains(" flags=M "));

    let announce = "CONFIG SET replica-announce-ip copy.invalid replica-announce-port 7";
    replica.run(&[announce, "CLIENT KILL TYPE master"]);
    wait_until("it is listed as it wants", || {
        master.field("slave0").starts_with("ip=copy.invalid,port=7,state=online,")
    });
}

#[test]
fn config_rewrite_keeps_the_role() {
    let (mut master, folder) = (Node::tutti(1, ""), Folder::new());
    fs::write(folder.join("tutti.conf"), "").unwrap();
    let (program, args) = (Program::Tutti { shards: 1 }, &["tutti.conf"]);
    let restart = |node: Node| Node::of(node.server.relaunch(program, args));
    let mut node = Node::of(Server::spawn_in(&folder, program, args, |_| {}).ready());
    node.run(&["MULTI", &format!("REPLICAOF {}", master.place()), "CONFIG REWRITE", "EXEC"]);
    node = restart(node);
    node.catch_up(&mut master);
    node.run(&["MULTI", "REPLICAOF NO ONE", "CONFIG REWRITE", "EXEC"]);
    assert_eq!(restart(node).field("role"), "master");
}
