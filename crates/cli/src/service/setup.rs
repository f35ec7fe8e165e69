//! `deploy`, `setup` and `trust`.

use std::path::PathBuf;

use veilsum_common::Error;
use veilsum_common::text::{quote, quote_list};
use veilsum_folder::{Card, Folder};
use veilsum_party::file;

use super::arguments::{Deploy, Setup};
use crate::output::shell_word;
use crate::{Outcome, read_task, say, tell};

pub(super) fn deploy(arguments: &Deploy) -> Outcome {
    let (text, task) = read_task(&arguments.task)?;
    let epsilon = if task.budget().is_some() { "--error 5% " } else { "" };
    let streams = if task.attributes().is_empty() && task.consent().is_none() { "" } else { " [--streams FILE]" };
    let request = if task.consent().is_some() { "--request VALUE " } else { "" };
    veilsum_folder::deploy(&arguments.dir, &text, [&arguments.leader, &arguments.helper], &arguments.requests)?;
    let [leader, helper, devices, analyst] =
        ["leader", "helper", "devices", "analyst"].map(|name| shell_word(arguments.dir.join(name)));
    say(&format!(
        "Made the four parties' folders. Next:\n  \
         veilsum serve {leader} &\n  \
         veilsum serve {helper} &\n  \
         veilsum upload {devices} READINGS.csv{streams}\n  \
         veilsum query {analyst} {request}{epsilon}\
         --sql \"SELECT COUNT(*) FROM readings WHERE time >= 'START' AND time < 'END'\""
    ))?;
    tell("note", "whoever holds both servers' folders can read everything; two organisations each run `veilsum setup`");
    Ok(())
}

pub(super) fn setup(arguments: &Setup) -> Outcome {
    let (text, _) = read_task(&arguments.task)?;
    let name = arguments.name.as_deref().unwrap_or(arguments.party.name());
    let folder =
        Folder::create(&arguments.dir, &text, arguments.party, name, arguments.address.as_ref(), &arguments.requests)?;
    let others = if arguments.party.role().is_some() { "every other party" } else { "both servers" };
    Ok(say(&format!(
        "Give {} to {others}, and no other file. Its fingerprint is {}.\nWith their cards, run: veilsum trust {} CARD...",
        shell_word(folder.directory().file(file::CARD)),
        folder.card()?.fingerprint(),
        shell_word(arguments.dir.clone()),
    ))?)
}

pub(super) fn trust(folder: &Folder, paths: &[PathBuf]) -> Outcome {
    let cards: Vec<Card> = paths.iter().map(|path| Card::read(path)).collect::<Result<_, Error>>()?;
    folder.trust(&cards)?;
    for card in &cards {
        let address = card.server.as_ref().map(|server| format!(" at {}", server.address)).unwrap_or_default();
        let requests = if card.requests.is_empty() {
            String::new()
        } else {
            format!(", who may request {}", quote_list(&card.requests))
        };
        say(&format!(
            "trusted the {} {}{address}{requests}, fingerprint {}",
            card.party,
            quote(&card.name),
            card.fingerprint()
        ))?;
    }
    Ok(())
}
