//! Evidence in the readings that a plain reading of them would give wrong totals.

use veilsum_common::fixed_point;
use veilsum_common::text::quote;
use veilsum_common::time::{DAY, Instant};
use veilsum_task::{Combine, Measure, TimeMarks};

use super::header;
use super::options::{Choice, Stop, is_in};
use super::outline::Outline;
use crate::Dataset;
use crate::row_log::Entry;

/// What devices write for no value, beside nines: the ends of their integers.
const LIMITS: [&str; 9] =
    ["-127", "-128", "-32767", "-32768", "32767", "65535", "-2147483648", "2147483647", "4294967295"];

/// So many readings that never fall are more likely a register's than chance.
const RISING_READINGS: usize = 10;

/// What one measure's readings show, over all streams.
#[derive(Clone, Default)]
struct Course {
    /// The two lowest and the two highest different values, each with a row that has it.
    lowest: Vec<Entry>,
    highest: Vec<Entry>,
    has_fractions: bool,
    rises: u64,
    falls: u64,
    /// The rises that are under a twentieth of the reading before.
    slight_rises: u64,
    has_long_stream: bool,
    has_rising_stream: bool,
}

impl Course {
    fn include(&mut self, entries: &[Entry], measure: &Measure) {
        let one = 10i64.pow(measure.decimals);
        for entry in entries {
            for (ends, sign) in [(&mut self.lowest, 1), (&mut self.highest, -1)] {
                let key = |entry: &Entry| sign * entry.amount.units;
                if let Err(position @ 0..2) = ends.binary_search_by_key(&key(entry), key) {
                    ends.insert(position, *entry);
                    ends.truncate(2);
                }
            }
            self.has_fractions = self.has_fractions || entry.amount.units % one != 0;
        }
        let before = (self.rises, self.falls);
        for [from, to] in entries.windows(2).map(|pair| [pair[0], pair[1]].map(|entry| i128::from(entry.amount.units)))
        {
            self.rises += u64::from(to > from);
            self.falls += u64::from(to < from);
            self.slight_rises += u64::from(to > from && 20 * (to - from) < from);
        }
        let is_long = entries.len() >= RISING_READINGS;
        self.has_long_stream |= is_long;
        self.has_rising_stream |= is_long && self.falls == before.1 && self.rises > before.0 + 1;
    }

    /// A value at either end that is spelled like no reading, and lies far from all the others.
    fn sentinel(&self, measure: &Measure, kept: &[String]) -> Option<(String, Entry)> {
        [(&self.lowest, -1), (&self.highest, 1)].into_iter().find_map(|(ends, sign)| {
            let [end, next] = ends[..] else { return None };
            let text = plain(end.amount.units, measure.decimals);
            let [end_size, next_size] = [end, next].map(|entry| sign * entry.amount.units);
            let digits = text.replace(['-', '.'], "");
            let is_nines = digits.bytes().all(|digit| digit == b'9')
                && end_size >= if sign < 0 { 99 } else { 999 } * 10i64.pow(measure.decimals.min(15));
            let is_minus_one = text == "-1" && self.has_fractions && next_size <= 0;
            (next_size < end_size / 2
                && !kept.contains(&text)
                && (is_nines || is_minus_one || LIMITS.contains(&&*text)))
            .then_some((text, end))
        })
    }

    /// A real register also falls now and then, when it is reset or not reached.
    fn is_like_a_register(&self, measure: &Measure) -> bool {
        let is_large = 2 * self.slight_rises > self.rises || header::names_a_register(&measure.column);
        (self.has_rising_stream && 10 * self.falls <= self.rises)
            || (self.has_long_stream && is_large && self.rises > 1 && 4 * self.falls <= self.rises)
    }
}

/// Without zeros at the end.
pub(super) fn plain(units: i64, decimals: u32) -> String {
    let text = fixed_point::format(units, decimals);
    if decimals > 0 { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
}

pub(super) fn check(outline: &Outline<'_>, dataset: &Dataset<'_>) -> Result<(), Stop> {
    let (measures, options) = (dataset.task.measures(), outline.options);
    let (cells, declared) = (dataset.task.cells(), dataset.task.declared_measures());
    let mut courses = vec![Course::default(); measures.len() / cells];
    let (mut first, mut last, mut shortest_gap) = (Instant::MAX, Instant::MIN, i64::MAX);
    for stream in &dataset.streams {
        for (position, entries) in stream.log.entries(dataset.task).into_iter().enumerate() {
            courses[position / cells].include(&entries, &measures[position]);
            (first, last) = entries
                .iter()
                .fold((first, last), |(first, last), entry| (first.min(entry.time), last.max(entry.time)));
            let gaps = entries.windows(2).map(|pair| pair[1].time - pair[0].time).filter(|&gap| gap > 0);
            shortest_gap = gaps.fold(shortest_gap, i64::min);
        }
    }
    for (position, measure) in declared.clone().filter(|(_, measure)| measure.combine != Combine::Count) {
        let (course, header) = (&courses[usize::from(position) / cells], &measure.column);
        if let Some((value, row)) = course.sentinel(measure, &options.not_missing) {
            let cause =
                format!("{}: {value} is far from the other values of {}", dataset.line_of(row.origin), quote(header));
            let (missing, kept) = (value.clone(), value.clone());
            return Err(Stop::asking(
                cause,
                [
                    Choice::new("it stands for a missing value", format!("--missing {value}"), move |options| {
                        options.missing.push(missing.clone())
                    }),
                    Choice::new("it is a reading", format!("--not-missing {value}"), move |options| {
                        options.not_missing.push(kept.clone())
                    }),
                ],
            ));
        }
        if measure.register.is_none() && course.is_like_a_register(measure) && !is_in(&options.not_cumulative, header) {
            let (name, register, other) = (quote(header), header.to_owned(), header.to_owned());
            let how = if course.falls == 0 { "never" } else { "hardly ever" };
            return Err(Stop::asking(
                format!("the readings of {name} {how} fall, so it may be a register that counts up"),
                [
                    Choice::new("the use is its rise", format!("--cumulative {name}"), move |options| {
                        options.cumulative.push(register.clone())
                    }),
                    Choice::new("each value stands alone", format!("--not-cumulative {name}"), move |options| {
                        options.not_cumulative.push(other.clone())
                    }),
                ],
            ));
        }
    }
    if options.time_marks.is_some() || declared.clone().all(|(_, measure)| measure.register.is_some()) {
        return Ok(());
    }
    let time_of_day = |time: Instant| dataset.task.calendar().zone().wall(time).rem_euclid(DAY);
    let of_header = outline.time.iter().find(|header| header::names_an_end(header));
    let evidence = (of_header.map(|header| format!("the times are headed {}", quote(header))))
        .or_else(|| {
            dataset
                .files
                .iter()
                .find_map(|file| Some(format!("{}: a day ends with 24:00", file.signs.end_of_day.as_ref()?)))
        })
        .or_else(|| {
            let is_shifted = shortest_gap < DAY && time_of_day(first) == shortest_gap && time_of_day(last) == 0;
            is_shifted.then(|| "the times start one step after a midnight, and end at one".to_owned())
        });
    evidence.map_or(Ok(()), |evidence| {
        Err(Stop::asking(
            format!("{evidence}, so they may mark the ends of intervals"),
            [
                Choice::new("a reading is for the interval that ends at its time", "--time-marks end", |options| {
                    options.time_marks = Some(TimeMarks::End)
                }),
                Choice::new("it is for the one that starts then", "--time-marks start", |options| {
                    options.time_marks = Some(TimeMarks::Start)
                }),
            ],
        ))
    })
}
