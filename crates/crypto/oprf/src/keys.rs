//! The dealer, who knows every secret, and a server's share of them.

use rand_core::TryCryptoRng;
use rayon::prelude::*;
use veilsum_core::Secret;
use veilsum_core::codec::{Decode, DecodeError, Encode, Reader, Writer, require};
use veilsum_core::formatted;
use veilsum_core::message;
use veilsum_core::noise::below;
use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_core::taint::public;

use crate::lwe::{self, KeyShares};
use crate::protocol::fits;
use crate::{Committee, Error, Material, PreprocessingBatch, Protocol, Quorum, fresh_seed, stream, tables};

/// The party that has the PRF's key, and makes one-time material from it. It needs no state beyond its encoding.
pub struct Dealer {
    committee: Committee,
    seed: SymmetricKey,
    key: Secret<Vec<u8>>,
}

message!(Dealer = DealerSecrets.secret() { committee, seed, key });

/// What a server keeps for good. Its shares of the PRF's key come with each preprocessing batch.
pub struct ServerKey {
    deployment: [u8; 32],
    committee: Committee,
    number: u8,
    /// What its material is sealed with.
    pub(crate) delivery: SymmetricKey,
    pub(crate) shares: KeyShares,
}

veilsum_core::opaque_debug!(Dealer, ServerKey);

impl Dealer {
    /// A dealer with a random key for AES-128.
    pub fn new<R: TryCryptoRng + ?Sized>(committee: Committee, rng: &mut R) -> Result<Dealer, Error> {
        Dealer::with_key(committee, &fresh_seed(rng)?.expose()[..16], rng)
    }

    /// A dealer with the caller's key.
    pub fn with_key<R: TryCryptoRng + ?Sized>(committee: Committee, key: &[u8], rng: &mut R) -> Result<Dealer, Error> {
        Ok(Dealer { committee, seed: fresh_seed(rng)?, key: Secret::new(key.to_vec()) })
    }

    /// The dealer's servers.
    pub fn committee(&self) -> Committee {
        self.committee
    }

    /// A public name for it and its servers, which differs if its key does.
    pub fn deployment(&self) -> [u8; 32] {
        *prf(&self.seed, "veilsum/v1/oprf/deployment", &[self.key.expose()]).expose()
    }

    /// Each server's key, from the first.
    pub fn server_keys(&self) -> impl Iterator<Item = ServerKey> {
        (1..=self.committee.servers()).map(|number| ServerKey {
            deployment: self.deployment(),
            committee: self.committee,
            number,
            delivery: self.delivery_key(number),
            shares: KeyShares::deal(&self.seed, self.committee, number),
        })
    }

    /// A preprocessing batch of `count` evaluations that only `quorum` can use: for each member in turn, a parcel that only it can open.
    pub fn deal<R>(&self, protocol: &Protocol, quorum: Quorum, count: u32, rng: &mut R) -> Result<Vec<Vec<u8>>, Error>
    where
        R: TryCryptoRng + ?Sized,
    {
        let (key, key_bits) = (self.key.expose(), protocol.bits()[0]);
        if !fits(key, key_bits) {
            return Err(Error::new(format!("the key is not a number of {key_bits} bits"), "give one of that size"));
        }
        if quorum.committee() != self.committee || !(1..=protocol.batch_size()).contains(&count) {
            let fix = format!("deal 1 to {} at a time, for one of this dealer's quorums", protocol.batch_size());
            return Err(Error::new(
                format!("there can be no preprocessing batch of {count} for the servers {quorum}"),
                fix,
            ));
        }
        let coins = fresh_seed(rng)?;
        let derive = |purpose: &str, member: u8| prf(&coins, "veilsum/v1/oprf/lot", &[purpose.as_bytes(), &[member]]);
        let preprocessing = PreprocessingBatch {
            id: std::array::from_fn(|byte| derive("id", 0).expose()[byte]),
            protocol: protocol.id(),
            quorum,
            count,
        };
        // Under `lwe` all need the same vectors a. Under `tables` a seed is a share.
        let seeds: Vec<SymmetricKey> =
            quorum.members().map(|member| derive("seed", if protocol.plan.is_some() { 0 } else { member })).collect();
        let holder = public(below(seeds.len() as u128, &mut stream(&derive("holder", 0), 0))) as usize;
        let others: Vec<&SymmetricKey> =
            seeds.iter().enumerate().filter(|&(place, _)| place != holder).map(|(_, seed)| seed).collect();

        let mut bulk = Secret::new(vec![0; protocol.preamble_bytes() + count as usize * protocol.item_bytes()]);
        let (preamble, items) = bulk.expose_mut().split_at_mut(protocol.preamble_bytes());
        let lattice = protocol.plan.as_ref().map(|plan| (plan, KeyShares::deal(&self.seed, self.committee, 0).whole()));
        if lattice.is_none() {
            tables::deal_keys(key, &others, preamble);
        }
        let masks = derive("masks", 0);
        items.par_chunks_mut(protocol.item_bytes().max(1)).zip(0..count).for_each(|(bytes, item)| {
            let rng = &mut stream(&masks, item.into());
            match &lattice {
                Some((plan, secret)) => lwe::deal(plan, secret, key, &seeds[0], item, rng, bytes),
                None => tables::deal(&others, item, rng, bytes),
            }
        });
        let mut bulk = Some(bulk);
        let parcel = |(place, (member, seed)): (usize, (u8, SymmetricKey))| {
            Material { preprocessing, link: derive("link", 0), seed, bulk: bulk.take_if(|_| place == holder) }
                .seal(&self.delivery_key(member))
        };
        Ok(quorum.members().zip(seeds).enumerate().map(parcel).collect())
    }

    fn delivery_key(&self, server: u8) -> SymmetricKey {
        prf(&self.seed, "veilsum/v1/oprf/delivery", &[&[server]])
    }
}

impl ServerKey {
    /// Identifies the deployment, as [`Dealer::deployment`] does.
    pub fn deployment(&self) -> [u8; 32] {
        self.deployment
    }

    /// The servers that it is one of.
    pub fn committee(&self) -> Committee {
        self.committee
    }

    /// Which of them it is, from 1.
    pub fn number(&self) -> u8 {
        self.number
    }
}

// Nothing but the checksum would show a damaged piece of the secret, which makes every output wrong.
formatted!(ServerKey = OprfServerKey.secret().checksummed());

impl Encode for ServerKey {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.deployment);
        writer.put(&(self.committee, self.number));
        writer.put(&self.delivery);
        self.shares.write(writer);
    }
}

impl Decode<'_> for ServerKey {
    fn read_fields(reader: &mut Reader<'_>, _: u8) -> Result<Self, DecodeError> {
        let (deployment, committee, number): (_, Committee, u8) = (reader.get()?, reader.get()?, reader.get()?);
        require((1..=committee.servers()).contains(&number), "number of a server")?;
        Ok(ServerKey {
            deployment,
            committee,
            number,
            delivery: reader.get()?,
            shares: KeyShares::read(reader, committee, number)?,
        })
    }
}
