//! The rules that both servers apply to the log, and the state that these lead to.
//!
//! Nothing here may depend on a clock, a policy or a role, and a rule cannot change without a new
//! version of the log's format: two servers that decided differently would answer with noise. Nor may a rule read the
//! engine, which lags behind the log while a query runs.

mod changes;
mod commitments;
mod erasure;
mod expulsion;
mod members;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

pub use changes::HeldChanges;
pub(super) use changes::{Change, Hold};
pub(super) use commitments::SealedData;
pub(super) use erasure::ErasureRecord;
pub(super) use members::{Life, Member, Opened, UNFITTING};
use veilsum_common::time::Instant;
use veilsum_common::{Error, Reason};
use veilsum_core::{Role, fields};
use veilsum_protocol::{
    Amendment, Charge, Commitments, EnrolmentId, Erasure, ErasureMark, Outcome, SignedAmendment, Terms, Upload,
};
use veilsum_sfss::RoundSet;
use veilsum_task::{Round, Task};

use super::holdings::Holdings;
use super::segments::RecentFacts;
use crate::{Accounts, Backend, Engine};

/// Why an enrolment, or an entry that rests on one, may be refused while the log keeps it.
const STRAYS: [Reason; 14] = [
    Reason::InvalidKey,
    Reason::Credential,
    Reason::StaleKey,
    Reason::Revoked,
    Reason::Tampered,
    Reason::AlreadyEnrolled,
    Reason::NotEnrolled,
    Reason::Erased,
    Reason::BeingErased,
    Reason::OtherTask,
    Reason::ForgedVoucher,
    Reason::ExpiredVoucher,
    Reason::UsedVoucher,
    Reason::StolenVoucher,
];

/// An entry that has passed an admission check.
pub(super) enum Action {
    Enrol(Terms, Box<Opened>),
    Upload(Upload),
    Withdraw(EnrolmentId, Round),
    Expel(String, Round),
    ExpelInvalid(Vec<EnrolmentId>),
    Erase(Erasure),
    EraseAgain(Vec<ErasureMark>),
    CompleteErasures(Instant),
    Admit(u64),
    Amend(SignedAmendment),
    Seal(RoundSet),
    Charge(Charge),
    Purge(Round),
    Recover(Commitments),
}

/// The ledger's small state, which a checkpoint stores whole.
#[derive(Clone)]
pub(super) struct Summary {
    /// The rounds that have been answered. In exact mode these are only the ones that had data then, and a change to them
    /// is held.
    pub(super) sealed: RoundSet,
    pub(super) first_kept: Round,
    /// Whether the log has had only records of version 1, under whose rules a sealed round never changed.
    pub(super) has_final_seals: bool,
    /// The rounds in which any reading has been accepted.
    pub(super) reported: RoundSet,
    /// The changes that were held up to this position of the log count.
    pub(super) admitted: u64,
    /// In dp mode, the position of the last change to each sealed round. An entry holds up to the next one.
    pub(super) changed: BTreeMap<Round, u64>,
    /// The position of the last record with a *stray*: a refused entry that may be of a stream which no erasure would find.
    pub(super) last_stray: u64,
    /// How many enrolments, and how many uploads, have failed the servers' checks.
    pub(super) invalid_keys: u64,
    pub(super) invalid_uploads: u64,
}

fields!(Summary {
    sealed,
    first_kept,
    has_final_seals,
    reported,
    admitted,
    changed,
    last_stray,
    invalid_keys,
    invalid_uploads
});

impl Default for Summary {
    fn default() -> Summary {
        Summary {
            sealed: RoundSet::default(),
            first_kept: Round::MIN,
            has_final_seals: true,
            reported: RoundSet::default(),
            admitted: 0,
            changed: BTreeMap::new(),
            last_stray: 0,
            invalid_keys: 0,
            invalid_uploads: 0,
        }
    }
}

pub(super) struct StreamLedger {
    /// The latest version that the log has put in force.
    pub(super) task: Arc<Task>,
    pub(super) amendments: Vec<SignedAmendment>,
    /// Every enrolment, in the order of the log.
    members: Vec<Member>,
    numbers: HashMap<EnrolmentId, usize>,
    /// Each stream's last enrolment.
    latest: HashMap<String, usize>,
    /// For each version of the task, its members in the order of its store.
    by_version: Vec<Vec<usize>>,
    pub(super) summary: Summary,
    /// The position of the record that is being applied.
    position: u64,
    /// Each member's changes that await admission, oldest first.
    held: BTreeMap<usize, Vec<Hold>>,
    pub(super) erasures: Vec<ErasureRecord>,
    /// The streams whose erasure is held. One that enrolled again meanwhile would count as two.
    erasing: HashSet<String>,
    /// The enrolments whose erasure is complete. They are never taken again.
    erased: BTreeSet<EnrolmentId>,
    pub(super) accounts: Accounts,
    pub(super) holdings: Holdings,
    pub(super) recent_facts: RecentFacts,
    /// One past the last round of any reading.
    pub(super) newest: Option<Round>,
    /// The rounds that have had new readings since archiving last looked.
    pub(super) unarchived: RoundSet,
    /// What the high-water mark has yet to take, seals aside.
    pub(super) new_commitments: Commitments,
    /// Whether the mark's record of the readings in sealed rounds is out of date.
    pub(super) is_sealed_data_new: bool,
}

impl StreamLedger {
    /// An empty ledger for the first version of `task`.
    pub(super) fn new(task: &Task, role: Role, backend: Backend) -> StreamLedger {
        let task = task.as_of(0);
        StreamLedger {
            task: Arc::new(task.clone()),
            amendments: Vec::new(),
            members: Vec::new(),
            numbers: HashMap::new(),
            latest: HashMap::new(),
            by_version: vec![Vec::new()],
            summary: Summary::default(),
            position: 0,
            held: BTreeMap::new(),
            erasures: Vec::new(),
            erasing: HashSet::new(),
            erased: BTreeSet::new(),
            accounts: Accounts::new(task),
            holdings: Holdings::new(Engine::new(task, role, backend)),
            recent_facts: RecentFacts::default(),
            newest: None,
            unarchived: RoundSet::default(),
            new_commitments: Commitments::default(),
            is_sealed_data_new: false,
        }
    }

    /// The sealed rounds, as the present rules take them. Version 1 sealed empty rounds too.
    pub(super) fn sealed(&self) -> RoundSet {
        let Summary { sealed, reported, has_final_seals, .. } = &self.summary;
        if *has_final_seals && self.task.holds_changes() { sealed.shared_with(reported) } else { sealed.clone() }
    }

    /// Applies the record at `position`, whose batch is in version 1 if it `has_final_seals`.
    pub(super) fn apply_all(
        &mut self,
        actions: Vec<Result<Action, Reason>>,
        position: u64,
        has_final_seals: bool,
    ) -> Vec<Outcome> {
        if self.summary.has_final_seals && !has_final_seals {
            let stretches = self.members.iter().flat_map(|member| member.counted.iter());
            self.summary.reported = stretches.map(|stretch| stretch.rounds.clone()).collect();
            (self.summary.sealed, self.summary.has_final_seals) = (self.sealed(), false);
        }
        self.position = position;
        let mut apply = |action: Action| {
            self.judge(&action)?;
            if let Action::Upload(upload) = &action {
                refuse_if(self.summary.has_final_seals && self.summary.sealed.meets(&upload.rounds()), Reason::Late)?;
            }
            Ok(self.apply(action))
        };
        let outcomes: Vec<Outcome> =
            actions.into_iter().map(|action| action.and_then(&mut apply).unwrap_or_else(Outcome::Refused)).collect();
        if STRAYS.iter().any(|&reason| outcomes.contains(&Outcome::Refused(reason))) {
            self.summary.last_stray = position;
        }
        let count =
            |reason: Reason| outcomes.iter().filter(|&&outcome| outcome == Outcome::Refused(reason)).count() as u64;
        self.summary.invalid_keys += count(Reason::InvalidKey);
        self.summary.invalid_uploads += count(Reason::InvalidUpload);
        outcomes
    }

    /// Whether the action would be accepted now.
    pub(super) fn judge(&self, action: &Action) -> Result<(), Reason> {
        match action {
            Action::Enrol(terms, _) => self.judge_enrolment(terms),
            Action::Upload(upload) => self.judge_upload(upload),
            Action::Withdraw(id, from) => self.judge_ending(self.live_number(id)?, *from),
            Action::Expel(stream, from) => {
                self.judge_ending(*self.latest.get(stream).ok_or(Reason::NotEnrolled)?, *from)
            }
            Action::ExpelInvalid(ids) => self.judge_audit_failures(ids),
            Action::Erase(erasure) => refuse_if(self.is_erased(&erasure.enrolment), Reason::Replay),
            Action::CompleteErasures(due) => {
                refuse_if(self.pending_erasures().all(|erasure| erasure.requested > *due), Reason::Replay)
            }
            Action::Admit(through) => refuse_if(*through <= self.summary.admitted, Reason::Replay),
            Action::Amend(signed) if signed.amendment.version <= self.task.version() => Err(Reason::Replay),
            Action::Amend(signed) => self.amended(&signed.amendment).map(drop).map_err(|_| Reason::Amended),
            Action::Seal(window) => {
                refuse_if(window.hull().is_some_and(|rounds| rounds.start < self.summary.first_kept), Reason::Purged)
            }
            Action::Charge(charge) => {
                // Under version 1 a question was paid for once and for all.
                let is_final = charge.answered.is_none() && self.accounts.payment(&charge.question()).is_some();
                refuse_if(is_final || self.accounts.has(charge), Reason::Replay)?;
                self.accounts.check_affordable(charge).map_err(|refusal| refusal.reason())
            }
            Action::Purge(before) => refuse_if(*before <= self.summary.first_kept, Reason::Replay),
            Action::EraseAgain(_) | Action::Recover(_) => Ok(()),
        }
    }

    fn apply(&mut self, action: Action) -> Outcome {
        match action {
            Action::Enrol(terms, opened) => self.enrol(terms, *opened),
            Action::Upload(upload) => return self.accept(upload),
            Action::Withdraw(id, from) => self.end(self.numbers[&id], from, None),
            Action::Expel(stream, from) => self.end(self.latest[&stream], from, None),
            Action::ExpelInvalid(ids) => self.expel(&ids),
            Action::Erase(erasure) => self.erase(ErasureMark { erasure, is_complete: false }),
            Action::EraseAgain(marks) => marks.into_iter().for_each(|mark| self.erase(mark)),
            Action::CompleteErasures(due) => self.complete_erasures(|erasure| erasure.requested <= due),
            Action::Admit(through) => self.admit(through),
            Action::Amend(signed) => {
                self.recent_facts.add_amendment(&signed);
                self.amend(signed).expect("the amendment has just been judged");
            }
            Action::Seal(window) => {
                let is_whole = self.summary.has_final_seals || !self.task.holds_changes();
                self.seal(&if is_whole { window } else { window.shared_with(&self.summary.reported) });
            }
            Action::Charge(charge) => {
                self.recent_facts.add(&charge);
                self.add_charge(charge);
            }
            Action::Purge(before) => self.purge(before),
            Action::Recover(lost) => self.recover(lost),
        }
        Outcome::Accepted
    }

    fn seal(&mut self, rounds: &RoundSet) {
        self.is_sealed_data_new |= rounds.without(&self.summary.sealed).count() > 0;
        self.summary.sealed = self.summary.sealed.with(rounds);
    }

    /// The task that `amendment` would make. It must start after every round that has a reading.
    pub(super) fn amended(&self, amendment: &Amendment) -> Result<Task, Error> {
        let (task, calendar) = (amendment.apply_to(&self.task)?, self.task.calendar());
        match self.summary.reported.hull().filter(|reported| reported.end > amendment.start) {
            None => Ok(task),
            Some(reported) => {
                let (last, next) = (calendar.format(reported.end - 1), calendar.format(reported.end));
                let cause = format!("an amendment starts after every stored round, and there are readings for {last}");
                Err(Error::new(cause, format!("have both operators give --from '{next}' or later")))
            }
        }
    }

    pub(super) fn amend(&mut self, signed: SignedAmendment) -> Result<(), Error> {
        self.task = Arc::new(signed.amendment.apply_to(&self.task)?);
        self.accounts.amend(&self.task);
        self.holdings.amend(&self.task);
        self.by_version.push(Vec::new());
        self.new_commitments.amendments.push(signed.clone());
        self.amendments.push(signed);
        Ok(())
    }
}

fn refuse_if(holds: bool, reason: Reason) -> Result<(), Reason> {
    if holds { Err(reason) } else { Ok(()) }
}
