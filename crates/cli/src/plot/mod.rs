//! A result as an SVG chart, with a panel for each aggregate.

mod axis;
mod bars;
mod canvas;
mod lines;

use veilsum_common::Error;
use veilsum_common::text::printable;
use veilsum_sql::{Cell, Table};

use crate::output::label;
use axis::Axis;
use canvas::{Canvas, MARGIN, Style};
use lines::Lines;

/// Characters of the query that fit under the title.
const SUBTITLE_CHARS: usize = 135;

/// A table's columns, by their part in a chart.
struct Roles<'a> {
    table: &'a Table,
    /// What rows are grouped by.
    keys: Vec<usize>,
    values: Vec<usize>,
}

impl Roles<'_> {
    fn name(&self, column: usize) -> String {
        printable(&self.table.columns()[column].name)
    }

    fn names(&self, columns: &[usize]) -> String {
        columns.iter().map(|&column| self.name(column)).collect::<Vec<String>>().join(", ")
    }

    /// The ends of a noisy value's interval.
    fn interval(&self, row: &[Cell], value: usize) -> Option<[f64; 2]> {
        let [low, high] = self.table.columns()[value].interval?;
        Some([number(&row[low])?, number(&row[high])?])
    }

    /// A value, unless its interval is unbounded: it is then noise alone, and would dwarf the others.
    fn drawn(&self, row: &[Cell], value: usize) -> Option<f64> {
        number(&row[value])
            .filter(|_| self.table.columns()[value].interval.is_none() || self.interval(row, value).is_some())
    }

    /// An axis that holds a column's values and their intervals. The buckets of a histogram share one.
    fn axis(&self, value: usize) -> Axis {
        let histogram = |column: usize| self.table.columns()[column].histogram;
        let alike = self
            .values
            .iter()
            .filter(|&&other| other == value || histogram(other).is_some_and(|own| histogram(value) == Some(own)));
        let cells = alike.flat_map(|&column| self.table.rows().iter().map(move |row| (row, column)));
        let ends = cells.clone().filter_map(|(row, column)| self.interval(row, column)).flatten();
        Axis::of_values(cells.filter_map(|(row, column)| self.drawn(row, column)).chain(ends))
    }

    fn label(&self, row: &[Cell], columns: &[usize]) -> String {
        columns.iter().map(|&column| label(self.table, &row[column])).collect::<Vec<String>>().join(", ")
    }
}

fn number(cell: &Cell) -> Option<f64> {
    if let Cell::Number(text) = cell { text.parse().ok().filter(|number: &f64| number.is_finite()) } else { None }
}

pub(crate) fn svg(table: &Table, title: &str, sql: &str) -> Result<String, Error> {
    let columns = || table.columns().iter().enumerate();
    let keys = columns().filter(|(_, column)| !column.is_aggregate).map(|(position, _)| position).collect();
    let values =
        columns().filter(|(_, column)| column.is_aggregate && column.kind.is_numeric() && !column.is_interval_end);
    let roles = Roles { table, keys, values: values.map(|(position, _)| position).collect() };
    if roles.values.is_empty() {
        return Err(Error::new(
            "the result has no aggregate to plot",
            "select one, such as COUNT(*), and leave out EXPLAIN",
        ));
    }
    if table.rows().is_empty() {
        return Err(Error::new(
            "the result has no rows to plot",
            "widen the query's WHERE or HAVING, or make its groups larger",
        ));
    }

    let mut canvas = Canvas::new();
    canvas.text(MARGIN, 32.0, Style::Title, &canvas::shorten(title, SUBTITLE_CHARS / 2));
    let sql = sql.split_whitespace().collect::<Vec<&str>>().join(" ");
    canvas.text(MARGIN, 52.0, Style::Quiet, &canvas::shorten(&sql, SUBTITLE_CHARS));
    let mut bottom = match Lines::of(&roles)? {
        Some(lines) => lines.draw(&mut canvas, 70.0),
        None => bars::draw(&roles, &mut canvas, 70.0)?,
    };
    // A chart travels without the notes on standard error.
    for note in table.notes() {
        canvas.text(MARGIN, bottom + 4.0, Style::Quiet, &canvas::shorten(note, SUBTITLE_CHARS));
        bottom += 16.0;
    }
    Ok(canvas.finish(title, bottom))
}
