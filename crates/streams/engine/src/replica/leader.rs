//! The leader: taking devices' entries, and its operator's orders, into the inbox.

use std::collections::HashMap;
use std::sync::Mutex;

use veilsum_common::text::thousands;
use veilsum_common::time::{Instant, MINUTE};
use veilsum_common::{Digest, Error, Reason, Transport};
use veilsum_core::codec::{Decode, Encode};
use veilsum_protocol::{Announcements, Batch, Entry, Outcome, Receipt, Statement, routes};
use veilsum_sfss::RoundSet;
use veilsum_task::{Offsets, Round, ZoneDigest};

use super::check_in::Bulletin;
use super::exchange::{ExchangeState, Link};
use super::inbox::{Inbox, Slot, Ticket};
use super::ledger::Action;
use super::{Policy, Replica, ReplicaIdentity, State, Stores, lock};

/// How soon an order that the helper refused is put to it again.
const ORDER_INTERVAL: i64 = MINUTE;

/// The leader's own last entries.
#[derive(Default)]
struct Orders {
    entries: Vec<Entry>,
    purge: Option<Round>,
    given: Instant,
    slot: Slot,
}

pub(super) struct Desk {
    pub(super) inbox: Inbox,
    pub(super) link: Link,
    /// Until then, this leader may be one that has lost records.
    pub(super) has_been_level: bool,
    orders: Orders,
}

/// The server that devices and analysts talk to.
pub struct Leader {
    pub(super) replica: Replica,
    /// Locked after the replica's state, where both are.
    pub(super) desk: Mutex<Desk>,
    /// Locked before either.
    pub(super) turn: Mutex<ExchangeState>,
    /// The questions that are being answered, each with whether it is long. Two copies of one take turns, so that the second is free.
    pub(super) answering: Mutex<HashMap<Digest, bool>>,
    /// Never locked together with anything else.
    pub(super) bulletin: Mutex<Bulletin>,
    /// This build's rules for the task's zone, and their digest.
    pub(super) offsets: Offsets,
    pub(super) zone: ZoneDigest,
}

veilsum_core::opaque_debug!(Leader);

impl Leader {
    /// Loads what `stores` hold, which may be nothing.
    pub fn open(identity: ReplicaIdentity, policy: Policy, stores: Stores) -> Result<Leader, Error> {
        let replica = Replica::open(identity, policy, stores)?;
        let inbox = Inbox::open(&mut *replica.state()?)?;
        let desk = Desk { inbox, link: Link::Comparing, has_been_level: false, orders: Orders::default() };
        let offsets = Offsets::of(replica.task().calendar().zone());
        let (turn, answering, bulletin) = Default::default();
        Ok(Leader { replica, desk: Mutex::new(desk), turn, answering, bulletin, zone: offsets.whole_digest(), offsets })
    }

    /// What it has in common with the helper.
    pub fn replica(&self) -> &Replica {
        &self.replica
    }

    /// How it stands with the helper, and the bytes that wait for it.
    pub fn link(&self) -> Result<(Link, u64), Error> {
        lock(&self.desk).map(|desk| (desk.link.clone(), desk.inbox.bytes))
    }

    /// Serves [`routes::KEYS`]: its own announcement, and the helper's if that is up.
    pub fn keys(&self, helper: &dyn Transport) -> Result<Vec<u8>, Error> {
        let fetch =
            || Announcements::decode(&helper.call(routes::PEER_KEYS, &[]).ok()?).ok().map(|Announcements(keys)| keys);
        let mut keys = if matches!(self.link()?.0, Link::Down(_)) { None } else { fetch() }.unwrap_or_default();
        keys.extend(self.replica.announcement()?);
        Ok(Announcements(keys).encode())
    }

    /// Serves several requests to [`routes::UPLOADS`] with one write to the disk, and returns after it.
    pub fn receive(&self, requests: &[&[u8]], now: Instant) -> Vec<Result<Ticket, Error>> {
        let batches: Vec<Result<Batch, Error>> = requests.iter().map(|request| self.read_request(request)).collect();
        self.receive_batches(batches, now)
            .unwrap_or_else(|refusal| requests.iter().map(|_| Err(refusal.clone())).collect())
    }

    pub(super) fn read_request(&self, request: &[u8]) -> Result<Batch, Error> {
        let entries = Batch::claimed_entries(request);
        if request.len() > Batch::MAX_BYTES || entries > Batch::MAX_ENTRIES {
            let [entries, most_entries, most_bytes] =
                [entries, Batch::MAX_ENTRIES, Batch::MAX_BYTES].map(|size| thousands(size as u64));
            let cause =
                format!("the batch has {entries} entries, and the limit is {most_entries} in {most_bytes} bytes");
            return Err(Error::refused(Reason::TooLarge, cause));
        }
        self.replica.decode_batch(request)
    }

    fn receive_batches(
        &self,
        batches: Vec<Result<Batch, Error>>,
        now: Instant,
    ) -> Result<Vec<Result<Ticket, Error>>, Error> {
        let State { admission, ledger, journal, high_water, .. } = &mut *self.replica.state()?;
        let desk = &mut *lock(&self.desk)?;
        if desk.inbox.bytes > admission.policy.backlog_bytes || ledger.holdings.is_congested() {
            return Err(Error::refused(
                Reason::Busy,
                "too many uploads are waiting for the helper, or for a query to end",
            ));
        }
        let (clock, slot, mut parcel, mut uploads) = (admission.clock(now), Slot::default(), Vec::new(), Vec::new());
        let (head, may_have_loss) = (journal.head, high_water.loss().is_some() || high_water.is_above(journal.head));
        let mut receive = |batch: Batch| {
            let (first, mut outcomes) = (parcel.len(), Vec::new());
            let unsealed = admission.unseal(&batch.entries, ledger);
            for (entry, unsealed) in batch.entries.into_iter().zip(unsealed) {
                let action = admission.admit((&entry, unsealed, None), ledger, &clock, desk.inbox.parcels.end);
                // Whatever else the ledger would say, an entry that is still waiting can change.
                let checked = action.and_then(|action| match (&action, ledger.judge(&action)) {
                    (Action::Upload(_), Err(reason)) if reason != Reason::NotEnrolled => Err(reason),
                    (Action::Upload(upload), _) => {
                        uploads.push((upload.enrolment, upload.rounds()));
                        Ok(())
                    }
                    // What a withdrawal drops depends on the seals, so it waits for the recovery.
                    (Action::Withdraw(id, from), Ok(()) | Err(Reason::NotEnrolled)) if may_have_loss => {
                        Err(if high_water.will_end(id, *from) { Reason::Replay } else { Reason::Refilling })
                    }
                    _ => {
                        admission.keep(action);
                        Ok(())
                    }
                });
                outcomes.push(match checked {
                    Ok(()) => Outcome::Received,
                    Err(Reason::NotEnrolled) if !desk.has_been_level => Outcome::Refused(Reason::TryAgain),
                    Err(reason) => Outcome::Refused(reason),
                });
                parcel.extend(checked.ok().map(|()| entry));
            }
            let helper_is_up = !matches!(desk.link, Link::Down(_));
            let place = (parcel.len() > first).then(|| (Slot::clone(&slot), first));
            let head = outcomes.iter().any(|outcome| outcome.is_stored()).then_some(head);
            Ticket { receipt: Receipt { outcomes, helper_is_up, sealed: RoundSet::default(), head }, place }
        };
        let tickets = batches.into_iter().map(|batch| batch.map(&mut receive)).collect();
        if !parcel.is_empty() {
            desk.inbox.push(journal, &self.batch(parcel), &slot)?;
            desk.inbox.note_received(uploads);
        }
        Ok(tickets)
    }

    /// Puts into the inbox the purge that retention calls for, the erasures that are due, and the expulsions of its policy.
    pub fn give_orders(&self, now: Instant) -> Result<(), Error> {
        let state = self.replica.state()?;
        // With no reading there is nothing to erase, and nothing that bears the clock out.
        let first_kept = state.admission.task.first_kept(state.steady(now)).filter(|_| state.ledger.newest.is_some());
        drop(state);
        self.order(first_kept, now)
    }

    pub(super) fn order(&self, first_kept: Option<Round>, now: Instant) -> Result<(), Error> {
        let State { admission, ledger, journal, high_water, .. } = &mut *self.replica.state()?;
        let desk = &mut *lock(&self.desk)?;
        if high_water.loss().is_some() {
            return Ok(());
        }
        let expulsions = admission.policy.revoked_streams.iter().filter_map(|(stream, from)| {
            let from = from.filter(|&from| ledger.judge(&Action::Expel(stream.clone(), from)).is_ok())?;
            Some(Statement::Expulsion { stream: stream.clone(), from })
        });
        // A helper whose steady clock lags would refuse the newest purge for ever, so it is given time for each.
        let outstanding = desk.orders.purge.filter(|&first| first > ledger.summary.first_kept).unwrap_or(Round::MAX);
        let purge = first_kept.map(|first| first.min(outstanding)).filter(|&first| first > ledger.summary.first_kept);
        let requests = ledger.pending_erasures().map(|erasure| erasure.requested);
        let due = requests.filter(|requested| requested.saturating_add(admission.task.erase_within()) <= now);
        let orders: Vec<Entry> = expulsions
            .chain(due.map(Statement::DueErasures))
            .take(Batch::MAX_ENTRIES)
            .chain(purge.map(Statement::Purge))
            .map(|order| Entry::new(order.encode()))
            .collect();
        let is_repeat =
            orders == desk.orders.entries && (desk.orders.given..desk.orders.given + ORDER_INTERVAL).contains(&now);
        if !orders.is_empty() && !is_repeat && desk.link == Link::Level {
            let slot = Slot::default();
            desk.inbox.push(journal, &self.batch(orders.clone()), &slot)?;
            desk.orders = Orders { entries: orders, purge: purge.or(desk.orders.purge), given: now, slot };
        }
        Ok(())
    }

    /// Whether the helper refused the last purge, or to complete an erasure.
    pub fn refused_order(&self) -> Result<Option<Error>, Error> {
        let orders = &lock(&self.desk)?.orders;
        let outcomes = orders.slot.get().and_then(Option::as_ref).map_or(&[][..], |settled| &settled.outcomes);
        Ok(outcomes.contains(&Outcome::Refused(Reason::Early)).then(|| {
            Error::refused(Reason::Early, "the helper refuses to purge, or to complete an erasure")
                .with_fix("give both servers the same `retention` and `erase_within`, and check their clocks")
        }))
    }

    pub(super) fn batch(&self, entries: Vec<Entry>) -> Batch {
        Batch { task: self.replica.task().deployment(), entries }
    }
}
