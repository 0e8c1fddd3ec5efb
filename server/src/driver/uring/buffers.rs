//! The ring of buffers from which the kernel picks one for each receive.
//!
//! Invariant: a buffer belongs to the kernel, except between its completion and the end of [`Buffers::lend`].
#![allow(unsafe_code)]

use std::io;

use io_uring::IoUring;
use io_uring::types::BufRingEntry;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

pub const GROUP: u16 = 0;
pub const COUNT: u16 = 64;
const BUFFER_BYTES: usize = 16 * 1024;
/// A cache line more than a buffer, so that small requests do not all fall into the same cache sets.
const STRIDE: usize = BUFFER_BYTES + 64;
const RING_BYTES: usize = COUNT as usize * size_of::<BufRingEntry>();
const MAPPED_BYTES: usize = RING_BYTES + COUNT as usize * STRIDE;

pub struct Buffers {
    /// A private mapping of [`MAPPED_BYTES`]: the ring's entries, and then the buffers.
    memory: *mut u8,
    tail: u16,
}

// SAFETY: the mapping is owned, and tied to no thread.
unsafe impl Send for Buffers {}

impl Buffers {
    /// # Safety
    /// The result must not be dropped while `ring` may still receive.
    pub unsafe fn register(ring: &IoUring) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let memory = unsafe {
            mmap_anonymous(std::ptr::null_mut(), MAPPED_BYTES, access, MapFlags::PRIVATE)
        }?;
        let mut buffers = Self { memory: memory.cast(), tail: 0 };
        // SAFETY: the mapping is page-aligned, starts with `COUNT` entries, and the caller keeps it alive.
        unsafe { ring.submitter().register_buf_ring_with_flags(memory as u64, COUNT, GROUP, 0) }?;
        (0..COUNT).for_each(|id| buffers.provide(id));
        Ok(buffers)
    }

    /// Shows `read` what a receive put into a buffer, and gives the buffer back to the kernel.
    ///
    /// # Safety
    /// `id` and `len` come from one completion, which is passed here only once.
    pub unsafe fn lend(&mut self, id: u16, len: usize, read: impl FnOnce(&[u8])) {
        // SAFETY: the kernel wrote `len` bytes there, and leaves them alone until `provide`.
        read(unsafe { std::slice::from_raw_parts(self.buffer(id), len) });
        self.provide(id);
    }

    fn buffer(&self, id: u16) -> *mut u8 {
        self.memory.wrapping_add(RING_BYTES + usize::from(id) * STRIDE)
    }

    fn provide(&mut self, id: u16) {
        let entries = self.memory.cast::<BufRingEntry>();
        // SAFETY: the index is within the ring, and the kernel reads no entry at or past the tail.
        let entry = unsafe { &mut *entries.add((self.tail % COUNT).into()) };
        entry.set_addr(self.buffer(id) as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the ring is registered, and the one entry that this adds was just filled in.
        unsafe { BufRingEntry::publish_tail(entries, self.tail) };
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and by the contract of `register` nothing receives into it.
        unsafe { munmap(self.memory.cast(), MAPPED_BYTES) }.expect("the buffers are mapped");
    }
}
