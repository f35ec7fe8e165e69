//! Setting up oblivious transfer in both directions, in one round trip.

use chacha20::ChaCha20Rng;
use rand_core::Rng;
use sha2::{Digest, Sha256};
use veilsum_core::{AesHash, Role, Secret};

use crate::base::WIDTH;
use crate::channel::Channel;
use crate::{Error, base, iknp, softspoken};

/// One side of a computation. Both sides must call the same operations in the same order, with the
/// same public arguments and as many shares. Unless an operation says otherwise, a value is the sum
/// of its two shares modulo 2^64.
pub struct Party {
    pub(crate) role: Role,
    pub(crate) channel: Channel,
    pub(crate) rng: ChaCha20Rng,
    /// For transfers of strings.
    pub(crate) picker: iknp::Receiver,
    pub(crate) offerer: iknp::Sender,
    /// For all others.
    pub(crate) receiver: softspoken::Receiver,
    pub(crate) sender: softspoken::Sender,
    /// Gives the public AES keys under which transfers' keys are stretched into pads.
    pub(crate) pad_keys: AesHash,
}

veilsum_core::opaque_debug!(Party);

impl Party {
    /// Which side this is.
    pub fn role(&self) -> Role {
        self.role
    }

    /// Only the transfers to the leader start from public keys. The first 128 of them are the base
    /// of those to the helper.
    pub(crate) async fn connect(
        role: Role,
        context: Vec<u8>,
        mut rng: ChaCha20Rng,
        channel: Channel,
    ) -> Result<Party, Error> {
        let context = Sha256::digest(context).to_vec();
        let delta = Secret::new(u128::from(rng.next_u64()) << 64 | u128::from(rng.next_u64()));
        let (offer, picker, offerer) = if role == Role::Leader {
            let base = base::Sender::new(&mut rng);
            let offer = base.offer.to_vec();
            channel.send(context);
            channel.send(offer.clone());
            let seeds = base.keys(&channel.receive(base::REPLY_BYTES).await?)?;
            let mut picker = iknp::Receiver::new(seeds.expose(), public_key(&offer, "to leader"));

            let bits = Secret::new(std::array::from_fn::<bool, WIDTH, _>(|bit| delta.expose() >> bit & 1 == 1));
            let (message, seeds) = picker.extend(bits.expose());
            channel.send(message);
            let offerer = iknp::Sender::new(&delta, seeds.expose(), public_key(&offer, "to helper"));
            (offer, picker, offerer)
        } else {
            if channel.receive(context.len()).await? != context {
                return Err(Error::Mismatch);
            }
            let offer = channel.receive(base::OFFER_BYTES).await?;
            let (reply, seeds) = base::receive(&offer, &delta, &mut rng)?;
            channel.send(reply);
            let mut offerer = iknp::Sender::new(&delta, seeds.expose(), public_key(&offer, "to leader"));

            let seeds = offerer.extend(WIDTH, &channel.receive(iknp::message_len(WIDTH)).await?);
            let picker = iknp::Receiver::new(seeds.expose(), public_key(&offer, "to helper"));
            (offer, picker, offerer)
        };
        let salt = |receiver: Role| public_key(&offer, &format!("in bulk to {receiver}"));
        let receiver = softspoken::Receiver::new(picker.spare_keys().expose(), salt(role));
        let sender = softspoken::Sender::new(&delta, offerer.spare_keys(), salt(role.peer()));
        let pad_keys = AesHash::new(public_key(&offer, "pads"));
        Ok(Party { role, channel, rng, picker, offerer, receiver, sender, pad_keys })
    }

    /// This party's share of a public value.
    pub fn share_of(&self, public: u64) -> u64 {
        if self.role == Role::Leader { public } else { 0 }
    }
}

/// An AES key for hashing, which differs in every session.
fn public_key(offer: &[u8], purpose: &str) -> u128 {
    let digest = Sha256::new().chain_update(b"veilsum/v1/ot-hash").chain_update(offer).chain_update(purpose).finalize();
    u128::from_le_bytes(std::array::from_fn(|byte| digest[byte]))
}
