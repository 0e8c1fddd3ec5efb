//! Effects: the commands that make another server's data equal to ours, in the log or on a replica.
//!
//! A command that changed something is its own effect, unless its handler reports others in its place. It
//! must wherever running it again could give another result: for a relative deadline, a random choice, a
//! generated id. Lapsed keys and fields are deleted by effects of their own, so whoever applies effects lets
//! nothing lapse.
//!
//! Invariant: while nobody wants effects, none are made.

use std::ops::Range;

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::{Entry, Keyspace};
use crate::collections::stream::Id;
use crate::pubsub::{Notices, Position};
use crate::replication::Stretch;
use crate::resp::{Args, Reply, Rope, SharedBytes};
use crate::settings::Settings;
use crate::store::Value;

/// The most items in one effect of a series. It is even, so that pairs stay together.
const PIECE_ITEMS: usize = 1024;

/// One word of an effect.
#[derive(Clone, Copy)]
pub enum Word<'a> {
    Bytes(&'a [u8]),
    Shared(&'a SharedBytes),
    Int(i64),
    Float(f64),
    Id(Id),
}

impl<'a> Word<'a> {
    /// An argument, by reference if it is large.
    #[inline]
    pub fn of_arg(args: &Args<'a>, index: usize) -> Self {
        args.shared(index).map_or_else(|| Self::Bytes(args.bytes(index)), Self::Shared)
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Word<'a> {
    #[inline]
    fn from(bytes: &'a T) -> Self {
        Self::Bytes(bytes.as_ref())
    }
}

impl From<i64> for Word<'_> {
    #[inline]
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<Id> for Word<'_> {
    #[inline]
    fn from(id: Id) -> Self {
        Self::Id(id)
    }
}

/// Copies of the members that a command removes, kept until it can report them.
#[derive(Default)]
pub struct Removed {
    bytes: SmallVec<[u8; 512]>,
    ends: SmallVec<[usize; 16]>,
}

impl Removed {
    pub fn push(&mut self, member: &[u8]) {
        self.bytes.extend_from_slice(member);
        self.ends.push(self.bytes.len());
    }

    pub fn words(&self) -> impl Iterator<Item = Word<'_>> {
        let spans =
            self.ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end)..end));
        spans.map(|span| Word::Bytes(&self.bytes[span]))
    }
}

/// An array of [`Word`]s, from text, bytes and integers.
#[macro_export]
macro_rules! effect {
    ($($word:expr),+ $(,)?) => { [$($crate::keyspace::Word::from($word)),+] };
}

#[derive(Clone, Copy, Debug)]
struct Effect {
    position: Position,
    /// None for a message.
    db: Option<u32>,
    targets: Targets,
    /// The mark at which it ends.
    end: usize,
}

/// The effects of one lane's steps, in the order of their positions.
#[derive(Debug, Default)]
pub struct Effects {
    are_wanted: bool,
    renamed: &'static [(&'static [u8], &'static str)],
    /// Whether the running command changed anything.
    pub(super) has_change: bool,
    /// Whether it reported effects in its own place.
    is_replaced: bool,
    /// Those that a script keeps its effects from.
    left_out: Targets,
    has_message: bool,
    encoded: Reply,
    list: Vec<Effect>,
}

bitflags::bitflags! {
    /// Who takes an effect. The first two bits are those of `redis.set_repl`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Targets: u8 {
        const LOG = 1;
        const REPLICAS = 1 << 1;
        const COPIES = Self::LOG.bits() | Self::REPLICAS.bits();
        /// The other nodes. They take messages one by one, outside any transaction.
        const CLUSTER = 1 << 2;
    }
}

/// Takes the effects of the running command.
pub struct Reporter<'a> {
    notices: &'a mut Notices,
    db: usize,
    targets: Targets,
}

impl<'a> Reporter<'a> {
    #[inline(always)]
    fn new(notices: &'a mut Notices, db: usize) -> Self {
        Self { targets: Targets::COPIES - notices.effects.left_out, notices, db }
    }

    /// Reports an effect, so that the command is not its own.
    #[inline]
    pub fn report<'w>(&mut self, words: impl IntoIterator<Item = Word<'w>, IntoIter: Clone>) {
        self.notices.effects.is_replaced = true;
        self.report_aside(words);
    }

    /// Reports an effect beside which the command may still be its own.
    #[inline]
    pub fn report_aside<'w>(&mut self, words: impl IntoIterator<Item = Word<'w>, IntoIter: Clone>) {
        let (words, Effects { encoded, list, .. }) = (words.into_iter(), &mut self.notices.effects);
        encoded.array(words.clone().count());
        words.for_each(|word| match word {
            Word::Bytes(bytes) => encoded.bulk(bytes),
            Word::Shared(bytes) => encoded.bulk_shared(bytes),
            Word::Int(number) => encoded.bulk_int(number),
            Word::Float(number) => encoded.double(number),
            Word::Id(id) => encoded.bulk(id.text()),
        });
        list.push(Effect {
            position: self.notices.position,
            db: Some(self.db as u32),
            targets: self.targets,
            end: encoded.mark(),
        });
    }

    /// Reports a series of effects of bounded length, each with some of `items` between `head` and `tail`.
    pub fn report_each<'w>(
        &mut self,
        head: &[Word<'w>],
        items: impl Iterator<Item = Word<'w>>,
        tail: &[Word<'w>],
    ) {
        self.notices.effects.is_replaced = true;
        self.report_each_aside(head, items, tail);
    }

    /// Reports a key that had lapsed. No script can keep that from a copy, which has no other way to lose the key.
    pub fn report_lapsed_key(mut self, key: &[u8]) {
        self.targets = Targets::COPIES;
        self.report_aside(effect!["DEL", key]);
    }

    /// The same for fields of a hash.
    pub fn report_lapsed_fields(mut self, key: &[u8], fields: &Removed) {
        self.targets = Targets::COPIES;
        self.report_each_aside(&effect!["HDEL", key], fields.words(), &[]);
    }

    fn report_each_aside<'w>(
        &mut self,
        head: &[Word<'w>],
        items: impl Iterator<Item = Word<'w>>,
        tail: &[Word<'w>],
    ) {
        let (mut items, mut piece) = (items.peekable(), ArrayVec::<_, PIECE_ITEMS>::new());
        while items.peek().is_some() {
            piece.extend(items.by_ref().take(PIECE_ITEMS));
            self.report_aside(head.iter().chain(&piece).chain(tail).copied());
            piece.clear();
        }
    }

    /// Reports a command as it was given.
    #[inline]
    pub fn repeat(&mut self, args: &Args) {
        let renamed = self
            .notices
            .effects
            .renamed
            .iter()
            .find(|(called, _)| called.eq_ignore_ascii_case(args.bytes(0)));
        let name = renamed.map_or(args.bytes(0), |(_, declared)| declared.as_bytes());
        self.report(
            (0..args.len()).map(|at| if at == 0 { name.into() } else { Word::of_arg(args, at) }),
        );
    }
}

impl Notices {
    #[inline(always)]
    pub(super) fn reporter(&mut self, db: usize) -> Option<Reporter<'_>> {
        self.effects.are_wanted.then(|| Reporter::new(self, db))
    }
}

impl Entry<'_> {
    /// None if nobody wants effects.
    #[inline(always)]
    pub fn effects(&mut self) -> Option<Reporter<'_>> {
        self.notices.reporter(self.db)
    }
}

impl Keyspace<'_> {
    /// None if nobody wants effects.
    #[inline(always)]
    pub fn effects(&mut self) -> Option<Reporter<'_>> {
        self.notices.reporter(self.db)
    }

    /// If effects are wanted and the command changed something, lets `report` see what `key` holds now.
    #[inline(always)]
    pub fn report_change(&mut self, key: &[u8], report: impl FnOnce(Reporter, Option<Value>)) {
        if self.notices.effects.are_wanted && self.notices.effects.has_change {
            let store = &super::shard_among(self.shards, key).stores[self.db];
            let value = store.search(key).map(|found| store.value(found));
            report(Reporter::new(&mut self.notices, self.db), value);
        }
    }

    /// Whether its commands are another server's effects, which that server has checked already.
    #[inline]
    pub fn applies_effects(&self) -> bool {
        self.horizon == 0
    }

    /// How long a command may make a string. A stricter limit than the usual one does not bind effects.
    #[inline]
    pub fn max_string_bytes(&self) -> usize {
        let floor = if self.applies_effects() { Settings::default().proto_max_bulk_len } else { 0 };
        self.settings.proto_max_bulk_len.max(floor)
    }

    /// Counts a command that changed what is saved with the keys, such as a library, as its own effect.
    pub fn note_write(&mut self, args: &Args) {
        self.any_shard().changes += 1;
        if let Some(mut effects) = self.effects() {
            effects.repeat(args);
        }
    }

    /// Has other servers publish the channel and the payload of a request too.
    #[inline]
    pub fn report_message(&mut self, command: &str, args: &Args) {
        if self.settings.reports_messages {
            let words = [command.into(), Word::of_arg(args, 1), Word::of_arg(args, 2)];
            Reporter::new(&mut self.notices, self.db).report_aside(words);
            let effect = self.notices.effects.list.last_mut().expect("it was just reported");
            // In a cluster, they reach replicas over the bus.
            effect.targets = if self.settings.is_clustered {
                Targets::CLUSTER
            } else {
                effect.targets - Targets::LOG
            };
            effect.db = None;
            self.notices.effects.has_message = true;
        }
    }

    /// Has the effects that follow reach only the log, only replicas, neither or both.
    #[inline]
    pub fn send_effects_to(&mut self, targets: Targets) {
        self.notices.effects.left_out = Targets::COPIES - targets;
    }

    /// Follows each command that may have written.
    #[inline(always)]
    pub fn end_command(&mut self, args: &Args) {
        if self.notices.effects.are_wanted {
            self.settle_effects(args);
        }
    }

    #[inline(never)]
    fn settle_effects(&mut self, args: &Args) {
        let Effects { has_change, is_replaced, .. } = self.notices.effects;
        if has_change && !is_replaced {
            Reporter::new(&mut self.notices, self.db).repeat(args);
        }
        self.notices.effects.begin_command();
    }
}

impl Effects {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn clear(&mut self, keep_bytes: usize) {
        self.encoded.rope.clear(keep_bytes);
        self.has_message = false;
        self.list.clear();
        self.list.shrink_to(keep_bytes / size_of::<Effect>());
    }

    #[inline]
    pub(super) fn follow(&mut self, settings: &Settings) {
        (self.are_wanted, self.renamed) = (settings.reports_effects, settings.renamed);
        self.begin_command();
    }

    #[inline]
    fn begin_command(&mut self) {
        (self.has_change, self.is_replaced) = (false, false);
    }

    /// Puts the effects of a batch's lanes into the order of history. A record of the log starts in database 0.
    ///
    /// Several effects of one step go inside `MULTI`, and so do those of one of the `wholes`: ascending
    /// ranges of steps that are atomic together.
    pub fn stitch(lanes: &[&Self], wholes: &[Range<usize>], target: Targets) -> Option<Stretch> {
        let whole_of = |position: Position| {
            let step = position.step();
            let whole = wholes.get(wholes.partition_point(|whole| whole.end <= step));
            whole.map_or(step, |whole| whole.start.min(step))
        };
        if target == Targets::CLUSTER && !lanes.iter().any(|lane| lane.has_message) {
            return None;
        }
        let mut all = Vec::with_capacity(lanes.iter().map(|lane| lane.list.len()).sum());
        for lane in lanes {
            let mut start = 0;
            all.extend(lane.list.iter().map(|effect| {
                (effect, &lane.encoded.rope, std::mem::replace(&mut start, effect.end))
            }));
        }
        all.retain(|(effect, ..)| effect.targets.contains(target));
        if all.is_empty() {
            return None;
        }
        if lanes.len() > 1 {
            all.sort_by_key(|(effect, ..)| effect.position);
        }

        let bytes: usize = all.iter().map(|(effect, _, start)| effect.end - start).sum();
        let mut out = Rope::with_capacity(bytes + 32 * wholes.len());
        let first_db = all.iter().find_map(|(effect, ..)| effect.db);
        let mut db = first_db.filter(|_| target != Targets::LOG).unwrap_or(0);
        let is_one_whole = |one: &Effect, next: &Effect| {
            target != Targets::CLUSTER && whole_of(one.position) == whole_of(next.position)
        };
        for whole in all.chunk_by(|one, next| is_one_whole(one.0, next.0)) {
            if whole.len() > 1 {
                out.append_bytes(b"*1\r\n$5\r\nMULTI\r\n");
            }
            for &(effect, rope, start) in whole {
                if let Some(other) = effect.db.filter(|&own| own != db) {
                    db = other;
                    Reply::onto(&mut out, |out| {
                        out.bulks(["SELECT", itoa::Buffer::new().format(db)])
                    });
                }
                out.append(rope, start..effect.end);
            }
            if whole.len() > 1 {
                out.append_bytes(b"*1\r\n$4\r\nEXEC\r\n");
            }
        }
        Some(Stretch { bytes: out, first_db, last_db: first_db.and(Some(db)) })
    }
}
