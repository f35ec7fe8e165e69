//! `CAST` and `::`.

use std::sync::Arc;

use sqlparser::ast::{DataType, ExactNumberInfo, TimezoneInfo};
use veilsum_common::Error;

use super::outer::outer_only;
use super::typing::scale;
use super::{Binder, Typed, excerpt};
use crate::expr::{Comparison, Expr, Op, Steps};
use crate::value::{MAX_DECIMALS, Scale, Type, Value};

impl Binder<'_> {
    pub(super) fn cast(&self, typed: Typed, target: &DataType) -> Result<Typed, Error> {
        use DataType as Sql;
        if let Sql::Text | Sql::Varchar(_) | Sql::CharacterVarying(_) | Sql::Char(_) | Sql::String(None) = target {
            return Ok(self.spelled(typed));
        }
        if typed.ty == Type::Text && !typed.expr.is_constant() {
            return Err(outer_only(format_args!("a cast of a column's text to {}", excerpt(target)), "use CASE"));
        }
        match target {
            Sql::Bool | Sql::Boolean if matches!(typed.ty, Type::Number(_)) => {
                Ok(self.apply(Op::Compare(Comparison::EQUAL.negated()), [typed, Typed::integer(0)], Type::Bool))
            }
            Sql::Bool | Sql::Boolean => self.convert(typed, Type::Bool),
            Sql::Date if matches!(typed.ty, Type::Time | Type::Timestamp) => {
                Ok(self.apply(Op::ToDate, [typed], Type::Date))
            }
            Sql::Date => self.convert(typed, Type::Date),
            Sql::Timestamp(None | Some(6), TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
                self.convert(typed, Type::Time)
            }
            Sql::Timestamp(None | Some(6), _) | Sql::Datetime(None) => match typed.ty {
                Type::Time => Ok(self.apply(Op::ToWall, [typed], Type::Timestamp)),
                _ => self.convert(typed, Type::Timestamp),
            },
            Sql::Double(_) | Sql::DoublePrecision | Sql::Float(_) | Sql::Float4 | Sql::Float8 | Sql::Real => {
                Ok(Typed { ty: Type::FLOAT, ..self.numeric(typed)? })
            }
            Sql::TinyInt(None) | Sql::SmallInt(None) | Sql::Int(None) | Sql::Integer(None) | Sql::BigInt(None) => {
                self.with_decimals(typed, 0)
            }
            Sql::Int2(None) | Sql::Int4(None) | Sql::Int8(None) | Sql::HugeInt => self.with_decimals(typed, 0),
            Sql::Decimal(size) | Sql::Numeric(size) | Sql::Dec(size) => match *size {
                // DuckDB would round to three decimals unasked. This keeps every digit, as PostgreSQL does.
                ExactNumberInfo::None => self.numeric(typed),
                ExactNumberInfo::Precision(_) => self.with_decimals(typed, 0),
                ExactNumberInfo::PrecisionAndScale(_, decimals) if (0..=MAX_DECIMALS.into()).contains(&decimals) => {
                    self.with_decimals(typed, decimals as u32)
                }
                ExactNumberInfo::PrecisionAndScale(..) => Err(Error::new(
                    format!("{} is not a type", excerpt(target)),
                    format!("use 0 to {MAX_DECIMALS} decimals"),
                )),
            },
            other => Err(outer_only(
                format_args!("a cast to {}", excerpt(other)),
                "cast to TEXT, BOOLEAN, DATE, TIMESTAMPTZ, INTEGER, DOUBLE or DECIMAL(width, decimals)",
            )),
        }
    }

    /// A value as a number. False is 0, and true is 1.
    pub(super) fn numeric(&self, typed: Typed) -> Result<Typed, Error> {
        if typed.ty != Type::Bool {
            return self.convert(typed, Type::INTEGER);
        }
        let steps = Steps::new([false, true].map(Value::Bool).into(), [0, 1].map(Value::integer).into());
        Ok(self.apply(Op::Lookup, [typed, Typed { expr: Expr::Steps(Arc::new(steps)), ty: Type::Null }], Type::INTEGER))
    }

    fn with_decimals(&self, typed: Typed, decimals: u32) -> Result<Typed, Error> {
        let (number, ty) = (self.numeric(typed)?, Type::Number(Scale::Exact(decimals)));
        let is_exact = scale(&number) <= Scale::Exact(decimals);
        Ok(if is_exact { Typed { ty, ..number } } else { self.apply(Op::Round(decimals as i32), [number], ty) })
    }
}
