//! Shanks's baby-step giant-step search for a small discrete logarithm.

use alloc::vec::Vec;
use core::iter::{from_fn, successors};

use curve25519_dalek::constants::RISTRETTO_BASEPOINT_POINT;
use curve25519_dalek::{RistrettoPoint, Scalar};

use super::DecryptionShare;
use super::total::combine;
use crate::Error;

/// Elements that are encoded with one inversion between them.
const BATCH: usize = 256;

/// A table that finds any total whose size is within a bound. It serves any number of totals, under any keys.
///
/// The table's length and the longest search both grow with the square root of the bound. **The time of a search
/// depends on the total.**
pub struct Search {
    bound: u64,
    /// For each j below the stride: the encoding that [`walk`] gives j·G, and j. Sorted.
    baby_steps: Vec<([u8; 32], u32)>,
}

veilsum_core::opaque_debug!(Search);

/// The encodings of twice each of `start`, `start + step` and so on. Only doubles can be encoded in batches, and
/// doubling is one-to-one in a group of odd order.
fn walk(start: RistrettoPoint, step: RistrettoPoint) -> impl Iterator<Item = [u8; 32]> {
    let mut points = successors(Some(start), move |point| Some(point + step));
    let batches = from_fn(move || {
        let batch: Vec<RistrettoPoint> = points.by_ref().take(BATCH).collect();
        Some(RistrettoPoint::double_and_compress_batch(&batch))
    });
    batches.flatten().map(|encoding| encoding.to_bytes())
}

impl Search {
    /// The largest bound, whose table takes 13 MB.
    pub const MAX_BOUND: u64 = 1 << 36;

    /// Prepares for totals from −`bound` to `bound`.
    pub fn new(bound: u64) -> Result<Search, Error> {
        if bound > Search::MAX_BOUND {
            return Err(Error::SearchTooLarge(bound));
        }
        let stride = (2 * bound).isqrt() as u32 + 1;
        let mut baby_steps = Vec::with_capacity(stride as usize);
        baby_steps.extend(walk(RistrettoPoint::default(), RISTRETTO_BASEPOINT_POINT).zip(0..stride));
        baby_steps.sort_unstable();
        Ok(Search { bound, baby_steps })
    }

    /// The total, from the leader's and the helper's shares.
    pub fn find(&self, shares: &[DecryptionShare; 2]) -> Result<i64, Error> {
        let (stride, multiple) = (self.baby_steps.len() as u64, |n: u64| RistrettoPoint::mul_base(&Scalar::from(n)));
        let giant_steps = walk(combine(shares)? + multiple(self.bound), -multiple(stride));
        let shifted = giant_steps.zip(0..stride).find_map(|(encoding, giant)| {
            let place = self.baby_steps.binary_search_by(|(baby, _)| baby.cmp(&encoding)).ok()?;
            Some(giant * stride + u64::from(self.baby_steps[place].1))
        });
        let total = shifted.map(|shifted| shifted as i64 - self.bound as i64);
        total.filter(|total| total.unsigned_abs() <= self.bound).ok_or(Error::OutsideSearch(self.bound))
    }
}
