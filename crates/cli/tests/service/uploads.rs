//! Uploads that follow each other: further rows for a round, and streams that have left.

use crate::service::site::{LEADER, Site, TASK};

#[test]
fn a_further_row_for_a_round_that_was_sent_is_no_repeat() {
    let site = Site::running(&TASK.replace("measures.v.range", "measures.v.combine = 'sum'\nmeasures.v.range"));
    let morning = "a,2024-01-01 09:00,x,1\n";
    site.upload(morning, &[]).stdout();
    assert_eq!(site.upload(morning, &[]).stdout(), "0 accepted, 1 repeated, 0 late, 0 refused\n");
    site.upload("a,2024-01-01 15:00,x,1\n", &[]).assert_refused("an earlier upload gave the round other rows");
}

#[test]
fn a_round_that_has_not_ended_stays_on_the_gateway() {
    let task =
        TASK.replace("'1d'", "'120mo'").replace("measures.v.range", "measures.v.combine = 'sum'\nmeasures.v.range");
    let site = Site::running(&task);
    let today = &veilsum_common::time::Zone::utc().format(veilsum_common::time::now())[..10];
    for row in [format!("a,{today} 00:00:00,x,1\n"), format!("a,{today} 00:00:01,x,1\n")] {
        assert_eq!(site.upload(&row, &[]).stdout(), "0 accepted, 0 repeated, 0 late, 0 refused, 1 open\n");
    }
    assert_eq!((site.metric(LEADER, "streams"), site.metric(LEADER, "readings")), (1, 0));
}

#[test]
fn only_a_stream_that_is_named_rejoins() {
    let site = Site::running(TASK);
    site.upload("a,2024-01-01,x,1\nb,2024-01-01,x,2\nc,2024-01-01,x,4\n", &[]).stdout();
    for stream in ["a", "b"] {
        site.run(&["withdraw", "d/devices", "--stream", stream, "--from", "2024-01-02"]).stdout();
    }
    let rows = "a,2024-01-03,x,8\nb,2024-01-03,x,16\nc,2024-01-03,y,32\n";
    let upload = |more: &[&str]| site.upload(rows, &[&["--re-enrol-from", "2024-01-03"], more].concat());
    assert_eq!(upload(&[]).stdout(), "1 accepted, 0 repeated, 0 late, 0 refused, 2 withdrawn\n");
    upload(&["--rejoin", "A"]).assert_refused("has no reading in the files");
    site.upload(rows, &["--rejoin", "a"]).assert_misused("--re-enrol-from");
    assert_eq!(upload(&["--rejoin", "a"]).stdout(), "1 accepted, 1 repeated, 0 late, 0 refused, 1 withdrawn\n");
    assert_eq!(site.total(), "47,5");
}
