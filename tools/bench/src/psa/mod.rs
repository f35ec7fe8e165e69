//! The `psa` group: sums through one aggregator, under both schemes.

mod chains;
mod embedding;
mod lattice;
mod pairwise;
mod site;

use veilsum_core::tile::Backend;
use veilsum_psa::{Graph, Group, Scheme};

use crate::Outcome;
use crate::report::Report;
use crate::sfss::paper::milliseconds;
use site::{Site, terms};

pub(crate) fn run(report: &Report, backend: Backend) -> Outcome {
    report.text(&format!("psa: one party or the aggregator, one thread, the {backend} kernel\n"));
    lattice::rows(report, backend)?;
    pairwise::rows(report, backend)?;
    if report.json {
        return Ok(());
    }
    lattice::tables(report, backend)?;
    embedding::table(report, backend)?;
    chains::table(report, backend)?;
    long_vectors(report, backend)
}

fn long_vectors(report: &Report, backend: Backend) -> Outcome {
    const LENGTH: usize = 1_000_000;
    let cases = [
        ("pairwise", Scheme::Pairwise, 0.0),
        ("pairwise, 10 dropped", Scheme::Pairwise, 0.1),
        ("lattice", Scheme::Lattice, 0.0),
    ];
    let row = |(name, scheme, dropouts): (&str, Scheme, f64)| {
        let mut terms = terms(scheme, 100, LENGTH, Graph::Circulant);
        terms.dropouts = dropouts;
        let group = Group::new(terms, backend)?;
        let costs = Site::without_a_dealer(&group)?.round(100 - group.design(100)?.max_absent as usize, drop)?;
        let megabytes = format!("{:.1}", 8.0 * group.words() as f64 / 1e6);
        Ok(vec![name.to_owned(), megabytes, milliseconds(costs.party), milliseconds(costs.aggregator)])
    };
    let header = ["scheme", "a party's MB", "a party, ms", "the aggregator, ms"];
    report.table(
        "A round of 100 parties x 1,000,000 values of 16 bits",
        &header,
        cases.into_iter().map(row).collect::<Outcome<_>>()?,
    );
    Ok(())
}
