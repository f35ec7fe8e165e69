//! A server's certificates and keys, taken up again whenever their files change.

use std::sync::{Arc, Mutex, PoisonError};

use rustls::ServerConfig;
use rustls::client::verify_server_name;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;
use veilsum_common::Error;
use veilsum_core::Secret;
use veilsum_party::{Directory, file};

/// The texts of the chain and of the key.
type Files = [Secret<String>; 2];

/// The names of those files.
type Names = [&'static str; 2];

const ON_CARD: Names = [file::CERTIFICATE, file::TLS_KEY];
const PUBLIC: Names = [file::PUBLIC_CERTIFICATE, file::PUBLIC_TLS_KEY];

struct Certificates {
    directory: Directory,
    on_card: Mutex<Current>,
    public: Mutex<Current>,
}

veilsum_core::opaque_debug!(Certificates);

struct Current {
    names: Names,
    /// What the files last held, usable or not; `None` while they cannot be read.
    files: Option<Files>,
    key: Option<Arc<CertifiedKey>>,
}

/// TLS 1.3 with the certificates that are in `directory` at each handshake. Reading small files costs far less than
/// the handshake, and unlike a comparison of their times it misses no way of replacing them.
pub(super) fn acceptor(directory: &Directory) -> Result<TlsAcceptor, Error> {
    let load = |names: Names, is_there: bool| -> Result<Mutex<Current>, Error> {
        let files = is_there.then(|| read_files(directory, names)).transpose()?;
        Ok(Mutex::new(Current { names, key: files.as_ref().map(|files| parse(files, names)).transpose()?, files }))
    };
    let (on_card, public) = (load(ON_CARD, true)?, load(PUBLIC, directory.file(file::PUBLIC_CERTIFICATE).exists())?);
    let builder = ServerConfig::builder_with_provider(Arc::new(default_provider()));
    let builder =
        builder.with_protocol_versions(&[&rustls::version::TLS13]).map_err(|error| unusable(&error, ON_CARD))?;
    let certificates = Arc::new(Certificates { directory: directory.clone(), on_card, public });
    Ok(Arc::new(builder.with_no_client_auth().with_cert_resolver(certificates)).into())
}

impl ResolvesServerCert for Certificates {
    /// The card's certificate keeps its own names, as the other parties trust no other.
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let renewed =
            |current: &Mutex<Current>| current.lock().unwrap_or_else(PoisonError::into_inner).renew(&self.directory);
        let on_card = renewed(&self.on_card)?;
        let other_name = hello.server_name().filter(|name| !is_for(&on_card, name));
        other_name.and_then(|name| renewed(&self.public).filter(|public| is_for(public, name))).or(Some(on_card))
    }
}

impl Current {
    /// A renewal writes one file after the other, so the last usable pair serves until there is a new one.
    fn renew(&mut self, directory: &Directory) -> Option<Arc<CertifiedKey>> {
        let files = read_files(directory, self.names);
        if texts(files.as_ref().ok()) != texts(self.files.as_ref()) {
            match files.as_ref().map_err(Error::clone).and_then(|files| parse(files, self.names)) {
                Ok(key) => {
                    tracing::info!(file = self.names[0], "loaded a new certificate");
                    self.key = Some(key);
                }
                Err(problem) => {
                    tracing::error!(cause = problem.cause(), fix = problem.fix(), "keeping the old certificate")
                }
            }
            self.files = files.ok();
        }
        self.key.clone()
    }
}

fn is_for(key: &CertifiedKey, name: &str) -> bool {
    let certificate = key.end_entity_cert().and_then(ParsedCertificate::try_from).ok();
    certificate.zip(ServerName::try_from(name).ok()).is_some_and(|(own, name)| verify_server_name(&own, &name).is_ok())
}

fn read_files(directory: &Directory, [chain, key]: Names) -> Result<Files, Error> {
    Ok([directory.read_text(chain)?, directory.read_text(key)?])
}

fn texts(files: Option<&Files>) -> Option<[&String; 2]> {
    files.map(|files| files.each_ref().map(Secret::expose))
}

fn parse([chain, key]: &Files, names: Names) -> Result<Arc<CertifiedKey>, Error> {
    let parse = || -> Result<CertifiedKey, Box<dyn std::error::Error>> {
        let chain = CertificateDer::pem_slice_iter(chain.expose().as_bytes()).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes()).map_err(|_| "the key is not in PEM")?;
        Ok(CertifiedKey::from_der(chain, key, &default_provider())?)
    };
    parse().map(Arc::new).map_err(|error| unusable(&*error, names))
}

fn unusable(error: &dyn std::error::Error, [chain, key]: Names) -> Error {
    Error::new(format!("cannot use {chain} and {key}: {error}"), "give a certificate chain and its key, in PEM")
}
