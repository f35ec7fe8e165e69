//! What views have kept. Reading it asks no server.

use veilsum_common::Error;
use veilsum_sfss::RoundSet;
use veilsum_sql::{Cell, Column, Kind, Table};

use super::file::{Content, Gap};
use super::{Views, cells, in_view};

/// A view, as it was after its last refresh.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct View {
    /// The query that it was added with.
    pub sql: String,
    /// Its rows, bucket by bucket. The notes say which buckets are left out.
    pub table: Table,
}

impl Views {
    /// Reads a view, at no cost.
    pub fn read(&self, name: &str) -> Result<View, Error> {
        let (file, calendar) = (self.file(name)?, self.analyst.task().calendar());
        let columns = cells::columns(&file.definition.columns).ok_or_else(|| file.damaged())?;
        let (mut buckets, mut notes) = (Vec::new(), Vec::new());
        let (mut purged, mut unpaid) = (RoundSet::default(), RoundSet::default());
        for record in file.records()? {
            match record.content {
                Content::Answer { rows, notes: own } => {
                    if !rows.is_empty() || notes.is_empty() {
                        notes = own;
                    }
                    buckets.push(rows);
                }
                Content::Gap(Gap::Purged) => purged.cover(record.rounds),
                Content::Gap(Gap::OverBudget) => unpaid.cover(record.rounds),
            }
        }
        if let Some(epsilon) = file.definition.epsilon.as_ref().filter(|_| !buckets.is_empty()) {
            notes.push(format!(
                "each bucket has its own share of epsilon {epsilon} a period; these notes are the latest's"
            ));
        }
        for (rounds, why) in [(purged, "they were purged before a refresh"), (unpaid, "the budget could not pay")] {
            notes
                .extend(calendar.describe(&rounds).map(|rounds| format!("the rounds {rounds} are left out, as {why}")));
        }
        if buckets.is_empty() {
            notes.push("the view has no bucket yet; `veilsum view refresh` asks for those that are complete".into());
        }
        if file.definition.is_descending {
            buckets.reverse();
        }
        let rows = buckets.into_iter().flatten().map(|row| cells::row(row, &columns)).collect::<Option<_>>();
        let table = Table::new(columns, rows.ok_or_else(|| file.damaged())?, calendar.zone().clone(), notes);
        Ok(View { sql: file.definition.sql, table })
    }

    /// A row for each view. One that cannot be read has a note instead.
    pub fn list(&self) -> Result<Table, Error> {
        let (mut rows, mut notes) = (Vec::new(), Vec::new());
        for name in self.names()? {
            match self.summary(&name) {
                Ok(row) => rows.push(row),
                Err(problem) => notes.push(in_view(&name, problem).to_line()),
            }
        }
        let columns = [
            ("name", Kind::Text),
            ("from", Kind::Time),
            ("refreshed_until", Kind::Time),
            ("ends", Kind::Time),
            ("buckets", Kind::Number),
            ("epsilon", Kind::Number),
            ("request", Kind::Text),
            ("sql", Kind::Text),
        ];
        let columns = columns.map(|(name, kind)| Column::plain(name.into(), kind));
        Ok(Table::new(columns.into(), rows, self.analyst.task().calendar().zone().clone(), notes))
    }

    fn summary(&self, name: &str) -> Result<Vec<Cell>, Error> {
        let (file, calendar) = (self.file(name)?, self.analyst.task().calendar());
        let buckets = file.records()?.iter().filter(|record| matches!(record.content, Content::Answer { .. })).count();
        let time = |round, is_set: bool| if is_set { Cell::Time(calendar.start(round)) } else { Cell::Null };
        let rounds = file.definition.rounds;
        Ok(vec![
            Cell::Text(name.into()),
            time(rounds.start, true),
            time(file.next, file.next > rounds.start),
            time(rounds.end, rounds.end < calendar.span().end),
            Cell::Number(buckets.to_string()),
            file.definition.epsilon.map_or(Cell::Null, Cell::Number),
            file.definition.request.map_or(Cell::Null, Cell::Text),
            Cell::Text(file.definition.sql),
        ])
    }
}
