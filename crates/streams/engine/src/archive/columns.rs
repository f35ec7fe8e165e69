//! The two kinds of file, to and from their bytes.
//!
//! Keys and ciphertexts look random, so nothing is compressed, and a page is read where it lies.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, FixedLenByteArrayType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use veilsum_sfss::Generation;

use super::directory::{VERSION, other_version};

const VERSION_KEY: &str = "veilsum.version";

type Group<'a> = SerializedRowGroupWriter<'a, Vec<u8>>;

/// The rows of a file of rounds: unbroken runs of one measure.
#[derive(Debug, Default)]
pub(crate) struct Runs {
    enrolments: Vec<i64>,
    first_rounds: Vec<i64>,
    generations: Vec<i64>,
    ends: Vec<usize>,
    words: Vec<u8>,
}

/// One row of such a file.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub(crate) enrolment: usize,
    pub(crate) first_round: i64,
    /// Files of version 0.1.0 have no such column, and only generation 0.
    pub(crate) generation: Option<Generation>,
    /// The ciphertexts, each little-endian.
    pub(crate) words: &'a [u8],
}

impl Runs {
    /// Adds a row.
    pub(crate) fn push(
        &mut self,
        enrolment: usize,
        first_round: i64,
        generation: Generation,
        words: impl Iterator<Item = u8>,
    ) {
        self.enrolments.push(enrolment as i64);
        self.first_rounds.push(first_round);
        self.generations.push(generation.into());
        self.words.extend(words);
        self.ends.push(self.words.len());
    }

    pub(crate) fn encode(self) -> Result<Vec<u8>> {
        let words = Bytes::from(self.words);
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        let runs: Vec<ByteArray> = starts.zip(&self.ends).map(|(start, &end)| words.slice(start..end).into()).collect();
        let columns = "required int64 enrolment; required int64 first_round; required binary ciphertexts; required int64 generation;";
        encode(columns, |group| {
            write::<Int64Type>(group, &self.enrolments)?;
            write::<Int64Type>(group, &self.first_rounds)?;
            write::<ByteArrayType>(group, &runs)?;
            write::<Int64Type>(group, &self.generations)
        })
    }
}

pub(crate) fn decode_runs(bytes: Bytes, mut visit: impl FnMut(Row<'_>) -> Option<()>) -> Result<()> {
    let file = open(bytes)?;
    let (enrolments, first_rounds) = (read::<Int64Type>(&file, 0)?, read::<Int64Type>(&file, 1)?);
    let mut rows = enrolments.into_iter().zip(first_rounds).zip(read::<ByteArrayType>(&file, 2)?);
    let has_generations = file.metadata().file_metadata().schema_descr().num_columns() > 3;
    let mut generations = if has_generations { read::<Int64Type>(&file, 3)? } else { Vec::new() }.into_iter();
    let visited = rows.try_for_each(|((enrolment, first_round), words)| {
        let generation = generations.next().map(Generation::try_from).transpose().ok()?;
        visit(Row { enrolment: enrolment as usize, first_round, generation, words: words.data() })
    });
    visited.ok_or_else(misfit)
}

pub(crate) fn encode_keys(first_enrolment: usize, key_len: usize, keys: &[u8]) -> Result<Vec<u8>> {
    let bytes = Bytes::copy_from_slice(keys);
    let keys: Vec<_> = bytes.chunks(key_len).map(|key| ByteArray::from(bytes.slice_ref(key)).into()).collect();
    encode(&format!("required int64 enrolment; required fixed_len_byte_array({key_len}) key;"), |group| {
        write::<Int64Type>(group, &Vec::from_iter((first_enrolment as i64..).take(keys.len())))?;
        write::<FixedLenByteArrayType>(group, &keys)
    })
}

pub(crate) fn decode_keys(bytes: Bytes, mut visit: impl FnMut(usize, &[u8]) -> Option<()>) -> Result<()> {
    let file = open(bytes)?;
    let mut rows = read::<Int64Type>(&file, 0)?.into_iter().zip(read::<FixedLenByteArrayType>(&file, 1)?);
    rows.try_for_each(|(enrolment, key)| visit(enrolment as usize, key.data())).ok_or_else(misfit)
}

fn misfit() -> ParquetError {
    ParquetError::General("its rows do not fit the task".into())
}

fn encode(columns: &str, write: impl FnOnce(&mut Group<'_>) -> Result<()>) -> Result<Vec<u8>> {
    // Statistics would copy keys into the footer.
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_encoding(Encoding::PLAIN)
        .set_column_encoding("enrolment".into(), Encoding::DELTA_BINARY_PACKED)
        .set_column_encoding("first_round".into(), Encoding::DELTA_BINARY_PACKED)
        .set_column_encoding("generation".into(), Encoding::DELTA_BINARY_PACKED)
        .set_key_value_metadata(Some(vec![KeyValue::new(VERSION_KEY.into(), VERSION.to_string())]));
    let schema = parse_message_type(&format!("message veilsum {{ {columns} }}"))?;
    let mut file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build()))?;
    let mut group = file.next_row_group()?;
    write(&mut group)?;
    group.close()?;
    file.into_inner()
}

fn write<T: DataType>(group: &mut Group<'_>, values: &[T::T]) -> Result<()> {
    let mut column = group.next_column()?.ok_or_else(misfit)?;
    column.typed::<T>().write_batch(values, None, None)?;
    column.close()
}

fn open(bytes: Bytes) -> Result<SerializedFileReader<Bytes>> {
    let file = SerializedFileReader::new(bytes)?;
    let pairs = file.metadata().file_metadata().key_value_metadata();
    match pairs.into_iter().flatten().find(|pair| pair.key == VERSION_KEY).and_then(|pair| pair.value.as_deref()) {
        Some(version) if version == VERSION.to_string() => Ok(file),
        other => Err(ParquetError::General(other_version(other.unwrap_or("0")))),
    }
}

fn read<T: DataType>(file: &SerializedFileReader<Bytes>, column: usize) -> Result<Vec<T::T>> {
    let group = file.get_row_group(0)?;
    let (rows, columns) = (group.metadata().num_rows() as usize, group.metadata().columns());
    columns.get(column).filter(|column| column.column_type() == T::get_physical_type()).ok_or_else(misfit)?;
    let mut values = Vec::with_capacity(rows);
    get_typed_column_reader::<T>(group.get_column_reader(column)?).read_records(rows, None, None, &mut values)?;
    if values.len() == rows { Ok(values) } else { Err(misfit()) }
}
