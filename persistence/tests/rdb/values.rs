//! Single values, through `DUMP` and `RESTORE`.

use std::collections::HashSet;

use tutti_core::rdb::payload::Payload;
use tutti_core::rdb::{Decoder, Encoder, Input, PIECE_BYTES, Reader, skip_value};
use tutti_core::settings::Settings;
use tutti_core::store::KeyHasher;

use crate::cases;
use crate::data::{Data, samples, sealed};

fn version_of(payload: &[u8]) -> u16 {
    u16::from_le_bytes(*payload[..payload.len() - 8].last_chunk().unwrap())
}

#[test]
fn every_form_comes_back_from_the_oldest_version_that_holds_it() {
    for (number, case) in cases::all().into_iter().enumerate() {
        let (mut original, mut copy) = (Data::after(&case.commands), Data::new(3));
        let payload = original.dump();
        assert_eq!(version_of(&payload), case.version, "case {number}");
        copy.restore(&payload).unwrap();
        original.run("PERSIST k");
        assert_eq!(copy.digest(), original.digest(), "case {number}");
        // This has the times, which a digest leaves out.
        let full = "XINFO STREAM k FULL";
        assert_eq!(copy.try_run(full), original.try_run(full), "case {number}");
    }
}

#[test]
fn encodings_that_others_write_equal_what_their_commands_build() {
    for sample in samples() {
        let (mut built, mut restored) = (Data::after(&sample.commands), Data::new(1));
        assert_eq!(restored.restore(&sample.payload), Ok(()), "{}", sample.title);
        assert_eq!(restored.digest(), built.digest(), "{}", sample.title);
        let encoding = "OBJECT ENCODING k";
        assert_eq!(restored.run(encoding), built.run(encoding), "{}", sample.title);
    }
}

#[test]
fn skipping_a_value_ends_where_decoding_it_does() {
    let ours = cases::all().into_iter().map(|case| Data::after(case.commands).dump());
    for payload in ours.chain(samples().map(|sample| sample.payload)) {
        let (layout, bytes) = Payload::open(&payload).unwrap().value().unwrap();
        let (mut whole, mut cut) = (Input(bytes), Input(&bytes[..bytes.len() - 1]));
        assert_eq!(skip_value(&mut whole, layout).and_then(|()| whole.finish()), Ok(()));
        assert!(skip_value(&mut cut, layout).is_err(), "{layout:?}");
    }
}

#[test]
fn the_settings_decide_the_form_and_not_the_digest() {
    for (command, small, large) in [
        ("RPUSH k a b c", "listpack", "quicklist"),
        ("SADD k 1 2 3", "intset", "hashtable"),
        ("SADD k a b c", "listpack", "hashtable"),
        ("ZADD k 1 a -0 b 3 c", "listpack", "skiplist"),
        ("HSET k a 1 b 2 c 3", "listpack", "hashtable"),
    ] {
        let (mut roomy, mut tight) = (Data::new(1), Data::new(2));
        tight.settings = Settings {
            list_max_listpack_size: 2,
            set_max_intset_entries: 2,
            set_max_listpack_entries: 2,
            zset_max_listpack_entries: 2,
            hash_max_listpack_entries: 2,
            ..Settings::default()
        };
        tight.run(command);
        roomy.restore(&tight.dump()).unwrap();
        assert_eq!(roomy.digest(), tight.digest());
        tight.restore(&roomy.dump()).unwrap();
        assert!(roomy.run("OBJECT ENCODING k").ends_with(small), "{command}");
        assert!(tight.run("OBJECT ENCODING k").ends_with(large), "{command}");
    }
}

#[test]
fn any_difference_that_a_client_can_read_changes_the_digest() {
    let read = "XADD k 1-1 a b; XGROUP CREATE k g 0; XREADGROUP GROUP g c STREAMS k >";
    let streams = [
        "XLEN k",
        "XACK k g 1-1",
        "XCLAIM k g c 0 1-1",
        "XCLAIM k g d 0 1-1 JUSTID",
        "XGROUP CREATECONSUMER k g d",
        "XGROUP SETID k g 1-1 ENTRIESREAD 0",
        "XNACK k g FAIL IDS 1 1-1",
        "XSETID k 2-0",
        "XCFGSET k IDMP-MAXSIZE 5",
    ];
    let others = [
        "EXISTS k",
        "SET k ab",
        "SET ka b",
        "SET k ab PX 5",
        "SET k ab; MOVE k 1",
        "RPUSH k ab",
        "RPUSH k a b",
        "RPUSH k b a",
        "SADD k a b",
        "HSET k a b",
        "HSET k b a",
        "HSET k a b; HEXPIRE k 5 FIELDS 1 a",
        "ZADD k 1 a",
        "ZADD k 2 a",
        "BF.ADD k a",
        "BF.ADD k b",
    ];
    let mut seen = HashSet::new();
    for commands in streams.map(|it| format!("{read}; {it}")).iter().map(|it| &**it).chain(others) {
        assert!(seen.insert(Data::after(commands.split("; ")).digest().to_string()), "{commands}");
    }
}

#[test]
fn a_filter_goes_on_as_if_it_had_never_been_stored() {
    for reserve in ["BF.RESERVE k 0.001 10 EXPANSION 3", "BF.RESERVE k 0.01 90000 NONSCALING"] {
        let (mut original, mut copy) = (Data::after([reserve]), Data::new(1));
        (0..30).for_each(|item| _ = original.run(&format!("BF.ADD k {item}")));
        copy.restore(&original.dump()).unwrap();
        for command in (0..200).map(|item| format!("BF.ADD k {item}")) {
            assert_eq!(copy.run(&command), original.run(&command));
        }
        assert_eq!(copy.digest(), original.digest());
    }
}

/// RedisBloom made these bytes of `BF.RESERVE k 0.1 2` and `BF.MADD k a b c`.
#[test]
fn a_filter_of_redisbloom_gives_its_answers() {
    let digits = "07813016e5a289bef80402030202020502020202049a9999999999a93f0205044af7d49edef018400240\
                  40020005080044208c1012002002020204049a9999999999993f0206040bd81f7830b61e400240400200\
                  050830000006008001000201000e00";
    let mut data = Data::new(1);
    data.restore(&sealed(&hex::decode(digits).unwrap())).unwrap();
    assert_eq!(data.run("BF.MEXISTS k a b c d"), "*4 :1 :1 :1 :0");
    assert_eq!(data.run("BF.INFO k CAPACITY"), "*1 :6");
}

#[test]
fn released_entries_are_offered_in_the_same_order() {
    let mut original = Data::after(cases::all().pop().unwrap().commands);
    let mut copy = Data::new(1);
    copy.restore(&original.dump()).unwrap();
    let claim = "XREADGROUP GROUP g other CLAIM 1000 STREAMS k >";
    assert_eq!(copy.run(claim), original.run(claim));
}

#[test]
fn unsound_values_are_refused_with_their_reason() {
    let nan = format!("05 01 0161 {}", hex::encode(f64::NAN.to_le_bytes()));
    for (digits, reason) in [
        ("02 02 0161 0161", "a member occurs twice"),
        ("02 02 0131 c001", "a member occurs twice"),
        ("04 02 0161 0162 0161 0163", "a member occurs twice"),
        ("03 02 0161 0131 0161 0132", "a member occurs twice"),
        (&nan, "a score is not a number"),
        ("03 01 0161 fd", "a score is not a number"),
        ("0b 0c 02000000 02000000 0200 0100", "an intset is out of order"),
        ("11 0f 0f000000 0400 0101 0201 0201 0101 ff", "a sorted set is out of order"),
        ("10 09 09000000 0100 0101 ff", "a member lacks its value"),
        ("14 09 09000000 0200 0101 ff", "a listpack has the wrong count"),
        ("14 09 09000000 0100 0102 ff", "a listpack's element has two sizes"),
        ("00 c3 02 80ffffffff 0061", "does not expand to its length"),
        ("01 81ffffffffffffffff 0161", "ends too soon"),
        ("00 0161 00", "bytes are left over"),
        ("0f 00 01 00 00 00", "a stream has the wrong length"),
        ("07 814528dfe89be7f804 00", "a value of the module type RSjf6Jvn-"),
    ] {
        let payload = sealed(&hex::decode(digits.replace(' ', "") + "0900").unwrap());
        let (layout, bytes) = Payload::open(&payload).unwrap().value().unwrap();
        let settings = Settings::default();
        let mut decoder = Decoder::new(&settings, KeyHasher::new([1; 4]));
        let error = decoder.value(layout, bytes).err().expect(digits).to_string();
        assert!(error.contains(reason), "{digits}: {error}");
    }
}

#[test]
fn a_huge_value_leaves_in_bounded_pieces() {
    let mut data = Data::new(1);
    let push = cases::expand(&format!("RPUSH k{}", " x*500".repeat(100)));
    (0..200).for_each(|_| _ = data.run(&push));
    let (mut encoder, mut written) = (Encoder::new(&data.settings, Reader::Exact, true), 0);
    let db = data.keyspace();
    let memory = allocation_counter::measure(|| {
        encoder.output(&mut |piece| written += piece.len()).value(None, db.peek(b"k").unwrap());
    });
    assert!(written + encoder.buffered() > 10_000_000);
    assert!(memory.bytes_max < 4 * PIECE_BYTES as u64, "{memory:?}");
}

#[test]
fn compression_resumes_after_data_that_defies_it() {
    let (mut data, mut rng) = (Data::new(1), fastrand::Rng::with_seed(1));
    for _ in 0..200 {
        let noise: Vec<_> = (0..2000).map(|_| rng.u8(..)).collect();
        data.call(&[b"RPUSH", b"k", &noise]).unwrap();
    }
    (0..200).for_each(|_| _ = data.run(&cases::expand("RPUSH k x*2000")));
    assert!((400_000..550_000).contains(&data.dump().len()));
    data.settings.rdbcompression = false;
    assert!(data.dump().len() > 800_000);
}
