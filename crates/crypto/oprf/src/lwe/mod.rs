//! The paper's protocol, on threshold additive encryption.

mod encryption;
mod evaluator;
mod plan;

pub(crate) use encryption::{KeyShares, round};
pub(crate) use evaluator::{Evaluator, deal, decode};
pub(crate) use plan::Plan;
