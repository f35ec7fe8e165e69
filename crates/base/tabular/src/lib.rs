//! Tables in CSV as people really save it, and in Parquet, read without guessing.
//!
//! Whatever is ambiguous or wrong is an [`Error`](veilsum_common::Error) that names the file, the line, the column and
//! the fix. Whatever is skipped is counted in a note. `docs/input.md` lists the spellings.

mod column;
mod limits;
mod number;
mod numbers;
mod parquet;
mod records;
mod sheet;
mod source;
mod splice;
mod text_table;
mod vectors;

pub use column::Column;
pub use limits::Limit;
pub use number::{Evidence, is_missing, symbol};
pub use numbers::{Numbers, evidence_of, usual_mark};
pub use parquet::is_panic_expected;
pub use sheet::{Sheet, place};
pub use source::Source;
pub use text_table::TextTable;
pub use vectors::{VectorRules, Vectors};
