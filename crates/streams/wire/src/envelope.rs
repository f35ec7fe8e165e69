//! HPKE (RFC 9180): X25519, HKDF-SHA-256 and ChaCha20-Poly1305, in base mode.

use alloc::vec::Vec;

use chacha20::ChaCha20Rng;
use hpke::aead::ChaCha20Poly1305;
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256;
use hpke::{Deserializable, Kem, OpModeR, OpModeS, Serializable};
use rand_core::{SeedableRng, TryCryptoRng};
use veilsum_common::{Digest, Reason};
use veilsum_core::codec::{Encode, Paired};
use veilsum_core::fields;
use veilsum_core::message;
use veilsum_core::prf::{SymmetricKey, random_key};
use veilsum_core::{Role, Secret};
use veilsum_party::{Identity, PublicKey, Signature};

type Suite = X25519HkdfSha256;

/// What an envelope is for. One never opens under another's.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// The envelope goes from a device to this server.
    Enrolment(Role),
    /// The envelope goes from this server to an analyst.
    Share(Role),
}

impl Purpose {
    fn info(self, task: &Digest) -> Vec<u8> {
        let name = match self {
            Purpose::Enrolment(Role::Leader) => "veilsum/v1/enrolment to leader",
            Purpose::Enrolment(Role::Helper) => "veilsum/v1/enrolment to helper",
            Purpose::Share(Role::Leader) => "veilsum/v1/share from leader",
            Purpose::Share(Role::Helper) => "veilsum/v1/share from helper",
        };
        [name.as_bytes(), task].concat()
    }
}

/// A key pair that opens envelopes.
pub struct Opener {
    secret: <Suite as Kem>::PrivateKey,
    public: PublicKey,
}

veilsum_core::opaque_debug!(Opener);

impl Opener {
    /// The pair that 32 random bytes give.
    pub fn new(seed: &SymmetricKey) -> Opener {
        let (secret, public) = Suite::derive_keypair(seed.expose());
        Opener { secret, public: public.to_bytes().into() }
    }

    /// What envelopes are sealed to.
    pub fn public_key(&self) -> PublicKey {
        self.public
    }

    /// The contents, if `envelope` was sealed to this key with the same task, purpose and context.
    pub fn open(&self, task: &Digest, purpose: Purpose, context: &[u8], envelope: &[u8]) -> Option<Secret<Vec<u8>>> {
        let (encapsulated, ciphertext) = envelope.split_at_checked(32)?;
        let (encapsulated, info) = (Deserializable::from_bytes(encapsulated).ok()?, purpose.info(task));
        let open = hpke::single_shot_open::<ChaCha20Poly1305, HkdfSha256, Suite>;
        open(&OpModeR::Base, &self.secret, &encapsulated, &info, ciphertext, context).ok().map(Secret::new)
    }
}

/// Encrypts `contents` to an [`Opener::public_key`]. `context` is authenticated, and not sent.
pub fn seal<R: TryCryptoRng + ?Sized>(
    recipient: &PublicKey,
    task: &Digest,
    purpose: Purpose,
    context: &[u8],
    contents: &[u8],
    rng: &mut R,
) -> Result<Vec<u8>, Reason> {
    // `hpke` takes only generators that cannot fail.
    let mut rng = ChaCha20Rng::from_seed(*random_key(rng).map_err(|_| Reason::Internal)?.expose());
    let sealed = Deserializable::from_bytes(recipient).and_then(|recipient| {
        let (mode, info) = (OpModeS::Base, purpose.info(task));
        hpke::single_shot_seal_with_rng::<ChaCha20Poly1305, HkdfSha256, Suite>(
            &mode, &recipient, &info, contents, context, &mut rng,
        )
    });
    let (encapsulated, ciphertext) = sealed.map_err(|_| Reason::Malformed)?;
    Ok([&encapsulated.to_bytes()[..], &ciphertext].concat())
}

/// A server's current key for enrolments. It is signed, because the helper's comes by way of the leader.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Announcement {
    /// The key's number, which rises with each rotation.
    pub generation: u32,
    /// What to seal to.
    pub key: PublicKey,
    /// The server's signature.
    pub signature: Signature,
}

fields!(Announcement { generation, key, signature });

impl Paired for Announcement {}

/// The reply to a request for the servers' keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Announcements(pub Vec<Announcement>);

message!(Announcements = ServerKeys { 0 });

struct SignedPart(u32, PublicKey);

message!(SignedPart = ServerKey { 0, 1 });

impl Announcement {
    /// Announces `key`.
    pub fn new(server: &Identity, generation: u32, key: PublicKey) -> Announcement {
        Announcement { generation, key, signature: server.sign(&SignedPart(generation, key).encode()) }
    }

    /// Whether the server with this signing key made it, for `task`.
    pub fn is_from(&self, server: &PublicKey, task: &Digest) -> bool {
        self.signature.signer == *server
            && self.signature.is_valid(task, &SignedPart(self.generation, self.key).encode())
    }
}
