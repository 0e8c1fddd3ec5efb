//! Each part of a stream against a plain model.

use std::collections::BTreeMap;
use std::ops::Bound::Unbounded;

use proptest::prelude::*;

use super::*;

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

#[derive(Clone, Debug)]
enum Step {
    Append(Id, Pairs),
    Delete(prop::sample::Index),
    Trim { kept: usize, by_id: bool, is_approximate: bool },
    RemoveOdd,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let name = prop_oneof![9 => Just(b"f".to_vec()), 1 => prop::collection::vec(any::<u8>(), 0..3)];
    let number = (any::<i64>(), 0..64u32).prop_map(|(number, shift)| number >> shift);
    let value = prop_oneof![
        number.prop_map(|number| number.to_string().into_bytes()),
        prop_oneof![0..4usize, 60..130usize, Just(17_000)].prop_map(|len| vec![b'0'; len]),
    ];
    let gap = (prop_oneof![0..2u64, Just(1 << 50)], 1..300u64).prop_map(|(ms, seq)| Id { ms, seq });
    let step = prop_oneof![
        30 => (gap, prop::collection::vec((name, value), 1..3))
            .prop_map(|(gap, pairs)| Step::Append(gap, pairs)),
        5 => any::<prop::sample::Index>().prop_map(Step::Delete),
        1 => (0..40usize, any::<bool>(), any::<bool>())
            .prop_map(|(kept, by_id, is_approximate)| Step::Trim { kept, by_id, is_approximate }),
        1 => Just(Step::RemoveOdd),
    ];
    prop::collection::vec(step, 0..120)
}

fn decoded(entry: StreamEntry) -> (Id, Pairs) {
    let mut pairs = Vec::new();
    entry.for_each_field(|name, value| pairs.push((name.to_vec(), value.to_vec())));
    assert_eq!(pairs.len(), entry.field_count());
    (entry.id, pairs)
}

fn exact(threshold: Threshold) -> Trim {
    Trim { threshold, is_approximate: false, limit: usize::MAX }
}

fn apply(step: Step, log: &mut Log, model: &mut Vec<(Id, Pairs)>, limits: NodeLimits) {
    match step {
        Step::Append(gap, pairs) => {
            let Id { ms, seq } = log.last_id;
            let id = Id { ms: ms + gap.ms, seq: gap.seq + if gap.ms == 0 { seq } else { 0 } };
            log.append(id, pairs.iter().map(|(name, value)| (&name[..], &value[..])), limits);
            model.push((id, pairs));
        }
        Step::Delete(_) if model.is_empty() => assert!(!log.delete(log.last_id)),
        Step::Delete(index) => {
            let (id, pairs) = model.remove(index.index(model.len()));
            assert_eq!(log.get(id).map(decoded), Some((id, pairs)));
            assert!(log.delete(id) && !log.delete(id) && log.get(id).is_none());
        }
        Step::Trim { kept, by_id, is_approximate } => {
            let due = model.len().saturating_sub(kept);
            let min_id = model.get(due).map_or(Id::MAX, |(id, _)| *id);
            let threshold = if by_id { Threshold::MinId(min_id) } else { Threshold::MaxLen(kept) };
            let removed = log.trim(Trim { is_approximate, ..exact(threshold) }, None);
            let slack = if is_approximate { limits.entries } else { 0 };
            assert!((removed..=removed + slack).contains(&due));
            model.drain(..removed);
        }
        Step::RemoveOdd => {
            let mut judge = |id: Id| if id.seq % 2 == 1 { Verdict::Remove } else { Verdict::Keep };
            log.trim(exact(Threshold::MaxLen(0)), Some(&mut judge));
            model.retain(|(id, _)| id.seq % 2 == 0);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn a_log_behaves_as_a_vector(steps in steps(), entries in 1..9usize, bytes in 0..3usize) {
        let limits = NodeLimits { bytes: bytes * 200, entries };
        let (mut log, mut model) = (Log::default(), Vec::new());
        let (mut copies, mut pivots) = (Vec::new(), vec![Id::ZERO, Id::MAX]);
        for (number, step) in steps.into_iter().enumerate() {
            apply(step, &mut log, &mut model, limits);
            prop_assert_eq!(log.len(), model.len());
            if number % 16 == 0 {
                copies.push((log.clone(), model.clone()));
                pivots.push(log.last_id);
            }
        }
        for (log, model) in copies.into_iter().chain([(log, model)]) {
            for &pivot in &pivots {
                let later = model.iter().filter(|(id, _)| *id >= pivot).cloned();
                prop_assert!(log.ascending(pivot).map(decoded).eq(later));
                let earlier = model.iter().rev().filter(|(id, _)| *id <= pivot).cloned();
                prop_assert!(log.descending(pivot).map(decoded).eq(earlier));
            }
        }
    }

    #[test]
    fn a_group_keeps_its_three_lists_in_step(
        steps in prop::collection::vec((0..20u8, 0..60u64, 0..3u8, 0..5i64), 0..200),
    ) {
        let (mut group, mut model) = (Group::default(), BTreeMap::<Id, (_, _, _)>::new());
        for (turn, (action, ms, owner, at)) in steps.into_iter().enumerate() {
            let (id, (owner, _)) = (Id { ms, seq: 0 }, group.greet(&[owner], 0));
            match action {
                0 => {
                    let owned = model.extract_if(.., |_, (.., other)| *other == Some(owner.clone()));
                    prop_assert_eq!(group.remove_consumer(&owner), Some(owned.count()));
                }
                1..5 => prop_assert_eq!(group.acknowledge(id), model.remove(&id).is_some()),
                _ => {
                    let owner = Some(owner).filter(|_| action > 6);
                    group.assign(id, owner.as_ref(), at, 1);
                    model.insert(id, (at, turn, owner));
                }
            }
        }
        for (name, consumer) in group.consumers().iter() {
            let owned = model.iter().filter(|(_, (.., owner))| owner.as_ref() == Some(name));
            prop_assert!(consumer.pending_from(Unbounded).eq(owned.map(|(id, _)| *id)));
        }
        let mut by_time: Vec<_> = model.keys().copied().collect();
        prop_assert!(group.pending().iter().map(|(id, _)| id).eq(&by_time));
        by_time.sort_by_key(|id| &model[id]);
        let (mut offered, (claimant, _)) = (Vec::new(), group.greet(b"claimant", 0));
        group.claim_idle(&claimant, 0, 4, usize::MAX, |id, _| {
            offered.push(id);
            true
        });
        prop_assert_eq!(offered, by_time);
    }

    #[test]
    fn producers_remember_their_newest_tokens_for_a_while(
        messages in prop::collection::vec((0..4u8, 0..12u8), 0..100),
    ) {
        let retention = Retention { seconds: 1, tokens: 5 };
        let (mut producers, mut model) = (Producers::default(), Vec::<(u8, u8, Id)>::new());
        for (now, (producer, token)) in (0..).step_by(40).zip(messages) {
            let lapsed = model.extract_if(.., |(.., id)| id.ms as Millis + 1000 < now).count();
            prop_assert_eq!(producers.expire(retention, now, usize::MAX), lapsed);
            let known = model.iter().find(|known| (known.0, known.1) == (producer, token));
            prop_assert_eq!(producers.find(&[producer], &[token]), known.map(|known| known.2));
            if known.is_none() {
                let id = Id { ms: now as u64, seq: 0 };
                producers.record(&[producer], &[token], id, retention);
                model.push((producer, token, id));
                let mut own = (0..model.len()).rev().filter(|&index| model[index].0 == producer);
                if let Some(oldest) = own.nth(retention.tokens as usize) {
                    model.remove(oldest);
                }
            }
            prop_assert_eq!(producers.token_count(), model.len());
        }
    }
}
