//! A batch: the commands that a worker read in one turn, from routing to replies.
//!
//! It has a lane of steps for each shard and one for the joint part. A plan says how the lanes'
//! outputs are stitched back into each connection's order. Batches are reused, so in a steady
//! state none of this allocates.

mod lane;
mod route;
mod stitch;

use std::sync::Arc;

use lane::Lane;
pub use route::{Placement, untied_slots};
use stitch::Stitch;
pub use stitch::{Outcome, Recipient, Replies};
use tutti_core::Millis;
use tutti_core::keyspace::{Keyspace, Shard};
use tutti_core::resp::{Reply, Requests};
use tutti_core::slot::Slot;
use tutti_core::store::KeyHasher;

use crate::engine;
use crate::rules::Rules;
use crate::server::{Message, Reclaimer};

/// The most memory that one of a batch's buffers keeps for the next turn.
const KEEP_BYTES: usize = 512 * 1024;

pub struct Batch {
    pub rules: Arc<Rules>,
    pub requests: Requests,
    /// The replies that the worker gave while routing.
    pub local: Reply,
    hasher: KeyHasher,
    reclaimer: Reclaimer,
    /// One for each shard, and then the joint one.
    lanes: Box<[Lane]>,
    parts: Vec<usize>,
    joint_shards: Vec<usize>,
    /// By shard.
    is_joint_shard: Box<[bool]>,
    borrows_ties: bool,
    /// Scratch space for the keys of one command, by index.
    keys: Vec<(usize, Slot)>,
    plan: Vec<Stitch>,
    steps: usize,
    /// Whether the connection that is being routed has a joint command here, which the rest must follow.
    follows_joint: bool,
}

impl Batch {
    pub fn new(rules: Arc<Rules>, hasher: KeyHasher, reclaimer: Reclaimer) -> Self {
        let shards = rules.config.shards;
        Self {
            rules,
            requests: Requests::default(),
            local: Reply::default(),
            hasher,
            reclaimer,
            lanes: (0..=shards).map(|_| Lane::default()).collect(),
            parts: Vec::new(),
            joint_shards: Vec::new(),
            is_joint_shard: vec![false; shards].into(),
            borrows_ties: false,
            keys: Vec::new(),
            plan: Vec::new(),
            steps: 0,
            follows_joint: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.plan.is_empty()
    }

    pub fn steps(&self) -> usize {
        self.steps
    }

    pub fn clear(&mut self) {
        let joint = self.joint_lane();
        for lane in self.parts.drain(..).chain([joint]) {
            self.lanes[lane].clear();
        }
        self.joint_shards.drain(..).for_each(|shard| self.is_joint_shard[shard] = false);
        self.requests.clear(KEEP_BYTES);
        self.local.rope.clear(KEEP_BYTES);
        recycle(&mut self.plan);
        (self.steps, self.borrows_ties) = (0, false);
    }

    fn shard_count(&self) -> usize {
        self.is_joint_shard.len()
    }

    fn joint_lane(&self) -> usize {
        self.shard_count()
    }

    fn run(&self, lane: usize, shards: &mut [Option<Box<Shard>>], now: Millis) {
        let mut db = Keyspace::new(shards, &self.rules.settings, now);
        self.lanes[lane].run(&mut db, &self.requests);
        db.shards_mut().for_each(|shard| self.reclaimer.take_from(shard));
    }
}

impl engine::Batch for Batch {
    type Shard = Box<Shard>;
    type Message = Message;

    fn parts(&self) -> &[usize] {
        &self.parts
    }

    fn joint_shards(&self) -> &[usize] {
        &self.joint_shards
    }

    fn weight(&self, shard: Option<usize>) -> usize {
        self.lanes[shard.unwrap_or(self.joint_lane())].weight()
    }

    fn run_part(&self, number: usize, shard: &mut Option<Self::Shard>, now: Millis) {
        self.run(number, std::slice::from_mut(shard), now);
    }

    fn run_joint(&self, shards: &mut [Option<Self::Shard>], now: Millis) {
        self.run(self.joint_lane(), shards, now);
    }

    fn take_messages(&mut self) -> Vec<(usize, Message)> {
        let mut messages = Vec::new();
        for lane in self.parts.iter().copied().chain([self.joint_lane()]) {
            messages.extend(self.lanes[lane].output().served.drain(..).map(Message::served));
        }
        messages
    }
}

fn recycle<T>(list: &mut Vec<T>) {
    list.clear();
    list.shrink_to(KEEP_BYTES / size_of::<T>());
}
