//! The narrowest type that holds a column of numbers.

use veilsum_common::Error;
use veilsum_common::fixed_point;
use veilsum_common::text::quote;

use super::Values;

/// What 64 bits hold. SQL's products of wider decimals soon overflow.
const MAX_DIGITS: u32 = 18;

/// As many as any program prints of a float.
const FLOAT_DIGITS: usize = 17;

/// The values of plainly spelled numbers, and a note if any was rounded.
pub(super) fn narrowest(cells: &[Option<String>]) -> Result<(Values, Option<String>), Error> {
    if let Some(values) = exactly(cells) {
        return Ok((values, None));
    }
    let float = |number: &str| {
        let too_large = || Error::new(format!("{} is too large a number", quote(number)), "correct it");
        number.parse::<f64>().ok().filter(|float| float.is_finite()).ok_or_else(too_large)
    };
    let floats = cells.iter().map(|cell| cell.as_deref().map(float).transpose()).collect::<Result<_, _>>()?;
    let rounded = cells.iter().flatten().find(|number| significant_digits(number) > FLOAT_DIGITS);
    let note = rounded.map(|number| format!("rounded numbers such as {} to floats", quote(number)));
    Ok((Values::Floats(floats), note))
}

fn exactly(cells: &[Option<String>]) -> Option<Values> {
    let decimals = cells.iter().flatten().try_fold(0, |most, number| Some(decimals(number)?.max(most)))?;
    let units = |number: &str| match number.parse() {
        Ok(integer) if decimals == 0 => Some(integer),
        _ => Some(fixed_point::parse(number.as_bytes(), decimals)?.units)
            .filter(|units| units.abs() < 10_i64.pow(MAX_DIGITS)),
    };
    let units = cells.iter().map(|cell| cell.as_deref().map_or(Some(None), |number| units(number).map(Some)));
    Some(Values::Numbers(units.collect::<Option<_>>()?, decimals))
}

fn mantissa_and_exponent(number: &str) -> (&str, &str) {
    number.split_once(['e', 'E']).unwrap_or((number, "0"))
}

/// How many decimals it is written with, unless that is too many.
fn decimals(number: &str) -> Option<u32> {
    let (mantissa, exponent) = mantissa_and_exponent(number);
    let written = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let decimals = i64::try_from(written).ok()?.checked_sub(exponent.parse().ok()?)?;
    u32::try_from(decimals.max(0)).ok().filter(|&decimals| decimals <= MAX_DIGITS)
}

fn significant_digits(number: &str) -> usize {
    mantissa_and_exponent(number).0.trim_matches(['+', '-', '0', '.']).bytes().filter(u8::is_ascii_digit).count()
}
