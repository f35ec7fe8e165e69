//! Defining a view: its defaults, its checks, and what its analyst should know before the first refresh.

use std::ops::Range;

use veilsum_common::text::{counted, quote, thousands};
use veilsum_common::{Error, Transport};
use veilsum_core::codec::Encode;
use veilsum_protocol::Coverage;
use veilsum_sql::{Inquiry, Query, Series};
use veilsum_task::{Budget, Epsilon, Round, Task};

use super::Views;
use super::cells::StoredColumn;
use super::file::{Definition, ViewFile};
use super::schedule::Schedule;

/// How many views with the default epsilon fit in a period's budget.
const DEFAULT_SHARES: u128 = 4;

/// More buckets to catch up on than this come from a slip in a date.
const MAX_BACKLOG: usize = 100_000;

impl Views {
    /// Checks a view with the leader and saves it, and returns notes on what it will do. Nothing is sealed or spent yet.
    ///
    /// The inquiry's epsilon is for each period, and defaults to a quarter of a period's budget. The view starts at the
    /// lower bound on `time` in its SQL, or with the bucket that holds `from` if that is later. With neither, it starts
    /// with the latest complete bucket. Adding a view again as it is changes nothing.
    pub fn add(
        &self,
        leader: &dyn Transport,
        name: &str,
        inquiry: impl Into<Inquiry>,
        from: Option<Round>,
    ) -> Result<Vec<String>, Error> {
        let (path, inquiry) = (self.path_of(name)?, inquiry.into());
        if inquiry.is_fresh {
            return Err(Error::new("a view cannot be fresh, as it pays for each bucket once", "leave that out"));
        }
        // The SQL may name what an amendment has added. A slip in it is reported as such, even if no server is up.
        let available = self.available(leader, inquiry.request.as_deref());
        let task = self.analyst.task();
        let series = Series::parse(task, &inquiry.sql)?;
        let (epsilon, available) = (epsilon(task, inquiry.epsilon)?, available?);

        let lock = self.lock()?;
        let existing = path.exists().then(|| self.file(name)).transpose()?;
        let usual_start = existing.as_ref().map(|file| file.definition.rounds.start);
        let usual_start = usual_start.unwrap_or_else(|| latest_complete(&series, &available));
        let definition = Definition {
            deployment: Definition::deployment_of(task),
            epsilon: epsilon.map(|epsilon| epsilon.to_string()),
            rounds: rounds(task, &series, from, usual_start)?,
            is_descending: series.is_descending() == Some(true),
            columns: series.columns().iter().map(StoredColumn::new).collect(),
            split: Definition::split_of(&inquiry),
            sql: inquiry.sql,
            request: inquiry.request,
        };
        if let Some(file) = existing {
            if file.definition == definition {
                return Ok(vec![format!("the view {} was there already, and keeps its rows", quote(name))]);
            }
            let fix = "choose another name, or drop that view and its rows first";
            return Err(Error::new(format!("there is already another view called {}", quote(name)), fix));
        }
        let mut notes = self.check(leader, &Schedule::new(task, &definition)?, &available)?;
        notes.extend(order_and_edges(task, &series, &definition.rounds));
        ViewFile::create(&path, &definition)?;
        drop(lock);
        notes.extend(self.warnings(leader));
        Ok(notes)
    }

    /// Checks that a new view's questions can be asked, and says what they will be.
    fn check(
        &self,
        leader: &dyn Transport,
        schedule: &Schedule<'_>,
        available: &Range<Round>,
    ) -> Result<Vec<String>, Error> {
        let (task, definition) = (self.analyst.task(), schedule.definition);
        let (calendar, Range { start, end }) = (task.calendar(), definition.rounds.clone());
        let kept = || schedule.buckets_from(schedule.first_kept(start, available).unwrap_or(end));
        let first = kept().next().ok_or_else(|| {
            let cause = format!("the view's buckets start before {}, and are purged", calendar.format(available.start));
            Error::new(cause, "move or leave out its upper bound on `time`")
        })?;
        let due = kept().take_while(|bucket| bucket.end <= available.end).take(MAX_BACKLOG + 1).count();
        if due > MAX_BACKLOG {
            let cause = format!("the view would start with over {} buckets to ask for", thousands(MAX_BACKLOG as u64));
            return Err(Error::new(cause, "start it later, or group by a wider bucket of time"));
        }
        let question = schedule.question(&first)?;
        let query = Query::parse(task, question.clone(), 0)?;
        query.plan(&Coverage::default().encode())?;
        let mut notes = query.notes().to_vec();
        if due > 0 {
            // EXPLAIN meets the servers' limits as the question would, and no budget refuses it.
            let explain = definition.inquiry(&format!("EXPLAIN {}", question.sql), question.epsilon)?;
            self.analyst.preview(leader, explain)?;
        }

        let until = if end < calendar.span().end { format!(" until {}", calendar.format(end)) } else { String::new() };
        let next = match due {
            0 => "no bucket is complete yet".into(),
            _ => format!("the next refresh asks for {}", counted(due as u64, "bucket")),
        };
        notes.push(format!("the view runs from {}{until}; {next}", calendar.format(start)));
        if first.start > start {
            notes.push(format!("it will have no rows before {}, as those are purged", calendar.format(first.start)));
        }
        notes.push(match definition.epsilon.as_ref().zip(question.epsilon) {
            Some((whole, share)) => {
                format!("it spends at most epsilon {whole} of each period, and {share} on its first bucket")
            }
            None => {
                "a refresh seals the rounds that it asks for, and later changes to them never reach the view".into()
            }
        });
        Ok(notes)
    }
}

fn epsilon(task: &Task, given: Option<Epsilon>) -> Result<Option<Epsilon>, Error> {
    match (task.budget(), given) {
        (None, Some(_)) => {
            Err(Error::new("the task is not in dp mode, so a view spends nothing", "leave out --epsilon"))
        }
        (Some(budget), Some(epsilon)) if epsilon > budget.epsilon() => Err(Error::new(
            format!("a view cannot spend epsilon {epsilon} of each period, which has {}", budget.epsilon()),
            "lower --epsilon",
        )),
        (budget, given) => Ok(given.or_else(|| budget.map(default_epsilon))),
    }
}

fn default_epsilon(budget: &Budget) -> Epsilon {
    let accounting = budget.accounting();
    let exact = accounting.affordable(accounting.cost(budget.epsilon()) / DEFAULT_SHARES);
    // Three digits are easier to read, and to give again.
    let text = exact.to_string();
    let digits = text.find(|digit| !matches!(digit, '0' | '.')).unwrap_or(0) + 4;
    text.get(..digits.max(text.find('.').unwrap_or(text.len()))).and_then(|cut| cut.parse().ok()).unwrap_or(exact)
}

fn latest_complete(series: &Series<'_>, available: &Range<Round>) -> Round {
    let open = series.bucket_of(available.end).start;
    series.bucket_of((open - 1).min(series.rounds().end - 1)).start
}

fn rounds(task: &Task, series: &Series<'_>, from: Option<Round>, usual_start: Round) -> Result<Range<Round>, Error> {
    let (calendar, bounds) = (task.calendar(), series.rounds());
    let start = match from {
        Some(from) if !calendar.span().contains(&from) => {
            return Err(Error::new("the view's start is not in the years 1700 to 2400", "correct --from"));
        }
        Some(from) => series.bucket_of(from).start.max(bounds.start),
        None if bounds.start > calendar.span().start => bounds.start,
        None => usual_start,
    };
    if start >= bounds.end {
        let [start, end] = [start, bounds.end].map(|round| calendar.format(round));
        let cause = format!("the view would start at {start}, and its SQL selects nothing from {end} on");
        return Err(Error::new(cause, "give an earlier --from, or move the upper bound on `time`"));
    }
    Ok(start..bounds.end)
}

/// Notes on where the view's rows may not be what its SQL suggests.
fn order_and_edges(task: &Task, series: &Series<'_>, rounds: &Range<Round>) -> Vec<String> {
    let mut notes = Vec::new();
    for (which, edge) in [("first", rounds.start), ("last", rounds.end)] {
        if edge < task.calendar().span().end && series.bucket_of(edge).start != edge {
            notes.push(format!("the bound at {} cuts its {which} bucket short", task.calendar().format(edge)));
        }
    }
    if series.is_descending().is_none() {
        notes.push("its rows are in order of time, and ORDER BY sorts them within each bucket".into());
    }
    notes
}
