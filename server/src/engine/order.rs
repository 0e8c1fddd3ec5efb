//! The serial part: numbering batches, retiring them in order, and closing for exclusive steps.

use std::collections::VecDeque;

use super::{Batch, Exclusive, Mail, Permit, Ticket};

type Send<'a, B> = &'a mut dyn FnMut(usize, Mail<B>);

pub struct Finished<B: Batch> {
    pub batch: Box<B>,
    pub home: usize,
    pub messages: Vec<(usize, B::Message)>,
}

pub struct Order<B: Batch> {
    next_sequence: u64,
    /// By shard.
    next_tickets: Box<[u64]>,
    /// By sequence number from `first_unretired` on, with gaps for the batches that still run.
    finished: VecDeque<Option<Finished<B>>>,
    first_unretired: u64,
    /// Permits that are out, and batches that have not retired.
    active: usize,
    /// The workers that want an exclusive step. While there is one, posting is closed.
    closers: VecDeque<usize>,
    /// The workers that found it closed.
    refused: Vec<usize>,
}

impl<B: Batch> Order<B> {
    pub fn new(shards: usize) -> Self {
        Self {
            next_sequence: 0,
            next_tickets: vec![0; shards].into(),
            finished: VecDeque::new(),
            first_unretired: 0,
            active: 0,
            closers: VecDeque::new(),
            refused: Vec::new(),
        }
    }

    pub fn permit(&mut self, worker: usize) -> Option<Permit> {
        if !self.closers.is_empty() {
            self.refused.push(worker);
            return None;
        }
        self.active += 1;
        Some(Permit(()))
    }

    /// Numbers a batch's tickets, and returns its sequence number.
    pub fn number(&mut self, tickets: &mut [Ticket]) -> u64 {
        for ticket in tickets {
            ticket.number = self.next_tickets[ticket.shard];
            self.next_tickets[ticket.shard] += 1;
        }
        self.next_sequence += 1;
        self.next_sequence - 1
    }

    pub fn retire(&mut self, sequence: u64, finished: Finished<B>, send: Send<B>) {
        super::place(&mut self.finished, sequence - self.first_unretired, finished);
        while let Some(Some(Finished { mut batch, home, messages })) =
            self.finished.pop_front_if(|next| next.is_some())
        {
            self.first_unretired += 1;
            batch.retire();
            // The batch goes first, as a message may be for a client that blocked in it.
            send(home, Mail::Retired(batch));
            messages.into_iter().for_each(|(worker, message)| send(worker, Mail::Message(message)));
            self.leave(send);
        }
    }

    /// Ends a permit, or the batch that it became.
    pub fn leave(&mut self, send: Send<B>) {
        self.active -= 1;
        self.grant_exclusive(send);
    }

    pub fn close(&mut self, worker: usize, send: Send<B>) {
        self.closers.push_back(worker);
        if self.closers.len() == 1 {
            self.grant_exclusive(send);
        }
    }

    /// Those who were refused go before the next closer, so that exclusive steps cannot starve them.
    pub fn reopen(&mut self, send: Send<B>) {
        self.closers.pop_front();
        self.active += self.refused.len();
        self.refused.drain(..).for_each(|worker| send(worker, Mail::Permit(Permit(()))));
        self.grant_exclusive(send);
    }

    fn grant_exclusive(&mut self, send: Send<B>) {
        if let (0, Some(&worker)) = (self.active, self.closers.front()) {
            send(worker, Mail::Exclusive(Exclusive(())));
        }
    }
}
