//! Text in which every line, the last one too, ends with `\n`.

use std::io::{self, Read};

/// The longest row, so that a quote left open does not swallow all memory.
pub(crate) const MAX_ROW_BYTES: u64 = 1 << 26;

pub(crate) struct Lines {
    text: Box<dyn Read + Send>,
    /// The byte that came last, as it was in the file.
    last: u8,
    pub(crate) consumed: u64,
    /// It seems to end once it has consumed this much.
    pub(crate) limit: u64,
    pub(crate) has_ended: bool,
}

impl Lines {
    pub(crate) fn new(text: Box<dyn Read + Send>) -> Lines {
        Lines { text, last: b'\n', consumed: 0, limit: u64::MAX, has_ended: false }
    }
}

impl Read for Lines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_cut = self.consumed >= self.limit;
        let read = if is_cut { 0 } else { self.text.read(buffer)? };
        self.consumed += read as u64;
        let mut previous = std::mem::replace(&mut self.last, buffer[..read].last().copied().unwrap_or(b'\n'));
        if read == 0 {
            self.has_ended = is_cut || matches!(previous, b'\n' | b'\r');
            return if self.has_ended { Ok(0) } else { (&b"\n"[..]).read(buffer) };
        }
        if previous != b'\r' && memchr::memchr(b'\r', &buffer[..read]).is_none() {
            return Ok(read);
        }
        let mut kept = 0;
        for position in 0..read {
            let byte = buffer[position];
            buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
            kept += usize::from((previous, byte) != (b'\r', b'\n'));
            previous = byte;
        }
        if kept == 0 { self.read(buffer) } else { Ok(kept) }
    }
}
