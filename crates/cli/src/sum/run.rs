//! `sum run`.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use veilsum_common::Error;
use veilsum_common::fixed_point::{self, DecimalMark};
use veilsum_common::text::{quote, tidy};
use veilsum_psa::{Beacon, Scheme};
use veilsum_sql::{Kind, Table};
use veilsum_sum::Charter;
use veilsum_tabular::{Source, VectorRules, Vectors};

use super::arguments::{self, Run};
use super::{cells, read_group, read_vectors};
use crate::progress::Bar;
use crate::{Outcome, show, tell};

pub(super) fn run(arguments: &Run) -> Outcome {
    let (source, mut rules) = (arguments.encoding.open(&arguments.vectors)?, VectorRules::default());
    (rules.id, rules.names) = (arguments.id.clone(), Some(arguments.columns.clone()).filter(|names| !names.is_empty()));
    let (charter, vectors) = match &arguments.group {
        Some(path) => {
            let mut charter = read_group(path)?.1.with_beacon(Beacon::CommitReveal)?;
            charter.rounding = arguments.rounding.map_or(charter.rounding, Into::into);
            read_vectors(&charter, &source, rules).map(|vectors| (charter, vectors))?
        }
        None => from_flags(arguments, &source, rules)?,
    };
    let numbers: HashMap<&String, usize> = charter.parties().iter().zip(0..).collect();
    let number = |name: &String| {
        numbers.get(name).map_or_else(|| charter.number(name).map(|number| number as usize), |&number| Ok(number))
    };
    let mut sent: Vec<Option<&[i64]>> = vec![None; numbers.len()];
    vectors.rows.iter().try_for_each(|(name, values)| number(name).map(|number| sent[number] = Some(values)))?;
    dropped(arguments, charter.parties())
        .iter()
        .try_for_each(|name| number(name).map(|number| sent[number] = None).map_err(|problem| problem.at("--drop")))?;

    let bar = Bar::new();
    let run = veilsum_sum::Run::new(&charter).with_dealer(arguments.dealer);
    let outcome = run.sum(&sent, &bar)?;
    drop(bar);
    run.check(&outcome)?;
    for note in outcome.notes(&charter).iter() {
        tell("note", note);
    }
    if let Some(budget) = charter.budget() {
        let cap = budget.lifetime().map(|lifetime| format!(" of its lifetime of {lifetime}")).unwrap_or_default();
        let cost = format!("this run costs each party epsilon {}{cap}", budget.epsilon());
        tell("note", &format!("{cost}; `run` keeps no budget from one call to the next"));
    }
    let columns = vectors.header.into_iter().map(|name| (name, Kind::Number));
    show(&Table::of_cells(columns, vec![cells(&charter, &outcome.totals).collect()]), arguments.format)
}

/// The file's rows as a group that allows just the drop-outs that it is going to have.
fn from_flags(arguments: &Run, source: &Source, mut rules: VectorRules) -> Result<(Charter, Vectors), Error> {
    rules.decimal_mark =
        arguments.decimal_mark.as_ref().map(|mark| if mark == "," { DecimalMark::Comma } else { DecimalMark::Point });
    rules.rounding = arguments.rounding.map_or(rules.rounding, Into::into);
    let of_range = arguments.range.as_deref().and_then(|text| (0..=18).find(|&decimals| range(text, decimals).is_ok()));
    let of_file = || rules.decimals_of(source).map(|decimals| decimals.max(of_range.unwrap_or(0)));
    rules.decimals = arguments.decimals.map_or_else(of_file, Ok)?;
    rules.range = arguments.range.as_deref().map(|text| range(text, rules.decimals)).transpose()?;
    let vectors = rules.read(source)?;
    for note in &vectors.notes {
        tell("note", note);
    }

    let (values, parties) = (|| vectors.rows.iter().flat_map(|(_, values)| values).copied(), vectors.rows.len());
    let range = rules.range.unwrap_or_else(|| values().min().unwrap_or(0)..=values().max().unwrap_or(0));
    let names: Vec<String> = vectors.rows.iter().map(|(name, _)| name.clone()).collect();
    let is_lattice = matches!(arguments.scheme, Some(arguments::Scheme::Lattice));
    let scheme = if is_lattice { Scheme::Lattice } else { Scheme::Pairwise };
    let dropped = dropped(arguments, &names).len();
    let mut terms = veilsum_sum::Run::terms(scheme, parties, dropped, vectors.header.len(), range);
    (terms.decimals, terms.epsilon) = (rules.decimals, arguments.epsilon);
    terms.corrupt = arguments.corrupt.unwrap_or(terms.corrupt);
    Ok((Charter::new(terms, names, None)?, vectors))
}

/// An id may hold a comma itself.
fn dropped(arguments: &Run, parties: &[String]) -> BTreeSet<String> {
    let names = |list: &String| {
        if parties.contains(&tidy(list)) { vec![tidy(list)] } else { list.split(',').map(tidy).collect() }
    };
    arguments.drop.iter().flat_map(names).collect()
}

fn range(text: &str, decimals: u32) -> Result<RangeInclusive<i64>, Error> {
    let units = |end: &str| {
        fixed_point::parse(end.trim().as_bytes(), decimals).filter(|scaled| scaled.exact).map(|scaled| scaled.units)
    };
    text.split_once(',')
        .and_then(|(low, high)| Some(units(low)?..=units(high)?))
        .filter(|range| !range.is_empty())
        .ok_or_else(|| {
            Error::new(
                format!("{} is not a lowest and a highest value, with up to {decimals} decimals", quote(text)),
                "write it like --range -5,100",
            )
        })
}
