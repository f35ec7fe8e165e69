//! The parts of AES (FIPS 197) on plain bytes, with no branch or index that depends on one.

pub(crate) const ROUNDS: usize = 10;

/// What the S-box adds last.
pub(crate) const AFFINE_CONSTANT: u8 = 0x63;

pub(crate) fn double(byte: u8) -> u8 {
    byte << 1 ^ (byte >> 7).wrapping_neg() & 0x1b
}

fn multiply(left: u8, right: u8) -> u8 {
    (0..8).rev().fold(0, |product, bit| double(product) ^ (right >> bit & 1).wrapping_neg() & left)
}

/// The linear part of what the S-box does after inverting.
pub(crate) fn smear(byte: u8) -> u8 {
    (0..5).fold(0, |sum, turn| sum ^ byte.rotate_left(turn))
}

pub(crate) fn sbox(byte: u8) -> u8 {
    let power_127 = (0..6).fold(byte, |power, _| multiply(multiply(power, power), byte));
    smear(multiply(power_127, power_127)) ^ AFFINE_CONSTANT
}

/// What a byte of the state is made of: plain bits, shares of them, or wires.
pub(crate) trait Bytes {
    type Byte: Copy;

    fn xor(&mut self, left: Self::Byte, right: Self::Byte) -> Self::Byte;
    fn double(&mut self, byte: Self::Byte) -> Self::Byte;
    fn add_constant(&mut self, byte: Self::Byte, constant: u8) -> Self::Byte;
    fn sbox(&mut self, byte: Self::Byte) -> Self::Byte;

    fn add(&mut self, left: [Self::Byte; 16], right: [Self::Byte; 16]) -> [Self::Byte; 16] {
        std::array::from_fn(|place| self.xor(left[place], right[place]))
    }

    /// ShiftRows, and MixColumns in every round but the last.
    fn diffuse(&mut self, state: [Self::Byte; 16], round: usize) -> [Self::Byte; 16] {
        let shifted: [Self::Byte; 16] = std::array::from_fn(|place| state[(place + 4 * (place % 4)) % 16]);
        if round == ROUNDS {
            return shifted;
        }
        let below = |place: usize, rows: usize| place / 4 * 4 + (place + rows) % 4;
        let pairs: [Self::Byte; 16] = std::array::from_fn(|place| self.xor(shifted[place], shifted[below(place, 1)]));
        std::array::from_fn(|place| {
            let (doubled, others) =
                (self.double(pairs[place]), self.xor(shifted[below(place, 1)], pairs[below(place, 2)]));
            self.xor(doubled, others)
        })
    }

    /// The key of `round`, from that of the round before.
    fn next_key(&mut self, mut key: [Self::Byte; 16], round: usize) -> [Self::Byte; 16] {
        let mut word = [13, 14, 15, 12].map(|place| self.sbox(key[place]));
        word[0] = self.add_constant(word[0], (1..round).fold(1, |constant, _| double(constant)));
        for place in 0..16 {
            key[place] = self.xor(key[place], if place < 4 { word[place] } else { key[place - 4] });
        }
        key
    }
}

/// Bytes in the clear. The linear steps work on XOR shares as well.
pub(crate) struct Plain;

impl Bytes for Plain {
    type Byte = u8;

    fn xor(&mut self, left: u8, right: u8) -> u8 {
        left ^ right
    }

    fn double(&mut self, byte: u8) -> u8 {
        double(byte)
    }

    fn add_constant(&mut self, byte: u8, constant: u8) -> u8 {
        byte ^ constant
    }

    fn sbox(&mut self, byte: u8) -> u8 {
        sbox(byte)
    }
}
