//! What an amendment may change. A new version can express all that the old one could, and promises no less.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use veilsum_common::Error;
use veilsum_common::text::{printable, quote};

use crate::consent::Kind;
use crate::digest::digest;
use crate::{Attribute, Consent, Devices, Dimension, Domain, Measure, Privacy, Round, Task, Version, outside_calendar};

/// A query is planned for each version in its window, and every party keeps the text of all.
const MAX_VERSIONS: Version = 256;

/// The longest file of an amendment.
const MAX_BYTES: usize = 1 << 20;

impl Task {
    /// The next version, which has the task file `text` and takes over from the round `start`.
    pub fn amended(&self, text: &str, start: Round) -> Result<Task, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::new("the new task is past the limit of 1 MiB", "list fewer categories"));
        }
        let mut next = crate::file::parse(text, true)?;
        next.devices = next.stated_devices.unwrap_or(self.devices);
        next.check_deployable()?;
        self.check_successor(&next)?;
        if self.versions().any(|version| version.digest == next.digest) {
            return Err(cannot("go back to an earlier version", "change something else too, such as a range"));
        }
        // Trusting the devices is a way out only while they are trusted.
        if self.devices == Devices::Verified { next.scheme().map(drop) } else { next.checks().map(drop) }?;
        self.check_start(start)?;
        let earlier = self.earlier.iter().cloned().chain([Arc::new(self.clone())]).collect();
        Ok(self.linked(next, earlier, start))
    }

    /// This version as another file spells it, which may differ in `[service]` and in how files are read. There is none if
    /// `other` means something else.
    pub fn respelled(&self, other: Task) -> Option<Task> {
        let other = if self.version() > 0 { crate::file::parse(other.text(), true).ok()? } else { other };
        let other = other.deployed_with(self.devices).ok().filter(|other| other.digest == self.digest)?;
        Some(self.linked(other, self.earlier.clone(), self.start))
    }

    /// Whether two task files differ only in their comments and layout.
    pub fn is_spelled_like(&self, other: &Task) -> bool {
        self.digest == other.digest && self.text.parse::<toml::Table>().ok() == other.text.parse().ok()
    }

    fn linked(&self, mut task: Task, earlier: Vec<Arc<Task>>, start: Round) -> Task {
        // A label keeps its hash, so that a gateway can carry a policy over without the labels' names.
        task.salt_labels(self.deployment());
        Task { earlier, start, ..task }
    }

    fn check_start(&self, start: Round) -> Result<(), Error> {
        if !self.calendar.span().contains(&start) {
            return Err(outside_calendar(start));
        }
        if self.version() + 1 == MAX_VERSIONS {
            return Err(Error::new(format!("the task has had {MAX_VERSIONS} versions"), "make a new deployment"));
        }
        if start <= self.start {
            let cause = format!("the present version starts at {}", self.calendar.format(self.start));
            return Err(Error::new(cause, "give a later --from"));
        }
        self.check_period_edge(start, "a task can be amended")
    }

    fn check_successor(&self, next: &Task) -> Result<(), Error> {
        if (self.devices, next.devices) == (Devices::Verified, Devices::Trusted) {
            return Err(cannot("turn verification off", "remove `devices`, or make a new deployment"));
        }
        let stated = self.stated_devices.filter(|_| self.version() > 0);
        let is_same = self.devices == next.devices && digest(next, None, stated) == self.digest;
        if is_same || self.digest == next.digest {
            let verify = match (self.devices, self.version()) {
                (Devices::Trusted, _) => "; to verify devices, add devices = \"verified\"",
                (Devices::Verified, 0) => "",
                (Devices::Verified, _) => "; the time at which a version starts cannot be moved",
            };
            return Err(Error::new(
                "the new task means the same as the latest version",
                format!("to change [service], or how files are read, edit task.toml in the party's folder{verify}"),
            ));
        }
        let fixed = [
            ("`name`", self.name == next.name),
            ("`step`", self.calendar.to_string() == next.calendar.to_string()),
            ("`timezone`", self.calendar.zone().name() == next.calendar.zone().name()),
            ("the number of columns in `stream`", self.columns.id_parts() == next.columns.id_parts()),
        ];
        if let Some((what, _)) = fixed.into_iter().find(|&(_, is_kept)| !is_kept) {
            return Err(cannot(format_args!("change {what}"), "keep it as it is, or make a new deployment"));
        }
        for attribute in &self.attributes {
            let place = format!("[attributes.{}]", printable(&attribute.name));
            let successor = next.attribute_named(&attribute.name).map(|position| &next.attributes[position]);
            check_attribute(attribute, successor).map_err(|error| error.at(place))?;
        }
        check_dimensions(&self.dimensions, &next.dimensions)?;
        for (_, measure) in self.declared_measures() {
            let place = format!("[measures.{}]", printable(&measure.name));
            let successor = next.measure_named(&measure.name).map(|position| &next.measures[usize::from(position)]);
            check_measure(measure, successor).map_err(|error| error.at(place))?;
        }
        check_consent(self.consent(), next.consent()).map_err(|error| error.at("[consent]"))?;
        check_privacy(self.privacy(), next.privacy()).map_err(|error| error.at("[privacy]"))
    }
}

fn cannot(what: impl std::fmt::Display, fix: &str) -> Error {
    Error::new(format!("an amendment cannot {what}"), fix)
}

fn check_range(old: &RangeInclusive<i64>, new: &RangeInclusive<i64>) -> Result<(), Error> {
    if new.contains(old.start()) && new.contains(old.end()) {
        return Ok(());
    }
    Err(cannot("narrow a range", "keep or widen `range`, as earlier rounds may have any value in it"))
}

fn check_attribute(old: &Attribute, new: Option<&Attribute>) -> Result<(), Error> {
    let new = new.ok_or_else(|| cannot("remove or rename an attribute", "keep it; its cells may be left empty"))?;
    match (&old.domain, &new.domain) {
        _ if old.is_boolean() != new.is_boolean() => {
            Err(cannot("turn an attribute into a Boolean, or back", "add one under another name"))
        }
        (Domain::Integers(old), Domain::Integers(new)) => check_range(old, new),
        (Domain::Categories(old), Domain::Categories(new)) => check_categories(old, new),
        _ => Err(cannot("turn categories into numbers, or back", "add an attribute under another name")),
    }
}

fn check_categories(old: &[String], new: &[String]) -> Result<(), Error> {
    let kept: HashSet<&String> = new.iter().collect();
    old.iter().find(|value| !kept.contains(value)).map_or(Ok(()), |value| {
        Err(cannot(format_args!("remove or respell the category {}", quote(value)), "keep it in `values`"))
    })
}

fn check_dimensions(old: &[Dimension], new: &[Dimension]) -> Result<(), Error> {
    if !old.iter().map(|own| &own.name).eq(new.iter().map(|own| &own.name)) {
        return Err(cannot("add, remove or rename a dimension", "only add to its `values`, or make a new deployment"));
    }
    old.iter().zip(new).try_for_each(|(old, new)| {
        check_categories(&old.values, &new.values)
            .map_err(|error| error.at(format_args!("[dimensions.{}]", printable(&old.name))))
    })
}

fn check_measure(old: &Measure, new: Option<&Measure>) -> Result<(), Error> {
    let new = new.ok_or_else(|| cannot("remove or rename a measure", "keep it; its cells may be left empty"))?;
    if (old.decimals, old.has_squares, &old.edges) != (new.decimals, new.has_squares, &new.edges) {
        let fix = "add a measure under another name, with the same `column`";
        return Err(cannot("change a measure's `decimals`, `variance` or `buckets`", fix));
    }
    check_range(&old.range, &new.range)
}

fn check_consent(old: Option<&Consent>, new: Option<&Consent>) -> Result<(), Error> {
    let is_allowed = match (old.map(|consent| &consent.kind), new.map(|consent| &consent.kind)) {
        (None, None) => true,
        (Some(Kind::Labels { most, max_weight }), Some(Kind::Labels { most: new_most, max_weight: new_weight })) => {
            most <= new_most && max_weight.is_some() == new_weight.is_some() && max_weight <= new_weight
        }
        (Some(Kind::Below(old)), Some(Kind::Below(new))) | (Some(Kind::Between(old)), Some(Kind::Between(new))) => {
            old == new
        }
        _ => false,
    };
    let Some((old, new)) = old.zip(new).filter(|_| is_allowed) else {
        let fix = "only raise `max` or `max_weight`, or add to `labels`";
        return if is_allowed { Ok(()) } else { Err(cannot("change what streams have consented to", fix)) };
    };
    old.labels
        .iter()
        .find(|label| new.labels.binary_search(label).is_err())
        .map_or(Ok(()), |label| Err(cannot(format_args!("remove the label {}", quote(label)), "keep it in `labels`")))
}

fn check_privacy(old: Option<&Privacy>, new: Option<&Privacy>) -> Result<(), Error> {
    let is_allowed = match (old, new) {
        (Some(Privacy::MinStreams(old)), Some(Privacy::MinStreams(new))) => new >= old,
        (Some(Privacy::Differential(old)), Some(Privacy::Differential(new))) => {
            new.epsilon() <= old.epsilon()
                && old.lifetime().is_none_or(|old| new.lifetime().is_some_and(|new| new <= old))
                && new.periods.to_string() == old.periods.to_string()
                && new.accounting().delta == old.accounting().delta
        }
        _ => false,
    };
    let fix = "only lower `epsilon`, add or lower `lifetime`, or raise `min_streams`";
    if is_allowed { Ok(()) } else { Err(cannot("weaken or replace the protection that streams were promised", fix)) }
}
