//! A register whose readings arrive a few at a time, with no one to correct a file and upload it again.

use veilsum_common::Error;
use veilsum_common::fixed_point::BILLION;
use veilsum_common::text::{counted, printable, quote};
use veilsum_common::time::Instant;
use veilsum_task::{Measure, Task, show_stream};

use crate::notes::Adjustments;
use crate::register::{self, Remembered, Sequel, Upload};
use crate::row_log::{Amount, Entry, Origin};
use crate::settle::Conflict;

/// Turns registers' readings into rises, and keeps what there is to say about that.
#[derive(Debug, Default)]
pub struct LiveRegisters {
    /// For each declared measure, its cases and the number of its readings that came too late.
    cases: Vec<(Measure, Adjustments, u64)>,
    /// Why readings were refused, each with their number.
    pub refusals: Vec<(Error, u64)>,
}

impl LiveRegisters {
    /// The rises that `readings` add to those given before, for the measure at `position`. Both are times with billionths
    /// of a unit. Of two readings for one time, the later in the list counts.
    pub fn rises(
        &mut self,
        (task, stream, position): (&Task, &str, u16),
        remembered: &mut Remembered,
        readings: &[(Instant, i128)],
    ) -> Vec<(Instant, i128)> {
        let measure = &task.measures()[usize::from(position)];
        let Some(register) = measure.register else { return Vec::new() };
        let mut readings = Vec::from_iter(readings.iter().rev().map(|&(time, value)| (time, (value / BILLION) as i64)));
        // While no round is finished, everything that is remembered can be read again in order.
        if join_up(remembered).is_some_and(|(first, tail)| first == tail) {
            readings.extend(remembered.drain(..).flatten());
        }
        readings.sort_by_key(|&(time, _)| time);
        readings.dedup_by_key(|&mut (time, _)| time);

        // Only the rises of finished rounds are kept, so a reading among those has nothing to be placed between.
        let (first, tail) = join_up(remembered).unwrap_or((Instant::MIN, Instant::MIN));
        let before = |end: Instant| readings.partition_point(|&(time, _)| time < end);
        let (earlier, later) = (&readings[..before(first)], &readings[before(tail)..]);
        let (mut rises, mut cases) = (Vec::new(), Adjustments::default());
        for mut part in [earlier, later] {
            while !part.is_empty() {
                let entries = part.iter().map(|&(time, units)| Entry {
                    time,
                    origin: Origin::default(),
                    amount: Amount::whole(units),
                });
                let upload = Upload { revises: true, future: Instant::MAX };
                let (mut sequel, mut own) = (Sequel { upload, remembered: remembered.clone(), span: 0..0 }, cases);
                match register::rises(
                    task.calendar(),
                    (measure, register),
                    entries.collect(),
                    Some(&mut sequel),
                    &mut own,
                ) {
                    Ok(new) => {
                        rises.extend(new.iter().map(|rise| (rise.time, rise.amount.in_billionths())));
                        (*remembered, cases, part) = (sequel.remembered, own, &[]);
                        join_up(remembered);
                    }
                    Err(conflict) => part = self.refuse((task, stream, measure), part, &conflict),
                }
            }
        }
        // A later reading decides these.
        cases.undecided = 0;
        self.count(measure, &cases, (readings.len() - earlier.len() - later.len()) as u64);
        rises
    }

    /// Returns what is left of `readings` without those that `conflict` is about.
    fn refuse<'a>(
        &mut self,
        (task, stream, measure): (&Task, &str, &Measure),
        readings: &'a [(Instant, i64)],
        conflict: &Conflict,
    ) -> &'a [(Instant, i64)] {
        let (time, rest, cause, fix) = match conflict {
            Conflict::Fall(_, fallen) => (
                fallen.time,
                &readings[..readings.partition_point(|&(time, _)| time < fallen.time).min(readings.len() - 1)],
                "the register falls or jumps here, so its readings from then on are refused",
                format!(
                    "under [measures.{}] set `rolls_over_at`, or falls = \"reset\" or \"skip\"",
                    printable(&measure.name)
                ),
            ),
            _ => (
                readings[0].0,
                &readings[1..],
                "the register had another reading at this time, and the rise up to it is sent",
                "if this one is right, give it to `veilsum upload --revise`, together with the reading before it"
                    .to_owned(),
            ),
        };
        let place = format!(
            "stream {}, {} at {}",
            show_stream(stream),
            quote(&measure.name),
            task.calendar().zone().format(time)
        );
        self.refusals.push((Error::new(cause, fix).at(place), (readings.len() - rest.len()) as u64));
        rest
    }

    fn count(&mut self, measure: &Measure, cases: &Adjustments, overtaken: u64) {
        match self.cases.iter_mut().find(|(own, ..)| own.name == measure.name) {
            Some((_, all, all_overtaken)) => {
                all.merge(cases);
                *all_overtaken += overtaken;
            }
            None => self.cases.push((measure.clone(), *cases, overtaken)),
        }
    }

    /// What was spread, skipped or left out.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (measure, cases, overtaken) in &self.cases {
            // A file's note on skipped gaps gives their rise, which is a reading.
            notes.extend(Adjustments { skipped_gaps: 0, ..*cases }.lines(measure, 0));
            let left_out = [
                (cases.skipped_gaps, "gap", "in the register's readings left out"),
                (*overtaken, "late reading", "left out, as the register's rise across that time has been counted"),
            ];
            for (count, noun, done) in left_out.into_iter().filter(|(count, ..)| *count > 0) {
                notes.push(format!("{}: {} {done}", quote(&measure.name), counted(count, noun)));
            }
        }
        notes
    }
}

/// Makes all the remembered uploads one. Returns the times of its first reading and of its tail.
fn join_up(remembered: &mut Remembered) -> Option<(Instant, Instant)> {
    let first = remembered.iter().map(|upload| upload[0]).min()?;
    remembered.drain(..remembered.len() - 1);
    remembered[0][0] = first;
    Some((first.0, remembered[0][1].0))
}
