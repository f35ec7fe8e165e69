//! A server's folder.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_core::Remedy;
use veilsum_core::codec::{Decode, Encode};
use veilsum_oprf::ServerKey;
use veilsum_party::{Address, Directory, ListenerLimits, Mode, PublicKey, TrustStore, binary_file, failed, file, show};

use super::{ClientCard, Contact, INCOMING, Listing, PARCEL_EXTENSION, SERVER_KEY, open_directory};
use crate::{Backend, Supply};

/// A server's `settings.toml`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerSettings {
    /// What it listens on.
    pub listen: SocketAddr,
    /// What it refuses to go past.
    #[serde(default)]
    pub limits: ListenerLimits,
    warn_below: WarnBelow,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct WarnBelow {
    tables: u64,
    lwe: u64,
}

impl ServerSettings {
    /// Whether it is time for a refill.
    pub fn is_low(&self, supply: &Supply) -> bool {
        supply.left < if supply.backend == Backend::Lwe { self.warn_below.lwe } else { self.warn_below.tables }
    }
}

/// A client that a server answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TrustedClient {
    /// The client's name, as on its card.
    pub name: String,
    /// The client's signing key.
    #[serde(with = "hex")]
    pub key: PublicKey,
    /// The evaluations that it may have in a day.
    pub per_day: u32,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Trust {
    clients: Vec<TrustedClient>,
}

impl TrustStore for Trust {
    const HEADING: &str = "Changed by `veilsum oprf trust` and `veilsum oprf revoke`.";
    const MODE: Mode = Mode::Public;
}

/// What the ledger had reached, kept apart from it so that a database that has gone back is noticed.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Spent {
    evaluations: u64,
}

const SPENT: &str = "spent.toml";

/// An opened folder of a server.
#[derive(Clone, Debug)]
pub struct ServerFolder {
    directory: Directory,
    listing: Listing,
}

impl ServerFolder {
    /// Writes all but the listing, which needs every server's contact.
    pub(super) fn create(directory: &Directory, key: &ServerKey, address: &Address) -> Result<Contact, Error> {
        Directory::create(&directory.file(INCOMING))?;
        binary_file::replace(&directory.file(SERVER_KEY), key.encode_secret().expose())?;
        let (listen, limits) = (address.socket(), ListenerLimits::default());
        let settings = ServerSettings { listen, limits, warn_below: WarnBelow { tables: 2000, lwe: 20 } };
        directory.write(file::SETTINGS, "docs/pseudonyms.md explains these.", &settings, Mode::Public)?;
        directory.write_trust(&Trust::default())?;
        Ok(Contact { address: address.clone(), certificate: directory.create_tls(address)? })
    }

    /// Opens the folder at `path`, which must be a server's.
    pub fn open(path: &Path) -> Result<ServerFolder, Error> {
        let directory = open_directory(path, SERVER_KEY, "a server", "server-1")?;
        Ok(ServerFolder { directory, listing: Listing::read(path)?.0 })
    }

    /// Whether `path` is a server's, as opposed to a client's.
    pub fn is_at(path: &Path) -> bool {
        path.join(SERVER_KEY).exists()
    }

    /// The server's files.
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// The server's key.
    pub fn key(&self) -> Result<ServerKey, Error> {
        let path = self.directory.file(SERVER_KEY);
        ServerKey::decode(binary_file::read(&path)?.expose())
            .map_err(|error| Error::new(error.to_string(), error.fix()).at(show(&path)))
    }

    /// How clients reach it.
    pub fn contact(&self) -> Result<&Contact, Error> {
        let unlisted = || Error::new("committee.toml does not list this server", "get a new copy from the dealer");
        self.listing.servers.get(usize::from(self.key()?.number()) - 1).ok_or_else(unlisted)
    }

    /// The server's settings.
    pub fn settings(&self) -> Result<ServerSettings, Error> {
        self.directory.read(file::SETTINGS)
    }

    /// The clients that the server answers.
    pub fn clients(&self) -> Result<Vec<TrustedClient>, Error> {
        Ok(self.directory.trusted::<Trust>()?.clients)
    }

    /// Answers the holder of `card` from now on, or changes its limit.
    pub fn trust(&self, card: &ClientCard, per_day: u32) -> Result<(), Error> {
        if card.deployment != self.listing.deployment {
            let fix = "have it run `veilsum oprf setup` with this server's committee.toml";
            return Err(Error::new(format!("the card of {} is for other servers", quote(&card.name)), fix));
        }
        self.directory.change_trust(|Trust { clients }| {
            clients.retain(|client| client.key != card.key);
            if clients.iter().any(|client| client.name == card.name) {
                let fix = "have this one choose another --name, or first remove that one with `veilsum oprf revoke`";
                return Err(Error::new(format!("another client is trusted as {}", quote(&card.name)), fix));
            }
            clients.push(TrustedClient { name: card.name.clone(), key: card.key, per_day });
            Ok(())
        })
    }

    /// Stops answering the client of this name.
    pub fn revoke(&self, name: &str) -> Result<(), Error> {
        self.directory.change_trust(|Trust { clients }| {
            match clients.extract_if(.., |client| client.name == name).count() {
                0 => {
                    let names: Vec<&String> = clients.iter().map(|client| &client.name).collect();
                    let fix = if names.is_empty() {
                        "it trusts none".into()
                    } else {
                        format!("name one of {}", veilsum_common::text::quote_list(&names))
                    };
                    Err(Error::new(format!("no client is trusted as {}", quote(name)), fix))
                }
                _ => Ok(()),
            }
        })
    }

    /// The evaluations that [`ServerFolder::record_spent`] last recorded.
    pub fn spent(&self) -> Result<u64, Error> {
        Ok(if self.directory.has(SPENT) { self.directory.read::<Spent>(SPENT)?.evaluations } else { 0 })
    }

    /// Records how many evaluations its database has marked as spent.
    pub fn record_spent(&self, evaluations: u64) -> Result<(), Error> {
        let heading = "The server does not start with a database that has spent less.";
        self.directory.write(SPENT, heading, &Spent { evaluations }, Mode::Public)
    }

    /// The dealer's files that wait to be taken in.
    pub fn deliveries(&self) -> Result<Vec<PathBuf>, Error> {
        let folder = self.directory.file(INCOMING);
        let entries = folder.exists().then(|| folder.read_dir()).transpose();
        let paths = entries.and_then(|entries| entries.into_iter().flatten().map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = paths.map_err(|error| failed("read", &folder, &error))?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == PARCEL_EXTENSION) && path.is_file());
        Ok(paths)
    }

    /// Hands one of [`ServerFolder::deliveries`] to `keep`, and removes the file once that has succeeded.
    pub fn take_in<T>(path: &Path, keep: impl FnOnce(Vec<u8>) -> Result<T, Error>) -> Result<T, Error> {
        let kept = keep(std::mem::take(binary_file::read(path)?.expose_mut())).map_err(|error| error.at(show(path)))?;
        std::fs::remove_file(path).map(|()| kept).map_err(|error| failed("remove", path, &error))
    }
}
