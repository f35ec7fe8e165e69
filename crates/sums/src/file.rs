//! The group's file.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use sha2::{Digest, Sha256};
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
    layers: Option<Layers>,
    decimals: Option<Value>,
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

/// A layer's name, if the layers have names, and its shape.
type Layer = (Option<String>, Vec<u32>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "`layers` is not a list or a table of shapes, such as [[3, 4], [4]]")]
enum Layers {
    Listed(Vec<Vec<u32>>),
    Named(BTreeMap<String, Vec<u32>>),
}

impl File {
    fn parse(source: &str) -> Result<File, Error> {
        parse_toml(source, "group", "docs/sums.md")
    }

    fn layers(&self) -> Option<Vec<Layer>> {
        self.layers.as_ref().map(|layers| match layers {
            Layers::Listed(shapes) => shapes.iter().map(|shape| (None, shape.clone())).collect(),
            Layers::Named(shapes) => shapes.iter().map(|(name, shape)| (Some(name.clone()), shape.clone())).collect(),
        })
    }

    fn decimals(&self, length: usize) -> Result<u32, Error> {
        // Anything but a number is refused later, when it is read exactly.
        let float = |number: &Spanned<Value>| match number.get_ref() {
            Value::Integer(integer) => *integer as f64,
            Value::String(text) => text.parse().unwrap_or(f64::NAN),
            other => other.as_float().unwrap_or(f64::NAN),
        };
        match &self.decimals {
            None => Ok(0),
            Some(Value::Integer(decimals @ 0..=18)) => Ok(*decimals as u32),
            Some(Value::Integer(19..)) => Err(Error::new("there are too many decimals", "use 18 at most")),
            Some(Value::String(word)) if word == "auto" => {
                let (range, max_l1) = (self.range.each_ref().map(float), self.max_l1.as_ref().map(float));
                Ok(Charter::decimals_for(self.parties.len(), length, range, self.epsilon, max_l1))
            }
            Some(_) => Err(Error::new("`decimals` is not a number of decimals", "give 0 to 18, or \"auto\"")),
        }
    }
}

impl Charter {
    /// The name and the shape of each layer in a group's file, in the order that they have in a vector.
    pub fn parse_layers(source: &str) -> Result<Option<Vec<Layer>>, Error> {
        Ok(File::parse(source.trim_start_matches('\u{feff}'))?.layers())
    }

    /// Reads a group's file. `docs/sums.md` lists its keys.
    pub fn parse(source: &str) -> Result<Charter, Error> {
        let source = source.trim_start_matches('\u{feff}');
        let file = File::parse(source)?;
        let layers = file.layers();
        let length = match (&file.values, file.length, &layers) {
            (Some(values), None, None) => check_values(values)?,
            (None, Some(length), None) => length,
            (None, None, Some(layers)) => count_values(layers),
            _ => {
                return Err(Error::new(
                    "the group must say what a vector holds, in one way",
                    "give it `values`, a list of names, or else `length` or `layers`",
                ));
            }
        };
        let decimals = file.decimals(length)?;
        let units = |key: &str, number: &Spanned<Value>| {
            let text = number_text(number, source);
            let scaled = fixed_point::parse(text.as_bytes(), decimals).filter(|scaled| scaled.exact);
            scaled.map(|scaled| scaled.units).ok_or_else(|| {
                Error::new(
                    format!("{key}: {} is not a number with up to {decimals} decimals", quote(&text)),
                    "correct it, or raise `decimals`",
                )
            })
        };
        let range = units("range", &file.range[0])?..=units("range", &file.range[1])?;
        let scheme = choice("scheme", &file.scheme, &[("pairwise", Scheme::Pairwise), ("lattice", Scheme::Lattice)])?;

        let name = layers.map_or_else(|| file.name.clone(), |layers| name_with_layers(&file.name, &layers));
        let mut terms = Terms::new(&name, scheme, file.parties.len() as u32, length, range);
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
        (terms.decimals, terms.min_group, terms.post_quantum) = (decimals, file.min_group, file.post_quantum);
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

fn count_values(layers: &[Layer]) -> usize {
    let size = |shape: &[u32]| shape.iter().fold(1usize, |size, &side| size.saturating_mul(side as usize));
    layers.iter().fold(0, |count, (_, shape)| count.saturating_add(size(shape)))
}

/// Keys are bound to a group's name, so parties whose layers differ do not form one group.
fn name_with_layers(name: &str, layers: &[Layer]) -> String {
    let mut hash = Sha256::new();
    for (name, shape) in layers {
        let name = name.as_deref().unwrap_or_default();
        let sides: Vec<String> = shape.iter().map(u32::to_string).collect();
        hash.update(format!("{}:{name}{};", name.len(), sides.join(",")));
    }
    let digest: String = hash.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{name} (layers {digest})")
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_give_the_length_and_tell_groups_apart() {
        let group = "name = 't'\nscheme = 'pairwise'\nparties = ['a', 'b', 'c']\nrange = [0, 9]\nbeacon = 'drand'\n";
        let parse = |layers: &str| Charter::parse(&format!("{group}layers = {layers}"));
        let digest = |layers| parse(layers).unwrap().group().digest();
        assert_eq!(parse("[[3, 4], [4], []]").unwrap().group().terms().length, 17);
        assert_eq!(digest("{ w = [3, 4], b = [4] }"), digest("{ b = [4], w = [3, 4] }"));
        assert_ne!(digest("{ w = [3, 4], b = [4] }"), digest("{ w = [4, 3], b = [4] }"));
        assert_ne!(digest("{ w = [3, 4], b = [4] }"), digest("{ v = [3, 4], b = [4] }"));
        for layers in ["[]", "[3]", "[[-1]]", "[[4000000000, 4000000000, 4000000000]]", "[[1]]\nlength = 1"] {
            assert!(parse(layers).is_err(), "{layers}");
        }
    }
}
