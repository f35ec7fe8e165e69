//! Tables as people really save them, in CSV, JSON Lines, Parquet or a workbook, read without guessing.
//!
//! Whatever is ambiguous or wrong is an [`Error`](veilsum_common::Error) that names the file, the line, the column and
//! the fix. Whatever is skipped is counted in a note. `docs/input.md` lists the spellings.

mod column;
pub mod date;
mod guard;
mod inferred;
mod limits;
mod lines;
mod number;
mod numbers;
mod parquet;
mod parser;
mod records;
mod sheet;
mod source;
mod splice;
mod text_table;
mod unit;
mod vectors;

pub use column::Column;
pub use guard::is_panic_expected;
pub use inferred::{InferredTable, Values};
pub use limits::Limit;
pub use number::{Evidence, is_missing, symbol};
pub use numbers::{Numbers, evidence_of, evidence_with_unit, usual_mark};
pub use sheet::{ObjectRules, Sheet, place, text_lines};
pub use source::Source;
pub use text_table::TextTable;
pub use unit::Unit;
pub use vectors::{VectorRules, Vectors};
