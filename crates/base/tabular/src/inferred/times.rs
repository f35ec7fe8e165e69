//! A file's dates and times, under one order of day and month.

use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_common::time::Wall;

use super::survey::{Survey, is_day_number};
use super::{CORRECT_IT, Values};
use crate::Sheet;
use crate::date::{self, DateOrder, Day, Fault, UNCLEAR_SHORT_YEARS};

const YEAR_FIRST: &str = "write dates with the whole year first, as in 2024-03-31";

/// What is wrong with a cell, and the fix.
type Flaw = (String, &'static str);

/// One column's cells.
#[derive(Default)]
pub(super) struct Moments {
    micros: Vec<Option<i64>>,
    has_time: bool,
    /// Whether its first cell has an offset, with that cell's line.
    first: Option<(bool, u64)>,
}

impl Moments {
    pub(super) fn finish(self) -> Values {
        match self.first {
            Some((true, _)) => Values::Instants(self.micros),
            _ if self.has_time => Values::WallTimes(self.micros),
            _ => Values::Dates(self.micros),
        }
    }
}

pub(super) struct Times {
    /// With the line that showed it.
    order: Option<(DateOrder, u64)>,
    has_assumed: bool,
}

impl Times {
    pub(super) fn new<'a>(mut columns: impl Iterator<Item = &'a Survey>) -> Times {
        Times { order: columns.find_map(|survey| survey.order), has_assumed: false }
    }

    pub(super) fn read(
        &mut self,
        sheet: &Sheet,
        column: usize,
        text: Option<&str>,
        into: &mut Moments,
    ) -> Result<(), Error> {
        let read = |text: &str| {
            let refuse = |(flaw, fix): Flaw| sheet.at(column, Error::new(format!("{} {flaw}", quote(text)), fix));
            self.micros(sheet, text, into).map_err(refuse)
        };
        let micros = text.map(read).transpose()?;
        into.micros.push(micros);
        Ok(())
    }

    fn micros(&mut self, sheet: &Sheet, text: &str, column: &mut Moments) -> Result<i64, Flaw> {
        let moment = date::parse(text, UNCLEAR_SHORT_YEARS).map_err(|fault| match fault {
            _ if is_day_number(text) => {
                ("looks like a spreadsheet's day number".to_owned(), "format the column as dates, and export again")
            }
            Fault::Unknown => ("is not a date or time, as most of its column is".to_owned(), CORRECT_IT),
            Fault::Impossible => ("is not a valid date or time".to_owned(), CORRECT_IT),
            Fault::UnclearYear => ("does not show which year it is in".to_owned(), YEAR_FIRST),
            Fault::Interval => ("looks like an interval".to_owned(), "give its start and its end a column each"),
        })?;
        if let Some(zone) = moment.zone {
            let flaw = format!("is in {}, and such names stand for several zones", zone.to_uppercase());
            return Err((flaw, "write an offset such as +01:00, or leave the name out for the task's zone"));
        }
        let (has_offset, line) = *column.first.get_or_insert((moment.offset.is_some(), sheet.line()));
        if has_offset != moment.offset.is_some() {
            let (here, there) = if has_offset { ("no", "one") } else { ("an", "none") };
            let flaw = format!("has {here} offset, but {} {line} has {there}", sheet.unit());
            return Err((flaw, "give all the column's times an offset, or none of them"));
        }
        column.has_time |= moment.time.is_some();
        let digits = text.split(' ').take(1).flat_map(|date| date.split(['/', '.'])).map(str::len);
        self.has_assumed |= digits.eq([2, 2, 2]) && !matches!(self.order, Some((DateOrder::MonthFirst, _)));
        Ok(self.midnight(moment.day, sheet)? + moment.time.unwrap_or(0) - moment.offset.unwrap_or(0))
    }

    fn midnight(&mut self, day: Day, sheet: &Sheet) -> Result<Wall, Flaw> {
        match (day, self.order) {
            (Day::Shows(shown, _), Some((order, line))) if shown != order => {
                let first = |order: DateOrder| if order == DateOrder::DayFirst { "day" } else { "month" };
                let flaw = format!(
                    "has the {} first, but {} {line} has the {} first",
                    first(shown),
                    sheet.unit(),
                    first(order)
                );
                Err((flaw, "use one order of day and month in the whole file"))
            }
            (Day::Plain(day) | Day::Shows(_, day), _)
            | (Day::Either { day_first: day, .. }, Some((DateOrder::DayFirst, _)))
            | (Day::Either { month_first: day, .. }, Some((DateOrder::MonthFirst, _))) => Ok(day),
            (Day::Either { day_first, is_dotted: true, .. }, None) => {
                self.has_assumed = true;
                Ok(day_first)
            }
            (Day::Either { .. }, None) => Err((
                "may have the day or the month first, and no other date in the file shows which".to_owned(),
                YEAR_FIRST,
            )),
        }
    }

    pub(super) fn note(&self, sheet: &Sheet) -> Option<String> {
        self.has_assumed
            .then(|| format!("{}: read dates as day, month, year; if they are not, {YEAR_FIRST}", sheet.name()))
    }
}
