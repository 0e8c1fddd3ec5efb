//! From `bind` and the ports to TCP listeners. All are planned before any opens, so that a change knows which of
//! the old sockets stay.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use rustix::io::Errno;
use rustls::ServerConfig;

use super::sockets::open;
use super::{Address, ListenError, Listener, Service};
use crate::config::Config;
use crate::{cluster, tls};

/// A TCP socket to open.
pub struct Planned {
    pub address: Address,
    is_optional: bool,
    tls: Option<Arc<ServerConfig>>,
    service: Service,
}

pub fn plan_tcp(
    config: &Config,
    tls: Option<Arc<ServerConfig>>,
) -> Result<Vec<Planned>, ListenError> {
    if config.port != 0 && config.port == config.tls_port {
        return Err(ListenError::SamePort);
    }
    if config.metrics_port != 0 && [config.port, config.tls_port].contains(&config.metrics_port) {
        return Err(ListenError::MetricsPortTaken);
    }
    let (bus_port, bus_tls) = plan_bus(config)?;
    let mut plan = Vec::<Planned>::new();
    for (port, tls, service) in [
        (config.port, None, Service::Commands),
        (config.tls_port, tls, Service::Commands),
        (config.metrics_port, None, Service::Metrics),
        (bus_port, bus_tls, Service::Bus),
    ] {
        for entry in config.bind.iter().filter(|_| port != 0) {
            let is_optional = entry.starts_with('-');
            let host = entry.strip_prefix('-').unwrap_or(entry);
            let address = unless_absent(resolve(host, port), is_optional)?;
            // `localhost 127.0.0.1` names one address twice.
            if let Some(address) = address.map(Address::Tcp)
                && !plan.iter().any(|planned| planned.address == address)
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
pub fn open_tcp(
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

#[cfg(test)]
mod tests {
    use super::*;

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
                ListenError::Open { address: Address::Unix("socket".into()), cause: errno.into() };
            [false, true].map(|is_optional| error.is_skippable(is_optional))
        };
        assert_eq!(when_required_and_optional(Errno::ADDRNOTAVAIL), [false, true]);
        assert_eq!(when_required_and_optional(Errno::AFNOSUPPORT), [true, true]);
        assert_eq!(when_required_and_optional(Errno::ACCESS), [false, false]);
    }
}
