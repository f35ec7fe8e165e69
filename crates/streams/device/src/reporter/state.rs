//! All that a device stores.

use alloc::string::String;
use alloc::vec::Vec;

use veilsum_common::{Digest, Reason};
use veilsum_core::codec::require;
use veilsum_core::prf::SymmetricKey;
use veilsum_core::{Secret, fields, message, variants};
use veilsum_party::PublicKey;
use veilsum_sfss::Round;
use veilsum_wire::{Announcement, Blueprint, Instant, Lineage, Mark, Profile, Timetable, Voucher};

use super::codes;
use super::rounds::Rounds;
use super::terms::Term;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    New,
    Active,
    Erasing,
    Erased,
}

variants!(Life, "life" { 0 => New, 1 => Active, 2 => Erasing, 3 => Erased });

/// What has become of a device's readings since it enrolled. None of it leaves the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// The readings that it has taken. After a crash, this tells whether the last one was stored.
    pub recorded: u64,
    /// Those with more decimals than their measure.
    pub rounded: u64,
    /// Those that left their round's value outside its range, so that the nearer bound stood for it.
    pub clamped: u64,
    /// The rounds with readings that it gave up: they were past retention, or a later state of the device had sent them.
    pub lost: u64,
}

fields!(Counts { recorded, rounded, clamped, lost });

pub(super) struct State {
    /// The digest of the task's first version.
    pub(super) task: Digest,
    pub(super) servers: [Announcement; 2],
    /// The versions from that of the first kept round on, and at least the latest.
    pub(super) blueprints: Vec<Blueprint>,
    pub(super) timetable: Timetable,
    pub(super) spread_seconds: u32,
    pub(super) earliest: Instant,
    pub(super) life: Life,
    /// Every key follows from it.
    pub(super) seed: SymmetricKey,
    /// Empty until there is a voucher.
    pub(super) stream: String,
    pub(super) mark: Mark,
    /// Kept until the servers have accepted or refused it.
    pub(super) voucher: Option<Voucher>,
    /// Why the last voucher was refused.
    pub(super) refusal: Option<Reason>,
    /// Whether an enrolment may have reached the servers.
    pub(super) is_offered: bool,
    /// Whether both were last seen to have one.
    pub(super) is_enrolled: bool,
    /// Whether they may have yet to hear of a withdrawal.
    pub(super) must_withdraw: bool,
    /// Its attributes and consent over time. There is at least one while it is active.
    pub(super) terms: Vec<Term>,
    pub(super) rounds: Rounds,
    /// Its next report is due early in this round.
    pub(super) next_report: Round,
    pub(super) counts: Counts,
    pub(super) lineage: Lineage,
}

message!(State = ReporterState.secret().checksummed() {
    task, servers, blueprints, timetable, spread_seconds, earliest, life, seed, stream, mark, voucher, refusal, is_offered, is_enrolled,
    must_withdraw, terms, rounds, next_report, counts, lineage
} if |state| require(!state.blueprints.is_empty() && (state.life == Life::Active) != state.terms.is_empty(), "state"));

impl State {
    pub(super) fn new(
        Profile { task, servers, blueprints, timetable, spread_seconds, earliest, .. }: Profile<'_>,
    ) -> State {
        State {
            task,
            servers,
            blueprints,
            timetable,
            spread_seconds,
            earliest,
            life: Life::New,
            seed: Secret::new([0; 32]),
            stream: String::new(),
            mark: Mark::default(),
            voucher: None,
            refusal: None,
            is_offered: false,
            is_enrolled: false,
            must_withdraw: false,
            terms: Vec::new(),
            rounds: Rounds::starting_at(0),
            next_report: 0,
            counts: Counts::default(),
            lineage: Lineage::default(),
        }
    }

    /// Forgets its readings and attributes. It keeps its keys and its id for as long as it `must_tell` the servers.
    pub(super) fn erase(&mut self, must_tell: bool) {
        (self.terms, self.rounds, self.counts) = (Vec::new(), Rounds::starting_at(0), Counts::default());
        (self.voucher, self.refusal, self.must_withdraw, self.life) = (None, None, false, Life::Erasing);
        if !must_tell {
            (self.seed, self.stream, self.mark) = (Secret::new([0; 32]), String::new(), Mark::default());
            (self.is_offered, self.is_enrolled, self.life) = (false, false, Life::Erased);
            // It would link the next stream to this one.
            self.lineage = Lineage::default();
        }
    }

    /// The leader's and the helper's signing key.
    pub(super) fn signers(&self) -> [&PublicKey; 2] {
        self.servers.each_ref().map(|server| &server.signature.signer)
    }

    pub(super) fn latest(&self) -> &Blueprint {
        &self.blueprints[self.blueprints.len() - 1]
    }

    /// The version that a kept round belongs to.
    pub(super) fn blueprint_of(&self, round: Round) -> &Blueprint {
        self.blueprints.iter().rfind(|own| own.start <= round).unwrap_or(&self.blueprints[0])
    }

    /// Takes a version of the task if it is the next one, and moves to it the readings of its rounds. The servers cannot have
    /// taken any of those, as an amendment starts after every stored round.
    pub(super) fn adopt(&mut self, next: Blueprint) -> bool {
        let latest = &self.blueprints[self.blueprints.len() - 1];
        let is_next = latest.version.checked_add(1) == Some(next.version);
        if is_next {
            self.rounds.renumber(next.start, |measure| codes::carried(&latest.schema, &next.schema, measure));
            self.blueprints.push(next);
        }
        is_next
    }

    /// Drops the rounds before `first`, and the versions and terms that only those need.
    pub(super) fn forget_before(&mut self, first: Round) {
        self.counts.lost += self.rounds.forget_before(first);
        while self.blueprints.get(1).is_some_and(|next| next.start <= first) {
            self.blueprints.remove(0);
        }
        self.forget_terms_before(first);
    }
}
