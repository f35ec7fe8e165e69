//! The paper's Tables 2, 3 and 5, for the plain comparison function and the streaming one.
//!
//! The streaming one has the paper's dimensions, with q = 2^128. The plain one has 64-bit outputs throughout.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::codec::Encode;
use veilsum_core::tile::Backend;
use veilsum_sfss::lattice::{Family, Function, FunctionKey, Parameters, Scheme};
use veilsum_sfss::plain::share_below;
use veilsum_sfss::{NodeSet, Tree};

use super::thresholds::total;
use crate::report::Report;
use crate::sfss::paper::{evaluation, milliseconds, stores};
use crate::{Outcome, check, timing};

const INSTANCES: usize = 1000;

/// Streaming keys held at once: a thousand of the largest would take 2.4 GB.
const STREAMING_BATCH: usize = 100;
const PLAIN_BATCH: usize = 20_000;

/// The paper's Table 6: the bits of p, and d.
const PAPER_30: (u32, usize) = (30, 320);
const TABLE_3: [(u32, usize); 3] = [(20, 200), (40, 550), (60, 1180)];

/// Totals over some instances: bytes and nanoseconds.
#[derive(Default)]
struct Costs {
    key_bytes: usize,
    generation: f64,
    encryption: Option<f64>,
    evaluation: f64,
}

pub(super) fn tables(report: &Report, backend: Backend, full: bool) -> Outcome {
    let header = ["scheme", "input bits", "output bits", "keys, kB", "Gen, ms", "Enc, ms", "Eval, ms"];
    let row = |scheme: &str, bits: [u32; 2], costs: Costs| {
        let times = [Some(costs.generation), costs.encryption, Some(costs.evaluation)]
            .map(|time| time.map_or("-".into(), milliseconds));
        [scheme.to_owned(), bits[0].to_string(), bits[1].to_string(), (costs.key_bytes / 1000).to_string()]
            .into_iter()
            .chain(times)
            .collect()
    };
    let dcf = |bits: u32| Ok(row("DCF", [bits, 64], plain(backend, bits, INSTANCES)?));
    let sdcf =
        |bits: u32, sizes: (u32, usize)| Ok(row("streaming", [bits, sizes.0], streaming(bits, sizes, INSTANCES, 1)?));
    let rows = [16, 32, 64].map(dcf).into_iter().chain([16, 32, 64].map(|bits| sdcf(bits, PAPER_30)));
    report.table("Table 2: 1,000 instances", &header, rows.collect::<Outcome<_>>()?);
    let rows = [dcf(64)].into_iter().chain(TABLE_3.map(|sizes| sdcf(64, sizes)));
    report.table("Table 3: 1,000 instances with wider outputs", &header, rows.collect::<Outcome<_>>()?);

    let sizes = [10, 100, 1000].into_iter().flat_map(|window| [10, 100, 1000].map(|streams| (window, streams)));
    let rows = sizes.filter(|(window, streams)| full || window * streams <= 100_000).map(|(window, streams)| {
        let (plain, streaming) = (plain(backend, 40, streams * window)?, streaming(40, PAPER_30, streams, window)?);
        let megabytes = |bytes: usize| format!("{:.3}", bytes as f64 / 1e6);
        let sent = [plain.key_bytes, streaming.key_bytes, 8 * streams * window].map(megabytes);
        let times = [plain.evaluation, streaming.evaluation].map(milliseconds);
        Ok([window.to_string(), streams.to_string()].into_iter().chain(sent).chain(times).collect())
    });
    let header = ["window", "streams", "DCF, MB", "streaming keys, MB", "ciphertexts, MB", "DCF, ms", "streaming, ms"];
    report.table(
        "Table 5: one window under a 40-bit threshold, for one server",
        &header,
        rows.collect::<Outcome<_>>()?,
    );
    Ok(())
}

/// Half its bits are zero, as on average.
fn request(bits: u32) -> u128 {
    0x5555_5555_5555_5555 >> (64 - bits)
}

/// Thresholds in batches of at most `batch`, each with how many of them admit the request.
fn batches(bits: u32, count: usize, batch: usize) -> impl Iterator<Item = (Vec<u128>, usize)> {
    let mut rng = ChaCha8Rng::seed_from_u64(5);
    (0..count).step_by(batch).map(move |done| {
        let thresholds: Vec<u128> =
            (0..batch.min(count - done)).map(|_| u128::from(rng.random::<u64>() >> (64 - bits))).collect();
        let admitting = thresholds.iter().filter(|&&threshold| request(bits) < threshold).count();
        (thresholds, admitting)
    })
}

fn plain(backend: Backend, bits: u32, count: usize) -> Outcome<Costs> {
    let (tree, mut rng) = (Tree::for_comparison([0; 32], 0, bits)?, ChaCha8Rng::seed_from_u64(6));
    let nodes =
        NodeSet::across_lanes(&tree, tree.cover(request(bits) + 1..=u128::MAX).map(|(depth, node)| (depth, node, 0)))?;
    let mut costs = Costs { key_bytes: count * tree.key_len(), ..Costs::default() };
    for (thresholds, admitting) in batches(bits, count, PLAIN_BATCH) {
        let share = |&threshold: &u128| share_below(&tree, threshold, 7, &mut rng);
        let (keys, generation) = timing::once(|| thresholds.iter().map(share).collect::<Result<Vec<_>, _>>());
        let stores = stores(&tree, &keys?)?;
        costs.generation += generation;
        costs.evaluation += evaluation(
            backend,
            &stores,
            &nodes,
            |evaluator, stream| evaluator.add_count(stream, 1, 0),
            (|tally| tally.count, 7 * admitting as u64),
        )?;
    }
    Ok(costs)
}

fn streaming(bits: u32, (modulus_bits, dimension): (u32, usize), count: usize, window: usize) -> Outcome<Costs> {
    let parameters = Parameters::unchecked(dimension, modulus_bits, 8)?;
    let (scheme, mut rng) = (Scheme::new([0; 32], parameters, Family::below(bits))?, ChaCha8Rng::seed_from_u64(7));
    let (mut costs, values) = (Costs::default(), vec![7; window]);
    for (thresholds, admitting) in batches(bits, count, STREAMING_BATCH) {
        let enrol = |&threshold: &u128| scheme.enrol(&Function::Below(threshold, 1), &mut rng);
        let (enrolled, generation) = timing::once(|| thresholds.iter().map(enrol).collect::<Result<Vec<_>, _>>());
        let (mut encryptors, keys): (Vec<_>, Vec<[FunctionKey; 2]>) = enrolled?.into_iter().unzip();
        let (ciphertexts, encryption) =
            timing::once(|| encryptors.iter_mut().map(|own| own.encrypt(0, 0, &values)).collect::<Result<Vec<_>, _>>());
        let ((leaders, helpers), ciphertexts): ((Vec<_>, Vec<_>), _) =
            (keys.into_iter().map(<(_, _)>::from).unzip(), ciphertexts?);
        let (leader, evaluation) = timing::once(|| total(&scheme, &leaders, &ciphertexts, request(bits)));
        let sum = leader?.wrapping_add(total(&scheme, &helpers, &ciphertexts, request(bits))?);
        check("a streaming DCF's total", parameters.decode(sum), (7 * window * admitting) as i64)?;
        costs.key_bytes += leaders.len() * leaders[0].encode_secret().expose().len();
        costs.generation += generation;
        *costs.encryption.get_or_insert(0.0) += encryption;
        costs.evaluation += evaluation;
    }
    Ok(costs)
}
