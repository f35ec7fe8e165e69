//! `query` and `budget`.

use veilsum_client::{Analyst, Preview, Views};
use veilsum_folder::Folder;

use super::arguments::{Budget, Query};
use crate::output::Format;
use crate::progress::spinner;
use crate::{Outcome, present, show, tell};

/// How many queries `budget` lists beside the periods.
const LATEST_QUERIES: usize = 20;

pub(super) fn query(arguments: &Query) -> Outcome {
    let folder = Folder::open(&arguments.folder)?;
    let (analyst, leader) = (Analyst::open(&folder)?, veilsum_client::connect(&folder, arguments.retry_for)?);
    let inquiry = arguments.asking.inquiry().fresh(arguments.fresh);
    let views = Views::open(&folder)?;
    let warn = |preview: &Preview<'_>| super::views::tell_notes(&views.warnings_for(&leader, preview));
    if let Some(tolerance) = arguments.asking.error {
        let waiting = spinner("answering");
        let warn = |preview: &Preview<'_>| waiting.suspend(|| warn(preview));
        let table = analyst.answer_within(&leader, inquiry, tolerance, &warn, &mut getrandom::SysRng)?;
        drop(waiting);
        return present(&table, folder.task(), &arguments.asking);
    }
    let preview = analyst.preview(&leader, inquiry)?;
    for note in
        preview.notes().iter().chain(&preview.spending_note()).chain(&preview.sealing_note().filter(|_| !arguments.yes))
    {
        tell("note", note);
    }
    warn(&preview);
    let waiting = spinner("answering");
    let table = preview.answer(&leader, &mut getrandom::SysRng)?;
    drop(waiting);
    present(&table, folder.task(), &arguments.asking)
}

pub(super) fn budget(arguments: &Budget) -> Outcome {
    let folder = Folder::open(&arguments.folder)?;
    let (analyst, leader) = (Analyst::open(&folder)?, veilsum_client::connect(&folder, arguments.retry_for)?);
    let mut spending = analyst.spending(&leader)?;
    let (task, budget) = (analyst.task(), analyst.own_budget()?);
    if !arguments.queries {
        show(&veilsum_sql::balance(task, budget, &spending), arguments.format)?;
        // A program's output is one table.
        if !matches!(arguments.format, Format::Table) || spending.purchases.is_empty() {
            return Ok(());
        }
        let earlier = spending.purchases.len().saturating_sub(LATEST_QUERIES);
        spending.unlisted += spending.purchases.drain(..earlier).count() as u64;
    }
    show(&veilsum_sql::purchases(task, budget, &spending), arguments.format)
}
