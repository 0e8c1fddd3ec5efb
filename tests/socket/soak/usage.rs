//! What a server holds of the machine over time, and whether that grows.

use std::fs;

use crate::harness::Server;
use crate::resources::{in_proc, resident_bytes};

/// Threads and descriptors that may be there for a moment's work in all of one window's samples.
const SPARE: usize = 2;

pub struct Usage<'a> {
    name: &'static str,
    server: &'a Server,
    resident_bytes: Vec<usize>,
    threads: Vec<usize>,
    descriptors: Vec<usize>,
}

impl<'a> Usage<'a> {
    pub fn of(name: &'static str, server: &'a Server) -> Self {
        Self { name, server, resident_bytes: vec![], threads: vec![], descriptors: vec![] }
    }

    pub fn record(&mut self) {
        let count = |folder| fs::read_dir(in_proc(self.server, folder)).unwrap().count();
        self.threads.push(count("task"));
        self.descriptors.push(count("fd"));
        self.resident_bytes.push(resident_bytes(self.server));
    }

    /// Snapshots and passing clients add to each figure for a while. A leak raises its floor.
    pub fn assert_flat(&self) {
        let memory = fifths(&self.resident_bytes, |sorted| sorted[sorted.len() / 2] / 1024);
        let [threads, descriptors] =
            [&self.threads, &self.descriptors].map(|counts| fifths(counts, |sorted| sorted[0]));
        let name = self.name;
        println!(
            "{name}, by fifths: {memory:?} KB, {threads:?} threads, {descriptors:?} descriptors"
        );
        // The first fifth is the warm-up.
        assert!(memory[4] <= memory[1] + memory[1] / 10, "the {name}'s memory grew");
        assert!(threads[4] <= threads[1] + SPARE, "the {name} gained threads");
        assert!(descriptors[4] <= descriptors[1] + SPARE, "the {name} gained descriptors");
    }
}

fn fifths(samples: &[usize], pick: fn(&[usize]) -> usize) -> [usize; 5] {
    std::array::from_fn(|fifth| {
        let mut window =
            samples[samples.len() * fifth / 5..samples.len() * (fifth + 1) / 5].to_vec();
        window.sort_unstable();
        pick(&window)
    })
}
