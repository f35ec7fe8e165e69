//! The parts that encoded values are made of.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::{Range, RangeInclusive};

use zeroize::Zeroize;

use super::{DecodeError, Reader, Writer};
use crate::Secret;

/// A part of an encoded value. It has no kind or version of its own, and may borrow from the bytes that it is read from.
pub trait Field<'a>: Sized {
    /// Appends the field.
    fn write(&self, writer: &mut Writer);

    /// Reads what [`Field::write`] wrote.
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError>;

    /// Appends several. Integers do it in bulk.
    fn write_all(fields: &[Self], writer: &mut Writer) {
        for field in fields {
            field.write(writer);
        }
    }

    /// Reads what [`Field::write_all`] wrote.
    fn read_all(reader: &mut Reader<'a>, count: usize) -> Result<Vec<Self>, DecodeError> {
        reader.repeat(count, Self::read)
    }
}

macro_rules! integers {
    ($($int:ident),*) => {$(
        impl Field<'_> for $int {
            #[inline]
            fn write(&self, writer: &mut Writer) {
                writer.array(&self.to_le_bytes());
            }

            #[inline]
            fn read(reader: &mut Reader<'_>) -> Result<$int, DecodeError> {
                reader.get().map($int::from_le_bytes)
            }

            fn write_all(fields: &[$int], writer: &mut Writer) {
                match &mut writer.measured {
                    Some(len) => *len += size_of_val(fields),
                    None => writer.bytes.extend(fields.iter().flat_map(|field| field.to_le_bytes())),
                }
            }

            fn read_all(reader: &mut Reader<'_>, count: usize) -> Result<Vec<$int>, DecodeError> {
                let (chunks, _) = reader.take(count.saturating_mul(size_of::<$int>()))?.as_chunks();
                Ok(chunks.iter().map(|&chunk| $int::from_le_bytes(chunk)).collect())
            }
        }
    )*};
}
integers!(u8, u16, u32, u64, i64, u128, i128);

impl<const N: usize> Field<'_> for [u8; N] {
    #[inline]
    fn write(&self, writer: &mut Writer) {
        writer.array(self);
    }

    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.take(N)?.try_into().map_err(|_| DecodeError::Truncated)
    }
}

/// 0 or 1.
impl Field<'_> for bool {
    fn write(&self, writer: &mut Writer) {
        writer.put(&u8::from(*self));
    }

    fn read(reader: &mut Reader<'_>) -> Result<bool, DecodeError> {
        match reader.get::<u8>()? {
            flag @ (0 | 1) => Ok(flag == 1),
            _ => Err(DecodeError::Invalid("flag")),
        }
    }
}

/// A position or a size, in 32 bits.
impl Field<'_> for usize {
    fn write(&self, writer: &mut Writer) {
        writer.count(*self);
    }

    fn read(reader: &mut Reader<'_>) -> Result<usize, DecodeError> {
        reader.get().map(|number: u32| number as usize)
    }
}

impl<'a> Field<'a> for &'a [u8] {
    fn write(&self, writer: &mut Writer) {
        writer.bytes(self);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        reader.bytes()
    }
}

/// Items of `N` bytes, after the length of them all.
impl<'a, const N: usize> Field<'a> for &'a [[u8; N]] {
    fn write(&self, writer: &mut Writer) {
        writer.bytes(self.as_flattened());
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let (items, rest) = reader.bytes()?.as_chunks();
        super::require(rest.is_empty(), "length").map(|()| items)
    }
}

impl<'a> Field<'a> for &'a str {
    fn write(&self, writer: &mut Writer) {
        writer.bytes(self.as_bytes());
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        str::from_utf8(reader.bytes()?).map_err(|_| DecodeError::Invalid("text"))
    }
}

impl Field<'_> for String {
    fn write(&self, writer: &mut Writer) {
        writer.bytes(self.as_bytes());
    }

    fn read(reader: &mut Reader<'_>) -> Result<String, DecodeError> {
        reader.get::<&str>().map(String::from)
    }
}

impl<'a, T: Field<'a>> Field<'a> for Vec<T> {
    fn write(&self, writer: &mut Writer) {
        writer.count(self.len());
        writer.put_all(self);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        reader.count().and_then(|count| reader.get_all(count))
    }
}

/// Its entries in rising order of their keys.
impl<'a, K: Field<'a> + Ord, V: Field<'a>> Field<'a> for BTreeMap<K, V> {
    fn write(&self, writer: &mut Writer) {
        writer.list(self, |writer, (key, value)| {
            writer.put(key);
            writer.put(value);
        });
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let entries: Vec<(K, V)> = reader.get()?;
        super::require(entries.is_sorted_by(|one, next| one.0 < next.0), "order of entries")?;
        Ok(entries.into_iter().collect())
    }
}

impl<'a, T: Field<'a>> Field<'a> for Option<T> {
    fn write(&self, writer: &mut Writer) {
        writer.option(self.as_ref(), Writer::put);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        reader.option(T::read)
    }
}

impl<'a, T: Field<'a>> Field<'a> for Range<T> {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.start);
        writer.put(&self.end);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(reader.get()?..reader.get()?)
    }
}

impl<'a, T: Field<'a>> Field<'a> for RangeInclusive<T> {
    fn write(&self, writer: &mut Writer) {
        writer.put(self.start());
        writer.put(self.end());
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(reader.get()?..=reader.get()?)
    }
}

impl<'a, A: Field<'a>, B: Field<'a>> Field<'a> for (A, B) {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.0);
        writer.put(&self.1);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok((reader.get()?, reader.get()?))
    }
}

/// A pair has one value for each server, the leader's first. The bound keeps this apart from two bytes.
impl<'a, T: Field<'a> + Paired> Field<'a> for [T; 2] {
    fn write(&self, writer: &mut Writer) {
        writer.put_all(self);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok([reader.get()?, reader.get()?])
    }
}

#[doc(hidden)]
pub trait Paired {}
impl Paired for u32 {}
impl Paired for u128 {}
impl<T> Paired for Vec<T> {}
impl<T: Zeroize> Paired for Secret<T> {}
impl<A, B> Paired for (A, B) {}

impl<'a, T: Field<'a> + Zeroize> Field<'a> for Secret<T> {
    fn write(&self, writer: &mut Writer) {
        writer.put(self.expose());
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        reader.get().map(Secret::new)
    }
}
