//! `status`, `cancel`, `admit`, `amend`, `revoke`, `rotate`, `backup`, `restore` and `resume`.

use std::path::Path;
use std::time::Duration;

use veilsum_client::{QueryStatus, round_of, stream_id};
use veilsum_common::text::{counted, printable, quote, quote_list};
use veilsum_folder::{Folder, Party, Revocation};
use veilsum_party::file;
use veilsum_task::show_stream;

use super::arguments::Revoke;
use super::once_admitted;
use crate::output::{Format, write_status};
use crate::{Outcome, print, read_task, say, tell};

pub(super) fn status(folder: &Folder, format: Format) -> Outcome {
    let mut report = veilsum_client::status(folder)?;
    let queries = if matches!(format, Format::Table) { std::mem::take(&mut report.queries) } else { Vec::new() };
    let report = serde_json::to_value(report)?;
    Ok(print(|out| {
        write_status(&report, format, out)?;
        queries.iter().try_for_each(|query| writeln!(out, "query {:<18} {}", query.id, describe(query)))
    })?)
}

fn describe(QueryStatus { state, analyst, seconds, is_preview, sql, .. }: &QueryStatus) -> String {
    let (kind, words) = (if *is_preview { "preview of " } else { "" }, sql.split_whitespace().collect::<Vec<_>>());
    printable(&format!("{state}, asked {seconds} s ago by {}: {kind}{}", quote(analyst), words.join(" ")))
}

pub(super) fn cancel(folder: &Folder, id: &str) -> Outcome {
    veilsum_client::cancel(folder, id)?;
    Ok(say(&format!("cancelled query {id}"))?)
}

pub(super) fn admit(folder: &Folder) -> Outcome {
    let other = folder.role()?.peer();
    if !folder.task().holds_changes() {
        return Ok(say("admitted 0 readings: in dp mode every change counts at once, so none is held")?);
    }
    let admitted = veilsum_client::admit(folder)?;
    let (readings, streams) = (counted(admitted.readings, "reading"), counted(admitted.streams, "stream"));
    let erasures =
        if admitted.erasures > 0 { format!(", with {}", counted(admitted.erasures, "erasure")) } else { String::new() };
    let effect = match admitted.readings + admitted.erasures {
        0 if admitted.is_in_force => return Ok(say("admitted 0 readings: nothing is held now")?),
        _ if admitted.is_in_force => "they count now".to_owned(),
        _ => format!("they count once the {other}'s operator has admitted them too"),
    };
    if let Some(least) = folder.task().min_streams().filter(|&least| (1..least.into()).contains(&admitted.streams)) {
        tell(
            "note",
            &format!(
                "these are fewer streams than min_streams = {least}, so answers from before and after can show their changes"
            ),
        );
    }
    Ok(say(&format!("admitted changes to {readings} of {streams}{erasures}; {effect}"))?)
}

pub(super) fn amend(folder: &Folder, new_task: &Path, from: &str) -> Outcome {
    let (other, (text, _), start) = (folder.role()?.peer(), read_task(new_task)?, round_of(folder.task(), from)?);
    let amended = veilsum_client::amend(folder, &text, start)?;
    let effect = if amended.is_in_force {
        "it is in force, and gateways and analysts fetch it by themselves".to_owned()
    } else {
        format!("it takes effect once the {other}'s operator has approved the same file and time")
    };
    Ok(say(&format!(
        "approved version {} of the task from {} on; {effect}",
        amended.version,
        folder.task().calendar().format(start)
    ))?)
}

pub(super) fn revoke(arguments: &Revoke) -> Outcome {
    let folder = Folder::open(&arguments.folder)?;
    let (role, task) = (folder.role()?, folder.task());
    let card = arguments.analyst.as_ref().map(|name| (Party::Analyst, name));
    if let Some((party, name)) = card.or(arguments.devices.as_ref().map(|name| (Party::Devices, name))) {
        folder.revoke_card(party, name)?;
        return Ok(say(&format!("the {role} now refuses the card of {}", quote(name)))?);
    }
    let (stream, from_round) =
        (stream_id(task, &arguments.stream)?, arguments.from.as_ref().map(|time| round_of(task, time)).transpose()?);
    folder.revoke_stream(Revocation { stream: stream.clone(), from_round })?;
    match veilsum_client::status(&folder) {
        Ok(report) if !report.revoked_but_unknown.contains(&stream) => {}
        Ok(_) => tell("warning", "no stream has enrolled under this id, so check it; ids are text, and case matters"),
        Err(_) => tell(
            "warning",
            "the server does not answer, so the id was not checked; `veilsum status` lists unknown ones",
        ),
    }
    let readings = match from_round {
        Some(round) => {
            format!("its readings from {} on will be dropped{}", task.calendar().format(round), once_admitted(task))
        }
        None => "its accepted readings still count".into(),
    };
    Ok(say(&format!("the {role} now refuses stream {}; {readings}", show_stream(&stream)))?)
}

pub(super) fn rotate(folder: &Folder, overlap: Duration) -> Outcome {
    let overlap_ends = veilsum_common::time::now() + overlap.as_micros() as i64;
    let generation = folder.rotate(overlap_ends)?;
    let until = folder.task().calendar().zone().format(overlap_ends - overlap_ends % veilsum_common::time::SECOND);
    say(&format!(
        "the {} now has key {generation}; older keys take enrolments until {until} at the latest",
        folder.role()?
    ))?;
    tell("note", &format!("make a new safe copy of {}", file::SECRETS));
    Ok(())
}

pub(super) fn back_up(folder: &Folder, copy: &Path) -> Outcome {
    veilsum_server::back_up(folder, copy)?;
    Ok(say(&format!("wrote {}; it holds the {}'s keys for every stream", copy.display(), folder.role()?))?)
}

pub(super) fn restore(folder: &Folder, backup: &Path) -> Outcome {
    let replaced = veilsum_server::restore(folder, backup)?;
    say(&format!("restored; once started, the {} takes what it lacks from the other server", folder.role()?))?;
    if let Some(path) = replaced {
        tell("note", &format!("the replaced database is now {}", path.display()));
    }
    tell("note", "if the other server is restored too, run `veilsum upload` at every gateway, which sends the rest");
    Ok(())
}

pub(super) fn resume(folder: &Folder) -> Outcome {
    let given_up = veilsum_client::resume(folder)?;
    if given_up.is_empty() {
        return Ok(say("the leader waits for no gateway, and answers queries from what it has")?);
    }
    Ok(say(&format!("queries are answered again, without what was lost of these gateways: {}", quote_list(&given_up)))?)
}
