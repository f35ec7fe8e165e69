//! A file's bytes, as text with one kind of line end.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use veilsum_common::Error;
use veilsum_common::text::printable;

const BLOCK: usize = 1 << 16;

/// The largest file that is read whole. A circuit of the most gates takes half of this.
const MAX_TEXT_BYTES: u64 = 64 << 20;

/// About 200 million rows of CSV.
const MAX_PIPE_BYTES: u64 = 8 << 30;

/// The mark, and the first byte of a page's header or of the footer.
const PARQUET: &[u8] = b"PAR1\x15";

/// Files that are not text, by their first bytes.
const OTHER_FORMATS: [(&[u8], &str); 6] = [
    (b"PK\x03\x04", "a workbook or a zip archive"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (b"\x1f\x8b", "compressed with gzip"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (PARQUET, "a Parquet file"),
    (b"\xff\xfe\x00\x00", "in UTF-32"),
];

/// A file to read, from the start as often as needed.
#[derive(Clone)]
pub struct Source {
    name: String,
    len: u64,
    content: Content,
}

#[derive(Clone)]
enum Content {
    File(PathBuf),
    Memory(Bytes),
}

impl std::fmt::Debug for Source {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Source").field(&self.name).finish()
    }
}

impl Source {
    /// The file at `path`, or standard input for `-`.
    ///
    /// A pipe cannot be read twice, and a temporary file would put readings on disk in the clear,
    /// so pipes are read into memory here.
    pub fn open(path: &Path) -> Result<Source, Error> {
        let source = Source::open_up_to(path, MAX_PIPE_BYTES)?;
        if matches!(source.content, Content::Memory(_)) && source.len > MAX_PIPE_BYTES {
            let cause =
                format!("a pipe is held in memory, and this one is past the limit of {} GiB", MAX_PIPE_BYTES >> 30);
            return Err(Error::new(cause, "give the path of a file").at(&source.name));
        }
        Ok(source)
    }

    /// Like [`Source::open`], for a file that is read whole. A pipe is read no further than that allows.
    pub fn open_text(path: &Path) -> Result<Source, Error> {
        let source = Source::open_up_to(path, MAX_TEXT_BYTES)?;
        source.check_text_size().map(|()| source)
    }

    /// Reads at most one byte more of a pipe than `limit`.
    fn open_up_to(path: &Path, limit: u64) -> Result<Source, Error> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".to_owned() } else { printable(&path.to_string_lossy()) };
        let open = || {
            let mut bytes = Vec::new();
            if is_stdin {
                io::stdin().take(limit + 1).read_to_end(&mut bytes)?;
            } else {
                let file = File::open(path)?;
                let metadata = file.metadata()?;
                if metadata.is_file() {
                    return Ok(Source { name: name.clone(), len: metadata.len(), content: Content::File(path.into()) });
                }
                file.take(limit + 1).read_to_end(&mut bytes)?;
            }
            bytes.shrink_to_fit();
            Ok(Source::from_bytes(&name, bytes))
        };
        open().map_err(|error| unreadable(&name, &error))
    }

    /// Bytes in memory, called `name` in messages.
    pub fn from_bytes(name: &str, bytes: impl AsRef<[u8]> + Send + 'static) -> Source {
        let bytes = Bytes::from_owner(bytes);
        Source { name: printable(name), len: bytes.len() as u64, content: Content::Memory(bytes) }
    }

    /// The source's name in messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The source's size in bytes.
    pub fn size(&self) -> u64 {
        self.len
    }

    /// The whole of a small file, such as a task, in whichever encoding it was saved. One over 64 MiB is refused.
    pub fn read_text(&self) -> Result<String, Error> {
        self.check_text_size()?;
        let (mut text, mut bytes) = (self.text()?, Vec::new());
        while text.advance()? {
            bytes.extend_from_slice(text.block());
        }
        Ok(String::from_utf8(bytes).unwrap_or_else(|error| windows_1252(error.as_bytes())))
    }

    fn check_text_size(&self) -> Result<(), Error> {
        if self.len <= MAX_TEXT_BYTES {
            return Ok(());
        }
        let cause = format!("the file is past the limit of {} MiB for one that is not a table", MAX_TEXT_BYTES >> 20);
        Err(Error::new(cause, "check the path, and the order of the arguments").at(&self.name))
    }

    pub(crate) fn text(&self) -> Result<Text, Error> {
        let Raw { mut bytes, encoding, .. } = self.raw()?;
        if encoding != UTF_8 {
            bytes = Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(bytes));
        }
        let bytes_per_unit = if encoding == UTF_8 { 1 } else { 2 };
        Ok(Text { name: self.name.clone(), bytes, block: Vec::new(), last: b'\n', bytes_per_unit, consumed: 0 })
    }

    pub(crate) fn is_parquet(&self) -> Result<bool, Error> {
        Ok(self.start()?.0.starts_with(PARQUET))
    }

    pub(crate) fn parquet(&self) -> Result<Box<dyn FileReader>, ParquetError> {
        Ok(match &self.content {
            Content::File(path) => Box::new(SerializedFileReader::new(File::open(path)?)?),
            Content::Memory(bytes) => Box::new(SerializedFileReader::new(bytes.clone())?),
        })
    }

    pub(crate) fn bytes(&self) -> io::Result<Box<dyn ReadSeek>> {
        Ok(match &self.content {
            Content::File(path) => Box::new(File::open(path)?),
            Content::Memory(bytes) => Box::new(Cursor::new(bytes.clone())),
        })
    }

    /// The source's first bytes, and the rest.
    fn start(&self) -> Result<(Vec<u8>, Box<dyn ReadSeek>), Error> {
        let fail = |error: io::Error| unreadable(&self.name, &error);
        let mut bytes = self.bytes().map_err(fail)?;
        let mut head = Vec::new();
        bytes.by_ref().take(256).read_to_end(&mut head).map_err(fail)?;
        Ok((head, bytes))
    }

    pub(crate) fn raw(&self) -> Result<Raw, Error> {
        let (mut head, bytes) = self.start()?;
        if let Some((_, what)) = OTHER_FORMATS.iter().find(|(magic, _)| head.starts_with(magic)) {
            return Err(
                Error::new(format!("the file is {what}"), "unpack it, or save it as CSV in UTF-8").at(&self.name)
            );
        }
        let (encoding, mark_len) = Encoding::for_bom(&head).unwrap_or((unmarked_encoding(&head), 0));
        Ok(Raw { bytes: Box::new(Cursor::new(head.split_off(mark_len)).chain(bytes)), mark: head, encoding })
    }
}

pub(crate) trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

/// A file's bytes as they are.
pub(crate) struct Raw {
    /// The file's byte order mark, if it has one.
    pub(crate) mark: Vec<u8>,
    /// The rest.
    pub(crate) bytes: Box<dyn Read>,
    /// UTF-8 stands for Windows-1252 too.
    pub(crate) encoding: &'static Encoding,
}

pub(crate) fn windows_1252(bytes: &[u8]) -> String {
    encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned()
}

/// In UTF-16, every other byte of digits, delimiters and Latin letters is zero.
fn unmarked_encoding(head: &[u8]) -> &'static Encoding {
    let mostly_zero =
        |first: usize| 4 * head.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count() > head.len();
    match (mostly_zero(0), mostly_zero(1)) {
        (false, true) => UTF_16LE,
        (true, false) => UTF_16BE,
        _ => UTF_8,
    }
}

pub(crate) fn unreadable(name: &str, error: &io::Error) -> Error {
    let fix = match error.kind() {
        io::ErrorKind::IsADirectory => "name the files in it, as with FOLDER/*",
        io::ErrorKind::OutOfMemory => "give the path of a file, as a pipe is held in memory whole",
        _ => "check the path and its permissions",
    };
    Error::new(format!("cannot read {name}: {error}"), fix)
}

/// Blocks of UTF-8 or Windows-1252 text in which every line, the last one too, ends with `\n`.
pub(crate) struct Text {
    name: String,
    bytes: Box<dyn Read>,
    block: Vec<u8>,
    /// The byte that came before the next block, as it was in the file.
    last: u8,
    bytes_per_unit: u64,
    consumed: u64,
}

impl Text {
    pub(crate) fn block(&self) -> &[u8] {
        &self.block
    }

    /// About how many of the file's bytes have been read.
    pub(crate) fn consumed(&self) -> u64 {
        self.consumed
    }

    /// Moves to the next block, which may be empty. Returns false at the end.
    pub(crate) fn advance(&mut self) -> Result<bool, Error> {
        self.block.clear();
        let read = self.bytes.by_ref().take(BLOCK as u64).read_to_end(&mut self.block);
        self.consumed += self.bytes_per_unit * read.map_err(|error| unreadable(&self.name, &error))? as u64;
        let mut previous = std::mem::replace(&mut self.last, self.block.last().copied().unwrap_or(b'\n'));
        if self.block.is_empty() {
            self.block.extend((!matches!(previous, b'\n' | b'\r')).then_some(b'\n'));
            return Ok(!self.block.is_empty());
        }
        if previous == b'\r' || memchr::memchr(b'\r', &self.block).is_some() {
            self.block.retain_mut(|byte| {
                let is_second_half = (previous, *byte) == (b'\r', b'\n');
                previous = *byte;
                *byte = if *byte == b'\r' { b'\n' } else { *byte };
                !is_second_half
            });
        }
        Ok(true)
    }
}
