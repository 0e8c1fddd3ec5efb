//! Working on several threads at once.

use std::thread;

/// Why no lock is ever poisoned, and no join fails.
pub const NO_PANIC: &str = "a panic ends the process";

/// Does `work` for each item, the first on this thread and each other on one of its own.
pub fn in_parallel<I: Send, T: Send>(items: Vec<I>, work: impl Fn(I) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let (mut items, work) = (items.into_iter(), &work);
        let first = items.next();
        let others: Vec<_> = items.map(|item| scope.spawn(move || work(item))).collect();
        let others = others.into_iter().map(|other| other.join().expect(NO_PANIC));
        first.map(work).into_iter().chain(others).collect()
    })
}
