//! One server's keys for one stream: one for each of the task's trees.

use veilsum_core::Role;
use veilsum_core::codec::{DecodeError, DecodeWith};
use veilsum_sfss::Key;
use veilsum_sfss::lattice::VectorKey;
use veilsum_task::Task;

#[derive(Debug)]
pub(crate) enum Keys {
    Lanes(Vec<Key>),
    Lattice(Vec<VectorKey>),
}

impl Keys {
    /// Reads keys that follow each other, and checks that they are all `role`'s.
    pub(crate) fn decode(task: &Task, role: Role, mut bytes: &[u8]) -> Result<Keys, DecodeError> {
        let mut keys = if task.lattice().is_some() { Keys::Lattice(Vec::new()) } else { Keys::Lanes(Vec::new()) };
        for layout in task.tree_layouts() {
            let own = bytes.split_off(..task.key_len(layout)).ok_or(DecodeError::Truncated)?;
            let dimension = task.lattice().map_or(0, |prf| prf.parameters().dimension());
            match &mut keys {
                Keys::Lanes(keys) => keys.push(Key::decode_with(&layout.tree, own)?),
                Keys::Lattice(keys) => keys.push(VectorKey::decode_with((&layout.tree, dimension), own)?),
            }
        }
        if !bytes.is_empty() {
            return Err(DecodeError::Trailing(bytes.len()));
        }
        if keys.trees().any(|key| key.role() != role) { Err(DecodeError::Invalid("role of a key")) } else { Ok(keys) }
    }

    pub(crate) fn trees(&self) -> impl Iterator<Item = &Key> {
        let (lanes, lattice): (&[Key], &[VectorKey]) = match self {
            Keys::Lanes(keys) => (keys, &[]),
            Keys::Lattice(keys) => (&[], keys),
        };
        lanes.iter().chain(lattice.iter().map(VectorKey::key))
    }
}
