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

use std::sync::Arc;

use tutti_core::command::{Flag, Handler, Merge, Meta, Piece, Run};
use tutti_core::keyspace::{DbIndex, Hint, Touch, Waiter};
use tutti_core::resp::{Args, Protocol, Request, Requests};
use tutti_core::slot::Slot;

use super::Batch;
use super::lane::{Errand, Step, Task};
use super::stitch::{Question, Recipient, Stitch};
use crate::client::{Client, Session};
use crate::commands::Spec;
use crate::ties::Ties;

/// The most keys of one command that are prefetched: more would push the first out of the cache.
const MAX_HINTS: usize = 64;

/// What routing a command means for its connection.
pub enum Placement {
    Placed,
    /// It may block, so nothing may follow it until its outcome is known.
    MayBlock,
    /// It was not placed, because its slots must be tied first.
    NeedsTies,
}

impl Step {
    #[inline(always)]
    fn new(task: Task, request: Request, session: &Session) -> Self {
        Self {
            task,
            request,
            db: session.db,
            protocol: session.protocol,
            touch: session.touch,
            hints_end: 0,
        }
    }

    fn of_nobody(task: Task) -> Self {
        let (request, db) = (Request::default(), DbIndex::default());
        Self { task, request, db, protocol: Protocol::Resp2, touch: Touch::No, hints_end: 0 }
    }
}

impl Batch {
    /// Starts routing another connection's commands.
    pub fn begin(&mut self, recipient: Recipient) {
        self.plan.push(Stitch::For(recipient));
        self.follows_joint = false;
    }

    /// Routes a command that works on keys. `requests` is the batch's arena, taken out meanwhile.
    #[inline(always)]
    pub fn place(
        &mut self,
        requests: &Requests,
        request: Request,
        (spec, run): (&Spec, Run),
        (client, session): (&Arc<Client>, &Session),
    ) -> tutti_core::Result<Placement> {
        let args = requests.args(request);
        let step = |task| Step::new(task, request, session);
        match run {
            Run::Keyed(handler) if spec.has(Flag::Blocking) => {
                return Ok(self.place_blocking(&args, &spec.meta, handler, client, step));
            }
            Run::Keyed(handler) => match spec.only_key {
                Some(index) => {
                    let lane = self.lane_for_key(args.bytes(index), session.db);
                    self.push(lane, step(Task::Command(handler)));
                }
                None => self.place_keyed(&args, &spec.meta, step(Task::Command(handler))),
            },
            Run::EverywhereIf(reaches_further, handler) if !reaches_further(&args) => {
                self.place_keyed(&args, &spec.meta, step(Task::Command(handler)));
            }
            Run::Everywhere(handler) | Run::EverywhereIf(_, handler) => {
                let lane = self.lane_for_all();
                self.push(lane, step(Task::Command(handler)));
            }
            Run::EachKey(piece, merge) => {
                self.place_each_key(&args, &spec.meta, piece, merge, step)?
            }
            Run::EachShard(piece, merge) => {
                self.place_each_shard(merge, step(Task::Piece(piece, 0)))
            }
        }
        Ok(Placement::Placed)
    }

    /// Takes a blocked client off its queues, unless it is served first.
    pub fn place_unblock(&mut self, recipient: Recipient, waiter: Arc<Waiter>) {
        self.begin(recipient);
        let args = waiter.args();
        let lane =
            self.lane_for_slots(waiter.wait.keys.clone().map(|index| Slot::of(args.bytes(index))));
        self.push_errand(lane, Errand::Unblock(waiter), Question::WasUnblocked, Step::of_nobody);
    }

    pub fn place_sweep(&mut self, shard: usize) {
        let rules = self.rules.clone();
        // A stream that lapses wakes its readers.
        let (lane, place) = if rules.ties.shards().contains(&shard) {
            (self.borrow(rules.ties.shards().iter().copied()), shard)
        } else {
            (shard, 0)
        };
        self.push_errand(lane, Errand::Sweep(place), Question::IsSweepBehind, Step::of_nobody);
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
    ) -> Placement {
        if !meta.may_block(args) {
            self.place_keyed(args, meta, step(Task::Command(handler)));
            return Placement::Placed;
        }
        if self.shard_count() > 1 && !untied_slots(args, meta, &self.rules.ties).is_empty() {
            return Placement::NeedsTies;
        }
        let lane = self.lane_for_keys(args, meta, step(Task::Errand(0)).db);
        self.push_errand(lane, Errand::MayBlock(handler, client.clone()), Question::DidBlock, step);
        Placement::MayBlock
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
        for index in indexes {
            let step = step(Task::Piece(piece, index as u32));
            let lane = self.lane_for_key(args.bytes(index), step.db);
            self.push(lane, step);
        }
        Ok(())
    }

    fn place_each_shard(&mut self, merge: Merge, step: Step) {
        let lanes = if self.follows_joint {
            self.lane_for_all()..self.lanes.len()
        } else {
            0..self.shard_count()
        };
        self.plan.push(Stitch::Merge(merge, lanes.len()));
        lanes.for_each(|lane| self.push(lane, step));
    }

    /// Picks the lane for a step on one key, and leaves a hint there.
    #[inline(always)]
    fn lane_for_key(&mut self, key: &[u8], db: DbIndex) -> usize {
        let (lane, place) = if self.shard_count() == 1 {
            (0, 0)
        } else {
            let slot = Slot::of(key);
            let shard = slot.shard(self.shard_count());
            if self.follows_joint || self.rules.ties.contains(slot) {
                (self.lane_for_slots([slot]), shard)
            } else {
                (shard, 0)
            }
        };
        self.lanes[lane].hints.push(Hint { hash: self.hasher.hash(key), db, place: place as u32 });
        lane
    }

    /// Picks the lane for a step on all of a command's keys, and leaves hints there.
    fn lane_for_keys(&mut self, args: &Args, meta: &Meta, db: DbIndex) -> usize {
        let mut keys = std::mem::take(&mut self.keys);
        let is_sharded = self.shard_count() > 1;
        meta.for_each_key(args, |index, _| {
            keys.push((
                index,
                if is_sharded { Slot::of(args.bytes(index)) } else { Slot::default() },
            ))
        });
        let lane = self.lane_for_slots(keys.iter().map(|(_, slot)| *slot));
        for &(index, slot) in keys.iter().take(MAX_HINTS) {
            let place = if lane == self.joint_lane() { slot.shard(self.shard_count()) } else { 0 };
            let hint = Hint { hash: self.hasher.hash(args.bytes(index)), db, place: place as u32 };
            self.lanes[lane].hints.push(hint);
        }
        super::recycle(&mut keys);
        self.keys = keys;
        lane
    }

    fn lane_for_slots(&mut self, slots: impl IntoIterator<Item = Slot, IntoIter: Clone>) -> usize {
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

    fn lane_for_all(&mut self) -> usize {
        if self.shard_count() == 1 { 0 } else { self.borrow(0..self.shard_count()) }
    }

    /// Lends shards to the joint lane, and returns that lane.
    fn borrow(&mut self, shards: impl Iterator<Item = usize>) -> usize {
        self.follows_joint = true;
        self.joint_shards.extend(
            shards.filter(|&shard| !std::mem::replace(&mut self.is_joint_shard[shard], true)),
        );
        self.joint_lane()
    }

    fn push_errand(
        &mut self,
        lane: usize,
        errand: Errand,
        question: Question,
        step: impl Fn(Task) -> Step,
    ) {
        let errands = &mut self.lanes[lane].errands;
        errands.push(errand);
        let step = step(Task::Errand(errands.len() as u32 - 1));
        let index = self.push_unplanned(lane, step);
        self.plan.push(Stitch::Errand { lane, step: index, question });
    }

    #[inline(always)]
    fn push(&mut self, lane: usize, step: Step) {
        let index = self.push_unplanned(lane, step);
        match self.plan.last_mut() {
            Some(Stitch::Copy { lane: last, steps }) if *last == lane => steps.end += 1,
            _ => self.plan.push(Stitch::Copy { lane, steps: index..index + 1 }),
        }
    }

    #[inline(always)]
    fn push_unplanned(&mut self, number: usize, step: Step) -> u32 {
        if self.lanes[number].steps.is_empty() && number != self.joint_lane() {
            self.parts.push(number);
        }
        let lane = &mut self.lanes[number];
        lane.steps.push(Step { hints_end: lane.hints.len() as u32, ..step });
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
