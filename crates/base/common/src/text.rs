//! Comparing users' text, and showing it safely.

use unicode_normalization::UnicodeNormalization;

/// Characters of one value that a message shows.
const QUOTED_CHARS: usize = 60;

/// Values that a message lists.
const LISTED_VALUES: usize = 12;

/// `text` without outer spaces, and with accents composed as most systems store them.
pub fn tidy(text: &str) -> String {
    let text = text.trim();
    if text.is_ascii() { text.to_owned() } else { text.nfc().collect() }
}

/// The form in which headers and categories are compared: [`tidy`], and without letter case.
pub fn fold(text: &str) -> String {
    // By way of capitals, so that "ß" meets "SS" and both forms of sigma meet.
    tidy(&text.to_uppercase().to_lowercase())
}

/// Whether `character` could steer a terminal, reorder a line or break an XML file.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` with each [unprintable](is_unprintable) character spelled as an escape.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// `text` for a message: [`printable`], shortened and in quotes.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS) {
        Some((end, _)) => format!("\"{}...\"", printable(&text[..end])),
        None => format!("\"{}\"", printable(text)),
    }
}

/// `text` as a TOML string on one line, in which nothing can steer the terminal that it is printed on.
pub fn toml_string(text: &str) -> String {
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if is_unprintable(character) => format!("\\u{:04X}", u32::from(character)),
        _ => character.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// The first few of `values`, each through [`quote`].
pub fn quote_list<T: AsRef<str>>(values: impl IntoIterator<Item = T>) -> String {
    let mut values = values.into_iter();
    let listed: Vec<String> = values.by_ref().take(LISTED_VALUES).map(|value| quote(value.as_ref())).collect();
    match values.count() {
        0 => listed.join(", "),
        more => format!("{} and {more} more", listed.join(", ")),
    }
}

/// `number` with commas between its thousands.
pub fn thousands(number: impl Into<u128>) -> String {
    let digits = number.into().to_string();
    let mut grouped = String::new();
    for (position, digit) in digits.chars().enumerate() {
        if position > 0 && (digits.len() - position) % 3 == 0 {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// `count` and a regular noun, such as "1 row" or "2,000 rows".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", thousands(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_ignores_case_outer_spaces_and_accent_encoding() {
        assert_eq!(fold(" Su\u{308}d\u{a0}"), fold("SÜD"));
        assert_eq!(fold("Straße"), fold("STRASSE"));
        assert_ne!(fold("a b"), fold("ab"));
    }

    #[test]
    fn quoting_disarms_and_shortens() {
        assert_eq!(quote("\x1b[2J\n\u{202e}é"), r#""\u{1b}[2J\n\u{202e}é""#);
        assert_eq!(quote(&"é".repeat(99)), format!("\"{}...\"", "é".repeat(60)));
    }

    #[test]
    fn counts_read_well() {
        assert_eq!(
            [counted(1, "row"), counted(999, "row"), counted(1_000_000, "row")],
            ["1 row", "999 rows", "1,000,000 rows"]
        );
    }
}
