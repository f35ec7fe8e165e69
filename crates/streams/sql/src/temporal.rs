//! The calendar functions, with DuckDB's meaning in the task's time zone.

pub(crate) mod format;

use veilsum_common::time::{self, DAY, HOUR, Instant, MINUTE, ORIGIN, SECOND, Shown, Wall, Zone};

/// No interval reaches further than this many days, so adding one cannot overflow.
const LONGEST_DAYS: i64 = 1_000_000;

/// A unit of `date_trunc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    /// A length on the wall clock. Weeks start on Monday, as the origin is one.
    Clock(i64),
    Months(i64),
}

impl Unit {
    pub(crate) fn named(name: &str) -> Option<Unit> {
        Some(match name.to_ascii_lowercase().as_str() {
            "s" | "sec" | "secs" | "second" | "seconds" => Unit::Clock(SECOND),
            "m" | "min" | "mins" | "minute" | "minutes" => Unit::Clock(MINUTE),
            "h" | "hr" | "hrs" | "hour" | "hours" => Unit::Clock(HOUR),
            "d" | "day" | "days" => Unit::Clock(DAY),
            "w" | "week" | "weeks" => Unit::Clock(7 * DAY),
            "mon" | "mons" | "month" | "months" => Unit::Months(1),
            "quarter" | "quarters" => Unit::Months(3),
            "y" | "yr" | "yrs" | "year" | "years" => Unit::Months(12),
            _ => return None,
        })
    }

    /// Like DuckDB, this puts both passes through a repeated hour at the later one, unless the unit
    /// is shorter than an hour.
    pub(crate) fn truncate(self, zone: &Zone, instant: Instant) -> Instant {
        let wall = zone.wall(instant);
        match self {
            Unit::Clock(..HOUR) => instant - (wall - self.floor(wall)),
            _ => zone.shown(self.floor(wall)).later(),
        }
    }

    fn floor(self, wall: Wall) -> Wall {
        match self {
            Unit::Clock(length) => wall - (wall - ORIGIN).rem_euclid(length),
            Unit::Months(months) => time::month_start(time::month_number(wall).div_euclid(months) * months),
        }
    }
}

/// The width of a `time_bucket`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Width {
    Elapsed(i64),
    Calendar(Unit),
}

impl Width {
    /// `None` unless the interval is positive and has just one of its three parts.
    pub(crate) fn of(interval: Interval) -> Option<Width> {
        match interval {
            Interval { months: months @ 1.., days: 0, micros: 0 } => Some(Width::Calendar(Unit::Months(months))),
            Interval { months: 0, days: days @ 1.., micros: 0 } => Some(Width::Calendar(Unit::Clock(days * DAY))),
            Interval { months: 0, days: 0, micros: micros @ 1.. } => Some(Width::Elapsed(micros)),
            _ => None,
        }
    }

    pub(crate) fn bucket(self, zone: &Zone, instant: Instant) -> Instant {
        match self {
            Width::Elapsed(length) => instant - (instant - zone.shown(ORIGIN).later()).rem_euclid(length),
            Width::Calendar(unit) => {
                // Where midnight comes twice, a bucket starts at the second.
                let start = unit.floor(zone.wall(instant));
                let start = if zone.shown(start).later() > instant { unit.floor(start - 1) } else { start };
                zone.shown(start).later()
            }
        }
    }
}

/// A field of `extract`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Second,
    Minute,
    Hour,
    Day,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    Week,
    Month,
    Quarter,
    Year,
    IsoYear,
    /// The ISO year and week, as in 202501.
    YearWeek,
    Decade,
    /// The months since January 2000, which `date_diff` subtracts.
    MonthNumber,
}

impl Field {
    pub(crate) fn named(name: &str) -> Option<Field> {
        Some(match name.to_ascii_lowercase().trim_end_matches('s') {
            "second" => Field::Second,
            "minute" => Field::Minute,
            "hour" => Field::Hour,
            "day" | "dayofmonth" => Field::Day,
            "dow" | "dayofweek" | "weekday" => Field::DayOfWeek,
            "isodow" => Field::IsoDayOfWeek,
            "doy" | "dayofyear" => Field::DayOfYear,
            "week" | "weekofyear" => Field::Week,
            "month" => Field::Month,
            "quarter" => Field::Quarter,
            "year" => Field::Year,
            "isoyear" => Field::IsoYear,
            "yearweek" => Field::YearWeek,
            "decade" => Field::Decade,
            _ => return None,
        })
    }

    /// A length on the wall clock within which the field does not change.
    pub(crate) fn steady_for(self) -> i64 {
        match self {
            Field::Second => SECOND,
            Field::Minute => MINUTE,
            Field::Hour => HOUR,
            _ => DAY,
        }
    }

    pub(crate) fn extract(self, zone: &Zone, instant: Instant) -> i64 {
        let civil = time::civil(zone.wall(instant));
        match self {
            Field::Second => civil.second().into(),
            Field::Minute => civil.minute().into(),
            Field::Hour => civil.hour().into(),
            Field::Day => civil.day().into(),
            Field::DayOfWeek => civil.weekday().to_sunday_zero_offset().into(),
            Field::IsoDayOfWeek => civil.weekday().to_monday_one_offset().into(),
            Field::DayOfYear => civil.day_of_year().into(),
            Field::Week => civil.iso_week_date().week().into(),
            Field::Month => civil.month().into(),
            Field::Quarter => (i64::from(civil.month()) + 2) / 3,
            Field::Year => civil.year().into(),
            Field::IsoYear => civil.iso_week_date().year().into(),
            Field::YearWeek => 100 * Field::IsoYear.extract(zone, instant) + Field::Week.extract(zone, instant),
            Field::Decade => i64::from(civil.year()) / 10,
            Field::MonthNumber => time::month_number(zone.wall(instant)),
        }
    }
}

/// Months and days follow the calendar, and microseconds are elapsed time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Interval {
    months: i64,
    days: i64,
    micros: i64,
}

impl Interval {
    /// From the first day of a month to its last.
    pub(crate) const TO_LAST_DAY: Interval = Interval { months: 1, days: -1, micros: 0 };

    /// Reads whole numbers with units, such as `1 day 12 hours` or `15min`.
    pub(crate) fn parse(text: &str) -> Option<Interval> {
        let mut interval = Interval::default();
        let mut rest = text.trim();
        loop {
            let (count, tail) = rest.split_at(rest.find(char::is_alphabetic)?);
            let (unit, tail) =
                tail.split_at(tail.find(|character: char| !character.is_alphabetic()).unwrap_or(tail.len()));
            let (part, size, most) = match Unit::named(unit)? {
                Unit::Months(months) => (&mut interval.months, months, LONGEST_DAYS / 31),
                Unit::Clock(length) if length >= DAY => (&mut interval.days, length / DAY, LONGEST_DAYS),
                Unit::Clock(length) => (&mut interval.micros, length, LONGEST_DAYS * DAY),
            };
            let total = count.trim().parse::<i64>().ok()?.checked_mul(size)?.checked_add(*part)?;
            *part = (-most..=most).contains(&total).then_some(total)?;
            rest = tail;
            if rest.is_empty() {
                return Some(interval);
            }
        }
    }

    pub(crate) fn negated(self) -> Interval {
        Interval { months: -self.months, days: -self.days, micros: -self.micros }
    }

    /// Months first, then days, then the rest.
    pub(crate) fn add_to(self, zone: &Zone, instant: Instant) -> Instant {
        within_calendar(add_days(zone, add_months(zone, instant, self.months), self.days) + self.micros)
    }

    /// For a time with a zone, DuckDB takes the rest first if any part is negative.
    pub(crate) fn add_to_zoned(self, zone: &Zone, instant: Instant) -> Instant {
        if self.months.min(self.days).min(self.micros) >= 0 {
            return self.add_to(zone, instant);
        }
        Interval { micros: 0, ..self }.add_to(zone, within_calendar(instant + self.micros))
    }
}

fn within_calendar(instant: Instant) -> Instant {
    instant.clamp(time::EARLIEST, time::LATEST)
}

fn add_days(zone: &Zone, instant: Instant, days: i64) -> Instant {
    move_wall(zone, instant, |wall| wall + days * DAY)
}

/// A day that the month lacks becomes its last.
fn add_months(zone: &Zone, instant: Instant, months: i64) -> Instant {
    move_wall(zone, instant, |wall| {
        let month = time::month_number(wall);
        let (start, end) = (time::month_start(month + months), time::month_start(month + months + 1));
        let into_month = wall - time::month_start(month);
        (start + into_month).min(end - DAY + into_month % DAY)
    })
}

/// A step on the calendar keeps its offset where it lands in a repeated hour.
fn move_wall(zone: &Zone, from: Instant, step: impl Fn(Wall) -> Wall) -> Instant {
    let wall = zone.wall(from);
    match zone.shown(step(wall)) {
        Shown::Twice(earlier, _) if earlier - from == step(wall) - wall => earlier,
        shown => shown.later(),
    }
}
