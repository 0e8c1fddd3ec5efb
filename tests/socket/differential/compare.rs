//! How much of a reply two correct servers must agree on.

use std::mem::discriminant;

use crate::harness::Value;

#[derive(Clone, Copy)]
pub enum Comparison {
    Exact,
    /// The items of the outermost aggregate, in any order.
    Unordered,
    /// Alternating names and values, with the pairs in any order.
    Pairs,
    /// For replies that depend on time or chance: types, lengths, errors, and negative integers such as a
    /// `TTL` of -1, but not other numbers or the contents of strings.
    Shape,
    /// For `OBJECT ENCODING`: exact, but for a string's, which in Redis tells which command wrote it.
    Encoding,
}

impl Comparison {
    pub fn agree(self, ours: &Value, theirs: &Value) -> bool {
        if discriminant(ours) != discriminant(theirs) {
            return false;
        }
        match (self, ours.as_aggregate().zip(theirs.as_aggregate())) {
            (Self::Unordered, Some(((_, a), (_, b)))) => sorted(a, 1) == sorted(b, 1),
            (Self::Pairs, Some(((_, a), (_, b)))) => sorted(a, 2) == sorted(b, 2),
            (Self::Shape, Some(((_, a), (_, b)))) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.agree(a, b))
            }
            (Self::Shape, None) => match (ours, theirs) {
                (Value::Int(0..), Value::Int(0..))
                | (Value::Bulk(_) | Value::Verbatim(_) | Value::Double(_), _) => true,
                _ => ours == theirs,
            },
            (Self::Encoding, _) => {
                ours == theirs || [ours, theirs].into_iter().all(is_string_encoding)
            }
            _ => ours == theirs,
        }
    }
}

fn is_string_encoding(reply: &Value) -> bool {
    ["int", "embstr", "raw"].map(Value::bulk).contains(reply)
}

fn sorted(items: &[Value], width: usize) -> Vec<&[Value]> {
    let mut groups: Vec<_> = items.chunks(width).collect();
    groups.sort();
    groups
}

#[test]
fn each_comparison_forgives_only_its_own_kind_of_difference() {
    use Comparison::*;
    let array = |ints: [i64; 4]| Value::Array(ints.map(Value::Int).into());
    let verdicts = |other| {
        [Exact, Pairs, Unordered, Shape].map(|how| how.agree(&array([1, 2, 3, 4]), &array(other)))
    };
    assert_eq!(verdicts([1, 2, 3, 4]), [true, true, true, true]);
    assert_eq!(verdicts([3, 4, 1, 2]), [false, true, true, true]);
    assert_eq!(verdicts([2, 1, 3, 4]), [false, false, true, true]);
    assert_eq!(verdicts([1, 2, 3, 5]), [false, false, false, true]);
    assert_eq!(verdicts([1, 2, 3, -1]), [false, false, false, false]);
}
