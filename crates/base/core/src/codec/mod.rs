//! The one binary encoding of keys and messages.
//!
//! Integers are little-endian and of fixed width; a list is a `u32` count and then its items.
//! Decoding is strict: trailing bytes are refused, nothing is allocated beyond the bytes that remain, and a value in its
//! newest version encodes to the same bytes again.
//!
//! A value that is sent or stored has a [`Format`], and is [`Encode`] and [`Decode`]. It is made of [`Field`]s. Most
//! values are declared once, with [`message!`](crate::message), which lists their fields in order.

mod field;
mod format;
mod kind;
mod macros;

use alloc::vec::Vec;

pub use field::{Field, Paired};
pub use format::{Decode, DecodeWith, Encode, Format, Formatted};
pub use kind::Kind;

/// Why bytes could not be decoded. It is always the sender's fault, or the channel's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The bytes end too early.
    #[error("the data is cut short; send it again in full")]
    Truncated,
    /// Bytes remain after the end.
    #[error("{0} bytes follow the end of the data; check that both sides use the same task")]
    Trailing(usize),
    /// The data is of another kind than the one expected.
    #[error("the data is not {0}")]
    WrongKind(&'static str),
    /// The data has a format version that this build does not know.
    #[error("this is {name} in format version {found}, but this build reads version {known}; upgrade veilsum")]
    Version {
        /// What the data is.
        name: &'static str,
        /// The version in the data.
        found: u8,
        /// The version that this build reads.
        known: u8,
    },
    /// The data is a message in a version that this build no longer reads.
    #[error("this is {name} in format version {found}, from an older veilsum; upgrade the party that sent it")]
    Outdated {
        /// What the data is.
        name: &'static str,
        /// The version in the data.
        found: u8,
    },
    /// A field holds a value that no sender of this format writes.
    #[error("the data is damaged: invalid {0}")]
    Invalid(&'static str),
}

impl Kind {
    /// The kind of an encoded value, if it has a known one.
    pub fn of(bytes: &[u8]) -> Option<Kind> {
        Kind::from_byte(*bytes.first()?)
    }
}

/// Refuses a value unless `holds`, naming the `field` that is invalid.
pub fn require(holds: bool, field: &'static str) -> Result<(), DecodeError> {
    if holds { Ok(()) } else { Err(DecodeError::Invalid(field)) }
}

/// Builds an encoded value, or only measures it.
pub struct Writer {
    bytes: Vec<u8>,
    /// While it only measures, the length so far.
    measured: Option<usize>,
}

/// Reads an encoded value from the front.
pub struct Reader<'a>(&'a [u8]);

crate::opaque_debug!(Writer, Reader<'_>);

impl Writer {
    /// The bytes that `write` appends. It runs twice, first to measure them: a buffer that grew would leave a copy of
    /// any secret behind.
    pub fn collect(write: impl Fn(&mut Writer)) -> Vec<u8> {
        let mut writer = Writer { bytes: Vec::with_capacity(Writer::measure(&write)), measured: None };
        write(&mut writer);
        writer.bytes
    }

    /// How many bytes `write` appends.
    pub fn measure(write: impl FnOnce(&mut Writer)) -> usize {
        let mut writer = Writer { bytes: Vec::new(), measured: Some(0) };
        write(&mut writer);
        writer.measured.unwrap_or(0)
    }

    /// Appends a field.
    #[inline]
    pub fn put<'a, T: Field<'a>>(&mut self, field: &T) {
        field.write(self);
    }

    /// Appends fields whose number the reader knows.
    #[inline]
    pub fn put_all<'a, T: Field<'a>>(&mut self, fields: &[T]) {
        T::write_all(fields, self);
    }

    /// Appends bytes whose length the reader knows.
    #[inline]
    pub fn array(&mut self, bytes: &[u8]) {
        match &mut self.measured {
            Some(len) => *len += bytes.len(),
            None => self.bytes.extend_from_slice(bytes),
        }
    }

    /// Appends bytes after their length.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.array(bytes);
    }

    /// Appends a count, and then what `write` makes of each item.
    pub fn list<I: IntoIterator<IntoIter: ExactSizeIterator>>(
        &mut self,
        items: I,
        mut write: impl FnMut(&mut Self, I::Item),
    ) {
        let items = items.into_iter();
        self.count(items.len());
        for item in items {
            write(self, item);
        }
    }

    /// Appends a flag, and then what `write` makes of the item if there is one.
    pub fn option<T>(&mut self, item: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.put(&item.is_some());
        if let Some(item) = item {
            write(self, item);
        }
    }

    /// Appends a value that keeps its own kind and version, after its length. Its format must have no checksum.
    pub fn nested<T: Encode>(&mut self, value: &T) {
        let write = |writer: &mut Writer| {
            writer.array(&[T::FORMAT.header()[0], value.version()]);
            value.write_fields(writer);
        };
        self.count(Writer::measure(write));
        write(self);
    }

    /// Appends the length of a list.
    pub fn count(&mut self, count: usize) {
        self.put(&u32::try_from(count).expect("limits keep every list below 2^32 items"));
    }
}

impl<'a> Reader<'a> {
    /// Reads a field.
    #[inline]
    pub fn get<T: Field<'a>>(&mut self) -> Result<T, DecodeError> {
        T::read(self)
    }

    /// Reads `count` fields.
    #[inline]
    pub fn get_all<T: Field<'a>>(&mut self, count: usize) -> Result<Vec<T>, DecodeError> {
        T::read_all(self, count)
    }

    /// Reads the next `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        self.0.split_off(..len).ok_or(DecodeError::Truncated)
    }

    /// Reads what [`Writer::bytes`] wrote.
    pub fn bytes(&mut self) -> Result<&'a [u8], DecodeError> {
        self.count().and_then(|len| self.take(len))
    }

    /// Reads what [`Writer::option`] wrote.
    pub fn option<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Option<T>, DecodeError> {
        self.get::<bool>()?.then(|| read(self)).transpose()
    }

    /// Reads what [`Writer::list`] wrote.
    pub fn list<T>(&mut self, read: impl FnMut(&mut Self) -> Result<T, DecodeError>) -> Result<Vec<T>, DecodeError> {
        self.count().and_then(|count| self.repeat(count, read))
    }

    /// Reads `count` items, each of at least a byte.
    pub fn repeat<T>(
        &mut self,
        count: usize,
        mut read: impl FnMut(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Vec<T>, DecodeError> {
        // Four times the bytes is room for any list of secrets, which must not grow, and bounds what a false count can take.
        let mut items = Vec::with_capacity(count.min(4 * self.0.len() / size_of::<T>().max(1)));
        for _ in 0..count {
            items.push(read(self)?);
        }
        Ok(items)
    }

    fn count(&mut self) -> Result<usize, DecodeError> {
        Some(self.get::<u32>()? as usize).filter(|&count| count <= self.0.len()).ok_or(DecodeError::Truncated)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq)]
    struct Sample {
        numbers: Vec<i64>,
        name: alloc::string::String,
    }

    crate::message!(Sample = StoredEnding { numbers, name });

    fn read(bytes: &[u8]) -> Result<Sample, DecodeError> {
        Sample::decode(bytes)
    }

    fn sample() -> Vec<u8> {
        Sample { numbers: [-1, 2].into(), name: "abc".into() }.encode()
    }

    #[test]
    fn round_trips_in_a_buffer_that_never_grew() {
        let bytes = sample();
        assert_eq!(bytes, [&b"x\x01\x02\0\0\0"[..], &[255; 8], b"\x02\0\0\0\0\0\0\0\x03\0\0\0abc"].concat());
        assert_eq!((read(&bytes).unwrap().encode(), bytes.capacity()), (bytes.clone(), bytes.len()));
    }

    #[test]
    fn every_prefix_is_truncated() {
        let bytes = sample();
        for len in 0..bytes.len() {
            assert_eq!(read(&bytes[..len]), Err(DecodeError::Truncated));
        }
    }

    #[test]
    fn refuses_extra_bytes_other_kinds_and_newer_versions() {
        let bytes = sample();
        assert_eq!(read(&[&bytes[..], &[0]].concat()), Err(DecodeError::Trailing(1)));
        assert_eq!(read(&[b"y", &bytes[1..]].concat()), Err(DecodeError::WrongKind("a stored ending")));
        assert_eq!(
            read(&[b"x\x02", &bytes[2..]].concat()),
            Err(DecodeError::Version { name: "a stored ending", found: 2, known: 1 })
        );
    }

    #[test]
    fn a_huge_count_is_refused_before_allocating() {
        assert_eq!(read(b"x\x01\xff\xff\xff\xff"), Err(DecodeError::Truncated));
    }
}
