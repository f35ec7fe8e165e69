//! The `consent` group: the two schemes on a hidden threshold, and standing queries.

mod paper;
mod thresholds;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::ThreadPoolBuilder;
use veilsum_core::tile::Backend;

use crate::report::{Report, Row};
use crate::sfss::{Fleet, Shape, WINDOW_STREAMS};
use crate::{Outcome, timing};
use thresholds::{DIMENSION, Lanes, Lattice, STREAMS};

const REQUESTS: usize = 32;
const TRIALS: usize = 5;

pub(crate) fn run(report: &Report, backend: Backend, full: bool) -> Outcome {
    report.text(&format!("consent: one server, one thread, the {backend} kernel\n"));
    ThreadPoolBuilder::new().num_threads(1).build()?.install(|| {
        schemes(report, backend)?;
        standing_query(report, backend)?;
        if report.json { Ok(()) } else { paper::tables(report, backend, full) }
    })
}

fn schemes(report: &Report, backend: Backend) -> Outcome {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let requests: Vec<u32> = (0..REQUESTS).map(|_| rng.random_range(0..u32::MAX)).collect();
    let (lanes, lattice) = (Lanes::new(backend, &requests)?, Lattice::new(&requests)?);
    let (mut lanes_ns, mut lattice_ns, mut block_ns) = (f64::INFINITY, f64::INFINITY, f64::INFINITY);
    for _ in 0..TRIALS {
        lanes_ns = lanes_ns.min(timing::once(|| lanes.leader_shares()).1);
        lattice_ns = lattice_ns.min(timing::once(|| lattice.leader_shares()).1);
        block_ns = block_ns.min(timing::aes_floor());
    }
    let blocks = requests.iter().map(|request| request.count_zeros() as usize).sum::<usize>() * DIMENSION;
    let ([lanes_ns, lattice_ns], unit) =
        ([lanes_ns, lattice_ns].map(|total| total / (STREAMS * REQUESTS) as f64), "stream and request");
    report.row(&Row {
        name: "lanes_vs_lattice",
        unit,
        ours_ns: lanes_ns,
        baseline: "the lattice scheme at d = 320",
        baseline_ns: lattice_ns,
    });
    report.text(&format!(
        "  A key takes {} bytes with lanes, and {} with the lattice.",
        lanes.key_bytes, lattice.key_bytes
    ));
    let baseline_ns = block_ns * blocks as f64 / REQUESTS as f64;
    report.row(&Row {
        name: "lattice_eval",
        unit,
        ours_ns: lattice_ns,
        baseline: "320 AES blocks for each zero bit",
        baseline_ns,
    });
    Ok(())
}

/// The first query is `window_sum`'s, and the next asks the same of the round after its window.
fn standing_query(report: &Report, backend: Backend) -> Outcome {
    const MEMORY: usize = 256 << 20;
    let fleet = Fleet::new(backend, Shape { streams: WINDOW_STREAMS, bits: 32, rounds: 100, missing: 0.0 })?;
    fleet.set_walk_cache_limit(MEMORY);
    let (first, next) = (fleet.at_one_point(100)?, fleet.at_one_point_in(100..101)?);
    let mut times = [f64::INFINITY; 3];
    for _ in 0..3 * TRIALS {
        fleet.set_walk_cache_limit(0);
        let unkept = timing::once(|| first.leader_share()).1;
        fleet.set_walk_cache_limit(MEMORY);
        let trial = [unkept, timing::once(|| first.leader_share()).1, timing::once(|| next.leader_share()).1];
        times = std::array::from_fn(|which| times[which].min(trial[which]));
    }
    let [unkept, first, ours_ns] = times.map(|total| total / WINDOW_STREAMS as f64);
    report.row(&Row {
        name: "standing_query",
        unit: "stream",
        ours_ns,
        baseline: "the first query",
        baseline_ns: first,
    });
    report.text("\nFor information:");
    report.row(&Row {
        name: "standing_vs_unkept",
        unit: "stream",
        ours_ns,
        baseline: "a query that keeps nothing",
        baseline_ns: unkept,
    });
    Ok(())
}
