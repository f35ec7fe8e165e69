//! What the database says of the archive: each shard's files, and how far archiving has come.

use std::ops::Range;

use veilsum_common::Error;
use veilsum_core::codec::{Decode, DecodeError, Encode, Reader, Writer};
use veilsum_core::formatted;
use veilsum_sfss::RoundSet;
use veilsum_store::{ALL, Change, Store};
use veilsum_task::Version;

use crate::archive::Export;
use crate::replica::{StreamLedger, tables};

const PROGRESS_KEY: u64 = 2;
const FIRST_SHARD_KEY: u64 = 16;

#[derive(Clone, Default)]
pub(crate) struct ArchiveProgress {
    /// The rounds that the last pass moved. What has changed in them since is in memory.
    pub(crate) archived: RoundSet,
    /// The segments from before that pass which may still hold readings of those rounds.
    pub(crate) unswept: Range<u64>,
    /// How far held changes had been admitted by then. Later ones are in no file.
    pub(crate) admitted: u64,
    /// How many enrolments the shards must cover. Version 1 did not record it, so there only the files can tell.
    pub(crate) enrolments: Option<u64>,
    /// No file has anything of so many erased enrolments.
    pub(crate) erased: usize,
}

formatted!(ArchiveProgress = ArchiveProgress.versions(1..=2));

impl Encode for ArchiveProgress {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.archived);
        writer.put(&self.unswept);
        writer.put(&(self.admitted, (self.enrolments, self.erased)));
    }
}

impl Decode<'_> for ArchiveProgress {
    fn read_fields(reader: &mut Reader<'_>, version: u8) -> Result<Self, DecodeError> {
        let archived = reader.get()?;
        if version == 1 {
            // Whatever it had not swept makes the next pass due, and that sweeps it.
            return reader.get::<u64>().map(|_| ArchiveProgress { archived, ..ArchiveProgress::default() });
        }
        let (unswept, (admitted, (enrolments, erased))) = reader.get()?;
        Ok(ArchiveProgress { archived, unswept, admitted, enrolments, erased })
    }
}

impl ArchiveProgress {
    pub(crate) fn load(store: &dyn Store) -> Result<ArchiveProgress, Error> {
        Ok(store.load(tables::STATE, PROGRESS_KEY)?.unwrap_or_default())
    }

    pub(crate) fn put(&self) -> Change {
        Change::put(tables::STATE, PROGRESS_KEY, self)
    }
}

pub(super) fn shard_key(version: Version, number: usize) -> u64 {
    FIRST_SHARD_KEY + (u64::from(version) << 32) + number as u64
}

/// Adds the archive's readings to those of the segments, and then takes `drops` away from both.
///
/// Without the progress, the shards are those of an unfinished pass: they still count, and the next pass records them.
pub(in crate::replica) fn load_shards(
    store: &dyn Store,
    progress: &ArchiveProgress,
    ledger: &mut StreamLedger,
    drops: Vec<(usize, RoundSet)>,
) -> Result<(), Error> {
    for stored in store.scan(tables::STATE, FIRST_SHARD_KEY..ALL.end) {
        let export: Export = veilsum_store::decode(&stored?.1)?;
        if !export.follows(ledger.holdings.stores()) {
            return Err(Error::damaged("its list of archived files has a gap"));
        }
        ledger.add_filed(&export);
        ledger.offload(&export);
    }
    if progress.enrolments.is_some_and(|due| enrolments_in_shards(ledger) < due) {
        return Err(Error::damaged("its list of archived files is cut short"));
    }
    for (number, rounds) in drops {
        ledger.remove_readings(number, &rounds);
    }
    ledger.holdings.set_archived(progress.archived.clone());
    Ok(())
}

pub(super) fn enrolments_in_shards(ledger: &StreamLedger) -> u64 {
    ledger.holdings.stores().iter().map(|store| store.catalog.enrolments() as u64).sum()
}
