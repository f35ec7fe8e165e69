//! CSV and JSON Lines in each of their uses, with the detection of the delimiter, header, dates and numbers.

#![no_main]

use veilsum_ingest::{DraftOptions, draft_task, draft_task_asking};
use veilsum_tabular::{Column, Source, TextTable, VectorRules};
use veilsum_task::Combine;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Parquet and workbooks are parsed by their own crates, whose panics are caught.
    if input.starts_with(b"PAR1") || input.starts_with(b"PK") {
        return;
    }
    let source = Source::from_bytes("file", input.to_vec());
    // This also reads the file under the task that it drafts.
    drop(draft_task("t", std::slice::from_ref(&source), None, None));
    // These settle the doubts at which most drafts stop.
    let mut options = DraftOptions::default();
    (options.id, options.timezone) = (vec!["meter".into()], Some("America/Santiago".into()));
    (options.combine, options.repeated_hour_in_file_order) = (Combine::Mean, true);
    drop(draft_task_asking("t", std::slice::from_ref(&source), None, &options, &mut |_| Some(input.len() % 2)));
    drop(TextTable::read(&source, &["meter"], ""));
    let mut rules = VectorRules::default();
    rules.decimals = rules.decimals_of(&source).unwrap_or(0);
    drop(rules.read(&source));
    if let Ok(column) = Column::read(&source, "meter", "", &veilsum_common::Silent) {
        drop(column.replace(&vec!["p"; column.values().len()], &mut Vec::new(), &veilsum_common::Silent));
    }
});
