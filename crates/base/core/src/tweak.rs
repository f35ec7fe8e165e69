//! The tweaks of [`AesHash`](crate::AesHash), which keep its uses in a tree apart.

/// Clears a node's control bit, leaving its seed.
pub const SEED_BITS: u128 = !1;

/// Turns a seed into its mask key. Tweaks 0 and 1 give its children.
pub const MASK_KEY: u128 = 2;

/// Turns a mask key into the pad of its node's indicator share.
///
/// The pad must not be taken from the seed's own bits: the published correction would then leak
/// 64 bits of the other server's seed.
pub const INDICATOR: u128 = 1 << 96;

/// Turns a mask key into the `index`-th block of its node's share of a longer payload.
#[inline]
pub fn payload(index: usize) -> u128 {
    3 << 96 | index as u128
}

/// The highest generation that fits a [`mask`]'s tweak.
pub const MAX_GENERATION: u32 = (1 << 30) - 1;

/// Turns a mask key into the mask at the start of `round`, for one `generation` of the stream's `value`-th value.
#[inline]
pub fn mask(value: u32, generation: u32, round: i64) -> u128 {
    u128::from(generation) << 98 | 2 << 96 | u128::from(value) << 64 | u128::from(round as u64)
}
