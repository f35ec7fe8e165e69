//! Whole devices, which enrol by voucher and encrypt for themselves.

mod changes;
mod histories;
mod reports;
mod restores;
mod vouchers;

use std::cell::RefCell;
use std::collections::HashMap;

use veilsum_common::time::{DAY, HOUR};
use veilsum_common::{Reason, Transport};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_device::reporter::{Error, Options, Phase, Recorded, Reporter, Step};
use veilsum_protocol::{Batch, EnrolmentId, Grant, Profile, Upload, Voucher, routes};

use super::site::{EXACT, Site};

const TASK: &str = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\n\
                    attributes.kind.values = ['x', 'y']\nmeasures.v = { range = [0, 999], combine = 'sum' }\n";

/// An enrolment, a measure, a round and a generation.
type Mask = (EnrolmentId, u16, i64, u32);

thread_local! {
    /// The words that have left under each mask.
    static MASKS: RefCell<HashMap<Mask, Vec<u64>>> = RefCell::default();
}

/// A site at noon.
fn site(task: &str) -> Site {
    site_with(task, 0)
}

fn site_with(task: &str, seed: u64) -> Site {
    let privacy = if task.contains("privacy") { "" } else { EXACT };
    let site = Site::of_task(&format!("{privacy}{task}"), seed);
    MASKS.take();
    site.servers.pass(12 * HOUR);
    site
}

impl Site {
    fn now(&self) -> i64 {
        self.servers.now.load(std::sync::atomic::Ordering::Relaxed)
    }

    fn time_of(&self, round: i64) -> i64 {
        self.servers.task.calendar().start(round)
    }

    fn profile(&self) -> Vec<u8> {
        let task = &self.servers.gateways_task;
        let profile = Profile {
            task: task.deployment(),
            leader: "",
            certificate: "",
            servers: self.servers.first_keys(),
            blueprints: task.versions().map(|version| version.blueprint().unwrap()).collect(),
            timetable: task.timetable(self.now()),
            spread_seconds: task.spread_seconds(),
            earliest: veilsum_task::Task::timetable_start(self.now()),
        };
        profile.encode()
    }

    fn grant(&self, stream: &str, device: [u8; 32]) -> Grant {
        Grant { task: self.servers.task.deployment(), stream: stream.into(), device, expires: self.now() + DAY }
    }

    fn voucher(&self, stream: &str, device: [u8; 32]) -> String {
        Voucher::new(&self.servers.enroller(), self.grant(stream, device)).to_text()
    }

    /// The answer once every round so far is past grace and every change is admitted.
    fn settled(&self, sql: &str) -> String {
        self.servers.pass(2 * DAY);
        self.servers.keep_house();
        if self.servers.task.holds_changes() {
            self.servers.admit();
        }
        self.ask(sql).unwrap()
    }
}

/// A device with its disk.
struct Host {
    device: Reporter,
    profile: Vec<u8>,
    options: Options,
    disk: Option<Vec<u8>>,
    /// How far its clock is ahead.
    skew: i64,
    /// The time and size of each request.
    traffic: Vec<(i64, usize)>,
}

impl Host {
    fn new(site: &Site, options: Options) -> Host {
        let profile = site.profile();
        let device = Reporter::open(&profile, None, options).unwrap();
        Host { device, profile, options, disk: None, skew: 0, traffic: Vec::new() }
    }

    /// A device that has its keys, and no voucher yet.
    fn begun(site: &Site, options: Options, attributes: &[(&str, &str)], consent: &str) -> Host {
        let mut host = Host::new(site, options);
        host.device.enrol(attributes, consent, None, site.now(), &mut site.servers.rng()).unwrap();
        host.run(site);
        host
    }

    fn enrolled(site: &Site, stream: &str) -> Host {
        Host::begun(site, Options::default(), &[("kind", "x")], "").vouched(site, stream)
    }

    fn vouched(mut self, site: &Site, stream: &str) -> Host {
        self.device.take_voucher(&site.voucher(stream, self.device.public_key().unwrap())).unwrap();
        self.run(site);
        assert_eq!((self.device.status().phase, self.device.status().refusal), (Phase::Reporting, None));
        self
    }

    /// Another device with the same stored state.
    fn copy(&self) -> Host {
        let device = Reporter::open(&self.profile, self.disk.as_deref(), self.options).unwrap();
        Host { device, profile: self.profile.clone(), disk: self.disk.clone(), traffic: Vec::new(), ..*self }
    }

    fn now(&self, site: &Site) -> i64 {
        site.now() + self.skew
    }

    fn save(&mut self) {
        if let Some(state) = self.device.unsaved() {
            self.disk = Some(state.expose().clone());
            self.device.stored();
        }
    }

    fn try_record(&mut self, site: &Site, reading: &[(&str, &str)], time: Option<i64>) -> Result<Recorded, Error> {
        self.device.record(reading, time, self.now(site)).inspect(|_| self.save())
    }

    fn record(&mut self, site: &Site, value: i64) {
        self.try_record(site, &[("v", &value.to_string())], None).unwrap();
    }

    fn record_in(&mut self, site: &Site, round: i64, value: i64) {
        self.try_record(site, &[("v", &value.to_string())], Some(site.time_of(round))).unwrap();
    }

    /// Takes one step by way of `leader`. Returns when to go on, once the device sleeps.
    fn step(&mut self, site: &Site, leader: &dyn Transport) -> Option<Option<i64>> {
        match self.device.poll(self.now(site), &mut site.servers.rng()) {
            Step::Store(_) => self.save(),
            Step::Send { path, body } => {
                let route = if path == routes::UPLOADS.path { routes::UPLOADS } else { routes::CHECK_INS };
                self.traffic.push((site.now(), body.len()));
                uploads(&body).iter().for_each(see);
                let reply = leader.call(route, &body).map_err(|refusal| refusal.reason());
                self.device.receive(reply.as_deref().map_err(|&reason| reason), self.now(site));
            }
            Step::Sleep { until } => return Some(until),
        }
        None
    }

    fn run_through(&mut self, site: &Site, leader: &dyn Transport) -> Option<i64> {
        (0..10_000).find_map(|_| self.step(site, leader)).expect("the device never sleeps")
    }

    fn run(&mut self, site: &Site) -> Option<i64> {
        self.run_through(site, site)
    }

    /// Returns why it failed, if it did.
    fn flush(&mut self, site: &Site) -> Option<Reason> {
        self.device.flush();
        self.run(site);
        self.device.status().refusal
    }

    /// Lets a day pass, and reports.
    fn next_day(&mut self, site: &Site) {
        site.servers.pass(DAY);
        self.run(site);
        assert_eq!(self.device.status().refusal, None);
    }
}

fn uploads(request: &[u8]) -> Vec<Upload> {
    let entries = Batch::decode(request).map_or(Vec::new(), |batch| batch.entries);
    entries.iter().filter_map(|entry| Upload::decode(&entry.statement).ok()).collect()
}

fn see(upload: &Upload) {
    for run in &upload.runs {
        for (round, words) in run.rounds().zip(run.ciphertexts.chunks(run.width.into())) {
            MASKS.with_borrow_mut(|masks| {
                let first = masks.entry((upload.enrolment, run.measure, round, run.generation)).or_insert(words.into());
                assert_eq!(first, words, "a mask served two values in round {round}");
            });
        }
    }
}

fn rotate(site: &mut Site, role: Role) {
    let now = site.now();
    site.servers.operate(role, |operator| operator.expiries.push(now));
}

const TOTAL: &str = "SELECT SUM(v), COUNT(*) FROM readings";
const BY_KIND: &str = "SELECT kind, SUM(v) FROM readings GROUP BY kind";
