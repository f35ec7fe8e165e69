//! The leader's way out of a loss: wait for the gateways, and then log what must not be forgotten.
//!
//! The order matters. Readings that gateways send again count at once only while their rounds are unsealed, and a
//! withdrawal drops other readings before its seals are back than it did the first time. So until the recovery the leader
//! takes readings, enrolments and erasures, and no query, withdrawal or expulsion.

use veilsum_common::text::{counted, quote_list};
use veilsum_common::{Error, Reason, Transport};
use veilsum_core::codec::Encode;
use veilsum_protocol::{Entry, Statement};

use super::{Credential, Leader, State};

impl State {
    /// The gateways that have yet to send again what both servers have lost. A revoked one counts, as its devices go on.
    pub(super) fn awaited_gateways(&self) -> impl Iterator<Item = &Credential> {
        let is_awaited = |gateway: &&Credential| self.high_water.refill_for(&gateway.key).is_some();
        self.admission.policy.gateways.iter().filter(is_awaited)
    }
}

impl Leader {
    /// Logs the amendments and erasures that both servers have lost. The logs must be level.
    pub(super) fn put_back_early(&self, helper: &dyn Transport) -> Result<(), Error> {
        let lost = self.replica.state().map(|state| state.high_water.recovery(&state.ledger))?;
        let erasures = Some(lost.erasures).filter(|marks| !marks.is_empty()).map(Statement::LostErasures);
        let mut statements = lost.amendments.into_iter().map(Statement::Amendment).chain(erasures);
        statements.try_for_each(|statement| self.log_once(&statement, helper))
    }

    /// Logs the recovery from a loss, if there is one. Fails while it waits for a gateway. The logs must be level.
    pub(super) fn recover(&self, helper: &dyn Transport) -> Result<(), Error> {
        let state = self.replica.state()?;
        if state.high_water.loss().is_none() {
            return Ok(());
        }
        let awaited: Vec<String> = state.awaited_gateways().map(|gateway| gateway.name.clone()).collect();
        if !awaited.is_empty() {
            let cause = format!(
                "both servers were restored from backups, and lack readings until these gateways have uploaded: {}",
                quote_list(&awaited)
            );
            let fix = "run `veilsum upload FOLDER` at each; if one is gone for good, the leader's operator runs `veilsum resume`";
            return Err(Error::refused(Reason::Refilling, cause).with_fix(fix));
        }
        if let missing @ 1.. = state.high_water.missing_readings(&state.ledger) {
            let cause = format!(
                "both servers were restored from backups, and no gateway has sent {} of rounds that were queried",
                counted(missing, "lost reading")
            );
            let fix = "upload from each gateway's newest folder; to go on without them, the leader's operator runs `veilsum resume`";
            return Err(Error::refused(Reason::Refilling, cause).with_fix(fix));
        }
        let recovery = Entry::new(state.high_water.recovery(&state.ledger).encode());
        drop(state);
        self.log_now(&recovery, helper).map(drop)
    }

    /// Gives up on what gateways have not sent again after a loss, so that queries are answered without it. Returns the
    /// names of these gateways.
    pub fn resume(&self, helper: &dyn Transport) -> Result<Vec<String>, Error> {
        self.level(helper)?;
        let mut state = self.replica.state()?;
        let awaited: Vec<Credential> = state.awaited_gateways().cloned().collect();
        let State { high_water, ledger, .. } = &mut *state;
        for gateway in &awaited {
            high_water.note_refilled(gateway.key);
        }
        high_water.give_up_readings(ledger);
        high_water.save(ledger)?;
        drop(state);
        self.apply_approvals(helper)?;
        self.recover(helper)?;
        Ok(awaited.into_iter().map(|gateway| gateway.name).collect())
    }
}
