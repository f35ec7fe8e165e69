//! The leader tells a gateway what the servers hold of its streams.

use veilsum_common::time::Instant;
use veilsum_common::{Error, Reason, Transport};
use veilsum_core::codec::Encode;
use veilsum_party::PublicKey;
use veilsum_protocol::{Finding, Head, Holdings, Lookup, Statement, Survey};

use super::exchange::Link;
use super::inbox::Inbox;
use super::{Leader, State, lock};

/// A reply takes no further finding once it has about this many bytes.
const REPLY_BYTES: usize = 2 << 20;

impl Leader {
    /// Serves [`HOLDINGS`](veilsum_protocol::routes::HOLDINGS).
    pub fn survey(&self, request: &[u8], now: Instant, helper: &dyn Transport) -> Result<Vec<u8>, Error> {
        let (gateway, is_revoked, survey) = self.read_survey(request)?;
        self.level_once(helper)?;
        self.put_back_early(helper)?;
        self.try_approvals(helper)?;
        self.take_refill(&gateway, &survey, helper)?;

        let state = self.replica.state()?;
        let desk = lock(&self.desk)?;
        let (mut findings, mut bytes) = (Vec::new(), 0);
        for lookup in &survey.lookups {
            if bytes >= REPLY_BYTES {
                break;
            }
            let mut finding = state.find(lookup, &gateway, survey.wants_ciphertexts, &desk.inbox);
            // Whether a stream has enrolled is for those who may enrol it.
            finding.first = finding.first.filter(|_| !is_revoked);
            bytes += 40 * finding.enrolments.len()
                + 24 * finding.stored.iter().len()
                + finding.runs.iter().map(|run| 16 + 8 * run.ciphertexts.len()).sum::<usize>();
            findings.push(finding);
        }
        let holdings = Holdings {
            head: state.journal.head,
            has_heads: survey.heads.iter().try_fold(true, |all, &head| Ok::<_, Error>(all && state.has_head(head)?))?,
            enrolments_changed: state.enrolments_changed,
            refill: state.high_water.refill_for(&gateway),
            offsets: (survey.zone != self.zone).then(|| self.offsets.clone()),
            first_kept: state.first_kept(now),
            first_future: state.admission.clock(now).first_future,
            now,
            version: state.ledger.task.version(),
            findings,
        };
        Ok(holdings.encode())
    }

    /// The gateway that signed a survey, and whether it is revoked. Its devices go on even so.
    fn read_survey(&self, request: &[u8]) -> Result<(PublicKey, bool, Survey), Error> {
        let not_one = || Error::refused(Reason::Malformed, "a gateway's survey is a batch of one entry");
        let [entry] = &self.read_request(request)?.entries[..] else { return Err(not_one()) };
        let admission = &self.replica.state()?.admission;
        let gateway = admission
            .signer(entry, &admission.policy.gateways)
            .ok_or_else(|| Error::refused(Reason::Credential, "the leader does not know this gateway's credential"))?;
        let Statement::Survey(survey) = Statement::decode(&entry.statement)? else { return Err(not_one()) };
        Ok((gateway.key, gateway.is_revoked, survey))
    }

    /// Compares the logs if that has not happened since the start. Only a leader that knows itself to have lost records
    /// needs the helper for this, as it would deny holding rounds whose masks are used.
    pub(super) fn level_once(&self, helper: &dyn Transport) -> Result<(), Error> {
        let is_behind = self.replica.state().map(|state| state.high_water.is_above(state.journal.head))?;
        let is_worth_trying = lock(&self.desk).map(|desk| !desk.has_been_level && desk.link == Link::Comparing)?;
        if is_behind || is_worth_trying {
            self.level(helper).or_else(|refusal| if is_behind { Err(refusal) } else { Ok(()) })
        } else {
            Ok(())
        }
    }

    fn take_refill(&self, gateway: &PublicKey, survey: &Survey, helper: &dyn Transport) -> Result<(), Error> {
        let mut state = self.replica.state()?;
        let State { high_water, ledger, .. } = &mut *state;
        if survey.refilled.is_some() && survey.refilled == high_water.refill_for(gateway) {
            high_water.note_refilled(*gateway);
            high_water.save(ledger)?;
        }
        let is_due = state.high_water.loss().is_some() && state.awaited_gateways().next().is_none();
        drop(state);
        if is_due && self.link()?.0 == Link::Level {
            // If this fails, the next survey or query tries again.
            drop(self.recover(helper));
        }
        Ok(())
    }
}

impl State {
    /// Whether the log went through `head`. That is not known of a part that has been trimmed.
    fn has_head(&self, head: Head) -> Result<bool, Error> {
        if head == self.journal.head || head == Head::default() {
            return Ok(true);
        }
        Ok(self.journal.record_after(head.position)?.is_some_and(|record| record.after == head))
    }

    fn find(&self, lookup: &Lookup, gateway: &PublicKey, wants_ciphertexts: bool, inbox: &Inbox) -> Finding {
        // An enrolment's id is known only to its gateway and the servers, and nothing is left to check a proof with.
        if self.ledger.is_erased(&lookup.enrolment) {
            return Finding { is_erased: true, ..Finding::default() };
        }
        let first = || self.ledger.enrolments(&lookup.stream).first().map(|first| first.id);
        let is_proven = self.admission.device(&lookup.enrolment, &self.ledger).is_some_and(|(stream, tag_key)| {
            *stream == lookup.stream && Lookup::proof(tag_key, gateway) == lookup.proof
        });
        if !is_proven {
            return Finding { first: first(), ..Finding::default() };
        }
        let is_expelled = self.ledger.member(&lookup.enrolment).is_some_and(|member| member.is_expelled);
        let is_revoked = self.admission.policy.revoked_streams.contains_key(&lookup.stream);
        let mut finding = Finding {
            barred: is_revoked.then_some(Reason::Revoked).or(is_expelled.then_some(Reason::Expelled)),
            received: inbox.received(&lookup.enrolment, &lookup.rounds),
            ..Finding::default()
        };
        // An enrolment that is still in the inbox may be for another gateway's stream.
        let Some(number) = self.ledger.number(&lookup.enrolment) else { return Finding { first: first(), ..finding } };
        finding.enrolments = self.ledger.enrolments(&lookup.stream);
        finding.stored = self.ledger.stored(number).within(&lookup.rounds);
        // Whoever has stolen a stream's keys could read its ciphertexts.
        if wants_ciphertexts && finding.barred.is_none() && !finding.stored.is_empty() {
            finding.runs = self.ledger.ciphertexts(number, &lookup.rounds).runs;
        }
        finding
    }
}
