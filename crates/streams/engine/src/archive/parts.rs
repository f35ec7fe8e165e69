//! An executor's side: from an *order* and *parts*, which name files, to a *partial* share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use veilsum_common::{Cancellation, Error};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::message;
use veilsum_core::prf::SymmetricKey;
use veilsum_protocol::{EncryptedRun, Plan};
use veilsum_sfss::RoundSet;
use veilsum_task::{Devices, Round, Task, Version};

use super::Part;
use super::catalog::RoundFile;
use super::fault::private;
use crate::Backend;
use crate::archive::directory::{Directory, Files};
use crate::audit::{Audit, Residues, cells_where};
use crate::evaluate::{Choice, Oversight, Scan, table};
use crate::job::Job;
use crate::pass::Source;
use crate::store::{Store, check_runs};

pub(super) struct ExecutorOrder<'a> {
    /// The first round and the file of each version of the task.
    pub(super) versions: Vec<(Round, &'a str)>,
    /// The version whose files are read.
    pub(super) version: Version,
    pub(super) path: &'a str,
    pub(super) role: Role,
    pub(super) plan: &'a [u8],
    /// Whether the files have the whole window.
    pub(super) is_whole: bool,
    pub(super) loaded_bytes: u32,
    /// Whether the devices of the task's first version are.
    pub(super) is_verified: bool,
    /// If wide lanes are checked, the key for that, and the cells that are to stay open.
    pub(super) audit: Option<(SymmetricKey, Vec<usize>)>,
}

message!(ExecutorOrder<'a> = ExecutorOrder.versions(2..=2) { versions, version, path, plan, role, is_whole, loaded_bytes, is_verified, audit });

impl ExecutorOrder<'_> {
    /// The job, and the version of the task that it is for.
    fn job(&self) -> Result<(Job, Task), Error> {
        let ((_, first), later) = self.versions.split_first().ok_or_else(|| misfit("it has no task"))?;
        let devices = if self.is_verified { Devices::Verified } else { Devices::Trusted };
        let task = later
            .iter()
            .try_fold(archivable(Task::parse(first)?.deployed_with(devices)?)?, |task, &(start, text)| {
                task.amended(text, start)
            })?;
        let plan = Plan::decode(self.plan).map_err(misfit)?;
        let planned = task
            .versions()
            .rfind(|task| task.digest() == plan.task)
            .ok_or_else(|| misfit("its plan is for another task"))?;
        Ok((Job::new(planned, Arc::new(plan), self.version).map_err(misfit)?, task.as_of(self.version).clone()))
    }
}

/// The passes that are left to the files.
pub(super) fn choice(is_whole: bool) -> Choice {
    if is_whole { |_| true } else { Source::follows_ciphertexts }
}

/// Some parts' totals.
#[derive(Default)]
pub(super) struct Partial {
    /// The sum of a hash of each part and the order. It adds up with the totals, and so shows a part that was lost or repeated.
    receipt: u128,
    /// The shares of the totals, which are empty if no part went in.
    totals: Vec<u64>,
    /// If wide lanes are checked, those of each part.
    residues: Vec<Residues>,
}

message!(Partial = PartialShare.versions(2..=2) { receipt, totals, residues });

impl Partial {
    fn receipt(order: &blake3::Hash, part: &[u8]) -> u128 {
        let hash = blake3::keyed_hash(order.as_bytes(), part);
        u128::from_le_bytes(std::array::from_fn(|byte| hash.as_bytes()[byte]))
    }

    fn add(mut self, other: Partial) -> Result<Partial, Error> {
        self.receipt = self.receipt.wrapping_add(other.receipt);
        self.residues.extend(other.residues);
        if self.totals.is_empty() {
            self.totals = other.totals;
        } else if [0, self.totals.len()].contains(&other.totals.len()) {
            for (total, other) in self.totals.iter_mut().zip(other.totals) {
                *total = total.wrapping_add(other);
            }
        } else {
            return Err(misfit("two partial shares differ in length"));
        }
        Ok(self)
    }

    /// Adds the server's `own` totals, if this is of exactly `parts`. Also returns its residues.
    pub(super) fn complete(
        self,
        order: &[u8],
        parts: &[Vec<u8>],
        own: Vec<u64>,
    ) -> Result<(Vec<u64>, Vec<Residues>), Error> {
        let order = blake3::hash(order);
        let due = parts.iter().map(|part| Partial::receipt(&order, part)).fold(0, u128::wrapping_add);
        if (self.receipt, self.totals.len()) != (due, own.len()) {
            return Err(Error::storage(
                "the executor left out a part of the archive, or counted one twice",
                "ask again",
            ));
        }
        self.add(Partial { totals: own, ..Partial::default() }).map(|all| (all.totals, all.residues))
    }
}

/// Reads the files that `parts` name, and gives their partial share of `order`. Each thread of the current `rayon` pool
/// has one shard in memory at a time.
pub fn evaluate(order: &[u8], parts: &[impl AsRef<[u8]> + Sync]) -> Result<Vec<u8>, Error> {
    evaluate_until(order, parts, &Cancellation::default())
}

pub(super) fn evaluate_until(
    order: &[u8],
    parts: &[impl AsRef<[u8]> + Sync],
    cancellation: &Cancellation,
) -> Result<Vec<u8>, Error> {
    let (digest, order) = (blake3::hash(order), ExecutorOrder::decode(order).map_err(misfit)?);
    let ((mut job, task), directory) = (order.job()?, Directory::new(order.path.as_ref())?);
    // Threads take whole shards. One that waited for help with its own would start on another meanwhile.
    let workers = std::mem::replace(&mut job.workers, 1).min(rayon::current_num_threads());
    let audit = order.audit.as_ref().zip(job.paths.as_ref()).map(|((key, _), paths)| Audit::new(paths, key));
    let next = AtomicUsize::new(0);
    let work = |_: usize| {
        let (mut store, mut files) = (Store::new(&task, order.role), directory.reader());
        let mut own = std::iter::from_fn(|| parts.get(next.fetch_add(1, Ordering::Relaxed))).map(AsRef::as_ref);
        let sum = own.try_fold(Partial::default(), |sum, part: &[u8]| {
            let partial = Part::decode(part).map_err(misfit)?.evaluate(
                &mut store,
                (&job, audit.as_ref()),
                &order,
                &mut files,
                cancellation,
            )?;
            sum.add(Partial { receipt: Partial::receipt(&digest, part), ..partial })
        });
        sum.inspect_err(|_| next.store(parts.len(), Ordering::Relaxed))
    };
    Ok((0..workers).into_par_iter().map(work).try_reduce(Partial::default, Partial::add)?.encode())
}

/// The sum of two results of [`evaluate`], or of this.
pub fn add(one: &[u8], other: &[u8]) -> Result<Vec<u8>, Error> {
    Ok(Partial::decode(one).map_err(misfit)?.add(Partial::decode(other).map_err(misfit)?)?.encode())
}

impl Part {
    fn evaluate(
        mut self,
        store: &mut Store,
        (job, audit): (&Job, Option<&Audit<'_>>),
        order: &ExecutorOrder<'_>,
        files: &mut Files<'_>,
        cancellation: &Cancellation,
    ) -> Result<Partial, Error> {
        cancellation.check()?;
        store.clear();
        self.superseded.sort_unstable_by_key(|(stream, stretch)| (*stream, stretch.measure));
        self.load_keys(store, job, files)?;
        let of = |store: &Store, choice: Choice| -> Result<Partial, Error> {
            let scan = Scan { backend: Backend::fastest(), store, job, later: &[] };
            let totals = job.totals(&table(scan, choice, &mut [], Oversight::silent(cancellation))?);
            Ok(Partial { totals, ..Partial::default() })
        };
        // A cell that has begun stays open while any file that is left may have some of its rounds.
        let absorb = |store: &Store, earlier: Residues, files_read: usize| {
            let (Some(audit), Some((_, open))) = (audit, &order.audit) else { return Ok(earlier) };
            let [begun, mut cells] = <[&[RoundFile]; 2]>::from(self.shard.rounds.split_at(files_read)).map(|files| {
                let spans: RoundSet = files.iter().map(|file| file.span.clone()).collect();
                cells_where(job, |rounds| spans.first_within(rounds).is_some())
            });
            cells.retain(|cell| begun.binary_search(cell).is_ok());
            cells.extend(open);
            cells.sort_unstable();
            cells.dedup();
            audit.absorb(Scan { backend: Backend::fastest(), store, job, later: &[] }, earlier, cells, cancellation)
        };
        let (mut partial, mut residues, mut loaded) = (Partial::default(), Residues::default(), 0);
        for (number, file) in self.shard.rounds.iter().enumerate() {
            cancellation.check()?;
            if loaded > order.loaded_bytes as usize {
                partial = partial.add(of(store, Source::follows_ciphertexts)?)?;
                residues = absorb(store, residues, number)?;
                retire_all(store);
                loaded = 0;
            }
            loaded += self.load_runs(store, file, files)?;
        }
        residues.first = self.shard.streams.start;
        partial.residues.extend(Some(absorb(store, residues, self.shard.rounds.len())?).filter(|_| audit.is_some()));
        partial.add(of(store, choice(order.is_whole))?)
    }

    /// A store with the ciphertexts that count in its files, and no keys.
    pub(crate) fn read(mut self, task: &Task, directory: &Directory) -> Result<Store, Error> {
        let (mut store, mut files) = (Store::new(task, Role::Leader), directory.reader());
        self.superseded.sort_unstable_by_key(|(stream, stretch)| (*stream, stretch.measure));
        store.grow_to(self.shard.streams.len());
        self.shard.rounds.iter().try_for_each(|file| self.load_runs(&mut store, file, &mut files).map(drop))?;
        Ok(store)
    }

    fn load_keys(&self, store: &mut Store, job: &Job, files: &mut Files<'_>) -> Result<(), Error> {
        let (layouts, streams) = (store.task.indexes()[usize::from(job.index)].tree_layouts(), &self.shard.streams);
        for tree in layouts.iter().map(|layout| layout.number).collect::<Vec<usize>>() {
            let keys = &mut store.keys_mut()[tree];
            for (_, file) in self.shard.keys.iter().filter(|(own, _)| *own as usize == tree) {
                files.keys(file, |stream, key| (streams.start + keys.import(key).ok()? == stream).then_some(()))?;
            }
            if keys.streams() != streams.len() {
                return Err(misfit("a part lacks some of its keys"));
            }
        }
        store.grow_to(streams.len());
        Ok(())
    }

    /// Returns the bytes of its ciphertexts.
    fn load_runs(&self, store: &mut Store, file: &RoundFile, files: &mut Files<'_>) -> Result<usize, Error> {
        let (measure, streams) = (file.measure, &self.shard.streams);
        if !store.measures().contains(&measure) {
            return Err(misfit("a part names an unknown measure"));
        }
        let (width, mut loaded) = (store.task.width(measure), 0);
        let mut run = EncryptedRun { measure, generation: 0, first: 0, width: width as u16, ciphertexts: Vec::new() };
        files.runs(&file.file, |row| {
            let stream = Some(row.enrolment).filter(|stream| streams.contains(stream))? - streams.start;
            (run.first, run.generation) = (row.first_round, row.generation.unwrap_or(0));
            run.ciphertexts.clear();
            run.ciphertexts.extend(row.words.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
            loaded += row.words.len();
            let superseded = self.superseded_in(row.enrolment, &run);
            let pieces: Vec<EncryptedRun>;
            let live = if superseded.count() == 0 {
                std::slice::from_ref(&run)
            } else {
                pieces = RoundSet::from(run.rounds())
                    .without(&superseded)
                    .ranges()
                    .map(|rounds| run.cut_to(rounds))
                    .collect();
                &pieces
            };
            let is_new =
                live.iter().all(|run| store.series(measure)[stream].rounds().first_within(&run.rounds()).is_none());
            let fits = !row.words.is_empty()
                && row.words.len().is_multiple_of(8 * width)
                && check_runs(&store.task, live).is_ok();
            (is_new && fits).then(|| store.insert(stream, live))
        })?;
        Ok(loaded)
    }

    /// The rounds in which a run of `enrolment` no longer counts.
    fn superseded_in(&self, enrolment: usize, run: &EncryptedRun) -> RoundSet {
        let key = (enrolment, run.measure);
        let own =
            self.superseded[self.superseded.partition_point(|(stream, own)| (*stream, own.measure) < key)..].iter();
        let own = own.take_while(|(stream, own)| (*stream, own.measure) == key).map(|(_, own)| own);
        own.filter(|own| own.generation > run.generation).map(|own| own.rounds.clone()).collect()
    }
}

/// Keeps only who reported when.
fn retire_all(store: &mut Store) {
    for measure in store.measures() {
        for stream in 0..store.streams() {
            let held = store.series(measure)[stream].rounds();
            let rounds = store.archived(measure, stream).map_or_else(|| held.clone(), |before| before.with(held));
            store.retire(measure, stream, rounds);
        }
    }
}

pub(super) fn archivable(task: Task) -> Result<Task, Error> {
    if task.lattice().is_some() {
        return Err(Error::storage("the lattice scheme cannot be archived", "use scheme = \"lanes\""));
    }
    Ok(task)
}

pub(super) fn misfit(cause: impl std::fmt::Display) -> Error {
    private("the executor cannot use its order", cause, "run the server's version of veilsum on the executors")
}
