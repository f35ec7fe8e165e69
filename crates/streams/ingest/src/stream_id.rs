//! Stream ids, which may span several columns, or be a file's name.

use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_tabular::{Sheet, Source};
use veilsum_task::{ID_SEPARATOR, Task};

/// In a file of streams, the header of the ids that are names of files. Without it they are in the first column.
pub(crate) const NAME_HEADER: &str = "stream";

/// Where a file has its streams' ids.
pub(crate) enum Ids {
    Columns(Vec<usize>),
    /// All its rows are of this stream.
    Given(String),
}

impl Ids {
    pub(crate) fn of_readings(task: &Task, sheet: &Sheet, source: &Source) -> Result<Ids, Error> {
        let refuse = |cause: &str, fix: &str| Error::new(cause, fix).at(source.name());
        let id = match (source.stream(), &task.columns().stream[..]) {
            (None, []) => source.stem().ok_or_else(|| {
                refuse(
                    "the task names each stream after its file, and this has no name",
                    "name the stream with --stream, or in Python with stream=",
                )
            })?,
            (None, _) => return Ids::of_streams(task, sheet),
            (Some(id), []) => id.to_owned(),
            (Some(id), [header]) if sheet.columns_under(header).is_none() => id.to_owned(),
            (Some(_), _) => {
                return Err(refuse(
                    "one stream is named for it, but the task takes ids from its columns",
                    "leave out --stream",
                ));
            }
        };
        if id.is_empty() || id.contains(char::is_control) {
            return Err(refuse(
                &format!("the stream id {} is empty, or holds a control character", quote(&id)),
                "choose another",
            ));
        }
        Ok(Ids::Given(id))
    }

    /// Those of a file that has a column for them.
    pub(crate) fn of_streams(task: &Task, sheet: &Sheet) -> Result<Ids, Error> {
        if task.columns().stream.is_empty() {
            return Ok(Ids::Columns(vec![sheet.find(NAME_HEADER)?.unwrap_or(0)]));
        }
        let require = |header: &String| {
            sheet.require(header, "`stream` under [columns] in the task, or name the file's one stream with --stream")
        };
        task.columns().stream.iter().map(require).collect::<Result<_, _>>().map(Ids::Columns)
    }

    pub(crate) fn columns(&self) -> &[usize] {
        if let Ids::Columns(columns) = self { columns } else { &[] }
    }

    /// Says that a problem is with the current row's id.
    pub(crate) fn at(&self, sheet: &Sheet, problem: Error) -> Error {
        match self.columns().first() {
            Some(&column) => sheet.at(column, problem),
            None => problem.at(sheet.name()),
        }
    }

    /// The id of the current row's stream.
    pub(crate) fn read(&self, sheet: &Sheet) -> Result<String, Error> {
        if let Ids::Given(id) = self {
            return Ok(id.clone());
        }
        let mut parts = Vec::new();
        for &column in self.columns() {
            let part = sheet.text(column)?;
            // Two ids that look the same would otherwise be two streams.
            if part.contains(char::is_control) {
                let cause = format!("the stream id {} holds a control character", quote(&part));
                return Err(sheet.at(column, Error::new(cause, "remove it")));
            }
            if sheet.is_lossy(column) {
                let cause = format!("the stream id {} is a number that may have lost digits", quote(&part));
                return Err(sheet.at(column, Error::new(cause, "read the ids as text from their source")));
            }
            parts.push(part);
        }
        if parts.iter().all(String::is_empty) {
            return Err(self.at(sheet, Error::new("the stream id is empty", "give the row its id, or remove it")));
        }
        Ok(parts.join(ID_SEPARATOR))
    }
}
