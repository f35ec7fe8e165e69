//! SLAP, with 1,000 users and 16-bit values.

use prio::vdaf::Client;
use prio::vdaf::prio3::{Prio3, optimal_chunk_length};
use veilsum_core::tile::Backend;
use veilsum_psa::{Graph, Group, Scheme, Variant};

use super::site::{LABEL, Site, encrypting, terms, vector};
use crate::report::{Report, Row};
use crate::{Outcome, check, timing};

const USERS: usize = 1000;
const LENGTH: usize = 4096;
const BITS: usize = 16;

/// Keys, and the messages of a round that gave the plain sum.
fn checked(group: &Group) -> Outcome<(Site, Vec<Vec<u8>>)> {
    let (mut site, mut messages) = (Site::dealt(group)?, Vec::new());
    site.round(USERS, |message| messages.push(message))?;
    Ok((site, messages))
}

fn aggregate(site: &Site, messages: &[Vec<u8>]) -> Result<Vec<i64>, veilsum_psa::Error> {
    let mut tally = site.aggregator.tally(LABEL)?;
    messages.iter().zip(0..).try_for_each(|(message, position)| tally.add(position, message))?;
    tally.finish()
}

pub(super) fn rows(report: &Report, backend: Backend) -> Outcome {
    let (mut site, messages) =
        checked(&Group::new(terms(Scheme::Lattice, USERS as u32, LENGTH, Graph::Circulant), backend)?)?;
    let vectors: Vec<Vec<i64>> = (0..USERS).map(|user| vector(user, LENGTH)).collect();
    let add_plain = || {
        let mut sums = vec![0i64; LENGTH];
        for vector in vectors.iter() {
            sums.iter_mut().zip(vector).for_each(|(sum, value)| *sum = sum.wrapping_add(*value));
        }
        sums
    };
    check("the lattice's total", aggregate(&site, &messages)?, add_plain())?;
    let (ours, plain) = timing::in_turn(|| aggregate(&site, &messages), add_plain);
    let [ours_ns, baseline_ns] = [ours, plain].map(|total| total / USERS as f64);
    report.row(&Row {
        name: "slap_aggregate",
        unit: "user",
        ours_ns,
        baseline: "adding plain 64-bit values",
        baseline_ns,
    });

    let prio = Prio3::new_sum_vec(2, BITS, LENGTH, optimal_chunk_length(BITS * LENGTH))?;
    let measurement: Vec<u128> = vectors[0].iter().map(|&value| value as u128).collect();
    prio.shard(b"bench", &measurement, &[0; 16])?;
    let (ours, theirs) =
        timing::in_turn(encrypting(&mut site.parties[0], &vectors[0]), || prio.shard(b"bench", &measurement, &[0; 16]));
    let [ours_ns, baseline_ns] = [ours, theirs].map(|total| total / LENGTH as f64);
    report.row(&Row { name: "slap_encrypt", unit: "value", ours_ns, baseline: "a Prio3SumVec client", baseline_ns });
    report.text("  Prio3 also proves each value to be in range, which SLAP does not.");
    Ok(())
}

/// The paper's degree, and then the default one with double batching. Neither has noise for differential privacy.
pub(super) fn tables(report: &Report, backend: Backend) -> Outcome {
    let variants = [("noise-scaled", Variant::NoiseScaled), ("message-scaled", Variant::MessageScaled)];
    let cases = [(2048, 1), (4096, 3)].into_iter().flat_map(|sizes| variants.map(|variant| (sizes, variant)));
    let row = |((degree, batch), (name, variant)): ((u32, u32), (&str, Variant))| {
        let length = (degree * batch) as usize;
        let mut terms = terms(Scheme::Lattice, USERS as u32, length, Graph::Circulant);
        (terms.variant, terms.ring_degree, terms.batch) = (variant, Some(degree), Some(batch));
        let (mut site, messages) = checked(&Group::new(terms, backend)?)?;
        let encryption = timing::fastest(15, encrypting(&mut site.parties[0], &vector(0, length)));
        let times = [encryption, timing::fastest(15, || aggregate(&site, &messages))];
        let figures = times
            .map(|time| format!("{:.3}", time / 1e6))
            .into_iter()
            .chain(times.map(|time| format!("{:.0}", length as f64 * 1e9 / time)));
        Ok([name.into(), degree.to_string(), length.to_string()].into_iter().chain(figures).collect())
    };
    let header = ["variant", "N", "values", "Enc, ms", "Agg, ms", "Enc, values/s", "Agg, totals/s"];
    report.table(
        "Tables 4 and 8: one ciphertext from each of 1,000 users",
        &header,
        cases.map(row).collect::<Outcome<_>>()?,
    );
    Ok(())
}
