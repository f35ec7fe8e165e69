//! Stream ids, which may span several columns.

use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_tabular::Sheet;
use veilsum_task::{ID_SEPARATOR, Task};

pub(crate) fn columns(task: &Task, sheet: &Sheet) -> Result<Vec<usize>, Error> {
    task.columns().stream.iter().map(|header| sheet.require(header, "`stream` under [columns] in the task")).collect()
}

/// The id of the current row's stream.
pub(crate) fn read(sheet: &Sheet, columns: &[usize]) -> Result<String, Error> {
    let mut parts = Vec::new();
    for &column in columns {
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
        return Err(sheet.at(columns[0], Error::new("the stream id is empty", "give the row its id, or remove it")));
    }
    Ok(parts.join(ID_SEPARATOR))
}
