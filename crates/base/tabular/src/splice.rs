//! Copying a CSV file byte for byte, but for some cells.

use std::io::{self, Read, Write};

use encoding_rs::{UTF_16BE, UTF_16LE};
use veilsum_common::Error;

use crate::source::Raw;

const BLOCK: u64 = 1 << 16;
const QUOTE: Option<u8> = Some(b'"');

/// Which side failed.
pub(crate) enum Fault {
    Input(Error),
    Read(io::Error),
    Write(io::Error),
}

/// Where in a cell the copy is. These are the states of a CSV parser.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Start,
    Bare,
    Quotes,
    /// Just after a quote inside quotes, which ends them unless another follows.
    Closing,
}

pub(crate) struct Splicer<'a> {
    input: Box<dyn Read>,
    out: &'a mut dyn Write,
    /// The bytes of a code unit, and which of them is the low one.
    width: usize,
    low: usize,
    block: Vec<u8>,
    position: usize,
    /// The block's bytes from here to `position` are still to be written. While a cell is dropped, none are.
    kept: Option<usize>,
    line: u64,
    is_after_return: bool,
}

impl<'a> Splicer<'a> {
    pub(crate) fn new(raw: Raw, out: &'a mut dyn Write) -> Result<Splicer<'a>, Fault> {
        out.write_all(&raw.mark).map_err(Fault::Write)?;
        let (width, low) =
            (1 + usize::from([UTF_16LE, UTF_16BE].contains(&raw.encoding)), usize::from(raw.encoding == UTF_16BE));
        let (input, block) = (raw.bytes, Vec::new());
        Ok(Splicer { input, out, width, low, block, position: 0, kept: Some(0), line: 1, is_after_return: false })
    }

    /// Copies up to a cell of the row that starts on `line`, and puts ASCII `text` in its place, in quotes if it was.
    pub(crate) fn replace(&mut self, line: u64, column: usize, delimiter: u8, text: &str) -> Result<(), Fault> {
        while let Some(unit) = self.peek()?.filter(|&unit| self.line < line || self.is_after_return && unit == b'\n') {
            self.pass(unit);
        }
        for _ in 0..column {
            self.pass_cell(delimiter)?;
            if let Some(delimiter) = self.peek()? {
                self.pass(delimiter);
            }
        }
        let quote = self.peek()?.filter(|&unit| Some(unit) == QUOTE);
        self.flush()?;
        self.kept = None;
        self.pass_cell(delimiter)?;
        self.kept = Some(self.position);
        let mut cell = vec![0; self.width * (text.len() + 2 * usize::from(quote.is_some()))];
        let bytes = quote.into_iter().chain(text.bytes()).chain(quote);
        for (low, byte) in cell.iter_mut().skip(self.low).step_by(self.width).zip(bytes) {
            *low = byte;
        }
        self.out.write_all(&cell).map_err(Fault::Write)
    }

    /// Copies the rest.
    pub(crate) fn finish(mut self) -> Result<(), Fault> {
        loop {
            self.position = self.block.len();
            if self.peek()?.is_none() && self.block.is_empty() {
                return Ok(());
            }
        }
    }

    /// Stops before the delimiter or the line end.
    fn pass_cell(&mut self, delimiter: u8) -> Result<(), Fault> {
        let mut within = Within::Start;
        while let Some(unit) = self.peek()? {
            within = match (within, Some(unit) == QUOTE) {
                (Within::Quotes, true) => Within::Closing,
                (Within::Quotes, false) | (Within::Start | Within::Closing, true) => Within::Quotes,
                _ if [delimiter, b'\r', b'\n'].contains(&unit) => break,
                _ => Within::Bare,
            };
            self.pass(unit);
        }
        Ok(())
    }

    /// The next code unit, or 0xff for any that is beyond one byte.
    #[inline]
    fn peek(&mut self) -> Result<Option<u8>, Fault> {
        if self.position == self.block.len() {
            self.read_block()?;
        }
        Ok(match self.block.get(self.position..self.position + self.width) {
            Some(&[byte]) => Some(byte),
            unit => unit.map(|unit| if unit[1 - self.low] == 0 { unit[self.low] } else { 0xff }),
        })
    }

    #[inline]
    fn pass(&mut self, unit: u8) {
        self.position += self.width;
        self.line += u64::from(unit == b'\r' || unit == b'\n' && !self.is_after_return);
        self.is_after_return = unit == b'\r';
    }

    #[cold]
    fn read_block(&mut self) -> Result<(), Fault> {
        self.flush()?;
        self.block.clear();
        (self.position, self.kept) = (0, self.kept.map(|_| 0));
        self.input.by_ref().take(BLOCK).read_to_end(&mut self.block).map(drop).map_err(Fault::Read)
    }

    fn flush(&mut self) -> Result<(), Fault> {
        self.kept.map_or(Ok(()), |kept| self.out.write_all(&self.block[kept..self.position])).map_err(Fault::Write)
    }
}
