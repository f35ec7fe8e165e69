//! Asking the leader what the servers hold, and noticing that either side has gone back in time.

use veilsum_common::{Digest, Error, Reason, Route, Transport};
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::message;
use veilsum_core::prf::SymmetricKey;
use veilsum_protocol::{Batch, EnrolmentId, Entry, Head, Holdings, Lookup, Survey, routes};
use veilsum_sfss::RoundSet;
use veilsum_store::{Change, Durability, Store};

use super::{Gateway, tables};

const KEY: u64 = 1;

/// Where the servers' log was when the gateway last heard of it, and the work that follows from what it heard.
#[derive(Clone, Default, PartialEq)]
pub(super) struct KnownHeads {
    /// The last survey's head, and then those of the receipts since.
    heads: Vec<Head>,
    /// The servers may have enrolments or endings that this store lacks.
    pub(super) must_learn: bool,
    /// The servers may lack entries that they once accepted.
    pub(super) must_refill: bool,
    /// The store's files may have traces of an erased stream.
    pub(super) must_scrub: bool,
    /// The servers' last loss after which the devices' masks were retired.
    pub(super) retired_after: Option<Digest>,
}

message!(KnownHeads = KnownHeads { heads, must_learn, must_refill, must_scrub, retired_after });

impl KnownHeads {
    /// A store that has devices and no heads cannot tell what either side has lost, so it compares everything once.
    pub(super) fn load(store: &dyn Store, has_devices: bool) -> Result<KnownHeads, veilsum_common::Error> {
        let stored = store.load(tables::SERVERS, KEY)?;
        Ok(stored.unwrap_or(KnownHeads { must_learn: has_devices, must_refill: has_devices, ..KnownHeads::default() }))
    }

    /// Adds a receipt's head. It must be stored no later than the outbox gives up the receipt's entries.
    pub(super) fn add(&mut self, head: Head) -> Change {
        self.heads.retain(|known| *known != head);
        if self.heads.len() == Survey::MAX_HEADS {
            (self.heads, self.must_refill) = (Vec::new(), true);
        }
        self.heads.push(head);
        self.put()
    }

    pub(super) fn put(&self) -> Change {
        Change::put(tables::SERVERS, KEY, self)
    }

    fn after(&self, holdings: &Holdings) -> KnownHeads {
        let position = self.heads.iter().map(|head| head.position).max().unwrap_or(0);
        KnownHeads {
            heads: vec![holdings.head],
            must_learn: self.must_learn || !holdings.has_heads || holdings.enrolments_changed > position,
            must_refill: self.must_refill || !holdings.has_heads,
            ..*self
        }
    }
}

impl Gateway {
    pub(super) fn lookup(
        &self,
        stream: &str,
        enrolment: EnrolmentId,
        tag_keys: &[SymmetricKey; 2],
        rounds: RoundSet,
    ) -> Lookup {
        Lookup {
            stream: stream.into(),
            enrolment,
            proof: Lookup::proof(&tag_keys[0], &self.credential.signing_key()),
            rounds,
        }
    }

    /// Returns a finding for each lookup, from as many requests as that takes, and at least one.
    pub(super) fn survey(
        &mut self,
        leader: &dyn Transport,
        lookups: &[Lookup],
        wants_ciphertexts: bool,
    ) -> Result<Holdings, Error> {
        let mut findings = Vec::new();
        loop {
            let (rest, mut bytes) = (&lookups[findings.len()..], 0);
            let has_room = |lookup: &&Lookup| {
                bytes += lookup.size();
                bytes <= self.request_bytes
            };
            let some = &rest[..rest.iter().take_while(has_room).count().max(1).min(rest.len())];
            let holdings = match self.ask(leader, some, wants_ciphertexts, None) {
                Err(refusal) if refusal.reason() == Reason::TooLarge && some.len() > 1 => continue,
                holdings => holdings?,
            };
            if !(some.len().min(1)..=some.len()).contains(&holdings.findings.len()) {
                return Err(Error::refused(Reason::Malformed, "the leader's reply is for another survey"));
            }
            findings.extend(holdings.findings);
            if findings.len() == lookups.len() {
                return Ok(Holdings { findings, ..holdings });
            }
        }
    }

    /// Tells the leader that the servers have all of this gateway's entries again, after the loss that `refill` names.
    pub(super) fn declare_refilled(&mut self, leader: &dyn Transport, refill: Digest) -> Result<(), Error> {
        self.ask(leader, &[], false, Some(refill)).map(drop)
    }

    fn ask(
        &mut self,
        leader: &dyn Transport,
        lookups: &[Lookup],
        wants_ciphertexts: bool,
        refilled: Option<Digest>,
    ) -> Result<Holdings, Error> {
        let (heads, zone) = (self.known.heads.clone(), self.offsets.whole_digest());
        let survey = Survey { heads, zone, refilled, wants_ciphertexts, lookups: lookups.to_vec() };
        let batch =
            Batch { task: self.task.deployment(), entries: vec![Entry::new(survey.encode()).signed(&self.credential)] };
        let mut holdings = Holdings::decode(&self.call(leader, routes::HOLDINGS, &batch)?)?;
        (self.leaders_offsets, self.leaders_time) = (holdings.offsets.take(), holdings.now);
        (self.leaders_first_kept, self.leaders_first_future) = (holdings.first_kept, Some(holdings.first_future));
        self.owes_refill = holdings.refill.is_some();
        self.set_known(self.known.after(&holdings))?;
        self.follow_version(leader, holdings.version)?;
        Ok(holdings)
    }

    pub(super) fn set_known(&mut self, known: KnownHeads) -> Result<(), Error> {
        if known != self.known {
            self.store.commit(&[known.put()], Durability::Later)?;
            self.known = known;
        }
        Ok(())
    }

    /// Makes a request. If it is too large, later ones are kept to half its size.
    pub(super) fn call(&mut self, leader: &dyn Transport, route: Route, batch: &Batch) -> Result<Vec<u8>, Error> {
        let request = batch.encode();
        leader.call(route, &request).inspect_err(|refusal| self.note_refusal(refusal, request.len()))
    }

    /// Takes the refusal of a request of so many `bytes`.
    pub(super) fn note_refusal(&mut self, refusal: &Error, bytes: usize) {
        if refusal.reason() == Reason::TooLarge {
            self.request_bytes = self.request_bytes.min(bytes / 2);
        }
    }
}
