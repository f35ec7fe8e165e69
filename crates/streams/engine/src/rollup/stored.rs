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

    /// The blocks that are to be stored anew, or removed, by their numbers. Those that have any of the `outdated` rounds are removed.
    pub(crate) fn unsaved(&self, outdated: &RoundSet) -> Vec<(i64, Option<StoredBlock>)> {
        let stored = |number: &i64| {
            let block = self.blocks.get(number).filter(|block| block.streams == ALL_STREAMS);
            (*number, block.map(|block| StoredBlock(block.lines.as_flattened().into())))
        };
        let removed = outdated.ranges().flat_map(|rounds| self.blocks.range(blocks_of(&rounds)));
        self.unsaved.iter().map(stored).chain(removed.map(|(&number, _)| (number, None))).collect()
    }

    pub(crate) fn note_saved(&mut self) {
        self.unsaved.clear();
    }

    /// Takes a stored block of the data as it is now. One that it cannot use is to be removed, as nothing would keep it right.
    pub(crate) fn load(&mut self, number: i64, StoredBlock(words): StoredBlock) {
        let (lines, rest): (&[Line], _) = words.as_chunks();
        let fits = self.layout.as_ref().is_some_and(|layout| lines.len() == layout.lines() && rest.is_empty());
        if fits && self.occupied.first_within(&(number..number + 1)).is_some() {
            self.blocks.insert(number, Block { streams: ALL_STREAMS, lines: lines.into() });
            self.keep_to_room();
        } else {
            self.unsaved.insert(number);
        }
    }
}
