//! Changing a set, and moving it to a larger form when the configured limits say so.

use std::ops::Range;

use fastrand::Rng;

use super::{LargeSet, Member, Set, ints};
use crate::Result;
use crate::collections::map::{self, Map};
use crate::collections::{counted, packed, selector};
use crate::event::Event;
use crate::keyspace::{Entry, Keyspace, Ttl};
use crate::number::parse_int;
use crate::settings::Settings;
use crate::store::{Content, KeyHasher, Kind};

/// Whether so many members, the longest of them so long, may be listed.
pub(super) fn fits_list(len: usize, longest: usize, settings: &Settings) -> bool {
    len <= settings.set_max_listpack_entries.min(counted::MAX_LEN)
        && longest <= settings.set_max_listpack_value
}

pub(super) fn longest<'m>(members: impl Iterator<Item = Member<'m>>) -> usize {
    members.map(|member| member.with_bytes(<[u8]>::len)).max().unwrap_or(0)
}

pub(super) fn list_of<'m>(members: impl Iterator<Item = Member<'m>>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    bytes.resize(counted::HEADER_BYTES, 0);
    let len =
        members.map(|member| member.with_bytes(|text| packed::push(&mut bytes, text))).count();
    counted::set_len(&mut bytes, len);
    bytes
}

/// A map of `members`, with room for `len`.
pub(super) fn map_of<'m>(
    members: impl Iterator<Item = Member<'m>>,
    len: usize,
    hasher: &KeyHasher,
) -> Map {
    let mut map = Map::with_capacity(hasher.clone(), len);
    members.for_each(|member| _ = member.with_bytes(|text| map.insert(text, &[])));
    map
}

/// A set that is held for writing. A missing key is an empty one.
pub struct SetMut<'a> {
    entry: Entry<'a>,
    settings: &'a Settings,
}

impl<'a> SetMut<'a> {
    #[inline(always)]
    pub fn open(db: &'a mut Keyspace, key: &'a [u8], event: Event) -> Result<Self> {
        let settings = db.settings();
        Ok(Self { entry: db.edit(key, Kind::Set, event)?, settings })
    }

    #[inline]
    pub fn view(&self) -> Set<'_> {
        Set::of(self.entry.value())
    }

    /// Adds members, and returns how many were new.
    #[inline]
    pub fn insert<'m>(
        &mut self,
        members: impl ExactSizeIterator<Item = &'m [u8]> + Clone,
    ) -> usize {
        let count = members.len();
        if count > 1 {
            self.prepare_for(count, members.clone().next().and_then(parse_int).is_some());
        }
        self.each(members, Self::insert_packed, |map, member| map.insert(member, &[]))
    }

    /// Removes members, and returns how many there were.
    #[inline]
    pub fn remove<'m>(
        &mut self,
        members: impl ExactSizeIterator<Item = &'m [u8]> + Clone,
    ) -> usize {
        self.each(members, |set, member| Some(set.remove_packed(member)), Map::remove)
    }

    /// Removes `count` random members, or all if there are no more, and shows each to `visit`.
    pub fn pop(&mut self, count: usize, mut visit: impl FnMut(Member)) {
        let (mut rng, set) = (self.entry.rng().fork(), self.view());
        if count == 0 || set.is_empty() {
            return;
        }
        if count >= set.len() {
            set.iter().for_each(visit);
            self.entry.remove();
            self.entry.also(Event::Del);
        } else if let Some(LargeSet(map)) = self.entry.object_mut() {
            for _ in 0..count {
                map.take_random(&mut rng, |(member, _)| visit(Member::Text(member)));
            }
        } else if count == 1 {
            self.pop_one_packed(&mut rng, visit);
        } else {
            self.pop_many_packed(count, &mut rng, visit);
        }
    }

    /// Applies a change to each member, and counts those that it had an effect on. `packed`
    /// returns nothing once the set is large.
    #[inline(always)]
    fn each<'m>(
        &mut self,
        mut members: impl ExactSizeIterator<Item = &'m [u8]> + Clone,
        packed: impl Fn(&mut Self, &[u8]) -> Option<bool>,
        large: impl Fn(&mut Map, &[u8]) -> bool,
    ) -> usize {
        let mut changed = 0;
        while let Some(member) = members.clone().next() {
            if let Some(LargeSet(map)) = self.entry.object_mut() {
                for (member, ahead) in map::with_lookahead(members) {
                    map.prefetch(ahead);
                    changed += usize::from(large(map, member));
                }
                break;
            }
            if let Some(had_effect) = packed(self, member) {
                changed += usize::from(had_effect);
                members.next();
            }
        }
        if changed == 0 {
            self.entry.unchanged();
        }
        changed
    }

    /// Like Redis, takes the form that `count` members need before looking at which are new.
    fn prepare_for(&mut self, count: usize, starts_with_int: bool) {
        let fits_ints = count <= self.settings.set_max_intset_entries;
        let fits = match self.view() {
            Set::Listed([]) if starts_with_int && fits_ints => true,
            Set::Listed(_) => fits_list(count, 0, self.settings),
            Set::Ints(_) => fits_ints,
            Set::Large(_) => true,
        };
        if !fits {
            self.enlarge();
        }
    }

    /// Tells whether the member is new. If it does not fit, the set takes another form instead.
    #[inline]
    fn insert_packed(&mut self, member: &[u8]) -> Option<bool> {
        let (set, settings) = (self.view(), self.settings);
        let ints = match set {
            Set::Ints(ints) => Some(ints),
            Set::Listed([]) if settings.set_max_intset_entries > 0 => Some(ints::Ints::EMPTY),
            _ => None,
        };
        if let Some(ints) = ints
            && let Some(number) = parse_int(member)
        {
            let Err(rank) = ints.search(number) else { return Some(false) };
            if ints.len() < settings.set_max_intset_entries {
                ints::insert(&mut self.entry, rank, number);
                return Some(true);
            }
        } else if set.contains(member) {
            return Some(false);
        } else if fits_list(set.len() + 1, member.len(), settings) {
            if let Set::Listed(_) = set {
                counted::append(&mut self.entry, 1, [member].into_iter());
                return Some(true);
            }
            if fits_list(0, longest(set.iter()), settings) {
                let listed = list_of(set.iter());
                self.entry.put(listed, Ttl::Keep);
                return None;
            }
        }
        self.enlarge();
        None
    }

    #[inline]
    fn remove_packed(&mut self, member: &[u8]) -> bool {
        self.view().span_of(Member::Text(member)).map(|span| self.cut(span)).is_some()
    }

    fn pop_one_packed(&mut self, rng: &mut Rng, visit: impl FnOnce(Member)) {
        let set = self.view();
        let rank = rng.usize(..set.len());
        let (span, member) = match set {
            Set::Ints(ints) => (ints.span(rank), Member::Int(ints.get(rank))),
            _ => {
                let found = packed::spans(counted::body(self.entry.bytes())).nth(rank);
                found.map(|(span, text)| (span, Member::Text(text))).expect("the count is right")
            }
        };
        visit(member);
        self.cut(span);
    }

    fn pop_many_packed(&mut self, count: usize, rng: &mut Rng, mut visit: impl FnMut(Member)) {
        let set = self.view();
        let mut is_chosen = selector(count, set.len(), rng);
        let kept = set.iter().filter(|&member| {
            let is_popped = is_chosen();
            if is_popped {
                visit(member);
            }
            !is_popped
        });
        let bytes = match set {
            Set::Ints(_) => ints::pack(&kept.filter_map(Member::to_int).collect::<Vec<_>>()),
            _ => list_of(kept),
        };
        self.entry.put(bytes, Ttl::Keep);
    }

    #[inline]
    fn cut(&mut self, span: Range<usize>) {
        match self.view() {
            Set::Ints(_) => _ = counted::cut(&mut self.entry, span),
            _ => counted::remove(&mut self.entry, span),
        }
    }

    #[cold]
    fn enlarge(&mut self) {
        let map = map_of(self.view().iter(), self.view().len(), self.entry.hasher());
        self.entry.put(Content::object(LargeSet(map)), Ttl::Keep);
    }
}
