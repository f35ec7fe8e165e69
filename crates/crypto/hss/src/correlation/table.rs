//! One-time truth tables: a function of two small private inputs, for one message each way.
//!
//! The paper multiplies the unit vectors of the two offsets directly, where a failure would leak an offset. Here they
//! are masked with a bilinear correlation modulo 2, from which the leakage is already removed.

use rand_core::TryCryptoRng;
use rayon::prelude::*;
use veilsum_core::noise::below;
use veilsum_core::{Role, Secret};
use veilsum_twoparty::Session;

use super::bilinear::{Bilinear, Ring, start};
use crate::error::invalid;
use crate::{Error, ServerKey, wire};

/// The time grows with the square of the table's size.
const MAX_SIDE: usize = 256;

/// One party's share of a function's table, shifted by an offset that only the leader knows and one that only the
/// helper knows.
#[derive(Debug)]
pub struct TruthTable {
    offset: Secret<usize>,
    lookup: Lookup,
}

/// A table whose offset is spent.
#[derive(Debug)]
pub struct Lookup {
    role: Role,
    sides: [usize; 2],
    entries: Secret<Vec<u64>>,
    own_place: usize,
}

impl TruthTable {
    /// One server's session for a public function, given as a row for each of the leader's inputs with an entry for
    /// each of the helper's. Each has up to 256 inputs.
    pub fn session<R>(key: &ServerKey, function: &[Vec<u64>], rng: &mut R) -> Result<Session<TruthTable>, Error>
    where
        R: TryCryptoRng + ?Sized,
    {
        let sides = [function.len(), function.first().map_or(0, Vec::len)];
        if sides.iter().any(|side| !(1..=MAX_SIDE).contains(side)) || function.iter().any(|row| row.len() != sides[1]) {
            return Err(invalid(
                "the table is ragged, empty or too large",
                format!("give it 1 to {MAX_SIDE} rows and columns"),
            ));
        }
        let (function, role) = (function.to_vec(), key.role);
        let terms = wire::id_of("table", |writer| writer.put(&function));
        start(key, &[&terms], rng, move |mut party, side| async move {
            let masks = Bilinear::make(&mut party, &side, Ring(2), sides).await?;
            let (own, other) = (role.index(), role.peer().index());
            let offset = Secret::new(below(sides[own] as u128, &mut side.stream()) as usize);
            let unit = |place: usize| u64::from(place == *offset.expose());
            let masked: Vec<bool> =
                masks.vector().iter().enumerate().map(|(place, mask)| unit(place) != *mask).collect();
            party.send(wire::pack(&masked));
            let others = wire::unpack(&party.receive(sides[other].div_ceil(8)).await?, sides[other])?;
            // With u = x + u′ and v = y + v′, u·v is x·y + u·v′ + u′·y.
            let share = |(place, product): (usize, &u64)| {
                let (row, column) = (place / sides[1], place % sides[1]);
                product
                    ^ match role {
                        Role::Leader => unit(row) & u64::from(others[column]),
                        Role::Helper => u64::from(others[row]) & masks.vector()[column],
                    }
            };
            let units = Secret::new(masks.products().iter().enumerate().map(share).collect::<Vec<u64>>());
            let entries = Secret::new(shift(&function, units.expose()));
            Ok(TruthTable { offset, lookup: Lookup { role, sides, entries, own_place: 0 } })
        })
    }

    /// Spends the table on this party's input. The number is for the other party, and is uniform.
    pub fn mask(self, input: usize) -> Result<(usize, Lookup), Error> {
        let side = self.lookup.sides[self.lookup.role.index()];
        if input >= side {
            return Err(invalid("the input is outside the table", format!("give one below {side}")));
        }
        let own_place = (input + self.offset.expose()) % side;
        Ok((own_place, Lookup { own_place, ..self.lookup }))
    }
}

impl Lookup {
    /// This party's share of the function's value, from the other's number. The value is the XOR of both shares.
    pub fn finish(self, others: usize) -> Result<u64, Error> {
        let [row, column] = if self.role == Role::Leader { [self.own_place, others] } else { [others, self.own_place] };
        if row >= self.sides[0] || column >= self.sides[1] {
            return Err(invalid("the other party's number is outside the table", "pass on what its `mask` gave"));
        }
        Ok(self.entries.expose()[row * self.sides[1] + column])
    }
}

/// The XOR of the function's table shifted by each pair of offsets whose bit is set.
fn shift(function: &[Vec<u64>], bits: &[u64]) -> Vec<u64> {
    let (rows, columns) = (function.len(), function[0].len());
    let twice: Vec<Vec<u64>> = function.iter().map(|row| row.repeat(2)).collect();
    let mut entries = vec![0; rows * columns];
    entries.par_chunks_mut(columns).enumerate().for_each(|(row, entries)| {
        for (place, bit) in bits.iter().enumerate() {
            let shifted = &twice[(row + rows - place / columns) % rows][columns - place % columns..];
            for (entry, value) in entries.iter_mut().zip(shifted) {
                *entry ^= value & bit.wrapping_neg();
            }
        }
    });
    entries
}
