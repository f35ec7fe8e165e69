//! One stream's ciphertexts for one measure, as prefix sums.

use std::ops::Range;

use veilsum_core::prefetch;
use veilsum_protocol::EncryptedRun;
use veilsum_sfss::{Round, RoundSet, Run};

/// The end of a series, kept apart from it so that a dashboard's next round reads little memory, and in order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Latest {
    /// The last run.
    rounds: Range<Round>,
    /// The last prefix sums, newest first: enough for three rounds of a plain measure.
    sums: [u64; 4],
}

impl Latest {
    /// The sum of one of the `width` words of `rounds`, if that is here.
    #[inline]
    pub(crate) fn sum(&self, rounds: &Range<Round>, width: usize, word: usize) -> Option<u64> {
        let before = |round: Round| {
            let behind = usize::try_from(self.rounds.end.checked_sub(round)?).ok()?;
            self.sums.get(behind.min(self.sums.len()) * width + (width - 1 - word))
        };
        Some(before(rounds.end)?.wrapping_sub(*before(rounds.start).filter(|_| self.rounds.start <= rounds.start)?))
    }
}

/// Gives the sum of the ciphertexts of any consecutive rounds with two look-ups.
#[derive(Clone, Debug, Default)]
pub(crate) struct Series {
    rounds: RoundSet,
    /// For the `n`-th round, and each of its words, the wrapping sum of that word over the first `n + 1` rounds.
    sums: Vec<u64>,
}

impl Series {
    pub(crate) fn rounds(&self) -> &RoundSet {
        &self.rounds
    }

    /// Adds runs that are in order, in place of any ciphertexts that the series has for their rounds.
    pub(crate) fn insert(&mut self, runs: &[EncryptedRun]) {
        let Some(first) = runs.first() else { return };
        if self.rounds.hull().is_none_or(|held| held.end <= first.first) {
            self.reserve(runs.iter().map(|run| run.ciphertexts.len()).sum());
            return runs.iter().for_each(|run| self.append(run));
        }
        let replaced: RoundSet = runs.iter().map(EncryptedRun::rounds).collect();
        let mut later = Vec::new();
        for held in self.split_off(first.first) {
            later.extend(RoundSet::from(held.rounds()).without(&replaced).ranges().map(|rounds| held.cut_to(rounds)));
        }
        self.reserve(runs.iter().chain(&later).map(|run| run.ciphertexts.len()).sum());
        let mut later = later.into_iter().peekable();
        for run in runs {
            while let Some(held) = later.next_if(|held| held.first < run.first) {
                self.append(&held);
            }
            self.append(run);
        }
        for held in later {
            self.append(&held);
        }
    }

    pub(crate) fn remove(&mut self, rounds: &RoundSet) {
        let kept: Vec<EncryptedRun> =
            self.rounds.without(rounds).ranges().flat_map(|rounds| self.within(rounds)).collect();
        *self = Series::default();
        self.insert(&kept);
    }

    /// Keeps its memory for other ciphertexts.
    pub(crate) fn clear(&mut self) {
        self.rounds = RoundSet::default();
        self.sums.clear();
    }

    /// Doubling could leave half of a server's memory unused, as all its series grow in step.
    fn reserve(&mut self, values: usize) {
        if self.sums.capacity() - self.sums.len() < values {
            self.sums.reserve_exact(values + self.sums.len() / 8);
        }
    }

    fn append(&mut self, run: &EncryptedRun) {
        let (width, first) = (usize::from(run.width), self.sums.len());
        self.rounds.cover(run.rounds());
        if width == 1 {
            let mut sum = self.sums.last().copied().unwrap_or(0);
            return self.sums.extend(run.ciphertexts.iter().map(|word| {
                sum = sum.wrapping_add(*word);
                sum
            }));
        }
        self.sums.extend(&run.ciphertexts);
        for position in first.max(width)..self.sums.len() {
            self.sums[position] = self.sums[position].wrapping_add(self.sums[position - width]);
        }
    }

    /// Takes out the ciphertexts from round `from` on.
    fn split_off(&mut self, from: Round) -> Vec<EncryptedRun> {
        let (later, width) = (self.within(from..Round::MAX), self.width());
        self.rounds.truncate(from);
        self.sums.truncate(self.rounds.count() as usize * width);
        later
    }

    /// The ciphertexts that the series has for `rounds`, each run with measure 0 and generation 0.
    pub(crate) fn within(&self, rounds: Range<Round>) -> Vec<EncryptedRun> {
        let piece = |run: &Run| {
            let (first, end) = (run.rounds.start.max(rounds.start), run.rounds.end.min(rounds.end));
            let (ranks, width) = (run.rank_of(first)..run.rank_of(end), self.width());
            let ciphertexts =
                ranks.flat_map(|rank| (0..width).map(move |word| self.sum(&(rank..rank + 1), width, word))).collect();
            EncryptedRun { measure: 0, generation: 0, first, width: width as u16, ciphertexts }
        };
        self.rounds.runs_within(&rounds).iter().map(piece).collect()
    }

    fn width(&self) -> usize {
        self.sums.len().checked_div(self.rounds.count() as usize).unwrap_or(0)
    }

    /// The sum of one of the `width` words of the rounds whose ranks are `ranks`.
    #[inline]
    pub(crate) fn sum(&self, ranks: &Range<u64>, width: usize, word: usize) -> u64 {
        let of_first = |count: u64| (count as usize).checked_sub(1).map_or(0, |last| self.sums[last * width + word]);
        of_first(ranks.end).wrapping_sub(of_first(ranks.start))
    }

    pub(crate) fn latest(&self) -> Latest {
        let mut sums = self.sums.iter().rev().copied();
        let rounds = self.rounds.runs().last().map_or(0..0, |run| run.rounds.clone());
        Latest { rounds, sums: std::array::from_fn(|_| sums.next().unwrap_or(0)) }
    }

    /// The runs that meet `window`, and the ranks of their rounds in it, unless there are none.
    #[inline]
    pub(crate) fn locate(&self, window: &Range<Round>) -> Option<(&[Run], Range<u64>)> {
        let runs = self.rounds.runs_within(window);
        let (first, last) = runs.first().zip(runs.last())?;
        Some((runs, first.rank_of(window.start.max(first.rounds.start))..last.rank_of(window.end.min(last.rounds.end))))
    }

    /// Starts loading the first runs, if there are too many to be held in place.
    #[inline]
    pub(crate) fn prefetch_runs(&self) {
        if let runs @ [_, _, ..] = self.rounds.runs() {
            runs.iter().step_by(2).take(12).for_each(prefetch);
        }
    }

    /// Starts loading the sums of a word at the two ends of `window`.
    #[inline]
    pub(crate) fn prefetch_sums(&self, window: &Range<Round>, width: usize, word: usize) {
        let Some((_, ranks)) = self.locate(window) else { return };
        for rank in [ranks.start, ranks.end] {
            self.sums.get((rank as usize * width + word).wrapping_sub(width)).into_iter().for_each(prefetch);
        }
    }
}
