//! JSON Lines: an object on each line. Its keys are the headers, and those of an object within it are joined by a dot.

use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;
use veilsum_common::Error;
use veilsum_common::text::{thousands, tidy};

use super::typed::{Cell, EMPTY, Heading, Kind, TypedRows};
use crate::lines::{Lines, MAX_ROW_BYTES};
use crate::source::{Format, Source, unreadable};

const MAX_KEYS: usize = 1 << 16;

/// An object is one cell if it lies this deep, or if its key is this long.
const MAX_DEPTH: usize = 8;
const MAX_PATH_BYTES: usize = 256;

/// An object's members in order, with numbers still as they were spelled.
struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

pub(super) fn flatten(
    object: &str,
    path: &str,
    depth: usize,
    take: &mut impl FnMut(String, &str),
) -> serde_json::Result<()> {
    let mut parser = serde_json::Deserializer::from_str(object);
    for (key, value) in parser.deserialize_map(Members)? {
        let key = format!("{path}{}", tidy(&key));
        if value.get().starts_with('{') && depth < MAX_DEPTH && key.len() < MAX_PATH_BYTES {
            flatten(value.get(), &(key + "."), depth + 1, take)?;
        } else {
            take(key, value.get());
        }
    }
    parser.end()
}

struct Objects {
    lines: BufReader<Lines>,
    text: String,
    line: u64,
}

impl Objects {
    fn open(source: &Source) -> Result<Objects, Error> {
        Ok(Objects { lines: BufReader::new(Lines::new(source.text(Format::JsonLines)?)), text: String::new(), line: 0 })
    }

    /// Gives `take` the next object's keys and values, with the places of these in the line. Returns false at the end.
    fn advance(&mut self, source: &Source, mut take: impl FnMut(String, &str, usize)) -> Result<bool, Error> {
        self.text.clear();
        while self.text.trim().is_empty() {
            self.text.clear();
            self.line += 1;
            match self.lines.by_ref().take(MAX_ROW_BYTES).read_line(&mut self.text) {
                Ok(0) => return Ok(false),
                Ok(_) if !self.text.ends_with('\n') => {
                    return Err(self.refuse(
                        source,
                        "the line is past the limit of 64 MiB",
                        "put each object on a line",
                    ));
                }
                Ok(_) => {}
                Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                    return Err(self.refuse(source, "the line is not in the encoding UTF-8", "save the file as UTF-8"));
                }
                Err(error) => return Err(unreadable(source.name(), &error)),
            }
        }
        let start = self.text.as_ptr().addr();
        let read = flatten(&self.text, "", 0, &mut |key, value| take(key, value, value.as_ptr().addr() - start));
        read.map(|()| true).map_err(|_| not_an_object().at(format_args!("{}, line {}", source.name(), self.line)))
    }

    fn refuse(&self, source: &Source, cause: &str, fix: &str) -> Error {
        Error::new(cause, fix).at(format_args!("{}, line {}", source.name(), self.line))
    }
}

pub(super) struct JsonLines {
    heading: Rc<Heading>,
    columns: Rc<HashMap<String, usize>>,
    objects: Objects,
    /// For each column, the last row that had it, its cell there, and that cell's place in the line.
    cells: Vec<(u64, Cell, Range<usize>)>,
    row: u64,
}

impl JsonLines {
    /// Reads the whole file for its keys, as any line may bring a new one.
    pub(super) fn open(source: &Source) -> Result<JsonLines, Error> {
        let (mut objects, mut header, mut columns) = (Objects::open(source)?, Vec::new(), HashMap::default());
        while objects.advance(source, |key, _, _| {
            columns.entry(key).or_insert_with_key(|key: &String| {
                header.push(key.clone());
                header.len() - 1
            });
        })? {
            if header.len() > MAX_KEYS {
                let cause = format!("the file is past the limit of {} keys", thousands(MAX_KEYS as u64));
                return Err(objects.refuse(source, &cause, "give each line the same keys"));
            }
        }
        let heading = Heading { source: source.clone(), header, line: 1, titles: Vec::new(), note: None };
        JsonLines::start(Rc::new(heading), Rc::new(columns))
    }

    fn start(heading: Rc<Heading>, columns: Rc<HashMap<String, usize>>) -> Result<JsonLines, Error> {
        let cells = heading.header.iter().map(|key| (0, Cell::new(Kind::Text, key), 0..0)).collect();
        Ok(JsonLines { objects: Objects::open(&heading.source)?, heading, columns, cells, row: 0 })
    }
}

pub(super) fn not_an_object() -> Error {
    Error::new(
        "the line is not one JSON object",
        "put each whole object on a line with no comma after it, and write null for NaN; `jq -c .` does both",
    )
}

pub(super) fn cell_of(value: &str) -> Cell {
    match value.as_bytes() {
        b"null" => Cell::default(),
        [b'-' | b'0'..=b'9', ..] => Cell::new(Kind::Number, value),
        [b'[' | b'{', ..] => Cell::new(Kind::Unreadable, "the value is a list, or is nested too deep"),
        [b'"', ..] => serde_json::from_str::<String>(value).map_or_else(
            |_| Cell::new(Kind::Unreadable, "the text has half a character"),
            |text| Cell::new(Kind::Text, text.trim()),
        ),
        _ => Cell::new(Kind::Text, value),
    }
}

impl TypedRows for JsonLines {
    fn heading(&self) -> &Heading {
        &self.heading
    }

    fn unit(&self) -> &'static str {
        "line"
    }

    fn line(&self) -> u64 {
        self.objects.line.max(1)
    }

    fn consumed(&self) -> u64 {
        self.objects.lines.get_ref().consumed
    }

    fn cell(&self, column: usize) -> &Cell {
        Some(&self.cells[column]).filter(|(row, ..)| *row == self.row).map_or(&EMPTY, |(_, cell, _)| cell)
    }

    fn advance(&mut self) -> Result<bool, Error> {
        self.row += 1;
        self.objects.advance(&self.heading.source, |key, value, start| {
            let Some(last) = self.columns.get(&key).map(|&column| &mut self.cells[column]) else { return };
            let cell =
                if last.0 == self.row { Cell::new(Kind::Unreadable, "the key comes twice") } else { cell_of(value) };
            *last = (self.row, cell, start..start + value.len());
        })
    }

    fn rewound(&self) -> Result<Box<dyn TypedRows>, Error> {
        Ok(Box::new(JsonLines::start(Rc::clone(&self.heading), Rc::clone(&self.columns))?))
    }

    fn spelling(&self, column: usize) -> Option<(&str, Range<usize>)> {
        Some((&self.objects.text, self.cells[column].2.clone()))
    }
}
