//! A connection's replies on their way out.
//!
//! They are kept in ropes of bounded size, so that a client that does not read costs memory but
//! never a long copy.

use std::collections::VecDeque;

use tutti_core::resp::Rope;

/// From this size on a rope takes no more replies.
const FULL_BYTES: usize = 256 * 1024;
const MAX_SPARE_ROPES: usize = 2048;
const MAX_SPARE_BYTES: usize = 2 << 20;

/// Empty ropes, shared by a worker's connections so that an idle one holds none.
#[derive(Default)]
pub struct SpareRopes {
    ropes: Vec<Rope>,
    bytes: usize,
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
            self.ropes.push(rope);
        }
    }
}

#[derive(Default)]
pub struct Outbox {
    full: VecDeque<Rope>,
    full_bytes: usize,
    filling: Option<Rope>,
    /// The size of the rope that the driver has, if it has one.
    sending_bytes: usize,
}

impl Outbox {
    /// The rope that takes the next replies.
    pub fn rope(&mut self, spare: &mut SpareRopes) -> &mut Rope {
        if let Some(full) = self.filling.take_if(|rope| rope.len() >= FULL_BYTES) {
            self.full_bytes += full.len();
            self.full.push_back(full);
        }
        self.filling.get_or_insert_with(|| spare.take())
    }

    pub fn unsent_bytes(&self) -> usize {
        self.sending_bytes + self.full_bytes + self.filling.as_ref().map_or(0, Rope::len)
    }

    /// The next rope for the driver, if it is done with the last.
    pub fn start_send(&mut self, spare: &mut SpareRopes) -> Option<Rope> {
        if self.sending_bytes > 0 {
            return None;
        }
        let rope = match self.full.pop_front() {
            Some(full) => {
                self.full_bytes -= full.len();
                full
            }
            None => self.filling.take()?,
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
