//! One enrolment of a stream, in terms of a task file.
//!
//! A [`Device`] lives in memory only, and cannot be cloned. A [gateway](crate::gateway) keeps them on a disk.

use std::borrow::Cow;

use rand_core::TryCryptoRng;
use veilsum_common::Error;
use veilsum_core::Secret;
use veilsum_core::codec::Encode;
use veilsum_protocol::{Enrolment, EnrolmentId, MAX_STREAM_ID_BYTES, Upload};
use veilsum_sfss::Generation;
use veilsum_task::{Code, Measure, Round, Task, outside_calendar};
use veilsum_validity::{Prover, Scheme};

use crate::error;
use crate::masks::Masks;

/// An encoded [`Enrolment`] for the leader, and one for the helper. Neither may see the other's.
pub type Enrolments = [Secret<Vec<u8>>; 2];

/// One enrolled stream.
#[derive(Debug)]
pub struct Device {
    pub(crate) id: EnrolmentId,
    pub(crate) masks: Masks,
    /// If the task's devices are verified.
    pub(crate) prover: Option<Prover>,
}

impl Device {
    /// Enrols `stream` with one code for each of the task's attributes, followed by
    /// [those of its consent](veilsum_task::Consent::codes).
    pub fn enrol<R: TryCryptoRng + ?Sized>(
        task: &Task,
        stream: &str,
        attributes: &[Code],
        rng: &mut R,
    ) -> Result<(Self, Enrolments), Error> {
        Device::enrol_as(task, stream, attributes, rng, |_, rng| {
            let mut id = EnrolmentId::default();
            rng.try_fill_bytes(&mut id).map_err(|_| veilsum_sfss::Error::Randomness)?;
            Ok(id)
        })
    }

    /// Enrols under the id that `id_for` gives, which is shown each server's keys.
    pub(crate) fn enrol_as<R: TryCryptoRng + ?Sized>(
        task: &Task,
        stream: &str,
        attributes: &[Code],
        rng: &mut R,
        id_for: impl FnOnce(&[Secret<Vec<u8>>; 2], &mut R) -> Result<EnrolmentId, Error>,
    ) -> Result<(Self, Enrolments), Error> {
        if stream.len() > MAX_STREAM_ID_BYTES {
            return Err(error::long_id(stream));
        }
        let points = task.points(attributes).ok_or_else(error::foreign_attributes)?;
        let (masks, keys) = Masks::enrol(task, &points, rng)?;
        let (prover, supplements) = keys.prove(task.checks()?.map(Scheme::relation), &points, rng)?;
        let (id, mut supplements) = (id_for(&keys.encoded, rng)?, supplements.into_iter().flatten());
        let enrolments = keys.encoded.map(|key| {
            Enrolment { task: task.digest(), id, stream: stream.into(), key, supplement: supplements.next() }
                .encode_secret()
        });
        Ok((Device { id, masks, prover }, enrolments))
    }

    /// Encrypts readings into an encoded [`Upload`] for both servers.
    ///
    /// `readings` has a list for each measure of the task that it enrolled in, of rising rounds with
    /// their values in units. Keep the bytes until both servers hold them: only a
    /// [revision](Device::revise) encrypts these rounds again. After an error no round has been spent.
    pub fn upload(&mut self, task: &Task, readings: &[Vec<(Round, i64)>]) -> Result<Vec<u8>, Error> {
        check_readings(task, readings)?;
        for (measure, run) in consecutive(&filled(task, readings)) {
            self.masks.check_unspent(task, measure, run[0].0, run.len())?;
        }
        self.encrypt(task, readings, 0).map(|upload| upload.encode())
    }

    /// Like [`Device::upload`], but a round may have been sent before. It then gets fresh masks, and its new value replaces
    /// the old one.
    pub fn revise(&mut self, task: &Task, readings: &[Vec<(Round, i64)>]) -> Result<Vec<u8>, Error> {
        check_readings(task, readings)?;
        self.encrypt(task, readings, 0).map(|upload| upload.encode())
    }

    /// The [evidence](veilsum_protocol::Entry::evidence) for one of its own uploads, or any part of one, if the task's
    /// devices are verified. It is the same each time, so it need not be kept.
    pub fn prove(&self, task: &Task, upload: &Upload) -> Result<Option<Vec<u8>>, Error> {
        let Some((prover, scheme)) = self.prover.as_ref().zip(task.checks()?) else { return Ok(None) };
        match &self.masks {
            Masks::Lanes(lanes) if upload.enrolment == self.id => {
                Ok(Some(lanes.prove(task.schema(), (scheme.relation(), prover), upload)?))
            }
            _ => Err(veilsum_validity::Error::Unfitting.into()),
        }
    }

    /// Each run gets the lowest generation that it has not used, and at least `floor`.
    ///
    /// A value is out of range only if it was read from a ciphertext that the leader has altered. It is clamped, since a
    /// refusal, here or by the servers, would tell the leader where in its range the true reading lies.
    pub(crate) fn encrypt(
        &mut self,
        task: &Task,
        readings: &[Vec<(Round, i64)>],
        floor: Generation,
    ) -> Result<Upload, Error> {
        let mut runs = Vec::new();
        let mut values = Secret::new(Vec::with_capacity(readings.iter().map(Vec::len).max().unwrap_or(0)));
        for (measure, run) in consecutive(&filled(task, readings)) {
            values.expose_mut().clear();
            let quantity = task.schema().quantity(measure);
            values.expose_mut().extend(run.iter().map(|&(_, value)| quantity.clamp(value)));
            let generation = self.masks.next_generation(measure, &(run[0].0..run[run.len() - 1].0 + 1)).max(floor);
            runs.push(self.masks.encrypt(task, (measure, generation), run[0].0, values.expose())?);
        }
        Ok(Upload { enrolment: self.id, runs })
    }
}

pub(crate) fn check_readings(task: &Task, readings: &[Vec<(Round, i64)>]) -> Result<(), Error> {
    let rising = |values: &Vec<(Round, i64)>| values.is_sorted_by(|one, next| one.0 < next.0);
    if readings.len() != task.measures().len() || !readings.iter().all(rising) {
        return Err(error::unordered());
    }
    let span = task.calendar().span();
    for (measure, values) in task.measures().iter().zip(readings) {
        let mut ends = values.first().into_iter().chain(values.last());
        if let Some(&(round, _)) = ends.find(|(round, _)| !span.contains(round)) {
            return Err(outside_calendar(round));
        }
        if let Some(&(round, _)) = values.iter().find(|(_, value)| !measure.range.contains(value)) {
            return Err(error::out_of_range(measure, round));
        }
    }
    Ok(())
}

/// With dimensions, every measure is sent in each round in which any is, and the row markers follow from the others.
fn filled<'a>(task: &Task, readings: &'a [Vec<(Round, i64)>]) -> Cow<'a, [Vec<(Round, i64)>]> {
    if task.dimensions().is_empty() {
        return readings.into();
    }
    let mut rounds: Vec<Round> = readings.iter().flatten().map(|&(round, _)| round).collect();
    rounds.sort_unstable();
    rounds.dedup();
    let (cells, mut all) =
        (task.cells(), vec![Vec::from_iter(rounds.iter().map(|&own| (own, Measure::ABSENT))); readings.len()]);
    for (position, values) in readings.iter().enumerate().skip(cells) {
        for &(round, value) in values.iter().filter(|&&(_, value)| value != Measure::ABSENT) {
            let place = rounds.partition_point(|&own| own < round);
            (all[position][place].1, all[position % cells][place].1) = (value, 0);
        }
    }
    all.into()
}

/// Each measure's stretches of consecutive rounds.
pub(crate) fn consecutive(readings: &[Vec<(Round, i64)>]) -> impl Iterator<Item = (u16, &[(Round, i64)])> {
    readings
        .iter()
        .zip(0..)
        .flat_map(|(values, measure)| values.chunk_by(|one, next| one.0 + 1 == next.0).map(move |run| (measure, run)))
}

#[cfg(test)]
mod tests {
    use rand_core::SeedableRng;
    use veilsum_core::codec::Decode;

    use super::*;

    const TASK: &str = r#"
        name = "t"
        step = "1d"
        columns = { stream = "id", time = "day" }
        attributes.kind = { range = [0, 2] }
        measures = { a = { range = [-5, 5] }, b = { range = [0, 9] } }
    "#;

    fn device(task: &Task, attributes: &[Code]) -> Result<Device, Error> {
        Device::enrol(task, "m1", attributes, &mut rand_chacha::ChaCha8Rng::seed_from_u64(1)).map(|enrolled| enrolled.0)
    }

    #[test]
    fn gaps_split_an_upload_into_runs() {
        let task = Task::parse(TASK).unwrap();
        let upload =
            device(&task, &[1]).unwrap().upload(&task, &[vec![(1, -5), (2, 5), (4, 0)], vec![(2, 9)]]).unwrap();
        let runs: Vec<_> =
            Upload::decode(&upload).unwrap().runs.iter().map(|run| (run.measure, run.rounds())).collect();
        assert_eq!(runs, [(0, 1..3), (0, 4..5), (1, 2..3)]);
    }

    #[test]
    fn a_refused_upload_spends_nothing() {
        let task = Task::parse(TASK).unwrap();
        assert_eq!(device(&task, &[4]).err(), Some(error::foreign_attributes()));
        let mut device = device(&task, &[1]).unwrap();
        device.upload(&task, &[vec![], vec![(7, 1)]]).unwrap();

        let fresh = vec![(1, 1)];
        assert_eq!(device.upload(&task, &[fresh.clone(), vec![(7, 1)]]), Err(veilsum_sfss::Error::Spent(7).into()));
        assert_eq!(
            device.upload(&task, &[fresh.clone(), vec![(8, 10)]]),
            Err(error::out_of_range(&task.measures()[1], 8))
        );
        assert_eq!(device.upload(&task, &[fresh.clone(), vec![(8, 1), (8, 2)]]), Err(error::unordered()));
        assert_eq!(device.upload(&task, &[fresh.clone(), vec![(1 << 40, 1)]]), Err(outside_calendar(1 << 40)));
        assert!(device.upload(&task, &[fresh, vec![(8, 1)]]).is_ok());
    }
}
