//! What a device has sent for some rounds, and how a file's rows compare with that.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use veilsum_common::Error;
use veilsum_common::time::Instant;
use veilsum_core::Secret;
use veilsum_protocol::{EncryptedRun, Stretches, Upload};
use veilsum_sfss::RoundSet;
use veilsum_store::Change;
use veilsum_task::{Combine, Measure, Round};

use super::outbox::Intent;
use super::record::Values;
use super::source_rows::{Row, SourceRows, by_round, is_repeat, regular, revised, span, total};
use super::state::{DeviceState, Term};
use super::{Gateway, tables};

/// The latest values of one measure for consecutive rounds.
pub(super) struct Sent {
    pub(super) run: EncryptedRun,
    /// The measure's position in the latest version of the task.
    measure: usize,
    /// With dimensions, most are [`Measure::ABSENT`].
    values: Secret<Vec<i64>>,
    /// The measure's range in the run's version. Only a value that the leader has altered lies outside it.
    range: RangeInclusive<i64>,
    /// The rows that its irregular rounds were made from, if they are known.
    rows: Option<Secret<Vec<Row>>>,
}

/// One measure's values, each with the rows that it was made from if those are known.
type Sourced = BTreeMap<Round, (i64, Option<Vec<Row>>)>;

/// Values for each measure of the task's latest version.
pub(super) struct Recollection(Vec<Sourced>);

/// How some rows differ from what was sent.
pub(super) struct Comparison {
    /// The values that were not sent.
    pub(super) new: Values,
    /// The rounds in which a value differs.
    pub(super) changed: RoundSet,
    /// Other rounds, in which only the rows behind a value differ.
    pub(super) other_rows: RoundSet,
    /// What a revision would make of the values that differ in either way.
    pub(super) revisions: Recollection,
    /// The rounds in which that would be out of range.
    pub(super) out_of_range: RoundSet,
}

/// Whether a value that was sent for `measure` says that there is none.
pub(super) fn is_absent(measure: &Measure, value: i64) -> bool {
    measure.has_presence && value == Measure::ABSENT
}

impl Sent {
    /// The parts of its run that lie in its measure's `rounds`.
    pub(super) fn within(&self, rounds: &[RoundSet]) -> Vec<EncryptedRun> {
        rounds[self.measure].within(&self.run.rounds()).ranges().map(|rounds| self.run.cut_to(rounds)).collect()
    }
}

impl Recollection {
    pub(super) fn new(measures: usize) -> Recollection {
        Recollection(vec![BTreeMap::new(); measures])
    }

    /// Whether any measure has a value in `round`.
    pub(super) fn has(&self, round: Round) -> bool {
        self.0.iter().any(|own| own.contains_key(&round))
    }

    /// A measure's value in `round`, with its rows if they are known.
    pub(super) fn get(&self, measure: usize, round: Round) -> Option<(i64, Option<&[Row]>)> {
        self.0[measure].get(&round).map(|(value, rows)| (*value, rows.as_deref()))
    }

    /// Takes the values of `other` for `rounds`, in place of its own.
    pub(super) fn overlay(&mut self, other: Recollection, rounds: &RoundSet) {
        for (own, others) in self.0.iter_mut().zip(other.0) {
            own.extend(others.into_iter().filter(|&(round, _)| rounds.first_within(&(round..round + 1)).is_some()));
        }
    }

    /// Keeps each measure's values only in its `rounds`.
    pub(super) fn keep(&mut self, rounds: &[RoundSet]) {
        for (own, rounds) in self.0.iter_mut().zip(rounds) {
            own.retain(|&round, _| rounds.first_within(&(round..round + 1)).is_some());
        }
    }

    /// The values, and all their rows if all are known.
    pub(super) fn into_parts(self) -> (Values, Option<Vec<Vec<Row>>>) {
        let values =
            self.0.iter().map(|own| own.iter().map(|(&round, &(value, _))| (round, value)).collect()).collect();
        let rows_of = |own: Sourced| {
            own.into_values().map(|(_, rows)| rows).collect::<Option<Vec<Vec<Row>>>>().map(|rows| rows.concat())
        };
        (values, self.0.into_iter().map(rows_of).collect())
    }
}

impl Gateway {
    /// The values of one of its term's uploads, with `rows` as the history has them for it.
    pub(super) fn open_upload(
        &self,
        term: &Term,
        upload: Upload,
        rows: Option<&SourceRows>,
    ) -> Result<Vec<Sent>, Error> {
        let (Some(enrolled), version) = (&term.device, self.task.as_of(term.version)) else { return Ok(Vec::new()) };
        let open = |run: EncryptedRun| {
            let Measure { range, .. } = (version.measures().get(usize::from(run.measure)))
                .ok_or_else(|| Error::damaged("an upload has no measure"))?;
            let times = version.calendar().times(&run.rounds());
            let rows =
                rows.map(|rows| rows.of(run.measure.into())).map(|rows| Secret::new(rows[span(rows, &times)].to_vec()));
            let measure = self.task.measure_from(version, run.measure.into());
            let measure = measure.expect("an amendment keeps every measure and category").into();
            Ok(Sent { values: enrolled.masks.decrypt(version, &run)?, range: range.clone(), run, measure, rows })
        };
        upload.runs.into_iter().map(open).collect()
    }

    /// The last values that `term` has recorded for `rounds`, in no order.
    pub(super) fn sent(
        &self,
        device: &DeviceState,
        term: &Term,
        rounds: &RoundSet,
        pending: &[Change],
    ) -> Result<Vec<Sent>, Error> {
        let (mut sent, mut seen) = (Vec::new(), Stretches::default());
        for entry in self.entries(tables::HISTORY, device.keys_for(rounds), pending)?.values().rev() {
            let is_sent = |upload: &&Upload| upload.enrolment == term.id && entry.intent != Intent::Reserve;
            let Some(upload) = entry.payload.upload().filter(is_sent) else { continue };
            let unseen = upload.select(|run| {
                rounds.within(&run.rounds()).without(&seen.rounds_where(run.measure, &run.rounds(), |_| true))
            });
            unseen.runs.iter().for_each(|run| seen.set(run.stretch()));
            sent.extend(self.open_upload(term, unseen, entry.rows.as_ref())?);
        }
        Ok(sent)
    }

    /// The readings of `sent` that lie in `rounds`. With dimensions, the first row marker stands for each round that was
    /// sent, so that the round is sent again even if the leader has altered its one reading into an absence.
    pub(super) fn recollect(&self, sent: &[Sent], rounds: &RoundSet) -> Recollection {
        let mut all = Recollection::new(self.task.measures().len());
        for Sent { run, measure, values, range, rows } in sent {
            let (declared, own) = (&self.task.measures()[*measure], rounds.within(&run.rounds()));
            if declared.is_row_marker() {
                all.0[0].extend(own.ranges().flatten().map(|round| (round, (Measure::ABSENT, Some(Vec::new())))));
                continue;
            }
            // Leaving a value out would tell the leader that its alteration has crossed the range's end.
            let reading = |round: Round| {
                let value = values.expose()[round.abs_diff(run.first) as usize];
                (!is_absent(declared, value)).then(|| (round, value.clamp(*range.start(), *range.end())))
            };
            let values: Vec<(Round, i64)> = own.ranges().flatten().filter_map(reading).collect();
            let mut sources = rows.as_ref().map(|rows| by_round(self.task.calendar(), &values, rows.expose()));
            for &(round, value) in &values {
                let rows = sources.as_mut().and_then(Iterator::next);
                let rows =
                    rows.map(|(start, rows)| if rows.is_empty() { vec![regular(start, value)] } else { rows.to_vec() });
                all.0[*measure].insert(round, (value, rows));
            }
        }
        all
    }

    /// A file's `values`, with their `rows`.
    pub(super) fn recollect_new(&self, values: &Values, rows: Option<&[Vec<Row>]>) -> Recollection {
        let mut all = Recollection::new(values.len());
        for (measure, values) in values.iter().enumerate() {
            let mut sources = rows.map(|rows| by_round(self.task.calendar(), values, &rows[measure]));
            for &(round, value) in values {
                all.0[measure]
                    .insert(round, (value, sources.as_mut().and_then(Iterator::next).map(|(_, rows)| rows.to_vec())));
            }
        }
        all
    }

    /// Compares a file's `values`, and the `rows` that they were made from, with what has been `sent`. Within a measure's
    /// span of time, the file has every row.
    pub(super) fn compare(
        &self,
        sent: &[Sent],
        mut values: Values,
        rows: Option<&[Vec<Row>]>,
        spans: &[Range<Instant>],
    ) -> Comparison {
        let calendar = self.task.calendar();
        let (mut changed, mut differing, mut out_of_range) = (Vec::new(), Vec::new(), Vec::new());
        let (mut revisions, mut known) = (Recollection::new(values.len()), vec![Vec::new(); values.len()]);
        for Sent { run, measure: position, values: before, range, rows: earlier } in sent {
            known[*position].push(run.rounds());
            let now = &values[*position][span(&values[*position], &run.rounds())];
            if now.is_empty() || self.task.measures()[*position].is_row_marker() {
                continue;
            }
            // The range is that of the round's version, and the rest is how files are read now.
            let mut measure = self.task.measures()[*position].clone();
            measure.range = range.clone();
            let mut own_rows = rows.map(|rows| by_round(calendar, now, &rows[*position]));
            let mut earlier_rows =
                earlier.as_ref().filter(|_| rows.is_some()).map(|rows| by_round(calendar, now, rows.expose()));
            for &(round, value) in now {
                let (before, own) =
                    (before.expose()[round.abs_diff(run.first) as usize], own_rows.as_mut().and_then(Iterator::next));
                let restated = own.map(|(start, _)| [regular(start, before)]);
                let earlier = earlier_rows.as_mut().and_then(Iterator::next).zip(restated.as_ref());
                let earlier =
                    earlier.map(|((_, earlier), restated)| if earlier.is_empty() { &restated[..] } else { earlier });
                // The rows say nothing of a value that was taken over from the servers, and an absent one has none.
                let (own, earlier) = (
                    own.map(|(_, own)| own),
                    earlier.filter(|earlier| !is_absent(&measure, before) && total(&measure, earlier) == Some(before)),
                );
                if own.zip(earlier).map_or(value == before, |(own, earlier)| is_repeat(&measure, own, earlier)) {
                    continue;
                }
                differing.push(round..round + 1);
                changed.extend((value != before).then_some(round..round + 1));
                let merged = own
                    .zip(earlier)
                    .filter(|_| measure.combine != Combine::Error)
                    .map(|(own, earlier)| revised(earlier, own, spans.get(*position).unwrap_or(&(0..0))));
                match merged.as_ref().map_or(Some(value), |merged| total(&measure, merged)) {
                    Some(value) => {
                        _ = revisions.0[*position].insert(round, (value, merged.or(own.map(<[Row]>::to_vec))))
                    }
                    None => out_of_range.push(round..round + 1),
                }
            }
        }
        for (values, known) in values.iter_mut().zip(known) {
            let known: RoundSet = known.into_iter().collect();
            values.retain(|&(round, _)| known.first_within(&(round..round + 1)).is_none());
        }
        let [changed, differing, out_of_range] = [changed, differing, out_of_range].map(RoundSet::from_iter);
        Comparison { new: values, other_rows: differing.without(&changed), changed, revisions, out_of_range }
    }

    /// Those of a device's `rounds` that have nothing in its outbox.
    pub(super) fn settled(
        &self,
        device: &DeviceState,
        rounds: RoundSet,
        pending: &[Change],
    ) -> Result<RoundSet, Error> {
        let waiting = self.entries(tables::OUTBOX, device.keys_for(&rounds), pending)?;
        Ok(waiting.values().fold(rounds, |rounds, entry| rounds.without(&entry.payload.rounds())))
    }
}
