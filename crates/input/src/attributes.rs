//! Attribute cells to codes, from a readings file or from the file of streams.

use foldhash::HashMap;
use veilsum_task::text::{fold, printable, quote, quote_list, show_stream};
use veilsum_task::{Attribute, Code, Domain, Problem, Task};

use crate::numbers::Numbers;
use crate::sheet::Sheet;
use crate::{Source, stream_id};

/// One attribute's column in one file.
pub(crate) struct AttributeColumn<'a> {
    /// The attribute's position in the task.
    pub(crate) position: usize,
    pub(crate) column: usize,
    attribute: &'a Attribute,
    /// By folded value.
    categories: HashMap<String, Code>,
}

impl<'a> AttributeColumn<'a> {
    pub(crate) fn new(task: &'a Task, position: usize, column: usize) -> Self {
        let attribute = &task.attributes()[position];
        let categories = match &attribute.domain {
            Domain::Categories(values) => values.iter().map(|value| fold(value)).zip(0..).collect(),
            Domain::Integers(_) => HashMap::default(),
        };
        AttributeColumn { position, column, attribute, categories }
    }

    /// The column, if it holds numbers.
    pub(crate) fn numeric_column(&self) -> Option<usize> {
        matches!(self.attribute.domain, Domain::Integers(_)).then_some(self.column)
    }

    pub(crate) fn read(&self, sheet: &Sheet, numbers: &mut Numbers) -> Result<Code, Problem> {
        let text = sheet.text(self.column)?;
        if text.is_empty() {
            return Ok(self.attribute.null_code());
        }
        let code = match &self.attribute.domain {
            Domain::Categories(_) => self.categories.get(&fold(&text)).copied(),
            Domain::Integers(range) => numbers
                .read(sheet, self.column, 0, range)?
                .filter(|scaled| scaled.exact && scaled.units.abs() < i64::MAX && range.contains(&scaled.units))
                .map(|scaled| scaled.units.abs_diff(*range.start())),
        };
        code.ok_or_else(|| {
            let (allowed, key) = match &self.attribute.domain {
                Domain::Categories(values) => (format!("one of {}", quote_list(values)), "values"),
                Domain::Integers(range) => {
                    (format!("a whole number from {} to {}", range.start(), range.end()), "range")
                }
            };
            let section = printable(&self.attribute.name);
            let fix =
                format!("correct the cell, leave it empty for NULL, or extend `{key}` under [attributes.{section}]");
            sheet.at(self.column, Problem::new(format!("{} is not {allowed}", quote(&text)), fix))
        })
    }

    /// The problem of a stream whose attribute differs from that at `earlier`.
    pub(crate) fn changed(&self, sheet: &Sheet, stream: &str, earlier: &str) -> Problem {
        let (stream, name) = (show_stream(stream), quote(&self.attribute.name));
        let cause = format!("stream {stream} has another {name} here than at {earlier}");
        let fix =
            "give a stream the same attributes in every row, or add the column to `stream` to make separate streams";
        sheet.at(self.column, Problem::new(cause, fix))
    }
}

/// The file of streams.
pub(crate) struct Roster {
    pub(crate) name: String,
    /// For each of the task's attributes, whether this file has it.
    pub(crate) has: Vec<bool>,
    /// For each stream, its line and a code for each attribute; 0 for those that the file lacks.
    streams: HashMap<String, (u64, Vec<Code>)>,
}

impl Roster {
    pub(crate) fn read(task: &Task, source: &Source, notes: &mut Vec<String>) -> Result<Roster, Problem> {
        let headers = task.columns().stream.iter().chain(task.attributes().iter().map(|attribute| &attribute.column));
        let mut sheet = Sheet::open(source, &headers.map(String::as_str).collect::<Vec<_>>())?;
        let id_columns = stream_id::columns(task, &sheet)?;
        let (mut columns, mut has) = (Vec::new(), Vec::new());
        for (position, attribute) in task.attributes().iter().enumerate() {
            let column = sheet.find(&attribute.column)?;
            has.push(column.is_some());
            columns.extend(column.map(|column| AttributeColumn::new(task, position, column)));
        }
        let numeric = columns.iter().filter_map(AttributeColumn::numeric_column).collect();
        let mut numbers = Numbers::new(numeric, task.columns().decimal_mark);

        let mut streams: HashMap<String, (u64, Vec<Code>)> = HashMap::default();
        while sheet.advance()? {
            let id = stream_id::read(&sheet, &id_columns)?;
            let mut codes = vec![0; has.len()];
            for column in &columns {
                codes[column.position] = column.read(&sheet, &mut numbers)?;
            }
            let (line, first) = streams.entry(id.clone()).or_insert_with(|| (sheet.line(), codes.clone()));
            if let Some(column) = columns.iter().find(|column| first[column.position] != codes[column.position]) {
                return Err(column.changed(&sheet, &id, &format!("line {line}")));
            }
        }
        notes.extend(sheet.notes().chain(numbers.note(&sheet)));
        Ok(Roster { name: source.name().to_owned(), has, streams })
    }

    pub(crate) fn codes(&self, stream: &str) -> Option<&[Code]> {
        self.streams.get(stream).map(|(_, codes)| &codes[..])
    }
}
