//! The task of a history, its amendments, and what a row is in any version.

use std::cmp::Ordering;

use veilsum_task::{Code, Task, Version};

pub(crate) const MEASURES: [&str; 3] = ["a", "aa", "b"];

/// Every value of `a` is a multiple of this, which is far above the noise of dp mode. So an answer shows both.
pub(crate) const UNIT: i64 = 1_000_000;
pub(crate) const EPSILON: &str = "1000000";

pub(crate) const LAST_VERSION: Version = 2;

/// A value for each of [`MEASURES`].
pub(crate) type Values = [Option<i64>; 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Attributes {
    pub(crate) kind: u64,
    pub(crate) zone: Option<u64>,
}

#[derive(Clone, Copy)]
pub(crate) struct Setting {
    pub(crate) is_dp: bool,
    pub(crate) has_retention: bool,
    /// The first version whose devices are verified, which may be none.
    pub(crate) verified_from: Version,
    /// Whether the zone has so many values that queries check its last lane.
    pub(crate) has_wide_zone: bool,
}

impl Setting {
    /// The first amendment adds a kind, and a measure between the others. The second adds an attribute, and widens a range.
    pub(crate) fn task_file(self, version: Version) -> String {
        let (kinds, b) = (if version > 0 { 3 } else { 2 }, if version > 1 { 20 } else { 9 });
        let zone = format!("attributes.zone.range = [0, {}]\n", if self.has_wide_zone { 1000 } else { 1 });
        let parts = [
            "name = 't'\nstep = '1h'\ncolumns = { stream = 'id', time = 'at' }\n",
            match (version, version.cmp(&self.verified_from)) {
                (0, Ordering::Less) => "devices = 'trusted'\n",
                (1.., Ordering::Equal) => "devices = 'verified'\n",
                _ => "",
            },
            &format!("attributes.kind.range = [0, {kinds}]\n"),
            if version > 1 { &zone } else { "" },
            &format!("measures.a.range = [{}, {}]\n", -100 * UNIT, 100 * UNIT),
            if version > 0 { "measures.aa.range = [0, 9]\n" } else { "" },
            &format!("measures.b.range = [0, {b}]\n"),
            match self.is_dp {
                true => "privacy = { mode = 'dp', epsilon = 1000000000, period = '1h' }\n",
                false => "privacy = { mode = 'exact', min_streams = 1 }\n",
            },
            "[service]\ngrace = '2h'\nerase_within = '1d'\n",
            if self.has_retention { "retention = '8h'" } else { "" },
        ];
        parts.concat()
    }
}

impl Attributes {
    pub(crate) fn all(task: &Task) -> Vec<Attributes> {
        let zones = &[None, Some(0), Some(1)][..if task.version() > 1 { 3 } else { 1 }];
        let kinds = 0..task.attributes()[0].null_code();
        kinds.flat_map(|kind| zones.iter().map(move |&zone| Attributes { kind, zone })).collect()
    }

    pub(crate) fn codes(self, task: &Task) -> Vec<Code> {
        let zone = task.attributes().get(1).map(|zone| self.zone.unwrap_or(zone.null_code()));
        [self.kind].into_iter().chain(zone).collect()
    }
}

/// The position among [`MEASURES`] of each of the task's measures.
pub(crate) fn measures(task: &Task) -> impl Iterator<Item = usize> {
    task.measures().iter().map(|measure| MEASURES.iter().position(|name| *name == measure.name).unwrap())
}
