//! `veilsum._native`: plain values in, a call to the libraries, plain values out. `bindings/python/veilsum` is the public face.

mod answer;
mod command;
mod failure;
mod own_tables;
mod pairwise;
mod postgres;
mod pseudonyms;
mod questions;
mod schema;
mod spark;
mod streams;
mod sums;
mod views;
mod worker;

#[pyo3::pymodule]
mod _native {
    /// The extension has a Rust runtime of its own, so this hook affects no other module.
    #[pymodule_init]
    fn init(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !veilsum_tabular::is_panic_expected() {
                usual(panic);
            }
        }));
        Ok(())
    }

    #[pymodule_export]
    use crate::command::command;
    #[pymodule_export]
    use crate::own_tables::read_table;
    #[pymodule_export]
    use crate::pairwise::{PairwiseEpoch, PairwiseGroup, PairwiseTally, member_key};
    #[pymodule_export]
    use crate::postgres::PostgresPort;
    #[pymodule_export]
    use crate::pseudonyms::pseudonymize;
    #[pymodule_export]
    use crate::questions::Core;
    #[pymodule_export]
    use crate::spark::{add_partials, evaluate_parts};
    #[pymodule_export]
    use crate::streams::{admit, amend, budget, check_folder, erase, upload, voucher, withdraw};
    #[pymodule_export]
    use crate::sums::{check_layer, check_positions, decimals_for, group, secure_sum, send_vector, sum_totals};
    #[pymodule_export]
    use crate::views::{add_view, drop_view, list_views, read_view, refresh_views, view_names};
}
