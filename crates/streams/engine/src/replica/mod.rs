//! One server of a deployment, without its network and its clock.
//!
//! Masks cancel only if both servers add exactly the same ciphertexts, so both keep one log. An
//! entry passes the leader's *gate*, waits on its disk, passes the helper's gate, and becomes part
//! of a record on both disks. A gate checks what only that server can: its own tags and keys, its
//! own list of credentials, its own clock. What is left is decided by the *ledger*, from the log
//! alone, so both servers decide it alike.

mod admission;
mod answer;
mod approval;
mod archiving;
mod backlog;
mod check_in;
mod exchange;
mod helper;
mod high_water;
mod holdings;
mod inbox;
mod inquiry;
mod journal;
mod leader;
mod ledger;
mod policy;
mod recovery;
mod repeats;
mod rollups;
mod segments;
mod snapshots;
mod standalone;
mod status;
mod steady;
mod survey;
mod tables;
mod verification;
mod vouchers;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

pub use exchange::Link;
pub use helper::Helper;
pub use high_water::REMAKE_HIGH_WATER;
pub use inbox::Ticket;
pub use inquiry::Asked;
pub use leader::Leader;
pub use ledger::HeldChanges;
pub use policy::{Credential, EnrolmentKey, Policy};
pub use standalone::Standalone;
pub use status::Status;

use admission::AdmissionCheck;
use approval::Approved;
use archiving::Archiving;
use high_water::HighWater;
use journal::Journal;
use ledger::{Action, StreamLedger};
use veilsum_common::time::Instant;
use veilsum_common::{Digest, Error, Reason};
use veilsum_core::Role;
use veilsum_core::codec::Decode;
use veilsum_core::prf::SymmetricKey;
use veilsum_party::{Identity, PublicKey};
use veilsum_protocol::{Announcement, Append, Batch, EnrolmentId, Head, Outcome, Tag};
use veilsum_store::{Change, Durability, Store};
use veilsum_task::{Round, Task};

/// How often within `erase_within` the database may be written anew: by default once a day.
const SCRUBS: i64 = 28;

/// What a server is for as long as it has its data.
#[derive(Debug)]
pub struct ReplicaIdentity {
    /// Which of the two it is.
    pub role: Role,
    /// The task as the server's folder has it. Its log may have more versions, or after a restore fewer.
    pub task: Task,
    /// The server's long-term secret.
    pub keys: Identity,
    /// The other server's [`Identity::exchange_key`].
    pub peer: PublicKey,
}

impl ReplicaIdentity {
    /// What the server's database is marked with.
    pub fn owner(&self) -> [Digest; 3] {
        [self.task.deployment(), self.keys.signing_key(), self.peer]
    }

    /// The key that only the two servers have.
    pub fn common_key(&self) -> Result<SymmetricKey, Error> {
        let invalid =
            || Error::refused(Reason::Malformed, "the other server's key is invalid").with_fix("get its card again");
        self.keys.common_key(self.role, &self.peer).ok_or_else(invalid)
    }
}

/// A server's two stores.
pub struct Stores {
    /// The server's database, which backups copy and replace.
    pub database: Box<dyn Store>,
    /// How far the database has ever got, which a restore leaves alone.
    pub high_water: Box<dyn Store>,
}

/// What the leader and the helper have in common. It may be used from any thread.
pub struct Replica {
    identity: ReplicaIdentity,
    common_key: SymmetricKey,
    mac_key: SymmetricKey,
    state: Mutex<State>,
    /// Held throughout archiving, and locked first.
    archiving: Mutex<Archiving>,
    /// Never locked together with anything else.
    signed: Mutex<Arc<check_in::Signed>>,
}

veilsum_core::opaque_debug!(Replica, Stores);

struct State {
    admission: AdmissionCheck,
    ledger: StreamLedger,
    journal: Journal,
    high_water: HighWater,
    /// No record after this position has begun, ended or erased an enrolment.
    enrolments_changed: u64,
    repaired: u64,
    /// Whether the other operator has approved another amendment than this one has.
    is_amendment_disputed: bool,
    /// The last few enrolments whose uploads were invalid since the start, oldest first.
    suspects: Vec<EnrolmentId>,
}

impl Replica {
    fn open(identity: ReplicaIdentity, policy: Policy, stores: Stores) -> Result<Replica, Error> {
        identity.task.as_of(0).checks()?;
        let mut store = stores.database;
        store.claim(&identity.owner())?;
        let (mut admission, mut ledger) = (
            AdmissionCheck::new(&identity, policy),
            StreamLedger::new(&identity.task, identity.role, crate::Backend::fastest()),
        );
        ledger.holdings.engine().set_walk_cache_limit(admission.policy.walk_cache_bytes);
        let mut journal = Journal::open(store, &mut ledger)?;
        ledger.holdings.load_rollups(&*journal.store, admission.policy.rollup_bytes)?;
        while let Some((record, head)) = journal.next_stored()? {
            ledger.apply_all(admission.reopen(&record, &ledger)?, head.position, Batch::has_final_seals(&record.batch));
            journal.advance(head, record.batch.len());
        }
        admission.approved = Approved::load(&*journal.store)?;
        admission.follow(&ledger);
        let (common_key, mac_key) = (identity.common_key()?, identity.keys.private_key("stamps"));
        let high_water = HighWater::open(stores.high_water, &identity.owner(), &mut ledger, journal.head)?;
        admission.steady = high_water.clock();
        let enrolments_changed = journal.head.position;
        let state = Mutex::new(State {
            admission,
            ledger,
            journal,
            high_water,
            enrolments_changed,
            repaired: 0,
            is_amendment_disputed: false,
            suspects: Vec::new(),
        });
        Ok(Replica { identity, common_key, mac_key, state, archiving: Mutex::default(), signed: Mutex::default() })
    }

    /// The task that the server started with.
    pub fn task(&self) -> &Task {
        &self.identity.task
    }

    /// Takes an operator's changes.
    pub fn set_policy(&self, policy: Policy) -> Result<(), Error> {
        let mut state = self.state()?;
        state.ledger.holdings.engine().set_walk_cache_limit(policy.walk_cache_bytes);
        state.admission.policy = policy;
        Ok(())
    }

    /// The server's newest key for enrolments.
    pub fn announcement(&self) -> Result<Option<Announcement>, Error> {
        let state = self.state()?;
        let newest = state.admission.policy.keys.iter().max_by_key(|key| key.generation);
        Ok(newest.map(|key| Announcement::new(&self.identity.keys, key.generation, key.opener.public_key())))
    }

    /// Tells it that `elapsed` has really passed, by a clock that cannot be set. Retention goes by this.
    pub fn pass_time(&self, elapsed: Duration, now: Instant) -> Result<(), Error> {
        let State { admission, ledger, high_water, .. } = &mut *self.state()?;
        admission.steady.pass(elapsed.as_micros().try_into().unwrap_or(i64::MAX), now, admission.newest(ledger));
        if admission.steady.is_far_from(&high_water.clock()) {
            high_water.set_clock(admission.steady);
        }
        Ok(())
    }

    /// Housekeeping, for every second or so: checkpoints, and removing what is erased or past retention.
    pub fn maintain(&self, now: Instant) -> Result<(), Error> {
        let state = &mut *self.state()?;
        state.ledger.holdings.expire_pins(now);
        state.ledger.holdings.catch_up();
        if state.ledger.summary.first_kept > state.journal.first_kept() {
            state.purge_answers()?;
        }
        let (steady, State { ledger, journal, admission, .. }) = (state.steady(now), &mut *state);
        journal.maintain(ledger, &admission.policy, steady)?;
        journal.drop_strays(ledger, admission.task.erase_within() / 2, steady)?;
        // Unlike a purge, an erasure was asked for, so it goes by the system's clock and an outage does not put it off.
        journal.scrub(
            ledger,
            now.saturating_sub(admission.policy.repair_time.min(admission.task.erase_within())),
            steady,
        )?;
        let removed = journal.remove_traces(admission.task.erase_within() / SCRUBS, now);
        state.save_high_water().and(removed)
    }

    /// Puts the last record's readings into the engine. Whatever comes next would do so too, while someone waits for it.
    pub fn catch_up(&self) -> Result<(), Error> {
        self.state().map(|mut state| _ = state.ledger.holdings.catch_up())
    }

    /// Writes a checkpoint, so that the next start has no log to replay.
    pub fn checkpoint(&self, now: Instant) -> Result<(), Error> {
        let state = &mut *self.state()?;
        let now = state.steady(now);
        state.journal.checkpoint(&mut state.ledger, now)?;
        state.high_water.set_clock(state.admission.steady);
        state.save_high_water()
    }

    /// Fails while the last write to the disk has.
    pub fn check_disk(&self) -> Result<(), Error> {
        self.state()?.journal.fault.clone().map_or(Ok(()), Err)
    }

    /// The records that it has taken back from the other server since it started.
    pub fn repaired(&self) -> Result<u64, Error> {
        Ok(self.state()?.repaired)
    }

    fn state(&self) -> Result<MutexGuard<'_, State>, Error> {
        lock(&self.state)
    }

    fn mac(&self, digest: &Digest) -> Tag {
        Tag::new(&self.mac_key, "stamp", &[digest])
    }

    fn decode_batch(&self, bytes: &[u8]) -> Result<Batch, Error> {
        let batch = Batch::decode(bytes)?;
        if batch.task == self.task().deployment() { Ok(batch) } else { Err(Reason::OtherTask.into()) }
    }
}

impl State {
    /// Writes a judged record and `more` to the disk, and only then applies its actions.
    fn commit(
        &mut self,
        record: &Append,
        head: Head,
        actions: Vec<Result<Action, Reason>>,
        more: Option<Change>,
        durability: Durability,
    ) -> Result<Vec<Outcome>, Error> {
        self.journal.append(record, head, more, durability)?;
        let has = |is_wanted: fn(&Action) -> bool| actions.iter().flatten().any(is_wanted);
        let is_from_devices = has(|action| {
            matches!(action, Action::Enrol(..) | Action::Upload(_) | Action::Withdraw(..) | Action::Erase(_))
        });
        let (is_recovery, is_question) =
            (has(|action| matches!(action, Action::Recover(_))), matches!(actions[..], [Ok(Action::Seal(_))]));
        let changes_enrolments = has(|action| {
            use Action::{Enrol, Erase, EraseAgain, Expel, ExpelInvalid, Withdraw};
            matches!(action, Enrol(..) | Withdraw(..) | Expel(..) | ExpelInvalid(_) | Erase(_) | EraseAgain(_))
        });
        if is_recovery || changes_enrolments {
            self.enrolments_changed = head.position;
        }
        // The engine's part waits in the backlog, so that the other server need not wait for it.
        let engine = is_from_devices.then(|| self.ledger.holdings.snapshot());
        let outcomes = self.ledger.apply_all(actions, head.position, Batch::has_final_seals(&record.batch));
        drop(engine);
        self.admission.follow(&self.ledger);
        self.note_suspects(record, &outcomes);
        if is_question && outcomes == [Outcome::Accepted] {
            self.ledger.holdings.pin(head.position);
        }
        self.high_water.advance(head, is_from_devices, is_recovery, &self.ledger);
        // The record stands either way. Housekeeping tries again, and no share leaves until it has worked.
        drop(self.save_high_water());
        Ok(outcomes)
    }

    fn save_high_water(&mut self) -> Result<(), Error> {
        self.high_water.save(&mut self.ledger)
    }

    /// The first round that is not past retention. No purge is logged while there is no reading, so the clock says it.
    fn first_kept(&self, now: Instant) -> Round {
        let expired = self.admission.task.first_kept(self.steady(now)).filter(|_| self.ledger.newest.is_none());
        expired.unwrap_or(Round::MIN).max(self.ledger.summary.first_kept)
    }

    /// The end of the rounds that are past grace by the time that has really passed, or that readings have reached.
    fn believed_end(&self, now: Instant) -> Round {
        let believed = self.admission.steady.reached().map_or(now, |_| self.steady(now));
        self.admission.task.first_in_grace(believed).max(self.ledger.newest.unwrap_or(Round::MIN))
    }

    /// The time as far as it is safe to erase by, when the system's clock says `now`.
    fn steady(&self, now: Instant) -> Instant {
        self.admission.steady.read(now, self.admission.newest(&self.ledger))
    }
}

/// After a panic the state in memory may be half changed, and a restart reads it from the disk.
fn lock<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>, Error> {
    mutex.lock().map_err(|_| Error::from(Reason::Internal).with_fix("restart the server, and report this as a bug"))
}

fn diverged(how: impl std::fmt::Display) -> Error {
    Error::refused(Reason::Diverged, format_args!("{}: {how}", Reason::Diverged.cause()))
}
