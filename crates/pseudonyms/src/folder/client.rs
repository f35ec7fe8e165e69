//! A client's folder.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use veilsum_common::text::{is_unprintable, quote};
use veilsum_common::{Digest, Error};
use veilsum_oprf::Committee;
use veilsum_party::{Directory, Identity, Mode, PublicKey, file, fingerprint, read_public};

use super::{Contact, Listing, open_directory};

const MAX_NAME_CHARS: usize = 60;

/// All that a server needs to know of a client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ClientCard {
    /// What operators know it by.
    pub name: String,
    #[serde(with = "hex")]
    pub(super) deployment: Digest,
    /// The client's signing key.
    #[serde(with = "hex")]
    pub key: PublicKey,
}

impl ClientCard {
    /// Reads a card, or that of a folder.
    pub fn read(path: &Path) -> Result<ClientCard, Error> {
        let card: ClientCard = read_public(path, file::CARD)?;
        check_name(&card.name).map(|()| card)
    }

    /// A short form of its key, for its owner and an operator to compare by another channel.
    pub fn fingerprint(&self) -> String {
        fingerprint(&self.key)
    }
}

fn check_name(name: &str) -> Result<(), Error> {
    if (1..=MAX_NAME_CHARS).contains(&name.chars().count()) && name.trim() == name && !name.contains(is_unprintable) {
        return Ok(());
    }
    let fix = format!("use 1 to {MAX_NAME_CHARS} printable characters, with no space at either end");
    Err(Error::new(format!("{} cannot name a client", quote(name)), fix))
}

/// An opened folder of a client.
#[derive(Clone, Debug)]
pub struct ClientFolder {
    pub(super) directory: Directory,
    listing: Listing,
    committee: Committee,
}

impl ClientFolder {
    /// Makes a secret and a card in a new or empty folder, for the servers in a `committee.toml`.
    pub fn create(path: &Path, committee: &Path, name: &str) -> Result<ClientCard, Error> {
        let (listing, _) = Listing::read(committee)?;
        check_name(name)?;
        let directory = Directory::create(path)?;
        let key = Identity::new(listing.deployment, directory.create_seed()?).signing_key();
        let card = ClientCard { name: name.into(), deployment: listing.deployment, key };
        let heading = "Public. Give it to each server's operator, for `veilsum oprf trust`.";
        directory.write(file::CARD, heading, &card, Mode::Public)?;
        listing.write(&directory).map(|()| card)
    }

    /// Reads its servers.
    pub fn open(path: &Path) -> Result<ClientFolder, Error> {
        let directory = open_directory(path, file::SECRETS, "a client", "client")?;
        Listing::read(path).map(|(listing, committee)| ClientFolder { directory, listing, committee })
    }

    /// How many servers there are, and how many are needed.
    pub fn committee(&self) -> Committee {
        self.committee
    }

    /// The servers' addresses and certificates, from the first.
    pub fn contacts(&self) -> &[Contact] {
        &self.listing.servers
    }

    /// The client's secret.
    pub fn identity(&self) -> Result<Identity, Error> {
        Ok(Identity::new(self.listing.deployment, self.directory.seed()?))
    }

    /// Waits until no other command uses its database. Returns that file's path, and a lock that lasts until it is dropped.
    pub fn wait_for_database(&self) -> Result<(PathBuf, File), Error> {
        Ok((self.directory.file(file::DATABASE), self.directory.lock(file::SECRETS)?))
    }
}
