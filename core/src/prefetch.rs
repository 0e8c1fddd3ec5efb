//! Asking the CPU for memory before it is needed, so that cache misses overlap.
#![allow(unsafe_code)]

/// Starts loading the cache line at `address`. Any address will do: nothing is dereferenced.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: PRFM is part of the base instruction set, and never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Starts loading every cache line of a slice.
#[inline(always)]
pub fn prefetch_all<T>(items: &[T]) {
    const LINE_BYTES: usize = 64;
    let (start, size) = (items.as_ptr().cast::<u8>(), size_of_val(items));
    (0..size).step_by(LINE_BYTES).for_each(|offset| prefetch(start.wrapping_add(offset)));
    // The slice need not start where a line does.
    prefetch(start.wrapping_add(size.saturating_sub(1)));
}

/// The size of the blocks of [`streamed`].
pub const STREAMED_BYTES: usize = 1024;

/// Cuts long bytes into blocks, and has memory send each well before its turn. The CPU's own
/// prefetcher stops at every page.
#[inline]
pub fn streamed(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    const BLOCKS_AHEAD: usize = 4;
    let mut ahead = bytes.chunks(STREAMED_BYTES).skip(BLOCKS_AHEAD);
    bytes.chunks(STREAMED_BYTES).inspect(move |_| ahead.next().into_iter().for_each(prefetch_all))
}
