//! Times to rounds, and back, by a table in place of the rules of a time zone.

use alloc::vec::Vec;

use veilsum_core::codec::{Encode, require};
use veilsum_core::prf::hash;
use veilsum_core::{fields, message};
use veilsum_sfss::Round;

use crate::Instant;

const SECOND: i64 = 1_000_000;

/// Numbered stretches of time, one after the other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Steps {
    /// The number of the first listed step.
    pub first: i64,
    /// When that starts.
    pub start: Instant,
    /// From there on, runs of steps: how many, and the seconds in each. There are none if all steps have one length.
    pub runs: Vec<(u32, u32)>,
    /// The seconds in a step before and after the runs.
    pub usual_seconds: u32,
}

fields!(Steps { first, start, runs, usual_seconds } if |steps| require(steps.usual_seconds > 0, "length of a step"));

impl Steps {
    /// The step that holds `time`.
    pub fn at(&self, time: Instant) -> i64 {
        let (mut step, mut seconds) = (self.first, time.saturating_sub(self.start).div_euclid(SECOND));
        for &(count, each) in &self.runs {
            let (count, each) = (i64::from(count), i64::from(each));
            if seconds < 0 {
                break;
            } else if seconds < count * each {
                return step + seconds / each;
            }
            (step, seconds) = (step + count, seconds - count * each);
        }
        step + seconds.div_euclid(self.usual_seconds.into())
    }

    /// When `step` starts.
    pub fn start_of(&self, step: i64) -> Instant {
        let (mut left, mut seconds) = (step.saturating_sub(self.first), 0);
        for &(count, each) in &self.runs {
            let taken = left.clamp(0, count.into());
            (left, seconds) = (left - taken, seconds + taken * i64::from(each));
        }
        let seconds = left.saturating_mul(self.usual_seconds.into()).saturating_add(seconds);
        seconds.saturating_mul(SECOND).saturating_add(self.start)
    }
}

/// A task's rounds and privacy periods, for some years around the present.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timetable {
    /// The year that it was made for, or 0 if it holds for all time.
    pub year: u16,
    /// The task's rounds.
    pub rounds: Steps,
    /// In dp mode, its periods.
    pub periods: Option<Steps>,
}

message!(Timetable = Timetable { year, rounds, periods });

impl Timetable {
    /// Its year, and a short hash that tells it from one by other rules for the zone.
    pub fn edition(&self) -> (u16, [u8; 8]) {
        (self.year, hash("veilsum/v2/timetable", &[&self.encode()]).as_chunks().0[0])
    }

    /// The first round from `round` on at which a stream may enrol again. In dp mode that is the first of a period.
    pub fn next_edge(&self, round: Round) -> Round {
        let Some(periods) = &self.periods else { return round };
        let first_of = |period: i64| self.rounds.at(periods.start_of(period).saturating_sub(1)) + 1;
        let period = periods.at(self.rounds.start_of(round));
        if first_of(period) == round { round } else { first_of(period + 1) }
    }
}
