//! Rollups: this server's shares at each node of the small lanes, added up over all streams, for each value and round.
//!
//! Shares are linear, so a query gets from these the very words that it would get from the streams. The other server need not
//! know which way it went.
//!
//! Rounds are cut into *blocks*. A block counts the streams below some number, and each change to one of those changes it at
//! once. So a block can be [built](build) a few streams at a time, between uploads, and is *complete* once it counts them all.

mod build;
mod layout;
mod query;
mod stored;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

pub(crate) use build::{Filed, Turn};
use layout::{Layout, Line, ROUNDS, blocks_of, in_block, places};
pub(crate) use query::Lookup;
use veilsum_protocol::EncryptedRun;
use veilsum_sfss::{KeyStore, Round, RoundSet};
use veilsum_task::Task;

/// What a complete block has for the streams that it counts.
const ALL_STREAMS: usize = usize::MAX;

/// The rollups of one version of the task. They have no blocks until they are given room. A copy shares each block
/// until one of the two changes it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rollups {
    layout: Option<Arc<Layout>>,
    /// The most blocks that it may have. It keeps the newest.
    room: usize,
    /// The numbers of all blocks in which any stream has had a reading, whether or not they are kept.
    occupied: RoundSet,
    blocks: BTreeMap<i64, Block>,
    /// The occupied blocks that are not complete, or not kept.
    lacking: BTreeSet<i64>,
    /// The blocks that have come, changed or gone since they were last stored.
    unsaved: BTreeSet<i64>,
    enrolled: Enrolled,
}

#[derive(Clone, Debug)]
struct Block {
    /// It counts the streams below this one.
    streams: usize,
    lines: Arc<[Line]>,
}

/// The first few streams, each counted once, whatever it has reported.
#[derive(Clone, Debug, Default)]
struct Enrolled {
    streams: usize,
    /// For each node of all indexes.
    counts: Vec<u64>,
}

/// One of a store's streams.
#[derive(Clone, Copy)]
pub(crate) struct Stream<'a> {
    pub(crate) task: &'a Task,
    pub(crate) keys: &'a [KeyStore],
    pub(crate) number: usize,
}

/// Values that a stream gains or loses, and the rounds in which it gains or loses a row by that.
#[derive(Clone, Copy)]
pub(crate) struct Readings<'a> {
    pub(crate) runs: &'a [EncryptedRun],
    pub(crate) rows: &'a RoundSet,
}

impl Rollups {
    /// Whether it has any block, and so must be told of every change.
    pub(crate) fn is_in_use(&self) -> bool {
        !self.blocks.is_empty()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.blocks.len() * self.block_bytes()
    }

    /// The nodes at which each value is added up.
    pub(crate) fn nodes(&self) -> usize {
        self.layout.as_ref().map_or(0, |layout| layout.nodes())
    }

    fn block_bytes(&self) -> usize {
        self.layout.as_ref().map_or(0, |layout| layout.lines() * size_of::<Line>())
    }

    /// Lets it take up to `bytes`, and returns how many it needs of these.
    pub(crate) fn set_room(&mut self, task: &Task, bytes: usize) -> usize {
        if bytes > 0 && self.layout.is_none() {
            self.layout = Layout::new(task).map(Arc::new);
            self.enrolled.counts = vec![0; self.nodes()];
        }
        self.room = bytes.checked_div(self.block_bytes()).unwrap_or(0);
        self.keep_to_room();
        self.room.min(self.occupied.count() as usize) * self.block_bytes()
    }

    fn keep_to_room(&mut self) {
        while self.blocks.len() > self.room {
            self.blocks.keys().next().copied().into_iter().for_each(|oldest| self.drop_block(oldest));
        }
    }

    fn drop_block(&mut self, number: i64) {
        self.blocks.remove(&number);
        self.lacking.insert(number);
        self.unsaved.insert(number);
    }

    /// Adds an empty block that counts no stream, unless it has one, or newer ones take all the room. Returns whether it has one.
    fn begin(&mut self, number: i64) -> bool {
        let has_room =
            self.blocks.len() < self.room || self.blocks.keys().next().is_some_and(|&oldest| oldest <= number);
        if let Some(layout) = self.layout.as_ref().filter(|_| has_room) {
            let lines = || std::iter::repeat_n([0; ROUNDS], layout.lines()).collect();
            self.blocks.entry(number).or_insert_with(|| Block { streams: 0, lines: lines() });
            self.keep_to_room();
        }
        has_room
    }

    /// Notes that a block now counts so many `streams`.
    fn advance(&mut self, number: i64, streams: usize) {
        self.blocks.entry(number).and_modify(|block| block.streams = streams);
        if streams == ALL_STREAMS {
            self.lacking.remove(&number);
            self.unsaved.insert(number);
        }
    }

    /// Notes that some stream is about to have readings in `rounds`. A block that had none is complete from the start.
    pub(crate) fn expect(&mut self, rounds: &Range<Round>) {
        for number in self.occupy(rounds).ranges().flatten() {
            if self.begin(number) {
                self.advance(number, ALL_STREAMS);
            }
        }
    }

    /// Notes that some stream has readings in `rounds`, and returns the blocks that had none.
    pub(crate) fn occupy(&mut self, rounds: &Range<Round>) -> RoundSet {
        let numbers = blocks_of(rounds);
        if self.occupied.count_within(&numbers) == numbers.end.abs_diff(numbers.start) {
            return RoundSet::default();
        }
        let new = RoundSet::from(numbers.clone()).without(&self.occupied);
        self.lacking.extend(new.ranges().flatten());
        self.occupied.cover(numbers);
        new
    }

    /// Adds `sign` times some of a stream's readings to the blocks that count that stream.
    pub(crate) fn add(&mut self, stream: Stream<'_>, readings: Readings<'_>, sign: i64) {
        self.add_where(stream, readings, sign, |block| stream.number < block.streams);
    }

    fn add_where(&mut self, stream: Stream<'_>, readings: Readings<'_>, sign: i64, test: impl Fn(&Block) -> bool) {
        let Rollups { layout: Some(layout), blocks, unsaved, .. } = self else { return };
        // Most changes to rounds without blocks need no walk.
        let meets = |run: &EncryptedRun| blocks.range(blocks_of(&run.rounds())).any(|(_, block)| test(block));
        if !readings.runs.iter().any(meets) {
            return;
        }
        for shares in layout.open(stream.task, stream.keys, stream.number) {
            let rows = readings.rows.ranges().filter(|_| layout.has_row_column()).map(|rounds| (rounds, None));
            for (rounds, run) in rows.chain(readings.runs.iter().map(|run| (run.rounds(), Some(run)))) {
                for (&number, block) in blocks.range_mut(blocks_of(&rounds)).filter(|(_, block)| test(block)) {
                    let (lines, rounds) = (Arc::make_mut(&mut block.lines), in_block(number, &rounds));
                    match run {
                        Some(run) => shares.add_run(lines, run, &rounds, sign),
                        None => shares.add_counts(lines, None, &rounds, sign),
                    }
                    unsaved.insert(number);
                }
            }
        }
    }

    /// Drops the blocks that have any of `rounds` and count `stream`, so that they are built again.
    pub(crate) fn discard(&mut self, stream: usize, rounds: &RoundSet) {
        let touched = rounds.ranges().flat_map(|rounds| self.blocks.range(blocks_of(&rounds)));
        let lost: Vec<i64> = touched.filter(|(_, block)| stream < block.streams).map(|(&number, _)| number).collect();
        lost.into_iter().for_each(|number| self.drop_block(number));
    }

    /// Adds `sign` times a stream to the enrolled, if they count it.
    pub(crate) fn add_enrolled(&mut self, stream: Stream<'_>, sign: i64) {
        if let Some(layout) = self.layout.as_ref().filter(|_| stream.number < self.enrolled.streams) {
            let shares = layout.open(stream.task, stream.keys, stream.number);
            shares.for_each(|shares| shares.add_stream(&mut self.enrolled.counts, sign));
        }
    }

    /// Forgets the rounds before `first_kept`, which all streams lose.
    pub(crate) fn purge(&mut self, first_kept: Round) {
        let first_block = first_kept.div_euclid(ROUNDS as i64);
        let kept = self.blocks.split_off(&first_block);
        self.unsaved.extend(std::mem::replace(&mut self.blocks, kept).into_keys());
        self.lacking = self.lacking.split_off(&first_block);
        self.occupied = self.occupied.within(&(first_block..i64::MAX));
        if let Some(block) = self.blocks.get_mut(&first_block) {
            let purged = places(&in_block(first_block, &(Round::MIN..first_kept)));
            Arc::make_mut(&mut block.lines).iter_mut().for_each(|line| line[purged.clone()].fill(0));
            self.unsaved.insert(first_block);
        }
    }
}
