//! A device's entries: all that it has made, and those that wait for the servers.

use veilsum_core::codec::{Decode, DecodeError, Encode, Format, Formatted, Reader, Writer};
use veilsum_core::{formatted, variants};
use veilsum_protocol::{EnrolmentId, Statement, Terms, Upload};
use veilsum_sfss::RoundSet;
use veilsum_store::{Change, Table, Value};
use veilsum_task::ZoneDigest;

use super::source_rows::SourceRows;
use super::tables;

pub(super) enum Payload {
    /// With the encoded `DeviceKeys` for each server. They are sealed and signed at each sending,
    /// so a new server key or credential needs no new enrolment.
    Admission(Terms, [Value; 2]),
    Statement(Statement),
    /// It is dated at each sending, by the leader's clock.
    Erasure(EnrolmentId),
}

variants!(Payload, "entry" { 0 => Statement(statement), 1 => Admission(terms, keys), 2 => Erasure(enrolment) });

/// How far an entry of the outbox has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// It leaves only once the servers have said what they hold of its rounds. An upload has the digest of the zone's
    /// offsets that its rounds were worked out by, if that is known.
    Unscreened(Option<ZoneDigest>),
    /// The leader has acknowledged it.
    Received,
    /// The servers have seen it before, so sending it again shows them nothing.
    Resent,
}

variants!(Stage, "stage" { 0 => Unscreened(zone), 1 => Received, 2 => Resent });

/// What an upload means for the values that the servers turn out to have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    /// They stay, and a row that differs is refused.
    Add,
    /// They are replaced.
    Revise,
    /// The upload repeats the history, and is in the outbox alone. It replaces only what a later state of this store has
    /// revised.
    Confirm,
    /// The upload is in the history alone. The servers have values for its rounds in their archive, which may be others. It
    /// is kept only in case they lose those.
    Reserve,
    /// The upload adds events to what the history has. It replaces only those values, and not what a later state of this
    /// store has made of them.
    Extend,
}

variants!(Intent, "intent" { 0 => Add, 1 => Revise, 2 => Confirm, 3 => Reserve, 4 => Extend });

/// An entry as the history and the outbox store it.
pub(super) struct StoredEntry {
    pub(super) payload: Payload,
    /// This means nothing in the history.
    pub(super) stage: Stage,
    pub(super) intent: Intent,
    /// In the history, the rows that an upload was made from, if they are known. A round that came from one row at its
    /// very start is left out.
    pub(super) rows: Option<SourceRows>,
    /// In the history, whether any of an upload's ciphertexts are known only from the leader. A verified device never proves
    /// those: if the leader had shifted one, the verdict would tell it whether the reading is still in range.
    pub(super) has_adopted: bool,
}

// Version 1 had only the payload, and whether the leader had received it.
formatted!(StoredEntry = OutboxEntry.versions(1..=2));

impl Decode<'_> for StoredEntry {
    fn read_fields(reader: &mut Reader<'_>, version: u8) -> Result<StoredEntry, DecodeError> {
        if version == 1 {
            let stage = if reader.get()? { Stage::Received } else { Stage::Unscreened(None) };
            return Ok(StoredEntry { stage, ..StoredEntry::new(reader.get()?) });
        }
        let ((stage, intent), payload) = (reader.get()?, reader.get()?);
        Ok(StoredEntry { stage, intent, payload, rows: reader.get()?, has_adopted: reader.get()? })
    }
}

/// A [`StoredEntry`] that is about to be written, and the rows to write with it.
struct NewEntry<'a>(&'a StoredEntry, Option<&'a SourceRows>);

impl Formatted for NewEntry<'_> {
    const FORMAT: Format = StoredEntry::FORMAT;
}

impl Encode for NewEntry<'_> {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&(self.0.stage, self.0.intent));
        writer.put(&self.0.payload);
        writer.option(self.1, Writer::put);
        writer.put(&self.0.has_adopted);
    }
}

impl StoredEntry {
    pub(super) fn new(payload: Payload) -> StoredEntry {
        StoredEntry { payload, stage: Stage::Unscreened(None), intent: Intent::Add, rows: None, has_adopted: false }
    }

    /// Puts it in the history, or takes it out if it is an upload with nothing left.
    pub(super) fn in_history(&self, key: u64) -> Change {
        self.put(tables::HISTORY, key, self.rows.as_ref())
    }

    /// Likewise for the outbox.
    pub(super) fn in_outbox(&self, key: u64) -> Change {
        self.put(tables::OUTBOX, key, None)
    }

    fn put(&self, table: Table, key: u64, rows: Option<&SourceRows>) -> Change {
        match self.payload.upload() {
            Some(upload) if upload.runs.is_empty() => Change::remove(table, key),
            _ => Change::put(table, key, &NewEntry(self, rows)),
        }
    }

    /// Takes `rounds` out of it, if it is an upload.
    pub(super) fn cut(&mut self, rounds: &RoundSet) {
        if let Some(upload) = self.payload.upload() {
            self.payload = upload.within(&upload.rounds().without(rounds)).into();
        }
    }
}

impl From<Upload> for Payload {
    fn from(upload: Upload) -> Payload {
        Payload::Statement(Statement::Upload(upload))
    }
}

impl Payload {
    /// The enrolment whose tags it needs.
    pub(super) fn author(&self) -> Option<EnrolmentId> {
        match self {
            Payload::Admission(terms, _) => terms.replaces,
            Payload::Erasure(enrolment)
            | Payload::Statement(
                Statement::Upload(Upload { enrolment, .. }) | Statement::Withdrawal { enrolment, .. },
            ) => Some(*enrolment),
            Payload::Statement(_) => None,
        }
    }

    pub(super) fn upload(&self) -> Option<&Upload> {
        if let Payload::Statement(Statement::Upload(upload)) = self { Some(upload) } else { None }
    }

    /// The rounds of its readings.
    pub(super) fn rounds(&self) -> RoundSet {
        self.upload().map(Upload::rounds).unwrap_or_default()
    }
}
