//! A result as a table, as CSV or as JSON. In each, text from users stays text.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::ValueEnum;
use comfy_table::CellAlignment;
use comfy_table::presets::UTF8_FULL_CONDENSED;
use foldhash::HashMap;
use serde_json::Value;
use veilsum_common::text::{is_unprintable, printable};
use veilsum_sql::{Cell, Kind, Table};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Table,
    Csv,
    Json,
}

pub(crate) fn write(table: &Table, format: Format, is_terminal: bool, out: &mut dyn Write) -> io::Result<()> {
    match format {
        Format::Table => writeln!(out, "{}", grid_of(table)),
        Format::Csv => write_csv(table, is_terminal, out),
        Format::Json => write_json(table, out),
    }
}

pub(crate) fn grid(header: impl IntoIterator<Item = impl AsRef<str>>) -> comfy_table::Table {
    let mut grid = comfy_table::Table::new();
    grid.load_style(UTF8_FULL_CONDENSED).set_header(header.into_iter().map(|name| printable(name.as_ref())));
    grid
}

/// An interval takes one column, next to its value.
pub(crate) fn grid_of(table: &Table) -> comfy_table::Table {
    let own = || table.columns().iter().enumerate().filter(|(_, column)| !column.is_interval_end);
    let headings = own().flat_map(|(_, column)| {
        [(column.name.as_str(), column.kind)].into_iter().chain(column.interval.map(|_| ("95% interval", Kind::Number)))
    });
    let (names, kinds): (Vec<&str>, Vec<Kind>) = headings.unzip();
    let mut grid = grid(names);
    for row in table.rows() {
        grid.add_row(own().flat_map(|(position, column)| {
            let interval = column.interval.map(|[low, high]| match (&row[position], &row[low]) {
                (Cell::Null, _) => String::new(),
                (_, Cell::Null) => "unbounded".into(),
                _ => format!("{} to {}", label(table, &row[low]), label(table, &row[high])),
            });
            [label(table, &row[position])].into_iter().chain(interval)
        }));
    }
    for (shown, _) in grid.column_iter_mut().zip(kinds).filter(|(_, kind)| kind.is_numeric()) {
        shown.set_cell_alignment(CellAlignment::Right);
    }
    grid
}

/// A cell as people read it.
pub(crate) fn label(table: &Table, cell: &Cell) -> String {
    if *cell == Cell::Null { "NULL".to_owned() } else { printable(&table.text(cell)) }
}

fn write_csv(table: &Table, is_terminal: bool, out: &mut dyn Write) -> io::Result<()> {
    let text = |text: &str| if is_terminal { printable(&inert(text)) } else { inert(text).into_owned() };
    let (mut writer, mut times) = (csv::Writer::from_writer(Vec::new()), HashMap::default());
    writer.write_record(table.columns().iter().map(|column| text(&column.name)))?;
    for row in table.rows() {
        for cell in row {
            match cell {
                Cell::Text(label) => writer.write_field(text(label)),
                // Every group has the same times, which are slow to spell.
                Cell::Time(_) | Cell::Date(_) => {
                    writer.write_field(&**times.entry(cell).or_insert_with(|| table.text(cell)))
                }
                other => writer.write_field(&*table.text(other)),
            }?;
        }
        writer.write_record(None::<&str>)?;
    }
    out.write_all(&writer.into_inner().map_err(|error| error.into_error())?)
}

/// A JSON object as it is, or else those of its items that have a value.
pub(crate) fn write_status(report: &Value, format: Format, out: &mut dyn Write) -> io::Result<()> {
    let known = report
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()));
    let text = |value: &Value| printable(&value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    match format {
        Format::Json => writeln!(out, "{}", escape_json(&format!("{report:#}"))),
        Format::Csv => write_text_csv(["item", "value"], known.map(|(key, value)| [key.clone(), text(value)]), out),
        Format::Table => known
            .into_iter()
            .try_for_each(|(key, value)| writeln!(out, "{:<24} {}", key.replace('_', " "), text(value))),
    }
}

/// CSV of cells that are all text, and printable.
fn write_text_csv<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(header)?;
    for row in rows {
        writer.write_record(row.iter().map(|cell| inert(cell).into_owned()))?;
    }
    writer.flush()
}

/// A spreadsheet takes a cell that starts with an apostrophe as text, and never runs it. One that
/// is set up for semicolons starts a new cell after each, inside our quotes too.
fn inert(text: &str) -> Cow<'_, str> {
    let is_formula = |cell: &str| {
        let start = cell.trim_start_matches(|character: char| character.is_whitespace() || character == '"');
        cell.starts_with(['\t', '\r']) || start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    if !text.split(';').any(is_formula) {
        return text.into();
    }
    let cells = text.split(';').map(|cell| if is_formula(cell) { format!("'{cell}") } else { cell.to_owned() });
    cells.collect::<Vec<String>>().join(";").into()
}

/// An array with an object for each row. Numbers keep their exact digits.
fn write_json(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let mut taken = HashSet::new();
    let mut unique = |name: &str| {
        let mut candidates = [name.to_owned()].into_iter().chain((1u32..).map(|copy| format!("{name}_{copy}")));
        candidates.find(|candidate| taken.insert(candidate.clone())).unwrap_or_default()
    };
    let keys: Vec<String> = table.columns().iter().map(|column| json_string(&unique(&column.name))).collect();
    write!(out, "[")?;
    for (position, row) in table.rows().iter().enumerate() {
        let members = keys.iter().zip(row).map(|(key, cell)| match cell {
            Cell::Null => format!("{key}: null"),
            Cell::Bool(_) | Cell::Number(_) => format!("{key}: {}", table.text(cell)),
            _ => format!("{key}: {}", json_string(&table.text(cell))),
        });
        write!(out, "{}\n  {{{}}}", if position == 0 { "" } else { "," }, members.collect::<Vec<String>>().join(", "))?;
    }
    writeln!(out, "{}]", if table.rows().is_empty() { "" } else { "\n" })
}

fn json_string(text: &str) -> String {
    escape_json(&Value::from(text).to_string())
}

/// JSON itself escapes only some of the characters that can steer a terminal. Its own line breaks are between values.
fn escape_json(json: &str) -> String {
    let mut escaped = String::new();
    for character in json.chars() {
        if is_unprintable(character) && character != '\n' {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// A path in a command that is meant to be copied.
pub(crate) fn shell_word(path: PathBuf) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEERING: &str = "a\x1b[2J\u{9b}2J\x07\x7f\r\u{202e}b";

    fn text(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
        let mut bytes = Vec::new();
        write(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn no_format_can_steer_a_terminal_and_piped_data_is_exact() {
        let table = Table::of_cells([(STEERING.into(), Kind::Text)], vec![vec![Cell::Text(STEERING.into())]]);
        let report = serde_json::json!({ "name": STEERING, "names": [STEERING] });
        for &format in Format::value_variants() {
            for shown in [text(|out| write(&table, format, true, out)), text(|out| write_status(&report, format, out))]
            {
                assert!(shown.contains("2J") && !shown.replace('\n', "").contains(is_unprintable), "{shown:?}");
            }
        }
        assert_eq!(text(|out| write(&table, Format::Csv, false, out)).matches(STEERING).count(), 2);
        let json = |text: String| serde_json::from_str::<Value>(&text).unwrap();
        assert_eq!(json(text(|out| write(&table, Format::Json, false, out)))[0][STEERING], STEERING);
        assert_eq!(json(text(|out| write_status(&report, Format::Json, out))), report);
    }
}
