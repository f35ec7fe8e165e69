//! Parquet files. `bindings/python/tests/test_run.py` has every type, as other programs write them.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int32Type};
use parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use veilsum_ingest::{Dataset, draft_task};
use veilsum_tabular::{Source, TextTable};
use veilsum_task::Task;

const TASK: &str = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day', decimal_mark = ',' }\n\
                    measures.v = { decimals = 3, range = [0, 5000] }";

fn column<T: DataType>(group: &mut SerializedRowGroupWriter<'_, Vec<u8>>, values: &[T::T], levels: Option<&[i16]>) {
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, levels, None).unwrap();
    column.close().unwrap();
}

/// Two row groups, each with a row that has no value.
fn file(last: f64, compression: Compression) -> Vec<u8> {
    let schema = "message m { required binary id (UTF8); required int32 day (DATE); optional double v; }";
    let properties = WriterProperties::builder().set_compression(compression).build();
    let mut file =
        SerializedFileWriter::new(Vec::new(), Arc::new(parse_message_type(schema).unwrap()), Arc::new(properties))
            .unwrap();
    for (id, value) in [("007", 1.234), ("id", last)] {
        let mut group = file.next_row_group().unwrap();
        column::<ByteArrayType>(&mut group, &[id.into(), id.into()], None);
        column::<Int32Type>(&mut group, &[10_959, 10_960], None);
        column::<DoubleType>(&mut group, &[value], Some(&[0, 1]));
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

fn read(bytes: Vec<u8>) -> Result<String, String> {
    let (task, source) = (Task::parse(TASK).unwrap(), Source::from_bytes("f.parquet", bytes));
    let streams =
        Dataset::read(&task, &[source], None, &veilsum_common::Silent).and_then(|mut dataset| dataset.next_batch());
    let streams = streams.map_err(|problem| problem.to_string())?.unwrap_or_default();
    Ok(streams.iter().map(|stream| format!("{} {:?};", stream.id, stream.readings[0])).collect())
}

#[test]
fn typed_values_are_read_whatever_the_decimal_mark_and_errors_name_the_row() {
    for compression in [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::ZSTD(Default::default())] {
        assert_eq!(read(file(0.1 + 0.2, compression)).unwrap(), "007 [(1, 1234)];id [(1, 300)];");
    }
    assert_eq!(read(file(f64::NAN, Compression::SNAPPY)).unwrap(), "007 [(1, 1234)];");
    for wrong in [f64::INFINITY, 1e300, -1.0] {
        assert!(read(file(wrong, Compression::SNAPPY)).unwrap_err().contains("f.parquet, row 4, column \"v\""));
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused_and_no_damage_panics() {
    let whole = file(2.0, Compression::UNCOMPRESSED);
    for place in 5..whole.len() {
        assert!(read(whole[..place].to_vec()).unwrap_err().contains("cannot read the Parquet file"));
        for flipped in [1, 0x7f, 0xff] {
            let mut bytes = whole.clone();
            bytes[place] ^= flipped;
            assert!(read(bytes).err().is_none_or(|error| error.contains("f.parquet")));
        }
    }
}

/// A file whose one row group is written by `write`, and then listed `copies` times in the footer.
fn repeated(
    schema: &str,
    properties: WriterProperties,
    copies: usize,
    write: impl Fn(&mut SerializedRowGroupWriter<'_, Vec<u8>>),
) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {schema} }}")).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties)).unwrap();
    let mut group = file.next_row_group().unwrap();
    write(&mut group);
    group.close().unwrap();
    let mut bytes = file.into_inner().unwrap();

    let whole = Bytes::from(bytes.clone());
    let footer = ParquetMetaDataReader::new().parse_and_finish(&whole).unwrap();
    let groups = vec![footer.row_group(0).clone(); copies];
    let footer = footer.into_builder().set_row_groups(groups).build();
    ParquetMetaDataWriter::new(&mut bytes, &footer).finish().unwrap();
    bytes
}

const INTEGERS: &str = "required int32 id; required int32 day (DATE); required int32 v;";

fn zstd() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()))
}

/// By each of the ways to read a table.
#[track_caller]
fn assert_refused(bytes: Vec<u8>, limit: &str) {
    let source = [Source::from_bytes("f.parquet", bytes.clone())];
    let drafted = draft_task("t", &source, None, None).unwrap_err().to_string();
    let kept = TextTable::read(&source[0], &[], "").unwrap_err().to_string();
    for refusal in [read(bytes).unwrap_err(), drafted, kept] {
        assert!(refusal.contains("f.parquet") && refusal.contains(limit), "{refusal}");
    }
}

#[test]
fn a_long_text_that_a_dictionary_puts_in_every_row_is_refused() {
    let schema = "required binary id (UTF8); required int32 day (DATE); required int32 v;";
    let properties = zstd().set_dictionary_page_size_limit(1 << 21).build();
    let file = repeated(schema, properties, 1, |group| {
        column::<ByteArrayType>(group, &vec![ByteArray::from(vec![b'a'; 1 << 20]); 130], None);
        column::<Int32Type>(group, &[0; 130], None);
        column::<Int32Type>(group, &[0; 130], None);
    });
    assert_refused(file, "limit of 128 MiB of text");
}

#[test]
fn a_hundred_million_rows_in_runs_are_refused() {
    let file = repeated(INTEGERS, zstd().build(), 100, |group| {
        for _ in 0..3 {
            column::<Int32Type>(group, &vec![1; 1_000_000], None);
        }
    });
    assert_refused(file, "rows that hardly differ");
}

#[test]
fn rows_that_compress_to_nothing_are_refused() {
    let properties = zstd().set_dictionary_enabled(false).set_encoding(Encoding::PLAIN).build();
    let file = repeated(INTEGERS, properties, 100, |group| {
        for _ in 0..3 {
            column::<Int32Type>(group, &vec![1; 1_000_000], None);
        }
    });
    assert_refused(file, " cells");
}

#[test]
fn a_page_that_claims_two_gigabytes_is_refused_before_it_is_unpacked() {
    let properties = zstd().set_dictionary_enabled(false).set_encoding(Encoding::PLAIN).build();
    let mut file = repeated(INTEGERS, properties, 1, |group| {
        for _ in 0..3 {
            column::<Int32Type>(group, &[1; 100], None);
        }
    });
    // The first page's header has its type, its size unpacked in two bytes, and its size in one. The first size
    // grows to five bytes, and the page gives up its last three, so that nothing after it moves.
    let [0x15, 0, 0x15, 0xa0, 0x06, 0x15, size] = file[4..11] else { panic!("{file:x?}") };
    let end = 4 + ParquetMetaDataReader::new()
        .parse_and_finish(&Bytes::from(file.clone()))
        .unwrap()
        .row_group(0)
        .column(0)
        .compressed_size() as usize;
    file.drain(end - 3..end);
    file.splice(7..11, [0xfe, 0xff, 0xff, 0xff, 0x0f, 0x15, size - 6]);
    assert_refused(file, "bytes of pages at once");
}

#[test]
fn a_schema_that_nests_too_deep_is_refused() {
    let schema = format!("{} required int32 v; {}", "required group g {".repeat(70), "}".repeat(70));
    assert_refused(repeated(&schema, zstd().build(), 1, |group| column::<Int32Type>(group, &[1], None)), "64 deep");
}

#[test]
fn a_column_is_replaced_and_the_others_are_copied() {
    let cells = |file: Vec<u8>| TextTable::read(&Source::from_bytes("f", file), &["id"], "").unwrap().rows;
    let (before, mut after) = (file(2.5, Compression::ZSTD(Default::default())), Vec::new());
    let column =
        veilsum_tabular::Column::read(&Source::from_bytes("f", before.clone()), "v", "", &veilsum_common::Silent)
            .unwrap();
    let names: Vec<String> = column.values().iter().map(|value| format!("p{value}")).collect();
    column.replace(&names, &mut after, &veilsum_common::Silent).unwrap().unwrap();
    let mut expected = cells(before);
    expected.iter_mut().filter(|row| !row[2].is_empty()).for_each(|row| row[2].insert(0, 'p'));
    assert_eq!(cells(after), expected);
}
