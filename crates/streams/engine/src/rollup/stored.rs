//! Complete blocks as a database keeps them.

use veilsum_core::message;
use veilsum_sfss::RoundSet;

use super::layout::{Line, blocks_of};
use super::{ALL_STREAMS, Block, Rollups};

/// A block's lines, one after another.
pub(crate) struct StoredBlock(Vec<u64>);

message!(StoredBlock = Rollup { 0 });

impl Rollups {
    pub(crate) fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// The numbers of the stored blocks that are not those of the data, once the `outdated` rounds have changed too.
    pub(crate) fn stale(&self, outdated: &RoundSet) -> Vec<i64> {
        let touched = outdated.ranges().flat_map(|rounds| self.blocks.range(blocks_of(&rounds)));
        self.unsaved.iter().chain(touched.map(|(number, _)| number)).copied().collect()
    }

    /// The newest complete blocks that are not stored, until they have used up `bytes`.
    pub(crate) fn unsaved(&self, bytes: &mut usize) -> Vec<(i64, StoredBlock)> {
        let complete = self.unsaved.iter().rev().filter(|number| self.is_complete(**number));
        let fits = |_: &&i64| std::mem::replace(bytes, bytes.saturating_sub(self.block_bytes())) > 0;
        complete
            .take_while(fits)
            .map(|number| (*number, StoredBlock(self.blocks[number].lines.as_flattened().into())))
            .collect()
    }

    /// Notes that the database has none of the [stale](Rollups::stale) blocks or of the `removed` ones, but for those `stored` anew.
    pub(crate) fn note_saved(&mut self, removed: impl Iterator<Item = i64>, stored: &[i64]) {
        let unsaved = std::mem::take(&mut self.unsaved).into_iter().chain(removed);
        self.unsaved = unsaved.filter(|&number| self.is_complete(number)).collect();
        stored.iter().for_each(|number| _ = self.unsaved.remove(number));
    }

    fn is_complete(&self, number: i64) -> bool {
        self.blocks.get(&number).is_some_and(|block| block.streams == ALL_STREAMS)
    }

    /// Takes a stored block of the data as it is now. One that it cannot use is to be removed, as nothing would keep it right.
    pub(crate) fn load(&mut self, number: i64, StoredBlock(words): StoredBlock) {
        let (lines, rest): (&[Line], _) = words.as_chunks();
        let fits = self.layout.as_ref().is_some_and(|layout| lines.len() == layout.lines() && rest.is_empty());
        if fits && self.occupied.first_within(&(number..number + 1)).is_some() {
            self.blocks.insert(number, Block { streams: ALL_STREAMS, lines: lines.into() });
            self.lacking.remove(&number);
            self.keep_to_room();
        } else {
            self.unsaved.insert(number);
        }
    }
}
