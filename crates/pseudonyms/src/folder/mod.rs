//! The folders of the dealer, the servers and the clients of pseudonyms. `docs/pseudonyms.md` lists their files.

mod client;
mod dealer;
mod records;
mod server;

use std::path::Path;

pub use client::{ClientCard, ClientFolder};
pub use dealer::{DealerFolder, RefillRequest};
pub(crate) use records::Records;
use serde::{Deserialize, Serialize};
pub use server::{ServerFolder, ServerSettings, TrustedClient};
use veilsum_common::{Digest, Error};
use veilsum_oprf::Committee;
use veilsum_party::{Address, Directory, Mode, file, read_public, show};

/// The subfolder from which a server takes the dealer's files.
pub const INCOMING: &str = "incoming";
const PARCEL_EXTENSION: &str = "lot";
const DEALER_KEY: &str = "dealer.key";
const SERVER_KEY: &str = "server.key";

/// `committee.toml`, which is public.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Listing {
    #[serde(with = "hex")]
    deployment: Digest,
    threshold: u8,
    /// The servers, from the first.
    servers: Vec<Contact>,
}

/// How a server is reached.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Contact {
    /// Where.
    pub address: Address,
    /// In PEM: its TLS certificate, or that of the authority that issues it. No other is trusted.
    pub certificate: String,
}

impl Listing {
    /// Reads the file, or that of a folder.
    fn read(path: &Path) -> Result<(Listing, Committee), Error> {
        let path = if path.is_dir() { path.join(file::COMMITTEE) } else { path.into() };
        let listing: Listing = read_public(&path, file::COMMITTEE)?;
        let committee = Committee::new(listing.servers.len().try_into().unwrap_or(u8::MAX), listing.threshold);
        Ok((listing, committee.map_err(|error| Error::from(error).at(show(&path)))?))
    }

    /// Last, as it marks a folder as whole.
    fn write(&self, directory: &Directory) -> Result<(), Error> {
        let heading = "Public. A new client needs it, for `veilsum oprf setup`.";
        directory.write(file::COMMITTEE, heading, self, Mode::Public)
    }
}

/// Opens a folder of pseudonyms that has the file that only one kind has.
fn open_directory(path: &Path, mark: &str, whose: &str, example: &str) -> Result<Directory, Error> {
    let directory = Directory::open(path, file::COMMITTEE)?;
    if directory.has(file::COMMITTEE) && directory.has(mark) {
        return Ok(directory);
    }
    let fix = format!("name one that `veilsum oprf deal` made, such as DIR/{example}");
    Err(Error::new(format!("{} is not the folder of {whose} of pseudonyms", show(path)), fix))
}
