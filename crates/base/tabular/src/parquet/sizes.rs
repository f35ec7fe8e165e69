//! The sizes that a file claims, read before the library allocates them.
//!
//! The library believes a page's header and the footer, and shows neither until it has acted on
//! them. The numbers of the fields are those of `parquet.thrift`.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use parquet::basic::Type;
use parquet::data_type::ByteArray;
use parquet::file::metadata::ColumnChunkMetaData;

use super::thrift::{Item, damaged, walk};

const MAX_FOOTER_BYTES: u32 = 1 << 28;

/// Each takes the library some hundreds of bytes. A column has about five in each row group.
const MAX_FOOTER_STRUCTS: u64 = 1 << 22;

/// Each column is described with its whole path.
const MAX_SCHEMA_NAMES: usize = 1 << 21;

/// The library recurses over the schema.
const MAX_NESTING: usize = 64;

/// Refuses a footer that is too large to decode.
pub(super) fn check_footer(file: &mut BufReader<impl Read + Seek>) -> io::Result<()> {
    let mut tail = [0; 8];
    let end = file.seek(SeekFrom::End(-8))?;
    file.read_exact(&mut tail)?;
    // The library says what is wrong with a file that ends otherwise.
    let [a, b, c, d, b'P', b'A', b'R', b'1'] = tail else { return Ok(()) };
    let len = u32::from_le_bytes([a, b, c, d]);
    file.seek(SeekFrom::Start(end.checked_sub(len.into()).ok_or_else(damaged)?))?;

    let (mut structs, mut names, mut nesting, mut children) = (0, 0, 0, 0);
    // The schema is a tree in pre-order. These are the children still to come of each open group.
    let mut open: Vec<i64> = Vec::new();
    let visit = |path: &[i16], item| {
        structs += u64::from(matches!(item, Item::StructEnd));
        match (path, item) {
            ([2, 5], Item::Integer(count)) => children = (count as i32).into(),
            ([2], Item::StructEnd) if nesting <= MAX_NESTING => {
                while open.pop_if(|left| *left <= 0).is_some() {}
                if let Some(left) = open.last_mut() {
                    *left -= 1;
                }
                (names, nesting) = (names + open.len(), nesting.max(open.len()));
                open.push(std::mem::take(&mut children));
            }
            _ => {}
        }
    };
    if len <= MAX_FOOTER_BYTES {
        walk(file.take(len.into()), visit)?;
    }
    if nesting > MAX_NESTING {
        return Err(io::Error::other(format!("its columns are nested more than {MAX_NESTING} deep")));
    }
    if len > MAX_FOOTER_BYTES || structs > MAX_FOOTER_STRUCTS || names > MAX_SCHEMA_NAMES {
        return Err(io::Error::other("its footer lists too many columns and row groups"));
    }
    Ok(())
}

/// The most bytes that a reader of `chunk` holds at once: its dictionary and its largest page.
pub(super) fn open_bytes(file: &mut BufReader<impl Read + Seek>, chunk: &ColumnChunkMetaData) -> io::Result<u64> {
    let is_text = matches!(chunk.column_type(), Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY);
    // An entry of a dictionary, and the two lengths that delta encoding lists for each value of a page.
    let (entry_bytes, value_bytes) = if is_text { (size_of::<ByteArray>() as u64, 8) } else { (8, 0) };
    let (start, len) = chunk.byte_range();
    file.seek(SeekFrom::Start(start))?;
    let (mut left, mut dictionary, mut largest) = (len, 0, 0);
    while left > 0 {
        let (mut unpacked, mut packed, mut entries, mut values) = (0, 0, None, 0);
        let mut header = file.take(left);
        walk(&mut header, |path, item| {
            let Item::Integer(size) = item else { return };
            let size = u64::from(size as u32);
            match path {
                [2] => unpacked = size,
                [3] => packed = size,
                [7, 1] => entries = entries.max(Some(size)),
                [5 | 8, 1] => values = values.max(size),
                _ => {}
            }
        })?;
        left = header.limit().checked_sub(packed).ok_or_else(damaged)?;
        file.seek_relative(packed as i64)?;
        let bytes = unpacked.max(packed) + values * value_bytes;
        match entries {
            Some(entries) => dictionary = dictionary.max(bytes + entries * entry_bytes),
            None => largest = largest.max(bytes),
        }
    }
    Ok(dictionary + largest)
}
