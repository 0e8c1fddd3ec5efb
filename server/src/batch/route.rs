//! Routing: which lane a command goes to.
//!
//! | Kind | Its keys | Where it runs |
//! |---|---|---|
//! | single | share a shard | that shard's lane |
//! | split | are independent | a piece in the lane of each key |
//! | joint | span shards, or are tied | the joint lane, which runs after the others |
//!
//! Invariant: after a connection's first joint command, all its commands in the batch are joint, so
//! that they take effect in the order in which it sent them.

use std::ops::Range;
use std::sync::Arc;

use tutti_core::command::{Handler, Merge, Meta, Piece, Run};
use tutti_core::keyspace::{DbIndex, Hint, Touch};
use tutti_core::pubsub::Position;
use tutti_core::resp::{Args, Protocol, Request};
use tutti_core::slot::Slot;

use super::Batch;
use super::lane::{Errand, Step, Task};
use super::stitch::{Question, Stitch};
use crate::client::{Client, Session};
use crate::commands::Spec;
use crate::ties::Ties;

/// The most keys of one command that are prefetched: more would push the first out of the cache.
const MAX_HINTS: usize = 64;

/// What routing a request means for its connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Go,
    /// It was taken, and ends the share, because other limits apply to what follows it.
    EndOfShare,
    /// It may block, so nothing may follow it until its outcome is known.
    MayBlock,
    /// The same, and `CLIENT REPLY` drops its reply.
    MayBlockMuted,
    /// It was not placed, and must be routed again in an exclusive step.
    Exclusive,
    /// It was not placed, because of a slow script, a pause or a slow log.
    Held,
    /// The connection closes once its replies are sent.
    Quit,
    /// The connection closes at once, because it has queued too much.
    Overflow,
}

impl Step {
    #[inline(always)]
    pub(super) fn new(task: Task, request: Request, session: &Session) -> Self {
        let Session { db, protocol, touch, .. } = *session;
        Self { request, db, protocol, touch, ..Self::of_nobody(task) }
    }

    #[inline(always)]
    pub(super) fn of_nobody(task: Task) -> Self {
        Self {
            task,
            request: Request::default(),
            db: DbIndex::default(),
            protocol: Protocol::Resp2,
            touch: Touch::No,
            continues: false,
            position: Position::default(),
            hints_end: 0,
        }
    }
}

impl Batch {
    /// Routes a command that works on keys. Without a `blocker` it cannot block.
    #[inline(always)]
    pub fn place(
        &mut self,
        args: &Args,
        request: Request,
        (spec, run): (&Spec, Run),
        blocker: Option<&Arc<Client>>,
        session: &Session,
    ) -> tutti_core::Result<Flow> {
        let step = |task| Step::new(task, request, session);
        match run {
            Run::Keyed(handler)
                if spec.may_block(args)
                    && let Some(client) = blocker =>
            {
                return Ok(self.place_blocking(args, &spec.meta, handler, client, step));
            }
            Run::Keyed(handler) => match spec.only_key {
                Some(index) => {
                    let key = args.bytes(index);
                    self.place_single((key, self.slot_of(key)), request, handler, session)
                }
                None => self.place_keyed(args, &spec.meta, step(Task::Command(handler))),
            },
            Run::EverywhereIf(reaches_further, handler) if !reaches_further(args) => {
                self.place_keyed(args, &spec.meta, step(Task::Command(handler)));
            }
            Run::Everywhere(handler) | Run::EverywhereIf(_, handler) => {
                let lane = self.lane_for_all();
                self.push(lane, step(Task::Command(handler)));
            }
            Run::EachKey(piece, merge) => {
                self.place_each_key(args, &spec.meta, piece, merge, step)?
            }
            Run::EachShard(piece, merge) => {
                self.place_each_shard(merge, step(Task::Piece(piece, 0)))
            }
        }
        Ok(Flow::Go)
    }

    #[inline(always)]
    pub fn place_single(
        &mut self,
        key: (&[u8], Slot),
        request: Request,
        handler: Handler,
        session: &Session,
    ) {
        let lane = self.lane_for_key(key, session.db);
        self.push(lane, Step::new(Task::Command(handler), request, session));
    }

    fn place_keyed(&mut self, args: &Args, meta: &Meta, step: Step) {
        let lane = self.lane_for_keys(args, meta, step.db);
        self.push(lane, step);
    }

    fn place_blocking(
        &mut self,
        args: &Args,
        meta: &Meta,
        handler: Handler,
        client: &Arc<Client>,
        step: impl Fn(Task) -> Step,
    ) -> Flow {
        if self.shard_count() > 1 && !untied_slots(args, meta, &self.rules.ties).is_empty() {
            return Flow::Exclusive;
        }
        let lane = self.lane_for_keys(args, meta, step(Task::Errand(0)).db);
        let task = self.errand(lane, Errand::MayBlock(handler, client.clone()));
        self.push_question(lane, step(task), Question::DidBlock);
        Flow::MayBlock
    }

    fn place_each_key(
        &mut self,
        args: &Args,
        meta: &Meta,
        piece: Piece,
        merge: Merge,
        step: impl Fn(Task) -> Step,
    ) -> tutti_core::Result {
        let indexes = meta.split_keys(args)?;
        // One joint piece makes all of them joint, or other batches' parts could come in between.
        let ties = &self.rules.ties;
        if !ties.shards().is_empty()
            && indexes.clone().any(|index| ties.contains(Slot::of(args.bytes(index))))
        {
            self.follows_joint = true;
        }
        self.plan.push(Stitch::Merge(merge, indexes.len()));
        self.note_whole(self.steps..self.steps + indexes.len());
        for index in indexes {
            let step = step(Task::Piece(piece, index as u32));
            let lane =
                self.lane_for_key((args.bytes(index), self.slot_of(args.bytes(index))), step.db);
            self.push(lane, step);
        }
        Ok(())
    }

    fn place_each_shard(&mut self, merge: Merge, step: Step) {
        let lanes = self.lanes_for_each_shard();
        self.plan.push(Stitch::Merge(merge, lanes.len()));
        lanes.for_each(|lane| self.push(lane, step));
    }

    pub(super) fn lanes_for_each_shard(&mut self) -> Range<usize> {
        if self.follows_joint {
            self.lane_for_all()..self.lanes.len()
        } else {
            0..self.shard_count()
        }
    }

    /// A key's slot, unless nothing depends on it.
    #[inline(always)]
    pub fn slot_of(&self, key: &[u8]) -> Slot {
        if self.goes_by_slots { Slot::of(key) } else { Slot::default() }
    }

    /// Picks the lane for a step on one key, and leaves a hint there.
    #[inline(always)]
    fn lane_for_key(&mut self, (key, slot): (&[u8], Slot), db: DbIndex) -> usize {
        let (lane, place) = if self.shard_count() == 1 {
            (0, 0)
        } else {
            let shard = slot.shard(self.shard_count());
            if self.follows_joint || self.rules.ties.contains(slot) {
                (self.lane_for_slots([slot]), shard)
            } else {
                (shard, 0)
            }
        };
        self.lanes[lane].hints.push(Hint {
            hash: self.server.hasher.hash_in(slot, key),
            db,
            place: place as u32,
        });
        lane
    }

    /// Picks the lane for a step on all of a command's keys, and leaves hints there.
    pub(super) fn lane_for_keys(&mut self, args: &Args, meta: &Meta, db: DbIndex) -> usize {
        let mut keys = std::mem::take(&mut self.keys);
        meta.for_each_key(args, |index, _| keys.push((index, self.slot_of(args.bytes(index)))));
        let lane = self.lane_for_slots(keys.iter().map(|(_, slot)| *slot));
        for &(index, slot) in keys.iter().take(MAX_HINTS) {
            let place = if lane == self.joint_lane() { slot.shard(self.shard_count()) } else { 0 };
            let hint = Hint {
                hash: self.server.hasher.hash_in(slot, args.bytes(index)),
                db,
                place: place as u32,
            };
            self.lanes[lane].hints.push(hint);
        }
        super::recycle(&mut keys);
        self.keys = keys;
        lane
    }

    pub(super) fn lane_for_slots(
        &mut self,
        slots: impl IntoIterator<Item = Slot, IntoIter: Clone>,
    ) -> usize {
        let (slots, count) = (slots.into_iter(), self.shard_count());
        let shards = slots.clone().map(|slot| slot.shard(count));
        // A command whose keys cannot be made out fails without touching any, on whichever shard.
        let first = shards.clone().next().unwrap_or(0);
        let is_tied = slots.clone().any(|slot| self.rules.ties.contains(slot));
        if !self.follows_joint && !is_tied && shards.clone().all(|shard| shard == first) {
            return first;
        }
        if is_tied && !std::mem::replace(&mut self.borrows_ties, true) {
            let rules = self.rules.clone();
            self.borrow(rules.ties.shards().iter().copied());
        }
        self.borrow(shards.chain([first]))
    }

    pub(super) fn lane_for_all(&mut self) -> usize {
        if self.shard_count() == 1 { 0 } else { self.borrow(0..self.shard_count()) }
    }

    /// Lends shards to the joint lane, and returns that lane.
    pub(super) fn borrow(&mut self, shards: impl Iterator<Item = usize>) -> usize {
        self.follows_joint = true;
        self.joint_shards.extend(
            shards.filter(|&shard| !std::mem::replace(&mut self.is_joint_shard[shard], true)),
        );
        self.joint_lane()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, lane: usize, step: Step) {
        let index = self.push_unplanned(lane, step);
        match self.plan.last_mut() {
            Some(Stitch::Copy { lane: last, steps }) if *last == lane => steps.end = index + 1,
            _ => self.plan.push(Stitch::Copy { lane, steps: index..index + 1 }),
        }
    }

    #[inline(always)]
    pub(super) fn push_unplanned(&mut self, number: usize, step: Step) -> u32 {
        let continues = match self.lanes[number].steps.last() {
            Some(last) => last.position.step() >= self.transaction_start,
            None => {
                self.enlist(number);
                false
            }
        };
        let position = Position::new(self.steps, number == self.joint_lane());
        let lane = &mut self.lanes[number];
        lane.steps.push(Step { continues, position, hints_end: lane.hints.len() as u32, ..step });
        self.steps += 1;
        lane.steps.len() as u32 - 1
    }
}

/// The slots that must be tied before a blocking command is posted. Those that are tied stay so for longer.
pub fn untied_slots(args: &Args, meta: &Meta, ties: &Ties) -> Vec<Slot> {
    let mut slots = Vec::new();
    meta.for_each_key(args, |index, _| slots.push(Slot::of(args.bytes(index))));
    let has_several = slots.iter().any(|&slot| slot != slots[0]);
    slots.retain(|&slot| has_several && !ties.renew(slot));
    slots
}
