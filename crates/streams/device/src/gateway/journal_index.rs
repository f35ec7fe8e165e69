//! Where the journal has each stream's open rounds. No I/O.
//!
//! Each such round has a block of consecutive keys, so the index does not grow with the round's events.

use std::collections::BTreeMap;
use std::ops::Range;

use veilsum_task::Round;

/// The most events in one stream's round, which are all in memory while it is combined. It is also the size of a block
/// of keys, as every entry has an event.
pub(super) const MAX_ROUND_EVENTS: usize = 1 << 20;

const BLOCK: u64 = MAX_ROUND_EVENTS as u64;

/// The entries of one device that wait for the end of one round.
#[derive(Clone)]
pub(super) struct Waiting {
    pub(super) due: Round,
    pub(super) device: u32,
    pub(super) keys: Range<u64>,
    pub(super) events: usize,
}

#[derive(Default)]
pub(super) struct JournalIndex {
    rounds: BTreeMap<(Round, u32), Waiting>,
    next_block: u64,
}

impl JournalIndex {
    /// In order of round.
    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Waiting> {
        self.rounds.values()
    }

    /// How many more events may wait for a device's round.
    pub(super) fn room(&self, due: Round, device: u32) -> usize {
        MAX_ROUND_EVENTS.saturating_sub(self.rounds.get(&(due, device)).map_or(0, |waiting| waiting.events))
    }

    /// The key for a further entry of a device's round. Call [`JournalIndex::add`] once it is stored.
    pub(super) fn next_key(&mut self, due: Round, device: u32) -> u64 {
        if let Some(waiting) = self.rounds.get(&(due, device)) {
            return waiting.keys.end;
        }
        self.next_block += 1;
        (self.next_block - 1) * BLOCK
    }

    /// Adds a stored entry. Those of one round come in order of their keys.
    pub(super) fn add(&mut self, due: Round, device: u32, key: u64, events: usize) {
        let waiting = self.rounds.entry((due, device)).or_insert(Waiting { due, device, keys: key..key, events: 0 });
        waiting.keys.end = key + 1;
        waiting.events += events;
        self.next_block = self.next_block.max(key / BLOCK + 1);
    }

    pub(super) fn remove(&mut self, waiting: &Waiting) {
        self.rounds.remove(&(waiting.due, waiting.device));
    }

    pub(super) fn remove_device(&mut self, device: u32) {
        self.rounds.retain(|_, waiting| waiting.device != device);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_round_takes_one_place_and_stays_within_its_keys() {
        let mut index = JournalIndex::default();
        let (first, second) = (index.next_key(7, 0), index.next_key(7, 1));
        index.add(7, 0, first, 1);
        index.add(7, 1, second, 1);
        while index.room(7, 0) > 0 {
            let key = index.next_key(7, 0);
            index.add(7, 0, key, 1);
        }
        let keys = Vec::from_iter(index.iter().map(|waiting| waiting.keys.clone()));
        assert_eq!(keys, [first..second, second..second + 1]);

        let mut reloaded = JournalIndex::default();
        reloaded.add(7, 1, second, 5);
        assert_eq!((reloaded.room(7, 1), reloaded.next_key(8, 1)), (MAX_ROUND_EVENTS - 5, second + BLOCK));
    }
}
