//! How much material each recent day has used, and so how long the rest will last.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use veilsum_common::text::{counted, thousands};
use veilsum_common::time::{DAY, Instant};
use veilsum_core::message;
use veilsum_oprf::Quorum;

use crate::Backend;

/// The days before today that count. A whole week evens out weekends, and a longer time would hide a rise.
const PAST_DAYS: i64 = 7;

/// A refill needs the dealer, who is offline, and every operator.
const SHORT_DAYS: u64 = 14;

/// How long one back end's material will last if its recent use goes on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Forecast {
    /// The back end's name.
    pub backend: String,
    /// The evaluations that are left in the quorums that are in use.
    pub left: u64,
    /// The mean evaluations in a day, rounded up.
    pub per_day: u64,
    /// The days that this mean is taken over.
    pub days_seen: u64,
    /// The whole days that the material is enough for.
    pub days_left: u64,
}

impl Forecast {
    /// Whether it is time to ask for a refill.
    pub fn is_short(&self) -> bool {
        self.days_left < SHORT_DAYS
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = match self.days_left {
            0 => "less than a day".into(),
            days => format!("about {}", counted(days, "day")),
        };
        write!(
            formatter,
            "the `{}` material will last {time}: {} left, at {} a day over {}",
            self.backend,
            counted(self.left, "evaluation"),
            thousands(self.per_day),
            counted(self.days_seen, "day")
        )
    }
}

/// A back end's protocol, and the quorum that was used. A client that takes any quorum names none.
type Source = ([u8; 32], Option<Quorum>);

/// The evaluations on each recent day, by UTC.
#[derive(Debug, Default)]
pub(crate) struct Usage(BTreeMap<(i64, Source), u64>);

message!(Usage = MaterialUse { 0 });

impl Usage {
    /// Adds evaluations, and drops the days that no longer count. Adding none still makes it a day of use.
    pub(crate) fn record(&mut self, backend: Backend, quorum: Option<Quorum>, count: u64, now: Instant) {
        let today = now.div_euclid(DAY);
        self.0.retain(|(day, _), _| day.abs_diff(today) <= PAST_DAYS.unsigned_abs());
        let used = self.0.entry((today, (backend.protocol().id(), quorum))).or_default();
        *used = used.saturating_add(count);
    }

    /// `stock` has what each quorum has left. There is no forecast without recent use.
    pub(crate) fn forecast(
        &self,
        backend: Backend,
        stock: impl Iterator<Item = (Quorum, u64)>,
        now: Instant,
    ) -> Option<Forecast> {
        let (today, totals) = (now.div_euclid(DAY), self.totals(backend, now));
        let first = *totals.keys().next()?;
        let until = |last: i64| {
            let used: u128 = totals.range(..=last).map(|(_, &count)| u128::from(count)).sum();
            (used, (last - first + 1) as u128)
        };
        // Today is not over, so it counts only if it raises the mean.
        let (with_today, before) = (until(today), until(today - 1));
        let (used, days) = if before.0 * with_today.1 > with_today.0 * before.1 { before } else { with_today };

        let is_used = |quorum| self.recent(backend, now).any(|(_, used, _)| used.is_none_or(|used| used == quorum));
        let left: u64 = stock.filter(|&(quorum, _)| is_used(quorum)).map(|(_, left)| left).sum();
        let days_left = (u128::from(left) * days).checked_div(used)?;
        Some(Forecast {
            backend: backend.to_string(),
            left,
            per_day: used.div_ceil(days) as u64,
            days_seen: days as u64,
            days_left: days_left as u64,
        })
    }

    /// Whether two recent days used the same amount, to within a tenth, as they do when the same ids come back.
    pub(crate) fn repeats(&self, backend: Backend, now: Instant) -> bool {
        let mut totals = Vec::from_iter(self.totals(backend, now).into_values().filter(|&total| total > 0));
        totals.sort_unstable();
        totals.windows(2).any(|pair| pair[1] - pair[0] <= pair[1] / 10)
    }

    fn totals(&self, backend: Backend, now: Instant) -> BTreeMap<i64, u64> {
        let mut totals = BTreeMap::new();
        for (day, _, count) in self.recent(backend, now) {
            let total: &mut u64 = totals.entry(day).or_default();
            *total = total.saturating_add(count);
        }
        totals
    }

    fn recent(&self, backend: Backend, now: Instant) -> impl Iterator<Item = (i64, Option<Quorum>, u64)> {
        let (today, wanted) = (now.div_euclid(DAY), backend.protocol().id());
        self.0.iter().filter_map(move |(&(day, (protocol, quorum)), &count)| {
            (protocol == wanted && (today - PAST_DAYS..=today).contains(&day)).then_some((day, quorum, count))
        })
    }
}
