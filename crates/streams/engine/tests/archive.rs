//! An engine with an archive or rollups gives the very share of one without, or an error.

use std::path::{Path, PathBuf};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;
use veilsum_common::Error;
use veilsum_core::{Role, Secret};
use veilsum_device::Device;
use veilsum_engine::archive::{self, Archive, Executor};
use veilsum_engine::{Backend, Blinding, Draft, Standalone};
use veilsum_sfss::RoundSet;
use veilsum_sql::{Inquiry, Query};
use veilsum_task::Task;

const TASK: &str = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\n\
                    attributes = { kind.range = [0, 3], size.range = [0, 99999] }\n\
                    measures = { a = { range = [-99, 99], variance = true, buckets = [0, 50] }, b.range = [0, 9] }\n\
                    indexes = [{ attributes = ['kind'] }, { attributes = ['size'] }]\n";

/// The same server twice. Only the second archives.
struct Twins {
    task: Task,
    engines: [Standalone; 2],
    folder: TempDir,
    rng: ChaCha8Rng,
    streams: usize,
}

impl Twins {
    fn new(file: &str, seed: u64, executor: Option<Box<dyn Executor>>) -> Twins {
        let (task, folder, mut rng) =
            (Task::parse(file).unwrap().without_checks(), TempDir::new().unwrap(), ChaCha8Rng::seed_from_u64(seed));
        let engines = [(); 2].map(|()| Standalone::new(&task, Role::BOTH[seed as usize % 2], Backend::fastest()));
        let mut archive = Archive::new(folder.path(), file).unwrap();
        (archive.rounds_per_file, archive.streams_per_file, archive.executor) = (8, 33, executor);
        archive.loaded_bytes = rng.random_range(0..30_000);
        engines[1].set_archive(archive);
        Twins { task, engines, folder, rng, streams: 0 }
    }

    fn add_streams(&mut self, role: usize, count: usize, rounds: std::ops::Range<i64>) {
        let Twins { task, rng, .. } = self;
        for stream in self.streams..self.streams + count {
            let mut codes = vec![rng.random_range(0..4), rng.random_range(0..100_000)];
            let cell = format!("{}..{}", rng.random_range(0..8), rng.random_range(8..16));
            codes.extend(task.consent().into_iter().flat_map(|consent| consent.codes(&cell).unwrap()));
            let (mut device, enrolments) = Device::enrol(task, &stream.to_string(), &codes, rng).unwrap();
            let density = [0.0, 0.05, 0.7, 1.0][rng.random_range(0..4)];
            let mut values = || {
                rounds
                    .clone()
                    .filter_map(|round| rng.random_bool(density).then_some((round, round.rem_euclid(10))))
                    .collect()
            };
            let upload = device.upload(task, &[values(), values()]).unwrap();
            for engine in &mut self.engines {
                engine.enrol(enrolments[role].expose()).and_then(|()| engine.ingest(&upload)).unwrap();
            }
        }
        self.streams += count;
    }

    fn shares(&self, select: &str, [first, end]: [i64; 2], rest: &str) -> [Result<Vec<u8>, Error>; 2] {
        let [first, end] = [first, end].map(|round| self.task.calendar().format(round));
        let sql = format!("SELECT {select} FROM readings WHERE time >= '{first}' AND time < '{end}' {rest}");
        let query =
            Query::parse(&self.task, Inquiry::from(&sql).with_request(self.task.consent().map(|_| "5")), 0).unwrap();
        let [coverage, archived] = self.engines.each_ref().map(|engine| engine.coverage(&query.rounds()));
        assert_eq!(coverage, archived);
        let (plan, blinding) = (query.plan(&coverage).unwrap(), Blinding::new(&Secret::new([7; 32]), &[0; 32]));
        self.engines.each_ref().map(|engine| engine.share(plan.message(), &blinding, &|_| {}).and_then(Draft::ready))
    }

    fn filled(executor: Option<Box<dyn Executor>>) -> Twins {
        let mut twins = Twins::new(TASK, 0, executor);
        twins.add_streams(0, 40, 0..16);
        twins.engines[1].archive(&(0..16).into()).unwrap();
        twins
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn any_archived_rounds_give_the_share_that_memory_gives() {
    let queries = [
        ("kind, SUM(a), AVG(b), COUNT(*), COUNT(DISTINCT stream)", "GROUP BY kind"),
        ("date_trunc('week', time), STDDEV(a), COUNT(b), COUNT(DISTINCT stream)", "AND size < 54321 GROUP BY 1"),
        ("SUM(a) FILTER (WHERE kind = 1), approx_quantile(a, 0.5)", "AND extract(dow FROM time) < 4"),
        ("COUNT(DISTINCT stream)", ""),
    ];
    for seed in 0..8 {
        let consent = if seed < 6 { "" } else { "consent = { kind = 'between', range = [0, 15] }" };
        let file = format!("{TASK}{consent}");
        let file = if consent.is_empty() { file } else { file.replace("[0, 99999]", "[0, 99999], size.lanes = false") };
        let (mut twins, role) = (Twins::new(&file, seed, None), seed as usize % 2);
        for (streams, rounds) in [(50, -20..40), (30, 10..40), (1, 40..41)] {
            twins.add_streams(role, streams, rounds.clone());
            let end = if streams == 50 { 10 } else { 40 };
            for is_last in [false, true] {
                let rng = &mut twins.rng;
                let some: RoundSet =
                    (-20..end).filter(|_| is_last || rng.random_bool(0.5)).map(|round| round..round + 1).collect();
                twins.engines[1].archive(&some).unwrap();
                for (select, rest) in
                    queries.into_iter().filter(|(_, rest)| consent.is_empty() || !rest.contains("size"))
                {
                    let first = twins.rng.random_range(-22..30);
                    let window = [first, first + twins.rng.random_range(1..30)];
                    let [memory, archived] = twins.shares(select, window, rest);
                    assert_eq!(memory.unwrap(), archived.unwrap(), "{seed} {select} {window:?}");
                }
            }
        }
    }
}

#[test]
fn rollups_give_the_share_that_the_streams_give_whether_they_are_kept_up_or_built() {
    let queries = [
        ("kind, SUM(a), AVG(b), COUNT(*), COUNT(DISTINCT stream)", "GROUP BY kind"),
        ("time, STDDEV(a), COUNT(b), COUNT(DISTINCT stream)", "AND size < 4096 GROUP BY 1"),
        ("date_trunc('week', time), COUNT(DISTINCT stream) FILTER (WHERE kind = 1)", "GROUP BY 1"),
        ("SUM(a) FILTER (WHERE kind = 1), approx_quantile(a, 0.5)", "AND extract(dow FROM time) < 4"),
    ];
    for seed in 0..4 {
        let (mut twins, role) = (Twins::new(TASK, seed, None), seed as usize % 2);
        for (step, (streams, rounds)) in [(40, -40..40), (30, 10..70), (1, 70..71)].into_iter().enumerate() {
            twins.add_streams(role, streams, rounds);
            if seed > 1 {
                let some = (-40..70).filter(|_| twins.rng.random_bool(0.5)).map(|round| round..round + 1).collect();
                twins.engines[1].archive(&some).unwrap();
            }
            if step == 0 {
                twins.engines[1].build_rollups(usize::MAX).unwrap();
                // No query needs a file any more.
                files(twins.folder.path()).iter().filter(|path| path.extension().unwrap() == "parquet").for_each(
                    |path| {
                        std::fs::remove_file(path).unwrap();
                    },
                );
            }
            for (select, rest) in queries {
                let first = twins.rng.random_range(-42..60);
                let window = [first, first + twins.rng.random_range(1..70)];
                let [streams, rollups] = twins.shares(select, window, rest);
                assert_eq!(streams.unwrap(), rollups.unwrap(), "{seed} {select} {window:?}");
            }
        }
        assert!(twins.engines[1].rollup_bytes() > 0);
    }
}

#[test]
fn a_query_reads_only_its_own_files_and_fails_if_one_is_missing_or_changed() {
    let twins = Twins::filled(None);
    let mut needed = 0;
    for path in files(twins.folder.path()) {
        let (bytes, name) = (std::fs::read(&path).unwrap(), path.to_str().unwrap());
        let is_needed = name.contains("tree=0") || name.contains("from=8/measure=1");
        needed += usize::from(is_needed);
        let mut changed = bytes.clone();
        changed[bytes.len() / 2] ^= 1;
        for (damage, cause) in [(None, "is missing"), (Some(changed), "has changed"), (Some(Vec::new()), "has changed")]
        {
            damage.map_or_else(|| std::fs::remove_file(&path), |damage| std::fs::write(&path, damage)).unwrap();
            match twins.shares("SUM(b)", [9, 12], "AND kind = 1") {
                [_, Err(error)] => assert!(is_needed && error.to_string().contains(cause), "{name}: {error}"),
                [memory, archived] => assert!(!is_needed && memory == archived, "{name}"),
            }
        }
        std::fs::write(&path, bytes).unwrap();
    }
    assert_eq!(needed, 4);
}

#[test]
fn an_executor_must_count_each_part_once() {
    struct Taking(&'static [usize]);
    impl Executor for Taking {
        fn run(&self, order: &[u8], parts: &[Vec<u8>]) -> Result<Vec<u8>, veilsum_common::Error> {
            let none = archive::evaluate(order, &parts[..0])?;
            self.0.iter().try_fold(none, |sum, &part| archive::add(&sum, &archive::evaluate(order, &[&parts[part]])?))
        }
    }
    for taken in [&[1, 0][..], &[], &[0], &[0, 0], &[0, 1, 1]] {
        let [memory, archived] = Twins::filled(Some(Box::new(Taking(taken)))).shares("SUM(a)", [0, 16], "");
        match taken {
            [1, 0] => assert_eq!(memory.unwrap(), archived.unwrap()),
            _ => assert!(archived.unwrap_err().to_string().contains("left out a part")),
        }
    }
}

#[test]
fn the_archive_of_another_server_is_refused() {
    let twins = Twins::filled(None);
    let mut helper = Standalone::new(&twins.task, Role::Helper, Backend::fastest());
    helper.set_archive(Archive::new(twins.folder.path(), TASK).unwrap());
    assert!(helper.archive(&(0..1).into()).unwrap_err().cause().contains("another server's"));
}
