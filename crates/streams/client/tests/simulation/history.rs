//! One generated history: the order of its steps, and what befalls the servers.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_common::time::{DAY, HOUR, MINUTE};
use veilsum_common::{Error, Reason, Route, Transport};
use veilsum_core::Role;
use veilsum_core::codec::Decode;
use veilsum_device::gateway::{Gateway, Readings, Report};
use veilsum_protocol::{Batch, Outcome, Receipt, Statement, routes};
use veilsum_store::Memory;
use veilsum_task::Task;

use crate::common::{Servers, ToHelper, holds};
use crate::simulation::answers::Answers;
use crate::simulation::fleet::Stream;
use crate::simulation::tasks::{Attributes, LAST_VERSION, Setting};
use crate::simulation::wiretap::Wiretap;

const STREAMS: usize = 5;
const STEPS: RangeInclusive<usize> = 20..=80;

/// How often each thing of interest happened.
pub(crate) type Events = BTreeMap<String, u64>;

pub(crate) struct History {
    pub(crate) rng: ChaCha8Rng,
    pub(crate) setting: Setting,
    pub(crate) servers: Servers,
    pub(crate) disk: Memory,
    pub(crate) gateway: RefCell<Gateway>,
    pub(crate) wiretap: RefCell<Wiretap>,
    pub(crate) streams: [Stream; STREAMS],
    pub(crate) answers: Answers,
    /// The gateway then finds some changed rows only when it flushes, and cannot refill the servers.
    pub(crate) has_restored_gateway: bool,
    pub(crate) has_erased: bool,
    backups: [Option<Memory>; 2],
    gateways_backup: Option<Memory>,
    /// Until the other has repaired it, a second loss would leave no copy.
    awaits_repair: bool,
    /// The latest version that any server has had in force.
    latest: RefCell<Task>,
    /// Where the operators mean the next version to start.
    next_start: i64,
    /// Uploads that the leader has promised to keep.
    received: RefCell<HashSet<Vec<u8>>>,
    events: RefCell<Events>,
}

/// The gateway's way to the leader.
impl Transport for History {
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        let Some(batch) = Batch::decode(body).ok().filter(|_| route == routes::UPLOADS) else {
            return self.servers.call(route, body);
        };
        self.wiretap.borrow_mut().see(&batch, &self.latest());
        let is_level = self.servers.leader.link().unwrap().1 == 0;
        let reply = self.servers.call(route, body)?;
        for (entry, outcome) in batch.entries.iter().zip(Receipt::decode(&reply).unwrap().outcomes) {
            let is_upload = matches!(Statement::decode(&entry.statement).unwrap(), Statement::Upload(_));
            match outcome {
                Outcome::Refused(reason) => self.count(reason.slug()),
                Outcome::Received
                    if is_upload && is_level && batch.entries.iter().all(|entry| entry.signature.is_none()) =>
                {
                    self.received.borrow_mut().insert(entry.statement.clone());
                }
                Outcome::Received => {}
                _ => assert!(
                    !self.received.borrow().contains(&entry.statement),
                    "the leader lost what it had acknowledged"
                ),
            }
            self.count_if(outcome == Outcome::Held, "held");
        }
        Ok(reply)
    }
}

impl History {
    pub(crate) fn play(seed: u64) -> Events {
        let setting = Setting {
            is_dp: seed % 7 < 2,
            has_retention: seed.is_multiple_of(3),
            verified_from: [1, 2, 3].get(seed as usize % 11).copied().unwrap_or(0),
            has_wide_zone: seed % 13 < 7,
        };
        let mut servers = Servers::new(&setting.task_file(0), 1000, seed);
        let (mut rng, disk) = (ChaCha8Rng::seed_from_u64(!seed), Memory::default());
        servers.operate(Role::Helper, |operator| operator.skew = rng.random_range(-4..=4) * MINUTE);
        servers.network.lock().unwrap().faults = [0.0, 0.02, 0.05, 0.15][seed as usize % 4];
        for role in Role::BOTH.into_iter().skip(seed as usize % 5) {
            servers.operate(role, |operator| operator.rollup_bytes = Some(rng.random_range(0..2) << 30));
            servers.add_archive(role);
        }
        let mut history = History {
            rng,
            setting,
            gateway: servers.gateway(&disk).into(),
            latest: servers.task.clone().into(),
            servers,
            disk,
            wiretap: RefCell::default(),
            streams: std::array::from_fn(|number| Stream::new(format!("stream {number}"))),
            answers: Answers::default(),
            has_restored_gateway: false,
            has_erased: false,
            backups: Default::default(),
            gateways_backup: None,
            awaits_repair: false,
            next_start: i64::MIN,
            received: RefCell::default(),
            events: RefCell::default(),
        };
        if (0..history.rng.random_range(STEPS)).all(|_| history.step()) {
            history.finish();
        }
        assert_eq!(history.servers.accusations.load(Ordering::Relaxed), 0, "an honest device has failed a check");
        history.events.take()
    }

    pub(crate) fn count(&self, event: &str) {
        *self.events.borrow_mut().entry(event.into()).or_default() += 1;
    }

    pub(crate) fn count_if(&self, has_happened: bool, event: &str) {
        has_happened.then(|| self.count(event));
    }

    pub(crate) fn round(&self) -> i64 {
        self.servers.task.calendar().round_of(self.servers.clock(Role::Leader))
    }

    fn latest(&self) -> Task {
        let (leader, latest) = (self.servers.leader.replica(), &mut *self.latest.borrow_mut());
        if leader.version().unwrap() > latest.version() {
            *latest = Task::clone(&leader.status().unwrap().task);
        }
        latest.clone()
    }

    /// Returns false if the deployment has rightly stopped for good.
    fn step(&mut self) -> bool {
        let (role, number) = (Role::BOTH[self.rng.random_range(0..2)], self.rng.random_range(0..STREAMS));
        let (disk, now, choice) =
            (self.servers.disks[role.index()].clone(), self.servers.clock(role), self.rng.random_range(0..140));
        if self.servers.archives[role.index()].is_some() && self.rng.random_bool(0.3) {
            self.archive(role, number);
        }
        if self.rng.random_bool(0.3) {
            self.build_rollups(role, [number, 99][choice % 2]);
        }
        match choice {
            0..28 => self.record(number),
            28..44 => drop(self.flush()),
            44..58 => _ = self.query(),
            58..67 => self.servers.pass(self.rng.random_range(0..6 * HOUR)),
            67..71 => self.deliver_delayed(),
            71..73 => drop(self.servers.leader.exchange(&ToHelper(&self.servers))),
            73..76 => self.servers.network.lock().unwrap().helper_is_down = self.rng.random_bool(0.4),
            76..79 => [&disk, &self.disk][usize::from(number == 0)].set_full(self.rng.random_bool(0.3)),
            79..84 => {
                if !self.awaits_repair {
                    disk.cut_power();
                    self.servers.high_waters[role.index()].cut_power();
                }
                self.servers.restart(role);
            }
            84..88 => self.restart_gateway(),
            88..90 => drop(self.servers.replica(role).checkpoint(now)),
            90..93 => drop(self.servers.replica(role).maintain(now)),
            93..95 => self.servers.operate(role, |operator| operator.expiries.push(now + number as i64 / 3 * HOUR)),
            95..100 => self.backups[role.index()] = Some(disk.duplicate()),
            100..103 => return self.restore(role),
            103..105 | 138..140 => self.go_on_during_a_query(role),
            105..110 => self.re_enrol(number),
            110..112 => self.leave(number),
            112..114 => self.erase(number),
            114..116 => self.gateways_backup = Some(self.disk.duplicate()),
            116..118 => self.restore_gateway(),
            118..122 => return self.restore_both(),
            122..126 => drop(self.servers.replica(role).admit()),
            126..133 => self.amend(role),
            133..135 => self.audit(),
            _ => self.keep_house(),
        }
        true
    }

    /// Stops after so many turns, each of which takes one stream. Now and then it changes their room first.
    fn build_rollups(&mut self, role: Role, turns: usize) {
        if self.rng.random_bool(0.1) {
            let bytes = [0, 1 << self.rng.random_range(10..20), 1 << 30][self.rng.random_range(0..3)];
            self.servers.operate(role, |operator| operator.rollup_bytes = Some(bytes));
        }
        let left = RefCell::new(0..turns);
        drop(
            self.servers.replica(role).build_rollups(self.servers.clock(role), &|| left.borrow_mut().next().is_some()),
        );
    }

    /// Counts an answer by how many servers have all the rollups that they have room for, and any.
    pub(super) fn count_rollups(&self) {
        let statuses = Role::BOTH.map(|role| self.servers.replica(role).status().unwrap());
        let servers = statuses.iter().filter(|own| own.rollup_bytes > 0 && own.unbuilt_rollups == 0).count();
        self.count(&format!("answered with rollups on {servers}"));
    }

    /// Stops after so many shards.
    fn archive(&mut self, role: Role, shards: usize) {
        let (replica, left) = (self.servers.replica(role), RefCell::new(0..shards));
        drop(replica.archive(self.servers.clock(role), &|| left.borrow_mut().next().is_none()));
        self.count_if(replica.status().unwrap().archived.count() > 0, "archived");
    }

    /// One operator approves the next version, and often the other does so at once.
    fn amend(&mut self, role: Role) {
        let version = self.latest().version() + 1;
        if self.next_start < self.round() || self.next_start <= self.latest().start() {
            self.next_start = self.round() + self.rng.random_range(-3..3);
        }
        for role in [role, role.peer()].into_iter().take(self.rng.random_range(1..=2)) {
            let replica = self.servers.replica(role);
            if version <= LAST_VERSION && replica.version().unwrap() + 1 == version {
                drop(replica.amend(&self.setting.task_file(version), self.next_start));
            }
        }
    }

    /// Its user takes up any amendment.
    fn restart_gateway(&mut self) {
        self.disk.cut_power();
        self.servers.gateways_task = self.latest();
        self.gateway = self.servers.gateway(&self.disk).into();
    }

    fn keep_house(&mut self) {
        self.settle();
        self.calmly(|history| history.servers.keep_house());
    }

    pub(crate) fn flush(&self) -> Result<Report, Error> {
        let mut report = Report::default();
        self.gateway.borrow_mut().flush(self, &mut self.servers.rng(), &mut report, &|_, _| {}).map(|()| report)
    }

    /// Quick queries must see every change that a long one keeps waiting.
    fn go_on_during_a_query(&mut self, role: Role) {
        let query = self.servers.begin_long_query(&[role, role.peer()][..self.rng.random_range(1..=2)]);
        for _ in 0..self.rng.random_range(1..5) {
            let number = self.rng.random_range(0..STREAMS);
            match self.rng.random_range(0..12) {
                0..8 => (0..STREAMS).step_by(2).for_each(|other| self.record((number + other) % STREAMS)),
                8 => self.re_enrol(number),
                9 => self.leave(number),
                10 => self.erase(number),
                _ => self.amend(role),
            }
            drop([self.flush(), self.flush()]);
            if self.rng.random_bool(0.5) {
                Role::BOTH.into_iter().for_each(|role| drop(self.servers.replica(role).admit()));
            }
            let is_behind = self.servers.replica(role).snapshot().unwrap().is_none();
            let is_answered = self.query();
            self.count_if(is_behind && is_answered, "answered beside a long query");
        }
        self.servers.end_long_query(query);
    }

    fn deliver_delayed(&mut self) {
        let mut delayed = std::mem::take(&mut self.servers.network.lock().unwrap().delayed);
        delayed.shuffle(&mut self.rng);
        for (route, body) in &delayed {
            drop(self.servers.deliver(*route, body));
        }
        // Some come yet again.
        self.servers.network.lock().unwrap().delayed.extend(delayed.into_iter().step_by(4));
    }

    fn restore(&mut self, role: Role) -> bool {
        let Some(backup) = self.backups[role.index()].as_ref().map(Memory::duplicate) else { return true };
        let may_be_trimmed =
            Role::BOTH.iter().any(|&role| self.servers.replica(role).status().unwrap().log_starts.is_some());
        if self.awaits_repair || may_be_trimmed || self.setting.has_retention || self.has_erased {
            self.settle();
        } else if role == Role::Helper {
            // The leader may still lack what a power cut took from it.
            self.calmly(|history| history.servers.level().unwrap());
        }
        if role == Role::Helper {
            // A request does not outlive the stopped process that it was sent to. One that did could
            // start a second history from the backup, and the servers would refuse as diverged.
            self.servers.network.lock().unwrap().delayed.retain(|(route, _)| *route != routes::PEER_LOG);
        }
        self.put_back(role, backup);
        self.awaits_repair = true;
        self.count(&format!("restored the {role}"));
        !(may_be_trimmed || self.setting.has_retention || self.has_erased) || self.is_repairable()
    }

    fn put_back(&mut self, role: Role, backup: Memory) {
        self.latest();
        self.servers.disks[role.index()] = backup;
        self.servers.restart(role);
        self.received.get_mut().clear();
    }

    /// A purge or an erasure shortens the log, and only then may a repair be impossible.
    fn is_repairable(&mut self) -> bool {
        let Err(refusal) = self.calmly(|history| history.servers.level()) else { return true };
        let asked = self.calmly(|history| history.servers.analyst().budget(&history.servers).map(drop));
        assert_eq!(refusal.reason(), Reason::Diverged);
        assert!(!self.setting.is_dp || asked.unwrap_err().reason() == Reason::Diverged);
        assert!(Role::BOTH.iter().any(|&role| self.servers.replica(role).status().unwrap().log_starts.is_some()));
        self.count("beyond repair");
        false
    }

    /// What is still only on the gateway's disk would go with it, so that is sent first.
    fn restore_gateway(&mut self) {
        let Some(backup) = self.gateways_backup.as_ref().map(Memory::duplicate) else { return };
        self.settle();
        if self.has_erased {
            // A stream that rejoins may be waiting for admission.
            self.audit();
        }
        (self.disk, self.has_restored_gateway) = (backup, true);
        self.restart_gateway();
        self.calmly(|history| {
            let (rng, report) = (&mut history.servers.rng(), &mut Report::default());
            let (gateway, task) = (&mut *history.gateway.borrow_mut(), &history.servers.gateways_task);
            if history.has_erased {
                // The copy may have an erasure to send, after which the stream has rejoined.
                gateway.flush(history, rng, report, &|_, _| {}).unwrap();
            }
            gateway.catch_up(history, rng, report).unwrap();
            for stream in history.streams.iter().filter(|stream| !stream.is_revoked) {
                gateway.recall(history, &stream.id).unwrap();
                // Its attributes unlock the masks of the enrolments that had them.
                for attributes in stream.attributes.iter().filter(|_| !history.erased_ids().any(|id| *id == stream.id))
                {
                    for zone in [None, Some(0), Some(1)] {
                        let (codes, none) =
                            (Attributes { zone, ..*attributes }.codes(task), vec![vec![]; task.measures().len()]);
                        gateway.record(&[Readings::new(&stream.id, &codes, &none)], 0, rng, report).unwrap();
                    }
                }
            }
        });
        self.count("restored the gateway");
    }

    /// Nothing brings back a revoked stream's readings.
    fn restore_both(&mut self) -> bool {
        let [Some(leaders), Some(helpers)] = self.backups.clone() else { return true };
        if self.setting.has_retention
            || self.has_restored_gateway
            || self.streams.iter().any(|stream| stream.is_revoked)
        {
            return true;
        }
        self.settle();
        self.note_admissions();
        self.servers.network.lock().unwrap().delayed.clear();
        self.put_back(Role::Leader, leaders.duplicate());
        self.put_back(Role::Helper, helpers.duplicate());
        self.backups = Default::default();
        if !self.is_repairable() {
            return false;
        }
        self.answers.searched = self.servers.helper.replica().status().unwrap().head.position as usize;
        self.servers.log.lock().unwrap().truncate(self.answers.searched);
        self.query();
        self.settle();
        if self.has_erased {
            // The gateway no longer has an erased stream's readings.
            self.calmly(|history| history.servers.leader.resume(&ToHelper(&history.servers)).unwrap());
            self.settle();
        }
        self.count("restored both");
        true
    }

    pub(crate) fn calmly<T>(&mut self, work: impl FnOnce(&mut History) -> T) -> T {
        for disk in self.servers.disks.iter().chain([&self.disk]) {
            disk.set_full(false);
        }
        let mut network = self.servers.network.lock().unwrap();
        let faults = std::mem::take(&mut network.faults);
        network.helper_is_down = false;
        drop(network);
        let result = work(self);
        self.servers.network.lock().unwrap().faults = faults;
        result
    }

    /// Mends everything, and empties the outbox.
    pub(crate) fn settle(&mut self) {
        self.calmly(|history| {
            history.servers.level().unwrap();
            let (report, left) = (history.flush().unwrap(), history.flush().unwrap());
            let mut problems = left.problems(history.servers.task.calendar());
            problems.retain(|problem| !problem.cause().contains("being-erased"));
            assert_eq!((left.waiting_entries, problems), (0, vec![]), "{report:?}");
        });
        self.awaits_repair = false;
    }

    fn finish(&mut self) {
        self.settle();
        self.count_if(self.latest().version() == LAST_VERSION, "amended twice");
        // An erasure that nobody admits is off every disk a day later.
        if self.has_erased && self.rng.random_bool(0.5) {
            for _ in 0..3 {
                self.servers.pass(DAY / 2 + HOUR);
                self.keep_house();
            }
            for (id, disk) in self
                .erased_ids()
                .flat_map(|id| self.servers.disks.iter().chain([&self.disk]).map(move |disk| (id, disk)))
            {
                assert!(!holds(disk, id.as_bytes()), "{id} is still on a disk");
                self.count("checked for an erased id");
            }
        }
        self.audit();
        for _ in 0..2 {
            self.servers.pass(2 * HOUR);
            self.calmly(|history| history.servers.keep_house());
        }
        self.servers.gateways_task = self.latest();
        let first = if self.setting.has_retention { self.round() - 7 } else { 980 };
        let (start, end) = (self.setting.is_dp.then_some(first), self.setting.is_dp.then_some(self.round()));
        for _ in 0..2 {
            // A restored server finds the files that an erasure has replaced.
            self.calmly(|history| Role::BOTH.map(|role| history.archive(role, usize::MAX)));
            self.calmly(|history| history.ask(start, end)).unwrap();
            self.calmly(|history| history.build_rollups(Role::Leader, 99));
            self.calmly(|history| history.ask(start, end)).unwrap();
            for role in Role::BOTH {
                self.servers.restart(role);
            }
        }
    }
}
