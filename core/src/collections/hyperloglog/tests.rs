//! Sketches against a plain array of registers, and against bytes that no server wrote.

use proptest::prelude::*;

use super::*;

fn registers_of(sketch: Sketch) -> Box<Registers> {
    let mut registers = Box::new(dense::ZEROS);
    sketch.merge_into(&mut registers).unwrap();
    registers
}

/// Registers that crowd together at both ends, so that their runs split and join.
fn raises() -> impl Strategy<Value = Vec<(usize, u8)>> {
    let index = prop_oneof![0..12usize, 60..70usize, REGISTERS - 12..REGISTERS, 0..REGISTERS];
    let value = prop_oneof![50 => 1..3u8, 10 => 1..=32u8, 1 => 33..=dense::MAX_VALUE];
    prop::collection::vec((index, value), 0..60)
}

fn sketch_of(raises: &[(usize, u8)], max_sparse_bytes: usize) -> SketchMut<Vec<u8>> {
    let mut sketch = SketchMut::create(Vec::new(), max_sparse_bytes);
    let mut model = vec![0; REGISTERS];
    for &(index, value) in raises {
        let changed = sketch.raise(index, value, &mut Cursor::default()).unwrap();
        assert_eq!(changed, value > model[index]);
        model[index] = value.max(model[index]);
    }
    let raised = model.into_iter().enumerate().filter(|&(_, value)| value > 0);
    assert!(dense::raised(&registers_of(sketch.view())).eq(raised));
    sketch
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn a_union_counts_as_if_it_had_every_element(one in raises(), other in raises(), max in 0..200usize) {
        let mut union = registers_of(sketch_of(&one, max).view());
        sketch_of(&other, max).view().merge_into(&mut union).unwrap();
        let whole = sketch_of(&[one, other].concat(), max);
        prop_assert!(union == registers_of(whole.view()));
        prop_assert_eq!(Sketch::Dense(&union).count().unwrap(), whole.view().count().unwrap());
    }

    #[test]
    fn one_pass_leaves_the_bytes_that_separate_edits_do(one in raises(), other in raises()) {
        let union = registers_of(sketch_of(&[&one[..], &other].concat(), 3000).view());
        let mut merged = sketch_of(&one, 3000);
        merged.raise_all(&union).unwrap();
        let in_turn: Vec<_> = one.into_iter().chain(dense::raised(&union)).collect();
        prop_assert_eq!(merged.storage, sketch_of(&in_turn, 3000).storage);
    }

    #[test]
    fn forged_runs_are_corrupt_unless_they_cover_every_register(runs: Vec<u8>, raises in raises()) {
        let mut sketch = SketchMut::open([&EMPTY[..HEADER_BYTES], &runs].concat(), 3000).unwrap();
        let was_valid = sketch.view().count().is_ok();
        for (index, value) in raises {
            prop_assert!(sketch.raise(index, value, &mut Cursor::default()).is_ok() || !was_valid);
        }
        prop_assert_eq!(sketch.make_dense().is_ok(), was_valid);
    }
}

#[test]
fn registers_that_no_hash_could_produce_give_a_count() {
    assert_eq!(Sketch::Dense(&[0xff; _]).count().unwrap(), i64::MAX);
}

#[test]
fn merging_takes_the_higher_of_every_register() {
    let (mut one, mut other, mut rng) = (dense::ZEROS, dense::ZEROS, fastrand::Rng::with_seed(1));
    rng.fill(&mut one);
    rng.fill(&mut other);
    let mut union = one;
    dense::merge(&mut union, &other);
    for index in 0..REGISTERS {
        let higher = dense::get(&one, index).max(dense::get(&other, index));
        assert_eq!(dense::get(&union, index), higher, "register {index}");
    }
}
