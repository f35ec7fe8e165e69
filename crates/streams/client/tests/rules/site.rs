//! Both servers, a gateway and an analyst.

use std::cell::RefCell;

use veilsum_client::Analyst;
use veilsum_common::Cancellation;
use veilsum_common::{Error, Reason, Route, Transport};
use veilsum_core::Role;
use veilsum_core::codec::Decode;
use veilsum_device::gateway::{Gateway, Readings, Report};
use veilsum_protocol::{Batch, Inquiry, Outcome, Receipt, Upload, routes};
use veilsum_sql::Table;
use veilsum_store::Memory;

use crate::common::{Servers, at};

pub(crate) const TASK: &str = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\n\
                    attributes.kind.range = [0, 1]\nmeasures.v.range = [0, 999]\n";
pub(crate) const EXACT: &str = "privacy = { mode = 'exact', min_streams = 1 }\n";
pub(crate) const TODAY: i64 = 100;

pub(crate) struct Site {
    pub(crate) servers: Servers,
    pub(crate) gateway: RefCell<Gateway>,
    /// The gateway's.
    pub(crate) disk: Memory,
    /// Every batch that the gateway has sent.
    pub(crate) sent: RefCell<Vec<Vec<u8>>>,
}

impl Transport for Site {
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        self.sent.borrow_mut().extend((route == routes::UPLOADS).then(|| body.to_vec()));
        self.servers.call(route, body)
    }
}

impl Site {
    pub(crate) fn new(service: &str) -> Site {
        Site::of_task(&format!("{TASK}{EXACT}[service]\n{service}"), 0)
    }

    pub(crate) fn of_task(task: &str, seed: u64) -> Site {
        let servers = Servers::new(task, TODAY, seed);
        let disk = Memory::default();
        Site { gateway: servers.gateway(&disk).into(), disk, servers, sent: RefCell::default() }
    }

    pub(crate) fn upload_as(
        &self,
        stream: &str,
        kind: u64,
        re_enrol_from: Option<i64>,
        values: &[(i64, i64)],
    ) -> Report {
        self.send(Readings::new(stream, &[kind], &[values.to_vec()]).or_re_enrol_from(re_enrol_from))
    }

    pub(crate) fn send(&self, readings: Readings<'_>) -> Report {
        let (mut report, rng) = (Report::default(), &mut self.servers.rng());
        if readings.re_enrol_from.is_some() {
            self.gateway.borrow_mut().recall_readings(self, &[readings]).unwrap();
        }
        self.gateway.borrow_mut().record(&[readings], TODAY + 50, rng, &mut report).unwrap();
        self.gateway.borrow_mut().flush(self, rng, &mut report, &|_, _| {}).unwrap();
        report
    }

    pub(crate) fn revise(&self, stream: &str, values: &[(i64, i64)]) -> Report {
        self.send(Readings::new(stream, &[0], &[values.to_vec()]).revising(true))
    }

    pub(crate) fn erase(&self, stream: &str) {
        let gateway = &mut *self.gateway.borrow_mut();
        gateway.erase(self, stream, &mut self.servers.rng(), &mut Report::default()).unwrap();
        gateway.flush(self, &mut self.servers.rng(), &mut Report::default(), &|_, _| {}).unwrap();
    }

    /// Starts both servers and the gateway again, the servers from a checkpoint.
    pub(crate) fn restart(&mut self) {
        for role in Role::BOTH {
            self.servers.replica(role).checkpoint(self.servers.clock(role)).unwrap();
            self.servers.restart(role);
        }
        self.gateway.replace(self.servers.gateway(&self.disk));
    }

    /// Accepted, repeated, waiting, held and refused rows.
    pub(crate) fn upload(&self, stream: &str, values: &[(i64, i64)]) -> [u64; 5] {
        let report = self.upload_as(stream, 0, None, values);
        [report.accepted, report.repeated, report.waiting, report.held, report.late() + report.refused()]
    }

    pub(crate) fn table(
        &self,
        analyst: &Analyst,
        way: &dyn Transport,
        inquiry: impl Into<Inquiry>,
    ) -> Result<Table, Reason> {
        let answer = analyst.preview(way, inquiry).and_then(|preview| preview.answer(way, &mut self.servers.rng()));
        answer.map_err(|error| if error.is_refusal() { error.reason() } else { panic!("{error}") })
    }

    pub(crate) fn ask_as(&self, analyst: &Analyst, inquiry: impl Into<Inquiry>) -> Result<String, Reason> {
        self.table(analyst, self, inquiry).map(|table| cells(&table))
    }

    pub(crate) fn ask(&self, inquiry: impl Into<Inquiry>) -> Result<String, Reason> {
        self.ask_as(&self.servers.analyst(), inquiry)
    }

    /// Asks a leader that reaches its helper by `to_helper`.
    pub(crate) fn ask_through(
        &self,
        to_helper: &(dyn Transport + Sync),
        inquiry: impl Into<Inquiry>,
    ) -> Result<String, Reason> {
        let servers = &self.servers;
        let to_leader = Way(|route: Route, body: &[u8]| match route {
            routes::QUERIES => servers
                .leader
                .answer(body, servers.clock(Role::Leader), to_helper, &mut servers.rng(), &Cancellation::default())
                .map_err(Error::into_refusal),
            _ => servers.deliver(route, body),
        });
        self.table(&servers.analyst(), &to_leader, inquiry).map(|table| cells(&table))
    }

    /// A condition that selects these rounds.
    pub(crate) fn during(&self, first: i64, end: i64) -> String {
        format!("time >= {} AND time < {}", at(&self.servers.task, first), at(&self.servers.task, end))
    }

    pub(crate) fn sum(&self, first: i64, end: i64) -> Result<String, Reason> {
        self.ask(format!("SELECT SUM(v) FROM readings WHERE {}", self.during(first, end)))
    }

    pub(crate) fn post(&self, batch: &[u8]) -> Result<Vec<Outcome>, Reason> {
        let receipt = self.servers.call(routes::UPLOADS, batch).map_err(|refusal| refusal.reason())?;
        Ok(Receipt::decode(&receipt).unwrap().outcomes)
    }

    pub(crate) fn last_sent(&self) -> Vec<u8> {
        self.sent.borrow().last().unwrap().clone()
    }

    /// The first ciphertext of each run of the last upload.
    pub(crate) fn last_words(&self) -> Vec<[u8; 8]> {
        let upload = Upload::decode(&Batch::decode(&self.last_sent()).unwrap().entries[0].statement).unwrap();
        upload.runs.iter().map(|run| run.ciphertexts[0].to_le_bytes()).collect()
    }

    pub(crate) fn set_helper_down(&self, is_down: bool) {
        self.servers.network.lock().unwrap().helper_is_down = is_down;
    }
}

pub(crate) fn cells(table: &Table) -> String {
    table.rows().iter().flatten().map(|cell| table.text(cell)).collect::<Vec<_>>().join(",")
}

/// A way to a server that the test writes.
pub(crate) struct Way<F>(pub(crate) F);

impl<F: Fn(Route, &[u8]) -> Result<Vec<u8>, Error>> Transport for Way<F> {
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        self.0(route, body)
    }
}
