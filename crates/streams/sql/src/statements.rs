//! Cutting a joint request's text into its statements.

use sqlparser::dialect::DuckDbDialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};
use veilsum_common::Error;
use veilsum_common::text::thousands;

use crate::bind::MAX_BYTES;

/// The most `SELECT`s in one request.
const MAX_PARTS: usize = 64;

/// The statements between the semicolons. Text that has none, or has no tokens, is one, and the binder says what is wrong.
pub(crate) fn split(sql: &str) -> Result<Vec<&str>, Error> {
    let tokens = (sql.len() <= MAX_BYTES).then(|| Tokenizer::new(&DuckDbDialect {}, sql).tokenize_with_location());
    let Some(Ok(tokens)) = tokens else { return Ok(vec![sql]) };
    let (mut characters, mut statements) = (located(sql), Vec::new());
    let (mut start, mut has_words) = (0, false);
    for token in tokens {
        match token.token {
            Token::Whitespace(_) | Token::EOF => {}
            Token::SemiColon => {
                let Some((_, end)) = characters.find(|&(location, _)| location == token.span.start) else { break };
                statements.extend(has_words.then(|| &sql[start..end]));
                (start, has_words) = (end + 1, false);
            }
            _ => has_words = true,
        }
    }
    statements.extend(has_words.then(|| &sql[start..]));
    if statements.len() > MAX_PARTS {
        let count = thousands(statements.len() as u64);
        return Err(Error::new(
            format!("the request has {count} SELECTs, and the limit is {MAX_PARTS}"),
            "use fewer groupings, or put totals side by side with FILTER (WHERE ...)",
        ));
    }
    Ok(if statements.len() > 1 { statements } else { vec![sql] })
}

/// Each character's place as the tokenizer counts it, and its first byte.
fn located(text: &str) -> impl Iterator<Item = (Location, usize)> {
    text.char_indices().scan(Location::new(1, 1), |next, (offset, character)| {
        let own = *next;
        *next =
            if character == '\n' { Location::new(own.line + 1, 1) } else { Location::new(own.line, own.column + 1) };
        Some((own, offset))
    })
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn only_semicolons_between_statements_cut() {
        let sql = "SELECT 'é;\n;' -- ;\r\n;; /* ; */ ;SELECT \"a;b\", $$;$$;\n";
        assert_eq!(split(sql).unwrap(), ["SELECT 'é;\n;' -- ;\r\n", "SELECT \"a;b\", $$;$$"]);
        for one in ["", ";", "SELECT 1;", "SELECT 1; SELECT '"] {
            assert_eq!(split(one).unwrap(), [one]);
        }
        assert_eq!(split(&"SELECT 1;".repeat(64)).unwrap().len(), 64);
        assert!(split(&"SELECT 1;".repeat(65)).unwrap_err().cause().contains("65 SELECTs"));
    }
}
