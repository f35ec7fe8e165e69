//! Queries over dimensions in a deployment, whose devices are verified.

use veilsum_common::Silent;
use veilsum_core::Role;
use veilsum_device::gateway::Readings;
use veilsum_ingest::Dataset;
use veilsum_protocol::Inquiry;
use veilsum_tabular::Source;

use crate::rules::archive::archive;
use crate::rules::site::{EXACT, Site, TASK};

const BY_SCREEN: &str = "SELECT screen, SUM(v), COUNT(*) FROM readings GROUP BY screen";

fn task(screens: &str, rest: &str) -> String {
    format!("{TASK}dimensions.screen.values = [{screens}]\n{rest}")
}

/// Each row has a stream, a round, and then the cells under `headers`.
fn upload(site: &Site, headers: &str, rows: &[(&str, i64, &str)]) {
    let task = site.gateway.borrow().task().clone();
    let line =
        |&(stream, round, cells): &(&str, i64, &str)| format!("{stream},{},0,{cells}\n", task.calendar().format(round));
    let file = Source::from_bytes("f", format!("id,day,kind,{headers}\n{}", String::from_iter(rows.iter().map(line))));
    for stream in Dataset::read(&task, &[file], None, &Silent).unwrap().next_batch().unwrap().unwrap() {
        let report = site.send(Readings::new(&stream.id, &stream.attributes, &stream.readings));
        assert!(report.accepted > 0 && report.refused() == 0);
    }
}

#[test]
fn rollups_streams_and_the_archive_give_the_same_answers_under_consent() {
    let consent = "consent = { kind = 'weight', max = 1, max_weight = 3, labels = ['study'] }\n";
    for has_archive in [false, true] {
        let mut site = Site::of_task(&task("'home', 'cart'", &format!("{EXACT}{consent}")), 0);
        for role in Role::BOTH {
            site.servers.operate(role, |operator| operator.requests = vec!["study".into()]);
        }
        if has_archive {
            site.servers.add_archive(Role::Leader);
        }
        let rows = [
            ("a", 1, "home,1,study=3"),
            ("a", 1, "cart,0,study=3"),
            ("a", 9, ",10,study=3"),
            ("b", 2, "home,100,study=1"),
            ("c", 2, "cart,500,"),
        ];
        upload(&site, "screen,v,consent", &rows);
        if has_archive {
            archive(&site).unwrap();
        }
        site.restart();
        let ask = |sql: &str| site.ask(Inquiry::from(sql).with_request("study")).unwrap();
        assert_eq!(ask(BY_SCREEN), "cart,0,1,home,103,2,,30,1");
        assert_eq!(ask("SELECT SUM(v), COUNT(v), COUNT(DISTINCT stream) FROM readings"), "133,4,2");
        assert_eq!(ask(&format!("EXPLAIN {BY_SCREEN}")).contains("reads rollups"), !has_archive);
    }
}

#[test]
fn an_added_category_or_measure_needs_enough_streams_of_its_own_and_hides_nothing_earlier() {
    let privacy = "privacy = { mode = 'exact', min_streams = 2 }\n";
    let mut site = Site::of_task(&task("'home', 'cart'", privacy), 0);
    upload(&site, "screen,v", &[("a", 1, "home,1"), ("b", 1, "cart,2"), ("b", 1, ",4")]);
    site.servers.amend(&task("'help', 'home', 'cart'", &format!("measures.u.range = [0, 9]\n{privacy}")), 5);
    site.restart();
    upload(&site, "screen,v,u", &[("a", 6, "help,8,1"), ("a", 6, "home,16,")]);
    let totals = "SELECT SUM(v), COUNT(*), SUM(u), SUM(coalesce(u, 5)) FROM readings";
    assert_eq!(site.ask(format!("{totals} WHERE {}", site.during(0, 5))).unwrap(), "7,3,,15");
    assert_eq!(site.ask(BY_SCREEN).unwrap(), "cart,2,1,home,17,2,,4,1");
    assert_eq!(site.ask(totals).unwrap(), "31,5,,");

    upload(&site, "screen,v,u", &[("b", 7, "cart,,2")]);
    assert_eq!(site.ask(BY_SCREEN).unwrap(), "cart,2,2,help,8,1,home,17,2,,4,1");
    assert_eq!(site.ask(totals).unwrap(), "31,6,3,23");
}

#[test]
fn in_dp_mode_an_added_category_adds_no_noise_or_cost_to_earlier_windows() {
    let privacy = "privacy = { mode = 'dp', epsilon = 1, period = '5d' }\n";
    let mut site = Site::of_task(&task("'home'", privacy), 0);
    upload(&site, "screen,v", &[("a", 1, "home,1")]);
    let ask = |site: &Site, select: &str, filter: &str| {
        let sql = format!("{select} SUM(v) FROM readings WHERE {} {filter}", site.during(0, 5));
        site.ask(Inquiry::from(sql).with_epsilon("1".parse().ok())).unwrap()
    };
    let error = |explained: String| explained.split_once("error of").unwrap().1.split(',').nth(1).unwrap().to_owned();
    let before = (ask(&site, "SELECT", ""), error(ask(&site, "EXPLAIN SELECT", "")));
    site.servers.amend(&task("'home', 'cart'", privacy), 5);
    // The period's whole budget is spent, so only a repeat can be answered.
    assert_eq!(ask(&site, "SELECT", ""), before.0);
    assert_eq!(error(ask(&site, "EXPLAIN SELECT", "AND (screen = 'cart' OR TRUE)")), before.1);
}
