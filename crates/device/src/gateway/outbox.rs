//! What waits for the servers, and what they have refused for good.

use veilsum_core::Secret;
use veilsum_core::codec::{DecodeError, Format, Reader, Writer};
use veilsum_protocol::{EnrolmentId, Reason, Statement, Terms, Upload};
use veilsum_sfss::RoundSet;
use veilsum_store::{Change, Shelf, Value};

const WAITING: Format = Format { name: "an entry of the outbox", kind: b'w', version: 1 };
const LOST: Format = Format { name: "a refused upload", kind: b'l', version: 1 };

pub(super) enum Payload {
    /// With the encoded `DeviceKeys` for each server. They are sealed and signed at each sending,
    /// so a new server key or credential needs no new enrolment.
    Admission(Terms, [Value; 2]),
    Statement(Statement),
}

impl Payload {
    /// Adds a new entry to the device's history, and to the outbox.
    pub(super) fn queue(&self, key: u64) -> [Change; 2] {
        [Change::Put(Shelf::Spent, key, self.encode(false)), self.put(key, false)]
    }

    /// `is_received` says that the leader has acknowledged it.
    pub(super) fn put(&self, key: u64, is_received: bool) -> Change {
        Change::Put(Shelf::Outbox, key, self.encode(is_received))
    }

    fn encode(&self, is_received: bool) -> Value {
        let capacity = match self {
            Payload::Admission(terms, keys) => terms.context().len() + 8 + 2 * keys[0].expose().len(),
            Payload::Statement(_) => 0,
        };
        let mut writer = Writer::new(WAITING, capacity);
        writer.flag(is_received);
        writer.flag(matches!(self, Payload::Admission(..)));
        match self {
            Payload::Admission(terms, keys) => {
                terms.write(&mut writer);
                keys.iter().for_each(|keys| writer.bytes(keys.expose()));
            }
            Payload::Statement(statement) => writer.bytes(&statement.encode()),
        }
        Secret::new(writer.finish())
    }

    /// Also returns whether the leader has acknowledged it.
    pub(super) fn decode(stored: &Value) -> Result<(Payload, bool), veilsum_store::Error> {
        Ok(Reader::decode(WAITING, stored.expose(), |reader| {
            let is_received = reader.flag()?;
            if !reader.flag()? {
                return Ok((Payload::Statement(Statement::decode(reader.bytes()?)?), is_received));
            }
            let terms = Terms::read(reader)?;
            let mut keys = || reader.bytes().map(|keys| Secret::new(keys.to_vec()));
            Ok((Payload::Admission(terms, [keys()?, keys()?]), is_received))
        })?)
    }

    /// The enrolment whose tags it needs.
    pub(super) fn author(&self) -> Option<EnrolmentId> {
        match self {
            Payload::Admission(terms, _) => terms.replaces,
            Payload::Statement(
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

pub(super) fn put_lost(key: u64, reason: Reason, rounds: &RoundSet) -> Change {
    let mut writer = Writer::new(LOST, 0);
    writer.u8(reason as u8);
    rounds.write(&mut writer);
    Change::Put(Shelf::Lost, key, Secret::new(writer.finish()))
}

pub(super) fn decode_lost(stored: &Value) -> Result<(Reason, RoundSet), DecodeError> {
    Reader::decode(LOST, stored.expose(), |reader| Ok((Reason::from_code(reader.u8()?)?, RoundSet::read(reader)?)))
}
