//! The aggregator of a sum, as a process.

use std::sync::Arc;

use veilsum_common::time::now;
use veilsum_common::{Error, Route};
use veilsum_http::server::{Endpoint, Gauges, Host, Service};
use veilsum_party::file;
use veilsum_store::Sqlite;

use crate::{Aggregator, Awaited, Charter, GroupFolder, SumStatus, Waiting, routes};

struct Site {
    aggregator: Aggregator,
    charter: Charter,
}

/// Runs the aggregator whose folder this is until SIGTERM or Ctrl-C, with logs on standard error.
pub fn serve(folder: &GroupFolder) -> Result<(), Error> {
    Host::run_until_stopped(|host| host.listen(endpoint(folder)?))?;
    tracing::info!("stopped");
    Ok(())
}

fn endpoint(folder: &GroupFolder) -> Result<Endpoint<Site>, Error> {
    let (settings, members, charter) = (folder.settings()?, folder.members()?, folder.charter().clone());
    let store = Sqlite::open(&folder.directory().file(file::DATABASE))?;
    let aggregator = Aggregator::open(&charter, &members, Box::new(store), now())?;
    let requests = Route { max_request_bytes: aggregator.max_request_bytes(), ..routes::REQUESTS };
    // A party that polls never leaves its connection idle, so with too few for all, some would never get one.
    let keeps_alive = charter.parties().len() < usize::from(settings.limits.connections) * 3 / 4;
    tracing::info!(role = "aggregator", group = charter.name(), "starting");
    Ok(Endpoint::new(Arc::new(Site { aggregator, charter }), folder.directory(), settings.listen, settings.limits)?
        .with_keep_alive(keeps_alive)
        .route(requests, |site, request| site.aggregator.handle(request, now()))
        .route(routes::OUTCOMES, |site, page| site.aggregator.outcomes(page, now())))
}

impl Service for Site {
    const TITLE: &str = "veilsum's aggregator of sums";
    type Status = SumStatus;

    fn status(&self) -> Result<SumStatus, Error> {
        let status = self.aggregator.status(now())?;
        let waiting = |Awaited { label, step, members }: Awaited| Waiting {
            label,
            step: step.to_string(),
            parties: self.charter.names(&members).cloned().collect(),
        };
        Ok(SumStatus {
            group: self.charter.name().into(),
            epoch: status.epoch,
            roster: status.roster,
            finished_rounds: status.finished,
            abandoned_rounds: status.abandoned,
            waiting: status.awaited.into_iter().map(waiting).collect(),
        })
    }

    fn check_ready(&self) -> Result<(), Error> {
        self.status().map(drop)
    }

    fn measure(&self, gauges: &mut Gauges) {
        let Ok(status) = self.status() else { return };
        let open_rounds = status.waiting.iter().filter(|step| step.label.is_some()).count();
        let awaited: usize = status.waiting.iter().map(|step| step.parties.len()).sum();
        gauges.set("epoch", "The epoch's number", status.epoch);
        gauges.set("roster_parties", "The parties on the roster, or 0 before it is frozen", status.roster.unwrap_or(0));
        gauges.set("open_rounds", "Rounds under way", open_rounds);
        gauges.set("awaited_parties", "Parties that some step waits for", awaited);
        gauges.set("finished_rounds", "Rounds that have totals", status.finished_rounds);
        gauges.set("abandoned_rounds", "Rounds that ended without totals", status.abandoned_rounds);
    }
}
