//! The lattice scheme's set-up as SLAP has it, by one party that all trust.

use alloc::vec;
use alloc::vec::Vec;

use rand_core::TryCryptoRng;
use veilsum_core::Secret;

use crate::{Aggregator, Error, Group, Party, random_seed};

/// Encoded keys. Each goes to its owner over a private channel.
#[derive(Debug)]
#[non_exhaustive]
pub struct Dealt {
    /// For [`Party::decode`], in the order of their positions.
    pub parties: Vec<Secret<Vec<u8>>>,
    /// The aggregator's key, for [`Aggregator::decode`].
    pub aggregator: Secret<Vec<u8>>,
}

/// Makes a lattice group's keys for one epoch. **The dealer can read every vector.**
pub fn deal<R: TryCryptoRng + ?Sized>(group: &Group, rng: &mut R) -> Result<Dealt, Error> {
    let lattice =
        group.lattice().ok_or_else(|| Error::terms("the pairwise scheme has no dealer", "set it up without one"))?;
    let (design, id) = (group.design(group.terms().parties)?, *random_seed(rng)?.expose());
    let (mut sum, mut parties) = (Secret::new(vec![0; lattice.key_words()]), Vec::new());
    for position in 0..design.size {
        let seed = random_seed(rng)?;
        lattice.add_key(&seed, sum.expose_mut());
        parties.push(Party::new(group, id, design, position, seed).encode());
    }
    Ok(Dealt { parties, aggregator: Aggregator::encode_dealt(group, &id, sum.expose()) })
}
