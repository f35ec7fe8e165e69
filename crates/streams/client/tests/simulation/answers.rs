//! Asking, and holding each answer to plain SQL and to the answers before it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use rand::RngExt;
use veilsum_common::{Error, Reason};
use veilsum_protocol::{Inquiry, Question, Statement};
use veilsum_sql::Table;

use crate::common::at;
use crate::simulation::history::History;
use crate::simulation::model::{Model, Row, statements};
use crate::simulation::tasks::{Attributes, EPSILON, UNIT, Values};

/// What the analyst has seen.
#[derive(Default)]
pub(crate) struct Answers {
    /// In exact mode, each answered round's rows, since changes were last admitted.
    shown: BTreeMap<i64, Vec<(String, Attributes, Values)>>,
    /// How much of the log has been searched for admissions.
    pub(crate) searched: usize,
    /// In dp mode, the rows that each noise was added to.
    noises: HashMap<Vec<i64>, Vec<Row>>,
    last_window: Option<Range<i64>>,
}

/// For each group, `SUM(a)`, `SUM(b)`, `COUNT(b)`, `COUNT(*)`, `COUNT(DISTINCT stream)` and `SUM(aa)`.
type Totals = BTreeMap<Attributes, Vec<Option<i64>>>;

/// A stream is distinct in the group of its latest enrolment.
fn plain_sql(rows: &[Row], version: u16) -> Totals {
    let group = |row: &Row| Attributes { zone: row.attributes.zone.filter(|_| version > 1), ..row.attributes };
    let mut by_enrolment = rows.to_vec();
    by_enrolment.sort_by_key(|row| row.enrolment);
    let last_groups: BTreeMap<usize, Attributes> = by_enrolment.iter().map(|row| (row.device, group(row))).collect();
    let totals = |key: Attributes| {
        let own = || rows.iter().filter(|row| group(row) == key);
        let values = |measure: usize| own().filter_map(move |row| row.values[measure]);
        let sum = |measure: usize| values(measure).reduce(|sum, value| sum + value);
        let streams = last_groups.values().filter(|&&last| last == key).count();
        let [with_b, all, streams] = [values(2).count(), own().count(), streams].map(|count| Some(count as i64));
        (key, [sum(0), sum(2), with_b, all, streams, sum(1)][..5 + usize::from(version > 0)].to_vec())
    };
    rows.iter().map(group).collect::<BTreeSet<Attributes>>().into_iter().map(totals).collect()
}

fn select(version: u16, filter: &str) -> String {
    let (zone, aa) = (if version > 1 { "zone" } else { "kind + 0" }, if version > 0 { ", SUM(aa)" } else { "" });
    let totals = format!("SUM(a), SUM(b), COUNT(b), COUNT(*), COUNT(DISTINCT stream){aa}");
    let zones = if version > 1 { "(zone IS NULL OR zone < 2) AND " } else { "" };
    format!("SELECT kind, {zone}, {totals} FROM readings WHERE kind IS NOT NULL AND {zones}{filter} GROUP BY 1, 2")
}

fn read(table: &Table, version: u16) -> Totals {
    let read = |row: &Vec<_>| {
        let cells: Vec<Option<i64>> = row.iter().map(|cell| table.text(cell).parse().ok()).collect();
        let (kind, zone) = (cells[0].unwrap() as u64, cells[1].filter(|_| version > 1).map(|zone| zone as u64));
        (Attributes { kind, zone }, cells[2..7 + usize::from(version > 0)].to_vec())
    };
    table.rows().iter().map(read).collect()
}

impl History {
    pub(crate) fn query(&mut self) -> bool {
        let end = self.round() - self.rng.random_range(0..14);
        let mut window = end - self.rng.random_range(1..8)..end;
        if self.rng.random_bool(0.4) {
            window = self.answers.last_window.clone().unwrap_or(window);
        }
        self.answers.last_window = Some(window.clone());
        let mut bound = |round: i64| Some(round).filter(|_| self.setting.is_dp || self.rng.random_bool(0.9));
        let (start, end) = (bound(window.start), bound(window.end));
        self.ask(start, end).is_ok()
    }

    pub(crate) fn ask(&mut self, start: Option<i64>, end: Option<i64>) -> Result<(), Error> {
        let (task, analyst, version) =
            (&self.servers.task, self.servers.analyst(), self.servers.gateways_task.version());
        let bounds = [(start, ">="), (end, "<")]
            .map(|(bound, sign)| bound.map_or("TRUE".into(), |round| format!("time {sign} {}", at(task, round))));
        let mut inquiry = Inquiry::from(select(version, &bounds.join(" AND ")));
        if self.setting.is_dp {
            inquiry = inquiry.with_epsilon(EPSILON.parse().ok());
            inquiry.is_fresh = self.rng.random_bool(0.3);
        }
        let logged = self.servers.leader.replica().status().unwrap().head.position as usize;
        let answered = analyst.preview(&self.servers, inquiry).and_then(|preview| {
            let table = preview
                .answer(&self.servers, &mut self.rng)
                .or_else(|_| preview.answer(&self.servers, &mut self.rng))?;
            Ok((preview.window().hull().unwrap_or(0..0), read(&table, version)))
        });
        let (window, totals) = answered.inspect_err(|error| {
            use Reason::{Amended, Purged, Refilling, Unadmitted, WithinGrace};
            // An analyst who cannot fetch an amendment takes its columns for slips.
            let is_slip = !error.is_refusal() && analyst.task().version() < version;
            let is_expected = matches!(error.reason(), WithinGrace | Purged | Refilling | Amended | Unadmitted);
            assert!(error.is_temporary() || is_expected || is_slip, "{error}");
            self.count(&format!("query refused: {}", error.reason().slug()));
        })?;
        let closed = self.round() - 2;
        // After an outage a server doubts its clock, so an open end may stop early, but not before a reading that it had.
        assert!(start.is_none_or(|start| start == window.start) && window.end <= closed);
        assert!(end.is_none_or(|end| window.end == end.min(closed)));
        let left_out = window.end..end.unwrap_or(closed).min(closed);
        let before =
            Model::after(&self.servers.log.lock().unwrap()[..logged], self.wiretap.get_mut(), !self.setting.is_dp);
        assert_eq!(before.rows(&left_out), []);
        let event = match self.setting.is_dp {
            true => self.check_noisy(&window, totals, version),
            false => self.check_exact(&window, &totals, version),
        };
        self.count(event);
        Ok(())
    }

    fn check_exact(&mut self, window: &Range<i64>, totals: &Totals, version: u16) -> &'static str {
        self.note_admissions();
        let model = Model::after(&self.servers.log.lock().unwrap(), self.wiretap.get_mut(), true);
        let rows = model.rows(window);
        assert_eq!(*totals, plain_sql(&rows, version), "over {window:?}");

        let mut now = BTreeMap::<i64, Vec<_>>::new();
        for row in &rows {
            now.entry(row.round).or_default().push((row.stream.clone(), row.attributes, row.values));
        }
        now.values_mut().for_each(|rows| rows.sort());
        for (round, before) in self.answers.shown.range(window.clone()) {
            assert_eq!(now.get(round), Some(before), "round {round} has changed without admission");
        }
        self.answers.shown.extend(now);
        match (rows.is_empty(), model.has_held(window)) {
            (true, _) => "answered with no rows",
            (_, true) => "answered with changes held",
            _ if model.starts.iter().any(|&start| window.start < start && start < window.end) => {
                "answered across versions"
            }
            _ => "answered",
        }
    }

    pub(crate) fn note_admissions(&mut self) {
        let log = self.servers.log.lock().unwrap();
        let mut new = log.iter().skip(std::mem::replace(&mut self.answers.searched, log.len())).flat_map(statements);
        if new.any(|statement| matches!(statement, Statement::Admit(_) | Statement::DueErasures(_))) {
            self.answers.shown.clear();
        }
    }

    /// An answer is on the data at the last question that paid for this SQL.
    fn check_noisy(&mut self, window: &Range<i64>, totals: Totals, version: u16) -> &'static str {
        self.count_rollups();
        let log = self.servers.log.lock().unwrap();
        let all: Vec<Vec<Statement>> = log.iter().map(statements).collect();
        let question = |position: usize| match &all[position - 1][..] {
            [Statement::Question(question)] => Some(question),
            _ => None,
        };
        let (asked_at, asked) = (1..=log.len()).rev().find_map(|at| Some((at, question(at)?))).unwrap();
        let positions = all.iter().flatten().rev().filter_map(|statement| match statement {
            Statement::Charge(charge) => Some(charge.answered.as_ref()?.position as usize),
            _ => None,
        });
        let paid: Vec<usize> = positions.filter(|&at| question(at).unwrap().window == asked.window).collect();
        let totals_of = |question: &Question| question.inquiry.sql.split(" WHERE").next().map(String::from);
        let paid_at = paid.iter().copied().find(|&at| totals_of(question(at).unwrap()) == totals_of(asked)).unwrap();
        assert!(!asked.inquiry.is_fresh || question(paid_at).unwrap().reply_key == asked.reply_key);

        let wiretap = self.wiretap.get_mut();
        let [rows, present] = [paid_at, asked_at].map(|at| Model::after(&log[..at], wiretap, false).rows(window));
        let (mut expected, mut noise) = (plain_sql(&rows, version), Vec::new());
        for (group, totals) in totals {
            let mut totals: Vec<i64> = totals.into_iter().map(Option::unwrap).collect();
            noise.push((totals[0] + UNIT / 2).rem_euclid(UNIT) - UNIT / 2);
            totals[0] -= noise[noise.len() - 1];
            let plain = expected.remove(&group).unwrap_or(vec![None; totals.len()]);
            assert_eq!(
                totals,
                Vec::from_iter(plain.into_iter().map(|total| total.unwrap_or(0))),
                "{group:?} over {window:?}"
            );
        }
        assert!(expected.is_empty());
        let is_outdated = rows != present;
        assert_eq!(
            *self.answers.noises.entry(noise).or_insert(rows.clone()),
            rows,
            "one noise served two sets of data"
        );
        match (paid_at < asked_at, is_outdated) {
            (true, true) => "repeated on data that has changed",
            (true, false) => "repeated",
            _ if paid.len() > 1 => "paid again",
            _ => "answered",
        }
    }
}
