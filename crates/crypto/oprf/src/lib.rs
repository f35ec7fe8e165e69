//! A threshold oblivious PRF: any t of T servers compute AES for a client, and fewer than t learn neither the input,
//! the output nor the key.
//!
//! This is Singh, Patranabis and Mukhopadhyay, "Threshold OPRF from Threshold Additive HE" (2024). Servers hold every
//! wire in secret. For a gate that is not linear they open its inputs under one-time masks, and look its output up in a
//! one-time table that a dealer made for those masks. All that is opened is thus uniform. `docs/pseudonym-cryptography.md`
//! has the details and the departures from the paper.
//!
//! [`threshold`] has the paper's additive encryption under a public key, which the OPRF itself does not need.
//!
//! There is no I/O here, and randomness is passed in. **[`Material`] that serves two evaluations gives away the key**:
//! whoever stores it must keep a ledger, as `veilsum-pseudonym` does.
//!
//! ```
//! use getrandom::SysRng;
//! use veilsum_oprf::{Committee, Protocol};
//!
//! let (key, block) = (0x000102030405060708090a0b0c0d0e0f_u128, 0x00112233445566778899aabbccddeeff_u128);
//! let quorum = Committee::new(3, 2)?.quorum(&[1, 3])?;
//! let output = veilsum_oprf::run(&Protocol::tables(), quorum, &key.to_be_bytes(), &block.to_be_bytes(), &mut SysRng)?;
//! assert_eq!(output, 0x69c4e0d86a7b0430d8cdb78070b4c55a_u128.to_be_bytes());
//! # Ok::<(), veilsum_oprf::Error>(())
//! ```

mod circuit;
mod client;
mod committee;
mod evaluation;
mod field;
mod keys;
mod local;
mod lwe;
mod material;
mod protocol;
mod tables;
pub mod threshold;

use chacha20::ChaCha20Rng;
pub use circuit::{BitOrder, Circuit, WireOrder};
pub use client::{block_of, combine, output_of, split};
pub use committee::{Committee, Quorum};
pub use evaluation::{Batch, Evaluation, Step};
pub use keys::{Dealer, ServerKey};
pub use local::run;
pub use material::{Material, PreprocessingBatch};
pub use protocol::Protocol;
use rand_core::{SeedableRng, TryCryptoRng};
use veilsum_core::Remedy;
use veilsum_core::codec::DecodeError;
use veilsum_core::prf::{SymmetricKey, random_key};

/// Why there is no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    cause: String,
    fix: String,
}

impl Error {
    fn new(cause: impl Into<String>, fix: impl Into<String>) -> Error {
        Error { cause: cause.into(), fix: fix.into() }
    }
}

impl Remedy for Error {
    fn fix(&self) -> String {
        self.fix.clone()
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Error {
        Error::new(error.to_string(), error.fix())
    }
}

fn fresh_seed<R: TryCryptoRng + ?Sized>(rng: &mut R) -> Result<SymmetricKey, Error> {
    random_key(rng).map_err(|_| Error::new("the random generator failed", "check the system's entropy source"))
}

/// One of a seed's independent streams.
fn stream(seed: &SymmetricKey, number: u64) -> ChaCha20Rng {
    let mut stream = ChaCha20Rng::from_seed(*seed.expose());
    stream.set_stream(number);
    stream
}

fn xor_into(sum: &mut [u8], bytes: &[u8]) {
    for (sum, byte) in sum.iter_mut().zip(bytes) {
        *sum ^= byte;
    }
}

/// Bit `place` of a big-endian number, counted from the lowest.
fn bit_of(number: &[u8], place: usize) -> u8 {
    number[number.len() - 1 - place / 8] >> (place % 8) & 1
}
