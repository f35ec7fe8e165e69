//! Events that arrive one by one, and wait on disk until their round has ended.
//!
//! Appending one costs the same however many its round has, as nothing is combined before
//! [`Gateway::record_events`].

use std::collections::BTreeMap;

use rand_core::TryCryptoRng;
use veilsum_common::time::Instant;
use veilsum_common::{Error, Reason};
use veilsum_core::{Secret, message};
use veilsum_protocol::MAX_STREAM_ID_BYTES;
use veilsum_sfss::RoundSet;
use veilsum_store::{ALL, Change, Store};
use veilsum_task::{Code, Round, Version};

use super::journal_index::JournalIndex;
use super::state::DeviceState;
use super::transaction::Transaction;
use super::{Deliveries, Fault, Gateway, Readings, Report, keys_of, tables};
use crate::error;

/// The positions of measures, with their values in billionths of a unit.
pub(super) type Amounts = Vec<(u16, i128)>;

/// A time, whether the event [may be a copy](Arrival::may_be_copy), and its values.
pub(super) type StoredEvent = (Instant, (bool, Amounts));

/// Events, by the round whose end they wait for.
type EventsByDue = BTreeMap<Round, Vec<StoredEvent>>;

/// What one line says of one stream.
#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    /// The stream's id. A stream that is new to the gateway is enrolled.
    pub stream: &'a str,
    /// As in [`Readings::attributes`].
    pub attributes: &'a [Code],
    /// For each time, the positions of measures with their values in billionths of a unit.
    pub events: &'a BTreeMap<Instant, Vec<(u16, i128)>>,
    /// Whether it may have arrived before. It then adds only what its round lacks, whatever the task's `repeats`.
    pub may_be_copy: bool,
}

veilsum_core::opaque_debug!(Arrival<'_>);

/// One device's events from one transaction, in order of arrival.
pub(super) struct JournalEntry {
    device: u32,
    /// They are combined once this round has ended.
    due: Round,
    /// The version of the task whose measures they name.
    pub(super) version: Version,
    pub(super) events: Secret<Vec<StoredEvent>>,
}

message!(JournalEntry = JournalEntry.secret() { device, due, version, events });

pub(super) fn load_index(store: &dyn Store) -> Result<JournalIndex, Error> {
    let mut index = JournalIndex::default();
    for stored in store.scan(tables::JOURNAL, ALL) {
        let (key, stored) = stored?;
        let JournalEntry { device, due, events, .. } = veilsum_store::decode(&stored)?;
        index.add(due, device, key, events.expose().len());
    }
    Ok(index)
}

#[doc(hidden)]
impl Gateway {
    /// Puts `arrivals` on disk, in one transaction with what is new in `deliveries`. Gives each one's fault, if it was left
    /// out. After an error nothing has been recorded, and `deliveries` must be loaded again.
    pub fn append<R: TryCryptoRng + ?Sized>(
        &mut self,
        arrivals: &[Arrival<'_>],
        deliveries: &mut Deliveries,
        rng: &mut R,
    ) -> Result<Vec<Option<Fault>>, Error> {
        let mut by_stream = BTreeMap::<&str, Vec<usize>>::new();
        for (position, arrival) in arrivals.iter().enumerate() {
            by_stream.entry(arrival.stream).or_default().push(position);
        }
        let (mut transaction, mut faults) = (Transaction::new(&Report::default()), vec![None; arrivals.len()]);
        let (mut new_streams, mut added) = (Vec::new(), Vec::new());
        for (stream, positions) in by_stream {
            let known = self.numbers.get(stream).map(|&number| self.load(number)).transpose()?;
            let (is_new, number) = (known.is_none(), (self.streams.len() + new_streams.len()) as u32);
            let mut device = known.unwrap_or_else(|| DeviceState::new(number, stream));
            let (tails, mut has_recovered) = (self.register_tails(device.number)?, false);
            let mut by_round = EventsByDue::new();
            transaction.begin_device();
            for position in positions {
                let arrival = &arrivals[position];
                faults[position] = self.admit(&mut device, arrival, &mut has_recovered, rng, &mut transaction)?;
                if faults[position].is_none() {
                    faults[position] = self.take_in(device.number, self.by_due(arrival, &tails), &mut by_round);
                }
            }
            if has_recovered || !transaction.own_changes().is_empty() {
                transaction.changes.push(device.put());
                new_streams.extend(is_new.then_some(stream));
            }
            for (due, events) in by_round {
                let key = self.journal.next_key(due, device.number);
                added.push((due, device.number, key, events.len()));
                let (device, version, events) = (device.number, self.callers_version, Secret::new(events));
                transaction.changes.push(Change::put(
                    tables::JOURNAL,
                    key,
                    &JournalEntry { device, due, version, events },
                ));
            }
        }
        transaction.changes.extend(deliveries.take_changes());
        self.finish(transaction, &mut Report::default())?;
        for (due, device, key, events) in added {
            self.journal.add(due, device, key, events);
        }
        for stream in new_streams {
            self.add_stream(stream);
        }
        Ok(faults)
    }

    /// The first round whose end some event waits for.
    pub fn first_due(&self) -> Option<Round> {
        self.journal.iter().next().map(|waiting| waiting.due)
    }

    /// How many rounds of streams have events that wait.
    pub fn rounds_with_events(&self) -> u64 {
        self.journal.iter().len() as u64
    }

    /// Whether [`Gateway::record_ended`] has rows that wait.
    pub fn has_waiting_rows(&self) -> Result<bool, Error> {
        Ok(self.store.first(tables::OPEN_ROUNDS, 0..1 << u32::BITS)?.is_some())
    }

    /// Whether the outbox has any entry.
    pub fn has_unsent(&self) -> Result<bool, Error> {
        Ok(self.store.first(tables::OUTBOX, ALL)?.is_some())
    }
}

impl Gateway {
    /// The changes that remove all of a device's events.
    pub(super) fn removal_of_events(&self, device: u32) -> impl Iterator<Item = Change> {
        let own = self.journal.iter().filter(move |waiting| waiting.device == device);
        own.map(|waiting| Change::Remove(tables::JOURNAL, waiting.keys.clone()))
            .chain([Change::Remove(tables::ROUND_EVENTS, keys_of(device))])
    }

    /// Makes the enrolments that `arrival` needs, and gives its fault if no term would take it.
    fn admit<R: TryCryptoRng + ?Sized>(
        &self,
        device: &mut DeviceState,
        arrival: &Arrival<'_>,
        has_recovered: &mut bool,
        rng: &mut R,
        transaction: &mut Transaction,
    ) -> Result<Option<Fault>, Error> {
        let (task, given) = (&self.task, self.task());
        if arrival.events.values().flatten().any(|&(position, _)| usize::from(position) >= given.measures().len()) {
            return Err(error::unordered());
        }
        if arrival.stream.len() > MAX_STREAM_ID_BYTES {
            return Ok(Some(Fault::LongId));
        }
        if let Some(reason) = device.barred.or(self.is_erased(arrival.stream).then_some(Reason::Erased)) {
            return Ok(Some(Fault::Refused(reason)));
        }
        let codes = Secret::new(task.codes_from(given, arrival.attributes).ok_or_else(error::foreign_attributes)?);
        *has_recovered |= self.recover_masks(device, codes.expose());
        let rounds = Vec::from_iter(arrival.events.keys().map(|&time| task.calendar().round_of(time)));
        let due: RoundSet = rounds.iter().map(|&round| round..round + 1).collect();
        self.enrol(device, &Readings::new(arrival.stream, codes.expose(), &[]), &due, Round::MAX, rng, transaction)?;

        let is_current = device.current().is_some_and(|current| current.has_attributes(task, codes.expose()));
        let fault_in = |round: Round| match device.terms.iter().find(|term| term.own_rounds(task).contains(&round)) {
            Some(term) if is_current || term.has_attributes(task, codes.expose()) => None,
            Some(_) => Some(Fault::OtherAttributes),
            None if device.has_rejoined || device.terms.iter().any(|term| term.rounds.start <= round) => {
                Some(Fault::Refused(Reason::Withdrawn))
            }
            None => Some(Fault::OutsideVersion),
        };
        // A line of several times is taken if any is, and the others are reported when their rounds end.
        let faults: Option<Vec<Fault>> = rounds.into_iter().map(fault_in).collect();
        Ok(faults.and_then(|faults| faults.into_iter().min()))
    }

    /// For each register, the round that its last readings have left unfinished.
    fn register_tails(&self, device: u32) -> Result<Vec<Option<Round>>, Error> {
        if self.task.declared_measures().all(|(_, measure)| measure.register.is_none()) {
            return Ok(Vec::new());
        }
        let tail = |uploads: &Vec<Vec<(Instant, i64)>>| Some(self.task.calendar().round_of(uploads.last()?.get(1)?.0));
        Ok(self.registers_in(self.task(), device)?.iter().map(tail).collect())
    }

    /// Adds a device's `new` events to those that are `taken`, unless a round has no room for them.
    fn take_in(&self, device: u32, new: EventsByDue, taken: &mut EventsByDue) -> Option<Fault> {
        let room = |due: Round| self.journal.room(due, device) - taken.get(&due).map_or(0, Vec::len);
        if new.iter().any(|(&due, events)| events.len() > room(due)) {
            return Some(Fault::FullRound);
        }
        for (due, events) in new {
            taken.entry(due).or_default().extend(events);
        }
        None
    }

    fn by_due(&self, arrival: &Arrival<'_>, tails: &[Option<Round>]) -> EventsByDue {
        let (task, calendar, mut by_round) = (self.task(), self.task.calendar(), EventsByDue::new());
        for (&time, amounts) in arrival.events {
            let is_register = |&(position, _): &(u16, i128)| task.measures()[usize::from(position)].register.is_some();
            let (readings, others): (Amounts, Amounts) = amounts.iter().copied().partition(is_register);
            if !others.is_empty() {
                by_round.entry(calendar.round_of(time)).or_default().push((time, (arrival.may_be_copy, others)));
            }
            // A register's reading is of the moment that it names, and its first in a round finishes the one before.
            for reading in readings {
                let time = time + task.columns().lead();
                let (round, tail) = (calendar.round_of(time), tails.get(usize::from(reading.0)).copied().flatten());
                let due = if tail < Some(round) { round - 1 } else { round };
                by_round.entry(due).or_default().push((time, (arrival.may_be_copy, vec![reading])));
            }
        }
        by_round
    }
}
