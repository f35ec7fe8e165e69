//! Under `combine` or with dimensions, a round's rows wait on the gateway until the round has ended, so that its value is sent once.

use std::ops::Range;

use rand_core::TryCryptoRng;
use veilsum_common::Error;
use veilsum_core::{Secret, message};
use veilsum_sfss::RoundSet;
use veilsum_store::Change;
use veilsum_task::{Combine, Measure, Round, Task, Version};

use super::record::{Attribution, Values, rounds_of, without};
use super::source_rows::{Row, SourceRows, by_round, merge, revised, span, total};
use super::transaction::Transaction;
use super::versions::by_version;
use super::{Fault, Gateway, Readings, Report, tables};
use crate::error;

/// The devices whose ended rounds go in one transaction.
const DEVICES_AT_ONCE: usize = 1000;

/// One device's waiting rows.
pub(super) struct OpenRounds {
    device: u32,
    rows: SourceRows,
    is_changed: bool,
}

/// Waiting rows, and the version of the task whose measures they are listed by.
struct StoredRows(Version, SourceRows);

message!(StoredRows = WaitingRows.secret() { 0, 1 });

impl OpenRounds {
    /// Adds the waiting rows of their rounds to `rows`, and their values to `values`. Where the two do not go together,
    /// the new rows win if the upload `revises`, and otherwise the round is reported and taken out of `values`.
    pub(super) fn join(
        &self,
        task: &Task,
        values: &mut Values,
        rows: &mut [Vec<Row>],
        revises: bool,
        mut refuse: impl FnMut(Fault, &RoundSet),
    ) {
        let (calendar, mut clashes, mut overflows) = (task.calendar(), RoundSet::default(), RoundSet::default());
        for (position, measure) in task.measures().iter().enumerate() {
            let waiting = self.rows.of(position);
            let Some(rounds) = self.hull(task, position) else { continue };
            let shared = span(&values[position], &rounds);
            for (round, value) in &mut values[position][shared] {
                let times = calendar.times(&(*round..*round + 1));
                let (earlier, own) = (&waiting[span(waiting, &times)], span(&rows[position], &times));
                if earlier.is_empty() {
                    continue;
                }
                let new = &rows[position][own.clone()];
                let kept = if measure.combine == Combine::Error { &[] } else { earlier };
                let merged = merge(measure, earlier, new).or_else(|| revises.then(|| revised(kept, new, &(0..0))));
                match merged.map(|all| (total(measure, &all), all)) {
                    None => clashes.cover(*round..*round + 1),
                    Some((None, _)) => overflows.cover(*round..*round + 1),
                    Some((Some(total), all)) => {
                        *value = total;
                        rows[position].splice(own, all);
                    }
                }
            }
        }
        if !task.dimensions().is_empty() {
            overflows = overflows.with(&self.complete(task, values, rows));
        }
        *values = without(std::mem::take(values), &clashes.with(&overflows));
        refuse(Fault::TwoValuesAtOneTime, &clashes);
        refuse(Fault::TotalOutOfRange, &overflows.without(&clashes));
    }

    /// Adds what waits for the rounds of `values` in the cells and measures that they lack, as a round with dimensions is
    /// sent whole. Returns the rounds in which such a total is out of range.
    fn complete(&self, task: &Task, values: &mut Values, rows: &mut [Vec<Row>]) -> RoundSet {
        let (calendar, rounds, mut overflows) = (task.calendar(), rounds_of(values), RoundSet::default());
        for (position, measure) in task.measures().iter().enumerate() {
            let (waiting, Some(hull)) = (self.rows.of(position), self.hull(task, position)) else { continue };
            for round in rounds.within(&hull).ranges().flatten() {
                let (times, place) =
                    (calendar.times(&(round..round + 1)), span(&values[position], &(round..round + 1)));
                let earlier = &waiting[span(waiting, &times)];
                if earlier.is_empty() || !place.is_empty() {
                    continue;
                }
                match total(measure, earlier) {
                    Some(total) => values[position].insert(place.start, (round, total)),
                    None => overflows.cover(round..round + 1),
                }
                let own = span(&rows[position], &times);
                rows[position].splice(own, earlier.iter().copied());
            }
        }
        overflows
    }

    /// Makes `rows` the waiting rows of the rounds of `values`. With no `rows`, these rounds wait no more.
    pub(super) fn set(&mut self, task: &Task, values: &Values, rows: &[Vec<Row>]) {
        let calendar = task.calendar();
        self.rows.0.expose_mut().resize(values.len(), Vec::new());
        for (position, (waiting, values)) in self.rows.0.expose_mut().iter_mut().zip(values).enumerate() {
            let before = waiting.len();
            waiting.retain(|&(time, _)| {
                values.binary_search_by_key(&calendar.round_of(time), |&(round, _)| round).is_err()
            });
            self.is_changed |= waiting.len() < before;
            if let Some(rows) = rows.get(position).filter(|_| !values.is_empty()) {
                waiting.extend(by_round(calendar, values, rows).flat_map(|(_, own)| own));
                waiting.sort_unstable();
                self.is_changed = true;
            }
        }
    }

    pub(super) fn rows_of(&self, measure: usize) -> &[Row] {
        self.rows.of(measure)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.0.expose().iter().all(Vec::is_empty)
    }

    pub(super) fn change(&self, task: &Task) -> Option<Change> {
        let key = self.device.into();
        self.is_changed.then(|| match self.is_empty() {
            true => Change::remove(tables::OPEN_ROUNDS, key),
            false => Change::put(
                tables::OPEN_ROUNDS,
                key,
                &StoredRows(task.version(), SourceRows::new(self.rows.0.expose().clone())),
            ),
        })
    }

    fn hull(&self, task: &Task, measure: usize) -> Option<Range<Round>> {
        let (rows, calendar) = (self.rows.of(measure), task.calendar());
        Some(calendar.round_of(rows.first()?.0)..calendar.round_of(rows.last()?.0) + 1)
    }

    /// The values of the waiting rounds before `first_open`.
    fn ended(&self, task: &Task, first_open: Round) -> Result<Values, Error> {
        let calendar = task.calendar();
        let mut ended = Vec::new();
        for (position, measure) in task.measures().iter().enumerate() {
            let rounds =
                self.rows.of(position).chunk_by(|one, next| calendar.round_of(one.0) == calendar.round_of(next.0));
            let mut values = Vec::new();
            for (round, rows) in
                rounds.map(|rows| (calendar.round_of(rows[0].0), rows)).take_while(|&(round, _)| round < first_open)
            {
                // The task may have stopped clamping since these rows came.
                let out_of_range = || error::out_of_range(measure, round);
                values.push((round, total(measure, rows).ok_or_else(out_of_range)?));
            }
            ended.push(values);
        }
        Ok(ended)
    }
}

impl Gateway {
    /// Encrypts the rounds before `first_open` that [`Readings::with_rows`](super::Readings::with_rows) has left waiting,
    /// and returns once they are in the outbox on disk.
    pub fn record_ended<R: TryCryptoRng + ?Sized>(
        &mut self,
        first_open: Round,
        rng: &mut R,
        report: &mut Report,
    ) -> Result<(), Error> {
        let numbers =
            self.store.scan(tables::OPEN_ROUNDS, 0..1 << u32::BITS).map(|row| row.map(|(number, _)| number as u32));
        for numbers in numbers.collect::<Result<Vec<u32>, _>>()?.chunks(DEVICES_AT_ONCE) {
            let mut transaction = Transaction::new(report);
            for &number in numbers {
                let (mut device, mut open) = (self.load(number)?, self.open_rounds(number, &[])?);
                let (ended, rows) =
                    (open.ended(&self.task, first_open)?, SourceRows::new(open.rows.0.expose().clone()));
                let (due, stream) = (rounds_of(&ended), device.stream.clone());
                if due.count() == 0 {
                    continue;
                }
                transaction.begin_device();
                open.set(&self.task, &ended, &[]);
                transaction.changes.extend(open.change(&self.task));
                let attributes = self.current_attributes(&device).unwrap_or(Secret::new(Vec::new()));
                let readings =
                    Readings::new(&stream, attributes.expose(), &ended).with_rows(rows.0.expose(), Round::MAX);
                if let Some(reason) = device.barred {
                    transaction.report.note(Fault::Refused(reason), &stream, &due);
                    continue;
                }
                // The rounds may belong to a version of the task that came while they waited.
                self.enrol(&mut device, &readings, &due, Round::MAX, rng, &mut transaction)?;
                self.encrypt_new(&mut device, &readings, Attribution::Settled, Round::MAX, &mut transaction)?;
                transaction.changes.push(device.put());
            }
            self.finish(transaction, report)?;
        }
        Ok(())
    }

    /// The first round that has not ended, when the gateway's clock is in `current`. A clock that has jumped would send
    /// a round before its last rows, so the leader's counts too, once [`Gateway::catch_up`] has heard it.
    pub fn first_open(&self, current: Round) -> Round {
        self.leaders_first_future.map_or(current, |first_future| current.min(first_future.saturating_sub(1)))
    }

    /// Whether a later upload can add to a round.
    pub(super) fn combines(&self) -> bool {
        self.has_dimensions() || self.task.measures().iter().any(Measure::combines_rows)
    }

    /// A device's waiting rows, as they will be after its `pending` changes.
    pub(super) fn open_rounds(&self, device: u32, pending: &[Change]) -> Result<OpenRounds, Error> {
        let key = u64::from(device);
        let stored = self.store.get(tables::OPEN_ROUNDS, key)?;
        // The table also has the device's registers.
        let last = pending.iter().rev().find_map(|change| match change {
            Change::Put(tables::OPEN_ROUNDS, own, value) if *own == key => Some(Some(value)),
            Change::Remove(tables::OPEN_ROUNDS, keys) if keys.contains(&key) => Some(None),
            _ => None,
        });
        let rows = match last.unwrap_or(stored.as_ref()).map(veilsum_store::decode).transpose()? {
            Some(StoredRows(version, mut rows)) => {
                by_version(self.task.as_of(version), &self.task, std::mem::take(rows.0.expose_mut()))
            }
            None => Vec::new(),
        };
        Ok(OpenRounds { device, rows: SourceRows::new(rows), is_changed: false })
    }
}
