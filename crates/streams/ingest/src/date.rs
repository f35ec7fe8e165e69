//! The spellings of one date and time.

use jiff::civil::Date;
use jiff::fmt::strtime::BrokenDownTime;
use veilsum_common::time::{self, DAY, HOUR, MINUTE, SECOND, Wall, YEARS};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// A day, as far as its spelling settles it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Day {
    /// Its spelling has no order to decide, or reads the same in both.
    Plain(Wall),
    /// Only this order gives a day of the calendar.
    Shows(DateOrder, Wall),
    Either {
        day_first: Wall,
        month_first: Wall,
        is_dotted: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Moment {
    pub(crate) day: Day,
    /// From midnight, if a time of day was written.
    pub(crate) time: Option<i64>,
    /// Ahead of UTC.
    pub(crate) offset: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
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
pub(crate) fn parse_with(format: &str, text: &str) -> Option<Moment> {
    let parsed = BrokenDownTime::parse(format, text).ok()?;
    if let Some(timestamp) = parsed.timestamp() {
        return from_unix(timestamp.as_microsecond()).ok();
    }
    let first_of_month =
        || Date::new(parsed.year()?, parsed.month().unwrap_or(1), 1).ok().filter(|_| parsed.day().is_none());
    let date = parsed.to_date().ok().or_else(first_of_month)?;
    let day = midnight(date.year().into(), date.month().into(), date.day().into())?;
    let time = match parsed.hour() {
        Some(_) => Some(time::wall(date.to_datetime(parsed.to_time().ok()?)) - day),
        None => None,
    };
    Some(Moment {
        day: Day::Plain(day),
        time,
        offset: parsed.offset().map(|offset| i64::from(offset.seconds()) * SECOND),
    })
}

/// Reads any of the usual spellings. A two-digit year is 20YY if it is below `short_years_below`.
pub(crate) fn parse(text: &str, short_years_below: i64) -> Result<Moment, Fault> {
    let lower = text.to_lowercase().replace(['\u{a0}', '\u{202f}'], " ");
    let mut cursor = Cursor(&lower);
    if let Some((number, digits @ (9 | 10 | 12 | 13 | 14))) = cursor.number().filter(|_| cursor.0.is_empty()) {
        return from_digits(number, digits);
    }
    if let Some(seconds) =
        lower.split_once('.').filter(|(whole, _)| (9..=10).contains(&whole.len())).and_then(|(whole, fraction)| {
            fraction.bytes().all(|byte| byte.is_ascii_digit()).then(|| whole.parse::<u32>().ok()).flatten()
        })
    {
        return from_unix(i64::from(seconds) * SECOND);
    }
    cursor = Cursor(&lower);
    if cursor.name(&WEEKDAYS).is_some() {
        cursor.skip(" ,.");
    }
    let day = cursor.day(short_years_below)?;
    let may_be_interval =
        !cursor.skip(" ,t_").contains('t') && cursor.0.split('-').map(|end| end.matches(':').count()).eq([1, 1]);
    let time = if cursor.0.is_empty() { None } else { Some(cursor.time_of_day().ok_or(Fault::Impossible)?) };
    let offset = if cursor.0.is_empty() { None } else { Some(cursor.offset().ok_or(Fault::Impossible)?) };
    if may_be_interval && offset.zip(time).is_some_and(|(offset, time)| -offset > time) {
        return Err(Fault::Interval);
    }
    if cursor.0.is_empty() { Ok(Moment { day, time, offset }) } else { Err(Fault::Impossible) }
}

/// Unix seconds or milliseconds, or a date and time run together.
fn from_digits(number: i64, digits: usize) -> Result<Moment, Fault> {
    let run_together = |number: i64| {
        let (date, time) = (number / 1_000_000, number % 1_000_000);
        let day = Day::Plain(midnight(date / 10_000, date / 100 % 100, date % 100)?);
        Some(Moment { day, time: Some(clock(time / 10_000, time / 100 % 100, time % 100)?), offset: None })
    };
    match digits {
        10 if (19..=20).contains(&(number / 100_000_000)) && run_together(number * 10_000).is_some() => {
            Err(Fault::UnclearYear)
        }
        9 | 10 => from_unix(number * SECOND),
        13 => from_unix(number * 1000),
        12 => run_together(number * 100).ok_or(Fault::Unknown),
        _ => run_together(number).ok_or(Fault::Unknown),
    }
}

fn from_unix(micros: i64) -> Result<Moment, Fault> {
    if !YEARS.contains(&time::civil(micros).year().into()) {
        return Err(Fault::Unknown);
    }
    Ok(Moment { day: Day::Plain(micros - micros.rem_euclid(DAY)), time: Some(micros.rem_euclid(DAY)), offset: Some(0) })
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

    /// The position of the name that the next word is, or is the first three or more letters of.
    fn name(&mut self, names: &[&str]) -> Option<usize> {
        let mut ahead = Cursor(self.0);
        let word = ahead.take_while(char::is_alphabetic);
        let position = names.iter().position(|name| word.len() >= 3 && name.starts_with(word))?;
        *self = ahead;
        Some(position)
    }

    fn part(&mut self) -> Result<Part, Fault> {
        if let Some(month) = self.name(&MONTHS) {
            return Ok(Part::Month(month as i64 + 1));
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
        let (mut hour, mut minute, mut second) = match self.number()? {
            (hour, 1 | 2) => (hour, 0, 0),
            (time, 4) => (time / 100, time % 100, 0),
            (time, 6) => (time / 10_000, time / 100 % 100, time % 100),
            _ => return None,
        };
        let mut micros = 0;
        if self.eat(&[":"]) {
            minute = self.two_digits()?;
            if self.eat(&[":"]) {
                second = self.two_digits()?;
                if self.eat(&[".", ","]) {
                    micros =
                        format!("{:0<6.6}", self.take_while(|character| character.is_ascii_digit())).parse().ok()?;
                }
            }
        }
        self.skip(" ");
        for (spellings, noon) in [(["am", "a.m."], 0), (["pm", "p.m."], 12)] {
            if self.eat(&spellings) {
                hour = (1..=12).contains(&hour).then_some(hour % 12 + noon)?;
            }
        }
        self.skip(" ");
        Some(clock(hour, minute, second)? + micros)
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
