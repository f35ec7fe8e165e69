//! The rate limit: a bucket for each client, which holds a day's evaluations and fills evenly in a day.

use veilsum_common::Error;
use veilsum_common::time::Instant;
use veilsum_core::message;
use veilsum_party::PublicKey;
use veilsum_store::{ALL, Change, Store};

use crate::tables;

const DAY_MICROS: u128 = 86_400_000_000;

/// What a client had used, and not yet got back, at some time.
#[derive(Debug)]
pub(super) struct Allowance {
    place: u64,
    per_day: u64,
    used: u64,
    at: Instant,
}

struct Usage {
    used: u64,
    at: Instant,
}

message!(Usage = AllowanceUse { used, at });

impl Allowance {
    pub(super) fn load(store: &dyn Store, client: &PublicKey, per_day: u64, now: Instant) -> Result<Allowance, Error> {
        // Two clients that shared a place would share one bucket, which is safe.
        let place = u64::from_le_bytes(std::array::from_fn(|byte| client[byte])) % ALL.end;
        let Usage { used, at } = store.load(tables::ALLOWANCES, place)?.unwrap_or(Usage { used: 0, at: now });
        let mut allowance = Allowance { place, per_day, used, at };
        allowance.refill(now);
        Ok(allowance)
    }

    /// Time counts only once it has earned a whole evaluation, and a clock that is set back earns none.
    fn refill(&mut self, now: Instant) {
        let elapsed = u128::try_from(now.saturating_sub(self.at)).unwrap_or(0);
        let earned = elapsed * u128::from(self.per_day) / DAY_MICROS;
        if earned >= self.used.into() {
            (self.used, self.at) = (0, self.at.max(now));
        } else if earned > 0 {
            self.used -= earned as u64;
            self.at += (earned * DAY_MICROS).div_ceil(self.per_day.into()) as i64;
        }
    }

    pub(super) fn left(&self) -> u64 {
        self.per_day.saturating_sub(self.used)
    }

    /// The record of `count` more, unless that is more than is left.
    pub(super) fn charge(self, count: u64) -> Option<Change> {
        (count <= self.left())
            .then(|| Change::put(tables::ALLOWANCES, self.place, &Usage { used: self.used + count, at: self.at }))
    }
}
