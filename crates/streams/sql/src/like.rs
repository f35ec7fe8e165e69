//! SQL's `LIKE`.

#[derive(Clone, Copy, PartialEq)]
enum Token {
    AnyText,
    AnyCharacter,
    Literal(char),
}

/// Takes time in proportion to the product of the lengths at worst, whatever the pattern.
pub(crate) fn matches(text: &str, pattern: &str, escape: Option<char>) -> bool {
    let mut characters = pattern.chars();
    let next_token = || {
        Some(match characters.next()? {
            character if Some(character) == escape => Token::Literal(characters.next().unwrap_or(character)),
            '%' => Token::AnyText,
            '_' => Token::AnyCharacter,
            character => Token::Literal(character),
        })
    };
    let tokens: Vec<Token> = std::iter::from_fn(next_token).collect();
    let text: Vec<char> = text.chars().collect();

    // On a mismatch, only the latest `%` needs to take one more character.
    let (mut token, mut position, mut retry) = (0, 0, None);
    while position < text.len() {
        match (tokens.get(token), retry) {
            (Some(Token::AnyText), _) => {
                token += 1;
                retry = Some((token, position));
            }
            (Some(&next), _) if next == Token::AnyCharacter || next == Token::Literal(text[position]) => {
                (token, position) = (token + 1, position + 1);
            }
            (_, Some((after_wildcard, taken))) => {
                (token, position) = (after_wildcard, taken + 1);
                retry = Some((token, position));
            }
            (_, None) => return false,
        }
    }
    tokens[token..].iter().all(|&token| token == Token::AnyText)
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn wildcards_and_escapes() {
        for (text, pattern) in [("", "%"), ("Süd", "S_d"), ("abcabd", "%ab_"), ("aXbXc", "a%X%c"), ("5%", "5!%")] {
            assert!(matches(text, pattern, Some('!')), "{text} {pattern}");
        }
        for (text, pattern) in [("", "_"), ("Std", "std"), ("abc", "ab"), ("50", "5!%")] {
            assert!(!matches(text, pattern, Some('!')), "{text} {pattern}");
        }
        assert!(!matches(&"a".repeat(200), &("%a".repeat(50) + "b"), None));
    }
}
