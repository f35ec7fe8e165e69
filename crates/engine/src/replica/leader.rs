//! The leader: taking devices' entries, and its operator's orders, into the inbox.

use std::sync::Mutex;

use veilsum_protocol::{Announcement, Batch, Entry, Outcome, Reason, Receipt, Refusal, Route, Statement, Transport};
use veilsum_store::Store;
use veilsum_task::Round;
use veilsum_task::text::thousands;
use veilsum_task::time::{Instant, MINUTE};

use super::exchange::{Link, Turn};
use super::inbox::{Inbox, Slot, Ticket};
use super::ledger::Action;
use super::{Founding, Policy, Replica, State, lock};

/// How soon an order that the helper refused is put to it again.
const ORDER_INTERVAL: i64 = MINUTE;

/// The leader's own last entries.
#[derive(Default)]
struct Orders {
    entries: Vec<Entry>,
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
    pub(super) turn: Mutex<Turn>,
}

veilsum_core::opaque_debug!(Leader);

impl Leader {
    /// Loads what `store` holds, which may be nothing.
    pub fn open(founding: Founding, policy: Policy, store: Box<dyn Store>) -> Result<Leader, Refusal> {
        let replica = Replica::open(founding, policy, store)?;
        let inbox = Inbox::open(&mut *replica.state()?)?;
        let desk = Desk { inbox, link: Link::Comparing, has_been_level: false, orders: Orders::default() };
        Ok(Leader { replica, desk: Mutex::new(desk), turn: Mutex::default() })
    }

    /// What it has in common with the helper.
    pub fn replica(&self) -> &Replica {
        &self.replica
    }

    /// How it stands with the helper, and the bytes that wait for it.
    pub fn link(&self) -> Result<(Link, u64), Refusal> {
        lock(&self.desk).map(|desk| (desk.link.clone(), desk.inbox.bytes))
    }

    /// Serves [`Route::Keys`]: its own announcement, and the helper's if that is up.
    pub fn keys(&self, helper: &dyn Transport) -> Result<Vec<u8>, Refusal> {
        let fetch = || Announcement::decode(&helper.call(Route::Keys, &[]).ok()?).ok();
        let mut keys = if matches!(self.link()?.0, Link::Down(_)) { None } else { fetch() }.unwrap_or_default();
        keys.extend(self.replica.announcement()?);
        Ok(Announcement::encode(&keys))
    }

    /// Serves several requests to [`Route::Uploads`] with one write to the disk, and returns after it.
    pub fn receive(&self, requests: &[&[u8]], now: Instant) -> Vec<Result<Ticket, Refusal>> {
        let batches: Vec<Result<Batch, Refusal>> = requests.iter().map(|request| self.read_request(request)).collect();
        self.receive_batches(batches, now)
            .unwrap_or_else(|refusal| requests.iter().map(|_| Err(refusal.clone())).collect())
    }

    fn read_request(&self, request: &[u8]) -> Result<Batch, Refusal> {
        let entries = Batch::claimed_entries(request);
        if request.len() > Batch::MAX_BYTES || entries > Batch::MAX_ENTRIES {
            let [entries, most_entries, most_bytes] =
                [entries, Batch::MAX_ENTRIES, Batch::MAX_BYTES].map(|size| thousands(size as u64));
            let cause =
                format!("the batch has {entries} entries, and the limit is {most_entries} in {most_bytes} bytes");
            return Err(Refusal::new(Reason::TooLarge, cause));
        }
        self.replica.decode_batch(request)
    }

    fn receive_batches(
        &self,
        batches: Vec<Result<Batch, Refusal>>,
        now: Instant,
    ) -> Result<Vec<Result<Ticket, Refusal>>, Refusal> {
        let State { gate, ledger, journal, .. } = &mut *self.replica.state()?;
        let desk = &mut *lock(&self.desk)?;
        if desk.inbox.bytes > gate.policy.backlog_bytes || ledger.holdings.is_congested() {
            return Err(Refusal::new(
                Reason::Busy,
                "too many uploads are waiting for the helper, or for a query to end",
            ));
        }
        let (clock, slot, mut parcel) = (gate.clock(now), Slot::default(), Vec::new());
        let mut receive = |batch: Batch| {
            let (first, mut outcomes) = (parcel.len(), Vec::new());
            for entry in batch.entries {
                let action = gate.admit(&entry, ledger, &clock, desk.inbox.parcels.end);
                // Whatever else the ledger would say, an entry that is still waiting can change.
                let checked = action.and_then(|action| match ledger.judge(&action) {
                    Err(reason) if reason != Reason::NotEnrolled && matches!(action, Action::Upload(_)) => Err(reason),
                    _ => Ok(()),
                });
                outcomes.push(match checked {
                    Ok(()) => Outcome::Received,
                    Err(Reason::NotEnrolled) if !desk.has_been_level => Outcome::Refused(Reason::TryAgain),
                    Err(reason) => Outcome::Refused(reason),
                });
                parcel.extend(checked.ok().map(|()| entry));
            }
            let (closed, helper_is_up) = (ledger.closed_for(&outcomes), !matches!(desk.link, Link::Down(_)));
            let place = (parcel.len() > first).then(|| (Slot::clone(&slot), first));
            Ticket { receipt: Receipt { outcomes, helper_is_up, closed }, place }
        };
        let tickets = batches.into_iter().map(|batch| batch.map(&mut receive)).collect();
        if !parcel.is_empty() {
            desk.inbox.push(journal, &self.batch(parcel), &slot)?;
        }
        Ok(tickets)
    }

    /// Puts into the inbox the purge that retention calls for, and the expulsions of its policy.
    pub fn give_orders(&self, now: Instant) -> Result<(), Refusal> {
        self.order(self.replica.task().first_kept(now), now)
    }

    pub(super) fn order(&self, first_kept: Option<Round>, now: Instant) -> Result<(), Refusal> {
        let State { gate, ledger, journal, .. } = &mut *self.replica.state()?;
        let desk = &mut *lock(&self.desk)?;
        let expulsions = gate.policy.revoked_streams.iter().filter_map(|(stream, from)| {
            let from = from.filter(|&from| ledger.judge(&Action::Expel(stream.clone(), from)).is_ok())?;
            Some(Statement::Expulsion { stream: stream.clone(), from })
        });
        let purge = first_kept.filter(|&first| first > ledger.first_kept).map(Statement::Purge);
        let orders: Vec<Entry> =
            expulsions.take(Batch::MAX_ENTRIES).chain(purge).map(|order| Entry::new(order.encode())).collect();
        let is_repeat = orders == desk.orders.entries && now < desk.orders.given + ORDER_INTERVAL;
        if !orders.is_empty() && !is_repeat && desk.link == Link::Level {
            let slot = Slot::default();
            desk.inbox.push(journal, &self.batch(orders.clone()), &slot)?;
            desk.orders = Orders { entries: orders, given: now, slot };
        }
        Ok(())
    }

    /// Whether the helper refused the last purge.
    pub fn refused_order(&self) -> Result<Option<Refusal>, Refusal> {
        let orders = &lock(&self.desk)?.orders;
        let outcomes = orders.slot.get().and_then(Option::as_ref).map_or(&[][..], |settled| &settled.outcomes);
        Ok(outcomes.contains(&Outcome::Refused(Reason::Early)).then(|| {
            Refusal::new(Reason::Early, "the helper refuses to purge")
                .with_fix("give both servers the same `retention`, and check their clocks")
        }))
    }

    pub(super) fn batch(&self, entries: Vec<Entry>) -> Batch {
        Batch { task: self.replica.task().digest(), entries }
    }
}
