//! The store against a `BTreeMap`.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::hashing::ORDER_BITS;

fn store(groups_by_slot: bool) -> Store {
    Store::new(TableHasher::new(KeyHasher::new([1, 2, 3, 4]), groups_by_slot))
}

fn find(store: &Store, key: &[u8]) -> Option<Found> {
    store.find(key, Position::default())
}

fn put(store: &mut Store, key: &[u8], value: &[u8], deadline: Option<Millis>) {
    let attributes = Attributes::new(Kind::String, 0, deadline);
    match find(store, key) {
        Some(mut found) => drop(store.replace(&mut found, key, attributes, value.into())),
        None => drop(store.insert(key, attributes, value.into())),
    }
}

#[derive(Clone, Debug)]
enum Step {
    Put(usize, Option<Millis>),
    Splice(usize, usize, usize),
    SetDeadline(Option<Millis>),
    Remove,
    Expire(Millis),
}

fn step() -> impl Strategy<Value = Step> {
    let len = || prop_oneof![0..200usize, 4500..4700usize];
    let deadline = || proptest::option::of(0..100i64);
    prop_oneof![
        (len(), deadline()).prop_map(|(len, deadline)| Step::Put(len, deadline)),
        (len(), len(), len()).prop_map(|(at, old, new)| Step::Splice(at, old, new)),
        deadline().prop_map(Step::SetDeadline),
        Just(Step::Remove),
        (0..40i64).prop_map(Step::Expire),
    ]
}

proptest! {
    #[test]
    fn behaves_as_a_map(groups_by_slot: bool, steps in vec((prop_oneof![0..12usize, Just(4590), Just(70_000)], step()), 0..200)) {
        let (mut store, mut model) = (store(groups_by_slot), BTreeMap::<Vec<u8>, (Vec<u8>, Option<Millis>)>::new());
        for (round, (key_len, step)) in steps.into_iter().enumerate() {
            let key = vec![b'k'; key_len];
            let bytes = |len| vec![round as u8; len];
            match (step, find(&store, &key).zip(model.get_mut(&key))) {
                (Step::Put(len, deadline), _) => {
                    put(&mut store, &key, &bytes(len), deadline);
                    model.insert(key, (bytes(len), deadline));
                }
                (Step::Splice(at, old, new), Some((mut found, (value, _)))) => {
                    let range = at.min(value.len())..(at + old).min(value.len());
                    store.splice(&mut found, &key, range.clone(), new)[range.start..][..new].fill(round as u8);
                    value.splice(range, bytes(new));
                }
                (Step::SetDeadline(deadline), Some((mut found, entry))) => {
                    store.set_deadline(&mut found, &key, deadline);
                    entry.1 = deadline;
                }
                (Step::Remove, Some((found, _))) => {
                    prop_assert_eq!(store.take(found).content.bytes().map(Vec::from), model.remove(&key).map(|entry| entry.0));
                }
                (Step::Expire(now), _) => {
                    let mut due = Vec::new();
                    (0..store.page_count()).for_each(|page| _ = store.collect_due(page, now, &mut due));
                    due.into_iter().for_each(|found| drop(store.remove(found)));
                    model.retain(|_, (_, deadline)| deadline.is_none_or(|deadline| deadline >= now));
                }
                _ => {}
            }
        }
        let stored = store.values().map(|value| (value.key().to_vec(), (value.bytes().to_vec(), value.deadline())));
        prop_assert!(stored.collect::<BTreeMap<_, _>>() == model);
        prop_assert!(store.len() == model.len() && model.keys().all(|key| find(&store, key).is_some()));
        let deadlines = || model.values().filter_map(|entry| entry.1.map(i128::from));
        prop_assert_eq!(store.deadlines(), (deadlines().count(), deadlines().sum()));
    }
}

#[test]
fn a_scan_sees_each_lasting_key_once_while_the_table_grows_and_shrinks() {
    scan_under_churn(store(false), "");
    scan_under_churn(store(true), "");
    scan_under_churn(store(true), "{tag}");
}

fn scan_under_churn(mut store: Store, tag: &str) {
    let key = |number: u32| [tag.as_bytes(), &number.to_le_bytes()].concat();
    let (lasting, passing) = (0..5000, 5000..45_000);
    lasting.clone().for_each(|number| put(&mut store, &key(number), b"", None));
    let mut churn = passing.clone().chain(passing).cycle();
    let (mut seen, mut cursor) = (BTreeSet::new(), Some(0));
    while let Some(from) = cursor {
        assert_eq!(from << ORDER_BITS, 0);
        cursor = store.scan(from, |value| assert!(seen.insert(value.key().to_vec())));
        for number in churn.by_ref().take(100) {
            match find(&store, &key(number)) {
                Some(found) => drop(store.remove(found)),
                None => put(&mut store, &key(number), b"", None),
            }
        }
    }
    assert!(lasting.clone().all(|number| seen.contains(&key(number)[..])));

    let mut rng = fastrand::Rng::with_seed(1);
    while let Some(value) = store.random(&mut rng) {
        store.remove(find(&store, value.key()).unwrap());
    }
    assert_eq!(store.scan(0, |_| panic!("no key is left")), None);
    let mut empty = Store::new(store.hasher.clone());
    empty.presize(0);
    let spare_segments = 64 << 10;
    assert!(store.table_bytes() <= empty.table_bytes() + spare_segments, "the table has shrunk");
}

/// No tag, two tags whose slots share a group, and one of another group.
fn tags() -> [String; 4] {
    let group = |tag: &String| census::stamped(0, Slot::of(tag.as_bytes())) & census::GROUP_MASK;
    let first = "{a}".to_owned();
    let neighbour =
        (0..).map(|number| format!("{{{number}}}")).find(|it| group(it) == group(&first));
    [String::new(), first, neighbour.unwrap(), "{b}".to_owned()]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn a_slot_lists_and_counts_its_keys(
        presized in proptest::option::of(0..500_000usize),
        runs in vec((0..4usize, 0..3000usize, prop_oneof![0..6usize, 0..4000usize], 0..3u8), 0..10),
    ) {
        let (mut store, mut model, tags) = (store(true), BTreeSet::new(), tags());
        presized.inspect(|&len| store.presize(len));
        for (tag, first, len, action) in runs {
            for key in (first..first + len).map(|number| format!("{}{number}", tags[tag]).into_bytes()) {
                if action > 0 {
                    put(&mut store, &key, b"", None);
                    model.insert(key);
                } else if model.remove(&key) {
                    store.remove(find(&store, &key).unwrap());
                }
            }
            if action == 2 {
                store.shrink_to_fit();
            }
            let slots: Vec<_> = model.iter().map(|key| Slot::of(key)).collect();
            for slot in tags.iter().map(|tag| Slot::of(format!("{tag}{first}").as_bytes())) {
                let expected = model.iter().zip(&slots).filter(|it| *it.1 == slot).map(|it| &it.0[..]);
                let mut listed: Vec<_> = store.keys_in_slot(slot).collect();
                listed.sort();
                prop_assert!(store.len_of_slot(slot) == listed.len() && expected.eq(listed));
            }
        }
    }
}

#[test]
fn emptying_a_slot_in_small_steps_reads_little_more_than_a_segment_for_each() {
    let (mut store, [_, crowd, moving, _]) = (store(true), tags());
    let keys = (0..30_000).map(|n| format!("{}{n}", if n % 100 == 0 { &moving } else { &crowd }));
    keys.for_each(|key| put(&mut store, key.as_bytes(), b"", None));
    let slot = Slot::of(moving.as_bytes());
    for _ in 0..30 {
        let read = std::cell::Cell::new(0);
        let is_in_slot = |address| {
            read.set(read.get() + 1);
            Slot::of(key_at(&store.slabs, address)) == slot
        };
        let listed = store.table.in_slot(slot, Keys(&store.slabs, &store.hasher), is_in_slot);
        for address in listed.take(10).collect::<Vec<_>>() {
            store.remove(Found::at(address));
        }
        assert!(read.get() < 7000, "it read {} keys", read.get());
    }
    assert_eq!((store.len_of_slot(slot), store.len()), (0, 29_700));
}

#[test]
fn keys_are_drawn_alike_however_unevenly_they_fall_into_slots() {
    let (mut store, mut rng) = (store(true), fastrand::Rng::with_seed(1));
    let keys = (0..20_000).map(|n| format!("{}{n}", if n % 5 == 0 { "" } else { "{tag}" }));
    keys.for_each(|key| put(&mut store, key.as_bytes(), b"", None));
    let mut drawn = Vec::new();
    (0..2000).for_each(|_| store.draw(false, &mut rng, &mut drawn));
    let drawn: Vec<_> = drawn.into_iter().map(|found| store.value(found)).collect();
    let random = (0..2000).map(|_| store.random(&mut rng).unwrap()).collect();
    for values in [drawn, random] {
        let percent = values.iter().filter(|it| it.key()[0] != b'{').count() * 100 / values.len();
        assert!((14..26).contains(&percent), "{percent}% have no tag");
    }
}

#[test]
fn grouping_by_slot_takes_little_memory() {
    let table_bytes = |groups_by_slot, tag| {
        let mut store = store(groups_by_slot);
        (0..100_000).for_each(|n| put(&mut store, format!("{tag}{n}").as_bytes(), b"", None));
        store.table.bytes(crate::weight::Samples::new(usize::MAX))
    };
    let (plain, fixed) = (table_bytes(false, ""), 200 << 10);
    for tag in ["", "{tag}"] {
        let grouped = table_bytes(true, tag);
        assert!(grouped < plain + plain / 4 + fixed, "{grouped} bytes against {plain}");
    }
}
