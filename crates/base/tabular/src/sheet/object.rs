//! One JSON object, as a table of one row. Lines that arrive one by one are read so, and none affects another.

use std::io::Read;
use std::rc::Rc;
use std::sync::Arc;

use veilsum_common::Error;
use veilsum_common::text::{fold, quote_list};

use super::json_lines::{cell_of, flatten, not_an_object};
use super::typed::{Cell, Heading, Kind, TypedRows};
use crate::lines::Lines;
use crate::source::{Source, decoded};

/// What [`Source::from_object`] adds to an object's own keys.
#[derive(Clone, Debug, Default)]
pub struct ObjectRules {
    /// The object's line, for messages.
    pub line: u64,
    /// The headers that are empty if the object lacks them.
    pub optional: Arc<[String]>,
    /// A header, and the time in ISO 8601 that it has if the object lacks it.
    pub time: Option<(String, String)>,
}

/// `bytes` as UTF-8, or as their byte order mark says, with `\n` after every line.
pub fn text_lines(bytes: impl Read + Send + 'static) -> impl Read + Send {
    Lines::new(Box::new(decoded(bytes, None)))
}

pub(super) struct Object {
    heading: Rc<Heading>,
    cells: Rc<[Cell]>,
    is_read: bool,
}

impl Object {
    pub(super) fn open(source: &Source, bytes: &[u8], rules: &ObjectRules) -> Result<Object, Error> {
        let here = |problem: Error| problem.at(format_args!("{}, line {}", source.name(), rules.line));
        let text = str::from_utf8(bytes)
            .map_err(|_| here(Error::new("the line is not in the encoding UTF-8", "send it as UTF-8")))?;
        let (mut header, mut cells) = (Vec::new(), Vec::new());
        let read = flatten(text, "", 0, &mut |key, value| {
            header.push(key);
            cells.push(cell_of(value));
        });
        read.map_err(|_| here(not_an_object()))?;

        let own = header.len();
        let mut imply = |key: &String, cell: Cell| {
            if !header.contains(key) && !header.iter().any(|other| fold(other) == fold(key)) {
                header.push(key.clone());
                cells.push(cell);
            }
        };
        for key in rules.optional.iter() {
            imply(key, Cell::default());
        }
        if let Some((key, time)) = &rules.time {
            imply(key, Cell::new(Kind::Time, time));
        }
        let empty = Vec::from_iter(header[own..].iter().filter(|key| rules.optional.contains(key)));
        let note = (!empty.is_empty())
            .then(|| format!("{}: a line without {} is taken to have null there", source.name(), quote_list(empty)));
        let heading = Heading { source: source.clone(), header, line: rules.line, titles: Vec::new(), note };
        Ok(Object { heading: Rc::new(heading), cells: cells.into(), is_read: false })
    }
}

impl TypedRows for Object {
    fn heading(&self) -> &Heading {
        &self.heading
    }

    fn unit(&self) -> &'static str {
        "line"
    }

    fn line(&self) -> u64 {
        self.heading.line
    }

    fn consumed(&self) -> u64 {
        self.heading.source.size()
    }

    fn cell(&self, column: usize) -> &Cell {
        &self.cells[column]
    }

    fn advance(&mut self) -> Result<bool, Error> {
        Ok(!std::mem::replace(&mut self.is_read, true))
    }

    fn rewound(&self) -> Result<Box<dyn TypedRows>, Error> {
        Ok(Box::new(Object { heading: Rc::clone(&self.heading), cells: Rc::clone(&self.cells), is_read: false }))
    }
}
