//! What a background save costs while clients overwrite the data.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::client::Client;
use crate::cores::Core;
use crate::generator::{Generator, Requests};
use crate::rows::SaveFigure;
use crate::server::Endpoint;

const WARM_UP: Duration = Duration::from_millis(300);
const ASK_EVERY: Duration = Duration::from_millis(25);

/// Returns seconds, or the most memory that it added as a share of what the server had.
pub fn measure(
    server: Endpoint,
    writes: &Requests,
    cores: &[Core],
    figure: SaveFigure,
) -> Result<f64> {
    let mut generator = Generator::connect(server.port, writes, cores)?;
    generator.run(WARM_UP)?;
    let has_ended = AtomicBool::new(false);
    thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let result = cores[0].enter().and_then(|()| watch(server, figure));
            has_ended.store(true, Relaxed);
            result
        });
        while !has_ended.load(Relaxed) {
            generator.run(WARM_UP)?;
        }
        watcher.join().expect("a panic aborts")
    })
}

fn watch(server: Endpoint, figure: SaveFigure) -> Result<f64> {
    // Reading a process's memory slows it, so a run that is timed does not.
    let memory = || match figure {
        SaveFigure::ExtraMemory => server.family_bytes(),
        SaveFigure::Duration => Ok(0),
    };
    let (mut client, before) = (Client::connect(server.port)?, memory()?);
    let (start, mut peak) = (Instant::now(), before);
    client.call("BGSAVE")?;
    while client.info("persistence", "rdb_bgsave_in_progress")? == "1" {
        peak = peak.max(memory()?);
        thread::sleep(ASK_EVERY);
    }
    let seconds = start.elapsed().as_secs_f64();
    ensure!(client.info("persistence", "rdb_last_bgsave_status")? == "ok", "the save failed");
    Ok(if figure == SaveFigure::Duration { seconds } else { peak as f64 / before as f64 - 1.0 })
}
