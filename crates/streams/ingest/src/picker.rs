//! Which measures a row feeds, by their `where`.

use foldhash::{HashMap, HashSet};
use veilsum_common::Error;
use veilsum_common::text::{counted, fold, printable, quote};
use veilsum_tabular::Sheet;
use veilsum_task::Task;

/// Spellings remembered at once.
const CACHED_KINDS: usize = 1 << 10;

/// A column unless the file lacks it, and the folded values of which it must have one.
type Test = (Option<usize>, HashSet<String>);

pub(crate) struct Picker {
    pub(crate) columns: Vec<usize>,
    /// For each declared measure, whether the current row feeds it.
    pub(crate) picked: Vec<bool>,
    tests: Vec<Vec<Test>>,
    spelling: Vec<u8>,
    cache: HashMap<Vec<u8>, Vec<bool>>,
    /// The rows that feed none, with the first one's line and cell.
    unpicked: Option<(u64, u64, String)>,
}

impl Picker {
    pub(crate) fn new(task: &Task, sheet: &Sheet) -> Result<Picker, Error> {
        let mut tests = Vec::new();
        for (_, measure) in task.declared_measures() {
            // Files from before an amendment lack what it has added.
            let is_added = task.as_of(0).measure_named(&measure.name).is_none();
            let key = format!("`where` under [measures.{}]", printable(&measure.name));
            let test = |(header, values): &(String, Vec<String>)| {
                let column = if is_added { sheet.find(header)? } else { Some(sheet.require(header, &key)?) };
                Ok((column, values.iter().map(|value| fold(value)).collect()))
            };
            tests.push(measure.filter.iter().map(test).collect::<Result<Vec<Test>, Error>>()?);
        }
        let mut columns: Vec<usize> = tests.iter().flatten().filter_map(|(column, _)| *column).collect();
        columns.sort_unstable();
        columns.dedup();
        let picked = tests.iter().map(Vec::is_empty).collect();
        Ok(Picker { columns, picked, tests, spelling: Vec::new(), cache: HashMap::default(), unpicked: None })
    }

    /// Sets `picked` for the current row. Returns whether it feeds any measure.
    #[inline]
    pub(crate) fn pick(&mut self, sheet: &Sheet) -> Result<bool, Error> {
        if self.columns.is_empty() { Ok(true) } else { self.pick_by_cells(sheet) }
    }

    fn pick_by_cells(&mut self, sheet: &Sheet) -> Result<bool, Error> {
        crate::streams::spell(sheet, &self.columns, &mut self.spelling);
        if let Some(picked) = self.cache.get(&self.spelling) {
            self.picked.clone_from(picked);
        } else {
            let cells = self.columns.iter().map(|&column| Ok((column, fold(&sheet.text(column)?))));
            let cells: HashMap<usize, String> = cells.collect::<Result<_, Error>>()?;
            let passes = |(column, values): &Test| column.is_some_and(|column| values.contains(&cells[&column]));
            self.picked = self.tests.iter().map(|tests| tests.iter().all(passes)).collect();
            if self.cache.len() < CACHED_KINDS {
                self.cache.insert(self.spelling.clone(), self.picked.clone());
            }
        }
        let is_picked = self.picked.contains(&true);
        match &mut self.unpicked {
            _ if is_picked => {}
            Some((rows, ..)) => *rows += 1,
            None => self.unpicked = Some((1, sheet.line(), sheet.text(self.columns[0])?)),
        }
        Ok(is_picked)
    }

    pub(crate) fn note(&self, sheet: &Sheet) -> Option<String> {
        let ((rows, line, cell), unit) = (self.unpicked.as_ref()?, sheet.unit());
        let rows = counted(*rows, "row");
        Some(format!(
            "{}: skipped {rows} that no measure's `where` picks, first {} at {unit} {line}",
            sheet.name(),
            quote(cell)
        ))
    }
}
