//! A shared bit, unless any of some others is set.
//!
//! As words, the bit less the sum of its vetoes is 1 exactly if the bit is set and they are all clear. So any number of
//! them take one conversion each and one comparison together, where a tree of ANDs would take a round trip for each level.

use crate::{Error, Party, SharedBits, require};

impl Party {
    /// Each of `bits`, cleared if any of its `vetoes` is set. `pairs` holds the position of a bit with that of one of its
    /// vetoes. It takes two round trips for up to 63 vetoes on a bit, and three for up to 2^18 − 1.
    pub async fn unless_any(
        &mut self,
        bits: &SharedBits,
        vetoes: &SharedBits,
        pairs: &[(u32, u32)],
    ) -> Result<SharedBits, Error> {
        let fits = |&(bit, veto): &(u32, u32)| (bit as usize) < bits.len() && (veto as usize) < vetoes.len();
        require(pairs.iter().all(fits), "position of a bit")?;
        let both = SharedBits::from_low_bits(bits.expose().iter().chain(vetoes.expose()).copied());
        let mut words = self.to_arithmetic(&both).await?;
        let (scores, vetoes) = words.expose_mut().split_at_mut(bits.len());
        let mut counts = vec![0u64; scores.len()];
        for &(bit, veto) in pairs {
            scores[bit as usize] = scores[bit as usize].wrapping_sub(vetoes[veto as usize]);
            counts[bit as usize] += 1;
        }
        let most = counts.into_iter().max().unwrap_or(0);
        self.at_least(scores, 1, most.max(1).ilog2() + 1).await
    }
}
