//! A party's secret file, and the rotation of a server's keys.

use serde::{Deserialize, Serialize};
use veilsum_common::time::Instant;
use veilsum_common::{Digest, Error};
use veilsum_core::Secret;
use veilsum_core::prf::SymmetricKey;
use veilsum_party::{Directory, Identity, Mode, file, random_secret, secret_hex};
use veilsum_protocol::{Announcement, Opener};

use crate::Folder;

/// `secrets.toml`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Secrets {
    #[serde(with = "hex")]
    pub(crate) task: Digest,
    #[serde(with = "secret_hex")]
    seed: SymmetricKey,
    /// Whether a server was set up to verify devices. That cannot change but by an amendment.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) verifies_devices: bool,
    /// A server's keys for enrolments, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub enrolment_keys: Vec<ServerKey>,
}

/// One generation of a server's key for enrolments.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerKey {
    /// The key's number, which rises with each rotation.
    pub generation: u32,
    #[serde(with = "secret_hex")]
    seed: SymmetricKey,
    /// When it stops taking enrolments, in microseconds from 1970.
    pub expires: Option<Instant>,
}

impl ServerKey {
    /// The key pair.
    pub fn opener(&self) -> Opener {
        Opener::new(&self.seed)
    }
}

impl Secrets {
    pub(crate) fn generate(task: Digest) -> Result<Secrets, Error> {
        Ok(Secrets { task, seed: random_secret()?, verifies_devices: false, enrolment_keys: Vec::new() })
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity::new(self.task, Secret::new(*self.seed.expose()))
    }

    pub(crate) fn add_key(&mut self) -> Result<Announcement, Error> {
        let generation = self.enrolment_keys.last().map_or(1, |last| last.generation.saturating_add(1));
        let key = ServerKey { generation, seed: random_secret()?, expires: None };
        let announcement = Announcement::new(&self.identity(), generation, key.opener().public_key());
        self.enrolment_keys.push(key);
        Ok(announcement)
    }

    pub(crate) fn write(&self, directory: &Directory) -> Result<(), Error> {
        directory.write(file::SECRETS, "Secret. Keep a safe copy, and give it to nobody.", self, Mode::Secret)
    }
}

impl Folder {
    /// Reads its secrets.
    pub fn secrets(&self) -> Result<Secrets, Error> {
        self.directory.read(file::SECRETS)
    }

    /// Gives a server a new key for enrolments, and returns its generation. Older keys take
    /// enrolments until `overlap_ends` at the latest.
    pub fn rotate(&self, overlap_ends: Instant) -> Result<u32, Error> {
        self.role()?;
        let _lock = self.directory.lock(file::SECRETS)?;
        let mut secrets = self.secrets()?;
        for key in &mut secrets.enrolment_keys {
            key.expires = Some(key.expires.unwrap_or(Instant::MAX).min(overlap_ends));
        }
        let generation = secrets.add_key()?.generation;
        secrets.write(&self.directory)?;
        Ok(generation)
    }
}
