//! A shard's queue of work, and the shard itself while nobody runs it.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Batch, Posted};

pub(super) struct Job<B: Batch> {
    pub posted: Arc<Posted<B>>,
    pub is_joint: bool,
    pub weight: usize,
}

pub(super) struct Channel<B: Batch> {
    pub shard: Option<B::Shard>,
    /// By ticket. A gap is a job whose worker has its ticket and is about to put it here.
    jobs: VecDeque<Option<Job<B>>>,
    first_ticket: u64,
}

impl<B: Batch> Channel<B> {
    pub fn new(shard: B::Shard) -> Self {
        Self { shard: Some(shard), jobs: VecDeque::new(), first_ticket: 0 }
    }

    pub fn put(&mut self, ticket: u64, job: Job<B>) {
        super::place(&mut self.jobs, ticket - self.first_ticket, job);
    }

    /// Whether the next job is here, and has a ticket up to `last`.
    pub fn has_work(&self, last: u64) -> bool {
        self.first_ticket <= last && matches!(self.jobs.front(), Some(Some(_)))
    }

    pub fn pop(&mut self, last: u64) -> Option<Job<B>> {
        if !self.has_work(last) {
            return None;
        }
        self.first_ticket += 1;
        self.jobs.pop_front()?
    }
}
