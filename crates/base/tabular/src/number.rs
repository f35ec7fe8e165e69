//! The spellings of one number.

use veilsum_common::fixed_point::DecimalMark;

const MISSING: [&str; 11] = ["", "null", "na", "nan", "n/a", "#n/a", "?", "-", "--", "unavailable", "unknown"];

/// Whether a cell says that its value is missing.
pub fn is_missing(cell: &[u8]) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
}

/// What a number's separators say about its file's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// It has neither a point nor a comma.
    None,
    /// It can be read under only this mark.
    Shows(DecimalMark),
    /// It has this one separator where either a decimal mark or a thousands separator could stand.
    Either(DecimalMark),
}

pub(crate) fn other(mark: DecimalMark) -> DecimalMark {
    if mark == DecimalMark::Point { DecimalMark::Comma } else { DecimalMark::Point }
}

/// The mark's character.
pub fn symbol(mark: DecimalMark) -> u8 {
    if mark == DecimalMark::Point { b'.' } else { b',' }
}

/// Spells a number in ASCII, with its sign in front and spaces for other thousands separators.
pub(crate) fn to_ascii(text: &str) -> String {
    let plain = |character: char| match character {
        '\u{2212}' | '\u{2013}' => '-',
        '\u{a0}' | '\u{2009}' | '\u{202f}' | '\'' | '\u{2019}' => ' ',
        '０'..='９' | '．' | '，' | '－' | '＋' => char::from((u32::from(character) - 0xfee0) as u8),
        other => other,
    };
    let text: String = text.chars().map(plain).collect();
    let negated = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).or_else(|| text.strip_suffix('-'));
    negated.map_or_else(|| text.clone(), |digits| format!("-{digits}"))
}

fn unsigned(number: &[u8]) -> &[u8] {
    if let [b'+' | b'-', rest @ ..] = number { rest } else { number }
}

/// The evidence of `number`, if it is one.
#[inline]
pub(crate) fn evidence(number: &[u8]) -> Evidence {
    let digits = unsigned(number);
    let Some(last) = digits.iter().rposition(|byte| matches!(byte, b'.' | b',')) else { return Evidence::None };
    let mark = if digits[last] == b'.' { DecimalMark::Point } else { DecimalMark::Comma };
    let (before, after) = (&digits[..last], &digits[last + 1..]);
    let all_digits = |text: &[u8]| text.iter().all(u8::is_ascii_digit);
    if before.contains(&digits[last]) {
        Evidence::Shows(other(mark))
    } else if after.len() == 3
        && (1..=3).contains(&before.len())
        && before[0] != b'0'
        && all_digits(before)
        && all_digits(after)
    {
        Evidence::Either(mark)
    } else {
        Evidence::Shows(mark)
    }
}

/// `number` without thousands separators and with a decimal point, if its groups are well formed.
pub(crate) fn to_plain(number: &[u8], mark: DecimalMark) -> Option<Vec<u8>> {
    let digits = unsigned(number);
    let (whole, rest) = digits
        .split_at(digits.iter().position(|byte| [symbol(mark), b'e', b'E'].contains(byte)).unwrap_or(digits.len()));
    let groups: Vec<&[u8]> = whole.split(|&byte| byte == b' ' || byte == symbol(other(mark))).collect();
    if let [first, middle @ .., last] = &groups[..] {
        // Groups of two are India's lakhs and crores.
        let is_regular = [2, 3]
            .iter()
            .any(|&size| (1..=size).contains(&first.len()) && middle.iter().all(|group| group.len() == size));
        if !is_regular || last.len() != 3 || first[0] == b'0' {
            return None;
        }
    }
    let rest = rest.iter().map(|&byte| if byte == symbol(mark) { b'.' } else { byte });
    Some(number[..number.len() - digits.len()].iter().copied().chain(groups.concat()).chain(rest).collect())
}
