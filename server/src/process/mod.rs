//! The server as a Unix process: its folder, log, limits and life cycle.
//!
//! Invariant: whatever can fail in [`prepare`] does so before the process leaves its terminal, so that the
//! operator sees the error and the exit status.

mod affinity;
mod clocks;
mod daemon;
mod descriptors;
pub mod logging;
mod pid_file;
mod systemd;

use std::path::PathBuf;
use std::{env, fmt, fs, io};

pub use affinity::pin_current_thread;
pub use clocks::{CpuTime, clock, thread_time};
pub use systemd::{announce_ready, announce_stopping, is_supervising};

use crate::cluster::{self, Cluster};
use crate::config::{Config, SetError};
use crate::listen::{Certificates, Held, ListenError, Listeners};
use crate::persistence::Claims;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot work in the folder {}: {cause}", .dir.display())]
    Dir { dir: PathBuf, cause: io::Error },
    #[error("cannot open the log: {0}")]
    Log(io::Error),
    #[error(transparent)]
    Data(#[from] tutti_persistence::Error),
    #[error("too few file descriptors are allowed to serve any client; raise `ulimit -n`")]
    Descriptors,
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Cluster(#[from] cluster::FileError),
    #[error("cannot go into the background: {0}")]
    Daemonize(io::Error),
}

/// What the process holds before it has a server.
pub struct Prepared {
    pub listeners: Listeners,
    pub claims: Claims,
    pub cluster: Option<Cluster>,
}

/// Does everything that comes before the first thread starts, and leaves the values in effect in `config`.
pub fn prepare(config: &mut Config) -> Result<Prepared, StartError> {
    config.dir =
        enter_dir(config).map_err(|cause| StartError::Dir { dir: config.dir.clone(), cause })?;
    logging::init(config).map_err(StartError::Log)?;

    fit_maxclients(config)?;
    let claims = Claims::take(config)?;
    let cluster = Cluster::open(config)?;
    let listeners = Listeners::open(config)?;
    if config.daemonize && !systemd::is_supervising(config) {
        daemon::daemonize().map_err(StartError::Daemonize)?;
    }
    if let Some(path) = &config.pidfile {
        pid_file::write(path);
    }
    Ok(Prepared { listeners, claims, cluster })
}

/// Brings the process in line with a `CONFIG SET` of `names`. After an error, `old` still holds.
///
/// The caller keeps the result until `new` is in force, so that a new port admits nobody under the old rules.
pub fn reconfigure<'a>(
    listeners: &'a Listeners,
    old: &Config,
    new: &Config,
    names: &[&[u8]],
) -> Result<Option<Held<'a>>, SetError> {
    require_descriptors(old, new)?;
    let held = relisten(listeners, new, names)?;
    if new.loglevel != old.loglevel {
        logging::set_level(new.loglevel);
    }
    Ok(held)
}

fn require_descriptors(old: &Config, new: &Config) -> Result<(), SetError> {
    if new.maxclients > old.maxclients {
        let room = descriptors::make_room(new);
        if room < new.maxclients {
            let reason = format!(
                "The operating system is not able to handle the specified number of clients, try with {room}"
            );
            return Err(SetError::refused("maxclients", reason));
        }
    }
    Ok(())
}

/// Goes by names, not values: setting a file's name again is how its new contents are loaded.
fn relisten<'a>(
    listeners: &'a Listeners,
    config: &Config,
    names: &[&[u8]],
) -> Result<Option<Held<'a>>, SetError> {
    let names: Vec<_> = names.iter().map(|name| name.to_ascii_lowercase()).collect();
    let tls = names.iter().find(|name| name.starts_with(b"tls-"));
    let address = names
        .iter()
        .find(|name| matches!(&name[..], b"bind" | b"port" | b"tls-port" | b"metrics-port"));
    let Some(any) = address.or(tls) else { return Ok(None) };
    let certificates = if tls.is_some() { Certificates::Reload } else { Certificates::Keep };
    listeners.change(config, certificates).map(Some).map_err(|error| {
        tracing::warn!("CONFIG SET failed: {error}");
        let (name, reason) = match (error, tls) {
            (ListenError::Tls(_), Some(tls)) => {
                (tls, "Unable to update TLS configuration. Check server logs.")
            }
            _ if any == b"bind" => (any, "Failed to bind to specified addresses."),
            _ => (any, "Unable to listen on this port. Check server logs."),
        };
        SetError::refused(name, reason)
    })
}

/// From the kernel, for what must differ between any two processes.
pub fn random_seed() -> u64 {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .expect("Linux has random bytes");
    u64::from_ne_bytes(bytes)
}

/// Cleans up when the start fails after [`prepare`]. In the background, only the log can still tell why.
pub fn give_up(config: &Config, error: &dyn fmt::Display) {
    if config.logfile.is_some() {
        tracing::error!("Cannot start: {error}");
    }
    remove_runtime_files(config);
}

/// Removes the pid file and the Unix socket, on the way out after a successful [`prepare`].
pub fn remove_runtime_files(config: &Config) {
    let own_pid_file = config.pidfile.iter().filter(|path| pid_file::is_ours(path));
    for path in own_pid_file.chain(&config.unixsocket) {
        if let Err(error) = fs::remove_file(path) {
            tracing::warn!("Cannot remove {}: {error}", path.display());
        }
    }
}

/// The process never moves again, so relative paths keep their meaning when `dir` changes at run time.
fn enter_dir(config: &Config) -> io::Result<PathBuf> {
    env::set_current_dir(&config.dir)?;
    env::current_dir()
}

fn fit_maxclients(config: &mut Config) -> Result<(), StartError> {
    let room = descriptors::make_room(config);
    if room == 0 {
        return Err(StartError::Descriptors);
    }
    if room < config.maxclients {
        tracing::warn!(
            "Lowering maxclients from {} to {room}; raise `ulimit -n` for more",
            config.maxclients
        );
        config.maxclients = room;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runtime_files_are_removed_unless_another_process_took_the_pid_file() {
        let folder = tempfile::tempdir().unwrap();
        let [pid, socket] = ["pid", "socket"].map(|name| folder.path().join(name));
        let mut config = Config::default();
        (config.pidfile, config.unixsocket) = (Some(pid.clone()), Some(socket.clone()));

        pid_file::write(&pid);
        assert_eq!(fs::read_to_string(&pid).unwrap(), format!("{}\n", std::process::id()));
        fs::write(&socket, "").unwrap();
        remove_runtime_files(&config);
        assert!(!pid.exists() && !socket.exists());

        fs::write(&pid, "0\n").unwrap();
        remove_runtime_files(&config);
        assert!(pid.exists());
    }

    #[test]
    fn more_clients_than_descriptors_are_refused() {
        let old = Config::default();
        let new = old.with(&[(b"maxclients", b"4294967295")]).unwrap();
        assert!(
            require_descriptors(&old, &new)
                .unwrap_err()
                .to_string()
                .contains("number of clients, try with ")
        );
    }
}
