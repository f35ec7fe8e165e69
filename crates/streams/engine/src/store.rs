//! What one server has in memory for one version of the task.

mod hollow;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use veilsum_common::Error;
use veilsum_core::{Role, prefetch};
use veilsum_protocol::{Coverage, EncryptedRun, Stretch, Stretches};
use veilsum_sfss::lattice::VectorKey;
use veilsum_sfss::{Generation, KeyStore, Round, RoundSet};
use veilsum_task::Task;
use veilsum_validity::Verifier;

use crate::archive::{Catalog, Offload};
use crate::error;
use crate::keys::Keys;
use crate::rollup::{Readings, Rollups, Stream};
use crate::series::{Latest, Series};

/// Runs gathered before they are merged into a coverage.
const COVERAGE_BATCH: usize = 256;

/// How many streams ahead their runs are prefetched.
const PREFETCH_DISTANCE: usize = 16;

/// Each enrolment is a stream here, numbered as the key stores number them.
#[derive(Debug)]
pub(crate) struct Store {
    pub(crate) task: Task,
    /// For each of the task's trees; never empty.
    keys: Vec<KeyStore>,
    /// Under the lattice scheme, for each stream, its key for each tree.
    vector_keys: Vec<Vec<VectorKey>>,
    /// For each stream, if devices are verified and it is not erased. An executor has none.
    verifiers: Vec<Option<Arc<Verifier>>>,
    /// For each measure, each stream's series.
    series: Vec<Vec<Series>>,
    latest: Vec<Vec<Latest>>,
    /// For each measure, the parts of each stream's series whose generation is not zero. The lists may be cut short.
    revised: Vec<Vec<Stretches>>,
    /// For each measure, the rounds of each stream that are not in its series: in the archive, or in the whole store that a
    /// [hollow] one was copied from.
    archived: Vec<Vec<RoundSet>>,
    pub(crate) catalog: Catalog,
    pub(crate) rollups: Rollups,
    /// For each stream, the rounds in which it has any value, archived or not.
    rows: Vec<RoundSet>,
    /// The next enrolment of each device that has re-enrolled.
    successors: HashMap<usize, usize>,
    /// For each stream, a number that all of its device's enrolments share, in every version.
    devices: Vec<u32>,
    /// Each device's first enrolment here. The first version has no use for it, and leaves it empty.
    first_enrolments: HashMap<u32, usize>,
    /// At least as many runs as any one kind of set holds over all streams.
    ingested_runs: u64,
}

impl Store {
    pub(crate) fn new(task: &Task, role: Role) -> Store {
        Store {
            keys: task.tree_layouts().map(|layout| KeyStore::new(layout.tree.clone(), role)).collect(),
            vector_keys: Vec::new(),
            verifiers: Vec::new(),
            task: task.clone(),
            revised: task.measures().iter().map(|_| Vec::new()).collect(),
            devices: Vec::new(),
            first_enrolments: HashMap::new(),
            series: task.measures().iter().map(|_| Vec::new()).collect(),
            latest: task.measures().iter().map(|_| Vec::new()).collect(),
            archived: task.measures().iter().map(|_| Vec::new()).collect(),
            catalog: Catalog::default(),
            rollups: Rollups::default(),
            rows: Vec::new(),
            successors: HashMap::new(),
            ingested_runs: 0,
        }
    }

    pub(crate) fn keys(&self, tree: usize) -> &KeyStore {
        &self.keys[tree]
    }

    pub(crate) fn vector_key(&self, tree: usize, stream: usize) -> &VectorKey {
        &self.vector_keys[stream][tree]
    }

    pub(crate) fn verifier(&self, stream: usize) -> Option<&Verifier> {
        self.verifiers[stream].as_deref()
    }

    pub(crate) fn role(&self) -> Role {
        self.keys[0].role()
    }

    pub(crate) fn streams(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn series(&self, measure: u16) -> &[Series] {
        &self.series[usize::from(measure)]
    }

    pub(crate) fn latest(&self, measure: u16) -> &[Latest] {
        &self.latest[usize::from(measure)]
    }

    pub(crate) fn revised(&self, measure: u16) -> &[Stretches] {
        &self.revised[usize::from(measure)]
    }

    pub(crate) fn device(&self, stream: usize) -> u32 {
        self.devices[stream]
    }

    /// A device's enrolments under this version of the task, unless it is the first.
    #[inline]
    pub(crate) fn enrolments_of(&self, device: u32) -> impl Iterator<Item = usize> {
        std::iter::successors(self.first_enrolments.get(&device), |earlier| self.successors.get(earlier)).copied()
    }

    pub(crate) fn trees(&self) -> Range<usize> {
        0..self.keys.len()
    }

    pub(crate) fn measures(&self) -> Range<u16> {
        0..self.series.len() as u16
    }

    #[inline]
    pub(crate) fn archived(&self, measure: u16, stream: usize) -> Option<&RoundSet> {
        self.archived[usize::from(measure)].get(stream)
    }

    pub(crate) fn rows(&self) -> &[RoundSet] {
        &self.rows
    }

    pub(crate) fn ingested_runs(&self) -> u64 {
        self.ingested_runs
    }

    /// The same device's later enrolments.
    #[inline]
    pub(crate) fn successors(&self, stream: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.successors.get(&stream), |later| self.successors.get(later)).copied()
    }

    /// The enrolments that have a later one, in order.
    pub(crate) fn replaced(&self) -> Vec<usize> {
        let mut replaced = Vec::from_iter(self.successors.keys().copied());
        replaced.sort_unstable();
        replaced
    }

    /// Adds streams whose keys come apart, through [`Store::keys_mut`], and only for the trees that will be walked.
    pub(crate) fn grow_to(&mut self, streams: usize) {
        for series in &mut self.series {
            series.resize_with(streams, Series::default);
        }
        for latest in &mut self.latest {
            latest.resize_with(streams, Latest::default);
        }
        self.rows.resize_with(streams, RoundSet::default);
    }

    /// Empties an executor's store, and keeps its memory: fresh pages would cost more than a shard's AES.
    pub(crate) fn clear(&mut self) {
        self.keys.iter_mut().for_each(KeyStore::clear);
        self.series.iter_mut().flatten().for_each(Series::clear);
        self.latest.iter_mut().for_each(Vec::clear);
        self.revised.iter_mut().for_each(Vec::clear);
        self.archived.iter_mut().for_each(Vec::clear);
        self.rows.clear();
    }

    pub(crate) fn keys_mut(&mut self) -> &mut [KeyStore] {
        &mut self.keys
    }

    /// Adds a stream. Without keys it only holds the place of one that was erased.
    pub(crate) fn enrol(&mut self, keys: Option<Keys>, device: u32, predecessor: Option<usize>) {
        self.enrol_in_trees(keys.as_ref(), device, predecessor);
        if let Some(Keys::Lattice(keys)) = keys {
            self.vector_keys.push(keys);
        }
    }

    /// Adds a stream without the lattice scheme's vectors, which only its sums need.
    pub(crate) fn enrol_in_trees(&mut self, keys: Option<&Keys>, device: u32, predecessor: Option<usize>) {
        let stream = self.streams();
        match keys {
            Some(keys) => {
                for (store, key) in self.keys.iter_mut().zip(keys.trees()) {
                    store.insert(key).expect("the keys were decoded for these trees and this role");
                }
            }
            None => self.keys.iter_mut().for_each(|store| _ = store.insert_blank()),
        }
        self.verifiers.push(keys.and_then(Keys::verifier).cloned());
        self.grow_to(stream + 1);
        self.devices.push(device);
        self.successors.extend(predecessor.map(|earlier| (earlier, stream)));
        if self.task.version() > 0 {
            self.first_enrolments.entry(device).or_insert(stream);
        }
    }

    pub(crate) fn stream(&self, number: usize) -> Stream<'_> {
        Stream { task: &self.task, keys: &self.keys, number }
    }

    /// Overwrites a stream's keys, after they have taken its readings out of the rollups.
    pub(crate) fn wipe_keys(&mut self, stream: usize) {
        if self.rollups.is_in_use() {
            self.remove(stream, &(Round::MIN..Round::MAX).into());
        }
        self.rollups.add_enrolled(Stream { task: &self.task, keys: &self.keys, number: stream }, -1);
        for keys in &mut self.keys {
            keys.wipe(stream);
        }
        self.rollups.add_enrolled(Stream { task: &self.task, keys: &self.keys, number: stream }, 1);
        self.verifiers[stream] = None;
    }

    /// The ciphertexts that a stream has in memory for one measure in `rounds`.
    pub(crate) fn runs(&self, measure: u16, stream: usize, rounds: Range<Round>) -> Vec<EncryptedRun> {
        let mut revised = self.revised(measure).get(stream).map_or(&[][..], |own| own.meeting(measure, &rounds));
        let mut runs = Vec::new();
        for run in self.series(measure)[stream].within(rounds) {
            if revised.is_empty() {
                runs.push(EncryptedRun { measure, ..run });
                continue;
            }
            for_each_generation(&mut revised, run.rounds(), |rounds, generation| {
                runs.push(EncryptedRun { measure, generation, ..run.cut_to(rounds) });
            });
        }
        runs
    }

    /// The same for all measures.
    pub(crate) fn runs_in(&self, stream: usize, rounds: &RoundSet) -> Vec<EncryptedRun> {
        let of = |measure: u16| rounds.ranges().flat_map(move |rounds| self.runs(measure, stream, rounds));
        self.measures().flat_map(of).collect()
    }

    fn roll_up(&mut self, number: usize, runs: &[EncryptedRun], rows: &RoundSet, sign: i64) {
        self.rollups.add(Stream { task: &self.task, keys: &self.keys, number }, Readings { runs, rows }, sign);
    }

    /// Drops the rollups that rest on a stream's archived values of a measure in `rounds`, whose ciphertexts are not at hand.
    fn lose_archived(&mut self, measure: u16, stream: usize, rounds: &RoundSet) {
        if let Some(lost) = self.archived(measure, stream).map(|archived| rounds.shared_with(archived)) {
            self.rollups.discard(stream, &lost);
        }
    }

    /// Adds checked runs, sorted as in an upload, in place of the older generations that the stream has of them.
    pub(crate) fn insert(&mut self, stream: usize, runs: &[EncryptedRun]) {
        runs.iter().for_each(|run| self.rollups.expect(&run.rounds()));
        if self.rollups.is_in_use() {
            for run in runs {
                self.lose_archived(run.measure, stream, &run.rounds().into());
            }
            let replaced: Vec<_> = runs.iter().flat_map(|run| self.runs(run.measure, stream, run.rounds())).collect();
            self.roll_up(stream, &replaced, &RoundSet::default(), -1);
            let rows = runs.iter().map(EncryptedRun::rounds).collect::<RoundSet>().without(&self.rows[stream]);
            self.roll_up(stream, runs, &rows, 1);
        }
        for runs in runs.chunk_by(|one, next| one.measure == next.measure) {
            self.series[usize::from(runs[0].measure)][stream].insert(runs);
        }
        for run in runs {
            let rounds = run.rounds();
            if self.catalog.archived.first_within(&rounds).is_some() {
                self.catalog.archived = self.catalog.archived.without(&rounds.clone().into());
            }
            if run.generation > 0 {
                self.supersede_archived(run.measure, stream, &rounds.into(), run.generation);
                self.note_generation(stream, run);
                // It may cut an older run in two.
                self.ingested_runs += 1;
            }
        }
        self.note_latest(stream);
        let rows = &mut self.rows[stream];
        match runs {
            [run] => rows.cover(run.rounds()),
            // One by one, each run that fills a gap would shift all those after it.
            _ if runs.iter().any(|run| rows.hull().is_some_and(|held| run.first < held.end)) => {
                *rows = rows.ranges().chain(runs.iter().map(EncryptedRun::rounds)).collect();
            }
            _ => runs
                .iter()
                .map(EncryptedRun::rounds)
                .collect::<RoundSet>()
                .ranges()
                .for_each(|rounds| rows.cover(rounds)),
        }
        self.ingested_runs += runs.len() as u64;
    }

    fn note_generation(&mut self, stream: usize, run: &EncryptedRun) {
        let revised = &mut self.revised[usize::from(run.measure)];
        revised.resize_with(revised.len().max(stream + 1), Stretches::default);
        revised[stream].set(run.stretch());
    }

    pub(crate) fn remove(&mut self, stream: usize, rounds: &RoundSet) {
        if self.rollups.is_in_use() {
            let rows = rounds.shared_with(&self.rows[stream]);
            self.measures().for_each(|measure| self.lose_archived(measure, stream, &rows));
            self.roll_up(stream, &self.runs_in(stream, &rows), &rows, -1);
        }
        self.remove_readings(stream, rounds);
    }

    /// Removes every stream's rounds before `first_kept`.
    pub(crate) fn purge(&mut self, first_kept: Round) {
        self.rollups.purge(first_kept);
        let purged = RoundSet::from(Round::MIN..first_kept);
        (0..self.streams()).for_each(|stream| self.remove_readings(stream, &purged));
    }

    fn remove_readings(&mut self, stream: usize, rounds: &RoundSet) {
        if self.rows[stream].meets(rounds) {
            for measure in self.measures() {
                self.supersede_archived(measure, stream, rounds, Generation::MAX);
                self.remove_from_memory(measure, stream, rounds);
            }
            self.note_latest(stream);
            self.rows[stream] = self.rows[stream].without(rounds);
            self.ingested_runs += rounds.runs().len() as u64;
        }
    }

    /// Stops counting what files have of `rounds` in the generations below `below`.
    fn supersede_archived(&mut self, measure: u16, stream: usize, rounds: &RoundSet, below: Generation) {
        if let Some(archived) = self.archived[usize::from(measure)].get_mut(stream).filter(|own| own.meets(rounds)) {
            for rounds in archived.shared_with(rounds).ranges() {
                self.catalog.supersede(stream, Stretch { measure, generation: below, rounds });
            }
            *archived = archived.without(rounds);
        }
    }

    fn remove_from_memory(&mut self, measure: u16, stream: usize, rounds: &RoundSet) {
        let series = &mut self.series[usize::from(measure)][stream];
        if rounds.meets(series.rounds()) {
            series.remove(rounds);
            self.revised[usize::from(measure)].get_mut(stream).into_iter().for_each(|own| own.remove(rounds));
        }
    }

    /// Takes a shard's files in place of their ciphertexts.
    pub(crate) fn offload(&mut self, Offload { part, live }: Offload) {
        for (measure, live) in self.measures().zip(live) {
            for (stream, rounds) in part.shard.streams.clone().zip(live) {
                self.retire(measure, stream, rounds);
            }
        }
        self.catalog.put(part);
    }

    /// Notes that every shard has moved `rounds` to its files, apart from what has come since.
    pub(crate) fn set_archived(&mut self, mut rounds: RoundSet) {
        for series in self.series.iter().flatten() {
            if series.rounds().meets(&rounds) {
                rounds = rounds.without(series.rounds());
            }
        }
        self.catalog.archived = rounds;
    }

    /// Keeps no ciphertexts for `rounds`, which are all that the stream has of a measure outside memory.
    pub(crate) fn retire(&mut self, measure: u16, stream: usize, rounds: RoundSet) {
        self.remove_from_memory(measure, stream, &rounds);
        let archived = &mut self.archived[usize::from(measure)];
        if archived.len() <= stream {
            archived.resize_with(stream + 1, RoundSet::default);
        }
        self.ingested_runs += rounds.runs().len().saturating_sub(archived[stream].runs().len()) as u64;
        self.rows[stream] = self.rows[stream].with(&rounds);
        rounds.ranges().for_each(|rounds| drop(self.rollups.occupy(&rounds)));
        archived[stream] = rounds;
        self.note_latest(stream);
    }

    fn note_latest(&mut self, stream: usize) {
        for (latest, series) in self.latest.iter_mut().zip(&self.series) {
            latest[stream] = series[stream].latest();
        }
    }

    /// The outline of the data in `window`.
    pub(crate) fn coverage(&self, window: &RoundSet) -> Coverage {
        let mut coverage = Coverage::default();
        let mut unmerged: Vec<Range<Round>> = Vec::new();
        for (stream, rows) in self.rows.iter().enumerate() {
            // The runs of a stream with gaps are on the heap, and fetching them is most of the work.
            if let Some([first, .., last]) = self.rows.get(stream + PREFETCH_DISTANCE).map(RoundSet::runs) {
                [first, last].into_iter().for_each(prefetch);
            }
            let before = coverage.readings;
            for rounds in window.ranges() {
                let runs = rows.runs_within(&rounds);
                let Some((first, last)) = runs.first().zip(runs.last()) else { continue };
                let own = first.rounds.start.max(rounds.start)..last.rounds.end.min(rounds.end);
                coverage.readings += last.rank_of(own.end) - first.rank_of(own.start);
                // After the first few streams, most add no round.
                if coverage.rounds.count_within(&own) < own.end.abs_diff(own.start) {
                    unmerged
                        .extend(runs.iter().map(|run| run.rounds.start.max(own.start)..run.rounds.end.min(own.end)));
                }
            }
            coverage.streams += u64::from(coverage.readings > before);
            if unmerged.len() > COVERAGE_BATCH + coverage.rounds.runs().len() {
                coverage.rounds = coverage.rounds.ranges().chain(unmerged.drain(..)).collect();
            }
        }
        coverage.rounds = coverage.rounds.ranges().chain(unmerged).collect();
        coverage
    }
}

/// Checks that a version of the task has these measures and rounds.
pub(crate) fn check_runs(task: &Task, runs: &[EncryptedRun]) -> Result<(), Error> {
    let span = task.calendar().span();
    for run in runs {
        if usize::from(run.measure) >= task.measures().len() || task.width(run.measure) != usize::from(run.width) {
            return Err(error::no_such_measure(run.measure));
        }
        if run.first < span.start || run.rounds().end > span.end {
            return Err(veilsum_task::outside_calendar(run.first));
        }
    }
    Ok(())
}

/// Cuts `rounds` wherever the generation changes. `revised` has the stretches whose generation is not zero, and loses
/// those that are passed, so calls must come in order.
#[inline]
pub(crate) fn for_each_generation(
    revised: &mut &[Stretch],
    mut rounds: Range<Round>,
    mut visit: impl FnMut(Range<Round>, Generation),
) {
    while !rounds.is_empty() {
        let (end, generation) = match revised.first() {
            None => (rounds.end, 0),
            Some(next) if next.rounds.end <= rounds.start => {
                *revised = &revised[1..];
                continue;
            }
            Some(next) if next.rounds.start <= rounds.start => (next.rounds.end.min(rounds.end), next.generation),
            Some(next) => (next.rounds.start.min(rounds.end), 0),
        };
        visit(rounds.start..end, generation);
        rounds.start = end;
    }
}
