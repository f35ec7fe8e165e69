//! Between the servers: the log that both keep.
//!
//! Each server MACs its own part of a record under a key that only it has. When one has lost
//! records, it can then take them back from the other without trusting it.

use sha2::{Digest as _, Sha256};
use veilsum_common::Digest;
use veilsum_core::codec::{Formatted, Writer};
use veilsum_core::fields;
use veilsum_core::message;
use veilsum_core::variants;

use crate::{Commitments, Loss, Outcome, Tag};

/// How far a log goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    /// The number of its records.
    pub position: u64,
    /// A digest of all their entries and verdicts.
    pub digest: Digest,
}

fields!(Head { position, digest });

impl Head {
    /// Identifies a batch at this place in this log.
    pub fn with_batch(&self, batch: &[u8]) -> Digest {
        let hash = Sha256::new().chain_update(b"veilsum/v1/batch").chain_update(self.position.to_le_bytes());
        hash.chain_update(self.digest).chain_update(batch).finalize().into()
    }

    /// The head after a batch, given by [`Head::with_batch`], and the helper's verdicts on it.
    pub fn next(&self, batch: &Digest, verdicts: &[Outcome]) -> Head {
        let hashed = Writer::collect(|writer| {
            writer.put(&(Append::FORMAT.header(), *batch));
            writer.list(verdicts, Writer::put);
        });
        Head { position: self.position + 1, digest: Sha256::digest(hashed).into() }
    }
}

/// What the helper's own checks made of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdicts {
    /// A verdict for each entry. The rules that both servers share may still refuse an accepted entry.
    pub outcomes: Vec<Outcome>,
    /// The helper's MAC over the head that follows.
    pub mac: Tag,
}

fields!(Verdicts { outcomes, mac });

/// The leader's next batch. With its verdicts, it is a record of the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Append {
    /// The log that it follows.
    pub after: Head,
    /// An encoded [`Batch`](crate::Batch). One without entries only compares heads.
    pub batch: Vec<u8>,
    /// The leader's MAC over [`Head::with_batch`].
    pub mac: Tag,
    /// Present once the helper has judged it.
    pub verdicts: Option<Verdicts>,
}

message!(Append = LogRecord { after, batch, mac, verdicts });

/// The helper's reply to an [`Append`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The batch is on its disk.
    Judged(Verdicts),
    /// The helper's log ends here. If that is before the leader's ends, the helper needs the records between.
    At(Head),
    /// It has this record in that place already: a reply was lost, or the leader was restored.
    Ahead(Append),
    /// Its log ends where the leader's does, and once went further. These were lost with the rest.
    Short(Loss, Commitments),
}

variants!(Reply, "kind of reply" { 0 => Judged(verdicts), 1 => At(head), 2 => Ahead(record), 3 => Short(loss, lost) });
message!(Reply = HelperReply.versions(2..=2));
