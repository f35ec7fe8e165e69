//! The folder of a party or the aggregator of a sum. It has a group where the others have a task.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use veilsum_common::text::{quote, quote_list};
use veilsum_common::{Digest, Error};
use veilsum_party::{
    Address, Directory, ListenerLimits, Mode, PublicKey, TrustStore, file, fingerprint, read_public, show,
};
use veilsum_psa::{Members, Signer};

use crate::Charter;

/// All that the others need to know of a party or the aggregator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GroupCard {
    #[serde(with = "hex")]
    group: Digest,
    /// Whose it is.
    pub holder: Holder,
}

/// Whose card it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case", deny_unknown_fields)]
pub enum Holder {
    /// One of the group's parties.
    Party {
        /// The party's name, as in the group's file.
        name: String,
        /// The party's signing key.
        #[serde(with = "hex")]
        key: PublicKey,
    },
    /// The aggregator.
    Aggregator {
        /// Where it is reached.
        address: Address,
        /// In PEM: its TLS certificate, or that of the authority that issues it. No other is trusted.
        certificate: String,
    },
}

impl GroupCard {
    /// Reads a card, or that of a folder.
    pub fn read(path: &Path) -> Result<GroupCard, Error> {
        read_public(path, file::CARD)
    }

    /// A party's name, or `None` for the aggregator.
    pub fn name(&self) -> Option<&str> {
        if let Holder::Party { name, .. } = &self.holder { Some(name) } else { None }
    }
}

/// The aggregator's `settings.toml`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AggregatorSettings {
    /// What it listens on.
    pub listen: SocketAddr,
    /// What it refuses to go past.
    #[serde(default)]
    pub limits: ListenerLimits,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Trust {
    cards: Vec<GroupCard>,
}

impl TrustStore for Trust {
    const HEADING: &str = "Changed by `veilsum sum trust`.";
    const MODE: Mode = Mode::Public;
}

/// Whom a folder is made for.
#[derive(Clone, Copy, Debug)]
pub enum Owner<'a> {
    /// The party of this name.
    Party(&'a str),
    /// The aggregator, which is reached here.
    Aggregator(&'a Address),
}

/// An opened folder of a sum.
#[derive(Clone, Debug)]
pub struct GroupFolder {
    directory: Directory,
    charter: Charter,
    card: GroupCard,
}

impl GroupFolder {
    /// Makes secrets and a card in a new or empty folder. A group with `epsilon` needs a `lifetime`.
    pub fn create(path: &Path, group_text: &str, owner: Owner<'_>) -> Result<GroupFolder, Error> {
        GroupFolder::create_for(path, group_text, &Charter::parse(group_text)?, owner)
    }

    fn create_for(path: &Path, group_text: &str, charter: &Charter, owner: Owner<'_>) -> Result<GroupFolder, Error> {
        if let Some(budget) = charter.budget() {
            budget.check_capped(0)?;
        }
        if let Owner::Party(name) = owner {
            charter.number(name)?;
        }
        let directory = Directory::create(path)?;
        let holder = match owner {
            Owner::Party(name) => {
                Holder::Party { name: name.into(), key: Signer::new(&directory.create_seed()?).public_key() }
            }
            Owner::Aggregator(address) => {
                let settings = AggregatorSettings { listen: address.socket(), limits: ListenerLimits::default() };
                directory.write(file::SETTINGS, "docs/sums.md explains these.", &settings, Mode::Public)?;
                Holder::Aggregator { address: address.clone(), certificate: directory.create_tls(address)? }
            }
        };
        let card = GroupCard { group: charter.group().digest(), holder };
        let heading = "Public. Give it to all the others, for `veilsum sum trust`.";
        directory.write(file::CARD, heading, &card, Mode::Public)?;
        directory.write_trust(&Trust { cards: vec![card.clone()] })?;
        // Last, as it marks the folder as whole.
        directory.write_text(file::GROUP, group_text, Mode::Public)?;
        Ok(GroupFolder { directory, charter: charter.clone(), card })
    }

    /// Makes `path/aggregator` and `path/parties/NAME`, each trusting all the others. Whoever runs this could pose as
    /// every party, so it is for trials.
    pub fn deploy(path: &Path, group_text: &str, address: &Address) -> Result<(), Error> {
        let charter = Charter::parse(group_text)?;
        let is_plain = |name: &&String| {
            !name.starts_with(['.', '-'])
                && name.len() <= 200
                && name.chars().all(|character| character.is_alphanumeric() || " ._-".contains(character))
        };
        if let Some(name) = charter.parties().iter().find(|name| !is_plain(name)) {
            return Err(Error::new(
                format!("{} cannot name a folder", quote(name)),
                "use letters, digits, - and _, or `veilsum sum setup`",
            ));
        }
        let parties = charter.parties().iter().map(|name| (path.join("parties").join(name), Owner::Party(name)));
        let owners: Vec<(PathBuf, Owner<'_>)> =
            [(path.join("aggregator"), Owner::Aggregator(address))].into_iter().chain(parties).collect();
        owners.iter().try_for_each(|(path, _)| Directory::check_unused(path))?;
        let folders = owners.iter().map(|(path, owner)| GroupFolder::create_for(path, group_text, &charter, *owner));
        let folders: Vec<GroupFolder> = folders.collect::<Result<_, _>>()?;
        let trust = Trust { cards: folders.iter().map(|folder| folder.card.clone()).collect() };
        folders.iter().try_for_each(|folder| folder.directory.write_trust(&trust))
    }

    /// Reads the group and the card, and checks that the group is still the one that the card was made for.
    pub fn open(path: &Path) -> Result<GroupFolder, Error> {
        let directory = Directory::open(path, file::GROUP)?;
        let group_path = path.join(file::GROUP);
        if !group_path.exists() {
            let fix = "name a folder that `veilsum sum deploy` or `veilsum sum setup` made, such as DIR/aggregator or DIR/parties/NAME";
            return Err(Error::new(format!("{} is not the folder of a sum", show(path)), fix));
        }
        let charter = Charter::parse(directory.read_text(file::GROUP)?.expose())
            .map_err(|problem| problem.at(show(&group_path)))?;
        let card = GroupCard::read(path)?;
        if card.group != charter.group().digest() {
            let fix = "undo the change; only `lifetime`, `wait`, `epoch`, `out_of_range`, `rounding` and `decimal_mark` can change";
            return Err(Error::new("this is not the group that the folder was made for", fix).at(show(&group_path)));
        }
        Ok(GroupFolder { directory, charter, card })
    }

    /// The folder's files.
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// The group that the folder belongs to.
    pub fn charter(&self) -> &Charter {
        &self.charter
    }

    /// The folder's own card.
    pub fn card(&self) -> &GroupCard {
        &self.card
    }

    /// A party's signing key.
    pub fn signer(&self) -> Result<Signer, Error> {
        self.card
            .name()
            .ok_or_else(|| Error::new(format!("{} is the aggregator's folder", self.directory), "name a party's"))?;
        Ok(Signer::new(&self.directory.seed()?))
    }

    /// The aggregator's settings.
    pub fn settings(&self) -> Result<AggregatorSettings, Error> {
        match self.card.name() {
            Some(_) => Err(Error::new(format!("{} is a party's folder", self.directory), "name the aggregator's")),
            None => self.directory.read(file::SETTINGS),
        }
    }

    /// Trusts `cards`, all or none. A party's key can be replaced only until the folder is first used.
    pub fn trust(&self, cards: &[GroupCard]) -> Result<(), Error> {
        self.directory.change_trust(|Trust { cards: known }| self.add_cards(cards, known))
    }

    fn add_cards(&self, cards: &[GroupCard], known: &mut Vec<GroupCard>) -> Result<(), Error> {
        for card in cards {
            let whose =
                card.name().map_or("the aggregator's card".into(), |name| format!("the card of {}", quote(name)));
            if card.group != self.card.group {
                return Err(Error::new(
                    format!("{whose} is for another group"),
                    "have all run `veilsum sum setup` with the same file",
                ));
            }
            card.name().map(|name| self.charter.number(name)).transpose()?;
            if cards.iter().any(|other| other.name() == card.name() && other != card) {
                return Err(Error::new(format!("{whose} comes in two versions"), "ask its owner which is in use"));
            }
            let is_fixed =
                card.name().is_some() && (card.name() == self.card.name() || self.directory.has(file::DATABASE));
            if known.extract_if(.., |other| other.name() == card.name()).any(|other| other != *card && is_fixed) {
                return Err(Error::new(
                    format!("{whose} has another key than the one in use"),
                    "a group keeps its members, so set up a new one; or if this folder was never in a round, delete its veilsum.db",
                ));
            }
            known.push(card.clone());
        }
        Ok(())
    }

    /// The parties' keys, once it has all their cards.
    pub fn members(&self) -> Result<Members, Error> {
        let cards = self.trusted()?;
        let keys = cards
            .iter()
            .filter_map(|card| if let Holder::Party { name, key } = &card.holder { Some((name, *key)) } else { None });
        let (keys, names) = (std::collections::HashMap::<&String, PublicKey>::from_iter(keys), self.charter.parties());
        let missing: Vec<&String> = names.iter().filter(|name| !keys.contains_key(name)).collect();
        if !missing.is_empty() {
            return Err(self.lacks(&quote_list(missing)));
        }
        Members::new(self.charter.group(), &Vec::from_iter(names.iter().map(|name| keys[name]))).map_err(Error::from)
    }

    /// The aggregator's address and certificate.
    pub fn aggregator(&self) -> Result<(Address, String), Error> {
        let of_aggregator = |card: GroupCard| {
            if let Holder::Aggregator { address, certificate } = card.holder {
                Some((address, certificate))
            } else {
                None
            }
        };
        self.trusted()?.into_iter().find_map(of_aggregator).ok_or_else(|| self.lacks("the aggregator"))
    }

    /// A short digest of the group and all its parties' keys, which the parties compare by another channel.
    pub fn fingerprint(&self) -> Result<String, Error> {
        Ok(fingerprint(&self.members()?.digest()))
    }

    fn lacks(&self, whom: &str) -> Error {
        let folder = &self.directory;
        Error::new(
            format!("{folder} has no card of {whom}"),
            format!("get each, and run: veilsum sum trust {folder} CARD..."),
        )
    }

    fn trusted(&self) -> Result<Vec<GroupCard>, Error> {
        Ok(self.directory.trusted::<Trust>()?.cards)
    }
}
