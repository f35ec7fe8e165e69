//! What an analyst is told of the data, in order to make the servers' plan.
//!
//! Who reported in a window would tell a small group from an empty one, however it were rounded. So
//! where small groups are hidden, the outline is made from the whole task's data, and the window
//! only cuts it. No choice of window then probes anything.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use veilsum_protocol::{Coverage, roughly};
use veilsum_sfss::{Round, RoundSet, Run};
use veilsum_task::Task;

use crate::Engine;
use crate::store::Store;

/// An outline is made of blocks of rounds. A long history has about this many.
const BLOCKS: u64 = 32;
const SHORTEST_BLOCK: u64 = 4;

/// An outline leaves out a gap in the data only if it has this many blocks.
const BLOCKS_IN_GAP: i64 = 16;

pub(crate) fn coverage(engine: &Engine, window: &RoundSet) -> Coverage {
    let (task, stores) = (engine.task(), &engine.stores);
    let Some(least) = task.min_streams() else {
        let mut all = Coverage::default();
        for Coverage { streams, readings, rounds } in stores.iter().map(|store| store.coverage(window)) {
            let rounds = if task.budget().is_some() { all.rounds } else { all.rounds.with(&rounds) };
            all = Coverage { streams: all.streams + streams, readings: all.readings + readings, rounds };
        }
        return all;
    };
    let extent = engine.extent.get_or_init(|| extent(stores, least as usize).unwrap_or_default());
    let rounds = extent.shared_with(window).within(&task.calendar().span());
    let streams = stores.iter().map(|store| store.streams() as u64).sum::<u64>();
    Coverage { streams, readings: streams.saturating_mul(rounds.count()), rounds }
}

/// Rounds the counts up, so that they do not tell an analyst who reported.
pub(crate) fn rounded(task: &Task, exact: Coverage) -> Coverage {
    if task.privacy().is_none() {
        return exact;
    }
    let streams = roughly(exact.streams);
    // Where `readings` is made from `streams`, rounding it by itself would show that exactly.
    let readings = if task.min_streams().is_some() {
        streams.saturating_mul(exact.rounds.count())
    } else {
        roughly(exact.readings)
    };
    Coverage { streams, readings, ..exact }
}

/// Those of `rounds` in which at least `least` streams have a reading. A count by round would show them too.
pub(crate) fn well_attended(stores: &[Store], rounds: &RoundSet, least: u32) -> RoundSet {
    let Some(hull) = rounds.hull() else { return RoundSet::default() };
    let mut steps = HashMap::<Round, i64>::default();
    for run in stores.iter().flat_map(Store::rows).flat_map(|rows| rows.runs_within(&hull)) {
        *steps.entry(run.rounds.start).or_default() += 1;
        *steps.entry(run.rounds.end).or_default() -= 1;
    }
    let mut steps = Vec::from_iter(steps);
    steps.sort_unstable();
    let (mut attended, mut streams, mut start) = (RoundSet::default(), 0, Round::MIN);
    for (round, step) in steps {
        if streams >= i64::from(least) {
            attended.cover(start..round);
        }
        (streams, start) = (streams + step, round);
    }
    attended.shared_with(rounds)
}

/// Rounds that hold every reading, unless fewer than `least` devices have any.
///
/// They are the blocks that have a reading, without the short gaps between them, and a margin around the times when
/// `least` devices had begun and when that many were still going. So only a reading far from all others shows, and only
/// by its block.
fn extent(stores: &[Store], least: usize) -> Option<RoundSet> {
    let mut devices = devices(stores);
    let nth = Some(least - 1).filter(|&nth| nth < devices.len())?;
    let start = devices.select_nth_unstable_by_key(nth, |(own, _)| own.start).1.0.start;
    let end = devices.select_nth_unstable_by_key(nth, |(own, _)| Reverse(own.end)).1.0.end;
    let readings = devices.select_nth_unstable_by_key(nth, |&(_, readings)| Reverse(readings)).1.1;
    let block = 1 << (readings / BLOCKS).max(SHORTEST_BLOCK).ilog2();

    let mut occupied: RoundSet =
        [start, end].map(|edge| blocks_of(edge - block..edge + block, block)).into_iter().collect();
    for rows in stores.iter().flat_map(Store::rows) {
        cover_blocks(&mut occupied, rows.runs(), block);
    }
    let gaps = occupied.runs().windows(2).map(|pair| pair[0].rounds.end..pair[1].rounds.start);
    Some(gaps.filter(|gap| gap.end - gap.start < BLOCKS_IN_GAP * block).chain(occupied.ranges()).collect())
}

/// Adds the blocks of `runs`. Runs that have no long gap between them are taken together, and so most streams are.
fn cover_blocks(occupied: &mut RoundSet, runs: &[Run], block: i64) {
    let Some((first, last)) = runs.first().zip(runs.last()) else { return };
    let hull = first.rounds.start..last.rounds.end;
    if hull.end - hull.start - ((last.rank_of(hull.end) - first.rank) as i64) < BLOCKS_IN_GAP * block {
        return occupied.cover(blocks_of(hull, block));
    }
    let (earlier, later) = runs.split_at(runs.len() / 2);
    cover_blocks(occupied, earlier, block);
    cover_blocks(occupied, later, block);
}

fn blocks_of(rounds: Range<Round>, block: i64) -> Range<Round> {
    rounds.start.div_euclid(block) * block..(rounds.end + block - 1).div_euclid(block) * block
}

/// Each reporting device's rounds from first to last, and its readings, over all its enrolments.
fn devices(stores: &[Store]) -> Vec<(Range<Round>, u64)> {
    let (mut devices, mut positions) = (Vec::<(Range<Round>, u64)>::new(), HashMap::<u32, usize>::default());
    for store in stores {
        for (stream, rows) in store.rows().iter().enumerate() {
            let Some(own) = rows.hull() else { continue };
            if let Some(&position) = positions.get(&store.device(stream)) {
                let (hull, readings) = &mut devices[position];
                (*hull, *readings) = (hull.start.min(own.start)..hull.end.max(own.end), *readings + rows.count());
                continue;
            }
            if stores.len() > 1 || store.successors(stream).next().is_some() {
                positions.insert(store.device(stream), devices.len());
            }
            devices.push((own, rows.count()));
        }
    }
    devices
}
