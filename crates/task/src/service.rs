//! The `[service]` section: when rounds may be queried, and for how long they are kept.

use serde::Deserialize;

use crate::calendar::unit_length;
use crate::text::quote;
use crate::time::{DAY, Instant};
use crate::{Problem, Round, Task};

const LONGEST_DAYS: i64 = 36_600;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Section {
    grace: Option<String>,
    retention: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Service {
    grace: Option<i64>,
    retention: Option<i64>,
}

impl Service {
    pub(crate) fn new(section: Section) -> Result<Service, Problem> {
        let read = |key: &str, text: Option<String>| {
            text.map(|text| duration(&text).map_err(|problem| problem.at(key))).transpose()
        };
        let (grace, retention) = (read("grace", section.grace)?, read("retention", section.retention)?);
        if retention.is_some_and(|retention| retention <= grace.unwrap_or(0)) {
            return Err(Problem::new(
                "rounds would be purged before they could be queried",
                "make `retention` longer than `grace`",
            ));
        }
        Ok(Service { grace, retention })
    }
}

/// Reads a length of time such as `90s` or `2d`, in microseconds.
pub fn duration(text: &str) -> Result<i64, Problem> {
    let (count, unit) = text.split_at(text.find(|character: char| !character.is_ascii_digit()).unwrap_or(0));
    let length = count.parse::<i64>().ok().zip(unit_length(unit)).and_then(|(count, unit)| count.checked_mul(unit));
    length.filter(|&length| length <= LONGEST_DAYS * DAY).ok_or_else(|| {
        let fix = "write a whole number and s, m, h, d or w, such as \"2d\", of a century at most";
        Problem::new(format!("{} is not a length of time", quote(text)), fix)
    })
}

impl Task {
    /// The first round that is still within grace at `now`. Only earlier ones may be queried.
    pub fn first_in_grace(&self, now: Instant) -> Round {
        let calendar = self.calendar();
        self.service
            .grace
            .map_or_else(|| calendar.round_of(now) - 1, |grace| calendar.round_of(now.saturating_sub(grace)))
    }

    /// The first round that retention still keeps at `now`, if the task has any. It moves on in
    /// steps of up to a day, since each purge rewrites part of a database.
    pub fn first_kept(&self, now: Instant) -> Option<Round> {
        let retention = self.service.retention?;
        let cutoff = now.saturating_sub(retention);
        Some(self.calendar().round_of(cutoff - cutoff.rem_euclid(DAY.min(retention / 2))))
    }
}
