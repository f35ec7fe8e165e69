//! A Parquet file written anew with one column replaced. The other columns' pages are copied as they are.

use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use crate::Source;
use crate::source::ReadSeek;

/// The values that are handed to the library at once.
const BATCH: usize = 1 << 12;

struct Chunks<'a>(&'a Source);

impl Length for Chunks<'_> {
    fn len(&self) -> u64 {
        self.0.size()
    }
}

impl ChunkReader for Chunks<'_> {
    type T = Box<dyn ReadSeek>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        let mut bytes = self.0.bytes()?;
        bytes.seek(SeekFrom::Start(start))?;
        Ok(bytes)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let mut bytes = Vec::new();
        self.get_read(start)?.take(length as u64).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// `cells` gives each row's text, or none for NULL. The file's own metadata is left out, as it describes the old column.
pub(crate) fn replace(
    source: &Source,
    column: usize,
    cells: &mut dyn Iterator<Item = Option<String>>,
    out: &mut (dyn Write + Send),
) -> Result<()> {
    let file = source.parquet()?;
    let schema = file.metadata().file_metadata().schema_descr();
    let mut fields = schema.root_schema().get_fields().to_vec();
    let text = Type::primitive_type_builder(fields[column].name(), Physical::BYTE_ARRAY)
        .with_logical_type(Some(LogicalType::String))
        .with_repetition(Repetition::OPTIONAL);
    fields[column] = Arc::new(text.build()?);
    let root = Type::group_type_builder(schema.name()).with_fields(fields).build()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = SerializedFileWriter::new(out, Arc::new(root), Arc::new(properties))?;

    for group in file.metadata().row_groups() {
        let (mut copy, rows) = (writer.next_row_group()?, group.num_rows() as usize);
        for (leaf, chunk) in group.columns().iter().enumerate() {
            if schema.get_column_root_idx(leaf) != column {
                let written = ColumnCloseResult {
                    bytes_written: chunk.compressed_size() as u64,
                    rows_written: rows as u64,
                    metadata: chunk.clone(),
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                };
                copy.append_column(&Chunks(source), written)?;
                continue;
            }
            let mut new = copy.next_column()?.ok_or_else(|| ParquetError::General("a column is missing".into()))?;
            for first in (0..rows).step_by(BATCH) {
                let cells: Vec<Option<String>> = cells.take(BATCH.min(rows - first)).collect();
                let levels: Vec<i16> = cells.iter().map(|cell| cell.is_some().into()).collect();
                let values: Vec<ByteArray> = cells.into_iter().flatten().map(|text| text.into_bytes().into()).collect();
                new.typed::<ByteArrayType>().write_batch(&values, Some(&levels), None)?;
            }
            new.close()?;
        }
        copy.close()?;
    }
    writer.close().map(drop)
}
