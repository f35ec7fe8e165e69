//! One stream's rows while the files are being read.
//!
//! Any file may still hold a repeat of any row, so nothing can be encrypted until all are read.
//! Times and lines mostly advance in even steps, so each is kept as the change in its step, in a
//! varint: a typical row takes five bytes and not twenty-four.

use veilsum_common::time::Instant;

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

/// One value of one measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry {
    pub(crate) time: Instant,
    pub(crate) origin: Origin,
    pub(crate) units: i64,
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

    /// The time of the row added last.
    pub(crate) fn last_time(&self) -> Option<Instant> {
        (self.rows > 0).then_some(self.times.last)
    }

    /// Adds a row. No value is `i64::MIN`.
    #[inline]
    pub(crate) fn push(&mut self, time: Instant, origin: Origin, values: &[Option<i64>]) {
        self.rows += 1;
        write(&mut self.bytes, zigzag(self.times.surprise(time)));
        write(&mut self.bytes, zigzag(self.origins.surprise(origin.0)));
        for value in values {
            write(&mut self.bytes, value.map_or(0, |units| zigzag(units) + 1));
        }
    }

    /// Each measure's values, in order of time and then of origin.
    pub(crate) fn entries(&self, measures: usize) -> Vec<Vec<Entry>> {
        let mut entries: Vec<Vec<Entry>> = (0..measures).map(|_| Vec::with_capacity(self.rows)).collect();
        let (mut bytes, mut times, mut origins) = (self.bytes.iter(), Trend::default(), Trend::default());
        for _ in 0..self.rows {
            let time = times.follow(unzigzag(read(&mut bytes)));
            let origin = Origin(origins.follow(unzigzag(read(&mut bytes))));
            for entries in &mut entries {
                entries.extend(read(&mut bytes).checked_sub(1).map(|value| Entry {
                    time,
                    origin,
                    units: unzigzag(value),
                }));
            }
        }
        for entries in entries.iter_mut() {
            entries.sort_unstable();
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
        log.push(i64::MAX, late, &[Some(-i64::MAX), None]);
        log.push(i64::MIN, early, &[Some(i64::MAX), Some(0)]);
        let entry = |time, origin, units| Entry { time, origin, units };
        let first = vec![entry(i64::MIN, early, i64::MAX), entry(i64::MAX, late, -i64::MAX)];
        assert_eq!(log.entries(2), [first, vec![entry(i64::MIN, early, 0)]]);
        assert_eq!((late.file(), late.line()), (900, 1 << 39));
    }
}
