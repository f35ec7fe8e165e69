//! Computing on values that two servers share, with no dealer.
//!
//! Each server runs the same *program* on its own shares, as a [`Party`]. A [`Session`] turns that
//! program into steps, each of which takes the other's message and returns one, so there is no I/O
//! here. Every operation works on a batch, and its number of round trips does not depend on the
//! batch's size. Large batches run on the threads of the current `rayon` pool. Both parties are assumed to follow the protocol.
//!
//! ```
//! use getrandom::SysRng;
//! use veilsum_core::Role;
//! use veilsum_twoparty::{Party, Session, play_both};
//!
//! // Zeroes the values that are below 10.
//! let start = |role: Role, mut shares: Vec<u64>| {
//!     Session::new(role, b"example", &mut SysRng, |mut party: Party| async move {
//!         let large = party.at_least(&shares, 10, 8).await?;
//!         party.select(&large, &mut shares, |word| word).await?;
//!         Ok(shares)
//!     })
//! };
//! // Shares of 9 and of 12.
//! let [leader, helper] = play_both(start(Role::Leader, vec![4, 20])?, start(Role::Helper, vec![5, -8i64 as u64])?)?;
//! assert_eq!([0, 1].map(|value| leader[value].wrapping_add(helper[value])), [0, 12]);
//! # Ok::<(), veilsum_twoparty::Error>(())
//! ```

mod base;
mod bits;
mod channel;
mod compare;
mod error;
mod iknp;
mod lookup;
mod party;
mod puncture;
mod select;
mod session;
mod softspoken;
mod transfer;
mod transpose;
mod truncate;
mod veto;

pub use bits::SharedBits;
pub use error::Error;
pub use party::Party;
pub use session::{Session, Step, play_both};

fn require(holds: bool, argument: &'static str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Argument(argument)) }
}

/// The mask of the low `bits`, which are at most 64.
fn low_bits(bits: u32) -> u64 {
    u64::MAX.checked_shr(64 - bits).unwrap_or(0)
}
