//! What a server tells its operator.

use std::sync::Arc;

use veilsum_common::time::Instant;
use veilsum_common::{Error, Reason};
use veilsum_core::Role;
use veilsum_core::codec::Decode;
use veilsum_protocol::{Append, Batch, EnrolmentId, Head, Outcome, Upload};
use veilsum_sfss::RoundSet;
use veilsum_task::{Round, Task};

use super::ledger::{ErasureRecord, Life};
use super::{HeldChanges, Replica, State};

/// The most streams that a status names for one fault.
const NAMED_STREAMS: usize = 10;

/// A server's state, for its operator.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// Stream ids that have enrolled.
    pub streams: u64,
    /// The streams that have withdrawn, or that the leader's operator has revoked from some round on.
    pub left: u64,
    /// The enrolments that have failed the servers' checks.
    pub invalid_keys: u64,
    /// The uploads that have.
    pub invalid_uploads: u64,
    /// The last few streams that have failed a check without being expelled, since the start.
    pub last_invalid: Vec<String>,
    /// The streams that have failed a query's check.
    pub expelled: u64,
    /// The first few of them, by their ids.
    pub first_expelled: Vec<String>,
    /// Revoked ids under which no stream has enrolled.
    pub revoked_but_unknown: Vec<String>,
    /// The streams that have readings.
    pub reporting: u64,
    /// Pairs of a stream and a round that have any value.
    pub readings: u64,
    /// The last round in which any stream reported, and how many did.
    pub latest: Option<(Round, u64)>,
    /// In exact mode, the rounds that had data when they were answered.
    pub sealed: RoundSet,
    /// The changes to them that await admission.
    pub held: HeldChanges,
    /// Whether this operator has approved changes that the other has not.
    pub has_approved: bool,
    /// Whether queries wait for both operators to admit what a restore has changed.
    pub awaits_admission: bool,
    /// The erasures that have yet to leave this server's disk.
    pub unfinished_erasures: u64,
    /// When the first erasure that is held admits itself.
    pub next_erasure: Option<Instant>,
    /// The task's latest version.
    pub task: Arc<Task>,
    /// The start of an amendment that this operator has approved, and what keeps it from taking effect, if anything does
    /// but the other operator's approval.
    pub pending_amendment: Option<(Round, Option<Error>)>,
    /// The first round that retention has kept, once it has purged any.
    pub purged_before: Option<Round>,
    /// The rounds whose ciphertexts are in the archive alone.
    pub archived: RoundSet,
    /// The memory that standing queries take.
    pub walk_cache_bytes: usize,
    /// The memory that rollups take.
    pub rollup_bytes: usize,
    /// The blocks of rollups that are yet to be built.
    pub unbuilt_rollups: usize,
    /// The end of the log.
    pub head: Head,
    /// Once the log has been shortened, the time of the oldest backup that it can repair.
    pub log_starts: Option<Instant>,
    /// After both servers were restored, the gateways that the leader's queries wait for.
    pub awaited_gateways: Vec<String>,
}

impl Replica {
    /// The counts of readings lag, during a long query, by what has come in since it began.
    pub fn status(&self) -> Result<Status, Error> {
        let mut state = self.state()?;
        state.ledger.holdings.catch_up();
        let State { ledger, journal, admission, high_water, .. } = &*state;
        let first_kept = admission.steady.reached().map_or(ledger.summary.first_kept, |now| state.first_kept(now));
        let (stores, mut readings) = (ledger.holdings.stores(), 0);
        let mut last_rounds: Vec<Option<Round>> = vec![None; ledger.members().len()];
        for store in stores {
            for (stream, rows) in store.rows().iter().enumerate() {
                let last = &mut last_rounds[store.device(stream) as usize];
                (readings, *last) = (readings + rows.count(), rows.hull().map(|rounds| rounds.end - 1).max(*last));
            }
        }
        let last_rounds: Vec<Round> = last_rounds.into_iter().flatten().collect();
        let in_round = |&last: &Round| (last, last_rounds.iter().filter(|&&own| own == last).count() as u64);
        let archived =
            stores.iter().fold(ledger.summary.reported.clone(), |all, store| all.shared_with(&store.catalog.archived));
        let unknown = admission.policy.revoked_streams.keys().filter(|id| !ledger.has_stream(id));
        let awaited = state.awaited_gateways().filter(|_| self.identity.role == Role::Leader);
        let first_request = ledger.pending_erasures().map(|erasure| erasure.requested).min();
        let mut expelled: Vec<&String> = ledger.expelled_streams().collect();
        expelled.sort_unstable();
        let suspects = state.suspects.iter().filter_map(|id| ledger.member(id));
        let suspects = suspects.filter(|member| member.life == Life::Live && !member.is_expelled);
        Ok(Status {
            invalid_keys: ledger.summary.invalid_keys,
            invalid_uploads: ledger.summary.invalid_uploads,
            last_invalid: suspects.map(|member| member.stream.clone()).collect(),
            expelled: expelled.len() as u64,
            first_expelled: expelled.into_iter().take(NAMED_STREAMS).cloned().collect(),
            streams: ledger.streams() as u64,
            left: ledger.streams_left() as u64,
            revoked_but_unknown: unknown.cloned().collect(),
            reporting: last_rounds.len() as u64,
            readings,
            latest: last_rounds.iter().max().map(in_round),
            sealed: if ledger.task.holds_changes() { ledger.sealed() } else { RoundSet::default() },
            held: ledger.held_in(&(Round::MIN..Round::MAX).into()),
            has_approved: state.has_approved(),
            awaits_admission: high_water.check_admitted().is_err(),
            unfinished_erasures: ledger.erasures.iter().filter(|erasure| state.is_on_disk(erasure)).count() as u64,
            next_erasure: first_request.map(|requested| requested.saturating_add(admission.task.erase_within())),
            task: Arc::clone(&ledger.task),
            pending_amendment: state.pending_amendment().map(|(own, task)| (own.start, task.err().or(state.dispute()))),
            purged_before: Some(first_kept).filter(|&first| first > Round::MIN),
            archived,
            walk_cache_bytes: ledger.holdings.engine().walk_cache_bytes(),
            rollup_bytes: ledger.holdings.engine().rollup_bytes(),
            unbuilt_rollups: stores.iter().map(|store| store.rollups.unbuilt()).sum(),
            head: journal.head,
            log_starts: journal.log_starts(),
            awaited_gateways: awaited.map(|gateway| gateway.name.clone()).collect(),
        })
    }
}

impl State {
    /// Notes whose uploads in a record were invalid.
    pub(super) fn note_suspects(&mut self, record: &Append, outcomes: &[Outcome]) {
        const INVALID: Outcome = Outcome::Refused(Reason::InvalidUpload);
        let Some(Ok(batch)) = outcomes.contains(&INVALID).then(|| Batch::decode(&record.batch)) else { return };
        let invalid = batch.entries.iter().zip(outcomes).filter(|&(_, &outcome)| outcome == INVALID);
        for upload in invalid.filter_map(|(entry, _)| Upload::decode(&entry.statement).ok()) {
            self.note_suspect(upload.enrolment);
        }
    }

    pub(super) fn note_suspect(&mut self, enrolment: EnrolmentId) {
        self.suspects.retain(|id| *id != enrolment);
        self.suspects.push(enrolment);
        self.suspects.drain(..self.suspects.len().saturating_sub(NAMED_STREAMS));
    }

    /// Whether anything of an erased stream may be left. While one erasure is being scrubbed, all count.
    fn is_on_disk(&self, erasure: &ErasureRecord) -> bool {
        let State { ledger, journal, .. } = self;
        let has_archive = ledger.holdings.engine().archive.get().is_some();
        erasure.position > journal.log_trimmed()
            || erasure.members.iter().any(|&number| ledger.members()[number].life != Life::Erased)
            || journal.is_scrubbing(ledger)
            || (has_archive && journal.progress.erased < ledger.forgotten())
    }

    fn dispute(&self) -> Option<Error> {
        let cause = "the other operator has approved another task file, or another time";
        self.is_amendment_disputed
            .then(|| Error::new(cause, "have both run `veilsum amend` with the same file and --from"))
    }
}
