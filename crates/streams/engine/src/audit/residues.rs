//! Each stream's residues: what its parents in a lane add to a cell of the table, less what their children add.
//!
//! Residues add up over rounds, but their hashes do not, and each server cuts time into memory and files in its own way. So a
//! cell stays *open*, as plain words, until all its rounds are in. It is then hashed by itself, and the hashes are XORed. That
//! is safe in any order, as they are under a key that no device has.

use std::ops::Range;

use rayon::prelude::*;
use veilsum_common::{Cancellation, Error};
use veilsum_core::{AesHash, Secret, fields};
use veilsum_sfss::Round;
use veilsum_task::Measure;
use veilsum_validity::wide::Piece;

use super::Audit;
use crate::error;
use crate::evaluate::Scan;
use crate::job::Job;
use crate::pass::Source;
use crate::store::for_each_generation;

/// The most words in the open cells of all streams.
const MAX_OPEN_WORDS: u64 = 1 << 27;

/// The streams that a thread takes at once.
const STREAMS_AT_ONCE: usize = 64;

/// What some rounds of consecutive streams have come to.
#[derive(Default)]
pub(crate) struct Residues {
    /// The number of the first stream.
    pub(crate) first: usize,
    /// For each stream, the hashes of its closed cells.
    pub(super) digests: Vec<u128>,
    /// The open cells, rising.
    open: Vec<usize>,
    /// For each stream, tree, open cell and checked lane.
    words: Vec<u64>,
}

fields!(Residues { first, digests, open, words });

/// Where a piece's ciphertexts are, and which cell it goes to.
struct Origin {
    measure: u16,
    part: usize,
    ranks: Range<u64>,
    cell: usize,
}

/// The cells of a job that sum ciphertexts, and of whose windows any passes `test`. They are rising.
pub(crate) fn cells_where(job: &Job, test: impl Fn(&Range<Round>) -> bool) -> Vec<usize> {
    let mut cells = Vec::new();
    for pass in &job.passes {
        if let Source::Sums(..) = pass.source {
            cells.extend(pass.windows().iter().filter(|(rounds, _)| test(rounds)).map(|&(_, cell)| cell));
        }
    }
    cells.sort_unstable();
    cells.dedup();
    cells
}

impl Audit<'_> {
    /// The words that `open` cells take for each stream, if that is within the limit.
    pub(crate) fn open_words(&self, scan: Scan<'_>, open: &[usize]) -> Result<usize, Error> {
        let each = scan.tree_layouts().len() * open.len() * self.lanes;
        match (each as u64).saturating_mul(scan.store.streams() as u64) {
            words if words > MAX_OPEN_WORDS => Err(error::too_many_totals(words, MAX_OPEN_WORDS)),
            _ => Ok(each),
        }
    }

    /// Puts together the residues of an archive's shards, which have the `open` cells. There are none if they do not fit.
    pub(crate) fn join(&self, scan: Scan<'_>, open: Vec<usize>, shards: Vec<Residues>) -> Option<Residues> {
        let (streams, each) = (scan.store.streams(), self.open_words(scan, &open).ok()?);
        let mut all = Residues { first: 0, digests: vec![0; streams], open, words: vec![0; streams * each] };
        for Residues { first, digests, open, words } in shards {
            let own = all.digests.get_mut(first..first.checked_add(digests.len())?)?;
            (open == all.open && words.len() == digests.len() * each).then(|| own.copy_from_slice(&digests))?;
            all.words[first * each..][..words.len()].copy_from_slice(&words);
        }
        Some(all)
    }

    /// Adds the rounds that the store has in memory to the `earlier` ones, and closes all cells but those in `open`.
    pub(crate) fn absorb(
        &self,
        scan: Scan<'_>,
        mut earlier: Residues,
        open: Vec<usize>,
        cancellation: &Cancellation,
    ) -> Result<Residues, Error> {
        let (streams, [before, after]) =
            (scan.store.streams(), [&earlier.open, &open].map(|own| self.open_words(scan, own)));
        let (before, after, mut digests) = (before?, after?, std::mem::take(&mut earlier.digests));
        digests.resize(streams, 0);
        // A word to spare for each stream lets the chunks line up when no cell is open.
        let mut words = vec![0; streams * after.max(1)];
        let chunks = digests.par_chunks_mut(STREAMS_AT_ONCE).zip(words.par_chunks_mut(STREAMS_AT_ONCE * after.max(1)));
        chunks.enumerate().try_for_each_init(
            || Absorber::new(self, scan, [&earlier.open, &open]),
            |absorber, (chunk, (digests, words))| {
                (chunk * STREAMS_AT_ONCE..).zip(digests).zip(words.chunks_mut(after.max(1))).try_for_each(
                    |((stream, digest), words)| {
                        *digest ^= absorber.absorb(stream, &earlier.words[stream * before..][..before], words);
                        cancellation.check()
                    },
                )
            },
        )?;
        words.truncate(streams * after);
        Ok(Residues { first: earlier.first, digests, open, words })
    }
}

/// One thread's buffers.
struct Absorber<'a> {
    audit: &'a Audit<'a>,
    scan: Scan<'a>,
    /// The cells that were open, and those that stay so.
    open: [&'a [usize]; 2],
    hash: (AesHash, Secret<u128>),
    pieces: Vec<Piece>,
    origins: Vec<Origin>,
    /// For each cell and checked lane. They are all zero between trees.
    sums: Vec<u64>,
}

impl<'a> Absorber<'a> {
    fn new(audit: &'a Audit<'a>, scan: Scan<'a>, open: [&'a [usize]; 2]) -> Absorber<'a> {
        let half = |half: usize| u128::from_le_bytes(audit.key.expose().as_chunks().0[half]);
        let (hash, sums) = ((AesHash::new(half(0)), Secret::new(half(1))), vec![0; scan.job.cells * audit.lanes]);
        Absorber { audit, scan, open, hash, pieces: Vec::new(), origins: Vec::new(), sums }
    }

    /// Takes a stream's words of the cells that were open, writes those of the cells that stay so, and returns the hashes of the rest.
    fn absorb(&mut self, stream: usize, earlier: &[u64], later: &mut [u64]) -> u128 {
        self.list_pieces(stream);
        let (Scan { backend, store, .. }, lanes, [was_open, stays_open]) = (self.scan, self.audit.lanes, self.open);
        let (mut earlier, mut later, mut digest) = (earlier.iter(), later.iter_mut(), 0);
        let words_of = |cell: &usize| cell * lanes..(cell + 1) * lanes;
        for layout in self.scan.tree_layouts() {
            was_open.iter().flat_map(words_of).zip(&mut earlier).for_each(|(word, earlier)| self.sums[word] = *earlier);
            if !self.pieces.is_empty() {
                let ciphertext_sum = |piece: usize, lane: usize| {
                    let Origin { measure, part, ref ranks, .. } = self.origins[piece];
                    let word = store.task.first_word(measure, part, layout) + lane;
                    store.series(measure)[stream].sum(ranks, store.task.width(measure), word)
                };
                let add = |piece: usize, lane: usize, residue: u64| {
                    let sum = &mut self.sums[self.origins[piece].cell * lanes + lane];
                    *sum = sum.wrapping_add(residue);
                };
                self.audit.descent.residues(
                    backend,
                    &store.keys(layout.number).key(stream),
                    &self.pieces,
                    ciphertext_sum,
                    add,
                );
            }
            for (word, later) in stays_open.iter().flat_map(words_of).zip(&mut later) {
                *later = std::mem::take(&mut self.sums[word]);
            }
            for word in self.origins.iter().map(|origin| &origin.cell).chain(was_open).flat_map(words_of) {
                // A cell without rounds must add nothing, wherever it is closed. The other server has the same word, so it is no secret.
                let sum = std::mem::take(&mut self.sums[word]);
                if sum != 0 {
                    let tweak = (layout.number as u128) << 112 | (word as u128) << 64 | u128::from(sum);
                    digest ^= self.hash.0.hash(*self.hash.1.expose(), tweak);
                }
            }
        }
        digest
    }

    fn list_pieces(&mut self, stream: usize) {
        let Scan { store, job, .. } = self.scan;
        self.pieces.clear();
        self.origins.clear();
        for pass in &job.passes {
            let Source::Sums(measure, part) = pass.source else { continue };
            let mut revised =
                store.revised(measure).get(stream).map_or(&[][..], |own| own.meeting(measure, pass.span()));
            pass.for_each_piece(store, stream, |run, rounds, cell| {
                for_each_generation(&mut revised, rounds, |rounds, generation| {
                    self.origins.push(Origin {
                        measure,
                        part,
                        ranks: run.rank_of(rounds.start)..run.rank_of(rounds.end),
                        cell,
                    });
                    self.pieces.push(Piece { value: Measure::value_number(measure, part), generation, rounds });
                });
            });
        }
    }
}
