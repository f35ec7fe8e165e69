//! A column's typed values as text that has only one reading.

use std::fmt::Display;
use std::io::Write;

use jiff::Timestamp;
use jiff::tz::Offset;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescriptor;
use veilsum_common::fixed_point;

const SECOND: i128 = 1_000_000_000;

/// As for the widest decimal that Arrow has.
const MAX_SCALE: u32 = 76;

/// A unit is in nanoseconds.
#[derive(Clone, Copy)]
pub(super) enum Spelling {
    Text,
    Uuid,
    Number {
        scale: u32,
        is_signed: bool,
    },
    /// A float, with the number of bits in its significand.
    Float(u32),
    Date,
    TimeOfDay {
        unit: i128,
    },
    Timestamp {
        unit: i128,
        is_utc: bool,
    },
}

impl Spelling {
    pub(super) fn of(column: &ColumnDescriptor) -> Option<Spelling> {
        use ConvertedType::*;
        let unit = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1_000,
            TimeUnit::NANOS => 1,
        };
        let integer = |is_signed: bool| Spelling::Number { scale: 0, is_signed };
        Some(match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
            (Some(LogicalType::Timestamp(time)), ..) => {
                Spelling::Timestamp { unit: unit(&time.unit), is_utc: time.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Time(time)), ..) => Spelling::TimeOfDay { unit: unit(&time.unit) },
            (Some(LogicalType::Uuid), ..) => Spelling::Uuid,
            (_, TIMESTAMP_MILLIS, _) => Spelling::Timestamp { unit: 1_000_000, is_utc: true },
            (_, TIMESTAMP_MICROS, _) => Spelling::Timestamp { unit: 1_000, is_utc: true },
            (_, _, Type::INT96) => Spelling::Timestamp { unit: 1, is_utc: true },
            (_, TIME_MILLIS, _) => Spelling::TimeOfDay { unit: 1_000_000 },
            (_, TIME_MICROS, _) => Spelling::TimeOfDay { unit: 1_000 },
            (_, DATE, _) => Spelling::Date,
            (_, DECIMAL, _) => {
                let scale = u32::try_from(column.type_scale()).ok().filter(|&scale| scale <= MAX_SCALE)?;
                Spelling::Number { scale, is_signed: true }
            }
            (_, UINT_8 | UINT_16 | UINT_32 | UINT_64, _) => integer(false),
            (_, _, Type::INT32 | Type::INT64) => integer(true),
            (_, _, Type::FLOAT) => Spelling::Float(f32::MANTISSA_DIGITS),
            (_, _, Type::DOUBLE) => Spelling::Float(f64::MANTISSA_DIGITS),
            (_, UTF8 | ENUM | JSON, _) | (None, NONE, Type::BYTE_ARRAY | Type::BOOLEAN) => Spelling::Text,
            _ => return None,
        })
    }

    /// Whether other values could have been spelled as `cell` too.
    pub(super) fn is_lossy(self, cell: &[u8]) -> bool {
        let float = || str::from_utf8(cell).ok()?.parse::<f64>().ok();
        match self {
            Spelling::Text => false,
            Spelling::Float(bits) => float().is_some_and(|float| float.abs() >= (1u64 << bits) as f64),
            _ => cell.starts_with(b"<"),
        }
    }

    fn integer(self, value: i128, text: &mut Vec<u8>) {
        let civil =
            |nanoseconds: i128| Timestamp::from_nanosecond(nanoseconds).map(|time| Offset::UTC.to_datetime(time));
        let shown = match self {
            Spelling::Number { scale: 1.., .. } => return self.decimal(value, text),
            Spelling::Number { .. } | Spelling::Float(_) | Spelling::Text | Spelling::Uuid => return put(text, value),
            Spelling::Date => civil(value * 86_400 * SECOND).map(|civil| put(text, civil.date())),
            Spelling::TimeOfDay { unit } => civil(value * unit).map(|civil| put(text, civil.time())),
            Spelling::Timestamp { unit, is_utc } => {
                civil(value * unit).map(|civil| put(text, format_args!("{civil}{}", if is_utc { "Z" } else { "" })))
            }
        };
        shown.unwrap_or_else(|_| put(text, "<a time beyond the year 9999>"));
    }

    /// Without zeros at the end, so that 3.00 is the category 3.
    fn decimal(self, units: i128, text: &mut Vec<u8>) {
        let scale = if let Spelling::Number { scale, .. } = self { scale } else { 0 };
        let digits = fixed_point::format(units, scale);
        put(text, if scale > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits });
    }

    fn bytes(self, bytes: &[u8], text: &mut Vec<u8>) {
        match self {
            Spelling::Number { .. } => {
                let sign = bytes.first().map_or(0, |&first| i128::from(first as i8 >> 7));
                let units =
                    bytes.iter().try_fold(sign, |units, &byte| units.checked_mul(256)?.checked_add(byte.into()));
                match units {
                    Some(units) => self.decimal(units, text),
                    None => put(text, "<a decimal of over 38 digits>"),
                }
            }
            Spelling::Uuid => bytes.iter().enumerate().for_each(|(place, byte)| {
                put(text, format_args!("{}{byte:02x}", if [4, 6, 8, 10].contains(&place) { "-" } else { "" }));
            }),
            _ => text.extend(bytes.trim_ascii()),
        }
    }
}

fn put(text: &mut Vec<u8>, value: impl Display) {
    write!(text, "{value}").expect("a vector takes any write");
}

/// The shortest decimal that gives the same float back. NaN is pandas' word for a missing value.
fn float(value: impl Display + Into<f64> + Copy, text: &mut Vec<u8>) {
    if !value.into().is_nan() {
        put(text, value);
    }
}

/// What to read of a column.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) rows: usize,
    /// The most to ask the library for in one call.
    pub(super) rows_at_once: usize,
    /// Reading stops once the text is longer than this.
    pub(super) room: usize,
}

/// One column of a batch of rows.
#[derive(Default)]
pub(super) struct Cells {
    text: Vec<u8>,
    /// Where each starts, and the last ends.
    edges: Vec<usize>,
}

impl Cells {
    #[inline]
    pub(super) fn get(&self, row: usize) -> &[u8] {
        self.edges.get(row..row + 2).map_or(&[], |edges| &self.text[edges[0]..edges[1]])
    }

    /// The length of their text.
    pub(super) fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Takes the next rows, and returns how many there were.
    pub(super) fn read(
        &mut self,
        from: &mut ColumnReader,
        how: Spelling,
        request: Request,
    ) -> Result<usize, ParquetError> {
        let is_unsigned = matches!(how, Spelling::Number { is_signed: false, .. });
        match from {
            ColumnReader::BoolColumnReader(from) => self.spell(from, request, |&truth, text| put(text, truth)),
            ColumnReader::Int32ColumnReader(from) => self.spell(from, request, |&value, text| {
                how.integer(if is_unsigned { (value as u32).into() } else { value.into() }, text);
            }),
            ColumnReader::Int64ColumnReader(from) => self.spell(from, request, |&value, text| {
                how.integer(if is_unsigned { (value as u64).into() } else { value.into() }, text);
            }),
            ColumnReader::Int96ColumnReader(from) => {
                self.spell(from, request, |value, text| how.integer(i128::from(value.to_micros()) * 1_000, text))
            }
            ColumnReader::FloatColumnReader(from) => self.spell(from, request, |&value, text| float(value, text)),
            ColumnReader::DoubleColumnReader(from) => self.spell(from, request, |&value, text| float(value, text)),
            ColumnReader::ByteArrayColumnReader(from) => {
                self.spell(from, request, |one, text| how.bytes(one.data(), text))
            }
            ColumnReader::FixedLenByteArrayColumnReader(from) => {
                self.spell(from, request, |one, text| how.bytes(one.data(), text))
            }
        }
    }

    fn spell<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        Request { rows, rows_at_once, room }: Request,
        spell: impl Fn(&T::T, &mut Vec<u8>),
    ) -> Result<usize, ParquetError> {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        // One batch of long text does not keep its memory for good.
        self.text.shrink_to(2 * self.text.len());
        self.text.clear();
        self.edges.clear();
        self.edges.push(0);
        for first in (0..rows).step_by(rows_at_once) {
            levels.clear();
            values.clear();
            let (read, ..) =
                reader.read_records(rows_at_once.min(rows - first), Some(&mut levels), None, &mut values)?;
            let mut values = values.iter();
            for row in 0..read {
                // A column that allows no NULL has no levels.
                if levels.get(row) != Some(&0) {
                    spell(
                        values.next().ok_or_else(|| ParquetError::General("a value is missing".into()))?,
                        &mut self.text,
                    );
                }
                if self.text.len() > room {
                    return Ok(first + row);
                }
                self.edges.push(self.text.len());
            }
        }
        Ok(self.edges.len() - 1)
    }
}
