//! Refusals of SQL that the servers do not answer. Most of it can be worked out from their answers, which the Python package
//! does. What needs single rows cannot, so its refusal does not point there.

use std::fmt::Display;

use sqlparser::dialect::DuckDbDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Tokenizer};
use veilsum_common::Error;

use super::expression::same_name;
use super::{Binder, excerpt, unsupported};
use crate::aggregate;

const HOW_TO_RUN: &str = "run it in Python with `veilsum.run(...)` or `veilsum.connect(ANALYST)`, or with `python -m veilsum.console ANALYST`";

/// The fix for SQL that runs on the analyst's side, after any `advice` on how to do without.
pub(crate) fn outer_fix(advice: &str) -> String {
    if advice.is_empty() { HOW_TO_RUN.into() } else { format!("{advice}; or {HOW_TO_RUN}") }
}

/// Refuses `what`, which runs on the analyst's side.
pub(crate) fn outer_only(what: impl Display, advice: &str) -> Error {
    unsupported(what, &outer_fix(advice))
}

impl Binder<'_> {
    /// Refuses `what`, which is how `source` is called in the message.
    pub(super) fn beyond_core(&self, source: impl Display, what: impl Display, advice: &str) -> Error {
        self.refusal_of_single_values(source).unwrap_or_else(|| outer_only(what, advice))
    }

    /// The refusal of `source`, if it names a measure or `stream` outside any aggregate.
    pub(super) fn refusal_of_single_values(&self, source: impl Display) -> Option<Error> {
        let is_private = |name: &String| {
            let is_alias = !self.per_row && self.aliases.iter().any(|(alias, _)| same_name(alias, name));
            let is_measure = self.task.declared_measures().any(|(_, measure)| same_name(&measure.name, name));
            (is_measure || same_name(name, "stream")) && !is_alias
        };
        let source = source.to_string();
        Outline::of(&source).bare_names.iter().any(is_private).then(|| {
            Error::new(
                format!("{} cannot be answered, as it needs single values, which no server sees", excerpt(&source)),
                "apply it to an aggregate such as SUM or AVG, with GROUP BY",
            )
        })
    }
}

/// What a piece of SQL has outside its aggregates and subqueries. It goes by tokens, so it reads syntax that the binder cannot.
pub(super) struct Outline {
    bare_names: Vec<String>,
    pub(super) has_aggregate: bool,
}

impl Outline {
    pub(super) fn of(sql: &str) -> Outline {
        let mut tokens = Tokenizer::new(&DuckDbDialect {}, sql).tokenize().unwrap_or_default();
        tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
        let is = |position: usize, keyword: Keyword| matches!(tokens.get(position), Some(Token::Word(word)) if word.keyword == keyword);
        let is_aggregate = |token: &Token| {
            let name = token.to_string().to_ascii_lowercase();
            aggregate::named(&name).is_some() || name == "histogram" || name == "filter"
        };
        let mut outline = Outline { bare_names: Vec::new(), has_aggregate: false };
        // For each open bracket, its position and how many names came before it.
        let mut open = Vec::new();
        for (position, token) in tokens.iter().enumerate() {
            match token {
                Token::LParen => open.push((position, outline.bare_names.len())),
                Token::RParen => {
                    let Some((start, names)) = open.pop() else { continue };
                    let is_call = tokens[..start].last().is_some_and(is_aggregate) && !is(position + 1, Keyword::OVER);
                    outline.has_aggregate |= is_call;
                    if is_call || is(start + 1, Keyword::SELECT) || is(start + 1, Keyword::WITH) {
                        outline.bare_names.truncate(names);
                    }
                }
                Token::Word(word) => outline.bare_names.push(word.value.clone()),
                _ => {}
            }
        }
        outline
    }
}
