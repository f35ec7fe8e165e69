//! Expelling a stream that has failed a query's check of wide lanes.
//!
//! Nothing of this is held, since an answer that counted the stream would be noise. Its readings leave every round at once.

use std::collections::HashSet;

use veilsum_common::Reason;
use veilsum_protocol::EnrolmentId;
use veilsum_task::Round;

use super::{Life, StreamLedger, refuse_if};

impl StreamLedger {
    pub(super) fn judge_audit_failures(&self, ids: &[EnrolmentId]) -> Result<(), Reason> {
        let members = ids.iter().map(|id| self.member(id)).collect::<Option<Vec<_>>>().ok_or(Reason::NotEnrolled)?;
        // Only a query can fail a stream, and only in a wide lane.
        refuse_if(
            !members.iter().all(|member| self.task.as_of(member.slot.version).has_wide_lanes()),
            Reason::Malformed,
        )?;
        refuse_if(members.iter().all(|member| member.is_expelled), Reason::Replay)
    }

    /// Expels all enrolments of these enrolments' streams, also where an erasure is held.
    pub(super) fn expel(&mut self, ids: &[EnrolmentId]) {
        let devices: HashSet<u32> = ids.iter().map(|id| self.members[self.numbers[id]].device).collect();
        for number in 0..self.members.len() {
            if devices.contains(&self.members[number].device) && !self.members[number].is_expelled {
                self.recent_facts.add_expulsion(self.members[number].id);
                self.add_expulsion(number);
                self.drop_readings(number, &(Round::MIN..Round::MAX).into());
            }
        }
    }

    /// Bars a member and drops its held changes, and leaves its readings to the caller.
    pub(in crate::replica) fn add_expulsion(&mut self, number: usize) {
        self.members[number].is_expelled = true;
        self.held.remove(&number);
    }

    /// The ids of the expelled streams that have not been erased since, in no order.
    pub(in crate::replica) fn expelled_streams(&self) -> impl Iterator<Item = &String> {
        let latest = self.latest.values().map(|&number| &self.members[number]);
        latest.filter(|member| member.is_expelled && member.life == Life::Live).map(|member| &member.stream)
    }
}
