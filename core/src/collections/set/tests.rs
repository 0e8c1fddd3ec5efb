use std::collections::BTreeSet;

use proptest::prelude::*;

use super::algebra::{Outcome, difference, intersection, union};
use super::*;
use crate::event::Event;
use crate::keyspace::with_test_keyspace;
use crate::settings::Settings;

fn members() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let member = prop_oneof![8 => "-?[1-6]", 2 => "-?[12]0{4}(0{5})?", 1 => "[a-d]|0[12]|x{65}"];
    prop::collection::vec(member.prop_map(String::into_bytes), 1..6)
}

fn low_limits() -> Settings {
    Settings { set_max_intset_entries: 10, set_max_listpack_entries: 8, ..Settings::default() }
}

fn sorted<'a>(members: impl Iterator<Item = Member<'a>>) -> Vec<Vec<u8>> {
    let mut all: Vec<_> = members.map(|member| member.with_bytes(<[u8]>::to_vec)).collect();
    all.sort();
    all
}

proptest! {
    #[test]
    fn edits_match_a_model_in_every_form(steps in prop::collection::vec((0..5, members()), 1..20)) {
        with_test_keyspace(&low_limits(), |db| {
            let mut model = BTreeSet::new();
            for (action, members) in steps {
                let mut set = SetMut::open(db, b"key", Event::SAdd).unwrap();
                let (before, named) = (model.len(), members.iter().map(Vec::as_slice));
                match action {
                    0 => {
                        model.retain(|member| !members.contains(member));
                        assert_eq!(set.remove(named), before - model.len());
                    }
                    1 => {
                        set.pop(2, |member| assert!(member.with_bytes(|text| model.remove(text))));
                        assert_eq!(model.len(), before.saturating_sub(2));
                    }
                    _ => {
                        model.extend(members.clone());
                        assert_eq!(set.insert(named), model.len() - before);
                    }
                }
                drop(set);
                assert_eq!(db.peek(b"key").is_none(), model.is_empty());
                let set = Set::of(db.peek(b"key"));
                assert!(sorted(set.iter()).iter().eq(&model) && set.len() == model.len());
                assert!(members.iter().all(|member| set.contains(member) == model.contains(member)));
            }
        });
    }

    #[test]
    fn algebra_matches_a_model(contents in prop::collection::vec((members(), members()), 1..12)) {
        with_test_keyspace(&low_limits(), |db| {
            let mut models = Vec::new();
            for (key, (some, more)) in contents.into_iter().enumerate() {
                let (key, members) = ([key as u8], [some, more].concat());
                let mut set = SetMut::open(db, &key, Event::SAdd).unwrap();
                set.insert(members.iter().map(Vec::as_slice));
                models.push(BTreeSet::from_iter(members));
            }
            let mut sets: Vec<_> = (0..models.len()).map(|key| Set::of(db.peek(&[key as u8]))).collect();
            let check = |outcome: Outcome, combine: fn(&BTreeSet<_>, &BTreeSet<_>) -> BTreeSet<_>| {
                let expected = models[1..].iter().fold(models[0].clone(), |all, next| combine(&all, next));
                assert!(sorted(outcome.iter()).iter().eq(&expected));
            };
            check(union(&sets, &db.hasher()), |one, other| one | other);
            check(difference(&sets, &db.hasher()), |one, other| one - other);
            check(Outcome::Picked(intersection(&mut sets).collect()), |one, other| one & other);
        });
    }
}
