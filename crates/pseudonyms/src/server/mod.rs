//! One of the T servers.

mod allowance;
mod batches;
mod ledger;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard};

use getrandom::SysRng;
use veilsum_common::time::Instant;
use veilsum_common::{Error, Reason};
use veilsum_core::codec::Encode;
use veilsum_oprf::{Batch, Evaluation, Material, Quorum, ServerKey, Step};
use veilsum_party::PublicKey;
use veilsum_store::{Change, Store};

use crate::message::{BatchId, Request, ServerMessage, Stock};
use crate::usage::Usage;
use crate::{Backend, Forecast, malformed, storage, tables};
use allowance::Allowance;
use batches::Batches;
use ledger::MaterialLedger;

/// A server with its database. Any number of threads may use it at once.
pub struct Server {
    key: ServerKey,
    state: Mutex<State>,
}

veilsum_core::opaque_debug!(Server);

struct State {
    store: Box<dyn Store>,
    ledger: MaterialLedger,
    /// What each may have in a day.
    clients: HashMap<PublicKey, u64>,
    batches: Batches,
}

/// A server's state, for its operator.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// One for each back end and quorum that it has ever had material for.
    pub supplies: Vec<Supply>,
    /// One for each back end that it has used lately.
    pub forecasts: Vec<Forecast>,
    /// The clients that it trusts.
    pub clients: usize,
    /// The batches that are under way.
    pub open_batches: usize,
}

/// The material of one back end and one quorum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Supply {
    /// What it is for.
    pub backend: Backend,
    /// Who can use it.
    pub quorum: Quorum,
    /// The evaluations that it is still good for.
    pub left: u64,
    /// The evaluations that are spent.
    pub spent: u64,
}

impl Server {
    /// Opens its database, which is new or its own. It trusts no client yet.
    pub fn open(key: ServerKey, mut store: Box<dyn Store>) -> Result<Server, veilsum_common::Error> {
        store.claim(&[key.deployment(), [key.number(); 32]])?;
        let ledger = MaterialLedger::load(&*store)?;
        let state = State { store, ledger, clients: HashMap::new(), batches: Batches::default() };
        Ok(Server { key, state: Mutex::new(state) })
    }

    /// Replaces the clients that it trusts: each one's signing key, and the evaluations that it may have in a day.
    pub fn trust(&self, clients: impl IntoIterator<Item = (PublicKey, u64)>) -> Result<(), Error> {
        self.state()?.clients = clients.into_iter().collect();
        Ok(())
    }

    /// Keeps a parcel from the dealer, durably. Returns false if it has had that preprocessing batch before.
    pub fn deliver(&self, parcel: Vec<u8>) -> Result<bool, Error> {
        let preprocessing = self.unpack(&parcel)?.0.preprocessing();
        let State { store, ledger, .. } = &mut *self.state()?;
        ledger.stock(&mut **store, preprocessing, parcel).map_err(storage)
    }

    /// Answers a client's signed request.
    pub fn handle(&self, request: &[u8], now: Instant) -> Result<Vec<u8>, Error> {
        let (client, request) = Request::open(request, &self.key.deployment(), self.key.number())?;
        let per_day = *self.state()?.clients.get(&client).ok_or_else(|| {
            Error::refused(Reason::Credential, "the client is not trusted")
                .with_fix("give its card.toml to the server's operator, for `veilsum oprf trust`")
        })?;
        let (batch, step) = match request {
            Request::Stock => return self.stock(&client, per_day, now),
            Request::Begin { preprocessing, share, ticket } => {
                self.begin((client, per_day), preprocessing, share, ticket, now)?
            }
            Request::Step { batch, messages } => {
                let evaluation = self.state()?.batches.take(&batch, &client)?;
                (batch, evaluation.step(&messages))
            }
        };
        let batches = &mut self.state()?.batches;
        batches.end(&batch);
        let Step { next, bytes, .. } = step.map_err(malformed)?;
        if next.is_some() {
            batches.put(batch, client, next, now);
        }
        Ok(ServerMessage { first_item: batch.1, bytes: &bytes }.encode())
    }

    /// The server's state. This also frees the batches that their clients have left.
    pub fn report(&self, now: Instant) -> Result<Report, Error> {
        let (mut state, mut supplies) = (self.state()?, BTreeMap::new());
        state.batches.expire(now);
        for (preprocessing, left) in state.ledger.preprocessed() {
            let Some(backend) = Backend::of(preprocessing.protocol) else { continue };
            let empty = Supply { backend, quorum: preprocessing.quorum, left: 0, spent: 0 };
            let supply = supplies.entry((backend, preprocessing.quorum)).or_insert(empty);
            supply.left += u64::from(left);
            supply.spent += u64::from(preprocessing.count - left);
        }
        let (supplies, usage) = (Vec::from_iter(supplies.into_values()), load_usage(&*state.store)?);
        let forecast = |&backend: &Backend| {
            let own = supplies.iter().filter(|supply| supply.backend == backend);
            usage.forecast(backend, own.map(|supply| (supply.quorum, supply.left)), now)
        };
        let forecasts = Backend::ALL.iter().filter_map(forecast).collect();
        Ok(Report { supplies, forecasts, clients: state.clients.len(), open_batches: state.batches.len() })
    }

    fn stock(&self, client: &PublicKey, per_day: u64, now: Instant) -> Result<Vec<u8>, Error> {
        let mut state = self.state()?;
        state.batches.check_room(client, now)?;
        let allowance = Allowance::load(&*state.store, client, per_day, now).map_err(storage)?.left();
        Ok(Stock { allowance, preprocessed: state.ledger.preprocessed().filter(|&(_, left)| left > 0).collect() }
            .encode())
    }

    /// An error outside the step means that nothing was begun.
    fn begin(
        &self,
        (client, per_day): (PublicKey, u64),
        preprocessing: [u8; 16],
        share: &[u8],
        ticket: Option<ServerMessage<'_>>,
        now: Instant,
    ) -> Result<(BatchId, Result<Step, veilsum_oprf::Error>), Error> {
        let count = u32::try_from(share.len() / 16).ok().filter(|&count| count > 0 && share.len().is_multiple_of(16));
        let count = count.ok_or_else(|| Error::refused(Reason::Malformed, "the share is not whole blocks"))?;
        // One lock over the reading of the parcel too, so that only one preprocessing batch at a time is in memory without a place.
        let mut state = self.state()?;
        let State { store, ledger, batches, .. } = &mut *state;
        batches.check_room(&client, now)?;
        let allowance = Allowance::load(&**store, &client, per_day, now).map_err(storage)?;
        let charge = allowance.charge(count.into()).ok_or(Reason::RateLimited)?;
        let (material, backend) = self.unpack(ledger.parcel(&**store, &preprocessing)?.expose())?;
        self.check_ticket(&material, &client, count, ticket)?;

        let mut usage = load_usage(&**store)?;
        usage.record(backend, Some(material.preprocessing().quorum), count.into(), now);
        let records = [charge, Change::put(tables::USAGE, 0, &usage)];
        let spent =
            ledger.spend(&mut **store, &preprocessing, (ticket.map(|ticket| ticket.first_item), count), records)?;
        let batch = Batch::new(spent.into_items(), &client);
        let id = (preprocessing, batch.items.start);
        batches.put(id, client, None, now);
        drop(state);
        Ok((id, Evaluation::begin(&self.key, backend.protocol(), material, &batch, share, &mut SysRng)))
    }

    fn check_ticket(
        &self,
        material: &Material,
        client: &PublicKey,
        count: u32,
        ticket: Option<ServerMessage<'_>>,
    ) -> Result<(), Error> {
        let chooser = material.preprocessing().quorum.members().next().filter(|&first| first != self.key.number());
        let is_in_order = match (chooser, ticket) {
            (None, None) => true,
            (Some(chooser), Some(ServerMessage { first_item, bytes })) => {
                let batch = Batch::new(first_item..first_item.saturating_add(count), client);
                batch.is_begun_by(material, chooser, bytes)
            }
            _ => false,
        };
        let refusal = || Error::refused(Reason::Malformed, "the quorum's first server has not begun this batch");
        is_in_order.then_some(()).ok_or_else(refusal)
    }

    fn unpack(&self, parcel: &[u8]) -> Result<(Material, Backend), Error> {
        let material = Material::open(&self.key, parcel).map_err(malformed)?;
        let unknown = || Error::refused(Reason::Malformed, "the material is for a back end that this build lacks");
        Backend::of(material.preprocessing().protocol).map(|backend| (material, backend)).ok_or_else(unknown)
    }

    /// After a panic, the ledger in memory cannot be trusted.
    fn state(&self) -> Result<MutexGuard<'_, State>, Error> {
        self.state.lock().map_err(|_| Reason::Internal.into())
    }
}

fn load_usage(store: &dyn Store) -> Result<Usage, Error> {
    Ok(store.load(tables::USAGE, 0).map_err(storage)?.unwrap_or_default())
}
