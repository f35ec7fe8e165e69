//! Calls of functions of dates and times.

use sqlparser::ast;
use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_common::time::{DAY, SECOND};

use super::outer::outer_fix;
use super::{Binder, Typed, excerpt, literal, unsupported};
use crate::expr::{Expr, Op};
use crate::temporal::{Field, Interval, Unit, Width, format};
use crate::value::{Type, Value};

impl Binder<'_> {
    /// `None` if no function of time has this name and takes this many arguments.
    pub(super) fn calendar_function(&mut self, name: &str, arguments: &[&ast::Expr]) -> Result<Option<Typed>, Error> {
        let now = Typed::constant(Value::Time(self.now), Type::Time);
        self.reads_clock |= matches!(name, "now" | "current_timestamp" | "today" | "current_date");
        Ok(Some(match (name, arguments) {
            ("now" | "current_timestamp", []) => now,
            ("today" | "current_date", []) => self.date_of(now),
            ("date", [time]) => {
                let (time, _) = self.moment(time)?;
                self.date_of(time)
            }
            ("date_trunc" | "datetrunc", [unit, time]) => {
                let (unit, (time, ty)) = (self.unit(name, unit)?, self.moment(time)?);
                self.apply(Op::Truncate(unit), [time], ty)
            }
            ("time_bucket", [width, time, zone @ ..]) if zone.len() <= 1 => {
                self.time_bucket(width, time, zone.first().copied())?
            }
            ("date_part" | "datepart", [field, time]) => {
                let field = self.constant_text(name, field)?;
                self.extract(&field, time)?
            }
            ("date_diff" | "datediff", [unit, start, end]) => {
                let (unit, ends) = (self.unit(name, unit)?, vec![self.moment(start)?.0, self.moment(end)?.0]);
                self.difference(unit, ends)?
            }
            ("last_day", [time]) => {
                let (time, _) = self.moment(time)?;
                let first = self.apply(Op::Truncate(Unit::Months(1)), [self.date_of(time)], Type::Date);
                self.apply(Op::AddInterval(Interval::TO_LAST_DAY), [first], Type::Date)
            }
            ("make_date", [_, _, _]) => self.make_date(arguments)?,
            ("dayname" | "monthname", [time]) => self.strftime(time, if name == "dayname" { "%A" } else { "%B" })?,
            ("strftime", [time, format]) => {
                let format = self.constant_text(name, format)?;
                self.strftime(time, &format)?
            }
            ("epoch", [time]) => self.extract(name, time)?,
            ("epoch_ms", [value]) => self.epoch_ms(value)?,
            ("to_timestamp", [seconds]) => {
                let (seconds, _) = self.number(seconds)?;
                self.apply(Op::FromEpoch { is_zoned: true }, [seconds], Type::Time)
            }
            ("to_timestamp" | "to_date", [text, template]) => {
                let (text, template) = (self.constant_text(name, text)?, self.constant_text(name, template)?);
                let time = literal::by_template(&text, &template, self.task.calendar().zone())?;
                if name == "to_date" { self.date_of(time) } else { time }
            }
            (field, [time]) if Field::named(field).is_some() => self.extract(field, time)?,
            _ => return Ok(None),
        }))
    }

    fn date_of(&self, time: Typed) -> Typed {
        self.apply(Op::ToDate, [time], Type::Date)
    }

    fn constant_text(&mut self, function: &str, source: &ast::Expr) -> Result<String, Error> {
        self.expression(source)?.text().map(str::to_owned).ok_or_else(|| {
            let cause = format!("{function} needs constant text in place of {}", excerpt(source));
            Error::new(cause, outer_fix("write it in 'single quotes'"))
        })
    }

    fn unit(&mut self, function: &str, source: &ast::Expr) -> Result<Unit, Error> {
        self.expression(source)?.text().and_then(Unit::named).ok_or_else(|| {
            let fix = "use 'second', 'minute', 'hour', 'day', 'week', 'month', 'quarter' or 'year'";
            Error::new(format!("{} is not a unit of {function}", excerpt(source)), outer_fix(fix))
        })
    }

    pub(super) fn extract(&mut self, field: &str, time: &ast::Expr) -> Result<Typed, Error> {
        let (op, ty) = match Field::named(field) {
            Some(field) => (Op::Extract(field), Type::INTEGER),
            None if field.eq_ignore_ascii_case("epoch") => (Op::Epoch, Type::FLOAT),
            None => {
                let fix =
                    "use second, minute, hour, dow, isodow, day, doy, week, month, quarter, year, isoyear or epoch";
                return Err(Error::new(format!("{} is not a field of a time", quote(field)), outer_fix(fix)));
            }
        };
        let (time, _) = self.moment(time)?;
        Ok(self.apply(op, [time], ty))
    }

    /// A time as milliseconds, or milliseconds as a `TIMESTAMP`.
    fn epoch_ms(&mut self, source: &ast::Expr) -> Result<Typed, Error> {
        let (value, thousand) = (self.expression(source)?, Typed::integer(1000));
        if let Type::Number(_) = value.ty {
            let seconds = self.arithmetic(Op::Divide, value, thousand)?;
            return Ok(self.apply(Op::FromEpoch { is_zoned: false }, [seconds], Type::Timestamp));
        }
        let seconds = self.apply(Op::Epoch, [self.as_moment(value)?.0], Type::FLOAT);
        Ok(self.apply(Op::Floor, [self.arithmetic(Op::Multiply, seconds, thousand)?], Type::INTEGER))
    }

    fn strftime(&mut self, time: &ast::Expr, format: &str) -> Result<Typed, Error> {
        let operands = vec![self.moment(time)?.0, Typed::constant(Value::Text(format.into()), Type::Text)];
        let text = self.grow(Op::Format, operands)?;
        format::strftime(format, 0, None).map(|_| text).ok_or_else(|| {
            let fix = "use DuckDB's specifiers, such as %Y, %m, %d, %H, %M, %a and %b, and %% for a percent sign";
            Error::new(format!("{} is not a format of strftime", quote(format)), fix)
        })
    }

    fn make_date(&mut self, arguments: &[&ast::Expr]) -> Result<Typed, Error> {
        let parts: Vec<Typed> = arguments.iter().map(|part| self.whole_number(part)).collect::<Result<_, _>>()?;
        let has_null = parts.iter().any(|part| part.expr == Expr::NULL);
        let date = self.apply(Op::MakeDate, parts, Type::Date);
        if date.expr == Expr::NULL && !has_null {
            return Err(Error::new(
                "make_date names a day that does not exist",
                "give a year, a month and a day of it",
            ));
        }
        Ok(date)
    }

    /// How many starts of `unit` come after the first of two `ends`, up to the second. Weeks are instead whole weeks between the
    /// two dates, as in DuckDB.
    pub(super) fn difference(&self, unit: Unit, ends: Vec<Typed>) -> Result<Typed, Error> {
        let (ends, ty) = self.unify(ends)?;
        let count = |time: Typed| {
            let start = match unit {
                Unit::Clock(DAY..) => self.date_of(time),
                _ => self.apply(Op::Truncate(unit), [time], ty),
            };
            let op = if let Unit::Months(_) = unit { Op::Extract(Field::MonthNumber) } else { Op::Epoch };
            self.apply(op, [start], Type::INTEGER)
        };
        let length = match unit {
            Unit::Clock(length) => length / SECOND,
            Unit::Months(months) => months,
        };
        let between = self.apply(Op::Subtract, ends.into_iter().rev().map(count), Type::INTEGER);
        Ok(self.apply(Op::Quotient, [between, Typed::integer(length)], Type::INTEGER))
    }

    fn time_bucket(&mut self, width: &ast::Expr, time: &ast::Expr, zone: Option<&ast::Expr>) -> Result<Typed, Error> {
        if let Some(zone) = zone {
            let own = self.task.calendar().zone().name();
            if !self.expression(zone)?.text().is_some_and(|name| name.eq_ignore_ascii_case(own)) {
                let fix = "leave it out; buckets are in the task's zone, and start from 2000-01-03";
                return Err(unsupported(format_args!("time_bucket's third argument {}", excerpt(zone)), fix));
            }
        }
        let width = Width::of(literal::interval(width)?).ok_or_else(|| {
            let fix = "use a positive number of months, or of days, or of hours, minutes and seconds";
            Error::new(format!("{} cannot be a bucket's width", excerpt(width)), fix)
        })?;
        let (time, ty) = self.moment(time)?;
        let is_date = time.ty == Type::Date;
        let bucket = self.apply(Op::Bucket(width), [time], ty);
        Ok(if is_date { self.apply(Op::ToDate, [bucket], Type::Date) } else { bucket })
    }
}
