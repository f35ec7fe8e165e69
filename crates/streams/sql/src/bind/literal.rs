//! Constants, as SQL spells them.

use jiff::fmt::temporal::Pieces;
use num_bigint::BigInt;
use sqlparser::ast;
use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_common::time::{self, Zone};

use super::{Typed, excerpt, unsupported};
use crate::temporal::Interval;
use crate::value::{MAX_DECIMALS, Scale, Type, Value, power_of_ten};

pub(super) fn value(source: &ast::Value) -> Result<Typed, Error> {
    match source {
        ast::Value::Number(text, false) => number(text),
        ast::Value::SingleQuotedString(text) => Ok(Typed::constant(Value::Text(text.clone()), Type::Text)),
        ast::Value::Boolean(truth) => Ok(Typed::constant(Value::Bool(*truth), Type::Bool)),
        ast::Value::Null => Ok(Typed::constant(Value::Null, Type::Null)),
        other => Err(unsupported(
            format_args!("the constant {}", excerpt(other)),
            "write a number, or 'text' in single quotes",
        )),
    }
}

pub(super) fn number(text: &str) -> Result<Typed, Error> {
    let read = || {
        let plain = text.trim().replace('_', "");
        let (mantissa, exponent) = plain.split_once(['e', 'E']).unwrap_or((&plain, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let decimals = i32::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
        let in_reach = decimals.unsigned_abs() <= MAX_DECIMALS && mantissa.len() <= 2 * MAX_DECIMALS as usize;
        if !in_reach || fraction.starts_with(['+', '-']) {
            return None;
        }
        let digits: BigInt = format!("{whole}{fraction}").parse().ok()?;
        let ty = Type::Number(Scale::Exact(decimals.max(0).unsigned_abs()));
        Some(Typed::constant(Value::Number(power_of_ten(-decimals) * digits), ty))
    };
    read().ok_or_else(|| {
        Error::new(
            format!("{} is not a number", quote(text)),
            format!("write one like 12.5, with {MAX_DECIMALS} decimals at most"),
        )
    })
}

pub(super) fn truth(text: &str) -> Result<Typed, Error> {
    let truth = veilsum_task::truth(text).ok_or_else(|| {
        Error::new(format!("{} is neither true nor false", quote(text)), "write TRUE or FALSE, without quotes")
    })?;
    Ok(Typed::constant(Value::Bool(truth), Type::Bool))
}

/// PostgreSQL's template patterns with their specifiers in `strptime`. Each comes before any that it starts with.
const PATTERNS: [(&str, &str); 19] = [
    ("YYYY", "%Y"),
    ("MONTH", "%B"),
    ("MON", "%b"),
    ("MM", "%m"),
    ("DD", "%d"),
    ("HH24", "%H"),
    ("HH12", "%I"),
    ("HH", "%I"),
    ("MI", "%M"),
    ("SS", "%S"),
    (".US", "%.f"),
    (".MS", "%.f"),
    ("AM", "%p"),
    ("PM", "%p"),
    ("TZH:TZM", "%:z"),
    ("TZHTZM", "%z"),
    ("OF", "%:::z"),
    ("%", "%%"),
    ("\"", ""),
];

/// Reads `text` as PostgreSQL's `to_timestamp` does. It is in `zone` unless it has an offset.
pub(super) fn by_template(text: &str, template: &str, zone: &Zone) -> Result<Typed, Error> {
    let (mut format, mut rest) = (String::new(), template);
    while let Some(next) = rest.chars().next() {
        let is_next =
            |pattern: &str| rest.get(..pattern.len()).is_some_and(|start| start.eq_ignore_ascii_case(pattern));
        let literal = &rest[..next.len_utf8()];
        let (pattern, specifier) =
            PATTERNS.into_iter().find(|(pattern, _)| is_next(pattern)).unwrap_or((literal, literal));
        format += specifier;
        rest = &rest[pattern.len()..];
    }
    let read = || {
        let parts = jiff::fmt::strtime::parse(&format, text).ok()?;
        let date = jiff::civil::Date::new(parts.year()?, parts.month().unwrap_or(1), parts.day().unwrap_or(1)).ok()?;
        let wall = time::wall(date.to_datetime(parts.to_time().ok()?));
        let offset = parts.offset().map(|offset| i64::from(offset.seconds()) * time::SECOND);
        Some(Typed::constant(
            Value::Time(offset.map_or_else(|| zone.shown(wall).later(), |offset| wall - offset)),
            Type::Time,
        ))
    };
    read().ok_or_else(|| {
        let fix = "use YYYY, MM, Mon, DD, HH24, MI, SS, MS, US and TZH:TZM, or write the time like '2024-03-31 14:30'";
        Error::new(format!("{} is not a time of the form {}", quote(text), quote(template)), fix)
    })
}

/// Reads `text` as a value of `ty`, which is a date or one of the two kinds of time.
pub(super) fn moment(text: &str, ty: Type, zone: &Zone) -> Result<Typed, Error> {
    let ((date, instant), pieces) = zone.parse(text).zip(Pieces::parse(text.trim()).ok()).ok_or_else(|| {
        let fix = "write it like '2024-03-31', '2024-03-31 14:30' or '2024-03-31T14:30:00+01:00'";
        Error::new(format!("{} is not a date or time", quote(text)), fix)
    })?;
    let wall = time::wall(pieces.date().to_datetime(pieces.time().unwrap_or_default()));
    let value = match ty {
        Type::Date => Value::Wall(date),
        // DuckDB drops the offset, which would move the time unseen.
        Type::Timestamp if pieces.offset().is_some() && zone.wall(instant) != wall => {
            let cause = format!("{} has an offset, which a TIMESTAMP cannot hold", quote(text));
            return Err(Error::new(cause, "write TIMESTAMPTZ before it, or leave the offset out"));
        }
        Type::Timestamp => Value::Wall(wall),
        _ => Value::Time(instant),
    };
    Ok(Typed::constant(value, ty))
}

pub(super) fn is_interval(source: &ast::Expr) -> bool {
    match source {
        ast::Expr::Nested(inner) => is_interval(inner),
        ast::Expr::Interval(_) | ast::Expr::Cast { data_type: ast::DataType::Interval { .. }, .. } => true,
        _ => false,
    }
}

/// Reads `INTERVAL '7 days'`, `INTERVAL 7 DAY`, `'7 days'::interval` or `'7 days'`.
pub(super) fn interval(source: &ast::Expr) -> Result<Interval, Error> {
    interval_text(source).as_deref().and_then(Interval::parse).ok_or_else(|| {
        let fix = "write whole numbers with units from seconds to years, such as INTERVAL '90 minutes'";
        Error::new(format!("{} is not an interval", excerpt(source)), fix)
    })
}

fn interval_text(source: &ast::Expr) -> Option<String> {
    match source {
        ast::Expr::Nested(inner) => interval_text(inner),
        ast::Expr::Cast { expr, .. } if is_interval(source) => interval_text(expr),
        ast::Expr::Interval(ast::Interval { value, leading_field, last_field: None, .. }) => {
            let unit = leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
            Some(interval_text(value)? + &unit)
        }
        ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr } if !is_interval(expr) => {
            Some(format!("-{}", interval_text(expr)?))
        }
        ast::Expr::Value(value) => match &value.value {
            ast::Value::SingleQuotedString(text) | ast::Value::Number(text, _) => Some(text.clone()),
            _ => None,
        },
        _ => None,
    }
}
