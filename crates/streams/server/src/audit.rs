//! The audit log: a line of JSON for each request of a known analyst. It is a file and not part of
//! the database, so restoring a backup erases none of it.

use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde_json::json;
use veilsum_common::{Error, Reason};
use veilsum_folder::Folder;
use veilsum_store::files;
use veilsum_task::Round;

use crate::queries::Query;

pub(crate) const PREVIEWED: &str = "previewed";
/// Written before anything is spent, and at the leader sealed, in case the server dies before the answer.
pub(crate) const ASKED: &str = "asked";
pub(crate) const ANSWERED: &str = "answered";
/// The analyst hung up, or at the helper the leader did.
pub(crate) const ABANDONED: &str = "abandoned";

/// The log shares a disk with the database, so requests that get no answer must not fill it.
const UNANSWERED_SQL_CHARS: usize = 2000;
const FILE: &str = "audit.jsonl";
const REVOKED_INTERVAL: Duration = Duration::from_secs(60);

/// When each revoked analyst was last recorded. It is locked while a line is written.
#[derive(Default)]
pub(crate) struct Audit(Mutex<HashMap<String, Instant>>);

impl Audit {
    /// `outcome` is one of the constants here, or a refusal's slug.
    pub(crate) fn record(&self, folder: &Folder, Query { id, asked, .. }: &Query, outcome: &str) -> Result<(), Error> {
        let sql_chars = if outcome == ANSWERED { usize::MAX } else { UNANSWERED_SQL_CHARS };
        let mut revoked = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if asked.is_revoked {
            if revoked.get(&asked.analyst).is_some_and(|last| last.elapsed() < REVOKED_INTERVAL) {
                return Ok(());
            }
            revoked.insert(asked.analyst.clone(), Instant::now());
        }
        let calendar = folder.task().calendar();
        let edges = |rounds: Range<Round>| {
            [
                (rounds.start > calendar.span().start).then(|| calendar.format(rounds.start)),
                Some(calendar.format(rounds.end)),
            ]
        };
        let line = json!({
            "version": 1,
            "time": calendar.zone().format(veilsum_common::time::now()),
            "id": id,
            "analyst": asked.analyst,
            "outcome": outcome,
            "window": asked.window.ranges().map(edges).collect::<Vec<[Option<String>; 2]>>(),
            "epsilon": asked.inquiry.epsilon.map(|epsilon| epsilon.to_string()),
            "request": asked.inquiry.request.as_ref().map(|request| request.chars().take(sql_chars).collect::<String>()),
            "sql_bytes": asked.inquiry.sql.len(),
            "sql": asked.inquiry.sql.chars().take(sql_chars).collect::<String>(),
        });
        append(folder, &format!("{line}\n"))
            .map_err(|error| Error::refused(Reason::Storage, format_args!("its audit log cannot be written: {error}")))
    }
}

/// The file is opened each time, so it can be rotated by renaming it.
fn append(folder: &Folder, line: &str) -> io::Result<()> {
    let mut file = files::private().create(true).append(true).open(folder.directory().file(FILE))?;
    let before = file.metadata()?.len();
    // Half a line would spoil the next.
    file.write_all(line.as_bytes()).and_then(|()| file.sync_data()).inspect_err(|_| drop(file.set_len(before)))
}
