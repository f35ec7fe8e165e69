//! Instants, wall-clock times and the time zone that relates them.
//!
//! Both are microseconds from 1970-01-01 00:00, an instant in UTC and a wall-clock time in no
//! zone at all. Conversions never fail: beyond the years -9000 to 9000 they stay at the limit.

use std::time::{SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::Error;
use crate::text::quote;

/// A moment, the same everywhere.
pub type Instant = i64;

/// What a clock on the wall shows.
pub type Wall = i64;

/// One second.
pub const SECOND: i64 = 1_000_000;
/// One minute.
pub const MINUTE: i64 = 60 * SECOND;
/// One hour.
pub const HOUR: i64 = 60 * MINUTE;
/// One day on the wall clock.
pub const DAY: i64 = 24 * HOUR;

/// Monday 2000-01-03, from which rounds and buckets are counted, as DuckDB counts buckets.
pub const ORIGIN: Wall = 10_959 * DAY;

/// The years of readings. Others are slips of the keyboard, or placeholders.
pub const YEARS: std::ops::RangeInclusive<i64> = 1700..=2400;

/// The earliest time that conversions handle.
pub const EARLIEST: i64 = -4_000_000 * DAY;
/// The latest time that conversions handle.
pub const LATEST: i64 = 2_570_000 * DAY;

fn timestamp(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros.clamp(EARLIEST, LATEST)).unwrap_or_default()
}

fn micros(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * SECOND
}

/// The date and time of day that `wall` stands for.
#[doc(hidden)]
pub fn civil(wall: Wall) -> DateTime {
    Offset::UTC.to_datetime(timestamp(wall))
}

/// The inverse of [`civil`].
#[doc(hidden)]
pub fn wall(civil: DateTime) -> Wall {
    let elapsed = civil.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0));
    elapsed.as_secs() * SECOND + i64::from(elapsed.subsec_nanos()).div_euclid(1000)
}

/// The months from January 2000 to the month of `wall`.
pub fn month_number(wall: Wall) -> i64 {
    let civil = civil(wall);
    (i64::from(civil.year()) - 2000) * 12 + i64::from(civil.month()) - 1
}

/// The start of the month that [`month_number`] calls `month`.
pub fn month_start(month: i64) -> Wall {
    let year = (month.div_euclid(12) + 2000).clamp(-9500, 9500) as i16;
    wall(DateTime::new(year, month.rem_euclid(12) as i8 + 1, 1, 0, 0, 0, 0).unwrap_or_default())
}

/// The instants at which a zone's clocks show one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    /// The usual case.
    Once(Instant),
    /// Clocks went back, and showed it at both of these.
    Twice(Instant, Instant),
    /// Clocks jumped over it. It would have come at this instant if they had not.
    Never(Instant),
}

impl Shown {
    /// The instant, or the first of two.
    pub fn earlier(self) -> Instant {
        let (Shown::Once(instant) | Shown::Twice(instant, _) | Shown::Never(instant)) = self;
        instant
    }

    /// The instant, or the second of two.
    pub fn later(self) -> Instant {
        let (Shown::Once(instant) | Shown::Twice(_, instant) | Shown::Never(instant)) = self;
        instant
    }
}

/// A time zone of the IANA database that is built into the program.
#[derive(Clone, Debug)]
pub struct Zone(TimeZone);

impl Zone {
    /// UTC.
    pub fn utc() -> Zone {
        Zone(TimeZone::UTC)
    }

    /// Looks up a name such as `Europe/London`.
    pub fn named(name: &str) -> Result<Zone, Error> {
        match TimeZone::get(name) {
            Ok(zone) if zone.iana_name().is_some() => Ok(Zone(zone)),
            _ => Err(Error::new(
                format!("{} is not a time zone", quote(name)),
                "use an IANA name, such as \"UTC\", \"Europe/London\" or \"America/New_York\"",
            )),
        }
    }

    /// The name, spelled as the database spells it.
    pub fn name(&self) -> &str {
        self.0.iana_name().unwrap_or("UTC")
    }

    /// What clocks show at `instant`.
    pub fn wall(&self, instant: Instant) -> Wall {
        instant + micros(self.0.to_offset(timestamp(instant)))
    }

    /// When clocks show `wall`.
    pub fn shown(&self, wall: Wall) -> Shown {
        match self.0.to_ambiguous_timestamp(civil(wall)).offset() {
            AmbiguousOffset::Unambiguous { offset } => Shown::Once(wall - micros(offset)),
            AmbiguousOffset::Fold { before, after } => Shown::Twice(wall - micros(before), wall - micros(after)),
            AmbiguousOffset::Gap { before, .. } => Shown::Never(wall - micros(before)),
        }
    }

    /// Whether its time at `instant` is called `abbreviation`, such as CET, in any case.
    #[doc(hidden)]
    pub fn is_called(&self, abbreviation: &str, instant: Instant) -> bool {
        self.0.to_offset_info(timestamp(instant)).abbreviation().eq_ignore_ascii_case(abbreviation)
    }

    /// The first time after `instant` that clocks change.
    pub fn next_change(&self, instant: Instant) -> Option<Instant> {
        self.0.following(timestamp(instant)).next().map(|change| change.timestamp().as_microsecond())
    }

    /// Reads an ISO 8601 date, with or without a time and an offset. Returns its day and its instant,
    /// which in a repeated hour is the later one.
    pub fn parse(&self, text: &str) -> Option<(Wall, Instant)> {
        let pieces = Pieces::parse(text.trim()).ok().filter(|pieces| pieces.time_zone_annotation().is_none())?;
        let wall = wall(pieces.date().to_datetime(pieces.time().unwrap_or_default()));
        let instant =
            pieces.to_numeric_offset().map_or_else(|| self.shown(wall).later(), |offset| wall - micros(offset));
        Some((wall.div_euclid(DAY) * DAY, instant))
    }

    /// `instant` in ISO 8601, with this zone's offset.
    pub fn format(&self, instant: Instant) -> String {
        let timestamp = timestamp(instant);
        timestamp.display_with_offset(self.0.to_offset(timestamp)).to_string()
    }
}

/// A century.
const LONGEST_DURATION: i64 = 36_600 * DAY;

/// The time by the system's clock.
pub fn now() -> Instant {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_micros() as Instant)
}

/// Reads a length of time such as `90s` or `2d`, in microseconds.
pub fn duration(text: &str) -> Result<i64, Error> {
    let (count, unit) = text.split_at(text.find(|character: char| !character.is_ascii_digit()).unwrap_or(0));
    let length = count.parse::<i64>().ok().zip(unit_length(unit)).and_then(|(count, unit)| count.checked_mul(unit));
    length.filter(|&length| length <= LONGEST_DURATION).ok_or_else(|| {
        let fix = "write a whole number and s, m, h, d or w, such as \"2d\", of a century at most";
        Error::new(format!("{} is not a length of time", quote(text)), fix)
    })
}

/// The microseconds in `s`, `m`, `h`, `d` or `w`.
pub fn unit_length(unit: &str) -> Option<i64> {
    let units = [("s", SECOND), ("m", MINUTE), ("h", HOUR), ("d", DAY), ("w", 7 * DAY)];
    units.into_iter().find_map(|(name, length)| (name == unit).then_some(length))
}
