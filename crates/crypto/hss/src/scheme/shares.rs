//! Level 2 of the paper: a server's shares of a memory value y, and of y times each key.
//!
//! The leader's share less the helper's is the value, modulo 2^640. So a share on its own is uniform, and it never
//! grows. Before a share becomes an exponent it is *lifted*: both servers add one random number and keep the low bits.
//! The difference then holds over the integers, unless both land at the edge of that range, which each can see.

use crypto_bigint::U640;
use rand_core::Rng;
use veilsum_core::Secret;
use veilsum_core::codec::{DecodeError, Reader, Writer};

use super::parameters::Layout;

pub(crate) type Wide = U640;

pub(crate) fn random_wide(bits: u32, rng: &mut impl Rng) -> Wide {
    let mut bytes = Secret::new([0; Wide::BYTES]);
    rng.fill_bytes(&mut bytes.expose_mut()[..bits.div_ceil(8) as usize]);
    low_bits(&Wide::from_le_slice(bytes.expose()), bits)
}

pub(crate) fn low_bits(number: &Wide, bits: u32) -> Wide {
    number & Wide::MAX.shr_vartime(Wide::BITS - bits)
}

pub(crate) fn low_u128(number: &Wide) -> u128 {
    u128::from_le_bytes(std::array::from_fn(|byte| number.to_le_bytes()[byte]))
}

/// A share of `width` bits, and whether it is at the edge for values of up to `value_bits` and either sign.
pub(crate) fn lift(share: &Wide, width: u32, value_bits: u32, common: &mut impl Rng) -> (Wide, bool) {
    let lifted = low_bits(&share.wrapping_add(&random_wide(width, common)), width);
    let top = lifted.shr_vartime(value_bits);
    (lifted, (top == Wide::ZERO) | (top == low_bits(&Wide::MAX, width - value_bits)))
}

pub(crate) struct Shares(Secret<Vec<Wide>>);

/// What a ciphertext is raised to, for multiplicative shares of its message times a memory value.
pub(crate) struct Exponents {
    /// The exponent for a ciphertext's body.
    pub(crate) value: Wide,
    /// The exponents for a ciphertext's base, under each key. They are negated, so that no inverse is needed.
    pub(crate) keys: Secret<Vec<Wide>>,
    pub(crate) is_at_edge: bool,
}

impl FromIterator<Wide> for Shares {
    fn from_iter<Parts: IntoIterator<Item = Wide>>(parts: Parts) -> Shares {
        Shares(Secret::new(parts.into_iter().collect()))
    }
}

impl Clone for Shares {
    fn clone(&self) -> Shares {
        self.parts().iter().copied().collect()
    }
}

impl Shares {
    /// The share of the value, and then that under each key.
    pub(crate) fn parts(&self) -> &[Wide] {
        self.0.expose()
    }

    pub(crate) fn value(&self) -> &Wide {
        &self.parts()[0]
    }

    pub(crate) fn plus(&self, other: &Shares) -> Shares {
        self.parts().iter().zip(other.parts()).map(|(own, other)| own.wrapping_add(other)).collect()
    }

    pub(crate) fn minus(&self, other: &Shares) -> Shares {
        self.parts().iter().zip(other.parts()).map(|(own, other)| own.wrapping_sub(other)).collect()
    }

    /// Multiplies the shares by `bit`, in constant time.
    pub(crate) fn times(&self, bit: bool) -> Shares {
        self.parts().iter().map(|part| part.wrapping_mul(&Wide::from_u8(bit.into()))).collect()
    }

    pub(crate) fn random(parts: usize, rng: &mut impl Rng) -> Shares {
        (0..parts).map(|_| random_wide(Wide::BITS, rng)).collect()
    }

    /// The leader's and the helper's shares of values in the clear.
    pub(crate) fn deal(&self, rng: &mut impl Rng) -> [Shares; 2] {
        let helpers = Shares::random(self.parts().len(), rng);
        [self.plus(&helpers), helpers]
    }

    /// For a value from −`max` to `max`, whose share is lifted to `width` bits. Those under keys get as many more.
    pub(crate) fn exponents(&self, layout: &Layout, width: u32, max: u64, common: &mut impl Rng) -> Exponents {
        let value_bits = u64::BITS - max.leading_zeros();
        let (value, mut is_at_edge) = lift(self.value(), width, value_bits, common);
        let keys = self.parts()[1..].iter().map(|part| {
            let (lifted, edge) =
                lift(&part.wrapping_neg(), layout.key_bits + width, layout.key_bits + value_bits, common);
            is_at_edge |= edge;
            lifted
        });
        let keys = Secret::new(keys.collect());
        Exponents { value, keys, is_at_edge }
    }

    pub(crate) fn write(&self, writer: &mut Writer) {
        for part in self.parts().iter() {
            writer.array(&part.to_le_bytes());
        }
    }

    pub(crate) fn read(reader: &mut Reader<'_>, parts: usize) -> Result<Shares, DecodeError> {
        let parts = reader.repeat(parts, |reader| reader.take(Wide::BYTES).map(Wide::from_le_slice))?;
        Ok(Shares(Secret::new(parts)))
    }
}
