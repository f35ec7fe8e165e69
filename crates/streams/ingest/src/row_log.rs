//! One stream's rows while the files are being read.
//!
//! Any file may still hold a repeat of any row, so nothing can be encrypted until all are read.
//! Times and lines mostly advance in even steps, so each is kept as the change in its step, in a
//! varint: a typical row takes five bytes and not twenty-four. With dimensions, a row names its cell
//! and holds the values of that cell alone.

use veilsum_common::fixed_point::BILLION;
use veilsum_common::time::Instant;
use veilsum_task::Task;

/// Flags in the low bits of a row's origin, which say what follows it.
const HAS_FRACTIONS: u64 = 1;
const HAS_CELL: u64 = 2;
const FLAG_BITS: u32 = 2;

/// Where a row came from. Later rows compare greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin(i64);

impl Origin {
    const LINE_BITS: u32 = 40;

    pub(crate) fn new(file: usize, line: u64) -> Origin {
        Origin((file as i64) << Origin::LINE_BITS | line as i64)
    }

    pub(crate) fn file(self) -> usize {
        (self.0 >> Origin::LINE_BITS) as usize
    }

    pub(crate) fn line(self) -> u64 {
        self.0 as u64 & ((1 << Origin::LINE_BITS) - 1)
    }
}

/// A cell's value: its rounded units, and what rounding has dropped if it is yet to be combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Amount {
    pub(crate) units: i64,
    pub(crate) billionths: i32,
}

impl Amount {
    pub(crate) fn whole(units: i64) -> Amount {
        Amount { units, billionths: 0 }
    }

    pub(crate) fn in_billionths(self) -> i128 {
        i128::from(self.units) * BILLION + i128::from(self.billionths)
    }
}

/// One value of one measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry {
    pub(crate) time: Instant,
    pub(crate) origin: Origin,
    pub(crate) amount: Amount,
}

/// A sequence's last item and last step.
#[derive(Clone, Copy, Default)]
struct Trend {
    last: i64,
    step: i64,
}

impl Trend {
    fn surprise(&mut self, next: i64) -> i64 {
        let surprise = next.wrapping_sub(self.last).wrapping_sub(self.step);
        self.follow(surprise);
        surprise
    }

    fn follow(&mut self, surprise: i64) -> i64 {
        self.step = self.step.wrapping_add(surprise);
        self.last = self.last.wrapping_add(self.step);
        self.last
    }
}

#[derive(Default)]
pub(crate) struct RowLog {
    bytes: Vec<u8>,
    rows: usize,
    times: Trend,
    origins: Trend,
}

impl RowLog {
    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    /// The time that would follow evenly on those of the last two rows.
    pub(crate) fn next_time(&self) -> Option<Instant> {
        (self.rows > 1 && self.times.step > 0).then(|| self.times.last.wrapping_add(self.times.step))
    }

    /// Adds a row of one `cell`, with a place in `values` for each declared measure. No value has `i64::MIN` units.
    #[inline]
    pub(crate) fn push(&mut self, time: Instant, origin: Origin, cell: usize, values: &[Option<Amount>]) {
        let has_fractions = values.iter().flatten().any(|amount| amount.billionths != 0);
        self.rows += 1;
        write(&mut self.bytes, zigzag(self.times.surprise(time)));
        let flags = u64::from(has_fractions) * HAS_FRACTIONS + u64::from(cell > 0) * HAS_CELL;
        write(&mut self.bytes, zigzag(self.origins.surprise(origin.0)) << FLAG_BITS | flags);
        if cell > 0 {
            write(&mut self.bytes, cell as u64);
        }
        for value in values {
            write(&mut self.bytes, value.map_or(0, |amount| zigzag(amount.units) + 1));
            if let Some(amount) = value.filter(|_| has_fractions) {
                write(&mut self.bytes, zigzag(amount.billionths.into()));
            }
        }
    }

    /// The values of each of [`Task::measures`], in order of time and then of origin.
    pub(crate) fn entries(&self, task: &Task) -> Vec<Vec<Entry>> {
        let firsts: Vec<usize> = task.declared_measures().map(|(first, _)| first.into()).collect();
        let expected = if task.dimensions().is_empty() { self.rows / firsts.len().min(4) } else { 0 };
        let mut entries: Vec<Vec<Entry>> = task.measures().iter().map(|_| Vec::with_capacity(expected)).collect();
        let (mut bytes, mut times, mut origins) = (self.bytes.iter(), Trend::default(), Trend::default());
        for _ in 0..self.rows {
            let (time, marked) = (times.follow(unzigzag(read(&mut bytes))), read(&mut bytes));
            let origin = Origin(origins.follow(unzigzag(marked >> FLAG_BITS)));
            let cell = if marked & HAS_CELL == 0 { 0 } else { read(&mut bytes) as usize };
            for first in &firsts {
                let Some(units) = read(&mut bytes).checked_sub(1).map(unzigzag) else { continue };
                let billionths = if marked & HAS_FRACTIONS != 0 { unzigzag(read(&mut bytes)) as i32 } else { 0 };
                entries[first + cell].push(Entry { time, origin, amount: Amount { units, billionths } });
            }
        }
        for entries in entries.iter_mut() {
            entries.sort_unstable_by_key(|entry| (entry.time, entry.origin));
        }
        entries
    }
}

fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

fn unzigzag(word: u64) -> i64 {
    (word >> 1) as i64 ^ -((word & 1) as i64)
}

#[inline]
fn write(bytes: &mut Vec<u8>, mut word: u64) {
    while word >= 0x80 {
        bytes.push(word as u8 | 0x80);
        word >>= 7;
    }
    bytes.push(word as u8);
}

#[inline]
fn read(bytes: &mut std::slice::Iter<'_, u8>) -> u64 {
    let mut word = 0;
    for (&byte, shift) in bytes.zip((0..).step_by(7)) {
        word |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extreme_rows_come_back_sorted() {
        let (early, late) = (Origin::new(0, 2), Origin::new(900, 1 << 39));
        let mut log = RowLog::default();
        let [low, high, small] =
            [Amount::whole(-i64::MAX), Amount::whole(i64::MAX), Amount { units: 0, billionths: -7 }];
        log.push(i64::MAX, late, 0, &[Some(low), None]);
        log.push(i64::MIN, early, 0, &[Some(high), Some(small)]);
        let entry = |time, origin, amount| Entry { time, origin, amount };
        let first = vec![entry(i64::MIN, early, high), entry(i64::MAX, late, low)];
        let task = "name = 't'\nstep = '1d'\ncolumns = { stream = 's', time = 't' }\n\
                    measures = { a.range = [0, 1], b.range = [0, 1] }";
        assert_eq!(log.entries(&Task::parse(task).unwrap()), [first, vec![entry(i64::MIN, early, small)]]);
        assert_eq!((late.file(), late.line()), (900, 1 << 39));
    }
}
