//! Stream ids, which may span several columns.

use veilsum_task::text::quote;
use veilsum_task::{Problem, Task};

use crate::sheet::Sheet;

/// Joins the parts of a composite id. No part may hold it, so different parts give different ids.
const SEPARATOR: &str = "\u{1f}";

pub(crate) fn columns(task: &Task, sheet: &Sheet) -> Result<Vec<usize>, Problem> {
    task.columns().stream.iter().map(|header| sheet.require(header, "`stream` under [columns] in the task")).collect()
}

/// The id of the current row's stream.
pub(crate) fn read(sheet: &Sheet, columns: &[usize]) -> Result<String, Problem> {
    let mut parts = Vec::new();
    for &column in columns {
        let part = sheet.text(column)?;
        // Two ids that look the same would otherwise be two streams.
        if part.contains(char::is_control) {
            let cause = format!("the stream id {} holds a control character", quote(&part));
            return Err(sheet.at(column, Problem::new(cause, "remove it")));
        }
        parts.push(part);
    }
    if parts.iter().all(String::is_empty) {
        return Err(sheet.at(columns[0], Problem::new("the stream id is empty", "give the row its id, or remove it")));
    }
    Ok(parts.join(SEPARATOR))
}

/// An id, for a message.
pub(crate) fn show(id: &str) -> String {
    id.split(SEPARATOR).map(quote).collect::<Vec<_>>().join(" / ")
}
