//! The `archive` group: one server's share from Parquet files on Spark, beside the other's from memory.

mod memory;

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use veilsum_common::text::thousands;
use veilsum_core::{Role, Secret};
use veilsum_device::Device;
use veilsum_engine::archive::{self, Archive, Driver, Executor};
use veilsum_engine::{Backend, Blinding, Draft, Standalone};
use veilsum_sql::Query;
use veilsum_task::Task;

use crate::report::{Report, Row};
use crate::{Outcome, check};

const TASK: &str = "name = 'fleet'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\n\
                    attributes.region.range = [0, 15]\nmeasures.v.range = [0, 999]\n\
                    privacy = { mode = 'exact', min_streams = 10 }";
const SQL: &str =
    "SELECT SUM(v) FROM readings WHERE time >= '2000-01-03' AND time < '2000-01-19' GROUP BY region ORDER BY region";
const GROUPS: usize = 16;
const ROUNDS: i64 = 16;
const TRIALS: usize = 5;
const SPARK: &str =
    r#"{"spark.master": "local-cluster[2,1,1024]", "spark.driver.host": "127.0.0.1", "spark.log.level": "ERROR"}"#;

/// Spark, or else the server's own threads on the same files.
struct Either(Driver, Arc<AtomicBool>);

impl Executor for Either {
    fn run(&self, order: &[u8], parts: &[Vec<u8>]) -> Result<Vec<u8>, veilsum_common::Error> {
        if self.1.load(Ordering::Relaxed) { self.0.run(order, parts) } else { archive::evaluate(order, parts) }
    }
}

pub(crate) fn run(report: &Report, python: &str, fleets: &[usize]) -> Outcome {
    report.text("archive: 16 groups over 16 rounds, on two cores\n");
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build()?;
    let rows =
        fleets.iter().map(|&streams| pool.install(|| measure(report, python, streams))).collect::<Outcome<_>>()?;
    let header =
        ["streams", "archive, MB", "memory, s", "files, s", "Spark, s", "its first, s", "worker, MB", "JVM, MB"];
    report.table("One server's share, and an executor's peak memory", &header, rows);
    Ok(())
}

fn measure(report: &Report, python: &str, streams: usize) -> Outcome<Vec<String>> {
    let (task, folder, uses_spark) =
        (Task::parse(TASK)?.without_checks(), tempfile::tempdir()?, Arc::new(AtomicBool::new(true)));
    let ([mut leader, helper], plain) = fleet(&task, streams)?;
    let mut command = Command::new(python);
    command.args(["-m", "veilsum.spark"]).env("VEILSUM_SPARK_CONF", SPARK).env("SPARK_LOCAL_IP", "127.0.0.1");
    let driver = Driver::new(command, Duration::from_secs(3600), |line| eprintln!("{line}"));
    let mut archive = Archive::new(folder.path(), TASK)?;
    archive.executor = Some(Box::new(Either(driver, Arc::clone(&uses_spark))));
    leader.set_archive(archive);
    leader.archive(&(0..ROUNDS).into())?;

    let (query, blinding) = (Query::parse(&task, SQL, 0)?, Blinding::new(&Secret::new([1; 32]), &[2; 32]));
    let plan = query.plan(&helper.coverage(&query.rounds()))?;
    let timed = |engine: &Standalone| {
        let start = Instant::now();
        let (draft, seconds) = (engine.share(plan.message(), &blinding, &|_| {})?, start.elapsed().as_secs_f64());
        let Draft::Ungated(ungated) = draft else { return Err("the totals have no gates".into()) };
        Outcome::Ok((ungated.session(&mut getrandom::SysRng)?, seconds))
    };
    let (first, mut best) = (timed(&leader)?.1, [f64::MAX; 3]);
    for trial in 0..2 * TRIALS {
        uses_spark.store(trial % 2 == 1, Ordering::Relaxed);
        let ((own, archived), (other, in_memory)) = (timed(&leader)?, timed(&helper)?);
        (best[0], best[1 + trial % 2]) = (best[0].min(in_memory), best[1 + trial % 2].min(archived));
        let [own, other] = veilsum_twoparty::play_both(own, other)?;
        let table = plan.combine(&own, &other)?;
        let totals: Vec<String> = table.rows().iter().map(|row| table.text(&row[0]).into_owned()).collect();
        check("the answer", totals, plain.iter().map(i64::to_string).collect())?;
    }
    let [baseline_ns, _, ours_ns] = best.map(|seconds| seconds * 1e9 / streams as f64);
    report.row(&Row { name: "spark_window", unit: "stream", ours_ns, baseline: "the engine in memory", baseline_ns });

    let sizes = [streams as u64, memory::folder_bytes(folder.path())? / 1_000_000].map(thousands);
    let times = best.into_iter().chain([first]).map(|seconds| format!("{seconds:.2}"));
    let peaks =
        ["pyspark.daemon", "ExecutorBackend"].map(|name| memory::peak_megabytes(name).map_or("?".into(), thousands));
    Ok(sizes.into_iter().chain(times).chain(peaks).collect())
}

/// Both servers with every reading, and each group's plain total.
fn fleet(task: &Task, streams: usize) -> Outcome<([Standalone; 2], [i64; GROUPS])> {
    let (mut engines, mut plain) =
        (Role::BOTH.map(|role| Standalone::new(task, role, Backend::fastest())), [0; GROUPS]);
    let value = |stream: usize, round: i64| (stream as i64 * 7 + round * 13) % 1000;
    let device = |stream: usize| {
        let rng = &mut ChaCha8Rng::seed_from_u64(stream as u64);
        let (mut device, enrolments) = Device::enrol(task, &stream.to_string(), &[(stream % GROUPS) as u64], rng)?;
        Outcome::Ok((
            enrolments,
            device.upload(task, &[(0..ROUNDS).map(|round| (round, value(stream, round))).collect()])?,
        ))
    };
    for first in (0..streams).step_by(1 << 14) {
        let sent: Vec<_> =
            (first..streams.min(first + (1 << 14))).into_par_iter().map(device).collect::<Outcome<_>>()?;
        engines.par_iter_mut().enumerate().try_for_each(|(role, engine)| {
            sent.iter()
                .try_for_each(|(keys, upload)| engine.enrol(keys[role].expose()).and_then(|()| engine.ingest(upload)))
        })?;
    }
    for stream in 0..streams {
        plain[stream % GROUPS] += (0..ROUNDS).map(|round| value(stream, round)).sum::<i64>();
    }
    Ok((engines, plain))
}
