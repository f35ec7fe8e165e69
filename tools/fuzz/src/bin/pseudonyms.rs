//! Requests for pseudonyms, which are signed after the damage, their replies, and the dealer's and the servers' files.

#![no_main]

use std::sync::Arc;

use veilsum_common::{Error, Route, Transport};
use veilsum_core::Secret;
use veilsum_core::codec::{Decode, Encode};
use veilsum_fuzz::{Damage, Outcome, rng, run_damaged};
use veilsum_oprf::{Committee, Dealer, ServerKey};
use veilsum_party::{Identity, Signature};
use veilsum_pseudonym::{Backend, Client, Journal, Server};
use veilsum_store::Memory;

const NOW: i64 = 1 << 50;

libfuzzer_sys::fuzz_target!(|input: &[u8]| run_damaged(input, evaluate));

struct Signed<'a>(&'a [u8], Signature);

veilsum_core::message!(Signed<'a> = SignedOprfRequest { 0, 1 });

struct Way<'a>(&'a Server, Identity, &'a Damage);

impl Transport for Way<'_> {
    fn call(&self, _: Route, signed: &[u8]) -> Result<Vec<u8>, Error> {
        let Way(server, client, damage) = self;
        let Signed(request, _) = Signed::decode(signed)?;
        let damaged = damage.strike(request).map(|request| Signed(&request, client.sign(&request)).encode());
        Ok(damage.pass(&server.handle(damaged.as_deref().unwrap_or(signed), NOW)?))
    }
}

fn evaluate(damage: &Arc<Damage>) -> Outcome {
    let quorum = Committee::new(2, 2)?.quorum(&[1, 2])?;
    let dealer = Dealer::decode(&damage.pass(Dealer::new(quorum.committee(), &mut rng())?.encode_secret().expose()))?;
    let (identity, disks) = (|| Identity::new(dealer.deployment(), Secret::new([1; 32])), <[Memory; 3]>::default());
    let parcels = dealer.deal(Backend::Tables.protocol(), quorum, 4, &mut rng())?;
    // The second time, all start from what they have stored.
    for _ in 0..2 {
        let mut servers = Vec::new();
        for ((key, parcel), disk) in dealer.server_keys().zip(&parcels).zip(&disks) {
            let server =
                Server::open(ServerKey::decode(&damage.pass(key.encode_secret().expose()))?, damage.store(disk))?;
            server.trust([(identity().signing_key(), 9)])?;
            server.deliver(damage.pass(parcel))?;
            server.report(NOW)?;
            servers.push(server);
        }
        let connect = |number: u8| Outcome::Ok(Way(&servers[usize::from(number) - 1], identity(), damage));
        let mut journal = Journal::open(&identity(), damage.store(&disks[2]))?;
        let pseudonyms =
            Client::new(identity(), quorum.committee(), connect)?.evaluate_with(&["a", "b"], &mut journal)?;
        journal.save(&["a", "b"], &pseudonyms)?;
    }
    Ok(())
}
