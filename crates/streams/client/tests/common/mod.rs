//! Both servers on pretend disks, under a clock and a network that the test controls.

use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;
use veilsum_client::Analyst;
use veilsum_common::{Cancellation, Error, Reason, Route, Transport};
use veilsum_core::codec::{Decode, Encode, Kind};
use veilsum_core::{Role, Secret};
use veilsum_device::gateway::Gateway;
use veilsum_engine::archive::{Archive, Executor};
use veilsum_engine::replica::{Credential, EnrolmentKey, Helper, Leader, Policy, Replica, ReplicaIdentity, Stores};
use veilsum_party::{Identity, PublicKey, Signature};
use veilsum_protocol::{
    Announcement, Announcements, Append, Batch, Opener, Outcome, Proposal, Reply, ShareOrder, Tag, routes,
};
use veilsum_store::{ALL, Memory, Store, Table};
use veilsum_task::Task;

const GATEWAY: u8 = 2;
const ANALYST: u8 = 3;
/// A gateway that an operator may trust as well.
pub(crate) const SECOND_GATEWAY: u8 = 4;

/// The start of a round, for SQL.
pub(crate) fn at(task: &Task, round: i64) -> String {
    format!("'{}'", task.calendar().format(round))
}

/// Whether any value on a disk has these bytes.
pub(crate) fn holds(disk: &dyn Store, bytes: &[u8]) -> bool {
    let tables = ["state", "inbox", "log", "archive", "totals", "devices", "spent", "outbox", "lost"];
    let mut values = tables.into_iter().flat_map(|table| disk.scan(Table::stored_as(table), ALL));
    values.any(|value| value.unwrap().1.expose().windows(bytes.len()).any(|window| window == bytes))
}

/// What an operator has set.
#[derive(Clone, Default)]
pub(crate) struct Operator {
    /// When each key but the newest expires.
    pub(crate) expiries: Vec<i64>,
    pub(crate) revoked_streams: Vec<(String, Option<i64>)>,
    pub(crate) has_revoked_cards: bool,
    pub(crate) trusts_second_gateway: bool,
    /// Those that the analyst may make.
    pub(crate) requests: Vec<String>,
    /// How far its clock is ahead.
    pub(crate) skew: i64,
    pub(crate) expel_percent: Option<u8>,
    pub(crate) rollup_bytes: Option<usize>,
}

pub(crate) struct Network {
    pub(crate) rng: ChaCha8Rng,
    /// The chance of each kind of fault.
    pub(crate) faults: f64,
    pub(crate) helper_is_down: bool,
    /// Whether a long query is running, so that another would have to wait.
    pub(crate) has_long_query: bool,
    /// Requests that are still on their way.
    pub(crate) delayed: Vec<(Route, Vec<u8>)>,
}

pub(crate) struct Servers {
    /// The first version.
    pub(crate) task: Task,
    /// The version that a gateway is opened with.
    pub(crate) gateways_task: Task,
    /// The records of the log, as the helper judged them.
    pub(crate) log: Mutex<Vec<Append>>,
    /// How often the helper has found an entry invalid, or been told of streams that have failed a query's check.
    pub(crate) accusations: AtomicUsize,
    pub(crate) now: AtomicI64,
    pub(crate) disks: [Memory; 2],
    /// What a restore leaves alone.
    pub(crate) high_waters: [Memory; 2],
    pub(crate) operators: [Operator; 2],
    pub(crate) leader: Leader,
    pub(crate) helper: Helper,
    pub(crate) network: Arc<Mutex<Network>>,
    pub(crate) archives: [Option<TempDir>; 2],
    /// Makes the executor of each archive, which otherwise is the server itself.
    pub(crate) executor: Option<fn() -> Box<dyn Executor>>,
    task_file: String,
}

fn identity(task: &Task, party: u8) -> Identity {
    Identity::new(task.digest(), Secret::new([party; 32]))
}

pub(crate) fn opener(role: Role, generation: u32) -> Opener {
    Opener::new(&Secret::new([16 + 2 * generation as u8 + role.index() as u8; 32]))
}

fn replica_identity(task: &Task, role: Role) -> ReplicaIdentity {
    let peer = identity(task, role.peer().index() as u8).exchange_key();
    ReplicaIdentity { role, task: task.clone(), keys: identity(task, role.index() as u8), peer }
}

fn policy(task: &Task, role: Role, operator: &Operator) -> Policy {
    let card = |party| {
        vec![Credential {
            name: "name".into(),
            key: identity(task, party).signing_key(),
            is_revoked: operator.has_revoked_cards,
            requests: operator.requests.clone(),
        }]
    };
    let expiries = operator.expiries.iter().copied().map(Some).chain([None]);
    let mut policy = Policy::default();
    (policy.gateways, policy.analysts, policy.checkpoint_bytes) = (card(GATEWAY), card(ANALYST), 0);
    policy.gateways.extend(card(SECOND_GATEWAY).into_iter().filter(|_| operator.trusts_second_gateway));
    policy.keys = expiries
        .zip(0..)
        .map(|(expires, generation)| EnrolmentKey { generation, opener: opener(role, generation), expires })
        .collect();
    policy.repair_time = 0;
    (policy.rollup_bytes, policy.rollup_turn) = (operator.rollup_bytes.unwrap_or(policy.rollup_bytes), 0);
    policy.expel_percent = operator.expel_percent.unwrap_or(policy.expel_percent);
    policy.revoked_streams = operator.revoked_streams.iter().cloned().collect();
    policy
}

fn stores(role: Role, disks: &[Memory; 2], high_waters: &[Memory; 2]) -> Stores {
    Stores { database: Box::new(disks[role.index()].clone()), high_water: Box::new(high_waters[role.index()].clone()) }
}

impl Servers {
    pub(crate) fn new(task_file: &str, round: i64, seed: u64) -> Servers {
        let (task, [disks, high_waters]) = (Task::parse(task_file).unwrap(), <[[Memory; 2]; 2]>::default());
        let parts = |role: Role| {
            (
                replica_identity(&task, role),
                policy(&task, role, &Operator::default()),
                stores(role, &disks, &high_waters),
            )
        };
        let (leader, helper) = (parts(Role::Leader), parts(Role::Helper));
        let network = Network {
            rng: ChaCha8Rng::seed_from_u64(seed),
            faults: 0.0,
            helper_is_down: false,
            has_long_query: false,
            delayed: Vec::new(),
        };
        let servers = Servers {
            now: task.calendar().start(round).into(),
            leader: Leader::open(leader.0, leader.1, leader.2).unwrap(),
            helper: Helper::open(helper.0, helper.1, helper.2).unwrap(),
            operators: Default::default(),
            network: Arc::new(Mutex::new(network)),
            archives: Default::default(),
            executor: None,
            task_file: task_file.into(),
            gateways_task: task.clone(),
            log: Mutex::default(),
            accusations: AtomicUsize::default(),
            disks,
            high_waters,
            task,
        };
        servers.pass(0);
        servers
    }

    pub(crate) fn clock(&self, role: Role) -> i64 {
        self.now.load(Ordering::Relaxed) + self.operators[role.index()].skew
    }

    /// Lets time really pass on both servers.
    pub(crate) fn pass(&self, micros: i64) {
        let tell = |elapsed| {
            for role in Role::BOTH {
                self.replica(role).pass_time(Duration::from_micros(elapsed), self.clock(role)).unwrap();
            }
        };
        tell(0);
        self.now.fetch_add(micros, Ordering::Relaxed);
        tell(micros as u64);
    }

    pub(crate) fn replica(&self, role: Role) -> &Replica {
        if role == Role::Leader { self.leader.replica() } else { self.helper.replica() }
    }

    /// Forgets all that is not on its disk.
    pub(crate) fn restart(&mut self, role: Role) {
        let (identity, policy) =
            (replica_identity(&self.task, role), policy(&self.task, role, &self.operators[role.index()]));
        let disk = stores(role, &self.disks, &self.high_waters);
        match role {
            Role::Leader => self.leader = Leader::open(identity, policy, disk).unwrap(),
            Role::Helper => self.helper = Helper::open(identity, policy, disk).unwrap(),
        }
        if let Some(folder) = &self.archives[role.index()] {
            let mut archive = Archive::new(folder.path(), &self.task_file).unwrap();
            (archive.rounds_per_file, archive.streams_per_file, archive.loaded_bytes) = (4, 2, 40);
            archive.executor = self.executor.map(|make| make());
            self.replica(role).set_archive(archive).unwrap();
        }
    }

    /// Unless the operator has given rollups room, they are off, so that queries read the files.
    pub(crate) fn add_archive(&mut self, role: Role) {
        self.operators[role.index()].rollup_bytes.get_or_insert(0);
        self.archives[role.index()] = Some(TempDir::new().unwrap());
        self.restart(role);
    }

    pub(crate) fn operate(&mut self, role: Role, change: impl FnOnce(&mut Operator)) {
        change(&mut self.operators[role.index()]);
        self.replica(role).set_policy(policy(&self.task, role, &self.operators[role.index()])).unwrap();
    }

    pub(crate) fn gateway(&self, disk: &Memory) -> Gateway {
        self.gateway_of(GATEWAY, disk)
    }

    pub(crate) fn gateway_of(&self, party: u8, disk: &Memory) -> Gateway {
        Gateway::open(
            self.gateways_task.clone(),
            identity(&self.task, party),
            self.first_keys(),
            Box::new(disk.clone()),
        )
        .unwrap()
    }

    /// The keys on the servers' cards.
    pub(crate) fn first_keys(&self) -> [Announcement; 2] {
        Role::BOTH
            .map(|role| Announcement::new(&identity(&self.task, role.index() as u8), 0, opener(role, 0).public_key()))
    }

    /// The leader's and the helper's signing key.
    pub(crate) fn signing_keys(&self) -> [PublicKey; 2] {
        [0, 1].map(|party| identity(&self.task, party).signing_key())
    }

    /// What the leader would put on a record.
    pub(crate) fn leaders_mac(&self, record: &Append) -> Tag {
        Tag::new(&identity(&self.task, 0).private_key("stamps"), "stamp", &[&record.after.with_batch(&record.batch)])
    }

    pub(crate) fn leaders_signature(&self, message: &[u8]) -> Signature {
        identity(&self.task, 0).sign(message)
    }

    /// The credential that enrols devices.
    pub(crate) fn enroller(&self) -> Identity {
        identity(&self.task, GATEWAY)
    }

    pub(crate) fn analyst(&self) -> Analyst {
        Analyst::new(self.task.clone(), identity(&self.task, ANALYST), self.signing_keys())
    }

    /// Exchanges until the logs are level and nothing waits.
    pub(crate) fn level(&self) -> Result<(), Error> {
        while self.leader.exchange(&ToHelper(self))? {}
        Ok(())
    }

    /// Both operators admit what is held.
    pub(crate) fn admit(&self) {
        for role in Role::BOTH {
            self.replica(role).admit().unwrap();
        }
        self.leader.apply_approvals(&ToHelper(self)).unwrap();
    }

    /// Both operators amend the task, and gateways that are opened from now on know of it.
    pub(crate) fn amend(&mut self, text: &str, start: i64) {
        for role in Role::BOTH {
            self.gateways_task = self.replica(role).amend(text, start).unwrap();
        }
        self.leader.apply_approvals(&ToHelper(self)).unwrap();
    }

    /// What a running server does every second.
    pub(crate) fn keep_house(&self) {
        self.level().unwrap();
        self.leader.give_orders(self.clock(Role::Leader)).unwrap();
        // The second exchange tells the helper that the leader has the last record too.
        self.level().and_then(|()| self.level()).unwrap();
        for role in Role::BOTH {
            self.replica(role).maintain(self.clock(role)).unwrap();
        }
    }

    pub(crate) fn rng(&self) -> ChaCha8Rng {
        ChaCha8Rng::seed_from_u64(self.network.lock().unwrap().rng.random())
    }

    pub(crate) fn has_fault(&self) -> bool {
        let network = &mut *self.network.lock().unwrap();
        network.rng.random_bool(network.faults)
    }

    /// Hands a request to the server that it is for, with no fault on the way.
    pub(crate) fn deliver(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        self.serve(route, body).map_err(Error::into_refusal)
    }

    fn serve(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        let (leaders, helpers, helper) = (self.clock(Role::Leader), self.clock(Role::Helper), &ToHelper(self));
        match route {
            routes::KEYS => self.leader.keys(helper),
            routes::UPLOADS => {
                let ticket = self.leader.receive(&[body], leaders).remove(0)?;
                while ticket.is_waiting() && !self.has_fault() && self.leader.exchange(helper).is_ok() {}
                Ok(ticket.receipt().encode())
            }
            routes::HOLDINGS => self.leader.survey(body, leaders, helper),
            routes::PREVIEWS => self.leader.preview(body, leaders, helper, &Cancellation::default()),
            routes::QUERIES => {
                let may_be_long = || !self.network.lock().unwrap().has_long_query;
                let answer = self.leader.answer_if(
                    &may_be_long,
                    body,
                    leaders,
                    helper,
                    &mut self.rng(),
                    &Cancellation::default(),
                );
                answer?.ok_or(Reason::Busy.into())
            }
            routes::CHECK_INS => self.leader.brief(body, leaders, helper),
            routes::PEER_NOTICES => self.helper.countersign(helpers),
            routes::AMENDMENTS => self.leader.amendments(helper),
            routes::PEER_APPROVALS => self.helper.approvals(body),
            routes::PEER_ANSWERS => self.helper.has_answer(body),
            routes::PEER_LOG => self.helper.append(body, helpers).inspect(|reply| {
                if let Reply::Judged(verdicts) = Reply::decode(reply).unwrap() {
                    let (record, log) = (Proposal::decode(body).unwrap().record, &mut *self.log.lock().unwrap());
                    let is_invalid = |outcome: &&Outcome| {
                        matches!(outcome, Outcome::Refused(Reason::InvalidKey | Reason::InvalidUpload))
                    };
                    let entries = Batch::decode(&record.batch).unwrap().entries;
                    let expulsions =
                        entries.iter().filter(|entry| Kind::of(&entry.statement) == Some(Kind::AuditFailures));
                    let accusations = verdicts.outcomes.iter().filter(is_invalid).count() + expulsions.count();
                    self.accusations.fetch_add(accusations, Ordering::Relaxed);
                    log.truncate(record.after.position as usize);
                    log.push(Append { verdicts: Some(verdicts), ..record });
                }
            }),
            routes::PEER_CHECKS => self.helper.check(body, helpers, &Cancellation::default()),
            routes::BUDGET => self.leader.budget(body, helper),
            routes::PEER_TURNS => self.helper.turn(Decode::decode(body)?, &mut self.rng()).map(|(reply, _)| reply),
            _ => self
                .helper
                .share(&ShareOrder::decode(body)?, helpers, &mut self.rng(), &Cancellation::default())
                .map(|turn| turn.encode()),
        }
    }

    /// Holds the data of these servers as it is now.
    pub(crate) fn begin_long_query(&self, roles: &[Role]) -> impl Sized + use<> {
        self.network.lock().unwrap().has_long_query = true;
        Vec::from_iter(roles.iter().map(|&role| self.replica(role).snapshot().unwrap()))
    }

    pub(crate) fn end_long_query(&self, _: impl Sized) {
        self.network.lock().unwrap().has_long_query = false;
    }
}

/// The way to the leader.
impl Transport for Servers {
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        if self.has_fault() {
            self.network.lock().unwrap().delayed.push((route, body.to_vec()));
        }
        if self.has_fault() {
            return Err(Reason::TryAgain.into());
        }
        let reply = self.deliver(route, body);
        if self.has_fault() { Err(Reason::TryAgain.into()) } else { reply }
    }
}

pub(crate) struct ToHelper<'a>(pub(crate) &'a Servers);

impl Transport for ToHelper<'_> {
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        match route {
            _ if self.0.network.lock().unwrap().helper_is_down => Err(Reason::TryAgain.into()),
            routes::PEER_KEYS => {
                Ok(Announcements(self.0.helper.replica().announcement()?.into_iter().collect()).encode())
            }
            _ => self.0.call(route, body),
        }
    }
}
