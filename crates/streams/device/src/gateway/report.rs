//! What became of each row: a stream's values in one round.

use std::collections::BTreeMap;

use veilsum_common::text::counted;
use veilsum_common::{Error, Reason};
use veilsum_protocol::MAX_STREAM_ID_BYTES;
use veilsum_sfss::RoundSet;
use veilsum_task::{Calendar, Round, show_stream};

use super::journal_index::MAX_ROUND_EVENTS;

/// Why rows were not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Fault {
    /// The round was sent with another value, or with dimensions also with none.
    Changed,
    /// The round was sent with the same value from other rows.
    OtherRows,
    /// The rows that wait for the round's end have another value for the same time.
    TwoValuesAtOneTime,
    /// Together with the rows that wait, the round's total would be out of range.
    TotalOutOfRange,
    /// The attributes are not those that the stream enrolled with.
    OtherAttributes,
    /// The stream is to enrol again from a past round, and the gateway cannot be sure that it has all its readings since.
    UnrecalledReadings,
    /// The round belongs to an earlier version of the task, which lacks the stream's category or the value.
    OutsideVersion,
    /// They were put in their rounds by time-zone rules that the gateway and the leader no longer have. They are
    /// discarded unsent, and can be recorded again.
    OutdatedZone,
    /// A server refused, or would.
    Refused(Reason),
    /// The id of an event's stream is too long.
    #[doc(hidden)]
    LongId,
    /// An event's round has as many as it may have.
    #[doc(hidden)]
    FullRound,
}

impl Fault {
    /// The fault's cause and fix.
    #[doc(hidden)]
    pub fn problem(self) -> Error {
        let (cause, fix) = match self {
            Fault::Changed => (
                "the round was already sent with another value".into(),
                "if the new value is right, upload it with --revise",
            ),
            Fault::OtherRows => (
                "an earlier upload gave the round other rows".into(),
                "upload them with --revise, which under `combine` keeps the round's rows for other times",
            ),
            Fault::TwoValuesAtOneTime => (
                "an earlier upload gave another value for one of the round's times, so none of its new rows is taken"
                    .into(),
                "if the new value is right, upload it with --revise; if both are amounts, give the two rows in one upload",
            ),
            Fault::TotalOutOfRange => (
                "with the rows of earlier uploads, the round's total is outside its measure's range".into(),
                "correct the value, set out_of_range = \"clamp\", or widen the range with `veilsum amend`",
            ),
            Fault::OtherAttributes => (
                "the stream is enrolled with other attributes or consent".into(),
                "correct the file, or say from when the new ones hold, with --re-enrol-from",
            ),
            Fault::UnrecalledReadings => (
                "the stream's readings since that time must be sent again, and the gateway may lack some".into(),
                "try again while both servers are up; if this folder was restored from a copy, first upload those readings with --revise",
            ),
            Fault::OutsideVersion => (
                "the round belongs to an earlier version of the task, which lacks the category or the value".into(),
                "an amendment holds only from its start, so keep to the values that the task had then",
            ),
            Fault::OutdatedZone => (
                "the rows were recorded under outdated rules for the time zone, so they are discarded unsent".into(),
                "upload their files again",
            ),
            Fault::LongId => {
                (format!("the stream's id is longer than {MAX_STREAM_ID_BYTES} bytes"), "use a shorter id")
            }
            Fault::FullRound => (
                format!("the stream's round already has {}", counted(MAX_ROUND_EVENTS as u64, "event")),
                "send fewer, for instance one total for each minute",
            ),
            Fault::Refused(reason) => (format!("{} ({})", reason.cause(), reason.slug()), reason.fix()),
        };
        Error::new(cause, fix)
    }
}

#[derive(Clone, Debug)]
struct Cases {
    rows: u64,
    first_stream: String,
    first_round: Option<Round>,
}

/// Counts of rows. Recording and flushing add to it.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Both servers now have them, and they count.
    pub accepted: u64,
    /// Both servers now have them, but their rounds were answered before, so they count once both operators admit them.
    pub held: u64,
    /// They were recorded in place of other values. Each is also counted by what became of it.
    pub revised: u64,
    /// They were recorded again under a back-dated enrolment. Each is also counted by what became of it.
    pub re_enrolled: u64,
    /// They were left out, as their stream is erased.
    pub erased: u64,
    /// They have a value of a measure that was added to the task after their round. That value was left out.
    pub unmeasured: u64,
    /// Streams that enrolled in a new version of the task with no file to give them its new attributes.
    pub unattributed: u64,
    /// They were accepted before, and nothing was sent.
    pub repeated: u64,
    /// They stay in the outbox until the helper has them too.
    pub waiting: u64,
    /// Entries of any kind that stay in the outbox for that reason.
    pub waiting_entries: u64,
    /// They wait on the gateway for their round to end.
    pub open: u64,
    /// They were left out, as their stream has withdrawn.
    pub withdrawn: u64,
    /// They were left out, as the servers have their rounds from a later state of this gateway, and the values cannot
    /// be compared.
    pub skipped: u64,
    faults: BTreeMap<Fault, Cases>,
}

impl Report {
    /// Rows whose rounds are past retention.
    pub fn late(&self) -> u64 {
        self.rows(Fault::Refused(Reason::Purged))
    }

    /// Rows that were refused for any other reason.
    pub fn refused(&self) -> u64 {
        self.faults.values().map(|cases| cases.rows).sum::<u64>() - self.late()
    }

    /// The rows with one fault.
    pub fn rows(&self, fault: Fault) -> u64 {
        self.faults.get(&fault).map_or(0, |cases| cases.rows)
    }

    /// Each kind of fault, with its first case.
    pub fn problems(&self, calendar: &Calendar) -> Vec<Error> {
        let describe = |(fault, cases): (&Fault, &Cases)| {
            let stream = show_stream(&cases.first_stream);
            fault.problem().at(match cases.first_round {
                Some(round) => {
                    format!("{}, first of stream {stream} at {}", counted(cases.rows, "row"), calendar.format(round))
                }
                None => format!("stream {stream}"),
            })
        };
        self.faults.iter().map(describe).collect()
    }

    /// What to know about rows that were neither accepted nor at fault.
    pub fn notes(&self) -> Vec<String> {
        let notes = [
            (self.revised, "revised"),
            (self.re_enrolled, "sent again, under attributes or consent that changed from a past time"),
            (
                self.held,
                "held, as the rounds were answered before; the change counts once both operators run `veilsum admit`",
            ),
            (
                self.erased,
                "left out, as the stream is erased; to bring one back, give --rejoin ID with --re-enrol-from",
            ),
            (self.unmeasured, "taken without the measures that an amendment added from a later time"),
            (
                self.open,
                "kept on the gateway, as later rows may add to the round; the first upload after its end sends the total",
            ),
            (
                self.withdrawn,
                "left out, as the stream has withdrawn; to bring one back, give --rejoin ID with --re-enrol-from",
            ),
            (
                self.skipped,
                "left out without comparing values: the servers hold that stretch from a later state of this folder",
            ),
        ];
        let notes =
            notes.iter().filter(|(rows, _)| *rows > 0).map(|(rows, note)| format!("{} {note}", counted(*rows, "row")));
        let unattributed = format!(
            "{} enrolled in the amended task with NULL for its new attributes; give them with --streams and --re-enrol-from",
            counted(self.unattributed, "stream")
        );
        notes.chain((self.unattributed > 0).then_some(unattributed)).collect()
    }

    /// Notes a fault in `rounds`, or in an entry that has none. Rows that are rightly left out are only counted.
    pub(super) fn note(&mut self, fault: Fault, stream: &str, rounds: &RoundSet) {
        match fault {
            Fault::Refused(Reason::Withdrawn) => return self.withdrawn += rounds.count(),
            Fault::Refused(Reason::Erased) => return self.erased += rounds.count(),
            Fault::Refused(Reason::Replay) => return self.skipped += rounds.count(),
            _ => {}
        }
        let first_round = rounds.hull().map(|rounds| rounds.start);
        let cases =
            self.faults.entry(fault).or_insert_with(|| Cases { rows: 0, first_stream: stream.into(), first_round });
        if cases.first_round.is_none() && first_round.is_some() {
            (cases.first_stream, cases.first_round) = (stream.into(), first_round);
        }
        cases.rows += rounds.count();
    }

    /// Notes a fault in `rounds`, if there are any.
    pub(super) fn note_any(&mut self, fault: Fault, stream: &str, rounds: &RoundSet) {
        if rounds.count() > 0 {
            self.note(fault, stream, rounds);
        }
    }
}
