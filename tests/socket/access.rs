//! Access control across workers, and its files. The transcripts named `acl-*` have its commands and errors.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::thread;

use crate::config::{assert_refused, spawn_among};
use crate::harness::{Client, Server, Value, assert_error, encode, wait_until};

/// Connections on all workers, logged in as a user with these rules.
fn crowd_of(server: &Server, rules: &[&str]) -> [Client; 8] {
    server.client().ok(&[&["ACL", "SETUSER", "u", "on", ">secret"], rules].concat());
    let mut crowd = [(); 8].map(|()| server.client());
    crowd.iter_mut().for_each(|client| client.ok(&["AUTH", "u", "secret"]));
    crowd
}

fn users(client: &mut Client) -> Vec<String> {
    client.call(&["ACL", "LIST"]).items().iter().map(Value::text).collect()
}

#[test]
fn no_write_gets_through_once_its_right_is_taken() {
    for revoke in ["ACL SETUSER u resetkeys", "ACL DELUSER u"] {
        let server = Server::start(4, &[]);
        let (crowd, mut admin) = (crowd_of(&server, &["~*", "&*", "+@all"]), server.client());
        let requests = &encode(&["INCR", "count"]).repeat(50);
        let at_revocation = thread::scope(|scope| {
            for mut client in crowd {
                let mut is_allowed = move || {
                    client.try_send_bytes(requests).is_ok()
                        && (0..50).all(|_| matches!(client.try_read(), Ok(Some(Value::Int(_)))))
                };
                scope.spawn(move || while is_allowed() {});
            }
            wait_until("they write", || admin.call(&["INCRBY", "count", "0"]).int() > 1000);
            admin.transaction([revoke, "GET count"]).items()[1].clone()
        });
        assert_eq!(admin.call(&["GET", "count"]), at_revocation);
    }
}

#[test]
fn subscribers_on_all_workers_go_with_their_channel() {
    let server = Server::start(4, &[]);
    let (mut crowd, mut admin) = (crowd_of(&server, &["&0", "&1", "+@all"]), server.client());
    let (losers, keepers) = crowd.split_at_mut(4);
    losers.iter_mut().for_each(|client| _ = client.call(&["SUBSCRIBE", "0"]));
    keepers.iter_mut().for_each(|client| _ = client.call(&["SUBSCRIBE", "1"]));
    let replies = admin.pipeline(["ACL SETUSER u resetchannels &1", "PUBLISH 0 a", "PUBLISH 1 b"]);
    assert_eq!([replies[1].int(), replies[2].int()], [0, 4]);
    assert!(losers.iter_mut().all(|client| client.try_read().unwrap().is_none()));
    assert!(keepers.iter_mut().all(|client| client.read().items()[2].text() == "b"));
}

#[test]
fn a_client_can_log_in_to_kill_a_busy_script() {
    let server = Server::start(4, &["--requirepass", "secret", "--busy-reply-threshold", "1"]);
    let [mut runner, mut watcher] = [(); 2].map(|()| server.client());
    [&mut runner, &mut watcher].into_iter().for_each(|client| client.ok(&["AUTH", "secret"]));
    runner.send(&["EVAL", "while true do end", "0"]);
    wait_until("the script is busy", || !watcher.is_served());
    let mut crowd = [(); 4].map(|()| server.client());
    for client in &mut crowd {
        assert_error(client.call(&["SCRIPT", "KILL"]), "NOAUTH ");
        client.ok(&["AUTH", "secret"]);
        assert_error(client.call(&["GET", "k"]), "BUSY ");
    }
    crowd[0].ok(&["SCRIPT", "KILL"]);
    assert_error(runner.read(), "ERR Script killed by user");
}

#[test]
fn the_small_limits_hold_exactly_while_a_client_is_not_logged_in() {
    let server = Server::start(4, &["--requirepass", "secret"]);
    let mut client = server.client();
    client.send_bytes(b"*2\r\n$4\r\nAUTH\r\n$16385\r\n");
    assert_error(client.read(), "ERR Protocol error: unauthenticated bulk length");

    let long = "DEL a b c d e f g h i j";
    let replies = server.client().pipeline(["AUTH secret", long, "RESET", long]);
    assert_eq!(replies[1].int(), 0);
    assert_error(replies[3].clone(), "ERR Protocol error: unauthenticated multibulk length");
}

#[test]
fn replies_do_not_pile_up_for_a_client_that_is_not_logged_in() {
    let server = Server::start(4, &["--requirepass", "secret"]);
    let (mut client, requests) = (server.client(), encode(&["PING"]).repeat(1000));
    // Their replies are more than the kernel's buffers take.
    assert!((0..5000).any(|_| client.try_send_bytes(&requests).is_err()));
}

#[test]
fn logging_out_drops_no_reply_from_before() {
    let (server, large) = (Server::start(4, &["--requirepass", "secret"]), "x".repeat(1 << 20));
    let mut client = server.client();
    client.pipeline(["AUTH secret", &format!("SET large {large}")]);
    let replies = client.pipeline(["GET large", "RESET", "GET large"]);
    assert!(replies[0].text() == large);
    assert_error(replies[2].clone(), "NOAUTH");
}

#[test]
fn generated_passwords_differ_and_have_the_bits_asked_for() {
    let server = Server::start(4, &[]);
    let replies = server.client().pipeline(["ACL GENPASS", "ACL GENPASS", "ACL GENPASS 4093"]);
    let [one, other, long] = [0, 1, 2].map(|index| replies[index].text());
    assert!(one != other && one.len() == 64);
    assert!(long.len() == 1024 && !long.ends_with(&"0".repeat(64)));
}

#[test]
fn a_hidden_command_is_unknown_everywhere() {
    let server = Server::start(4, &["--rename-command", "FLUSHALL", ""]);
    let mut client = server.client();
    assert_error(client.call(&["FLUSHALL"]), "ERR unknown command");
    assert_error(client.call(&[""]), "ERR unknown command");
    assert_error(
        client.call(&["EVAL", "redis.call('flushall')", "0"]),
        "ERR Unknown Redis command",
    );
    assert_eq!(client.call(&["COMMAND", "INFO", "flushall"]).items(), [Value::Nil]);
}

#[test]
fn a_file_reads_alike_whatever_editor_saved_it() {
    let clean = "user a on >one ~a:* +get (+set ~b)\nuser b off\n";
    let edited =
        "\u{feff}# Users\r\n\r\n  user\ta  on >one ~a:* +get (+set ~b) \r\n# Old\r\nuser b off";
    let [clean, edited] = [clean, edited].map(|text| {
        let server = spawn_among(&[("users", text)], &["--aclfile", "users"]).ready();
        users(&mut server.client())
    });
    assert_eq!((clean.len(), &clean), (3, &edited));
}

#[test]
fn saving_replaces_the_file_behind_a_link_and_keeps_its_permissions() {
    let server = spawn_among(&[("users", "")], &["--aclfile", "users"]).ready();
    let [link, file] = ["users", "target"].map(|name| server.folder().join(name));
    fs::rename(&link, &file).unwrap();
    symlink(&file, &link).unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    let (old, mut client) = (fs::metadata(&file).unwrap(), server.client());
    client.ok(&["ACL", "SETUSER", "u", "on", ">secret", "~\"a'", "(+get %R~b)"]);
    client.ok(&["ACL", "SAVE"]);

    let (new, saved) = (fs::metadata(&file).unwrap(), users(&mut client));
    assert!(link.is_symlink() && new.mode() == old.mode() && new.ino() != old.ino());
    assert_eq!(fs::read_to_string(&file).unwrap(), saved.join("\n") + "\n");
    assert!(!saved.concat().contains("secret"));
    client.call(&["ACL", "DELUSER", "u"]);
    client.ok(&["ACL", "LOAD"]);
    assert_eq!(users(&mut client), saved);
}

#[test]
fn loading_changes_all_users_or_none() {
    let files = [("users", "user stays on nopass +ping\nuser goes on nopass +ping\n")];
    let server = spawn_among(&files, &["--aclfile", "users", "--requirepass", "secret"]).ready();
    let [mut admin, mut stays, mut goes] = ["default", "stays", "goes"].map(|name| {
        let mut client = server.client();
        client.ok(&["AUTH", name, "secret"]);
        client
    });
    let mut load = |text| {
        fs::write(server.folder().join("users"), text).unwrap();
        admin.call(&["ACL", "LOAD"])
    };
    let error = load("user stays on nopass\nuser goes on hunter2\n").to_string();
    assert!(error.contains("users:2: ") && !error.contains("hunter2"), "{error}");
    assert!(stays.is_served() && goes.is_served());

    assert_eq!(load("user stays on nopass\n"), Value::ok());
    assert_error(stays.call(&["PING"]), "NOPERM ");
    assert!(!goes.is_served());
    assert_error(server.client().call(&["PING"]), "NOAUTH ");
}

#[test]
fn a_password_that_is_overruled_is_warned_of() {
    let files = [("main.conf", "requirepass hunter2\nuser default on nopass +ping")];
    let server = spawn_among(&files, &["main.conf"]).ready();
    assert!(server.client().is_served());
    assert!(
        server.log().contains("requirepass has no effect") && !server.log().contains("hunter2")
    );
}

#[test]
fn a_bad_line_stops_the_start_and_shows_no_secret() {
    for (lines, complaint) in [
        ("user u on hunter2", "main.conf:1: Error in user declaration: Syntax error"),
        ("user u <hunter2", "does not exist"),
        ("user u >hunter2 +nonsense", "'+nonsense'"),
        ("user u\nuser u", "main.conf:2: Duplicate user 'u'"),
        ("user u\naclfile users", "main.conf:1: user: "),
        ("aclfile absent", "absent"),
        ("aclfile users", "users:1: line should start with user"),
        ("rename-command nonsense hunter2", "no such command"),
        ("rename-command get hunter2\nrename-command set hunter2", "main.conf:2"),
        ("rename-command hunter2", "expected a name and a new name"),
    ] {
        let mut server =
            spawn_among(&[("main.conf", lines), ("users", ">hunter2")], &["main.conf"]);
        assert_refused(&mut server, &[complaint]);
        assert!(!server.log().contains("hunter2"));
    }
}

#[test]
fn names_of_one_letter_are_told_apart_in_a_pipeline() {
    let renames = ["--rename-command", "incr", "i", "--rename-command", "decr", "d"];
    let server = Server::start(1, &renames);
    let replies = server.client().pipeline(["i n", "I n", "d n", "x n"]);
    assert_eq!(replies[..3], [1, 2, 1].map(Value::Int));
    assert!(replies[3].to_string().contains("ERR unknown command"), "{}", replies[3]);
}

#[test]
fn the_log_has_the_declared_names_of_renamed_commands() {
    let renames = ["--rename-command", "incr", "bump", "--rename-command", "decr", "incr"];
    let server = Server::start(2, &[&renames[..], &["--appendonly", "yes"]].concat());
    server.client().pipeline(["BUMP n", "bump n", "BUMP n", "INCR n"]);
    let server = server.restart(2, &["--appendonly", "yes"]);
    assert_eq!(server.client().call(&["GET", "n"]).text(), "2");
}
