//! Adding a condition to a statement's text. The rest stays as it was written, which a printed syntax tree would not promise.

use sqlparser::dialect::DuckDbDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, Tokenizer};
use veilsum_common::Error;

use super::{syntax, unsupported};

/// A statement with `GROUP BY`, cut where one more condition of `WHERE` would go.
#[derive(Debug)]
pub(crate) struct Splice {
    before: String,
    after: String,
}

impl Splice {
    pub(crate) fn new(sql: &str) -> Result<Splice, Error> {
        let has_where = syntax::parse(sql)?.selection.is_some();
        let tokens = Tokenizer::new(&DuckDbDialect {}, sql).tokenize_with_location().unwrap_or_default();
        let (mut depth, mut last_where, mut previous) = (0, None, None);
        for token in tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_))) {
            let keyword = if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword };
            depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
            match (previous, keyword) {
                (_, Keyword::WHERE) if depth == 0 && has_where => last_where = Some(token.span.end),
                (Some((Keyword::GROUP, start)), Keyword::BY) if depth == 0 => {
                    let (head, after) = sql.split_at(offset(sql, start));
                    let before = match last_where.map(|end| head.split_at(offset(head, end))) {
                        Some((head, condition)) => format!("{head} ({condition}) AND"),
                        None => format!("{head} WHERE"),
                    };
                    return Ok(Splice { before, after: after.into() });
                }
                _ => {}
            }
            previous = Some((keyword, token.span.start));
        }
        Err(unsupported("a view without GROUP BY", "group it by a bucket of time"))
    }

    pub(crate) fn with(&self, condition: &str) -> String {
        format!("{} {condition} {}", self.before, self.after)
    }
}

/// The byte at which a location is. Its lines and characters count from 1.
fn offset(text: &str, location: Location) -> usize {
    let line: usize = text.split_inclusive('\n').take(location.line as usize - 1).map(str::len).sum();
    line + text[line..].chars().take(location.column as usize - 1).map(char::len_utf8).sum::<usize>()
}
