//! Function calls.

use num_traits::ToPrimitive;
use sqlparser::ast::{self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments};
use veilsum_common::Error;
use veilsum_common::text::quote;

use super::outer::{outer_fix, outer_only};
use super::{Binder, Typed, excerpt, literal, unsupported};
use crate::aggregate;
use crate::expr::{Comparison, Expr, Op};
use crate::temporal::{Field, Unit, Width};
use crate::value::{MAX_DECIMALS, Type, Value};

/// A call, with nothing in it that the binder would not read.
pub(crate) struct Call<'s> {
    pub(crate) source: &'s ast::Function,
    pub(crate) distinct: bool,
    /// The arguments, of which `f(*)` has none.
    pub(crate) arguments: Vec<&'s ast::Expr>,
    pub(crate) filter: Option<&'s ast::Expr>,
}

impl<'s> Call<'s> {
    pub(super) fn new(source: &'s ast::Function) -> Result<Self, Error> {
        let ast::Function {
            name: _,
            uses_odbc_syntax: _,
            parameters,
            args,
            within_group,
            filter,
            null_treatment,
            over,
        } = source;
        if over.is_some() {
            return Err(outer_only("a window function (OVER)", ""));
        }
        let is_plain = *parameters == FunctionArguments::None && within_group.is_empty() && null_treatment.is_none();
        let mut call = Call { source, distinct: false, arguments: Vec::new(), filter: filter.as_deref() };
        match args {
            FunctionArguments::None if is_plain => {}
            FunctionArguments::List(list) if is_plain && list.clauses.is_empty() => {
                call.distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
                for argument in &list.args {
                    match argument {
                        FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => call.arguments.push(argument),
                        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if list.args.len() == 1 => {}
                        _ => return Err(call.misused()),
                    }
                }
            }
            _ => return Err(call.misused()),
        }
        Ok(call)
    }

    /// The argument of an aggregate that takes at most one, and no `DISTINCT`.
    pub(crate) fn only_argument(&self) -> Result<Option<&'s ast::Expr>, Error> {
        if self.distinct {
            let fix =
                "DISTINCT works in COUNT(DISTINCT stream) only; to list an attribute's values or days, GROUP BY them";
            return Err(unsupported(excerpt(self.source), fix));
        }
        if self.arguments.len() > 1 { Err(self.misused()) } else { Ok(self.arguments.first().copied()) }
    }

    /// The refusal of an aggregate that would need single values.
    #[allow(dead_code)]
    pub(crate) fn unanswerable(&self) -> Error {
        unanswerable(&self.source.name.to_string().to_ascii_lowercase()).unwrap_or_else(|| self.misused())
    }

    pub(crate) fn misused(&self) -> Error {
        Error::new(format!("the arguments of {} are not ones it takes", excerpt(self.source)), "see docs/sql.md")
    }
}

impl Binder<'_> {
    pub(super) fn function(&mut self, source: &ast::Function) -> Result<Typed, Error> {
        let name = source.name.to_string().to_ascii_lowercase();
        if source.over.is_some() && (!self.is_grouped || self.refusal_of_single_values(source).is_some()) {
            let fix = "use GROUP BY, and put the window over aggregates, as in SUM(SUM(kwh)) OVER ()";
            return Err(unsupported("a window function (OVER) on single rows", fix));
        }
        let bind = aggregate::named(&name);
        if let Some(refusal) = unanswerable(&name).filter(|_| bind.is_none() && source.over.is_none()) {
            return Err(refusal);
        }
        let call = Call::new(source)?;
        if let Some(bind) = bind {
            return bind(self, &name, &call);
        }
        match name.as_str() {
            "histogram" => Err(unsupported(
                format_args!("{} inside an expression", excerpt(source)),
                "select it by itself, or count one bucket with COUNT(*) FILTER (WHERE ...)",
            )),
            _ if call.distinct || call.filter.is_some() => Err(unsupported(
                excerpt(source),
                "use FILTER with SUM, AVG or COUNT, and DISTINCT in COUNT(DISTINCT stream)",
            )),
            name => self.scalar(name, &call),
        }
    }

    fn scalar(&mut self, name: &str, call: &Call<'_>) -> Result<Typed, Error> {
        let now = Typed::constant(Value::Time(self.now), Type::Time);
        self.reads_clock |= matches!(name, "now" | "current_timestamp" | "today" | "current_date");
        let (op, operand, ty) = match (name, &call.arguments[..]) {
            ("now" | "current_timestamp", []) => return Ok(now),
            ("today" | "current_date", []) => (Op::ToDate, now, Type::Date),
            ("date", [time]) => (Op::ToDate, self.moment(time)?.0, Type::Date),
            ("date_trunc" | "datetrunc", [unit, time]) => {
                let unit = self.expression(unit)?.text().and_then(Unit::named).ok_or_else(|| {
                    let fix = "use 'second', 'minute', 'hour', 'day', 'week', 'month', 'quarter' or 'year'";
                    Error::new(format!("{} is not a unit of date_trunc", excerpt(unit)), fix)
                })?;
                let (time, ty) = self.moment(time)?;
                (Op::Truncate(unit), time, ty)
            }
            ("time_bucket", [width, time, zone @ ..]) if zone.len() <= 1 => {
                return self.time_bucket(width, time, zone.first().copied());
            }
            ("date_part" | "datepart", [field, time]) => {
                let field = self.expression(field)?.text().ok_or_else(|| call.misused())?.to_owned();
                return self.extract(&field, time);
            }
            ("round", [number, decimals @ ..]) if decimals.len() <= 1 => {
                return self.round(number, decimals.first().copied());
            }
            ("abs", [number]) => {
                let (number, scale) = self.number(number)?;
                (Op::Abs, number, Type::Number(scale))
            }
            ("ceiling", [number]) => {
                let (number, scale) = self.number(number)?;
                (Op::Ceiling, number, Type::Number(scale.rounded(0)))
            }
            ("lookup", [key, edges, values]) => return self.lookup(key, edges, values),
            ("lower", [text]) => (Op::Lower, self.typed_as(text, Type::Text)?, Type::Text),
            ("upper", [text]) => (Op::Upper, self.typed_as(text, Type::Text)?, Type::Text),
            ("coalesce" | "ifnull", [_, ..]) => return self.choice(Op::Coalesce, call),
            ("least", [_, ..]) => return self.choice(Op::Least, call),
            ("greatest", [_, ..]) => return self.choice(Op::Greatest, call),
            ("nullif", [value, other]) => {
                let (value, other) = (self.expression(value)?, self.expression(other)?);
                let (result, ty) = (self.copy(&value)?, value.ty);
                let equal = self.compare(Comparison::EQUAL, value, other)?;
                return Ok(self.apply(Op::Case, [equal, Typed { expr: Expr::NULL, ty }, result], ty));
            }
            (field, [time]) if Field::named(field).is_some() => return self.extract(field, time),
            (_, arguments) => {
                let cause = format!("there is no function {} that takes {} arguments", quote(name), arguments.len());
                let fix = "use SUM, AVG, COUNT, round, date_trunc, time_bucket, extract, or another from docs/sql.md";
                let refusal = self.refusal_of_single_values(call.source);
                return Err(refusal.unwrap_or_else(|| Error::new(cause, outer_fix(fix))));
            }
        };
        Ok(self.apply(op, [operand], ty))
    }

    fn choice(&mut self, op: Op, call: &Call<'_>) -> Result<Typed, Error> {
        let values = call.arguments.iter().map(|argument| self.expression(argument)).collect::<Result<_, _>>()?;
        let (values, ty) = self.unify(values)?;
        Ok(self.apply(op, values, ty))
    }

    fn round(&mut self, number: &ast::Expr, decimals: Option<&ast::Expr>) -> Result<Typed, Error> {
        let (number, scale) = self.number(number)?;
        let decimals = match decimals.map(|decimals| self.expression(decimals)).transpose()? {
            None => Some(0),
            Some(Typed { expr: Expr::Const(Value::Number(decimals)), ty: Type::INTEGER }) => decimals.to_i32(),
            Some(_) => None,
        };
        let decimals = decimals.filter(|decimals| decimals.unsigned_abs() <= MAX_DECIMALS).ok_or_else(|| {
            Error::new("round needs a constant number of decimals", format!("give a whole number up to {MAX_DECIMALS}"))
        })?;
        let scale = scale.rounded(decimals.max(0).unsigned_abs());
        Ok(self.apply(Op::Round(decimals), [number], Type::Number(scale)))
    }

    pub(super) fn extract(&mut self, field: &str, time: &ast::Expr) -> Result<Typed, Error> {
        let field = Field::named(field).ok_or_else(|| {
            let fix = "use second, minute, hour, dow, isodow, day, doy, week, month, quarter or year";
            Error::new(format!("{} is not a field of a time", quote(field)), fix)
        })?;
        let (time, _) = self.moment(time)?;
        Ok(self.apply(Op::Extract(field), [time], Type::INTEGER))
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

fn unanswerable(function: &str) -> Option<Error> {
    let cause = format!("{} cannot be answered, as servers can only add values up", function.to_ascii_uppercase());
    nearest_to_unanswerable(function).map(|fix| Error::new(cause, fix))
}

fn nearest_to_unanswerable(function: &str) -> Option<&'static str> {
    match function {
        "min" | "max" | "arg_min" | "arg_max" | "min_by" | "max_by" | "first" | "last" | "any_value" => {
            Some("use SUM or AVG; to find the lowest or highest group or day, GROUP BY it with ORDER BY ... LIMIT 1")
        }
        "median" | "mode" | "quantile" | "quantile_cont" | "quantile_disc" | "percentile_cont" | "percentile_disc" => {
            Some("use approx_quantile(measure, 0.5) or histogram(measure), on a measure that has `buckets` in the task")
        }
        "corr" | "covar_pop" | "covar_samp" | "product" => {
            Some("use AVG; for a covariance, send each product as another measure")
        }
        "string_agg" | "array_agg" | "list" | "group_concat" => Some("GROUP BY the attribute, and use COUNT"),
        _ => None,
    }
}
