//! Sums through one aggregator.

pub(crate) mod arguments;
mod operator;
mod party;
mod run;
mod setup;

use std::path::Path;

use veilsum_common::text::counted;
use veilsum_common::{Error, fixed_point};
use veilsum_sql::Cell;
use veilsum_sum::{Charter, GroupFolder, Owner};
use veilsum_tabular::{Source, VectorRules, Vectors};

use crate::{Outcome, tell};
use arguments::Command;

pub(crate) fn run(command: &Command) -> Outcome {
    match command {
        Command::Run(arguments) => run::run(arguments),
        Command::Deploy { group, dir, aggregator } => setup::deploy(group, dir, aggregator),
        Command::Setup { group, dir, party, aggregator } => setup::setup(
            group,
            dir,
            aggregator.as_ref().map_or(Owner::Party(party.as_deref().unwrap_or_default()), Owner::Aggregator),
        ),
        Command::Trust { folder, cards } => setup::trust(&GroupFolder::open(folder)?, cards),
        Command::Check { group, format } if group.is_dir() => setup::check_folder(&GroupFolder::open(group)?, *format),
        Command::Check { group, format } => setup::check(&read_group(group)?.1, None, *format),
        Command::Serve { folder } => Ok(veilsum_sum::serve(&GroupFolder::open(folder)?)?),
        Command::Send(arguments) => party::send(arguments),
        Command::Totals { folder, label, format } => {
            operator::totals(&GroupFolder::open(folder)?, label.as_deref(), *format)
        }
        Command::Status { folder, format } => {
            let folder = GroupFolder::open(folder)?;
            match folder.card().name() {
                Some(name) => party::status(&folder, name, *format),
                None => operator::status(&folder, *format),
            }
        }
    }
}

/// A group file's text, and what it says.
fn read_group(path: &Path) -> Result<(String, Charter), Error> {
    let file = Source::open(path)?;
    let text = file.read_text()?;
    let charter = Charter::parse(&text).map_err(|problem| problem.at(file.name()))?;
    warn_of_terms(&charter);
    Ok((text, charter))
}

fn warn_of_terms(charter: &Charter) {
    for warning in charter.warnings() {
        tell("warning", &warning.to_string());
    }
}

/// Only a group that 0.1.0 set up can run with noise and no cap.
fn warn_if_uncapped(charter: &Charter, labels_sent: u64) {
    if let Some(Err(problem)) = charter.budget().map(|budget| budget.check_capped(labels_sent)) {
        tell("warning", &problem.to_string());
    }
}

/// Reads a file of a group's vectors, and checks them all.
fn read_vectors(charter: &Charter, source: &Source, mut rules: VectorRules) -> Result<Vectors, Error> {
    let terms = charter.group().terms();
    rules.names = rules.names.or_else(|| charter.values().map(<[String]>::to_vec));
    (rules.decimals, rules.range) = (terms.decimals, Some(terms.range.clone()));
    (rules.clamps, rules.decimal_mark, rules.rounding) = (charter.clamps, charter.decimal_mark, charter.rounding);
    let vectors = rules.read(source)?;
    if vectors.header.len() != terms.length {
        let cause = format!(
            "a row has {}, and the group's length is {}",
            counted(vectors.header.len() as u64, "value"),
            terms.length
        );
        return Err(Error::new(cause, "put each row's name first, and then just its values").at(source.name()));
    }
    for (name, values) in &vectors.rows {
        let place = format_args!("{}, the row {}", source.name(), veilsum_common::text::quote(name));
        charter.group().check(values).map_err(|error| Error::from(error).at(place))?;
    }
    for note in &vectors.notes {
        tell("note", note);
    }
    Ok(vectors)
}

fn cells<'a>(charter: &'a Charter, totals: &'a [i64]) -> impl Iterator<Item = Cell> {
    totals.iter().map(|total| Cell::Number(fixed_point::format(total, charter.group().terms().decimals)))
}
