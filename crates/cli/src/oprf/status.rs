//! `oprf status`.

use std::time::Duration;

use serde_json::json;
use veilsum_common::Error;
use veilsum_common::text::counted;
use veilsum_common::time::now;
use veilsum_pseudonym::folder::{ClientFolder, ServerFolder};
use veilsum_pseudonym::{Backend, Forecast, Pseudonymizer, server_status};
use veilsum_sql::{Cell, Kind, Table};

use crate::output::{Format, write_status};
use crate::{Outcome, print, say, show, tell};

/// A back end, a quorum and two figures.
type Row = (String, String, [u64; 2]);

pub(super) fn of_server(folder: &ServerFolder, format: Format) -> Outcome {
    let status = server_status(folder)?;
    for fault in &status.faults {
        tell("warning", fault);
    }
    if let Format::Json = format {
        let report = serde_json::to_value(&status)?;
        return Ok(print(|out| write_status(&report, format, out))?);
    }
    tell("note", &format!("server {} trusts {}", status.server, counted(status.clients as u64, "client")));
    let is_short = status.forecasts.iter().any(Forecast::is_short);
    if is_short || status.material.is_empty() || status.material.iter().any(|material| material.low) {
        tell("warning", "its material is low; have the dealer run `veilsum oprf refill`");
    }
    let rows = status.material.into_iter().map(|of| (of.backend, of.quorum, [of.left, of.spent]));
    show(&table(["left", "spent"], rows.collect()), format)?;
    explain(days(&status.forecasts, "this server's"), format)
}

/// A row for each quorum that answers.
pub(super) fn of_client(folder: &ClientFolder, format: Format) -> Outcome {
    let client = Pseudonymizer::open(folder, Backend::Tables, None, Duration::ZERO)?;
    let (survey, mut rows) = (client.survey(), Vec::new());
    let forecasts = client.forecasts(&survey, now());
    for fault in survey.faults(None) {
        tell("warning", &fault.to_string());
    }
    for &backend in Backend::ALL {
        for quorum in folder.committee().quorums() {
            let figures = survey.material(backend, quorum).zip(survey.allowance(quorum));
            let figures = figures.filter(|&(left, _)| left > 0 || backend == Backend::Tables);
            rows.extend(figures.map(|figures| (backend.to_string(), quorum.to_string(), figures.into())));
        }
    }
    if rows.is_empty() {
        let cause = format!("fewer than {} servers answer this client", folder.committee().threshold());
        return Err(Error::new(cause, "see each server's fault above").into());
    }
    if let Format::Json = format {
        let object = |(backend, quorum, [left, allowance]): Row| json!({"backend": backend, "quorum": quorum, "left": left, "allowance": allowance});
        let material = Vec::from_iter(rows.into_iter().map(object));
        let report = json!({ "material": material, "forecasts": forecasts, "cache": folder.has_cache() });
        return Ok(print(|out| write_status(&report, format, out))?);
    }
    show(&table(["left", "allowance"], rows), format)?;
    let mut lines = days(&forecasts, "this client's");
    lines.push(format!("The cache is {}.", if folder.has_cache() { "on" } else { "off" }));
    explain(lines, format)
}

fn days(forecasts: &[Forecast], whose: &str) -> Vec<String> {
    if forecasts.is_empty() {
        return vec!["There is no recent use to tell from how many days the material will last.".into()];
    }
    forecasts.iter().map(|forecast| format!("At {whose} use, {forecast}.")).collect()
}

/// Prints sentences under a table. CSV stays a table alone.
fn explain(lines: Vec<String>, format: Format) -> Outcome {
    if let Format::Table = format {
        say(&lines.join("\n"))?;
    }
    Ok(())
}

fn cells((backend, quorum, figures): Row) -> Vec<Cell> {
    [backend, quorum]
        .map(Cell::Text)
        .into_iter()
        .chain(figures.map(|figure| Cell::Number(figure.to_string())))
        .collect()
}

fn table(figures: [&str; 2], rows: Vec<Row>) -> Table {
    let names = ["backend", "quorum"].map(|name| (name.into(), Kind::Text));
    Table::of_cells(
        names.into_iter().chain(figures.map(|name| (name.into(), Kind::Number))),
        rows.into_iter().map(cells).collect(),
    )
}
