//! Opens the listening sockets.
//!
//! No socket uses `SO_REUSEPORT`, with which a second server would silently take half of the first one's
//! clients. Likewise a Unix socket's file is replaced only when nothing answers on it.

use std::fmt;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::config::Config;

/// A listening socket, non-blocking and closed on exec. It displays as its address.
#[derive(Debug)]
pub struct Listener {
    pub socket: Socket,
    pub address: Address,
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
        self.address.fmt(formatter)
    }
}

/// Opens every socket that `config` asks for.
pub fn open_all(config: &Config) -> Result<Vec<Listener>, ListenError> {
    let mut listeners = Vec::new();
    for entry in config.bind.iter().filter(|_| config.port != 0) {
        let optional_host = entry.strip_prefix('-');
        let opened = resolve(optional_host.unwrap_or(entry), config.port)
            .and_then(|tcp| open(Address::Tcp(tcp), config));
        match opened {
            Ok(listener) => listeners.push(listener),
            Err(error) if error.is_skippable(optional_host.is_some()) => {
                tracing::info!("Skipping an address: {error}")
            }
            Err(error) => return Err(error),
        }
    }
    // Last, so that a failure above leaves no file behind.
    if let Some(path) = &config.unixsocket {
        listeners.push(open(Address::Unix(path.clone()), config)?);
    }
    if listeners.is_empty() { Err(ListenError::Nowhere) } else { Ok(listeners) }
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
            Self::Resolve { .. } | Self::Nowhere => is_optional,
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

fn open(address: Address, config: &Config) -> Result<Listener, ListenError> {
    let bound = match &address {
        Address::Tcp(address) => bind_tcp(*address),
        Address::Unix(path) => bind_unix(path, config.unixsocketperm),
    };
    match bound.and_then(|socket| socket.listen(config.tcp_backlog).map(|()| socket)) {
        Ok(socket) => Ok(Listener { socket, address }),
        Err(cause) => Err(ListenError::Open { address, cause }),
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

    fn on_unix_socket(path: &Path) -> Config {
        let mut config = on_loopback(0);
        (config.unixsocket, config.unixsocketperm) = (Some(path.to_owned()), 0o660);
        config
    }

    #[test]
    fn a_second_server_cannot_share_the_port() {
        let first = open(Address::Tcp((Ipv4Addr::LOCALHOST, 0).into()), &on_loopback(0)).unwrap();
        assert_eq!(first.socket.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
        let address = first.socket.local_addr().unwrap().as_socket().unwrap();
        TcpStream::connect(address).unwrap();

        let error = open_all(&on_loopback(address.port())).unwrap_err().to_string();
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
        assert!(matches!(open_all(&on_loopback(0)), Err(ListenError::Nowhere)));
    }

    #[test]
    fn a_unix_socket_is_replaced_only_when_it_is_stale() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        drop(bind_unix(&path, 0).unwrap());

        let live = open_all(&on_unix_socket(&path)).unwrap();
        assert_eq!(live[0].to_string(), path.to_str().unwrap());
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o660);

        assert!(
            open_all(&on_unix_socket(&path)).unwrap_err().to_string().contains("already in use")
        );
        UnixStream::connect(&path).unwrap();
    }

    #[test]
    fn a_plain_file_is_never_replaced() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(
            open_all(&on_unix_socket(file.path()))
                .unwrap_err()
                .to_string()
                .contains("not a socket")
        );
        assert!(file.path().is_file());
    }
}
