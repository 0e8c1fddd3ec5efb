//! Lists against a `VecDeque`, through both forms and every kind of chunk.

use std::collections::VecDeque;

use proptest::prelude::*;

use super::*;
use crate::keyspace::with_test_keyspace;
use crate::resp::SHARE_FROM_BYTES;

type Model = VecDeque<Vec<u8>>;

#[derive(Clone, Debug)]
enum Step {
    Push(End, Vec<(u8, usize)>),
    Pop(End, usize),
    Trim(usize, usize),
    Insert(usize, (u8, usize)),
    Set(usize, (u8, usize)),
    RemoveEqual(usize, End, usize),
    Copy,
}

fn step() -> impl Strategy<Value = Step> {
    let end = || prop_oneof![Just(End::Left), Just(End::Right)];
    let len = prop_oneof![
        12 => 0..4usize,
        8 => 126..130usize,
        2 => 1000..5000usize,
        1 => SHARE_FROM_BYTES - 1..=SHARE_FROM_BYTES,
    ];
    let element = (b'0'..b'3', len);
    prop_oneof![
        3 => (end(), prop::collection::vec(element.clone(), 1..3)).prop_map(|(a, b)| Step::Push(a, b)),
        2 => (end(), element.clone(), 1..90usize).prop_map(|(a, b, n)| Step::Push(a, vec![b; n / (1 + b.1 / 200) + 1])),
        3 => (end(), 0..20usize).prop_map(|(a, b)| Step::Pop(a, b)),
        1 => (0..40usize, 0..40usize).prop_map(|(a, b)| Step::Trim(a, b)),
        3 => (0..1000usize, element.clone()).prop_map(|(a, b)| Step::Insert(a, b)),
        3 => (0..1000usize, element).prop_map(|(a, b)| Step::Set(a, b)),
        2 => (0..1000usize, end(), 1..70usize).prop_map(|(a, b, c)| Step::RemoveEqual(a, b, c)),
        1 => Just(Step::Copy),
    ]
}

fn edit<'e>(db: &'e mut Keyspace) -> ListMut<'e> {
    ListMut::open(db, b"list", Event::LSet).unwrap()
}

fn apply(list: &mut ListMut, model: &mut Model, step: Step) {
    let (len, bytes) = (model.len(), |(byte, len)| vec![byte; len]);
    match step {
        Step::Push(end, elements) => {
            let elements: Vec<_> = elements.into_iter().map(bytes).collect();
            let pushed = list.push(end, elements.iter().map(|element| element[..].into()));
            assert_eq!(pushed, len + elements.len());
            for element in elements {
                model.insert(end.outermost(0, model.len()).start, element);
            }
        }
        Step::Pop(end, count) => list.pop(end, count.min(len), |element| {
            assert_eq!(element.bytes, model.remove(end.outermost(1, model.len()).start).unwrap());
        }),
        Step::Trim(left, right) => {
            let kept = if left + right < len { left..len - right } else { 0..0 };
            list.trim(kept.clone());
            *model = model.drain(kept).collect();
        }
        Step::Insert(position, element) if len > 0 => {
            list.insert(position % (len + 1), bytes(element)[..].into());
            model.insert(position % (len + 1), bytes(element));
        }
        Step::Set(position, element) if len > 0 => {
            list.set(position % len, bytes(element)[..].into());
            model[position % len] = bytes(element);
        }
        Step::RemoveEqual(position, end, limit) if len > 0 => {
            let element = model[position % len].clone();
            let equal: Vec<_> = (0..len).filter(|&at| model[at] == element).collect();
            let doomed = &equal[end.outermost(limit.min(equal.len()), equal.len())];
            assert_eq!(list.remove_equal(&element, end, limit), doomed.len());
            doomed.iter().rev().for_each(|&at| _ = model.remove(at));
        }
        _ => {}
    }
}

fn assert_holds(value: Option<Value>, model: &Model) {
    let (list, len) = (List::of(value), model.len());
    assert_eq!((list.len(), value.is_some()), (len, len > 0));
    assert!(list.iter().map(|element| element.bytes).eq(model));
    let part = len / 3..len - len / 4;
    assert!(
        list.range(part.clone()).rev().map(|element| element.bytes).eq(model.range(part).rev())
    );
    assert!(len == 0 || list.get(len * 2 / 3).bytes == model[len * 2 / 3]);
    if let Some(Large { chunks, encoding }) = value.and_then(|value| value.object()) {
        assert!(
            chunks.chunks().all(|chunk| chunk.len() == 1 || chunk.size() <= chunk::CHUNK_BYTES)
        );
        assert!([Encoding::Quicklist, Encoding::listpack_of(chunks)].contains(encoding));
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn a_list_is_a_deque_and_its_copies_stay_as_they_were(
        list_max_listpack_size in prop_oneof![Just(-5), Just(-2), Just(3), Just(128)],
        steps in prop::collection::vec(step(), 1..80),
    ) {
        with_test_keyspace(&Settings { list_max_listpack_size, ..Settings::default() }, |db| {
            let (mut model, mut copied) = (Model::new(), Model::new());
            for step in steps {
                if let (Step::Copy, Some(value)) = (&step, db.peek(b"list")) {
                    let copy = value.duplicate();
                    db.entry(b"copy", Event::CopyTo).attach(copy);
                    copied = model.clone();
                }
                apply(&mut edit(db), &mut model, step);
                assert_holds(db.peek(b"list"), &model);
            }
            assert_holds(db.peek(b"copy"), &copied);
            let built = build(model.iter().map(|element| element[..].into()), db.settings());
            db.store(b"built", Kind::List, built, Event::SortStore);
            assert_holds(db.peek(b"built"), &model);
        });
    }
}

#[test]
fn a_large_element_is_held_by_reference() {
    with_test_keyspace(&Settings::default(), |db| {
        let large = SharedBytes::new(vec![0; SHARE_FROM_BYTES]);
        edit(db).push(End::Left, [(&large).into()].into_iter());
        let held = List::of(db.peek(b"list")).get(0).shared.unwrap();
        assert!(SharedBytes::ptr_eq(held, &large));
    });
}

#[test]
fn removals_join_the_chunks_that_they_thin_out() {
    with_test_keyspace(&Settings::default(), |db| {
        let elements = (0..20_000).map(|at| if at % 100 == 0 { b"kept" } else { b"gone" });
        edit(db).push(End::Right, elements.map(|element| element[..].into()));
        assert_eq!(edit(db).remove_equal(b"gone", End::Left, usize::MAX), 19_800);
        assert_eq!(db.peek(b"list").unwrap().any_object().unwrap().allocations(), 1);
    });
}
