//! Comparing a database with its archive's files, where its record does not say how many shards it must list.
//!
//! A server that has lost a shard leaves out readings whose masks the other server adds, so every total would be noise.

use veilsum_common::{Error, Reason};
use veilsum_store::Durability;
use veilsum_task::Round;

use super::record::enrolments_in_shards;
use crate::archive::{Directory, File, Row};
use crate::replica::{Replica, State, StreamLedger};

impl Replica {
    /// Finds out from the files whether the list of them has lost its end, and records what that list must cover.
    pub(super) fn compare_with_files(&self, state: &mut State, directory: &Directory) -> Result<(), Error> {
        let State { ledger, journal, .. } = state;
        let (listed, streams) = (enrolments_in_shards(ledger), ledger.members().len());
        if let Err(error) = directory.claim(&self.archive_owner(), true) {
            let is_in_use = listed > 0 || journal.progress.archived.count() > 0;
            let cause = format_args!("the database must be compared with its archive once, but {}", error.cause());
            let refusal = Error::refused(Reason::Storage, cause).with_fix(error.fix());
            return if is_in_use && listed < streams as u64 { Err(refusal) } else { Ok(()) };
        }
        let lost = find_lost_reading(directory, ledger)?;
        // An enrolment past the list is recorded too, so that the damage shows even without the archive.
        let due = lost.as_ref().map_or(listed, |&(enrolment, _)| enrolment + 1);
        if lost.is_none() || due > listed {
            journal.progress.enrolments = Some(due);
            // A full disk must not stop a server from starting. The next start then compares again.
            let _ = journal.write(&[journal.progress.put()], Durability::Now);
        }
        match lost {
            Some((_, file)) => {
                Err(Error::damaged(format_args!("it lacks readings that its archive has in {}", file.name())))
            }
            None => Ok(()),
        }
    }
}

/// An enrolment and a file with a reading of it that the ledger has lost.
///
/// A crash or a restore also leaves files that the database does not name, but the ledger has all their readings of the
/// rounds that it has sealed: under version 1, which wrote the files that count here, these never changed. The last
/// shard is read too, as a pass may have made it anew in place of a lost one.
fn find_lost_reading(directory: &Directory, ledger: &StreamLedger) -> Result<Option<(u64, File)>, Error> {
    let (store, sealed) =
        (&ledger.holdings.stores()[0], ledger.summary.sealed.within(&(ledger.summary.first_kept..Round::MAX)));
    let mut files = directory.reader();
    for (measure, file) in directory.find_runs(store.catalog.shards().len().saturating_sub(1))? {
        let mut lost = None;
        files.runs(&file, |Row { enrolment, first_round: first, generation, words }| {
            if generation.is_some() {
                return Some(());
            }
            let round_bytes = 8 * store.measures().contains(&measure).then(|| store.task.width(measure))?;
            let due = sealed.within(&(first..first + (words.len() / round_bytes) as Round));
            if store.rows().get(enrolment).is_some_and(|held| due.without(held).count() > 0) {
                lost = Some(enrolment as u64);
            }
            Some(())
        })?;
        if let Some(enrolment) = lost {
            return Ok(Some((enrolment, file)));
        }
    }
    Ok(None)
}
