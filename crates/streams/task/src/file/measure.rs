//! A `[measures.NAME]` section.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::{Spanned, Value};
use veilsum_common::Error;
use veilsum_common::fixed_point::{self, OutOfRange};
use veilsum_common::rounding::Rounding;
use veilsum_common::text::quote;
use veilsum_common::toml_text::number_text;

use super::columns::Texts;
use super::{MAX_UNITS, range};
use crate::{Combine, Falls, Gaps, Measure, Register, Repeats};

const MAX_DECIMALS: u32 = 18;
const MAX_EDGES: usize = 255;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MeasureSection {
    column: Option<String>,
    #[serde(default)]
    decimals: u32,
    range: Vec<Spanned<Value>>,
    #[serde(default)]
    out_of_range: OutOfRange,
    #[serde(default)]
    combine: Combine,
    repeats: Option<Repeats>,
    #[serde(default, rename = "where")]
    filter: BTreeMap<String, Texts>,
    #[serde(default)]
    cumulative: bool,
    falls: Option<Falls>,
    gaps: Option<Gaps>,
    rolls_over_at: Option<Spanned<Value>>,
    #[serde(default)]
    rounding: Rounding,
    #[serde(default)]
    variance: bool,
    #[serde(default)]
    buckets: Vec<Spanned<Value>>,
}

pub(super) fn measure(name: &str, section: MeasureSection, source: &str) -> Result<Measure, Error> {
    let MeasureSection { decimals, out_of_range, combine, repeats, rounding, variance, .. } = section;
    if decimals > MAX_DECIMALS {
        return Err(Error::new(format!("decimals = {decimals} is too many"), format!("use {MAX_DECIMALS} at most")));
    }
    if repeats == Some(Repeats::Each) && ![Combine::Sum, Combine::Count, Combine::Mean].contains(&combine) {
        return Err(Error::new(
            "repeats = \"each\" is for a sum, a count or a mean",
            "set `combine`, or remove `repeats`",
        ));
    }
    let register = register(&section, source)?;
    let bounds: Vec<i64> =
        section.range.iter().map(|bound| units(bound, source, decimals)).collect::<Result<_, _>>()?;
    let column = section.column.unwrap_or_else(|| if combine == Combine::Count { "" } else { name }.to_owned());
    let edges = section
        .buckets
        .iter()
        .map(|edge| units(edge, source, decimals).map_err(|problem| problem.at("buckets")))
        .collect::<Result<_, _>>()?;
    let measure = Measure {
        name: name.to_owned(),
        column,
        decimals,
        range: range(&bounds)?,
        out_of_range,
        combine: if register.is_some() { Combine::Sum } else { combine },
        repeats,
        register,
        filter: section.filter.into_iter().map(|(header, values)| (header, values.into_list())).collect(),
        rounding,
        has_squares: variance,
        edges,
        has_presence: false,
    };
    let faults = [
        (measure.edges.iter().any(|edge| !measure.range.contains(edge)), "has an edge outside the range"),
        (measure.edges.len() > MAX_EDGES, "has too many edges"),
        (!measure.edges.is_sorted_by(|one, next| one < next), "has an edge that is not above the one before"),
    ];
    if let Some((_, fault)) = faults.into_iter().find(|&(is_there, _)| is_there) {
        let fix = format!(
            "list up to {MAX_EDGES} rising numbers within {}, each of which starts a bucket",
            measure.range_text()
        );
        return Err(Error::new(format!("`buckets` {fault}"), fix));
    }
    if variance && u128::from(measure.magnitude()).pow(2) > MAX_UNITS as u128 {
        return Err(Error::new(
            "a value's square would pass 2^62 units",
            "narrow the range, use fewer decimals, or remove `variance`",
        ));
    }
    Ok(measure)
}

fn register(section: &MeasureSection, source: &str) -> Result<Option<Register>, Error> {
    let MeasureSection { cumulative, falls, gaps, combine, .. } = *section;
    if !cumulative && (falls.is_some() || gaps.is_some() || section.rolls_over_at.is_some()) {
        return Err(Error::new("`falls`, `gaps` and `rolls_over_at` are for a register", "add cumulative = true"));
    }
    if cumulative && combine != Combine::Error {
        return Err(Error::new("a register's rises within a round are always added up", "remove `combine`"));
    }
    let rolls_over_at = section.rolls_over_at.as_ref().map(|limit| units(limit, source, section.decimals));
    let rolls_over_at = rolls_over_at.transpose().map_err(|problem| problem.at("rolls_over_at"))?;
    Ok(cumulative.then(|| Register { falls: falls.unwrap_or_default(), gaps: gaps.unwrap_or_default(), rolls_over_at }))
}

fn units(bound: &Spanned<Value>, source: &str, decimals: u32) -> Result<i64, Error> {
    let text = number_text(bound, source);
    let (fault, fix) = match fixed_point::parse(text.as_bytes(), decimals) {
        None => ("is not a finite number", "write the range as two numbers, such as [0, 400]"),
        Some(scaled) if scaled.units.abs() > MAX_UNITS => {
            ("passes 2^62 once its decimals are counted", "narrow the range, or use fewer decimals")
        }
        Some(scaled) if !scaled.exact => ("has more decimals than the measure", "round it, or raise `decimals`"),
        Some(scaled) => return Ok(scaled.units),
    };
    Err(Error::new(format!("the bound {} {fault}", quote(&text)), fix))
}
