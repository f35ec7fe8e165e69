//! Everything that one server holds.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use veilsum_core::Role;
use veilsum_protocol::{Coverage, EnrolmentId, Upload};
use veilsum_sfss::{Key, KeyStore, Round, RoundSet};
use veilsum_task::Task;

use crate::Error;
use crate::series::Series;

/// Streams are numbered as the key store numbers them.
#[derive(Debug)]
pub(crate) struct Store {
    keys: KeyStore,
    span: Range<Round>,
    streams: HashSet<String>,
    numbers: HashMap<EnrolmentId, usize>,
    /// For each measure, each stream's series.
    series: Vec<Vec<Series>>,
    /// For each stream, the rounds in which it has any value.
    rows: Vec<RoundSet>,
    /// Runs ever ingested: at least as many as any one kind of set holds over all streams.
    ingested_runs: u64,
}

impl Store {
    pub(crate) fn new(task: &Task, role: Role) -> Store {
        Store {
            keys: KeyStore::new(task.tree().clone(), role),
            span: task.calendar().span(),
            streams: HashSet::new(),
            numbers: HashMap::new(),
            series: task.measures().iter().map(|_| Vec::new()).collect(),
            rows: Vec::new(),
            ingested_runs: 0,
        }
    }

    pub(crate) fn keys(&self) -> &KeyStore {
        &self.keys
    }

    pub(crate) fn measures(&self) -> usize {
        self.series.len()
    }

    pub(crate) fn series(&self, measure: u16) -> &[Series] {
        &self.series[usize::from(measure)]
    }

    pub(crate) fn rows(&self) -> &[RoundSet] {
        &self.rows
    }

    pub(crate) fn ingested_runs(&self) -> u64 {
        self.ingested_runs
    }

    pub(crate) fn enrol(&mut self, id: EnrolmentId, stream: String, key: &Key) -> Result<(), Error> {
        if self.streams.contains(&stream) || self.numbers.contains_key(&id) {
            return Err(Error::AlreadyEnrolled(stream));
        }
        self.numbers.insert(id, self.keys.insert(key)?);
        self.streams.insert(stream);
        self.series.iter_mut().for_each(|streams| streams.push(Series::default()));
        self.rows.push(RoundSet::default());
        Ok(())
    }

    pub(crate) fn ingest(&mut self, upload: &Upload) -> Result<(), Error> {
        let stream = *self.numbers.get(&upload.enrolment).ok_or(Error::NotEnrolled)?;
        for run in &upload.runs {
            let streams = self.series.get(usize::from(run.measure)).ok_or(Error::NoSuchMeasure(run.measure))?;
            if run.first < self.span.start || run.rounds().end > self.span.end {
                return Err(Error::OutsideCalendar(run.first));
            }
            streams[stream]
                .rounds()
                .first_within(&run.rounds())
                .map_or(Ok(()), |round| Err(Error::AlreadyStored(round)))?;
        }
        for runs in upload.runs.chunk_by(|one, next| one.measure == next.measure) {
            self.series[usize::from(runs[0].measure)][stream].insert(runs);
        }
        // In order of time, so that each run extends the set and none is inserted into its middle.
        let mut rounds: Vec<Range<Round>> = upload.runs.iter().map(|run| run.rounds()).collect();
        rounds.sort_by_key(|rounds| rounds.start);
        rounds.into_iter().for_each(|rounds| self.rows[stream].cover(rounds));
        self.ingested_runs += upload.runs.len() as u64;
        Ok(())
    }

    pub(crate) fn coverage(&self) -> Coverage {
        let mut runs: Vec<&Range<Round>> = self.rows.iter().flat_map(RoundSet::runs).map(|run| &run.rounds).collect();
        runs.sort_unstable_by_key(|rounds| rounds.start);
        let mut reported = RoundSet::default();
        runs.into_iter().for_each(|rounds| reported.cover(rounds.clone()));
        Coverage {
            streams: self.keys.streams() as u64,
            readings: self.rows.iter().map(RoundSet::count).sum(),
            rounds: reported.runs().iter().map(|run| run.rounds.clone()).collect(),
        }
    }
}
