//! The leader: take devices' entries, and bring the helper's log level with its own.

use std::sync::Mutex;

use veilsum_protocol::{
    Announcement, Append, Batch, Entry, Head, Outcome, Reason, Receipt, Refusal, Reply, Route, Statement, Transport,
};
use veilsum_store::{Durability, Store};
use veilsum_task::text::thousands;
use veilsum_task::time::{Instant, MINUTE};

use super::inbox::{Inbox, Parcel, Slot, Ticket};
use super::ledger::Action;
use super::{Founding, Policy, Replica, State, diverged, lock, storage};

/// How soon an order that the helper refused is put to it again.
const ORDER_INTERVAL: i64 = MINUTE;

/// How the leader stands with the helper.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    /// The logs have yet to be compared, or one is being repaired.
    Comparing,
    /// The logs were level at the last exchange.
    Level,
    /// The last exchange failed.
    Down(Refusal),
}

struct Desk {
    inbox: Inbox,
    link: Link,
    /// Until then, this leader may be one that has lost records.
    has_been_level: bool,
    /// The leader's own last orders, and when it gave them.
    orders: (Vec<Entry>, Instant),
}

/// The server that devices and analysts talk to.
pub struct Leader {
    pub(super) replica: Replica,
    /// Locked after the replica's state, where both are.
    desk: Mutex<Desk>,
    /// Held throughout an exchange. It has the helper's head while that is behind.
    exchanging: Mutex<Option<Head>>,
}

veilsum_core::opaque_debug!(Leader);

impl Leader {
    /// Loads what `store` holds, which may be nothing.
    pub fn open(founding: Founding, policy: Policy, store: Box<dyn Store>) -> Result<Leader, Refusal> {
        let replica = Replica::open(founding, policy, store)?;
        let inbox = Inbox::open(&mut *replica.state()?)?;
        let desk = Desk { inbox, link: Link::Comparing, has_been_level: false, orders: (Vec::new(), Instant::MIN) };
        Ok(Leader { replica, desk: Mutex::new(desk), exchanging: Mutex::new(None) })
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
        let State { gate, ledger, journal, .. } = &mut *self.replica.state()?;
        let desk = &mut *lock(&self.desk)?;
        let expulsions = gate.policy.revoked_streams.iter().filter_map(|(stream, from)| {
            let from = from.filter(|&from| ledger.judge(&Action::Expel(stream.clone(), from)).is_ok())?;
            Some(Statement::Expulsion { stream: stream.clone(), from })
        });
        let purge =
            self.replica.task().first_kept(now).filter(|&first| first > ledger.first_kept).map(Statement::Purge);
        let orders: Vec<Entry> =
            expulsions.take(Batch::MAX_ENTRIES).chain(purge).map(|order| Entry::new(order.encode())).collect();
        let is_repeat = orders == desk.orders.0 && now < desk.orders.1 + ORDER_INTERVAL;
        if !orders.is_empty() && !is_repeat && desk.link == Link::Level {
            desk.inbox.push(journal, &self.batch(orders.clone()), &Slot::default())?;
            desk.orders = (orders, now);
        }
        Ok(())
    }

    /// Logs an entry that the leader has checked, and returns the length of the log with it.
    pub(super) fn log(&self, entry: Entry, helper: &dyn Transport) -> Result<u64, Refusal> {
        let slot = Slot::default();
        {
            let journal = &mut self.replica.state()?.journal;
            lock(&self.desk)?.inbox.push(journal, &self.batch(vec![entry]), &slot)?;
        }
        loop {
            match slot.get() {
                None => drop(self.exchange(helper)?),
                Some(None) => return Err(Reason::TryAgain.into()),
                Some(Some(settled)) => match settled.outcomes[..] {
                    [Outcome::Refused(reason)] => return Err(reason.into()),
                    _ => return Ok(settled.position),
                },
            }
        }
    }

    /// Makes one round trip to the helper: to pass on what waits, to repair either log, or only to
    /// compare them. Returns whether there is more to do.
    pub fn exchange(&self, helper: &dyn Transport) -> Result<bool, Refusal> {
        let mut behind = lock(&self.exchanging)?;
        let exchanged = self.try_exchange(helper, &mut behind);
        let mut desk = lock(&self.desk)?;
        desk.link = exchanged.clone().unwrap_or_else(Link::Down);
        desk.has_been_level |= desk.link == Link::Level;
        exchanged.inspect_err(|_| desk.inbox.give_up())?;
        Ok(desk.link != Link::Level || !desk.inbox.parcels.is_empty())
    }

    fn try_exchange(&self, helper: &dyn Transport, behind: &mut Option<Head>) -> Result<Link, Refusal> {
        let (append, parcels) = self.next_append(behind.take())?;
        let reply = Reply::decode(&helper.call(Route::PeerLog, &append.encode())?)?;
        let state = &mut *self.replica.state()?;
        let own = state.journal.head;
        match reply {
            Reply::Judged(verdicts) if !parcels.is_empty() => {
                self.adopt(state, &Append { verdicts: Some(verdicts), ..append }, &parcels)?;
            }
            Reply::At(head) if head == own => {}
            Reply::At(head) if head.position < own.position => {
                *behind = Some(head);
                return Ok(Link::Comparing);
            }
            // A late copy of a record for repair came first, so the helper is further on than it said.
            Reply::Ahead(_) if append.after != own => return Ok(Link::Comparing),
            Reply::Ahead(record) => {
                let parcels =
                    lock(&self.desk)?.inbox.matching(&state.journal, &Batch::decode(&record.batch)?.entries)?;
                self.adopt(state, &record, &parcels)?;
                state.repaired += u64::from(parcels.is_empty());
                return Ok(Link::Comparing);
            }
            _ => return Err(diverged(format_args!("they disagree on record {}", own.position))),
        }
        state.journal.confirmed = state.journal.head.position;
        Ok(Link::Level)
    }

    fn next_append(&self, behind: Option<Head>) -> Result<(Append, Vec<Parcel>), Refusal> {
        let state = self.replica.state()?;
        let desk = lock(&self.desk)?;
        if let Some(head) = behind {
            let record =
                state.journal.record_after(head.position).map_err(storage)?.filter(|record| record.after == head);
            let lacking =
                || diverged(format_args!("the leader's log does not go on from the helper's record {}", head.position));
            return Ok((record.ok_or_else(lacking)?, Vec::new()));
        }
        let (entries, parcels) =
            if desk.link == Link::Level { desk.inbox.front(&state.journal)? } else { Default::default() };
        let after = state.journal.head;
        drop((desk, state));
        let batch = self.batch(entries).encode();
        Ok((Append { after, stamp: self.replica.stamp(&after.with_batch(&batch)), batch, verdicts: None }, parcels))
    }

    /// The record need not be durable yet: the helper has it, and the inbox has its entries until it is.
    fn adopt(&self, state: &mut State, record: &Append, parcels: &[Parcel]) -> Result<(), Refusal> {
        let (own, desk) = (state.journal.head, &mut *lock(&self.desk)?);
        let digest = own.with_batch(&record.batch);
        let verdicts =
            record.verdicts.as_ref().filter(|_| record.after == own && record.stamp == self.replica.stamp(&digest));
        let verdicts = verdicts.ok_or_else(|| diverged("the helper's next record is not one that the leader sent"))?;
        let (head, actions) = (own.next(&digest, &verdicts.outcomes), state.gate.reopen(record)?);
        let outcomes = state.commit(record, head, actions, Some(desk.inbox.removal(parcels)), Durability::Later)?;
        desk.inbox.settle(parcels, &outcomes, &state.ledger, head.position);
        state.gate.forget(desk.inbox.parcels.start);
        Ok(())
    }

    fn batch(&self, entries: Vec<Entry>) -> Batch {
        Batch { task: self.replica.task().digest(), entries }
    }
}
