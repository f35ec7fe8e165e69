//! The audit log: a line of JSON for each request of a known analyst. It is a file and not part of
//! the database, so restoring a backup erases none of it.

use std::io::{self, Write};
use std::time::Duration;

use serde_json::json;
use veilsum_engine::replica::Asked;
use veilsum_folder::file;
use veilsum_protocol::{Reason, Refusal, Route};
use veilsum_store::files;

use crate::node::Node;

pub(crate) fn record(
    node: &Node,
    route: Route,
    asked: &Asked,
    refusal: Option<&Refusal>,
    time: Duration,
) -> Result<(), Refusal> {
    let outcome = match (refusal, route) {
        (Some(refusal), _) => refusal.reason.slug(),
        // The order for a share follows, and is recorded.
        (None, Route::PeerChecks) => return Ok(()),
        (None, Route::Previews) => "previewed",
        (None, _) => "answered",
    };
    let calendar = node.folder.task().calendar();
    let window: Vec<[String; 2]> =
        asked.window.ranges().map(|rounds| [rounds.start, rounds.end].map(|round| calendar.format(round))).collect();
    let line = json!({
        "version": 1,
        "time": calendar.zone().format(veilsum_local::now()),
        "analyst": asked.analyst,
        "sql": asked.sql,
        "window": window,
        "outcome": outcome,
    });
    tracing::info!(analyst = asked.analyst, outcome, milliseconds = time.as_millis() as u64, "query");
    append(node, &format!("{line}\n")).map_err(|error| {
        Refusal::new(Reason::Storage, format_args!("the {} cannot write its audit log: {error}", node.role))
    })
}

/// The file is opened each time, so it can be rotated by renaming it.
fn append(node: &Node, line: &str) -> io::Result<()> {
    let mut file = files::private().create(true).append(true).open(node.folder.file(file::AUDIT))?;
    file.lock()?;
    let before = file.metadata()?.len();
    // Half a line would spoil the next.
    file.write_all(line.as_bytes()).and_then(|()| file.sync_data()).inspect_err(|_| drop(file.set_len(before)))
}
