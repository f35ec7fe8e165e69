//! The pseudonyms of unfinished work, so that none is paid for twice, and the marks of spent material.
//!
//! A value is stored only as a tag under the client's key.

use std::collections::HashMap;

use veilsum_common::Error;
use veilsum_core::message;
use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_party::Identity;
use veilsum_store::{ALL, Change, Durability, Store};

use crate::marks::Marks;
use crate::{Pseudonym, tables};

const PAGE_PAIRS: usize = 1 << 16;

type Tag = [u8; 16];

/// A client's saved pseudonyms, and how far it has seen each batch of material spent.
pub struct Journal {
    pub(crate) store: Box<dyn Store>,
    pub(crate) marks: Marks,
    key: SymmetricKey,
    saved: HashMap<Tag, Pseudonym>,
    pages: u64,
}

veilsum_core::opaque_debug!(Journal);

impl Journal {
    /// Opens the database of the client with this identity, or a new one.
    pub fn open(identity: &Identity, mut store: Box<dyn Store>) -> Result<Journal, Error> {
        let key = identity.private_key("saved pseudonyms");
        store.claim(&[*prf(&key, "veilsum/v1/oprf/owner", &[]).expose()])?;
        let (mut saved, mut pages) = (HashMap::new(), 0);
        for page in store.scan(tables::SAVED, ALL) {
            let (place, value) = page?;
            saved.extend(veilsum_store::decode::<Page>(&value)?.0);
            pages = place + 1;
        }
        Ok(Journal { marks: Marks::load(&*store)?, store, key, saved, pages })
    }

    /// The pseudonym of `value`, if it is saved.
    pub fn get(&self, value: &str) -> Option<Pseudonym> {
        (!self.saved.is_empty()).then(|| self.saved.get(&self.tag(value)).copied())?
    }

    /// Saves the pseudonyms of the first `values`, durably.
    pub fn save(&mut self, values: &[&str], pseudonyms: &[Pseudonym]) -> Result<(), Error> {
        let pairs: Vec<(Tag, Pseudonym)> =
            values.iter().map(|value| self.tag(value)).zip(pseudonyms.to_vec()).collect();
        self.store.commit(&[page(self.pages, &pairs)], Durability::Now)?;
        self.pages += 1;
        self.saved.extend(pairs);
        Ok(())
    }

    /// Erases the pseudonyms of `values`, and keeps those of other work.
    pub fn forget(mut self, values: &[&str]) -> Result<(), Error> {
        self.remove(values)?;
        self.store.shrink()
    }

    /// As [`Journal::forget`], but writes the database anew so that no trace of them stays in it.
    pub(crate) fn erase(&mut self, values: &[&str]) -> Result<(), Error> {
        self.remove(values)?;
        self.store.scrub()
    }

    /// Erases every saved pseudonym. The marks stay.
    pub(crate) fn erase_all(&mut self) -> Result<(), Error> {
        self.saved.clear();
        self.erase(&[])
    }

    fn remove(&mut self, values: &[&str]) -> Result<(), Error> {
        for value in values {
            self.saved.remove(&self.tag(value));
        }
        let kept = Vec::from_iter(self.saved.iter().map(|(&tag, &pseudonym)| (tag, pseudonym)));
        let pages = kept.chunks(PAGE_PAIRS).zip(0..).map(|(pairs, place)| page(place, pairs));
        let changes: Vec<Change> = [Change::Remove(tables::SAVED, ALL)].into_iter().chain(pages).collect();
        self.store.commit(&changes, Durability::Now)
    }

    fn tag(&self, value: &str) -> Tag {
        let tag = prf(&self.key, "veilsum/v1/oprf/value", &[value.as_bytes()]);
        std::array::from_fn(|byte| tag.expose()[byte])
    }
}

struct Page(Vec<(Tag, Pseudonym)>);

message!(Page = SavedPseudonyms { 0 });

fn page(place: u64, pairs: &[(Tag, Pseudonym)]) -> Change {
    Change::put(tables::SAVED, place, &Page(pairs.into()))
}
