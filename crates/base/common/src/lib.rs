//! What all of veilsum's products share: errors, text, time, decimals, progress, and the way to a server.

#![cfg_attr(not(feature = "std"), no_std)]

extern crate alloc;

#[cfg(feature = "std")]
mod cancellation;
pub mod defaults;
#[cfg(feature = "std")]
mod error;
pub mod fixed_point;
#[cfg(feature = "std")]
mod progress;
mod reason;
#[cfg(feature = "std")]
pub mod rounding;
mod route;
#[cfg(feature = "std")]
pub mod text;
#[cfg(feature = "std")]
pub mod time;
#[cfg(feature = "std")]
pub mod toml_text;
#[cfg(feature = "std")]
mod transport;

pub use reason::Reason;
pub use route::{Access, Content, Method, Route};
#[cfg(feature = "std")]
pub use {
    cancellation::{CancelHook, Cancellation},
    error::{Error, ErrorKind},
    progress::{Progress, Silent, Stage},
    transport::Transport,
};

/// A SHA-256 digest.
pub type Digest = [u8; 32];

/// 32 bytes from `rng`.
#[cfg(feature = "std")]
pub fn random_key<R: rand_core::TryCryptoRng + ?Sized>(rng: &mut R) -> Result<veilsum_core::prf::SymmetricKey, Error> {
    let failed = |_| {
        Error::refused(Reason::Internal, "the random generator failed").with_fix("check the system's entropy source")
    };
    veilsum_core::prf::random_key(rng).map_err(failed)
}
