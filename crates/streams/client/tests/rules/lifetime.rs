//! dp mode: the cap on what a stream loses over all periods, and the list of what was bought.

use veilsum_common::Reason;
use veilsum_core::Role;
use veilsum_protocol::Inquiry;

use crate::rules::site::{Site, TASK};

/// Periods are rounds 0 to 9, 10 to 19, and so on.
fn task(more: &str) -> String {
    format!("{TASK}[privacy]\nmode = 'dp'\nepsilon = 1\nperiod = '10d'\n{more}")
}

fn sum(site: &Site, first: i64, end: i64, epsilon: &str) -> Inquiry {
    Inquiry::from(format!("SELECT SUM(v) FROM readings WHERE {}", site.during(first, end)))
        .with_epsilon(epsilon.parse().ok())
}

fn loss(site: &Site) -> String {
    site.servers.analyst().budget(site).unwrap().notes().last().unwrap().clone()
}

#[test]
fn the_lifetime_takes_each_querys_whole_window_until_it_is_spent() {
    let mut site = Site::of_task(&task("lifetime = 3"), 0);
    site.upload("a", &[(1, 10)]);
    let first = site.ask(sum(&site, 0, 20, "1")).unwrap();
    // Ten rounds of one period set the noise, and five of the next add half as much again.
    site.ask(sum(&site, 20, 35, "0.5")).unwrap();
    site.restart();
    assert_eq!(
        loss(&site),
        "over all periods a stream has lost at most epsilon 2.75; the lifetime of 3 lasts for 0 more periods if each spends its \
         whole 1, and for 0 more periods at the rate so far"
    );
    let mut explained = sum(&site, 40, 50, "0.3");
    explained.sql.insert_str(0, "EXPLAIN ");
    let explained = site.ask(explained).unwrap();
    assert!(
        explained.contains("loss so far,2.75,")
            && explained.contains("loss after,3.05,")
            && explained.contains("refused")
    );
    assert_eq!(site.ask(sum(&site, 40, 50, "0.3")), Err(Reason::Overspent));
    site.ask(sum(&site, 40, 50, "0.25")).unwrap();
    assert_eq!(site.ask(sum(&site, 50, 51, "1e-9")), Err(Reason::Overspent));
    assert_eq!(site.ask(sum(&site, 0, 20, "1")), Ok(first));

    let bought = site.servers.analyst().purchases(&site).unwrap();
    let figures = bought.rows().iter().map(|row| format!("{} {}", bought.text(&row[4]), bought.text(&row[5])));
    assert_eq!(Vec::from_iter(figures), ["1 2", "0.5 0.75", "0.25 0.25"]);
    assert_eq!(bought.text(&bought.rows()[1][6]), sum(&site, 20, 35, "1").sql);
    assert!(!bought.text(&bought.rows()[1][1]).is_empty());
}

#[test]
fn a_running_deployment_gets_a_cap_that_counts_the_past_and_never_rises() {
    let mut site = Site::of_task(&task(""), 0);
    site.upload("a", &[(1, 10)]);
    site.ask(sum(&site, 0, 20, "0.75")).unwrap();
    assert!(loss(&site).contains("epsilon 1.5; the task has no `lifetime`"));
    site.servers.amend(&task("lifetime = 2"), 30);
    site.restart();
    // Also for windows from before the amendment.
    assert_eq!(site.ask(sum(&site, 20, 30, "0.6")), Err(Reason::Overspent));
    site.ask(sum(&site, 20, 30, "0.5")).unwrap();
    for weaker in ["lifetime = 2.5", "[measures.w]\nrange = [0, 1]"] {
        let refusal = site.servers.replica(Role::Leader).amend(&task(weaker), 40).unwrap_err();
        assert!(refusal.cause().contains("weaken"), "{refusal}");
    }
}

#[test]
fn limit_0_costs_nothing() {
    let site = Site::of_task(&task("lifetime = 1"), 0);
    site.upload("a", &[(1, 10)]);
    for rest in [" LIMIT 0", " GROUP BY kind, time LIMIT 0"] {
        let mut inquiry = sum(&site, 0, 50, "1");
        inquiry.sql += rest;
        assert_eq!(site.ask(inquiry).unwrap(), "");
    }
    assert!(site.servers.analyst().purchases(&site).unwrap().rows().is_empty());
}
