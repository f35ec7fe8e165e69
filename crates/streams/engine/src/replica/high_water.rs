//! What a server keeps outside its database, so that restoring the database cannot take it back: how far the log has
//! gone, what it has sealed, charged, ended, erased and amended, and how much time has really passed.
//!
//! One restored server is repaired from the other's log. If the logs level below this mark, both were restored, and
//! that is a *loss*. It lasts until the log has a recovery, which puts the commitments back in force.

use std::cmp::Reverse;
use std::collections::HashSet;

use veilsum_common::{Digest, Error, Reason};
use veilsum_core::message;
use veilsum_party::PublicKey;
use veilsum_protocol::{Commitments, EnrolmentId, ErasureMark, Head, Loss};
use veilsum_sfss::RoundSet;
use veilsum_store::{ALL, Change, Durability, Store};
use veilsum_task::Round;

use super::ledger::{SealedData, StreamLedger};
use super::steady::SteadyClock;
use super::tables;

/// What to do about damage, for a store that has no backup.
pub const REMAKE_HIGH_WATER: &str = "remove the file; the server makes it again from its database and the other server";

#[derive(Clone, Default, PartialEq)]
struct Mark {
    head: Head,
    /// The position of the last record with a device's entry.
    last_from_devices: u64,
    clock: SteadyClock,
    /// What the sealed rounds had when they were last answered, admitted or purged.
    sealed_data: SealedData,
    /// In exact mode, the position of a recovery after which those rounds had other readings. Nothing is answered until both
    /// operators have admitted that.
    unadmitted: Option<u64>,
    /// The loss that awaits its recovery, and the position at which the logs levelled.
    loss: Option<(Loss, u64)>,
    /// The gateways that have made it good.
    refilled: Vec<PublicKey>,
}

message!(Mark = HighWater { head, last_from_devices, clock, sealed_data, unadmitted, loss, refilled });

pub(super) struct HighWater {
    store: Box<dyn Store>,
    mark: Mark,
    saved: Mark,
    /// Where the ledger's log ends, which is below the mark while it is being repaired.
    position: u64,
    /// The number of stored [`Commitments`].
    rows: u64,
    /// All the rounds that these seal.
    sealed: RoundSet,
    /// During a loss, the commitments that the log lacked when it was found. Endings are sorted by enrolment.
    lost: Commitments,
    /// At the leader, the lost erasures that the helper remembers.
    helpers_erasures: Vec<ErasureMark>,
}

impl HighWater {
    /// Loads the mark, and adds whatever only `ledger` has. A new store so starts where the database is.
    pub(super) fn open(
        store: Box<dyn Store>,
        owner: &[Digest],
        ledger: &mut StreamLedger,
        head: Head,
    ) -> Result<HighWater, Error> {
        HighWater::load(store, owner, ledger, head).map_err(|error| error.if_damaged(REMAKE_HIGH_WATER))
    }

    fn load(
        mut store: Box<dyn Store>,
        owner: &[Digest],
        ledger: &mut StreamLedger,
        head: Head,
    ) -> Result<HighWater, Error> {
        store.claim(owner)?;
        let mark = store.load::<Mark>(tables::MARK, 0)?;
        let (mark, (kept, rows)) = (mark.unwrap_or_default(), commitments(&*store)?);
        let known: HashSet<Vec<u8>> = kept.encoded_items().collect();
        ledger.new_commitments.retain(|item| !known.contains(&item));

        let (saved, sealed) = (mark.clone(), kept.sealed.clone());
        let mut high_water = HighWater {
            store,
            mark,
            saved,
            position: 0,
            rows,
            sealed,
            lost: Commitments::default(),
            helpers_erasures: Vec::new(),
        };
        if high_water.mark.loss.is_some() {
            high_water.add_lost(kept, ledger);
        }
        // A log that is replayed after a restore must not put its older state in place of the mark's.
        ledger.is_sealed_data_new = head.position > high_water.mark.head.position;
        high_water.advance(head, true, false, ledger);
        // A server starts on a full disk too. No share leaves before a later save has worked.
        drop(high_water.save(ledger));
        Ok(high_water)
    }

    /// Notes a record that the ledger has applied.
    pub(super) fn advance(&mut self, head: Head, is_from_devices: bool, is_recovery: bool, ledger: &StreamLedger) {
        if head.position > self.mark.head.position {
            self.mark.head = head;
            if is_from_devices {
                self.mark.last_from_devices = head.position;
            }
        }
        // A repair can replay the recovery from an earlier loss.
        if is_recovery && self.mark.loss.is_some_and(|(_, position)| position < head.position) {
            (self.mark.loss, self.mark.refilled, self.lost) = Default::default();
            let before = self.mark.sealed_data;
            let has_changed =
                ledger.task.holds_changes() && ledger.sealed_data(before.first_kept).checksum != before.checksum;
            self.mark.unadmitted = has_changed.then_some(head.position);
        }
        if self.mark.loss.is_none() && !self.is_above(head) {
            self.mark.unadmitted.take_if(|position| *position <= ledger.summary.admitted);
        }
        self.position = head.position;
    }

    /// Fails while answered rounds have readings that a restore has changed, and that the operators have yet to admit.
    pub(super) fn check_admitted(&self) -> Result<(), Reason> {
        self.mark.unadmitted.map_or(Ok(()), |_| Err(Reason::Unadmitted))
    }

    /// The position of the recovery after which that is so.
    pub(super) fn unadmitted(&self) -> Option<u64> {
        self.mark.unadmitted
    }

    /// Writes what has changed. Only a mere rise of the head is left to a later `fsync`: gateways notice by themselves
    /// if it is lost.
    pub(super) fn save(&mut self, ledger: &mut StreamLedger) -> Result<(), Error> {
        let new = Commitments { sealed: ledger.sealed().without(&self.sealed), ..ledger.new_commitments.clone() };
        let is_current = self.position >= self.mark.head.position && self.mark.loss.is_none();
        if is_current && self.mark.unadmitted.is_none() && std::mem::take(&mut ledger.is_sealed_data_new) {
            self.mark.sealed_data = ledger.sealed_data(ledger.summary.first_kept);
        }
        if new.is_empty() && self.mark == self.saved {
            return Ok(());
        }
        let mut changes = vec![Change::put(tables::MARK, 0, &self.mark)];
        if !new.is_empty() {
            changes.push(Change::put(tables::COMMITMENTS, self.rows, &new));
        }
        let urgent = |mark: &Mark| (mark.loss, mark.sealed_data, mark.unadmitted);
        let is_urgent = !new.is_empty() || urgent(&self.mark) != urgent(&self.saved);
        self.store.commit(&changes, if is_urgent { Durability::Now } else { Durability::Later })?;
        self.rows += u64::from(!new.is_empty());
        self.sealed = self.sealed.with(&new.sealed);
        (self.saved, ledger.new_commitments) = (self.mark.clone(), Commitments::default());
        Ok(())
    }

    /// Whether the log has gone further than `head`.
    pub(super) fn is_above(&self, head: Head) -> bool {
        head.position < self.mark.head.position
    }

    /// Takes `head` as the end of both servers' logs. Nothing may be appended to them unless this has succeeded.
    pub(super) fn level_at(&mut self, head: Head, ledger: &mut StreamLedger) -> Result<(), Error> {
        if self.is_above(head) {
            let (kept, _) = commitments(&*self.store).map_err(|error| error.if_damaged(REMAKE_HIGH_WATER))?;
            self.add_lost(kept, ledger);
            let needs_refill =
                self.mark.last_from_devices > head.position || self.loss().is_some_and(|loss| loss.needs_refill);
            let loss = Some((Loss { id: self.mark.head.digest, needs_refill }, head.position));
            let last_from_devices = self.mark.last_from_devices.min(head.position);
            self.mark = Mark { head, last_from_devices, loss, refilled: Vec::new(), ..self.mark };
        }
        if self.mark.loss == self.saved.loss { Ok(()) } else { self.save(ledger) }
    }

    /// Adds what the helper has found, whose mark may have outlived the leader's.
    pub(super) fn add_helpers(&mut self, helpers: Loss, lost: Commitments, head: Head, ledger: &StreamLedger) {
        let (own, _) = self.mark.loss.get_or_insert((helpers, head.position));
        own.needs_refill |= helpers.needs_refill;
        self.helpers_erasures = lost.erasures.clone();
        self.add_lost(lost, ledger);
    }

    fn add_lost(&mut self, more: Commitments, ledger: &StreamLedger) {
        let (lost, mut seen) = (&mut self.lost, HashSet::new());
        lost.extend(more);
        lost.retain(|item| seen.insert(item));
        lost.amendments.sort_by_key(|signed| signed.amendment.version);
        // An enrolment's later ending is always from an earlier round.
        lost.endings.sort_by_key(|ending| (ending.id, Reverse(ending.from)));
        lost.endings.dedup_by_key(|ending| (ending.id, ending.from));
        self.lost = ledger.lacking(&self.lost);
    }

    pub(super) fn loss(&self) -> Option<Loss> {
        self.mark.loss.map(|(loss, _)| loss)
    }

    /// The commitments that the next recovery must have, as far as the ledger has not got them back since.
    pub(super) fn lost(&self) -> &Commitments {
        &self.lost
    }

    /// What the leader has yet to log. An erasure changes answered rounds with no operator's approval, so the helper takes
    /// only those that it remembers.
    pub(super) fn recovery(&self, ledger: &StreamLedger) -> Commitments {
        ledger.lacking(&Commitments { erasures: self.helpers_erasures.clone(), ..self.lost.clone() })
    }

    /// At least how many readings of the sealed rounds have yet to come back. A gateway that was put back from a copy
    /// too has forgotten them, and cannot tell.
    pub(super) fn missing_readings(&self, ledger: &StreamLedger) -> u64 {
        let SealedData { first_kept, readings, .. } = self.mark.sealed_data;
        readings.saturating_sub(ledger.readings_in(&self.sealed.within(&(first_kept..Round::MAX))))
    }

    /// Stops waiting for the [missing readings](HighWater::missing_readings).
    pub(super) fn give_up_readings(&mut self, ledger: &StreamLedger) {
        self.mark.sealed_data.readings -= self.missing_readings(ledger);
    }

    /// Whether the recovery will end `enrolment` at `from` or earlier.
    pub(super) fn will_end(&self, enrolment: &EnrolmentId, from: Round) -> bool {
        let earliest = self.lost.endings[..self.lost.endings.partition_point(|ending| ending.id <= *enrolment)].last();
        earliest.is_some_and(|ending| ending.id == *enrolment && ending.from <= from)
    }

    /// The loss that `gateway` has yet to make good, if there is one.
    pub(super) fn refill_for(&self, gateway: &PublicKey) -> Option<Digest> {
        self.loss().filter(|loss| loss.needs_refill && !self.mark.refilled.contains(gateway)).map(|loss| loss.id)
    }

    /// Stops waiting for `gateway`.
    pub(super) fn note_refilled(&mut self, gateway: PublicKey) {
        self.mark.refilled.push(gateway);
    }

    pub(super) fn clock(&self) -> SteadyClock {
        self.mark.clock
    }

    pub(super) fn set_clock(&mut self, clock: SteadyClock) {
        self.mark.clock = clock;
    }
}

/// All the stored commitments, and the number of rows that they are in.
fn commitments(store: &dyn Store) -> Result<(Commitments, u64), Error> {
    let (mut all, mut rows) = (Commitments::default(), 0);
    for row in store.scan(tables::COMMITMENTS, ALL) {
        let (key, stored) = row?;
        all.extend(veilsum_store::decode(&stored)?);
        rows = key + 1;
    }
    Ok((all, rows))
}
