//! The parties that have a vector for a label whose round has not opened.
//!
//! A round's first step spends its label and starts its time, so it opens only once enough parties for a total have
//! come. One that is early waits here, and has encrypted nothing. None of this is stored: parties poll, and so fill it again.

use std::collections::{BTreeMap, HashMap};

use veilsum_common::time::Instant;
use veilsum_psa::Group;

use super::MAX_OPEN_ROUNDS;
use crate::label_order::earliest;

/// How often in each wait the arrivals are looked through. A large group polls far more often than that.
const SWEEPS_PER_WAIT: u64 = 16;

/// A party that lacks a few rows is only ahead of the others. One that has sat out this many rounds is lost.
const MAX_MISSED_ROUNDS: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Prospect {
    /// The others may yet come.
    Early,
    /// The missing parties have been seen at another label.
    Doubtful,
    /// They did not come after that, and the party is to be told so.
    PassedOver,
}

#[derive(Debug)]
struct Arrival {
    label: String,
    last_poll: Instant,
    prospect: Prospect,
    missed_rounds: u32,
}

#[derive(Debug)]
pub(super) struct Lobby {
    wait: i64,
    quorum: usize,
    /// Each member's arrivals, the oldest first. No list is empty.
    arrivals: HashMap<u32, Vec<Arrival>>,
    /// The members at each label.
    counts: BTreeMap<String, usize>,
    last_sweep: Instant,
    /// When the next doubtful label is passed over.
    deadline: Option<Instant>,
}

impl Lobby {
    pub(super) fn new(group: &Group, wait: i64, now: Instant) -> Lobby {
        let quorum = group.min_total() as usize;
        Lobby { wait, quorum, arrivals: HashMap::new(), counts: BTreeMap::new(), last_sweep: now, deadline: None }
    }

    /// Notes a member's poll. Returns false, once, if its label has been passed over.
    pub(super) fn arrive(&mut self, member: u32, label: &str, now: Instant) -> bool {
        let arrivals = self.arrivals.entry(member).or_default();
        let gone = match arrivals.iter().position(|arrival| arrival.label == label) {
            Some(place) if arrivals[place].prospect == Prospect::PassedOver => Some(arrivals.remove(place)),
            Some(place) => {
                arrivals[place].last_poll = now;
                None
            }
            None => {
                arrivals.push(Arrival {
                    label: label.into(),
                    last_poll: now,
                    prospect: Prospect::Early,
                    missed_rounds: 0,
                });
                *self.counts.entry(label.into()).or_default() += 1;
                (arrivals.len() as u64 > MAX_OPEN_ROUNDS).then(|| arrivals.remove(0))
            }
        };
        if arrivals.is_empty() {
            self.arrivals.remove(&member);
        }
        let Some(gone) = gone else { return true };
        count_out(&mut self.counts, &gone.label);
        gone.label != label
    }

    pub(super) fn has_quorum(&self, label: &str) -> bool {
        self.counts.get(label).is_some_and(|&count| count >= self.quorum)
    }

    /// The labels that parties wait at, in the order of their text.
    pub(super) fn labels(&self) -> impl Iterator<Item = &String> {
        self.counts.keys()
    }

    pub(super) fn has(&self, member: u32, label: &str) -> bool {
        self.arrivals.get(&member).is_some_and(|arrivals| arrivals.iter().any(|arrival| arrival.label == label))
    }

    /// Lets go of those at a label whose round has opened.
    pub(super) fn release(&mut self, label: &str) {
        self.retain(|arrival| arrival.label != label);
    }

    /// Notes that a round has closed without those who wait.
    pub(super) fn miss_round(&mut self) {
        self.doubt_all();
        for arrival in self.arrivals.values_mut().flatten() {
            arrival.missed_rounds += 1;
            if arrival.missed_rounds >= MAX_MISSED_ROUNDS {
                arrival.prospect = Prospect::PassedOver;
            }
        }
    }

    fn doubt_all(&mut self) {
        for arrival in self.arrivals.values_mut().flatten().filter(|arrival| arrival.prospect == Prospect::Early) {
            arrival.prospect = Prospect::Doubtful;
        }
    }

    /// Forgets those who have stopped polling. While the aggregator `is_idle`, it also passes over one doubtful label
    /// in each wait, so that a row which the others lack does not hold its party back from all later ones.
    pub(super) fn sweep(&mut self, is_idle: bool, now: Instant) {
        if !is_idle {
            self.deadline = None;
        }
        let wait = self.wait.unsigned_abs();
        if now.abs_diff(self.last_sweep) < wait / SWEEPS_PER_WAIT {
            return;
        }
        self.last_sweep = now;
        self.retain(|arrival| now.abs_diff(arrival.last_poll) <= wait);
        if !is_idle || self.counts.values().any(|&count| count >= self.quorum) {
            return;
        }
        if self.arrivals.len() >= self.quorum {
            self.doubt_all();
        }
        let doubtful = self.arrivals.values().flatten().filter(|arrival| arrival.prospect == Prospect::Doubtful);
        // Parties only go forward. Where labels do not say which way that is, the one with fewest is the likeliest slip.
        let labels = doubtful.map(|arrival| arrival.label.as_str());
        let first = earliest(labels.clone()).or_else(|| labels.min_by_key(|&label| (self.counts.get(label), label)));
        let Some(first) = first.map(str::to_owned) else {
            self.deadline = None;
            return;
        };
        if now >= *self.deadline.get_or_insert(now.saturating_add(self.wait)) {
            self.deadline = None;
            for arrival in self.arrivals.values_mut().flatten() {
                if arrival.label == first && arrival.prospect == Prospect::Doubtful {
                    arrival.prospect = Prospect::PassedOver;
                }
            }
        }
    }

    fn retain(&mut self, stays: impl Fn(&Arrival) -> bool) {
        self.arrivals.retain(|_, arrivals| {
            for gone in arrivals.extract_if(.., |arrival| !stays(arrival)) {
                count_out(&mut self.counts, &gone.label);
            }
            !arrivals.is_empty()
        });
    }
}

fn count_out(counts: &mut BTreeMap<String, usize>, label: &str) {
    match counts.get_mut(label) {
        Some(count) if *count > 1 => *count -= 1,
        _ => drop(counts.remove(label)),
    }
}
