//! Both forms against a sorted vector. Nodes are tiny under test, so a few hundred members make a deep tree.

use fastrand::Rng;
use proptest::prelude::*;

use super::Direction::{Down, Up};
use super::*;
use crate::event::Event;
use crate::keyspace::with_test_keyspace;
use crate::settings::Settings;
use crate::store::KeyHasher;

#[derive(Clone, Default)]
struct Model(Vec<(f64, Vec<u8>)>);

impl Model {
    fn remove(&mut self, member: &[u8]) -> Option<f64> {
        let rank = self.0.iter().position(|(_, name)| name == member)?;
        Some(self.0.remove(rank).0)
    }

    fn insert(&mut self, score: f64, member: &[u8]) {
        let new = (score, member.to_vec());
        self.0.insert(self.0.partition_point(|old| *old < new), new);
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = Scored<'_>> + ExactSizeIterator {
        self.0.iter().map(|(score, member)| Scored { score: *score, member })
    }

    fn check(&self, set: SortedSet, rng: &mut Rng) {
        assert!(set.iter().eq(self.iter()));
        for (rank, scored) in self.iter().enumerate() {
            assert_eq!(set.rank(scored.member), Some((rank, scored.score)));
            assert_eq!(set.count_below(scored.score, |name| name < scored.member), rank);
            assert_eq!(set.get(rank), scored);
        }
        let ranks = some_ranks(set.len(), set.len(), rng);
        let expected = self.iter().take(ranks.end).skip(ranks.start).rev();
        assert!(set.range(ranks, Down).eq(expected));
        let score = f64::from(rng.i32(-1..50));
        let at_most = self.iter().filter(|scored| scored.score <= score).count();
        assert_eq!(set.count_below(score, |_| true), at_most);
        assert_eq!(set.score(b"absent"), None);
    }
}

fn some_ranks(len: usize, longest: usize, rng: &mut Rng) -> Range<usize> {
    let start = [0, rng.usize(..=len), len.saturating_sub(3)][rng.usize(..3)];
    Up.part(start..len, 0..rng.usize(..=longest))
}

/// A few are longer than a leaf, or nearly fill one.
fn some_member(members: usize, rng: &mut Rng) -> Vec<u8> {
    match rng.usize(..members) {
        0 => Vec::new(),
        number @ 100.. if number % 50 == 0 => format!("{number:x>0$}", number / 2 + 300).into(),
        number => format!("m{number}").into(),
    }
}

fn hasher() -> KeyHasher {
    KeyHasher::new([1, 2, 3, 4])
}

fn tree_of(members: Range<u32>) -> Tree {
    let mut tree = Tree::from_sorted([].into_iter(), hasher());
    members.for_each(|number| tree.upsert(&number.to_be_bytes(), |_| Some(number.into())));
    tree
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn a_set_follows_the_model_and_its_copies_stay_as_they_were(
        seed: u64,
        members in prop::sample::select(&[20usize, 200, 1500][..]),
        scores in prop::sample::select(&[1i32, 4, 100_000][..]),
        drift in -1..=1,
    ) {
        with_test_keyspace(&Settings::default(), |db| {
            let (mut rng, mut model) = (Rng::with_seed(seed), Model::default());
            let mut set = SortedSetMut::open(db, b"key", Event::ZAdd).unwrap();
            let mut copies = Vec::new();
            for step in 0..2400 {
                let (member, is_growing) = (some_member(members, &mut rng), step % 1600 < 1200);
                match rng.u8(..10) {
                    0 | 2..5 if !is_growing => {
                        let ranks = some_ranks(model.0.len(), 10, &mut rng);
                        model.0.drain(ranks.clone());
                        set.remove_ranks(ranks);
                    }
                    1 => assert_eq!(set.remove(&member), model.remove(&member).is_some()),
                    _ => {
                        let score = f64::from(rng.i32(..).rem_euclid(scores) + drift * step);
                        set.upsert(&member, |old| {
                            assert_eq!(old, model.remove(&member));
                            Some(score)
                        });
                        model.insert(score, &member);
                    }
                }
                if step % 300 == 299 {
                    model.check(set.view(), &mut rng);
                    if let SortedSet::Large(tree) = set.view() {
                        copies.push((tree.clone(), model.clone()));
                    }
                }
            }
            for (tree, model) in copies {
                model.check(SortedSet::Large(&tree), &mut rng);
            }
        });
    }

    #[test]
    fn a_scan_sees_every_member_that_stays_while_others_come_and_go(seed: u64, count in 1..40usize) {
        let (mut rng, mut tree) = (Rng::with_seed(seed), tree_of(0..300));
        let (mut unseen, mut cursor): (std::collections::HashSet<_>, _) =
            ((0..100u32).map(|number| number.to_be_bytes().to_vec()).collect(), 0);
        loop {
            cursor = tree.scan(cursor, count, |scored| _ = unseen.remove(scored.member));
            if cursor == 0 {
                break;
            }
            for _ in 0..count {
                tree.upsert(&rng.u32(..900).to_be_bytes(), |_| Some(rng.f64()));
                tree.remove(&rng.u32(100..900).to_be_bytes());
            }
        }
        prop_assert!(unseen.is_empty());
    }
}

#[test]
fn members_that_arrive_in_order_fill_their_leaves() {
    use crate::store::Object;
    let tree = tree_of(0..2000);
    let built = Tree::from_sorted(SortedSet::Large(&tree).iter(), hasher());
    assert_eq!(tree.allocations(), built.allocations());
}

#[test]
fn names_are_bisected_whether_or_not_the_scores_are_equal() {
    let mut tree = tree_of(0..500);
    for equalized in [0, 500u32] {
        (0..equalized).for_each(|number| tree.upsert(&number.to_be_bytes(), |_| Some(250.0)));
        for number in 0..=500u32 {
            let below =
                SortedSet::Large(&tree).count_names_below(|name| name < &number.to_be_bytes()[..]);
            assert_eq!(below, number as usize);
        }
    }
}
