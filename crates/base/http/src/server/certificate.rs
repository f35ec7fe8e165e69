//! A server's certificate and key, taken up again whenever their files change.

use std::sync::{Arc, Mutex, PoisonError};

use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;
use veilsum_common::Error;
use veilsum_core::Secret;
use veilsum_party::{Directory, file};

/// The texts of the chain and of the key.
type Files = [Secret<String>; 2];

struct Certificate {
    directory: Directory,
    current: Mutex<Current>,
}

veilsum_core::opaque_debug!(Certificate);

struct Current {
    /// What the files last held, usable or not; `None` while they cannot be read.
    files: Option<Files>,
    key: Arc<CertifiedKey>,
}

/// TLS 1.3 with the certificate that is in `directory` at each handshake. Reading two small files costs far less than
/// the handshake, and unlike a comparison of their times it misses no way of replacing them.
pub(super) fn acceptor(directory: &Directory) -> Result<TlsAcceptor, Error> {
    let files = read_files(directory)?;
    let current = Mutex::new(Current { key: parse(&files)?, files: Some(files) });
    let builder = ServerConfig::builder_with_provider(Arc::new(default_provider()));
    let builder = builder.with_protocol_versions(&[&rustls::version::TLS13]).map_err(|error| unusable(&error))?;
    let certificate = Arc::new(Certificate { directory: directory.clone(), current });
    Ok(Arc::new(builder.with_no_client_auth().with_cert_resolver(certificate)).into())
}

impl ResolvesServerCert for Certificate {
    /// A renewal writes one file after the other, so the last usable pair serves until there is a new one.
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let files = read_files(&self.directory);
        if texts(files.as_ref().ok()) != texts(current.files.as_ref()) {
            match files.as_ref().map_err(Error::clone).and_then(parse) {
                Ok(key) => {
                    tracing::info!("loaded a new certificate");
                    current.key = key;
                }
                Err(problem) => {
                    tracing::error!(cause = problem.cause(), fix = problem.fix(), "keeping the old certificate")
                }
            }
            current.files = files.ok();
        }
        Some(Arc::clone(&current.key))
    }
}

fn read_files(directory: &Directory) -> Result<Files, Error> {
    Ok([directory.read_text(file::CERTIFICATE)?, directory.read_text(file::TLS_KEY)?])
}

fn texts(files: Option<&Files>) -> Option<[&String; 2]> {
    files.map(|files| files.each_ref().map(Secret::expose))
}

fn parse([chain, key]: &Files) -> Result<Arc<CertifiedKey>, Error> {
    let parse = || -> Result<CertifiedKey, Box<dyn std::error::Error>> {
        let chain = CertificateDer::pem_slice_iter(chain.expose().as_bytes()).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes()).map_err(|_| "the key is not in PEM")?;
        Ok(CertifiedKey::from_der(chain, key, &default_provider())?)
    };
    parse().map(Arc::new).map_err(|error| unusable(&*error))
}

fn unusable(error: &dyn std::error::Error) -> Error {
    Error::new(
        format!("cannot use {} and {}: {error}", file::CERTIFICATE, file::TLS_KEY),
        "give a certificate chain and its key, in PEM",
    )
}
