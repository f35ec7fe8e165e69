//! What is evaluated, and by which back end.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::lwe::Plan;
use crate::{Circuit, Error, field, tables};

/// About the size of a preprocessing batch, which a server reads whole for each batch.
const PREPROCESSING_BYTES: usize = 5 << 20;

/// A function of a key and a block, and the way that servers compute it.
#[derive(Clone)]
pub struct Protocol {
    /// `None` for the shared tables.
    pub(crate) plan: Option<Arc<Plan>>,
    id: [u8; 32],
}

veilsum_core::opaque_debug!(Protocol);

impl Protocol {
    /// AES-128 on shared S-box tables. It rests on no lattice, and is thousands of times cheaper.
    pub fn tables() -> Protocol {
        Protocol { plan: None, id: Sha256::digest("veilsum/v1/oprf/tables").into() }
    }

    /// The paper's protocol for any circuit, with free XOR and a round for each layer of ANDs.
    pub fn lwe(circuit: &Circuit) -> Protocol {
        Protocol::of(Plan::new(circuit, true))
    }

    /// The same with a table at every XOR too, as the paper has it. It is for comparison.
    pub fn lwe_without_free_xor(circuit: &Circuit) -> Protocol {
        Protocol::of(Plan::new(circuit, false))
    }

    fn of(plan: Plan) -> Protocol {
        Protocol { id: plan.digest(), plan: Some(Arc::new(plan)) }
    }

    /// What material for it is marked with.
    pub fn id(&self) -> [u8; 32] {
        self.id
    }

    /// The bits of the key, of a block and of an output. Each is a big-endian number in whole bytes.
    pub fn bits(&self) -> [usize; 3] {
        self.plan.as_ref().map_or([128; 3], |plan| [plan.key_bits, plan.block_bits, plan.output_bits()])
    }

    /// The times that servers exchange messages for a batch of any size.
    pub fn rounds(&self) -> usize {
        self.plan.as_ref().map_or(field::ROUNDS, |plan| plan.round_count())
    }

    /// The material for one evaluation, which one server of the quorum holds. The others need only a seed.
    pub fn item_bytes(&self) -> usize {
        self.plan.as_ref().map_or(tables::ITEM_BYTES, |plan| 8 * plan.ciphertexts())
    }

    /// The most evaluations in one batch of material, and so in one batch.
    pub fn batch_size(&self) -> u32 {
        (PREPROCESSING_BYTES / self.item_bytes().max(tables::ITEM_BYTES)).max(1) as u32
    }

    /// Under `lwe`, what an evaluation shows is within two to the minus this of showing nothing of the noise.
    pub fn statistical_bits(&self) -> Option<f64> {
        self.plan.as_ref().map(|plan| plan.statistical_bits())
    }

    /// What the holder of a preprocessing batch has before its items.
    pub(crate) fn preamble_bytes(&self) -> usize {
        if self.plan.is_some() { 0 } else { tables::KEY_BYTES }
    }

    /// The number of blocks in `bytes`, none of which has bits beyond a block's.
    pub(crate) fn count_blocks(&self, bytes: &[u8]) -> Result<usize, Error> {
        let (bits, len) = (self.bits()[1], self.bits()[1].div_ceil(8));
        if bytes.is_empty() || !bytes.chunks(len).all(|block| fits(block, bits)) {
            return Err(Error::new(
                format!("the input is not blocks of {bits} bits"),
                format!("give {len} bytes for each"),
            ));
        }
        Ok(bytes.len() / len)
    }
}

/// Whether `number` has just the bytes for so many bits, and no higher bit set.
pub(crate) fn fits(number: &[u8], bits: usize) -> bool {
    number.len() == bits.div_ceil(8) && (bits.is_multiple_of(8) || number[0] >> (bits % 8) == 0)
}
