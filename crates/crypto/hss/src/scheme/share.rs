//! What a server sends back, and the result that two such shares give.

use veilsum_core::Role;
use veilsum_core::codec::{Decode, DecodeError, Encode, require};
use veilsum_core::fields;
use veilsum_core::message;

use crate::Error;
use crate::error::invalid;
use crate::wire::{self, Id};

/// What a share is a share of. Shares with different labels would combine to noise.
#[derive(Clone, Debug)]
pub(crate) struct Label {
    pub(crate) role: Role,
    pub(crate) key: Id,
    pub(crate) program: Id,
    pub(crate) inputs: Id,
    pub(crate) nonce: Id,
    pub(crate) zeros: u8,
    pub(crate) pad: Option<u32>,
}

fields!(Label { role, key, program, inputs, nonce, zeros, pad });

impl Label {
    /// The same for every try at one result.
    pub(crate) fn subject(&self) -> Id {
        wire::id("subject", &[&self.key, &self.program, &self.inputs])
    }

    /// Identifies the label, and is the same at both servers.
    pub(crate) fn id(&self) -> Id {
        wire::id_of("label", |writer| writer.put(&Label { role: Role::Leader, ..self.clone() }))
    }

    /// Checks that they are the two halves of one thing. `names` are what errors call programs and inputs.
    pub(crate) fn check_pair(&self, other: &Label, names: [&'static str; 2]) -> Result<(), Error> {
        let differences = [
            (self.key != other.key, "keys"),
            (self.program != other.program, names[0]),
            (self.inputs != other.inputs, names[1]),
            (self.nonce != other.nonce, "nonces"),
            (self.zeros != other.zeros, "failure rates"),
        ];
        if let Some(&(_, what)) = differences.iter().find(|(differs, _)| *differs) {
            return Err(Error::Mismatch(what));
        }
        if self.role == other.role {
            return Err(invalid(format!("both shares are the {}'s", self.role), "take one from each server"));
        }
        match self.pad.max(other.pad) {
            Some(pad) if self.pad != other.pad => Err(Error::DifferentPads(pad.saturating_add(1))),
            _ => Ok(()),
        }
    }

    /// `own` goes with this label.
    pub(crate) fn leader_first<T>(&self, own: T, other: T) -> [T; 2] {
        if self.role == Role::Leader { [own, other] } else { [other, own] }
    }
}

/// Fails if both servers flagged one event.
pub(crate) fn check_flags(one: &[u64], other: &[u64]) -> Result<(), Error> {
    if one.iter().any(|flag| other.binary_search(flag).is_ok()) { Err(Error::Failed) } else { Ok(()) }
}

/// One server's share of a program's outputs. Whoever has both learns the outputs.
pub struct Share {
    pub(super) label: Label,
    pub(super) flags: Vec<u64>,
    /// The bits of each output, and its share modulo two to that power. There are none after a flag under a pad.
    pub(super) outputs: Vec<(u8, u32)>,
}

veilsum_core::opaque_debug!(Share);

impl Share {
    /// Which server's it is.
    pub fn role(&self) -> Role {
        self.label.role
    }

    /// The outputs, from the two servers' shares in either order. They are right, or this is [`Error::Failed`].
    pub fn combine(&self, other: &Share) -> Result<Vec<u32>, Error> {
        self.label.check_pair(&other.label, ["programs", "inputs"])?;
        check_flags(&self.flags, &other.flags)?;
        let [leaders, helpers] = self.label.leader_first(&self.outputs, &other.outputs);
        if leaders.is_empty() || helpers.is_empty() {
            return Err(Error::Failed);
        }
        if !leaders.iter().map(|(bits, _)| bits).eq(helpers.iter().map(|(bits, _)| bits)) {
            return Err(Error::Mismatch("programs"));
        }
        let difference = |(&(bits, leader), &(_, helper)): (&(u8, u32), &(u8, u32))| {
            leader.wrapping_sub(helper) & (u32::MAX >> (32 - bits))
        };
        Ok(leaders.iter().zip(helpers).map(difference).collect())
    }

    /// The share's bytes.
    pub fn encode(&self) -> Vec<u8> {
        Encode::encode(self)
    }

    /// Reads what [`Share::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Share, Error> {
        Ok(Decode::decode(bytes)?)
    }
}

message!(Share = HssShare.checksummed() { label, flags, outputs } if |share| {
    let fits = |&(bits, share): &(u8, u32)| (1..=32).contains(&bits) && u64::from(share) >> bits == 0;
    check_order(&share.flags).and(require(share.outputs.iter().all(fits), "output"))
});

pub(crate) fn check_order(flags: &[u64]) -> Result<(), DecodeError> {
    require(flags.is_sorted_by(|before, after| before < after), "order of flags")
}
