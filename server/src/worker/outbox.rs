//! A connection's replies on their way out.
//!
//! They are kept in ropes of bounded size, so that a client that does not read costs memory but
//! never a long copy. Each rope knows the record of the log that it waits for.

use std::collections::VecDeque;

use tutti_core::resp::Rope;

use crate::memory::spares::Spare;

/// From this size on a rope takes no more replies.
const FULL_BYTES: usize = 256 * 1024;
const MAX_SPARE_ROPES: usize = 2048;
const MAX_SPARE_BYTES: usize = 2 << 20;

/// Empty ropes, shared by a worker's connections so that an idle one holds none.
#[derive(Default)]
pub struct SpareRopes {
    ropes: Vec<Rope>,
    bytes: usize,
    /// The most that they have been, so that those which are out being sent stay in it.
    spare: Spare,
}

impl SpareRopes {
    fn take(&mut self) -> Rope {
        let rope = self.ropes.pop().unwrap_or_default();
        self.bytes -= rope.capacity();
        rope
    }

    fn put(&mut self, mut rope: Rope) {
        if self.ropes.len() < MAX_SPARE_ROPES && self.bytes + rope.capacity() <= MAX_SPARE_BYTES {
            rope.clear(usize::MAX);
            self.bytes += rope.capacity();
            self.spare.raise_to(self.bytes);
            self.ropes.push(rope);
        }
    }
}

#[derive(Default)]
pub struct Outbox {
    full: VecDeque<(Rope, u64)>,
    full_bytes: usize,
    filling: Option<Rope>,
    filling_awaits: u64,
    /// The size of the rope that the driver has, if it has one.
    sending_bytes: usize,
}

impl Outbox {
    /// The rope that takes the next replies, which wait for `record`.
    #[inline]
    pub fn rope(&mut self, spare: &mut SpareRopes, record: u64) -> &mut Rope {
        // Otherwise a steady flow of replies would put off the first of them for ever.
        let goes_ahead = record > self.filling_awaits && self.full.is_empty();
        if let Some(full) = self
            .filling
            .take_if(|rope| rope.len() >= FULL_BYTES || (goes_ahead && !rope.is_empty()))
        {
            self.full_bytes += full.len();
            self.full.push_back((full, self.filling_awaits));
        }
        self.filling_awaits = self.filling_awaits.max(record);
        self.filling.get_or_insert_with(|| spare.take())
    }

    /// Whether the next rope waits for a record after `released`.
    #[inline]
    pub fn awaits_log(&self, released: u64) -> bool {
        let filling = self.filling.as_ref().map_or(0, |_| self.filling_awaits);
        self.full.front().map_or(filling, |(_, record)| *record) > released
    }

    pub fn unsent_bytes(&self) -> usize {
        self.sending_bytes + self.full_bytes + self.filling.as_ref().map_or(0, Rope::len)
    }

    /// The next rope for the driver, if it is done with the last.
    pub fn start_send(&mut self, spare: &mut SpareRopes, released: u64) -> Option<Rope> {
        if self.sending_bytes > 0 || self.awaits_log(released) {
            return None;
        }
        let rope = match self.full.pop_front() {
            Some((full, _)) => {
                self.full_bytes -= full.len();
                full
            }
            None => {
                self.filling_awaits = 0;
                self.filling.take()?
            }
        };
        if rope.is_empty() {
            spare.put(rope);
            return None;
        }
        self.sending_bytes = rope.len();
        Some(rope)
    }

    pub fn finish_send(&mut self, rope: Rope, spare: &mut SpareRopes) {
        self.sending_bytes = 0;
        spare.put(rope);
    }
}
