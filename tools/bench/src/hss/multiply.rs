//! Whole RMS multiplications: against the paper's count of products, and beside its Table 3.

use std::hint::black_box;

use crypto_bigint::modular::{FixedMontyForm, FixedMontyParams};
use crypto_bigint::{Odd, U1536};
use getrandom::SysRng;
use veilsum_hss::{Accuracy, Backend, Builder, Error, Evaluator, Job, Ledger, Parameters, Program, SecretKey};

use super::GAP;
use crate::report::{Report, Row};
use crate::timing::{fastest, in_turns};
use crate::{Outcome, check};

/// 41 pairings of 224 bits, 8 bits at a time.
const PAPERS_PRODUCTS: usize = 1148;

/// Each row's failure rate as a power of two, B, R, d, and the paper's multiplications in a second.
const TABLE_3: [(i32, u32, u32, u32, u32); 12] = [
    (-5, 4, 1, 9, 55),
    (-5, 4, 8, 9, 438),
    (-5, 16, 1, 11, 109),
    (-5, 16, 8, 11, 856),
    (-10, 4, 1, 14, 54),
    (-10, 4, 8, 14, 361),
    (-10, 16, 1, 16, 101),
    (-10, 16, 8, 16, 562),
    (-15, 4, 1, 19, 29),
    (-15, 4, 8, 19, 55),
    (-15, 16, 1, 21, 34),
    (-15, 16, 8, 21, 47),
];

/// The multiplications in a program.
const CHAIN: usize = 24;

/// x to a power, in which every multiplication but the last is a full one, and the load is free.
fn chain(full: usize) -> Result<Program, Error> {
    let mut builder = Builder::new();
    let power = (0..full + 2).fold(builder.one(), |power, _| builder.split("x", power)[1]);
    builder.finish(&[power])
}

/// Checks a chain's result, and then lets `time` run the leader's side, each time under a fresh nonce. Its tables are
/// built before, as the paper's are.
pub(super) fn with_chain<T>(
    parameters: Parameters,
    window: Option<u32>,
    accuracy: Accuracy,
    time: impl FnOnce(&mut dyn FnMut()) -> T,
) -> Outcome<T> {
    let (program, (secret, servers)) = (chain(CHAIN)?, SecretKey::generate(parameters, &mut SysRng)?);
    let inputs = secret.encrypt(&[("x", true)], &mut SysRng)?;
    let evaluator = |side: usize, runs: usize| Evaluator::new(&servers[side], &inputs[side], vec![&program; runs]);
    let leader = window.into_iter().try_fold(evaluator(0, 10)?, Evaluator::with_window)?;
    let helper = evaluator(1, 1)?;
    let evaluate = |evaluator: &Evaluator<'_>, side: usize, program: &Program, nonce: u32| {
        let nonce = nonce.to_le_bytes();
        let mut job = Job::new(&nonce);
        job.accuracy = accuracy;
        evaluator.evaluate(program, &job, &mut Ledger::new(&servers[side]))
    };
    let result =
        (0..100).map(|nonce| evaluate(&leader, 0, &program, nonce)?.combine(&evaluate(&helper, 1, &program, nonce)?));
    check(
        "a chain of multiplications",
        result.into_iter().find(|result| *result != Err(Error::Failed)),
        Some(Ok(vec![1])),
    )?;
    // Half of the runs use the input's complement, which has tables of its own.
    let short = chain(1)?;
    (0..12).try_for_each(|nonce| evaluate(&leader, 0, &short, nonce).map(drop))?;
    let mut nonce = 100;
    Ok(time(&mut || {
        nonce += 1;
        drop(black_box(evaluate(&leader, 0, &program, nonce)));
    }))
}

pub(super) fn per_multiplication(run: &mut dyn FnMut()) -> f64 {
    fastest(3, run) / CHAIN as f64
}

fn papers_key(base: u32) -> Parameters {
    let mut parameters = Parameters::new(Backend::InsecurePaperDdh);
    (parameters.base, parameters.retries) = (base, 0);
    parameters
}

pub(super) fn run(report: &Report) -> Outcome {
    let prime = Odd::new(U1536::from_u64(GAP).wrapping_neg()).into_option().ok_or("the paper's prime is even")?;
    let factor = FixedMontyForm::new(&(U1536::MAX / U1536::from_u8(7)), &FixedMontyParams::new_vartime(prime));
    let baseline = || (0..CHAIN * PAPERS_PRODUCTS).fold(factor, |product, _| product.mul(black_box(&factor)));
    let (ours_ns, baseline_ns) =
        with_chain(papers_key(16), Some(8), Accuracy::Zeros(16), |ours| in_turns(15, ours, baseline))?;
    report.row(&Row {
        name: "rms_multiply",
        unit: "multiplication",
        ours_ns: ours_ns / CHAIN as f64,
        baseline: "1,148 crypto-bigint Montgomery products",
        baseline_ns: baseline_ns / CHAIN as f64,
    });
    if report.json {
        return Ok(());
    }
    let row = |(failure, base, window, zeros, papers): (i32, u32, u32, u32, u32)| -> Outcome<Vec<String>> {
        let ours = 1e9 / with_chain(papers_key(base), Some(window), Accuracy::Zeros(zeros), per_multiplication)?;
        let terms = [base, window, zeros, papers].map(|term| term.to_string());
        Ok([
            &[format!("2^{failure}")],
            &terms[..],
            &[format!("{ours:.0}"), format!("{:.1}x", ours / f64::from(papers))],
        ]
        .concat())
    };
    let rows = TABLE_3.into_iter().map(row).collect::<Outcome<_>>()?;
    report.table(
        "Multiplications in a second (the paper's Table 3)",
        &["failure", "B", "R", "d", "paper", "ours", "ratio"],
        rows,
    );
    Ok(())
}
