//! Whom a party trusts, and whom a server has revoked.

use serde::{Deserialize, Serialize};
use veilsum_common::Error;
use veilsum_common::text::{quote, quote_list};
use veilsum_core::Role;
use veilsum_party::{Mode, TrustStore};
use veilsum_task::{Devices, Round};

use crate::{Card, Folder, Party, ServerCard, devices_if};

/// `trust.toml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Trust {
    /// The cards that are in force.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cards: Vec<Card>,
    /// The cards that have been revoked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revoked_cards: Vec<Card>,
    /// Devices that may send nothing more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revoked_streams: Vec<Revocation>,
}

impl Trust {
    /// The devices that its servers were set up with, if it has the card of any.
    pub(crate) fn devices(&self) -> Option<Devices> {
        self.cards.iter().find_map(|card| card.server.as_ref()).map(|server| devices_if(server.verifies_devices))
    }
}

/// A revoked device.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Revocation {
    /// The revoked stream's id.
    pub stream: String,
    /// From this round on, its readings stop counting.
    pub from_round: Option<Round>,
}

impl Folder {
    /// Reads whom it trusts.
    pub fn trusted(&self) -> Result<Trust, Error> {
        self.directory.trusted()
    }

    /// The trusted card of a server.
    pub fn server(&self, role: Role) -> Result<(Card, ServerCard), Error> {
        let card = self.trusted()?.cards.into_iter().find(|card| card.party.role() == Some(role));
        card.and_then(|card| Some((card.clone(), card.server?))).ok_or_else(|| {
            let folder = &self.directory;
            Error::new(
                format!("{folder} does not have the {role}'s card"),
                format!("get it, and run: veilsum trust {folder} CARD"),
            )
        })
    }

    /// Trusts `cards`, all or none. A card replaces an earlier one with the same key.
    pub fn trust(&self, cards: &[Card]) -> Result<(), Error> {
        self.directory.change_trust(|trust: &mut Trust| {
            for card in cards {
                self.check_card(card, trust)
                    .map_err(|problem| problem.at(format_args!("the card of {}", quote(&card.name))))?;
                trust.cards.retain(|known| known.key != card.key);
                trust.cards.push(card.clone());
            }
            Ok(())
        })
    }

    fn check_card(&self, card: &Card, trust: &Trust) -> Result<(), Error> {
        let own = self.settings.party;
        let refuse = |cause: String, fix: &str| Err(Error::new(cause, fix));
        if card.task != self.task.deployment() {
            return refuse(
                "it is for another task".into(),
                "have every party run `veilsum setup` with the same task file, which after an amendment is first-task.toml in a server's folder",
            );
        }
        if card.name.trim().is_empty() {
            return refuse("it has no name".into(), "fill in its `name`");
        }
        if card.party == own || (own.role().is_none() && card.party.role().is_none()) {
            return refuse(
                format!("the {own} cannot use a card of the {}", card.party),
                "give each server the others' cards, and the others the servers'",
            );
        }
        if trust.revoked_cards.iter().any(|revoked| revoked.key == card.key) {
            return refuse("it was revoked".into(), "have its owner run `veilsum setup` again");
        }
        crate::card::check_requests(&self.task, card.party, &card.requests)?;
        let is_server = card.party.role().is_some();
        if is_server {
            card.announcement()?;
        }
        if let Some(theirs) = card.server.as_ref().map(|server| devices_if(server.verifies_devices)) {
            let first = self.task.as_of(0);
            if let Some(others) =
                own.role().map(|_| first.devices()).or(trust.devices()).filter(|&others| others != theirs)
            {
                return refuse(
                    format!("its devices are {theirs}, and the other server's are {others}"),
                    "set both servers up with the same version of veilsum, and the same `devices` in the task",
                );
            }
            first.clone().deployed_with(theirs)?;
        }
        match trust
            .cards
            .iter()
            .find(|known| known.party == card.party && known.key != card.key && (is_server || known.name == card.name))
        {
            Some(_) if is_server => refuse(
                format!("another {} is trusted already", card.party),
                "a deployment keeps its servers; make a new one",
            ),
            Some(_) => refuse("another card has that name".into(), "revoke that one, or change `name` in this one"),
            None => Ok(()),
        }
    }

    /// Makes a server refuse an analyst, or a gateway's further enrolments.
    pub fn revoke_card(&self, party: Party, name: &str) -> Result<(), Error> {
        self.role()?;
        self.directory.change_trust(|trust: &mut Trust| {
            let is_named = |card: &Card| card.party == party && card.name == name;
            trust.revoked_cards.extend(trust.cards.extract_if(.., |card| is_named(card)));
            if trust.revoked_cards.iter().any(is_named) {
                return Ok(());
            }
            let names = quote_list(trust.cards.iter().filter(|card| card.party == party).map(|card| &card.name));
            Err(Error::new(
                format!("no card of the {party} is called {}", quote(name)),
                format!("name one of: {names}"),
            ))
        })
    }

    /// Makes a server refuse all that a device sends. Only the leader can drop readings.
    pub fn revoke_stream(&self, revocation: Revocation) -> Result<(), Error> {
        if self.role()? == Role::Helper && revocation.from_round.is_some() {
            return Err(Error::new(
                "only the leader can drop readings",
                "leave out --from, and ask the leader's operator",
            ));
        }
        self.directory.change_trust(|trust: &mut Trust| {
            let earlier = trust.revoked_streams.extract_if(.., |known| known.stream == revocation.stream);
            let from_round = earlier.filter_map(|known| known.from_round).chain(revocation.from_round).min();
            trust.revoked_streams.push(Revocation { from_round, ..revocation });
            Ok(())
        })
    }
}

impl TrustStore for Trust {
    const HEADING: &str = "Changed by `veilsum trust` and `veilsum revoke`.";
    /// It holds no secret, but it may name revoked streams.
    const MODE: Mode = Mode::Secret;
}
