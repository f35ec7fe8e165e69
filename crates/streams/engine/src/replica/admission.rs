//! The checks that a server makes by itself: who is speaking, and what time it is.

use std::collections::BTreeMap;

use rayon::prelude::*;
use veilsum_common::time::{DAY, Instant};
use veilsum_common::{Error, Reason};
use veilsum_core::codec::Encode;
use veilsum_core::codec::{Decode, DecodeError};
use veilsum_core::prf::SymmetricKey;
use veilsum_core::{Role, Secret};
use veilsum_party::PublicKey;
use veilsum_protocol::{Append, Batch, Charge, EnrolmentId, Entry, Erasure, Mark, Outcome, Purpose, Statement, Terms};
use veilsum_task::{Round, Task};
use veilsum_validity::Share;

use super::approval::Approved;
use super::ledger::{Action, Opened, StreamLedger};
use super::steady::SteadyClock;
use super::verification::{Authentic, Subject};
use super::{Credential, Policy, ReplicaIdentity, diverged};

/// How old a request for erasure may be. An older date would cut short the time for which it is held.
const ERASURE_LIFE: i64 = DAY;

/// A server's clock, as the rounds that it allows.
pub(super) struct Clock {
    now: Instant,
    /// The first round that has not begun.
    pub(super) first_future: Round,
    pub(super) first_in_grace: Round,
}

/// An enrolment that has passed the gate, and has yet to reach the ledger.
struct Applicant {
    stream: String,
    tag_key: SymmetricKey,
    subject: Subject,
    /// The hash of the statement that brought these keys. Others may come under the same id.
    statement: blake3::Hash,
    /// The leader's parcel that it last came in.
    parcel: u64,
    /// At the leader, what its envelope held, so that the record need not open that again.
    opened: Option<Box<Opened>>,
}

/// The public-key work on an enrolment, which is most of what it costs. It is done for a whole batch first, on all cores.
///
/// It is what the envelope holds, if that opens; or why nobody vouches for the enrolment.
pub(super) type Unsealed = Result<Option<Secret<Vec<u8>>>, Reason>;

pub(super) struct AdmissionCheck {
    role: Role,
    signing_key: PublicKey,
    /// The task with this server's own `[service]`. Keys and plans go by the ledger's.
    pub(super) task: Task,
    pub(super) policy: Policy,
    applicants: BTreeMap<EnrolmentId, Applicant>,
    /// At the helper, the prices of the answers that it holds.
    pub(super) awaited_charges: Vec<Charge>,
    /// What this server's operator has approved.
    pub(super) approved: Approved,
    pub(super) steady: SteadyClock,
}

impl AdmissionCheck {
    pub(super) fn new(identity: &ReplicaIdentity, policy: Policy) -> AdmissionCheck {
        AdmissionCheck {
            role: identity.role,
            signing_key: identity.keys.signing_key(),
            approved: Approved::default(),
            task: identity.task.clone(),
            policy,
            applicants: BTreeMap::new(),
            awaited_charges: Vec::new(),
            steady: SteadyClock::default(),
        }
    }

    /// The leader's clock decides on grace, and the helper allows for it being ahead.
    pub(super) fn clock(&self, now: Instant) -> Clock {
        let at_most = now.saturating_add(self.policy.clock_tolerance);
        let leaders = if self.role == Role::Leader { now } else { at_most };
        Clock {
            now,
            first_future: self.task.calendar().round_of(at_most) + 1,
            first_in_grace: self.task.first_in_grace(leaders),
        }
    }

    /// Takes up the `[service]` of an amendment that is newer than the task which the server started with.
    pub(super) fn follow(&mut self, ledger: &StreamLedger) {
        if ledger.task.version() > self.task.version() {
            self.task = Task::clone(&ledger.task);
        }
    }

    /// When the round of the newest reading ends.
    pub(super) fn newest(&self, ledger: &StreamLedger) -> Option<Instant> {
        ledger.newest.map(|end| self.task.calendar().start(end))
    }

    /// Gives what [`AdmissionCheck::admit`] needs for each of `entries`.
    pub(super) fn unseal(&self, entries: &[Entry], ledger: &StreamLedger) -> Vec<Unsealed> {
        let unseal = |entry: &Entry| {
            let statement = entry.signature.as_ref().and_then(|_| Statement::decode(&entry.statement).ok());
            match statement {
                Some(Statement::Admission { terms, envelopes, version })
                    if ledger.member(&terms.id).is_none() && version <= ledger.task.version() =>
                {
                    self.check_sponsor(entry, &terms)
                        .map(|()| self.open(ledger.task.as_of(version), &terms, &envelopes))
                }
                _ => Err(Reason::Credential),
            }
        };
        if entries.iter().filter(|entry| entry.signature.is_some()).nth(1).is_none() {
            return entries.iter().map(unseal).collect();
        }
        entries.par_iter().map(unseal).collect()
    }

    /// Checks an entry from a device, or one that the leader has passed on. A new enrolment can
    /// vouch for entries from then until [`AdmissionCheck::forget`] reaches `parcel`.
    ///
    /// The helper also judges what a verified device has sent, given the `leaders` half of that check.
    pub(super) fn admit(
        &mut self,
        (entry, unsealed, leaders): (&Entry, Unsealed, Option<&Share>),
        ledger: &StreamLedger,
        clock: &Clock,
        parcel: u64,
    ) -> Result<Action, Reason> {
        let statement = Statement::decode(&entry.statement).map_err(|error| Error::from(error).reason())?;
        let require = |holds: bool, reason: Reason| if holds { Ok(()) } else { Err(reason) };
        require(entry.evidence.is_none() || matches!(statement, Statement::Upload(_)), Reason::Malformed)?;
        let is_first = matches!(&statement, Statement::Admission { terms, .. } if terms.replaces.is_none());
        require(entry.voucher.is_none() || is_first, Reason::Malformed)?;
        match &statement {
            Statement::Admission { terms, envelopes, version } => {
                require(
                    !ledger.is_erased(&terms.id),
                    if entry.voucher.is_some() { Reason::UsedVoucher } else { Reason::Erased },
                )?;
                // A device that lost its receipt is told so, even if its key or credential has expired since.
                require(ledger.member(&terms.id).is_none(), Reason::Replay)?;
                require(*version <= ledger.task.version(), Reason::TryAgain)?;
                let (start, span) = (ledger.task.as_of(*version).start(), self.task.calendar().span());
                let is_first = terms.from == start || (terms.replaces.is_none() && *version == 0);
                require(is_first || (start.max(span.start)..=span.end).contains(&terms.from), Reason::Malformed)?;
                require(is_first || self.task.check_re_enrolment(terms.from).is_ok(), Reason::MidPeriod)?;
                unsealed.as_ref().map_err(|&reason| reason)?;
                entry.voucher.iter().try_for_each(|voucher| self.check_unspent(voucher, terms, ledger, clock.now))?;
                require(!self.policy.revoked_streams.contains_key(&terms.stream), Reason::Revoked)?;
                terms.replaces.iter().try_for_each(|earlier| self.check_device(entry, earlier, ledger).map(drop))?;
                let key = self.policy.keys.iter().find(|key| key.generation == envelopes[self.role.index()].0);
                require(
                    key.is_some_and(|key| key.expires.is_none_or(|expires| clock.now < expires)),
                    Reason::StaleKey,
                )?;
            }
            Statement::Upload(upload) => {
                let (authentic, evidence) =
                    (self.check_device(entry, &upload.enrolment, ledger)?, entry.evidence.as_deref());
                require(!upload.runs.is_empty(), Reason::Malformed)?;
                require(upload.runs.iter().all(|run| run.rounds().end <= clock.first_future), Reason::Early)?;
                authentic.upload_work(&ledger.task, upload, evidence)?;
                if self.role == Role::Helper {
                    authentic.judge_upload(&ledger.task, (upload, evidence), leaders)?;
                }
            }
            // Even a revoked device may leave.
            Statement::Withdrawal { enrolment, .. } => match self.check_device(entry, enrolment, ledger) {
                Ok(_) | Err(Reason::Revoked) => {}
                Err(reason) => return Err(reason),
            },
            Statement::Erasure(Erasure { enrolment, requested }) => {
                match self.check_device(entry, enrolment, ledger) {
                    Err(Reason::Erased) => return Err(Reason::Replay),
                    Ok(_) | Err(Reason::Revoked) => {}
                    // The enrolment may be on its way still, or in a copy of the gateway, and is then never to be taken.
                    Err(Reason::NotEnrolled) if self.signer(entry, &self.policy.gateways).is_some() => {}
                    Err(reason) => return Err(reason),
                }
                require(*requested <= clock.now.saturating_add(self.policy.clock_tolerance), Reason::Early)?;
                require(*requested >= clock.now.saturating_sub(ERASURE_LIFE), Reason::TryAgain)?;
            }
            _ if self.role == Role::Leader => return Err(Reason::Malformed),
            Statement::Question(question) => {
                let analyst = self.signer(entry, &self.policy.analysts).filter(|analyst| !analyst.is_revoked);
                require(analyst.ok_or(Reason::Credential)?.may_ask(&self.task, &question.inquiry), Reason::Unlisted)?;
                require(
                    question.window.hull().is_none_or(|rounds| rounds.end <= clock.first_in_grace),
                    Reason::WithinGrace,
                )?;
            }
            // So nothing is charged for an answer that the helper cannot give.
            Statement::Charge(charge) => require(self.awaited_charges.contains(charge), Reason::TryAgain)?,
            Statement::Purge(before) => {
                let at_most =
                    self.steady.read(clock.now, self.newest(ledger)).saturating_add(self.policy.clock_tolerance);
                require(self.task.first_kept(at_most) >= Some(*before), Reason::Early)?;
            }
            Statement::DueErasures(requested) => {
                let due = requested.saturating_add(self.task.erase_within());
                require(due <= clock.now.saturating_add(self.policy.clock_tolerance), Reason::Early)?;
            }
            Statement::Admit(through) => require(*through <= self.approved.admits_through, Reason::Credential)?,
            Statement::Amendment(signed) => {
                require(signed.is_signed_by(self.role, &self.signing_key, &self.task), Reason::Credential)?;
            }
            // The helper checks that these leave out nothing, and that no erasure is invented.
            Statement::Recovery(_) | Statement::LostErasures(_) => {}
            // The leader could have kept the device's uploads out. The helper's status counts who has left.
            Statement::Expulsion { .. } => {}
            // A leader that was asked for its digests could send false ones, so the helper would gain nothing by comparing.
            Statement::AuditFailures(_) => {}
            Statement::Preview(_) | Statement::Balance | Statement::Survey(_) => return Err(Reason::Malformed),
        }
        let action = match statement {
            Statement::Admission { terms, version, .. } => {
                let contents = unsealed?.ok_or(Reason::Tampered)?;
                let opened = Opened::new(ledger.task.as_of(version), self.role, &terms, contents.expose());
                Action::Enrol(terms, Box::new(opened.map_err(|_| Reason::Malformed)?))
            }
            other => public_action(other)?,
        };
        if let (Action::Enrol(terms, opened), Role::Helper) = (&action, self.role) {
            // The ledger takes only one enrolment under an id, and uploads must have been checked under that one's keys.
            let first = self.applicants.get(&terms.id);
            require(first.is_none_or(|first| first.subject.is_same(&opened.subject())), Reason::InvalidKey)?;
            opened.subject().judge_enrolment(&ledger.task, leaders)?;
        }
        self.remember(entry, &action, parcel);
        Ok(action)
    }

    pub(super) fn remember(&mut self, entry: &Entry, action: &Action, parcel: u64) {
        if let Action::Enrol(terms, opened) = action {
            let tag_key = Secret::new(*opened.keys.tag_key.expose());
            let (stream, subject, statement) = (terms.stream.clone(), opened.subject(), blake3::hash(&entry.statement));
            self.applicants.insert(terms.id, Applicant { stream, tag_key, subject, statement, parcel, opened: None });
        }
    }

    /// Keeps the keys of the action that was last remembered, for [`AdmissionCheck::reopen`].
    pub(super) fn keep(&mut self, action: Action) {
        if let Action::Enrol(terms, opened) = action {
            self.applicants.entry(terms.id).and_modify(|applicant| applicant.opened = Some(opened));
        }
    }

    /// The keys in this very entry, which are the ones that the ledger would store.
    pub(super) fn subject_of(&self, entry: &Entry, id: &EnrolmentId, task: &Task) -> Option<Subject> {
        match self.applicants.get(id).filter(|applicant| applicant.statement == blake3::hash(&entry.statement)) {
            Some(applicant) => Some(applicant.subject.clone()),
            None => match self.reopen_entry(entry, task).ok()? {
                Action::Enrol(_, opened) => Some(opened.subject()),
                _ => None,
            },
        }
    }

    /// The ids and tag keys of the enrolments with this mark that have passed this gate, and have yet to reach the ledger.
    pub(super) fn applicants(&self, mark: Mark) -> impl Iterator<Item = (&EnrolmentId, &SymmetricKey)> {
        self.applicants.range(mark.ids()).map(|(id, applicant)| (id, &applicant.tag_key))
    }

    /// Drops the applicants of the parcels before `end`, on whom the ledger has decided.
    pub(super) fn forget(&mut self, end: u64) {
        self.applicants.retain(|_, applicant| applicant.parcel >= end);
    }

    /// The actions of a record whose entries this gate has checked before.
    pub(super) fn reopen(
        &mut self,
        record: &Append,
        ledger: &StreamLedger,
    ) -> Result<Vec<Result<Action, Reason>>, Error> {
        let entries = Batch::decode(&record.batch)?.entries;
        let verdicts = record.verdicts.as_ref().filter(|verdicts| verdicts.outcomes.len() == entries.len());
        let verdicts = verdicts.ok_or_else(|| diverged("a record lacks verdicts"))?;
        let reopen = |(entry, verdict): (&Entry, &Outcome)| match verdict {
            Outcome::Refused(reason) => Ok(Err(*reason)),
            _ => self.take_kept(entry).map_or_else(|| self.reopen_entry(entry, &ledger.task), Ok).map(Ok),
        };
        entries.iter().zip(&verdicts.outcomes).map(reopen).collect()
    }

    fn take_kept(&mut self, entry: &Entry) -> Option<Action> {
        let statement = entry.signature.as_ref().and_then(|_| Statement::decode(&entry.statement).ok());
        let Statement::Admission { terms, .. } = statement? else { return None };
        let applicant =
            self.applicants.get_mut(&terms.id).filter(|own| own.statement == blake3::hash(&entry.statement))?;
        Some(Action::Enrol(terms, applicant.opened.take()?))
    }

    pub(super) fn reopen_entry(&self, entry: &Entry, task: &Task) -> Result<Action, Error> {
        let statement = Statement::decode(&entry.statement)?;
        if let Statement::Admission { terms, envelopes, version } = statement {
            let task = task.as_of(version);
            let contents = self.open(task, &terms, &envelopes).ok_or_else(|| {
                diverged(format_args!("the {} lacks the key to an enrolment in the log", self.role))
                    .with_fix("restore its newest secrets.toml")
            })?;
            let opened = Opened::new(task, self.role, &terms, contents.expose()).map_err(|error| match error {
                DecodeError::Version { .. } => Error::unreadable(error),
                _ => diverged(format_args!("an enrolment in the log cannot be read: {error}")),
            })?;
            return Ok(Action::Enrol(terms, Box::new(opened)));
        }
        public_action(statement).map_err(|_| diverged("the log holds an entry that no server takes"))
    }

    /// Which of `known` signed the entry.
    pub(super) fn signer<'a>(&self, entry: &Entry, known: &'a [Credential]) -> Option<&'a Credential> {
        let signature = entry.signature.as_ref()?;
        let credential = known.iter().find(|credential| credential.key == signature.signer)?;
        signature.is_valid(&self.task.deployment(), &entry.statement).then_some(credential)
    }

    /// The stream and the tag key of an enrolment that has passed this gate.
    pub(super) fn device<'a>(
        &'a self,
        id: &EnrolmentId,
        ledger: &'a StreamLedger,
    ) -> Option<(&'a String, &'a SymmetricKey)> {
        if ledger.is_erased(id) {
            return None;
        }
        let member = ledger.member(id).map(|member| (&member.stream, &member.tag_key));
        member.or_else(|| self.applicants.get(id).map(|applicant| (&applicant.stream, &applicant.tag_key)))
    }

    /// The stream of enrolment `id`, if the entry bears that enrolment's tag.
    pub(super) fn authenticate<'a>(
        &'a self,
        entry: &Entry,
        id: &EnrolmentId,
        ledger: &'a StreamLedger,
    ) -> Result<(&'a String, Authentic), Reason> {
        let (stream, tag_key) =
            self.device(id, ledger).ok_or(if ledger.is_erased(id) { Reason::Erased } else { Reason::NotEnrolled })?;
        if !entry.has_tag(self.role, tag_key) {
            return Err(Reason::Tampered);
        }
        let member =
            ledger.member(id).map(|member| Subject { version: member.slot.version, verifier: member.verifier.clone() });
        let applicant = || self.applicants.get(id).map(|applicant| applicant.subject.clone());
        Ok((stream, Authentic(member.or_else(applicant).ok_or(Reason::NotEnrolled)?)))
    }

    fn check_device(&self, entry: &Entry, id: &EnrolmentId, ledger: &StreamLedger) -> Result<Authentic, Reason> {
        let (stream, authentic) = self.authenticate(entry, id, ledger)?;
        if self.policy.revoked_streams.contains_key(stream) { Err(Reason::Revoked) } else { Ok(authentic) }
    }

    fn open(&self, task: &Task, terms: &Terms, envelopes: &[(u32, Vec<u8>); 2]) -> Option<Secret<Vec<u8>>> {
        let (generation, envelope) = &envelopes[self.role.index()];
        let key = self.policy.keys.iter().find(|key| key.generation == *generation)?;
        key.opener.open(&task.digest(), Purpose::Enrolment(self.role), &terms.encode(), envelope)
    }
}

/// The action of a statement that has no envelope to open.
fn public_action(statement: Statement) -> Result<Action, Reason> {
    Ok(match statement {
        Statement::Upload(upload) => Action::Upload(upload),
        Statement::Withdrawal { enrolment, from } => Action::Withdraw(enrolment, from),
        Statement::Expulsion { stream, from } => Action::Expel(stream, from),
        Statement::AuditFailures(ids) => Action::ExpelInvalid(ids),
        Statement::Erasure(erasure) => Action::Erase(erasure),
        Statement::DueErasures(requested) => Action::CompleteErasures(requested),
        Statement::LostErasures(marks) => Action::EraseAgain(marks),
        Statement::Admit(through) => Action::Admit(through),
        Statement::Amendment(signed) => Action::Amend(signed),
        Statement::Purge(before) => Action::Purge(before),
        Statement::Question(question) => Action::Seal(question.window),
        Statement::Charge(charge) => Action::Charge(charge),
        Statement::Recovery(lost) => Action::Recover(lost),
        Statement::Admission { .. } | Statement::Preview(_) | Statement::Balance | Statement::Survey(_) => {
            return Err(Reason::Malformed);
        }
    })
}
