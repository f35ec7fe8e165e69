//! drand's signatures, from a relay's HTTP API or from a file. Neither is trusted: a party verifies what it gets.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Deserialize;
use ureq::Agent;
use veilsum_common::Error;
use veilsum_common::text::{printable, quote};
use veilsum_http::public_agent;
use veilsum_psa::Beacon;
use veilsum_psa::beacon::{CHAIN_HASH, Signature};

use crate::{Charter, Relay};

const MAX_BYTES: u64 = 64 << 10;
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Reply {
    round: u64,
    #[serde(with = "hex")]
    signature: Vec<u8>,
}

#[derive(Debug)]
enum Source {
    Url(String, Agent),
    File(PathBuf),
}

/// A relay of drand quicknet.
#[derive(Debug)]
pub struct Drand {
    source: Source,
    patience: Duration,
    failing_since: Cell<Option<Instant>>,
}

impl Drand {
    /// The relay at `source`, which a group needs if it uses drand, and only then.
    pub fn for_group(charter: &Charter, source: Option<&str>, patience: Duration) -> Result<Option<Drand>, Error> {
        match (charter.group().terms().beacon == Beacon::Drand, source) {
            (true, None) => Err(Error::new("the group uses drand", "add --relay, with a relay's URL or a file")),
            (false, Some(_)) => Err(Error::new("the group does not use drand", "leave out --relay")),
            (_, source) => source.map(|source| Drand::new(source, patience)).transpose(),
        }
    }

    /// `source` is a relay's URL, or the path of a file that will come to hold a relay's reply for the round. A source
    /// that fails is tried again for up to `patience`.
    pub fn new(source: &str, patience: Duration) -> Result<Drand, Error> {
        let source = if source.contains("://") {
            let uri =
                source.parse::<ureq::http::Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
            let uri = uri.ok_or_else(|| {
                Error::new(format!("{} is not a relay's URL", quote(source)), "write it like https://HOST")
            })?;
            Source::Url(source.trim_end_matches('/').into(), public_agent(&uri, TIMEOUT)?)
        } else {
            Source::File(source.into())
        };
        Ok(Drand { source, patience, failing_since: Cell::new(None) })
    }

    /// Where it looks for `round`, for people.
    pub fn describe(&self, round: u64) -> String {
        match &self.source {
            Source::Url(url, _) => format!("drand's round {round} at {url}{}", Drand::path(round)),
            Source::File(path) => format!(
                "drand's round {round} in the file {}, as a relay has it at {}",
                path.display(),
                Drand::path(round)
            ),
        }
    }

    /// Where a relay has `round`, after its URL.
    fn path(round: u64) -> String {
        format!("/{}/public/{round}", hex::encode(CHAIN_HASH))
    }

    /// A file is waited for as long as it is missing or has another round.
    fn fetch(&self, round: u64) -> Result<Option<Signature>, Box<dyn std::error::Error>> {
        let mut bytes = Vec::new();
        match &self.source {
            Source::Url(url, agent) => agent
                .get(format!("{url}{}", Drand::path(round)))
                .call()?
                .into_body()
                .into_reader()
                .take(MAX_BYTES)
                .read_to_end(&mut bytes)?,
            Source::File(path) => match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                file => file?.take(MAX_BYTES).read_to_end(&mut bytes)?,
            },
        };
        let reply: Reply = serde_json::from_str(&veilsum_tabular::Source::from_bytes("the reply", bytes).read_text()?)?;
        match (&self.source, reply.round == round) {
            (_, true) => Ok(Some(reply.signature.try_into().map_err(|_| "its signature is not of quicknet's length")?)),
            (Source::File(_), false) => Ok(None),
            (Source::Url(..), false) => Err(format!("it sent round {}", reply.round).into()),
        }
    }
}

impl Relay for Drand {
    fn signature(&self, round: u64) -> Result<Option<Signature>, Error> {
        let since = self.failing_since.take().unwrap_or_else(Instant::now);
        self.fetch(round).or_else(|error| {
            if since.elapsed() < self.patience {
                self.failing_since.set(Some(since));
                return Ok(None);
            }
            Err(Error::new(
                printable(&format!("cannot get {}: {error}", self.describe(round))),
                "check --relay, and the clock",
            ))
        })
    }
}
