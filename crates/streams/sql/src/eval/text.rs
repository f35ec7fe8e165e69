//! Functions of text, with DuckDB's meaning. Positions count characters, from 1.

use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive};
use veilsum_common::time::Zone;

use crate::table::Cell;
use crate::temporal::format;
use crate::value::{Scale, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Text {
    Length,
    /// Of a text, a start and an optional length.
    Substring,
    Left,
    Right,
    /// Of a text and, unless they are spaces, the characters to take off.
    Trim {
        start: bool,
        end: bool,
    },
    Replace,
    StartsWith,
    EndsWith,
    Contains,
    Position,
    /// Of a text and what to fill it with.
    Pad {
        length: usize,
        at_start: bool,
    },
    SplitPart,
}

impl Text {
    pub(super) fn apply(self, operands: &[Value]) -> Option<Value> {
        let (Value::Text(text), rest) = operands.split_first()? else { return None };
        let length = text.chars().count() as i64;
        let between = |start: i64, end: i64| {
            Value::Text(text.chars().take(end.max(0) as usize).skip(start.max(0) as usize).collect())
        };
        Some(match (self, rest) {
            (Text::Length, []) => Value::integer(length),
            (Text::Substring, [Value::Number(start), count @ ..]) => {
                let start = if start.is_negative() { length + whole(start) } else { whole(start) - 1 };
                let end = match count {
                    [] => length.max(start),
                    [Value::Number(count)] => start + whole(count),
                    _ => return None,
                };
                between(start.min(end), start.max(end).min(length))
            }
            (Text::Left, [Value::Number(count)]) if count.is_negative() => between(0, length + whole(count)),
            (Text::Left, [Value::Number(count)]) => between(0, whole(count).min(length)),
            (Text::Right, [Value::Number(count)]) if count.is_negative() => {
                between((-whole(count)).min(length), length)
            }
            (Text::Right, [Value::Number(count)]) => between(length - whole(count), length),
            (Text::Trim { start, end }, []) => trim(text, [start, end], is_space),
            (Text::Trim { start, end }, [Value::Text(unwanted)]) => {
                trim(text, [start, end], |character| unwanted.contains(character))
            }
            (Text::Replace, [Value::Text(old), Value::Text(new)]) => {
                Value::Text(if old.is_empty() { text.clone() } else { text.replace(old, new) })
            }
            (Text::StartsWith, [Value::Text(part)]) => Value::Bool(text.starts_with(part)),
            (Text::EndsWith, [Value::Text(part)]) => Value::Bool(text.ends_with(part)),
            (Text::Contains, [Value::Text(part)]) => Value::Bool(text.contains(part)),
            (Text::Position, [Value::Text(part)]) => {
                Value::integer(text.find(part).map_or(0, |byte| text[..byte].chars().count() + 1))
            }
            (Text::Pad { length: wanted, at_start }, [Value::Text(filler)]) => {
                let missing = wanted.saturating_sub(length as usize);
                if missing > 0 && filler.is_empty() {
                    return None;
                }
                let (padding, kept) = (filler.chars().cycle().take(missing), text.chars().take(wanted));
                Value::Text(if at_start { padding.chain(kept).collect() } else { kept.chain(padding).collect() })
            }
            (Text::SplitPart, [Value::Text(separator), Value::Number(position)]) => {
                let mut parts: Vec<&str> = text.split(separator.as_str()).collect();
                parts.retain(|part| !(separator.is_empty() && part.is_empty()));
                let index = whole(position) + if position.is_negative() { parts.len() as i64 } else { -1 };
                Value::Text(usize::try_from(index).ok().and_then(|index| parts.get(index)).unwrap_or(&"").to_string())
            }
            _ => return None,
        })
    }
}

/// A count of characters, cut to a size that no text has and that cannot overflow.
fn whole(number: &BigRational) -> i64 {
    number.to_i32().unwrap_or(if number.is_negative() { i32::MIN } else { i32::MAX }).into()
}

/// Unicode's space separators, which do not include tabs or the ends of lines.
fn is_space(character: char) -> bool {
    character.is_whitespace() && !character.is_control() && !matches!(character, '\u{2028}' | '\u{2029}')
}

fn trim(text: &str, [start, end]: [bool; 2], is_unwanted: impl Fn(char) -> bool) -> Value {
    let text = if start { text.trim_start_matches(&is_unwanted) } else { text };
    Value::Text(if end { text.trim_end_matches(&is_unwanted) } else { text }.into())
}

/// A value of type `ty`, cast to text.
pub(super) fn spell(value: Value, ty: Type, zone: &Zone) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Text(text) => Some(text),
        Value::Bool(truth) => Some(truth.to_string()),
        Value::Wall(wall) if ty == Type::Date => format::strftime("%x", wall, None),
        Value::Wall(wall) => format::timestamp(wall),
        Value::Time(time) => {
            let wall = zone.wall(time);
            Some(format::timestamp(wall)? + &format::offset(wall - time))
        }
        Value::Number(_) => {
            // A ratio is a float in DuckDB, which gives an exponent a sign and two digits.
            let ty = if ty == Type::Number(Scale::Ratio) { Type::FLOAT } else { ty };
            let Cell::Number(text) = Cell::new(value, ty) else { return None };
            let Some((mantissa, exponent)) = text.split_once('e') else { return Some(text) };
            Some(format!("{mantissa}e{:+03}", exponent.parse::<i32>().ok()?))
        }
    }
}
