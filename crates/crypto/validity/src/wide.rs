//! Lanes too wide to list, which are checked where a query visits them.
//!
//! A node of a full lane is known to be dead, or to be the stream's own and to add values in range. The same follows for its
//! children if at most one of them is live, and if together they add what it adds. So trust is handed down, lane by lane,
//! along the paths to the visited nodes.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use veilsum_core::tile::Backend;
use veilsum_core::tweak;
use veilsum_sfss::{Generation, PackedKey, Round};

use crate::digest::Hasher;
use crate::frontier::{Frontier, Opened};
use crate::scheme::{FINGERPRINT_WORK, NODE_WORK};
use crate::{Error, Scheme, Shape, Verifier, zeroed};

/// The ways from a shape's last full lane to the nodes that a query visits below it.
#[derive(Debug)]
pub struct Paths {
    shape: Arc<Shape>,
    /// For each wide lane that is checked, its parents in the lane above.
    parents: Vec<Vec<u128>>,
}

/// [`Paths`] with all their nodes listed, ready for any number of streams.
#[derive(Debug)]
pub struct Descent {
    /// For each wide lane that is checked, a group of parents and then one of children.
    frontier: Frontier,
}

/// Consecutive rounds of one value in one generation.
#[derive(Clone, Debug)]
pub struct Piece {
    /// The value's number in the masks.
    pub value: u32,
    /// The generation of the masks.
    pub generation: Generation,
    /// The rounds, none of which is missing.
    pub rounds: Range<Round>,
}

impl Paths {
    /// `visited` has a depth and a position for each node. There are no paths if all lie in full lanes.
    ///
    /// It refuses a node that is not declared, in any lane, since no check says what a stream has there.
    pub fn new(shape: &Arc<Shape>, visited: impl Iterator<Item = (u32, u128)>) -> Result<Option<Paths>, Error> {
        let (full, mut parents) = (shape.full_lanes(), Vec::<Vec<u128>>::new());
        for (depth, position) in visited {
            let lane = shape.lanes.binary_search(&depth).ok().filter(|&lane| shape.is_declared(lane, position));
            let wide = (lane.ok_or(Error::Unfitting)? + 1).saturating_sub(full);
            parents.resize_with(parents.len().max(wide), Vec::new);
            for (parents, above) in parents[..wide].iter_mut().zip(&shape.lanes[full - 1..]) {
                let parent = position >> (depth - above);
                parents.extend((parents.last() != Some(&parent)).then_some(parent));
            }
        }
        for parents in &mut parents {
            parents.sort_unstable();
            parents.dedup();
        }
        Ok((!parents.is_empty()).then(|| Paths { shape: Arc::clone(shape), parents }))
    }

    /// How many wide lanes are checked.
    pub fn lanes(&self) -> usize {
        self.parents.len()
    }

    /// The parents and children in all lanes. Each takes an AES block for each boundary of a piece.
    pub fn nodes(&self) -> u64 {
        let under = |(lane, parents): (usize, &Vec<u128>)| {
            let children = parents.iter().map(|&parent| self.shape.children(lane, parent));
            children.map(|children| children.end() - children.start() + 2).sum::<u128>()
        };
        self.by_lane().map(under).sum::<u128>().try_into().unwrap_or(u64::MAX)
    }

    /// About what it costs, in AES blocks, to reach and hash them in one tree of one stream.
    pub fn key_work(&self) -> u64 {
        self.nodes().saturating_mul(FINGERPRINT_WORK + 2 * NODE_WORK)
    }

    /// Lists the nodes.
    pub fn descent(&self) -> Descent {
        let groups = self.by_lane().flat_map(|(lane, parents)| {
            let children = parents.iter().flat_map(|&parent| self.shape.children(lane, parent));
            [(lane - 1, parents.clone()), (lane, children.collect())]
        });
        Descent { frontier: Frontier::new(&self.shape.lanes, groups.collect()) }
    }

    fn by_lane(&self) -> impl Iterator<Item = (usize, &Vec<u128>)> {
        (self.shape.full_lanes()..).zip(&self.parents)
    }
}

impl Descent {
    /// One server's digest of a stream's keys in `trees`, which have the paths' shape. The other server has the same if each
    /// live parent has one live child, which counts once.
    pub fn key_digest(&self, scheme: &Scheme, verifier: &Verifier, trees: Range<usize>) -> [u8; 32] {
        let mut hasher = Hasher::new("wide");
        for tree in trees {
            let (reached, fixes) =
                (self.frontier.walk(scheme.relation.backend, &verifier.keys[tree]), scheme.lanes_of(tree));
            let indicator =
                |group: usize| reached.indicators(group).expose().iter().fold(0u64, |sum, own| sum.wrapping_add(*own));
            for (children, group) in self.frontier.groups().iter().enumerate().skip(1).step_by(2) {
                reached.hash_fingerprints(children, &verifier.fixes[fixes.start + group.lane], &mut hasher);
                hasher.words(&[indicator(children - 1).wrapping_sub(indicator(children))]);
            }
        }
        hasher.finish()
    }

    /// Calls `add` with the place of each of `pieces`, the number of a checked lane, and this server's residue there. Residues
    /// add up over pieces, and the other server has the same if the children add what their parents add.
    ///
    /// `ciphertext_sum` gives the sum of a piece's ciphertexts, for the piece's place and a lane's place in the tree. The server
    /// must itself have checked that the device sent each of these ciphertexts, in the piece's generation. With any others, the
    /// residues would differ exactly if the stream lies under the parents.
    pub fn residues(
        &self,
        backend: Backend,
        key: &PackedKey,
        pieces: &[Piece],
        ciphertext_sum: impl Fn(usize, usize) -> u64,
        mut add: impl FnMut(usize, usize, u64),
    ) {
        // A piece that starts where the last one ended shares that boundary.
        let (mut tweaks, mut ends) = (Vec::with_capacity(pieces.len() + 1), Vec::with_capacity(pieces.len()));
        for Piece { value, generation, rounds } in pieces {
            let [start, end] = [rounds.start, rounds.end].map(|round| tweak::mask(*value, *generation, round));
            tweaks.extend((tweaks.last() != Some(&start)).then_some(start));
            ends.push(tweaks.len());
            tweaks.push(end);
        }
        let (opened, mut masks): (Opened, _) = (self.frontier.walk(backend, key).open(), zeroed(2 * tweaks.len()));
        let (parents_masks, childrens_masks) = masks.expose_mut().split_at_mut(tweaks.len());
        for (checked, [parents, children]) in self.frontier.groups().as_chunks().0.iter().enumerate() {
            opened.masks(2 * checked, &tweaks, parents_masks);
            opened.masks(2 * checked + 1, &tweaks, childrens_masks);
            for (piece, &end) in ends.iter().enumerate() {
                let share = |group: usize, lane: usize, masks: &[u64]| {
                    let unmasking = masks[end - 1].wrapping_sub(masks[end]);
                    opened.indicator(group).wrapping_mul(ciphertext_sum(piece, lane)).wrapping_add(unmasking)
                };
                let above = share(2 * checked, parents.lane, parents_masks);
                add(piece, checked, above.wrapping_sub(share(2 * checked + 1, children.lane, childrens_masks)));
            }
        }
    }
}
