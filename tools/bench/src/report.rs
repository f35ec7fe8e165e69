//! Printing results, for people or as JSON lines.

use std::io::Write;

use comfy_table::{CellAlignment, Table, presets};

/// One comparison. Both times are for the same unit of work.
pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) unit: &'static str,
    pub(crate) ours_ns: f64,
    pub(crate) baseline: &'static str,
    pub(crate) baseline_ns: f64,
}

pub(crate) struct Report {
    pub(crate) json: bool,
}

impl Report {
    pub(crate) fn text(&self, text: &str) {
        if !self.json {
            print_line(text);
        }
    }

    pub(crate) fn row(&self, row: &Row) {
        let Row { name, unit, ours_ns, baseline, baseline_ns } = *row;
        if self.json {
            let [name, baseline] = [name, baseline].map(serde_json::Value::from);
            print_line(&format!(
                r#"{{"name": {name}, "ours_ns": {ours_ns:.4}, "baseline": {baseline}, "baseline_ns": {baseline_ns:.3}}}"#
            ));
        } else {
            let (ratio, verdict) = if ours_ns <= baseline_ns {
                (baseline_ns / ours_ns, "faster than")
            } else {
                (ours_ns / baseline_ns, "the time of")
            };
            let digits = if ours_ns < 0.1 { 3 } else { 1 };
            print_line(&format!(
                "{name:<20} {ours_ns:>8.digits$} ns per {unit:<17} {ratio:>7.2}x {verdict} {baseline} ({baseline_ns:.1} ns)"
            ));
        }
    }

    pub(crate) fn table(&self, title: &str, header: &[&str], rows: Vec<Vec<String>>) {
        let mut table = Table::new();
        table.load_style(presets::ASCII_MARKDOWN).set_header(header).add_rows(rows);
        for column in table.column_iter_mut() {
            column.set_cell_alignment(CellAlignment::Right);
        }
        self.text(&format!("\n{title}\n{table}"));
    }
}

/// Stops quietly once nobody reads the output.
fn print_line(line: &str) {
    if writeln!(std::io::stdout(), "{line}").is_err() {
        std::process::exit(1);
    }
}
