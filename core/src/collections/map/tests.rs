use std::collections::{BTreeMap, HashMap};

use proptest::prelude::*;

use super::*;

fn new_map() -> Map {
    Map::with_capacity(KeyHasher::new([1, 2, 3, 4]), 0)
}

fn key(number: u32) -> Vec<u8> {
    let padding = if number % 97 == 1 { 300 } else { 0 };
    format!("{number:0padding$}").into_bytes()
}

fn assert_holds(map: &Map, model: &BTreeMap<Vec<u8>, Vec<u8>>) {
    let mut pairs: Vec<_> = map.iter().collect();
    pairs.sort_unstable();
    assert!(pairs.into_iter().eq(model.iter().map(|(key, value)| (&key[..], &value[..]))));
    assert_eq!(map.len(), model.len());
    assert!(model.iter().all(|(key, value)| map.get(key) == Some(value)));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(5))]

    #[test]
    fn matches_a_model_and_leaves_its_clones_alone(
        steps in prop::collection::vec(
            (0..4, 0..3000u32, 0..3000u32, prop_oneof![0..3usize, 246..256usize]),
            1..10,
        ),
    ) {
        let (mut map, mut model) = (new_map(), BTreeMap::new());
        let mut rng = fastrand::Rng::with_seed(1);
        for (action, first, count, value_len) in steps {
            let frozen = (map.clone(), model.clone());
            for key in (first..first + count).map(key) {
                let value = vec![first as u8; value_len];
                match action {
                    0 => prop_assert_eq!(map.remove(&key), model.remove(&key).is_some()),
                    1 => {
                        let taken = map.take_random(&mut rng, |(key, _)| model.remove(key));
                        prop_assert!(taken.map_or(model.is_empty(), |value| value.is_some()));
                    }
                    _ => prop_assert_eq!(map.insert(&key, &value), model.insert(key, value).is_none()),
                }
            }
            assert_holds(&map, &model);
            assert_holds(&frozen.0, &frozen.1);
        }
    }
}

#[test]
fn a_scan_sees_each_lasting_key_once_while_the_map_grows_and_shrinks() {
    let mut map = new_map();
    (0..500).for_each(|number| _ = map.insert(&key(number), b"lasting"));
    let (mut seen, mut cursor) = (Vec::new(), 0);
    for round in 0.. {
        cursor = map.scan(cursor, 300, |(key, value)| {
            seen.extend((value == b"lasting").then(|| key.to_vec()));
        });
        if cursor == 0 {
            break;
        }
        assert!(cursor < 1 << 53);
        for key in (1000..9000).map(key) {
            assert!(if round % 2 == 0 { map.insert(&key, b"") } else { map.remove(&key) });
        }
    }
    let mut lasting: Vec<_> = (0..500).map(key).collect();
    lasting.sort();
    seen.sort();
    assert_eq!(seen, lasting);
}

#[test]
fn entries_of_full_and_of_sparse_chunks_are_drawn_equally_often() {
    let mut map = new_map();
    (0..3000).for_each(|number| _ = map.insert(&key(number), b""));
    let doomed: Vec<_> = map.chunks[0].pairs().skip(200).map(|(key, _)| key.to_vec()).collect();
    doomed.iter().for_each(|key| assert!(map.remove(key)));
    let (mut rng, mut draws) = (fastrand::Rng::with_seed(1), HashMap::new());
    for _ in 0..map.len() * 100 {
        *draws.entry(map.random(&mut rng).unwrap().0).or_insert(0) += 1;
    }
    assert_eq!((map.chunks.segments().len(), draws.len()), (2, map.len()));
    assert!(draws.values().all(|count| (55..150).contains(count)));
}

#[test]
fn an_emptied_map_is_one_chunk_again() {
    let mut map = Map::with_capacity(KeyHasher::new([1, 2, 3, 4]), 20_000);
    assert_eq!(map.chunks.segments().len(), 16);
    (0..20_000).for_each(|number| assert!(map.insert(&key(number), b"")));
    (0..20_000).for_each(|number| assert!(map.remove(&key(number))));
    assert_eq!((map.chunks.depth(), map.allocations()), (0, 3));
}
