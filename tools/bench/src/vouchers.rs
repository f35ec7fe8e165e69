//! The `vouchers` group: devices of a verified task enrol themselves, each with its own requests, until both servers have
//! them on disk.

use std::time::Duration;

use getrandom::SysRng;
use veilsum_common::Transport;
use veilsum_common::time::now;
use veilsum_core::Role;
use veilsum_device::reporter::{Options, Phase, Reporter, Step};
use veilsum_folder::Issuer;
use veilsum_http::Connection;
use veilsum_protocol::routes;

use crate::report::{Report, Row};
use crate::service::side_by_side;
use crate::service::site::{Site, send};
use crate::{Outcome, check, timing};

const TASK: &str = "name = 'bench'\nstep = '1d'\ncolumns = { stream = 'id', time = 'time' }\ndevices = 'verified'\n\
                    attributes.region.range = [0, 15]\nmeasures.value.range = [0, 65535]\n\
                    privacy = { mode = 'exact', min_streams = 10 }\n";
const DEVICES: usize = 20_000;

/// Enough that some requests are being checked while others wait for a disk.
const CONNECTIONS: usize = 256;

struct Fleet {
    profile: Vec<u8>,
    issuer: Issuer,
}

/// A device's check-in, and its enrolment.
type Requests = [Vec<u8>; 2];

pub(crate) fn run(report: &Report) -> Outcome {
    report.text("vouchers: devices, their back end and both servers on this machine, over HTTPS, durable, verified\n");
    let site = Site::deploy(TASK)?;
    let fleet = Fleet { profile: site.devices.profile(None)?, issuer: Issuer::open(&site.devices)? };
    let connections: Vec<Connection> = (0..CONNECTIONS).map(|_| site.connect(None)).collect::<Outcome<_>>()?;
    let ids = |name: &str, count: usize| Vec::from_iter((0..count).map(|number| format!("{name}-{number}")));
    let prepared = |name: &str, count: usize| -> Outcome<Vec<Requests>> {
        ids(name, count).iter().map(|id| fleet.prepare(id, &connections[0])).collect()
    };
    let replay = |leader: &Connection, [check_in, enrolment]: &Requests| {
        leader.call(routes::CHECK_INS, check_in)?;
        send(leader, enrolment)
    };

    let baseline_ns = side_by_side(&connections[..1], &prepared("alone", DEVICES / 20)?, replay)?;
    let servers = side_by_side(&connections, &prepared("many", DEVICES)?, replay)?;
    let whole = side_by_side(&connections, &ids("whole", DEVICES), |leader, id| fleet.enrol(id, leader))?;
    let (_, card) = site.devices.server(Role::Leader)?;
    let handshakes = side_by_side(&connections, &prepared("new", DEVICES / 4)?, |_, requests| {
        replay(&Connection::new(Role::Leader, &card.address, &card.certificate, None)?, requests)
    })?;
    for (name, ours_ns) in [("enrol", servers), ("enrol_with_devices", whole), ("enrol_with_handshake", handshakes)] {
        report.row(&Row { name, unit: "enrolment", ours_ns, baseline: "one connection", baseline_ns });
        report.text(&format!("  That is {:.0} a second.", 1e9 / ours_ns));
    }
    let key = "ab".repeat(32);
    let (issued, nanoseconds) = timing::once(|| (0..DEVICES).try_for_each(|_| fleet.voucher("a", &key).map(drop)));
    report.text(&format!("One thread signs {:.0} vouchers a second.", 1e9 * DEVICES as f64 / nanoseconds));
    issued.and_then(|()| site.stop())
}

impl Fleet {
    fn voucher(&self, id: &str, key: &str) -> Outcome<String> {
        Ok(self.issuer.voucher(id, key, Duration::from_secs(3600))?)
    }

    fn device(&self, id: &str) -> Outcome<Reporter> {
        let mut device = Reporter::open(&self.profile, None, Options::default())?;
        device.enrol(&[("region", "7")], "", None, now(), &mut SysRng)?;
        device.take_voucher(&self.voucher(id, &hex::encode(device.public_key()?))?)?;
        Ok(device)
    }

    /// Takes a device as far as its enrolment, and keeps that back.
    fn prepare(&self, id: &str, leader: &Connection) -> Outcome<Requests> {
        let mut device = self.device(id)?;
        let check_in = next_request(&mut device)?;
        device.receive(Ok(&leader.call(routes::CHECK_INS, &check_in)?), now());
        Ok([check_in, next_request(&mut device)?])
    }

    fn enrol(&self, id: &str, leader: &Connection) -> Outcome {
        let mut device = self.device(id)?;
        for route in [routes::CHECK_INS, routes::UPLOADS] {
            let reply = leader.call(route, &next_request(&mut device)?)?;
            device.receive(Ok(&reply), now());
        }
        check("a device's phase", device.status().phase, Phase::Reporting)
    }
}

fn next_request(device: &mut Reporter) -> Outcome<Vec<u8>> {
    loop {
        match device.poll(now(), &mut SysRng) {
            Step::Store(_) => device.stored(),
            Step::Send { body, .. } => return Ok(body),
            Step::Sleep { .. } => return Err("a device has stopped before it was enrolled".into()),
        }
    }
}
