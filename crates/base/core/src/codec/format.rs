//! Kinds with their versions, and the traits that tie a type to its encoding.

use alloc::vec::Vec;
use core::ops::RangeInclusive;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{DecodeError, Kind, Reader, Writer, require};
use crate::Secret;
use crate::taint::public;

const CHECKSUM_BYTES: usize = 8;

/// The two bytes that open an encoded value, and the earlier versions that are still read.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    kind: Kind,
    /// The version that is written. It rises when the layout changes.
    version: u8,
    oldest: u8,
    has_checksum: bool,
    is_secret: bool,
}

impl Format {
    /// Version 1 of `kind`.
    pub const fn new(kind: Kind) -> Format {
        Format { kind, version: 1, oldest: 1, has_checksum: false, is_secret: false }
    }

    /// Reads all of `versions`, and writes the last. For a value that a release has stored, they start at 1.
    pub const fn versions(self, versions: RangeInclusive<u8>) -> Format {
        assert!(*versions.start() <= *versions.end());
        Format { version: *versions.end(), oldest: *versions.start(), ..self }
    }

    /// Ends the value with 8 bytes of its hash. This is for a file whose damage nothing else would show.
    pub const fn checksummed(self) -> Format {
        Format { has_checksum: true, ..self }
    }

    /// Says that the value holds a secret, so that [`Encode::encode`], whose bytes are not wiped, does not compile for it.
    pub const fn secret(self) -> Format {
        Format { is_secret: true, ..self }
    }

    /// The kind and the version that are written.
    pub const fn header(self) -> [u8; 2] {
        [self.kind as u8, self.version]
    }

    fn write(self, version: u8, write_fields: impl Fn(&mut Writer)) -> Vec<u8> {
        let checksum_len = if self.has_checksum { CHECKSUM_BYTES } else { 0 };
        let mut bytes = Writer::collect(|writer| {
            writer.array(&[self.kind as u8, version]);
            write_fields(writer);
            writer.array(&[0; CHECKSUM_BYTES][..checksum_len]);
        });
        if let Some((body, checksum)) = bytes.split_last_chunk_mut::<CHECKSUM_BYTES>().filter(|_| self.has_checksum) {
            checksum.copy_from_slice(&Sha256::digest(body)[..CHECKSUM_BYTES]);
        }
        bytes
    }

    fn read<'a, T, E: From<DecodeError>>(
        self,
        mut bytes: &'a [u8],
        read_fields: impl FnOnce(&mut Reader<'a>, u8) -> Result<T, E>,
    ) -> Result<T, E> {
        let name = self.kind.name();
        let mut checksum: &[u8] = &[];
        if self.has_checksum {
            let body_len = bytes.len().checked_sub(CHECKSUM_BYTES).ok_or(DecodeError::WrongKind(name))?;
            (bytes, checksum) = bytes.split_at(body_len);
        }
        let mut reader = Reader(bytes);
        let found = match reader.get::<[u8; 2]>()? {
            [kind, _] if kind != self.kind as u8 => Err(DecodeError::WrongKind(name)),
            [_, found] if found == 0 || found > self.version => {
                Err(DecodeError::Version { name, found, known: self.version })
            }
            [_, found] if found < self.oldest => Err(DecodeError::Outdated { name, found }),
            [_, found] => Ok(found),
        }?;
        if self.has_checksum {
            require(public(Sha256::digest(bytes)[..CHECKSUM_BYTES].ct_eq(checksum).into()), "checksum")?;
        }
        let value = read_fields(&mut reader, found)?;
        match reader.0.len() {
            0 => Ok(value),
            extra => Err(DecodeError::Trailing(extra).into()),
        }
    }
}

/// A type whose values are sent or stored.
pub trait Formatted {
    /// The type's kind and versions.
    const FORMAT: Format;
}

/// Writes a value.
pub trait Encode: Formatted {
    /// Appends the fields that follow the kind and the version. It is called twice, as in [`Writer::collect`].
    fn write_fields(&self, writer: &mut Writer);

    /// The version that [`Encode::write_fields`] writes. A value whose bytes are hashed, signed or very many chooses the
    /// oldest version that can hold it.
    fn version(&self) -> u8 {
        Self::FORMAT.version
    }

    /// The value's bytes.
    fn encode(&self) -> Vec<u8> {
        const { assert!(!Self::FORMAT.is_secret, "this value holds a secret, so use encode_secret") };
        Self::FORMAT.write(self.version(), |writer| self.write_fields(writer))
    }

    /// The bytes of a value that holds a secret. They are wiped when they are dropped.
    fn encode_secret(&self) -> Secret<Vec<u8>> {
        Secret::new(Self::FORMAT.write(self.version(), |writer| self.write_fields(writer)))
    }
}

/// Reads a value in any version that its format lists.
pub trait Decode<'a>: Formatted + Sized {
    /// Reads the fields as `version` laid them out. It is one of the format's versions.
    fn read_fields(reader: &mut Reader<'a>, version: u8) -> Result<Self, DecodeError>;

    /// Reads the whole of `bytes`.
    fn decode(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        Self::FORMAT.read(bytes, Self::read_fields)
    }
}

/// Reads a value whose layout or validity depends on something that the reader has, such as its tree or its key.
pub trait DecodeWith<Context>: Formatted + Sized {
    /// Why the bytes are not such a value, or not one for this context.
    type Error: From<DecodeError>;

    /// Reads the fields as `version` laid them out. It is one of the format's versions.
    fn read_fields(context: Context, reader: &mut Reader<'_>, version: u8) -> Result<Self, Self::Error>;

    /// Reads the whole of `bytes`.
    fn decode_with(context: Context, bytes: &[u8]) -> Result<Self, Self::Error> {
        Self::FORMAT.read(bytes, |reader, version| Self::read_fields(context, reader, version))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Version 2 had only `first`.
    #[derive(Debug, PartialEq)]
    struct Pair {
        first: u8,
        second: Option<u8>,
    }

    crate::formatted!(Pair = Work.versions(2..=3));

    impl Encode for Pair {
        fn write_fields(&self, writer: &mut Writer) {
            writer.put(&(self.first, self.second));
        }
    }

    impl Decode<'_> for Pair {
        fn read_fields(reader: &mut Reader<'_>, version: u8) -> Result<Pair, DecodeError> {
            Ok(Pair { first: reader.get()?, second: if version >= 3 { reader.get()? } else { None } })
        }
    }

    #[test]
    fn writes_the_newest_version_and_reads_each_listed_one() {
        let pair = Pair { first: 7, second: Some(9) };
        assert_eq!(pair.encode(), b"W\x03\x07\x01\x09");
        assert_eq!(Pair::decode(&pair.encode()), Ok(pair));
        assert_eq!(Pair::decode(b"W\x02\x07"), Ok(Pair { first: 7, second: None }));
        assert_eq!(Pair::decode(b"W\x02\x07\x01\x09"), Err(DecodeError::Trailing(2)));
    }

    #[test]
    fn names_a_version_that_is_too_new_or_too_old() {
        let name = Kind::Work.name();
        assert_eq!(Pair::decode(b"W\x04\x07"), Err(DecodeError::Version { name, found: 4, known: 3 }));
        assert_eq!(Pair::decode(b"W\x01\x07"), Err(DecodeError::Outdated { name, found: 1 }));
    }

    #[test]
    fn each_kind_has_a_name_of_its_own() {
        let mut names: Vec<&str> = (0..=u8::MAX).filter_map(Kind::from_byte).map(Kind::name).collect();
        names.sort_unstable();
        assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
    }
}
