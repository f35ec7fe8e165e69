//! Both servers in this process, each with its own database and its own HTTPS port on loopback.

use std::cell::RefCell;
use std::net::TcpListener;
use std::ops::Range;
use std::time::Duration;

use getrandom::SysRng;
use tempfile::TempDir;
use veilsum_client::Analyst;
use veilsum_common::{Error, Route, Transport};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_device::gateway::{Gateway, Readings, Report};
use veilsum_folder::Folder;
use veilsum_http::Connection;
use veilsum_party::Address;
use veilsum_protocol::{Batch, Outcome as Fate, Receipt, routes};
use veilsum_server::Server;
use veilsum_sfss::RoundSet;
use veilsum_sql::Table;
use veilsum_task::{Devices, Round};

use crate::{Outcome, check};

pub(super) const DEVICES: i64 = 100;
pub(super) const REGIONS: i64 = 16;

const TASK: &str = "name = 'bench'\nstep = '10s'\ncolumns = { stream = 'id', time = 'time' }\n\
                    attributes.region.range = [0, 15]\nmeasures.value.range = [0, 65535]\nprivacy.mode = 'exact'\n";

pub(crate) fn value(device: i64, round: Round) -> i64 {
    (device * 7919 + round * 104_729) % 65_536
}

pub(crate) struct Site {
    servers: [Server; 2],
    pub(crate) devices: Folder,
    analyst: Folder,
    gateway: Gateway,
    /// Every device has a reading in each earlier round.
    next_round: Round,
    /// On the disk that the project is on, since a temporary folder may be in memory.
    pub(super) folder: TempDir,
}

/// Keeps the batches that are meant for the leader, and passes every other request on.
struct Capture(RefCell<Vec<Batch>>, Connection);

impl Transport for Capture {
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        if route != routes::UPLOADS {
            return self.1.call(route, body);
        }
        let batch = Batch::decode(body)?;
        let outcomes = vec![Fate::Accepted; batch.entries.len()];
        self.0.borrow_mut().push(batch);
        Ok(Receipt { outcomes, helper_is_up: true, sealed: RoundSet::default(), head: None }.encode())
    }
}

impl Site {
    /// With its devices enrolled.
    pub(crate) fn start(devices: Devices, min_streams: i64) -> Outcome<Site> {
        let mut site = Site::deploy(&format!("devices = '{devices}'\n{TASK}privacy.min_streams = {min_streams}"))?;
        site.upload(1, &site.connect(None)?)?;
        Ok(site)
    }

    /// For any task, with no device yet.
    pub(crate) fn deploy(task: &str) -> Outcome<Site> {
        let folder = TempDir::new_in(std::env::current_exe()?.parent().ok_or("the program has no folder")?)?;
        let sockets = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
        let [leader, helper] =
            sockets.map(|socket| -> Outcome<Address> { Ok(socket.local_addr()?.to_string().parse()?) });
        let [leader, helper, devices, analyst] =
            veilsum_folder::deploy(folder.path(), task, [&leader?, &helper?], &[])?;
        let servers = [Server::start(&helper)?, Server::start(&leader)?];
        Ok(Site { servers, gateway: veilsum_client::open_gateway(&devices)?, devices, analyst, next_round: 0, folder })
    }

    pub(super) fn address(&self) -> Outcome<Address> {
        Ok(self.devices.server(Role::Leader)?.1.address)
    }

    /// To the leader, or to a relay in front of it.
    pub(crate) fn connect(&self, relay: Option<&Address>) -> Outcome<Connection> {
        let (_, leader) = self.devices.server(Role::Leader)?;
        Ok(Connection::new(Role::Leader, relay.unwrap_or(&leader.address), &leader.certificate, None)?)
    }

    /// Has every device record its next `rounds`, durably, and send them. Returns the rounds.
    pub(super) fn upload(&mut self, rounds: Round, leader: &dyn Transport) -> Outcome<Range<Round>> {
        let rounds = self.next_round..self.next_round + rounds;
        let own = |device: i64| {
            (
                format!("meter-{device}"),
                [(device % REGIONS) as u64],
                [rounds.clone().map(|round| (round, value(device, round))).collect()],
            )
        };
        let devices: Vec<_> = (0..DEVICES).map(own).collect();
        let readings = devices.iter().map(|(stream, attributes, values)| Readings::new(stream, attributes, values));
        self.send(&readings.collect::<Vec<Readings<'_>>>(), leader)?;
        self.next_round = rounds.end;
        Ok(rounds)
    }

    /// Records and sends readings of one measure.
    pub(crate) fn send(&mut self, readings: &[Readings<'_>], leader: &dyn Transport) -> Outcome {
        let mut report = Report::default();
        self.gateway.record(readings, Round::MAX, &mut SysRng, &mut report)?;
        self.gateway.flush(leader, &mut SysRng, &mut report, &|_, _| {})?;
        check(
            "the count of accepted rows",
            report.accepted as usize,
            readings.iter().map(|own| own.values[0].len()).sum(),
        )
    }

    /// The next `count` batches, each of `rounds` from every device, encrypted and not yet sent.
    pub(super) fn batches(&mut self, count: usize, rounds: Round) -> Outcome<Vec<Batch>> {
        let capture = Capture(RefCell::default(), self.connect(None)?);
        (0..count).try_for_each(|_| self.upload(rounds, &capture).map(drop))?;
        Ok(capture.0.take())
    }

    pub(crate) fn ask(&self, sql: &str) -> Outcome<Table> {
        let (analyst, leader) =
            (Analyst::open(&self.analyst)?, veilsum_client::connect(&self.analyst, Duration::ZERO)?);
        Ok(analyst.preview(&leader, sql)?.answer(&leader, &mut SysRng)?)
    }

    /// Checks that the servers' total is that of everything encrypted, and stops them.
    pub(crate) fn finish(self) -> Outcome {
        let table = self.ask("SELECT SUM(value) FROM readings")?;
        let plain: i64 =
            (0..DEVICES).flat_map(|device| (0..self.next_round).map(move |round| value(device, round))).sum();
        check("the servers' total", table.text(&table.rows()[0][0]).into_owned(), plain.to_string())?;
        self.stop()
    }

    pub(crate) fn stop(self) -> Outcome {
        Ok(self.servers.into_iter().rev().try_for_each(Server::stop)?)
    }
}

/// Returns once both servers have the batch on disk.
pub(crate) fn send(leader: &Connection, batch: &[u8]) -> Outcome {
    let receipt = Receipt::decode(&leader.call(routes::UPLOADS, batch)?)?;
    check("a receipt", receipt.outcomes.iter().all(|outcome| *outcome == Fate::Accepted), true)
}
