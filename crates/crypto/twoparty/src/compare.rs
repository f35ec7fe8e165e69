//! Comparison, digit by digit and then up a tree, as in Rathee et al., "CrypTFlow2" (2020).
//!
//! A *verdict* on some digits is two shared bits: whether the leader's are greater, and whether they
//! are equal. One lookup gives the verdict on a digit of six bits, and one joins three verdicts. The last
//! lookup takes the top bits themselves beside the verdicts, as far as it has room.

use veilsum_core::{Role, Secret};

use crate::lookup::{INPUT_BITS, MAX_WIDTH, Table, constant};
use crate::{Error, Party, SharedBits, low_bits, require};

const GREATER: u8 = 0b01;
const EQUAL: u8 = 0b10;
const MOST_JOINED: usize = MAX_WIDTH as usize / 2;

impl Party {
    /// Whether each of the leader's `values` is greater than the helper's. These are not shares, and
    /// only their low `bits` count, 64 at most.
    ///
    /// It takes a round trip for up to 6 bits, two for 19, three for 55 and four for 64.
    pub async fn greater_than(&mut self, values: &[u64], bits: u32) -> Result<SharedBits, Error> {
        require(bits <= 64, "number of bits")?;
        let room = |digits: u32| MAX_WIDTH - verdict_bits((digits as usize).min(MOST_JOINED));
        let digits = (0..).find(|&digits| digits * MAX_WIDTH + room(digits) >= bits).unwrap_or(0);
        let (low, top) = (bits.saturating_sub(room(digits)), bits.min(room(digits)).max(1));
        let (verdicts, count) = self.verdicts(values, low, digits).await?;

        let (shift, mask) = (verdict_bits(count), low_bits(bits) >> low);
        let mut inputs = Secret::new(Vec::from_iter(values.iter().map(|value| ((value >> low & mask) as u8) << shift)));
        for (digit, verdicts) in verdicts.expose().chunks(values.len().max(1)).enumerate() {
            // Nothing lies below the lowest digit, so it does not matter whether that is equal.
            let (mask, place) = if digit == 0 { (GREATER, 0) } else { (GREATER | EQUAL, 2 * digit - 1) };
            inputs.expose_mut().iter_mut().zip(verdicts).for_each(|(input, own)| *input |= (own & mask) << place);
        }
        let outcomes = self.look_up(inputs.expose(), shift + top, |own| [conclude(own, count), 0]).await?;
        Ok(SharedBits::from_low_bits(outcomes.expose().iter().copied()))
    }

    /// Cuts the low `bits` of `values` into `digits`, and joins their verdicts until at most three are left for each value. Returns
    /// all values' lowest verdicts, then their next and so on, and how many each has.
    async fn verdicts(&mut self, values: &[u64], bits: u32, digits: u32) -> Result<(Secret<Vec<u8>>, usize), Error> {
        let mut inputs = Secret::new(Vec::with_capacity(values.len() * digits as usize));
        if digits == 0 {
            return Ok((inputs, 0));
        }
        let width = bits.div_ceil(digits);
        for shift in (0..digits).map(|digit| digit * width) {
            let mask = low_bits(bits) >> shift & low_bits(width);
            inputs.expose_mut().extend(values.iter().map(|value| (value >> shift & mask) as u8));
        }
        let mut verdicts = self.look_up(inputs.expose(), width, |own| [!1 << own, 1 << own]).await?;

        let (mut each, filler) = (digits as usize, if self.role == Role::Leader { EQUAL } else { 0 });
        while each > MOST_JOINED {
            let joined = each.div_ceil(each.div_ceil(MOST_JOINED));
            inputs = Secret::new(vec![0; values.len() * each.div_ceil(joined)]);
            for digit in 0..each.next_multiple_of(joined) {
                let packed = &mut inputs.expose_mut()[digit / joined * values.len()..][..values.len()];
                let shift = digit % joined * 2;
                match verdicts.expose().get(digit * values.len()..).filter(|_| digit < each) {
                    Some(own) => packed.iter_mut().zip(own).for_each(|(packed, own)| *packed |= own << shift),
                    None => packed.iter_mut().for_each(|packed| *packed |= filler << shift),
                }
            }
            verdicts = self.look_up(inputs.expose(), 2 * joined as u32, |own| join(own, joined)).await?;
            each = each.div_ceil(joined);
        }
        Ok((verdicts, each))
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

/// The bits that the last lookup takes of so many verdicts.
fn verdict_bits(count: usize) -> u32 {
    (2 * count as u32).saturating_sub(1)
}

/// The shared bit at `place` of a lookup's input, of which the helper's share is in `own`.
fn shared_bit(own: u8, place: usize) -> Table {
    INPUT_BITS[place] ^ constant(own >> place)
}

/// The verdict on `count` neighbouring verdicts, lowest first, of which the helper's shares are `own`.
fn join(own: u8, count: usize) -> [Table; 2] {
    (1..count).fold([0, 1].map(|place| shared_bit(own, place)), |[greater_below, equal_below], verdict| {
        let [greater, equal] = [2 * verdict, 2 * verdict + 1].map(|place| shared_bit(own, place));
        [greater | (equal & greater_below), equal & equal_below]
    })
}

/// Whether the leader's value is greater. `own` has the helper's shares of `count` verdicts, and above them its top bits.
fn conclude(own: u8, count: usize) -> Table {
    let below = (1..count).fold(if count == 0 { 0 } else { shared_bit(own, 0) }, |below, verdict| {
        shared_bit(own, 2 * verdict - 1) | (shared_bit(own, 2 * verdict) & below)
    });
    // The entries that have one top lie together.
    let shift = verdict_bits(count);
    let (first, alike) = (own >> shift << shift, low_bits(1 << shift));
    !alike << first | (alike << first & below)
}
