//! Key generation. No branch or address depends on the point or on a seed.

use alloc::vec::Vec;

use rand_core::TryCryptoRng;
use subtle::{Choice, ConditionallySelectable};
use veilsum_core::tweak::{INDICATOR, MASK_KEY, SEED_BITS};
use veilsum_core::{AesHash, Role, Secret};

use crate::key::PublicPart;
use crate::node::control_bit;
use crate::tree::{check_node, turn};
use crate::{Encryptor, Error, Key, Tree};

/// Enrols a stream at `point`: the device keeps the encryptor, and sends the first key to the
/// leader and the second to the helper. The point's top bit chooses the root's child.
pub fn enrol<R: TryCryptoRng + ?Sized>(tree: &Tree, point: u128, rng: &mut R) -> Result<(Encryptor, [Key; 2]), Error> {
    let Generated { keys, mask_keys, .. } = generate(tree, point, 1, rng)?;
    Ok((Encryptor::new(tree.clone(), keys[0].public.aes_key, mask_keys), keys))
}

/// Both servers' mask keys at the stream's own node, for each lane.
pub(crate) type MaskKeys = Secret<Vec<[u128; 2]>>;

pub(crate) struct Generated {
    pub(crate) keys: [Key; 2],
    pub(crate) mask_keys: MaskKeys,
    /// The helper's control bit at the stream's own node, for each lane.
    helpers_controls: Secret<Vec<u8>>,
}

impl Generated {
    /// Whether it is the helper, and not the leader, that adds a lane's correction at the stream's own node.
    pub(crate) fn helper_corrects(&self, lane: usize) -> Choice {
        self.helpers_controls.expose()[lane].into()
    }
}

pub(crate) fn generate<R: TryCryptoRng + ?Sized>(
    tree: &Tree,
    point: u128,
    payload: u64,
    rng: &mut R,
) -> Result<Generated, Error> {
    check_node(point, tree.depth())?;
    let mut random = Secret::new([[0u8; 16]; 3]);
    rng.try_fill_bytes(random.expose_mut().as_flattened_mut()).map_err(|_| Error::Randomness)?;
    let nonce = random.expose()[0];
    let seed = |party: usize| u128::from_le_bytes(random.expose()[1 + party]) & SEED_BITS;

    let aes_key = tree.aes_key(&nonce);
    let hash = AesHash::new(aes_key);
    let corrections = Vec::with_capacity(tree.depth() as usize);
    let mut public = PublicPart { nonce, aes_key, corrections, flips: 0, outputs: Vec::new() };
    let mut mask_keys = Secret::new(Vec::with_capacity(tree.lanes().len()));
    let mut helpers_controls = Secret::new(Vec::with_capacity(tree.lanes().len()));
    let mut nodes = Secret::new([seed(0), seed(1) | 1]);
    let mut level = 0;
    for &lane_depth in tree.lanes() {
        while level < lane_depth {
            let (correction, flip) = descend(&hash, nodes.expose_mut(), turn(point, tree.depth(), level));
            public.corrections.push(correction);
            public.flips |= flip << level;
            level += 1;
        }
        let lane_keys = nodes.expose().map(|node| hash.hash(node & SEED_BITS, MASK_KEY));
        public.outputs.push(output_correction(&hash, nodes.expose(), lane_keys, payload));
        mask_keys.expose_mut().push(lane_keys);
        helpers_controls.expose_mut().push((nodes.expose()[1] & 1) as u8);
    }
    let keys = [Key::new(Role::Leader, seed(0), public.clone()), Key::new(Role::Helper, seed(1), public)];
    Ok(Generated { keys, mask_keys, helpers_controls })
}

/// Moves both servers' nodes one level along the path, and returns the level's correction and flip.
///
/// The correction makes the children off the path equal, and leaves those on it with different
/// control bits.
fn descend(hash: &AesHash, nodes: &mut [u128; 2], turn: u128) -> (u128, u128) {
    let goes_right = Choice::from(turn as u8);
    let left = nodes.map(|node| hash.hash(node & SEED_BITS, 0));
    let right = nodes.map(|node| hash.hash(node & SEED_BITS, 1));
    let (left_gap, right_gap) = (left[0] ^ left[1], right[0] ^ right[1]);

    // Left in the seed's correction, the low bit would repeat one control correction, and which
    // of the two it matched would give the turn away.
    let seed_correction = u128::conditional_select(&right_gap, &left_gap, goes_right) & SEED_BITS;
    let left_control = (left_gap ^ turn ^ 1) & 1;
    let right_control = (right_gap ^ turn) & 1;

    let on_path = seed_correction | u128::conditional_select(&left_control, &right_control, goes_right);
    for (party, node) in nodes.iter_mut().enumerate() {
        let child = u128::conditional_select(&left[party], &right[party], goes_right);
        *node = child ^ u128::conditional_select(&0, &on_path, control_bit(*node));
    }
    (seed_correction | left_control, left_control ^ right_control)
}

/// `(t₀ − t₁)(payload − pad₀ + pad₁)`, where exactly one control bit is set.
fn output_correction(hash: &AesHash, nodes: &[u128; 2], mask_keys: [u128; 2], payload: u64) -> u64 {
    let [leader_pad, helper_pad] = mask_keys.map(|key| hash.hash(key, INDICATOR) as u64);
    let shortfall = payload.wrapping_sub(leader_pad).wrapping_add(helper_pad);
    u64::conditional_select(&shortfall, &shortfall.wrapping_neg(), control_bit(nodes[1]))
}
