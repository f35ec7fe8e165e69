//! One server's side: it takes enrolments and uploads, and answers plans with shares.
//!
//! An [`Engine`] is given encoded messages and returns encoded messages. It holds its own keys and
//! the ciphertexts, in memory or in an [`archive`], and never anything of the other server's. A [`replica`]
//! adds what a deployment needs around it: a log shared with the other server, credentials, seals and a disk. A
//! [`Standalone`] engine takes data under the same rules without any of these.

mod accounts;
pub mod archive;
mod audit;
mod blinding;
mod draft;
mod error;
mod evaluate;
mod gating;
mod job;
mod keys;
mod lattice;
mod outline;
mod pass;
mod release;
pub mod replica;
mod rollup;
mod series;
mod speed;
mod store;
mod walk_cache;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub use accounts::{Accounts, Paid};
pub use blinding::Blinding;
pub use draft::{AwaitingCharge, Draft, Ungated, Untruncated};
pub use release::Pending;
pub use replica::Standalone;
pub use veilsum_core::tile::Backend;

use archive::Archive;
use audit::{Audit, Findings, KeyDigests, Residues};
use evaluate::{Oversight, Scan};
use job::{Job, Jobs};
use rollup::Lookup;
use store::Store;
use veilsum_common::{Cancellation, Error, Reason};
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::prf::SymmetricKey;
use veilsum_core::tile::WIDTH;
use veilsum_core::{Role, Secret};
use veilsum_protocol::{JointPlan, Plan, Protection, Work};
use veilsum_sfss::{RoundSet, Tally};
use veilsum_task::{Task, Version};
use walk_cache::WalkCache;

/// The most totals and operations of a *quick* query.
const QUICK_TOTALS: usize = 1 << 20;
const QUICK_WORK: u64 = 1 << 32;

/// One server's data for one task.
#[derive(Debug)]
pub struct Engine {
    backend: Backend,
    /// One for each version of the task, oldest first.
    stores: Vec<Store>,
    walk_cache: Mutex<WalkCache>,
    key_digests: Mutex<KeyDigests>,
    archive: OnceLock<Arc<Archive>>,
    /// The most bytes that the rollups of all versions take.
    rollup_limit: usize,
    /// The outline of all the data in exact mode, which takes a pass over every stream. Any change clears it.
    extent: OnceLock<RoundSet>,
    /// Whether its stores lack their ciphertexts, so that only rollups can answer.
    is_hollow: bool,
}

impl Engine {
    pub(crate) fn new(task: &Task, role: Role, backend: Backend) -> Engine {
        Engine::of_stores(task.versions().map(|version| Store::new(version, role)).collect(), backend)
    }

    fn of_stores(stores: Vec<Store>, backend: Backend) -> Engine {
        Engine {
            backend,
            stores,
            walk_cache: Mutex::default(),
            key_digests: Mutex::default(),
            archive: OnceLock::new(),
            rollup_limit: 0,
            extent: OnceLock::new(),
            is_hollow: false,
        }
    }

    /// A copy with [hollow](Store::hollow) stores.
    fn hollow(&self) -> Engine {
        let stores = self.stores.iter().map(if self.is_hollow { Store::hollow_again } else { Store::hollow }).collect();
        Engine { rollup_limit: self.rollup_limit, is_hollow: true, ..Engine::of_stores(stores, self.backend) }
    }

    /// The task's latest version.
    pub fn task(&self) -> &Task {
        &self.stores[self.stores.len() - 1].task
    }

    fn role(&self) -> Role {
        self.stores[0].role()
    }

    fn enrolments(&self) -> usize {
        self.stores.iter().map(Store::streams).sum()
    }

    /// Lets it keep up to `bytes` of what walks over the trees reached, so that a filter that comes again
    /// skips them. It starts with none.
    pub fn set_walk_cache_limit(&self, bytes: usize) {
        self.walk_cache().set_limit(bytes);
    }

    /// How much of that it has taken.
    pub fn walk_cache_bytes(&self) -> usize {
        self.walk_cache().bytes()
    }

    fn walk_cache(&self) -> MutexGuard<'_, WalkCache> {
        self.walk_cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn key_digests(&self) -> MutexGuard<'_, KeyDigests> {
        self.key_digests.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The encoded [`Coverage`](veilsum_protocol::Coverage) of the data in a query's window, which the query is planned
    /// on. If the task promises privacy, its counts are rounded up.
    pub fn coverage(&self, window: &RoundSet) -> Vec<u8> {
        outline::rounded(self.task(), outline::coverage(self, window)).encode()
    }

    /// [`Engine::coverage`] before its counts are rounded, for whoever may know who reported.
    pub fn unrounded_coverage(&self, window: &RoundSet) -> Vec<u8> {
        outline::coverage(self, window).encode()
    }

    /// The encoded [`Work`] that an encoded [`JointPlan`] would take.
    pub fn work(&self, plan: &[u8]) -> Result<Vec<u8>, Error> {
        Ok(self.total_work(&self.jobs(plan)?, Job::work).encode())
    }

    /// Works out this server's totals for an encoded [`JointPlan`], on the threads of the current `rayon`
    /// pool. `progress` is told of each batch of streams that is done, in each of its plans.
    ///
    /// The plan's gates and noise are taken on trust, so a server makes it itself, from the SQL.
    pub fn share(&self, plan: &[u8], blinding: &Blinding, progress: &(dyn Fn(u64) + Sync)) -> Result<Draft, Error> {
        self.share_until(plan, blinding, progress, &Cancellation::default())
    }

    /// Like [`Engine::share`], but stops soon after `cancellation` is cancelled. The places at which it looks
    /// depend on the plan and on who reported when, and on no key or value.
    pub fn share_until(
        &self,
        plan: &[u8],
        blinding: &Blinding,
        progress: &(dyn Fn(u64) + Sync),
        cancellation: &Cancellation,
    ) -> Result<Draft, Error> {
        self.evaluate(plan, blinding, Oversight { progress, cancellation }, None)
    }

    /// Like [`Engine::share_until`], and also checks the wide lanes that the plan visits. The draft may be used only if the
    /// other server has the same findings.
    fn audited_share(
        &self,
        plan: &[u8],
        blinding: &Blinding,
        cancellation: &Cancellation,
    ) -> Result<(Draft, Findings), Error> {
        let mut findings = Findings::default();
        Ok((self.evaluate(plan, blinding, Oversight::silent(cancellation), Some(&mut findings))?, findings))
    }

    fn evaluate(
        &self,
        plan: &[u8],
        blinding: &Blinding,
        oversight: Oversight<'_>,
        mut findings: Option<&mut Findings>,
    ) -> Result<Draft, Error> {
        let (jobs, cancellation) = (self.check(plan, oversight.cancellation)?, oversight.cancellation);
        if self.is_hollow && jobs.iter().any(|job| self.lookup(job).is_none()) {
            return Err(Error::refused(Reason::TryAgain, "the query must read streams, and another is doing so"));
        }
        let pad = blinding.pad(self.role(), Plan::digest(plan));
        // No task under the lattice scheme is ever amended, so each plan has one job.
        if let Some(prf) = self.task().lattice() {
            let table_of = |job: &Job| {
                let scan = Scan { backend: self.backend, store: self.store_of(job), job, later: &[] };
                let mut table = self.table(scan, oversight)?;
                lattice::fill(scan, prf, &mut table, cancellation).map(|()| table)
            };
            let tables = jobs.iter().map(table_of).collect::<Result<_, Error>>()?;
            return Ok(Draft::untruncated(jobs, tables, pad, prf.parameters()));
        }
        let (mut totals, audit_key) = (Secret::new(Vec::new()), blinding.audit_key(&pad.plan));
        for versions in &jobs.by_plan {
            let audited = findings.as_deref_mut().map(|findings| (findings, &audit_key));
            totals.expose_mut().push(self.totals(versions, oversight, audited)?);
        }
        if let Some(findings) = findings.filter(|findings| !findings.stores.is_empty()) {
            findings.digests.witness = pad.witness;
        }
        Ok(Draft::new(totals, jobs.joint, pad))
    }

    /// One plan's totals, from its job in each version. Their shares are added up before any gate or noise sees them. If it is
    /// `audited`, the findings under that key are added to.
    fn totals(
        &self,
        versions: &[Job],
        oversight: Oversight<'_>,
        mut audited: Option<(&mut Findings, &SymmetricKey)>,
    ) -> Result<Vec<u64>, Error> {
        let sources: Vec<(&Store, &Job)> = versions.iter().map(|job| (self.store_of(job), job)).collect();
        let (mut totals, cancellation) = (Vec::new(), oversight.cancellation);
        for (position, &(store, job)) in sources.iter().enumerate() {
            let scan = Scan { backend: self.backend, store, job, later: &sources[position + 1..] };
            let audit = job.paths.as_ref().zip(audited.as_ref()).map(|(paths, &(_, key))| Audit::new(paths, key));
            let (own, archived) = match self.lookup(job) {
                Some((lookup, _)) => (job.totals(&lookup.table(scan, cancellation)?), Residues::default()),
                None => archive::totals(self, scan, audit.as_ref(), oversight)?,
            };
            totals.resize(own.len(), 0u64);
            totals.iter_mut().zip(own).for_each(|(total, own)| *total = total.wrapping_add(own));
            if let Some((audit, (findings, _))) = audit.zip(audited.as_mut()) {
                findings.add(job.version, audit.digests(self, scan, archived, cancellation)?);
            }
        }
        Ok(totals)
    }

    /// What memory has of a job's table.
    fn table(&self, scan: Scan<'_>, oversight: Oversight<'_>) -> Result<Vec<Tally>, Error> {
        let (job, trees, tiles) = (scan.job, scan.tree_layouts().len(), scan.store.streams().div_ceil(WIDTH));
        let mut kept = self.walk_cache().take((job.version, job.index), &job.nodes, trees, tiles);
        let memos = kept.as_mut().map_or(&mut [][..], |kept| &mut kept.memos);
        let table = evaluate::table(scan, |_| true, memos, oversight)?;
        if let Some(kept) = kept {
            self.walk_cache().put(kept);
        }
        Ok(table)
    }

    /// The jobs of a plan that is within the limits.
    fn check(&self, plan: &[u8], cancellation: &Cancellation) -> Result<Jobs, Error> {
        let jobs = self.jobs(plan)?;
        cancellation.check()?;
        // Counting the work exactly takes a pass over every stream, which a small query can skip.
        if self.total_work(&jobs, Job::work_at_most).operations() > Work::LIMIT {
            let work = self.total_work(&jobs, Job::work);
            if work.operations() > Work::LIMIT {
                return Err(error::too_much_work(work));
            }
        }
        if let Some(prf) = self.task().lattice() {
            lattice::check(self.task(), prf, &jobs, &self.stores[0], cancellation)?;
        }
        cancellation.check()?;
        Ok(jobs)
    }

    /// The jobs of an encoded [`JointPlan`], if it has the protection that the task promises.
    fn jobs(&self, plan: &[u8]) -> Result<Jobs, Error> {
        Jobs::new(JointPlan::decode(plan)?, |plan| self.jobs_of(plan))
    }

    fn jobs_of(&self, plan: &Arc<Plan>) -> Result<Vec<Job>, Error> {
        let latest = self.task();
        let planned = latest.versions().rfind(|task| task.digest() == plan.task).ok_or(Reason::OtherTask)?;
        let is_as_promised = match &plan.protection {
            Protection::None => latest.min_streams().is_none() && latest.budget().is_none(),
            Protection::CountThresholds(gates) => latest.min_streams() == Some(gates.min_streams),
            Protection::Noise { .. } => latest.budget().is_some(),
            Protection::Census(_) => latest.min_streams().is_some(),
        };
        if !is_as_promised {
            return Err(error::unprotected());
        }
        let selected: RoundSet = plan.segments.iter().map(|segment| segment.rounds.clone()).collect();
        let is_selected = |&version: &Version| selected.first_within(&latest.rounds_of(version)).is_some();
        let mut versions: Vec<Version> = (0..=latest.version()).filter(is_selected).collect();
        if versions.is_empty() {
            versions.push(planned.version());
        }
        versions.into_iter().map(|version| Job::new(planned, Arc::clone(plan), version)).collect()
    }

    /// Where rollups have all that a job reads, and its work that way, unless that is past the limit.
    fn lookup(&self, job: &Job) -> Option<(Lookup<'_>, Work)> {
        let lookup = self.store_of(job).rollups.lookup(job)?;
        let work = job.work_from_rollups(self.store_of(job), lookup.additions(job));
        (work.operations() <= Work::LIMIT).then_some((lookup, work))
    }

    /// Whether rollups serve these jobs, with so little work and memory that several such queries can run at once.
    fn are_quick(&self, jobs: &Jobs) -> bool {
        let size = |job: &Job| (job.nodes.groups() * job.cells).max(job.plan.words());
        let totals: usize = jobs.by_plan.iter().filter_map(|versions| versions.iter().map(size).max()).sum();
        let work: Option<u64> = jobs.iter().map(|job| self.lookup(job).map(|(_, work)| work.operations())).sum();
        totals <= QUICK_TOTALS && work.is_some_and(|work| work <= QUICK_WORK)
    }

    fn store_of(&self, job: &Job) -> &Store {
        &self.stores[usize::from(job.version)]
    }

    fn total_work(&self, jobs: &Jobs, work_of: fn(&Job, &Store) -> Work) -> Work {
        let none = Work { nodes: 0, boundaries: 0, aes_blocks: 0, additions: 0, is_from_rollups: true };
        let of = |job: &Job| self.lookup(job).map_or_else(|| work_of(job, self.store_of(job)), |(_, work)| work);
        jobs.iter().map(of).fold(none, |all, more| Work {
            is_from_rollups: all.is_from_rollups && more.is_from_rollups,
            nodes: all.nodes.saturating_add(more.nodes),
            boundaries: all.boundaries.saturating_add(more.boundaries),
            aes_blocks: all.aes_blocks.saturating_add(more.aes_blocks),
            additions: all.additions.saturating_add(more.additions),
        })
    }
}
