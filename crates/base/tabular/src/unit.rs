//! Units and currency signs in cells, which are read past where a column has just one.

use veilsum_common::Error;
use veilsum_common::text::{fold, quote};

use crate::Sheet;

const CURRENCIES: &str = "$¢£¥₹₩₪₫€₱₴₺₽฿￥";

/// What one column's cells have shown of their unit, in any number of files.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    /// With the place where it first came.
    sign: Option<(String, String)>,
    /// The first lines of this file that have it, and that have a number other than 0 without it.
    signed_line: Option<u64>,
    bare_line: Option<u64>,
}

impl Unit {
    /// Another file may have its unit in the header.
    pub fn begin_file(&mut self) {
        (self.signed_line, self.bare_line) = (None, None);
    }

    /// The unit, if any cell has had one.
    pub fn sign(&self) -> Option<&str> {
        self.sign.as_ref().map(|(sign, _)| &**sign)
    }

    #[inline]
    pub(crate) fn see_none(&mut self, sheet: &Sheet, column: usize) -> Result<(), Error> {
        if self.bare_line.is_some() {
            return Ok(());
        }
        self.bare_line = Some(sheet.line());
        self.check(sheet, column)
    }

    pub(crate) fn see(&mut self, sign: &str, sheet: &Sheet, column: usize) -> Result<(), Error> {
        let (first, place) = self.sign.get_or_insert_with(|| (sign.to_owned(), sheet.place(column)));
        // Letter case tells only milli from mega.
        if first != sign && (fold(first) != fold(sign) || first.starts_with('m') != sign.starts_with('m')) {
            return Err(sheet.at(column, mixed(&format!("{} here, and {} at {place}", quote(sign), quote(first)))));
        }
        self.signed_line.get_or_insert(sheet.line());
        self.check(sheet, column)
    }

    fn check(&self, sheet: &Sheet, column: usize) -> Result<(), Error> {
        let (Some(sign), Some(signed), Some(bare)) = (self.sign(), self.signed_line, self.bare_line) else {
            return Ok(());
        };
        let line = sheet.unit();
        Err(sheet.at(column, mixed(&format!("{} at {line} {signed}, and none at {line} {bare}", quote(sign)))))
    }
}

fn mixed(units: &str) -> Error {
    Error::new(format!("the values have mixed units: {units}"), "convert them all to one unit")
}

/// A cell's unit, and the cell without it. It has one before its digits or after them.
pub(crate) fn split(cell: &str) -> Option<(&str, String)> {
    let is_sign =
        |character: char| character.is_alphabetic() || "%°‰℃℉".contains(character) || CURRENCIES.contains(character);
    let start = cell.find(is_sign)?;
    let (before, rest) = cell.split_at(start);
    let (sign, after) = if before.contains(char::is_numeric) {
        // The sign after an exponent, as in `1.5E-2 kWh`.
        if let [b'e' | b'E', b'+' | b'-' | b'0'..=b'9', ..] = rest.as_bytes() {
            let (sign, exponent) = Some(&rest[1..]).filter(|rest| !rest.contains(['e', 'E'])).and_then(split)?;
            return Some((sign, format!("{before}e{exponent}")));
        }
        let sign = rest.strip_suffix(')').filter(|_| before.starts_with('(')).unwrap_or(rest);
        let letters = sign.replace("m2", "m").replace("m3", "m");
        let is_unit = letters.chars().all(|character| is_sign(character) || "/·²³.".contains(character));
        (Some(sign).filter(|sign| is_unit && !sign.eq_ignore_ascii_case("e"))?, &rest[sign.len()..])
    } else {
        // Letters before digits are more often an id than a currency.
        let (sign, after) = rest.split_at(rest.find(|character| !is_sign(character))?);
        let is_code = after.starts_with(char::is_whitespace)
            && (sign == "kr" || (sign.len() == 3 && sign.bytes().all(|byte| byte.is_ascii_uppercase())));
        (Some(sign).filter(|sign| is_code || sign.contains(|character| CURRENCIES.contains(character)))?, after)
    };
    Some((sign, format!("{}{}", before.trim(), after.trim())))
}
