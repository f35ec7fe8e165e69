//! What a column's cells look like, and which type follows from that.

use std::ops::Range;

use veilsum_common::Error;
use veilsum_common::text::{fold, quote};
use veilsum_common::time::DAY;

use super::truth;
use crate::date::{self, DateOrder, Day, Fault, Moment, UNCLEAR_SHORT_YEARS};
use crate::{Evidence, Sheet, evidence_of, evidence_with_unit, is_missing};

/// The years 1954 to 2091, as spreadsheets count days.
const DAY_NUMBERS: Range<f64> = 20_000.0..70_000.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    Booleans,
    Numbers,
    TimesOfDay,
    Moments,
}

#[derive(Default)]
pub(super) struct Survey {
    pub(super) column: usize,
    is_headed_as_date: bool,
    /// Under such a header, `20240713` is a date.
    is_headed_as_time: bool,
    has_text: bool,
    /// Cells that are not empty or missing. The other counts are of these.
    filled: u64,
    truths: u64,
    /// Whether any cell is more than `no`, which may be Norway.
    has_plain_truth: bool,
    numbers: u64,
    /// Whether any number has a separator or a sign such as `%`, as no name or code has.
    has_quantity: bool,
    /// Whether any number would lose something as one, as `007` would.
    has_code: bool,
    times_of_day: u64,
    moments: u64,
    has_date: bool,
    /// The first cell that is no bare number, with its line.
    first_word: Option<(String, u64)>,
    /// The first order of day and month that a date shows, with its line.
    pub(super) order: Option<(DateOrder, u64)>,
}

impl Survey {
    pub(super) fn new((column, header): (usize, &String)) -> Survey {
        let header = fold(header);
        let words: Vec<&str> = header.split([' ', '_']).collect();
        let is_headed_as_date = matches!(words[..], ["day"] | [.., "date"]);
        let is_headed_as_time = is_headed_as_date || matches!(words[..], [.., "time" | "datetime" | "timestamp"]);
        Survey { column, is_headed_as_date, is_headed_as_time, ..Survey::default() }
    }

    pub(super) fn see(&mut self, sheet: &Sheet, text: &str) {
        self.has_text |= !text.is_empty();
        if is_missing(text.as_bytes()) {
            return;
        }
        self.filled += 1;
        let is_digits = text.bytes().all(|byte| byte.is_ascii_digit());
        let number = if is_digits { Some((Evidence::None, None)) } else { evidence_with_unit(text) };
        if !matches!(number, Some((_, None))) {
            self.first_word.get_or_insert_with(|| (text.to_owned(), sheet.line()));
        }
        if self.is_headed_as_date && is_day_number(text) {
            (self.moments, self.has_date) = (self.moments + 1, true);
            return;
        }
        if number.is_none() || (is_digits && self.is_headed_as_time && [8, 12, 14].contains(&text.len())) {
            match date::parse(text, UNCLEAR_SHORT_YEARS) {
                Err(Fault::Unknown) => {}
                moment => {
                    if let Ok(Moment { day: Day::Shows(order, _), .. }) = moment {
                        self.order.get_or_insert((order, sheet.line()));
                    }
                    // Codes such as 12-34-56 only look like dates, so it takes a valid one to make a column of them.
                    self.has_date |= moment.is_ok() || (moment == Err(Fault::UnclearYear) && self.is_headed_as_time);
                    self.moments += 1;
                    return;
                }
            }
        }
        if date::parse_time_of_day(text).is_some_and(|time| time < DAY) {
            self.times_of_day += 1;
        } else if let Some((evidence, unit)) = number {
            self.numbers += 1;
            self.has_quantity |=
                evidence != Evidence::None || unit.is_some_and(|unit| !unit.chars().all(char::is_alphabetic));
            self.has_code |= is_code(text);
        } else if truth(text).is_some() {
            self.truths += 1;
            self.has_plain_truth |= !text.eq_ignore_ascii_case("no");
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        !self.has_text
    }

    /// Dates and quantities need only a majority, so that a slip among them is pointed at and does not make them text.
    /// Whole numbers among words, as in `1`, `2`, `3+`, or with words, as in `2 bed`, are more often names.
    pub(super) fn kind(&self) -> Kind {
        let (all, most) = (|count: u64| count > 0 && count == self.filled, |count: u64| 2 * count > self.filled);
        if all(self.truths) && self.has_plain_truth {
            Kind::Booleans
        } else if most(self.moments) && self.has_date {
            Kind::Moments
        } else if all(self.times_of_day) {
            Kind::TimesOfDay
        } else if most(self.numbers) && !self.has_code && (self.has_quantity || self.first_word.is_none()) {
            Kind::Numbers
        } else {
            Kind::Text
        }
    }

    /// Says why a column of mostly numbers is text, unless they are plainly codes.
    pub(super) fn note(&self, sheet: &Sheet) -> Option<String> {
        let is_surprise = self.kind() == Kind::Text && 2 * self.numbers > self.filled && !self.has_code;
        let (word, line) = self.first_word.as_ref().filter(|_| is_surprise)?;
        let (header, unit) = (quote(&sheet.header()[self.column]), sheet.unit());
        Some(format!("{}: read the column {header} as text, since {unit} {line} has {}", sheet.name(), quote(word)))
    }
}

/// Whether it is digits with a leading zero, too many for an integer, or a telephone number.
fn is_code(text: &str) -> bool {
    let digits = text.strip_prefix('+').unwrap_or(text);
    digits.bytes().all(|byte| byte.is_ascii_digit())
        && (matches!(text.as_bytes(), [b'0', _, ..])
            || text.parse::<i64>().is_err()
            || (text != digits && digits.len() > 7))
}

/// Refuses a header that is a row like the others, since that row would be lost. Numbers that count up, as years or
/// hours do, are headers all the same.
pub(super) fn check_header(sheet: &Sheet, surveys: &[Survey]) -> Result<(), Error> {
    let over = |kind: Kind| {
        let columns = surveys.iter().filter(move |survey| survey.kind() == kind);
        columns.map(|survey| &sheet.header()[survey.column]).filter(|header| !is_missing(header.as_bytes()))
    };
    let integers: Vec<i32> = over(Kind::Numbers).map_while(|header| header.parse().ok()).collect();
    let are_labels = integers.len() == over(Kind::Numbers).count()
        && sheet.titles().iter().all(|(_, cells)| cells.iter().filter(|cell| !cell.is_empty()).count() < 2)
        && integers.is_sorted_by(|one, next| one < next)
        && (integers.len() > 2 || integers.iter().all(|integer| (1900..=2100).contains(integer)));
    let are_numbers = !are_labels && over(Kind::Numbers).all(|header| evidence_of(header).is_some());
    let value = over(Kind::Moments)
        .find(|header| date::parse(header, 100).is_ok())
        .or_else(|| over(Kind::TimesOfDay).find(|header| date::parse_time_of_day(header).is_some()))
        .or_else(|| over(Kind::Numbers).next().filter(|_| are_numbers));
    value.map_or(Ok(()), |value| {
        let cause = format!("{} is a value where a column's name should be", quote(value));
        Err(sheet.at_header(Error::new(cause, "begin the table with a row that names every column")))
    })
}

/// Refuses a second row of headers, or one of units, which would make columns of whole numbers text.
pub(super) fn check_first_row(sheet: &Sheet, surveys: &[Survey]) -> Result<(), Error> {
    let of_values = surveys.iter().filter(|survey| 2 * (survey.numbers + survey.moments) > survey.filled);
    let cells: Vec<&[u8]> = of_values.map(|survey| sheet.bytes(survey.column)).collect();
    let has_digit = cells.iter().any(|cell| cell.iter().any(u8::is_ascii_digit));
    if cells.len() < 2 || has_digit || cells.iter().all(|cell| is_missing(cell)) {
        return Ok(());
    }
    let problem =
        Error::new("the row has words where the others have values", "keep one row of headers, and no row of units");
    Err(problem.at(format_args!("{}, {} {}", sheet.name(), sheet.unit(), sheet.line())))
}

/// Whether it may be a date that a spreadsheet saved without its format.
pub(super) fn is_day_number(text: &str) -> bool {
    text.parse().is_ok_and(|days| DAY_NUMBERS.contains(&days))
}
