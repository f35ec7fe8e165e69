//! What the gateway's user does, and the rows that must count once all of it is sent and admitted.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::seq::IndexedRandom;
use veilsum_core::Role;
use veilsum_device::gateway::{Fault, Readings, Report};

use crate::simulation::history::History;
use crate::simulation::model::{Model, Row};
use crate::simulation::tasks::{Attributes, UNIT, Values, measures};

#[derive(Clone, Default)]
pub(crate) struct Stream {
    pub(crate) id: String,
    /// Its attributes from each round on, and none while it has withdrawn.
    timeline: Vec<(i64, Option<Attributes>)>,
    /// All that it has ever had, the present ones last.
    pub(crate) attributes: Vec<Attributes>,
    /// Each round's values. There are several if a restored gateway could not tell at once which would stand.
    rows: BTreeMap<i64, Vec<Values>>,
    pub(crate) is_revoked: bool,
    is_erased: bool,
}

impl Stream {
    pub(crate) fn new(id: String) -> Stream {
        Stream { id, ..Stream::default() }
    }

    fn at(&self, round: i64) -> Option<Attributes> {
        self.timeline.iter().rfind(|(from, _)| *from <= round).and_then(|&(_, attributes)| attributes)
    }

    fn is_enrolled(&self) -> bool {
        !self.timeline.is_empty() && !self.is_revoked
    }

    fn change_from(&mut self, from: i64, attributes: Option<Attributes>) {
        self.timeline.retain(|(since, _)| *since < from);
        self.timeline.push((from, attributes));
        self.attributes.extend(attributes);
    }
}

impl History {
    /// Records some rounds, late or not, among them repeats with the same values or others.
    pub(crate) fn record(&mut self, number: usize) {
        let (mut stream, last) = (self.streams[number].clone(), self.round() - self.rng.random_range(0..12));
        let (task, revises) = (self.gateway.get_mut().task().clone(), self.rng.random_bool(0.4));
        if stream.is_revoked || (stream.is_erased && !self.gateway.get_mut().is_erased(&stream.id)) {
            return;
        }
        if stream.attributes.is_empty() {
            stream.change_from(i64::MIN, Some(Attributes { kind: self.rng.random_range(0..3), zone: None }));
        }
        let (mut changed, mut given) = (0, Vec::new());
        for round in last - self.rng.random_range(0..8)..=last {
            let a = self.rng.random_range(-100..=100) * UNIT;
            let [aa, b] = [(); 2].map(|()| self.rng.random_bool(0.5).then(|| self.rng.random_range(0..=9)));
            let mut values = [Some(a), aa.filter(|_| task.version_of(round) > 0), b];
            if self.rng.random_bool(0.2) {
                continue;
            }
            let is_covered = stream.at(round).is_some();
            match stream.rows.get_mut(&round) {
                None if is_covered => _ = stream.rows.insert(round, vec![values]),
                None => {}
                Some(earlier) if earlier[0][0] == Some(a) || self.rng.random_bool(0.6) => values = earlier[0],
                Some(earlier) => {
                    changed += u64::from(!revises);
                    if self.has_restored_gateway {
                        earlier.push(values);
                    } else if revises {
                        earlier[0] = std::array::from_fn(|measure| values[measure].or(earlier[0][measure]));
                    }
                }
            }
            given.push((round, values));
        }
        let series = |measure: usize| {
            Vec::from_iter(given.iter().filter_map(|(round, values)| Some((*round, values[measure]?))))
        };
        let (codes, values) =
            (stream.attributes.last().unwrap().codes(&task), Vec::from_iter(measures(&task).map(series)));
        let (readings, mut report) = (Readings::new(&stream.id, &codes, &values).revising(revises), Report::default());
        if self.gateway.get_mut().record(&[readings], last + 1, &mut self.rng, &mut report).is_ok() {
            // A round whose receipt was lost, and that has been archived since, is skipped.
            let found = report.rows(Fault::Changed);
            let is_right = report.refused() == found && (found..=found + report.skipped).contains(&changed);
            assert!(is_right || self.has_restored_gateway || self.setting.has_retention, "{changed} {report:?}");
            assert_eq!(report.erased, if stream.is_erased { given.len() as u64 } else { 0 });
            self.count_if(report.revised > 0, "revised");
            self.streams[number] = stream;
        }
    }

    /// Changes a stream's attributes from a past or future round, and brings it back if it has left.
    pub(crate) fn re_enrol(&mut self, number: usize) {
        let (stream, from) = (self.streams[number].clone(), self.round() + 1 - self.rng.random_range(0..12));
        let rejoins = stream.is_erased && self.gateway.get_mut().is_erased(&stream.id);
        let task = self.gateway.get_mut().task().clone();
        let attributes = *Attributes::all(&task).choose(&mut self.rng).unwrap();
        if !(stream.is_enrolled() || rejoins) || stream.attributes.last().unwrap().kind == attributes.kind {
            return;
        }
        if attributes.kind == 3 && task.version_of(from) == 0 {
            return;
        }
        let (codes, values, mut report) =
            (attributes.codes(&task), vec![vec![]; task.measures().len()], Report::default());
        let readings = [Readings::new(&stream.id, &codes, &values).or_re_enrol_from(Some(from)).rejoining(true)];
        if rejoins && self.rng.random_bool(0.7) {
            self.audit();
        }
        if self.has_restored_gateway {
            // Otherwise it may find out only later that the change has to be taken back.
            self.settle();
            self.calmly(|history| history.gateway.borrow_mut().recall_readings(history, &readings).unwrap());
        } else {
            drop(self.flush().and_then(|_| self.gateway.borrow_mut().recall_readings(self, &readings)));
        }
        let first_future = self.round() + 1;
        if self.gateway.get_mut().record(&readings, first_future, &mut self.rng, &mut report).is_ok() {
            // A fault with no rows is not counted.
            if report.problems(task.calendar()).is_empty() {
                self.streams[number].change_from(from, Some(attributes));
                self.streams[number].is_erased = false;
                self.count(if rejoins { "rejoined after erasure" } else { "re-enrolled" });
                self.count_if(report.re_enrolled > 0, "back-dated");
            }
        }
    }

    pub(crate) fn leave(&mut self, number: usize) {
        let (id, from) = (self.streams[number].id.clone(), self.round() - self.rng.random_range(0..8));
        if !self.streams[number].is_enrolled() {
            return;
        }
        if self.rng.random_bool(0.8) {
            if self.gateway.get_mut().withdraw(&id, from).is_err() {
                return;
            }
        } else {
            // The servers take nothing more of it, so what waits is sent first.
            self.settle();
            self.servers.operate(Role::Leader, |operator| operator.revoked_streams.push((id, Some(from))));
            self.calmly(|history| history.servers.keep_house());
            self.streams[number].is_revoked = true;
        }
        let stream = &mut self.streams[number];
        let from =
            stream.timeline.last().filter(|(_, attributes)| attributes.is_none()).map_or(from, |last| from.min(last.0));
        stream.change_from(from, None);
        stream.rows.split_off(&from);
        self.count("left");
    }

    pub(crate) fn erase(&mut self, number: usize) {
        if !self.streams[number].is_enrolled() {
            return;
        }
        let (id, rng) = (&self.streams[number].id, &mut self.servers.rng());
        if self.gateway.borrow_mut().erase(self, id, rng, &mut Report::default()).is_err() {
            return;
        }
        let stream = &mut self.streams[number];
        (stream.is_erased, stream.timeline, stream.rows) = (true, Vec::new(), BTreeMap::new());
        self.has_erased = true;
        self.count("erased");
    }

    pub(crate) fn erased_ids(&self) -> impl Iterator<Item = &String> {
        self.streams.iter().filter(|stream| stream.is_erased).map(|stream| &stream.id)
    }

    /// Has everything sent and admitted, and checks that the rows that count are the user's.
    pub(crate) fn audit(&mut self) {
        self.settle();
        self.calmly(|history| history.servers.admit());
        // A stream that rejoins has waited for that.
        self.settle();
        self.calmly(|history| history.servers.admit());
        let model = Model::after(&self.servers.log.lock().unwrap(), self.wiretap.get_mut(), !self.setting.is_dp);
        let first_kept = self.servers.task.first_kept(self.servers.clock(Role::Leader)).unwrap_or(i64::MIN);
        let counted = model.rows(&(first_kept..i64::MAX));
        let is_told = |row: &&Row| {
            self.streams.iter().any(|stream| stream.id == row.stream && stream.rows.contains_key(&row.round))
        };
        assert_eq!(counted.iter().find(|row| !is_told(row)), None);
        let mut told = 0;
        for stream in &self.streams {
            for (round, versions) in stream.rows.range(first_kept..) {
                let row = counted.iter().find(|row| (&row.stream, &row.round) == (&stream.id, round));
                let row = row.unwrap_or_else(|| panic!("round {round} of {} was lost", stream.id));
                let is_told = |measure: usize| versions.iter().any(|values| values[measure] == row.values[measure]);
                assert!((0..3).all(is_told), "{row:?} for {versions:?}");
                assert_eq!(row.attributes.kind, stream.at(*round).unwrap().kind, "{row:?}");
                told += 1;
            }
        }
        assert_eq!(counted.len(), told, "{counted:?}");
    }
}
