//! The options that name tables, and say how to read them.

use std::path::{Path, PathBuf};

use clap::Args;
use veilsum_common::Error;
use veilsum_tabular::Source;

#[derive(Args)]
pub(crate) struct Encoding {
    /// The encoding of text without a byte order mark, such as windows-1252 [default: UTF-8]
    #[arg(long = "encoding", value_name = "NAME")]
    pub(crate) label: Option<String>,
}

impl Encoding {
    pub(crate) fn open(&self, path: &Path) -> Result<Source, Error> {
        Source::open(path)?.or_encoding(self.label.as_deref())
    }

    /// A folder stands for its files.
    pub(crate) fn open_all(&self, paths: &[PathBuf]) -> Result<Vec<Source>, Error> {
        let sources = paths.iter().map(|path| Source::open_all(path)).collect::<Result<Vec<_>, _>>()?;
        sources.into_iter().flatten().map(|source| source.or_encoding(self.label.as_deref())).collect()
    }
}

#[derive(Args)]
pub(crate) struct Reading {
    /// A table with a row of attributes and consent for each stream
    #[arg(long, value_name = "FILE")]
    pub(crate) streams: Option<PathBuf>,
    /// The id of the one stream that all the readings are of, where they have no column for it
    #[arg(long, value_name = "ID")]
    stream: Option<String>,
    #[command(flatten)]
    pub(crate) encoding: Encoding,
}

impl Reading {
    /// The files of readings, and that of streams.
    pub(crate) fn open(&self, readings: &[PathBuf]) -> Result<(Vec<Source>, Option<Source>), Error> {
        let readings =
            self.encoding.open_all(readings)?.into_iter().map(|source| source.of_stream(self.stream.as_deref()));
        Ok((readings.collect(), self.streams.as_deref().map(|path| self.encoding.open(path)).transpose()?))
    }
}

#[derive(Args)]
pub(crate) struct Files {
    /// Files of readings (CSV, JSON Lines, Parquet or .xlsx), folders of them, or - for standard input
    #[arg(required = true)]
    pub(crate) readings: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) reading: Reading,
}

impl Files {
    pub(crate) fn open(&self) -> Result<(Vec<Source>, Option<Source>), Error> {
        self.reading.open(&self.readings)
    }
}
