//! The commands of a deployment.

mod agent;
mod analyst;
pub(crate) mod arguments;
mod devices;
mod makers;
mod operator;
mod setup;
mod views;

use veilsum_folder::Folder;
use veilsum_task::Task;

use crate::Outcome;
use arguments::Command;

pub(crate) fn run(command: &Command) -> Outcome {
    match command {
        Command::Deploy(arguments) => setup::deploy(arguments),
        Command::Setup(arguments) => setup::setup(arguments),
        Command::Trust { folder, cards } => setup::trust(&Folder::open(folder)?, cards),
        Command::Upload(arguments) => devices::upload(arguments),
        Command::Agent(arguments) => agent::run(arguments),
        Command::Withdraw(arguments) => devices::withdraw(arguments),
        Command::Erase(arguments) => devices::erase(arguments),
        Command::Profile(arguments) => makers::profile(arguments),
        Command::Voucher(arguments) => makers::voucher(arguments),
        Command::Admit { folder } => operator::admit(&Folder::open(folder)?),
        Command::Amend { folder, new_task, from } => operator::amend(&Folder::open(folder)?, new_task, from),
        Command::Query(arguments) => analyst::query(arguments),
        Command::Budget(arguments) => analyst::budget(arguments),
        Command::View(command) => views::run(command),
        Command::Serve { folder } => Ok(veilsum_server::serve(&Folder::open(folder)?)?),
        Command::Status { folder, format } => operator::status(&Folder::open(folder)?, *format),
        Command::Cancel { folder, id } => operator::cancel(&Folder::open(folder)?, id),
        Command::Resume { folder } => operator::resume(&Folder::open(folder)?),
        Command::Revoke(arguments) => operator::revoke(arguments),
        Command::Rotate { folder, overlap } => operator::rotate(&Folder::open(folder)?, *overlap),
        Command::Backup { folder, file } => operator::back_up(&Folder::open(folder)?, file),
        Command::Restore { folder, file } => operator::restore(&Folder::open(folder)?, file),
    }
}

/// The end of a sentence that says when a stream's readings stop counting.
fn once_admitted(task: &Task) -> &'static str {
    if task.holds_changes() { "; in sealed rounds that is held until both operators run `veilsum admit`" } else { "" }
}
