//! Files with a name and a vector in each row, for sums.

use std::ops::RangeInclusive;

use crate::numbers::Advice;
use foldhash::{HashMap, HashSet};
use veilsum_common::Error;
use veilsum_common::fixed_point::{self, DecimalMark};
use veilsum_common::rounding::{Rounding, Tally};
use veilsum_common::text::{counted, fold, quote, quote_list};

use crate::numbers::{Numbers, evidence_of};
use crate::sheet::Sheet;
use crate::{Source, Unit};

/// The most decimals that are taken from a file. Beyond them, exports mostly hold the noise of floating point.
const MAX_FOUND_DECIMALS: u32 = 9;

/// Its ends are what [`fixed_point::parse`] gives for numbers that are too large.
const ANY: RangeInclusive<i64> = -i64::MAX + 1..=i64::MAX - 1;

const NAME_THE_MARK: &str = "say which the file uses, with --decimal-mark or with `decimal_mark` in the group's file";

const KEEP_THE_DECIMALS: &str =
    "use more decimals; or accept it, with rounding = \"allow\" in the group's file or `sum run --rounding allow`";

/// What a file of vectors must hold.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VectorRules {
    /// The values' headers, in any order. Without these, every other column is a value.
    pub names: Option<Vec<String>>,
    /// The header of the rows' names. Without it, they are in the first column that is no value.
    pub id: Option<String>,
    /// Whether each row is named by a label, and not by a party's id.
    pub has_labels: bool,
    /// Fixed-point decimals.
    pub decimals: u32,
    /// Whether rounding that changes what a column says is refused.
    pub rounding: Rounding,
    /// The values that are allowed, in units of the last decimal.
    pub range: Option<RangeInclusive<i64>>,
    /// Whether a value outside it is moved to its nearest end, and not refused.
    pub clamps: bool,
    /// Where the file does not show it.
    pub decimal_mark: Option<DecimalMark>,
}

/// A file of vectors.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Vectors {
    /// The values' headers.
    pub header: Vec<String>,
    /// Each row's name, which no other has, and its values in units.
    pub rows: Vec<(String, Vec<i64>)>,
    /// What was skipped, rounded or clamped.
    pub notes: Vec<String>,
    rounded: u64,
}

impl VectorRules {
    /// The fewest decimals, up to nine, that round nothing in `source`.
    pub fn decimals_of(&self, source: &Source) -> Result<u32, Error> {
        let with = |decimals| VectorRules { decimals, rounding: Rounding::Allow, range: None, ..self.clone() };
        // With no decimals declared, nothing says that 1.234 is a thousand and more.
        let mut is_ambiguous = false;
        with(3).read_noting(source, &mut is_ambiguous).err().filter(|_| is_ambiguous).map_or(Ok(()), Err)?;
        for decimals in 0..MAX_FOUND_DECIMALS {
            if with(decimals).read(source)?.rounded == 0 {
                return Ok(decimals);
            }
        }
        Ok(MAX_FOUND_DECIMALS)
    }

    /// Reads the whole of `source`.
    pub fn read(&self, source: &Source) -> Result<Vectors, Error> {
        self.read_noting(source, &mut false)
    }

    /// Sets `is_ambiguous` if it fails on a number that may have either decimal mark.
    fn read_noting(&self, source: &Source, is_ambiguous: &mut bool) -> Result<Vectors, Error> {
        let mut sheet =
            Sheet::open(source, &Vec::from_iter(self.names.iter().flatten().chain(&self.id).map(String::as_str)))?;
        let (id_column, columns) = self.columns(&sheet)?;
        let used: HashSet<usize> = columns.iter().copied().chain([id_column]).collect();
        let unheaded: Vec<usize> =
            (0..sheet.header().len()).filter(|column| self.names.is_none() && !used.contains(column)).collect();
        let (mut numbers, mut lines) = (Numbers::new(columns.clone(), self.decimal_mark), HashMap::default());
        let not_a_number = "correct it; only the column of names holds text, unless `sum run` is told its columns with --id and --column";
        numbers.advice = Advice { not_a_number, stray_comma: NAME_THE_MARK, name_the_mark: NAME_THE_MARK };
        let header = columns.iter().map(|&column| sheet.header()[column].clone()).collect();
        let (mut vectors, mut clamped) = (Vectors { header, rows: Vec::new(), notes: Vec::new(), rounded: 0 }, 0);
        let (mut tallies, mut units) = (vec![Tally::default(); columns.len()], vec![Unit::default(); columns.len()]);
        while sheet.advance()? {
            let id = sheet.text(id_column)?;
            if let Some(&column) = unheaded.iter().find(|&&column| !sheet.bytes(column).trim_ascii().is_empty()) {
                return Err(sheet.at(
                    column,
                    Error::new(format!("column {} has a value and no header", column + 1), "name it, or remove it"),
                ));
            }
            let fault = match lines.insert(id.clone(), sheet.line()) {
                _ if id.is_empty() => Some((
                    format!("the row has no {}", self.noun()),
                    "give it one, or remove it if it is a note or a total",
                )),
                Some(earlier) => {
                    Some((format!("{} is also on {} {earlier}", quote(&id), sheet.unit()), "keep one of the two rows"))
                }
                None => None,
            };
            fault.map_or(Ok(()), |(cause, fix): (String, _)| Err(sheet.at(id_column, Error::new(cause, fix))))?;
            let value = |((&column, tally), unit): ((&usize, &mut Tally), &mut Unit)| {
                let scaled = self
                    .number(&sheet, &mut numbers, column, unit)
                    .inspect_err(|_| *is_ambiguous = numbers.is_ambiguous)?;
                tally.add(scaled);
                let within = self.within_range(scaled.units).map_err(|problem| sheet.at(column, problem))?;
                (vectors.rounded, clamped) =
                    (vectors.rounded + u64::from(!scaled.exact), clamped + u64::from(within != scaled.units));
                Ok(within)
            };
            let values = columns.iter().zip(&mut tallies).zip(&mut units).map(value).collect::<Result<_, Error>>()?;
            vectors.rows.push((id, values));
        }
        for (header, tally) in vectors.header.iter().zip(&tallies) {
            let checked = tally.check(self.rounding, self.decimals, KEEP_THE_DECIMALS);
            checked.map_err(|problem| problem.at(format_args!("{}, column {}", source.name(), quote(header))))?;
        }
        let of_totals =
            check_rows(&vectors.rows).map_err(|problem| problem.at(source.name()))?.filter(|_| !self.has_labels);
        let changes = [
            (vectors.rounded, format!("rounded to {}", counted(self.decimals.into(), "decimal"))),
            (clamped, "clamped to the range".into()),
        ];
        let changes = changes
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{} {what}", counted(count, "value")));
        // A file without names would otherwise lose its first values unseen.
        let id_header = &sheet.header()[id_column];
        let is_unsure = self.names.is_none() && self.id.is_none() && !is_id_header(id_header);
        let of_header = (is_unsure && vectors.header.iter().all(|header| evidence_of(header).is_some()))
            .then(|| format!("the row {} is taken for the header", quote(id_header)));
        let is_doubtful = is_unsure && vectors.rows.iter().all(|(id, _)| evidence_of(id).is_some());
        let doubt =
            is_doubtful.then(|| format!("the first column, {}, names the rows, and is not added up", quote(id_header)));
        vectors.notes = sheet
            .notes()
            .chain(doubt)
            .chain(of_header)
            .chain(of_totals)
            .chain(numbers.note(&sheet))
            .chain(changes)
            .collect();
        Ok(vectors)
    }

    /// The column of the rows' names, and those of the values.
    fn columns(&self, sheet: &Sheet) -> Result<(usize, Vec<usize>), Error> {
        let (header, refuse) = (sheet.header(), |cause: &str, fix: &str| Err(sheet.at_header(Error::new(cause, fix))));
        let named = self.id.as_ref().map(|id| sheet.require(id, "--id")).transpose()?;
        let columns: Vec<usize> = match &self.names {
            Some(names) => names
                .iter()
                .map(|name| sheet.require(name, "--column, or its spelling under `values` in the group's file"))
                .collect::<Result<_, _>>()?,
            None => {
                sheet.check_header()?;
                (0..header.len()).filter(|&column| column != named.unwrap_or(0) && !header[column].is_empty()).collect()
            }
        };
        let is_value: HashSet<&usize> = columns.iter().collect();
        if is_value.len() < columns.len() || named.is_some_and(|named| is_value.contains(&named)) {
            return refuse("a column is named twice", "name each once");
        }
        if let Some(named) = named.filter(|_| !columns.is_empty()) {
            return Ok((named, columns));
        }
        let spare: Vec<usize> = (0..header.len()).filter(|column| !is_value.contains(column)).collect();
        let (headed, noun) =
            (Vec::from_iter(spare.iter().copied().filter(|&column| !header[column].is_empty())), self.noun());
        let id_column = match (&spare[..], &headed[..]) {
            ([first, ..], []) | (_, [first]) if !columns.is_empty() => *first,
            (_, [_, _, ..]) => match sheet.find(noun)?.filter(|column| !is_value.contains(column)) {
                Some(column) => column,
                // A wrong column of ids would name no party, but any text can be a label.
                None if !self.has_labels => headed[0],
                None => {
                    let names = quote_list(headed.iter().map(|&column| &header[column]));
                    return refuse(
                        &format!("each of {names} could hold the {noun}"),
                        &format!("head the right one `{noun}`, or remove the others"),
                    );
                }
            },
            _ => {
                return refuse(
                    &format!("the file needs a column for the {noun} and at least one of values"),
                    &format!("put each row's {noun} first, and then its values"),
                );
            }
        };
        // Positions and years make good headers, and other numbers are a first row that would be lost.
        let counts: Option<Vec<u64>> = columns.iter().map(|&column| header[column].parse().ok()).collect();
        let is_a_series = counts.is_some_and(|counts| {
            counts.len() > 1 && counts.is_sorted_by(|one, next| one.checked_add(1) == Some(*next))
        });
        if self.names.is_none()
            && !is_id_header(&header[0])
            && !is_a_series
            && columns.iter().all(|&column| evidence_of(&header[column]).is_some())
        {
            return refuse(
                "the first row holds numbers, and not a header",
                "give it a header with a name for every column, the first of them `id`, and quote any cell with a comma",
            );
        }
        Ok((id_column, columns))
    }

    fn noun(&self) -> &'static str {
        if self.has_labels { "label" } else { "id" }
    }

    fn number(
        &self,
        sheet: &Sheet,
        numbers: &mut Numbers,
        column: usize,
        unit: &mut Unit,
    ) -> Result<fixed_point::Scaled, Error> {
        let scaled = numbers.read(sheet, column, (self.decimals, self.range.as_ref().unwrap_or(&ANY)), Some(unit))?;
        scaled.ok_or_else(|| {
            sheet.at(column, Error::new("the value is missing", "a vector has no gaps, so write 0 if that is meant"))
        })
    }

    fn within_range(&self, units: i64) -> Result<i64, Error> {
        match &self.range {
            _ if !ANY.contains(&units) => {
                Err(Error::new("the value is past 2^63 units", "correct it, or use fewer decimals"))
            }
            Some(range) if self.clamps => Ok(units.max(*range.start()).min(*range.end())),
            Some(range) if !range.contains(&units) => Err(Error::new(
                format!(
                    "{} is outside the range {}",
                    fixed_point::format(units, self.decimals),
                    fixed_point::format_range(range, self.decimals)
                ),
                "correct it, widen the range, or set out_of_range = \"clamp\" in the group's file",
            )),
            _ => Ok(units),
        }
    }
}

fn is_id_header(header: &str) -> bool {
    ["", "id", "uid", "party", "name", "label", "round", "step"].contains(&&*fold(header))
}

/// A spreadsheet's row of totals would double them. One that could be chance gets a note.
fn check_rows(rows: &[(String, Vec<i64>)]) -> Result<Option<String>, Error> {
    let ((last, values), others) =
        rows.split_last().ok_or_else(|| Error::new("the file has no rows", "add one for each vector"))?;
    let is_named_total =
        |name: &&String| ["total", "totals", "grand total", "sum"].contains(&fold(name).trim_end_matches(':'));
    if let Some(name) = rows.iter().map(|(name, _)| name).find(is_named_total) {
        return Err(Error::new(
            format!("the row {} looks like a total of the others", quote(name)),
            "remove it, or rename it",
        ));
    }
    let is_total = |(index, &value): (usize, &i64)| {
        others.iter().map(|(_, row)| i128::from(row[index])).sum::<i128>() == value.into()
    };
    let is_suspect = others.len() > 1
        && values.iter().filter(|&&value| value != 0).count() > 1
        && values.iter().enumerate().all(is_total);
    Ok(is_suspect.then(|| format!("the last row, {}, equals the sum of the others, and is added to them", quote(last))))
}
