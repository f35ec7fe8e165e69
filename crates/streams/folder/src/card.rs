//! A party's public file.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use veilsum_common::text::quote;
use veilsum_common::{Digest, Error};
use veilsum_core::Role;
use veilsum_core::codec::Decode;
use veilsum_party::{Address, PublicKey, file, fingerprint, read_public};
use veilsum_protocol::Announcement;
use veilsum_protocol::Announcements;
use veilsum_task::{Devices, Task};

use crate::Folder;

/// The kinds of party.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    /// The server that devices and analysts talk to.
    Leader,
    /// The other server.
    Helper,
    /// A gateway, which enrols devices and uploads for them.
    Devices,
    /// Someone who queries.
    Analyst,
}

impl Party {
    /// All four.
    pub const ALL: [Party; 4] = [Party::Leader, Party::Helper, Party::Devices, Party::Analyst];

    /// The party's name in files and commands.
    pub fn name(self) -> &'static str {
        ["leader", "helper", "devices", "analyst"][self as usize]
    }

    /// Which server it is, if any.
    pub fn role(self) -> Option<Role> {
        match self {
            Party::Leader => Some(Role::Leader),
            Party::Helper => Some(Role::Helper),
            Party::Devices | Party::Analyst => None,
        }
    }
}

impl fmt::Display for Party {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// All that others need to know of a party.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Card {
    /// What kind of party the card is of.
    pub party: Party,
    /// What it is called in audit logs and revocations.
    pub name: String,
    /// The digest of its task.
    #[serde(with = "hex")]
    pub task: Digest,
    /// The party's signing key.
    #[serde(with = "hex")]
    pub key: PublicKey,
    /// For an analyst of a task with consent, the requests that it may make: labels, numbers, intervals such
    /// as `10..40`, or `*` for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<String>,
    /// Present for a server.
    pub server: Option<ServerCard>,
}

/// A server's part of its card.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerCard {
    /// Where it is reached.
    pub address: Address,
    /// For the key that the two servers have in common.
    #[serde(with = "hex")]
    pub exchange_key: PublicKey,
    /// The server's encoded [`Announcement`].
    #[serde(with = "hex")]
    pub(crate) enrolment_key: Vec<u8>,
    /// Whether it verifies the devices of the task's first version. The task's file need not say.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) verifies_devices: bool,
    /// In PEM: its TLS certificate, or that of the authority that issues it. No other is trusted.
    pub certificate: String,
}

impl Card {
    /// Reads a card, or that of a party's folder.
    pub fn read(path: &Path) -> Result<Card, Error> {
        read_public(path, file::CARD)
    }

    /// A short digest of the whole card, for two parties to compare by another channel.
    pub fn fingerprint(&self) -> String {
        let mut parts = vec![self.party.to_string(), self.name.clone(), hex::encode(self.task), hex::encode(self.key)];
        parts.extend(self.requests.iter().cloned());
        if let Some(ServerCard { address, exchange_key, enrolment_key, verifies_devices, certificate }) = &self.server {
            let certificate = certificate.split_whitespace().collect();
            parts.extend([address.to_string(), hex::encode(exchange_key), hex::encode(enrolment_key), certificate]);
            parts.extend(verifies_devices.then(|| Devices::Verified.to_string()));
        }
        let digest = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(Sha256::digest(part))).finalize();
        fingerprint(&digest.into())
    }

    /// A server's key for enrolments, as of when the card was made.
    pub fn announcement(&self) -> Result<Announcement, Error> {
        let unusable = |cause: &dyn fmt::Display| {
            Error::new(format!("the card of {} cannot be used: {cause}", quote(&self.name)), "get a new copy")
        };
        let announced = self.server.as_ref().map(|server| Announcements::decode(&server.enrolment_key)).transpose();
        let announced = announced.map_err(|error| unusable(&error))?.and_then(|mut all| all.0.pop());
        let signed = announced.filter(|announced| announced.is_from(&self.key, &self.task));
        signed.ok_or_else(|| unusable(&"its enrolment key is not signed"))
    }
}

/// Checks the requests on a card of `party`.
pub(crate) fn check_requests(task: &Task, party: Party, requests: &[String]) -> Result<(), Error> {
    match (task.consent().filter(|_| party == Party::Analyst), requests) {
        (None, []) => Ok(()),
        (None, _) => Err(Error::new("only an analyst of a task with [consent] makes requests", "leave them out")),
        (Some(consent), []) => Err(Error::new(
            "the task has consent, so an analyst's card must list the requests that it may make",
            format!(
                "give `veilsum setup` a --request for each, as in --request {}, or --request '*' for all",
                consent.example()
            ),
        )),
        (Some(consent), _) => consent.check_allowed(requests),
    }
}

impl Folder {
    /// The party's own card.
    pub fn card(&self) -> Result<Card, Error> {
        self.directory.read(file::CARD)
    }
}
