//! A zone's rules in a form that two parties can compare.
//!
//! The task's digest covers only the zone's name, since governments change the rules and a task must outlive that.
//! Each build has its own copy of them, so parties compare the offsets wherever they matter.

use std::ops::Range;

use veilsum_common::time::{self, Instant, ORIGIN, Zone};
use veilsum_core::codec::{Writer, require};
use veilsum_core::fields;
use veilsum_core::prf::hash;

use crate::{Calendar, Round};

/// Equal for two sets of rules if they agree over the same stretch of time.
pub type ZoneDigest = [u8; 16];

/// A zone's offset from UTC at every time that may hold a reading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offsets {
    /// When each offset starts, rising from [`time::EARLIEST`], and its microseconds.
    changes: Vec<(Instant, i64)>,
}

fields!(Offsets { changes } if |Offsets { changes }| {
    require(!changes.is_empty() && changes.is_sorted_by(|one, next| one.0 < next.0), "list of offsets")
});

impl Offsets {
    /// This build's offsets for `zone`.
    pub fn of(zone: &Zone) -> Offsets {
        let end = time::month_start((time::YEARS.end() + 2 - 2000) * 12);
        let starts = std::iter::successors(Some(time::EARLIEST), |&start| zone.next_change(start));
        let mut changes: Vec<(Instant, i64)> =
            starts.take_while(|&start| start < end).map(|start| (start, zone.wall(start) - start)).collect();
        // The database also lists changes of a zone's abbreviation.
        changes.dedup_by_key(|(_, offset)| *offset);
        Offsets { changes }
    }

    /// A digest of the offsets from the start of `times` to its end, and at the origin from which rounds are counted.
    pub fn digest(&self, times: &Range<Instant>) -> ZoneDigest {
        let in_force = |time: Instant| self.changes.partition_point(|&(start, _)| start <= time).max(1) - 1;
        let offsets = Writer::collect(|writer| {
            writer.put(&self.changes[in_force(ORIGIN)].1);
            for &(start, offset) in &self.changes[in_force(times.start)..=in_force(times.end.max(times.start))] {
                writer.put(&(start.max(times.start), offset));
            }
        });
        let digest = hash("veilsum/v2/offsets", &[&offsets]);
        std::array::from_fn(|byte| digest[byte])
    }

    /// A digest of all the offsets.
    pub fn whole_digest(&self) -> ZoneDigest {
        self.digest(&(time::EARLIEST..time::LATEST))
    }
}

impl Calendar {
    /// The time that `rounds` take up.
    pub fn times(&self, rounds: &Range<Round>) -> Range<Instant> {
        self.start(rounds.start)..self.start(rounds.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(one: &str, other: &str, start: &str, end: &str) -> bool {
        let times = [start, end].map(|text| Zone::utc().parse(text).unwrap().1);
        let [one, other] = [one, other].map(|name| Offsets::of(&Zone::named(name).unwrap()));
        one.digest(&(times[0]..times[1])) == other.digest(&(times[0]..times[1]))
    }

    /// Mexico City kept Chicago's standard time, and gave up summer time after 2022.
    #[test]
    fn rules_differ_only_over_the_times_at_which_their_offsets_do() {
        let agree = |start, end| agree("America/Chicago", "America/Mexico_City", start, end);
        assert!(agree("2023-01-01", "2023-03-01") && agree("2023-12-01", "2024-02-01"));
        assert!(!agree("2023-07-01", "2023-07-02") && !agree("2023-01-01", "2024-01-01"));
    }

    #[test]
    fn another_origin_is_another_count_of_rounds() {
        assert!(agree("Europe/London", "Europe/Lisbon", "2001-01-01", "2030-01-01"));
        assert!(!agree("Europe/Istanbul", "Asia/Riyadh", "2024-01-01", "2024-02-01"));
    }
}
