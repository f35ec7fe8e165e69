//! The `[service]` section: when rounds may be queried, how long they are kept, and how soon an erasure completes.

use serde::Deserialize;
use veilsum_common::Error;
use veilsum_common::time::{DAY, Instant, duration};

use crate::{Round, Task};

/// Within the month that the GDPR gives for a request.
const ERASE_WITHIN: i64 = 28 * DAY;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Section {
    grace: Option<String>,
    retention: Option<String>,
    erase_within: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Service {
    grace: Option<i64>,
    retention: Option<i64>,
    erase_within: i64,
}

impl Service {
    pub(crate) fn new(section: Section) -> Result<Service, Error> {
        let read = |key: &str, text: Option<String>| {
            text.map(|text| duration(&text).map_err(|problem| problem.at(key))).transpose()
        };
        let (grace, retention) = (read("grace", section.grace)?, read("retention", section.retention)?);
        if retention.is_some_and(|retention| retention <= grace.unwrap_or(0)) {
            return Err(Error::new(
                "rounds would be purged before they could be queried",
                "make `retention` longer than `grace`",
            ));
        }
        Ok(Service {
            grace,
            retention,
            erase_within: read("erase_within", section.erase_within)?.unwrap_or(ERASE_WITHIN),
        })
    }
}

impl Task {
    /// How long after its request an erasure completes at the latest, in microseconds.
    pub fn erase_within(&self) -> i64 {
        self.service.erase_within
    }

    pub(crate) fn grace(&self) -> Option<i64> {
        self.service.grace
    }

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
