//! Between the servers: the log that both keep.
//!
//! Each server MACs its own part of a record under a key that only it has. When one has lost
//! records, it can then take them back from the other without trusting it.

use veilsum_core::fields;
use veilsum_core::message;
use veilsum_core::variants;

use crate::{Commitments, Head, Loss, Outcome, Tag};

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
