//! The paper's Tables 2, 4, 7 and 8, for the plain DPF and the streaming one.
//!
//! Outputs here are 64 bits, and the paper's are 32. Its own figures, from another machine, are in
//! `docs/benchmarks.md`.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::ThreadPool;
use veilsum_core::Role;
use veilsum_core::codec::Encode;
use veilsum_core::tile::Backend;
use veilsum_sfss::plain::share_point;
use veilsum_sfss::{Channel, Evaluator, Key, KeyStore, NodeSet, Tally, Tree, enrol};

use super::fleet::{Fleet, Shape};
use crate::report::Report;
use crate::{Outcome, check, timing};

const TRIALS: usize = 3;
const POINT: u128 = 0x2a5;

/// Plain keys held at once. A window of them for every stream would not fit in memory.
const PLAIN_BATCH: usize = 50_000;

pub(super) fn tables(report: &Report, backend: Backend, all_cores: &ThreadPool, full: bool) -> Outcome {
    let header = ["scheme", "bits", "keys, kB", "Gen, ms", "Enc, ms", "ciphertext, B", "Eval, ms"];
    let rows =
        [false, true].into_iter().flat_map(|streaming| [16, 32, 64].map(|bits| primitives(backend, streaming, bits)));
    report.table("Table 2: 1,000 instances", &header, rows.collect::<Outcome<_>>()?);

    let streams: &[usize] = if full { &[5000, 10_000, 50_000] } else { &[5000] };
    let rows = streams.iter().flat_map(|&streams| [10, 50, 100].map(|window| aggregation(backend, streams, window)));
    let title = "Table 4: one window at one 32-bit point, with nothing sent between servers";
    report.table(title, &["streams", "window", "DPF, ms", "streaming, ms"], rows.collect::<Outcome<_>>()?);

    let rows = [32, 64].into_iter().flat_map(|bits| [10, 100, 1000].map(|values| storage(bits, values)));
    let title = "Table 7: keys and ciphertexts at one server, for 1,000 streams";
    report.table(title, &["bits", "values per stream", "DPF, MB", "streaming, MB"], rows.collect::<Outcome<_>>()?);

    let (streams, most_bits): (&[usize], u32) = if full { (&[100, 1000], 20) } else { (&[100], 16) };
    let sizes = streams.iter().flat_map(|&streams| (10..=most_bits).step_by(2).map(move |bits| (streams, bits)));
    let rows = sizes.map(|(streams, bits)| whole_domain(backend, all_cores, streams, bits));
    let threads = format!("on {} threads, ms", all_cores.current_num_threads());
    let header = ["streams", "bits", "DPF, ms", "streaming, ms", &threads];
    report.table("Table 8: every point, for one value", &header, rows.collect::<Outcome<_>>()?);
    Ok(())
}

pub(crate) fn milliseconds(nanoseconds: f64) -> String {
    format!("{:.2}", nanoseconds / 1e6)
}

fn tree(bits: u32) -> Outcome<Tree> {
    Ok(Tree::new([0; 32], 0, bits)?)
}

/// Every other stream is at [`POINT`].
fn point(stream: usize) -> u128 {
    POINT ^ (stream as u128 % 2)
}

pub(crate) fn stores(tree: &Tree, keys: &[[Key; 2]]) -> Outcome<[KeyStore; 2]> {
    let mut stores = Role::BOTH.map(|role| KeyStore::new(tree.clone(), role));
    for (store, key) in keys.iter().flat_map(|keys| keys.iter().enumerate()) {
        stores[store].insert(key)?;
    }
    Ok(stores)
}

/// The leader's time for `feed` over all streams, once both servers' tables give `plain` at [`POINT`].
pub(crate) fn evaluation(
    backend: Backend,
    stores: &[KeyStore; 2],
    nodes: &NodeSet,
    feed: impl Fn(&mut Evaluator<'_>, usize),
    (field, plain): (fn(&Tally) -> u64, u64),
) -> Outcome<f64> {
    let evaluate = |store: &KeyStore| {
        let mut evaluator = Evaluator::new(backend, store, nodes, 1);
        for stream in 0..store.streams() {
            feed(&mut evaluator, stream);
        }
        evaluator.finish()
    };
    let group = if nodes.groups() == 1 { 0 } else { POINT as usize };
    check(
        "a DPF's total",
        field(&evaluate(&stores[0])[group]).wrapping_add(field(&evaluate(&stores[1])[group])),
        plain,
    )?;
    Ok(timing::fastest(TRIALS, || evaluate(&stores[0])))
}

/// Times for `count` plain keys: to make them, and to evaluate them at `nodes`.
fn plain(backend: Backend, tree: &Tree, nodes: &NodeSet, count: usize) -> Outcome<(f64, f64)> {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let (keys, generation) = timing::once(|| {
        (0..count).map(|stream| share_point(tree, point(stream), 7, &mut rng)).collect::<Result<Vec<_>, _>>()
    });
    let feed = |evaluator: &mut Evaluator<'_>, stream: usize| evaluator.add_count(stream, 1, 0);
    Ok((
        generation,
        evaluation(backend, &stores(tree, &keys?)?, nodes, feed, (|tally| tally.count, 7 * count as u64 / 2))?,
    ))
}

fn primitives(backend: Backend, streaming: bool, bits: u32) -> Outcome<Vec<String>> {
    const COUNT: usize = 1000;
    let tree = tree(bits)?;
    let nodes = NodeSet::new(&tree, bits, [(POINT, 0)])?;
    let row = |scheme: &str, generation: f64, encryption: [String; 2], evaluation: f64| {
        let keys = (tree.key_len() * COUNT / 1000).to_string();
        let [encryption, size] = encryption;
        Ok(vec![
            scheme.to_owned(),
            bits.to_string(),
            keys,
            milliseconds(generation),
            encryption,
            size,
            milliseconds(evaluation),
        ])
    };
    if !streaming {
        let (generation, evaluation) = plain(backend, &tree, &nodes, COUNT)?;
        return row("DPF", generation, ["-", "-"].map(String::from), evaluation);
    }
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    let (enrolled, generation) =
        timing::once(|| (0..COUNT).map(|stream| enrol(&tree, point(stream), &mut rng)).collect::<Result<Vec<_>, _>>());
    let (mut encryptors, keys): (Vec<_>, Vec<_>) = enrolled?.into_iter().unzip();
    let channel = Channel { depth: bits, value: 0, generation: 0 };
    let (ciphertexts, encryption) = timing::once(|| {
        encryptors.iter_mut().map(|encryptor| encryptor.encrypt(channel, 0, &[7])).collect::<Result<Vec<_>, _>>()
    });
    let ciphertexts = ciphertexts?;
    let feed =
        |evaluator: &mut Evaluator<'_>, stream: usize| evaluator.add_run(stream, 0, 0..1, ciphertexts[stream][0], 0);
    let evaluation =
        evaluation(backend, &stores(&tree, &keys)?, &nodes, feed, (|tally| tally.sum, 7 * COUNT as u64 / 2))?;
    row("streaming", generation, [milliseconds(encryption), size_of_val(&ciphertexts[0][..]).to_string()], evaluation)
}

fn aggregation(backend: Backend, streams: usize, window: usize) -> Outcome<Vec<String>> {
    let tree = tree(32)?;
    let nodes = NodeSet::new(&tree, 32, [(POINT, 0)])?;
    let batches = (0..streams * window).step_by(PLAIN_BATCH).map(|done| PLAIN_BATCH.min(streams * window - done));
    let plain: f64 = batches.map(|count| Ok(plain(backend, &tree, &nodes, count)?.1)).sum::<Outcome<f64>>()?;

    let fleet = Fleet::new(backend, Shape { streams, bits: 32, rounds: window as i64, missing: 0.0 })?;
    let question = fleet.at_one_point(window as i64)?;
    let streaming = timing::fastest(TRIALS, || question.leader_share());
    Ok(vec![streams.to_string(), window.to_string(), milliseconds(plain), milliseconds(streaming)])
}

fn storage(bits: u32, values: usize) -> Outcome<Vec<String>> {
    let (tree, mut rng) = (tree(bits)?, ChaCha8Rng::seed_from_u64(5));
    let plain = values * share_point(&tree, POINT, rng.random(), &mut rng)?[0].encode_secret().expose().len();
    let (mut encryptor, [key, _]) = enrol(&tree, POINT, &mut rng)?;
    let ciphertexts = encryptor.encrypt(Channel { depth: bits, value: 0, generation: 0 }, 0, &vec![7; values])?;
    let streaming = key.encode_secret().expose().len() + size_of_val(&ciphertexts[..]);
    let megabytes = |bytes_per_stream: usize| format!("{:.2}", bytes_per_stream as f64 * 1000.0 / 1e6);
    Ok(vec![bits.to_string(), values.to_string(), megabytes(plain), megabytes(streaming)])
}

fn whole_domain(backend: Backend, all_cores: &ThreadPool, streams: usize, bits: u32) -> Outcome<Vec<String>> {
    let tree = tree(bits)?;
    let nodes = NodeSet::new(&tree, bits, (0..1 << bits).map(|point: u32| (point.into(), point)))?;
    let fleet = Fleet::new(backend, Shape { streams, bits, rounds: 1, missing: 0.0 })?;
    let question = fleet.at_every_point()?;
    let times = [
        plain(backend, &tree, &nodes, streams)?.1,
        timing::fastest(TRIALS, || question.leader_share()),
        timing::fastest(TRIALS, || all_cores.install(|| question.leader_share())),
    ];
    Ok([streams.to_string(), bits.to_string()].into_iter().chain(times.map(milliseconds)).collect())
}
