//! Following the task's amendments. Inside the gateway, readings and attributes are in terms of the latest version, and
//! each round is encrypted under the version that it belongs to.

use rand_core::TryCryptoRng;
use veilsum_common::{Error, Reason, Transport};
use veilsum_core::Secret;
use veilsum_core::codec::Decode;
use veilsum_protocol::{Amendments, routes};
use veilsum_sfss::RoundSet;
use veilsum_store::{Change, Durability};
use veilsum_task::{Code, Round, Task, Version, show_stream};

use super::outbox::Intent;
use super::record::{Values, rounds_of, without};
use super::source_rows::Row;
use super::state::DeviceState;
use super::transaction::Transaction;
use super::{Fault, Gateway, Readings, Report, tables};
use crate::error;

const KEY: u64 = 2;

/// Readings that were encrypted before the gateway knew that their rounds belong to a later version.
pub(super) struct Stranded {
    pub(super) values: Values,
    pub(super) rows: Option<Vec<Vec<Row>>>,
    pub(super) revises: bool,
    /// Whether they were recorded since the gateway was opened.
    pub(super) is_new: bool,
}

/// What a gateway remembers of a stream's attributes and consent.
#[non_exhaustive]
pub struct Remembered {
    /// Codes for [`Readings::attributes`].
    pub codes: Vec<Code>,
    /// The version of the task that they were given for. An attribute that came later is NULL among them.
    pub version: Version,
}

veilsum_core::opaque_debug!(Remembered);

/// Something for each measure of `from`, as the same for each measure of `to`.
pub(super) fn by_version<T: Default>(from: &Task, to: &Task, mut items: Vec<T>) -> Vec<T> {
    if from.version() == to.version() {
        return items;
    }
    let mut take =
        |position: usize| Some(std::mem::take(items.get_mut(usize::from(from.measure_from(to, position)?))?));
    (0..to.measures().len()).map(|position| take(position).unwrap_or_default()).collect()
}

impl Gateway {
    /// The attributes and consent that `stream` has now, unless it is new, or was enrolled by a later state of this store.
    pub fn remembered(&self, stream: &str) -> Result<Option<Remembered>, Error> {
        let device = self.numbers.get(stream).map(|&number| self.load(number)).transpose()?;
        let current = device.as_ref().and_then(DeviceState::current).filter(|current| current.device.is_some());
        if current
            .is_some_and(|own| self.task().lacks_label_from(self.task.as_of(own.version), own.attributes.expose()))
        {
            return Err(Error::new(
                format!("stream {} has consented to a label that the task's `labels` lacks", show_stream(stream)),
                "have the operators add the label with `veilsum amend`, or give all its attributes and consent anew",
            ));
        }
        Ok(current.and_then(|term| {
            Some(Remembered {
                codes: self.task().codes_from(self.task.as_of(term.version), term.attributes.expose())?,
                version: term.version,
            })
        }))
    }

    /// Takes up the amendments that the store has seen, and that the caller's task may lack.
    pub(super) fn load_amendments(&mut self) -> Result<(), Error> {
        self.task = self.amended(&self.store.load(tables::SERVERS, KEY)?.unwrap_or_default())?;
        Ok(())
    }

    /// Makes sure that the gateway has the `version` of the task that the leader has.
    pub(super) fn follow_version(&mut self, leader: &dyn Transport, version: Version) -> Result<(), Error> {
        if version > self.task.version() {
            let amendments = Amendments::decode(&leader.call(routes::AMENDMENTS, &[])?)?;
            let task = self.amended(&amendments)?;
            if task.version() > self.task.version() {
                self.store.commit(&[Change::put(tables::SERVERS, KEY, &amendments)], Durability::Now)?;
                self.task = task;
            }
        }
        if version < self.task.version() {
            let cause = format!("the servers lack version {} of the task, as after a restore", self.task.version() + 1);
            let fix =
                "try again once the helper is up; if that fails, have both operators repeat their `veilsum amend`";
            return Err(Error::refused(Reason::Amended, cause).with_fix(fix));
        }
        Ok(())
    }

    fn amended(&self, amendments: &Amendments) -> Result<Task, Error> {
        amendments.apply_to(&self.task, &self.servers.each_ref().map(|server| server.signature.signer))
    }

    /// Calls `work` with the caller's readings in terms of the latest version.
    pub(super) fn in_latest_version<T>(
        &self,
        readings: &Readings<'_>,
        work: impl FnOnce(&Readings<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (given, latest) = (self.task(), &self.task);
        if given.version() == latest.version() {
            return work(readings);
        }
        let attributes =
            Secret::new(latest.codes_from(given, readings.attributes).ok_or_else(error::foreign_attributes)?);
        let values = by_version(given, latest, readings.values.to_vec());
        let rows = readings.rows.map(|rows| by_version(given, latest, rows.to_vec()));
        let spans = &by_version(given, latest, readings.spans.to_vec());
        work(&Readings { attributes: attributes.expose(), values: &values, rows: rows.as_deref(), spans, ..*readings })
    }

    /// Leaves out what an earlier `version` cannot hold: the values of later measures, and rows outside its ranges or
    /// categories.
    pub(super) fn fit_to_version(&self, version: Version, stream: &str, values: &mut Values, report: &mut Report) {
        if version == self.task.version() {
            return;
        }
        let (version, mut outside, mut unmeasured) = (self.task.as_of(version), Vec::new(), RoundSet::default());
        for (position, (measure, values)) in self.task.measures().iter().zip(values.iter_mut()).enumerate() {
            if measure.is_row_marker() || values.is_empty() {
                continue;
            }
            if version.measure_named(&measure.name).is_none() {
                unmeasured = unmeasured.with(&rounds_of(&[std::mem::take(values)]));
                continue;
            }
            let own = version.measure_from(&self.task, position).map(|own| &version.measures()[usize::from(own)]);
            for (round, value) in values {
                match own.and_then(|own| own.bound((*value).into())) {
                    Some(bounded) => *value = bounded,
                    None => outside.push(*round..*round + 1),
                }
            }
        }
        let outside: RoundSet = outside.into_iter().collect();
        report.note_any(Fault::OutsideVersion, stream, &outside);
        report.unmeasured += unmeasured.without(&outside).count();
        *values = without(std::mem::take(values), &outside);
    }

    /// Takes out of the outbox and the history what no server will take, as its rounds belong to a later version.
    pub(super) fn take_stranded(
        &self,
        device: &DeviceState,
        transaction: &mut Transaction,
    ) -> Result<Vec<Stranded>, Error> {
        let mut stranded = Vec::new();
        for term in device.terms.iter().filter(|term| term.version < self.task.version()) {
            let beyond = term.spent().within(&(self.task.rounds_of(term.version).end..Round::MAX));
            for (key, mut entry) in self.entries(tables::OUTBOX, device.keys_for(&beyond), transaction.own_changes())? {
                let upload = entry.payload.upload().filter(|upload| upload.enrolment == term.id);
                let Some(upload) = upload.map(|upload| upload.within(&beyond)).filter(|upload| !upload.runs.is_empty())
                else {
                    continue;
                };
                let mut recorded =
                    self.entries(tables::HISTORY, Some(key..key + 1), transaction.own_changes())?.remove(&key);
                let sent =
                    self.open_upload(term, upload, recorded.as_ref().and_then(|recorded| recorded.rows.as_ref()))?;
                let (values, rows) = self.recollect(&sent, &beyond).into_parts();
                let (first, is_new) = (transaction.changes.len(), self.never_sent.contains(&key));
                stranded.push(Stranded { values, rows, revises: entry.intent != Intent::Add, is_new });
                entry.cut(&beyond);
                transaction.changes.push(entry.in_outbox(key));
                transaction.restate(first, is_new);
                if let Some(recorded) = &mut recorded {
                    recorded.cut(&beyond);
                    transaction.changes.push(recorded.in_history(key));
                }
            }
        }
        Ok(stranded)
    }

    /// Records again what is stranded in these devices' outboxes, with the attributes that they have.
    pub(super) fn move_stranded<R: TryCryptoRng + ?Sized>(
        &mut self,
        numbers: &[u32],
        rng: &mut R,
        report: &mut Report,
    ) -> Result<(), Error> {
        let (mut transaction, none) = (Transaction::new(report), vec![Vec::new(); self.task.measures().len()]);
        for &number in numbers.iter().filter(|_| self.task.version() > 0) {
            let mut device = self.load(number)?;
            let Some(attributes) = self.current_attributes(&device) else { continue };
            let (stream, highest) = (device.stream.clone(), device.current().map(|current| current.version));
            transaction.begin_device();
            self.record_one(
                &mut device,
                &Readings::new(&stream, attributes.expose(), &none),
                Round::MAX,
                rng,
                &mut transaction,
            )?;
            if !transaction.own_changes().is_empty() {
                let attributes_of =
                    |version: Option<Version>| version.map(|version| self.task.as_of(version).attributes().len());
                let lacks_attribute =
                    attributes_of(highest) < attributes_of(device.current().map(|current| current.version));
                transaction.report.unattributed += u64::from(lacks_attribute);
                transaction.changes.push(device.put());
            }
        }
        self.finish(transaction, report)
    }

    /// A device's attributes in terms of the latest version, if they are known.
    pub(super) fn current_attributes(&self, device: &DeviceState) -> Option<Secret<Vec<Code>>> {
        let current = device.current().filter(|current| current.device.is_some())?;
        self.task.codes_from(self.task.as_of(current.version), current.attributes.expose()).map(Secret::new)
    }
}
