//! Which columns become measures, and how their rows are read.

use foldhash::HashSet;
use veilsum_common::Error;
use veilsum_common::text::{quote, quote_list};
use veilsum_task::Combine;

use super::DraftOptions;
use super::attributes::Steady;
use super::column::{Column, MAX_CATEGORIES};
use super::header::{self, Naming};
use super::options::is_in;
use super::outline::MeasureOutline;

/// Decimals kept at most, after any zeros that every value starts with. Beyond them, exports mostly hold the noise of
/// floating point.
const MAX_DECIMALS: usize = 6;

/// Those of `columns` that hold readings.
pub(super) fn of_long(mut columns: Vec<&Column>, steady: &[Steady<'_>], options: &DraftOptions) -> Vec<MeasureOutline> {
    if options.combine == Combine::Count {
        return vec![MeasureOutline { name: "events".to_owned(), ..of_columns("", &[], options) }];
    }
    columns.retain(|column| {
        let is_id = matches!(header::naming(&column.header), Naming::StreamId | Naming::Id);
        let is_time = column.is_temporal() && header::names_a_time(&column.header);
        column.is_numeric() && !is_id && !is_time && !is_in(&options.public, &column.header)
    });
    // A number that never changes within a stream describes it, if streams have rows enough to tell.
    let steady: HashSet<&String> = steady.iter().map(|steady| &steady.column.header).collect();
    let is_steady = |column: &Column| steady.contains(&column.header);
    if !columns.iter().all(|column| is_steady(column)) {
        let describes = |column: &Column| {
            column.small_integers().is_some()
                || column.has_leading_zeros()
                || (column.unit.is_some() && !column.has_separators)
        };
        columns.retain(|column| !is_steady(column) || !describes(column));
    }
    columns.iter().map(|column| of_columns(&column.header, &[column], options)).collect()
}

/// One measure that is read from all of `columns`.
pub(super) fn of_columns(header: &str, columns: &[&Column], options: &DraftOptions) -> MeasureOutline {
    let whole_digits = columns.iter().map(|column| column.whole_digits).max().unwrap_or(0);
    let is_register = is_in(&options.cumulative, header);
    let has_fractions =
        columns.iter().any(|column| column.has_separators) || (options.combine == Combine::Mean && !is_register);
    let largest = columns.iter().map(|column| column.largest).fold(0.0, f64::max);
    let leading_zeros = if largest > 0.0 { -largest.log10() as usize } else { 0 };
    let decimals =
        if has_fractions { (MAX_DECIMALS + leading_zeros).min(15usize.saturating_sub(whole_digits)) as u32 } else { 0 };
    let (name, column) = (header.to_owned(), header.to_owned());
    MeasureOutline { name, column, filter: None, is_register, decimals, range: -(1 << 62)..=1 << 62 }
}

/// Each of `measures` again for each value of `kinds`.
pub(super) fn split(measures: &[MeasureOutline], kinds: &Column) -> Result<Vec<MeasureOutline>, Error> {
    if !kinds.has_few_values() {
        let cause = format!("{} has no values, or over {MAX_CATEGORIES}", quote(&kinds.header));
        return Err(Error::new(cause, "name another column with --split, or write the measures by hand"));
    }
    let of_kind = |measure: &MeasureOutline, kind: &String| MeasureOutline {
        name: if measures.len() == 1 { kind.clone() } else { format!("{kind} {}", measure.name) },
        filter: Some((kinds.header.clone(), kind.clone())),
        ..measure.clone()
    };
    Ok(kinds.values.values().flat_map(|kind| measures.iter().map(move |measure| of_kind(measure, kind))).collect())
}

/// Refuses a register that is no measure.
pub(super) fn check_registers(measures: &[MeasureOutline], options: &DraftOptions) -> Result<(), Error> {
    let headers: Vec<String> = measures.iter().map(|measure| measure.column.clone()).collect();
    options.cumulative.iter().find(|named| !is_in(&headers, named)).map_or(Ok(()), |named| {
        let cause = format!("{} is no measure; those are {}", quote(named), quote_list(&headers));
        Err(Error::new(cause, "name the right header with --cumulative"))
    })
}
