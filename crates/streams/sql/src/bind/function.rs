//! Function calls.

use sqlparser::ast::{self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments};
use veilsum_common::Error;
use veilsum_common::text::quote;

use super::outer::{outer_fix, outer_only};
use super::{Binder, Typed, excerpt, unsupported};
use crate::aggregate;
use crate::expr::{Comparison, Expr, Op};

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
                "DISTINCT works in COUNT(DISTINCT ...) only; to list an attribute's values or days, GROUP BY them";
            return Err(unsupported(excerpt(self.source), fix));
        }
        if self.arguments.len() > 1 { Err(self.misused()) } else { Ok(self.arguments.first().copied()) }
    }

    /// The refusal of an aggregate that would need single values.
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
                "use FILTER with SUM, AVG or COUNT, and DISTINCT in COUNT(DISTINCT ...)",
            )),
            name => self.scalar(name, &call),
        }
    }

    fn scalar(&mut self, name: &str, call: &Call<'_>) -> Result<Typed, Error> {
        for family in [Self::choice_function, Self::math_function, Self::text_function, Self::calendar_function] {
            if let Some(typed) = family(self, name, &call.arguments)? {
                return Ok(typed);
            }
        }
        let cause = format!("there is no function {} that takes {} arguments", quote(name), call.arguments.len());
        let fix = "use SUM, AVG, COUNT, round, date_trunc, time_bucket, extract, or another from docs/sql.md";
        Err(self.refusal_of_single_values(call.source).unwrap_or_else(|| Error::new(cause, outer_fix(fix))))
    }

    /// The functions that choose among values of any type. `None` if none has this name and takes this many arguments.
    fn choice_function(&mut self, name: &str, arguments: &[&ast::Expr]) -> Result<Option<Typed>, Error> {
        let (op, condition, values) = match (name, arguments) {
            ("lookup", [key, edges, values]) => return self.lookup(key, edges, values).map(Some),
            ("nullif", [value, other]) => {
                let (value, other) = (self.expression(value)?, self.expression(other)?);
                let (result, ty) = (self.copy(&value)?, value.ty);
                let equal = self.compare(Comparison::EQUAL, value, other)?;
                return Ok(Some(self.apply(Op::Case, [equal, Typed { expr: Expr::NULL, ty }, result], ty)));
            }
            ("if", [condition, _, _]) => (Op::Case, Some(self.condition(condition)?), &arguments[1..]),
            ("coalesce" | "ifnull", [_, ..]) => (Op::Coalesce, None, arguments),
            ("least", [_, ..]) => (Op::Least, None, arguments),
            ("greatest", [_, ..]) => (Op::Greatest, None, arguments),
            _ => return Ok(None),
        };
        let values = values.iter().map(|value| self.expression(value)).collect::<Result<_, _>>()?;
        let (values, ty) = self.unify(values)?;
        Ok(Some(self.apply(op, condition.into_iter().chain(values), ty)))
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
