//! From a configuration to a running server.

use std::convert::Infallible;
use std::sync::{Arc, mpsc};
use std::{io, thread};

use crate::accept;
use crate::commands::Registry;
use crate::commands::acl::{self, Acl, SetupError};
use crate::config::Config;
use crate::driver::{self, Waker};
use crate::persistence;
use crate::process::{self, Prepared, StartError};
use crate::server::Server;
use crate::signals::Signals;
use crate::worker::Worker;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Process(#[from] StartError),
    #[error(transparent)]
    Access(#[from] SetupError),
    #[error("cannot set up the I/O driver: {0}")]
    Driver(io::Error),
    #[error("cannot pin a worker to CPU {0}: {1}")]
    Pin(usize, io::Error),
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
}

/// Serves until the process is told to end.
pub fn serve(mut config: Config) -> Result<Infallible, Error> {
    let access = acl::set_up(&mut config)?;
    let prepared = process::prepare(&mut config)?;
    let server = start(config.clone(), access, prepared)
        .inspect_err(|error| process::give_up(&config, error))?;
    acl::warn_if_overruled(&server.acl, &config);
    persistence::await_first_load(server);
    accept::serve(server)
}

fn announce_ready(server: &Server) {
    let config = &server.rules().config;
    tracing::info!(
        "Ready to accept connections on {}: tutti {}, {} shards, {}",
        server.listeners,
        env!("CARGO_PKG_VERSION"),
        config.shards,
        server.io_driver,
    );
    process::announce_ready(config);
}

fn start(
    config: Config,
    access: (Registry, Acl),
    prepared: Prepared,
) -> Result<&'static Server, Error> {
    let signals = Signals::catch()?;
    let wakers =
        (0..config.shards).map(|_| Waker::new().map(Arc::new)).collect::<io::Result<Vec<_>>>()?;
    let (io_driver, starters) =
        driver::prepare(config.io_driver, &wakers).map_err(Error::Driver)?;
    let mut cpus = config.server_cpulist.clone().into_iter().cycle();
    let server: &Server =
        Box::leak(Box::new(Server::new(config, access, prepared, io_driver, wakers)?));
    for (number, starter) in starters.into_iter().enumerate() {
        let (cpu, (report, started)) = (cpus.next(), mpsc::channel());
        let builder = thread::Builder::new().stack_size(tutti_core::script::STACK_BYTES);
        builder.name(format!("worker-{number}")).spawn(move || {
            let pinned = cpu.map_or(Ok(()), |cpu| {
                process::pin_current_thread(cpu).map_err(|error| Error::Pin(cpu, error))
            });
            match pinned.and_then(|()| starter().map_err(Error::Driver)) {
                Ok(driver) => {
                    drop(report);
                    Worker::run(number, server, driver)
                }
                Err(error) => report.send(error).expect("the main thread waits for this"),
            }
        })?;
        if let Ok(error) = started.recv() {
            return Err(error);
        }
    }
    signals.serve(server)?;
    crate::cluster::start(server)?;
    server.memory.history().startup_bytes = server.memory.used_bytes();
    persistence::start_keeper(server, || announce_ready(server))?;
    Ok(server)
}
