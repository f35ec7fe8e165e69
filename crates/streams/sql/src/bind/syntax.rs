//! Parsing, and the refusal of every clause that the binder would not read.
//!
//! The syntax tree's structs are taken apart in full, so that a clause which a later `sqlparser`
//! adds fails to compile here and is never ignored.

use sqlparser::ast::{self, SetExpr, TableFactor};
use sqlparser::dialect::DuckDbDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use veilsum_common::Error;
use veilsum_common::text::printable;

use super::expression::same_name;
use super::outer::{Outline, outer_fix, outer_only};
use super::{MAX_DEPTH, excerpt, too_complex, unsupported};

const TABLE: &str = "readings";
/// With the rest of a question, this fits the 2 MiB that a server takes.
pub(crate) const MAX_BYTES: usize = 2_000_000;
/// Words and operators. A chain of operators nests in the syntax tree without the parser recursing.
const MAX_TOKENS: usize = 4096;
const EXAMPLE: &str = "write a query such as: SELECT time::date AS day, COUNT(*) FROM readings GROUP BY day";

pub(super) struct Statement {
    pub(super) explain: bool,
    pub(super) is_distinct: bool,
    pub(super) table_name: String,
    pub(super) projection: Vec<ast::SelectItem>,
    pub(super) selection: Option<ast::Expr>,
    pub(super) group_by: ast::GroupByExpr,
    pub(super) having: Option<ast::Expr>,
    pub(super) order_by: Option<ast::OrderBy>,
    pub(super) limit: Option<ast::LimitClause>,
}

impl Statement {
    pub(super) fn is_grouped(&self) -> bool {
        !matches!(&self.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty())
            || self.projection.iter().any(|item| Outline::of(&item.to_string()).has_aggregate)
    }
}

/// What a `DESCRIBE` asks about.
pub(super) enum Described {
    Readings,
    Query(Box<Statement>),
}

/// `None` unless `sql` starts with `DESCRIBE`.
pub(super) fn described(sql: &str) -> Result<Option<Described>, Error> {
    let tokens = tokens(sql).unwrap_or_default();
    let first = tokens.iter().map(|token| &token.token).find(|token| !matches!(token, Token::Whitespace(_)));
    if !matches!(first, Some(Token::Word(word)) if [Keyword::DESCRIBE, Keyword::DESC].contains(&word.keyword)) {
        return Ok(None);
    }
    match only_statement(sql)? {
        ast::Statement::ExplainTable { table_name, .. } => check_table(&table_name).map(|()| Some(Described::Readings)),
        ast::Statement::Explain { statement, .. } => {
            Ok(Some(Described::Query(from_statement(*statement, false)?.into())))
        }
        other => Err(unsupported(excerpt(other), "write DESCRIBE readings")),
    }
}

fn only_statement(sql: &str) -> Result<ast::Statement, Error> {
    let mut statements = parse_statements(sql)?;
    if statements.len() != 1 {
        return Err(Error::new(format!("there are {} statements, and one is needed", statements.len()), EXAMPLE));
    }
    Ok(statements.remove(0))
}

pub(super) fn parse(sql: &str) -> Result<Statement, Error> {
    match only_statement(sql)? {
        ast::Statement::Explain { describe_alias: ast::DescribeAlias::Desc | ast::DescribeAlias::Describe, .. } => {
            Err(Error::new("DESCRIBE is answered from the task, and is not a query", "leave it out here"))
        }
        ast::Statement::Explain { analyze: false, statement, format: None, options: None, .. } => {
            from_statement(*statement, true)
        }
        ast::Statement::Explain { .. } => Err(unsupported("EXPLAIN with options", "write EXPLAIN SELECT ...")),
        statement => from_statement(statement, false),
    }
}

fn from_statement(statement: ast::Statement, explain: bool) -> Result<Statement, Error> {
    match statement {
        ast::Statement::Query(query) => from_query(*query, explain),
        other => Err(unsupported(format_args!("the statement {}", excerpt(other)), EXAMPLE)),
    }
}

fn invalid(message: &str) -> Error {
    Error::new(format!("the SQL is not valid: {}", printable(message)), EXAMPLE)
}

fn tokens(sql: &str) -> Result<Vec<TokenWithSpan>, Error> {
    if sql.len() > MAX_BYTES {
        return Err(too_complex());
    }
    let mut tokens =
        Tokenizer::new(&DuckDbDialect {}, sql).tokenize_with_location().map_err(|error| invalid(&error.to_string()))?;
    // The parser does not know `**`, which is another spelling of `^`.
    tokens.dedup_by(|next, previous| {
        let is_power = next.token == Token::Mul && previous.token == Token::Mul;
        if is_power {
            previous.token = Token::Caret;
        }
        is_power
    });
    // The parser would read `count_if(tariff = 'ToU')` as a named argument. To it, `==` is only ever a comparison.
    for token in tokens.iter_mut().filter(|token| token.token == Token::Eq) {
        token.token = Token::DoubleEq;
    }
    Ok(tokens)
}

fn parse_statements(sql: &str) -> Result<Vec<ast::Statement>, Error> {
    let (dialect, tokens) = (DuckDbDialect {}, tokens(sql)?);
    if words_and_operators(tokens.iter().map(|token| &token.token)) > MAX_TOKENS {
        return Err(too_complex());
    }
    let mut parser = Parser::new(&dialect).with_recursion_limit(MAX_DEPTH).with_tokens_with_locations(tokens);
    parser.parse_statements().map_err(|error| match error {
        ParserError::RecursionLimitExceeded => too_complex(),
        ParserError::TokenizerError(message) | ParserError::ParserError(message) => invalid(&message),
    })
}

/// Counts the tokens that are not part of a constant or of a list of constants.
fn words_and_operators<'t>(tokens: impl Iterator<Item = &'t Token>) -> usize {
    use Keyword::{DATE, FALSE, NULL, TIMESTAMP, TIMESTAMPTZ, TRUE};
    let (mut count, mut starts_item) = (0, false);
    for token in tokens.filter(|token| !matches!(token, Token::Whitespace(_))) {
        let is_data = match token {
            Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) => true,
            Token::Minus => starts_item,
            Token::Word(word) => {
                starts_item && [NULL, TRUE, FALSE, DATE, TIMESTAMP, TIMESTAMPTZ].contains(&word.keyword)
            }
            _ => false,
        };
        count += usize::from(!is_data);
        starts_item = matches!(token, Token::Comma | Token::LBracket);
    }
    count
}

/// Refuses the first clause that is present.
fn refuse_any(clauses: &[(bool, &str, &str)]) -> Result<(), Error> {
    clauses.iter().find(|(present, ..)| *present).map_or(Ok(()), |(_, name, fix)| Err(unsupported(name, fix)))
}

const ONE_SELECT: &str = "write one SELECT over readings; FILTER (WHERE ...) puts different totals side by side";
const PLAIN_CLAUSES: &str = "use SELECT, FROM, WHERE, GROUP BY, HAVING, ORDER BY and LIMIT only";

fn from_query(query: ast::Query, explain: bool) -> Result<Statement, Error> {
    let ast::Query {
        with,
        body,
        order_by,
        limit_clause,
        fetch,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators,
    } = query;
    refuse_any(&[
        (with.is_some(), "WITH", &outer_fix(ONE_SELECT)),
        (fetch.is_some(), "FETCH", &outer_fix("use LIMIT")),
        (!locks.is_empty() || for_clause.is_some(), "FOR", PLAIN_CLAUSES),
        (settings.is_some() || format_clause.is_some() || !pipe_operators.is_empty(), "the last clause", PLAIN_CLAUSES),
    ])?;
    let select = match *body {
        SetExpr::Select(select) => *select,
        SetExpr::SetOperation { op, .. } => return Err(outer_only(op, ONE_SELECT)),
        other => return Err(outer_only(excerpt(other), ONE_SELECT)),
    };
    #[rustfmt::skip]
    let ast::Select {
        select_token: _, optimizer_hints: _, top_before_distinct: _, window_before_qualify: _, flavor: _,
        distinct, select_modifiers, top, projection, exclude, into, from, lateral_views, prewhere, selection,
        connect_by, group_by, cluster_by, distribute_by, sort_by, having, named_window, qualify, value_table_mode,
    } = select;
    let modified = select_modifiers.is_some() || exclude.is_some() || value_table_mode.is_some();
    let rearranged = !(cluster_by.is_empty() && distribute_by.is_empty() && sort_by.is_empty());
    refuse_any(&[
        (matches!(distinct, Some(ast::Distinct::On(_))), "DISTINCT ON", &outer_fix("use GROUP BY")),
        (top.is_some(), "TOP", "use LIMIT"),
        (into.is_some(), "INTO", "use --format csv, and redirect the output"),
        (!named_window.is_empty() || qualify.is_some(), "a window function", &outer_fix("use GROUP BY and HAVING")),
        (!lateral_views.is_empty() || !connect_by.is_empty(), "a join", ONE_SELECT),
        (modified || rearranged || prewhere.is_some(), "one of the clauses", PLAIN_CLAUSES),
    ])?;
    let table_name = table_name(&from)?;
    let is_distinct = distinct == Some(ast::Distinct::Distinct);
    Ok(Statement {
        explain,
        is_distinct,
        table_name,
        projection,
        selection,
        group_by,
        having,
        order_by,
        limit: limit_clause,
    })
}

fn check_table(name: &ast::ObjectName) -> Result<(), Error> {
    if is_readings(name) {
        return Ok(());
    }
    Err(Error::new(
        format!("there is no table {}", excerpt(name)),
        outer_fix("the servers' one table is called readings"),
    ))
}

fn is_readings(name: &ast::ObjectName) -> bool {
    let parts: Option<Vec<&ast::Ident>> = name.0.iter().map(|part| part.as_ident()).collect();
    parts.is_some_and(|parts| is_table(&parts, TABLE))
}

/// Whether `parts` name `table`, with or without the schema and the database that other tools put before it.
pub(super) fn is_table(parts: &[&ast::Ident], table: &str) -> bool {
    let is_schema = |part: &ast::Ident| same_name(&part.value, "public") || same_name(&part.value, "main");
    let is_database = |part: &ast::Ident| same_name(&part.value, "veilsum");
    match parts {
        [name] => same_name(&name.value, table),
        [outer, name] => (is_schema(outer) || is_database(outer)) && same_name(&name.value, table),
        [database, schema, name] => is_database(database) && is_schema(schema) && same_name(&name.value, table),
        _ => false,
    }
}

fn table_name(from: &[ast::TableWithJoins]) -> Result<String, Error> {
    let relation = match from {
        [] => return Err(Error::new("the query has no FROM", outer_fix("add FROM readings"))),
        [ast::TableWithJoins { relation, joins }] if joins.is_empty() => relation,
        _ => {
            let advice = "readings already has every attribute; filter or group by them";
            let tables = from.iter().flat_map(|own| own.joins.iter().map(|join| &join.relation).chain([&own.relation]));
            let readings = tables.filter(|table| matches!(table, TableFactor::Table { name, .. } if is_readings(name)));
            // To join readings to itself is to pair single rows.
            return Err(if readings.count() > 1 {
                unsupported("a JOIN of readings to itself", advice)
            } else {
                outer_only("a JOIN", advice)
            });
        }
    };
    let TableFactor::Table { name, alias, .. } = relation else {
        return Err(outer_only("a subquery or function in FROM", ONE_SELECT));
    };
    check_table(name)?;
    let plain = alias.as_ref().map_or_else(|| name.to_string(), |alias| format!("{name} {alias}"));
    if relation.to_string() != plain || alias.as_ref().is_some_and(|alias| !alias.columns.is_empty()) {
        return Err(unsupported(format_args!("FROM {}", excerpt(relation)), "write FROM readings"));
    }
    Ok(alias.as_ref().map_or(TABLE, |alias| &alias.name.value).to_owned())
}
