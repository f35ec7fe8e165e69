//! Reading TOML files, each of which may name its format version.

use serde::de::DeserializeOwned;
use toml::{Spanned, Value};

use crate::Error;
use crate::text::{printable, thousands};

/// The format version of the TOML files that this build reads and writes.
pub const VERSION: i64 = 1;

const MAX_BYTES: usize = 64 << 20;

/// The parser takes most of a kilobyte for a table, and one of these comes with each key, table and list.
const KEY_MARKS: &[u8] = b"=.[{";
const MAX_KEYS: usize = 1_000_000;

/// It takes less for an item of a list, which comes with a comma.
const MAX_ITEMS: usize = 2_000_000;

/// It takes less again for a token, and at least every other token has a byte that is no letter or digit.
const MAX_SYMBOLS: usize = 6_000_000;

/// Refuses TOML that would take the parser much more than a gigabyte.
pub fn check_toml_size(source: &str) -> Result<(), Error> {
    let count = |wanted: fn(&u8) -> bool| source.bytes().filter(wanted).count();
    let limit = if source.len() > MAX_BYTES {
        format!("{} MiB", MAX_BYTES >> 20)
    } else if count(|byte| KEY_MARKS.contains(byte)) > MAX_KEYS {
        format!("{} keys", thousands(MAX_KEYS as u64))
    } else if count(|&byte| byte == b',') > MAX_ITEMS {
        format!("{} items of lists", thousands(MAX_ITEMS as u64))
    } else if count(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()) > MAX_SYMBOLS {
        format!("{} spaces, line ends and punctuation marks", thousands(MAX_SYMBOLS as u64))
    } else {
        return Ok(());
    };
    Err(Error::new(format!("the file is past the limit of {limit} for TOML"), "check the path, or shorten its lists"))
}

/// Parses a file whose `version`, if it has one, this build reads. Errors call the file `what`, and advise `fix`. They
/// give a line's number and never its text, which may hold a secret.
pub fn parse_versioned(source: &str, what: &str, fix: &str) -> Result<toml::Table, Error> {
    check_toml_size(source)?;
    let table: toml::Table = toml::from_str(source).map_err(|error| syntax_problem(source, &error, fix))?;
    match table.get("version").and_then(Value::as_integer) {
        None | Some(VERSION) => Ok(table),
        Some(version) => Err(Error::new(
            format!("this is a {what} in format version {version}, but this build reads version {VERSION}"),
            "upgrade veilsum",
        )),
    }
}

/// Reads a file that a user wrote. Errors call it `what`, and point to the `page` that lists its keys.
pub fn parse_toml<T: DeserializeOwned>(source: &str, what: &str, page: &str) -> Result<T, Error> {
    let (source, fix) = (source.trim_start_matches('\u{feff}'), format!("correct the {what}; {page} lists its keys"));
    // This comes first, so that a newer file is refused for its version and not for its new keys.
    parse_versioned(source, what, &fix)?;
    toml::from_str(source).map_err(|error| syntax_problem(source, &error, &fix))
}

/// A number as it is written, and not as a float.
pub fn number_text(number: &Spanned<Value>, source: &str) -> String {
    match number.get_ref() {
        Value::Integer(integer) => integer.to_string(),
        _ => source.get(number.span()).unwrap_or_default().replace('_', ""),
    }
}

fn syntax_problem(source: &str, error: &toml::de::Error, fix: &str) -> Error {
    let cause = printable(error.message().trim_end()).replace("unknown field", "unknown key");
    let cause = cause.replace("map, expected a sequence", "one section, where a list is needed, as in [[indexes]]");
    let problem = Error::new(cause.replace("missing field", "missing key"), fix);
    match error.span().filter(|span| span.end > 0).and_then(|span| source.get(..span.start)) {
        Some(before) => {
            let column = before.rsplit('\n').next().map_or(0, |line| line.chars().count());
            problem.at(format_args!("line {}, column {}", before.matches('\n').count() + 1, column + 1))
        }
        None => problem,
    }
}
