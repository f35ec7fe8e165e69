//! How far a client has itself seen each preprocessing batch spent.
//!
//! A server that is put back from a copy cannot tell, and offers that material again. Its clients can.

use std::collections::{BTreeMap, HashMap};

use veilsum_common::{Error, Reason};
use veilsum_core::message;
use veilsum_store::{ALL, Change, Store};

use crate::message::Stock;
use crate::tables;

const START_AFRESH: &str = "have the operator of each such server stop it, delete its veilsum.db*, spent.toml and \
    incoming/*.lot, and start it again; then have the dealer run `veilsum oprf refill`. Pseudonyms stay the same, \
    and until then --quorum can name other servers";

#[derive(Debug)]
struct SpentMarks {
    preprocessing: [u8; 16],
    /// For each server, the item below which it has spent all.
    spent: BTreeMap<u8, u32>,
}

message!(SpentMarks = SpentMarks { preprocessing, spent });

/// The marks of every preprocessing batch that a client has used, each with its key on the table. They only rise, and are never erased.
#[derive(Debug, Default)]
pub(crate) struct Marks(HashMap<[u8; 16], (u64, SpentMarks)>);

impl Marks {
    pub(crate) fn load(store: &dyn Store) -> Result<Marks, Error> {
        let mut marks = Marks::default();
        for stored in store.scan(tables::MARKS, ALL) {
            let (place, value) = stored?;
            let of_batch: SpentMarks = veilsum_store::decode(&value)?;
            marks.0.insert(of_batch.preprocessing, (place, of_batch));
        }
        Ok(marks)
    }

    /// Notes that `servers` have spent a preprocessing batch's items below `end`. Returns the change that stores this.
    pub(crate) fn raise(&mut self, preprocessing: [u8; 16], servers: &[u8], end: u32) -> Change {
        let unused = self.0.values().map(|(place, _)| place + 1).max().unwrap_or(0);
        let (place, marks) =
            self.0.entry(preprocessing).or_insert((unused, SpentMarks { preprocessing, spent: BTreeMap::new() }));
        for &server in servers {
            let spent = marks.spent.entry(server).or_default();
            *spent = end.max(*spent);
        }
        Change::put(tables::MARKS, *place, marks)
    }

    /// Whether `server` is known to have spent this item.
    pub(crate) fn is_spent(&self, preprocessing: &[u8; 16], server: u8, item: u32) -> bool {
        self.0.get(preprocessing).and_then(|(_, marks)| marks.spent.get(&server)).is_some_and(|&spent| item < spent)
    }

    /// Refuses servers that offer a spent item. Their other preprocessing batches are no safer, as other clients may have used those.
    pub(crate) fn check(&self, stocks: &[Result<Stock, Error>]) -> Result<(), Error> {
        let mut restored = Vec::new();
        for (stock, server) in stocks.iter().zip(1..) {
            let Ok(Stock { preprocessed, .. }) = stock else { continue };
            if preprocessed.iter().any(|(preprocessing, left)| {
                self.is_spent(&preprocessing.id, server, preprocessing.count.saturating_sub(*left))
            }) {
                restored.push(server);
            }
        }
        if restored.is_empty() { Ok(()) } else { Err(offers_spent_material(&restored)) }
    }
}

pub(crate) fn offers_spent_material(servers: &[u8]) -> Error {
    let names = Vec::from_iter(servers.iter().map(|server| format!("server {server}"))).join(" and ");
    let cause = format!(
        "{names} offered material that this client has already spent, as happens when a folder is put back from a \
         copy; using it twice would give away the key"
    );
    Error::refused(Reason::Spent, cause).with_fix(START_AFRESH)
}
