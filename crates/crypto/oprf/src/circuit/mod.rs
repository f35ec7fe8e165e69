//! Boolean circuits with a key, a block and an output.

mod aes;
mod bristol;

pub use bristol::{BitOrder, WireOrder};

/// Each makes one wire, and names earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Gate {
    Xor(u32, u32),
    And(u32, u32),
    Not(u32),
    Constant(bool),
}

/// A circuit of XOR, AND and NOT gates. Its key, block and output are each a big-endian number.
#[derive(Clone, Debug)]
pub struct Circuit {
    /// The first wires are the key's bits from the lowest, and then the block's.
    pub(crate) key_bits: usize,
    pub(crate) block_bits: usize,
    pub(crate) gates: Vec<Gate>,
    /// The output wires, from the lowest bit.
    pub(crate) outputs: Vec<u32>,
}

impl Circuit {
    /// Adds a gate, and returns its wire.
    fn push(&mut self, gate: Gate) -> u32 {
        self.gates.push(gate);
        (self.key_bits + self.block_bits + self.gates.len() - 1) as u32
    }

    /// The numbers of its AND gates and of its XOR gates.
    pub fn gate_counts(&self) -> (usize, usize) {
        let count = |is_counted: fn(&&Gate) -> bool| self.gates.iter().filter(is_counted).count();
        (count(|gate| matches!(gate, Gate::And(..))), count(|gate| matches!(gate, Gate::Xor(..))))
    }
}
