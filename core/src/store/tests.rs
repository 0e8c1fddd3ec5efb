//! The store against a `BTreeMap`.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::hashing::ORDER_BITS;

fn store() -> Store {
    Store::new(KeyHasher::new([1, 2, 3, 4]))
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
    fn behaves_as_a_map(steps in vec((prop_oneof![0..12usize, Just(4590), Just(70_000)], step()), 0..200)) {
        let (mut store, mut model) = (store(), BTreeMap::<Vec<u8>, (Vec<u8>, Option<Millis>)>::new());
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
    let mut store = store();
    let key = |number: u32| number.to_le_bytes();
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
    assert_eq!(store.scan(0, |_| panic!("no key is left")), None, "the table is one bucket again");
}
