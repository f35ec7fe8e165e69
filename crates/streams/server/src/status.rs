//! What a server tells its operator: whether it is ready, its status, and its metrics.

use std::collections::BTreeMap;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use veilsum_client::StatusReport;
use veilsum_common::time::SECOND;
use veilsum_common::{Error, Reason};
use veilsum_engine::replica::Link;
use veilsum_http::server::{Gauges, Service};
use veilsum_protocol::Outcome;

use crate::node::Node;

/// Counts the entries from devices by their outcome.
#[derive(Default)]
pub(crate) struct EntryCounter(Family<[(&'static str, &'static str); 1], Counter>);

impl EntryCounter {
    pub(crate) fn count(&self, outcomes: &[Outcome]) {
        let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
        for outcome in outcomes {
            let name = match outcome {
                Outcome::Accepted => "accepted",
                Outcome::Held => "held",
                Outcome::Received => "received",
                Outcome::Refused(reason) => reason.slug(),
            };
            *counts.entry(name).or_default() += 1;
        }
        for (name, count) in counts {
            self.0.get_or_create(&[("outcome", name)]).inc_by(count);
        }
    }
}

impl Service for Node {
    const TITLE: &str = "veilsum's leader or helper";
    type Status = StatusReport;

    fn status(&self) -> Result<StatusReport, Error> {
        // This also takes up a revocation made a moment ago.
        let fault = self.check_ready().err().as_ref().map(Error::to_line);
        let (status, task, calendar) = (self.replica()?.status()?, self.folder.task(), self.folder.task().calendar());
        let link = self.leading().ok().map(|leading| leading.leader.link()).transpose()?;
        let mut report = StatusReport::default();
        report.role = self.role.to_string();
        report.task = task.name().into();
        report.task_version = status.task.version() + 1;
        report.task_version_from = (status.task.version() > 0).then(|| calendar.format(status.task.start()));
        if let Some((start, fault)) = status.pending_amendment {
            (report.amendment_from, report.amendment_fault) =
                (Some(calendar.format(start)), fault.as_ref().map(Error::to_line));
        }
        report.fault = fault;
        report.helper_up = link.as_ref().map(|(link, _)| !matches!(link, Link::Down(_)));
        report.helper_fault =
            if let Some((Link::Down(refusal), _)) = &link { Some(refusal.cause().into()) } else { None };
        report.waiting_bytes = link.map(|(_, bytes)| bytes);
        report.awaited_gateways = status.awaited_gateways;
        report.streams = status.streams;
        report.streams_left = status.left;
        report.devices = status.task.devices().to_string();
        let verified_from = status.task.verified_from().filter(|&start| start > status.task.as_of(0).start());
        report.devices_trusted_before = verified_from.map(|start| calendar.format(start));
        (report.invalid_enrolments, report.invalid_uploads) = (status.invalid_keys, status.invalid_uploads);
        report.last_invalid_streams = status.last_invalid;
        (report.streams_expelled, report.expelled) = (status.expelled, status.first_expelled);
        report.revoked_but_unknown = status.revoked_but_unknown;
        report.streams_reporting = status.reporting;
        report.readings = status.readings;
        report.latest_round = status.latest.map(|(round, _)| calendar.format(round));
        report.streams_in_latest_round = status.latest.map_or(0, |(_, streams)| streams);
        report.sealed = calendar.describe(&status.sealed);
        (report.held_readings, report.held_streams) = (status.held.readings, status.held.streams);
        (report.held_erasures, report.unfinished_erasures) = (status.held.erasures, status.unfinished_erasures);
        report.next_erasure = status.next_erasure.map(|time| calendar.zone().format(time - time.rem_euclid(SECOND)));
        report.admission = match status.has_approved {
            true => Some("this operator has run `veilsum admit`, and the other has yet to".into()),
            false if status.awaits_admission => Some(Error::from(Reason::Unadmitted).to_line()),
            _ => None,
        };
        report.purged_before = status.purged_before.map(|round| calendar.format(round));
        report.archived = calendar.describe(&status.archived);
        report.archive_fault = self.archive_faults.first();
        (report.rollup_bytes, report.rollups_unbuilt) = (status.rollup_bytes as u64, status.unbuilt_rollups as u64);
        report.standing_bytes = status.walk_cache_bytes as u64;
        report.log_records = status.head.position;
        report.log_digest = hex::encode(&status.head.digest[..8]);
        report.repairs_backups_from = status.log_starts.map(|time| calendar.zone().format(time));
        report.repaired_records = self.replica()?.repaired()?;
        report.queries = self.queries.statuses();
        Ok(report)
    }

    /// A leader whose helper is down still takes uploads, and so is ready.
    fn check_ready(&self) -> Result<(), Error> {
        self.refresh()?;
        self.replica()?.check_disk()?;
        match self.leading().and_then(|leading| leading.leader.link()) {
            Ok((Link::Down(refusal), _)) if refusal.reason() == Reason::Diverged => Err(refusal),
            _ => Ok(()),
        }
    }

    fn measure(&self, gauges: &mut Gauges) {
        gauges.add("entries", "Entries from devices, by the outcome on their receipt", self.entries.0.clone());
        // There is no status while the server is loading.
        let Ok(report) = self.status() else { return };
        if let Some((is_up, waiting_bytes)) = report.helper_up.zip(report.waiting_bytes) {
            gauges.set("helper_up", "Whether the last exchange with the helper succeeded", is_up);
            gauges.set("waiting_bytes", "Uploads that are received and not yet accepted", waiting_bytes);
        }
        gauges.set("queries", "Queries that run or wait", report.queries.len());
        gauges.set(
            "awaited_gateways",
            "Gateways that have yet to send again what both servers lost",
            report.awaited_gateways.len(),
        );
        gauges.set("streams", "Stream ids that have enrolled", report.streams);
        gauges.set(
            "streams_in_latest_round",
            "Streams in the last round that any reported",
            report.streams_in_latest_round,
        );
        gauges.set(
            "streams_left",
            "Streams that have withdrawn, or been revoked from some round on",
            report.streams_left,
        );
        gauges.set("invalid_enrolments", "Enrolments that have failed the servers' checks", report.invalid_enrolments);
        gauges.set("invalid_uploads", "Uploads that have failed the servers' checks", report.invalid_uploads);
        gauges.set("streams_expelled", "Streams that have failed a query's check", report.streams_expelled);
        gauges.set("readings", "Pairs of a stream and a round that have any value", report.readings);
        gauges.set("held_readings", "Readings whose changes await admission", report.held_readings);
        gauges.set("held_streams", "Streams with changes that await admission", report.held_streams);
        gauges.set("held_erasures", "Erasures that await admission", report.held_erasures);
        gauges.set(
            "unfinished_erasures",
            "Erasures that have yet to leave the server's files",
            report.unfinished_erasures,
        );
        gauges.set("task_version", "The version of the task that is in force", report.task_version);
        gauges.set("archive_failing", "Whether the last use of the archive failed", report.archive_fault.is_some());
        gauges.set("rollup_bytes", "The memory that rollups take", report.rollup_bytes);
        gauges.set("rollups_unbuilt", "Blocks of rounds whose rollups are yet to be built", report.rollups_unbuilt);
        gauges.set("standing_bytes", "The memory that standing queries take", report.standing_bytes);
        gauges.set("log_records", "The length of the log", report.log_records);
        gauges.set(
            "repaired_records",
            "Records taken back from the other server since the start",
            report.repaired_records,
        );
    }
}
