//! A *hollow* copy of a store has its keys, its rollups and who reported when, but not its ciphertexts. That is all that a
//! plan or a query from rollups needs, so these can go on with the newest changes while a long query has the whole store.

use veilsum_sfss::RoundSet;

use super::Store;
use crate::series::Series;

impl Store {
    pub(crate) fn hollow(&self) -> Store {
        let outside = |measure: u16| {
            let rounds = |(stream, series): (usize, &Series)| match self.archived(measure, stream) {
                Some(archived) => archived.with(series.rounds()),
                None => series.rounds().clone(),
            };
            self.series(measure).iter().enumerate().map(rounds).collect()
        };
        let mut hollow = self.copy_around(self.measures().map(outside).collect());
        hollow.grow_to(self.streams());
        hollow
    }

    /// A copy of a hollow store, with the few ciphertexts that changes have brought it.
    pub(crate) fn hollow_again(&self) -> Store {
        let (series, latest, revised) = (self.series.clone(), self.latest.clone(), self.revised.clone());
        Store { series, latest, revised, ..self.copy_around(self.archived.clone()) }
    }

    fn copy_around(&self, archived: Vec<Vec<RoundSet>>) -> Store {
        Store {
            keys: self.keys.clone(),
            verifiers: vec![None; self.streams()],
            archived,
            rollups: self.rollups.clone(),
            rows: self.rows.clone(),
            successors: self.successors.clone(),
            devices: self.devices.clone(),
            first_enrolments: self.first_enrolments.clone(),
            ingested_runs: self.ingested_runs,
            ..Store::new(&self.task, self.role())
        }
    }

    /// Takes from the `whole` store the ciphertexts that a change to a stream's `rounds` will have to take out of the rollups.
    pub(crate) fn fetch(&mut self, whole: &Store, stream: usize, rounds: &RoundSet) {
        for measure in self.measures() {
            let Some(outside) = self.archived[usize::from(measure)].get_mut(stream) else { continue };
            let wanted = rounds.shared_with(outside);
            let runs: Vec<_> = wanted.ranges().flat_map(|rounds| whole.runs(measure, stream, rounds)).collect();
            if runs.is_empty() {
                continue;
            }
            *outside = outside.without(&runs.iter().map(|run| run.rounds()).collect());
            self.series[usize::from(measure)][stream].insert(&runs);
            for run in runs.iter().filter(|run| run.generation > 0) {
                self.note_generation(stream, run);
            }
        }
    }
}
