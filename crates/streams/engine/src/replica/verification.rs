//! The two servers' checks of a verified device's enrolment or upload.
//!
//! The leader works out its half when it passes an entry on, outside every lock, and sends it beside the record. The helper's
//! verdict is that of its gate, so the log keeps neither the evidence nor the half.

use std::sync::Arc;

use veilsum_common::Reason;
use veilsum_protocol::{Entry, EntryCheck, Statement, Upload};
use veilsum_task::{MAX_EVIDENCE_BYTES, MAX_UPLOAD_WORK, Task, Version};
use veilsum_validity::{Check, Share, Verifier};

use super::admission::AdmissionCheck;
use super::ledger::StreamLedger;
use crate::store::check_runs;

/// What a gate knows of an enrolment's checks.
#[derive(Clone)]
pub(super) struct Subject {
    pub(super) version: Version,
    /// There is none if that version's devices are trusted.
    pub(super) verifier: Option<Arc<Verifier>>,
}

/// Shows that an entry bears this server's tag for an enrolment. An upload cannot be checked without one, as the other server
/// could then test guesses at a reading with altered copies.
pub(super) struct Authentic(pub(super) Subject);

impl Subject {
    /// Whether what passes under one would pass under the other.
    pub(super) fn is_same(&self, other: &Subject) -> bool {
        let [own, others] = [self, other].map(|subject| subject.verifier.as_ref().map(|own| own.enrolment_digest()));
        own == others
    }

    /// This server's half of the verdict on the enrolment, unless its devices are trusted or it is plainly invalid.
    fn check_enrolment(&self, task: &Task) -> Option<Check> {
        self.verifier.as_ref()?.check_enrolment(task.as_of(self.version).checks().ok()??).ok()
    }

    /// The helper's verdict on the enrolment.
    pub(super) fn judge_enrolment(&self, task: &Task, leaders: Option<&Share>) -> Result<(), Reason> {
        self.judge(|| self.check_enrolment(task), leaders, Reason::InvalidKey)
    }

    fn judge(
        &self,
        own: impl FnOnce() -> Option<Check>,
        leaders: Option<&Share>,
        refusal: Reason,
    ) -> Result<(), Reason> {
        let is_valid =
            self.verifier.is_none() || leaders.is_some_and(|share| own().is_some_and(|own| own.judge(share).is_ok()));
        if is_valid { Ok(()) } else { Err(refusal) }
    }
}

impl Authentic {
    /// The work of checking an upload, if that is within the limits.
    pub(super) fn upload_work(&self, task: &Task, upload: &Upload, evidence: Option<&[u8]>) -> Result<u64, Reason> {
        let task = task.as_of(self.0.version);
        let Some(scheme) = task.checks().map_err(|_| Reason::Internal)? else {
            return if evidence.is_none() { Ok(0) } else { Err(Reason::Malformed) };
        };
        check_runs(task, &upload.runs).map_err(|_| Reason::Malformed)?;
        let (work, bytes) = (scheme.upload_work(upload.lengths()), evidence.map_or(0, <[u8]>::len));
        if work <= MAX_UPLOAD_WORK && bytes <= MAX_EVIDENCE_BYTES { Ok(work) } else { Err(Reason::TooLarge) }
    }

    fn check_upload(&self, task: &Task, upload: &Upload, evidence: Option<&[u8]>) -> Option<Check> {
        let scheme = task.as_of(self.0.version).checks().ok()??;
        self.0.verifier.as_ref()?.check_upload(scheme, &upload.runs_to_check(), evidence?).ok()
    }

    /// The helper's verdict on an upload.
    pub(super) fn judge_upload(
        &self,
        task: &Task,
        (upload, evidence): (&Upload, Option<&[u8]>),
        leaders: Option<&Share>,
    ) -> Result<(), Reason> {
        self.0.judge(|| self.check_upload(task, upload, evidence), leaders, Reason::InvalidUpload)
    }
}

/// A check that the leader owes for an entry of its inbox.
pub(super) enum Due {
    Enrolment(Subject),
    Upload(Authentic, Upload),
}

impl Due {
    /// The check that `entry` needs, if any, and its work.
    ///
    /// The tag is looked at again, since another applicant may have taken the enrolment's id since the entry came in.
    pub(super) fn of(entry: &Entry, gate: &AdmissionCheck, ledger: &StreamLedger) -> Option<(Due, u64)> {
        if entry.evidence.is_none() && entry.signature.is_none() {
            return None;
        }
        match Statement::decode(&entry.statement).ok()? {
            Statement::Admission { terms, version, .. } => {
                let work = ledger.task.as_of(version).checks().ok()??.enrolment_work();
                Some((Due::Enrolment(gate.subject_of(entry, &terms.id, &ledger.task)?), work))
            }
            Statement::Upload(upload) => {
                let authentic = gate.authenticate(entry, &upload.enrolment, ledger).ok()?.1;
                let work = authentic.upload_work(&ledger.task, &upload, entry.evidence.as_deref()).ok()?;
                Some((Due::Upload(authentic, upload), work))
            }
            _ => None,
        }
    }
}

/// Takes the evidence off the entries, and works out the leader's half of each check that is due.
pub(super) fn leaders_checks(task: &Task, entries: &mut [Entry], due: Vec<Option<Due>>) -> Vec<EntryCheck> {
    let check = |(place, (entry, due)): (usize, (&mut Entry, Option<Due>))| {
        let evidence = entry.evidence.take();
        let own = due.and_then(|due| match due {
            Due::Enrolment(subject) => subject.check_enrolment(task),
            Due::Upload(authentic, upload) => authentic.check_upload(task, &upload, evidence.as_deref()),
        });
        let share = own.and_then(|own| own.share().ok());
        (evidence.is_some() || share.is_some()).then_some(EntryCheck { entry: place, evidence, share })
    };
    entries.iter_mut().zip(due).enumerate().filter_map(check).collect()
}

/// Puts the evidence back on a record's entries, and returns the leader's half for each.
pub(super) fn attach(entries: &mut [Entry], checks: Vec<EntryCheck>) -> Result<Vec<Option<Share>>, Reason> {
    if entries.iter().any(|entry| entry.evidence.is_some()) {
        return Err(Reason::Malformed);
    }
    let mut shares = vec![None; entries.len()];
    for EntryCheck { entry, evidence, share } in checks {
        entries.get_mut(entry).ok_or(Reason::Malformed)?.evidence = evidence;
        shares[entry] = share;
    }
    Ok(shares)
}
