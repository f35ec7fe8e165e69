//! What a group agrees on.

use alloc::string::String;
use core::ops::RangeInclusive;

use crate::{Digest, hash};
use veilsum_core::codec::{Encode, Writer};
use veilsum_core::formatted;

/// How vectors are masked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheme {
    /// DIPSAUCE. A round costs a party in proportion to its committee.
    Pairwise,
    /// SLAP. A round costs a party the same in any group.
    Lattice,
}

/// Who shares keys with whom, before the beacon shuffles the parties.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Graph {
    /// A ring, with each party joined to its nearest on both sides. The degree is the least that is safe.
    Circulant,
    /// The paper's: a square, with each party joined to its row and its column.
    Rook,
    /// Every pair, as in LaSS.
    Complete,
}

/// Where the shuffle's randomness comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Beacon {
    /// A future round of drand quicknet, as well as the parties' own.
    Drand,
    /// The parties' own alone. The last to reveal sees the outcome first, and can force another draw.
    CommitReveal,
}

/// Which part of a lattice ciphertext is scaled up, out of the other's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Variant {
    /// The error, as in BGV.
    NoiseScaled,
    /// The values, as in BFV.
    MessageScaled,
}

/// What a group agrees on. [`Group::new`](crate::Group::new) checks it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Terms {
    /// Tells groups apart. Keys and messages are bound to it, and to all the rest.
    pub name: String,
    /// How vectors are masked.
    pub scheme: Scheme,
    /// The number of members.
    pub parties: u32,
    /// The values in a vector.
    pub length: usize,
    /// The lowest and highest value, in units of the last decimal.
    pub range: RangeInclusive<i64>,
    /// Fixed-point decimals; 0 by default.
    pub decimals: u32,
    /// The fraction of the members that may work with the aggregator; 0.5 by default.
    pub corrupt: f64,
    /// The fraction of the members that a pairwise round can do without; 0 by default.
    pub dropouts: f64,
    /// The fewest parties in a total. By default it is all but the drop-outs, and two more than may be corrupt.
    pub min_group: Option<u32>,
    /// The committees fail to protect a total with a chance of 2 to the minus this; 40 by default.
    pub failure_bits: u32,
    /// [`Graph::Circulant`] by default.
    pub graph: Graph,
    /// [`Beacon::Drand`] by default.
    pub beacon: Beacon,
    /// Whether pairs agree on their keys by ML-KEM-768 as well as X25519; not by default.
    pub post_quantum: bool,
    /// [`Variant::NoiseScaled`] by default.
    pub variant: Variant,
    /// The values in each lattice coefficient. By default, as many as fit in the smallest modulus that holds one.
    pub batch: Option<u32>,
    /// The lattice's dimension N. By default, the least from 4,096 on that is secure.
    pub ring_degree: Option<u32>,
    /// Makes each total differentially private, towards any one party's whole vector.
    pub epsilon: Option<f64>,
    /// The most that the sizes of a vector's values add up to, in units. It can lower the noise.
    pub max_l1: Option<u64>,
}

impl Terms {
    /// Terms with these values, and the defaults for all others.
    pub fn new(name: &str, scheme: Scheme, parties: u32, length: usize, range: RangeInclusive<i64>) -> Terms {
        Terms {
            name: name.into(),
            scheme,
            parties,
            length,
            range,
            decimals: 0,
            corrupt: 0.5,
            dropouts: 0.0,
            min_group: None,
            failure_bits: 40,
            graph: Graph::Circulant,
            beacon: Beacon::Drand,
            post_quantum: false,
            variant: Variant::NoiseScaled,
            batch: None,
            ring_degree: None,
            epsilon: None,
            max_l1: None,
        }
    }

    pub(crate) fn digest(&self) -> Digest {
        hash("veilsum/psa/v1/terms", &[&self.encode()])
    }
}

formatted!(Terms = GroupTerms);

/// The encoding is only ever hashed.
impl Encode for Terms {
    fn write_fields(&self, writer: &mut Writer) {
        writer.array(&hash("veilsum/psa/v1/name", &[self.name.as_bytes()]));
        writer.array(&[self.scheme as u8, self.graph as u8, self.beacon as u8, self.variant as u8]);
        writer.put(&self.post_quantum);
        writer.put_all(&[self.parties, self.length as u32, self.decimals, self.failure_bits]);
        writer.put(&(*self.range.start(), *self.range.end()));
        writer.put_all(&[self.corrupt, self.dropouts].map(|fraction| fraction.abs().to_bits()));
        writer.put_all(&[self.min_group, self.batch, self.ring_degree].map(|count| count.map(u64::from)));
        writer.put(&(self.epsilon.map(f64::to_bits), self.max_l1));
    }
}
