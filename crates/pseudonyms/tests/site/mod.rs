//! Servers on pretend disks, behind wires that a test can watch and cut.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, RwLock};

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use veilsum_common::{Error, Reason, Route, Transport};
use veilsum_core::Secret;
use veilsum_oprf::{Committee, Dealer, Quorum, block_of, output_of};
use veilsum_party::Identity;
use veilsum_pseudonym::{Backend, Client, Pseudonym, Server};
use veilsum_store::Memory;

const KEY: [u8; 16] = *b"a key for tests!";

pub(crate) fn values(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("MAC{number:06}")).collect()
}

pub(crate) fn plain(values: &[String]) -> Vec<Pseudonym> {
    let pseudonym = |value: &String| {
        let mut block = block_of(value.as_bytes()).into();
        aes::Aes128::new(&KEY.into()).encrypt_block(&mut block);
        Pseudonym(output_of(value.as_bytes(), &block.into())[..16].try_into().unwrap())
    };
    values.iter().map(pseudonym).collect()
}

/// A request that a server answered.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) server: u8,
    pub(crate) request: Vec<u8>,
    pub(crate) reply: Vec<u8>,
}

impl Call {
    /// The preprocessing batch and the items of a batch that it began, by the layout in docs/formats.md.
    pub(crate) fn begun(&self) -> Option<(Vec<u8>, std::ops::Range<u32>)> {
        let number = |bytes: &[u8]| u32::from_le_bytes(bytes[..4].try_into().unwrap());
        let request = &self.request[HEAD + 4 + HEAD + 1..];
        let first = number(&self.reply[HEAD..]);
        (request[0] == 1).then(|| (request[1..17].to_vec(), first..first + number(&request[17..]) / 16))
    }
}

const HEAD: usize = 2;

/// Runs before each call, and may refuse it.
pub(crate) type Hook = Arc<dyn Fn(&Site, u8, Route) -> Result<(), Error> + Send + Sync>;

pub(crate) struct Site {
    dealer: Dealer,
    rng: Mutex<ChaCha8Rng>,
    per_day: u64,
    pub(crate) disks: Vec<Memory>,
    servers: Vec<RwLock<Option<Arc<Server>>>>,
    pub(crate) now: AtomicI64,
    pub(crate) calls: Mutex<Vec<Call>>,
    pub(crate) hook: Mutex<Option<Hook>>,
}

pub(crate) struct Wire<'a>(&'a Site, u8);

impl Transport for Wire<'_> {
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        let hook = self.0.hook.lock().unwrap().clone();
        hook.map_or(Ok(()), |hook| hook(self.0, self.1, route))?;
        self.0.send(self.1, body)
    }
}

impl Site {
    pub(crate) fn new(servers: u8, threshold: u8, per_day: u64) -> Site {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let site = Site {
            dealer: Dealer::with_key(Committee::new(servers, threshold).unwrap(), &KEY, &mut rng).unwrap(),
            rng: Mutex::new(rng),
            per_day,
            disks: (0..servers).map(|_| Memory::default()).collect(),
            servers: (0..servers).map(|_| RwLock::default()).collect(),
            now: AtomicI64::new(1 << 50),
            calls: Mutex::default(),
            hook: Mutex::default(),
        };
        for server in 1..=servers {
            site.restart(server);
        }
        site
    }

    pub(crate) fn committee(&self) -> Committee {
        self.dealer.committee()
    }

    pub(crate) fn identity(&self, client: u8) -> Identity {
        Identity::new(self.dealer.deployment(), Secret::new([client; 32]))
    }

    pub(crate) fn stop(&self, server: u8) {
        *self.servers[usize::from(server) - 1].write().unwrap() = None;
    }

    /// As after a power cut. Clients 1 and 2 are trusted.
    pub(crate) fn restart(&self, server: u8) {
        let disk = &self.disks[usize::from(server) - 1];
        disk.cut_power();
        self.start_on(server, disk.clone());
    }

    pub(crate) fn start_on(&self, server: u8, disk: Memory) {
        let place = usize::from(server) - 1;
        let started = Server::open(self.dealer.server_keys().nth(place).unwrap(), Box::new(disk));
        let started = started.unwrap();
        started.trust([1, 2].map(|client| (self.identity(client).signing_key(), self.per_day))).unwrap();
        *self.servers[place].write().unwrap() = Some(Arc::new(started));
    }

    pub(crate) fn server(&self, server: u8) -> Result<Arc<Server>, Error> {
        Ok(self.servers[usize::from(server) - 1].read().unwrap().clone().ok_or(Reason::TryAgain)?)
    }

    pub(crate) fn send(&self, server: u8, request: &[u8]) -> Result<Vec<u8>, Error> {
        let reply = self.server(server)?.handle(request, self.now.load(Ordering::Relaxed))?;
        self.calls.lock().unwrap().push(Call { server, request: request.into(), reply: reply.clone() });
        Ok(reply)
    }

    /// Returns the parcels, which it has delivered.
    pub(crate) fn deal(&self, backend: Backend, quorum: Quorum, count: u32) -> Vec<Vec<u8>> {
        let parcels = self.dealer.deal(backend.protocol(), quorum, count, &mut *self.rng.lock().unwrap()).unwrap();
        for (member, parcel) in quorum.members().zip(&parcels) {
            assert_eq!(self.server(member).unwrap().deliver(parcel.clone()), Ok(true));
        }
        parcels
    }

    pub(crate) fn stock_all(&self, count: u32) {
        for quorum in self.committee().quorums() {
            drop(self.deal(Backend::Tables, quorum, count));
        }
    }

    pub(crate) fn client(&self, client: u8) -> Client<Wire<'_>> {
        Client::new(self.identity(client), self.committee(), |server| Ok::<_, ()>(Wire(self, server))).unwrap()
    }

    pub(crate) fn on_each_call(&self, hook: impl Fn(&Site, u8, Route) -> Result<(), Error> + Send + Sync + 'static) {
        *self.hook.lock().unwrap() = Some(Arc::new(hook));
    }

    /// Returns the items that servers have begun with, each server's counted.
    #[track_caller]
    pub(crate) fn assert_nothing_was_used_twice(&self) -> usize {
        let mut used = std::collections::BTreeSet::new();
        for call in self.calls.lock().unwrap().iter() {
            let Some((preprocessing, items)) = call.begun() else { continue };
            for item in items {
                assert!(used.insert((call.server, preprocessing.clone(), item)));
            }
        }
        used.len()
    }
}
