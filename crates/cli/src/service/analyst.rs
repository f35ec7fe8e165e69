//! `query` and `budget`.

use std::time::Duration;

use veilsum_client::{Analyst, Preview, Views};
use veilsum_common::Error;
use veilsum_folder::Folder;
use veilsum_sql::Table;

use super::arguments::{Budget, Query};
use crate::output::Format;
use crate::progress::spinner;
use crate::{Outcome, present, show, tell};

/// How many queries `budget` lists beside the periods.
const LATEST_QUERIES: usize = 20;

pub(super) fn query(arguments: &Query) -> Outcome {
    let folder = Folder::open(&arguments.folder)?;
    if let Some(columns) = describe(&folder, &arguments.asking.sql)? {
        return present(&columns, folder.task(), &arguments.asking);
    }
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

/// The answer to a `DESCRIBE`. It has what amendments have added if the leader is up, and needs no server otherwise.
fn describe(folder: &Folder, sql: &str) -> Result<Option<Table>, Error> {
    if let Ok(None) = Table::described(folder.task(), sql) {
        return Ok(None);
    }
    let (analyst, leader) = (Analyst::open(folder)?, veilsum_client::connect(folder, Duration::ZERO)?);
    let is_current = analyst.fetch_amendments(&leader).is_ok();
    let columns = Table::described(analyst.task(), sql)?;
    if !is_current {
        tell("note", "the leader did not answer, so these columns may lack what an amendment has added");
    }
    Ok(columns)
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
