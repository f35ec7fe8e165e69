//! Faithful truncation: Figure 8 of the streaming FSS paper.
//!
//! Shifting each share by itself is wrong in two ways. The shares may have wrapped around 2^ℓ, and
//! their dropped bits may have carried. Both are comparisons, so with w and c as their outcomes,
//! x ≫ f = (x₀ ≫ f) + (x₁ ≫ f) − w·2^(ℓ − f) + c. The paper's prose has w·2^ℓ, which is a slip.

use veilsum_core::Secret;

use crate::{Error, Party, low_bits, require};

impl Party {
    /// Drops the low `dropped` bits of values that are shared modulo 2^`bits` and read as unsigned.
    /// The results are exact, and shared modulo 2^64. `dropped` < `bits` ≤ 64.
    pub async fn truncate(&mut self, shares: &[u64], bits: u32, dropped: u32) -> Result<Secret<Vec<u64>>, Error> {
        require(dropped < bits && bits <= 64, "number of bits")?;
        // Moved to the top, the dropped bits carry out of the word, so one batch finds both.
        let moved = shares.iter().map(|share| share.checked_shl(bits - dropped).unwrap_or(0));
        let addends = Secret::new(shares.iter().copied().chain(moved).collect::<Vec<u64>>());
        let outcomes = self.carries(addends.expose(), bits).await?;
        let outcomes = self.to_arithmetic(&outcomes).await?;

        let (wraps, carries) = outcomes.expose().split_at(shares.len());
        let modulus = 1u64.checked_shl(bits - dropped).unwrap_or(0);
        let truncated = shares.iter().zip(wraps).zip(carries).map(|((share, wrap), &carry)| {
            ((share & low_bits(bits)) >> dropped).wrapping_sub(wrap.wrapping_mul(modulus)).wrapping_add(carry)
        });
        Ok(Secret::new(truncated.collect()))
    }

    /// Like [`Party::truncate`], for values read as signed. It rounds down, as `>>` does.
    pub async fn truncate_signed(
        &mut self,
        shares: &[u64],
        bits: u32,
        dropped: u32,
    ) -> Result<Secret<Vec<u64>>, Error> {
        require(dropped < bits && bits <= 64, "number of bits")?;
        let bias = self.share_of(1 << (bits - 1));
        let unsigned = Secret::new(shares.iter().map(|share| share.wrapping_add(bias)).collect::<Vec<u64>>());
        let mut truncated = self.truncate(unsigned.expose(), bits, dropped).await?;
        for share in truncated.expose_mut().iter_mut() {
            *share = share.wrapping_sub(bias >> dropped);
        }
        Ok(truncated)
    }
}
