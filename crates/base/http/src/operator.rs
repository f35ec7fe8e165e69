//! An operator's way to its own running server, of any kind.

use std::net::SocketAddr;

use serde::de::DeserializeOwned;
use veilsum_common::{Error, Reason, Route, Transport};
use veilsum_party::{Address, Directory, file};

use crate::Connection;

/// An operator's connection to its own server, with the token from that server's directory.
#[derive(Debug)]
pub struct OwnServer {
    connection: Connection,
    address: Address,
    command: &'static str,
}

impl OwnServer {
    /// Goes over loopback if the server listens there, and otherwise to the address that others have for it. Errors call
    /// the server by its `role`, and advise `command` for starting it.
    pub fn new(
        (role, command): (&str, &'static str),
        directory: &Directory,
        listen: Option<SocketAddr>,
        (address, certificate): (Address, &str),
    ) -> Result<OwnServer, Error> {
        let (address, token) = (listen.and_then(Address::local).unwrap_or(address), directory.read_text(file::TOKEN)?);
        Ok(OwnServer {
            connection: Connection::new(role, &address, certificate, Some(token.expose()))?,
            address,
            command,
        })
    }

    /// The JSON that `route` gives for an empty request.
    pub fn report<T: DeserializeOwned>(&self, route: Route) -> Result<T, Error> {
        self.report_on(route, &[])
    }

    /// The JSON that `route` gives for `body`.
    pub fn report_on<T: DeserializeOwned>(&self, route: Route, body: &[u8]) -> Result<T, Error> {
        serde_json::from_slice(&self.call(route, body)?).map_err(|error| Error::refused(Reason::Malformed, error))
    }

    /// Makes a request, and words a failure for the operator.
    pub fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        let OwnServer { connection, address, command } = self;
        connection.call(route, body).map_err(|refusal| match refusal.reason() {
            Reason::TryAgain => refusal.with_fix(format!("start it with `{command}`; if it is running, see its log")),
            Reason::Credential => {
                Error::refused(Reason::Credential, format_args!("the server at {address} is not this folder's"))
                    .with_fix("stop it, or if operator.token has changed, restart it")
            }
            _ => refusal,
        })
    }
}
