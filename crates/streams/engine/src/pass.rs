//! A pass: one way of reading each stream's history into cells of the table.

use std::ops::Range;

use veilsum_protocol::Segment;
use veilsum_sfss::{Round, RoundSet, Run};
use veilsum_task::{Task, TreeLayout, Version};

use crate::store::Store;

/// What a pass reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    /// A part of a measure's values, and their number.
    Sums(u16, usize),
    /// Only the number of a measure's values, which needs no masks.
    Values(u16),
    /// The number of rows.
    Rows,
    /// Whether there is any row, or any value of this measure.
    Presence(Option<u16>),
}

impl Source {
    pub(crate) fn is_presence(self) -> bool {
        matches!(self, Source::Presence(_))
    }

    /// Whether it is read only from the rounds whose ciphertexts are at hand. The others are read from who reported when,
    /// archived or not.
    pub(crate) fn follows_ciphertexts(self) -> bool {
        matches!(self, Source::Sums(..) | Source::Values(_))
    }

    /// The same in an earlier `version` of the `planned` task, unless that lacks its measure.
    fn in_version(self, planned: &Task, version: &Task) -> Option<Source> {
        let own = |measure: u16| version.measure_from(planned, measure.into());
        Some(match self {
            Source::Sums(measure, part) => Source::Sums(own(measure)?, part),
            Source::Values(measure) => Source::Values(own(measure)?),
            Source::Presence(Some(measure)) => Source::Presence(Some(own(measure)?)),
            Source::Rows | Source::Presence(None) => self,
        })
    }

    /// `None` for all of them.
    pub(crate) fn measure(self) -> Option<u16> {
        match self {
            Source::Sums(measure, _) | Source::Values(measure) => Some(measure),
            Source::Presence(measure) => measure,
            Source::Rows => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Pass {
    pub(crate) source: Source,
    /// The pass's columns of the table.
    pub(crate) cells: Range<usize>,
    /// In order, with the cell that each one's rounds go to.
    windows: Vec<(Range<Round>, usize)>,
    /// From the start of the first window to the end of the last.
    span: Range<Round>,
    /// For presence, where attributes decide which rounds count: the rounds that count for any.
    pub(crate) widest: Option<Box<Pass>>,
}

impl Pass {
    /// Reads the segments to which `cell_of` gives a cell, joining neighbours that share one.
    pub(crate) fn new(
        source: Source,
        cells: Range<usize>,
        segments: &[Segment],
        cell_of: impl Fn(&Segment) -> Option<usize>,
    ) -> Pass {
        let mut windows: Vec<(Range<Round>, usize)> = Vec::new();
        for (segment, cell) in segments.iter().filter_map(|segment| Some((segment, cell_of(segment)?))) {
            match windows.last_mut() {
                Some((rounds, last_cell)) if (rounds.end, *last_cell) == (segment.rounds.start, cell) => {
                    rounds.end = segment.rounds.end;
                }
                _ => windows.push((segment.rounds.clone(), cell)),
            }
        }
        Pass { source, cells, span: span_of(&windows), windows, widest: None }
    }

    /// Makes it read one `version` of the `planned` task. It reads nothing there of a measure that came later.
    pub(crate) fn keep_to(&mut self, planned: &Task, version: Version) {
        let source = self.source.in_version(planned, planned.as_of(version));
        let own = if source.is_some() { planned.rounds_of(version) } else { 0..0 };
        self.windows.retain_mut(|(rounds, _)| {
            *rounds = rounds.start.max(own.start)..rounds.end.min(own.end);
            !rounds.is_empty()
        });
        (self.source, self.span) = (source.unwrap_or(Source::Rows), span_of(&self.windows));
        if let Some(widest) = &mut self.widest {
            widest.keep_to(planned, version);
        }
    }

    pub(crate) fn windows(&self) -> &[(Range<Round>, usize)] {
        &self.windows
    }

    /// What a tree's shares of this pass are multiplied by.
    pub(crate) fn factor(&self, layout: &TreeLayout) -> i64 {
        if let Source::Sums(_, 0) = self.source { layout.for_values } else { layout.for_counts }
    }

    pub(crate) fn rounds(&self) -> u64 {
        self.windows.iter().map(|(rounds, _)| rounds.end.abs_diff(rounds.start)).sum()
    }

    /// The cells that have any window, rising.
    pub(crate) fn used_cells(&self) -> Vec<usize> {
        let mut cells: Vec<usize> = self.windows.iter().map(|&(_, cell)| cell).collect();
        cells.sort_unstable();
        cells.dedup();
        cells
    }

    /// Whether it counts distinct streams over several rounds, which rollups give as the enrolled less the absent.
    pub(crate) fn looks_for_absences(&self) -> bool {
        self.source.is_presence() && self.rounds() > self.used_cells().len() as u64
    }

    /// The starts and ends of its windows. Adjacent ones share one.
    pub(crate) fn edges(&self) -> usize {
        self.windows.len() + self.windows.chunk_by(|one, next| one.0.end == next.0.start).count()
    }

    pub(crate) fn span(&self) -> &Range<Round> {
        &self.span
    }

    /// Visits, in order, each stretch of rounds that `stream` has without a gap inside one window,
    /// with the run that it lies in and the window's cell.
    #[inline]
    pub(crate) fn for_each_piece(&self, store: &Store, stream: usize, visit: impl FnMut(&Run, Range<Round>, usize)) {
        self.for_each_piece_of(self.present(store, stream), visit);
    }

    /// Visits the pieces of the pass's segments that lie in `present`.
    #[inline]
    pub(crate) fn for_each_piece_of(&self, present: &RoundSet, mut visit: impl FnMut(&Run, Range<Round>, usize)) {
        let mut windows = &self.windows[..];
        for run in present.runs_within(&self.span) {
            let is_past = |(rounds, _): &(Range<Round>, usize)| rounds.end <= run.rounds.start;
            if windows.first().is_some_and(is_past) {
                windows = &windows[windows.partition_point(is_past)..];
            }
            for (rounds, cell) in windows.iter().take_while(|(rounds, _)| rounds.start < run.rounds.end) {
                visit(run, rounds.start.max(run.rounds.start)..rounds.end.min(run.rounds.end), *cell);
            }
        }
    }

    /// Visits the cell of each window in which `stream` has any round, and again if some are archived.
    #[inline]
    pub(crate) fn for_each_window(&self, store: &Store, stream: usize, mut visit: impl FnMut(usize)) {
        if let Some(archived) = self.archived(store, stream) {
            self.for_each_window_of(archived, &mut visit);
        }
        self.for_each_window_of(self.present(store, stream), visit);
    }

    /// It skips the other runs in a window, so gaps cost next to nothing.
    #[inline]
    fn for_each_window_of(&self, present: &RoundSet, mut visit: impl FnMut(usize)) {
        let (mut runs, mut windows) = (present.runs(), &self.windows[..]);
        while let ([run, ..], [(rounds, cell), later @ ..]) = (runs, windows) {
            if run.rounds.end <= rounds.start {
                runs = &runs[runs.partition_point(|run| run.rounds.end <= rounds.start)..];
            } else if rounds.end <= run.rounds.start {
                windows = &later[later.partition_point(|(rounds, _)| rounds.end <= run.rounds.start)..];
            } else {
                visit(*cell);
                windows = later;
            }
        }
    }

    #[inline]
    fn present<'a>(&self, store: &'a Store, stream: usize) -> &'a RoundSet {
        match self.source.measure() {
            Some(measure) => store.series(measure)[stream].rounds(),
            None => &store.rows()[stream],
        }
    }

    /// The rounds that `stream` has beyond those that [`Pass::for_each_piece`] reads.
    #[inline]
    pub(crate) fn archived<'a>(&self, store: &'a Store, stream: usize) -> Option<&'a RoundSet> {
        store.archived(self.source.measure()?, stream)
    }
}

fn span_of(windows: &[(Range<Round>, usize)]) -> Range<Round> {
    windows.first().zip(windows.last()).map_or(0..0, |(first, last)| first.0.start..last.0.end)
}
