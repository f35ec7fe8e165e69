//! The spellings of one date and time.
//!
//! jiff reads ISO 8601, patterns, names and times of day. What it would have to guess is here: the order of day and month,
//! short years, and digits that are run together.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use veilsum_common::time::{self, DAY, HOUR, MINUTE, SECOND, Wall, YEARS};

/// In rows, POSIX reads two-digit years from here on as 19YY; as others disagree, they are refused.
pub const UNCLEAR_SHORT_YEARS: i64 = 69;

/// Which comes first, in a date that ends with its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// As in `31/12/2024`.
    DayFirst,
    /// As in `12/31/2024`.
    MonthFirst,
}

/// A day, as far as its spelling settles it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Day {
    /// Its spelling has no order to decide, or reads the same in both.
    Plain(Wall),
    /// Only this order gives a day of the calendar.
    Shows(DateOrder, Wall),
    /// Each order gives another day.
    Either {
        /// The day, if the day comes first.
        day_first: Wall,
        /// The day, if the month comes first.
        month_first: Wall,
        /// Whether it has dots, which hardly anyone writes with the month first.
        is_dotted: bool,
    },
}

/// A date, and whatever was written after it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Moment {
    /// The date.
    pub day: Day,
    /// From midnight, if a time of day was written.
    pub time: Option<i64>,
    /// Ahead of UTC.
    pub offset: Option<i64>,
    /// In place of that, an abbreviation such as `cet`.
    pub zone: Option<String>,
}

/// Why a text is no [`Moment`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It does not look like a time at all.
    Unknown,
    /// It looks like a date, but the calendar or the clock has no such thing.
    Impossible,
    /// It looks like a date whose year cannot be told.
    UnclearYear,
    /// It ends like `10:00-11:00`, which is an interval more often than a time and its offset.
    Interval,
}

/// Reads `text` with a `strptime` pattern.
pub fn parse_with(format: &str, text: &str) -> Option<Moment> {
    let parsed = BrokenDownTime::parse(format, text).ok()?;
    if let Some(timestamp) = parsed.timestamp() {
        return from_unix(timestamp.as_microsecond()).ok();
    }
    let first_of_month =
        || Date::new(parsed.year()?, parsed.month().unwrap_or(1), 1).ok().filter(|_| parsed.day().is_none());
    let date = parsed.to_date().ok().or_else(first_of_month)?;
    let time = if parsed.hour().is_some() { Some(parsed.to_time().ok()?) } else { None };
    moment(date, time, parsed.offset())
}

fn moment(date: Date, time: Option<Time>, offset: Option<jiff::tz::Offset>) -> Option<Moment> {
    let day = Day::Plain(midnight(date.year().into(), date.month().into(), date.day().into())?);
    let offset = offset.map(|offset| i64::from(offset.seconds()) * SECOND);
    Some(Moment { day, time: time.map(since_midnight), offset, zone: None })
}

fn since_midnight(time: Time) -> i64 {
    time.duration_since(Time::midnight()).as_micros() as i64
}

/// A time without seconds is left out, as what follows it may be the end of an interval.
fn parse_iso(text: &str) -> Option<Moment> {
    let is_whole =
        matches!(text.as_bytes(), [_, _, _, _, b'-', rest @ ..] if rest.len() == 5 || rest.get(11) == Some(&b':'));
    let pieces = Pieces::parse(Some(text).filter(|_| is_whole)?).ok()?;
    let offset = pieces.to_numeric_offset();
    moment(pieces.date(), pieces.time(), offset).filter(|_| offset.is_some() || pieces.time_zone_annotation().is_none())
}

/// Reads a time such as `00:30` or `2 pm`, from midnight.
pub fn parse_time_of_day(text: &str) -> Option<i64> {
    let lower = text.trim().to_lowercase();
    let mut cursor = Cursor(&lower);
    cursor.time_of_day().filter(|_| cursor.0.is_empty() && lower.contains([':', 'm']))
}

/// Reads any of the usual spellings. A two-digit year is 20YY if it is below `short_years_below`.
pub fn parse(text: &str, short_years_below: i64) -> Result<Moment, Fault> {
    if let Some(moment) = parse_iso(text) {
        return Ok(moment);
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if whole.len() >= 9 && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return from_digits(whole.parse().map_err(|_| Fault::Unknown)?, whole.len());
    }
    let lower = text.to_lowercase().replace(['\u{a0}', '\u{202f}'], " ");
    let mut cursor = Cursor(&lower);
    if cursor.name("%a").is_some() {
        cursor.skip(" ,.");
    }
    let day = cursor.day(short_years_below)?;
    let may_be_interval =
        !cursor.skip(" ,t_").contains('t') && cursor.0.split('-').map(|end| end.matches(':').count()).eq([1, 1]);
    let time = if cursor.0.is_empty() { None } else { Some(cursor.time_of_day().ok_or(Fault::Impossible)?) };
    let is_named = (3..=5).contains(&cursor.0.len()) && cursor.0.bytes().all(|byte| byte.is_ascii_lowercase());
    if is_named && !["utc", "gmt"].contains(&cursor.0) {
        return Ok(Moment { day, time, offset: None, zone: Some(cursor.0.to_owned()) });
    }
    let offset = if cursor.0.is_empty() { None } else { Some(cursor.offset().ok_or(Fault::Impossible)?) };
    if may_be_interval && offset.zip(time).is_some_and(|(offset, time)| -offset > time) {
        return Err(Fault::Interval);
    }
    if cursor.0.is_empty() { Ok(Moment { day, time, offset, zone: None }) } else { Err(Fault::Impossible) }
}

/// Unix time in seconds down to nanoseconds, or a date and time run together.
fn from_digits(number: i64, digits: usize) -> Result<Moment, Fault> {
    let run_together = |number: i64| {
        let (date, time) = (number / 1_000_000, number % 1_000_000);
        let day = Day::Plain(midnight(date / 10_000, date / 100 % 100, date % 100)?);
        Some(Moment { day, time: Some(clock(time / 10_000, time / 100 % 100, time % 100)?), offset: None, zone: None })
    };
    match digits {
        10 if (19..=20).contains(&(number / 100_000_000)) && run_together(number * 10_000).is_some() => {
            Err(Fault::UnclearYear)
        }
        9 | 10 => from_unix(number * SECOND),
        13 => from_unix(number * 1000),
        16 => from_unix(number),
        19 => from_unix(number / 1000),
        12 => run_together(number * 100).ok_or(Fault::Unknown),
        14 => run_together(number).ok_or(Fault::Unknown),
        _ => Err(Fault::Unknown),
    }
}

fn from_unix(micros: i64) -> Result<Moment, Fault> {
    if !YEARS.contains(&time::civil(micros).year().into()) {
        return Err(Fault::Unknown);
    }
    Ok(Moment {
        day: Day::Plain(micros - micros.rem_euclid(DAY)),
        time: Some(micros.rem_euclid(DAY)),
        offset: Some(0),
        zone: None,
    })
}

fn midnight(year: i64, month: i64, day: i64) -> Option<Wall> {
    let date =
        Date::new(YEARS.contains(&year).then_some(year as i16)?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    Some(time::wall(date.into()))
}

/// 24:00 is the midnight that ends the day.
fn clock(hour: i64, minute: i64, second: i64) -> Option<i64> {
    let is_valid = (hour < 24 && minute < 60 && second < 60) || (hour, minute, second) == (24, 0, 0);
    is_valid.then(|| hour * HOUR + minute * MINUTE + second * SECOND)
}

/// One of the three parts of a date.
#[derive(Clone, Copy)]
enum Part {
    /// A number, with how many digits it has.
    Number(i64, usize),
    Month(i64),
}

struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|character| !wanted(character)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    fn skip(&mut self, characters: &str) -> &'a str {
        self.take_while(|character| characters.contains(character))
    }

    fn eat(&mut self, options: &[&str]) -> bool {
        options.iter().find_map(|option| self.0.strip_prefix(option)).map(|rest| self.0 = rest).is_some()
    }

    fn number(&mut self) -> Option<(i64, usize)> {
        let digits = self.take_while(|character| character.is_ascii_digit());
        Some((digits.parse().ok()?, digits.len()))
    }

    /// Reads a word that is the name of a month or a weekday, or the first three or more letters of one. `format` is that of
    /// the short name.
    fn name(&mut self, format: &str) -> Option<BrokenDownTime> {
        let mut ahead = Cursor(self.0);
        let word = ahead.take_while(char::is_alphabetic);
        let parsed = BrokenDownTime::parse(format, word.get(..3)?).ok()?;
        parsed.to_string(format.to_uppercase()).ok().filter(|name| name.to_lowercase().starts_with(word))?;
        *self = ahead;
        Some(parsed)
    }

    fn part(&mut self) -> Result<Part, Fault> {
        if let Some(month) = self.name("%b").and_then(|parsed| parsed.month()) {
            return Ok(Part::Month(month.into()));
        }
        let (number, digits) = self.number().ok_or(Fault::Unknown)?;
        self.eat(&["st", "nd", "rd", "th"]);
        Ok(Part::Number(number, digits))
    }

    fn day(&mut self, short_years_below: i64) -> Result<Day, Fault> {
        use Part::{Month, Number};
        const SEPARATORS: &str = "/-., ";
        let plain =
            |year: i64, month: i64, day: i64| midnight(year, month, day).map(Day::Plain).ok_or(Fault::Impossible);
        let first = self.part()?;
        if let Number(date, 8) = first {
            return plain(date / 10_000, date / 100 % 100, date % 100).map_err(|_| Fault::Unknown);
        }
        let separator = self.skip(SEPARATORS);
        let second = self.part()?;
        match (first, second) {
            (Number(year, 4), Number(month, 2)) if self.0.is_empty() && "-/".contains(separator) => {
                return plain(year, month, 1);
            }
            (Month(month), Number(year, 4)) if self.0.is_empty() => return plain(year, month, 1),
            _ => self.skip(SEPARATORS),
        };
        let full_year = |year: i64, digits: usize| match digits {
            4 => Ok(year),
            2 if year < short_years_below => Ok(2000 + year),
            2 => Err(Fault::UnclearYear),
            _ => Err(Fault::Unknown),
        };
        match (first, second, self.part()?) {
            (Number(year, 4), Number(month, 1 | 2) | Month(month), Number(day, 1 | 2)) => plain(year, month, day),
            (Number(day, 1 | 2), Month(month), Number(year, digits))
            | (Month(month), Number(day, 1 | 2), Number(year, digits)) => plain(full_year(year, digits)?, month, day),
            // Those who write dashes often put the year first.
            (Number(_, 2), Number(_, 2), Number(_, 2)) if separator == "-" => Err(Fault::UnclearYear),
            (Number(one, 1 | 2), Number(other, 1 | 2), Number(year, digits)) => {
                let year = full_year(year, digits)?;
                match (midnight(year, other, one), midnight(year, one, other)) {
                    (Some(day), Some(_)) if one == other => Ok(Day::Plain(day)),
                    (Some(day_first), Some(month_first)) => {
                        Ok(Day::Either { day_first, month_first, is_dotted: separator.starts_with('.') })
                    }
                    (Some(day), None) => Ok(Day::Shows(DateOrder::DayFirst, day)),
                    (None, Some(day)) => Ok(Day::Shows(DateOrder::MonthFirst, day)),
                    (None, None) => Err(Fault::Impossible),
                }
            }
            _ => Err(Fault::Unknown),
        }
    }

    fn time_of_day(&mut self) -> Option<i64> {
        let mut text =
            self.take_while(|character| character.is_ascii_digit() || ":.,".contains(character)).replace(',', ".");
        text.truncate("00:00:00.000000".len());
        let rest = match (text.matches(':').count(), text.len()) {
            (0, 1 | 2) => "",
            (0, 4) => "%M",
            (0, 6) => "%M%S",
            (1, _) => ":%M",
            _ => ":%M:%S%.f",
        };
        self.skip(" ");
        let half = [["am", "a.m."], ["pm", "p.m."]].into_iter().find(|spellings| self.eat(spellings));
        self.skip(" ");
        let time = match (half, text.strip_prefix("24")) {
            (Some([half, _]), _) => Time::strptime(format!("%I{rest}%p"), text + half),
            (None, Some(zeros)) => {
                return Time::strptime(format!("%H{rest}"), format!("00{zeros}"))
                    .ok()
                    .filter(|&time| time == Time::midnight())
                    .map(|_| DAY);
            }
            (None, None) => Time::strptime(format!("%H{rest}"), text),
        };
        time.ok().map(since_midnight)
    }

    fn two_digits(&mut self) -> Option<i64> {
        self.number().and_then(|(number, digits)| (digits == 2).then_some(number))
    }

    fn offset(&mut self) -> Option<i64> {
        if self.eat(&["z", "utc", "gmt"]) && self.0.is_empty() {
            return Some(0);
        }
        let sign = if self.eat(&["-", "\u{2212}"]) { -1 } else { self.eat(&["+"]).then_some(1)? };
        let (hours, minutes) = match self.number()? {
            (hours, 1 | 2) if self.eat(&[":"]) => (hours, self.two_digits()?),
            (hours, 1 | 2) => (hours, 0),
            (both, 4) => (both / 100, both % 100),
            _ => return None,
        };
        Some(sign * clock(hours, minutes, 0).filter(|_| hours <= 18)?)
    }
}
