//! What a server's routes and threads share.

use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use veilsum_common::time::now;
use veilsum_common::{Error, Reason};
use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_core::{Role, Secret};
use veilsum_engine::replica::{Helper, Leader, Replica, ReplicaIdentity, Stores};
use veilsum_folder::Folder;
use veilsum_http::server::{blocking, lack_of_resources};

use crate::archive::{self, Access, Faults};
use crate::audit::Audit;
use crate::helper_link::{HelperLink, send_heartbeats};
use crate::intake::Intake;
use crate::policy::{self, Edition};
use crate::queries::Queries;
use crate::status::EntryCounter;

/// How often an idle server compares logs, and sees to its database.
pub(crate) const TICK: Duration = Duration::from_secs(1);

pub(crate) struct Leading {
    pub(crate) leader: Leader,
    pub(crate) helper: HelperLink,
    pub(crate) intake: Intake,
}

pub(crate) enum Loaded {
    Leader(Box<Leading>),
    Helper(Box<Helper>),
}

impl Loaded {
    fn replica(&self) -> &Replica {
        match self {
            Loaded::Leader(leading) => leading.leader.replica(),
            Loaded::Helper(helper) => helper.replica(),
        }
    }
}

pub(crate) struct Node {
    pub(crate) folder: Folder,
    pub(crate) role: Role,
    pub(crate) entries: EntryCounter,
    pub(crate) audit: Audit,
    /// What the leader shows the helper. Both derive it from their common key.
    pub(crate) peer_token: Secret<String>,
    pub(crate) queries: Queries,
    pub(crate) archive_faults: Arc<Faults>,
    common_key: SymmetricKey,
    loaded: OnceLock<Loaded>,
    edition: Mutex<Edition>,
    /// The latest version of the task that the folder has.
    stored_version: AtomicU16,
    is_stopping: AtomicBool,
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// The one that runs [`Node::keep_up`].
    follower: OnceLock<Thread>,
}

impl Node {
    pub(crate) fn new(folder: &Folder) -> Result<Node, Error> {
        let identity = policy::identity(folder)?;
        let waiting_queries = folder.settings().limits.unwrap_or_default().waiting_queries;
        let common_key = identity.common_key()?;
        Ok(Node {
            folder: folder.clone(),
            role: identity.role,
            entries: EntryCounter::default(),
            audit: Audit::default(),
            peer_token: Secret::new(hex::encode(prf(&common_key, "veilsum/v1/leader-token", &[]).expose())),
            queries: Queries::new(identity.role, waiting_queries.into()),
            archive_faults: Arc::default(),
            common_key,
            loaded: OnceLock::new(),
            edition: Mutex::new(policy::edition(folder)),
            stored_version: folder.task().version().into(),
            is_stopping: AtomicBool::new(false),
            threads: Mutex::default(),
            follower: OnceLock::new(),
        })
    }

    /// Reads the database, and starts the threads.
    pub(crate) fn load(self: &Arc<Node>, identity: ReplicaIdentity, stores: Stores) -> Result<(), Error> {
        let policy = policy::read(&self.folder)?;
        let (archive, mut jobs) = (
            archive::open(&self.folder)?,
            vec![Node::keep_house as fn(&Node), Node::keep_archive, Node::keep_rollups, Node::keep_up],
        );
        let loaded = match self.role {
            Role::Leader => {
                let helper = HelperLink::new(&self.folder, &self.peer_token)?;
                jobs.extend([crate::intake::receive, crate::intake::forward, send_heartbeats]);
                Loaded::Leader(Box::new(Leading {
                    leader: Leader::open(identity, policy, stores)?,
                    helper,
                    intake: Intake::default(),
                }))
            }
            Role::Helper => {
                jobs.push(Node::drop_abandoned_queries);
                Loaded::Helper(Box::new(Helper::open(identity, policy, stores)?))
            }
        };
        if let Some(mut archive) = archive {
            let faults = Arc::clone(&self.archive_faults);
            archive.watch = Box::new(move |error| faults.set(Access::Reading, error));
            loaded.replica().set_archive(archive)?;
        }
        self.loaded.get_or_init(|| loaded);
        for job in jobs {
            let node = Arc::clone(self);
            let thread = thread::Builder::new().spawn(move || job(&node)).map_err(lack_of_resources)?;
            self.threads.lock().unwrap_or_else(PoisonError::into_inner).push(thread);
        }
        let status = self.replica()?.status()?;
        tracing::info!(role = %self.role, streams = status.streams, readings = status.readings, log_records = status.head.position, "ready");
        Ok(())
    }

    fn loaded(&self) -> Result<&Loaded, Error> {
        self.loaded
            .get()
            .ok_or_else(|| Error::refused(Reason::TryAgain, format_args!("the {} is loading its data", self.role)))
    }

    pub(crate) fn replica(&self) -> Result<&Replica, Error> {
        self.loaded().map(Loaded::replica)
    }

    pub(crate) fn leading(&self) -> Result<&Leading, Error> {
        if let Loaded::Leader(leading) = self.loaded()? { Ok(leading) } else { Err(Reason::NoRoute.into()) }
    }

    pub(crate) fn helper(&self) -> Result<&Helper, Error> {
        if let Loaded::Helper(helper) = self.loaded()? { Ok(helper) } else { Err(Reason::NoRoute.into()) }
    }

    /// What both servers call the query in an analyst's request. The key keeps an analyst from choosing it.
    pub(crate) fn query_id(&self, request: &[u8]) -> String {
        hex::encode(&prf(&self.common_key, "veilsum/v1/query-id", &[request]).expose()[..5])
    }

    /// Takes up the operator's changes. While the files cannot be read, nothing is served, as they
    /// may hold a revocation.
    pub(crate) fn refresh(&self) -> Result<(), Error> {
        let mut known = self.edition.lock().unwrap_or_else(PoisonError::into_inner);
        let edition = policy::edition(&self.folder);
        if edition != *known {
            let unreadable = |problem: Error| problem.with_reason(Reason::Storage);
            let policy = policy::read(&self.folder).map_err(unreadable)?;
            self.replica()?.set_policy(policy)?;
            if let Ok(leading) = self.leading() {
                leading.helper.refresh(&self.folder, &self.peer_token).map_err(unreadable)?;
            }
            *known = edition;
            tracing::info!("read the credentials and keys again");
        }
        Ok(())
    }

    /// Writes the amendments that the log has put in force to the folder, whose `task.toml` the next start reads.
    pub(crate) fn store_amendments(&self) -> Result<(), Error> {
        if self.replica()?.version()? > self.stored_version.load(Ordering::Relaxed) {
            let version = self.folder.amended(&self.replica()?.amendments()?)?.task().version();
            self.stored_version.store(version, Ordering::Relaxed);
            tracing::info!(version = version + 1, "the task is amended");
        }
        Ok(())
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Acquire)
    }

    fn keep_house(&self) {
        let (mut last_fault, mut repaired) = (None, 0);
        let mut last_tick = std::time::Instant::now();
        while !self.is_stopping() {
            // A monotonic clock too can leap, when a virtual machine is moved or resumed.
            let elapsed = std::mem::replace(&mut last_tick, std::time::Instant::now()).elapsed().min(10 * TICK);
            let kept = self
                .replica()
                .and_then(|replica| replica.pass_time(elapsed, now()))
                .and_then(|()| self.refresh())
                .and_then(|()| self.replica()?.maintain(now()));
            let fault =
                kept.and_then(|()| self.leading().map_or(Ok(()), give_orders)).and(self.store_amendments()).err();
            match &fault {
                _ if fault == last_fault => {}
                Some(fault) => tracing::error!(cause = fault.cause(), fix = fault.fix(), "housekeeping failed"),
                None => tracing::info!("housekeeping works again"),
            }
            last_fault = fault;
            let records = self.replica().and_then(Replica::repaired).unwrap_or(repaired);
            if records > std::mem::replace(&mut repaired, records) {
                tracing::warn!(records, "this server had lost records, and has taken them back from the other");
            }
            thread::park_timeout(TICK);
        }
    }

    /// Says that the log may have grown.
    pub(crate) fn note_record(&self) {
        self.follower.get().into_iter().for_each(Thread::unpark);
    }

    /// Puts each record's readings into the engine while the other server works on the log.
    fn keep_up(&self) {
        self.follower.get_or_init(thread::current);
        while !self.is_stopping() {
            thread::park_timeout(TICK);
            // The leader's next record goes first.
            thread::sleep(TICK / 1000);
            drop(self.replica().and_then(Replica::catch_up));
        }
    }

    fn drop_abandoned_queries(&self) {
        while !self.is_stopping() {
            self.queries.abandon_unnamed(self);
            thread::park_timeout(TICK);
        }
    }

    /// On a thread of its own, as the archive may be slow or hang.
    fn keep_archive(&self) {
        let mut pause = TICK;
        while !self.is_stopping() {
            let archived = self.replica().and_then(|replica| replica.archive(now(), &|| self.is_stopping()));
            self.archive_faults.set(Access::Writing, archived.as_ref().err());
            // Each try may leave a checkpoint and some files behind.
            pause = if archived.is_err() { (2 * pause).min(600 * TICK) } else { TICK };
            thread::park_timeout(pause);
        }
    }

    fn keep_rollups(&self) {
        let (mut pause, mut last_fault) = (TICK, None);
        while !self.is_stopping() {
            // The lock is not fair, so uploads would starve without a break between turns.
            let may_go_on = || {
                thread::sleep(TICK / 1000);
                !self.is_stopping()
            };
            let fault = self.replica().and_then(|replica| replica.build_rollups(now(), &may_go_on)).err();
            if let Some(fault) = fault.as_ref().filter(|_| fault != last_fault) {
                tracing::warn!(cause = fault.cause(), fix = fault.fix(), "rollups cannot be built");
            }
            (pause, last_fault) = (if fault.is_some() { (2 * pause).min(600 * TICK) } else { TICK }, fault);
            thread::park_timeout(pause);
        }
    }

    pub(crate) fn stop(&self) -> Result<(), Error> {
        self.is_stopping.store(true, Ordering::Release);
        self.queries.refuse_all(self, &Error::refused(Reason::TryAgain, format_args!("the {} is stopping", self.role)));
        if let Ok(leading) = self.leading() {
            leading.intake.close();
        }
        let threads = std::mem::take(&mut *self.threads.lock().unwrap_or_else(PoisonError::into_inner));
        for thread in threads.iter() {
            thread.thread().unpark();
        }
        // One may be waiting for a helper that hangs. Whatever it then does is on the disk first.
        let deadline = std::time::Instant::now() + TICK;
        while threads.iter().any(|thread| !thread.is_finished()) && std::time::Instant::now() < deadline {
            thread::sleep(TICK / 200);
        }
        // Nothing depends on it but the time that the next start takes.
        match self.replica()?.checkpoint(now()) {
            Err(refusal) if refusal.reason() == Reason::Storage => {
                tracing::warn!(cause = refusal.cause(), "no checkpoint was written")
            }
            other => other?,
        }
        Ok(())
    }

    /// Runs blocking work off the threads that serve connections.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Node>,
        work: impl FnOnce(&Node) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let node = Arc::clone(self);
        blocking(move || work(&node)).await
    }
}

fn give_orders(Leading { leader, .. }: &Leading) -> Result<(), Error> {
    let refused = leader.refused_order()?;
    leader.give_orders(now())?;
    refused.map_or(Ok(()), Err)
}
