//! What waits for a worker, and whether it has to be woken for it.

use super::{Batch, Exclusive, Permit};

pub enum Mail<B: Batch> {
    /// The oldest of the worker's batches. Its replies may go out.
    Retired(Box<B>),
    Message(B::Message),
    Permit(Permit),
    Exclusive(Exclusive),
}

pub(super) struct Mailbox<B: Batch> {
    mail: Vec<Mail<B>>,
    shard_has_work: bool,
    is_asleep: bool,
}

impl<B: Batch> Default for Mailbox<B> {
    fn default() -> Self {
        Self { mail: Vec::new(), shard_has_work: false, is_asleep: false }
    }
}

impl<B: Batch> Mailbox<B> {
    /// Returns whether the caller must wake the worker.
    pub fn put(&mut self, mail: Mail<B>) -> bool {
        self.mail.push(mail);
        std::mem::take(&mut self.is_asleep)
    }

    /// Returns whether the caller must wake the worker.
    pub fn note_work(&mut self) -> bool {
        self.shard_has_work = true;
        std::mem::take(&mut self.is_asleep)
    }

    pub fn take(&mut self, mail: &mut Vec<Mail<B>>) -> bool {
        self.is_asleep = false;
        mail.append(&mut self.mail);
        std::mem::take(&mut self.shard_has_work)
    }

    pub fn fall_asleep(&mut self) -> bool {
        self.is_asleep = self.mail.is_empty() && !self.shard_has_work;
        self.is_asleep
    }
}
