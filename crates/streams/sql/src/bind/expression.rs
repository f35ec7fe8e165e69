//! Names, and the syntax of expressions.

use sqlparser::ast::{self, BinaryOperator, UnaryOperator};
use veilsum_common::Error;
use veilsum_common::text::{fold, quote, quote_list};
use veilsum_task::Domain;

use super::outer::outer_only;
use super::{Binder, MAX_DEPTH, Typed, excerpt, literal, syntax, too_complex, unsupported};
use crate::expr::{Comparison, Expr, Op};
use crate::value::{Scale, Type, Value};

/// How alike a misspelling and a name must be for the name to be suggested.
const SUGGESTION_LIKENESS: f64 = 0.8;

/// Comparing two texts takes the product of their lengths.
const LONGEST_MISSPELLING: usize = 256;

pub(super) fn same_name(one: &str, other: &str) -> bool {
    fold(one) == fold(other)
}

/// The one of `names` that `written` is probably a misspelling of.
pub(super) fn nearest<'n>(written: &str, names: impl Iterator<Item = &'n str>) -> Option<&'n str> {
    let written = Some(written).filter(|written| written.len() <= LONGEST_MISSPELLING).map(fold)?;
    let likenesses = names.map(|name| (strsim::jaro_winkler(&fold(name), &written), name));
    let (likeness, name) = likenesses.max_by(|(one, _), (other, _)| one.total_cmp(other))?;
    (likeness >= SUGGESTION_LIKENESS).then_some(name)
}

impl Binder<'_> {
    pub(crate) fn expression(&mut self, source: &ast::Expr) -> Result<Typed, Error> {
        self.deeper(|binder| binder.construct(source))
    }

    pub(super) fn deeper(&mut self, bind: impl FnOnce(&mut Self) -> Result<Typed, Error>) -> Result<Typed, Error> {
        if self.depth == MAX_DEPTH {
            return Err(too_complex());
        }
        self.depth += 1;
        let typed = bind(self);
        self.depth -= 1;
        typed
    }

    fn construct(&mut self, source: &ast::Expr) -> Result<Typed, Error> {
        use ast::Expr as Sql;
        match source {
            Sql::Nested(inner) => self.expression(inner),
            Sql::Identifier(name) => self.name(&name.value),
            Sql::CompoundIdentifier(names) => match &names[..] {
                [table @ .., name] if self.is_table(table) => self.column(&name.value),
                _ => Err(Error::new(format!("there is no column {}", excerpt(source)), "write its name alone")),
            },
            Sql::Value(value) => literal::value(&value.value),
            Sql::TypedString(typed) => {
                let value = literal::value(&typed.value.value)?;
                self.cast(value, &typed.data_type)
            }
            Sql::Cast { kind: ast::CastKind::Cast | ast::CastKind::DoubleColon, expr, data_type, format: None } => {
                let value = self.expression(expr)?;
                self.cast(value, data_type)
            }
            Sql::UnaryOp { op: UnaryOperator::Not, expr } => {
                let condition = self.condition(expr)?;
                Ok(self.negate_if(true, condition))
            }
            Sql::UnaryOp { op: op @ (UnaryOperator::Plus | UnaryOperator::Minus), expr } => {
                let sign = Value::integer(if *op == UnaryOperator::Minus { -1 } else { 1 });
                let number = self.expression(expr)?;
                self.arithmetic(Op::Multiply, Typed::constant(sign, Type::INTEGER), number)
            }
            Sql::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => self.connective(source, op),
            Sql::BinaryOp { left, op, right } => self.binary(source, op, [left, right]),
            Sql::IsNull(inner) | Sql::IsNotNull(inner) => {
                let value = self.expression(inner)?;
                Ok(self.negate_if(matches!(source, Sql::IsNotNull(_)), self.apply(Op::IsNull, [value], Type::Bool)))
            }
            Sql::IsTrue(inner) | Sql::IsNotTrue(inner) | Sql::IsFalse(inner) | Sql::IsNotFalse(inner) => {
                let truth = Value::Bool(matches!(source, Sql::IsTrue(_) | Sql::IsNotTrue(_)));
                let operands = [self.condition(inner)?, Typed::constant(truth, Type::Bool)];
                let negated = matches!(source, Sql::IsNotTrue(_) | Sql::IsNotFalse(_));
                Ok(self.negate_if(negated, self.apply(Op::Same, operands, Type::Bool)))
            }
            Sql::IsDistinctFrom(left, right) | Sql::IsNotDistinctFrom(left, right) => {
                let operands = vec![self.expression(left)?, self.expression(right)?];
                let same = self.apply(Op::Same, self.unify(operands)?.0, Type::Bool);
                Ok(self.negate_if(matches!(source, Sql::IsDistinctFrom(..)), same))
            }
            Sql::Between { expr, negated, low, high } => {
                let value = self.expression(expr)?;
                let tests = [(Comparison::AT_LEAST, &**low), (Comparison::AT_MOST, &**high)];
                let within = self.compare_each(&value, tests, Op::And)?;
                Ok(self.negate_if(*negated, within))
            }
            Sql::In { expr, target: ast::InTarget::List(list), negated, global: false } => {
                let value = self.expression(expr)?;
                let among = self.compare_each(&value, list.iter().map(|item| (Comparison::EQUAL, item)), Op::Or)?;
                Ok(self.negate_if(*negated, among))
            }
            Sql::Like { negated, any: false, expr, pattern, escape_char }
            | Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
                let escape = escape_char.as_deref().map(|escape| self.escape(escape)).transpose()?;
                let operands = vec![self.typed_as(expr, Type::Text)?, self.typed_as(pattern, Type::Text)?];
                let op = Op::Like { ignore_case: matches!(source, Sql::ILike { .. }), escape };
                let matches = self.apply_to_text(op, operands, Type::Bool)?;
                Ok(self.negate_if(*negated, matches))
            }
            Sql::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Sql::Extract { field, expr, .. } => self.extract(field.to_string().trim_matches('\''), expr),
            Sql::Floor { expr, field } | Sql::Ceil { expr, field }
                if *field == ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime) =>
            {
                let op = if matches!(source, Sql::Floor { .. }) { Op::Floor } else { Op::Ceiling };
                self.rounding(op, expr, 0)
            }
            Sql::Function(function) => self.function(function),
            Sql::Subquery(_) | Sql::Exists { .. } | Sql::In { .. } => {
                Err(self.beyond_core(source, "a subquery", "run it first, and write its result into this query"))
            }
            Sql::Rollup(_) | Sql::Cube(_) | Sql::GroupingSets(_) => {
                Err(outer_only(excerpt(source), "run one query for each grouping"))
            }
            Sql::AtTimeZone { .. } => Err(outer_only("AT TIME ZONE", "set `timezone` in the task")),
            Sql::Interval(_) => {
                Err(outer_only("an INTERVAL on its own", "add it to a time, or give it to time_bucket"))
            }
            _ => self.text_syntax(source)?.ok_or_else(|| {
                self.beyond_core(source, excerpt(source), "see docs/sql.md for the expressions that are")
            }),
        }
    }

    /// Flattens a chain of `AND`, or of `OR`, which the parser nests one level for each link.
    fn connective(&mut self, source: &ast::Expr, connective: &BinaryOperator) -> Result<Typed, Error> {
        let (mut pending, mut conditions) = (vec![source], Vec::new());
        while let Some(next) = pending.pop() {
            match next {
                ast::Expr::BinaryOp { left, op, right } if op == connective => pending.extend([&**right, &**left]),
                _ => conditions.push(self.condition(next)?),
            }
        }
        Ok(self.apply(if *connective == BinaryOperator::And { Op::And } else { Op::Or }, conditions, Type::Bool))
    }

    fn compare_each<'s>(
        &mut self,
        value: &Typed,
        tests: impl IntoIterator<Item = (Comparison, &'s ast::Expr)>,
        connective: Op,
    ) -> Result<Typed, Error> {
        let mut conditions = Vec::new();
        for (comparison, other) in tests {
            let (value, other) = (self.copy(value)?, self.expression(other)?);
            conditions.push(self.compare(comparison, value, other)?);
        }
        Ok(self.apply(connective, conditions, Type::Bool))
    }

    fn case(
        &mut self,
        subject: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Typed, Error> {
        let subject = subject.map(|subject| self.expression(subject)).transpose()?;
        let (mut conditions, mut results) = (Vec::new(), Vec::new());
        for branch in branches {
            conditions.push(match &subject {
                Some(subject) => self.compare_each(subject, [(Comparison::EQUAL, &branch.condition)], Op::Or)?,
                None => self.condition(&branch.condition)?,
            });
            results.push(self.expression(&branch.result)?);
        }
        results.push(otherwise.map_or(Ok(Typed::constant(Value::Null, Type::Null)), |source| self.expression(source))?);
        let (results, ty) = self.unify(results)?;
        let mut conditions = conditions.into_iter();
        let operands = results.into_iter().flat_map(|result| conditions.next().into_iter().chain([result]));
        Ok(self.apply(Op::Case, operands, ty))
    }

    fn escape(&mut self, source: &ast::Expr) -> Result<char, Error> {
        let escape = self.expression(source)?.text().and_then(|text| text.parse().ok());
        escape.ok_or_else(|| {
            Error::new(format!("{} cannot be an ESCAPE", excerpt(source)), "give one character in quotes")
        })
    }

    fn negate_if(&self, negated: bool, condition: Typed) -> Typed {
        if negated { self.apply(Op::Not, [condition], Type::Bool) } else { condition }
    }

    pub(super) fn is_table(&self, parts: &[ast::Ident]) -> bool {
        syntax::is_table(&Vec::from_iter(parts), &self.table)
    }

    /// A column comes before an alias of the same name, except where the column could not be meant.
    fn name(&mut self, name: &str) -> Result<Typed, Error> {
        match (self.column(name), self.alias(name)?) {
            (Ok(_), Some(alias)) if !self.per_row && alias.expr.has_aggregate() => Ok(alias),
            (Err(_), Some(alias)) => Ok(alias),
            (column, _) => column,
        }
    }

    pub(super) fn alias(&mut self, name: &str) -> Result<Option<Typed>, Error> {
        let found = self.aliases.iter().rfind(|(alias, _)| same_name(alias, name)).map(|(_, typed)| typed.clone());
        found.map(|typed| self.copy(&typed)).transpose()
    }

    fn columns(&self) -> impl Iterator<Item = (&str, Typed)> {
        let attributes = self.task.attributes().iter().enumerate().map(|(position, attribute)| {
            let ty = match attribute.domain {
                _ if attribute.is_boolean() => Type::Bool,
                Domain::Categories(_) => Type::Text,
                Domain::Integers(_) => Type::INTEGER,
            };
            (&*attribute.name, Typed { expr: Expr::Attribute(position), ty })
        });
        let dimensions = self.task.dimensions().iter().enumerate();
        let dimensions = dimensions
            .map(|(position, dimension)| (&*dimension.name, Typed { expr: Expr::Dimension(position), ty: Type::Text }));
        let measures = self.task.declared_measures().map(|(position, measure)| {
            (&*measure.name, Typed { expr: Expr::Measure(position), ty: Type::Number(Scale::Exact(measure.decimals)) })
        });
        [("time", Typed { expr: Expr::Time, ty: Type::Time })]
            .into_iter()
            .chain(attributes)
            .chain(dimensions)
            .chain(measures)
    }

    pub(super) fn column_name(&self, expr: &Expr) -> Option<&str> {
        self.columns().find(|(_, column)| column.expr == *expr).map(|(name, _)| name)
    }

    fn column(&self, name: &str) -> Result<Typed, Error> {
        if let Some((_, column)) = self.columns().find(|(column, _)| same_name(column, name)) {
            return Ok(column);
        }
        if same_name(name, "stream") {
            let fix =
                "single streams cannot be read or picked out; use COUNT(DISTINCT stream), or group by an attribute";
            return Err(unsupported("this use of `stream`", fix));
        }
        if self.task.consent().is_some_and(|consent| same_name(name, consent.column()) || same_name(name, "consent")) {
            return Err(Error::new(
                "consent cannot be selected, filtered on or grouped by, as no party may learn it",
                "give --request; only the streams that admit it count",
            ));
        }
        let names = || self.columns().map(|(name, _)| name);
        let fix = match nearest(name, names()) {
            Some(nearest) => format!("did you mean {}?", quote(nearest)),
            None => format!(
                "the columns are {}; text goes in 'single quotes', and a deployment gains a column by `veilsum amend`",
                quote_list(names())
            ),
        };
        Err(Error::new(format!("there is no column {}", quote(name)), fix))
    }
}
