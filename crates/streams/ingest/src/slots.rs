//! The headers of a file that has a row for each day, and a column for each part of it.

use veilsum_common::text::fold;
use veilsum_common::time::DAY;
use veilsum_tabular::date;

/// What may come before a slot's number. Other numbered columns are as likely to be meters.
const SLOT_WORDS: [&str; 13] =
    ["", "h", "hh", "he", "hr", "hour", "hourending", "i", "interval", "p", "period", "slot", "sp"];

/// The numbers of slots in a day.
const DIVISIONS: [usize; 5] = [24, 48, 96, 144, 288];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slot {
    /// What clocks show, from midnight.
    Shown(i64),
    /// The time that has passed since midnight, in a file with spare columns for the day on which clocks go back.
    Elapsed(i64),
}

/// The columns that are slots, each with its end if `marks_ends` and else its start. A header with just one time is taken as it is.
pub(crate) fn of_headers(headers: &[String], marks_ends: bool) -> Vec<(usize, Slot)> {
    let clock = |header: &str| {
        let ends: Option<Vec<i64>> = header.split(['-', '\u{2013}']).map(date::parse_time_of_day).collect();
        match ends?[..] {
            [time] => Some(time),
            [_, end] if marks_ends => Some(end),
            [start, _] => Some(start),
            _ => None,
        }
    };
    let mut slots: Vec<(usize, Slot)> =
        headers.iter().enumerate().filter_map(|(column, header)| Some((column, Slot::Shown(clock(header)?)))).collect();
    match &mut slots[..] {
        [] => return numbered(headers, marks_ends).unwrap_or_default(),
        // After 23:30, this is the midnight that ends the day.
        [_, .., (_, last @ Slot::Shown(0))] => *last = Slot::Shown(DAY),
        _ => {}
    }
    slots
}

/// Slots such as `hh_0` to `hh_47`, or `1` to `24`.
fn numbered(headers: &[String], marks_ends: bool) -> Option<Vec<(usize, Slot)>> {
    let number = |header: &str| {
        let header = fold(header).replace([' ', '_'], "");
        let word = header.trim_end_matches(|character: char| character.is_ascii_digit());
        header[word.len()..].parse::<usize>().ok().filter(|_| SLOT_WORDS.contains(&word))
    };
    let mut numbers: Vec<(usize, usize)> =
        headers.iter().zip(0..).filter_map(|(header, column)| Some((number(header)?, column))).collect();
    numbers.sort_unstable();
    let first = numbers.first()?.0;
    let in_a_day = DIVISIONS.into_iter().find(|&slots| [slots, slots + slots / 24].contains(&numbers.len()))?;
    let slot = |position: usize| {
        let time = (position as i64 + i64::from(marks_ends)) * DAY / in_a_day as i64;
        if numbers.len() == in_a_day { Slot::Shown(time) } else { Slot::Elapsed(time) }
    };
    let is_whole = first <= 1 && numbers.iter().map(|&(number, _)| number).eq(first..first + numbers.len());
    is_whole.then(|| numbers.iter().enumerate().map(|(position, &(_, column))| (column, slot(position))).collect())
}
