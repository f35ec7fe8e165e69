//! Cards, and the file of those that a party trusts. It is not part of the database, so restoring a backup undoes no
//! revocation.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use veilsum_common::{Digest, Error};

use super::{Directory, Mode, file, toml_file};

/// What a product keeps in `trust.toml`.
pub trait TrustStore: Serialize + DeserializeOwned {
    /// The file's first line, which names the commands that change it.
    const HEADING: &str;
    /// Who may read the file.
    const MODE: Mode;
}

impl Directory {
    /// Reads whom the party trusts.
    pub fn trusted<T: TrustStore>(&self) -> Result<T, Error> {
        self.read(file::TRUST)
    }

    /// Replaces whom the party trusts.
    pub fn write_trust<T: TrustStore>(&self, trust: &T) -> Result<(), Error> {
        self.write(file::TRUST, T::HEADING, trust, T::MODE)
    }

    /// Changes whom the party trusts, unless `change` fails. Commands that do so at the same time take turns.
    pub fn change_trust<T: TrustStore>(&self, change: impl FnOnce(&mut T) -> Result<(), Error>) -> Result<(), Error> {
        let _lock = self.lock(file::TRUST)?;
        let mut trust = self.trusted()?;
        change(&mut trust)?;
        self.write_trust(&trust)
    }
}

/// Reads a file that another party has handed out, such as its card. If `path` is a directory, that is its file `name`.
pub fn read_public<T: DeserializeOwned>(path: &Path, name: &str) -> Result<T, Error> {
    toml_file::read(&if path.is_dir() { path.join(name) } else { path.into() })
}

/// A short form of a digest or a key, for two people to compare by another channel.
pub fn fingerprint(digest: &Digest) -> String {
    digest[..16].chunks(4).map(hex::encode).collect::<Vec<String>>().join("-")
}
