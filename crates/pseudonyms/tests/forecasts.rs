//! How long a server says that its material will last.

use std::sync::atomic::Ordering;

use veilsum_common::time::DAY;
use veilsum_pseudonym::Backend;

use crate::site::{Site, values};

fn spend(site: &Site, day: i64, client: u8, count: usize) {
    site.now.store(day * DAY, Ordering::Relaxed);
    let mut client = site.client(client);
    client.quorum = site.committee().quorums().next();
    assert_eq!(client.evaluate(&values(count)).unwrap().len(), count);
}

/// The first server's mean use, and the days that are left.
fn forecast(site: &Site, day: i64) -> Option<(u64, u64)> {
    let forecast = site.server(1).unwrap().report(day * DAY).unwrap().forecasts.pop()?;
    Some((forecast.per_day, forecast.days_left))
}

#[test]
fn it_counts_every_client_and_only_the_quorums_in_use_and_outlasts_a_restart() {
    let site = Site::new(3, 2, 1000);
    site.stock_all(100);
    assert_eq!(forecast(&site, 100), None);
    for day in 100..103 {
        spend(&site, day, 1, 6);
        spend(&site, day, 2, 4);
        site.restart(1);
        let expected = Some((10, (109 - day) as u64));
        // The next morning, that day's job is still to come and does not lower the mean.
        assert_eq!([forecast(&site, day), forecast(&site, day + 1)], [expected; 2]);
    }
    site.deal(Backend::Tables, site.committee().quorums().next().unwrap(), 50);
    assert_eq!(forecast(&site, 102), Some((10, 12)));
}

#[test]
fn idle_days_lower_the_mean_and_old_or_future_use_does_not_count() {
    let site = Site::new(2, 2, 1000);
    site.stock_all(200);
    spend(&site, 100, 1, 40);
    spend(&site, 107, 1, 40);
    assert_eq!([107, 115, 99].map(|day| forecast(&site, day)), [Some((10, 12)), None, None]);
    spend(&site, 50, 1, 20);
    assert_eq!(forecast(&site, 50), Some((20, 5)));
}
