//! Which stream each row of a readings file is of, and that stream's attributes.

use foldhash::HashMap;
use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_tabular::{Numbers, Sheet, Source};
use veilsum_task::{Code, Task, show_stream};

use crate::attributes::{Absent, AttributeColumn, Fixed, Lack, Memory, Roster};
use crate::dataset::{Dataset, Gathered};
use crate::layout::attribute_columns;
use crate::limits;
use crate::reader::Known;
use crate::row_log::Origin;
use crate::stream_id::Ids;

/// Puts the bytes of the current row's `columns` into `spelling`, so that different cells give different bytes.
#[inline]
pub(crate) fn spell(sheet: &Sheet, columns: &[usize], spelling: &mut Vec<u8>) {
    spelling.clear();
    for &column in columns {
        let cell = sheet.bytes(column);
        spelling.extend_from_slice(&(cell.len() as u32).to_le_bytes());
        spelling.extend_from_slice(cell);
    }
}

pub(crate) struct Streams<'r, 'a> {
    pub(crate) ids: Ids,
    /// The columns of the id and the attributes.
    pub(crate) columns: Vec<usize>,
    pub(crate) attributes: Vec<AttributeColumn<'a>>,
    roster: Option<&'r Roster>,
    memory: Option<Memory<'r>>,
    absent: Vec<Absent<'a>>,
    /// Streams by their *spelling*: the bytes of a row's id and attribute cells, once checked.
    spelled: HashMap<Vec<u8>, usize>,
    /// The spellings, as [`limits::STREAMS`] counts them.
    counted: u64,
    /// The last row's spelling and stream.
    last: (Vec<u8>, Option<usize>),
    spelling: Vec<u8>,
}

impl<'r, 'a> Streams<'r, 'a> {
    pub(crate) fn new(
        task: &'a Task,
        (source, sheet): (&Source, &Sheet),
        (roster, memory): (Option<&'r Roster>, Option<Memory<'r>>),
        notes: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let ids = Ids::of_readings(task, sheet, source)?;
        let (attributes, absent) = attribute_columns(task, sheet, roster)?;
        if let Some(Absent { problem, .. }) = absent.first().filter(|_| memory.is_none()) {
            return Err(problem.clone());
        }
        if let Some(roster) = roster {
            let note = |absent: &Absent<'_>| {
                let header = quote(absent.fixed.header());
                format!(
                    "neither {} nor {} has a column {header}, so streams keep what they had",
                    roster.name,
                    sheet.name()
                )
            };
            notes.extend(absent.iter().map(note));
        }
        let columns =
            ids.columns().iter().copied().chain(attributes.iter().map(|attribute| attribute.column)).collect();
        let (spelled, counted, last, spelling) = Default::default();
        Ok(Streams { ids, columns, attributes, roster, memory, absent, spelled, counted, last, spelling })
    }

    /// The position of the current row's stream in the dataset.
    #[inline]
    pub(crate) fn of_row(
        &mut self,
        sheet: &Sheet,
        numbers: &mut Numbers,
        dataset: &mut Dataset<'_>,
        known: &mut Known,
    ) -> Result<usize, Error> {
        spell(sheet, &self.columns, &mut self.spelling);
        if let Some(stream) = self.last.1.filter(|_| self.spelling == self.last.0) {
            return Ok(stream);
        }
        let stream = match self.spelled.get(&self.spelling) {
            Some(&stream) => stream,
            None => self.newly_spelled(sheet, numbers, dataset, known)?,
        };
        std::mem::swap(&mut self.spelling, &mut self.last.0);
        Ok(*self.last.1.insert(stream))
    }

    /// A stream's codes as the file of streams gives them, or else as the gateway remembers them.
    fn codes_from_elsewhere(&self, task: &Task, sheet: &Sheet, id: &str) -> Result<(Vec<Code>, Lack), Error> {
        let row = self.roster.map(|roster| roster.codes(id)).transpose()?.flatten();
        let unlisted = self.roster.filter(|_| row.is_none());
        let remembered = match self.memory {
            Some(memory) if unlisted.is_some() || !self.absent.is_empty() => memory(id)?,
            _ => None,
        };
        let not_listed = |roster: &Roster| {
            let cause = format!("stream {} is not in {}", show_stream(id), roster.name);
            let fix = "add it there, with empty cells for unknown attributes; ids are text, so 007 is not 7";
            self.ids.at(sheet, Error::new(cause, fix))
        };
        if let Some(roster) = unlisted.filter(|_| remembered.is_none()) {
            return Err(not_listed(roster));
        }
        let (mut codes, version) =
            remembered.map_or((vec![0; task.code_count()], None), |(codes, version)| (codes, Some(version)));
        self.roster.zip(row).into_iter().for_each(|(roster, row)| roster.fill(task, row, &mut codes));

        // An attribute that an amendment has added is needed only for the rounds from then on.
        let mut lack: Lack = None;
        for (position, fixed) in Fixed::all(task).enumerate() {
            let (absent, first) =
                (self.absent.iter().find(|absent| absent.position == position), fixed.first_version(task));
            let problem = match (absent, unlisted) {
                _ if version >= Some(first.version()) => continue,
                (Some(absent), _) => absent.problem.clone().at(format_args!("stream {}", show_stream(id))),
                (None, Some(roster)) if roster.has[position] => not_listed(roster),
                _ => continue,
            };
            match fixed {
                Fixed::Attribute(attribute) if first.version() > 0 => codes[position] = attribute.null_code(),
                _ => return Err(problem),
            }
            if lack.as_ref().is_none_or(|(start, _)| first.start() < *start) {
                lack = Some((first.start(), Box::new(problem)));
            }
        }
        Ok((codes, lack))
    }

    fn newly_spelled(
        &mut self,
        sheet: &Sheet,
        numbers: &mut Numbers,
        dataset: &mut Dataset<'_>,
        known: &mut Known,
    ) -> Result<usize, Error> {
        self.counted += limits::counted_streams(self.spelling.len());
        limits::STREAMS.check(self.counted, known.bytes).map_err(|problem| problem.at(sheet.name()))?;
        let id = self.ids.read(sheet)?;
        let (mut codes, lack) = self.codes_from_elsewhere(dataset.task, sheet, &id)?;
        for attribute in &self.attributes {
            attribute.read(sheet, numbers, &mut codes)?;
        }
        let position = *known.streams.entry(id.clone()).or_insert_with(|| {
            let first_row = Origin::new(dataset.files.len() - 1, sheet.line());
            dataset.streams.push_back(Gathered {
                id: id.clone(),
                attributes: codes.clone(),
                first_row,
                lack,
                ..Gathered::default()
            });
            dataset.streams.len() - 1
        });
        let stream = &dataset.streams[position];
        if let Some(attribute) = self.attributes.iter().find(|attribute| attribute.differs(&stream.attributes, &codes))
        {
            return Err(attribute.changed(sheet, &id, &dataset.line_of(stream.first_row)));
        }
        self.spelled.insert(self.spelling.clone(), position);
        Ok(position)
    }
}
