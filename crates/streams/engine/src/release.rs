//! From both servers' totals to their shares. The leader takes turns with the helper until each has its own.

use std::ops::ControlFlow;

use rand_core::TryCryptoRng;
use veilsum_common::{Error, Reason};
use veilsum_protocol::Charge;
use veilsum_twoparty::Session;

use crate::{AwaitingCharge, Draft, error};

/// One server's totals, on their way to becoming its encoded share.
#[derive(Debug)]
pub struct Pending(Stage);

#[derive(Debug)]
enum Stage {
    Ready(Vec<u8>),
    Gating(Session<Vec<u8>>),
    AwaitingCharge(Box<AwaitingCharge>),
}

/// The helper's share, or what awaits the next turn.
type Next = ControlFlow<Vec<u8>, Pending>;

impl Pending {
    /// Refuses a draft of the lattice scheme that has not been truncated.
    pub fn new<R: TryCryptoRng + ?Sized>(draft: Draft, rng: &mut R) -> Result<Pending, Error> {
        Ok(Pending(match draft {
            Draft::Untruncated(_) => return Err(internal(error::unprotected())),
            Draft::Ready(share) => Stage::Ready(share),
            Draft::Ungated(ungated) => Stage::Gating(ungated.session(rng).map_err(internal)?),
            Draft::AwaitingCharge(awaiting) => Stage::AwaitingCharge(awaiting),
        }))
    }

    /// What must be paid for the share, in dp mode.
    pub fn charge(&self) -> Option<&Charge> {
        if let Stage::AwaitingCharge(awaiting) = &self.0 { Some(awaiting.charge()) } else { None }
    }

    /// The leader's side, which gives its share. `pay` takes a charge and adds the noise. `take_turn` carries a message
    /// to the helper's [`Pending::follow`], and returns its reply.
    pub fn lead(
        self,
        pay: impl FnOnce(AwaitingCharge) -> Result<Vec<u8>, Error>,
        mut take_turn: impl FnMut(Vec<u8>) -> Result<Vec<u8>, Error>,
    ) -> Result<Vec<u8>, Error> {
        let share = match self.0 {
            Stage::Ready(share) => share,
            Stage::AwaitingCharge(awaiting) => pay(*awaiting)?,
            Stage::Gating(mut gating) => {
                let mut step = gating.step(None).map_err(broken_off)?;
                loop {
                    step = gating.step(Some(&take_turn(step.message)?)).map_err(broken_off)?;
                    if let Some(share) = step.output {
                        return Ok(share);
                    }
                }
            }
        };
        take_turn(Vec::new()).map(|_| share)
    }

    /// The helper's side of one turn. It gives the reply, and either the helper's share or what awaits the next turn.
    pub fn follow(
        self,
        message: &[u8],
        pay: impl FnOnce(AwaitingCharge) -> Result<Vec<u8>, Error>,
    ) -> Result<(Vec<u8>, Next), Error> {
        Ok(match self.0 {
            Stage::Ready(share) => (Vec::new(), ControlFlow::Break(share)),
            Stage::AwaitingCharge(awaiting) => (Vec::new(), ControlFlow::Break(pay(*awaiting)?)),
            Stage::Gating(mut gating) => {
                let step = gating.step(Some(message)).map_err(broken_off)?;
                (
                    step.message,
                    step.output.map_or(ControlFlow::Continue(Pending(Stage::Gating(gating))), ControlFlow::Break),
                )
            }
        })
    }
}

/// No analyst is to blame for an error at this stage.
pub(crate) fn internal(error: Error) -> Error {
    error.with_reason(Reason::Internal)
}

pub(crate) fn broken_off(error: veilsum_twoparty::Error) -> Error {
    match error {
        veilsum_twoparty::Error::OutOfTurn => {
            Error::refused(Reason::TryAgain, "a message between the servers came twice")
        }
        error => Error::refused(Reason::Internal, error),
    }
}
