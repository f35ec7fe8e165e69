//! AES-128 as a circuit, with its key schedule.
//!
//! The S-box inverts in a tower of fields, each of which is the one below with a root y of y² + y + ν. A product there
//! takes three in the field below, and so does an inverse, beside one inverse. That comes to 36 ANDs in four layers.

use std::collections::HashMap;

use super::{Circuit, Gate};
use crate::field::{self, AFFINE_CONSTANT, Bytes, ROUNDS};

/// ν for the field of 2·`half` bits. With these the tower is Conway's nimbers.
fn nu(half: usize) -> u8 {
    1 << (half - 1)
}

/// A product in the tower's field of so many bits, whose upper half is the coefficient of y.
fn tower_product(left: u8, right: u8, bits: usize) -> u8 {
    if bits == 1 {
        return left & right;
    }
    let (half, mask) = (bits / 2, (1 << (bits / 2)) - 1);
    let (high, low) =
        (tower_product(left >> half, right >> half, half), tower_product(left & mask, right & mask, half));
    let both = tower_product(left >> half ^ left & mask, right >> half ^ right & mask, half);
    (both ^ low) << half | low ^ tower_product(nu(half), high, half)
}

/// Each byte of AES's field as an element of the tower: x becomes a root of AES's polynomial.
fn isomorphism() -> [u8; 256] {
    let substitute = |polynomial: usize, root: u8| {
        (0..9).rev().fold(0, |value, degree| tower_product(value, root, 8) ^ (polynomial >> degree & 1) as u8)
    };
    let root = (2..=255).find(|&root| substitute(0x11b, root) == 0).expect("fields of one size are isomorphic");
    std::array::from_fn(|byte| substitute(byte, root))
}

struct Builder {
    circuit: Circuit,
    /// Equal gates are made once.
    known: HashMap<Gate, u32>,
    to_tower: [u8; 256],
}

impl Builder {
    fn gate(&mut self, gate: Gate) -> u32 {
        *self.known.entry(gate).or_insert_with(|| self.circuit.push(gate))
    }

    fn sum(&mut self, left: &[u32], right: &[u32]) -> Vec<u32> {
        left.iter().zip(right).map(|(&left, &right)| self.gate(Gate::Xor(left.min(right), left.max(right)))).collect()
    }

    /// Any invertible function that is linear over bits.
    fn linear(&mut self, wires: &[u32], map: impl Fn(u8) -> u8) -> Vec<u32> {
        let bit = |output: usize| {
            let terms = wires.iter().enumerate().filter(|(input, _)| map(1 << input) >> output & 1 == 1);
            let sum = terms.map(|(_, &wire)| wire).reduce(|sum, wire| self.sum(&[sum], &[wire])[0]);
            sum.expect("every bit of an invertible map depends on some input")
        };
        (0..wires.len()).map(bit).collect()
    }

    fn product(&mut self, left: &[u32], right: &[u32]) -> Vec<u32> {
        if let ([left], [right]) = (left, right) {
            return vec![self.gate(Gate::And(*left, *right))];
        }
        let half = left.len() / 2;
        let (low, high) = (self.product(&left[..half], &right[..half]), self.product(&left[half..], &right[half..]));
        let (left, right) = (self.sum(&left[..half], &left[half..]), self.sum(&right[..half], &right[half..]));
        let (both, scaled) =
            (self.product(&left, &right), self.linear(&high, |high| tower_product(nu(half), high, half)));
        [self.sum(&low, &scaled), self.sum(&both, &low)].concat()
    }

    /// The conjugate over the norm.
    fn inverse(&mut self, wires: &[u32]) -> Vec<u32> {
        let half = wires.len() / 2;
        let (low, high) = wires.split_at(half);
        let conjugate_low = self.sum(low, high);
        if half == 1 {
            return vec![conjugate_low[0], high[0]];
        }
        let scaled_square = self.linear(high, |high| tower_product(nu(half), tower_product(high, high, half), half));
        let rest = self.product(low, &conjugate_low);
        let norm = self.sum(&scaled_square, &rest);
        let inverse = self.inverse(&norm);
        [self.product(&conjugate_low, &inverse), self.product(high, &inverse)].concat()
    }
}

fn byte(wires: Vec<u32>) -> [u32; 8] {
    std::array::from_fn(|bit| wires[bit])
}

impl Bytes for Builder {
    type Byte = [u32; 8];

    fn xor(&mut self, left: [u32; 8], right: [u32; 8]) -> [u32; 8] {
        byte(self.sum(&left, &right))
    }

    fn double(&mut self, wires: [u32; 8]) -> [u32; 8] {
        byte(self.linear(&wires, field::double))
    }

    fn add_constant(&mut self, wires: [u32; 8], constant: u8) -> [u32; 8] {
        std::array::from_fn(|bit| if constant >> bit & 1 == 1 { self.gate(Gate::Not(wires[bit])) } else { wires[bit] })
    }

    fn sbox(&mut self, wires: [u32; 8]) -> [u32; 8] {
        let to_tower = self.to_tower;
        let from_tower = |element: u8| to_tower.iter().take_while(|&&other| other != element).count() as u8;
        let element = self.linear(&wires, |byte| to_tower[usize::from(byte)]);
        let inverse = self.inverse(&element);
        let smeared = self.linear(&inverse, |element| field::smear(from_tower(element)));
        self.add_constant(byte(smeared), AFFINE_CONSTANT)
    }
}

impl Circuit {
    /// AES-128, with 7,200 ANDs in 40 layers.
    pub fn aes() -> Circuit {
        let circuit = Circuit { key_bits: 128, block_bits: 128, gates: vec![], outputs: vec![] };
        let mut builder = Builder { circuit, known: HashMap::new(), to_tower: isomorphism() };
        let bytes = |first: usize| {
            std::array::from_fn(|byte| std::array::from_fn(|bit| (first + 8 * (15 - byte) + bit) as u32))
        };
        let mut key = bytes(0);
        let mut state = builder.add(bytes(128), key);
        for round in 1..=ROUNDS {
            let substituted = state.map(|byte| builder.sbox(byte));
            let diffused = builder.diffuse(substituted, round);
            key = builder.next_key(key, round);
            state = builder.add(diffused, key);
        }
        Circuit { outputs: state.into_iter().rev().flatten().collect(), ..builder.circuit }
    }
}
