//! What a server has spent of its key: retries and pads.
//!
//! A server that has flagged an evaluation, and is then asked for the same result under another nonce, can guess that
//! the first try failed. That tells it about a digit of the key. So it counts such a request as a retry, by itself,
//! whatever the caller calls it.

use std::collections::BTreeMap;

use veilsum_core::Role;
use veilsum_core::codec::{DecodeWith, Encode, Reader, Writer};
use veilsum_core::formatted;

use super::run::Run;
use super::share::Label;
use crate::error::invalid;
use crate::wire::Id;
use crate::{Error, ServerKey};

/// The state that goes with a [`ServerKey`]. A key has one ledger, which must never be rolled back.
#[derive(Debug)]
pub struct Ledger {
    key: Id,
    role: Role,
    /// The tries that were retried. Asking for one again, as others with the same attributes will, shows nothing new.
    paid: Vec<Id>,
    /// It may be repeated even if it was the last that the budget allows.
    last_retry: Option<Id>,
    next_pad: u32,
    /// For each result whose last try would leak by failing, that try.
    exposed: BTreeMap<Id, Id>,
}

impl Ledger {
    /// The ledger of a key that was never used.
    pub fn new(key: &ServerKey) -> Ledger {
        Ledger {
            key: key.public.id(),
            role: key.role,
            paid: vec![],
            last_retry: None,
            next_pad: 0,
            exposed: BTreeMap::new(),
        }
    }

    /// The retries that were counted against [`Parameters::retries`](crate::Parameters::retries).
    pub fn retries(&self) -> u32 {
        self.paid.len() as u32
    }

    /// The pads that were used or skipped.
    pub fn pads(&self) -> u32 {
        self.next_pad
    }

    /// Charges for an evaluation. If it takes a pad, `pad` has the one that was asked for, and `label` gets its number.
    pub(super) fn admit(&mut self, key: &ServerKey, label: &mut Label, pad: Option<Option<u32>>) -> Result<(), Error> {
        if (self.key, self.role) != (label.key, label.role) {
            return Err(Error::OtherKey);
        }
        let parameters = key.public.parameters();
        label.pad = pad.map(|wanted| wanted.unwrap_or(self.next_pad));
        match label.pad {
            Some(pad) if self.next_pad >= parameters.pads || pad == parameters.pads => {
                return Err(Error::RenewKey("pads are used up"));
            }
            Some(pad) if !(self.next_pad..parameters.pads).contains(&pad) => {
                let fix = format!("give both servers one from {} to {}", self.next_pad, parameters.pads - 1);
                return Err(invalid(format!("the {} has no unused pad {pad}", self.role), fix));
            }
            _ => {}
        }
        let (subject, id) = (label.subject(), label.id());
        if let Some(&tried) = self.exposed.get(&subject).filter(|&&tried| tried != id && !self.paid.contains(&id)) {
            self.exposed.remove(&subject);
            self.paid.push(tried);
            self.last_retry = (self.retries() <= parameters.retries).then_some(id);
        }
        if self.retries() >= parameters.retries.max(1) && self.last_retry != Some(id) {
            return Err(Error::RenewKey("leakage budget is spent"));
        }
        self.next_pad = label.pad.map_or(self.next_pad, |pad| pad + 1);
        Ok(())
    }

    /// A pad absorbs what one conversion shows, and no more.
    pub(crate) fn record(&mut self, label: &Label, run: &Run<'_>) {
        let would_leak = if label.pad.is_some() { run.near_misses > 1 } else { !run.flags.is_empty() };
        if would_leak && !self.paid.contains(&label.id()) {
            self.exposed.insert(label.subject(), label.id());
        }
    }

    /// The ledger's bytes.
    pub fn encode(&self) -> Vec<u8> {
        Encode::encode(self)
    }

    /// Reads what [`Ledger::encode`] wrote for this key.
    pub fn decode(key: &ServerKey, bytes: &[u8]) -> Result<Ledger, Error> {
        Self::decode_with(key, bytes)
    }
}

formatted!(Ledger = HssLedger.checksummed());

impl Encode for Ledger {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&(self.key, self.role));
        writer.put(&self.paid);
        writer.put(&(self.last_retry, self.next_pad));
        writer.put(&self.exposed);
    }
}

impl DecodeWith<&ServerKey> for Ledger {
    type Error = Error;

    fn read_fields(key: &ServerKey, reader: &mut Reader<'_>, _: u8) -> Result<Self, Error> {
        let fresh = Ledger::new(key);
        if reader.get::<(Id, Role)>()? != (fresh.key, fresh.role) {
            return Err(Error::OtherKey);
        }
        Ok(Ledger {
            paid: reader.get()?,
            last_retry: reader.get()?,
            next_pad: reader.get()?,
            exposed: reader.get()?,
            ..fresh
        })
    }
}
