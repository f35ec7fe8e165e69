//! One server's keys for one stream: one for each of the task's trees.

use std::sync::Arc;

use veilsum_core::Role;
use veilsum_core::codec::{DecodeError, DecodeWith};
use veilsum_protocol::Enrolment;
use veilsum_sfss::Key;
use veilsum_sfss::lattice::VectorKey;
use veilsum_task::Task;
use veilsum_validity::Verifier;

#[derive(Debug)]
pub(crate) enum Keys {
    /// With a verifier if the task's devices are verified.
    Lanes(Vec<Key>, Option<Arc<Verifier>>),
    Lattice(Vec<VectorKey>),
}

impl Keys {
    /// Reads an enrolment's keys, and checks that they are all `role`'s.
    pub(crate) fn decode(task: &Task, role: Role, enrolment: &Enrolment) -> Result<Keys, DecodeError> {
        let mut bytes = &enrolment.key.expose()[..];
        let mut keys = if task.lattice().is_some() { Keys::Lattice(Vec::new()) } else { Keys::Lanes(Vec::new(), None) };
        for layout in task.tree_layouts() {
            let own = bytes.split_off(..task.key_len(layout)).ok_or(DecodeError::Truncated)?;
            let dimension = task.lattice().map_or(0, |prf| prf.parameters().dimension());
            match &mut keys {
                Keys::Lanes(keys, _) => keys.push(Key::decode_with(&layout.tree, own)?),
                Keys::Lattice(keys) => keys.push(VectorKey::decode_with((&layout.tree, dimension), own)?),
            }
        }
        if !bytes.is_empty() {
            return Err(DecodeError::Trailing(bytes.len()));
        }
        if keys.trees().any(|key| key.role() != role) {
            return Err(DecodeError::Invalid("role of a key"));
        }
        if let (Keys::Lanes(keys, verifier), Some(scheme)) = (&mut keys, task.checks().map_err(|_| UNVERIFIED)?) {
            let supplement = enrolment.supplement.as_ref().ok_or(UNVERIFIED)?.expose();
            *verifier = Some(Arc::new(Verifier::new(scheme, role, keys, supplement).map_err(|_| UNVERIFIED)?));
        }
        Ok(keys)
    }

    pub(crate) fn trees(&self) -> impl Iterator<Item = &Key> {
        let (lanes, lattice): (&[Key], &[VectorKey]) = match self {
            Keys::Lanes(keys, _) => (keys, &[]),
            Keys::Lattice(keys) => (&[], keys),
        };
        lanes.iter().chain(lattice.iter().map(VectorKey::key))
    }

    pub(crate) fn verifier(&self) -> Option<&Arc<Verifier>> {
        if let Keys::Lanes(_, verifier) = self { verifier.as_ref() } else { None }
    }
}

/// The keys of a verified device lack what their check needs.
const UNVERIFIED: DecodeError = DecodeError::Invalid("supplement to the keys");
