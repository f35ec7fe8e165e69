//! Advice on ranges and periods for dp mode, from a sample in the clear. A wide range adds noise, and a narrow one bias.

mod sample;
mod trials;

use std::collections::BTreeSet;

use veilsum_common::Error;
use veilsum_common::fixed_point::{OutOfRange, format_range};
use veilsum_common::text::{counted, quote, toml_string};
use veilsum_task::{Budget, Epsilon, Measure, Task};

use crate::Query;
use crate::aggregate::Needs;
use crate::bind::edge_text;
use crate::table::{Cell, Column, Kind, Table};
pub use sample::Sample;
use trials::{Setting, Trial, Trials, yearly_loss};

/// The first three that are no shorter than a round are tried, or failing those the round itself.
const PERIODS: [&str; 5] = ["1d", "7d", "1mo", "3mo", "12mo"];

/// A total that is off by no more than this part is worth having.
const USEFUL: f64 = 0.1;

const DISCLOSURE: &str = "a bound that is chosen from real data is itself a small disclosure, so keep it round";

/// Every measure's trials under one period.
struct Period {
    budget: Budget,
    yearly_loss: Epsilon,
    measures: Vec<Trials>,
}

impl Period {
    fn is_useful(&self) -> bool {
        self.measures.iter().all(|trials| trials.all[trials.best].off_by() <= USEFUL)
    }
}

impl Sample {
    /// The error and the bias of each measure under a few ranges and periods, with a recommendation in the notes. `fleet` is the
    /// number of streams that the sample stands for, and `epsilon` what a measure's daily totals spend in each period.
    pub fn compare_ranges(&self, task: &Task, fleet: Option<u64>, epsilon: Option<Epsilon>) -> Result<Table, Error> {
        let epsilon = epsilon.or(task.budget().map(Budget::epsilon)).map_or_else(|| "1".parse(), Ok)?;
        let setting = Setting::new(task, self, fleet.unwrap_or(self.streams), epsilon);
        let measures: Vec<(u16, &Measure)> = setting.measures().collect();
        if measures.is_empty() {
            return Err(Error::new("the sample has no value other than zero", "give files with some usual readings"));
        }
        let periods = periods(&setting, &measures)?;
        // A shorter period protects less, so it is advised only where it makes the totals useful.
        let own = periods.iter().find(|own| task.budget().map(Budget::period_text) == Some(own.budget.period_text()));
        let useful = own.into_iter().chain(periods.iter().rev()).find(|period| period.is_useful());
        let chosen = useful.or(own).unwrap_or(&periods[periods.len() - 1]);

        let mut rows = Vec::new();
        for (number, (_, measure)) in measures.iter().enumerate() {
            let shown = shown(&periods, chosen, number);
            for period in &periods {
                let trials = &period.measures[number];
                for (place, trial) in trials.all.iter().enumerate().filter(|(place, _)| shown.contains(place)) {
                    let is_advised = std::ptr::eq(period, chosen) && place == trials.best;
                    let is_present = own.is_none_or(|own| std::ptr::eq(period, own)) && Some(place) == trials.present;
                    let marks = [(is_present, "present"), (is_advised, "recommended")];
                    let marks: Vec<&str> = marks.iter().filter(|(holds, _)| *holds).map(|(_, mark)| *mark).collect();
                    rows.push(row(measure, period, trial, marks.join(", ")));
                }
            }
        }

        let mut notes = vec![format!(
            "the figures are for one {}'s total over {}, where a measure's totals spend epsilon {epsilon} in each period{}",
            setting.row_name(),
            counted(setting.fleet, "stream"),
            if fleet.is_none() { "; --fleet gives the size of the real fleet" } else { "" }
        )];
        let unused = task.declared_measures().filter(|(position, _)| self.measures[position].size() == 0.0);
        notes.extend(unused.map(|(_, own)| format!("{}: the sample has no value other than zero", quote(&own.name))));
        if useful.is_none() {
            notes.push(format!(
                "no choice brings every measure within {}%, so ask for totals over longer times, or gather more streams",
                100.0 * USEFUL
            ));
        }
        notes.extend([DISCLOSURE.into(), recommendation(task, &measures, chosen)]);
        let columns = COLUMNS.map(|(name, kind)| Column::plain(name.into(), kind));
        Ok(Table::new(columns.into(), rows, task.calendar().zone().clone(), notes))
    }

    /// For each measure whose values a query in dp mode adds up, its bias from clamping and any better range.
    pub fn notes_on(&self, query: &Query<'_>) -> Vec<String> {
        let Some((budget, spending)) = query.spending() else { return Vec::new() };
        let setting = Setting::new(query.task, self, self.streams, spending.epsilon);
        let is_summed = |(position, _): &(u16, &Measure)| {
            let mut aggregates = query.parts.iter().flat_map(|part| &part.select.aggregates);
            aggregates.any(|own| own.measure == Some(*position) && own.function.needs() == Needs::Values)
        };
        let note = |(position, measure): (u16, &Measure)| {
            // The query has its answer, so a trial that cannot be planned is no reason to fail.
            let trials = setting.trials((position, measure), &budget.period_text()).ok()?;
            let (present, best) = (&trials.all[trials.present?], &trials.all[trials.best]);
            let (name, range, off_by) = (quote(&measure.name), measure.range_text(), percent(present.off_by()));
            let bias = match present.clamping.clamped > 0.0 {
                true => format!("clamping to {range} changes these files' total by {}%", bias(present)),
                false => format!("{range} clamps nothing in these files"),
            };
            let advice = match best.range == measure.range {
                true => "and no other range does much better".into(),
                false => format!(
                    "or by {}% with range = {} and out_of_range = \"clamp\"",
                    percent(best.off_by()),
                    format_range(&best.range, measure.decimals)
                ),
            };
            let (row, streams) = (setting.row_name(), counted(self.streams, "stream"));
            let totals = format!("totals by {row} over {streams}, at epsilon {} a period", spending.epsilon);
            Some(format!("{name}: {bias}; {totals}, are off by up to {off_by}%, {advice}"))
        };
        let mut notes: Vec<String> = setting.measures().filter(is_summed).filter_map(note).collect();
        if !notes.is_empty() {
            notes.push(format!("`veilsum check TASK READINGS --fleet N` compares ranges; {DISCLOSURE}"));
        }
        notes
    }
}

/// The usual periods and the task's own, shortest first.
fn periods(setting: &Setting<'_>, measures: &[(u16, &Measure)]) -> Result<Vec<Period>, Error> {
    let budget = |text: &str| setting.task.with_budget(setting.epsilon, text).ok()?.budget().cloned();
    let own = setting.task.budget().and_then(|own| budget(&own.period_text()));
    let mut budgets: Vec<Budget> = PERIODS.into_iter().filter_map(budget).take(3).collect();
    if budgets.is_empty() {
        budgets.extend(budget(&setting.task.calendar().to_string()));
    }
    budgets.extend(own.filter(|own| budgets.iter().all(|usual| usual.period_text() != own.period_text())));
    budgets.sort_by_key(|budget| budget.rounds_of(budget.period_of(0)).count());
    let period = |budget: Budget| {
        let trials = measures.iter().map(|&measure| setting.trials(measure, &budget.period_text()));
        let measures = trials.collect::<Result<_, _>>()?;
        Ok(Period { yearly_loss: yearly_loss(&budget), budget, measures })
    };
    budgets.into_iter().map(period).collect()
}

/// The trials of one measure that are worth a row: each period's best, the chosen one's neighbours, and the task's own.
fn shown(periods: &[Period], chosen: &Period, measure: usize) -> BTreeSet<usize> {
    let Trials { best, present, .. } = chosen.measures[measure];
    let bests = periods.iter().map(|period| period.measures[measure].best);
    bests.chain([best.saturating_sub(1), best + 1]).chain(present).collect()
}

const COLUMNS: [(&str, Kind); 10] = [
    ("measure", Kind::Text),
    ("period", Kind::Text),
    ("epsilon a year", Kind::Number),
    ("range", Kind::Text),
    ("clamped %", Kind::Number),
    ("bias %", Kind::Number),
    ("95% error", Kind::Number),
    ("error %", Kind::Number),
    ("both %", Kind::Number),
    ("choice", Kind::Text),
];

fn row(measure: &Measure, period: &Period, trial: &Trial, mark: String) -> Vec<Cell> {
    vec![
        Cell::Text(measure.name.clone()),
        Cell::Text(period.budget.period_text()),
        Cell::Number(period.yearly_loss.to_string()),
        Cell::Text(format_range(&trial.range, measure.decimals)),
        Cell::Number(percent(trial.clamping.clamped)),
        Cell::Number(bias(trial)),
        Cell::Number(format!("{:.*}", measure.decimals as usize, trial.error)),
        Cell::Number(percent(trial.noise)),
        Cell::Number(percent(trial.off_by())),
        Cell::Text(mark),
    ]
}

fn percent(part: f64) -> String {
    // Adding zero drops the sign of a negative zero.
    format!("{:.2}", (part * 1e4).round() / 100.0 + 0.0)
}

fn bias(trial: &Trial) -> String {
    percent(trial.clamping.added - trial.clamping.removed)
}

/// The lines of the task that the chosen period and its best ranges change.
fn recommendation(task: &Task, measures: &[(u16, &Measure)], chosen: &Period) -> String {
    let mut lines = Vec::new();
    for ((_, measure), trials) in measures.iter().zip(&chosen.measures) {
        let best = &trials.all[trials.best];
        if best.range == measure.range && (measure.out_of_range == OutOfRange::Clamp || best.clamping.clamped == 0.0) {
            continue;
        }
        let is_bare = measure.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        lines.push(format!("[measures.{}]", if is_bare { measure.name.clone() } else { toml_string(&measure.name) }));
        lines.push(format!("range = {}", format_range(&best.range, measure.decimals)));
        lines.push("out_of_range = \"clamp\"".into());
        let kept = measure.edges.iter().filter(|edge| best.range.contains(edge));
        let edges: Vec<String> = kept.map(|&edge| edge_text(measure, edge)).collect();
        if edges.len() < measure.edges.len() {
            lines.push(format!("buckets = [{}]", edges.join(", ")));
        }
    }
    let (own, epsilon, period) = (task.budget(), chosen.budget.epsilon(), chosen.budget.period_text());
    let (lifetime, a_year) = (own.and_then(Budget::lifetime), chosen.yearly_loss);
    let settings = [
        (own.is_none(), "mode = \"dp\"  # in place of any other mode and its min_streams".into()),
        (own.is_none_or(|own| own.epsilon() < epsilon), format!("epsilon = {epsilon}")),
        (
            own.is_none_or(|own| own.period_text() != period),
            format!("period = \"{period}\"  # a year of these adds up to epsilon {a_year}"),
        ),
        (lifetime.is_none(), format!("lifetime = {a_year}  # pays for a year; less protects more")),
    ];
    let settings: Vec<String> =
        settings.into_iter().filter_map(|(is_needed, line)| is_needed.then_some(line)).collect();
    if !settings.is_empty() {
        lines.push("[privacy]".into());
        lines.extend(settings);
    }
    if lines.is_empty() {
        return "the task already has the recommended ranges and period".into();
    }
    format!("to follow the recommendation, set these in the task:\n  {}", lines.join("\n  "))
}
