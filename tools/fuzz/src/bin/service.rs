//! The service's messages, the steps of its gates, the orders for an archive, and what servers, gateways and devices store.

#![no_main]

use std::sync::Arc;
use std::time::Duration;

use veilsum_client::Analyst;
use veilsum_common::Cancellation;
use veilsum_common::time::DAY;
use veilsum_common::{Error, Route, Transport};
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::{Role, Secret};
use veilsum_device::Device;
use veilsum_device::gateway::{Gateway, Readings, Report};
use veilsum_device::reporter::{Options, Phase, Reporter, Step};
use veilsum_engine::archive::{self, Archive, Executor};
use veilsum_engine::replica::{Credential, EnrolmentKey, Helper, Leader, Policy, ReplicaIdentity, Stores};
use veilsum_engine::{Backend, Blinding, Standalone};
use veilsum_fuzz::{Damage, Outcome, rng, run_damaged};
use veilsum_party::Identity;
use veilsum_protocol::Announcements;
use veilsum_protocol::{Announcement, Grant, Inquiry, Opener, Profile, ShareOrder, Voucher, routes};
use veilsum_sql::Query;
use veilsum_store::Memory;
use veilsum_task::Task;

const TASK: &str = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\n\
                    attributes.kind.range = [0, 1]\nmeasures.v.range = [0, 99]\n[privacy]\n";
const PRIVACY: [&str; 3] =
    ["mode = 'exact'\nmin_streams = 1", "mode = 'exact'\nmin_streams = 2", "mode = 'dp'\nepsilon = 1\nperiod = '7d'"];
const SQL: &str = "SELECT kind, SUM(v), COUNT(DISTINCT stream) FROM readings \
                   WHERE time >= '2000-01-03' AND time < '2000-01-09' GROUP BY kind";
const NOW: i64 = 1 << 50;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, input)) = input.split_first() else { return };
    let text = format!("{TASK}{}", PRIVACY[usize::from(choice) % 3]);
    // With these, the query visits a wide lane.
    let (text, sql) = match choice % 128 < 32 {
        true => (text.replace("[0, 1]", "[0, 5000]"), SQL.replace("WHERE", "WHERE kind < 3 AND")),
        false => (text, SQL.into()),
    };
    // With a total beside its groups, the request is a joint one.
    let total = sql.replace("kind, ", "").replace(" GROUP BY kind", "");
    let sql = if choice % 2 == 1 { format!("{sql}; {total}") } else { sql };
    let task = Task::parse(&text).unwrap();
    let inquiry = Inquiry::from(sql).with_epsilon(task.budget().and_then(|_| "1".parse().ok()));
    if choice < 128 {
        run_damaged(input, |damage| unsigned(&task, &text, &inquiry, damage));
    } else {
        run_damaged(input, |damage| deployed(&task, &inquiry, choice >= 224, damage));
    }
});

fn values() -> [Vec<(i64, i64)>; 1] {
    [vec![(0, 5), (1, 6), (4, 7)]]
}

/// What a deployment signs or seals, given straight to an engine.
fn unsigned(task: &Task, text: &str, inquiry: &Inquiry, damage: &Arc<Damage>) -> Outcome {
    let mut engine = Standalone::new(task, Role::Leader, Backend::fastest());
    let (mut device, enrolments) = Device::enrol(task, "a", &[1], &mut rng())?;
    engine.enrol(&damage.pass(enrolments[0].expose()))?;
    engine.ingest(&damage.pass(&device.upload(task, &values())?))?;
    let folder = tempfile::tempdir()?;
    let mut archive = Archive::new(folder.path(), text)?;
    archive.executor = Some(Box::new(Cluster(Arc::clone(damage))));
    engine.set_archive(archive);
    engine.archive(&(0..2).into())?;

    let query = Query::parse_joint(task, inquiry.clone(), NOW)?;
    let prepared = query.plan(&damage.pass(&engine.coverage(&query.rounds())))?;
    let plan = damage.pass(prepared.message());
    prepared.explain(&damage.pass(&engine.work(&plan)?), Duration::ZERO, None)?;
    let draft = engine.share(&plan, &Blinding::new(&Secret::new([1; 32]), &[2; 32]), &|_| {})?;
    if let Ok(share) = draft.ready() {
        let other = [&share[..2], &[1], &share[3..]].concat();
        drop(prepared.combine_each(&damage.pass(&share), &other));
    }
    Ok(())
}

struct Cluster(Arc<Damage>);

impl Executor for Cluster {
    fn run(&self, order: &[u8], parts: &[Vec<u8>]) -> Result<Vec<u8>, Error> {
        // With no parts, a damaged path is never opened.
        if let Some(order) = self.0.strike(order).filter(|damaged| damaged != order) {
            return archive::evaluate(&order, &parts[..0]);
        }
        let parts: Vec<Vec<u8>> = parts.iter().map(|part| self.0.pass(part)).collect();
        let partial = archive::evaluate(order, &parts)?;
        drop(archive::add(&self.0.pass(&partial), &partial));
        Ok(self.0.pass(&partial))
    }
}

struct Servers<'a> {
    leader: Leader,
    helper: Helper,
    damage: &'a Damage,
}

/// The way to either server.
struct Way<'a>(&'a Servers<'a>);

impl Transport for Way<'_> {
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        let (Servers { leader, helper, damage }, onward) = (self.0, self);
        let body = &damage.pass(body);
        let reply = match route {
            routes::KEYS => leader.keys(onward)?,
            routes::PEER_KEYS => Announcements(helper.replica().announcement()?.into_iter().collect()).encode(),
            routes::UPLOADS => {
                let ticket = leader.receive(&[body], NOW).remove(0)?;
                while ticket.is_waiting() && leader.exchange(onward).is_ok() {}
                ticket.receipt().encode()
            }
            routes::CHECK_INS => leader.brief(body, NOW, onward)?,
            routes::PEER_NOTICES => helper.countersign(NOW)?,
            routes::HOLDINGS => leader.survey(body, NOW, onward)?,
            routes::PREVIEWS => leader.preview(body, NOW, onward, &Cancellation::default())?,
            routes::QUERIES => leader.answer(body, NOW, onward, &mut rng(), &Cancellation::default())?,
            routes::BUDGET => leader.budget(body, onward)?,
            routes::AMENDMENTS => leader.amendments(onward)?,
            routes::PEER_APPROVALS => helper.approvals(body)?,
            routes::PEER_ANSWERS => helper.has_answer(body)?,
            routes::PEER_LOG => helper.append(body, NOW)?,
            routes::PEER_CHECKS => helper.check(body, NOW, &Default::default())?,
            routes::PEER_TURNS => helper.turn(Decode::decode(body)?, &mut rng())?.0,
            _ => helper.share(&ShareOrder::decode(body)?, NOW, &mut rng(), &Default::default())?.encode(),
        };
        Ok(damage.pass(&reply))
    }
}

/// A whole device, which is opened again from each state that it stores.
fn by_voucher(task: &Task, servers: [Announcement; 2], issuer: &Identity, way: &Way<'_>) -> Outcome {
    let (blueprints, timetable, damage) = (vec![task.blueprint()?], task.timetable(NOW), way.0.damage);
    let task = task.deployment();
    let profile =
        Profile { task, leader: "", certificate: "", servers, blueprints, timetable, spread_seconds: 0, earliest: 0 };
    let (mut device, rng) = (Reporter::open(&damage.pass(&profile.encode()), None, Options::default())?, &mut rng());
    device.enrol(&[("kind", "1")], "", Some(NOW - DAY), NOW, rng)?;
    let grant = Grant { task, stream: "c".into(), device: device.public_key()?, expires: NOW + DAY };
    device.take_voucher(str::from_utf8(&damage.pass(Voucher::new(issuer, grant).to_text().as_bytes()))?)?;
    device.record(&[("v", "3")], Some(NOW - DAY), NOW)?;
    device.flush();
    loop {
        match device.poll(NOW, rng) {
            Step::Store(state) => device.reload(&damage.pass(state.expose()))?,
            Step::Send { path, body } => {
                let route = if path == routes::UPLOADS.path { routes::UPLOADS } else { routes::CHECK_INS };
                device.receive(way.call(route, &body).as_deref().map_err(Error::reason), NOW);
            }
            Step::Sleep { .. } if (device.status().phase, device.status().waiting) == (Phase::Reporting, 0) => {
                return Ok(());
            }
            Step::Sleep { .. } => return Err("the device has not reported".into()),
        }
    }
}

fn deployed(task: &Task, inquiry: &Inquiry, has_voucher: bool, damage: &Arc<Damage>) -> Outcome {
    let identity = |party: usize| Identity::new(task.digest(), Secret::new([party as u8; 32]));
    let opener = |role: Role| Opener::new(&Secret::new([16 + role.index() as u8; 32]));
    let replica = |role: Role| {
        let peer = identity(role.peer().index()).exchange_key();
        ReplicaIdentity { role, task: task.clone(), keys: identity(role.index()), peer }
    };
    let policy = |role: Role| {
        let key = identity(2).signing_key();
        let (card, mut policy) =
            (Credential { name: "n".into(), key, is_revoked: false, requests: vec![] }, Policy::default());
        (policy.gateways, policy.analysts) = (vec![card.clone()], vec![card]);
        policy.keys = vec![EnrolmentKey { generation: 0, opener: opener(role), expires: None }];
        policy
    };
    let announced = |role: Role| Announcement::new(&identity(role.index()), 0, opener(role).public_key());

    // The second life starts from the log, and the third from a checkpoint.
    let disks = <[Memory; 5]>::default();
    let stores =
        |role: usize| Stores { database: damage.store(&disks[role]), high_water: damage.store(&disks[3 + role]) };
    for life in 0..3 {
        let leader = Leader::open(replica(Role::Leader), policy(Role::Leader), stores(0))?;
        let helper = Helper::open(replica(Role::Helper), policy(Role::Helper), stores(1))?;
        let mut gateway = Gateway::open(task.clone(), identity(2), Role::BOTH.map(announced), damage.store(&disks[2]))?;
        let (servers, report) = (Servers { leader, helper, damage }, &mut Report::default());
        let way = &Way(&servers);
        if has_voucher {
            return by_voucher(task, Role::BOTH.map(announced), &identity(2), way);
        }
        gateway.record(&[Readings::new("a", &[1], &values())], 9, &mut rng(), report)?;
        gateway.flush(way, &mut rng(), report, &|_, _| {})?;
        if life == 1 {
            let analyst = Analyst::new(task.clone(), identity(2), [0, 1].map(|server| identity(server).signing_key()));
            analyst.preview_joint(way, inquiry.clone())?.answer_each(way, &mut rng())?;
            for replica in [servers.leader.replica(), servers.helper.replica()] {
                replica.amend(
                    &task.text().replace("[0, 99]", "[0, 100]").replace("kind.range = [0", "kind.range = [-1"),
                    7,
                )?;
            }
            let changed = [vec![(1, 9), (2, 3), (8, 4)]];
            let streams = ["a", "b"].map(|stream| Readings::new(stream, &[1], &changed).revising(true));
            gateway.record(&streams, 9, &mut rng(), report)?;
            gateway.flush(way, &mut rng(), report, &|_, _| {})?;
            gateway.erase(way, "b", &mut rng(), report)?;
            gateway.flush(way, &mut rng(), report, &|_, _| {})?;
            for replica in [servers.leader.replica(), servers.helper.replica()] {
                replica.admit()?;
            }
            analyst.preview_joint(way, inquiry.clone())?.answer_each(way, &mut rng())?;
            servers.leader.replica().maintain(NOW)?;
            servers.leader.replica().checkpoint(NOW)?;
        }
        servers.leader.replica().status()?;
    }
    Ok(())
}
