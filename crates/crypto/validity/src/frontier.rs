//! Walking one stream's tree to many nodes, level by level. No branch or address depends on a seed or a control bit.
//!
//! A query fills the AES pipeline with many streams. A check has only one, and fills it with that stream's nodes.

use alloc::vec;
use alloc::vec::Vec;

use subtle::{Choice, ConditionallySelectable};
use veilsum_core::tile::Backend;
use veilsum_core::tweak::{INDICATOR, MASK_KEY, SEED_BITS};
use veilsum_core::{Keystream, Secret};
use veilsum_sfss::PackedKey;

use crate::digest::{Fingerprint, Hasher, fingerprint};
use crate::{LowBit, Wiped, zeroed};

/// Some nodes of one lane, whose shares are added up.
#[derive(Debug)]
pub(crate) struct Group {
    /// The lane's place among the tree's lanes.
    pub(crate) lane: usize,
    pub(crate) depth: u32,
    /// Rising.
    pub(crate) positions: Vec<u128>,
    /// The place of each among the nodes of its level.
    places: Vec<u32>,
}

/// Groups of nodes, and the paths to them.
#[derive(Debug, Default)]
pub(crate) struct Frontier {
    /// For each level below the root, each node's parent's place in the level above, doubled, plus its side.
    levels: Vec<Vec<u32>>,
    /// In order of depth.
    groups: Vec<Group>,
}

/// What one key has at a frontier.
pub(crate) struct Reached<'a> {
    frontier: &'a Frontier,
    key: &'a PackedKey,
    cipher: Keystream,
    /// For each group.
    nodes: Vec<Wiped<u128>>,
}

/// What the shares of a frontier's groups are made of.
pub(crate) struct Opened {
    pub(crate) cipher: Keystream,
    /// For each group, its nodes' mask keys, and the sum of their indicator shares.
    pub(crate) groups: Vec<(Wiped<u128>, Secret<u64>)>,
}

impl Frontier {
    /// `groups` has a place in `lanes` and rising positions for each, and is in order of depth.
    pub(crate) fn new(lanes: &[u32], groups: Vec<(usize, Vec<u128>)>) -> Frontier {
        let group =
            |(lane, positions): (usize, Vec<u128>)| Group { lane, depth: lanes[lane], positions, places: vec![] };
        let mut groups: Vec<Group> = groups.into_iter().map(group).collect();
        let deepest = groups.last().map_or(0, |group| group.depth);
        let (mut levels, mut below) = (Vec::new(), Vec::<u128>::new());
        for depth in (0..=deepest).rev() {
            let mut level: Vec<u128> = below.iter().map(|position| position >> 1).collect();
            level.extend(groups.iter().filter(|group| group.depth == depth).flat_map(|group| &group.positions));
            level.sort();
            level.dedup();
            let place = |position: u128| level.partition_point(|&other| other < position) as u32;
            for group in groups.iter_mut().filter(|group| group.depth == depth) {
                group.places = group.positions.iter().map(|&position| place(position)).collect();
            }
            if depth < deepest {
                levels.push(below.iter().map(|position| place(position >> 1) << 1 | (position & 1) as u32).collect());
            }
            below = level;
        }
        levels.reverse();
        Frontier { levels, groups }
    }

    pub(crate) fn groups(&self) -> &[Group] {
        &self.groups
    }

    pub(crate) fn walk<'a>(&'a self, backend: Backend, key: &'a PackedKey) -> Reached<'a> {
        let widest = self.levels.iter().map(Vec::len).max().unwrap_or(1).next_multiple_of(Keystream::GROUP);
        let (cipher, mut buffer) = (Keystream::new(backend, key.aes_key()), zeroed::<u128>(2 * widest));
        let (mut level, mut next) = buffer.expose_mut().split_at_mut(widest);
        level[0] = key.root();
        let (mut nodes, mut depth) = (Vec::with_capacity(self.groups.len()), 0);
        for group in &self.groups {
            while depth < group.depth {
                descend(&cipher, key.corrections(depth), level, &self.levels[depth as usize], next);
                (level, next, depth) = (next, level, depth + 1);
            }
            nodes.push(Secret::new(group.places.iter().map(|&place| level[place as usize]).collect()));
        }
        Reached { frontier: self, key, cipher, nodes }
    }
}

fn descend(cipher: &Keystream, corrections: [u128; 2], parents: &[u128], steps: &[u32], children: &mut [u128]) {
    // A seed's low bit is clear, so H(seed, side) is H(seed ⊕ side, 0) ⊕ side, and one tweak serves both sides.
    for (child, &step) in children.iter_mut().zip(steps) {
        *child = parents[step as usize / 2] & SEED_BITS | u128::from(step & 1);
    }
    cipher.hash_each(&mut children[..steps.len().next_multiple_of(Keystream::GROUP)], 0);
    let low_bit = LowBit::new();
    for (child, &step) in children.iter_mut().zip(steps) {
        *child ^= u128::from(step & 1) ^ corrections[step as usize % 2] & low_bit.mask(parents[step as usize / 2]);
    }
}

pub(crate) fn control_bit(node: u128) -> Choice {
    Choice::from(node as u8 & 1)
}

impl Reached<'_> {
    /// Hashes each node's fingerprint, with `fix` where its control bit is set.
    pub(crate) fn hash_fingerprints(&self, group: usize, fix: &Fingerprint, hasher: &mut Hasher) {
        let Group { depth, positions, .. } = &self.frontier.groups[group];
        for (&position, &node) in positions.iter().zip(self.nodes[group].expose()) {
            let mut fixed = fingerprint(self.key.aes_key(), *depth, position, node);
            let mask = u8::conditional_select(&0, &u8::MAX, control_bit(node));
            fixed.iter_mut().zip(fix).for_each(|(byte, fix)| *byte ^= fix & mask);
            hasher.bytes(&fixed);
        }
    }

    /// Each node's indicator share.
    pub(crate) fn indicators(&self, group: usize) -> Wiped<u64> {
        let (nodes, output) = (self.nodes[group].expose(), self.key.output(self.frontier.groups[group].lane));
        let mut pads: Wiped<u128> = Secret::new(nodes.iter().map(|node| node & SEED_BITS).collect());
        self.cipher.hash_each(pads.expose_mut(), MASK_KEY);
        self.cipher.hash_each(pads.expose_mut(), INDICATOR);
        let share = |(&pad, &node): (&u128, &u128)| {
            (pad as u64).wrapping_add(u64::conditional_select(&0, &output, control_bit(node)))
        };
        Secret::new(pads.expose().iter().zip(nodes).map(share).collect())
    }

    pub(crate) fn open(self) -> Opened {
        let Reached { frontier, key, cipher, nodes } = self;
        let open = |(mut nodes, group): (Wiped<u128>, &Group)| {
            let mut controls = 0u64;
            for node in nodes.expose_mut() {
                (controls, *node) = (controls.wrapping_add(*node as u64 & 1), *node & SEED_BITS);
            }
            cipher.hash_each(nodes.expose_mut(), MASK_KEY);
            let mut indicator = Secret::new(controls.wrapping_mul(key.output(group.lane)));
            cipher.add_hashes(nodes.expose(), &[INDICATOR], core::slice::from_mut(indicator.expose_mut()));
            (nodes, indicator)
        };
        let groups = nodes.into_iter().zip(&frontier.groups).map(open).collect();
        Opened { cipher, groups }
    }
}

impl Opened {
    /// The sum of a group's indicator shares.
    pub(crate) fn indicator(&self, group: usize) -> u64 {
        *self.groups[group].1.expose()
    }

    /// Sets `masks[n]` to the sum of a group's masks at `tweaks[n]`.
    pub(crate) fn masks(&self, group: usize, tweaks: &[u128], masks: &mut [u64]) {
        masks.fill(0);
        self.cipher.add_hashes(self.groups[group].0.expose(), tweaks, masks);
    }
}
