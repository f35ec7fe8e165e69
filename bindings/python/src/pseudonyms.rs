//! A client of pseudonyms.

use std::collections::HashMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use veilsum_common::Error;
use veilsum_common::text::tidy;
use veilsum_common::time::now;
use veilsum_pseudonym::folder::ClientFolder;
use veilsum_pseudonym::{Backend, Pseudonymizer};

use crate::worker::{seconds, wait_for};

/// Values are read as `veilsum pseudonymize` reads cells, and blank ones stay as they are.
#[pyfunction]
pub(crate) fn pseudonymize(
    py: Python<'_>,
    path: PathBuf,
    values: Vec<String>,
    is_lwe: bool,
    quorum: Option<Vec<u8>>,
    retry_for: f64,
    look_alike: bool,
) -> PyResult<Vec<String>> {
    let (replaced, notes) = wait_for(py, move |interrupt| {
        let (folder, backend) = (ClientFolder::open(&path)?, if is_lwe { Backend::Lwe } else { Backend::Tables });
        let quorum = quorum.map(|servers| folder.committee().quorum(&servers).map_err(Error::from)).transpose()?;
        let mut client =
            Pseudonymizer::open(&folder, backend, quorum, seconds(retry_for)?)?.with_look_alike_ids(look_alike);
        let tidied: Vec<String> = values.iter().map(|value| tidy(value)).collect();
        let mut distinct: Vec<&str> = tidied.iter().map(String::as_str).filter(|value| !value.is_empty()).collect();
        distinct.sort_unstable();
        distinct.dedup();
        let done = client.run(&distinct, now(), interrupt)?;
        let pseudonyms: HashMap<&str, _> = distinct.iter().copied().zip(&done.pseudonyms).collect();
        interrupt.check();
        client.forget(&distinct)?;
        let replace = |(value, tidied): (String, &String)| pseudonyms.get(&**tidied).map_or(value, ToString::to_string);
        Ok((values.into_iter().zip(&tidied).map(replace).collect(), done.notes()))
    })?;
    py.import("veilsum._notes")?.call_method1("tell", (notes,))?;
    Ok(replaced)
}
