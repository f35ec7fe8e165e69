//! One of the two servers: its engine, and what it keeps to itself around it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use getrandom::SysRng;
use veilsum_common::{Cancellation, Error, random_key};
use veilsum_core::prf::SymmetricKey;
use veilsum_core::{Role, Secret};
use veilsum_engine::{Accounts, AwaitingCharge, Backend, Blinding, Draft, Standalone};
use veilsum_task::Task;

#[derive(Debug)]
pub(crate) struct Server {
    pub(crate) engine: Standalone,
    /// The server's data never changes once it has answered, so one serves throughout.
    blinding: Blinding,
    noise_key: SymmetricKey,
    accounts: Mutex<Accounts>,
}

impl Server {
    pub(crate) fn new(task: &Task, role: Role, common_key: &SymmetricKey) -> Result<Server, Error> {
        let engine = Standalone::new(task, role, Backend::fastest());
        engine.set_walk_cache_limit((veilsum_common::defaults::WALK_CACHE_MIB as usize) << 20);
        Ok(Server {
            engine,
            blinding: Blinding::new(common_key, &task.digest()),
            noise_key: random_key(&mut SysRng)?,
            accounts: Mutex::new(Accounts::new(task)),
        })
    }

    pub(crate) fn receive<'a>(
        &mut self,
        messages: impl Iterator<Item = (&'a Secret<Vec<u8>>, &'a Vec<u8>)>,
    ) -> Result<(), Error> {
        for (enrolment, upload) in messages {
            self.engine.enrol(enrolment.expose())?;
            self.engine.ingest(upload)?;
        }
        Ok(())
    }

    pub(crate) fn draft(
        &self,
        plan: &[u8],
        progress: &(dyn Fn(u64) + Sync),
        cancellation: &Cancellation,
    ) -> Result<Draft, Error> {
        self.engine.share_until(plan, &self.blinding, progress, cancellation)
    }

    pub(crate) fn accounts(&self) -> MutexGuard<'_, Accounts> {
        self.accounts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn pay_and_release(&self, awaiting: AwaitingCharge) -> Result<Vec<u8>, Error> {
        let paid = self.accounts().pay(awaiting.charge())?;
        awaiting.release(paid, &self.noise_key)
    }
}
