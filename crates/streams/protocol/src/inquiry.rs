//! Between an analyst and the servers. Each server plans the SQL itself.

use std::ops::Range;

use veilsum_common::text::quote;
use veilsum_common::time::Instant;
use veilsum_common::{Digest, Error, Reason, fixed_point};
use veilsum_core::codec::{Decode, DecodeError, Encode, Reader, Writer, require};
use veilsum_core::fields;
use veilsum_core::formatted;
use veilsum_core::message;
use veilsum_party::PublicKey;
use veilsum_sfss::{Round, RoundSet};
use veilsum_task::{Epsilon, Offsets, Task, Version, ZoneDigest};

use crate::{BudgetStatus, EarlierAnswer};

/// What an analyst asks. Text becomes one with `into`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inquiry {
    /// One `SELECT`, or `EXPLAIN` of one. A joint request has several, with `;` between them.
    pub sql: String,
    /// What to spend on it, which a task in dp mode needs and no other takes.
    pub epsilon: Option<Epsilon>,
    /// The purpose to put to the streams' consent, which a task with `[consent]` needs and no other takes.
    pub request: Option<String>,
    /// In dp mode, whether to pay again for a question that was answered before, and get the data as it now is.
    pub is_fresh: bool,
    /// How epsilon is shared among the query's aggregates.
    pub split: Split,
    /// Whether it is planned as release 0.1.0 did, to get an answer of that release again.
    #[doc(hidden)]
    pub is_first_release: bool,
}

message!(Inquiry = Preview.versions(2..=2) { sql, epsilon, request, is_fresh, split, is_first_release });

/// A weight for each selected aggregate, in thousandths, read from text such as `3,1`. With none, all totals get the same.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Split(Vec<u32>);

fields!(Split { 0 } if |split| require(!split.0.contains(&0), "weight"));

impl Split {
    /// The weights, each above zero.
    #[doc(hidden)]
    pub fn weights(&self) -> &[u32] {
        &self.0
    }
}

impl std::str::FromStr for Split {
    type Err = Error;

    fn from_str(text: &str) -> Result<Split, Error> {
        let weight = |part: &str| {
            let scaled = fixed_point::parse(part.trim().as_bytes(), 3).filter(|scaled| scaled.exact)?;
            u32::try_from(scaled.units).ok().filter(|&weight| weight > 0)
        };
        text.split([',', ':']).map(weight).collect::<Option<_>>().map(Split).ok_or_else(|| {
            let fix = "give each aggregate a number above 0, with three decimals at most, such as 3,1 or 0.75,0.25";
            Error::new(format!("{} is not a list of weights", quote(text)), fix)
        })
    }
}

impl<Sql: AsRef<str>> From<Sql> for Inquiry {
    fn from(sql: Sql) -> Inquiry {
        let (sql, split) = (sql.as_ref().into(), Split::default());
        Inquiry { sql, epsilon: None, request: None, is_fresh: false, split, is_first_release: false }
    }
}

impl Inquiry {
    /// Sets what to spend.
    pub fn with_epsilon(self, epsilon: impl Into<Option<Epsilon>>) -> Inquiry {
        Inquiry { epsilon: epsilon.into(), ..self }
    }

    /// Sets [`Inquiry::is_fresh`].
    pub fn fresh(self, is_fresh: bool) -> Inquiry {
        Inquiry { is_fresh, ..self }
    }

    /// Sets [`Inquiry::split`].
    pub fn with_split(self, split: Split) -> Inquiry {
        Inquiry { split, ..self }
    }

    /// Sets the request.
    pub fn with_request<'a>(self, request: impl Into<Option<&'a str>>) -> Inquiry {
        Inquiry { request: request.into().map(str::to_owned), ..self }
    }
}

/// What fixes a query's meaning, so that every party reads it alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// The value of `now()`, in microseconds from 1970.
    pub now: i64,
    /// The rounds that are past grace and not purged. A window is cut to them.
    pub available: Range<Round>,
}

fields!(Setting { now, available });

/// The leader's rules for the task's zone, over the time that a query concerns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZoneRules {
    /// The time that the rules are given for.
    pub times: Range<Instant>,
    /// The [`Offsets::digest`] over it.
    pub digest: ZoneDigest,
}

fields!(ZoneRules { times, digest });

impl ZoneRules {
    /// This build's rules over `rounds`.
    pub fn over(task: &Task, rounds: &Range<Round>) -> ZoneRules {
        let times = task.calendar().times(rounds);
        ZoneRules { digest: Offsets::of(task.calendar().zone()).digest(&times), times }
    }

    /// Checks that `party`, which runs this build, has the same rules.
    pub fn check(&self, task: &Task, party: impl std::fmt::Display) -> Result<(), Error> {
        let zone = task.calendar().zone();
        if Offsets::of(zone).digest(&self.times) == self.digest {
            return Ok(());
        }
        let (name, start, end) = (zone.name(), zone.format(self.times.start), zone.format(self.times.end));
        let cause = format!("the {party} has other rules for {name} than the query's, between {start} and {end}");
        Err(Error::refused(Reason::OtherZone, cause))
    }
}

/// The leader's preview of a query. Its counts are rounded up to powers of two.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueryPreview {
    /// The time and the available rounds, by the leader's clock.
    pub setting: Setting,
    /// What the analyst and the helper compare their own rules with.
    pub zone: ZoneRules,
    /// The task's latest version.
    pub version: Version,
    /// In exact mode, the rounds that asking would seal, as far as they have enough streams for an analyst to know of them.
    pub unsealed: RoundSet,
    /// The readings in the window whose changes are held.
    pub held: u64,
    /// The encoded [`Coverage`](crate::Coverage) of the query's window, for `EXPLAIN`; otherwise empty.
    pub coverage: Vec<u8>,
    /// For `EXPLAIN`, the encoded [`Work`](crate::Work).
    pub work: Vec<u8>,
    /// How long that would take.
    pub microseconds: u64,
    /// In dp mode, how the query stands with the budget.
    pub budget_status: Option<BudgetStatus>,
    /// In dp mode, the answer that the query would get again.
    pub earlier: Option<EarlierAnswer>,
    /// Whether release 0.1.0 gave that, so that the question must be [planned as it was](Inquiry::is_first_release).
    pub is_first_release: bool,
}

message!(QueryPreview = QueryPreview.versions(2..=2) {
    setting, zone, version, unsealed, held, coverage, work, microseconds, budget_status, earlier, is_first_release
});

/// A query, as the analyst signs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    /// What is asked, without `EXPLAIN`.
    pub inquiry: Inquiry,
    /// The setting that the [`QueryPreview`] gave.
    pub setting: Setting,
    /// The rounds that it covers. They follow from the two fields above, which each server checks.
    pub window: RoundSet,
    /// What both shares are sealed to.
    pub reply_key: PublicKey,
    /// The zone's rules that the [`QueryPreview`] gave. Only a question that was logged in version 1 has none.
    pub zone: Option<ZoneRules>,
    /// The version of the task that the analyst plans with.
    pub version: Version,
}

formatted!(Question = Question.versions(1..=2));

impl Encode for Question {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.inquiry.sql);
        writer.put(&self.inquiry.epsilon);
        writer.put(&self.inquiry.request);
        writer.put(&self.setting);
        writer.put(&self.window);
        writer.put(&self.reply_key);
        writer.put(&self.zone);
        writer.put(&(self.version, self.inquiry.is_fresh));
        writer.put(&self.inquiry.split);
        writer.put(&self.inquiry.is_first_release);
    }
}

impl Decode<'_> for Question {
    fn read_fields(reader: &mut Reader<'_>, version: u8) -> Result<Self, DecodeError> {
        let (sql, epsilon, request) = (reader.get()?, reader.get()?, reader.get()?);
        let (setting, window, reply_key): (_, RoundSet, _) = (reader.get()?, reader.get()?, reader.get()?);
        require(window.runs().len() <= Question::MAX_PIECES, "window")?;
        let is_later = version > 1;
        let (zone, (version, is_fresh)) = if is_later { reader.get()? } else { (None, (0, false)) };
        let (split, is_first_release) = if is_later { (reader.get()?, reader.get()?) } else { Default::default() };
        let inquiry = Inquiry { sql, epsilon, request, is_fresh, split, is_first_release };
        Ok(Question { inquiry, setting, window, reply_key, zone, version })
    }
}

impl Question {
    /// The most pieces of a window, which keeps servers' lists of seals short.
    pub const MAX_PIECES: usize = 64;
}

/// Leader to helper, once a question is in both logs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShareOrder {
    /// The length of the log up to the question's record.
    pub position: u64,
    /// The analyst's [`Batch`](crate::Batch), as it came.
    pub request: Vec<u8>,
    /// In dp mode, the [`Charge::data`](crate::Charge::data) of the answer to give again, if there is one.
    pub repeats: Option<Digest>,
    /// Whether either server has found it too long to run beside others. The leader orders one such query at a time.
    pub is_long: bool,
}

message!(ShareOrder = ShareOrder.versions(2..=2) { position, request, repeats, is_long });

/// The helper's reply to a [`ShareOrder`], and what the servers then say to each other until its
/// share may leave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TwoPartyMessage {
    /// The session's id. The helper draws one for each order, so that no message of another try is taken for this one's.
    pub session: [u8; 32],
    /// A step of their two-party computation, or nothing. In the helper's first turn, its encoded
    /// [`AuditDigests`](crate::AuditDigests).
    pub step: Vec<u8>,
    /// In the helper's last turn, its [`Share`](crate::Share), sealed to the question's key.
    pub envelope: Option<Vec<u8>>,
}

message!(TwoPartyMessage = ShareTurn { session, step, envelope });

impl TwoPartyMessage {
    /// Above the longest that a plan within the limits leads to.
    pub const MAX_BYTES: usize = 320 << 20;
}

/// Leader to analyst.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The encoded [`Coverage`](crate::Coverage) from which the analyst makes the servers' plan.
    pub coverage: Vec<u8>,
    /// The leader's and the helper's [`Share`](crate::Share), sealed to the question's key.
    pub envelopes: [Vec<u8>; 2],
}

message!(Answer = Answer { coverage, envelopes });
