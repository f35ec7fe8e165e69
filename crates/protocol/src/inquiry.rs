//! Between an analyst and the servers. Each server plans the SQL itself.

use std::ops::Range;

use veilsum_core::codec::{DecodeError, Format, Reader, Writer};
use veilsum_sfss::{Round, RoundSet};

use crate::{PublicKey, require};

pub(crate) const QUESTION: Format = Format { name: "a question", kind: b'Q', version: 1 };
const OUTLOOK: Format = Format { name: "an outlook", kind: b'O', version: 1 };
const ORDER: Format = Format { name: "an order for a share", kind: b'F', version: 1 };
const ANSWER: Format = Format { name: "an answer", kind: b'A', version: 1 };

/// What fixes a query's meaning, so that every party reads it alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// The value of `now()`, in microseconds from 1970.
    pub now: i64,
    /// The rounds that are past grace and not purged. An open window is cut to them.
    pub available: Range<Round>,
}

impl Setting {
    fn write(&self, writer: &mut Writer) {
        [self.now, self.available.start, self.available.end].into_iter().for_each(|field| writer.i64(field));
    }

    fn read(reader: &mut Reader<'_>) -> Result<Setting, DecodeError> {
        Ok(Setting { now: reader.i64()?, available: reader.i64()?..reader.i64()? })
    }
}

/// The leader's preview of a query. Its counts are rounded up to powers of two.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outlook {
    /// By the leader's clock.
    pub setting: Setting,
    /// The rounds that asking would seal, and that are open so far.
    pub unsealed: RoundSet,
    /// The encoded [`Coverage`](crate::Coverage) of the query's window, for `EXPLAIN`; otherwise empty.
    pub coverage: Vec<u8>,
    /// Likewise, the encoded [`Work`](crate::Work).
    pub work: Vec<u8>,
    /// How long that would take.
    pub microseconds: u64,
}

impl Outlook {
    /// The message's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::new(OUTLOOK, 0);
        self.setting.write(&mut writer);
        self.unsealed.write(&mut writer);
        writer.bytes(&self.coverage);
        writer.bytes(&self.work);
        writer.u64(self.microseconds);
        writer.finish()
    }

    /// Reads the message.
    pub fn decode(bytes: &[u8]) -> Result<Outlook, DecodeError> {
        Reader::decode(OUTLOOK, bytes, |reader| {
            let (setting, unsealed) = (Setting::read(reader)?, RoundSet::read(reader)?);
            let (coverage, work) = (reader.bytes()?.to_vec(), reader.bytes()?.to_vec());
            Ok(Outlook { setting, unsealed, coverage, work, microseconds: reader.u64()? })
        })
    }
}

/// A query, as the analyst signs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    /// One `SELECT`.
    pub sql: String,
    /// From the [`Outlook`].
    pub setting: Setting,
    /// The rounds to seal. They follow from the two fields above, which each server checks.
    pub window: RoundSet,
    /// What both shares are sealed to.
    pub reply_key: PublicKey,
}

impl Question {
    /// The most pieces of a window, which keeps servers' lists of seals short.
    pub const MAX_PIECES: usize = 64;

    /// The statement's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::new(QUESTION, 0);
        writer.bytes(self.sql.as_bytes());
        self.setting.write(&mut writer);
        self.window.write(&mut writer);
        writer.array(&self.reply_key);
        writer.finish()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Question, DecodeError> {
        Reader::decode(QUESTION, bytes, |reader| {
            let (sql, setting) = (reader.text()?, Setting::read(reader)?);
            let window = RoundSet::read(reader)?;
            require(window.runs().len() <= Question::MAX_PIECES, "window")?;
            Ok(Question { sql, setting, window, reply_key: reader.array()? })
        })
    }
}

/// Leader to helper, once a question is in both logs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShareOrder {
    /// The length of the log up to the question's record.
    pub position: u64,
    /// The analyst's [`Batch`](crate::Batch), as it came.
    pub request: Vec<u8>,
}

impl ShareOrder {
    /// The message's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::new(ORDER, 12 + self.request.len());
        writer.u64(self.position);
        writer.bytes(&self.request);
        writer.finish()
    }

    /// Reads the message.
    pub fn decode(bytes: &[u8]) -> Result<ShareOrder, DecodeError> {
        Reader::decode(ORDER, bytes, |reader| {
            Ok(ShareOrder { position: reader.u64()?, request: reader.bytes()?.to_vec() })
        })
    }
}

/// Leader to analyst.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The encoded [`Coverage`](crate::Coverage) from which the analyst makes the servers' plan.
    pub coverage: Vec<u8>,
    /// The leader's and the helper's [`Share`](crate::Share), sealed to the question's key.
    pub envelopes: [Vec<u8>; 2],
}

impl Answer {
    /// The message's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::new(ANSWER, 0);
        [&self.coverage].into_iter().chain(&self.envelopes).for_each(|part| writer.bytes(part));
        writer.finish()
    }

    /// Reads the message.
    pub fn decode(bytes: &[u8]) -> Result<Answer, DecodeError> {
        Reader::decode(ANSWER, bytes, |reader| {
            let mut part = || reader.bytes().map(<[u8]>::to_vec);
            Ok(Answer { coverage: part()?, envelopes: [part()?, part()?] })
        })
    }
}
