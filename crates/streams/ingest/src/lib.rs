//! Tables to a task's readings, and a task drafted from tables.
//!
//! Whatever is ambiguous or wrong is a [`Error`] that names the file, the line, the column and
//! the fix. Whatever is skipped, rounded or clamped is counted in a note. `docs/input.md` lists
//! the spellings.

mod attributes;
mod cells;
mod clock;
mod consent;
mod dataset;
mod dimensions;
mod events;
mod infer;
mod layout;
mod limits;
mod live_register;
mod notes;
mod picker;
mod reader;
mod register;
mod repeated_hour;
mod row_log;
mod settle;
mod slots;
mod stream_id;
mod streams;

pub use attributes::Memory;
pub use dataset::{Dataset, Stream};
pub use events::{EventReader, Events, Line};
pub use infer::{Choice, Draft, DraftOptions, Question, draft_task, draft_task_asking, draft_task_with};
pub use live_register::LiveRegisters;
use veilsum_common::Error;
use veilsum_tabular::Source;
use veilsum_task::Task;

/// A task file's text, and the task.
pub fn read_task(source: &Source) -> Result<(String, Task), Error> {
    let text = source.read_text()?;
    let task = Task::parse(&text).map_err(|problem| problem.at(source.name()))?;
    Ok((text, task))
}
