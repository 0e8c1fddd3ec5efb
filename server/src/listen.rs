//! Opens the listening sockets, and replaces them when `CONFIG SET` asks.
//!
//! No socket uses `SO_REUSEPORT`, with which a second server would silently take half of the first one's
//! clients. Likewise a Unix socket's file is replaced only when nothing answers on it.

use std::fmt;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustls::ServerConfig;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::cluster;
use crate::config::Config;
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
        self.current.lock().expect("a panic ends the process")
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

/// A TCP socket to open.
struct Planned {
    address: Address,
    is_optional: bool,
    tls: Option<Arc<ServerConfig>>,
    service: Service,
}

fn plan_tcp(config: &Config, tls: Option<Arc<ServerConfig>>) -> Result<Vec<Planned>, ListenError> {
    if config.port != 0 && config.port == config.tls_port {
        return Err(ListenError::SamePort);
    }
    if config.metrics_port != 0 && [config.port, config.tls_port].contains(&config.metrics_port) {
        return Err(ListenError::MetricsPortTaken);
    }
    let (mut plan, (bus_port, bus_tls)) = (Vec::new(), plan_bus(config)?);
    for (port, tls, service) in [
        (config.port, None, Service::Commands),
        (config.tls_port, tls, Service::Commands),
        (config.metrics_port, None, Service::Metrics),
        (bus_port, bus_tls, Service::Bus),
    ] {
        for entry in config.bind.iter().filter(|_| port != 0) {
            let optional_host = entry.strip_prefix('-');
            let is_optional = optional_host.is_some();
            let address =
                unless_absent(resolve(optional_host.unwrap_or(entry), port), is_optional)?;
            // `localhost 127.0.0.1` names one address twice.
            if let Some(address) = address.map(Address::Tcp)
                && !plan.iter().any(|planned: &Planned| planned.address == address)
            {
                plan.push(Planned { address, is_optional, tls: tls.clone(), service });
            }
        }
    }
    Ok(plan)
}

/// The cluster bus's port, or 0, and its TLS settings.
fn plan_bus(config: &Config) -> Result<(u16, Option<Arc<ServerConfig>>), ListenError> {
    if !config.cluster_enabled {
        return Ok((0, None));
    }
    let is_own = |port: &u16| ![config.port, config.tls_port, config.metrics_port].contains(port);
    let port = cluster::bus_port(config).filter(is_own).ok_or(ListenError::NoBusPort)?;
    Ok((port, if config.tls_cluster { tls::load_for_bus(config)? } else { None }))
}

/// Takes over the sockets of `existing` where it can, with the connections that wait on them.
fn open_tcp(
    plan: Vec<Planned>,
    existing: &[&Listener],
    config: &Config,
) -> Result<Vec<Listener>, ListenError> {
    let mut listeners = Vec::new();
    for Planned { address, is_optional, tls, service } in plan {
        let socket = match existing.iter().find(|listener| listener.address == address) {
            Some(listener) => Some(listener.socket.clone()),
            None => unless_absent(open(&address, config), is_optional)?,
        };
        listeners.extend(socket.map(|socket| Listener { socket, address, tls, service }));
    }
    Ok(listeners)
}

fn unless_absent<T>(
    result: Result<T, ListenError>,
    is_optional: bool,
) -> Result<Option<T>, ListenError> {
    match result {
        Err(error) if error.is_skippable(is_optional) => {
            tracing::info!("Skipping an address: {error}");
            Ok(None)
        }
        result => result.map(Some),
    }
}

impl ListenError {
    /// An optional address may be missing from this machine, and any may be of a family that the kernel lacks.
    /// One that is in use is never skipped.
    fn is_skippable(&self, is_optional: bool) -> bool {
        match self {
            Self::Open { cause, .. } => match Errno::from_io_error(cause) {
                Some(Errno::ADDRNOTAVAIL) => is_optional,
                errno => matches!(errno, Some(Errno::AFNOSUPPORT | Errno::PROTONOSUPPORT)),
            },
            _ => is_optional,
        }
    }
}

/// A host name stands for one address, an IPv4 one if it has any.
fn resolve(host: &str, port: u16) -> Result<SocketAddr, ListenError> {
    match host {
        "*" => Ok((Ipv4Addr::UNSPECIFIED, port).into()),
        "::*" => Ok((Ipv6Addr::UNSPECIFIED, port).into()),
        _ => (host, port)
            .to_socket_addrs()
            .and_then(|found| {
                found.min_by_key(SocketAddr::is_ipv6).ok_or(ErrorKind::NotFound.into())
            })
            .map_err(|cause| ListenError::Resolve { host: host.to_owned(), cause }),
    }
}

fn open(address: &Address, config: &Config) -> Result<Arc<Socket>, ListenError> {
    let bound = match address {
        Address::Tcp(address) => bind_tcp(*address),
        Address::Unix(path) => bind_unix(path, config.unixsocketperm),
    };
    match bound.and_then(|socket| socket.listen(config.tcp_backlog).map(|()| socket)) {
        Ok(socket) => Ok(Arc::new(socket)),
        Err(cause) => Err(ListenError::Open { address: address.clone(), cause }),
    }
}

fn new_socket(domain: Domain) -> io::Result<Socket> {
    Socket::new(domain, Type::STREAM.nonblocking(), None)
}

fn bind_tcp(address: SocketAddr) -> io::Result<Socket> {
    let socket = new_socket(Domain::for_address(address))?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    Ok(socket)
}

fn bind_unix(path: &Path, mode: u32) -> io::Result<Socket> {
    let address = SockAddr::unix(path)?;
    if let Ok(existing) = path.symlink_metadata() {
        if !existing.file_type().is_socket() {
            return Err(io::Error::new(
                ErrorKind::AlreadyExists,
                "a file that is not a socket is there",
            ));
        }
        let probe = new_socket(Domain::UNIX)?.connect(&address);
        if probe.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
            fs::remove_file(path)?;
        }
    }
    let socket = new_socket(Domain::UNIX)?;
    socket.bind(&address)?;
    // Nobody can connect before `listen`, so the mode holds from the first client on.
    if mode != 0 {
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use std::net::TcpStream;
    use std::os::unix::net::UnixStream;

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
    fn wildcards_and_names_resolve() {
        for (host, address) in [
            ("*", "0.0.0.0:1"),
            ("::*", "[::]:1"),
            ("::1", "[::1]:1"),
            ("localhost", "127.0.0.1:1"),
        ] {
            assert_eq!(resolve(host, 1).unwrap().to_string(), address);
        }
    }

    #[test]
    fn only_absent_addresses_are_skipped() {
        let when_required_and_optional = |errno: Errno| {
            let error =
                ListenError::Open { address: Address::Unix(PathBuf::new()), cause: errno.into() };
            [false, true].map(|is_optional| error.is_skippable(is_optional))
        };
        assert_eq!(when_required_and_optional(Errno::ADDRNOTAVAIL), [false, true]);
        assert_eq!(when_required_and_optional(Errno::AFNOSUPPORT), [true, true]);
        assert_eq!(when_required_and_optional(Errno::ACCESS), [false, false]);
    }

    #[test]
    fn listening_nowhere_is_an_error() {
        assert!(matches!(Listeners::open(&on_loopback(0)), Err(ListenError::Nowhere)));
    }

    #[test]
    fn a_unix_socket_is_replaced_only_when_it_is_stale() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        drop(bind_unix(&path, 0).unwrap());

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
