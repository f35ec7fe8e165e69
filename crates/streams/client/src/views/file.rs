//! A view's file: a line that defines it, and then a line for each stretch of rounds that it is done with.
//!
//! Lines are only ever added, so a reader needs no lock. Each is a checksum, a space and JSON. A last line that is cut
//! short or fails its checksum was being written when the writer stopped: it is ignored, and its bucket is asked again.

use std::fs::OpenOptions;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use veilsum_common::{Error, fixed_point};
use veilsum_party::{binary_file, failed, show};
use veilsum_sql::Inquiry;
use veilsum_task::{Epsilon, Round, Task};

use super::cells::{StoredCell, StoredColumn};

const VERSION: u32 = 1;
const CHECKSUM_DIGITS: usize = 16;

/// What a view asks. It never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Definition {
    /// The digest of the task's first version, in hexadecimal.
    pub(super) deployment: String,
    pub(super) sql: String,
    /// For each period, in decimal.
    pub(super) epsilon: Option<String>,
    /// The weights of the aggregates, as `--split` takes them.
    pub(super) split: Option<String>,
    pub(super) request: Option<String>,
    pub(super) rounds: Range<Round>,
    pub(super) is_descending: bool,
    pub(super) columns: Vec<StoredColumn>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    rest: T,
}

/// Rounds that a view is done with. They follow those of the line before.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) rounds: Range<Round>,
    #[serde(flatten)]
    pub(super) content: Content,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    Answer { rows: Vec<Vec<StoredCell>>, notes: Vec<String> },
    Gap(Gap),
}

/// Why some buckets can never be answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Gap {
    Purged,
    OverBudget,
}

#[derive(Debug)]
pub(super) struct ViewFile {
    path: PathBuf,
    pub(super) definition: Definition,
    /// The first round that the view is not done with.
    pub(super) next: Round,
    /// The whole lines.
    bytes: Vec<u8>,
}

impl Definition {
    pub(super) fn deployment_of(task: &Task) -> String {
        task.deployment().map(|byte| format!("{byte:02x}")).concat()
    }

    pub(super) fn epsilon(&self) -> Result<Option<Epsilon>, Error> {
        self.epsilon.as_deref().map(str::parse).transpose()
    }

    pub(super) fn split_of(inquiry: &Inquiry) -> Option<String> {
        let weights = Vec::from_iter(inquiry.split.weights().iter().map(|&weight| fixed_point::format(weight, 3)));
        (!weights.is_empty()).then(|| weights.join(","))
    }

    /// `sql` with the view's request and split.
    pub(super) fn inquiry(&self, sql: &str, epsilon: Option<Epsilon>) -> Result<Inquiry, Error> {
        let split = self.split.as_deref().map(str::parse).transpose()?.unwrap_or_default();
        Ok(Inquiry::from(sql).with_epsilon(epsilon).with_request(self.request.as_deref()).with_split(split))
    }
}

impl ViewFile {
    pub(super) fn create(path: &Path, definition: &Definition) -> Result<(), Error> {
        binary_file::replace(path, &line(path, &Versioned { version: VERSION, rest: definition })?)
    }

    pub(super) fn read(path: &Path, task: &Task) -> Result<ViewFile, Error> {
        let mut bytes = std::fs::read(path).map_err(|error| failed("read", path, &error))?;
        let first = lines(&bytes).next().unwrap_or_default();
        let Versioned { version, rest: IgnoredAny } = decode(path, first)?;
        if version != VERSION {
            let cause = format!("{} has format version {version}, and this build reads {VERSION}", show(path));
            return Err(Error::storage(cause, "upgrade veilsum"));
        }
        let definition: Definition = decode(path, first)?;
        if definition.deployment != Definition::deployment_of(task) {
            let fix = "move it to the folder of that task's analyst, or drop the view";
            return Err(Error::new(format!("{} is a view of another task", show(path)), fix));
        }
        let torn = lines(&bytes).next_back().filter(|last| checked(last).is_none()).map_or(0, <[u8]>::len);
        let records_start = first.len();
        bytes.truncate(bytes.len() - torn);
        let last = lines(&bytes[records_start..]).next_back().map(|last| decode::<Record>(path, last)).transpose()?;
        let next = last.map_or(definition.rounds.start, |last| last.rounds.end);
        Ok(ViewFile { path: path.into(), definition, next, bytes })
    }

    pub(super) fn records(&self) -> Result<Vec<Record>, Error> {
        let (mut records, mut next) = (Vec::new(), self.definition.rounds.start);
        for line in lines(&self.bytes).skip(1) {
            let record: Record = decode(&self.path, line)?;
            if record.rounds.start != next {
                return Err(self.damaged());
            }
            next = record.rounds.end;
            records.push(record);
        }
        Ok(records)
    }

    /// Durably adds what became of the rounds up to `end`. The caller holds the lock, and did when it read the file.
    pub(super) fn append(&mut self, end: Round, content: Content) -> Result<(), Error> {
        let line = line(&self.path, &Record { rounds: self.next..end, content })?;
        let write = || {
            let mut file = OpenOptions::new().write(true).open(&self.path)?;
            file.set_len(self.bytes.len() as u64)?;
            file.seek(SeekFrom::End(0))?;
            file.write_all(&line)?;
            file.sync_all()
        };
        write().map_err(|error| failed("write", &self.path, &error))?;
        self.bytes.extend(line);
        self.next = end;
        Ok(())
    }

    pub(super) fn damaged(&self) -> Error {
        damaged(&self.path)
    }
}

fn lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}

fn checksum(json: &[u8]) -> String {
    format!("{} ", &blake3::hash(json).to_hex()[..CHECKSUM_DIGITS])
}

fn line(path: &Path, value: &impl Serialize) -> Result<Vec<u8>, Error> {
    let json = serde_json::to_vec(value).map_err(|error| failed("write", path, &error.into()))?;
    Ok([checksum(&json).as_bytes(), &json, b"\n"].concat())
}

/// The JSON of a line that is whole.
fn checked(line: &[u8]) -> Option<&[u8]> {
    let (found, json) = line.strip_suffix(b"\n")?.split_at_checked(CHECKSUM_DIGITS + 1)?;
    (found == checksum(json).as_bytes()).then_some(json)
}

fn decode<T: DeserializeOwned>(path: &Path, line: &[u8]) -> Result<T, Error> {
    checked(line).and_then(|json| serde_json::from_slice(json).ok()).ok_or_else(|| damaged(path))
}

fn damaged(path: &Path) -> Error {
    let fix =
        "restore it from a backup; or drop the view and add it as it was, which gets its earlier answers for free";
    Error::storage(format_args!("{} is damaged", show(path)), fix)
}
