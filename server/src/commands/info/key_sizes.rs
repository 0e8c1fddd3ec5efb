//! The Keysizes section: for each database and type, how many keys have a size within each power of two.
//!
//! It walks the keys as `KEYS` does, so that writes pay nothing for it. Hence only a call that names it gets it.

use tutti_core::collections::hash::Hash;
use tutti_core::collections::list::List;
use tutti_core::collections::set::Set;
use tutti_core::collections::sorted::SortedSet;
use tutti_core::keyspace::Keyspace;
use tutti_core::store::{Kind, Value};

use super::Report;

type Measure = fn(Value) -> usize;

const MEASURES: [(Kind, &str, Measure); 5] = [
    (Kind::String, "strings_sizes", |value| value.bytes().len()),
    (Kind::List, "lists_items", |value| List::of(Some(value)).len()),
    (Kind::Set, "sets_items", |value| Set::of(Some(value)).len()),
    (Kind::SortedSet, "zsets_items", |value| SortedSet::of(Some(value)).len()),
    (Kind::Hash, "hashes_items", |value| Hash::of(Some(value)).len()),
];

/// Keys by the number of bits in their size.
type Histogram = [usize; usize::BITS as usize];

pub fn section(db: &mut Keyspace, report: &mut Report) {
    report.heading("Keysizes");
    let selected = db.selected();
    for index in db.databases() {
        db.select(index);
        let mut histograms: [Histogram; MEASURES.len()] = [[0; _]; _];
        for value in db.values() {
            if let Some(at) = MEASURES.iter().position(|(kind, ..)| *kind == value.kind()) {
                let size = MEASURES[at].2(value);
                histograms[at][(usize::BITS - size.leading_zeros()) as usize] += 1;
            }
        }
        for ((_, name, _), histogram) in MEASURES.iter().zip(histograms) {
            let filled = histogram.iter().enumerate().filter(|(_, keys)| **keys > 0);
            let bins: Vec<_> =
                filled.map(|(bits, keys)| format!("{}={keys}", least_size(bits))).collect();
            if !bins.is_empty() {
                report.field(format_args!("db{}_distrib_{name}", index.index()), bins.join(","));
            }
        }
    }
    db.select(selected);
}

fn least_size(bits: usize) -> String {
    let Some(power) = bits.checked_sub(1) else { return "0".into() };
    format!("{}{}", 1 << (power % 10), ["", "K", "M", "G", "T", "P", "E"][power / 10])
}
