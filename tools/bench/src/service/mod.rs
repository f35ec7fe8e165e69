//! The `service` group. Our side runs from a device's request until both servers have it on disk.
//! Times are means, so that checkpoints count, over turns taken with the baseline.

mod hiding;
mod plain;
pub(crate) mod site;
mod wire;

use std::thread;

use veilsum_core::codec::Encode;
use veilsum_http::Connection;
use veilsum_protocol::{Batch, Entry};
use veilsum_task::{Devices, Round};

use crate::report::{Report, Row};
use crate::{Outcome, timing};
use plain::Plain;
use site::{DEVICES, Site, send};
use wire::Relay;

const TURNS: usize = 10;
const CONNECTIONS: usize = 64;
const SQLITE: &str = "SQLite in the clear";

pub(crate) fn run(report: &Report) -> Outcome {
    report.text("service: a client and both servers on this machine, over HTTPS, durable, with trusted devices\n");
    let mut site = Site::start(Devices::Trusted, 10)?;
    report.row(&ingest(&mut site, "ingest", 100, 20)?);
    report.row(&ingest(&mut site, "ingest_one_each", 1, 50)?);
    report.row(&hiding::whole_query()?);
    report.text("\nFor information:");
    report.row(&with_gateway(&mut site)?);
    let singles = single_uploads(&mut site)?;
    report.row(&singles);
    report.text(&format!("  That is {:.0} uploads a second, over {CONNECTIONS} connections.", 1e9 / singles.ours_ns));
    wire_bytes(&mut site, report)?;
    report.table(
        "10,000 gates, with both servers on one thread",
        &["streams below", "ms", "bytes for each", "round trips"],
        hiding::gates_alone()?,
    );
    site.finish()
}

/// The nanoseconds for each reading of `ours` and of SQLite, over turns of `batches` with `rounds` each.
fn against_sqlite(
    site: &mut Site,
    name: &'static str,
    rounds: Round,
    batches: usize,
    mut ours: impl FnMut(&mut Site) -> Outcome<f64>,
) -> Outcome<Row> {
    let (mut plain, mut times) = (Plain::create(&site.folder.path().join(name))?, [0.0; 2]);
    for _ in 0..TURNS {
        times[0] += ours(site)?;
        times[1] += time(|| (0..batches).try_for_each(|_| plain.insert(rounds)))?;
    }
    plain.finish()?;
    let [ours_ns, baseline_ns] = times.map(|total| total / (TURNS * batches) as f64 / (DEVICES * rounds) as f64);
    Ok(Row { name, unit: "reading", ours_ns, baseline: SQLITE, baseline_ns })
}

fn time(work: impl FnOnce() -> Outcome) -> Outcome<f64> {
    let (outcome, nanoseconds) = timing::once(work);
    outcome.map(|()| nanoseconds)
}

/// One batch after the other, on one connection.
pub(crate) fn ingest(site: &mut Site, name: &'static str, rounds: Round, batches: usize) -> Outcome<Row> {
    let leader = site.connect(None)?;
    against_sqlite(site, name, rounds, batches, |site| {
        let batches = site.batches(batches, rounds)?;
        time(|| batches.iter().try_for_each(|batch| send(&leader, &batch.encode())))
    })
}

/// As `ingest`, and also encrypting, and the gateway's own durable state.
fn with_gateway(site: &mut Site) -> Outcome<Row> {
    const BATCHES: usize = 5;
    let leader = site.connect(None)?;
    against_sqlite(site, "ingest_with_gateway", 100, BATCHES, |site| {
        time(|| (0..BATCHES).try_for_each(|_| site.upload(100, &leader).map(drop)))
    })
}

fn singles(batches: Vec<Batch>) -> Vec<Vec<u8>> {
    let alone = |Batch { task, entries }: Batch| {
        entries.into_iter().map(move |entry: Entry| Batch { task, entries: vec![entry] }.encode())
    };
    batches.into_iter().flat_map(alone).collect()
}

/// Shares `jobs` out among connections, each on its own thread. Returns the nanoseconds for each job.
pub(crate) fn side_by_side<T: Sync>(
    connections: &[Connection],
    jobs: &[T],
    work: impl Fn(&Connection, &T) -> Outcome + Sync,
) -> Outcome<f64> {
    let share = &|first: usize| {
        jobs.iter().skip(first).step_by(connections.len()).try_for_each(|job| work(&connections[first], job))
    };
    let all = || {
        thread::scope(|scope| {
            let threads: Vec<_> = (0..connections.len()).map(|first| scope.spawn(move || share(first))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| "a thread panicked")?)
        })
    };
    Ok(time(all)? / jobs.len() as f64)
}

/// A request for each reading. The baseline is the same requests, one at a time.
fn single_uploads(site: &mut Site) -> Outcome<Row> {
    let connections: Vec<Connection> = (0..CONNECTIONS).map(|_| site.connect(None)).collect::<Outcome<_>>()?;
    let mut each = |connections: &[Connection], batches: usize| -> Outcome<f64> {
        let requests = singles(site.batches(batches, 1)?);
        side_by_side(connections, &requests, |leader, request| send(leader, request))
    };
    // The handshakes.
    each(&connections, 1)?;
    let (ours_ns, baseline_ns) = (each(&connections, 200)?, each(&connections[..1], 5)?);
    Ok(Row { name: "single_uploads", unit: "upload", ours_ns, baseline: "one connection", baseline_ns })
}

fn wire_bytes(site: &mut Site, report: &Report) -> Outcome {
    let relay = Relay::to(&site.address()?)?;
    let leader = site.connect(Some(&relay.address))?;
    let mut rows = Vec::new();
    let mut add = |what: &str, readings: i64| {
        let [sent, received] = relay.take();
        let each = if readings > 0 { format!("{:.1}", sent as f64 / readings as f64) } else { "-".into() };
        rows.push(vec![what.into(), sent.to_string(), received.to_string(), each]);
    };
    let requests = singles(site.batches(1, 1)?);
    send(&leader, &requests[0])?;
    add("the handshake and one reading", 0);
    send(&leader, &requests[1])?;
    add("1 device x 1 reading", 1);
    requests[2..].iter().try_for_each(|request| send(&leader, request))?;
    for rounds in [1, 100] {
        relay.take();
        site.upload(rounds, &leader)?;
        add(&format!("{DEVICES} devices x {rounds}"), DEVICES * rounds);
    }
    report.table(
        "Bytes between a gateway and the leader, with HTTP and TLS",
        &["request", "sent", "received", "sent per reading"],
        rows,
    );
    Ok(())
}
