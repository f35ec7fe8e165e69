//! The walk of a conversion, against one that takes a step at a time.

use std::ops::ControlFlow;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::modular::Modulus;
use veilsum_core::tile::Backend;

use super::GAP;
use crate::report::{Report, Row};
use crate::timing::in_turns;
use crate::{Outcome, check};

const WORDS: usize = 24;
const ZEROS: u32 = 16;

/// Ours takes enough different walks that the CPU cannot learn their branches. The baseline takes the first few.
const WALKS: usize = 4000;
const BASELINE_WALKS: usize = 40;

pub(super) fn run(report: &Report) -> Outcome {
    let mut prime = [u64::MAX; WORDS];
    prime[0] = GAP.wrapping_neg();
    let modulus = Modulus::new(Backend::fastest(), &prime).ok_or("the paper's prime is no modulus")?;
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let starts: Vec<[u64; WORDS]> = (0..WALKS).map(|_| [(); WORDS].map(|()| rng.next_u64())).collect();

    let ours = || starts.iter().map(|start| modulus.walk(start, ZEROS, ControlFlow::Break)).collect::<Vec<u64>>();
    let baseline = || starts[..BASELINE_WALKS].iter().map(|&start| step_by_step(start)).collect::<Vec<u64>>();
    let steps = ours();
    check("the walk", &steps[..BASELINE_WALKS], &baseline())?;
    let (ours_ns, baseline_ns) = in_turns(25, ours, baseline);
    report.row(&Row {
        name: "convert",
        unit: "step",
        ours_ns: ours_ns / steps.iter().sum::<u64>() as f64,
        baseline: "shifting all limbs by one bit",
        baseline_ns: baseline_ns / steps[..BASELINE_WALKS].iter().sum::<u64>() as f64,
    });
    Ok(())
}

/// The steps until the top bits read a 1 and then `ZEROS` zeros.
fn step_by_step(mut words: [u64; WORDS]) -> u64 {
    let mut steps = 0;
    while words[WORDS - 1] >> (63 - ZEROS) != 1 << ZEROS {
        let mut carry = u128::from((words[WORDS - 1] >> 63) * GAP);
        for word in &mut words {
            let doubled = (u128::from(*word) << 1) + carry;
            (*word, carry) = (doubled as u64, doubled >> 64);
        }
        steps += 1;
    }
    steps
}
