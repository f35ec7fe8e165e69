//! Columns of consent that a task would pass over.

use veilsum_common::Error;
use veilsum_common::text::{fold, quote, toml_string};
use veilsum_tabular::Sheet;
use veilsum_task::Task;

/// The header of policies, unless a task names another.
pub(crate) const CONSENT_HEADER: &str = "consent";

/// Whether a header is like `Consent`, `has_consent` or `ConsentGiven`.
pub(crate) fn mentions_consent(header: &str) -> bool {
    fold(header).contains(CONSENT_HEADER)
}

/// Whoever exported a column of consent thinks that it counts, so a task must say what it is.
pub(crate) fn check_heeded(task: &Task, sheet: &Sheet) -> Result<(), Error> {
    if task.consent().is_some() {
        return Ok(());
    }
    let named = task.headers().chain(task.columns().ignore.iter().map(String::as_str));
    let named: Vec<String> = named.map(fold).collect();
    let is_unheeded = |header: &&String| mentions_consent(header) && !named.contains(&fold(header));
    let Some(header) = sheet.header().iter().find(is_unheeded) else { return Ok(()) };
    let cause = format!(
        "there is a column {}, but the task has no [consent], so streams that gave none would count",
        quote(header)
    );
    let fix = format!(
        "add [consent] to the task, as docs/consent.md shows; if the column does not limit who counts, \
         set ignore = [{}] under [columns]",
        toml_string(header)
    );
    Err(sheet.at_header(Error::new(cause, fix)))
}

/// The problem of a cell of consent, in words that show no part of it.
pub(crate) fn not_a_policy() -> Error {
    Error::new(
        "the value is not a policy that [consent] allows",
        "write it as docs/consent.md shows; `veilsum run` says what is wrong with it",
    )
}
