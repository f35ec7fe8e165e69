//! What a server can be asked. A product declares each route once, and its clients, its server, its metrics and its
//! OpenAPI document all go by that.

/// An HTTP method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// The method of a request without a body.
    Get,
    /// The method of a request with a body.
    Post,
}

/// Who may call a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Anyone. The body may still have to be signed.
    Public,
    /// Whoever shows the server's `operator.token`.
    Operator,
    /// The other server of a pair, with the token that the two have in common.
    Peer,
}

/// The body of a request or a reply, with its description.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// An empty body.
    Nothing,
    /// A binary message of `docs/formats.md`.
    Message(&'static str),
    /// Plain text.
    Text(&'static str),
    /// JSON.
    Json(&'static str),
    /// OpenMetrics text.
    Metrics,
}

impl Content {
    /// What the body holds, as a sentence.
    pub fn description(self) -> &'static str {
        match self {
            Content::Nothing => "Nothing.",
            Content::Message(description) | Content::Text(description) | Content::Json(description) => description,
            Content::Metrics => "OpenMetrics text.",
        }
    }

    /// The value of its `Content-Type`.
    pub fn media_type(self) -> &'static str {
        match self {
            Content::Nothing | Content::Message(_) => "application/vnd.veilsum",
            Content::Text(_) => "text/plain; charset=utf-8",
            Content::Json(_) => "application/json",
            Content::Metrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

/// One of a server's routes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// The route's OpenAPI `operationId`.
    pub name: &'static str,
    /// The route's method.
    pub method: Method,
    /// The route's path, which also labels it in logs and metrics.
    pub path: &'static str,
    /// What it does.
    pub summary: &'static str,
    /// Who may call it.
    pub access: Access,
    /// What it takes.
    pub request: Content,
    /// The largest body that the server reads.
    pub max_request_bytes: usize,
    /// What it gives.
    pub reply: Content,
    /// How long a client waits for the reply to begin.
    pub timeout_seconds: u32,
    /// Whether a client that waits also checks that the server is alive, and so gives up on a silent one early.
    pub has_heartbeats: bool,
}

impl Route {
    /// A public route that takes and gives nothing, within a minute.
    pub const fn get(name: &'static str, path: &'static str, summary: &'static str) -> Route {
        Route {
            name,
            method: Method::Get,
            path,
            summary,
            access: Access::Public,
            request: Content::Nothing,
            max_request_bytes: 0,
            reply: Content::Nothing,
            timeout_seconds: 60,
            has_heartbeats: false,
        }
    }

    /// Like [`Route::get`], with the other method.
    pub const fn post(name: &'static str, path: &'static str, summary: &'static str) -> Route {
        Route { method: Method::Post, ..Route::get(name, path, summary) }
    }

    /// Sets [`Route::access`].
    pub const fn only_for(self, access: Access) -> Route {
        Route { access, ..self }
    }

    /// Sets [`Route::request`] and [`Route::max_request_bytes`].
    pub const fn takes(self, request: Content, max_request_bytes: usize) -> Route {
        Route { request, max_request_bytes, ..self }
    }

    /// Sets [`Route::reply`].
    pub const fn gives(self, reply: Content) -> Route {
        Route { reply, ..self }
    }

    /// Sets [`Route::timeout_seconds`].
    pub const fn within(self, timeout_seconds: u32) -> Route {
        Route { timeout_seconds, ..self }
    }

    /// Sets [`Route::has_heartbeats`].
    pub const fn with_heartbeats(self) -> Route {
        Route { has_heartbeats: true, ..self }
    }
}
