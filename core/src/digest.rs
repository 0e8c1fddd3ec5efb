//! Digests of data, for `DEBUG DIGEST` to tell whether two servers hold the same.
//!
//! Invariant: a digest depends on what clients can read, and not on the shard count, the hash seed or
//! a value's form. What has lapsed is left out, and so are the times of a stream's deliveries and
//! consumers, which a replica takes from its own clock.

use std::fmt;

use xxhash_rust::xxh3::xxh3_128;

use crate::Millis;
use crate::collections::bloom::Bloom;
use crate::collections::hash::Hash;
use crate::collections::list::List;
use crate::collections::set::Set;
use crate::collections::sorted::SortedSet;
use crate::collections::stream::{Group, Id, Stream};
use crate::keyspace::Keyspace;
use crate::store::{Kind, Value};

/// The default is that of nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest(u128);

/// As wide as Redis's.
impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:040x}", self.0)
    }
}

impl Digest {
    /// Of every database, on the shards that are lent.
    pub fn of_all(db: &mut Keyspace) -> Self {
        let (selected, now) = (db.selected(), db.now());
        let all = Self::unordered(db.databases().map(|index| {
            db.select(index);
            Self::unordered(db.values().filter_map(|value| {
                Some(Self::of_value(value, now)?.and(value.key()).number(index.index() as u64))
            }))
        }));
        db.select(selected);
        all
    }

    /// Of a value and its deadline. None for a hash whose fields have all lapsed.
    pub fn of_value(value: Value, now: Millis) -> Option<Self> {
        let start = Self::of(value.kind().name()).optional(value.deadline());
        Some(match value.kind() {
            Kind::String => start.and(value.bytes()),
            Kind::List => List::of(Some(value)).iter().fold(start, |all, it| all.and(it.bytes)),
            Kind::Set => {
                let members = Set::of(Some(value)).iter();
                start.then(Self::unordered(members.map(|it| it.with_bytes(|it| Self::of(it)))))
            }
            // Only the large form keeps the sign of a zero.
            Kind::SortedSet => SortedSet::of(Some(value))
                .iter()
                .fold(start, |all, it| all.and(it.member).number((it.score + 0.0).to_bits())),
            Kind::Hash => {
                let fields = Hash::of(Some(value)).iter_with_deadlines();
                let mut live = fields.filter(|(_, at)| at.is_none_or(|at| at >= now)).peekable();
                live.peek()?;
                let live = live.map(|((name, value), at)| Self::of(name).and(value).optional(at));
                start.then(Self::unordered(live))
            }
            Kind::Stream => start.stream(value.object()?, now),
            Kind::Bloom => start.bloom(value.object()?),
        })
    }

    fn stream(mut self, stream: &Stream, now: Millis) -> Self {
        let Stream { log, retention, .. } = stream;
        for entry in log.ascending(Id::ZERO) {
            self = self.id(entry.id).number(entry.field_count() as u64);
            entry.for_each_field(|name, value| self = self.and(name).and(value));
        }
        let groups = stream.groups.iter().map(|(name, group)| Self::of(name).group(group));
        let oldest_live = (now - Millis::from(retention.seconds) * 1000).max(0) as u64;
        let producers = stream.producers.iter().flat_map(|producers| producers.iter());
        let tokens = producers.flat_map(|(name, _, tokens)| {
            let live = tokens.filter(move |(id, _)| id.ms >= oldest_live);
            live.map(move |(id, token)| Self::of(name).and(token).id(*id))
        });
        self.id(log.last_id)
            .id(log.max_deleted_id)
            .number(log.entries_added)
            .number(retention.seconds)
            .number(retention.tokens)
            .then(Self::unordered(groups))
            .then(Self::unordered(tokens))
    }

    fn group(self, group: &Group) -> Self {
        let pending = group.pending().iter().map(|(id, delivery)| {
            let owner = delivery.owner.as_ref().map_or_else(Self::default, Self::of);
            owner.id(*id).number(delivery.count)
        });
        self.id(group.last_delivered)
            .optional(group.entries_read)
            .then(Self::unordered(group.consumers().iter().map(|(name, _)| Self::of(name))))
            .then(Self::unordered(pending))
    }

    fn bloom(self, bloom: &Bloom) -> Self {
        let start =
            self.optional(bloom.expansion()).number(bloom.parameters().error_rate.to_bits());
        bloom.layers().iter().fold(start, |all, layer| {
            let all = all.number(layer.probes).number(layer.capacity).number(layer.items);
            layer.pieces().fold(all, Self::and)
        })
    }

    fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(xxh3_128(bytes.as_ref()))
    }

    fn unordered(parts: impl Iterator<Item = Self>) -> Self {
        Self(parts.fold(0, |sum, part| sum.wrapping_add(part.0)))
    }

    fn then(self, next: Self) -> Self {
        Self::of([self.0.to_le_bytes(), next.0.to_le_bytes()].as_flattened())
    }

    fn and(self, bytes: impl AsRef<[u8]>) -> Self {
        self.then(Self::of(bytes))
    }

    fn number(self, number: impl Into<i128>) -> Self {
        self.then(Self(number.into() as u128))
    }

    fn optional(self, number: Option<impl Into<i128>>) -> Self {
        self.number(number.map_or(i128::MAX, Into::into))
    }

    fn id(self, id: Id) -> Self {
        self.number(id.ms).number(id.seq)
    }
}
