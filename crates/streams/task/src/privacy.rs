//! The `[privacy]` section: what an answer may show.

use std::ops::Range;

use serde::Deserialize;
use toml::{Spanned, Value};
use veilsum_common::Error;
use veilsum_common::text::{quote, thousands};
use veilsum_common::time::DAY;
use veilsum_common::toml_text::number_text;

use crate::accounting::{Accounting, Cost, Epsilon};
use crate::{Calendar, Round, Task};

/// The number of a period. Periods are counted as rounds are.
pub type Period = i64;

const FIX: &str = "write mode = \"dp\" with `epsilon`, `period`, `lifetime` and perhaps `delta`, or mode = \"exact\" \
                   with `min_streams`; docs/privacy.md compares them";

/// A lifetime that is offered pays for this many whole periods.
const OFFERED_PERIODS: Cost = 12;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Section {
    mode: Mode,
    min_streams: Option<i64>,
    epsilon: Option<Spanned<Value>>,
    period: Option<String>,
    delta: Option<Spanned<Value>>,
    lifetime: Option<Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Exact,
    Dp,
}

/// How a task's answers are protected.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Privacy {
    /// A total is exact, and hidden if fewer streams than this go into it.
    MinStreams(u32),
    /// Every total has noise, which is paid for from a budget.
    Differential(Budget),
}

/// What each period may spend on differentially private answers.
#[derive(Clone, Debug)]
pub struct Budget {
    epsilon: Epsilon,
    lifetime: Option<Epsilon>,
    accounting: Accounting,
    rounds: Calendar,
    pub(crate) periods: Calendar,
}

impl Privacy {
    pub(crate) fn new(section: Section, rounds: &Calendar, source: &str) -> Result<Privacy, Error> {
        match section {
            Section {
                mode: Mode::Exact,
                min_streams: Some(least),
                epsilon: None,
                period: None,
                delta: None,
                lifetime: None,
            } => u32::try_from(least).ok().filter(|&least| least > 0).map(Privacy::MinStreams).ok_or_else(|| {
                let cause = format!("min_streams = {least} is not from 1 to {}", thousands(u32::MAX));
                Error::new(cause, "give the fewest streams that a total may cover, such as 10")
            }),
            Section {
                mode: Mode::Dp,
                min_streams: None,
                epsilon: Some(epsilon),
                period: Some(period),
                delta,
                lifetime,
            } => {
                let epsilon = number_text(&epsilon, source).parse::<Epsilon>()?;
                let accounting = Accounting::new(delta.map(|delta| number_text(&delta, source)).as_deref())?;
                let periods = periods(&period, rounds)?;
                let lifetime = lifetime.map(|own| number_text(&own, source).parse::<Epsilon>()).transpose();
                let lifetime = lifetime.map_err(|problem| problem.at("lifetime"))?;
                Ok(Privacy::Differential(Budget { epsilon, lifetime, accounting, rounds: rounds.clone(), periods }))
            }
            Section { mode: Mode::Exact, min_streams: None, .. } => Err(Error::new("`min_streams` is missing", FIX)),
            Section { mode: Mode::Exact, .. } => Err(Error::new("exact mode has no budget, and adds no noise", FIX)),
            Section { min_streams: Some(_), .. } => {
                Err(Error::new("dp mode has no `min_streams`, as its rows never depend on the data", FIX))
            }
            Section { epsilon: None, .. } => Err(Error::new("`epsilon` is missing", FIX)),
            Section { .. } => Err(Error::new("`period` is missing", FIX)),
        }
    }
}

fn periods(text: &str, rounds: &Calendar) -> Result<Calendar, Error> {
    let fix = "write a whole number and h, d, w or mo, such as \"30d\" or \"1mo\", from one step to ten years";
    let periods = Calendar::new(text, rounds.zone().clone())
        .map_err(|_| Error::new(format!("{} is not a period", quote(text)), fix))?;
    if periods.usual_length() < rounds.usual_length() {
        return Err(Error::new(format!("the period {} is shorter than a round", quote(text)), fix));
    }
    Ok(periods)
}

impl Budget {
    /// What each period starts with.
    pub fn epsilon(&self) -> Epsilon {
        self.epsilon
    }

    /// The most that one stream can lose over all periods together. Only a deployment of release 0.1.0 may lack it.
    pub fn lifetime(&self) -> Option<Epsilon> {
        self.lifetime
    }

    /// How the costs of answers add up.
    pub fn accounting(&self) -> &Accounting {
        &self.accounting
    }

    /// How many periods a year has, to the nearest, and at least one.
    pub fn periods_in_a_year(&self) -> u64 {
        let length = self.periods.usual_length();
        ((365 * DAY + length / 2) / length).max(1) as u64
    }

    /// The period in which `round` starts.
    pub fn period_of(&self, round: Round) -> Period {
        self.periods.round_of(self.rounds.start(round))
    }

    /// The rounds that start in `period`.
    pub fn rounds_of(&self, period: Period) -> Range<Round> {
        let first = |period: Period| self.rounds.round_of(self.periods.start(period).saturating_sub(1)) + 1;
        first(period)..first(period.saturating_add(1))
    }
}

impl Task {
    /// How its answers are protected, if it says.
    pub fn privacy(&self) -> Option<&Privacy> {
        self.privacy.as_ref()
    }

    /// Checks that a deployment can have this task: it needs `[privacy]`, and the lanes scheme.
    pub fn check_deployable(&self) -> Result<(), Error> {
        if self.lattice.is_some() {
            return Err(Error::new(
                "the lattice scheme works in `veilsum run` alone",
                "remove `scheme` under [consent]; the default gives the same answers",
            ));
        }
        let fix = "add a section [privacy] with mode = \"dp\", epsilon = 4, period = \"1mo\", lifetime = 20 and delta = 1e-8; or, only if \
                   its analysts may see single streams, with mode = \"exact\" and min_streams = 10";
        self.privacy()
            .map(drop)
            .ok_or_else(|| Error::new("a deployment's task must say how its answers are protected", fix))
    }

    /// Checks that a task in dp mode has a `lifetime`, as a new deployment's must.
    pub fn check_lifetime(&self) -> Result<(), Error> {
        let Some(Budget { epsilon, lifetime: None, accounting, .. }) = self.budget() else { return Ok(()) };
        let offered = accounting.affordable(accounting.cost(*epsilon).saturating_mul(OFFERED_PERIODS));
        let offered = if accounting.delta.is_some() { offered.rounded_up() } else { offered };
        Err(Error::new(
            "the task has no `lifetime`, so what a stream loses would grow with every period, without end",
            format!(
                "add lifetime = {offered} to [privacy], which pays for {OFFERED_PERIODS} whole periods; less protects more"
            ),
        ))
    }

    /// The task's budget, in dp mode.
    pub fn budget(&self) -> Option<&Budget> {
        if let Some(Privacy::Differential(budget)) = &self.privacy { Some(budget) } else { None }
    }

    /// The task's `min_streams`, if that hides anything. With 1 it would hide only totals that are empty.
    pub fn min_streams(&self) -> Option<u32> {
        if let Some(Privacy::MinStreams(least @ 2..)) = self.privacy { Some(least) } else { None }
    }

    /// Whether answers are exact, so that changes to answered rounds are held until both operators admit them.
    pub fn holds_changes(&self) -> bool {
        matches!(self.privacy, Some(Privacy::MinStreams(_)))
    }

    /// Checks that a stream may enrol again from `round`. In dp mode that must start a period.
    pub fn check_re_enrolment(&self, round: Round) -> Result<(), Error> {
        self.check_period_edge(round, "a stream can enrol again")
    }

    /// Checks that `round` starts a period, in dp mode, as only then `what` can happen.
    pub(crate) fn check_period_edge(&self, round: Round, what: &str) -> Result<(), Error> {
        let Some(period) = self.budget().map(|budget| budget.rounds_of(budget.period_of(round))) else { return Ok(()) };
        if period.start == round {
            return Ok(());
        }
        let [asked, start, end] = [round, period.start, period.end].map(|round| self.calendar.format(round));
        Err(Error::new(
            format!("{asked} is inside a privacy period, and {what} only at the start of one"),
            format!("use {start} or {end}"),
        ))
    }
}
