//! What a log must be given back after both servers were restored from backups.

use std::collections::HashSet;

use veilsum_common::Digest;
use veilsum_core::codec::Encode;
use veilsum_core::codec::{Decode, DecodeError, Field, Reader, Writer};
use veilsum_core::fields;
use veilsum_core::message;
use veilsum_sfss::{Round, RoundSet};

use crate::{Charge, EnrolmentId, Erasure, SignedAmendment};

/// The end of an enrolment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    /// The enrolment.
    pub id: EnrolmentId,
    /// The first round for which it takes no reading.
    pub from: Round,
    /// The rounds that lose their readings at once. In the others that change is held.
    pub dropped: RoundSet,
}

message!(Ending = StoredEnding { id, from, dropped });

/// How far an enrolment's erasure has got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErasureMark {
    /// The enrolment, and the time of the request.
    pub erasure: Erasure,
    /// Whether its last readings and its keys are gone.
    pub is_complete: bool,
}

message!(ErasureMark = ErasureMark { erasure, is_complete });

/// Things that must never be undone. As an entry of the log, it puts them back in force.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Commitments {
    /// Rounds that queries have sealed.
    pub sealed: RoundSet,
    /// Budget that is spent. A charge that is put back buys no answer, since the data may have changed.
    pub charges: Vec<Charge>,
    /// Enrolments that have ended.
    pub endings: Vec<Ending>,
    /// Enrolments that are erased.
    pub erasures: Vec<ErasureMark>,
    /// The task's amendments.
    pub amendments: Vec<SignedAmendment>,
}

message!(Commitments = Commitments);

impl Field<'_> for Commitments {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.sealed);
        writer.list(&self.charges, Writer::nested);
        writer.put(&self.endings);
        writer.put(&self.erasures);
        writer.put(&self.amendments);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Commitments, DecodeError> {
        let (sealed, charges) = (reader.get()?, reader.list(|reader| Charge::decode(reader.bytes()?))?);
        Ok(Commitments { sealed, charges, endings: reader.get()?, erasures: reader.get()?, amendments: reader.get()? })
    }
}

impl Commitments {
    /// Whether it has nothing.
    pub fn is_empty(&self) -> bool {
        *self == Commitments::default()
    }

    /// Whether it has all that `other` has.
    pub fn covers(&self, other: &Commitments) -> bool {
        let own: HashSet<Vec<u8>> = self.encoded_items().collect();
        other.sealed.without(&self.sealed).count() == 0 && other.encoded_items().all(|item| own.contains(&item))
    }

    /// Each of them but the seals, encoded.
    pub fn encoded_items(&self) -> impl Iterator<Item = Vec<u8>> {
        (self.charges.iter().map(Charge::encode))
            .chain(self.endings.iter().map(Ending::encode))
            .chain(self.erasures.iter().map(ErasureMark::encode))
            .chain(self.amendments.iter().map(SignedAmendment::encode))
    }

    /// Keeps those whose encoding passes `test`, and all the seals.
    pub fn retain(&mut self, mut test: impl FnMut(Vec<u8>) -> bool) {
        self.charges.retain(|charge| test(charge.encode()));
        self.endings.retain(|ending| test(ending.encode()));
        self.erasures.retain(|erasure| test(erasure.encode()));
        self.amendments.retain(|amendment| test(amendment.encode()));
    }

    /// Adds `more` after its own.
    pub fn extend(&mut self, more: Commitments) {
        for rounds in more.sealed.ranges() {
            self.sealed.cover(rounds);
        }
        self.charges.extend(more.charges);
        self.endings.extend(more.endings);
        self.erasures.extend(more.erasures);
        self.amendments.extend(more.amendments);
    }
}

/// A server's finding that neither log has records that it once had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    /// The digest of the head that the log had reached.
    pub id: Digest,
    /// Whether devices' entries were among the records, so that gateways must send them again.
    pub needs_refill: bool,
}

fields!(Loss { id, needs_refill });
