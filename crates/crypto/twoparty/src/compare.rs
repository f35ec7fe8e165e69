//! Comparison, digit by digit and then up a tree, as in Rathee et al., "CrypTFlow2" (2020).
//!
//! A *verdict* on some digits is two shared bits: whether the leader's are greater, and whether they
//! are equal. One lookup gives the verdict on a digit of six bits, and one joins three verdicts.

use veilsum_core::{Role, Secret};

use crate::lookup::{INPUT_BITS, MAX_WIDTH, Table, constant};
use crate::{Error, Party, SharedBits, low_bits, require};

const EQUAL: u8 = 0b10;
const MOST_JOINED: usize = MAX_WIDTH as usize / 2;

impl Party {
    /// Whether each of the leader's `values` is greater than the helper's. These are not shares, and
    /// only their low `bits` count, 64 at most.
    ///
    /// It takes a round trip for up to 6 bits, two for 18, three for 54 and four for 64.
    pub async fn greater_than(&mut self, values: &[u64], bits: u32) -> Result<SharedBits, Error> {
        require(bits <= 64, "number of bits")?;
        let digits = bits.div_ceil(MAX_WIDTH).max(1);
        let width = bits.div_ceil(digits).max(1);
        let mut inputs = Secret::new(Vec::with_capacity(values.len() * digits as usize));
        for value in values.iter().map(|value| value & low_bits(bits)) {
            inputs.expose_mut().extend((0..digits).map(|digit| (value >> (digit * width) & low_bits(width)) as u8));
        }
        let mut verdicts = self.look_up(inputs.expose(), width, |own| [!1 << own, 1 << own]).await?;

        let (mut each, filler) = (digits as usize, if self.role == Role::Leader { EQUAL } else { 0 });
        while each > 1 {
            let joined = each.div_ceil(each.div_ceil(MOST_JOINED));
            let pack = |verdicts: &[u8]| {
                (0..joined).rev().fold(0, |packed, place| packed << 2 | verdicts.get(place).unwrap_or(&filler))
            };
            inputs.expose_mut().clear();
            inputs.expose_mut().extend(verdicts.expose().chunks(each).flat_map(|own| own.chunks(joined).map(pack)));
            verdicts = self.look_up(inputs.expose(), 2 * joined as u32, |own| join(own, joined)).await?;
            each = each.div_ceil(joined);
        }
        Ok(SharedBits::from_low_bits(verdicts.expose().iter().copied()))
    }

    /// Whether the two parties' `shares`, cut to their low `bits`, add up to 2^`bits` or more.
    pub async fn carries(&mut self, shares: &[u64], bits: u32) -> Result<SharedBits, Error> {
        // x + y > 2^bits − 1 exactly if x is greater than the complement of y.
        let flip = if self.role == Role::Helper { u64::MAX } else { 0 };
        let values = Secret::new(shares.iter().map(|share| share ^ flip).collect::<Vec<u64>>());
        self.greater_than(values.expose(), bits).await
    }

    /// Whether each shared value, read as signed, is at least `threshold`. Their difference must lie
    /// in −2^`bits`..2^`bits`, and `bits` be 63 at most. Traffic grows with `bits`.
    pub async fn at_least(&mut self, shares: &[u64], threshold: i64, bits: u32) -> Result<SharedBits, Error> {
        require(bits < 64, "number of bits")?;
        // With this added, the bit above the low ones is set unless the difference is negative.
        let offset = self.share_of((1u64 << bits).wrapping_sub(threshold as u64));
        let shifted = Secret::new(shares.iter().map(|share| share.wrapping_add(offset)).collect::<Vec<u64>>());
        let carries = self.carries(shifted.expose(), bits).await?;
        let tops = shifted.expose().iter().map(|share| (share >> bits) as u8);
        Ok(SharedBits::from_low_bits(tops.zip(carries.expose()).map(|(top, carry)| top ^ carry)))
    }
}

/// The verdict on `count` neighbouring verdicts, lowest first, of which the helper's shares are `own`.
fn join(own: u8, count: usize) -> [Table; 2] {
    let bit = |place: usize| INPUT_BITS[place] ^ constant(own >> place);
    (1..count).fold([bit(0), bit(1)], |[greater_below, equal_below], verdict| {
        let (greater, equal) = (bit(2 * verdict), bit(2 * verdict + 1));
        [greater | (equal & greater_below), equal & equal_below]
    })
}
