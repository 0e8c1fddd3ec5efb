//! The settings for connections to other servers.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::{TlsError, authorities, blame, certificates, ciphers, private_key, provider};
use crate::config::Config;

/// Reads the files afresh, so a new connection has a certificate that was renewed.
pub fn load_client(config: &Config) -> Result<Arc<ClientConfig>, TlsError> {
    let (provider, roots) = (provider(config)?, authorities(config)?);
    if roots.is_empty() {
        return Err(blame("tls-ca-cert-file")("checking another server needs an authority"));
    }
    let verifier =
        SignedByAuthority { roots, algorithms: provider.signature_verification_algorithms };
    let versions = ciphers::versions(&config.tls_protocols).map_err(blame("tls-protocols"))?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)
        .map_err(blame("tls-protocols"))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let [(chain_name, chain), (key_name, key)] = match config.tls_client_cert_file {
        Some(_) => [
            ("tls-client-cert-file", &config.tls_client_cert_file),
            ("tls-client-key-file", &config.tls_client_key_file),
        ],
        None => [("tls-cert-file", &config.tls_cert_file), ("tls-key-file", &config.tls_key_file)],
    };
    let Some(chain) = chain else { return Ok(Arc::new(builder.with_no_client_auth())) };
    let chain = certificates(chain).map_err(blame(chain_name))?;
    let key = key.as_deref().ok_or("a certificate needs it".into()).and_then(private_key);
    let key = key.map_err(blame(key_name))?;
    builder.with_client_auth_cert(chain, key).map(Arc::new).map_err(blame(key_name))
}

/// As Redis does, it takes any name: Sentinel and the cluster name nodes by addresses that no certificate lists.
#[derive(Debug)]
struct SignedByAuthority {
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for SignedByAuthority {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        _name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let own = ParsedCertificate::try_from(own)?;
        verify_server_cert_signed_by_trust_anchor(
            &own,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        )?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
