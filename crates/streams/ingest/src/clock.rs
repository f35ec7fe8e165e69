//! One file's times, under one order of day and month, in the task's zone.

use foldhash::HashMap;
use veilsum_common::Error;
use veilsum_common::time::{DAY, Instant, Shown, Wall};
use veilsum_tabular::Sheet;
use veilsum_tabular::date::{self, DateOrder, Day, Fault, Moment, UNCLEAR_SHORT_YEARS};
use veilsum_task::{Layout, RepeatedHour, Task};

use crate::slots::Slot;

/// Spellings remembered at once. Streams mostly share their times, so few are parsed twice.
const CACHED_TIMES: usize = 1 << 18;

const FORMAT_FIX: &str = "give time_format under [columns] in the task (for init, --time-format)";

/// The moment of a reading, which is just before its time if that marks an end.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Time {
    Once(Instant),
    /// In the repeated hour, which the task resolves by the order of the rows.
    Twice(Instant, Instant),
}

/// What a file's times say of their zone, and of what they mark.
#[derive(Default)]
pub(crate) struct Signs {
    /// Whether any time has an offset, be it that of UTC.
    pub(crate) has_offset: bool,
    /// The first time that has another, with its place in the file.
    pub(crate) first_local: Option<(String, String)>,
    /// The place of the first 24:00.
    pub(crate) end_of_day: Option<String>,
}

pub(crate) struct Clock<'a> {
    pub(crate) signs: Signs,
    task: &'a Task,
    /// The order, with the line that showed it unless the task gave it.
    order: Option<(DateOrder, Option<u64>)>,
    has_searched: bool,
    assumed_order: bool,
    assumed_year_last: bool,
    /// The column of times of day, if they are apart from the dates.
    pub(crate) time_of_day: Option<usize>,
    spelling: Vec<u8>,
    cache: HashMap<Vec<u8>, Time>,
}

impl<'a> Clock<'a> {
    pub(crate) fn new(task: &'a Task) -> Self {
        let order = task.columns().time_format.as_deref().and_then(|format| {
            let format = format.replace("%-", "%");
            [("%d", DateOrder::DayFirst), ("%m", DateOrder::MonthFirst)]
                .into_iter()
                .find(|(start, _)| format.starts_with(start))
        });
        Clock {
            signs: Signs::default(),
            task,
            order: order.map(|(_, order)| (order, None)),
            has_searched: false,
            assumed_order: false,
            assumed_year_last: false,
            time_of_day: None,
            spelling: Vec::new(),
            cache: HashMap::default(),
        }
    }

    fn is_wide(&self) -> bool {
        self.task.columns().layout == Layout::Wide
    }

    pub(crate) fn moment(&self, text: &str) -> Result<Moment, Fault> {
        let by_format = self.task.columns().time_format.as_deref().and_then(|format| date::parse_with(format, text));
        by_format.map_or_else(|| date::parse(text, if self.is_wide() { 100 } else { UNCLEAR_SHORT_YEARS }), Ok)
    }

    /// Reads the time in `column` of the current row; in the wide layout, that row is the header.
    #[inline]
    pub(crate) fn read(&mut self, sheet: &Sheet, column: usize) -> Result<Time, Error> {
        let mut spelling = sheet.bytes(column);
        if let Some(time_of_day) = self.time_of_day {
            self.spelling.clear();
            self.spelling.extend(spelling.iter().chain(b" ").chain(sheet.bytes(time_of_day)));
            spelling = &self.spelling;
        }
        if let Some(&time) = self.cache.get(spelling) {
            return Ok(time);
        }
        let (spelling, time) = (spelling.to_vec(), self.read_new(sheet, column)?);
        if self.cache.len() == CACHED_TIMES {
            self.cache.clear();
        }
        self.cache.insert(spelling, time);
        Ok(time)
    }

    fn text(&self, sheet: &Sheet, column: usize) -> Result<String, Error> {
        let Some(time_of_day) = self.time_of_day else { return sheet.text(column) };
        match sheet.text(time_of_day)? {
            time if time.is_empty() => {
                Err(sheet
                    .at(time_of_day, Error::new("the time of day is empty", "give the row its time, or remove it")))
            }
            time => {
                // A frame has its dates as midnights.
                let date = sheet.text(column)?;
                Ok(format!("{} {time}", date.trim_end_matches("T00:00:00").trim_end_matches(" 00:00:00")))
            }
        }
    }

    fn read_new(&mut self, sheet: &Sheet, column: usize) -> Result<Time, Error> {
        let (text, day, moment) = self.read_moment(sheet, column)?;
        if moment.time == Some(DAY) {
            self.see_end_of_day(sheet, self.time_of_day.unwrap_or(column))?;
        }
        self.place(day, &moment).map_err(|fault| sheet.at(column, refusal(&sheet.quote(&text), fault)))
    }

    /// Reads the date of a row of slots.
    pub(crate) fn read_day(&mut self, sheet: &Sheet, column: usize) -> Result<Wall, Error> {
        let (text, day, moment) = self.read_moment(sheet, column)?;
        if moment.time.is_some_and(|time| time != 0) {
            let cause = format!("{} has a time of day, but a row of slots is for a whole day", sheet.quote(&text));
            return Err(sheet.at(column, Error::new(cause, "keep only the date, or use the long layout")));
        }
        Ok(day)
    }

    fn read_moment(&mut self, sheet: &Sheet, column: usize) -> Result<(String, Wall, Moment), Error> {
        let text = self.text(sheet, column)?;
        // `time_format` is for times that someone has spelled.
        let is_typed = !self.is_wide() && self.time_of_day.is_none() && sheet.is_temporal(column);
        let moment = if is_typed { date::parse(&text, UNCLEAR_SHORT_YEARS) } else { self.moment(&text) };
        if self.order.is_none() && matches!(moment, Ok(Moment { day: Day::Either { .. }, .. })) {
            self.search(sheet, column)?;
        }
        if let Ok(Moment { offset: Some(offset), .. }) = moment {
            self.signs.has_offset = true;
            if offset != 0 && self.signs.first_local.is_none() {
                self.signs.first_local = Some((text.clone(), sheet.place(column)));
            }
        }
        let read = moment
            .map_err(|fault| self.describe(fault, &text))
            .and_then(|moment| Ok((self.day(moment.day, sheet)?, moment)));
        let digits = text.split(' ').take(1).flat_map(|date| date.split(['/', '.'])).map(str::len);
        self.assumed_year_last |=
            digits.eq([2, 2, 2]) && !matches!(self.order, Some((DateOrder::MonthFirst, _) | (_, None)));
        let (day, moment) = read.map_err(|fault| sheet.at(column, refusal(&sheet.quote(&text), fault)))?;
        Ok((text, day, moment))
    }

    /// Only times that mark ends have a use for 24:00, so the task must say what they mark.
    pub(crate) fn see_end_of_day(&mut self, sheet: &Sheet, column: usize) -> Result<(), Error> {
        if self.task.columns().time_marks.is_none() {
            let fix = "set time_marks = \"end\" under [columns] in the task, or \"start\" if that midnight starts an interval";
            return Err(
                sheet.at(column, Error::new("a day ends with 24:00, so the times may mark the ends of intervals", fix))
            );
        }
        self.signs.end_of_day.get_or_insert_with(|| sheet.place(column));
        Ok(())
    }

    /// Whether a reading's time marks an end, and is a midnight.
    pub(crate) fn ends_a_day(&self, moment: Instant) -> bool {
        self.task.columns().lead() > 0 && (self.task.calendar().zone().wall(moment) + 1).rem_euclid(DAY) == 0
    }

    fn describe(&self, fault: Fault, text: &str) -> (String, String) {
        let is_serial = text.parse::<f64>().is_ok_and(|days| (10_000.0..100_000.0).contains(&days));
        let (fault, fix) = match fault {
            _ if text.is_empty() => {
                ("is empty where a time is needed", "give the row its time, or remove it".to_owned())
            }
            _ if is_serial => {
                ("looks like a spreadsheet's day number", "format the column as dates, and export again".to_owned())
            }
            _ if self.task.columns().time_format.is_some() => {
                ("does not match time_format", "correct the one or the other".to_owned())
            }
            Fault::Unknown => ("is not a date or time", format!("write it like 2024-03-31 14:30, or {FORMAT_FIX}")),
            Fault::Impossible => ("is not a valid date or time", format!("correct it, or {FORMAT_FIX}")),
            Fault::Interval => (
                "looks like an interval",
                "keep only its start; if it is a time and an offset, set time_format = \"%F %R%:z\"".to_owned(),
            ),
            Fault::UnclearYear => ("does not show which year it is in", format!("{FORMAT_FIX}, such as \"%d-%m-%y\"")),
        };
        (fault.to_owned(), fix)
    }

    fn day(&mut self, day: Day, sheet: &Sheet) -> Result<Wall, (String, String)> {
        match (day, self.order) {
            (Day::Plain(day), _) => Ok(day),
            (_, None) if self.task.columns().time_format.is_some() => Err(self.describe(Fault::Unknown, "-")),
            (Day::Shows(shown, _), Some((order, source))) if shown != order => {
                let source = source.map_or("time_format".to_owned(), |line| format!("{} {line}", sheet.unit()));
                let first = |order: DateOrder| if order == DateOrder::DayFirst { "day" } else { "month" };
                let fault = format!("has the {} first, but {source} has the {} first", first(shown), first(order));
                Err((fault, "use one order of day and month in the whole file".to_owned()))
            }
            (Day::Shows(order, day), _) => {
                self.order.get_or_insert((order, Some(sheet.line())));
                Ok(day)
            }
            (Day::Either { day_first, .. }, Some((DateOrder::DayFirst, _))) => Ok(day_first),
            (Day::Either { month_first, .. }, Some((DateOrder::MonthFirst, _))) => Ok(month_first),
            (Day::Either { day_first, is_dotted: true, .. }, None) => {
                self.assumed_order = true;
                Ok(day_first)
            }
            (Day::Either { .. }, None) => Err((
                "may have the day or the month first, and no other date in the file shows which".to_owned(),
                format!("{FORMAT_FIX}: \"%d/%m/%Y\" for the day first, or \"%m/%d/%Y\" for the month"),
            )),
        }
    }

    /// When clocks show `wall`, less the lead. An interval that ends as they change may have its end in either offset.
    fn shown(&self, wall: Wall) -> Shown {
        let (zone, lead) = (self.task.calendar().zone(), self.task.columns().lead());
        let before = zone.shown(wall - lead);
        match (before, if lead == 0 { before } else { zone.shown(wall) }) {
            (Shown::Once(earlier), Shown::Twice(_, later)) => Shown::Twice(earlier, later - lead),
            (Shown::Never(_), Shown::Once(instant)) => Shown::Once(instant - lead),
            _ => before,
        }
    }

    /// Whether `day` has no such slot, as clocks change.
    pub(crate) fn lacks(&self, day: Wall, slot: Slot) -> bool {
        let (zone, lead) = (self.task.calendar().zone(), self.task.columns().lead());
        match slot {
            Slot::Shown(time) => matches!(zone.shown(day + time - lead), Shown::Never(_)),
            Slot::Elapsed(time) => zone.shown(day).earlier() + time - lead >= zone.shown(day + DAY).earlier(),
        }
    }

    pub(crate) fn place_slot(&self, day: Wall, slot: Slot) -> Result<Time, Error> {
        let (zone, lead) = (self.task.calendar().zone(), self.task.columns().lead());
        match slot {
            _ if self.lacks(day, slot) => Err(Error::new(
                format!("the day has no such slot in {}", zone.name()),
                "check the task's timezone: the file may be in UTC, or in a zone without summer time",
            )),
            Slot::Elapsed(time) => Ok(Time::Once(zone.shown(day).earlier() + time - lead)),
            Slot::Shown(time) => {
                let moment = Moment { day: Day::Plain(day), time: Some(time), offset: None, zone: None };
                self.place(day, &moment).map_err(|fault| refusal("the slot", fault))
            }
        }
    }

    fn place(&self, day: Wall, moment: &Moment) -> Result<Time, (String, String)> {
        let (calendar, lead) = (self.task.calendar(), self.task.columns().lead());
        let (wall, zone) = (day + moment.time.unwrap_or(0), calendar.zone());
        let in_one_round = |one: Instant, other: Instant| calendar.round_of(one) == calendar.round_of(other);
        let shown = moment.offset.map_or_else(|| self.shown(wall), |offset| Shown::Once(wall - offset - lead));
        if let Some(name) = &moment.zone {
            let is_so_called = |instant: Instant, late: i64| {
                zone.wall(instant + late) + lead - late == wall && zone.is_called(name, instant + late)
            };
            let found = [shown.earlier(), shown.later()]
                .into_iter()
                .find(|&instant| is_so_called(instant, 0) || is_so_called(instant, lead));
            let fault = format!("is in {}, which {} does not have at that time", name.to_uppercase(), zone.name());
            let fix = "set the task's timezone (for init, --timezone) to a zone that has it, or write times with their offsets";
            return found.map(Time::Once).ok_or_else(|| (fault, fix.to_owned()));
        }
        match (shown, self.task.columns().repeated_hour) {
            (Shown::Once(instant), _) => Ok(Time::Once(instant)),
            _ if moment.time.is_none() => Ok(Time::Once(shown.earlier())),
            (Shown::Twice(earlier, later), RepeatedHour::FileOrder) => Ok(Time::Twice(earlier, later)),
            (Shown::Twice(earlier, later), _) if in_one_round(earlier, later) => Ok(Time::Once(earlier)),
            (Shown::Twice(..), _) => Err((
                format!("comes twice in {}, as clocks go back", zone.name()),
                "write times with their offsets, or set repeated_hour = \"file_order\" under [columns] in the task \
                 (for init, --repeated-hour file_order)"
                    .to_owned(),
            )),
            (Shown::Never(late), _) if in_one_round(late, late - (zone.wall(late) + lead - wall)) => {
                Ok(Time::Once(late))
            }
            (Shown::Never(_), _) => Err((
                format!("does not exist in {}, as clocks go forward", zone.name()),
                "check the task's timezone: the file may be in UTC, or in a zone without summer time".to_owned(),
            )),
        }
    }

    /// Looks through all of the file's times, once, for a date that shows the order.
    fn search(&mut self, sheet: &Sheet, column: usize) -> Result<(), Error> {
        if std::mem::replace(&mut self.has_searched, true) {
            return Ok(());
        }
        let shown = |text: &str, line: u64| match self.moment(text) {
            Ok(Moment { day: Day::Shows(order, _), .. }) => Some((order, Some(line))),
            _ => None,
        };
        let mut found = None;
        if self.is_wide() {
            found = sheet.header().iter().find_map(|header| shown(header, sheet.line()));
        } else {
            let mut rows = sheet.rewound()?;
            while found.is_none() && rows.advance()? {
                found = shown(&rows.text(column)?, rows.line());
            }
        }
        self.order = found;
        Ok(())
    }

    pub(crate) fn note(&self, sheet: &Sheet) -> Option<String> {
        let note = || format!("{}: read dates as day, month, year; if they are not, set time_format", sheet.name());
        (self.assumed_order || self.assumed_year_last).then(note)
    }
}

fn refusal(what: &str, (fault, fix): (String, String)) -> Error {
    Error::new(format!("{what} {fault}"), fix)
}
