//! A register's readings to its rises, which are then added up like any rows.
//!
//! The rise from one reading to the next belongs to the round of the first. No rule looks further ahead than the reading
//! after a fall, so uploads in parts give the same rounds as one.

use std::ops::Range;

use veilsum_common::time::Instant;
use veilsum_task::{Calendar, Falls, Gaps, Measure, Register, Round};

use crate::notes::Adjustments;
use crate::row_log::{Amount, Entry};
use crate::settle::Conflict;

/// A rise of over so many times the range is no use that the range has missed, but another meter or a wrong reading.
const JUMP: i128 = 10;

/// The longest gap that is spread. Two rows could otherwise make any number of rounds.
pub(crate) const MAX_SPREAD_ROUNDS: i64 = 1000;

/// The uploads whose ends are remembered apart, so that one that is repeated joins its neighbours as it did before.
const REMEMBERED_UPLOADS: usize = 4;

/// For each of the last few uploads, its first reading and then its *tail*: the readings from the round on that it left
/// unfinished.
pub(crate) type Remembered = Vec<Vec<(Instant, i64)>>;

/// The terms of an upload, which another may follow.
#[derive(Clone, Copy)]
pub(crate) struct Upload {
    pub(crate) revises: bool,
    /// The first time that has not come.
    pub(crate) future: Instant,
}

/// A register as one upload finds it and leaves it.
pub(crate) struct Sequel {
    pub(crate) upload: Upload,
    pub(crate) remembered: Remembered,
    /// The times whose rises the upload gives in full.
    pub(crate) span: Range<Instant>,
}

/// `readings` are in order of time. With a `sequel`, the last round is left for a later upload to finish.
pub(crate) fn rises(
    calendar: &Calendar,
    (measure, register): (&Measure, Register),
    mut readings: Vec<Entry>,
    sequel: Option<&mut Sequel>,
    cases: &mut Adjustments,
) -> Result<Vec<Entry>, Conflict> {
    if let Some(pair) =
        readings.windows(2).find(|pair| pair[0].time == pair[1].time && pair[0].amount != pair[1].amount)
    {
        return Err(Conflict::TwoValues(pair[0], pair[1]));
    }
    let count = readings.len();
    readings.dedup_by_key(|reading| reading.time);
    cases.repeated += (count - readings.len()) as u64;
    let (Some(&first), Some(&last)) = (readings.first(), readings.last()) else { return Ok(Vec::new()) };
    let rule = Rule { calendar, measure, register };
    let Some(Sequel { upload, remembered: uploads, span }) = sequel else {
        return Ok(rule.follow(&readings, cases)?.0);
    };
    // It would be remembered as the newest, and no later upload would join the one before.
    if last.time >= upload.future {
        return Err(Conflict::Future(last));
    }

    let is_newest = uploads.iter().all(|upload| upload[1].0 <= last.time);
    let mut joined = join(readings, uploads, upload.revises)?;
    let own = joined.len();
    let mut later = uploads.iter().filter(|upload| upload[1].0 > last.time).map(|upload| upload[0]);
    let next =
        later.clone().min().filter(|&(time, _)| time > joined[own - 1].time && later.all(|(time, _)| time > last.time));
    joined.extend(next.map(|(time, units)| Entry { time, amount: Amount::whole(units), ..last }));
    let (mut rises, mut tail) = rule.follow(&joined, cases)?;
    *span = joined[0].time..joined[if is_newest { tail } else { joined.len() - 1 }].time;
    rises.truncate(rises.partition_point(|rise| rise.time < span.end));
    if next.is_some() {
        (_, tail) = rule.follow(&joined[..own], &mut Adjustments::default())?;
    }
    remember(uploads, first, &joined[..own], tail);
    Ok(rises)
}

/// Adds to a file's `readings` the remembered ones that they go on from.
fn join(mut readings: Vec<Entry>, uploads: &Remembered, revises: bool) -> Result<Vec<Entry>, Conflict> {
    let (first, last) = (readings[0], readings[readings.len() - 1]);
    let before = uploads.iter().filter(|upload| upload[0].0 < first.time).map(|upload| upload[1].0).max();
    for &(time, units) in uploads.iter().flatten() {
        let Ok(own) = readings.binary_search_by_key(&time, |reading| reading.time) else { continue };
        // Without the reading before it, the rise that ends there would stay as it was sent.
        if readings[own].amount.units != units && (!revises || (own == 0 && before == Some(time))) {
            return Err(Conflict::Remembered(readings[own], units));
        }
    }
    let starts = before.map_or(first.time, |time| time.min(first.time))..=last.time;
    let tails = uploads.iter().filter(|upload| starts.contains(&upload[1].0)).flat_map(|upload| &upload[1..]);
    readings.extend(tails.map(|&(time, units)| Entry { time, amount: Amount::whole(units), ..first }));
    // The sort is stable, so the file's own reading is the one that stays.
    readings.sort_by_key(|reading| reading.time);
    readings.dedup_by_key(|reading| reading.time);
    Ok(readings)
}

fn remember(uploads: &mut Remembered, first: Entry, joined: &[Entry], tail: usize) {
    for (time, units) in uploads.iter_mut().flatten() {
        *units =
            joined.binary_search_by_key(time, |reading| reading.time).map_or(*units, |own| joined[own].amount.units);
    }
    let own: Vec<_> =
        [&first].into_iter().chain(&joined[tail..]).map(|entry| (entry.time, entry.amount.units)).collect();
    uploads.retain(|upload| upload[0].0 != first.time || upload[1].0 > own[1].0);
    uploads.push(own);
    uploads.sort_by_key(|upload| upload[1].0);
    if uploads.len() > REMEMBERED_UPLOADS {
        let oldest = uploads.remove(0);
        uploads[0][0] = uploads[0][0].min(oldest[0]);
    }
}

struct Rule<'a> {
    calendar: &'a Calendar,
    measure: &'a Measure,
    register: Register,
}

impl Rule<'_> {
    /// The rises, and the position of the reading that opens the last round.
    fn follow(&self, readings: &[Entry], cases: &mut Adjustments) -> Result<(Vec<Entry>, usize), Conflict> {
        let (mut rises, mut opening, mut position) = (Vec::with_capacity(readings.len()), 0, 1);
        let (mut kept, mut from) = (readings[0], self.calendar.round_of(readings[0].time));
        while let Some(&reading) = readings.get(position) {
            let to = self.calendar.round_of(reading.time);
            let mut rise = self.rise(kept, reading, to - from);
            if rise.is_none() {
                // A meter that is not reached often shows 0 until it is.
                let strays = readings[position..].iter().take_while(|stray| stray.amount.units == 0).count().max(1);
                let Some(&next) = readings.get(position + strays) else {
                    cases.undecided += strays as u64;
                    break;
                };
                let may_be_reset =
                    self.register.falls == Falls::Reset && next.amount.units <= *self.measure.range.end();
                if !may_be_reset && self.rise(kept, next, self.calendar.round_of(next.time) - from).is_some() {
                    (cases.strays, position) = (cases.strays + strays as u64, position + strays);
                    continue;
                }
                rise = self.restart(kept, reading, to - from);
                if rise.is_none() && self.register.falls == Falls::Error {
                    return Err(Conflict::Fall(kept, reading));
                }
                *(if rise.is_some() { &mut cases.restarts } else { &mut cases.falls }) += 1;
            }
            if let Some(rise) = rise {
                self.share(
                    Entry { time: kept.time, amount: Amount::whole(rise), ..reading },
                    from..to,
                    &mut rises,
                    cases,
                );
            }
            opening = if to > from { position } else { opening };
            (kept, from, position) = (reading, to, position + 1);
        }
        Ok((rises, opening))
    }

    /// `rise`, if it is from 0 to `times` what so many `rounds` can hold.
    fn within(&self, rise: i128, rounds: i64, times: i128) -> Option<i64> {
        let most = i128::from(*self.measure.range.end()).saturating_mul(times * i128::from(rounds.max(1)));
        i64::try_from(rise).ok().filter(|_| (0..=most.max(0)).contains(&rise))
    }

    fn rise(&self, from: Entry, to: Entry, rounds: i64) -> Option<i64> {
        self.within(i128::from(to.amount.units) - i128::from(from.amount.units), rounds, JUMP)
    }

    /// The rise across a fall, where the task says what that is.
    fn restart(&self, from: Entry, to: Entry, rounds: i64) -> Option<i64> {
        let [from, to] = [from, to].map(|reading| i128::from(reading.amount.units));
        let rolled = self.register.rolls_over_at.map(|limit| i128::from(limit) - from + to);
        let reset = (self.register.falls == Falls::Reset).then_some(to);
        rolled.into_iter().chain(reset).filter(|_| to < from).find_map(|rise| self.within(rise, rounds, 1))
    }

    /// Gives a rise to the round that it starts in, or across a gap to each of `rounds`.
    fn share(&self, rise: Entry, rounds: Range<Round>, rises: &mut Vec<Entry>, cases: &mut Adjustments) {
        let (count, units) = (rounds.end - rounds.start, i128::from(rise.amount.units));
        if count <= 1 {
            rises.push(rise);
        } else if self.register.gaps == Gaps::Skip || count > MAX_SPREAD_ROUNDS {
            (cases.skipped_gaps, cases.skipped_units) = (cases.skipped_gaps + 1, cases.skipped_units + units);
        } else {
            cases.spread_gaps += 1;
            let up_to = |round: Round| (units * i128::from(round - rounds.start) / i128::from(count)) as i64;
            rises.extend(rounds.clone().map(|round| Entry {
                time: self.calendar.start(round).max(rise.time),
                amount: Amount::whole(up_to(round + 1) - up_to(round)),
                ..rise
            }));
        }
    }
}
