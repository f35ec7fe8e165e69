//! Refusals as HTTP responses.

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use veilsum_common::{Error, Reason};

use crate::problem::ProblemDocument;

pub(super) const MEDIA_TYPE: &str = "application/problem+json";

pub(super) fn response(error: Error) -> Response {
    let reason = error.reason();
    let mut response = (status(reason), [(CONTENT_TYPE, MEDIA_TYPE)], document(error.clone())).into_response();
    if reason.is_temporary() {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1));
    } else if reason.status() == 401 {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    // The log takes it from here.
    response.extensions_mut().insert(error);
    response
}

/// A whole response, for a connection that is refused before its request is read.
pub(super) fn raw_response(refusal: Error) -> String {
    let (status, retry) =
        (status(refusal.reason()), if refusal.reason().is_temporary() { "retry-after: 1\r\n" } else { "" });
    let body = document(refusal);
    format!(
        "HTTP/1.1 {status}\r\ncontent-type: {MEDIA_TYPE}\r\n{retry}content-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    )
}

fn status(reason: Reason) -> StatusCode {
    StatusCode::from_u16(reason.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

fn document(refusal: Error) -> String {
    serde_json::to_string(&ProblemDocument::from(refusal)).unwrap_or_default()
}
