//! One device's stored state.

use std::ops::Range;

use veilsum_common::{Digest, Error, Reason};
use veilsum_core::codec::{DecodeError, DecodeWith, Encode, Reader, Writer, require};
use veilsum_core::prf::SymmetricKey;
use veilsum_core::{Secret, fields, formatted};
use veilsum_protocol::{EnrolmentId, HeldEnrolment, Statement};
use veilsum_sfss::{Generation, RoundSet};
use veilsum_store::{Change, Value};
use veilsum_task::{Code, Round, Task, Version};

use super::outbox::{Payload, StoredEntry};
use super::{keys_of, tables};
use crate::Device;
use crate::masks::Masks;

/// The entries in a new [`EntryGroup`].
const GROUP_ENTRIES: u32 = 16;

/// Past this many groups the older half are joined in pairs, so a device's state does not grow with its history.
const MAX_GROUPS: usize = 64;

/// One of a device's enrolments.
pub(super) struct Term {
    pub(super) id: EnrolmentId,
    /// The version of the task that its keys, attributes and ciphertexts are for.
    pub(super) version: Version,
    /// There is none for an enrolment that was learnt from the servers, until a file gives its attributes.
    pub(super) device: Option<Device>,
    /// The rounds that the enrolment takes readings for, as far as they belong to its version. Terms of one version never
    /// overlap.
    pub(super) rounds: Range<Round>,
    pub(super) attributes: Secret<Vec<Code>>,
    pub(super) tag_keys: [SymmetricKey; 2],
    /// One past the last reading that the servers were last seen to hold.
    pub(super) held_end: Round,
    /// A later state of this store may have used the generations below this one, so they are retired.
    pub(super) floor: Generation,
    /// Whether the servers have shown that there was such a state, and `floor` has yet to rise.
    pub(super) must_retire: bool,
    /// Rounds that the servers have from such a state, and whose values could not be compared.
    pub(super) skipped: RoundSet,
}

impl Term {
    /// A term with no masks yet.
    pub(super) fn new(id: EnrolmentId, version: Version, rounds: Range<Round>, tag_keys: [SymmetricKey; 2]) -> Term {
        let (device, attributes, skipped) = (None, Secret::new(Vec::new()), RoundSet::default());
        Term {
            id,
            version,
            device,
            rounds,
            attributes,
            tag_keys,
            held_end: Round::MIN,
            floor: 0,
            must_retire: false,
            skipped,
        }
    }

    /// The rounds whose readings are sent under it.
    pub(super) fn own_rounds(&self, task: &Task) -> Range<Round> {
        self.rounds.start..self.rounds.end.min(task.rounds_of(self.version).end).max(self.rounds.start)
    }

    /// Whether it has the same as these codes of the latest `task`, as far as its version knows of them.
    pub(super) fn has_attributes(&self, task: &Task, attributes: &[Code]) -> bool {
        let own = Some(self.attributes.expose()).filter(|_| self.device.is_some());
        own.is_some()
            && task.as_of(self.version).codes_from(task, attributes).map(Secret::new).as_ref().map(Secret::expose)
                == own
    }

    pub(super) fn spent(&self) -> RoundSet {
        self.device.as_ref().map(|device| device.masks.spent()).unwrap_or_default()
    }

    /// One past the last reading that it knows of, here or at the servers.
    pub(super) fn known_end(&self) -> Round {
        self.spent().hull().map_or(Round::MIN, |rounds| rounds.end).max(self.held_end)
    }

    /// Whether it has a reading from round `from` on, here or at the servers.
    pub(super) fn has_readings_from(&self, task: &Task, from: Round) -> bool {
        let rounds = from..self.own_rounds(task).end;
        !rounds.is_empty() && (self.held_end > from || self.spent().first_within(&rounds).is_some())
    }

    /// Compares it with what the servers have. Returns whether that has changed it.
    pub(super) fn compare(&mut self, held: &HeldEnrolment) -> bool {
        let own_generation = self.device.as_ref().map_or(0, |device| device.masks.highest_generation()).max(self.floor);
        let is_behind = held.readings_end > self.known_end() || held.generation > own_generation;
        if is_behind {
            (self.must_retire, self.held_end) = (true, self.held_end.max(held.readings_end));
        }
        is_behind
    }
}

/// Consecutive entries, and rounds that include all of theirs. A round is looked up without reading the whole history.
struct EntryGroup {
    first_entry: u32,
    rounds: Range<Round>,
}

fields!(EntryGroup { first_entry, rounds });

pub(super) struct DeviceState {
    pub(super) number: u32,
    /// Empty once it is erased.
    pub(super) stream: String,
    /// In the order in which they were made.
    pub(super) terms: Vec<Term>,
    /// Why the servers will take nothing more from it.
    pub(super) barred: Option<Reason>,
    /// Once it is erased, a keyed hash of its stream's id, by which later files are kept from enrolling it again.
    pub(super) erased: Option<Digest>,
    /// Whether its stream was erased before. Its first enrolment then never reaches back to earlier readings.
    pub(super) has_rejoined: bool,
    /// How many entries it has made.
    entries: u32,
    groups: Vec<EntryGroup>,
}

impl DeviceState {
    pub(super) fn new(number: u32, stream: &str) -> DeviceState {
        let (stream, terms, groups) = (stream.into(), Vec::new(), Vec::new());
        DeviceState { number, stream, terms, barred: None, erased: None, has_rejoined: false, entries: 0, groups }
    }

    pub(super) fn position(&self, id: &EnrolmentId) -> Option<usize> {
        self.terms.iter().position(|term| term.id == *id)
    }

    pub(super) fn term(&self, id: &EnrolmentId) -> Option<&Term> {
        self.position(id).map(|position| &self.terms[position])
    }

    /// The last term for the latest version that it has any for.
    pub(super) fn current(&self) -> Option<&Term> {
        self.terms.iter().max_by_key(|term| term.version)
    }

    /// The round from which it has withdrawn, if it has.
    pub(super) fn withdrawn_from(&self) -> Option<Round> {
        self.current().map(|current| current.rounds.end).filter(|&end| end < Round::MAX)
    }

    /// The key of its next entry, which has readings for `rounds`.
    pub(super) fn next_key(&mut self, rounds: &RoundSet) -> u64 {
        self.entries += 1;
        if let Some(rounds) = rounds.hull() {
            match self.groups.last_mut().filter(|last| self.entries - last.first_entry < GROUP_ENTRIES) {
                Some(last) => last.rounds = hull(&last.rounds, &rounds),
                None => self.groups.push(EntryGroup { first_entry: self.entries, rounds }),
            }
        }
        if self.groups.len() > MAX_GROUPS {
            let join = |[one, next]: &[EntryGroup; 2]| EntryGroup { rounds: hull(&one.rounds, &next.rounds), ..*one };
            let joined: Vec<EntryGroup> = self.groups[..MAX_GROUPS / 2].as_chunks().0.iter().map(join).collect();
            self.groups.splice(..MAX_GROUPS / 2, joined);
        }
        self.keys().end - 1
    }

    /// Adds a new entry to its history and its outbox.
    pub(super) fn queue(&mut self, entry: &StoredEntry, changes: &mut Vec<Change>) {
        let key = self.next_key(&entry.payload.rounds());
        changes.extend([entry.in_history(key), entry.in_outbox(key)]);
    }

    /// The keys of the entries that it has made so far.
    pub(super) fn keys(&self) -> Range<u64> {
        let first = keys_of(self.number).start;
        first..first + u64::from(self.entries) + 1
    }

    /// In order, keys that include those of all its entries with any of `rounds`.
    pub(super) fn keys_for(&self, rounds: &RoundSet) -> Vec<Range<u64>> {
        let key = |group: &EntryGroup| self.keys().start + u64::from(group.first_entry);
        let ends = self.groups.iter().skip(1).map(key).chain([self.keys().end]);
        let groups = self.groups.iter().zip(ends).filter(|(group, _)| rounds.first_within(&group.rounds).is_some());
        groups.map(|(group, end)| key(group)..end).collect()
    }

    /// Ends every term at `from`, and queues the withdrawal if that is news.
    pub(super) fn withdraw(&mut self, from: Round, changes: &mut Vec<Change>) {
        let is_news = self.terms.iter().any(|term| from < term.rounds.end);
        if let Some(enrolment) = self.terms.last().map(|last| last.id).filter(|_| is_news) {
            for term in &mut self.terms {
                term.rounds.end = term.rounds.end.min(from);
            }
            self.queue(&StoredEntry::new(Payload::Statement(Statement::Withdrawal { enrolment, from })), changes);
        }
    }

    /// Forgets its id, masks, attributes and rounds. Its terms stay only to prove the request for erasure.
    pub(super) fn erase(&mut self, hash: Digest) {
        let strip = |term: Term| Term::new(term.id, term.version, Round::MIN..Round::MIN, term.tag_keys);
        let terms = std::mem::take(&mut self.terms).into_iter().map(strip).collect();
        *self = DeviceState { terms, erased: Some(hash), entries: self.entries, ..DeviceState::new(self.number, "") };
    }

    pub(super) fn put(&self) -> Change {
        Change::put(tables::DEVICES, self.number.into(), self)
    }

    pub(super) fn decode(task: &Task, number: u32, stored: &Value) -> Result<DeviceState, Error> {
        DeviceState::decode_with((task, number), stored.expose()).map_err(Error::unreadable)
    }
}

fn hull(one: &Range<Round>, other: &Range<Round>) -> Range<Round> {
    one.start.min(other.start)..one.end.max(other.end)
}

// Version 1 had only each term's id, masks, rounds, attributes and tag keys.
formatted!(DeviceState = DeviceState.secret().versions(1..=2));

impl Encode for DeviceState {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.stream);
        writer.put(&(self.entries, self.barred));
        writer.list(&self.terms, |writer, term| {
            writer.put(&(term.id, term.version));
            writer.option(term.device.as_ref(), |writer, device| {
                device.masks.write(writer);
                writer.put(&device.prover);
            });
            writer.put(&term.rounds);
            writer.put(&term.attributes);
            writer.put(&term.tag_keys);
            writer.put(&(term.held_end, (term.floor, term.must_retire)));
            writer.put(&term.skipped);
        });
        writer.put(&(self.erased, self.has_rejoined));
        writer.put(&self.groups);
    }
}

impl DecodeWith<(&Task, u32)> for DeviceState {
    type Error = DecodeError;

    fn read_fields((task, number): (&Task, u32), reader: &mut Reader<'_>, format: u8) -> Result<Self, DecodeError> {
        let (stream, entries, barred) = (reader.get()?, reader.get()?, reader.get()?);
        let terms = reader.list(|reader| {
            let (id, (version, has_masks)) = (reader.get()?, if format == 1 { (0, true) } else { reader.get()? });
            require(version <= task.version(), "version of the task")?;
            let masks = has_masks.then(|| Masks::read(task.as_of(version), reader)).transpose()?;
            let prover = if has_masks && format > 1 { reader.get()? } else { None };
            let (rounds, attributes, tag_keys) = (reader.get()?, reader.get()?, reader.get()?);
            let mut term = Term {
                attributes,
                device: masks.map(|masks| Device { id, masks, prover }),
                ..Term::new(id, version, rounds, tag_keys)
            };
            if format > 1 {
                (term.held_end, (term.floor, term.must_retire), term.skipped) =
                    (reader.get()?, reader.get()?, reader.get()?);
            }
            Ok(term)
        })?;
        let mut device = DeviceState { stream, entries, barred, terms, ..DeviceState::new(number, "") };
        if format > 1 {
            ((device.erased, device.has_rejoined), device.groups) = reader.get()?;
        } else {
            let spent = device.terms.iter().fold(RoundSet::default(), |spent, term| spent.with(&term.spent()));
            device.groups.extend(spent.hull().map(|rounds| EntryGroup { first_entry: 0, rounds }));
        }
        Ok(device)
    }
}
