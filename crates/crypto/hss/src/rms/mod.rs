//! What the servers compute: formulas, which become branching programs, which become RMS programs.

mod branching;
mod formula;
mod program;

pub use branching::{Branching, Node};
pub use formula::Formula;
pub(crate) use formula::{Comparison, Term};
pub use program::{Builder, Counts, Memory, Program};
pub(crate) use program::{ONE, Step};
