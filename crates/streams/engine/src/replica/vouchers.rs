//! Who stands behind an enrolment: a gateway, a gateway's voucher, or the device that a voucher once let in.

use veilsum_common::Reason;
use veilsum_common::time::Instant;
use veilsum_protocol::{Entry, Mark, Terms, Voucher};

use super::admission::AdmissionCheck;
use super::ledger::StreamLedger;

impl AdmissionCheck {
    /// Checks the signatures on an enrolment. One that replaces another needs that one's tags as well.
    pub(super) fn check_sponsor(&self, entry: &Entry, terms: &Terms) -> Result<(), Reason> {
        let (task, signature) = (self.task.deployment(), entry.signature.as_ref().ok_or(Reason::Credential)?);
        let mark = Mark::new(&signature.signer, &terms.stream);
        let is_own = || mark.is_on(&terms.id) && signature.is_valid(&task, &entry.statement);
        let Some(voucher) = &entry.voucher else {
            // A device goes on although the gateway that let it in is revoked, as a gateway's streams do.
            let is_sponsored = match terms.replaces {
                Some(earlier) if mark.is_on(&earlier) => is_own(),
                _ => self.signer(entry, &self.policy.gateways).is_some_and(|gateway| !gateway.is_revoked),
            };
            return if is_sponsored { Ok(()) } else { Err(Reason::Credential) };
        };
        let is_holder =
            || (voucher.grant.device, &voucher.grant.stream) == (signature.signer, &terms.stream) && is_own();
        match self.policy.gateways.iter().find(|gateway| gateway.key == voucher.signature.signer) {
            _ if voucher.grant.task != task => Err(Reason::OtherTask),
            None => Err(Reason::ForgedVoucher),
            Some(_) if !voucher.is_genuine(&task) => Err(Reason::ForgedVoucher),
            Some(gateway) if gateway.is_revoked => Err(Reason::Credential),
            Some(_) if !is_holder() => Err(Reason::StolenVoucher),
            Some(_) => Ok(()),
        }
    }

    /// Checks that a genuine voucher is still good for the first enrolment with these terms.
    pub(super) fn check_unspent(
        &self,
        voucher: &Voucher,
        terms: &Terms,
        ledger: &StreamLedger,
        now: Instant,
    ) -> Result<(), Reason> {
        let mark = Mark::new(&voucher.grant.device, &terms.stream);
        let is_used = ledger.last_member(&terms.stream).is_some_and(|last| mark.is_on(&last.id))
            || ledger.has_erased(&terms.stream, mark)
            || self.applicants(mark).any(|(id, _)| *id != terms.id);
        match is_used {
            true => Err(Reason::UsedVoucher),
            false if now >= voucher.grant.expires => Err(Reason::ExpiredVoucher),
            false => Ok(()),
        }
    }
}
