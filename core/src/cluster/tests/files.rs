//! `nodes.conf` as others write it, and damaged.

use proptest::prelude::*;

use super::*;

/// `A`, `B`, `C` and `G` stand for names of forty letters.
fn expand(text: &str) -> String {
    let letters = ["<A>", "<B>", "<C>", "<G>"].iter().zip(["a", "b", "c", "f"]);
    letters.fold(text.into(), |text: String, (mark, letter)| text.replace(mark, &letter.repeat(40)))
}

const FILE: &str = "\
<A> 10.0.0.1:7000@17000,,tls-port=0,shard-id=<G> myself,master - 0 0 3 connected 0-99 101 [5->-<C>] [200-<-<C>]
<B> ::1:7001@17001,b.example,nodename=b,client-ipv4=10.1.1.1,client-tcp-port=1,tls-port=7101,shard-id=<G> slave,nofailover <A> 0 0 3 disconnected
<C> :0@0,,tls-port=0,shard-id=<C> master,fail,noaddr - 0 0 2 disconnected 200-16383
vars currentEpoch 5 lastVoteEpoch 4
";

fn read(text: &str, tls: bool) -> Result<Option<Topology>, DamagedFile> {
    read_file(expand(text).as_bytes(), tls)
}

#[test]
fn a_file_is_written_as_it_was_read() {
    let member = Member::new(0, settings(0), 0, read(FILE, false).unwrap());
    assert_eq!(member.file(), expand(FILE));
    let replica = member.topology().others().next().unwrap();
    let line = "<B> 10.1.1.1:7101@17001,b.example slave,nofailover <A> 0 0 3 disconnected";
    assert_eq!(member.describe(replica, true), expand(line));
}

#[test]
fn addresses_of_every_age_are_read() {
    for (field, tls, ports) in [
        ("h:1", false, (1, 0, 10001)),
        ("h:1@2", true, (0, 1, 2)),
        ("h:1@2,name", false, (1, 0, 2)),
        ("h:1@2,,tcp-port=3", false, (3, 1, 2)),
        ("h:1@2,,availability-zone=z,client-ipv6=::1,tls-port=3", true, (1, 3, 2)),
    ] {
        let text =
            format!("\n<A> {field} myself,master - 0 0 7 connected\nvars currentEpoch 1 new 2");
        let topology = read(&text, tls).unwrap().unwrap();
        let Address { port, tls_port, bus_port, .. } = topology.myself().address;
        assert_eq!(((port, tls_port, bus_port), topology.current_epoch()), (ports, 7), "{field}");
    }
    assert!(read("", false).unwrap().is_none());
}

#[test]
fn damage_is_named_with_its_line() {
    for (good, bad, complaint) in [
        ("<B> ::1", "B ::1", "line 2: expected a node ID, found \"B\""),
        ("<B> ::1", "<A> ::1", "line 2: <A> has a line already"),
        (":7001@", ":70001@", "line 2: expected a port, found \"70001\""),
        ("nofailover", "odd", "line 2: expected a flag, found \"odd\""),
        ("nofailover", "myself", "line 2: a second node is myself"),
        ("200-16383", "200-16384", "line 3: expected a slot, found \"16384\""),
        ("200-16383", "99-200", "line 3: slot 99 has an owner already"),
        (" 0 2 disconnected 200-16383", "", "line 3: a node needs at least eight fields"),
        ("[5->-<C>]", "[5->-<G>]", "line 1: a moving slot names a node with no line"),
        ("myself,master -", "myself,slave <G>", "line 1: this replica's master has no line"),
        (" 4\n", "", "line 4: a variable has no value"),
        ("myself,", "", "no line has the flag myself"),
        (
            "vars currentEpoch 5 lastVoteEpoch 4",
            "",
            "the vars line is missing, so the file may have been cut short",
        ),
    ] {
        let error = read(&FILE.replace(good, bad), false).unwrap_err();
        assert_eq!(error.to_string(), expand(complaint));
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn whatever_is_read_can_be_written_and_read_again(at: prop::sample::Index, byte: u8) {
        let mut text = expand(FILE).into_bytes();
        *at.get_mut(&mut text) = byte;
        if let Ok(saved) = read_file(&text, false) {
            let written = Member::new(0, settings(0), 0, saved).file();
            prop_assert!(read_file(written.as_bytes(), false).is_ok(), "{written}");
        }
    }
}
