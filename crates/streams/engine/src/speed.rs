//! This machine's speed, for `EXPLAIN`. It is timed on a throwaway key, so that it says nothing of the data.

use std::time::{Duration, Instant};

use chacha20::ChaCha20Rng;
use rand_core::SeedableRng;
use veilsum_common::Error;
use veilsum_core::Role;
use veilsum_core::tile::WIDTH;
use veilsum_sfss::{Evaluator, KeyStore, NodeSet, Tree, enrol};

use crate::Engine;

const DEPTH: u32 = 7;
const ROUNDS: u64 = 64;
const TRIALS: usize = 3;

impl Engine {
    /// How long `operations` of [`Work`](veilsum_protocol::Work) take, if the server has this machine to itself.
    pub fn time_for(&self, operations: u64) -> Result<Duration, Error> {
        let tree = Tree::new([0; 32], 0, DEPTH)?;
        let (_, [key, _]) = enrol(&tree, 0, &mut ChaCha20Rng::from_seed([0; 32]))?;
        let nodes = NodeSet::new(&tree, DEPTH, (0..1 << DEPTH).map(|leaf| (leaf, leaf as u32 / 2)))?;
        // One tile of streams keeps the trial on one core.
        let mut keys = KeyStore::new(tree, Role::Leader);
        for _ in 0..WIDTH {
            keys.insert(&key)?;
        }
        let trial = |_| {
            let (start, mut evaluator) = (Instant::now(), Evaluator::new(self.backend, &keys, &nodes, ROUNDS as usize));
            for (stream, round) in (0..WIDTH).flat_map(|stream| (0..ROUNDS as i64).map(move |round| (stream, round))) {
                evaluator.add_run(stream, 0, round..round + 1, 0, round as usize);
            }
            std::hint::black_box(evaluator.finish());
            start.elapsed()
        };
        let fastest = (0..TRIALS).map(trial).min().unwrap_or_default();
        let (streams, runs) = (WIDTH as u64, WIDTH as u64 * ROUNDS);
        let walks = nodes.blocks_per_stream() * Evaluator::trees_walked(streams, runs);
        let timed = walks + nodes.nodes() as u64 * (runs + streams) + nodes.stretches() as u64 * runs;
        // An analyst sees the result, so the number of streams is rounded.
        let tiles = self.enrolments().next_power_of_two().div_ceil(WIDTH);
        let cores = tiles.clamp(1, rayon::current_num_threads()) as u64;
        let seconds = fastest.as_secs_f64() * operations as f64 / (timed * cores) as f64;
        Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
    }
}
