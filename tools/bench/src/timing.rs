//! Timing. The fastest trial counts, as noise from other work on the machine only ever adds time.

use std::hint::black_box;
use std::time::Instant;

use aes::cipher::{BlockCipherEncrypt, KeyInit};

const TRIALS: usize = 15;

/// Runs `work` once, and returns its result and its nanoseconds.
pub(crate) fn once<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    let result = black_box(work());
    (result, start.elapsed().as_nanos() as f64)
}

/// The nanoseconds of the fastest of `trials`.
pub(crate) fn fastest<T>(trials: usize, mut work: impl FnMut() -> T) -> f64 {
    (0..trials).map(|_| once(&mut work).1).fold(f64::INFINITY, f64::min)
}

/// The nanoseconds of each, taking turns so that both meet the same conditions and neither finds
/// the cache as it left it.
pub(crate) fn in_turn<A, B>(ours: impl FnMut() -> A, baseline: impl FnMut() -> B) -> (f64, f64) {
    in_turns(TRIALS, ours, baseline)
}

pub(crate) fn in_turns<A, B>(
    trials: usize,
    mut ours: impl FnMut() -> A,
    mut baseline: impl FnMut() -> B,
) -> (f64, f64) {
    let trials = (0..trials).map(|_| (once(&mut ours).1, once(&mut baseline).1));
    trials.fold((f64::INFINITY, f64::INFINITY), |best, trial| (best.0.min(trial.0), best.1.min(trial.1)))
}

/// The nanoseconds for one block when the `aes` crate encrypts many under one key.
pub(crate) fn aes_floor() -> f64 {
    const REPEATS: usize = 1000;
    let cipher = aes::Aes128Enc::new(&[7; 16].into());
    let mut blocks = vec![aes::Block::default(); 960];
    let encrypt = || (0..REPEATS).for_each(|_| cipher.encrypt_blocks(black_box(&mut blocks)));
    fastest(50, encrypt) / (REPEATS * blocks.len()) as f64
}
