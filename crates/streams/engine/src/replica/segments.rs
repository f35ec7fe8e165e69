//! What the log came to, in a form that is small and quick to load.
//!
//! In the log a single reading takes 81 bytes, and an enrolment a key exchange to open. A *segment*
//! holds accepted *facts* without their proofs, with each stream's readings joined into runs.
//!
//! Facts need not keep the log's order. The highest generation of a value counts whichever comes first, and a round that
//! an enrolment has lost never takes a reading of it again, so all such losses can be applied last.

use std::collections::BTreeMap;

use veilsum_common::time::Instant;
use veilsum_core::Secret;
use veilsum_core::codec::{Decode, DecodeError, Encode, Kind};
use veilsum_core::message;
use veilsum_protocol::{
    Charge, Commitments, DeviceKeys, EncryptedRun, Ending, Enrolment, EnrolmentId, ErasureMark, SignedAmendment, Terms,
    Upload,
};
use veilsum_sfss::{Generation, RoundSet};
use veilsum_store::Value;
use veilsum_task::{Round, Task, Version};

use super::ledger::{Change, ErasureRecord, Hold, Opened, StreamLedger, UNFITTING};

/// A segment is closed once it has this many bytes.
const SEGMENT_BYTES: usize = 1 << 20;

pub(super) struct Segment {
    pub(super) value: Value,
    /// The first round of any reading in it.
    pub(super) oldest: Round,
}

/// An encoded fact, and the first round of any reading in it.
type Fact = (Value, Round);

struct Facts<'a>(Vec<&'a [u8]>);

/// An enrolment's terms, and its encoded [`DeviceKeys`].
struct StoredEnrolment<'a>(Terms, &'a [u8]);

/// What is left of an erased enrolment. Later enrolments keep their numbers, which the archive's files go by.
struct BlankEnrolment(EnrolmentId, Version);

/// A change that was held. It counts if the checkpoint says that its position has been admitted.
struct StoredHold(EnrolmentId, Hold);

/// An enrolment whose stream has failed a query's check.
struct StoredExpulsion(EnrolmentId);

struct StoredErasure {
    position: u64,
    requested: Instant,
    enrolments: Vec<EnrolmentId>,
    /// The rounds that lost their readings at once.
    dropped: RoundSet,
}

message!(Facts<'a> = Segment { 0 });
message!(StoredEnrolment<'a> = StoredEnrolment { 0, 1 });
message!(BlankEnrolment = BlankEnrolment { 0, 1 });
message!(StoredHold = StoredHold { 0, 1 });
message!(StoredExpulsion = StoredExpulsion { 0 });
message!(StoredErasure = StoredErasure { position, requested, enrolments, dropped });

/// The facts since the last checkpoint.
#[derive(Default)]
pub(super) struct RecentFacts {
    /// Amendments and enrolments, which the others rest on.
    foundations: Vec<Fact>,
    readings: BTreeMap<(EnrolmentId, Generation), Vec<EncryptedRun>>,
    others: Vec<Fact>,
}

impl RecentFacts {
    pub(super) fn add_amendment(&mut self, signed: &SignedAmendment) {
        self.foundations.push(timeless(signed));
    }

    pub(super) fn add_enrolment(&mut self, terms: &Terms, keys: &DeviceKeys) {
        self.foundations.push(timeless(&StoredEnrolment(terms.clone(), keys.encode_secret().expose())));
    }

    pub(super) fn add_readings(&mut self, upload: Upload) {
        let recent = upload.runs.len();
        for run in upload.runs {
            let held = self.readings.entry((upload.enrolment, run.generation)).or_default();
            // A device that keeps time continues the runs of its last upload.
            let continues = |last: &&mut EncryptedRun| (last.measure, last.rounds().end) == (run.measure, run.first);
            match held.iter_mut().rev().take(recent.min(16)).find(continues) {
                Some(last) => last.ciphertexts.extend(run.ciphertexts),
                None => held.push(run),
            }
        }
    }

    pub(super) fn add_hold(&mut self, enrolment: EnrolmentId, hold: &Hold) {
        self.others.push(hold_fact(StoredHold(enrolment, hold.clone())));
    }

    pub(super) fn add_erasure(
        &mut self,
        position: u64,
        requested: Instant,
        enrolments: Vec<EnrolmentId>,
        dropped: &RoundSet,
    ) {
        self.add(&StoredErasure { position, requested, enrolments, dropped: dropped.clone() });
    }

    pub(super) fn add_expulsion(&mut self, enrolment: EnrolmentId) {
        self.add(&StoredExpulsion(enrolment));
    }

    /// Adds an ending, a charge, forfeited charges or a completed erasure.
    pub(super) fn add(&mut self, fact: &impl Encode) {
        self.others.push(timeless(fact));
    }

    pub(super) fn segments(&self) -> Vec<Segment> {
        let copy = |(fact, oldest): &Fact| (Secret::new(fact.expose().clone()), *oldest);
        let readings =
            self.readings.iter().map(|(&(enrolment, _), runs)| readings_fact(&Upload::sorted(enrolment, runs.clone())));
        let (mut segments, mut facts, mut bytes) = (Vec::new(), Vec::new(), 0);
        for fact in self.foundations.iter().map(copy).chain(readings).chain(self.others.iter().map(copy)) {
            bytes += fact.0.expose().len();
            facts.push(fact);
            if bytes >= SEGMENT_BYTES {
                segments.push(segment(&std::mem::take(&mut facts)));
                bytes = 0;
            }
        }
        segments.extend((!facts.is_empty()).then(|| segment(&facts)));
        segments
    }
}

fn timeless(fact: &impl Encode) -> Fact {
    (fact.encode_secret(), Round::MAX)
}

fn oldest(runs: &[EncryptedRun]) -> Round {
    runs.iter().map(|run| run.first).min().unwrap_or(Round::MAX)
}

fn readings_fact(upload: &Upload) -> Fact {
    (upload.encode_secret(), oldest(&upload.runs))
}

fn hold_fact(stored: StoredHold) -> Fact {
    (stored.encode_secret(), if let Change::Readings(runs) = &stored.1.change { oldest(runs) } else { Round::MAX })
}

fn segment(facts: &[Fact]) -> Segment {
    Segment {
        value: Facts(facts.iter().map(|(fact, _)| &fact.expose()[..]).collect()).encode_secret(),
        oldest: facts.iter().map(|&(_, oldest)| oldest).min().unwrap_or(Round::MAX),
    }
}

/// The version of the task that stored keys are for. No two versions have one digest.
fn version_of<'a>(task: &'a Task, keys: &[u8]) -> Result<&'a Task, DecodeError> {
    if task.version() == 0 {
        return Ok(task);
    }
    let digest = Enrolment::decode(DeviceKeys::decode(keys)?.enrolment.expose())?.task;
    task.versions().find(|version| version.digest() == digest).ok_or(UNFITTING)
}

/// Adds a segment's facts to `ledger`. The readings that they take away go into `drops`, each with its member's number,
/// for the caller to remove once all readings are loaded.
pub(super) fn load(
    segment: &Value,
    ledger: &mut StreamLedger,
    drops: &mut Vec<(usize, RoundSet)>,
) -> Result<(), DecodeError> {
    let everything = || RoundSet::from(Round::MIN..Round::MAX);
    for fact in Facts::decode(segment.expose())?.0 {
        match Kind::of(fact) {
            Some(Kind::SignedAmendment) => {
                ledger.amend(SignedAmendment::decode(fact)?).map_err(|_| DecodeError::Invalid("amendment"))?;
            }
            Some(Kind::StoredEnrolment) => {
                let (StoredEnrolment(terms, keys), role) = (Decode::decode(fact)?, ledger.holdings.engine().role());
                let opened = Opened::new(version_of(&ledger.task, keys)?, role, &terms, keys)?;
                ledger.add_member(terms, opened.version, Some((opened.keys.tag_key, opened.trees)));
            }
            Some(Kind::BlankEnrolment) => {
                let BlankEnrolment(id, version) = Decode::decode(fact)?;
                let terms = Terms { id, stream: String::new(), from: Round::MIN, replaces: None };
                ledger.add_member(
                    terms,
                    Some(version).filter(|&own| own <= ledger.task.version()).ok_or(UNFITTING)?,
                    None,
                );
            }
            Some(Kind::Charge) => ledger.add_charge(Charge::decode(fact)?),
            Some(Kind::Commitments) => ledger.forfeit(Commitments::decode(fact)?.charges),
            Some(Kind::StoredEnding) => {
                let ending = Ending::decode(fact)?;
                drops.push((ledger.add_ending(ending.clone()).ok_or(UNFITTING)?, ending.dropped));
            }
            Some(Kind::StoredErasure) => {
                let StoredErasure { position, requested, enrolments, dropped } = Decode::decode(fact)?;
                let members: Vec<usize> =
                    enrolments.iter().map(|id| ledger.number(id)).collect::<Option<_>>().ok_or(UNFITTING)?;
                drops.extend(members.iter().map(|&number| (number, dropped.clone())));
                ledger.add_erasure(ErasureRecord { position, requested, members });
            }
            Some(Kind::StoredExpulsion) => {
                let number = ledger.number(&StoredExpulsion::decode(fact)?.0).ok_or(UNFITTING)?;
                ledger.add_expulsion(number);
                drops.push((number, everything()));
            }
            Some(Kind::ErasureMark) => {
                drops.extend(ledger.forget(ErasureMark::decode(fact)?).map(|number| (number, everything())))
            }
            Some(Kind::StoredHold) => {
                let StoredHold(enrolment, hold) = Decode::decode(fact)?;
                let number = ledger.number(&enrolment).ok_or(UNFITTING)?;
                match hold.change {
                    _ if hold.position > ledger.summary.admitted => ledger.add_hold(number, hold),
                    Change::Readings(runs) => ledger.add_newer_readings(number, &Upload { enrolment, runs }),
                    Change::Drop(rounds) => drops.push((number, rounds)),
                }
            }
            _ => {
                let upload = Upload::decode(fact)?;
                ledger.add_newer_readings(ledger.number(&upload.enrolment).ok_or(UNFITTING)?, &upload);
            }
        }
    }
    Ok(())
}

/// A segment without the readings of `rounds`, apart from those that were held after position `admitted`.
pub(super) fn pruned(old: &Value, rounds: &RoundSet, admitted: u64) -> Result<Segment, DecodeError> {
    let prune = |upload: Upload, position: u64| {
        let is_kept = position > admitted || upload.runs.iter().all(|run| rounds.first_within(&run.rounds()).is_none());
        if is_kept { upload.runs } else { upload.within(&upload.rounds().without(rounds)).runs }
    };
    rewritten(old, prune, |_| Ok(None))
}

/// A segment without the ids, keys and ciphertexts of the enrolments that `ledger` has forgotten.
pub(super) fn scrubbed(old: &Value, ledger: &StreamLedger) -> Result<Segment, DecodeError> {
    let scrub = |upload: Upload, _| if ledger.is_forgotten(&upload.enrolment) { Vec::new() } else { upload.runs };
    rewritten(old, scrub, |fact| {
        let StoredEnrolment(Terms { id, .. }, _) = Decode::decode(fact)?;
        let member = ledger.member(&id).filter(|_| ledger.is_forgotten(&id));
        Ok(member.map(|member| timeless(&BlankEnrolment(id, member.slot.version))))
    })
}

/// `keep` gives the runs that stay of some readings, and is told the position at which they were held, or 0. `replace` may
/// give a fact in place of an enrolment.
fn rewritten(
    old: &Value,
    keep: impl Fn(Upload, u64) -> Vec<EncryptedRun>,
    replace: impl Fn(&[u8]) -> Result<Option<Fact>, DecodeError>,
) -> Result<Segment, DecodeError> {
    let mut kept = Vec::new();
    for fact in Facts::decode(old.expose())?.0 {
        let unchanged = || (Secret::new(fact.to_vec()), Round::MAX);
        kept.extend(match Kind::of(fact) {
            Some(Kind::Upload) => {
                let upload = Upload::decode(fact)?;
                let rest = Upload { enrolment: upload.enrolment, runs: keep(upload, 0) };
                (!rest.runs.is_empty()).then(|| readings_fact(&rest))
            }
            Some(Kind::StoredHold) => match StoredHold::decode(fact)? {
                StoredHold(enrolment, Hold { position, change: Change::Readings(runs) }) => {
                    let runs = Some(keep(Upload { enrolment, runs }, position)).filter(|runs| !runs.is_empty());
                    runs.map(|runs| hold_fact(StoredHold(enrolment, Hold { position, change: Change::Readings(runs) })))
                }
                _ => Some(unchanged()),
            },
            Some(Kind::StoredEnrolment) => Some(replace(fact)?.unwrap_or_else(unchanged)),
            _ => Some(unchanged()),
        });
    }
    Ok(segment(&kept))
}
