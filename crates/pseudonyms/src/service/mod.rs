//! A server of pseudonyms, as a process.

mod keeper;

use std::sync::Arc;
use std::time::Duration;

use keeper::Keeper;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use veilsum_common::time::now;
use veilsum_common::{Error, Reason};
use veilsum_http::server::{Endpoint, Gauges, Host, Service};

use crate::folder::{ServerFolder, ServerSettings};
use crate::{Material, ServerStatus, routes};

const REFRESH_TIME: Duration = Duration::from_secs(1);

/// Runs the server whose folder this is until SIGTERM or Ctrl-C, with logs on standard error.
pub fn serve(folder: &ServerFolder) -> Result<(), Error> {
    Host::run_until_stopped(|host| {
        let keeper = Arc::new(Keeper::open(folder)?);
        let ServerSettings { listen, limits, .. } = keeper.settings;
        let endpoint = Endpoint::new(Arc::clone(&keeper), folder.directory(), listen, limits)?
            // A client starts here, and so meets a refill or a change of trust made a moment ago.
            .route(routes::STOCK, |keeper, request| keeper.refresh().and_then(|_| keeper.server.handle(request, now())))
            .route(routes::EVALUATIONS, |keeper, request| keeper.server.handle(request, now()));
        host.listen(endpoint)?;
        host.repeat(REFRESH_TIME, move || keeper.refresh().map(drop));
        Ok(())
    })?;
    tracing::info!("stopped");
    Ok(())
}

impl Service for Keeper {
    const TITLE: &str = "veilsum's server of pseudonyms";
    type Status = ServerStatus;

    fn status(&self) -> Result<ServerStatus, Error> {
        self.refresh()
    }

    fn check_ready(&self) -> Result<(), Error> {
        let has_material = self.refresh()?.material.iter().any(|material| material.left > 0);
        if has_material { Ok(()) } else { Err(Reason::Exhausted.into()) }
    }

    fn measure(&self, gauges: &mut Gauges) {
        let Ok(status) = self.refresh() else { return };
        let is_low = status.material.is_empty() || status.material.iter().any(|material| material.low);
        gauges.set("material_low", "Whether it is time for the dealer to refill", is_low);
        gauges.set("clients", "The clients that the server trusts", status.clients);
        gauges.set("open_batches", "Batches under way", status.open_batches);
        gauges.set("faults", "Files in the server's folder that it cannot use", status.faults.len());
        let by_quorum = |figure: fn(&Material) -> u64| {
            let family: Family<[(&str, String); 2], Gauge> = Family::default();
            for material in &status.material {
                let labels = [("backend", material.backend.clone()), ("quorum", material.quorum.clone())];
                family.get_or_create(&labels).set(figure(material) as i64);
            }
            family
        };
        gauges.add("material_left", "Evaluations that there is material for", by_quorum(|material| material.left));
        gauges.add("material_spent", "Evaluations whose material is spent", by_quorum(|material| material.spent));
        let days: Family<[(&str, String); 1], Gauge> = Family::default();
        for forecast in &status.forecasts {
            days.get_or_create(&[("backend", forecast.backend.clone())]).set(forecast.days_left as i64);
        }
        gauges.add("material_days_left", "Days that the material will last at its recent use", days);
    }
}
