//! What all of veilsum's products share: errors, text, time, decimals, progress, and the way to a server.

mod cancellation;
pub mod defaults;
mod error;
pub mod fixed_point;
mod progress;
mod reason;
pub mod rounding;
mod route;
pub mod text;
pub mod time;
pub mod toml_text;
mod transport;

pub use cancellation::{CancelHook, Cancellation};
pub use error::{Error, ErrorKind};
pub use progress::{Progress, Silent, Stage};
use rand_core::TryCryptoRng;
pub use reason::Reason;
pub use route::{Access, Content, Method, Route};
pub use transport::Transport;
use veilsum_core::prf::SymmetricKey;

/// A SHA-256 digest.
pub type Digest = [u8; 32];

/// 32 bytes from `rng`.
pub fn random_key<R: TryCryptoRng + ?Sized>(rng: &mut R) -> Result<SymmetricKey, Error> {
    let failed = |_| {
        Error::refused(Reason::Internal, "the random generator failed").with_fix("check the system's entropy source")
    };
    veilsum_core::prf::random_key(rng).map_err(failed)
}
