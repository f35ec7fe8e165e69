//! Rounds whose ciphertexts have left memory for Parquet files.
//!
//! Enrolments are cut into *shards*, and time into *periods*. A share is a sum over streams and over rounds, and a mask
//! at a cut cancels within one server. So totals that are added up file by file, anywhere, are the very words that memory
//! would have given, and the other server need not know of the archive.
//!
//! The server keeps its keys and who reported when. Plans, seals, digests, gates and noise thus never depend on a file.
//! A late or revised reading of an archived round waits in memory, and then gets a further file. Only an erasure replaces files.

mod catalog;
mod columns;
mod directory;
mod driver;
mod export;
mod fault;
mod mount;
mod parts;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub(crate) use catalog::{Catalog, Export, Offload, Part};
pub(crate) use columns::Row;
pub(crate) use directory::{Directory, File};
pub use driver::{Driver, Executor};
pub use fault::ExecutorFault;
pub use parts::{add, evaluate};

use crate::audit::{Audit, Residues, cells_where};
use crate::evaluate::{Oversight, Scan};
use crate::store::Store;
use crate::{Engine, evaluate as passes};
use parts::{ExecutorOrder, Partial};
use veilsum_common::Error;
use veilsum_common::time::DAY;
use veilsum_core::Secret;
use veilsum_core::codec::{Decode, Encode};
use veilsum_sfss::RoundSet;
use veilsum_task::{Devices, Round, Task};

/// With these, a file has up to 128 MiB.
const DEFAULT_STREAMS: usize = 1 << 14;
const DEFAULT_WORDS: usize = 1 << 10;

type Watch = dyn Fn(Option<&Error>) + Send + Sync;

/// Where one server's archive is, how it is cut, and who evaluates it.
#[non_exhaustive]
pub struct Archive {
    pub(crate) directory: Directory,
    /// Without one, the server's own threads read the files.
    pub executor: Option<Box<dyn Executor>>,
    /// How long after a period's end a replica moves its rounds, in microseconds.
    pub after: i64,
    /// The length of a period. It and the next may change, and then hold for new files.
    pub rounds_per_file: u32,
    /// The enrolments in a shard.
    pub streams_per_file: usize,
    /// The ciphertexts that a thread loads before it adds them up and drops them, so that a long window takes no more memory.
    pub loaded_bytes: u32,
    /// Told how each query that reads files went. An analyst learns only the kind of an error.
    pub watch: Box<Watch>,
}

veilsum_core::opaque_debug!(Archive);

impl Archive {
    /// An archive at `path` for the task with this file, in periods of 32 days or of what fits a file.
    pub fn new(path: &Path, task_file: &str) -> Result<Archive, Error> {
        let task = parts::archivable(Task::parse(task_file)?)?;
        let widest = (0..task.measures().len()).map(|measure| task.width(measure as u16)).max().unwrap_or(1);
        let rounds = task.calendar().round_of(task.calendar().start(0) + 32 * DAY).min((DEFAULT_WORDS / widest) as i64);
        Ok(Archive {
            directory: Directory::new(path)?,
            executor: None,
            after: 0,
            rounds_per_file: rounds.max(1) as u32,
            streams_per_file: DEFAULT_STREAMS,
            loaded_bytes: 64 << 20,
            watch: Box::new(|_| {}),
        })
    }

    pub(crate) fn period_of(&self, round: Round) -> Range<Round> {
        let length = i64::from(self.rounds_per_file.max(1));
        let start = round - round.rem_euclid(length);
        start..start + length
    }

    /// The enrolments that each shard, old or new, is to have.
    pub(crate) fn shards(&self, store: &Store) -> Vec<Range<usize>> {
        let mut shards: Vec<Range<usize>> = store.catalog.shards().map(|shard| shard.streams.clone()).collect();
        loop {
            if let Some(last) = shards.last_mut() {
                last.end = last.start.saturating_add(self.streams_per_file.max(1)).clamp(last.end, store.streams());
            }
            match shards.last().map_or(0, |last| last.end) {
                first if first < store.streams() => shards.push(first..first),
                _ => return shards,
            }
        }
    }
}

impl Engine {
    /// Gives it its archive. Only the first call counts.
    pub fn set_archive(&self, archive: Archive) {
        self.archive.get_or_init(|| Arc::new(archive));
    }
}

pub(crate) fn configured(engine: &Engine) -> Result<&Arc<Archive>, Error> {
    let unset = || Error::storage("the rounds need an archive, and none is set", "put [archive] back in settings.toml");
    engine.archive.get().ok_or_else(unset)
}

/// This server's shares of a job's totals, from memory and from the archive at once. For an `audit`, it also gives what
/// the archived rounds have come to.
///
/// Distinct streams do not add up over time. So the files give them only if they have the whole window, and then memory
/// has only to take back the devices that counted under two enrolments.
pub(crate) fn totals(
    engine: &Engine,
    scan: Scan<'_>,
    audit: Option<&Audit<'_>>,
    oversight: Oversight<'_>,
) -> Result<(Vec<u64>, Residues), Error> {
    let (catalog, job, cancellation) = (&scan.store.catalog, scan.job, oversight.cancellation);
    let is_archived =
        |rounds: &Range<Round>| catalog.archived.count_within(rounds) == rounds.end.abs_diff(rounds.start);
    let is_whole = job.passes.iter().flat_map(|pass| pass.windows()).all(|(rounds, _)| is_archived(rounds));
    let parts: Vec<Part> = catalog.parts(scan, parts::choice(is_whole)).collect();
    if parts.is_empty() {
        return Ok((job.totals(&engine.table(scan, oversight)?), Residues::default()));
    }
    let mut open = Vec::new();
    if let Some(audit) = audit {
        // These are the cells that may have rounds both in files and in memory.
        let filed: RoundSet = parts.iter().flat_map(|part| &part.shard.rounds).map(|file| file.span.clone()).collect();
        let in_files = cells_where(job, |rounds| filed.first_within(rounds).is_some());
        open = cells_where(job, |rounds| !is_archived(rounds));
        open.retain(|cell| in_files.binary_search(cell).is_ok());
        audit.open_words(scan, &open)?;
    }
    let parts: Vec<Vec<u8>> = parts.iter().map(Part::encode).collect();
    let archive = configured(engine)?;
    let order = ExecutorOrder {
        versions: engine.task().versions().map(|task| (task.start(), task.text())).collect(),
        version: job.version,
        path: archive.directory.path(),
        role: engine.role(),
        plan: &job.plan.encode(),
        is_whole,
        loaded_bytes: archive.loaded_bytes,
        is_verified: engine.task().as_of(0).devices() == Devices::Verified,
        audit: audit.map(|audit| (Secret::new(*audit.key.expose()), open.clone())),
    }
    .encode();
    let in_memory = || -> Result<Vec<u64>, Error> {
        let table =
            if is_whole { passes::double_counts(scan, cancellation)? } else { engine.table(scan, oversight)? };
        Ok(job.totals(&table))
    };
    let (own, partial) = match &archive.executor {
        None => (in_memory(), parts::evaluate_until(&order, &parts, cancellation)),
        Some(executor) => std::thread::scope(|scope| {
            let partial = scope.spawn(|| executor.run_until(&order, &parts, &|| cancellation.is_cancelled()));
            (in_memory(), partial.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        }),
    };
    // A cancellation is no fault of the archive.
    cancellation.check()?;
    let own = own?;
    let totals = partial.and_then(|partial| {
        let (totals, shards) = Partial::decode(&partial).map_err(parts::misfit)?.complete(&order, &parts, own)?;
        let Some(audit) = audit else { return Ok((totals, Residues::default())) };
        let residues = (shards.len() == parts.len()).then(|| audit.join(scan, open, shards)).flatten();
        Ok((totals, residues.ok_or_else(|| parts::misfit("its residues do not fit the query"))?))
    });
    (archive.watch)(totals.as_ref().err());
    totals
}
