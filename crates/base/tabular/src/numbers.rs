//! One file's numbers, under one decimal mark.

use std::ops::RangeInclusive;

use veilsum_common::Error;
use veilsum_common::fixed_point::{self, DecimalMark, Scaled};

use crate::number::{self, Evidence};
use crate::sheet::Sheet;
use crate::unit::{self, Unit};

/// The fixes that errors give, which depend on where a user can state things.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Advice {
    pub(crate) not_a_number: &'static str,
    pub(crate) stray_comma: &'static str,
    pub(crate) name_the_mark: &'static str,
}

const FOR_TASKS: Advice = Advice {
    not_a_number: "correct it, or if it stands for a missing value, list it in `missing` under [columns] (for init, --missing)",
    stray_comma: "correct that line, or set decimal_mark = \",\" under [columns] in the task",
    name_the_mark: "say which under [columns] in the task: decimal_mark = \".\" or decimal_mark = \",\"",
};

/// Reads the numbers of one file, and learns its decimal mark from them.
#[derive(Debug)]
pub struct Numbers {
    pub(crate) advice: Advice,
    /// Whether a cell was refused because it may have either mark.
    pub(crate) is_ambiguous: bool,
    /// The columns that hold numbers, and so may show the mark.
    columns: Vec<usize>,
    /// The mark, with the line that showed it unless the task gave it.
    mark: Option<(DecimalMark, Option<u64>)>,
    has_searched: bool,
    /// Whether a comma or a point was taken for a thousands separator on the task's word alone.
    assumed_thousands: bool,
    /// Whether a point that could be one was taken for a decimal point, though the delimiter suits either.
    assumed_point: bool,
}

/// The mark that programs write with this delimiter.
pub fn usual_mark(sheet: &Sheet) -> DecimalMark {
    if sheet.delimiter() == b';' { DecimalMark::Comma } else { DecimalMark::Point }
}

/// The evidence of a cell, or `None` if it is not a number under any mark.
pub fn evidence_of(text: &str) -> Option<Evidence> {
    let ascii = number::to_ascii(text);
    let evidence = number::evidence(ascii.as_bytes());
    let mark = if let Evidence::Shows(mark) | Evidence::Either(mark) = evidence { mark } else { DecimalMark::Point };
    parse(&ascii, mark, 0).map(|_| evidence)
}

/// Like [`evidence_of`], for a cell that may have a unit, which it returns too.
pub fn evidence_with_unit(text: &str) -> Option<(Evidence, Option<&str>)> {
    let with_unit = || unit::split(text).and_then(|(sign, number)| Some((evidence_of(&number)?, Some(sign))));
    evidence_of(text).map(|evidence| (evidence, None)).or_else(with_unit)
}

fn parse(ascii: &str, mark: DecimalMark, decimals: u32) -> Option<Scaled> {
    fixed_point::parse(&number::to_plain(ascii.as_bytes(), mark)?, decimals)
}

impl Numbers {
    /// `columns` are those that hold numbers. A `declared` mark is never overruled.
    pub fn new(columns: Vec<usize>, declared: Option<DecimalMark>) -> Numbers {
        let mark = declared.map(|mark| (mark, None));
        Numbers {
            advice: FOR_TASKS,
            is_ambiguous: false,
            columns,
            mark,
            has_searched: false,
            assumed_thousands: false,
            assumed_point: false,
        }
    }

    /// Reads a cell of the current row, or `None` if it says that the value is missing. `range` is
    /// only consulted where nothing in the file shows its decimal mark. It may have a unit if its column has a `unit`.
    #[inline]
    pub fn read(
        &mut self,
        sheet: &Sheet,
        column: usize,
        (decimals, range): (u32, &RangeInclusive<i64>),
        unit: Option<&mut Unit>,
    ) -> Result<Option<Scaled>, Error> {
        let cell = sheet.bytes(column);
        let takes_points = matches!(self.mark, Some((DecimalMark::Point, _)));
        match fixed_point::parse(cell, decimals) {
            Some(scaled) if takes_points || sheet.is_numeric(column) || !cell.contains(&b'.') => {
                unit.filter(|_| scaled.units != 0).map_or(Ok(()), |unit| unit.see_none(sheet, column))?;
                Ok(Some(scaled))
            }
            _ if number::is_missing(cell) => Ok(None),
            _ => self.read_with_care(sheet, column, (decimals, range), unit),
        }
    }

    fn read_with_care(
        &mut self,
        sheet: &Sheet,
        column: usize,
        (decimals, range): (u32, &RangeInclusive<i64>),
        unit: Option<&mut Unit>,
    ) -> Result<Option<Scaled>, Error> {
        let text = sheet.text(column)?;
        if number::is_missing(text.as_bytes()) {
            return Ok(None);
        }
        let refuse =
            |fault: &str, fix: &str| sheet.at(column, Error::new(format!("{} {fault}", sheet.quote(&text)), fix));
        let advice = self.advice;
        let not_a_number = || refuse("is not a number", advice.not_a_number);
        let split = unit::split(&text).filter(|_| unit.is_some());
        let ascii = number::to_ascii(split.as_ref().map_or(&text, |(_, number)| number));
        let evidence = number::evidence(ascii.as_bytes());
        if matches!(evidence, Evidence::Either(_)) && self.mark.is_none() {
            self.search(sheet)?;
        }
        let mark = match (evidence, self.mark) {
            (Evidence::Shows(shown), Some((mark, line))) if shown != mark => {
                parse(&ascii, shown, 0).ok_or_else(not_a_number)?;
                let source = line.map_or("the task".to_owned(), |line| format!("{} {line}", sheet.unit()));
                let fault =
                    format!("does not fit the decimal mark \"{}\" of {source}", char::from(number::symbol(mark)));
                return Err(refuse(&fault, "use one decimal mark in the whole file"));
            }
            // One slip of the keyboard must not multiply the rest of an ordinary file by a thousand.
            (Evidence::Either(DecimalMark::Point), Some((DecimalMark::Comma, Some(line))))
                if sheet.delimiter() == b',' =>
            {
                let fault = format!("may have decimals or thousands, as {} {line} has a decimal comma", sheet.unit());
                self.is_ambiguous = true;
                return Err(refuse(&fault, advice.stray_comma));
            }
            (_, Some((mark, _))) => mark,
            (Evidence::None, None) => DecimalMark::Point,
            (Evidence::Shows(mark), None) => self.mark.insert((mark, Some(sheet.line()))).0,
            (Evidence::Either(separator), None) => {
                self.settle(sheet, &ascii, separator, decimals, range).ok_or_else(|| {
                    self.is_ambiguous = true;
                    refuse(
                        "may have decimals or thousands, and no other number in the file shows which",
                        advice.name_the_mark,
                    )
                })?
            }
        };
        let scaled = parse(&ascii, mark, decimals).ok_or_else(not_a_number)?;
        match (unit, split) {
            (Some(unit), Some((sign, _))) => unit.see(sign, sheet, column)?,
            (Some(unit), None) if scaled.units != 0 => unit.see_none(sheet, column)?,
            _ => {}
        }
        Ok(Some(scaled))
    }

    /// Looks through the whole file, once, for a number that shows the mark.
    fn search(&mut self, sheet: &Sheet) -> Result<(), Error> {
        if std::mem::replace(&mut self.has_searched, true) {
            return Ok(());
        }
        let mut rows = sheet.rewound()?;
        while rows.advance()? {
            for &column in self.columns.iter().filter(|&&column| !rows.is_numeric(column)) {
                if matches!(number::evidence(rows.bytes(column)), Evidence::Shows(_))
                    && let Some((Evidence::Shows(mark), _)) = evidence_with_unit(&rows.text(column)?)
                {
                    self.mark = Some((mark, Some(rows.line())));
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The mark for `1,234` or `1.234` in a file of nothing clearer, where the delimiter and the
    /// task leave one sensible reading.
    fn settle(
        &mut self,
        sheet: &Sheet,
        ascii: &str,
        separator: DecimalMark,
        decimals: u32,
        range: &RangeInclusive<i64>,
    ) -> Option<DecimalMark> {
        let is_usual_mark = separator == usual_mark(sheet);
        let thousands_fit = range.contains(&parse(ascii, number::other(separator), decimals)?.units);
        let mark = if (is_usual_mark && separator == DecimalMark::Point)
            || (!thousands_fit && (is_usual_mark || decimals >= 3))
        {
            self.assumed_point = thousands_fit && sheet.delimiter() != b',';
            separator
        } else if !is_usual_mark && decimals < 3 && !sheet.is_object() {
            // A whole file of such numbers speaks for thousands. One line may well be among others like `1,5`.
            self.assumed_thousands = true;
            number::other(separator)
        } else {
            return None;
        };
        Some(self.mark.insert((mark, Some(sheet.line()))).0)
    }

    /// A cell that [`Numbers::read`] has just taken, with all its digits: in ASCII, with a decimal point and nothing else.
    pub(crate) fn plain(&self, sheet: &Sheet, column: usize, text: &str) -> Option<String> {
        let mark = self.mark.filter(|_| !sheet.is_numeric(column)).map_or(DecimalMark::Point, |(mark, _)| mark);
        let ascii = number::to_ascii(unit::split(text).as_ref().map_or(text, |(_, number)| number));
        String::from_utf8(number::to_plain(ascii.as_bytes(), mark)?).ok()
    }

    /// What was assumed about the mark, if anything was.
    pub fn note(&self, sheet: &Sheet) -> Option<String> {
        if self.assumed_point {
            return Some(format!("{}: numbers like 1.200 were read as decimals, and not as thousands", sheet.name()));
        }
        let (mark, _) = self.mark.filter(|_| self.assumed_thousands)?;
        let separator = char::from(number::symbol(number::other(mark)));
        Some(format!(
            "{}: took \"{separator}\" to separate thousands; if it marks decimals, set decimal_mark",
            sheet.name()
        ))
    }
}
