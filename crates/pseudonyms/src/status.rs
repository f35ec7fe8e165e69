//! An operator's view of a running server of pseudonyms.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use veilsum_common::Error;
use veilsum_http::OwnServer;
use veilsum_http::routes::STATUS;

use crate::Forecast;
use crate::folder::{Contact, ServerFolder};

/// What a server of pseudonyms tells its operator.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ServerStatus {
    /// The server's number.
    pub server: u8,
    /// The clients that it trusts.
    pub clients: usize,
    /// The batches that are under way.
    pub open_batches: usize,
    /// For each back end and quorum that it has ever had any for.
    pub material: Vec<Material>,
    /// For each back end that it has used lately, how long its material will last.
    #[serde(default)]
    pub forecasts: Vec<Forecast>,
    /// What it cannot read or keep, each with its fix.
    pub faults: Vec<String>,
}

/// A server's material for one back end and one quorum.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Material {
    /// The back end's name.
    pub backend: String,
    /// The servers' numbers, with commas between.
    pub quorum: String,
    /// The evaluations that it is still good for.
    pub left: u64,
    /// The evaluations that are spent.
    pub spent: u64,
    /// Whether it is time for a refill.
    pub low: bool,
}

/// Asks the server of pseudonyms whose folder this is.
pub fn server_status(folder: &ServerFolder) -> Result<ServerStatus, Error> {
    let Contact { address, certificate, .. } = folder.contact()?;
    let (kind, listen) = (("server", "veilsum oprf serve"), Some(folder.settings()?.listen));
    OwnServer::new(kind, folder.directory(), listen, (address.clone(), certificate))?.report(STATUS)
}
