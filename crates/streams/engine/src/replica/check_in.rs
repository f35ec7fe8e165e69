//! The leader briefs a device that checks in, with what the helper has signed for it.

use std::collections::HashMap;
use std::sync::Arc;

use veilsum_common::time::{Instant, SECOND, month_number};
use veilsum_common::{Error, Reason, Transport};
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::prf::SymmetricKey;
use veilsum_party::Signature;
use veilsum_protocol::{
    Announcement, Briefing, CheckIn, Countersignatures, Lineage, Membership, Notice, Standing, routes,
};
use veilsum_task::{Round, Version};

use super::exchange::Link;
use super::inbox::Inbox;
use super::{Helper, Leader, Replica, State, lock};

/// How long the leader goes by what the helper last said. A fleet's check-ins must not each cost a request.
const HELPERS_WORD_LIFE: i64 = SECOND;

/// A server's own timetable, and then the blueprint of each amendment, each encoded and signed.
#[derive(Default)]
pub(super) struct Signed {
    /// The year and the task's version that they were made at.
    made_for: Option<(i64, Version)>,
    edition: (u16, [u8; 8]),
    values: Vec<(Vec<u8>, Signature)>,
}

/// What the leader has for devices beside its log.
#[derive(Default)]
pub(super) struct Bulletin {
    asked: Option<Instant>,
    /// The leader's and the helper's newest key.
    keys: [Option<Announcement>; 2],
    own: Arc<Signed>,
    /// For each of the leader's own values, the helper's signature if it has signed the same bytes.
    helpers: Vec<Option<Signature>>,
    leases: Leases,
}

/// For each device that has checked in of late, the copy of its state that may send. See [`Lineage`].
#[derive(Default)]
struct Leases {
    /// Each stream's nonce, and when it came.
    holders: HashMap<String, (u32, Instant)>,
    swept: Instant,
}

impl Leases {
    fn grant(&mut self, CheckIn { stream, lineage, .. }: &CheckIn, now: Instant) -> bool {
        let is_recent = |time: Instant| now.abs_diff(time) < Lineage::LEASE as u64;
        if !is_recent(self.swept) {
            self.holders.retain(|_, &mut (_, time)| is_recent(time));
            self.swept = now;
        }
        let is_free = self.holders.get(stream).is_none_or(|&(nonce, time)| lineage.has(nonce) || !is_recent(time));
        if is_free {
            self.holders.insert(stream.clone(), (lineage.newest(), now));
        }
        is_free
    }
}

impl Bulletin {
    fn notice(&self, position: usize) -> Option<Notice> {
        let ((bytes, own), helpers) = (self.own.values.get(position)?, self.helpers.get(position)?.clone()?);
        Some(Notice { bytes: bytes.clone(), signatures: [own.clone(), helpers] })
    }
}

impl Replica {
    fn signed_for_devices(&self, now: Instant) -> Result<Arc<Signed>, Error> {
        let task = Arc::clone(&self.state()?.ledger.task);
        let (signed, made_for) = (&mut *lock(&self.signed)?, Some((month_number(now).div_euclid(12), task.version())));
        if signed.made_for != made_for {
            let (timetable, mut values) = (task.timetable(now), Vec::new());
            let blueprints = task.versions().skip(1).map(|version| version.blueprint().map(|own| own.encode()));
            for bytes in [Ok(timetable.encode())].into_iter().chain(blueprints) {
                let bytes = bytes?;
                values.push((bytes.clone(), self.identity.keys.sign(&bytes)));
            }
            *signed = Arc::new(Signed { made_for, edition: timetable.edition(), values });
        }
        Ok(Arc::clone(signed))
    }
}

impl Helper {
    /// Serves [`routes::PEER_NOTICES`].
    pub fn countersign(&self, now: Instant) -> Result<Vec<u8>, Error> {
        let signatures = self.replica.signed_for_devices(now)?.values.iter().map(|(_, own)| own.clone()).collect();
        Ok(Countersignatures { key: self.replica.announcement()?, signatures }.encode())
    }
}

impl Leader {
    /// Serves [`routes::CHECK_INS`].
    pub fn brief(&self, request: &[u8], now: Instant, helper: &dyn Transport) -> Result<Vec<u8>, Error> {
        let check_in = CheckIn::decode(request)?;
        if check_in.task != self.replica.task().deployment() {
            return Err(Reason::OtherTask.into());
        }
        self.level_once(helper)?;
        self.put_back_early(helper)?;
        self.renew_bulletin(now, check_in.has_stale_key, helper)?;

        let state = self.replica.state()?;
        let mut membership = state.membership(&check_in, &lock(&self.desk)?.inbox);
        let (first_kept, version) = (state.first_kept(now), state.ledger.task.version());
        drop(state);
        let mut bulletin = lock(&self.bulletin)?;
        if let Membership::Enrolled(standing) = &mut membership
            && !bulletin.leases.grant(&check_in, now)
        {
            standing.barred.get_or_insert(Reason::Cloned);
        }
        let is_outdated = bulletin.own.edition != check_in.timetable && bulletin.own.edition.0 >= check_in.timetable.0;
        let is_newer = |(key, known): (&Option<Announcement>, u32)| key.clone().filter(|key| key.generation > known);
        let briefing = Briefing {
            now,
            first_kept,
            version,
            blueprint: bulletin.notice(usize::from(check_in.version) + 1),
            timetable: is_outdated.then(|| bulletin.notice(0)).flatten(),
            keys: bulletin.keys.iter().zip(check_in.keys).filter_map(is_newer).collect(),
            membership,
        };
        Ok(briefing.encode())
    }

    /// While the helper does not answer, devices get what it said last.
    fn renew_bulletin(&self, now: Instant, is_forced: bool, helper: &dyn Transport) -> Result<(), Error> {
        let own = self.replica.signed_for_devices(now)?;
        let mut bulletin = lock(&self.bulletin)?;
        let is_recent = bulletin.asked.is_some_and(|asked| (asked..asked + HELPERS_WORD_LIFE).contains(&now));
        if is_recent && !is_forced && Arc::ptr_eq(&own, &bulletin.own) {
            return Ok(());
        }
        bulletin.asked = Some(now);
        drop(bulletin);

        let (is_up, key) = (!matches!(self.link()?.0, Link::Down(_)), self.replica.announcement()?);
        let reply =
            is_up.then(|| Countersignatures::decode(&helper.call(routes::PEER_NOTICES, &[]).ok()?).ok()).flatten();
        let bulletin = &mut *lock(&self.bulletin)?;
        if !Arc::ptr_eq(&own, &bulletin.own) {
            (bulletin.helpers, bulletin.own) = (vec![None; own.values.len()], Arc::clone(&own));
        }
        bulletin.keys[0] = key;
        if let Some(Countersignatures { key, signatures }) = reply {
            bulletin.keys[1] = key;
            for ((known, (bytes, _)), given) in bulletin.helpers.iter_mut().zip(&own.values).zip(signatures) {
                if known.is_none() && given.is_valid(&self.replica.task().deployment(), bytes) {
                    *known = Some(given);
                }
            }
        }
        Ok(())
    }
}

impl State {
    fn membership(&self, CheckIn { stream, mark, proof, .. }: &CheckIn, inbox: &Inbox) -> Membership {
        let is_proven = |tag_key: &SymmetricKey| CheckIn::proof(tag_key) == *proof;
        let mut applicants = self.admission.applicants(*mark).filter(|(_, tag_key)| is_proven(tag_key));
        let is_applying = applicants.any(|(id, _)| self.ledger.member(id).is_none() && !self.ledger.is_erased(id));
        let Some(last) = self.ledger.last_member(stream).filter(|last| is_proven(&last.tag_key)) else {
            // Nothing is left to check a proof with, and only the device and the gateways know the mark.
            return match self.ledger.has_erased(stream, *mark) {
                true => Membership::Erased,
                false if is_applying => Membership::Applying,
                false => Membership::Unknown,
            };
        };
        let (all, always) = (self.ledger.enrolments(stream), (Round::MIN..Round::MAX).into());
        let is_revoked = self.admission.policy.revoked_streams.contains_key(stream);
        Membership::Enrolled(Standing {
            enrolment: last.id,
            version: last.slot.version,
            rounds: all.last().map_or(0..0, |own| own.rounds.clone()),
            readings_end: all.iter().map(|own| own.readings_end).max().unwrap_or(Round::MIN),
            generation: all.iter().map(|own| own.generation).max().unwrap_or(0),
            is_waiting: is_applying || all.iter().any(|own| inbox.received(&own.id, &always).count() > 0),
            barred: is_revoked.then_some(Reason::Revoked).or(last.is_expelled.then_some(Reason::Expelled)),
        })
    }
}
