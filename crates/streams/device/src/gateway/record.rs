//! Readings into the outbox, each under masks that no other value has had.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use rand_core::TryCryptoRng;
use veilsum_common::time::Instant;
use veilsum_common::{Error, Reason};
use veilsum_protocol::Upload;
use veilsum_sfss::RoundSet;
use veilsum_store::Change;
use veilsum_task::{Code, Round, Task};

use super::history::Comparison;
use super::outbox::{Intent, Stage, StoredEntry};
use super::registers::{self, Register};
use super::source_rows::{Row, SourceRows, span};
use super::state::DeviceState;
use super::transaction::Transaction;
use super::versions::by_version;
use super::{Fault, Gateway, Report};
use crate::{check_readings, error};

/// About the most words in one upload, which keeps it far below the size of a batch.
const UPLOAD_WORDS: usize = 8192;

/// One stream's readings.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Readings<'a> {
    /// The stream's id. A stream that is new to the gateway is enrolled.
    pub stream: &'a str,
    /// A code for each of the task's attributes, and then [those of its consent](veilsum_task::Consent::codes).
    pub attributes: &'a [Code],
    /// For each of the task's measures, rising rounds with their values in units.
    pub values: &'a [Vec<(Round, i64)>],
    /// If its attributes or consent have changed, it enrols again from this round. Readings since then are sent again, for
    /// which [`Gateway::recall_readings`] must come first.
    pub re_enrol_from: Option<Round>,
    /// Whether it also does so if it has withdrawn or been erased. Otherwise it stays out.
    pub rejoins: bool,
    /// Whether a value replaces another that was sent for its round. Otherwise its row is refused.
    pub revises: bool,
    /// Whether its revisions are made from the values that the store remembers.
    pub(super) extends: bool,
    pub(super) rows: Option<&'a [Vec<Row>]>,
    pub(super) first_open: Round,
    pub(super) registers: &'a [Register],
    pub(super) spans: &'a [Range<Instant>],
}

impl<'a> Readings<'a> {
    /// Those of a stream that is new, or as it enrolled.
    pub fn new(stream: &'a str, attributes: &'a [Code], values: &'a [Vec<(Round, i64)>]) -> Readings<'a> {
        Readings {
            stream,
            attributes,
            values,
            re_enrol_from: None,
            rejoins: false,
            revises: false,
            extends: false,
            rows: None,
            first_open: Round::MAX,
            registers: &[],
            spans: &[],
        }
    }

    fn intent(&self) -> Intent {
        match (self.revises, self.extends) {
            (true, true) => Intent::Extend,
            (true, false) => Intent::Revise,
            (false, _) => Intent::Add,
        }
    }

    /// Sets [`Readings::re_enrol_from`].
    pub fn or_re_enrol_from(self, round: Option<Round>) -> Readings<'a> {
        Readings { re_enrol_from: round, ..self }
    }

    /// Sets [`Readings::rejoins`].
    pub fn rejoining(self, rejoins: bool) -> Readings<'a> {
        Readings { rejoins, ..self }
    }

    /// Sets [`Readings::revises`].
    pub fn revising(self, revises: bool) -> Readings<'a> {
        Readings { revises, ..self }
    }

    /// Adds, for each measure, the times and values that its readings were made from, in order of time. The values
    /// are in billionths of a unit.
    ///
    /// A round that was sent is then a repeat only if its rows are, and under `combine` a revision replaces only the rows
    /// for its own times. If the task has `combine` or dimensions, the rounds from
    /// `first_open` on wait for more rows, until [`Gateway::record_ended`] or later readings find them ended.
    pub fn with_rows(self, rows: &'a [Vec<(Instant, i128)>], first_open: Round) -> Readings<'a> {
        Readings { rows: Some(rows), first_open, ..self }
    }

    /// Adds what to remember of each measure's register. It is stored together with the readings. A revision replaces
    /// all of that register's rows within its span of time.
    #[doc(hidden)]
    pub fn with_registers(self, registers: &'a [Register], spans: &'a [Range<Instant>]) -> Readings<'a> {
        Readings { registers, spans, ..self }
    }
}

veilsum_core::opaque_debug!(Readings<'_>);

/// For each measure, rising rounds with their values.
pub(super) type Values = Vec<Vec<(Round, i64)>>;

impl Gateway {
    /// Encrypts what is new in `streams`, and returns once it is in the outbox on disk. A round from
    /// `first_future` on is refused unspent. After an error nothing has been recorded.
    pub fn record<R: TryCryptoRng + ?Sized>(
        &mut self,
        streams: &[Readings<'_>],
        first_future: Round,
        rng: &mut R,
        report: &mut Report,
    ) -> Result<(), Error> {
        let (mut transaction, mut new_streams, mut ids) = (Transaction::new(report), Vec::new(), HashSet::new());
        for readings in streams {
            self.check(readings)?;
            if !ids.insert(readings.stream) {
                return Err(error::repeated_stream(readings.stream));
            }
            let is_erased = self.is_erased(readings.stream);
            if is_erased && !(readings.rejoins && readings.re_enrol_from.is_some()) {
                transaction.report.note_any(Fault::Refused(Reason::Erased), "", &rounds_of(readings.values));
                continue;
            }
            if is_erased && self.awaits_erasure(readings.stream)? {
                let rounds = rounds_of(readings.values);
                transaction.report.note(Fault::Refused(Reason::BeingErased), readings.stream, &rounds);
                continue;
            }
            let known = self.numbers.get(readings.stream).map(|&number| self.load(number)).transpose()?;
            let is_new = known.is_none();
            let mut device = known
                .unwrap_or_else(|| DeviceState::new((self.streams.len() + new_streams.len()) as u32, readings.stream));
            device.has_rejoined |= is_erased;
            transaction.begin_device();
            let readings = Readings { rejoins: readings.rejoins && (is_erased || !is_new), ..*readings };
            let has_recovered = self.in_latest_version(&readings, |readings| {
                self.record_one(&mut device, readings, first_future, rng, &mut transaction)
            })?;
            if !readings.registers.is_empty() && !device.terms.is_empty() && device.barred.is_none() {
                transaction.changes.push(registers::put(self.task(), device.number, readings.registers));
            }
            if has_recovered || !transaction.own_changes().is_empty() {
                transaction.changes.push(device.put());
                new_streams.extend(is_new.then_some(readings.stream));
            }
        }
        self.finish(transaction, report)?;
        for stream in new_streams {
            self.add_stream(stream);
        }
        Ok(())
    }

    fn check(&self, readings: &Readings<'_>) -> Result<(), Error> {
        check_readings(self.task(), readings.values)?;
        self.task().points(readings.attributes).ok_or_else(error::foreign_attributes)?;
        let is_in_order = |rows: &[Vec<Row>]| {
            rows.len() == readings.values.len() && rows.iter().all(|rows| rows.is_sorted_by_key(|&(time, _)| time))
        };
        if !readings.rows.is_none_or(is_in_order) {
            return Err(error::unordered());
        }
        readings.re_enrol_from.map_or(Ok(()), |from| self.task.check_re_enrolment(from))
    }

    /// Records readings that are in terms of the task's latest version. Returns whether it has recovered the masks of a
    /// term, which changes the device and makes no entry.
    pub(super) fn record_one<R: TryCryptoRng + ?Sized>(
        &self,
        device: &mut DeviceState,
        readings: &Readings<'_>,
        first_future: Round,
        rng: &mut R,
        transaction: &mut Transaction,
    ) -> Result<bool, Error> {
        let (has_recovered, mut rounds) = (self.recover_masks(device, readings.attributes), rounds_of(readings.values));
        if let Some(reason) = device.barred {
            transaction.report.note(Fault::Refused(reason), readings.stream, &rounds);
            return Ok(has_recovered);
        }
        let stranded = self.take_stranded(device, transaction)?;
        let moved = stranded.iter().fold(RoundSet::default(), |moved, own| moved.with(&rounds_of(&own.values)));
        let due = rounds.within(&(Round::MIN..first_future)).with(&moved);
        if let Some(fault) = self.enrol(device, readings, &due, first_future, rng, transaction)? {
            transaction.report.note(fault, readings.stream, &std::mem::take(&mut rounds));
            // What was recorded before stands, under the attributes that it had.
            if let Some(attributes) = self.current_attributes(device) {
                let unchanged = Readings::new(readings.stream, attributes.expose(), &[]);
                self.enrol(device, &unchanged, &moved, first_future, rng, transaction)?;
            }
        }
        for own in &stranded {
            let (rows, revises, first) = (own.rows.as_deref(), own.revises, transaction.changes.len());
            let again =
                Readings { values: &own.values, rows, revises, first_open: Round::MAX, spans: &[], ..*readings };
            self.encrypt_new(device, &again, Attribution::Settled, Round::MAX, transaction)?;
            transaction.restate(first, own.is_new);
        }
        if rounds.count() > 0 {
            self.encrypt_new(device, readings, Attribution::Given, first_future, transaction)?;
        }
        Ok(has_recovered)
    }

    /// Encrypts each of the readings under the term that covers its round.
    pub(super) fn encrypt_new(
        &self,
        device: &mut DeviceState,
        readings: &Readings<'_>,
        attribution: Attribution,
        first_future: Round,
        transaction: &mut Transaction,
    ) -> Result<(), Error> {
        let (task, stream, all) = (&self.task, readings.stream, rounds_of(readings.values));
        let is_current = attribution == Attribution::Settled
            || device.current().is_some_and(|current| current.has_attributes(task, readings.attributes));
        let has_left = device.withdrawn_from().is_some_and(|from| from < first_future);
        self.report_uncovered(device, &all, first_future, &mut transaction.report);
        let mut open = readings.rows.map(|_| self.open_rounds(device.number, transaction.own_changes())).transpose()?;

        for position in 0..device.terms.len() {
            let (term, report) = (&device.terms[position], &mut transaction.report);
            let own_rounds = term.own_rounds(task);
            let rounds = all.within(&own_rounds);
            if rounds.count() == 0 {
                continue;
            }
            if term.device.is_none() || !(is_current || term.has_attributes(task, readings.attributes)) {
                // An earlier enrolment whose masks are lost can take nothing more, and has what it was sent.
                let held = rounds
                    .within(&(Round::MIN..if is_current && !readings.revises { term.held_end } else { Round::MIN }));
                report.note_any(Fault::Refused(Reason::Replay), stream, &held);
                // Whoever has withdrawn has often lost their consent in the files too.
                let fault = if has_left { Fault::Refused(Reason::Withdrawn) } else { Fault::OtherAttributes };
                report.note_any(fault, stream, &rounds.without(&held));
                continue;
            }
            let past = own_rounds.start..own_rounds.end.min(first_future).max(own_rounds.start);
            report.note_any(Fault::Refused(Reason::Early), stream, &rounds.without(&past.clone().into()));
            let (mut values, mut rows) = (within(readings.values, &past), readings.rows.map(Cow::Borrowed));
            if let Some((open, rows)) = open.as_ref().filter(|open| !open.is_empty()).zip(rows.as_mut()) {
                open.join(task, &mut values, rows.to_mut(), readings.revises, |fault, rounds| {
                    report.note_any(fault, stream, rounds)
                });
            }
            self.fit_to_version(term.version, stream, &mut values, report);
            let rounds = rounds_of(&values);
            let is_disputed = |hull: Range<Round>| self.zone_digest(&hull) != self.leaders_zone_digest(&hull);
            if self.leaders_offsets.is_some() && rounds.hull().is_some_and(is_disputed) {
                report.note_any(Fault::Refused(Reason::OtherZone), stream, &rounds);
                continue;
            }
            let mut values =
                self.sort_out_repeats(device, position, values, (rows.as_deref(), readings), transaction)?;
            let purged = rounds_of(&values).within(&(Round::MIN..self.leaders_first_kept));
            transaction.report.note_any(Fault::Refused(Reason::Purged), stream, &purged);
            values = without(values, &purged);
            if let Some((open, rows)) = open.as_mut().zip(rows.as_deref()) {
                let first_open = if self.combines() { readings.first_open } else { Round::MAX };
                let waiting = within(&values, &(first_open..Round::MAX));
                transaction.report.open += rounds_of(&waiting).count();
                values = within(&values, &(Round::MIN..first_open));
                open.set(task, &values, &[]);
                open.set(task, &waiting, rows);
            }
            let intent = readings.intent();
            self.encrypt(device, position, (&values, rows.as_deref()), intent, &mut transaction.changes)?;
        }
        transaction.changes.extend(open.and_then(|open| open.change(task)));
        Ok(())
    }

    /// Reports those of `rounds` that no term covers.
    fn report_uncovered(&self, device: &DeviceState, rounds: &RoundSet, first_future: Round, report: &mut Report) {
        let covered: RoundSet = device.terms.iter().map(|term| term.own_rounds(&self.task)).collect();
        // Before its first term lie versions that could not express its attributes, unless it came back after an erasure.
        let first = device.terms.iter().map(|term| term.rounds.start).min().unwrap_or(Round::MAX);
        let start = if device.has_rejoined { Round::MIN } else { first };
        let (uncovered, end) = (rounds.without(&covered), device.withdrawn_from().unwrap_or(Round::MAX));
        let early = uncovered.within(&(first_future.min(end)..end));
        let inexpressible = uncovered.within(&(Round::MIN..start.min(end))).without(&early);
        report.note_any(Fault::Refused(Reason::Early), &device.stream, &early);
        report.note_any(Fault::OutsideVersion, &device.stream, &inexpressible);
        report.note_any(
            Fault::Refused(Reason::Withdrawn),
            &device.stream,
            &uncovered.without(&early).without(&inexpressible),
        );
    }

    /// Deals with the rows that the device's term at `position` has sent before, and returns the values that are new.
    fn sort_out_repeats(
        &self,
        device: &mut DeviceState,
        position: usize,
        values: Values,
        (rows, readings @ &Readings { revises, spans, .. }): (Option<&[Vec<Row>]>, &Readings<'_>),
        transaction: &mut Transaction,
    ) -> Result<Values, Error> {
        let (term, rounds) = (&device.terms[position], rounds_of(&values));
        if !rounds.meets(&term.spent()) {
            return Ok(values);
        }
        let sent = self.sent(device, term, &rounds, transaction.own_changes())?;
        // With dimensions, a row stands for its whole round, or the servers would see which cells it has.
        let given_of = |own: &[Vec<(Round, i64)>]| if self.has_dimensions() { rounds.clone() } else { rounds_of(own) };
        let given: Vec<RoundSet> = values.chunks(1).filter(|_| revises).map(given_of).collect();
        let Comparison { new, changed, other_rows, revisions, out_of_range } = self.compare(&sent, values, rows, spans);
        let differing = changed.with(&other_rows);
        let skipped =
            if revises { RoundSet::default() } else { rounds_of(&new).shared_with(&term.skipped).without(&differing) };
        // Rows that are still in the outbox are left for the flush to count.
        let repeats =
            self.settled(device, rounds.without(&differing).without(&rounds_of(&new)), transaction.own_changes())?;
        let report = &mut transaction.report;
        if !revises {
            report.note_any(Fault::Changed, &device.stream, &changed);
            report.note_any(Fault::OtherRows, &device.stream, &other_rows);
            report.note_any(Fault::Refused(Reason::Replay), &device.stream, &skipped);
            report.repeated += repeats.count();
            return Ok(without(new, &differing.with(&skipped)));
        }

        report.note_any(Fault::TotalOutOfRange, &device.stream, &out_of_range);
        let revised = differing.without(&out_of_range);
        report.revised += revised.count();
        let history = Upload::sorted(term.id, sent.iter().flat_map(|sent| sent.within(&given)).collect());
        // All that the row gives is sent again, so that the servers do not see which of its measures has changed. Its other
        // values are not, as a later state of this store may have revised them.
        let mut all = self.recollect(&sent, &revised);
        all.keep(&given);
        all.overlay(self.recollect_new(&without(new.clone(), &rounds.without(&revised)), rows), &revised);
        all.overlay(revisions, &revised);
        let (values, all_rows) = all.into_parts();
        self.encrypt(
            device,
            position,
            (&values, all_rows.as_deref().or(rows)),
            readings.intent(),
            &mut transaction.changes,
        )?;
        // Events that change nothing must not undo what a later state of this store has revised.
        let repeats = if readings.extends { RoundSet::default() } else { repeats };
        for hull in self.upload_hulls(&repeats) {
            let entry = StoredEntry {
                intent: Intent::Confirm,
                ..StoredEntry::new(history.within(&repeats.within(&hull)).into())
            };
            transaction.changes.push(entry.in_outbox(device.next_key(&hull.into())));
        }
        Ok(without(new, &differing))
    }

    /// Queues values under the device's term at `position`. They are for the latest version's measures, and fit the term's.
    pub(super) fn encrypt(
        &self,
        device: &mut DeviceState,
        position: usize,
        (values, rows): (&Values, Option<&[Vec<Row>]>),
        intent: Intent,
        changes: &mut Vec<Change>,
    ) -> Result<(), Error> {
        for hull in self.upload_hulls(&rounds_of(values)) {
            let term = &mut device.terms[position];
            let (Some(enrolled), version) = (&mut term.device, self.task.as_of(term.version)) else { break };
            let values = within(values, &hull);
            let rows = rows.map(|rows| SourceRows::irregular(self.task.calendar(), &values, rows));
            let rows = rows
                .map(|mut rows| SourceRows::new(by_version(&self.task, version, std::mem::take(rows.0.expose_mut()))));
            let payload = enrolled.encrypt(version, &by_version(&self.task, version, values), term.floor)?.into();
            let stage = Stage::Unscreened(Some(self.zone_digest(&hull)));
            device.queue(&StoredEntry { stage, intent, rows, ..StoredEntry::new(payload) }, changes);
        }
        Ok(())
    }

    /// Cuts `rounds` into uploads, each given from its first round to its last.
    pub(super) fn upload_hulls(&self, rounds: &RoundSet) -> Vec<Range<Round>> {
        let rounds: Vec<Round> = rounds.ranges().flatten().collect();
        let row_words: usize = (0..self.task.measures().len() as u16).map(|measure| self.task.width(measure)).sum();
        let checked = self.task.versions().filter_map(Task::most_checked_rounds);
        let most = checked.fold(UPLOAD_WORDS / row_words, usize::min).max(1);
        rounds.chunks(most).map(|rounds| rounds[0]..rounds[rounds.len() - 1] + 1).collect()
    }
}

/// Whether readings' attributes still have to be compared with those that the stream has enrolled with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attribution {
    Given,
    /// They were compared when the readings were first recorded.
    Settled,
}

pub(super) fn rounds_of(values: &[Vec<(Round, i64)>]) -> RoundSet {
    crate::consecutive(values).map(|(_, run)| run[0].0..run[run.len() - 1].0 + 1).collect()
}

fn within(values: &[Vec<(Round, i64)>], rounds: &Range<Round>) -> Values {
    values.iter().map(|values| values[span(values, rounds)].to_vec()).collect()
}

pub(super) fn without(mut values: Values, rounds: &RoundSet) -> Values {
    for values in values.iter_mut().filter(|_| rounds.count() > 0) {
        values.retain(|&(round, _)| rounds.first_within(&(round..round + 1)).is_none());
    }
    values
}
