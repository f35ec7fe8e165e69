//! What one column's cells look like.

use std::collections::BTreeMap;

use veilsum_common::fixed_point::{self, DecimalMark};
use veilsum_common::text::fold;
use veilsum_tabular::date::{self, Fault};
use veilsum_tabular::{Evidence, evidence_with_unit, is_missing};

use super::DraftOptions;
use super::consent::Policies;

/// The most values that a drafted attribute has.
pub(super) const MAX_CATEGORIES: usize = 64;

/// The most scattered integers that are taken for names of categories.
const MAX_CODES: usize = 8;

/// The longest text that is taken for a category.
const MAX_CATEGORY_BYTES: usize = 1024;

/// Cells that are tried as times.
const TIME_TRIALS: u64 = 1000;

#[derive(Default)]
pub(super) struct Column {
    pub(super) header: String,
    pub(super) is_headed_by_time: bool,
    /// Cells that are not empty or missing.
    filled: u64,
    numbers: u64,
    times: u64,
    pub(super) has_separators: bool,
    /// That of its first number which has one.
    pub(super) unit: Option<String>,
    /// The abbreviation in its first time which has one.
    pub(super) zone: Option<String>,
    /// The most characters in a number's whole part.
    pub(super) whole_digits: usize,
    /// The largest size of a plainly spelled number.
    pub(super) largest: f64,
    /// The values by their folded form; it stops growing one past [`MAX_CATEGORIES`].
    pub(super) values: BTreeMap<String, String>,
    has_long_text: bool,
    /// The rows in which new values came. Columns that say the same in other words agree in these.
    pub(super) debuts: Vec<u64>,
    /// Present in the column of consent.
    pub(super) policies: Option<Policies>,
    rows: u64,
}

impl Column {
    pub(super) fn new(header: &str, is_headed_by_time: bool, policies: Option<Policies>) -> Column {
        Column { header: header.to_owned(), is_headed_by_time, policies, ..Column::default() }
    }

    /// A column with a few bad cells still counts, so that the reader gets to point at them.
    pub(super) fn is_numeric(&self) -> bool {
        2 * self.numbers > self.filled
    }

    pub(super) fn is_temporal(&self) -> bool {
        2 * self.times > self.filled.min(TIME_TRIALS)
    }

    pub(super) fn has_few_values(&self) -> bool {
        (1..=MAX_CATEGORIES).contains(&self.values.len()) && !self.has_long_text
    }

    /// Whether its values start with a letter, as no number, amount with a unit, or time of day does.
    pub(super) fn has_names(&self) -> bool {
        !self.is_numeric() && self.values.values().all(|text| text.starts_with(char::is_alphabetic))
    }

    /// Whether it holds e-mail addresses.
    pub(super) fn has_addresses(&self) -> bool {
        self.values.values().any(|text| text.split_once('@').is_some_and(|(_, host)| host.contains('.')))
    }

    /// Whether every value has a part like 9:30.
    pub(super) fn has_times_of_day(&self) -> bool {
        let is_clock = |part: &[u8]| matches!(part, [b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9']);
        // A MAC address has five colons.
        self.values.values().all(|text| text.as_bytes().windows(4).any(is_clock) && text.matches(':').count() < 5)
    }

    /// The lowest and highest value, if there are few and all are plainly spelled integers.
    pub(super) fn small_integers(&self) -> Option<(i64, i64)> {
        self.integers().filter(|(low, high)| high - low < MAX_CATEGORIES as i64)
    }

    /// A roomy range, if it holds integers that are too many for categories, and too far apart to enumerate.
    pub(super) fn wide_integers(&self) -> Option<[i64; 2]> {
        let (low, _) = self.integers().filter(|_| self.values.len() > MAX_CODES && self.small_integers().is_none())?;
        let high = super::bounds::round_up(self.largest as i128).min(i32::MAX.into());
        Some([if low < 0 { -high } else { 0 }, high])
    }

    fn integers(&self) -> Option<(i64, i64)> {
        let integer =
            |text: &String| text.parse::<i32>().ok().filter(|integer| integer.to_string() == *text).map(i64::from);
        let integers: Vec<i64> = self.values.values().map(integer).collect::<Option<_>>()?;
        Some((*integers.iter().min()?, *integers.iter().max()?))
    }

    /// Whether it holds codes such as 02130, which are not quantities.
    pub(super) fn has_leading_zeros(&self) -> bool {
        self.values.values().any(|text| matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]))
    }

    pub(super) fn see(&mut self, text: &str, options: &DraftOptions) -> Option<Evidence> {
        self.rows += 1;
        if let Some(policies) = &mut self.policies {
            policies.see(text);
        }
        self.has_long_text |= text.len() > MAX_CATEGORY_BYTES;
        if (1..=MAX_CATEGORY_BYTES).contains(&text.len())
            && self.values.len() <= MAX_CATEGORIES
            && !self.is_headed_by_time
        {
            self.values.entry(fold(text)).or_insert_with(|| {
                self.debuts.push(self.rows);
                text.to_owned()
            });
        }
        if is_missing(text.as_bytes()) || options.missing.iter().any(|missing| missing.eq_ignore_ascii_case(text)) {
            return None;
        }
        self.filled += 1;
        if self.filled <= TIME_TRIALS && is_time(text, options.time_format.as_deref()) {
            self.times += 1;
            self.zone = self.zone.take().or_else(|| date::parse(text, 100).ok()?.zone);
        }
        let is_digits = text.bytes().all(|byte| byte.is_ascii_digit());
        let (evidence, unit) = if is_digits { (Evidence::None, None) } else { evidence_with_unit(text)? };
        // Codes such as 12A and 7B are no amounts.
        if unit.is_some_and(|unit| {
            self.unit.get_or_insert_with(|| unit.to_owned()) != unit && !text.contains([' ', '.', ','])
        }) {
            return None;
        }
        let number = unit.map(|unit| text.replacen(unit, "", 1));
        let text = number.as_deref().map_or(text, str::trim);
        self.numbers += 1;
        self.has_separators |= evidence != Evidence::None || text.contains(['e', 'E']);
        let whole =
            fixed_point::parse(text.as_bytes(), 0).map(|scaled| scaled.units.abs().max(1).ilog10() as usize + 1);
        self.whole_digits =
            self.whole_digits.max(whole.unwrap_or_else(|| text.chars().take_while(|&mark| mark != '．').count()));
        let plain = if evidence == Evidence::Shows(DecimalMark::Comma) {
            text.replace(',', ".").parse()
        } else {
            text.parse::<f64>()
        };
        self.largest = plain.map_or(self.largest, |number| self.largest.max(number.abs()));
        Some(evidence)
    }
}

pub(super) fn is_time(text: &str, time_format: Option<&str>) -> bool {
    time_format.is_some_and(|format| date::parse_with(format, text).is_some())
        || date::parse(text, 100) != Err(Fault::Unknown)
}
