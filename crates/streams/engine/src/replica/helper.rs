//! The helper: judge the leader's batches, and keep the same log.

use std::sync::Mutex;

use veilsum_common::time::Instant;
use veilsum_common::{Error, Reason};
use veilsum_core::codec::{Decode, Encode};
use veilsum_protocol::{Batch, ErasureMark, Outcome, Proposal, Reply, Verdicts};
use veilsum_store::Durability;

use super::answer::Held;
use super::ledger::Action;
use super::{Policy, Replica, ReplicaIdentity, State, Stores, diverged, verification};

/// The server that only the leader talks to.
pub struct Helper {
    pub(super) replica: Replica,
    /// Locked before the replica's state.
    pub(super) held: Mutex<Vec<Held>>,
}

veilsum_core::opaque_debug!(Helper);

impl Helper {
    /// Loads what `stores` hold, which may be nothing.
    pub fn open(identity: ReplicaIdentity, policy: Policy, stores: Stores) -> Result<Helper, Error> {
        Replica::open(identity, policy, stores).map(|replica| Helper { replica, held: Mutex::default() })
    }

    /// What it has in common with the leader.
    pub fn replica(&self) -> &Replica {
        &self.replica
    }

    /// Serves [`PEER_LOG`](veilsum_protocol::routes::PEER_LOG), for a caller known to be the leader.
    pub fn append(&self, request: &[u8], now: Instant) -> Result<Vec<u8>, Error> {
        let Proposal { mut record, checks } = Proposal::decode(request)?;
        let mut entries = self.replica.decode_batch(&record.batch)?.entries;
        let shares = verification::attach(&mut entries, checks)?;
        let state = &mut *self.replica.state()?;
        let own = state.journal.head;
        state.journal.confirmed = record.after.position.min(own.position);
        if record.after.position < own.position {
            let next = state.journal.record_after(record.after.position)?;
            let lacking = || {
                diverged(format_args!(
                    "the helper's log does not go on from the leader's record {}",
                    record.after.position
                ))
            };
            return Ok(Reply::Ahead(next.filter(|next| next.after == record.after).ok_or_else(lacking)?).encode());
        }
        if record.after != own {
            return Ok(Reply::At(own).encode());
        }
        if record.verdicts.is_none() {
            state.high_water.level_at(own, &mut state.ledger)?;
        }
        if entries.is_empty() {
            let short = |loss| Reply::Short(loss, state.ledger.lacking(state.high_water.lost()));
            return Ok(state.high_water.loss().map_or(Reply::At(own), short).encode());
        }
        if state.ledger.holdings.is_congested() {
            return Err(Error::refused(Reason::Busy, "too many uploads are waiting for a query to end at the helper"));
        }

        let digest = own.with_batch(&record.batch);
        if let Some(verdicts) = &record.verdicts {
            // Its own MAC shows that this helper gave these verdicts, before it lost the record.
            let head = own.next(&digest, &verdicts.outcomes);
            if verdicts.mac != self.replica.mac(&head.digest) {
                return Err(diverged("the leader's next record is not one that the helper judged"));
            }
            let actions = state.admission.reopen(&record, &state.ledger)?;
            state.commit(&record, head, actions, None, Durability::Now)?;
            state.ledger.holdings.unpin(head.position);
            state.repaired += 1;
            return Ok(Reply::At(head).encode());
        }
        if Batch::has_final_seals(&record.batch) {
            return Err(Reason::Malformed.into());
        }
        let (clock, unsealed) = (state.admission.clock(now), state.admission.unseal(&entries, &state.ledger));
        let actions: Vec<_> = entries
            .iter()
            .zip(unsealed)
            .zip(&shares)
            .map(|((entry, unsealed), share)| {
                state
                    .admission
                    .admit((entry, unsealed, share.as_ref()), &state.ledger, &clock, 0)
                    .and_then(|action| state.check_loss(action))
            })
            .collect();
        state.admission.forget(1);
        let outcomes: Vec<Outcome> = actions
            .iter()
            .map(|action| action.as_ref().map_or_else(|&reason| Outcome::Refused(reason), |_| Outcome::Accepted))
            .collect();
        let head = own.next(&digest, &outcomes);
        let verdicts = Verdicts { outcomes, mac: self.replica.mac(&head.digest) };
        record.verdicts = Some(verdicts.clone());
        state.commit(&record, head, actions, None, Durability::Now)?;
        Ok(Reply::Judged(verdicts).encode())
    }
}

impl State {
    /// After a loss the helper takes no query before a recovery that has all that the helper itself remembers.
    fn check_loss(&self, action: Action) -> Result<Action, Reason> {
        if let Action::Seal(_) = action {
            self.high_water.check_admitted()?;
        }
        let is_remembered = |erasure: &ErasureMark| self.high_water.lost().erasures.contains(erasure);
        let is_allowed = match &action {
            Action::EraseAgain(marks) => marks.iter().all(is_remembered),
            _ if self.high_water.loss().is_none() => true,
            Action::Seal(_) | Action::Charge(_) => false,
            Action::Recover(recovery) => {
                let lacking = self.ledger.lacking(self.high_water.lost());
                // A recovery only lists these, so they must be in force before it.
                lacking.erasures.is_empty() && lacking.amendments.is_empty() && recovery.covers(&lacking)
            }
            _ => true,
        };
        if is_allowed { Ok(action) } else { Err(Reason::TryAgain) }
    }
}
