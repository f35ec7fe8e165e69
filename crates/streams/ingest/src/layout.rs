//! Finding a task's columns in a readings file's header.

use veilsum_common::Error;
use veilsum_common::text::{printable, quote, quote_list};
use veilsum_common::time::{DAY, Instant};
use veilsum_tabular::date::Fault;
use veilsum_tabular::{Sheet, evidence_with_unit};
use veilsum_task::{Combine, Task};

use crate::attributes::{Absent, AttributeColumn, Fixed, Roster};
use crate::clock::{Clock, Time};
use crate::dataset::FileOutline;
use crate::row_log::Amount;
use crate::slots::{self, Slot};

/// Where a measure's value is in a row.
#[derive(Clone, Copy)]
pub(crate) enum Feed {
    Column(usize),
    /// It counts rows.
    Constant(Amount),
    /// An amendment has added it, and the file lacks it.
    Absent,
}

/// Where the values are.
pub(crate) enum Values {
    Long { time: usize, measures: Vec<Feed> },
    Wide(Vec<(usize, Instant)>),
    Slots { date: usize, slots: Vec<(usize, Slot)> },
}

impl Values {
    pub(crate) fn columns(&self) -> Vec<usize> {
        let column = |feed: &Feed| if let Feed::Column(column) = feed { Some(*column) } else { None };
        match self {
            Values::Long { time, measures } => measures.iter().filter_map(column).chain([*time]).collect(),
            Values::Wide(times) => times.iter().map(|&(column, _)| column).collect(),
            Values::Slots { date, slots } => slots.iter().map(|&(column, _)| column).chain([*date]).collect(),
        }
    }
}

/// The columns of the attributes and consent that the file of streams lacks, and those that this file lacks too.
pub(crate) fn attribute_columns<'a>(
    task: &'a Task,
    sheet: &Sheet,
    roster: Option<&Roster>,
) -> Result<(Vec<AttributeColumn<'a>>, Vec<Absent<'a>>), Error> {
    let elsewhere = roster
        .map_or("give the file that has it with --streams".to_owned(), |roster| format!("add it to {}", roster.name));
    let (mut columns, mut absent) = (Vec::new(), Vec::new());
    for (position, fixed) in
        Fixed::all(task).enumerate().filter(|(position, _)| roster.is_none_or(|roster| !roster.has[*position]))
    {
        sheet.find(fixed.header())?;
        match sheet.require(fixed.header(), &format!("`column` under {}, or {elsewhere}", fixed.section())) {
            Ok(column) => columns.push(AttributeColumn::new(fixed, position, column)),
            Err(problem) => absent.push(Absent { position, fixed, problem }),
        }
    }
    Ok((columns, absent))
}

/// The layout, and the columns that hold numbers.
pub(crate) fn long_columns(
    task: &Task,
    sheet: &Sheet,
    time: &str,
    time_of_day: Option<&str>,
    clock: &mut Clock<'_>,
    notes: &mut Vec<String>,
) -> Result<(Values, Vec<usize>), Error> {
    let find = |header: &str| sheet.require(header, "`time` under [columns] in the task");
    let time = find(time)?;
    clock.time_of_day = time_of_day.map(find).transpose()?;
    let key = |name: &str| format!("`column` under [measures.{}]", printable(name));
    let (mut measures, mut numeric) = (Vec::new(), Vec::new());
    for (_, measure) in task.declared_measures() {
        let is_added = task.as_of(0).measure_named(&measure.name).is_none();
        if measure.column.is_empty() && measure.combine == Combine::Count {
            measures.push(Feed::Constant(Amount::whole(10i64.pow(measure.decimals))));
        } else if is_added && sheet.find(&measure.column)?.is_none() {
            notes.push(format!(
                "{}: has no column {}, so it gives no values of that",
                sheet.name(),
                quote(&measure.column)
            ));
            measures.push(Feed::Absent);
        } else {
            let column = sheet.require(&measure.column, &key(&measure.name))?;
            measures.push(Feed::Column(column));
            numeric.extend((measure.combine != Combine::Count).then_some(column));
        }
    }
    let mut headers = [Some(time), clock.time_of_day].into_iter().flatten().map(|column| &sheet.header()[column]);
    let is_open =
        task.columns().time_marks.is_none() && task.declared_measures().any(|(_, measure)| measure.register.is_none());
    if let Some(header) = headers.find(|header| is_open && crate::infer::names_an_end(header)) {
        let cause = format!("the times are headed {}, so they may mark the ends of intervals", quote(header));
        let fix = "set time_marks = \"end\" under [columns] in the task, or \"start\" if they are starts";
        return Err(sheet.at_header(Error::new(cause, fix)));
    }

    let is_reading = |cells: &[String]| {
        let is_number = |&column: &usize| evidence_with_unit(&cells[column]).is_some();
        cells.len() == sheet.header().len() && clock.moment(&cells[time]).is_ok() && numeric.iter().any(is_number)
    };
    if let Some((line, _)) = sheet.titles().iter().find(|(_, cells)| is_reading(cells)) {
        let cause = format!("the header comes after line {line}, which looks like a reading");
        return Err(sheet.at_header(Error::new(cause, "move the header to the top")));
    }
    Ok((Values::Long { time, measures }, numeric))
}

/// The layout, and the columns that hold numbers. `named` are those that the task uses otherwise.
pub(crate) fn wide_columns(
    sheet: &Sheet,
    named: &[usize],
    clock: &mut Clock<'_>,
    outline: &mut FileOutline,
    notes: &mut Vec<String>,
) -> Result<(Values, Vec<usize>), Error> {
    let (mut times, mut unused) = (Vec::new(), Vec::new());
    for (column, header) in sheet.header().iter().enumerate().filter(|(column, _)| !named.contains(column)) {
        if clock.moment(header) == Err(Fault::Unknown) {
            unused.extend((!header.is_empty()).then_some(header));
            continue;
        }
        let time = match clock.read(sheet, column)? {
            Time::Twice(earlier, later) => {
                if outline.time_headers.contains_key(&earlier) {
                    later
                } else {
                    earlier
                }
            }
            Time::Once(time) => time,
        };
        outline.time_headers.insert(time, header.clone());
        times.push((column, time));
    }
    if times.is_empty() {
        sheet.check_header()?;
        let cause = format!("no header is a time, as the wide layout needs; they are {}", quote_list(sheet.header()));
        return Err(sheet.at_header(Error::new(cause, "give time_format under [columns], or use the long layout")));
    }
    if !unused.is_empty() {
        notes.push(format!("{}: not read, as their headers are not times: {}", sheet.name(), quote_list(unused)));
    }
    let columns = times.iter().map(|&(column, _)| column).collect();
    Ok((Values::Wide(times), columns))
}

/// The layout, and the columns that hold numbers. `named` are those that the task uses otherwise.
pub(crate) fn slot_columns(
    task: &Task,
    sheet: &Sheet,
    (date, named): (&str, &[usize]),
    clock: &mut Clock<'_>,
    notes: &mut Vec<String>,
) -> Result<(Values, Vec<usize>), Error> {
    let date = sheet.require(date, "`time` under [columns] in the task")?;
    let mut spare = sheet.header().to_vec();
    named.iter().chain([&date]).for_each(|&column| spare[column].clear());
    let slots = slots::of_headers(&spare, task.columns().lead() > 0);
    if slots.is_empty() {
        let cause = format!(
            "no header is a time of day, as the layout of slots needs; they are {}",
            quote_list(sheet.header())
        );
        return Err(sheet.at_header(Error::new(cause, "head them like 00:30, or number all of a day's slots")));
    }
    if let Some(&(column, _)) = slots.iter().find(|&&(_, slot)| slot == Slot::Shown(DAY)) {
        clock.see_end_of_day(sheet, column)?;
    }
    let columns: Vec<usize> = slots.iter().map(|&(column, _)| column).collect();
    columns.iter().for_each(|&column| spare[column].clear());
    spare.retain(|header| !header.is_empty());
    if !spare.is_empty() {
        notes.push(format!(
            "{}: not read, as their headers are not times of day: {}",
            sheet.name(),
            quote_list(&spare)
        ));
    }
    Ok((Values::Slots { date, slots }, columns))
}
