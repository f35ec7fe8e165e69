//! Writing a shard's files, and writing them anew without erased enrolments.

use std::ops::{Deref, Range};

use veilsum_common::Error;
use veilsum_core::Secret;
use veilsum_protocol::Stretch;
use veilsum_sfss::{Round, RoundSet};

use super::catalog::RoundFile;
use super::columns::{Runs, encode_keys};
use super::{Archive, Directory, Export};
use crate::store::Store;

impl Export {
    /// Writes the keys of the shard's new enrolments up to `end`, and what memory has of `rounds`. Returns whether that
    /// was anything.
    ///
    /// The store is borrowed anew for each file, and not held while that is written.
    pub(crate) fn extend<S: Deref<Target = Store>>(
        &mut self,
        end: usize,
        rounds: &RoundSet,
        archive: &Archive,
        store: impl Fn() -> Result<S, Error>,
    ) -> Result<bool, Error> {
        let (files_before, place) = (self.shard.files().count(), (self.version, self.shard.number));
        let (new, (trees, measures)) =
            (self.shard.streams.end..end, store().map(|store| (store.trees(), store.measures()))?);
        for tree in trees.filter(|_| !new.is_empty()) {
            let (len, keys) =
                store().map(|store| (store.keys(tree).exported_len(), store.keys(tree).export(new.clone())))?;
            let file = archive.directory.write_keys(place, tree, new.start, len, keys.expose())?;
            self.shard.keys.push((tree as u32, file));
        }
        self.shard.streams.end = end;
        self.filed.resize_with(self.shard.streams.len(), Vec::new);
        for measure in measures {
            let mut left = rounds.clone();
            while let Some((period, span, runs)) =
                store().map(|store| self.next_file(&store, measure, &left, archive))?
            {
                left = left.within(&(period.end..Round::MAX));
                let file = archive.directory.write_runs(place, &period, measure, runs)?;
                self.shard.rounds.push(RoundFile { measure, span, file });
            }
        }
        self.filed.iter_mut().for_each(join_stretches);
        Ok(self.shard.files().count() > files_before)
    }

    /// The first period in which memory has any of `rounds`, the span of these, and their runs, which it notes as filed.
    fn next_file(
        &mut self,
        store: &Store,
        measure: u16,
        rounds: &RoundSet,
        archive: &Archive,
    ) -> Option<(Range<Round>, Range<Round>, Runs)> {
        let all = &store.series(measure)[self.shard.streams.clone()];
        let firsts = all.iter().filter_map(|series| rounds.ranges().find_map(|due| series.rounds().first_within(&due)));
        let first = firsts.min()?;
        let (period, mut end, mut runs) = (archive.period_of(first), first, Runs::default());
        let due = rounds.within(&period);
        for (stream, filed) in self.shard.streams.clone().zip(&mut self.filed) {
            for run in due.ranges().flat_map(|rounds| store.runs(measure, stream, rounds)) {
                runs.push(
                    stream,
                    run.first,
                    run.generation,
                    run.ciphertexts.iter().flat_map(|word| word.to_le_bytes()),
                );
                filed.push(run.stretch());
                end = end.max(run.rounds().end);
            }
        }
        Some((period, first..end, runs))
    }

    /// Replaces each file that has anything of the `erased` enrolments, which are all of the shard's, in order. The server
    /// has erased `total` enrolments. `blank` has one enrolment without keys. The old files stay, for running queries and until the database names the new ones.
    pub(crate) fn erase(
        &mut self,
        erased: &[usize],
        total: usize,
        blank: &Store,
        directory: &Directory,
    ) -> Result<(), Error> {
        let (is_erased, mut files) = (|stream: usize| erased.binary_search(&stream).is_ok(), directory.reader());
        for (tree, file) in &mut self.shard.keys {
            *file = directory.current(file, total)?;
            let blank = blank.keys(*tree as usize).export(0..1);
            let (mut first, mut keys, mut has_changed) = (None, Secret::new(Vec::new()), false);
            files.keys(file, |stream, key| {
                let kept = if is_erased(stream) { blank.expose() } else { key };
                (first, has_changed) = (first.or(Some(stream)), has_changed || kept != key);
                keys.expose_mut().extend_from_slice(kept);
                Some(())
            })?;
            if let Some(first) = first.filter(|_| has_changed) {
                *file = directory.rewrite(file, total, encode_keys(first, blank.expose().len(), keys.expose()))?;
            }
        }
        for RoundFile { file, .. } in &mut self.shard.rounds {
            *file = directory.current(file, total)?;
            let (mut runs, mut has_changed) = (Runs::default(), false);
            files.runs(file, |row| {
                match is_erased(row.enrolment) {
                    true => has_changed = true,
                    false => runs.push(
                        row.enrolment,
                        row.first_round,
                        row.generation.unwrap_or(0),
                        row.words.iter().copied(),
                    ),
                }
                Some(())
            })?;
            if has_changed {
                *file = directory.rewrite(file, total, runs.encode())?;
            }
        }
        for &stream in erased {
            self.filed[stream - self.shard.streams.start].clear();
        }
        self.erased = erased.len();
        Ok(())
    }
}

fn join_stretches(filed: &mut Vec<Stretch>) {
    filed.sort_unstable_by_key(|stretch| (stretch.measure, stretch.generation, stretch.rounds.start));
    filed.dedup_by(|next, last| {
        let is_continued =
            (last.measure, last.generation, last.rounds.end) == (next.measure, next.generation, next.rounds.start);
        last.rounds.end = if is_continued { next.rounds.end } else { last.rounds.end };
        is_continued
    });
}
