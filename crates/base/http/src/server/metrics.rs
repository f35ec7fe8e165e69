//! Metrics for Prometheus. No label holds anything that a sender chose.

use std::time::Duration;

use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

const PREFIX: &str = "veilsum";

/// The label of a request that matches no route.
pub(super) const UNKNOWN_ROUTE: &str = "other";

/// A product's metrics at one moment.
#[derive(Debug)]
pub struct Gauges(Registry);

impl Gauges {
    pub(super) fn new() -> Gauges {
        Gauges(Registry::with_prefix(PREFIX))
    }

    /// Adds a gauge without labels.
    pub fn set(&mut self, name: &str, help: &str, value: impl TryInto<i64>) {
        self.add(name, help, ConstGauge::new(value.try_into().unwrap_or(i64::MAX)));
    }

    /// Adds a metric of any kind.
    pub fn add(&mut self, name: &str, help: &str, metric: impl Metric) {
        self.0.register(name, help, metric);
    }
}

pub(super) struct RequestMetrics {
    registry: Registry,
    requests: Family<[(&'static str, String); 2], Counter>,
    seconds: Family<[(&'static str, String); 1], Histogram>,
}

impl RequestMetrics {
    pub(super) fn new() -> RequestMetrics {
        let mut metrics = RequestMetrics {
            registry: Registry::with_prefix(PREFIX),
            requests: Family::default(),
            seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 10))),
        };
        metrics.registry.register("requests", "Requests, by route and status", metrics.requests.clone());
        metrics.registry.register("request_seconds", "The time to answer a request", metrics.seconds.clone());
        metrics
    }

    pub(super) fn count(&self, route: &str, status: u16, time: Duration) {
        self.requests.get_or_create(&[("route", route.into()), ("status", status.to_string())]).inc();
        self.seconds.get_or_create(&[("route", route.into())]).observe(time.as_secs_f64());
    }

    pub(super) fn render(&self, gauges: &Gauges) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode_registry(&mut text, &gauges.0).and_then(|()| encode(&mut text, &self.registry));
        text
    }
}
