//! From the `tls-` directives and their files to the settings of a handshake. The driver does the rest.
//!
//! Invariant: settings are never changed, only replaced, so a connection keeps those that it began with.

mod ciphers;
mod client;
mod sessions;

use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use client::load_client;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};
use sessions::Sessions;
use x509_cert::Certificate;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::{Decode, Tag, Tagged};

use crate::config::{ClientCertificates, Config, MAX_FILE_BYTES};

#[derive(Debug, thiserror::Error)]
#[error("{directive}: {problem}")]
pub struct TlsError {
    directive: &'static str,
    problem: String,
}

fn blame<Problem: Display>(directive: &'static str) -> impl Fn(Problem) -> TlsError {
    move |problem| TlsError { directive, problem: problem.to_string() }
}

/// Reads the certificates, unless `tls-port` is off.
pub fn load(config: &Config) -> Result<Option<Arc<ServerConfig>>, TlsError> {
    if config.tls_port == 0 {
        return Ok(None);
    }
    let provider = provider(config)?;
    let versions = ciphers::versions(&config.tls_protocols).map_err(blame("tls-protocols"))?;
    let chain =
        required(&config.tls_cert_file).and_then(certificates).map_err(blame("tls-cert-file"))?;
    let key =
        required(&config.tls_key_file).and_then(private_key).map_err(blame("tls-key-file"))?;

    let mut settings = ServerConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&versions)
        .map_err(blame("tls-protocols"))?
        .with_client_cert_verifier(verifier(config, provider)?)
        .with_single_cert(chain, key)
        .map_err(blame("tls-cert-file and tls-key-file"))?;
    settings.ignore_client_order = config.tls_prefer_server_ciphers;
    if config.tls_session_caching {
        let lifetime = Duration::from_secs(config.tls_session_cache_timeout);
        settings.session_storage = Arc::new(Sessions::new(config.tls_session_cache_size, lifetime));
    } else {
        settings.session_storage = Arc::new(NoServerSessionStorage {});
        settings.send_tls13_tickets = 0;
    }
    Ok(Some(Arc::new(settings)))
}

/// A certificate is all that tells a node from a stranger, so the bus always asks for one.
pub fn load_for_bus(config: &Config) -> Result<Option<Arc<ServerConfig>>, TlsError> {
    let mut strict = config.clone();
    (strict.tls_auth_clients, strict.tls_session_caching) = (ClientCertificates::Yes, false);
    load_client(config).and_then(|_| load(&strict))
}

/// The first common name of a certificate's subject, if it is in an encoding that extends ASCII.
pub fn common_name(certificate: &[u8]) -> Option<Vec<u8>> {
    const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");
    let subject = Certificate::from_der(certificate).ok()?.tbs_certificate.subject;
    let name = subject.0.iter().flat_map(|part| part.0.iter()).find(|it| it.oid == COMMON_NAME)?;
    matches!(name.value.tag(), Tag::Utf8String | Tag::PrintableString | Tag::Ia5String)
        .then(|| name.value.value().to_vec())
}

fn provider(config: &Config) -> Result<Arc<CryptoProvider>, TlsError> {
    let cipher_suites = [
        ciphers::of_tls13(&config.tls_ciphersuites).map_err(blame("tls-ciphersuites"))?,
        ciphers::of_tls12(&config.tls_ciphers).map_err(blame("tls-ciphers"))?,
    ];
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
    let provider = ring::default_provider();
    Ok(Arc::new(CryptoProvider { cipher_suites: cipher_suites.concat(), ..provider }))
}

fn authorities(config: &Config) -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    if let Some(file) = &config.tls_ca_cert_file {
        trust(file, &mut roots).map_err(blame("tls-ca-cert-file"))?;
    }
    if let Some(folder) = &config.tls_ca_cert_dir {
        trust_folder(folder, &mut roots).map_err(blame("tls-ca-cert-dir"))?;
    }
    Ok(roots)
}

fn verifier(
    config: &Config,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
    let roots = authorities(config)?;
    let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider);
    let verifier = match config.tls_auth_clients {
        ClientCertificates::No => return Ok(WebPkiClientVerifier::no_client_auth()),
        ClientCertificates::Optional => verifier.allow_unauthenticated(),
        ClientCertificates::Yes => verifier,
    };
    // Naming every authority would overflow the handshake when they are a system's whole store.
    verifier.clear_root_hint_subjects().build().map_err(|_| {
        blame("tls-auth-clients")(
            "checking clients needs an authority, in tls-ca-cert-file or under its \
             `openssl rehash` name in tls-ca-cert-dir",
        )
    })
}

fn trust(file: &Path, roots: &mut RootCertStore) -> Result<(), String> {
    let mut authorities = certificates(file)?.into_iter();
    authorities.try_for_each(|authority| roots.add(authority)).map_err(about(file))
}

/// OpenSSL sees only names such as `5ad8a5d6.0`, so any other file there was never meant to be trusted.
fn trust_folder(folder: &Path, roots: &mut RootCertStore) -> Result<(), String> {
    let hashed_name = glob::Pattern::new(&format!("{}.[0-9]", "[0-9a-f]".repeat(8)));
    let hashed_name = hashed_name.expect("the pattern is valid");
    for entry in fs::read_dir(folder).map_err(about(folder))? {
        let entry = entry.map_err(about(folder))?;
        if hashed_name.matches_path(entry.file_name().as_ref()) {
            trust(&entry.path(), roots)?;
        }
    }
    Ok(())
}

fn required(path: &Option<PathBuf>) -> Result<&Path, String> {
    Ok(path.as_deref().ok_or("tls-port needs it")?)
}

fn about<Problem: Display>(path: &Path) -> impl Fn(Problem) -> String {
    move |problem| format!("{}: {problem}", path.display())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let file = open(path).map_err(about(path))?;
    let found: Result<Vec<_>, _> = CertificateDer::pem_reader_iter(file).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or("expected certificates in PEM").map_err(about(path))
}

/// The parser's own errors are dropped, because they may quote the key.
fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_reader(open(path).map_err(about(path))?)
        .map_err(|_| about(path)("expected a private key in PEM, not encrypted"))
}

/// A pipe or a device could keep every client waiting.
fn open(path: &Path) -> io::Result<File> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(io::Error::other(format!("expected a regular file of at most {limit} MB")));
    }
    File::open(path)
}
