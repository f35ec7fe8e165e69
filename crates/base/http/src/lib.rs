//! HTTPS between veilsum's parties, for every product.
//!
//! A client has a [`Connection`] to one server, usually inside a [`Retry`]. With the feature `server`, a product mounts
//! handlers on its routes, and gets TLS, limits, logs, metrics, an OpenAPI document and the operator's [`routes`].

mod connection;
mod operator;
mod problem;
mod proxy;
mod retry;
pub mod routes;
#[cfg(feature = "server")]
pub mod server;

pub use connection::{Connection, public_agent};
pub use operator::OwnServer;
pub use retry::{Retry, retry};
