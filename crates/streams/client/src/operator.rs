//! An operator's orders to a running server.

use serde::{Deserialize, Serialize};
use veilsum_common::{Error, Reason};
use veilsum_core::codec::Encode;
use veilsum_folder::{Folder, Party};
use veilsum_http::OwnServer;
use veilsum_protocol::{Amendment, routes};
use veilsum_task::Round;

/// What an operator has admitted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Admitted {
    /// Pairs of a stream and a round that gain, change or lose a value.
    pub readings: u64,
    /// The streams that these belong to.
    pub streams: u64,
    /// The streams that are erased.
    pub erasures: u64,
    /// Whether all of that is known to count now. Only the leader can know.
    pub is_in_force: bool,
}

/// What came of an operator's amendment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Amended {
    /// The version of the task that it makes, counted from 1.
    pub version: u16,
    /// Whether it is known to be in force now. Until it is, only the leader can know.
    pub is_in_force: bool,
}

/// Approves the changes that the server whose folder this is holds now, and no later ones. They count once the other
/// server's operator has done the same.
pub fn admit(folder: &Folder) -> Result<Admitted, Error> {
    own_server(folder)?.report(routes::ADMIT)
}

/// Approves the task file `text` from round `start` on, at the server whose folder this is. It takes effect once the other
/// server's operator has approved the same.
pub fn amend(folder: &Folder, text: &str, start: Round) -> Result<Amended, Error> {
    // The server numbers the version itself.
    let reply =
        own_server(folder)?.report_on(routes::AMEND, &Amendment { version: 0, start, text: text.into() }.encode());
    reply
        .map_err(|error| if error.reason() == Reason::Invalid { Error::new(error.cause(), error.fix()) } else { error })
}

/// Has the server whose folder this is stop a query that [`status`](crate::status) lists, on both servers. Its analyst gets
/// [`Reason::Cancelled`].
pub fn cancel(folder: &Folder, id: &str) -> Result<(), Error> {
    own_server(folder)?.call(routes::CANCEL, id.as_bytes())?;
    Ok(())
}

/// Has the leader whose folder this is stop waiting for the [awaited gateways](crate::StatusReport::awaited_gateways), so that queries are
/// answered without the readings that they have not sent again. Returns their names.
pub fn resume(folder: &Folder) -> Result<Vec<String>, Error> {
    folder.expect(Party::Leader)?;
    own_server(folder)?.report(routes::RESUME)
}

pub(crate) fn own_server(folder: &Folder) -> Result<OwnServer, Error> {
    let (role, card) = (folder.role()?, folder.card()?.server.ok_or_else(|| Error::from(Reason::NoRoute))?);
    let public = (card.address, &*card.certificate);
    OwnServer::new((&role.to_string(), "veilsum serve"), folder.directory(), folder.settings().listen, public)
}
