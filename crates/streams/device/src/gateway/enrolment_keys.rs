//! Enrolments that a gateway can work out again, after it has been put back from a copy that lacks them.
//!
//! An enrolment's id is a random nonce and then a check value. Its masks and keys follow from the gateway's secret, the
//! nonce, the stream and its attributes, and the check value is a PRF of those keys. So whoever has the secret and
//! learns the id can try attributes against it, and a match proves that the masks are the right ones. To everyone else
//! the id is random. The keys of its tags follow from the secret and the id alone.

use chacha20::ChaCha20Rng;
use rand_core::{SeedableRng, TryCryptoRng};
use subtle::ConstantTimeEq;
use veilsum_common::{Digest, Error};
use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_core::{Role, Secret};
use veilsum_party::Identity;
use veilsum_protocol::EnrolmentId;
use veilsum_task::{Code, Task};

use crate::{Device, Enrolments};

/// A nonce need only differ from those of the same stream's other enrolments.
const NONCE_BYTES: usize = 8;

pub(super) struct EnrolmentKeys(SymmetricKey);

impl EnrolmentKeys {
    pub(super) fn new(credential: &Identity) -> EnrolmentKeys {
        EnrolmentKeys(credential.private_key("enrolments"))
    }

    pub(super) fn enrol<R: TryCryptoRng + ?Sized>(
        &self,
        task: &Task,
        stream: &str,
        attributes: &[Code],
        rng: &mut R,
    ) -> Result<(Device, Enrolments), Error> {
        let mut nonce = [0; NONCE_BYTES];
        rng.try_fill_bytes(&mut nonce).map_err(|_| veilsum_sfss::Error::Randomness)?;
        self.derive(task, stream, attributes, &nonce)
    }

    /// The device of enrolment `id`, with no round spent, if this gateway made it with these attributes.
    pub(super) fn recover(&self, task: &Task, stream: &str, attributes: &[Code], id: &EnrolmentId) -> Option<Device> {
        let (device, _) = self.derive(task, stream, attributes, &id[..NONCE_BYTES]).ok()?;
        bool::from(device.id.ct_eq(id)).then_some(device)
    }

    pub(super) fn tag_keys(&self, id: &EnrolmentId) -> [SymmetricKey; 2] {
        Role::BOTH.map(|role| prf(&self.0, "veilsum/v2/tag-key", &[id, &[role.index() as u8]]))
    }

    /// What is kept of an erased stream's id. Without the gateway's secret it says nothing.
    pub(super) fn hash(&self, stream: &str) -> Digest {
        *prf(&self.0, "veilsum/v2/erased-stream", &[stream.as_bytes()]).expose()
    }

    fn derive(
        &self,
        task: &Task,
        stream: &str,
        attributes: &[Code],
        nonce: &[u8],
    ) -> Result<(Device, Enrolments), Error> {
        let mut codes = Secret::new(Vec::with_capacity(8 * attributes.len()));
        codes.expose_mut().extend(attributes.iter().flat_map(|code| code.to_le_bytes()));
        let seed = prf(&self.0, "veilsum/v2/enrolment-seed", &[nonce, stream.as_bytes(), codes.expose()]);
        Device::enrol_as(
            task,
            stream,
            attributes,
            &mut ChaCha20Rng::from_seed(*seed.expose()),
            |[leaders, helpers], _| {
                let check = prf(&self.0, "veilsum/v2/enrolment-check", &[nonce, leaders.expose(), helpers.expose()]);
                Ok(std::array::from_fn(|byte| *nonce.get(byte).unwrap_or(&check.expose()[byte])))
            },
        )
    }
}
