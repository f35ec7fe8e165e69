//! The clauses of a `SELECT`.

use std::mem;

use num_traits::ToPrimitive;
use sqlparser::ast::{self, GroupByExpr, LimitClause, OrderByKind, OrderBySort, SelectItem};
use veilsum_common::Error;
use veilsum_common::text::quote;

use super::bands::{name_copies, only_tests_presence};
use super::expression::same_name;
use super::outer::outer_only;
use super::syntax::Statement;
use super::{Binder, Typed, excerpt, unsupported};
use crate::aggregate::Needs;
use crate::eval::Scope;
use crate::expr::{Expr, Op, Side};
use crate::select::{BySide, Output, Select, SortKey};
use crate::value::{Type, Value};

impl Binder<'_> {
    pub(super) fn select(&mut self, statement: &Statement) -> Result<Select, Error> {
        let mut outputs = Vec::new();
        for (position, item) in statement.projection.iter().enumerate() {
            outputs.extend(self.outputs(position, item)?);
        }
        if outputs.is_empty() {
            return Err(Error::new("the query selects nothing", "select an aggregate, such as COUNT(*)"));
        }
        self.name_aggregates_by_alias();
        let mut having = self.optional_condition(statement.having.as_ref())?;
        let mut order = self.order(statement.order_by.as_ref(), &outputs)?;
        let (offset, limit) = self.limit(statement.limit.as_ref())?;

        self.per_row = true;
        let (filter, mixed) = self.filter(statement.selection.as_ref())?;
        let mut keys = self.keys(&statement.group_by, &outputs)?;
        self.check_shadows(&keys)?;
        if statement.is_distinct && keys.is_empty() && self.aggregates.is_empty() {
            // A bare measure is left for `check_grouped` to refuse.
            keys = outputs
                .iter()
                .map(|output| output.expr.clone())
                .filter(|key| !matches!(key, Expr::Measure(_)))
                .collect();
        }
        keys.iter().try_for_each(|key| self.check_key(key))?;
        let is_selected = |key: &Expr| outputs.iter().any(|output| output.expr == *key);
        let is_distinct = statement.is_distinct && !keys.iter().all(is_selected);
        let results =
            outputs.iter().map(|output| &output.expr).chain([&having]).chain(order.iter().map(|key| &key.expr));
        results.into_iter().try_for_each(|expr| self.check_grouped(expr, &keys))?;
        if keys.is_empty() && self.aggregates.is_empty() {
            return Err(Error::new(
                "the query has no aggregate, and single rows cannot be read",
                "select one, such as COUNT(*)",
            ));
        }

        // A result has one kind of time, in the task's zone.
        for output in outputs.iter_mut().filter(|output| output.ty == Type::Timestamp) {
            (output.expr, output.ty) = (Scope::new(self.task).fold(Op::ToTime, vec![output.expr.clone()]), Type::Time);
        }

        // A gate counts the streams that reported, and with dimensions those may have no row in a group.
        // Nor does it say which buckets their values are in.
        let tests_measure = keys.iter().chain([&mixed]).any(|expr| expr.measures().next().is_some());
        let gate_tells = self.task.min_streams().is_some() && self.task.dimensions().is_empty() && !tests_measure;
        let row_count = (!keys.is_empty() && self.task.budget().is_none() && !gate_tells).then(|| self.row_count());
        self.restrict_aggregates(&mixed)?;
        let bands = self.bands(&keys, &mixed)?;
        if bands.len() > 1 {
            let outputs = outputs.iter_mut().map(|output| &mut output.expr);
            for expr in outputs.chain([&mut having]).chain(order.iter_mut().map(|key| &mut key.expr)) {
                name_copies(expr, bands.len(), self.aggregates.len() / bands.len());
            }
        }
        self.check_stream_counts(keys.iter().chain([&filter.dimensions]).any(Expr::has_dimension))?;
        let (aggregates, notes) = (mem::take(&mut self.aggregates), mem::take(&mut self.notes));
        let (explain, reads_clock) = (statement.explain, self.reads_clock);
        Ok(Select {
            explain,
            reads_clock,
            outputs,
            filter,
            keys,
            row_count,
            aggregates,
            bands,
            having,
            is_distinct,
            order,
            offset,
            limit,
            notes,
        })
    }

    fn outputs(&mut self, position: usize, item: &SelectItem) -> Result<Vec<Output>, Error> {
        let (source, alias) = match item {
            SelectItem::UnnamedExpr(source) => (source, None),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.value.clone())),
            other => {
                let fix =
                    "single rows cannot be read; select aggregates, such as COUNT(*), and what they are grouped by";
                return Err(unsupported(format_args!("SELECT {}", excerpt(other)), fix));
            }
        };
        if let ast::Expr::Function(function) = source
            && same_name(&function.name.to_string(), "histogram")
        {
            return self.histogram(function, position, &alias.map_or_else(String::new, |alias| format!("{alias}: ")));
        }
        let typed = self.expression(source)?;
        self.aliases.extend(alias.clone().map(|alias| (alias, typed.clone())));
        let is_name = matches!(source, ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_));
        let declared = self.column_name(&typed.expr).filter(|_| is_name);
        let name = alias.or(declared.map(str::to_owned)).unwrap_or_else(|| source.to_string());
        Ok(vec![Output { name, expr: typed.expr, ty: typed.ty, histogram: None }])
    }

    fn optional_condition(&mut self, source: Option<&ast::Expr>) -> Result<Expr, Error> {
        source.map_or(Ok(Expr::TRUE), |source| Ok(self.condition(source)?.expr))
    }

    /// The conditions on each side, and those that test a measure or mix a dimension with the others.
    fn filter(&mut self, source: Option<&ast::Expr>) -> Result<(BySide<Expr>, Expr), Error> {
        let condition = self.optional_condition(source)?;
        self.check_public(&condition, "WHERE")?;
        let (mut conditions, mut mixed) = (BySide::default(), Vec::new());
        split_conjunction(condition, false, &mut conditions, &mut mixed)?;
        let BySide { attributes, time, dimensions } = conditions;
        let all = |conditions: Vec<Expr>| Scope::new(self.task).fold(Op::And, conditions);
        Ok((BySide { attributes: all(attributes), time: all(time), dimensions: all(dimensions) }, all(mixed)))
    }

    /// Makes every aggregate's term NULL wherever `condition` does not hold.
    fn restrict_aggregates(&mut self, condition: &Expr) -> Result<(), Error> {
        if *condition == Expr::TRUE {
            return Ok(());
        }
        let aggregates = mem::take(&mut self.aggregates).into_iter();
        self.aggregates = aggregates.map(|own| self.restricted(own, condition, "WHERE")).collect::<Result<_, _>>()?;
        Ok(())
    }

    /// Streams are counted by who reported, which says nothing of their categories.
    fn check_stream_counts(&self, rows_go_by_dimension: bool) -> Result<(), Error> {
        let mut counts = self.aggregates.iter().filter(|aggregate| aggregate.function.needs() == Needs::Nothing);
        let Some(count) = counts.find(|count| rows_go_by_dimension || count.term.has_dimension()) else {
            return Ok(());
        };
        Err(Error::new(
            format!(
                "{} cannot be answered where a dimension selects or groups rows, as no server sees which categories a \
                 stream has used",
                count.text
            ),
            "use COUNT(*), which within one category and one round is the number of streams, as with GROUP BY time; \
             or count the streams in a query without the dimension",
        ))
    }

    fn keys(&mut self, group_by: &GroupByExpr, outputs: &[Output]) -> Result<Vec<Expr>, Error> {
        Ok(match group_by {
            GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                let exprs = outputs.iter().map(|output| &output.expr);
                exprs.filter(|expr| !expr.has_aggregate() && !matches!(expr, Expr::Const(_))).cloned().collect()
            }
            GroupByExpr::Expressions(sources, modifiers) if modifiers.is_empty() => {
                sources.iter().map(|source| self.position_or_expression(source, outputs)).collect::<Result<_, _>>()?
            }
            other => return Err(outer_only(excerpt(other), "run one query for each grouping")),
        })
    }

    fn check_key(&self, key: &Expr) -> Result<(), Error> {
        self.check_public(key, "GROUP BY")?;
        if key.measures().next().is_some() {
            if key.parts().any(|part| matches!(part, Expr::Attribute(_) | Expr::Dimension(_) | Expr::Time)) {
                let fix = "group by the measure's buckets and by the others separately, or use an aggregate's FILTER";
                return Err(unsupported("a GROUP BY expression that mixes a measure with other columns", fix));
            }
            return Ok(());
        }
        if key.side() == Side::Mixed && key.has_dimension() {
            let fix = "group by the dimensions and by the others separately, or use an aggregate's FILTER";
            return Err(outer_only("a GROUP BY expression that mixes a dimension with attributes or time", fix));
        }
        if key.side() == Side::Mixed {
            let fix = "group by the attributes and by the time separately, or use an aggregate's FILTER";
            return Err(outer_only("a GROUP BY expression that mixes attributes and time", fix));
        }
        Ok(())
    }

    fn position_or_expression(&mut self, source: &ast::Expr, outputs: &[Output]) -> Result<Expr, Error> {
        let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) = source else {
            return Ok(self.expression(source)?.expr);
        };
        let items: Vec<&[Output]> =
            outputs.chunk_by(|one, next| one.histogram.is_some() && one.histogram == next.histogram).collect();
        let item = digits.parse::<usize>().ok().and_then(|position| items.get(position.checked_sub(1)?));
        let item = item.ok_or_else(|| {
            Error::new(format!("there is no column {} in SELECT", quote(digits)), format!("use 1 to {}", items.len()))
        })?;
        let [output] = item else {
            let fix = "name one bucket, as in COUNT(*) FILTER (WHERE kwh < 5)";
            return Err(Error::new(format!("column {digits} of SELECT is a histogram, and not one value"), fix));
        };
        Ok(self.copy(&Typed { expr: output.expr.clone(), ty: output.ty })?.expr)
    }

    fn order(&mut self, order_by: Option<&ast::OrderBy>, outputs: &[Output]) -> Result<Vec<SortKey>, Error> {
        let plain_only = |what: String| unsupported(what, "use ASC or DESC, and NULLS FIRST or NULLS LAST");
        let key = |expr: Expr, options: &ast::OrderByOptions| match options.sort {
            Some(OrderBySort::Using(_)) => Err(plain_only("ORDER BY ... USING".into())),
            ref sort => {
                let descending = matches!(sort, Some(OrderBySort::Desc));
                Ok(SortKey { expr, descending, nulls_first: options.nulls_first == Some(true) })
            }
        };
        let items = match order_by {
            None => return Ok(Vec::new()),
            Some(ast::OrderBy { kind: OrderByKind::All(options), interpolate: None }) => {
                return outputs.iter().map(|output| key(output.expr.clone(), options)).collect();
            }
            Some(ast::OrderBy { kind: OrderByKind::Expressions(items), interpolate: None }) => items,
            Some(other) => return Err(plain_only(excerpt(other))),
        };
        let mut bind = |item: &ast::OrderByExpr| {
            let named = match &item.expr {
                _ if item.with_fill.is_some() => return Err(plain_only("WITH FILL".into())),
                ast::Expr::Identifier(name) => self.alias(&name.value)?,
                _ => None,
            };
            let expr =
                named.map_or_else(|| self.position_or_expression(&item.expr, outputs), |named| Ok(named.expr))?;
            key(expr, &item.options)
        };
        items.iter().map(&mut bind).collect()
    }

    fn limit(&mut self, clause: Option<&LimitClause>) -> Result<(usize, usize), Error> {
        let (offset, limit) = match clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (offset.as_ref().map(|offset| &offset.value), limit.as_ref())
            }
            Some(other) => return Err(unsupported(excerpt(other), "write LIMIT n OFFSET m")),
        };
        let mut count = |source: Option<&ast::Expr>, absent: usize| {
            let Some(source) = source else { return Ok(absent) };
            let count = match self.expression(source)? {
                Typed { expr: Expr::Const(Value::Number(number)), ty: Type::INTEGER } => number.to_usize(),
                _ => None,
            };
            count.ok_or_else(|| {
                Error::new(format!("{} is not a number of rows", excerpt(source)), "write a whole number")
            })
        };
        Ok((count(offset, 0)?, count(limit, usize::MAX)?))
    }

    /// Servers choose rows by attributes and time, and cannot see values. They can count those in a bucket.
    fn check_public(&self, expr: &Expr, clause: &str) -> Result<(), Error> {
        if expr.has_aggregate() {
            return Err(Error::new(format!("{clause} cannot use an aggregate"), "filter on aggregates with HAVING"));
        }
        let Some(measure) = expr.measures().next() else { return Ok(()) };
        let name = quote(&self.task.measures()[usize::from(measure)].name);
        if expr.measures().any(|other| other != measure) {
            let fix = "keep to one measure; servers count each one's buckets on their own";
            return Err(Error::new(format!("{clause} uses more than one measure"), fix));
        }
        if only_tests_presence(expr) || self.is_stepped(expr, clause)? {
            return Ok(());
        }
        Err(Error::new(
            format!("{clause} cannot use the measure {name}, as no server sees its values"),
            format!(
                "use attributes and time, or for counts compare it with its bucket edges, as in CASE WHEN {name} < 5 THEN 'low' ELSE 'high' END; HAVING can filter on SUM({name})"
            ),
        ))
    }

    /// `date_trunc('month', time) AS time ... GROUP BY time` would group by every round.
    fn check_shadows(&self, keys: &[Expr]) -> Result<(), Error> {
        for (key, name) in keys.iter().filter_map(|key| Some((key, self.column_name(key)?))) {
            if self.aliases.iter().any(|(alias, typed)| same_name(alias, name) && typed.expr != *key) {
                let cause =
                    format!("the alias {} shadows a column in GROUP BY, which would group by the column", quote(name));
                return Err(Error::new(cause, "give the expression another name, and group by that"));
            }
        }
        Ok(())
    }

    fn check_grouped(&self, expr: &Expr, keys: &[Expr]) -> Result<(), Error> {
        if keys.contains(expr) {
            return Ok(());
        }
        match (expr, self.column_name(expr).map(quote)) {
            (Expr::Measure(_), Some(name)) => Err(Error::new(
                format!("single values of {name} cannot be read"),
                format!("use an aggregate, such as SUM({name}) or AVG({name})"),
            )),
            (_, Some(name)) => Err(Error::new(
                format!("{name} is used outside an aggregate, but not grouped by"),
                "add it to GROUP BY",
            )),
            _ => expr.operands().iter().try_for_each(|operand| self.check_grouped(operand, keys)),
        }
    }
}

fn split_conjunction(
    condition: Expr,
    negated: bool,
    found: &mut BySide<Vec<Expr>>,
    mixed: &mut Vec<Expr>,
) -> Result<(), Error> {
    let signed = |condition: Expr| if negated { Expr::Apply(Op::Not, vec![condition]) } else { condition };
    match (condition.side(), condition) {
        (Side::Attributes, condition) => found.attributes.push(signed(condition)),
        (Side::Time, condition) => found.time.push(signed(condition)),
        (Side::Dimensions, condition) => found.dimensions.push(signed(condition)),
        (_, Expr::Apply(op, operands)) if op == Op::Not || op == if negated { Op::Or } else { Op::And } => {
            return operands
                .into_iter()
                .try_for_each(|operand| split_conjunction(operand, negated ^ (op == Op::Not), found, mixed));
        }
        (_, condition) if condition.has_dimension() || condition.measures().next().is_some() => {
            mixed.push(signed(condition))
        }
        _ => {
            let fix = "join the conditions on attributes to those on time with AND, \
                       or move this one into the aggregates: SUM(...) FILTER (WHERE ...)";
            return Err(outer_only("a WHERE condition that mixes attributes and time", fix));
        }
    }
    Ok(())
}
