//! Times and stream ids as a user gives them outside a file.

use veilsum_common::Error;
use veilsum_common::text::{counted, quote, quote_list, tidy};
use veilsum_task::{ID_SEPARATOR, Round, Task};

/// The round of a time such as `2026-03-01 14:30`, or of `now`.
pub fn round_of(task: &Task, text: &str) -> Result<Round, Error> {
    let calendar = task.calendar();
    let instant = if text == "now" {
        Some(veilsum_common::time::now())
    } else {
        calendar.zone().parse(text).map(|(_, instant)| instant)
    };
    let invalid = || {
        Error::new(
            format!("{} is not a time", quote(text)),
            "write it like 2026-03-01 or '2026-03-01 14:30', or as now",
        )
    };
    instant.map(|instant| calendar.round_of(instant)).ok_or_else(invalid)
}

/// Several streams' ids from the parts of one after the other.
pub fn stream_ids(task: &Task, parts: &[String]) -> Result<Vec<String>, Error> {
    parts.chunks(task.columns().id_parts()).map(|parts| stream_id(task, parts)).collect()
}

/// A stream's id from its parts, as a file would give it.
pub fn stream_id(task: &Task, parts: &[String]) -> Result<String, Error> {
    let (columns, count) = (&task.columns().stream, task.columns().id_parts());
    if parts.len() != count {
        let cause = format!("a stream's id has {} in this task", counted(count as u64, "part"));
        let each = if columns.is_empty() { String::new() } else { format!(" for each of {}", quote_list(columns)) };
        return Err(Error::new(cause, format!("give the option once{each}")));
    }
    Ok(parts.iter().map(|part| tidy(part)).collect::<Vec<String>>().join(ID_SEPARATOR))
}
