//! Purging follows the time that has really passed.

use std::sync::atomic::Ordering;
use std::time::Duration;

use veilsum_common::time::{DAY, HOUR};
use veilsum_core::Role;

use crate::rules::site::{Site, TODAY};

impl Site {
    /// Returns the first round that is kept afterwards, if any is purged.
    fn keep_house(&self) -> Option<i64> {
        for role in Role::BOTH {
            self.servers.replica(role).pass_time(Duration::from_secs(1), self.servers.clock(role)).unwrap();
        }
        self.servers.keep_house();
        self.servers.helper.replica().status().unwrap().purged_before
    }

    fn set_clocks_on(&self, days: i64) {
        self.servers.now.fetch_add(days * DAY, Ordering::Relaxed);
    }
}

#[test]
fn clocks_that_jump_purge_nothing_even_across_a_restart_or_with_a_reading_to_match() {
    let mut site = Site::new("retention = '30d'");
    site.upload("a", &[(TODAY - 20, 1), (TODAY - 5, 2)]);
    assert_eq!(site.keep_house(), Some(TODAY - 30));
    site.set_clocks_on(40);
    assert_eq!(site.upload("a", &[(TODAY + 39, 4)]), [1, 0, 0, 0, 0]);
    for _ in 0..2 {
        assert_eq!(site.keep_house(), Some(TODAY - 30));
        for role in Role::BOTH {
            site.servers.restart(role);
        }
    }
    site.set_clocks_on(-40);
    assert_eq!(site.sum(TODAY - 30, TODAY - 1).unwrap(), "3");
    site.servers.pass(15 * DAY);
    assert_eq!(site.keep_house(), Some(TODAY - 15));
}

#[test]
fn an_open_window_does_not_follow_a_clock_that_jumps() {
    let site = Site::new("");
    site.upload("a", &[(TODAY - 5, 1)]);
    site.keep_house();
    site.set_clocks_on(400);
    assert_eq!(site.ask("SELECT SUM(v) FROM readings").unwrap(), "1");
    site.set_clocks_on(-400);
    assert_eq!(site.upload("a", &[(TODAY, 2)]), [1, 0, 0, 0, 0]);
}

#[test]
fn after_an_outage_purging_catches_up_as_far_as_readings_bear_the_clock_out() {
    let site = Site::new("retention = '30d'");
    site.upload("a", &[(TODAY - 5, 1)]);
    site.keep_house();
    site.set_clocks_on(400);
    site.servers.pass(DAY + HOUR);
    assert_eq!(site.keep_house(), Some(TODAY - 29));
    site.upload("a", &[(TODAY + 20, 2)]);
    site.servers.pass(HOUR);
    assert_eq!(site.keep_house(), Some(TODAY - 8));
}

#[test]
fn an_empty_deployment_that_starts_with_a_wrong_clock_takes_readings_afterwards() {
    let site = Site::new("retention = '30d'");
    site.set_clocks_on(400);
    site.keep_house();
    site.set_clocks_on(-400);
    assert_eq!(site.keep_house(), Some(TODAY - 30));
    assert_eq!(site.upload("a", &[(TODAY - 40, 1), (TODAY - 5, 2)]), [1, 0, 0, 0, 1]);
}
