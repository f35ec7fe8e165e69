//! A file's bytes, unpacked, and as text.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use veilsum_common::Error;
use veilsum_common::text::{printable, quote, tidy};

use crate::ObjectRules;
use crate::limits::Bounded;

/// The largest file that is read whole. A circuit of the most gates takes half of this.
const MAX_TEXT_BYTES: u64 = 64 << 20;

/// About 200 million rows of CSV.
const MAX_PIPE_BYTES: u64 = 8 << 30;

/// The mark, and the first byte of a page's header or of the footer.
const PARQUET: &[u8] = b"PAR1\x15";
const ZIP: &[u8] = b"PK\x03\x04";
const OLD_EXCEL: &[u8] = b"\xd0\xcf\x11\xe0";
const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";

/// The starts of the names that systems and programs give to their own files in a folder.
const NO_TABLES: [&str; 5] = [".", "~$", "_SUCCESS", "Thumbs.db", "desktop.ini"];

pub(crate) const ENCODING_FIX: &str = "name the file's encoding with --encoding, or with `encoding` under [columns] in a \
                                       task, such as windows-1252, windows-1250 or shift_jis; or save it as UTF-8";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Csv,
    JsonLines,
    Parquet,
    Workbook,
}

/// A file to read, from the start as often as needed.
#[derive(Clone)]
pub struct Source {
    name: String,
    len: u64,
    content: Content,
    encoding: Option<&'static Encoding>,
    stream: Option<String>,
    /// Present if it is one JSON object.
    object: Option<Arc<ObjectRules>>,
    pub(crate) is_concealed: bool,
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

    /// Like [`Source::open`], but a folder stands for the files in it, in order of name and without the hidden ones.
    pub fn open_all(path: &Path) -> Result<Vec<Source>, Error> {
        if !path.is_dir() {
            return Ok(vec![Source::open(path)?]);
        }
        let name = printable(&path.to_string_lossy());
        let entries = path.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.map_err(|error| unreadable(&name, &error))?;
        entries.retain(|entry| !NO_TABLES.iter().any(|start| entry.file_name().to_string_lossy().starts_with(start)));
        entries.sort_by_cached_key(std::fs::DirEntry::file_name);
        if entries.is_empty() {
            return Err(Error::new("the folder has no files", "check the path").at(name));
        }
        entries.iter().map(|entry| Source::open(&entry.path())).collect()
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
                    return Ok(Source::new(&name, metadata.len(), Content::File(path.into())));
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
        Source::new(name, bytes.len() as u64, Content::Memory(bytes))
    }

    /// A table of one row, which is the JSON object in `bytes`.
    #[doc(hidden)]
    pub fn from_object(name: &str, bytes: &[u8], rules: ObjectRules) -> Source {
        Source { object: Some(Arc::new(rules)), ..Source::from_bytes(name, bytes.to_vec()) }
    }

    /// Keeps its cells out of messages, for a caller that writes those to a log.
    #[doc(hidden)]
    pub fn concealed(self) -> Source {
        Source { is_concealed: true, ..self }
    }

    pub(crate) fn object(&self) -> Option<(&[u8], &ObjectRules)> {
        let Content::Memory(bytes) = &self.content else { return None };
        Some((bytes, self.object.as_ref()?))
    }

    fn new(name: &str, len: u64, content: Content) -> Source {
        Source { name: printable(name), len, content, encoding: None, stream: None, object: None, is_concealed: false }
    }

    /// Gives it the encoding with this label, such as `windows-1250`, unless it has one. A byte order mark overrules it.
    pub fn or_encoding(self, label: Option<&str>) -> Result<Source, Error> {
        let Some(label) = label.filter(|_| self.encoding.is_none()) else { return Ok(self) };
        let encoding = Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            let fix = "give --encoding or `encoding` a name such as windows-1252, iso-8859-2, shift_jis or utf-16le";
            Error::new(format!("{} is not an encoding", quote(label)), fix)
        })?;
        Ok(Source { encoding: Some(encoding), ..self })
    }

    /// Says that all its rows are of the stream with this id.
    pub fn of_stream(self, id: Option<&str>) -> Source {
        Source { stream: id.map(tidy), ..self }
    }

    /// What [`Source::of_stream`] said.
    #[doc(hidden)]
    pub fn stream(&self) -> Option<&str> {
        self.stream.as_deref()
    }

    /// Where it is, unless it is a pipe or in memory.
    #[doc(hidden)]
    pub fn path(&self) -> Option<&Path> {
        let is_descriptor = |path: &Path| path.starts_with("/dev/fd") || path == Path::new("/dev/stdin");
        if let Content::File(path) = &self.content { Some(&**path).filter(|path| !is_descriptor(path)) } else { None }
    }

    /// The file's name without its extensions, such as `a` for `2024/a.csv.gz`.
    #[doc(hidden)]
    pub fn stem(&self) -> Option<String> {
        let name = Path::new(self.path()?.file_name()?);
        let is_packed =
            name.extension().is_some_and(|last| ["gz", "zst"].iter().any(|end| last.eq_ignore_ascii_case(end)));
        Some(tidy(if is_packed { Path::new(name.file_stem()?) } else { name }.file_stem()?.to_str()?))
    }

    /// The source's name in messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The source's size in bytes.
    pub fn size(&self) -> u64 {
        self.len
    }

    /// The whole of a small file, such as a task. One over 64 MiB is refused.
    pub fn read_text(&self) -> Result<String, Error> {
        self.check_text_size()?;
        let mut text = String::new();
        match self.bytes().and_then(|bytes| decoded(bytes, self.encoding).read_to_string(&mut text)) {
            Ok(_) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(Error::new("the file is not text in the encoding UTF-8", "save it as UTF-8").at(&self.name))
            }
            Err(error) => Err(unreadable(&self.name, &error)),
        }
    }

    fn check_text_size(&self) -> Result<(), Error> {
        if self.len <= MAX_TEXT_BYTES {
            return Ok(());
        }
        let cause = format!("the file is past the limit of {} MiB for one that is not a table", MAX_TEXT_BYTES >> 20);
        Err(Error::new(cause, "check the path, and the order of the arguments").at(&self.name))
    }

    pub(crate) fn format(&self) -> Result<Format, Error> {
        let refuse = |what: &str, fix: &str| Err(Error::new(format!("the file is {what}"), fix).at(&self.name));
        let (packed, unpacked) = (self.head(self.bytes())?, self.head(self.unpacked())?);
        let text = self.head(self.unpacked().map(|bytes| decoded(bytes, None)))?;
        let mut marks = text.iter().filter(|byte| !byte.is_ascii_whitespace());
        match (marks.next(), marks.next()) {
            _ if packed.starts_with(PARQUET) => Ok(Format::Parquet),
            _ if packed.starts_with(ZIP) => Ok(Format::Workbook),
            _ if unpacked.starts_with(OLD_EXCEL) => {
                refuse("an .xls workbook, or one with a password", "save it as .xlsx without a password, or as CSV")
            }
            _ if [PARQUET, ZIP, GZIP, ZSTD].iter().any(|mark| unpacked.starts_with(mark)) => {
                refuse("compressed twice", "unpack it")
            }
            (Some(b'{'), Some(b'"' | b'}')) => Ok(Format::JsonLines),
            (Some(b'['), Some(b'{')) => refuse("a JSON array", "put each object on a line, as `jq -c '.[]'` does"),
            _ => Ok(Format::Csv),
        }
    }

    fn head(&self, bytes: io::Result<impl Read>) -> Result<Vec<u8>, Error> {
        let mut head = Vec::new();
        let read = bytes.and_then(|bytes| bytes.take(256).read_to_end(&mut head));
        read.map(|_| head).map_err(|error| unreadable(&self.name, &error))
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

    fn unpacked(&self) -> io::Result<Box<dyn Read + Send>> {
        let (mut bytes, mut mark) = (self.bytes()?, Vec::new());
        bytes.by_ref().take(ZSTD.len() as u64).read_to_end(&mut mark)?;
        bytes.rewind()?;
        Ok(if mark.starts_with(GZIP) {
            Box::new(Bounded::new(MultiGzDecoder::new(bytes), self.len))
        } else if mark.starts_with(ZSTD) {
            Box::new(Bounded::new(zstd::Decoder::new(bytes)?, self.len))
        } else {
            bytes
        })
    }

    /// Its text in UTF-8. Bytes that do not decode are left as they are, or become U+FFFD.
    pub(crate) fn text(&self, format: Format) -> Result<Box<dyn Read + Send>, Error> {
        let bytes = self.unpacked().map_err(|error| unreadable(&self.name, &error))?;
        // JSON is Unicode, whatever the CSV files beside it are.
        Ok(Box::new(decoded(bytes, self.encoding.filter(|_| format == Format::Csv))))
    }

    /// A CSV file's text in its own encoding, if in that no character has a delimiter among its bytes, and else in UTF-8.
    pub(crate) fn raw(&self) -> Result<Raw, Error> {
        let mut mark = self.head(self.unpacked())?;
        let (encoding, length) = Encoding::for_bom(&mark).unwrap_or((self.encoding.unwrap_or(UTF_8), 0));
        mark.truncate(length);
        if !encoding.is_single_byte() && ![UTF_8, UTF_16LE, UTF_16BE].contains(&encoding) {
            return Ok(Raw { mark, bytes: self.text(Format::Csv)?, encoding: UTF_8 });
        }
        let bytes = self.unpacked().and_then(|mut bytes| bytes.read_exact(&mut mark).map(|()| bytes));
        Ok(Raw { mark, bytes: bytes.map_err(|error| unreadable(&self.name, &error))?, encoding })
    }
}

pub(crate) fn decoded<R: Read>(bytes: R, encoding: Option<&'static Encoding>) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .strip_bom(true)
        .utf8_passthru(encoding.is_none())
        .build(bytes)
}

pub(crate) trait ReadSeek: Read + Seek + Send {}

impl<T: Read + Seek + Send> ReadSeek for T {}

/// A file's bytes as they are.
pub(crate) struct Raw {
    /// The file's byte order mark, if it has one.
    pub(crate) mark: Vec<u8>,
    /// The rest.
    pub(crate) bytes: Box<dyn Read + Send>,
    pub(crate) encoding: &'static Encoding,
}

pub(crate) fn unreadable(name: &str, error: &io::Error) -> Error {
    if let Some(problem) = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        return problem.clone().at(name);
    }
    let fix = match error.kind() {
        io::ErrorKind::IsADirectory => "name the files in it, as with FOLDER/*",
        io::ErrorKind::OutOfMemory => "give the path of a file, as a pipe is held in memory whole",
        _ if error.raw_os_error().is_none() => "it is damaged or cut short, so fetch it again",
        _ => "check the path and its permissions",
    };
    Error::new(format!("cannot read {name}: {error}"), fix)
}
