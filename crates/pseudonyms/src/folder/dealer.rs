//! The dealer's folder, and the folders and files that it makes for the others.

use std::path::{Path, PathBuf};

use getrandom::SysRng;
use veilsum_common::text::{counted, thousands};
use veilsum_common::{Digest, Error};
use veilsum_common::{Progress, Stage};
use veilsum_core::Remedy;
use veilsum_core::codec::{Decode, Encode};
use veilsum_oprf::{Committee, Dealer, Quorum};
use veilsum_party::{Address, Directory, binary_file, failed, random_secret, show};
use veilsum_store::files;

use super::{ClientFolder, DEALER_KEY, INCOMING, Listing, PARCEL_EXTENSION, ServerFolder, open_directory};
use crate::Backend;

/// So that a slip, or 252 quorums, does not fill the dealer's disk.
const MAX_ORDER_BYTES: u64 = 8_000_000_000;

/// Material to be dealt.
#[derive(Clone, Debug)]
pub struct RefillRequest {
    backend: Backend,
    quorums: Vec<Quorum>,
    count: u32,
}

impl RefillRequest {
    /// `count` evaluations for each of `quorums`.
    pub fn new(backend: Backend, quorums: Vec<Quorum>, count: u32) -> Result<RefillRequest, Error> {
        let order = RefillRequest { backend, quorums, count };
        if order.bytes() <= MAX_ORDER_BYTES {
            return Ok(order);
        }
        let most = u64::from(count) * MAX_ORDER_BYTES.div_ceil(1000) / order.bytes().div_ceil(1000);
        let quorums = counted(order.quorums.len() as u64, "quorum");
        let cause =
            format!("that is {} GB of material, for {quorums}", thousands(order.bytes().div_ceil(1_000_000_000)));
        Err(Error::new(cause, format!("give a --count of at most {most}, and refill as often as needed")))
    }

    /// About the size of all its files together.
    pub fn bytes(&self) -> u64 {
        self.evaluations() * self.backend.protocol().item_bytes() as u64
    }

    fn evaluations(&self) -> u64 {
        self.quorums.len() as u64 * u64::from(self.count)
    }
}

/// An opened folder of the dealer.
#[derive(Debug)]
pub struct DealerFolder(Dealer);

impl DealerFolder {
    /// Makes a key, and under `path` the folders `dealer`, `server-1` and so on, and `client`, which all servers trust
    /// with `per_day`. There is a server for each address.
    pub fn deploy(path: &Path, threshold: u8, addresses: &[Address], per_day: u32) -> Result<DealerFolder, Error> {
        let committee = Committee::new(addresses.len().try_into().unwrap_or(u8::MAX), threshold)?;
        let is_repeated = |(place, address): &(usize, &Address)| {
            addresses[..*place].iter().any(|other| (other.host(), other.port()) == (address.host(), address.port()))
        };
        if let Some((_, address)) = addresses.iter().enumerate().find(is_repeated) {
            return Err(Error::new(format!("two servers have the address {address}"), "give each its own"));
        }
        let servers: Vec<PathBuf> = (1..=committee.servers()).map(|number| server_folder(path, number)).collect();
        let [own, client] = ["dealer", "client"].map(|name| path.join(name));
        servers.iter().chain([&own, &client]).try_for_each(|path| Directory::check_unused(path))?;

        let dealer = Dealer::new(committee, &mut SysRng)?;
        let own = Directory::create(&own)?;
        binary_file::replace(&own.file(DEALER_KEY), dealer.encode_secret().expose())?;
        let servers: Vec<Directory> = servers.iter().map(|path| Directory::create(path)).collect::<Result<_, _>>()?;
        let contacts = servers.iter().zip(dealer.server_keys()).zip(addresses);
        let contacts = contacts.map(|((server, key), address)| ServerFolder::create(server, &key, address));
        let listing =
            Listing { deployment: dealer.deployment(), threshold, servers: contacts.collect::<Result<_, _>>()? };
        servers.iter().chain([&own]).try_for_each(|directory| listing.write(directory))?;
        let card = ClientFolder::create(&client, own.path(), "client")?;
        servers.iter().try_for_each(|server| ServerFolder::open(server.path())?.trust(&card, per_day))?;
        Ok(DealerFolder(dealer))
    }

    /// Reads its key.
    pub fn open(path: &Path) -> Result<DealerFolder, Error> {
        let key = open_directory(path, DEALER_KEY, "the dealer", "dealer")?.file(DEALER_KEY);
        let dealer = Dealer::decode(binary_file::read(&key)?.expose())
            .map_err(|error| Error::new(error.to_string(), error.fix()).at(show(&key)))?;
        if dealer.deployment() != Listing::read(path)?.0.deployment {
            let cause = format!("{} is damaged, or not that of committee.toml", show(&key));
            return Err(Error::new(cause, "restore the folder from its backup"));
        }
        Ok(DealerFolder(dealer))
    }

    /// How many servers there are, and how many are needed.
    pub fn committee(&self) -> Committee {
        self.0.committee()
    }

    /// Deals into `path/server-N/incoming`, a file for each preprocessing batch and member.
    pub fn refill(&self, path: &Path, order: &RefillRequest, progress: &dyn Progress) -> Result<(), Error> {
        let (protocol, mut done) = (order.backend.protocol(), 0);
        (1..=self.committee().servers()).try_for_each(|number| check_ours(path, number, self.0.deployment()))?;
        for first in (0..order.count).step_by(protocol.batch_size() as usize) {
            let count = protocol.batch_size().min(order.count - first);
            for &quorum in &order.quorums {
                let parcels = self.0.deal(protocol, quorum, count, &mut SysRng)?;
                let name = format!("{}.{PARCEL_EXTENSION}", hex::encode(&random_secret()?.expose()[..12]));
                for (member, parcel) in quorum.members().zip(parcels) {
                    let folder = server_folder(path, member).join(INCOMING);
                    files::create_folder(&folder).map_err(|error| failed("create", &folder, &error))?;
                    binary_file::replace(&folder.join(&name), &parcel)?;
                }
                done += u64::from(count);
                progress.report(Stage::Dealing, done, order.evaluations());
            }
        }
        Ok(())
    }
}

fn server_folder(path: &Path, number: u8) -> PathBuf {
    path.join(format!("server-{number}"))
}

fn check_ours(path: &Path, number: u8, deployment: Digest) -> Result<(), Error> {
    let folder = server_folder(path, number);
    if ServerFolder::is_at(&folder) && Listing::read(&folder)?.0.deployment != deployment {
        return Err(Error::new(format!("{} is a server of another dealer", show(&folder)), "choose another --dir"));
    }
    Ok(())
}
