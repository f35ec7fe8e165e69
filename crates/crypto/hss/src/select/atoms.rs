//! Which of a column's values a name or a comparison holds for.

use std::cmp::Ordering;

use super::{Catalog, fold};
use crate::Error;
use crate::error::{invalid, quote};
use crate::rms::Comparison;

/// The values that a bare name stands for.
const YES: [&str; 3] = ["1", "true", "yes"];

/// Those that are neither less nor more than anything.
const MISSING: [&str; 6] = ["", "null", "na", "n/a", "#n/a", "nan"];

pub(super) fn truthy(catalog: &Catalog, name: &str) -> Result<(usize, Vec<bool>), Error> {
    let column = catalog.place(name)?;
    let values: Vec<String> = catalog.columns()[column].1.iter().map(|value| fold(value)).collect();
    if !values.iter().all(|value| YES.iter().chain(&["0", "false", "no", ""]).any(|known| known == value)) {
        return Err(invalid(
            format!("{} has other values than yes and no", quote(name)),
            "compare it, as in name = 'value'",
        ));
    }
    Ok((column, values.iter().map(|value| YES.contains(&value.as_str())).collect()))
}

pub(super) fn compare(
    catalog: &Catalog,
    name: &str,
    comparison: Comparison,
    bound: &str,
) -> Result<(usize, Vec<bool>), Error> {
    let column = catalog.place(name)?;
    let values = &catalog.columns()[column].1;
    let holds = |order: Ordering| (order == comparison.order) != comparison.is_negated;
    if comparison.order == Ordering::Equal {
        let wanted = catalog.code(column, bound)? as usize;
        return Ok((column, (0..values.len()).map(|code| holds(code.cmp(&wanted))).collect()));
    }
    let bound = fold(bound);
    let admits = |value: &String| match (fold(value), number(value), number(&bound)) {
        (value, ..) if MISSING.contains(&value.as_str()) => Ok(false),
        (_, Some(value), Some(bound)) => Ok(holds(value.cmp(&bound))),
        (value, ..) if date_form(&value).is_some_and(|form| Some(form) == date_form(&bound)) => {
            Ok(holds(value.cmp(&bound)))
        }
        _ => {
            let cause = format!("in {}, {} and {} have no sure order", quote(name), quote(value), quote(&bound));
            let fix = "write both as plain numbers or both as 2026-01-31, or list the values with = and |; for a table with \
                       decimal commas, give `catalog` and `search answer` --decimal-mark ,";
            Err(invalid(cause, fix))
        }
    };
    Ok((column, values.iter().map(admits).collect::<Result<_, _>>()?))
}

/// A decimal number, exactly, in units of 10^-18.
fn number(text: &str) -> Option<i128> {
    let (whole, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
    let is_plain = text.contains(|character: char| character.is_ascii_digit())
        && fraction.bytes().all(|byte| byte.is_ascii_digit());
    format!("{whole}{fraction:0<18}").parse().ok().filter(|_| is_plain && fraction.len() <= 18)
}

/// The form of a date or a time without a zone, if texts of that form sort as their times do.
fn date_form(text: &str) -> Option<String> {
    let form: String = text.chars().map(|character| if character.is_ascii_digit() { '9' } else { character }).collect();
    let is_iso = ["9999-99-99 99:99:99", "9999-99-99t99:99:99"].iter().any(|whole| whole.starts_with(&form));
    (is_iso && [7, 10, 16, 19].contains(&form.len())).then_some(form)
}
