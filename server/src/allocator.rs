//! jemalloc, and its options.
#![allow(unsafe_code)]

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// - `cache_oblivious` would pad each slab page with one more page of memory.
/// - Freed memory goes back to the system within a second or so.
// SAFETY: jemalloc declares this symbol weak, as a pointer to a C string, for programs to define.
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &u8 = &c"cache_oblivious:false,dirty_decay_ms:1000".to_bytes_with_nul()[0];
