//! The group's file.

use std::collections::HashSet;

use serde::Deserialize;
use toml::{Spanned, Value};
use veilsum_common::Error;
use veilsum_common::fixed_point::{self, DecimalMark, OutOfRange};
use veilsum_common::rounding::Rounding;
use veilsum_common::text::{fold, quote};
use veilsum_common::time::{MINUTE, SECOND, duration};
use veilsum_common::toml_text::{number_text, parse_toml};
use veilsum_psa::{Beacon, Graph, Scheme, Terms, Variant};

use crate::{Budget, Charter};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<i64>,
    name: String,
    scheme: String,
    parties: Vec<String>,
    values: Option<Vec<String>>,
    length: Option<usize>,
    #[serde(default)]
    decimals: u32,
    range: [Spanned<Value>; 2],
    #[serde(default)]
    out_of_range: OutOfRange,
    #[serde(default)]
    rounding: Rounding,
    decimal_mark: Option<DecimalMark>,
    beacon: String,
    wait: Option<String>,
    epoch: Option<String>,
    corrupt: Option<f64>,
    dropouts: Option<f64>,
    min_group: Option<u32>,
    failure_bits: Option<u32>,
    graph: Option<String>,
    #[serde(default)]
    post_quantum: bool,
    variant: Option<String>,
    batch: Option<u32>,
    ring_degree: Option<u32>,
    epsilon: Option<f64>,
    lifetime: Option<f64>,
    max_l1: Option<Spanned<Value>>,
}

impl Charter {
    /// Reads a group's file. `docs/sums.md` lists its keys.
    pub fn parse(source: &str) -> Result<Charter, Error> {
        let source = source.trim_start_matches('\u{feff}');
        let file: File = parse_toml(source, "group", "docs/sums.md")?;
        let length = match (&file.values, file.length) {
            (Some(values), None) => check_values(values)?,
            (None, Some(length)) => length,
            _ => {
                return Err(Error::new(
                    "the group must say what a vector holds, in one way",
                    "give it `values`, a list of names, or else `length`",
                ));
            }
        };
        let units = |key: &str, number: &Spanned<Value>| {
            let text = number_text(number, source);
            let scaled = fixed_point::parse(text.as_bytes(), file.decimals).filter(|scaled| scaled.exact);
            scaled.map(|scaled| scaled.units).ok_or_else(|| {
                Error::new(
                    format!("{key}: {} is not a number with up to {} decimals", quote(&text), file.decimals),
                    "correct it, or raise `decimals`",
                )
            })
        };
        let range = units("range", &file.range[0])?..=units("range", &file.range[1])?;
        let scheme = choice("scheme", &file.scheme, &[("pairwise", Scheme::Pairwise), ("lattice", Scheme::Lattice)])?;

        let mut terms = Terms::new(&file.name, scheme, file.parties.len() as u32, length, range);
        terms.beacon =
            choice("beacon", &file.beacon, &[("drand", Beacon::Drand), ("commit-reveal", Beacon::CommitReveal)])?;
        if let Some(graph) = &file.graph {
            terms.graph = choice(
                "graph",
                graph,
                &[("circulant", Graph::Circulant), ("rook", Graph::Rook), ("complete", Graph::Complete)],
            )?;
        }
        if let Some(variant) = &file.variant {
            terms.variant = choice(
                "variant",
                variant,
                &[("noise-scaled", Variant::NoiseScaled), ("message-scaled", Variant::MessageScaled)],
            )?;
        }
        if let Some(most) = &file.max_l1 {
            let negative = |_| Error::new("max_l1 is negative", "give the most that a vector's sizes add up to");
            terms.max_l1 = Some(units("max_l1", most)?.try_into().map_err(negative)?);
        }
        (terms.decimals, terms.min_group, terms.post_quantum) = (file.decimals, file.min_group, file.post_quantum);
        (terms.batch, terms.ring_degree, terms.epsilon) = (file.batch, file.ring_degree, file.epsilon);
        terms.corrupt = file.corrupt.unwrap_or(terms.corrupt);
        terms.dropouts = file.dropouts.unwrap_or(terms.dropouts);
        terms.failure_bits = file.failure_bits.unwrap_or(terms.failure_bits);

        let mut charter = Charter::new(terms, file.parties, file.values)?;
        (charter.clamps, charter.decimal_mark) = (file.out_of_range == OutOfRange::Clamp, file.decimal_mark);
        charter.rounding = file.rounding;
        charter.budget = Budget::new(file.epsilon, file.lifetime)?;
        for (key, text, length) in [("wait", file.wait, &mut charter.wait), ("epoch", file.epoch, &mut charter.epoch)] {
            *length = text.map_or(Ok(*length), |text| duration(&text)).map_err(|problem| problem.at(key))?;
        }
        let least_epoch = if charter.group().terms().beacon == Beacon::Drand { MINUTE } else { 0 };
        if charter.wait < SECOND || charter.epoch / 10 < charter.wait || charter.epoch < least_epoch {
            return Err(Error::new(
                "the waits do not fit in an epoch",
                "make `wait` at least 1s, and `epoch` at least ten times that, and with drand at least 1m",
            ));
        }
        Ok(charter)
    }
}

/// Returns how many there are.
fn check_values(values: &[String]) -> Result<usize, Error> {
    let mut seen = HashSet::from([String::new()]);
    match values.iter().find(|value| !seen.insert(fold(value))) {
        Some(name) => Err(Error::new(
            format!("the value {} is empty or repeated", quote(name)),
            "give each a name of its own; case does not matter",
        )),
        None => Ok(values.len()),
    }
}

fn choice<T: Copy>(key: &str, text: &str, choices: &[(&str, T)]) -> Result<T, Error> {
    choices.iter().find(|(name, _)| *name == text).map(|&(_, choice)| choice).ok_or_else(|| {
        let names: Vec<String> = choices.iter().map(|(name, _)| quote(name)).collect();
        Error::new(format!("{key} = {} is unknown", quote(text)), format!("use {}", names.join(" or ")))
    })
}
