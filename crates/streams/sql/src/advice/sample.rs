//! What a choice of range needs to know of some clear readings.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use veilsum_task::{Measure, Round, Task};

/// Bounds are these tenths of a power of ten, so that one says little about the data it was chosen from.
const ROUND_TENTHS: [i64; 6] = [10, 15, 20, 30, 50, 70];

/// A summary of some streams' values, from before they were clamped.
pub struct Sample {
    pub(super) streams: u64,
    /// By the position of each declared measure.
    pub(super) measures: BTreeMap<u16, Values>,
    cells: usize,
    /// The rounds with any reading, as a bit for each in blocks of 64.
    rounds: BTreeMap<Round, u64>,
}

veilsum_core::opaque_debug!(Sample);

impl Sample {
    /// One with no streams yet.
    pub fn new(task: &Task) -> Sample {
        let measures = task.declared_measures().map(|(position, measure)| (position, Values::new(measure))).collect();
        Sample { streams: 0, measures, cells: task.cells(), rounds: BTreeMap::new() }
    }

    /// Adds one stream's rounds and values, for each of the task's measures.
    pub fn add(&mut self, readings: &[Vec<(Round, i64)>]) {
        self.streams += 1;
        for (&first, values) in &mut self.measures {
            for cell in readings.iter().skip(first.into()).take(self.cells) {
                for block in cell.chunk_by(|one, next| one.0 >> 6 == next.0 >> 6) {
                    let bits = self.rounds.entry(block[0].0 >> 6).or_default();
                    for &(round, value) in block {
                        *bits |= 1 << (round & 63);
                        values.add(value);
                    }
                }
            }
        }
    }

    pub(super) fn rounds(&self) -> impl Iterator<Item = Round> {
        let of_block = |(&block, &bits): (&Round, &u64)| {
            (0..64).filter(move |bit| bits >> bit & 1 == 1).map(move |bit| block << 6 | bit)
        };
        self.rounds.iter().flat_map(of_block)
    }
}

/// Every bound that may be tried, in units and rising.
pub(super) fn round_figures() -> BTreeSet<i64> {
    let sizes = (0..18).flat_map(|power| ROUND_TENTHS.map(|tenths| tenths * 10i64.pow(power) / 10));
    sizes.flat_map(|size| [-size, 0, size]).collect()
}

/// One measure's values in bins. These end at each round figure and at the task's own bounds, so clamping to any of those
/// is worked out exactly.
pub(super) struct Values {
    /// The highest value of each bin.
    tops: Vec<i64>,
    /// The number of values in each, and their sum.
    bins: Vec<(u64, i128)>,
}

/// What a range does to a measure's values, in parts of their number and of the sum of their sizes.
#[derive(Clone, Copy, Default)]
pub(super) struct Clamping {
    pub(super) clamped: f64,
    /// What the low bound adds, and what the high bound takes away.
    pub(super) added: f64,
    pub(super) removed: f64,
}

impl Values {
    fn new(measure: &Measure) -> Values {
        let bounds = round_figures().into_iter().chain([*measure.range.start(), *measure.range.end()]);
        // A value that equals a low bound is not clamped, so it must not share a bin with lower ones.
        let tops: BTreeSet<i64> = bounds.flat_map(|bound| [bound - 1, bound]).chain([i64::MAX]).collect();
        Values { bins: vec![(0, 0); tops.len()], tops: tops.into_iter().collect() }
    }

    fn add(&mut self, value: i64) {
        let (count, sum) = &mut self.bins[self.tops.partition_point(|&top| top < value)];
        *count += 1;
        *sum += i128::from(value);
    }

    /// The sum of the values' sizes, in units.
    pub(super) fn size(&self) -> f64 {
        self.bins.iter().map(|(_, sum)| sum.abs() as f64).sum()
    }

    pub(super) fn clamping(&self, range: &RangeInclusive<i64>) -> Clamping {
        let (mut all, mut clamped, mut added, mut removed) = (0, 0, 0, 0);
        for (top, &(count, sum)) in self.tops.iter().zip(&self.bins) {
            all += count;
            if !range.contains(top) {
                let change = i128::from(count) * i128::from(*top.clamp(range.start(), range.end())) - sum;
                clamped += count;
                added += change.max(0);
                removed -= change.min(0);
            }
        }
        let size = self.size();
        Clamping { clamped: clamped as f64 / all as f64, added: added as f64 / size, removed: removed as f64 / size }
    }
}
