//! Rows of one round that come in several uploads, and streams that have withdrawn.

use veilsum_common::time::HOUR;
use veilsum_device::gateway::{Fault, Readings, Report};

use crate::rules::site::{Site, TASK, TODAY};

const DAY: i64 = 7;

fn summing() -> Site {
    Site::of_task(&format!("{TASK}measures.v.combine = 'sum'"), 0)
}

/// Uploads rows of one day, as hours and values, while `first_open` is the current round.
fn upload(site: &Site, rows: &[(i64, i64)], first_open: i64) -> Report {
    let start = site.servers.task.calendar().start(DAY);
    let values = [vec![(DAY, rows.iter().map(|(_, value)| value).sum())]];
    let rows =
        [Vec::from_iter(rows.iter().map(|&(hour, value)| (start + hour * HOUR, i128::from(value) * 1_000_000_000)))];
    site.send(Readings::new("a", &[0], &values).with_rows(&rows, first_open))
}

#[test]
fn only_the_same_rows_are_a_repeat() {
    for site in [Site::new(""), summing()] {
        for (first, other) in [(9, 15), (9, 0)] {
            upload(&site, &[(first, 1)], TODAY);
            assert_eq!(upload(&site, &[(first, 1)], TODAY).repeated, 1);
            assert_eq!(upload(&site, &[(other, 1)], TODAY).rows(Fault::OtherRows), 1);
        }
    }
    let site = summing();
    upload(&site, &[(0, 1), (15, 2)], TODAY);
    assert_eq!(upload(&site, &[(15, 2)], TODAY).repeated, 1);
    assert_eq!(upload(&site, &[(0, 3)], TODAY).rows(Fault::OtherRows), 1);
    assert_eq!(upload(&site, &[(15, 2), (15, 2)], TODAY).rows(Fault::Changed), 1);
}

#[test]
fn a_gateway_whose_clock_jumps_goes_by_the_leaders() {
    let site = summing();
    site.upload("a", &[]);
    assert_eq!([TODAY - 1, TODAY + 400].map(|own| site.gateway.borrow().first_open(own)), [TODAY - 1, TODAY]);
}

#[test]
fn an_open_round_gathers_rows_until_it_ends() {
    for ends_with_rows in [false, true] {
        let site = summing();
        for rows in [&[(9, 1)][..], &[(15, 1)], &[(9, 1), (15, 1), (15, 1)], &[(9, 1)]] {
            let report = upload(&site, rows, DAY);
            assert_eq!([report.open, report.accepted, report.repeated, report.refused()], [1, 0, 0, 0]);
            site.gateway.replace(site.servers.gateway(&site.disk));
        }
        assert_eq!(upload(&site, &[(9, 2)], DAY).rows(Fault::TwoValuesAtOneTime), 1);
        assert_eq!(upload(&site, &[(10, 999)], DAY).rows(Fault::TotalOutOfRange), 1);
        site.gateway.borrow_mut().record_ended(DAY, &mut site.servers.rng(), &mut Report::default()).unwrap();
        assert_eq!(site.upload("a", &[]), [0; 5]);

        let mut accepted = if ends_with_rows { upload(&site, &[(23, 4)], DAY + 1).accepted } else { 0 };
        site.gateway.borrow_mut().record_ended(DAY + 1, &mut site.servers.rng(), &mut Report::default()).unwrap();
        accepted += site.upload("a", &[])[0];
        assert_eq!((accepted, upload(&site, &[(15, 1)], DAY + 1).repeated), (1, 1));
        assert_eq!(site.sum(0, 9).unwrap(), if ends_with_rows { "7" } else { "3" });
    }
}

#[test]
fn a_withdrawal_takes_waiting_rows_with_it() {
    let (site, mut report) = (summing(), Report::default());
    upload(&site, &[(9, 1)], DAY);
    site.gateway.borrow_mut().withdraw("a", DAY).unwrap();
    site.gateway.borrow_mut().record_ended(DAY + 1, &mut site.servers.rng(), &mut report).unwrap();
    assert_eq!((report.withdrawn, site.upload("a", &[])), (1, [0; 5]));
}

#[test]
fn re_enrolling_brings_back_no_stream_that_has_withdrawn() {
    for (kind, withdrawal, accepted) in [(0, 2, 0), (1, 2, 0), (1, 6, 1)] {
        let site = Site::new("");
        site.upload("a", &[(1, 1)]);
        site.gateway.borrow_mut().withdraw("a", withdrawal).unwrap();
        let report = site.upload_as("a", kind, Some(5), &[(5, 2), (6, 500)]);
        assert_eq!([report.accepted, report.withdrawn], [accepted, 2 - accepted]);
        assert!(report.problems(site.servers.task.calendar()).is_empty());
        assert_eq!(site.sum(0, 9).unwrap(), (1 + 2 * accepted).to_string());
    }
}
