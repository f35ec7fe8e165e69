//! Dimensions: secret categories of each reading.
//!
//! A *cell* is one category, or NULL, of every dimension. Each declared measure becomes one [`Measure`] for each cell, and a
//! stream that has any value in a round sends all of them, so the servers cannot tell which cells it used. Whether a cell
//! has a value is itself an encrypted [part](Measure::presence). One more measure in each cell, the *row marker*, is
//! present wherever any other is, and gives `COUNT(*)`.

use veilsum_common::Error;
use veilsum_common::text::thousands;

use crate::{Code, Combine, Measure, Task};

/// One dimension of a task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dimension {
    /// The dimension's name in SQL.
    pub name: String,
    /// The dimension's header in the files.
    pub column: String,
    /// The dimension's categories. A category's code is its position, and NULL comes after the last.
    pub values: Vec<String>,
}

impl Dimension {
    /// The code of NULL, which is also the number of categories.
    pub fn null_code(&self) -> Code {
        self.values.len() as Code
    }
}

impl Task {
    /// The task's dimensions, sorted by name.
    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    /// How many cells its dimensions make, which is 1 if it has none. The measure at position `p` is for cell `p % cells`.
    #[doc(hidden)]
    pub fn cells(&self) -> usize {
        cell_count(&self.dimensions)
    }

    /// The number of the cell that has these codes, one for each dimension.
    #[doc(hidden)]
    pub fn cell_of(&self, codes: &[Code]) -> usize {
        let dimensions = self.dimensions.iter().zip(codes);
        dimensions.fold(0, |cell, (dimension, &code)| cell * (dimension.values.len() + 1) + code as usize)
    }

    /// The inverse of [`Task::cell_of`].
    #[doc(hidden)]
    pub fn codes_of(&self, mut cell: usize) -> Vec<Code> {
        let mut codes = vec![0; self.dimensions.len()];
        for (code, dimension) in codes.iter_mut().zip(&self.dimensions).rev() {
            let radix = dimension.values.len() + 1;
            (*code, cell) = ((cell % radix) as Code, cell / radix);
        }
        codes
    }

    /// Each measure that the file declares, with the position of its first cell.
    #[doc(hidden)]
    pub fn declared_measures(&self) -> impl Iterator<Item = (u16, &Measure)> + Clone {
        (0..).zip(&self.measures).step_by(self.cells()).filter(|(_, measure)| !measure.is_row_marker())
    }

    /// The position of the measure that is at `position` in the `other` version, if this one has it and its cell.
    #[doc(hidden)]
    pub fn measure_from(&self, other: &Task, position: usize) -> Option<u16> {
        let first = self.measure_named(&other.measures[position].name)?;
        let theirs = other.dimensions.iter().zip(other.codes_of(position % other.cells()));
        let code = |(own, (theirs, code)): (&Dimension, (&Dimension, Code))| match theirs.values.get(code as usize) {
            None => Some(own.null_code()),
            // Most amendments add categories at the end.
            Some(value) if own.values.get(code as usize) == Some(value) => Some(code),
            Some(value) => own.values.iter().position(|own| own == value).map(|position| position as Code),
        };
        let codes: Vec<Code> = self.dimensions.iter().zip(theirs).map(code).collect::<Option<_>>()?;
        Some(first + self.cell_of(&codes) as u16)
    }
}

fn cell_count(dimensions: &[Dimension]) -> usize {
    dimensions.iter().fold(1, |cells, dimension| cells.saturating_mul(dimension.values.len() + 1))
}

/// The row marker and then the `declared` measures, each repeated for every cell. There may be `limit` in all.
pub(crate) fn in_cells(declared: Vec<Measure>, dimensions: &[Dimension], limit: usize) -> Result<Vec<Measure>, Error> {
    if dimensions.is_empty() {
        return Ok(declared);
    }
    let (cells, most) = (cell_count(dimensions), limit / (declared.len() + 1));
    if cells > most {
        let [cells, most] = [cells, most].map(|count| thousands(count as u64));
        return Err(Error::new(
            format!(
                "the dimensions have {cells} combinations, counting NULL, and with these measures the limit is {most}"
            ),
            "a device sends every measure for every combination, so list fewer categories, dimensions or measures",
        ));
    }
    let marker = Measure {
        name: String::new(),
        column: String::new(),
        decimals: 0,
        range: 0..=0,
        combine: Combine::Max,
        repeats: None,
        register: None,
        filter: Vec::new(),
        has_squares: false,
        edges: Vec::new(),
        ..declared[0].clone()
    };
    let all = [marker].into_iter().chain(declared).map(|measure| Measure { has_presence: true, ..measure });
    Ok(all.flat_map(|measure| std::iter::repeat_n(measure, cells)).collect())
}
