//! The signals that ask the process to end.

use std::time::Duration;
use std::{io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator;

use crate::persistence::{self, Farewell};
use crate::replication;
use crate::server::Server;
use crate::slow_scripts::Pace;

pub struct Signals(iterator::Signals);

impl Signals {
    /// A closed terminal must not take the data with it, and a file at its size limit is only a failed write.
    pub fn catch() -> io::Result<Self> {
        iterator::Signals::new([SIGTERM, SIGINT, SIGHUP, SIGXFSZ]).map(Self)
    }

    pub fn serve(mut self, server: &'static Server) -> io::Result<()> {
        let serve = move || self.0.forever().for_each(|signal| answer(server, signal));
        thread::Builder::new().name("signals".into()).spawn(serve).map(drop)
    }
}

fn answer(server: &'static Server, signal: i32) {
    let config = &server.rules().config;
    let (options, why) = match signal {
        SIGTERM => (&config.shutdown_on_sigterm, "SIGTERM asked for it"),
        SIGINT => (&config.shutdown_on_sigint, "SIGINT asked for it"),
        _ => return,
    };
    let mut farewell = Farewell::new(|option| options.split(' ').any(|given| given == option), why);
    // Whoever asks twice does not want to wait for replicas.
    farewell.is_urgent |= server.replication.is_shutting_down();
    // A slow script has until it is busy to end by itself, and a few seconds at most.
    for _ in (0..500).take_while(|_| server.slow_scripts.pace() == Pace::Holding) {
        thread::sleep(Duration::from_millis(10));
    }
    let is_stuck = server.slow_scripts.pace() != Pace::Normal && !farewell.saves(server);
    if is_stuck || server.persistence.is_loading() {
        persistence::shut_down_at_once(server, why);
    }
    server.exclusively(move |db| replication::shut_down(server, db, farewell));
}
