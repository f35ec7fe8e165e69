//! Which columns become dimensions. Each makes every round larger and lists its values in a public task, so a column is
//! only offered, and becomes one when it is named.

use veilsum_common::Error;
use veilsum_common::text::{quote, quote_list};

use super::column::{Column, MAX_CATEGORIES};
use super::header::{self, Naming};
use super::options::{DraftOptions, is_in};
use super::outline::DimensionOutline;
use super::survey::Survey;

/// The positions of the columns that `--dimension` names.
pub(super) fn named(survey: &Survey<'_>, options: &DraftOptions) -> Result<Vec<usize>, Error> {
    let mut positions = survey.require(&options.dimensions, "--dimension")?;
    positions.sort_unstable();
    positions.dedup();
    let mut others = options.id.iter().chain(&options.time).chain(&options.split);
    if let Some(header) = others.find(|other| is_in(&options.dimensions, other)) {
        let cause =
            format!("{} cannot be a dimension, which is secret, and also be shown to the servers", quote(header));
        return Err(Error::new(cause, "name it with --dimension alone, and not with --id, --time or --split"));
    }
    Ok(positions)
}

pub(super) fn outline(column: &Column) -> Result<DimensionOutline, Error> {
    if !column.has_few_values() {
        let cause = format!("{} has no values, or over {MAX_CATEGORIES}", quote(&column.header));
        return Err(Error::new(cause, "name another column with --dimension, or write the dimension by hand"));
    }
    let values = column.values.values().cloned().collect();
    Ok(DimensionOutline { name: String::new(), column: column.header.clone(), values })
}

/// Whether a column could be a category of each reading, were it to change within a stream.
pub(super) fn is_likely(column: &Column) -> bool {
    let is_text = !column.is_numeric() && !column.is_temporal() && !column.has_times_of_day();
    is_text
        && column.has_few_values()
        && !column.has_addresses()
        && !matches!(header::naming(&column.header), Naming::StreamId | Naming::Stream)
}

/// A warning about those of the `changing` columns that could be dimensions.
pub(super) fn offer<'a>(changing: impl Iterator<Item = &'a Column>) -> Option<String> {
    let headers: Vec<&String> = changing.filter(|column| is_likely(column)).map(|column| &column.header).collect();
    let first = quote(headers.first()?);
    Some(format!(
        "left out, as their values change within a stream: {}. To filter and group by one as a secret category of each \
         reading, name it as in --dimension {first}",
        quote_list(headers)
    ))
}
