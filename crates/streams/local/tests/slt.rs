//! The SQL tests in `slt/`, which `scripts/check_slt.py` also runs against DuckDB.
//!
//! Besides SQL, a file can say `USE name`, which loads `name.toml` and `name.csv`; `USE name WITH line`, which adds a line to
//! that task; and `SET epsilon = n`.

use std::fs;
use std::io::Error;
use std::path::{Path, PathBuf};

use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};
use veilsum_sql::{Cell, Inquiry, Table};
use veilsum_task::Epsilon;

use crate::common::Loaded;

const NOW: &str = "2024-07-02T00:00Z";

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/slt")
}

#[derive(Default)]
struct Session {
    loaded: Option<Loaded>,
    epsilon: Option<Epsilon>,
}

impl DB for Session {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        if let Some(rest) = sql.strip_prefix("USE ") {
            let (name, line) = rest.split_once(" WITH ").unwrap_or((rest, ""));
            let read = |extension: &str| fs::read_to_string(folder().join(name).with_extension(extension));
            *self = Session { loaded: Some(Loaded::new(&(read("toml")? + line), &read("csv")?)), epsilon: None };
            return Ok(DBOutput::StatementComplete(0));
        }
        if let Some(epsilon) = sql.strip_prefix("SET epsilon = ") {
            self.epsilon = Some(epsilon.parse().unwrap());
            return Ok(DBOutput::StatementComplete(0));
        }
        let loaded = self.loaded.as_ref().expect("a file starts with USE");
        let table = match Table::described(&loaded.task, sql).map_err(|error| error.to_string()).transpose() {
            Some(described) => described,
            None => loaded.ask(Inquiry::from(sql).with_epsilon(self.epsilon), NOW),
        };
        // On one line, a pattern can cover both the cause and the fix.
        let table = table.map_err(|message| Error::other(message.replace("\n ", "")))?;
        let text = |cell: &Cell| match cell {
            Cell::Null => "NULL".into(),
            Cell::Text(text) if text.is_empty() => "(empty)".into(),
            _ => table.text(cell).into_owned(),
        };
        let rows = table.rows().iter().map(|row| row.iter().map(text).collect()).collect();
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; table.columns().len()], rows })
    }
}

#[test]
fn every_file_passes() {
    let paths = fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<PathBuf> = paths.filter(|path| path.extension().is_some_and(|own| own == "slt")).collect();
    let failure = |file: &PathBuf| Runner::new(|| async { Ok(Session::default()) }).run_file(file).err();
    let failures: Vec<String> = files.iter().filter_map(failure).map(|failure| failure.to_string()).collect();
    assert!(!files.is_empty() && failures.is_empty(), "{}", failures.join("\n"));
}
