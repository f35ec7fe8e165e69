//! The `sfss` group. Our side is an engine's whole answer, from a plan's bytes to a share's.

mod fleet;
pub(crate) mod paper;
pub(crate) mod peers;
mod variants;

use rayon::ThreadPoolBuilder;
use veilsum_core::tile::Backend;

use crate::report::{Report, Row};
use crate::{Outcome, timing};
use fleet::Question;
pub(crate) use fleet::{Fleet, Shape, blinding};

pub(crate) const WINDOW_STREAMS: usize = 50_000;

pub(crate) fn run(report: &Report, backend: Backend, full: bool) -> Outcome {
    let (one_core, all_cores) = (ThreadPoolBuilder::new().num_threads(1).build()?, ThreadPoolBuilder::new().build()?);
    report.text(&format!("sfss: one server, one thread, the {backend} kernel\n"));
    let bench = Bench { report, backend, floor_ns: timing::aes_floor() };
    one_core.install(|| {
        let mut floors = Vec::new();
        let windows = Fleet::new(backend, Shape { streams: WINDOW_STREAMS, bits: 32, rounds: 100, missing: 0.0 })?;
        floors.push(bench.window_sum(&windows)?);
        floors.push(bench.full_domain()?);
        bench.long_window()?;
        floors.push(bench.group_by_256()?);

        report.text("\nFor information:");
        for row in floors.iter() {
            report.row(row);
        }
        bench.missing(&windows)?;
        let question = windows.at_one_point(100)?;
        let (ours, one_thread) =
            timing::in_turn(|| all_cores.install(|| question.leader_share()), || question.leader_share());
        report.row(&per_stream("all_cores", &windows, ours, "window_sum on one thread", one_thread));
        if report.json {
            return Ok(());
        }
        variants::tables(report)?;
        paper::tables(report, backend, &all_cores, full)
    })
}

fn per_stream(name: &'static str, fleet: &Fleet, ours: f64, baseline: &'static str, baseline_ns: f64) -> Row {
    let streams = fleet.shape.streams as f64;
    Row { name, unit: "stream", ours_ns: ours / streams, baseline, baseline_ns: baseline_ns / streams }
}

struct Bench<'a> {
    report: &'a Report,
    backend: Backend,
    floor_ns: f64,
}

impl Bench<'_> {
    /// Reports `row`, and returns its time set against the AES blocks in each of its `units`.
    fn with_floor(&self, row: Row, name: &'static str, question: &Question<'_>, units: usize) -> Outcome<Row> {
        self.report.row(&row);
        let baseline_ns = self.floor_ns * question.aes_blocks()? as f64 / units as f64;
        Ok(Row { name, baseline: "its AES blocks under one key", baseline_ns, ..row })
    }

    fn window_sum(&self, fleet: &Fleet) -> Outcome<Row> {
        let (question, peer) = (fleet.at_one_point(100)?, peers::FssKeys::<4>::new(WINDOW_STREAMS)?);
        let (ours, theirs) = timing::in_turn(|| question.leader_share(), || peer.eval_point());
        self.with_floor(
            per_stream("window_sum", fleet, ours, "fss-rs eval_point", theirs),
            "window_sum_floor",
            &question,
            WINDOW_STREAMS,
        )
    }

    fn full_domain(&self) -> Outcome<Row> {
        const POINTS: usize = 1 << 16;
        const STREAMS: usize = 256;
        const PEER_KEYS: usize = 32;
        let fleet = Fleet::new(self.backend, Shape { streams: STREAMS, bits: 16, rounds: 100, missing: 0.0 })?;
        let (question, peer) = (fleet.at_every_point()?, peers::FssKeys::<2>::new(PEER_KEYS)?);
        let mut outputs = peer.full_eval_outputs()?;
        let mut outputs: Vec<_> = outputs.iter_mut().collect();
        let (ours, theirs) = timing::in_turn(|| question.leader_share(), || peer.full_eval(&mut outputs));
        let row = Row {
            name: "full_domain",
            unit: "stream and point",
            ours_ns: ours / (STREAMS * POINTS) as f64,
            baseline: "fss-rs full_eval",
            baseline_ns: theirs / (PEER_KEYS * POINTS) as f64,
        };
        self.with_floor(row, "full_domain_floor", &question, STREAMS * POINTS)
    }

    fn long_window(&self) -> Outcome {
        let fleet = Fleet::new(self.backend, Shape { streams: WINDOW_STREAMS, bits: 32, rounds: 1000, missing: 0.0 })?;
        let (long, short) = (fleet.at_one_point(1000)?, fleet.at_one_point(10)?);
        let (long, short) = timing::in_turn(|| long.leader_share(), || short.leader_share());
        self.report.row(&per_stream("long_window", &fleet, long, "a window of 10 rounds", short));
        Ok(())
    }

    fn group_by_256(&self) -> Outcome<Row> {
        const STREAMS: usize = 20_000;
        const REPORTS: usize = 32;
        let fleet = Fleet::new(self.backend, Shape { streams: STREAMS, bits: 8, rounds: 1, missing: 0.0 })?;
        let (question, peer) = (fleet.at_every_point()?, peers::MasticReports::new(REPORTS)?);
        let (ours, theirs) = timing::in_turn(|| question.leader_share(), || peer.aggregate(0));
        let row = per_stream("group_by_256", &fleet, ours, "one Mastic server", theirs * (STREAMS / REPORTS) as f64);
        let floor = self.with_floor(row, "group_by_256_floor", &question, STREAMS);
        self.report.text("  Mastic also checks each report, which here is done at upload; see `validity`.");
        floor
    }

    fn missing(&self, complete: &Fleet) -> Outcome {
        let gappy = Fleet::new(self.backend, Shape { missing: 0.05, ..complete.shape })?;
        let (with_gaps, without) = (gappy.at_one_point(100)?, complete.at_one_point(100)?);
        let (with_gaps, without) = timing::in_turn(|| with_gaps.leader_share(), || without.leader_share());
        self.report.row(&per_stream("missing_5_percent", complete, with_gaps, "window_sum without gaps", without));
        Ok(())
    }
}
