//! The rows that count after some of the log, worked out one value at a time and in the clear.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use veilsum_core::codec::Decode;
use veilsum_protocol::{Append, Batch, Commitments, EnrolmentId, ErasureMark, Outcome, Statement, Terms, Upload};
use veilsum_sfss::RoundSet;

use crate::simulation::tasks::{Attributes, Values};
use crate::simulation::wiretap::Wiretap;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub(crate) round: i64,
    pub(crate) stream: String,
    /// A stream that rejoins after its erasure is another device.
    pub(crate) device: usize,
    /// The version of its enrolment, and that enrolment's number.
    pub(crate) enrolment: (u16, usize),
    pub(crate) attributes: Attributes,
    pub(crate) values: Values,
}

/// A round and a measure.
type Place = (i64, usize);

enum Change {
    Value(Place, u32),
    Drop(i64),
}

struct Member {
    terms: Terms,
    version: u16,
    device: usize,
    until: i64,
    /// The generation of each value that counts.
    counted: BTreeMap<Place, u32>,
    held: Vec<(usize, Change)>,
    /// The position and the time of its erasure.
    erasure: Option<(usize, i64)>,
    is_gone: bool,
}

impl Member {
    fn stored(&self) -> BTreeMap<Place, u32> {
        let held = self.held.iter().filter_map(|(_, change)| match change {
            Change::Value(place, generation) => Some((*place, *generation)),
            Change::Drop(_) => None,
        });
        self.counted.clone().into_iter().chain(held).collect()
    }

    fn clear(&mut self) {
        (self.counted, self.held) = Default::default();
        self.is_gone = true;
    }
}

pub(crate) struct Model<'a> {
    wiretap: &'a Wiretap,
    holds_changes: bool,
    members: Vec<Member>,
    /// Where each version of the task starts.
    pub(crate) starts: Vec<i64>,
    reported: BTreeSet<i64>,
    sealed: BTreeSet<i64>,
    pub(crate) first_kept: i64,
    /// Erased enrolments, among them those that the log lacks.
    forgotten: Vec<EnrolmentId>,
    position: usize,
}

/// The statements of a record that the helper's own checks let through.
pub(crate) fn statements(record: &Append) -> Vec<Statement> {
    let entries =
        Batch::decode(&record.batch).unwrap().entries.into_iter().zip(&record.verdicts.as_ref().unwrap().outcomes);
    let passed = entries.filter(|(_, outcome)| **outcome == Outcome::Accepted);
    passed.map(|(entry, _)| Statement::decode(&entry.statement).unwrap()).collect()
}

impl<'a> Model<'a> {
    pub(crate) fn after(log: &[Append], wiretap: &'a Wiretap, holds_changes: bool) -> Model<'a> {
        let (members, reported, sealed, forgotten) = Default::default();
        let (starts, first_kept) = (vec![i64::MIN], i64::MIN);
        let mut model =
            Model { wiretap, holds_changes, members, starts, reported, sealed, first_kept, forgotten, position: 0 };
        for record in log {
            model.position += 1;
            statements(record).into_iter().for_each(|statement| _ = model.apply(statement));
        }
        model
    }

    /// In order of time.
    pub(crate) fn rows(&self, window: &Range<i64>) -> Vec<Row> {
        let mut rows = BTreeMap::<(i64, usize), Row>::new();
        for (number, Member { terms, version, device, counted, .. }) in self.members.iter().enumerate() {
            for (&(round, measure), &generation) in counted.iter().filter(|((round, _), _)| window.contains(round)) {
                let (stream, attributes) = (terms.stream.clone(), self.wiretap.enrolments[&terms.id].attributes);
                let row = rows.entry((round, number)).or_insert(Row {
                    round,
                    stream,
                    device: *device,
                    enrolment: (*version, number),
                    attributes,
                    values: [None; 3],
                });
                row.values[measure] = Some(self.wiretap.values[&(terms.id, measure, round, generation)]);
            }
        }
        rows.into_values().collect()
    }

    pub(crate) fn has_held(&self, window: &Range<i64>) -> bool {
        let is_within = |(_, change): &(usize, Change)| {
            let (Change::Value((round, _), _) | Change::Drop(round)) = change;
            window.contains(round)
        };
        self.members.iter().any(|member| {
            let is_leaving = member.erasure.is_some() && member.counted.keys().any(|(round, _)| window.contains(round));
            is_leaving || member.held.iter().any(is_within)
        })
    }

    fn live(&self, id: &EnrolmentId) -> Option<usize> {
        self.members.iter().position(|member| member.terms.id == *id && member.erasure.is_none())
    }

    fn latest(&self, stream: &str) -> Option<usize> {
        self.members.iter().rposition(|member| member.terms.stream == stream && member.erasure.is_none())
    }

    /// Gives nothing if the statement is refused.
    fn apply(&mut self, statement: Statement) -> Option<()> {
        match statement {
            Statement::Admission { terms, version, .. } => self.enrol(terms, version)?,
            Statement::Upload(upload) => self.upload(&upload)?,
            Statement::Withdrawal { enrolment, from } => self.end_all(self.live(&enrolment)?, from, None),
            Statement::Expulsion { stream, from } => self.end_all(self.latest(&stream)?, from, None),
            Statement::Erasure(erasure) => self.erase(ErasureMark { erasure, is_complete: false }),
            Statement::LostErasures(marks) => marks.into_iter().for_each(|mark| self.erase(mark)),
            Statement::DueErasures(due) => self.complete(|_, (_, requested)| requested <= due),
            Statement::Admit(through) => self.admit(through as usize),
            Statement::Amendment(signed) => {
                let (version, start) = (usize::from(signed.amendment.version), signed.amendment.start);
                (version == self.starts.len() && self.reported.last() < Some(&start))
                    .then(|| self.starts.push(start))?;
            }
            Statement::Question(question) if self.holds_changes => {
                question.window.hull().is_none_or(|rounds| rounds.start >= self.first_kept).then_some(())?;
                self.sealed.extend(self.reported.iter().filter(|&&round| has(&question.window, round)));
            }
            Statement::Purge(before) => self.purge(before),
            Statement::Recovery(lost) => self.recover(lost),
            _ => {}
        }
        Some(())
    }

    fn enrol(&mut self, terms: Terms, version: u16) -> Option<()> {
        let (latest, is_new) =
            (self.latest(&terms.stream), self.members.iter().all(|member| member.terms.id != terms.id));
        let is_free = !self.forgotten.contains(&terms.id)
            && !self
                .members
                .iter()
                .any(|member| member.terms.stream == terms.stream && member.erasure.is_some() && !member.is_gone);
        (is_new && is_free && latest.map(|latest| self.members[latest].terms.id) == terms.replaces).then_some(())?;
        latest.into_iter().for_each(|latest| self.end_all(latest, terms.from, Some(version)));
        let device = latest.map_or(self.members.len(), |latest| self.members[latest].device);
        let (counted, held) = Default::default();
        self.members.push(Member {
            terms,
            version,
            device,
            until: i64::MAX,
            counted,
            held,
            erasure: None,
            is_gone: false,
        });
        Some(())
    }

    fn upload(&mut self, upload: &Upload) -> Option<()> {
        let (number, rounds) = (self.live(&upload.enrolment)?, upload.rounds().hull()?);
        let member = &mut self.members[number];
        let (stored, measures) = (member.stored(), &self.wiretap.enrolments[&upload.enrolment].measures);
        let end = member.until.min(self.starts.get(usize::from(member.version) + 1).copied().unwrap_or(i64::MAX));
        let values = upload
            .runs
            .iter()
            .flat_map(|run| run.rounds().map(|round| ((round, measures[run.measure as usize]), run.generation)));
        let is_conflict = values.clone().any(|(place, generation)| stored.get(&place) == Some(&generation));
        (!is_conflict && rounds.start >= self.first_kept.max(member.terms.from) && rounds.end <= end).then_some(())?;
        for (place, generation) in values.filter(|(place, generation)| stored.get(place) < Some(generation)) {
            if self.sealed.contains(&place.0) {
                member.held.push((self.position, Change::Value(place, generation)));
            } else {
                member.counted.insert(place, generation);
                self.reported.insert(place.0);
            }
        }
        Some(())
    }

    fn end_all(&mut self, latest: usize, from: i64, version: Option<u16>) {
        for number in 0..=latest {
            let member = &self.members[number];
            if member.device == self.members[latest].device && version.is_none_or(|own| own == member.version) {
                self.end(number, from, &(i64::MIN..i64::MAX).into());
            }
        }
    }

    fn end(&mut self, number: usize, from: i64, unheld: &RoundSet) {
        let member = &mut self.members[number];
        for place @ (round, _) in member.stored().into_keys().filter(|(round, _)| (from..member.until).contains(round))
        {
            if self.holds_changes && (self.sealed.contains(&round) || !has(unheld, round)) {
                member.held.push((self.position, Change::Drop(round)));
            } else {
                member.counted.remove(&place);
            }
        }
        member.until = member.until.min(from);
    }

    fn erase_stream(&mut self, number: usize, requested: i64) {
        let device = self.members[number].device;
        for member in self.members.iter_mut().filter(|member| member.device == device) {
            member.erasure = Some((self.position, requested));
            member.counted.retain(|(round, _), _| self.sealed.contains(round));
        }
        if self.members.iter().all(|member| member.device != device || member.counted.is_empty()) {
            self.complete(|member, _| member.device == device);
        }
    }

    fn complete(&mut self, is_due: impl Fn(&Member, (usize, i64)) -> bool) {
        let is_due = |member: &&mut Member| member.erasure.is_some_and(|erasure| is_due(member, erasure));
        self.members.iter_mut().filter(is_due).for_each(Member::clear);
    }

    fn admit(&mut self, through: usize) {
        for member in &mut self.members {
            for (_, change) in member.held.extract_if(.., |(position, _)| *position <= through) {
                match change {
                    Change::Value(place, generation) => {
                        member.counted.insert(place, generation);
                        self.reported.insert(place.0);
                    }
                    Change::Drop(dropped) => member.counted.retain(|(round, _), _| *round != dropped),
                }
            }
        }
        self.complete(|_, (position, _)| position <= through);
    }

    fn purge(&mut self, before: i64) {
        self.first_kept = self.first_kept.max(before);
        self.reported.retain(|&round| round >= before);
        for member in &mut self.members {
            member.counted.retain(|&(round, _), _| round >= before);
            member.held.retain(|(_, Change::Value((round, _), _) | Change::Drop(round))| *round >= before);
        }
    }

    fn recover(&mut self, lost: Commitments) {
        for ending in lost.endings {
            self.live(&ending.id).into_iter().for_each(|number| self.end(number, ending.from, &ending.dropped));
        }
        if self.holds_changes {
            self.sealed.extend(lost.sealed.ranges().flatten());
        }
    }

    fn erase(&mut self, mark: ErasureMark) {
        let id = mark.erasure.enrolment;
        self.live(&id).into_iter().for_each(|number| self.erase_stream(number, mark.erasure.requested));
        let device = self.members.iter().find(|member| member.terms.id == id).map(|member| member.device);
        self.complete(|member, _| mark.is_complete && Some(member.device) == device);
        self.forgotten.push(id);
    }
}

fn has(rounds: &RoundSet, round: i64) -> bool {
    rounds.first_within(&(round..round + 1)).is_some()
}
