//! What the answers must be, from the devices' values and the receipts alone.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use veilsum_protocol::{Batch, EnrolmentId, Outcome, Reason, Receipt, Statement};
use veilsum_sfss::RoundSet;

pub(crate) const SELECT: &str = "SELECT kind, SUM(a), SUM(b), COUNT(b), COUNT(*), COUNT(DISTINCT stream) FROM readings";

/// A stream's id and a round.
pub(crate) type Place = (String, i64);

pub(crate) struct Row {
    pub(crate) kind: u64,
    pub(crate) a: i64,
    pub(crate) b: Option<i64>,
}

#[derive(Default)]
pub(crate) struct Model {
    /// What the gateway has recorded.
    pub(crate) rows: BTreeMap<Place, Row>,
    pub(crate) accepted: HashSet<Place>,
    /// Accepted, and then withdrawn while unsealed.
    pub(crate) dropped: HashSet<Place>,
    /// Uploads that the leader has promised to keep.
    pub(crate) received: HashSet<Vec<u8>>,
    pub(crate) reasons: BTreeSet<Reason>,
    pub(crate) answers: Vec<(Range<i64>, Vec<String>)>,
    streams: HashMap<EnrolmentId, String>,
    enrolled: HashSet<EnrolmentId>,
    ciphertexts: HashMap<(Place, u16), u64>,
}

impl Model {
    /// Sees a batch leave the gateway.
    pub(crate) fn see_batch(&mut self, batch: &Batch) {
        for entry in &batch.entries {
            match Statement::decode(&entry.statement).unwrap() {
                Statement::Admission { terms, .. } => drop(self.streams.insert(terms.id, terms.stream)),
                Statement::Upload(upload) => {
                    for run in &upload.runs {
                        for (round, &word) in run.rounds().zip(&run.ciphertexts) {
                            let place = (self.streams[&upload.enrolment].clone(), round);
                            assert_eq!(
                                *self.ciphertexts.entry((place, run.measure)).or_insert(word),
                                word,
                                "encrypted twice"
                            );
                        }
                    }
                }
                _ => {}
            }
        }
    }

    pub(crate) fn see_receipt(&mut self, batch: &Batch, receipt: &Receipt) {
        for (entry, &outcome) in batch.entries.iter().zip(&receipt.outcomes) {
            let is_held = matches!(outcome, Outcome::Accepted | Outcome::Refused(Reason::Replay));
            match (Statement::decode(&entry.statement).unwrap(), outcome) {
                (Statement::Admission { terms, .. }, _) if is_held => drop(self.enrolled.insert(terms.id)),
                (Statement::Upload(upload), _) if is_held => {
                    let is_lost = outcome == Outcome::Accepted && self.received.contains(&entry.statement);
                    assert!(!is_lost, "the leader had acknowledged this upload, and yet it was new");
                    let stream = &self.streams[&upload.enrolment];
                    self.accepted.extend(upload.rounds().ranges().flatten().map(|round| (stream.clone(), round)));
                }
                (Statement::Upload(upload), Outcome::Received) if self.enrolled.contains(&upload.enrolment) => {
                    self.received.insert(entry.statement.clone());
                }
                _ => {}
            }
            if let Outcome::Refused(reason) = outcome {
                self.reasons.insert(reason);
            }
        }
    }

    pub(crate) fn withdraw(&mut self, stream: &str, from: i64, sealed: &RoundSet) {
        let goes = |(own, round): &&Place| {
            own == stream && *round >= from && sealed.first_within(&(*round..round + 1)).is_none()
        };
        self.dropped.extend(self.accepted.iter().filter(goes).cloned());
    }

    /// A window is sealed by its answer, so every answer must fit what was accepted in the end.
    pub(crate) fn check_answers(&self) {
        for (window, answer) in &self.answers {
            assert_eq!(*answer, self.answer(window), "over {window:?}");
        }
    }

    fn answer(&self, window: &Range<i64>) -> Vec<String> {
        let counts =
            |place: &Place| window.contains(&place.1) && self.accepted.contains(place) && !self.dropped.contains(place);
        let rows: Vec<(&Place, &Row)> = self.rows.iter().filter(|(place, _)| counts(place)).collect();
        let last_kinds: BTreeMap<&String, u64> = rows.iter().map(|((stream, _), row)| (stream, row.kind)).collect();
        let line = |kind: u64| {
            let own: Vec<&Row> = rows.iter().map(|(_, row)| *row).filter(|row| row.kind == kind).collect();
            let (a, bs) =
                (own.iter().map(|row| row.a).sum::<i64>(), own.iter().filter_map(|row| row.b).collect::<Vec<i64>>());
            let b = if bs.is_empty() { String::new() } else { bs.iter().sum::<i64>().to_string() };
            let streams = last_kinds.values().filter(|&&last| last == kind).count();
            format!("{kind},{a},{b},{},{},{streams}", bs.len(), own.len())
        };
        rows.iter().map(|(_, row)| row.kind).collect::<BTreeSet<u64>>().into_iter().map(line).collect()
    }
}
