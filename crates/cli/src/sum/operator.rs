//! `sum totals` and `sum status`.

use veilsum_common::text::{quote, quote_list};
use veilsum_sql::{Cell, Kind, Table};
use veilsum_sum::{GroupFolder, Operator, Waiting};

use super::cells;
use crate::output::{Format, write_status};
use crate::{Outcome, print, show, tell};

pub(super) fn totals(folder: &GroupFolder, label: Option<&str>, format: Format) -> Outcome {
    let (charter, operator) = (folder.charter(), Operator::open(folder)?);
    let outcomes = match label {
        Some(label) => vec![operator.totals(charter, label)?],
        None => operator.outcomes(None)?,
    };
    let mut rows = Vec::new();
    for outcome in &outcomes {
        if let Err(problem) = outcome.check(charter) {
            tell("warning", problem.cause());
            continue;
        }
        for note in outcome.notes(charter).iter() {
            tell("note", &format!("{}: {note}", quote(&outcome.label)));
        }
        let heading = [Cell::Text(outcome.label.clone()), Cell::Number(outcome.parties(charter).to_string())];
        rows.push(heading.into_iter().chain(cells(charter, &outcome.totals)).collect());
    }
    let name = |index: usize| charter.values().map_or_else(|| index.to_string(), |names| names[index].clone());
    let values = (0..charter.group().terms().length).map(|index| (name(index), Kind::Number));
    show(
        &Table::of_cells(
            [("label".into(), Kind::Text), ("parties".into(), Kind::Number)].into_iter().chain(values),
            rows,
        ),
        format,
    )
}

pub(super) fn status(folder: &GroupFolder, format: Format) -> Outcome {
    let status = Operator::open(folder)?.status()?;
    if let Format::Json | Format::Csv = format {
        let report = serde_json::to_value(&status)?;
        return Ok(print(|out| write_status(&report, format, out))?);
    }
    let figures = [
        ("group", status.group),
        ("epoch", status.epoch.to_string()),
        (
            "roster",
            status.roster.map_or("not frozen yet".into(), |size| {
                format!("{size} of {} parties", folder.charter().parties().len())
            }),
        ),
        ("finished rounds", status.finished_rounds.to_string()),
        ("abandoned rounds", status.abandoned_rounds.to_string()),
    ];
    let waiting = status.waiting.iter().map(|Waiting { label, step, parties, .. }| {
        (
            label.as_ref().map_or("set-up".into(), |label| format!("round {}", quote(label))),
            format!("waiting for {} to {step}", quote_list(parties)),
        )
    });
    let rows = figures.map(|(item, value)| (item.into(), value)).into_iter().chain(waiting);
    let rows = rows.map(|(item, value): (String, String)| vec![Cell::Text(item), Cell::Text(value)]).collect();
    show(&Table::of_cells(["item", "value"].map(|name| (name.into(), Kind::Text)), rows), format)
}
