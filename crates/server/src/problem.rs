//! Refusals as HTTP responses.

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use veilsum_client::ProblemDocument;
use veilsum_protocol::{Reason, Refusal};

const MEDIA_TYPE: &str = "application/problem+json";

pub(crate) struct Refused(Refusal);

impl<T: Into<Refusal>> From<T> for Refused {
    fn from(refusal: T) -> Refused {
        Refused(refusal.into())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let reason = self.0.reason;
        let mut response = (status(reason), [(CONTENT_TYPE, MEDIA_TYPE)], document(self.0.clone())).into_response();
        if reason.is_temporary() {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1));
        } else if reason.status() == 401 {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        // For the log.
        response.extensions_mut().insert(self.0);
        response
    }
}

/// A whole response, for a connection that is refused before its request is read.
pub(crate) fn raw_response(refusal: Refusal) -> String {
    let (status, retry) =
        (status(refusal.reason), if refusal.reason.is_temporary() { "retry-after: 1\r\n" } else { "" });
    let body = document(refusal);
    format!(
        "HTTP/1.1 {status}\r\ncontent-type: {MEDIA_TYPE}\r\n{retry}content-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    )
}

fn status(reason: Reason) -> StatusCode {
    StatusCode::from_u16(reason.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

fn document(refusal: Refusal) -> String {
    serde_json::to_string(&ProblemDocument::from(refusal)).unwrap_or_default()
}
