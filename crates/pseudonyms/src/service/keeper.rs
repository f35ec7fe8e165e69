//! Keeping a server of pseudonyms in step with its folder: its clients, and the dealer's files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use veilsum_common::Error;
use veilsum_common::time::now;
use veilsum_party::file;
use veilsum_store::Sqlite;

use crate::folder::{ServerFolder, ServerSettings};
use crate::{Material, Report, Server, ServerStatus, Supply};

/// How long one refresh takes files in. A client may be waiting for it.
const INTAKE_TIME: Duration = Duration::from_secs(2);

/// How long a file that was refused is left alone, unless it changes.
const RETRY_TIME: Duration = Duration::from_secs(30);

const START_AFRESH: &str = "never restore it, as material that serves twice gives away the key; destroy every copy of \
                            its .lot files, remove veilsum.db* and spent.toml, and have the dealer refill";

pub(super) struct Keeper {
    pub(super) server: Server,
    pub(super) settings: ServerSettings,
    number: u8,
    folder: ServerFolder,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    refused: BTreeMap<PathBuf, Refused>,
    /// What the log has been told, and still holds.
    warnings: BTreeSet<String>,
    /// The spent evaluations that the folder has on record.
    recorded: u64,
}

struct Refused {
    modified: Option<SystemTime>,
    at: Instant,
    problem: Error,
}

impl Keeper {
    pub(super) fn open(folder: &ServerFolder) -> Result<Keeper, Error> {
        let (key, settings) = (folder.key()?, folder.settings()?);
        folder.clients()?;
        let (number, recorded) = (key.number(), folder.spent()?);
        let server =
            Sqlite::open(&folder.directory().file(file::DATABASE)).and_then(|store| Server::open(key, Box::new(store)));
        let server = server.map_err(|error| error.if_damaged(START_AFRESH))?;
        if spent(&server.report(now())?) < recorded {
            return Err(Error::new("the database is missing, or older than its last use", START_AFRESH));
        }
        let memory = Mutex::new(Memory { recorded, ..Memory::default() });
        tracing::info!(role = "server of pseudonyms", number, "starting");
        Ok(Keeper { server, settings, number, folder: folder.clone(), memory })
    }

    /// Reads the folder again, logs each new warning once, and returns the state that results.
    pub(super) fn refresh(&self) -> Result<ServerStatus, Error> {
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        // If the file cannot be read, nobody is trusted: it may be a revocation that broke it.
        let clients = self.folder.clients();
        self.server.trust(clients.iter().flatten().map(|client| (client.key, client.per_day.into())))?;
        let unreadable = self.take_in(&mut memory.refused).err();
        let report = self.server.report(now())?;
        let unrecorded = self.record(spent(&report), &mut memory.recorded).err();
        let refused = memory.refused.values().map(|refused| &refused.problem);
        let faults = clients.as_ref().err().into_iter().chain(&unreadable).chain(&unrecorded).chain(refused);
        let faults: Vec<String> = faults.map(Error::to_line).collect();

        let material = |supply: &Supply| Material {
            backend: supply.backend.to_string(),
            quorum: supply.quorum.to_string(),
            left: supply.left,
            spent: supply.spent,
            low: self.settings.is_low(supply),
        };
        let material: Vec<Material> = report.supplies.iter().map(material).collect();
        let low = material.iter().filter(|material| material.low).map(|Material { backend, quorum, .. }| {
            format!("the `{backend}` material of the servers {quorum} is low; have the dealer refill it")
        });
        let warnings: BTreeSet<String> = low.chain(faults.clone()).collect();
        for warning in warnings.difference(&memory.warnings) {
            tracing::warn!("{warning}");
        }
        memory.warnings = warnings;
        Ok(ServerStatus {
            server: self.number,
            clients: report.clients,
            open_batches: report.open_batches,
            material,
            forecasts: report.forecasts,
            faults,
        })
    }

    fn record(&self, spent: u64, recorded: &mut u64) -> Result<(), Error> {
        if spent > *recorded {
            self.folder.record_spent(spent)?;
            *recorded = spent;
        }
        Ok(())
    }

    /// A file that is refused stays, as it may still be being copied, or be meant for another server.
    fn take_in(&self, refused: &mut BTreeMap<PathBuf, Refused>) -> Result<(), Error> {
        let (start, paths) = (Instant::now(), self.folder.deliveries()?);
        let modified = |path: &PathBuf| path.metadata().and_then(|metadata| metadata.modified()).ok();
        refused.retain(|path, old| path.exists() && old.modified == modified(path) && old.at.elapsed() < RETRY_TIME);
        let (mut new_batches, mut known_batches) = (0, 0);
        for path in paths.into_iter().take_while(|_| start.elapsed() < INTAKE_TIME) {
            if refused.contains_key(&path) {
                continue;
            }
            let modified = modified(&path);
            match ServerFolder::take_in(&path, |parcel| self.server.deliver(parcel)) {
                Ok(true) => new_batches += 1,
                Ok(false) => known_batches += 1,
                Err(problem) => drop(refused.insert(path, Refused { modified, at: Instant::now(), problem })),
            }
        }
        if new_batches + known_batches > 0 {
            tracing::info!(new_lots = new_batches, known_lots = known_batches, "took in material");
        }
        Ok(())
    }
}

fn spent(report: &Report) -> u64 {
    report.supplies.iter().map(|supply| supply.spent).sum()
}
