//! `COUNT(DISTINCT ...)`, `min` and `max` in a deployment.

use veilsum_device::gateway::Readings;
use veilsum_protocol::Inquiry;

use super::{ask, tables};
use crate::rules::site::{Site, TASK};

/// Kind 0 has three streams on 4 and 5 January. Kind 1 has one, on 4 and 8 January.
fn site(min_streams: u32) -> Site {
    let privacy = format!("privacy = {{ mode = 'exact', min_streams = {min_streams} }}");
    let site = Site::of_task(&format!("{TASK}measures.v.buckets = [5]\n{privacy}"), 0);
    for stream in ["a", "b", "c"] {
        site.upload(stream, &[(1, 7), (2, 1)]);
    }
    site.upload_as("d", 1, None, &[(1, 1), (5, 9)]);
    site
}

#[test]
fn only_values_with_enough_streams_count_and_no_other_aggregate_is_hidden_for_them() {
    let sql = "SELECT COUNT(DISTINCT kind), COUNT(stream), SUM(v), min(time::date), max(time::date) FROM readings";
    for (min_streams, expected) in
        [(1, "2,8,34,2000-01-04,2000-01-08"), (3, "1,8,34,2000-01-04,2000-01-05"), (5, "0,,,,")]
    {
        let site = site(min_streams);
        assert_eq!(site.ask(sql).unwrap(), expected);
        let has_note = tables(&site, sql).unwrap()[0].notes().iter().any(|note| note.contains("leave out a value"));
        assert_eq!(has_note, min_streams > 1);
    }
}

#[test]
fn they_take_filters_groups_and_other_parts() {
    let parts = "SELECT kind, max(day(time)), max(day(time)) FILTER (WHERE day(time) < 5) FROM readings GROUP BY kind; \
                 SELECT min(kind) FILTER (WHERE kind > 0), COUNT(DISTINCT time) FILTER (WHERE kind = 0) FROM readings";
    assert_eq!(ask(&site(1), parts), "0,5,4,1,8,4 | 1,2");
    assert_eq!(ask(&site(3), parts), "0,5,4 | ,2");
}

#[test]
fn a_filter_on_a_measure_takes_counts_which_are_protected_like_any_others() {
    let sql = "SELECT max(day(time)) FILTER (WHERE v >= 5), count_if(v >= 5) FROM readings";
    assert_eq!([1, 3].map(|min_streams| ask(&site(min_streams), sql)), ["8,4", "4,"]);
}

#[test]
fn one_stream_of_a_large_group_can_pass_that_filter_as_its_count_would_show() {
    let site = site(3);
    site.upload("e", &[(1, 1), (2, 9)]);
    let sql = "SELECT max(day(time)) FILTER (WHERE v >= 5) FROM readings";
    // Only "e" passes on the 5th, among four streams. On the 8th "d" passes, and is alone.
    assert_eq!(ask(&site, "SELECT day(time), COUNT(*) FILTER (WHERE v >= 5) FROM readings GROUP BY 1"), "4,3,5,1");
    assert_eq!(ask(&site, sql), "5");
    let warns = |sql| tables(&site, sql).unwrap()[0].notes().iter().any(|note| note.contains("one stream's reading"));
    assert!(warns(sql) && !warns("SELECT max(day(time)) FROM readings"));
}

#[test]
fn categories_count_only_where_they_have_rows() {
    let privacy = "privacy = { mode = 'exact', min_streams = 2 }";
    let site = Site::of_task(&format!("{TASK}dimensions.screen.values = ['home', 'cart', 'help']\n{privacy}"), 0);
    let task = site.gateway.borrow().task().clone();
    for (stream, screen) in [("a", 0), ("b", 1)] {
        let mut values = vec![Vec::new(); task.measures().len()];
        values[task.cells()].push((1, 1));
        values[task.cells() + screen].push((2, 1));
        site.send(Readings::new(stream, &[0], &values));
    }
    let select = "COUNT(DISTINCT screen), min(screen), min(day(time)) FILTER (WHERE screen = 'cart'), COUNT(*)";
    assert_eq!(site.ask(format!("SELECT {select} FROM readings")).unwrap(), "2,cart,5,4");
}

#[test]
fn dp_mode_refuses_them() {
    let site = Site::of_task(&format!("{TASK}privacy = {{ mode = 'dp', epsilon = 1, period = '10d' }}"), 0);
    for aggregate in ["COUNT(DISTINCT kind)", "max(time)"] {
        let sql = format!("SELECT {aggregate} FROM readings WHERE {}", site.during(0, 10));
        let refusal = tables(&site, Inquiry::from(sql).with_epsilon("1".parse().ok())).unwrap_err();
        assert!(refusal.cause().contains("dp mode") && refusal.fix().contains("GROUP BY"), "{refusal}");
    }
}
