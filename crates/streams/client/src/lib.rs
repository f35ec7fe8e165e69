//! The parties of a deployment that make requests: gateways, analysts and operators.
//!
//! ```no_run
//! use std::time::Duration;
//! use veilsum_client::{Analyst, connect};
//! use veilsum_folder::Folder;
//!
//! let folder = Folder::open("deployment/analyst".as_ref())?;
//! let (analyst, leader) = (Analyst::open(&folder)?, connect(&folder, Duration::from_secs(5))?);
//! let preview = analyst.preview(&leader, "SELECT SUM(kwh) FROM readings WHERE time < '2026-01-01'")?;
//! let table = preview.answer(&leader, &mut getrandom::SysRng)?;
//! # Ok::<(), veilsum_common::Error>(())
//! ```

pub mod agent;
mod analyst;
mod events;
mod operator;
mod spelling;
mod status;
mod turns;
mod upload;
mod views;

use std::time::Duration;

pub use analyst::{Analyst, Preview};
pub use operator::{Admitted, Amended, admit, amend, cancel, resume};
pub use spelling::{round_of, stream_id, stream_ids};
pub use status::{QueryStatus, StatusReport, status};
pub use upload::{UploadOptions, Uploaded, erase, open_gateway, upload, upload_with, withdraw};
use veilsum_common::{Error, Transport};
use veilsum_core::Role;
use veilsum_core::codec::Decode;
use veilsum_folder::Folder;
use veilsum_http::{Connection, Retry};
use veilsum_protocol::{Amendments, routes};
pub use views::{Refreshed, View, Views};

/// A connection to the leader that a gateway or an analyst trusts. A request that fails for a
/// passing reason is repeated for up to `patience`.
pub fn connect(folder: &Folder, patience: Duration) -> Result<Retry<Connection>, Error> {
    let (_, leader) = folder.server(Role::Leader)?;
    Ok(Retry::new(Connection::new(Role::Leader, &leader.address, &leader.certificate, None)?, patience))
}

fn amendments(leader: &dyn Transport) -> Result<Amendments, Error> {
    Ok(Amendments::decode(&leader.call(routes::AMENDMENTS, &[])?)?)
}
