//! Opening a store of version 1, which kept the rounds that the servers had refused in its history, and listed them apart.

use veilsum_common::{Error, Reason};
use veilsum_core::message;
use veilsum_sfss::RoundSet;
use veilsum_store::{ALL, Change, Durability};

use super::{Gateway, keys_of, tables};

struct Refused {
    reason: Reason,
    rounds: RoundSet,
}

message!(Refused = RefusedUpload { reason, rounds });

impl Gateway {
    /// Takes refused rounds out of the history. Those that came too late stay, so the next flush sends them.
    pub(super) fn drop_refused_rounds(&mut self) -> Result<(), Error> {
        while let Some((key, stored)) = self.store.first(tables::LOST, ALL)? {
            let (Refused { reason, rounds }, mut changes) =
                (veilsum_store::decode(&stored)?, vec![Change::remove(tables::LOST, key)]);
            if matches!(reason, Reason::Purged | Reason::Withdrawn | Reason::Conflict) {
                for (key, mut entry) in
                    self.entries(tables::HISTORY, Some(keys_of((key >> 32) as u32).start..key), &[])?
                {
                    if entry.payload.rounds().meets(&rounds) {
                        entry.cut(&rounds);
                        changes.push(entry.in_history(key));
                    }
                }
            }
            self.store.commit(&changes, Durability::Later)?;
        }
        Ok(())
    }
}
