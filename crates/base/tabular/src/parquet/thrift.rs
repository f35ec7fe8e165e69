//! A walk over Thrift's compact encoding that allocates nothing for what it reads.

use std::io::{self, Read};

const MAX_DEPTH: usize = 32;

/// What a walk reports.
#[derive(Clone, Copy)]
pub(super) enum Item {
    Integer(i64),
    StructEnd,
}

/// Reads one struct. `visit` gets each item with the numbers of the fields that lead to it.
pub(super) fn walk(input: impl Read, visit: impl FnMut(&[i16], Item)) -> io::Result<()> {
    Walk { input, visit, path: Vec::new() }.fields(0)
}

struct Walk<R, V> {
    input: R,
    visit: V,
    path: Vec<i16>,
}

impl<R: Read, V: FnMut(&[i16], Item)> Walk<R, V> {
    fn fields(&mut self, depth: usize) -> io::Result<()> {
        let mut field = 0i16;
        loop {
            let header = self.byte()?;
            let (step, kind) = (header >> 4, header & 0xf);
            if kind == 0 {
                (self.visit)(&self.path, Item::StructEnd);
                return Ok(());
            }
            field = if step == 0 { self.integer()? as i16 } else { field.wrapping_add(step.into()) };
            // A Boolean field's value is its kind.
            if kind > 2 {
                self.path.push(field);
                self.value(kind, depth + 1)?;
                self.path.pop();
            }
        }
    }

    fn value(&mut self, kind: u8, depth: usize) -> io::Result<()> {
        match kind {
            _ if depth > MAX_DEPTH => Err(damaged()),
            // A Boolean or a byte.
            1..=3 => self.skip(1),
            4..=6 => {
                let integer = self.integer()?;
                (self.visit)(&self.path, Item::Integer(integer));
                Ok(())
            }
            // A double.
            7 => self.skip(8),
            // Text.
            8 => self.varint().and_then(|len| self.skip(len)),
            // A list or a set.
            9 | 10 => {
                let header = self.byte()?;
                let len = if header >> 4 == 0xf { self.varint()? } else { (header >> 4).into() };
                (0..len).try_for_each(|_| self.value(header & 0xf, depth + 1))
            }
            12 => self.fields(depth),
            // Parquet has no maps.
            _ => Err(damaged()),
        }
    }

    fn byte(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.input.read_exact(&mut byte).map(|()| byte[0])
    }

    fn varint(&mut self) -> io::Result<u64> {
        let mut word = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            word |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(word);
            }
        }
        Err(damaged())
    }

    fn integer(&mut self) -> io::Result<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn skip(&mut self, len: u64) -> io::Result<()> {
        let skipped = io::copy(&mut self.input.by_ref().take(len), &mut io::sink())?;
        if skipped == len { Ok(()) } else { Err(damaged()) }
    }
}

pub(super) fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is damaged")
}
