//! Which of a table's first rows is its header.

use std::cmp::Reverse;

use foldhash::HashSet;
use veilsum_common::text::fold;

/// Rows in which the header is looked for.
pub(super) const SEARCH_ROWS: usize = 100;

/// A row that may be the header.
pub(super) struct Candidate {
    cells: usize,
    /// Its cells up to the last that is not blank.
    used: usize,
    /// How many of the expected headers it has.
    matches: usize,
    /// The row's cells that are not blank. The first is left out, as it may be blank above a column of row numbers.
    filled: usize,
}

/// The expected headers that a row has, its width if that counts, and its position. The greatest is the best.
pub(super) type Score = (usize, usize, Reverse<usize>);

impl Candidate {
    /// `expected` are folded.
    pub(super) fn of(cells: impl Iterator<Item = impl AsRef<str>>, expected: &HashSet<String>) -> Candidate {
        let (mut found, mut row) = (HashSet::default(), Candidate { cells: 0, used: 0, matches: 0, filled: 0 });
        for cell in cells.map(|cell| fold(cell.as_ref())) {
            row.cells += 1;
            if !cell.is_empty() {
                (row.used, row.filled) = (row.cells, row.filled + usize::from(row.cells > 1));
            }
            found.extend(expected.get(&cell));
        }
        Candidate { matches: found.len(), ..row }
    }
}

/// The first row that has the most of the expected headers. With none of them to go by, that is the first row that fills the
/// widest table.
pub(super) fn best(rows: &[Candidate]) -> Option<Score> {
    let score = |(position, row): (usize, &Candidate)| {
        let fits = |other: &&Candidate| other.used <= row.cells && row.used <= other.cells;
        let is_usual = 2 * rows[position..].iter().filter(fits).count() > rows.len() - position;
        (row.matches, if row.matches > 1 { 0 } else { usize::from(is_usual) * row.filled }, Reverse(position))
    };
    rows.iter().enumerate().map(score).max()
}
