//! The routes that every kind of server has for its operator.

use veilsum_common::Content::{Json, Metrics, Text};
use veilsum_common::{Access, Route};

/// Tells a live process from a dead one. A client that waits for long work also uses it as a heartbeat.
pub const HEALTH: Route = Route::get("health", "/healthz", "Whether the process serves").gives(Text("ok")).within(10);

/// Tells a load balancer whether to send requests.
pub const READY: Route = Route::get("readiness", "/readyz", "Whether the server can do its work")
    .gives(Text("ready; otherwise the status is 503."));

/// Gives the server's state. It holds counts of who reported, so even a caller on loopback needs the token.
pub const STATUS: Route = Route::get("status", "/v1/status", "The server's state")
    .only_for(Access::Operator)
    .gives(Json("What the `status` command prints."))
    .within(10);

/// Gives Prometheus the figures of [`STATUS`], and counts of requests.
pub const METRICS: Route =
    Route::get("metrics", "/metrics", "Metrics for Prometheus").only_for(Access::Operator).gives(Metrics);

/// Describes the routes of the server that is asked.
pub const OPENAPI: Route = Route::get("description", "/openapi.json", "This document").gives(Json("OpenAPI 3.1."));
