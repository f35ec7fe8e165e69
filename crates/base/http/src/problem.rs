//! What went wrong in HTTP or TLS, as a refusal.

use std::io::ErrorKind;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustls::CertificateError;
use rustls::pki_types::UnixTime;
use serde::{Deserialize, Serialize};
use ureq::http::HeaderMap;
use utoipa::ToSchema;
use utoipa::openapi::{ObjectBuilder, Type};
use veilsum_common::{Error, Reason};

const PROBLEM_TYPE: &str = "urn:veilsum:problem:";

/// A refusal in HTTP, as RFC 9457 has it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Problem)]
pub(crate) struct ProblemDocument {
    #[schema(schema_with = problem_types)]
    r#type: String,
    title: String,
    status: u16,
    detail: String,
    fix: String,
    /// Whether the refusal is another server's, which this one passes on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    forwarded: bool,
}

fn problem_types() -> ObjectBuilder {
    let types = Reason::ALL.iter().map(|reason| format!("{PROBLEM_TYPE}{}", reason.slug()));
    ObjectBuilder::new().schema_type(Type::String).enum_values(Some(types))
}

/// No error leaves a server in any other way, so this is where its private cause is dropped.
impl From<Error> for ProblemDocument {
    fn from(error: Error) -> ProblemDocument {
        let (reason, refusal) = (error.reason(), error.into_refusal());
        ProblemDocument {
            r#type: format!("{PROBLEM_TYPE}{}", reason.slug()),
            title: reason.cause().into(),
            status: reason.status(),
            detail: refusal.cause().into(),
            fix: refusal.fix().into(),
            forwarded: refusal.is_remote(),
        }
    }
}

/// A server, as errors name it.
#[derive(Debug)]
pub(crate) struct ServerName {
    pub(crate) role: String,
    /// The server's address, and any proxy on the way.
    pub(crate) place: String,
}

impl ServerName {
    /// The refusal in a response that is no success.
    pub(crate) fn refusal(&self, status: u16, headers: &HeaderMap, body: &[u8]) -> Error {
        let refusal = match serde_json::from_slice::<ProblemDocument>(body) {
            Ok(document) => self.documented(status, document),
            Err(_) => self.undocumented(status),
        };
        refusal.remote(retry_after(headers))
    }

    fn documented(&self, status: u16, document: ProblemDocument) -> Error {
        let slug = document.r#type.strip_prefix(PROBLEM_TYPE);
        match Reason::ALL.iter().copied().find(|reason| slug == Some(reason.slug())).unwrap_or(reason_for(status)) {
            // Its own words are for its operator, and do not say which server it is.
            Reason::Storage if !document.forwarded => {
                Error::refused(Reason::Storage, format_args!("the {} has a fault: {}", self.role, document.detail))
            }
            reason => Error::refused(reason, document.detail).with_fix(document.fix),
        }
    }

    /// Without a problem document, the response is a proxy's or another program's.
    fn undocumented(&self, status: u16) -> Error {
        let ServerName { role, place } = self;
        match reason_for(status) {
            Reason::TooLarge => Error::refused(
                Reason::TooLarge,
                format_args!("a proxy of the {role} at {place} finds the request too large"),
            )
            .with_fix("have its operator raise the proxy's limit; docs/operations.md has the settings"),
            reason => Error::refused(reason, format_args!("{place} answered with HTTP status {status}")),
        }
    }

    /// Why there was no response.
    pub(crate) fn unreached(&self, error: &ureq::Error) -> Error {
        let ServerName { role, place } = self;
        let tls = match error {
            ureq::Error::Rustls(error) => Some(error),
            ureq::Error::Io(error) => error.get_ref().and_then(|inner| inner.downcast_ref()),
            _ => None,
        };
        let date = |time: &UnixTime| httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(time.as_secs()));
        match (tls, error) {
            (Some(rustls::Error::InvalidCertificate(CertificateError::ExpiredContext { not_after, .. })), _) => {
                let cause = format!("the certificate of the {role} at {place} expired on {}", date(not_after));
                Error::refused(Reason::CertificateExpired, cause)
            }
            (Some(rustls::Error::InvalidCertificate(CertificateError::NotValidYetContext { not_before, .. })), _) => {
                let cause = format!("the certificate of the {role} at {place} is not valid until {}", date(not_before));
                Error::refused(Reason::TryAgain, cause).with_fix("check this machine's clock, or wait")
            }
            (Some(_), _) => {
                Error::refused(Reason::NoRoute, format_args!("{place} is not the {role} on the card: {error}"))
                    .with_fix("check the address, and that both folders are of one deployment and have the latest card")
            }
            (None, ureq::Error::Io(error)) if error.kind() == ErrorKind::UnexpectedEof => {
                Error::refused(Reason::TryAgain, format_args!("the {role} at {place} went away before it had replied"))
            }
            (None, _) => {
                Error::refused(Reason::TryAgain, format_args!("the {role} at {place} cannot be reached: {error}"))
                    .with_fix("check that it is running, and try again")
            }
        }
    }

    pub(crate) fn silent(&self, time: Duration) -> Error {
        let ServerName { role, place } = self;
        Error::refused(Reason::TryAgain, format_args!("the {role} at {place} has been silent for {} s", time.as_secs()))
            .with_fix("check that it is running, and try again")
    }
}

fn reason_for(status: u16) -> Reason {
    match status {
        413 => Reason::TooLarge,
        429 => Reason::Busy,
        // These two say that whatever is there will never take such a request.
        501 | 505 => Reason::NoRoute,
        408 | 425 | 500..=599 => Reason::TryAgain,
        _ => Reason::NoRoute,
    }
}

/// `Retry-After` is a number of seconds or a date. A date is by the sender's clock, which `Date` gives.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |name: &str| httpdate::parse_http_date(text(name)?).ok();
    match text("retry-after")?.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => date("retry-after")?.duration_since(date("date").unwrap_or_else(SystemTime::now)).ok(),
    }
}
