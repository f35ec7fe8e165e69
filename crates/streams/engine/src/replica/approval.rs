//! What takes both operators: admitting held changes, and amending the task.
//!
//! Each server records its own operator's approval. The leader logs what both have approved, and the helper checks that
//! against its own record, so neither operator can act alone.

use veilsum_common::{Error, Reason, Transport};
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::message;
use veilsum_protocol::{Amendment, Amendments, ApprovalRequest, Approvals, Entry, SignedAmendment, Statement, routes};
use veilsum_store::{Change, Durability, Store};
use veilsum_task::{Round, Task, Version};

use super::{HeldChanges, Helper, Leader, Link, Replica, State, tables};

const KEY: u64 = 3;

/// One operator's approvals. They are in the database, so that after a restore their positions still mean the same records.
#[derive(Clone, Default)]
pub(super) struct Approved {
    /// The changes that the log held up to this position may be admitted.
    pub(super) admits_through: u64,
    amendment: Option<Amendment>,
}

message!(Approved = StoredApprovals { admits_through, amendment });

impl Approved {
    pub(super) fn load(store: &dyn Store) -> Result<Approved, Error> {
        Ok(store.load(tables::STATE, KEY)?.unwrap_or_default())
    }
}

impl State {
    fn approve(&mut self, approved: Approved) -> Result<(), Error> {
        self.journal.write(&[Change::put(tables::STATE, KEY, &approved)], Durability::Now)?;
        (self.admission.approved, self.is_amendment_disputed) = (approved, false);
        Ok(())
    }

    /// Whether this operator has admitted anything that still waits.
    pub(super) fn has_approved(&self) -> bool {
        let through = self.admission.approved.admits_through;
        self.ledger.holds_through(through) || self.high_water.unadmitted().is_some_and(|position| position <= through)
    }

    /// The amendment that this operator has approved, unless it is in force, and the task that it would make.
    pub(super) fn pending_amendment(&self) -> Option<(&Amendment, Result<Task, Error>)> {
        let amendment =
            self.admission.approved.amendment.as_ref().filter(|own| own.version > self.ledger.task.version())?;
        Some((amendment, self.ledger.amended(amendment)))
    }
}

impl Replica {
    /// Approves the changes that are held now, and no later ones, and says how much that is. They count once the other
    /// operator has approved them too.
    pub fn admit(&self) -> Result<HeldChanges, Error> {
        let state = &mut *self.state()?;
        state.approve(Approved { admits_through: state.journal.head.position, ..state.admission.approved.clone() })?;
        Ok(state.ledger.held_in(&(Round::MIN..Round::MAX).into()))
    }

    /// Approves the task file `text` from round `start` on, in place of any amendment that is not in force yet. Returns the
    /// task that it makes once the other operator has approved the same.
    pub fn amend(&self, text: &str, start: Round) -> Result<Task, Error> {
        let state = &mut *self.state()?;
        let present = &state.ledger.task;
        if present.start() == start && present.is_spelled_like(&Task::parse(text)?) {
            return Ok(Task::clone(present));
        }
        let amendment = Amendment { version: present.version() + 1, start, text: text.into() };
        let task = state.ledger.amended(&amendment)?;
        state.approve(Approved { amendment: Some(amendment), ..state.admission.approved.clone() })?;
        Ok(task)
    }

    /// The number of the task's latest version.
    pub fn version(&self) -> Result<Version, Error> {
        Ok(self.state()?.ledger.task.version())
    }

    /// The amendments that are in force.
    pub fn amendments(&self) -> Result<Amendments, Error> {
        Ok(Amendments(self.state()?.ledger.amendments.clone()))
    }
}

impl Leader {
    /// Logs whatever both operators have approved, after any amendments and erasures that both servers have lost.
    pub fn apply_approvals(&self, helper: &dyn Transport) -> Result<(), Error> {
        self.put_back_early(helper)?;
        let state = self.replica.state()?;
        let (through, admitted) = (state.admission.approved.admits_through, state.ledger.summary.admitted);
        let amendment = state.pending_amendment().filter(|(_, task)| task.is_ok()).map(|(own, _)| own.clone());
        if !state.has_approved() && amendment.is_none() {
            return Ok(());
        }
        drop(state);
        let helpers =
            Approvals::decode(&helper.call(routes::PEER_APPROVALS, &ApprovalRequest(amendment.clone()).encode())?)?;
        if through.min(helpers.admits_through) > admitted {
            self.log_once(&Statement::Admit(through.min(helpers.admits_through)), helper)?;
        }
        let is_disputed = amendment.is_some() && helpers.has_amendment && helpers.signature.is_none();
        self.replica.state()?.is_amendment_disputed = is_disputed;
        if let Some((amendment, helpers)) = amendment.zip(helpers.signature) {
            let leaders = self.replica.identity.keys.sign(&amendment.encode());
            self.log_once(&Statement::Amendment(SignedAmendment { amendment, leaders, helpers }), helper)?;
        }
        Ok(())
    }

    /// [`Leader::apply_approvals`] for a request that is served without the helper too.
    pub fn try_approvals(&self, helper: &dyn Transport) -> Result<(), Error> {
        if self.link()?.0 == Link::Level {
            // If this fails, the next request or tick tries again.
            drop(self.apply_approvals(helper));
        }
        Ok(())
    }

    /// Serves [`routes::AMENDMENTS`].
    pub fn amendments(&self, helper: &dyn Transport) -> Result<Vec<u8>, Error> {
        self.level_once(helper)?;
        self.try_approvals(helper)?;
        Ok(self.replica.amendments()?.encode())
    }

    /// Another request may have logged the same a moment ago, and readings may have overtaken an amendment. The status shows
    /// the latter.
    pub(super) fn log_once(&self, statement: &Statement, helper: &dyn Transport) -> Result<(), Error> {
        match self.log_now(&Entry::new(statement.encode()), helper) {
            Err(refusal) if !matches!(refusal.reason(), Reason::Replay | Reason::Amended) => Err(refusal),
            _ => Ok(()),
        }
    }
}

impl Helper {
    /// Serves [`routes::PEER_APPROVALS`].
    pub fn approvals(&self, request: &[u8]) -> Result<Vec<u8>, Error> {
        let (ApprovalRequest(leaders), state) = (ApprovalRequest::decode(request)?, &mut *self.replica.state()?);
        let own = state.pending_amendment().map(|(_, task)| task);
        let is_own = |leaders: &&Amendment| match (&own, state.ledger.amended(leaders)) {
            (Some(Ok(own)), Ok(leaders)) => own.start() == leaders.start() && own.is_spelled_like(&leaders),
            _ => false,
        };
        let signature =
            leaders.as_ref().filter(is_own).map(|leaders| self.replica.identity.keys.sign(&leaders.encode()));
        state.is_amendment_disputed = own.is_some() && leaders.is_some() && signature.is_none();
        let admits_through = state.admission.approved.admits_through;
        Ok(Approvals { admits_through, has_amendment: own.is_some(), signature }.encode())
    }
}
