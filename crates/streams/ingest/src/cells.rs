//! A measure's cell to its value.

use veilsum_common::Error;
use veilsum_common::fixed_point::{self, OutOfRange, Scaled};
use veilsum_tabular::{Numbers, Sheet, is_missing};
use veilsum_task::{Combine, Measure, Task};

use crate::notes::Notes;
use crate::row_log::Amount;
use crate::settle;

/// Reads the measures' cells of one file.
pub(crate) struct Cells<'a> {
    pub(crate) numbers: Numbers,
    measures: &'a [Measure],
    missing: &'a [String],
    /// For each measure, those of `missing` that are numbers, since -999 may also be written -999.0.
    sentinels: Vec<Vec<Scaled>>,
}

impl<'a> Cells<'a> {
    /// `numeric` are the file's columns that hold numbers.
    pub(crate) fn new(task: &'a Task, numeric: Vec<usize>) -> Cells<'a> {
        let (measures, missing) = (task.measures(), &task.columns().missing[..]);
        let sentinels = |measure: &Measure| {
            missing.iter().filter_map(|text| fixed_point::parse(text.as_bytes(), measure.decimals)).collect()
        };
        let numbers = Numbers::new(numeric, task.columns().decimal_mark);
        Cells { numbers, measures, missing, sentinels: measures.iter().map(sentinels).collect() }
    }

    /// The value in `column` of the current row, for the measure at `position`.
    #[inline]
    pub(crate) fn read(
        &mut self,
        sheet: &Sheet,
        column: usize,
        position: usize,
        notes: &mut Notes,
    ) -> Result<Option<Amount>, Error> {
        let measure = &self.measures[position];
        if self.missing.iter().any(|text| sheet.bytes(column).eq_ignore_ascii_case(text.as_bytes())) {
            notes.measures[position].declared_missing += 1;
            return Ok(None);
        }
        if measure.combine == Combine::Count {
            return Ok(event(sheet.bytes(column)));
        }
        // A register's range is that of its rises, and says nothing of its readings.
        let range = if measure.register.is_some() { &(i64::MIN..=i64::MAX) } else { &measure.range };
        let read = self.numbers.read(sheet, column, (measure.decimals, range), Some(&mut notes.units[position]));
        let Some(scaled) = read? else { return Ok(None) };
        if self.sentinels[position].contains(&scaled) {
            notes.measures[position].declared_missing += 1;
            return Ok(None);
        }
        notes.rounding[position].add(scaled);
        if !measure.range.contains(&scaled.units) {
            // The range is for what rows combine to. A value too large to hold cannot be combined.
            let is_alone = measure.combine == Combine::Error;
            if if is_alone { measure.out_of_range != OutOfRange::Clamp } else { scaled.units.abs() == i64::MAX } {
                return Err(sheet.at(column, settle::out_of_range(measure, &sheet.quote(&sheet.text(column)?))));
            }
        }
        let billionths = if scaled.exact || !measure.combines_rows() { 0 } else { scaled.dropped_billionths() };
        Ok(Some(Amount { units: scaled.units, billionths }))
    }
}

/// A cell that is counted may hold any text. Its hash tells two events of one time from a repeat.
fn event(cell: &[u8]) -> Option<Amount> {
    let hash = || i64::from_le_bytes(blake3::hash(cell).as_bytes().as_chunks().0[0]);
    (!is_missing(cell)).then(|| Amount::whole(hash() >> 2 | 1))
}
