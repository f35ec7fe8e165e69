//! Names and values, as a host spells them, to a task's codes.
//!
//! Text is compared without outer spaces, and without the case of ASCII letters. Tables for the rest of Unicode would not fit a
//! microcontroller.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use veilsum_common::fixed_point;
use veilsum_core::Secret;
use veilsum_wire::{Code, Column, Domain, Policy, Schema, count_below, label_hash};

use super::{Error, Fault};

/// Names with their values.
pub(super) type Fields<'a> = &'a [(&'a str, &'a str)];

pub(super) fn is_same(one: &str, other: &str) -> bool {
    one.trim_ascii().eq_ignore_ascii_case(other.trim_ascii())
}

/// The position and value of the field with this name, unless it is missing or empty.
pub(super) fn field<'a>(fields: Fields<'a>, name: &str) -> Option<(usize, &'a str)> {
    let position = fields.iter().position(|(own, _)| is_same(own, name))?;
    Some((position, fields[position].1.trim_ascii())).filter(|(_, value)| !value.is_empty())
}

/// Refuses a name that is given twice or is not `known`, and a value that is not in its column's domain.
pub(super) fn check(fields: Fields<'_>, columns: &[Column], known: impl Fn(&str) -> bool) -> Result<(), Error> {
    for (position, &(name, value)) in fields.iter().enumerate() {
        let column = columns.iter().find(|column| is_same(&column.name, name));
        if fields[..position].iter().any(|(earlier, _)| is_same(earlier, name)) || !(column.is_some() || known(name)) {
            return Err(Fault::UnknownName.at(position));
        }
        if column.is_some_and(|column| !value.trim_ascii().is_empty() && code(&column.domain, value).is_none()) {
            return Err(Fault::UnknownCategory.at(position));
        }
    }
    Ok(())
}

/// A stream's codes, if the task's latest version has all that is given.
pub(super) fn exact(schema: &Schema, attributes: Fields<'_>, consent: &str) -> Result<Secret<Vec<Code>>, Error> {
    check(attributes, &schema.attributes, |_| false)?;
    let mut codes = Secret::new(vec![0; schema.policy.code_count()]);
    let is_whole = add_policy(&schema.policy, consent, codes.expose_mut());
    if is_whole { Ok(nearest(schema, attributes, consent)) } else { Err(Fault::BadConsent.into()) }
}

/// A stream's codes in any version. An attribute that the version cannot express is NULL, and such a label is left out.
pub(super) fn nearest(schema: &Schema, attributes: Fields<'_>, consent: &str) -> Secret<Vec<Code>> {
    let mut codes = Secret::new(vec![0; schema.attributes.len() + schema.policy.code_count()]);
    let (own, policy) = codes.expose_mut().split_at_mut(schema.attributes.len());
    for (code, column) in own.iter_mut().zip(&schema.attributes) {
        *code = code_among(column, attributes);
    }
    add_policy(&schema.policy, consent, policy);
    codes
}

/// The number of a reading's cell. A category that the version lacks is NULL.
pub(super) fn cell(schema: &Schema, reading: Fields<'_>) -> usize {
    let append = |cell: usize, own: &Column| cell * radix(own) + code_among(own, reading) as usize;
    schema.dimensions.iter().fold(0, append)
}

/// The position that a measure of one version has in the next, which keeps every name and category.
pub(super) fn carried(from: &Schema, to: &Schema, measure: u16) -> u16 {
    let name = &from.quantity(measure).name;
    let (mut position, mut below) = (to.quantities.iter().position(|own| own.name == *name).unwrap_or(0), from.cells());
    for (old, new) in from.dimensions.iter().zip(&to.dimensions) {
        below /= radix(old);
        let value = match &old.domain {
            Domain::Categories(values) => values.get(usize::from(measure) / below % radix(old)),
            Domain::Integers(_) => None,
        };
        let code = value.and_then(|value| code(&new.domain, value)).unwrap_or(new.domain.null_code());
        position = position * radix(new) + code as usize;
    }
    position as u16
}

fn radix(dimension: &Column) -> usize {
    dimension.domain.null_code() as usize + 1
}

fn code_among(column: &Column, fields: Fields<'_>) -> Code {
    field(fields, &column.name).and_then(|(_, value)| code(&column.domain, value)).unwrap_or(column.domain.null_code())
}

fn code(domain: &Domain, value: &str) -> Option<Code> {
    match domain {
        // Firmware has no room for a Boolean's other spellings.
        #[cfg(not(target_os = "none"))]
        _ if *domain == Domain::booleans() => veilsum_wire::truth(value).map(Code::from),
        Domain::Categories(values) => values.iter().position(|own| is_same(own, value)).map(|own| own as Code),
        Domain::Integers(range) => {
            integer(value).filter(|own| range.contains(own)).map(|own| own.abs_diff(*range.start()))
        }
    }
}

fn integer(text: &str) -> Option<i64> {
    let scaled = fixed_point::parse(text.trim_ascii().as_bytes(), 0)?;
    (scaled.exact && scaled.units.abs() < i64::MAX).then_some(scaled.units)
}

/// Puts into `codes`, which are zero and so admit nothing, as much of a policy as it can. Returns whether that was all.
fn add_policy(policy: &Policy, text: &str, codes: &mut [Code]) -> bool {
    let below = |requests: &RangeInclusive<i64>, bound: &str| Some(count_below(requests, integer(bound)?));
    match policy {
        _ if text.trim_ascii().is_empty() => true,
        Policy::None => false,
        Policy::Below(requests) => below(requests, text).map(|code| codes[0] = code).is_some(),
        Policy::Between(requests) => {
            let bounds = text.split_once('.').and_then(|(start, rest)| Some((start, rest.strip_prefix('.')?)));
            let bounds = bounds.filter(|&(start, end)| !end.contains('.') && integer(start) <= integer(end));
            let bounds = bounds.and_then(|(start, end)| Some([below(requests, end)?, below(requests, start)?]));
            bounds.filter(|[end, start]| start < end).inspect(|bounds| codes.copy_from_slice(bounds));
            bounds.is_some()
        }
        Policy::Labels { .. } => {
            let (labels, mut is_whole): (&mut [[Code; 2]], _) = (codes.as_chunks_mut().0, true);
            for item in text.split('|') {
                let count = labels.partition_point(|&[weight, _]| weight != 0);
                let is_new = |&[_, hash]: &[Code; 2]| labels[..count].iter().all(|own| own[1] != hash);
                match label(policy, item).filter(|own| count < labels.len() && is_new(own)) {
                    Some(own) => {
                        labels[count] = own;
                        (labels[..count].partition_point(|other| *other < own)..count)
                            .for_each(|moved| labels.swap(moved, count));
                    }
                    None => is_whole = false,
                }
            }
            is_whole
        }
    }
}

/// The weight and the hash of a label, which is written like `study-7`, or with a weight like `study-7=2`.
fn label(policy: &Policy, item: &str) -> Option<[Code; 2]> {
    let Policy::Labels { max_weight, names, salt, .. } = policy else { return None };
    let (name, weight) = match max_weight {
        Some(_) => item.split_once('=').and_then(|(name, weight)| Some((name, integer(weight)?)))?,
        None => (item, 1),
    };
    let name = name.trim_ascii();
    let is_plain = |byte: u8| byte.is_ascii() && !b"=,;*".contains(&byte);
    let is_label = if names.is_empty() {
        !name.is_empty() && name.bytes().all(is_plain)
    } else {
        names.iter().any(|own| is_same(own, name))
    };
    let is_weight = (1..=max_weight.unwrap_or(1).into()).contains(&weight);
    (is_label && is_weight).then(|| [weight as Code, label_hash(salt, &name.to_ascii_lowercase())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_boolean_has_several_spellings() {
        let codes =
            ["false", "No", "0", " TRUE ", "yes", "1", "2", "maybe"].map(|text| code(&Domain::booleans(), text));
        assert_eq!(codes, [Some(0), Some(0), Some(0), Some(1), Some(1), Some(1), None, None]);
    }
}
