//! Tables in which each cell has a type of its own.

use std::ops::Range;

use veilsum_common::Error;

use crate::Source;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Text,
    /// Its point is a decimal point, whatever the text beside it has.
    Number,
    /// A number that may have lost digits.
    LongNumber,
    /// In ISO 8601.
    Time,
    /// It has no one value, and its text says why.
    Unreadable,
}

#[derive(Clone, Default)]
pub(crate) struct Cell {
    pub(crate) kind: Kind,
    pub(crate) text: String,
}

pub(crate) static EMPTY: Cell = Cell { kind: Kind::Text, text: String::new() };

impl Cell {
    pub(crate) fn new(kind: Kind, text: impl ToString) -> Cell {
        Cell { kind, text: text.to_string() }
    }
}

/// What comes before a table's first row.
pub(crate) struct Heading {
    pub(crate) source: Source,
    pub(crate) header: Vec<String>,
    pub(crate) line: u64,
    /// The rows above the header, with their lines.
    pub(crate) titles: Vec<(u64, Vec<String>)>,
    pub(crate) note: Option<String>,
}

pub(crate) trait TypedRows {
    fn heading(&self) -> &Heading;

    /// What its rows are counted in.
    fn unit(&self) -> &'static str;

    fn line(&self) -> u64;

    fn consumed(&self) -> u64;

    /// A cell of the current row; before the first row, of the header.
    fn cell(&self, column: usize) -> &Cell;

    /// Moves to the next row that is not blank. Returns false at the end.
    fn advance(&mut self) -> Result<bool, Error>;

    fn rewound(&self) -> Result<Box<dyn TypedRows>, Error>;

    /// If its rows are lines of text, the current one and where a cell is in it.
    fn spelling(&self, _column: usize) -> Option<(&str, Range<usize>)> {
        None
    }
}
