//! Sealing an enrolment's keys to the servers, and following those servers' keys.

use alloc::vec::Vec;

use rand_core::TryCryptoRng;
use veilsum_common::{Digest, Reason};
use veilsum_core::codec::Encode;
use veilsum_core::prf::SymmetricKey;
use veilsum_core::{Role, Secret};
use veilsum_wire::{Admission, Announcement, DeviceKeys, Entry, Purpose, Terms, Version, seal};

/// What goes into one server's envelope, given its encoded `Enrolment`.
pub(crate) fn device_keys(tag_key: &SymmetricKey, enrolment: Secret<Vec<u8>>) -> Secret<Vec<u8>> {
    DeviceKeys { tag_key: Secret::new(*tag_key.expose()), enrolment }.encode_secret()
}

/// An admission, yet to be signed, for the version of the task with this number and digest. `keys` are [`device_keys`].
pub(crate) fn admission<R: TryCryptoRng + ?Sized>(
    terms: Terms,
    (version, digest): (Version, &Digest),
    keys: &[Secret<Vec<u8>>; 2],
    servers: &[Announcement; 2],
    rng: &mut R,
) -> Result<Entry, Reason> {
    let mut envelope = |role: Role| {
        let (server, keys) = (&servers[role.index()], keys[role.index()].expose());
        seal(&server.key, digest, Purpose::Enrolment(role), &terms.encode(), keys, rng)
            .map(|sealed| (server.generation, sealed))
    };
    let envelopes = [envelope(Role::Leader)?, envelope(Role::Helper)?];
    Ok(Entry::new(Admission { terms, envelopes, version }.encode()))
}

/// Takes those of the `announced` keys that are newer, and signed by the same `servers`. Returns whether there were any.
pub(crate) fn learn_keys(servers: &mut [Announcement; 2], announced: Vec<Announcement>, task: &Digest) -> bool {
    let mut has_learnt = false;
    for announced in announced {
        let is_newer = |known: &&mut Announcement| {
            announced.generation > known.generation && announced.is_from(&known.signature.signer, task)
        };
        if let Some(known) = servers.iter_mut().find(is_newer) {
            (*known, has_learnt) = (announced, true);
        }
    }
    has_learnt
}
