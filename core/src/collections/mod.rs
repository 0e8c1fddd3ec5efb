//! The data structures behind collections. Small ones are packed bytes; large ones are built of
//! bounded, reference-counted chunks that are copied on write, so that a copy or a snapshot is cheap.

pub mod bloom;
pub mod counted;
pub mod hash;
pub mod hyperloglog;
pub mod list;
pub mod map;
pub mod ordered;
pub mod packed;
pub mod set;
pub mod sorted;
pub mod stream;

/// What jemalloc hands out when asked for so many bytes: it has four sizes to each doubling.
fn allocation_bytes(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(16))
}
