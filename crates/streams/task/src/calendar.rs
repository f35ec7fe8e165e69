//! Times to rounds, and back.

use std::fmt;
use std::ops::Range;

use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_common::time::{self, DAY, HOUR, Instant, MINUTE, ORIGIN, SECOND, Zone, unit_length};
use veilsum_sfss::RoundSet;
use veilsum_wire::Steps;

use crate::Round;

const LONGEST_STEP_DAYS: i64 = 3660;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// A fixed duration, so a day of 25 hours has 25 hourly rounds.
    Elapsed(i64),
    /// A duration on the wall clock, so rounds keep starting at midnight when clocks change.
    Clock(i64),
    Months(i64),
}

/// A task's rounds. Round 0 starts on 2000-01-03 in the task's zone, or on 2000-01-01 if rounds
/// are months.
#[derive(Clone, Debug)]
pub struct Calendar {
    zone: Zone,
    step: Step,
    origin: Instant,
    /// The length of a round, where all have the same.
    fixed_length: Option<i64>,
}

impl Calendar {
    /// Rounds of `step`, such as `30m` or `1d`, in `zone`.
    pub fn new(step: &str, zone: Zone) -> Result<Calendar, Error> {
        let step = parse_step(step).ok_or_else(|| {
            Error::new(
                format!("{} is not a step", quote(step)),
                "write a whole number and s, m, h, d, w or mo, such as \"30m\" or \"1d\", of ten years at most",
            )
        })?;
        let fixed_length = match step {
            Step::Elapsed(length) => Some(length),
            Step::Clock(length) if zone.next_change(time::EARLIEST).is_none() => Some(length),
            _ => None,
        };
        Ok(Calendar { origin: zone.shown(ORIGIN).earlier(), zone, step, fixed_length })
    }

    /// The time zone.
    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    /// The rounds that may hold readings: those of the years 1700 to 2400, and a day either side.
    pub fn span(&self) -> Range<Round> {
        let new_year = |year: i64| time::month_start((year - 2000) * 12);
        self.round_of(new_year(*time::YEARS.start()) - DAY)..self.round_of(new_year(time::YEARS.end() + 1) + DAY) + 1
    }

    /// Its rounds as a table, which is exact over `times`.
    pub(crate) fn steps(&self, times: Range<Instant>) -> Steps {
        let (usual_seconds, mut runs) = ((self.usual_length() / SECOND) as u32, Vec::<(u32, u32)>::new());
        let rounds =
            if self.fixed_length.is_some() { 0..0 } else { self.round_of(times.start)..self.round_of(times.end) };
        for round in rounds.clone() {
            let seconds = ((self.start(round + 1) - self.start(round)) / SECOND) as u32;
            match runs.last_mut() {
                Some((count, each)) if *each == seconds => *count += 1,
                _ => runs.push((1, seconds)),
            }
        }
        Steps { first: rounds.start, start: self.start(rounds.start), runs, usual_seconds }
    }

    /// The mean length of a round.
    pub(crate) fn usual_length(&self) -> i64 {
        match self.step {
            Step::Elapsed(length) | Step::Clock(length) => length,
            Step::Months(months) => months * 730 * HOUR,
        }
    }

    /// When `round` starts.
    pub fn start(&self, round: Round) -> Instant {
        let after = |origin: i64, length: i64| {
            round.saturating_mul(length).saturating_add(origin).clamp(time::EARLIEST, time::LATEST)
        };
        match (self.fixed_length, self.step) {
            (Some(length), _) | (_, Step::Elapsed(length)) => after(self.origin, length),
            (_, Step::Clock(length)) => self.zone.shown(after(ORIGIN, length)).earlier(),
            (_, Step::Months(months)) => self.zone.shown(time::month_start(round.saturating_mul(months))).earlier(),
        }
    }

    /// When `round` starts, in ISO 8601.
    pub fn format(&self, round: Round) -> String {
        self.zone.format(self.start(round))
    }

    /// Some rounds in words, unless there are none.
    pub fn describe(&self, rounds: &RoundSet) -> Option<String> {
        const SHOWN: usize = 3;
        let describe = |rounds: Range<Round>| match self.format(rounds.end) {
            end if rounds.start <= self.span().start => format!("before {end}"),
            end => format!("from {} until {end}", self.format(rounds.start)),
        };
        let more = format!("and more until {}", self.format(rounds.hull()?.end));
        let parts = rounds.ranges().take(SHOWN).map(describe).chain((rounds.runs().len() > SHOWN).then_some(more));
        Some(parts.collect::<Vec<String>>().join(", "))
    }

    /// The round that holds `instant`.
    #[inline]
    pub fn round_of(&self, instant: Instant) -> Round {
        let instant = instant.clamp(time::EARLIEST + 2 * DAY, time::LATEST - 2 * DAY);
        let by_the_clock = match (self.fixed_length, self.step) {
            (Some(length), _) | (_, Step::Elapsed(length)) => return (instant - self.origin).div_euclid(length),
            (_, Step::Clock(length)) => (self.zone.wall(instant) - ORIGIN).div_euclid(length),
            (_, Step::Months(months)) => time::month_number(self.zone.wall(instant)).div_euclid(months),
        };
        // Clocks can go back across the start of a round, or jump into the middle of one.
        if self.start(by_the_clock + 1) <= instant {
            by_the_clock + 1
        } else if self.start(by_the_clock) > instant {
            by_the_clock - 1
        } else {
            by_the_clock
        }
    }
}

/// The step, in its shortest spelling.
impl fmt::Display for Calendar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.step {
            Step::Months(months) => write!(formatter, "{months}mo"),
            Step::Elapsed(length) | Step::Clock(length) => {
                let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "m")];
                let (unit, name) = units.into_iter().find(|(unit, _)| length % unit == 0).unwrap_or((SECOND, "s"));
                write!(formatter, "{}{name}", length / unit)
            }
        }
    }
}

/// The error for a round outside a task's [`Calendar::span`].
pub fn outside_calendar(round: Round) -> Error {
    Error::new(
        format!("round {round} is not in the years 1700 to 2400"),
        "turn times into rounds with the task's calendar",
    )
}

fn parse_step(text: &str) -> Option<Step> {
    let (count, unit) = text.split_at(text.find(|character: char| !character.is_ascii_digit())?);
    let count = count.parse::<i64>().ok().filter(|&count| count > 0)?;
    if unit == "mo" {
        return (count <= 120).then_some(Step::Months(count));
    }
    let unit = unit_length(unit)?;
    let length = count.checked_mul(unit).filter(|&length| length <= LONGEST_STEP_DAYS * DAY)?;
    let follows_clock = length % DAY == 0 || (length > HOUR && length % HOUR == 0 && DAY % length == 0);
    Some(if follows_clock { Step::Clock(length) } else { Step::Elapsed(length) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calendar(step: &str, zone: &str) -> Calendar {
        Calendar::new(step, Zone::named(zone).unwrap()).unwrap()
    }

    fn at(text: &str) -> Instant {
        text.parse::<jiff::Timestamp>().unwrap().as_microsecond()
    }

    fn floor(calendar: &Calendar, text: &str) -> String {
        calendar.zone().format(calendar.start(calendar.round_of(at(text))))
    }

    #[test]
    fn days_have_23_and_25_hours() {
        let (days, hours) = (calendar("1d", "Europe/London"), calendar("1h", "Europe/London"));
        for (noon, length) in [("2024-03-31T12:00Z", 23), ("2024-10-27T12:00Z", 25), ("2024-06-01T12:00Z", 24)] {
            let day = days.round_of(at(noon));
            assert_eq!(hours.round_of(days.start(day + 1)) - hours.round_of(days.start(day)), length);
        }
    }

    #[test]
    fn rounds_follow_the_local_clock() {
        let cases = [
            ("6h", "Europe/London", "2024-06-30T23:30Z", "2024-07-01T00:00:00+01:00"),
            ("1h", "Asia/Kolkata", "2024-01-01T00:00Z", "2024-01-01T05:00:00+05:30"),
            ("1w", "UTC", "2024-01-07T23:59Z", "2024-01-01T00:00:00+00:00"),
            ("3mo", "America/New_York", "2024-07-01T03:59Z", "2024-04-01T00:00:00-04:00"),
            ("1d", "America/Sao_Paulo", "2018-11-04T12:00Z", "2018-11-04T01:00:00-02:00"),
            ("30m", "UTC", "1969-12-31T23:59:59Z", "1969-12-31T23:30:00+00:00"),
            ("1d", "Etc/GMT-3", "2024-01-01T22:00Z", "2024-01-02T00:00:00+03:00"),
        ];
        for (step, zone, instant, start) in cases {
            assert_eq!(floor(&calendar(step, zone), instant), start);
        }
    }

    #[test]
    fn every_instant_lies_inside_its_round_where_clocks_do_odd_things() {
        let changes = [
            ("America/St_Johns", "2006-10-29T02:31Z"),
            ("Pacific/Apia", "2011-12-30T10:00Z"),
            ("Australia/Lord_Howe", "2024-10-05T15:30Z"),
            ("America/Havana", "2024-11-03T05:00Z"),
            ("Antarctica/Troll", "2024-03-31T01:00Z"),
            ("Antarctica/Troll", "2024-10-27T01:00Z"),
        ];
        for (zone, change) in changes {
            for step in ["10m", "1h", "2h", "3h", "5h", "1d", "2d", "1mo"] {
                let calendar = calendar(step, zone);
                for instant in (-200..200).map(|n| at(change) + n * 13 * MINUTE) {
                    let round = calendar.round_of(instant);
                    assert!((calendar.start(round)..calendar.start(round + 1)).contains(&instant), "{zone} {step}");
                }
            }
        }
    }

    #[test]
    fn steps_have_one_spelling_and_bad_ones_are_refused() {
        assert_eq!(
            ["60m", "24h", "2w", "90s"].map(|step| calendar(step, "UTC").to_string()),
            ["1h", "1d", "14d", "90s"]
        );
        for step in ["", "d", "0d", "1", "1.5h", "-1d", "1M", "99999999999999999999s", "4000d"] {
            assert!(Calendar::new(step, Zone::named("UTC").unwrap()).is_err(), "{step}");
        }
    }
}
