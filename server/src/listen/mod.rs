//! The listening sockets, which `CONFIG SET` replaces all together or not at all.

mod plan;
mod sockets;

use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, io};

use plan::{open_tcp, plan_tcp};
use rustix::event::{EventfdFlags, eventfd};
use rustls::ServerConfig;
use socket2::Socket;
use sockets::open;

use crate::config::Config;
use crate::lock;
use crate::tls::{self, TlsError};

/// A listening socket, non-blocking and closed on exec. It displays as its address.
#[derive(Clone)]
pub struct Listener {
    pub socket: Arc<Socket>,
    pub address: Address,
    pub tls: Option<Arc<ServerConfig>>,
    pub service: Service,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Commands,
    Metrics,
    Bus,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("cannot resolve the bind address {host}: {cause}")]
    Resolve { host: String, cause: io::Error },
    #[error("cannot listen on {address}: {cause}")]
    Open { address: Address, cause: io::Error },
    #[error("there is nowhere to listen: set port and bind, or unixsocket")]
    Nowhere,
    #[error("port and tls-port must differ")]
    SamePort,
    #[error("metrics-port must differ from port and tls-port")]
    MetricsPortTaken,
    #[error(
        "the cluster bus needs a port of its own: set port (tls-port with tls-cluster) to at most \
         55535, or set cluster-port too"
    )]
    NoBusPort,
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] TlsError),
    #[error("cannot listen: {0}")]
    System(io::Error),
}

impl Listener {
    fn is_unix(&self) -> bool {
        matches!(self.address, Address::Unix(_))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(formatter),
            Self::Unix(path) => path.display().fmt(formatter),
        }
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match (self.service, &self.tls) {
            (Service::Metrics, _) => " (metrics)",
            (Service::Bus, _) => " (cluster bus)",
            (Service::Commands, Some(_)) => " (TLS)",
            (Service::Commands, None) => "",
        };
        write!(formatter, "{}{kind}", self.address)
    }
}

/// The sockets that the main thread accepts on.
pub struct Listeners {
    current: Mutex<Arc<[Listener]>>,
    /// Readable after a change.
    changed: OwnedFd,
}

/// While this exists, no connection is accepted and no listener changes.
pub type Held<'a> = MutexGuard<'a, Arc<[Listener]>>;

/// Whether a change reads the TLS settings and their files again.
pub enum Certificates {
    Keep,
    Reload,
}

impl Listeners {
    /// Opens every socket that `config` asks for.
    pub fn open(config: &Config) -> Result<Self, ListenError> {
        let changed = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .map_err(|errno| ListenError::System(errno.into()))?;
        let mut listeners = open_tcp(plan_tcp(config, tls::load(config)?)?, &[], config)?;
        // Last, so that a failure above leaves no file behind.
        if let Some(path) = &config.unixsocket {
            let address = Address::Unix(path.clone());
            listeners.push(Listener {
                socket: open(&address, config)?,
                address,
                tls: None,
                service: Service::Commands,
            });
        }
        if listeners.iter().all(|listener| listener.service != Service::Commands) {
            return Err(ListenError::Nowhere);
        }
        Ok(Self { current: Mutex::new(listeners.into()), changed })
    }

    pub fn hold(&self) -> Held<'_> {
        lock(&self.current)
    }

    /// The listeners, and what becomes readable when they are replaced.
    pub fn watch(&self) -> (Arc<[Listener]>, BorrowedFd<'_>) {
        // This fails if there was no change.
        let _ = rustix::io::read(&self.changed, &mut [0; 8]);
        (self.hold().clone(), self.changed.as_fd())
    }

    /// Listens as `config` says. After an error, all is as it was.
    pub fn change(
        &self,
        config: &Config,
        certificates: Certificates,
    ) -> Result<Held<'_>, ListenError> {
        let for_clients =
            |it: &Listener| it.tls.clone().filter(|_| it.service == Service::Commands);
        let loaded = self.hold().iter().find_map(for_clients);
        let tls = match (certificates, loaded) {
            (Certificates::Keep, Some(loaded)) => Some(loaded),
            _ => tls::load(config)?,
        };
        let plan = plan_tcp(config, tls)?;
        let mut current = self.hold();
        let (staying, leaving): (Vec<_>, Vec<_>) = current.iter().partition(|listener| {
            listener.is_unix() || plan.iter().any(|planned| planned.address == listener.address)
        });
        // A new address may overlap an old one. A socket that is shut down makes way, and can listen again.
        for listener in &leaving {
            listener.socket.shutdown(Shutdown::Read).ok();
        }
        let mut listeners = open_tcp(plan, &staying, config).inspect_err(|_| {
            for listener in &leaving {
                if let Err(error) = listener.socket.listen(config.tcp_backlog) {
                    tracing::error!("Cannot listen on {listener} again: {error}");
                }
            }
        })?;
        listeners.extend(staying.into_iter().filter(|listener| listener.is_unix()).cloned());
        *current = listeners.into();
        rustix::io::write(&self.changed, &1u64.to_ne_bytes()).expect("an eventfd has room");
        Ok(current)
    }
}

impl fmt::Display for Listeners {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.hold().iter().map(ToString::to_string).collect();
        addresses.join(", ").fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;
    use std::net::{Ipv4Addr, TcpStream};
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::net::UnixStream;
    use std::path::Path;

    use super::*;

    fn on_loopback(port: u16) -> Config {
        let mut config = Config::default();
        (config.bind, config.port) = (vec!["-127.0.0.1".into()], port);
        config
    }

    fn refusal(config: &Config) -> String {
        Listeners::open(config).err().expect("it is refused").to_string()
    }

    fn on_unix_socket(path: &Path) -> Config {
        let mut config = on_loopback(0);
        (config.unixsocket, config.unixsocketperm) = (Some(path.to_owned()), 0o660);
        config
    }

    #[test]
    fn a_second_server_cannot_share_the_port() {
        let first = open(&Address::Tcp((Ipv4Addr::LOCALHOST, 0).into()), &on_loopback(0)).unwrap();
        assert_eq!(first.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
        let address = first.local_addr().unwrap().as_socket().unwrap();
        TcpStream::connect(address).unwrap();

        let error = refusal(&on_loopback(address.port()));
        assert!(
            error.starts_with(&format!("cannot listen on {address}: Address already in use")),
            "{error}"
        );
    }

    #[test]
    fn listening_nowhere_is_an_error() {
        assert!(matches!(Listeners::open(&on_loopback(0)), Err(ListenError::Nowhere)));
    }

    #[test]
    fn a_unix_socket_is_replaced_only_when_it_is_stale() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        drop(open(&Address::Unix(path.clone()), &on_loopback(0)).unwrap());

        let live = Listeners::open(&on_unix_socket(&path)).unwrap();
        assert_eq!(live.to_string(), path.to_str().unwrap());
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o660);

        assert!(refusal(&on_unix_socket(&path)).contains("already in use"));
        UnixStream::connect(&path).unwrap();
    }

    #[test]
    fn a_plain_file_is_never_replaced() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(refusal(&on_unix_socket(file.path())).contains("not a socket"));
        assert!(file.path().is_file());
    }
}
