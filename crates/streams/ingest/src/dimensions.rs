//! Which cell of the task's dimensions each row is for.

use foldhash::HashMap;
use veilsum_common::Error;
use veilsum_common::text::{fold, printable, quote_list};
use veilsum_tabular::Sheet;
use veilsum_task::{Code, Dimension, Task};

use crate::attributes::undeclared;
use crate::streams::spell;

/// Spellings remembered at once, which is several for each cell that a task can have.
const CACHED_SPELLINGS: usize = 1 << 13;

/// The columns of the dimensions in one file.
pub(crate) struct Dimensions<'a> {
    task: &'a Task,
    pub(crate) columns: Vec<usize>,
    /// For each dimension, each category's code by its value in folded case.
    categories: Vec<HashMap<String, Code>>,
    spelling: Vec<u8>,
    cache: HashMap<Vec<u8>, usize>,
}

impl<'a> Dimensions<'a> {
    pub(crate) fn new(task: &'a Task, sheet: &Sheet) -> Result<Self, Error> {
        let column = |own: &Dimension| sheet.require(&own.column, &format!("`column` under {}", section(own)));
        let categories = |own: &Dimension| own.values.iter().map(|value| fold(value)).zip(0..).collect();
        Ok(Dimensions {
            task,
            columns: task.dimensions().iter().map(column).collect::<Result<_, _>>()?,
            categories: task.dimensions().iter().map(categories).collect(),
            spelling: Vec::new(),
            cache: HashMap::default(),
        })
    }

    /// The cell of the current row.
    #[inline]
    pub(crate) fn cell(&mut self, sheet: &Sheet) -> Result<usize, Error> {
        if self.columns.is_empty() { Ok(0) } else { self.look_up(sheet) }
    }

    fn look_up(&mut self, sheet: &Sheet) -> Result<usize, Error> {
        spell(sheet, &self.columns, &mut self.spelling);
        if let Some(&cell) = self.cache.get(&self.spelling) {
            return Ok(cell);
        }
        let codes = (0..self.columns.len()).map(|position| self.code(sheet, position));
        let cell = self.task.cell_of(&codes.collect::<Result<Vec<Code>, Error>>()?);
        if self.cache.len() < CACHED_SPELLINGS {
            self.cache.insert(self.spelling.clone(), cell);
        }
        Ok(cell)
    }

    fn code(&self, sheet: &Sheet, position: usize) -> Result<Code, Error> {
        let (dimension, column) = (&self.task.dimensions()[position], self.columns[position]);
        let text = sheet.text(column)?;
        if text.is_empty() {
            return Ok(dimension.null_code());
        }
        self.categories[position].get(&fold(&text)).copied().ok_or_else(|| {
            let allowed = format!("one of {}", quote_list(&dimension.values));
            sheet.at(column, undeclared(&sheet.quote(&text), &allowed, "values", &section(dimension)))
        })
    }
}

fn section(dimension: &Dimension) -> String {
    format!("[dimensions.{}]", printable(&dimension.name))
}
