//! Opening one listening socket.
//!
//! None uses `SO_REUSEPORT`, with which a second server would silently take half of the first one's clients.
//! Likewise a Unix socket's file is replaced only when nothing answers on it.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use socket2::{Domain, SockAddr, Socket, Type};

use super::{Address, ListenError};
use crate::config::Config;

pub fn open(address: &Address, config: &Config) -> Result<Arc<Socket>, ListenError> {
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
