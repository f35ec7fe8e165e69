//! Upper and lower case as DuckDB has them: one letter for one letter, whatever its neighbours.
//!
//! Rust gives Unicode's full mappings. The simple ones differ only where a full one has several letters.

pub(crate) fn lower(letter: char) -> char {
    // Only İ has a longer mapping, which is i and a combining dot.
    letter.to_lowercase().next().unwrap_or(letter)
}

pub(crate) fn upper(letter: char) -> char {
    let (mut full, later_by) = (letter.to_uppercase(), |distance: u32| char::from_u32(u32::from(letter) + distance));
    let simple = match letter {
        _ if full.len() == 1 => full.next(),
        'ß' => Some('ẞ'),
        // Greek with an iota subscript.
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => later_by(8),
        'ᾳ' | 'ῃ' | 'ῳ' => later_by(9),
        _ => None,
    };
    simple.unwrap_or(letter)
}
