//! A CSV file's records, one by one. A long file is parsed on another thread, ahead of its reader.

use std::ops::Range;
use std::sync::mpsc::{Receiver, sync_channel};

use veilsum_common::Error;

use crate::parser::{Batch, Parser};
use crate::source::{Source, unreadable};

/// Looking for the header reads little, under each delimiter.
const FIRST_BATCH_SIZE: usize = 1 << 12;
const BATCH_SIZE: usize = 1 << 18;

/// The bytes of text after which a thread is worth starting.
const SHORT_FILE_BYTES: u64 = 1 << 18;

pub(crate) struct Records {
    source: Source,
    delimiter: u8,
    /// Until it moves to its thread.
    parser: Option<Parser>,
    batches: Option<Receiver<Batch>>,
    batch: Batch,
    /// The next record's position in the batch.
    next: usize,
    /// The current record's cells in the batch.
    cells: Range<usize>,
    line: u64,
}

impl Records {
    pub(crate) fn open(source: &Source, delimiter: u8) -> Result<Records, Error> {
        let (source, parser) = (source.clone(), Some(Parser::open(source, delimiter)?));
        Ok(Records { source, delimiter, parser, batches: None, batch: Batch::default(), next: 0, cells: 0..0, line: 0 })
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    pub(crate) fn delimiter(&self) -> u8 {
        self.delimiter
    }

    pub(crate) fn consumed(&self) -> u64 {
        self.batch.consumed
    }

    /// The line, counted from 1, that the current record starts on.
    pub(crate) fn line(&self) -> u64 {
        self.line
    }

    /// The number of cells in the current record.
    pub(crate) fn len(&self) -> usize {
        self.cells.len()
    }

    /// Whether reading stopped at a record with too many cells.
    pub(crate) fn is_too_wide(&self) -> bool {
        self.batch.is_too_wide
    }

    /// A cell without its outer ASCII spaces.
    #[inline]
    pub(crate) fn cell(&self, column: usize) -> &[u8] {
        let Range { start, end } = self.batch.cells[self.cells.start + column];
        &self.batch.text[start as usize..end as usize]
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|column| self.cell(column))
    }

    /// Moves to the next record that is not blank. Returns false at the end.
    #[inline]
    pub(crate) fn advance(&mut self) -> Result<bool, Error> {
        while self.next == self.batch.records.len() {
            if let Some(end) = &self.batch.end {
                return end.clone().map(|()| false);
            }
            (self.batch, self.next, self.cells) = (self.next_batch()?, 0, 0..0);
        }
        let (line, end) = self.batch.records[self.next];
        (self.line, self.cells, self.next) = (line, self.cells.end..end, self.next + 1);
        Ok(true)
    }

    #[cold]
    fn next_batch(&mut self) -> Result<Batch, Error> {
        if let Some(mut parser) = self.parser.take_if(|_| self.batch.consumed > SHORT_FILE_BYTES) {
            let (sender, batches) = sync_channel(2);
            let parse = move || loop {
                let batch = parser.batch(BATCH_SIZE);
                let is_last = batch.end.is_some();
                if sender.send(batch).is_err() || is_last {
                    break;
                }
            };
            std::thread::Builder::new().spawn(parse).map_err(|error| unreadable(self.source.name(), &error))?;
            self.batches = Some(batches);
        }
        let batch = self.parser.as_mut().map(|parser| parser.batch(FIRST_BATCH_SIZE));
        Ok(batch
            .or_else(|| self.batches.as_ref()?.recv().ok())
            .expect("the parser goes on until a batch says that it is the last"))
    }
}
