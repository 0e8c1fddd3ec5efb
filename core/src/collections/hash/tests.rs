use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::event::Event;
use crate::keyspace::{Keyspace, Shard, Sweep, with_test_keyspace};
use crate::settings::Settings;
use crate::store::KeyHasher;

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<Millis>)>;

fn assert_holds(db: &Keyspace, model: &Model) {
    let (value, now) = (db.peek(b"key"), db.now());
    assert_eq!(value.is_none(), model.is_empty());
    let earliest = value.and_then(|value| value.any_object()?.earliest_deadline());
    assert_eq!(earliest, model.values().filter_map(|&(_, deadline)| deadline).min());
    let hash = Hash::of(value);
    assert_eq!(hash.len(), model.len());
    let mut live = Vec::new();
    for (name, (value, deadline)) in model {
        assert_eq!((hash.get(name), hash.deadline(name)), (Some(&value[..]), *deadline));
        live.extend(deadline.is_none_or(|at| at >= now).then_some((&name[..], &value[..])));
    }
    let mut listed: Vec<_> = hash.iter_live(now).collect();
    listed.sort();
    assert_eq!(listed, live);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn edits_and_expiry_match_a_model_in_every_form(
        steps in prop::collection::vec(
            (0..9, prop::collection::vec((0..24u8, 0..4usize), 1..5), -3..3i64),
            1..60,
        ),
    ) {
        with_test_keyspace(&Settings { hash_max_listpack_entries: 12, ..Settings::default() }, |db| {
            let (mut model, now) = (Model::new(), db.now());
            let is_live = |deadline: Option<Millis>| deadline.is_none_or(|at| at >= now);
            for (action, fields, delay) in steps {
                let fields: Vec<_> = fields.iter().map(|&(name, len)| (vec![name], vec![name; len])).collect();
                let pairs = fields.iter().map(|(name, value)| (&name[..], &value[..]));
                let names = pairs.clone().map(|(name, _)| name);
                let (mut hash, before) = (HashMut::open(db, b"key", Event::HSet).unwrap(), model.len());
                match action {
                    0 => names.for_each(|name| assert_eq!(hash.remove(name), model.remove(name).is_some())),
                    1 => {
                        hash.reap(names.clone());
                        model.retain(|name, field| is_live(field.1) || !names.clone().any(|named| named == name));
                    }
                    2 if before > 0 => {
                        hash.reap_all();
                        model.retain(|_, field| is_live(field.1));
                    }
                    3..=5 => for name in names {
                        if let Some(field) = model.get_mut(name) {
                            field.1 = (action > 3).then_some(now + delay);
                            hash.set_deadline(name, field.1);
                        }
                    },
                    _ => {
                        let ttl = if action == 6 { FieldTtl::Clear } else { FieldTtl::Keep };
                        for (name, value) in fields.clone() {
                            let field = model.entry(name).or_default();
                            *field = (value, field.1.filter(|_| ttl == FieldTtl::Keep));
                        }
                        assert_eq!(hash.set_all(pairs, ttl), model.len() - before);
                    }
                }
                drop(hash);
                assert_holds(db, &model);
            }
        });
    }
}

#[test]
fn sweeps_remove_fields_as_they_lapse_and_then_the_key() {
    let settings = Settings::default();
    for len in [10, 2000] {
        let mut shards = [Some(Box::new(Shard::new(1, &KeyHasher::new([1, 2, 3, 4]), 5)))];
        let mut db = Keyspace::new(&mut shards, &settings, 0);
        let mut hash = HashMut::open(&mut db, b"key", Event::HSet).unwrap();
        for deadline in 0..len {
            let name = deadline.to_string();
            hash.set(name.as_bytes(), b"value");
            hash.set_deadline(name.as_bytes(), Some(deadline));
        }
        drop(hash);
        for now in [0, len / 2, len] {
            let mut db = Keyspace::new(&mut shards, &settings, now);
            while db.sweep(0) == Sweep::Behind {}
            assert_eq!(Hash::of(db.peek(b"key")).len() as i64, len - now);
            assert_eq!(db.any_shard().stats.expired_fields, now as u64);
            assert_eq!(db.key_count(), usize::from(now < len));
        }
    }
}
