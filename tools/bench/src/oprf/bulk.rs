//! Many pseudonyms under `tables`, through the client and two servers with their databases.

use getrandom::SysRng;
use veilsum_common::text::thousands;
use veilsum_common::{Error, Route, Transport, random_key};
use veilsum_oprf::{Committee, Dealer, block_of, output_of};
use veilsum_party::Identity;
use veilsum_pseudonym::{Backend, Client, Pseudonym, Server};
use veilsum_store::Sqlite;

use super::{KEY, plain};
use crate::report::Report;
use crate::timing::once;
use crate::{Outcome, check};

const BATCHES: usize = 20;
const TRIALS: usize = 3;

struct Direct<'a>(&'a Server);

impl Transport for Direct<'_> {
    fn call(&self, _: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        self.0.handle(body, 0)
    }
}

pub(super) fn table(report: &Report) -> Outcome {
    let count = BATCHES * Backend::Tables.protocol().batch_size() as usize;
    let (values, mut best) = (Vec::from_iter((0..count).map(|number| format!("MAC{number:06}"))), [f64::INFINITY; 3]);
    for _ in 0..TRIALS {
        for (best, time) in best.iter_mut().zip(trial(&values)?) {
            *best = best.min(time);
        }
    }
    let steps = ["dealing", "the servers taking it in", "evaluating", "all three"];
    let row = |(step, time): (&str, f64)| vec![step.to_owned(), thousands((count as f64 * 1e9 / time) as u64)];
    let rows = steps.into_iter().zip(best.into_iter().chain([best.iter().sum()])).map(row).collect();
    let title = format!("{} pseudonyms with tables, on SQLite, all cores, no network", thousands(count as u64));
    report.table(&title, &["step", "pseudonyms per second"], rows);
    Ok(())
}

/// The nanoseconds of each step.
fn trial(values: &[String]) -> Outcome<[f64; 3]> {
    let (folder, protocol) = (tempfile::tempdir()?, Backend::Tables.protocol());
    let quorum = Committee::new(2, 2)?.quorum(&[1, 2])?;
    let dealer = Dealer::with_key(quorum.committee(), &KEY, &mut SysRng)?;
    let (identity, mut servers) = (Identity::new(dealer.deployment(), random_key(&mut SysRng)?), Vec::new());
    for key in dealer.server_keys() {
        let store = Sqlite::open(&folder.path().join(key.number().to_string()))?;
        let server = Server::open(key, Box::new(store))?;
        server.trust([(identity.signing_key(), values.len() as u64)])?;
        servers.push(server);
    }
    let deal = |_| dealer.deal(protocol, quorum, protocol.batch_size(), &mut SysRng);
    let (preprocessed, dealing) = once(|| (0..BATCHES).map(deal).collect::<Result<Vec<_>, _>>());
    let mut parcels = preprocessed?.into_iter().flat_map(|parcels| servers.iter().zip(parcels));
    let (delivered, taking_in) = once(|| parcels.try_for_each(|(server, parcel)| server.deliver(parcel).map(drop)));
    delivered?;

    let connect = |number: u8| Outcome::Ok(Direct(&servers[usize::from(number) - 1]));
    let (mut client, mut pseudonyms) = (Client::new(identity, quorum.committee(), connect)?, Vec::new());
    let (evaluated, evaluating) = once(|| {
        (0..BATCHES)
            .try_for_each(|_| client.evaluate(&values[pseudonyms.len()..]).map(|batch| pseudonyms.extend(batch)))
    });
    evaluated?;
    let expected = values.iter().map(|value| output_of(value.as_bytes(), &plain(block_of(value.as_bytes()))));
    let expected = expected.map(|output| Pseudonym(std::array::from_fn(|byte| output[byte])));
    check("a pseudonym", pseudonyms, expected.collect())?;
    Ok([dealing, taking_in, evaluating])
}
