//! All seeds of sixteen but one, from four oblivious transfers.
//!
//! One party grows a tree whose first level is the two keys of the first transfer. For each further level it sends the XOR of the
//! left children and that of the right ones, each under one key of a transfer. The other party can then fill in every node but
//! those on one path, which turns away from each of its choices.

use subtle::{Choice, ConditionallySelectable};
use veilsum_core::{AesHash, Secret};

/// The transfers behind one tree.
pub(crate) const LEVELS: usize = 4;
pub(crate) const LEAVES: usize = 1 << LEVELS;

/// For each level but the first, its two sums under their keys.
pub(crate) type Sums = [[u128; 2]; LEVELS - 1];

/// Bit `l` of a leaf's number is the side that it takes at level `l`.
type Leaves = Secret<[u128; LEAVES]>;

/// Replaces the nodes of the level above with their children. `salt` is public, and differs between sessions.
fn grow(nodes: &mut Leaves, level: usize, salt: u128) -> (&mut [u128], &mut [u128]) {
    let (left, right) = nodes.expose_mut()[..2 << level].split_at_mut(1 << level);
    for (left, right) in left.iter_mut().zip(&mut *right) {
        let parent = AesHash::new(*left);
        (*left, *right) = (parent.hash(0, salt), parent.hash(0, salt ^ 1));
    }
    (left, right)
}

fn sum(nodes: &[u128]) -> u128 {
    nodes.iter().fold(0, |sum, node| sum ^ node)
}

/// All leaves, from both keys of each transfer.
pub(crate) fn whole(keys: &[[u128; 2]; LEVELS], salt: u128) -> (Leaves, Sums) {
    let mut nodes = Secret::new([0; LEAVES]);
    nodes.expose_mut()[..2].copy_from_slice(&keys[0]);
    let sums = std::array::from_fn(|above| {
        let (left, right) = grow(&mut nodes, above + 1, salt);
        [sum(left) ^ keys[above + 1][0], sum(right) ^ keys[above + 1][1]]
    });
    (nodes, sums)
}

/// From the keys that the low bits of `choices` picked. Leaf `n` stands at `n` XOR the number of the missing one, so that no
/// address depends on a choice. The first place holds no leaf.
pub(crate) fn punctured(keys: &[u128; LEVELS], choices: u8, sums: &Sums, salt: u128) -> Leaves {
    let mut nodes = Secret::new([0; LEAVES]);
    nodes.expose_mut()[1] = keys[0];
    for (level, [left_sum, right_sum]) in (1..).zip(sums) {
        let choice = Choice::from(choices >> level & 1);
        let (missing_side, chosen_side) = grow(&mut nodes, level, salt);
        for (missing, chosen) in missing_side.iter_mut().zip(&mut *chosen_side) {
            u128::conditional_swap(missing, chosen, !choice);
        }
        chosen_side[0] = u128::conditional_select(left_sum, right_sum, choice) ^ keys[level] ^ sum(&chosen_side[1..]);
    }
    nodes
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn every_choice_gives_all_leaves_but_its_complement() {
        let keys: [[u128; 2]; LEVELS] = rand_chacha::ChaCha8Rng::seed_from_u64(1).random();
        let (all, sums) = whole(&keys, 7);
        for choices in 0..LEAVES {
            let picked = std::array::from_fn(|level| keys[level][choices >> level & 1]);
            let (known, missing) = (punctured(&picked, choices as u8, &sums, 7), !choices % LEAVES);
            assert!((1..LEAVES).all(|place| known.expose()[place] == all.expose()[place ^ missing]));
            assert!(!known.expose().contains(&all.expose()[missing]));
        }
    }
}
