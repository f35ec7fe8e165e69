//! The canonical embedding beside fixed point, in messages of the same size.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::tile::Backend;
use veilsum_psa::{Embedding, Error, Group, Scheme, Terms};

use crate::report::Report;
use crate::{Outcome, check, timing};

const PARTIES: u32 = 100;
const LENGTH: usize = 4096;

pub(super) fn table(report: &Report, backend: Backend) -> Outcome {
    // 2^30 units are about 10^9.
    let embedding = Embedding::new(LENGTH, 1.0, 30)?;
    let embedded = Group::new(embedding.terms("bench", Scheme::Lattice, PARTIES), backend)?;
    let mut terms = Terms::new("bench", Scheme::Lattice, PARTIES, LENGTH, -1_000_000_000..=1_000_000_000);
    terms.decimals = 9;
    let fixed = Group::new(terms, backend)?;
    check("the words in a message", embedded.words(), fixed.words())?;

    let (embedding_bound, fixed_bound) = (embedding.error_bound(PARTIES), f64::from(PARTIES) * 0.5e-9);
    let rows = vec![
        row("canonical embedding", embedding_bound, |floats| embedding.encode(floats), |sums| embedding.decode(sums))?,
        row("fixed point", fixed_bound, |floats| fixed.units(floats), |sums| Ok(fixed.floats(sums)))?,
    ];
    let header = ["encoding", "encode, µs", "decode, µs", "largest error", "bound"];
    report.table("Encodings of 4,096 floats from each of 100 parties, at 30 bits", &header, rows);
    Ok(())
}

fn row(
    name: &str,
    bound: f64,
    encode: impl Fn(&[f64]) -> Result<Vec<i64>, Error>,
    decode: impl Fn(&[i64]) -> Result<Vec<f64>, Error>,
) -> Outcome<Vec<String>> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let (mut floats, mut totals, mut plain) = (vec![0.0; LENGTH], vec![0; LENGTH], vec![0.0; LENGTH]);
    for _ in 0..PARTIES {
        floats.fill_with(|| rng.random_range(-1.0..=1.0));
        for (index, units) in encode(&floats)?.into_iter().enumerate() {
            totals[index] += units;
            plain[index] += floats[index];
        }
    }
    let error = decode(&totals)?.iter().zip(plain).map(|(total, sum)| (total - sum).abs()).fold(0.0, f64::max);
    check("that the error is within its bound", error <= bound, true)?;
    let times = [timing::fastest(15, || encode(&floats)), timing::fastest(15, || decode(&totals))];
    let [encoding, decoding] = times.map(|time| format!("{:.0}", time / 1e3));
    Ok(vec![name.into(), encoding, decoding, format!("{error:.1e}"), format!("{bound:.1e}")])
}
