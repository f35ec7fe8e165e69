//! A Parquet file as rows of cells, which are then read like those of a CSV file.

mod cells;
mod replace;
mod sizes;
mod thrift;

use std::io::{self, BufReader};

use parquet::column::reader::ColumnReader;
use parquet::errors::ParquetError;
use parquet::file::reader::FileReader;
use veilsum_common::Error;
use veilsum_common::text::{printable, quote, thousands, tidy};

use crate::Source;
use crate::guard::unless_it_panics;
use crate::limits::{self, Limit};
use crate::source::ReadSeek;
use cells::{Cells, Request, Spelling};
pub(crate) use replace::replace;

/// About the cells that are decoded at once.
const BATCH_CELLS: usize = 1 << 15;

/// The most text that those may hold. A dictionary can put one long text in every row.
const MAX_BATCH_BYTES: usize = 1 << 27;

struct Column {
    /// The column's place among the file's leaves, and how its values are spelled, unless they are nested or of a rare type.
    leaf: Option<(usize, Spelling)>,
    is_wanted: bool,
    /// With the most bytes that it holds at once.
    reader: Option<(ColumnReader, u64)>,
    cells: Cells,
}

pub(crate) struct Rows {
    source: Source,
    file: Box<dyn FileReader>,
    /// The file again, for the sizes that the library does not show.
    raw: BufReader<Box<dyn ReadSeek>>,
    pub(crate) cell_limit: &'static Limit,
    /// The cells of the wanted columns, and further ones for the long text that has been decoded.
    counted_cells: u64,
    header: Vec<String>,
    columns: Vec<Column>,
    next_group: usize,
    /// The rows of the current group that are not decoded yet.
    left_in_group: usize,
    /// The current row's place in the batch, and the batch's rows.
    batch: (usize, usize),
    number: u64,
}

impl Rows {
    pub(crate) fn open(source: &Source) -> Result<Rows, Error> {
        let (raw, file) = guarded(source, || {
            let mut raw = BufReader::new(source.bytes()?);
            sizes::check_footer(&mut raw)?;
            Ok((raw, source.parquet()?))
        })?;
        let schema = file.metadata().file_metadata().schema_descr();
        let fields = schema.root_schema().get_fields();
        let column = || Column { leaf: None, is_wanted: true, reader: None, cells: Cells::default() };
        let mut columns: Vec<Column> = fields.iter().map(|_| column()).collect();
        for (leaf, description) in schema.columns().iter().enumerate() {
            let is_flat = description.path().parts().len() == 1 && description.max_rep_level() == 0;
            let spelling = Spelling::of(description).filter(|_| is_flat);
            columns[schema.get_column_root_idx(leaf)].leaf = spelling.map(|spelling| (leaf, spelling));
        }
        let (header, source) = (fields.iter().map(|field| tidy(field.name())).collect(), source.clone());
        let cell_limit = &limits::KEPT_CELLS;
        Ok(Rows {
            source,
            file,
            raw,
            cell_limit,
            counted_cells: 0,
            header,
            columns,
            next_group: 0,
            left_in_group: 0,
            batch: (0, 0),
            number: 0,
        })
    }

    /// The same columns again, before the first row.
    pub(crate) fn rewound(&self) -> Result<Rows, Error> {
        let mut rows = Rows { cell_limit: self.cell_limit, ..Rows::open(&self.source)? };
        for (again, column) in rows.columns.iter_mut().zip(&self.columns) {
            again.is_wanted = column.is_wanted;
        }
        Ok(rows)
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    pub(crate) fn header(&self) -> &[String] {
        &self.header
    }

    /// The current row's, from 1.
    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    /// About how many of the file's bytes have been read.
    pub(crate) fn consumed(&self) -> u64 {
        let (done, rows) = (self.number - self.batch.0 as u64, self.file.metadata().file_metadata().num_rows());
        (u128::from(self.source.size()) * u128::from(done) / rows.max(1) as u128) as u64
    }

    pub(crate) fn is_readable(&self, column: usize) -> bool {
        self.columns[column].leaf.is_some()
    }

    /// Whether a column holds numbers as such, whose point no decimal mark can put in doubt.
    #[inline]
    pub(crate) fn is_numeric(&self, column: usize) -> bool {
        matches!(self.columns[column].leaf, Some((_, Spelling::Number { .. } | Spelling::Float(_))))
    }

    pub(crate) fn is_temporal(&self, column: usize) -> bool {
        matches!(self.columns[column].leaf, Some((_, Spelling::Date | Spelling::Timestamp { .. })))
    }

    /// Whether a cell of the current row may have lost digits.
    pub(crate) fn is_lossy(&self, column: usize) -> bool {
        self.columns[column].leaf.is_some_and(|(_, spelling)| spelling.is_lossy(self.cell(column)))
    }

    /// Leaves all other columns undecoded, and empty. Call it before the first row.
    pub(crate) fn keep_only(&mut self, wanted: impl IntoIterator<Item = usize>) {
        for column in &mut self.columns {
            column.is_wanted = false;
        }
        for column in wanted {
            self.columns[column].is_wanted = true;
        }
    }

    #[inline]
    pub(crate) fn cell(&self, column: usize) -> &[u8] {
        match &self.columns[column] {
            _ if self.number == 0 => self.header[column].as_bytes(),
            Column { leaf: None, .. } => b"<nested>",
            Column { cells, .. } => cells.get(self.batch.0),
        }
    }

    /// Moves to the next row. Returns false at the end.
    #[inline]
    pub(crate) fn advance(&mut self) -> Result<bool, Error> {
        self.batch.0 += 1;
        if self.batch.0 >= self.batch.1 {
            self.batch = (0, guarded(&self.source.clone(), || self.decode_batch())?);
        }
        self.number += u64::from(self.batch.1 > 0);
        Ok(self.batch.1 > 0)
    }

    fn decode_batch(&mut self) -> Result<usize, Fault> {
        if self.next_group == 0 {
            self.check_rows()?;
        }
        while self.left_in_group == 0 {
            if self.next_group == self.file.num_row_groups() {
                return Ok(0);
            }
            self.open_group()?;
        }
        let rows = self.left_in_group.min(BATCH_CELLS.div_ceil(self.columns.len().max(1)));
        let (mut is_counted, mut room) = (false, MAX_BATCH_BYTES);
        for (Column { leaf, reader, cells, .. }, header) in self.columns.iter_mut().zip(&self.header) {
            let Some(((_, spelling), (reader, open_bytes))) = leaf.zip(reader.as_mut()) else { continue };
            // Each text that the library returns may hold on to a page, or be a copy as long as one.
            let rows_at_once = (MAX_BATCH_BYTES as u64 / (*open_bytes).max(1)).max(1) as usize;
            let read = cells.read(reader, spelling, Request { rows, rows_at_once, room })?;
            room = room.checked_sub(cells.bytes()).ok_or_else(|| too_much_text(header))?;
            if read != rows {
                return Err(miscounted());
            }
            self.counted_cells += cells.bytes() as u64 / limits::CELL_BYTES;
            is_counted = true;
        }
        self.cell_limit.check(self.counted_cells, self.source.size())?;
        self.left_in_group -= rows;
        if is_counted { Ok(rows) } else { Err(Fault::Unreadable("it has no column of plain values".into())) }
    }

    /// The leaves of the wanted columns.
    fn leaves(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().filter(|column| column.is_wanted).filter_map(|column| Some(column.leaf?.0))
    }

    /// Refuses too many rows before any is read.
    fn check_rows(&mut self) -> Result<(), Fault> {
        let (file, groups) = (self.file.metadata().file_metadata(), self.file.metadata().row_groups());
        let rows = groups.iter().try_fold(0u64, |rows, group| rows.checked_add(group.num_rows().try_into().ok()?));
        let rows = rows.filter(|&rows| i64::try_from(rows) == Ok(file.num_rows())).ok_or_else(miscounted)?;
        let encoded_bytes = |leaf: usize| {
            let chunks = groups.iter().map(|group| group.column(leaf));
            chunks
                .map(|chunk| chunk.uncompressed_size().max(chunk.compressed_size()).unsigned_abs())
                .fold(0, u64::saturating_add)
        };
        limits::ROWS_IN_RUNS.check(rows, self.leaves().map(encoded_bytes).max().unwrap_or(0))?;
        self.counted_cells = rows.saturating_mul(self.leaves().count() as u64);
        Ok(self.cell_limit.check(self.counted_cells, self.source.size())?)
    }

    fn open_group(&mut self) -> Result<(), Fault> {
        let (group, mut open_bytes) = (self.file.get_row_group(self.next_group)?, 0);
        for column in self.columns.iter_mut().filter(|column| column.is_wanted) {
            let Some((leaf, _)) = column.leaf else { continue };
            let bytes = sizes::open_bytes(&mut self.raw, group.metadata().column(leaf))?;
            open_bytes += bytes;
            limits::PAGE_BYTES.check(open_bytes, self.source.size())?;
            column.reader = Some((group.get_column_reader(leaf)?, bytes));
        }
        self.left_in_group = group.metadata().num_rows().try_into().map_err(|_| miscounted())?;
        self.next_group += 1;
        Ok(())
    }
}

enum Fault {
    Unreadable(String),
    PastLimit(Error),
}

impl From<ParquetError> for Fault {
    fn from(error: ParquetError) -> Fault {
        Fault::Unreadable(if let ParquetError::General(cause) = error { cause } else { error.to_string() })
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        Fault::Unreadable(error.to_string())
    }
}

impl From<Error> for Fault {
    fn from(problem: Error) -> Fault {
        Fault::PastLimit(problem)
    }
}

fn miscounted() -> Fault {
    Fault::Unreadable("its rows are not as many as it says".into())
}

fn too_much_text(header: &str) -> Error {
    let (mebibytes, cells) = (MAX_BATCH_BYTES >> 20, thousands(BATCH_CELLS as u64));
    Error::new(
        format!("the column {} passes the limit of {mebibytes} MiB of text in {cells} cells", quote(header)),
        "check that this is the right file; if it is, shorten the column's text, or write the file as CSV",
    )
}

fn guarded<T>(source: &Source, read: impl FnOnce() -> Result<T, Fault>) -> Result<T, Error> {
    let problem = match unless_it_panics(read).unwrap_or_else(|| Err(thrift::damaged().into())) {
        Ok(value) => return Ok(value),
        Err(Fault::PastLimit(problem)) => problem,
        Err(Fault::Unreadable(cause)) => Error::new(
            format!("cannot read the Parquet file: {}", printable(&cause)),
            "write it again, unencrypted, and with Snappy, zstd, gzip, LZ4 or no compression",
        ),
    };
    Err(problem.at(source.name()))
}
