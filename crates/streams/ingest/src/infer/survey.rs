//! What each column of some files looks like.

use std::collections::BTreeMap;

use foldhash::HashSet;
use veilsum_common::Error;
use veilsum_common::fixed_point::{self, DecimalMark};
use veilsum_common::text::{fold, quote, quote_list, thousands};
use veilsum_tabular::{Evidence, Sheet, Source, evidence_of, is_missing, usual_mark};

use super::DraftOptions;
use super::consent::Policies;
use crate::consent::{CONSENT_HEADER, mentions_consent};
use crate::date::{self, Fault};

/// The most values that a drafted attribute has.
pub(super) const MAX_CATEGORIES: usize = 64;

/// The most scattered integers that are taken for names of categories.
const MAX_CODES: usize = 8;

/// The longest text that is taken for a category.
const MAX_CATEGORY_BYTES: usize = 1024;

/// The most columns, and the most that are not headed by a time. A task has up to 4,096 measures.
const MAX_COLUMNS: usize = 1 << 20;
const MAX_PLAIN_COLUMNS: usize = 8192;

/// The size of the rows that are kept for telling which columns identify a stream.
const SAMPLE_BYTES: usize = 32 << 20;

/// Cells of each column that are tried as times.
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

    fn see(&mut self, text: &str, time_format: Option<&str>) -> Option<Evidence> {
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
        if is_missing(text.as_bytes()) {
            return None;
        }
        self.filled += 1;
        self.times += u64::from(self.filled <= TIME_TRIALS && is_time(text, time_format));
        let is_digits = text.bytes().all(|byte| byte.is_ascii_digit());
        let evidence = if is_digits { Evidence::None } else { evidence_of(text)? };
        self.numbers += 1;
        self.has_separators |= evidence != Evidence::None || text.contains(['e', 'E']);
        let whole =
            fixed_point::parse(text.as_bytes(), 0).map(|scaled| scaled.units.abs().max(1).ilog10() as usize + 1);
        self.whole_digits = self.whole_digits.max(whole.unwrap_or(text.len()));
        let plain = if evidence == Evidence::Shows(DecimalMark::Comma) {
            text.replace(',', ".").parse()
        } else {
            text.parse::<f64>()
        };
        self.largest = plain.map_or(self.largest, |number| self.largest.max(number.abs()));
        Some(evidence)
    }
}

fn is_time(text: &str, time_format: Option<&str>) -> bool {
    time_format.is_some_and(|format| date::parse_with(format, text).is_some())
        || date::parse(text, 100) != Err(Fault::Unknown)
}

fn check_width(sheet: &Sheet, time_format: Option<&str>) -> Result<(), Error> {
    let is_plain = |header: &&String| !header.is_empty() && !is_time(header, time_format);
    if sheet.header().len() <= MAX_COLUMNS && sheet.header().iter().filter(is_plain).count() <= MAX_PLAIN_COLUMNS {
        return Ok(());
    }
    let [plain, all] = [MAX_PLAIN_COLUMNS, MAX_COLUMNS].map(|limit| thousands(limit as u64));
    let cause = format!("a draft has a limit of {plain} columns, or of {all} that are headed by times");
    Err(sheet.at_header(Error::new(cause, "remove the columns that the task does not need, or write it by hand")))
}

pub(super) struct Survey<'a> {
    pub(super) sources: &'a [Source],
    /// The first file's columns that every file has, and any that are headed by a time.
    pub(super) columns: Vec<Column>,
    /// Headers that only some of the files have.
    pub(super) partial: Vec<String>,
    /// Headers that are to be ignored, or that speak of consent and are not the policies'.
    unread: Vec<String>,
    /// The first rows, with a cell for each column.
    pub(super) sample: Vec<Vec<String>>,
    sample_bytes: usize,
    /// The mark to assume, if some file's numbers do not show theirs.
    pub(super) assumed_mark: Option<DecimalMark>,
}

impl<'a> Survey<'a> {
    pub(super) fn of(sources: &'a [Source], options: &DraftOptions) -> Result<Self, Error> {
        let time_format = options.time_format.as_deref();
        let (columns, partial, unread, sample) = Default::default();
        let mut survey = Survey { sources, columns, partial, unread, sample, sample_bytes: 0, assumed_mark: None };
        let mut seen = HashSet::default();
        for (file, source) in sources.iter().enumerate() {
            let sheet = Sheet::open(source, &[])?;
            check_width(&sheet, time_format)?;
            let is_absent =
                |column: &mut Column| !column.is_headed_by_time && sheet.columns_under(&column.header).is_none();
            survey.partial.extend(survey.columns.extract_if(.., is_absent).map(|column| column.header));
            for header in sheet.header().iter().filter(|header| !header.is_empty() && seen.insert(fold(header))) {
                if file == 0 {
                    survey.add_column(header, options);
                } else if !is_time(header, time_format) {
                    survey.partial.push(header.clone());
                }
            }
        }
        for source in sources {
            survey.include(source, time_format)?;
        }
        Ok(survey)
    }

    fn add_column(&mut self, header: &str, options: &DraftOptions) {
        let folded = fold(header);
        let is_in = |named: &[String]| named.iter().any(|named| fold(named) == folded);
        let has_policies = folded == fold(options.consent.as_deref().unwrap_or(CONSENT_HEADER));
        let has_role = has_policies || is_in(&options.id) || is_in(&options.time);
        // As an attribute, consent could be read by queries.
        if is_in(&options.ignore) || (mentions_consent(header) && !has_role) {
            return self.unread.push(header.to_owned());
        }
        self.columns.push(Column {
            header: header.to_owned(),
            is_headed_by_time: is_time(header, options.time_format.as_deref()),
            policies: has_policies.then(Policies::default),
            ..Column::default()
        });
    }

    /// The headers of all its files.
    pub(super) fn headers(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().map(|column| &column.header).chain(&self.partial).chain(&self.unread)
    }

    /// The positions of the columns that are not headed by a time, and do not hold consent.
    pub(super) fn plain_columns(&self) -> impl Iterator<Item = usize> {
        let is_plain = |column: &Column| !column.is_headed_by_time && column.policies.is_none();
        (0..self.columns.len()).filter(move |&position| is_plain(&self.columns[position]))
    }

    pub(super) fn find(&self, header: &str) -> Option<usize> {
        let header = fold(header);
        self.plain_columns().find(|&position| fold(&self.columns[position].header) == header)
    }

    /// The positions of `headers`, which `flag` names.
    pub(super) fn require(&self, headers: &[String], flag: &str) -> Result<Vec<usize>, Error> {
        let absent = |header: &str| {
            self.stop(&format!("there is no column {} for {flag}", quote(header)), "name one that every file has")
        };
        headers.iter().map(|header| self.find(header).ok_or_else(|| absent(header))).collect()
    }

    /// Why no task can be drafted from these columns.
    pub(super) fn stop(&self, cause: &str, fix: &str) -> Error {
        let cause = format!("{cause}; the headers are {}", quote_list(self.headers()));
        let problem = match self.partial.is_empty() {
            true => Error::new(cause, fix),
            false => Error::new(
                format!("{cause}, but only some files have {}", quote_list(&self.partial)),
                format!("give a file with one row for each stream as --streams; otherwise, {fix}"),
            ),
        };
        problem.at(self.sources.first().map_or("", Source::name))
    }

    /// Opens one of the files, with the position in it of each of the survey's columns.
    pub(super) fn open(&self, source: &Source) -> Result<(Sheet, Vec<Option<usize>>), Error> {
        let mut sheet = Sheet::open(source, &[])?;
        sheet.allow_streaming();
        let positions = self.columns.iter().map(|column| Some(sheet.columns_under(&column.header)?.0)).collect();
        Ok((sheet, positions))
    }

    fn include(&mut self, source: &Source, time_format: Option<&str>) -> Result<(), Error> {
        let (mut sheet, positions) = self.open(source)?;
        sheet.keep_only(positions.iter().flatten().copied());
        let (mut is_shown, mut is_unclear) = (false, false);
        while sheet.advance()? {
            let mut row = Vec::new();
            for (column, position) in self.columns.iter_mut().zip(&positions) {
                let text = position.map_or(Ok(String::new()), |position| sheet.text(position))?;
                match column.see(&text, time_format) {
                    Some(Evidence::Shows(_)) => is_shown = true,
                    Some(Evidence::Either(mark)) => {
                        is_unclear |= mark == DecimalMark::Comma || sheet.delimiter() != b','
                    }
                    _ => {}
                }
                row.push(text);
            }
            if self.sample_bytes < SAMPLE_BYTES {
                self.sample_bytes += row.iter().map(|cell| size_of::<String>() + cell.len()).sum::<usize>();
                self.sample.push(row);
            }
        }
        if is_unclear && !is_shown {
            self.assumed_mark = Some(usual_mark(&sheet));
        }
        Ok(())
    }
}
