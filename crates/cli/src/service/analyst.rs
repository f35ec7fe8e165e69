//! `query` and `budget`.

use veilsum_client::Analyst;
use veilsum_folder::Folder;

use super::arguments::{Budget, Query};
use crate::progress::spinner;
use crate::{Outcome, present, show, tell};

pub(super) fn query(arguments: &Query) -> Outcome {
    let folder = Folder::open(&arguments.folder)?;
    let (analyst, leader) = (Analyst::open(&folder)?, veilsum_client::connect(&folder, arguments.retry_for)?);
    let preview = analyst.preview(&leader, arguments.asking.inquiry().fresh(arguments.fresh))?;
    for note in
        preview.notes().iter().chain(&preview.spending_note()).chain(&preview.sealing_note().filter(|_| !arguments.yes))
    {
        tell("note", note);
    }
    let waiting = spinner("answering");
    let table = preview.answer(&leader, &mut getrandom::SysRng)?;
    drop(waiting);
    present(&table, folder.task(), &arguments.asking)
}

pub(super) fn budget(arguments: &Budget) -> Outcome {
    let folder = Folder::open(&arguments.folder)?;
    let table = Analyst::open(&folder)?.budget(&veilsum_client::connect(&folder, arguments.retry_for)?)?;
    show(&table, arguments.format)
}
