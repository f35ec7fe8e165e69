//! The journal's events into the outbox, combined with all that their rounds already have.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rand_core::TryCryptoRng;
use veilsum_common::text::{counted, printable, quote};
use veilsum_common::time::Instant;
use veilsum_common::{Error, Reason};
use veilsum_core::{Secret, message};
use veilsum_sfss::RoundSet;
use veilsum_store::Change;
use veilsum_task::{Measure, Round, Task, Version, show_stream};

use super::history::Recollection;
use super::journal::{Amounts, JournalEntry, StoredEvent};
use super::journal_index::{MAX_ROUND_EVENTS, Waiting};
use super::record::{Attribution, Values, rounds_of};
use super::registers::Register;
use super::round_rows::{Effect, Event, MeasureRows, RoundRows, counts_rows};
use super::source_rows::{Row, regular, span, total};
use super::state::DeviceState;
use super::transaction::Transaction;
use super::{Fault, Gateway, Readings, Report, keys_of, tables};

/// About the most events in one transaction, which bounds its memory.
const EVENTS_AT_ONCE: usize = 1 << 18;

/// And the most devices.
const DEVICES_AT_ONCE: usize = 1000;

/// What [`Gateway::record_events`] needs of its caller.
pub trait EventHost {
    /// The rises that a register's new `readings` add, for a stream and the measure at a position of the task. Both are
    /// times with billionths of a unit. `remembered` is kept for the next call.
    fn rises(&mut self, of: (&Task, &str, u16), remembered: &mut Register, readings: &[Row]) -> Vec<Row>;

    /// Hears why an event is left out.
    fn refuse(&mut self, problem: Error);
}

/// Counts of what [`Gateway::record_events`] did not take as it came.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Combined {
    /// Events that changed nothing.
    pub repeated: u64,
    /// Events that took the place of another value.
    pub replaced: u64,
    /// Rounds' values that were rounded.
    pub rounded: u64,
    /// Rounds' values that were clamped.
    pub clamped: u64,
}

impl Combined {
    /// A sentence for each count but 0.
    pub fn notes(&self) -> Vec<String> {
        let notes = [
            (self.repeated, "exact repeat", "counted once"),
            (
                self.replaced,
                "value",
                "replaced by a later one; to add values up, give the measure a `combine` that does",
            ),
            (self.rounded, "combined value", "rounded to the measure's decimals"),
            (self.clamped, "value", "clamped to the measure's range"),
        ];
        let notes = notes.into_iter().filter(|(count, ..)| *count > 0);
        notes.map(|(count, noun, done)| format!("{} {done}", counted(count, noun))).collect()
    }
}

/// The events that a round has counted, in a task with several measures.
struct RoundEvents(Secret<Vec<(Instant, Amounts)>>);

message!(RoundEvents = RoundEvents.secret() { 0 });

/// Rounds' values for each measure of the latest version, with their rows.
struct Outgoing {
    values: Values,
    rows: Vec<Vec<Row>>,
}

/// What is shared while one transaction's events are combined.
struct Combining<'a> {
    gateway: &'a Gateway,
    host: &'a mut dyn EventHost,
    counts: &'a mut Combined,
    transaction: Transaction,
    /// For each version, its measures with its own ranges, and otherwise as files are read now.
    measures: &'a HashMap<Version, Vec<Measure>>,
}

impl Gateway {
    /// Encrypts the rounds before `first_open` that have [appended](Gateway::append) events, and returns once they are in the
    /// outbox on disk. A round that was sent before is revised.
    #[doc(hidden)]
    pub fn record_events<R: TryCryptoRng + ?Sized>(
        &mut self,
        first_open: Round,
        host: &mut dyn EventHost,
        rng: &mut R,
        report: &mut Report,
        counts: &mut Combined,
    ) -> Result<(), Error> {
        let mut due = Vec::from_iter(self.journal.iter().take_while(|waiting| waiting.due < first_open).cloned());
        let (Some(first), Some(last)) = (due.first(), due.last()) else { return Ok(()) };
        let rounds = first.due..last.due + 1;
        // Readings that this refuses can be read again from their files, and events cannot.
        if self.zone_digest(&rounds) != self.leaders_zone_digest(&rounds) {
            return Err(Reason::OtherZone.into());
        }
        due.sort_unstable_by_key(|waiting| (waiting.device, waiting.due));
        let measures = self.task.versions().map(|version| (version.version(), self.measures_in(version))).collect();
        let mut left = &due[..];
        while !left.is_empty() {
            let transaction = Transaction::new(report);
            let mut combining = Combining { gateway: self, host, counts, transaction, measures: &measures };
            let done;
            (done, left) = left.split_at(combining.take_some(left, rng)?);
            let transaction = combining.transaction;
            self.finish(transaction, report)?;
            for waiting in done {
                self.journal.remove(waiting);
            }
        }
        Ok(())
    }

    fn measures_in(&self, version: &Task) -> Vec<Measure> {
        let of = |(position, own): (usize, &Measure)| {
            let now = self.task.measure_from(version, position).map(|now| &self.task.measures()[usize::from(now)]);
            let mut measure = now.unwrap_or(own).clone();
            measure.range = own.range.clone();
            measure
        };
        version.measures().iter().enumerate().map(of).collect()
    }
}

impl Combining<'_> {
    /// Combines the first of the `due` rounds, which are sorted by device, and returns how many.
    fn take_some<R: TryCryptoRng + ?Sized>(&mut self, due: &[Waiting], rng: &mut R) -> Result<usize, Error> {
        let (mut taken, mut count) = (0, 0);
        for rounds in due.chunk_by(|one, next| one.device == next.device).take(DEVICES_AT_ONCE) {
            let mut events = Secret::new(Vec::new());
            self.transaction.begin_device();
            // A round stays in one piece, so that it is sent once.
            for waiting in rounds {
                self.take_out(waiting, events.expose_mut())?;
                // With dimensions, even one event makes a value for every cell.
                count += waiting.events.max(self.gateway.task.measures().len());
                taken += 1;
                if count >= EVENTS_AT_ONCE {
                    break;
                }
            }
            self.take_device(self.gateway.load(rounds[0].device)?, events.expose(), rng)?;
            if count >= EVENTS_AT_ONCE {
                break;
            }
        }
        Ok(taken)
    }

    /// Moves a round's entries from the journal to `events`, in terms of the task's latest version.
    fn take_out(&mut self, waiting: &Waiting, events: &mut Vec<StoredEvent>) -> Result<(), Error> {
        let task = &self.gateway.task;
        for stored in self.gateway.store.scan(tables::JOURNAL, waiting.keys.clone()) {
            let mut entry: JournalEntry = veilsum_store::decode(&stored?.1)?;
            for (position, _) in entry.events.expose_mut().iter_mut().flat_map(|(_, (_, amounts))| amounts) {
                let now = task.measure_from(task.as_of(entry.version), usize::from(*position));
                *position = now.ok_or_else(|| Error::damaged("an event has no measure"))?;
            }
            events.append(entry.events.expose_mut());
        }
        self.transaction.changes.push(Change::Remove(tables::JOURNAL, waiting.keys.clone()));
        Ok(())
    }

    fn take_device<R: TryCryptoRng + ?Sized>(
        &mut self,
        mut device: DeviceState,
        events: &[StoredEvent],
        rng: &mut R,
    ) -> Result<(), Error> {
        let (gateway, stream) = (self.gateway, device.stream.clone());
        let (task, by_round) = (&gateway.task, self.by_round(&device, events)?);
        let rounds: RoundSet = by_round.keys().map(|&round| round..round + 1).collect();
        if let Some(reason) = device.barred {
            self.transaction.report.note_any(Fault::Refused(reason), &stream, &rounds);
            return Ok(());
        }
        let attributes = gateway.current_attributes(&device).unwrap_or(Secret::new(Vec::new()));
        let none = vec![Vec::new(); task.measures().len()];
        let readings = Readings::new(&stream, attributes.expose(), &none);
        // The rounds may belong to a version of the task that came while they waited.
        gateway.record_one(&mut device, &readings, Round::MAX, rng, &mut self.transaction)?;
        gateway.enrol(&mut device, &readings, &rounds, Round::MAX, rng, &mut self.transaction)?;

        let mut sent = Recollection::new(task.measures().len());
        for term in &device.terms {
            let own = rounds.within(&term.own_rounds(task));
            sent.overlay(
                gateway.recollect(&gateway.sent(&device, term, &own, self.transaction.own_changes())?, &own),
                &own,
            );
        }
        let mut open = gateway.open_rounds(device.number, self.transaction.own_changes())?;
        let mut outgoing = [(); 2].map(|()| Outgoing { values: none.clone(), rows: vec![Vec::new(); none.len()] });
        for (round, events) in by_round {
            let times = task.calendar().times(&(round..round + 1));
            let waiting = |position: u16| {
                let rows = open.rows_of(position.into());
                &rows[span(rows, &times)]
            };
            self.take_round(&device, round, events, (&sent, &waiting), &mut outgoing[usize::from(sent.has(round))])?;
        }
        for Outgoing { values, .. } in &outgoing {
            open.set(task, values, &[]);
        }
        self.transaction.changes.extend(open.change(task));
        // A round that the store has not sent is no revision, so it never replaces what a restored store has forgotten.
        for (Outgoing { values, rows }, revises) in outgoing.iter().zip([false, true]) {
            if rounds_of(values).count() > 0 {
                let readings =
                    Readings { values, extends: true, ..readings }.with_rows(rows, Round::MAX).revising(revises);
                gateway.encrypt_new(&mut device, &readings, Attribution::Settled, Round::MAX, &mut self.transaction)?;
            }
        }
        self.transaction.changes.push(device.put());
        Ok(())
    }

    /// Each round's events, with registers' rises in place of their readings.
    fn by_round(&mut self, device: &DeviceState, events: &[StoredEvent]) -> Result<BTreeMap<Round, Vec<Event>>, Error> {
        let task = &self.gateway.task;
        let (mut by_round, mut readings) = (BTreeMap::<Round, Vec<Event>>::new(), BTreeMap::<u16, Vec<Row>>::new());
        let mut add = |event: Event| by_round.entry(task.calendar().round_of(event.time)).or_default().push(event);
        for &(time, (may_be_copy, ref amounts)) in events {
            match amounts[..] {
                [(position, value)] if task.measures()[usize::from(position)].register.is_some() => {
                    readings.entry(position).or_default().push((time, value));
                }
                _ => add(Event { time, may_be_copy, amounts: amounts.clone() }),
            }
        }
        if !readings.is_empty() {
            let mut registers = self.gateway.registers_in(task, device.number)?;
            registers.resize(task.measures().len(), Vec::new());
            for (position, readings) in readings {
                let remembered = &mut registers[usize::from(position)];
                for (time, rise) in self.host.rises((task, &device.stream, position), remembered, &readings) {
                    add(Event { time, may_be_copy: false, amounts: vec![(position, rise)] });
                }
            }
            self.transaction.changes.push(super::registers::put(task, device.number, &registers));
        }
        Ok(by_round)
    }

    /// Adds `events` to what was `sent` for their round and what is `waiting` for it, and passes on the outcome if it is new.
    fn take_round<'r>(
        &mut self,
        device: &DeviceState,
        round: Round,
        events: Vec<Event>,
        (sent, waiting): (&Recollection, &dyn Fn(u16) -> &'r [Row]),
        outgoing: &mut Outgoing,
    ) -> Result<(), Error> {
        let task = &self.gateway.task;
        let version = task.as_of(task.version_of(round));
        let (measures, mut events) = (&self.measures[&version.version()], self.in_version(device, version, events));
        let latest = |position: u16| task.measure_from(version, position.into()).unwrap_or(position);
        let mut named =
            BTreeSet::from_iter(events.iter().flat_map(|event| &event.amounts).map(|&(position, _)| position));
        named.extend((0..measures.len() as u16).filter(|&position| !waiting(latest(position)).is_empty()));

        let mut all = RoundRows::default();
        for position in named {
            let measure = &measures[usize::from(position)];
            let rows = match (waiting(latest(position)), sent.get(latest(position).into(), round)) {
                ([], Some((value, rows))) => {
                    // Where the rows are not known, one row with the value stands for them, if it can.
                    let restated = [regular(task.calendar().start(round), value)];
                    let fitting =
                        rows.into_iter().chain([&restated[..]]).find(|rows| total(measure, rows) == Some(value));
                    fitting.map(|rows| MeasureRows::new(measure, rows))
                }
                (rows, _) => Some(MeasureRows::new(measure, rows)),
            };
            all.measures.extend(rows.map(|rows| (position, rows)));
        }
        let is_unknown =
            |event: &mut Event| event.amounts.iter().any(|(position, _)| !all.measures.contains_key(position));
        for event in Vec::from_iter(events.extract_if(.., is_unknown)) {
            let fix = "upload all of the round's rows with `veilsum upload --revise`";
            self.refuse(device, &event, Error::new("the gateway lacks the rows that its round was sent from", fix));
        }
        let room = MAX_ROUND_EVENTS.saturating_sub(all.most_rows());
        for event in events.split_off(room.min(events.len())) {
            self.refuse(device, &event, Fault::FullRound.problem());
        }

        let key = keys_of(device.number).start + u64::from(round as u32);
        let keeps_events = version.declared_measures().count() > 1 && measures.iter().any(counts_rows);
        if let Some(RoundEvents(mut known)) = self.gateway.store.load(tables::ROUND_EVENTS, key)? {
            all.events.extend(known.expose_mut().drain(..));
        }
        let mut has_changed = false;
        for (event, effect) in events.iter().zip(all.add_all(&events)) {
            has_changed |= matches!(effect, Effect::Added | Effect::Replaced);
            match effect {
                Effect::Added => {}
                Effect::Replaced => self.counts.replaced += 1,
                Effect::Repeated => self.counts.repeated += 1,
                Effect::OutOfRange(position) => {
                    self.refuse(device, event, out_of_range(&measures[usize::from(position)]))
                }
            }
        }
        if !has_changed {
            return Ok(());
        }
        for (&position, rows) in &all.measures {
            let Some(value) = rows.value() else { continue };
            let Some(bounded) = measures[usize::from(position)].bound(value.units.into()) else { continue };
            self.counts.rounded += u64::from(!value.exact);
            self.counts.clamped += u64::from(bounded != value.units);
            outgoing.values[usize::from(latest(position))].push((round, bounded));
            outgoing.rows[usize::from(latest(position))].extend(rows.rows());
        }
        if keeps_events {
            let events = RoundEvents(Secret::new(all.events.into_iter().collect()));
            self.transaction.changes.push(Change::put(tables::ROUND_EVENTS, key, &events));
        }
        Ok(())
    }

    /// `events` in terms of their round's `version`, without what that lacks.
    fn in_version(&mut self, device: &DeviceState, version: &Task, events: Vec<Event>) -> Vec<Event> {
        let (task, mut fitting, mut is_unmeasured) = (&self.gateway.task, Vec::new(), false);
        if version.version() == task.version() {
            return events;
        }
        for mut event in events {
            let count = event.amounts.len();
            event
                .amounts
                .retain(|&(position, _)| version.measure_named(&task.measures()[usize::from(position)].name).is_some());
            is_unmeasured |= event.amounts.len() < count;
            let moved = |&(position, value): &(u16, i128)| Some((version.measure_from(task, position.into())?, value));
            match event.amounts.iter().map(moved).collect::<Option<Amounts>>() {
                Some(amounts) => fitting.extend((!amounts.is_empty()).then_some(Event { amounts, ..event })),
                None => self.refuse(device, &event, Fault::OutsideVersion.problem()),
            }
        }
        self.transaction.report.unmeasured += u64::from(is_unmeasured);
        fitting
    }

    fn refuse(&mut self, device: &DeviceState, event: &Event, problem: Error) {
        let task = &self.gateway.task;
        let time = task.calendar().zone().format(event.time + task.columns().lead());
        self.host.refuse(problem.at(format_args!("stream {}, event at {time}", show_stream(&device.stream))));
    }
}

fn out_of_range(measure: &Measure) -> Error {
    Error::new(
        format!("with it, the round's value is outside the range {} of {}", measure.range_text(), quote(&measure.name)),
        format!(
            "correct the value, or under [measures.{}] set out_of_range = \"clamp\" or widen `range` with `veilsum amend`",
            printable(&measure.name)
        ),
    )
}
