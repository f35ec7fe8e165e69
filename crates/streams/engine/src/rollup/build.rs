//! Building the blocks that a server lacks, newest first, in turns so short that uploads hardly wait.

use std::ops::Range;

use veilsum_common::Error;
use veilsum_core::codec::Encode;
use veilsum_protocol::EncryptedRun;
use veilsum_sfss::{Round, RoundSet};
use veilsum_task::{Task, Version};

use super::layout::{ROUNDS, rounds_of};
use super::{ALL_STREAMS, Block, Readings, Rollups};
use crate::Engine;
use crate::archive::{Archive, Part};
use crate::store::Store;

/// The words of each stream in the blocks that are built together. An archive's file has as many by default.
const WORDS_AT_ONCE: usize = 1 << 10;

/// About what a walk costs for each node, in AES blocks.
const WALK_WORK: usize = 12;

/// What has come of one turn.
pub(crate) enum Turn {
    /// There is nothing to build.
    Idle,
    Worked,
    /// The next streams have rounds in these files of this version of the task.
    Needs(Version, Part),
}

/// What some of the archive's files have.
pub(crate) struct Filed {
    /// Says which files, and what no longer counted in them.
    source: (Version, Vec<u8>),
    first_stream: usize,
    store: Store,
}

impl Filed {
    pub(crate) fn read(archive: &Archive, task: &Task, part: Part) -> Result<Filed, Error> {
        let (source, first_stream) = ((task.version(), part.encode()), part.shard.streams.start);
        Ok(Filed { source, first_stream, store: part.read(task, &archive.directory)? })
    }
}

impl Engine {
    /// Lets the rollups take up to `bytes`. Later versions of the task come first.
    pub(crate) fn set_rollup_limit(&mut self, bytes: usize) {
        self.rollup_limit = bytes;
        self.stores.iter_mut().rfold(bytes, |left, store| left - store.rollups.set_room(&store.task, left));
    }

    /// The memory that its rollups take.
    pub fn rollup_bytes(&self) -> usize {
        self.stores.iter().map(|store| store.rollups.bytes()).sum()
    }

    /// Builds on for about `work` AES blocks. `filed` is what the last turn needed, if any did.
    pub(crate) fn build_rollups(&mut self, work: usize, filed: Option<&Filed>) -> Turn {
        for store in self.stores.iter_mut().rev() {
            let mut rollups = std::mem::take(&mut store.rollups);
            let turn = rollups.build(store, work, filed);
            store.rollups = rollups;
            if !matches!(turn, Turn::Idle) {
                return turn;
            }
        }
        Turn::Idle
    }
}

impl Rollups {
    /// About how many blocks are yet to be built.
    pub(crate) fn unbuilt(&self) -> usize {
        let complete = self.occupied.count() as usize - self.lacking.len();
        self.lacking.len().min(self.room.saturating_sub(complete))
    }

    fn build(&mut self, store: &Store, work: usize, filed: Option<&Filed>) -> Turn {
        let Some(layout) = self.layout.as_ref().filter(|_| self.room > 0) else { return Turn::Idle };
        let (walk, lines) = (WALK_WORK * layout.nodes(), layout.lines());
        if self.enrolled.streams < store.streams() {
            let streams = self.enrolled.streams..store.streams().min(self.enrolled.streams + work / walk + 1);
            self.enrolled.streams = streams.end;
            streams.for_each(|stream| self.add_enrolled(store.stream(stream), 1));
            return Turn::Worked;
        }
        let next_of = |number: &i64| self.blocks.get(number).map_or(0, |block| block.streams);
        let Some(first) = self.lacking.last().map(next_of) else { return Turn::Idle };
        let widest = store.measures().map(|measure| store.task.width(measure)).max().unwrap_or(1);
        let together = self.lacking.iter().rev().take_while(|number| next_of(number) == first).copied();
        let mut numbers: Vec<i64> = together.take((WORDS_AT_ONCE / ROUNDS / widest).max(1)).collect();
        numbers.retain(|&number| self.begin(number));
        if numbers.is_empty() {
            return Turn::Idle;
        }
        let rounds: RoundSet = numbers.iter().map(|&number| rounds_of(number)).collect();

        let (part, shard_end) = store.catalog.part_with(first, &rounds);
        let filed = match part {
            None => None,
            Some(part) => match filed.filter(|filed| filed.source == (store.task.version(), part.encode())) {
                None => return Turn::Needs(store.task.version(), part),
                filed => filed,
            },
        };
        let end = (first + work / (walk + lines * ROUNDS * numbers.len()) + 1).min(shard_end).min(store.streams());
        for stream in first..end {
            let (runs, rows) = (runs_of(store, filed, stream, &rounds), rounds.shared_with(&store.rows()[stream]));
            let is_being_built = |block: &Block| block.streams == first;
            self.add_where(store.stream(stream), Readings { runs: &runs, rows: &rows }, 1, is_being_built);
        }
        for number in numbers {
            self.advance(number, if end == store.streams() { ALL_STREAMS } else { end });
        }
        Turn::Worked
    }
}

/// All that counts of a stream in `rounds`, in memory or in files.
fn runs_of(store: &Store, filed: Option<&Filed>, stream: usize, rounds: &RoundSet) -> Vec<EncryptedRun> {
    let mut runs = store.runs_in(stream, rounds);
    for (filed, measure) in filed.into_iter().flat_map(|filed| store.measures().map(move |measure| (filed, measure))) {
        let archived = store.archived(measure, stream).map(|own| rounds.shared_with(own)).unwrap_or_default();
        let read = |rounds: Range<Round>| filed.store.runs(measure, stream - filed.first_stream, rounds);
        runs.extend(archived.ranges().flat_map(read));
    }
    runs
}
