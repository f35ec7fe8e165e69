//! Requests of several `SELECT`s.

mod companions;
mod model;
mod pooling;
mod spending;

use veilsum_common::time::{DAY, HOUR};
use veilsum_common::{Error, Reason};
use veilsum_protocol::Inquiry;
use veilsum_sql::Table;

use crate::rules::site::{Site, TODAY, cells};

fn tables(site: &Site, inquiry: impl Into<Inquiry>) -> Result<Vec<Table>, Error> {
    site.servers.analyst().preview_joint(site, inquiry)?.answer_each(site, &mut site.servers.rng())
}

/// Each part's cells, with ` | ` between the parts.
#[track_caller]
fn ask(site: &Site, inquiry: impl Into<Inquiry>) -> String {
    Vec::from_iter(tables(site, inquiry).unwrap().iter().map(cells)).join(" | ")
}

fn sums(site: &Site, windows: &[(i64, i64)]) -> String {
    windows
        .iter()
        .map(|&(first, end)| format!("SELECT SUM(v) FROM readings WHERE {};", site.during(first, end)))
        .collect()
}

#[test]
fn the_parts_are_one_question_and_seal_only_their_own_rounds() {
    let site = Site::new("");
    site.upload("a", &[(1, 1), (5, 2), (9, 4)]);
    site.servers.level().unwrap();
    let records = || site.servers.log.lock().unwrap().len();
    let before = records();
    let by_kind = format!("SELECT kind, ';', COUNT(*) FROM readings WHERE {} GROUP BY kind", site.during(0, 2));
    assert_eq!(ask(&site, sums(&site, &[(9, 10), (0, 2), (20, 30), (9, 10)]) + &by_kind), "4 | 1 |  | 4 | 0,;,1");
    assert_eq!(records(), before + 1);
    let revised = [1, 5, 9].map(|round| site.revise("a", &[(round, 7)]).held);
    assert_eq!(revised, [1, 0, 1]);
}

#[test]
fn a_part_that_would_be_refused_alone_refuses_all() {
    let site = Site::new("retention = '95d'");
    site.upload("a", &[(10, 1), (60, 2)]);
    site.servers.pass(45 * DAY);
    for _ in 0..3 {
        site.servers.pass(HOUR);
        site.servers.keep_house();
    }
    let reason = |window| tables(&site, sums(&site, &[(60, 61), window])).unwrap_err().reason();
    assert_eq!([reason((0, 20)), reason((TODAY + 50, TODAY + 60))], [Reason::Purged, Reason::WithinGrace]);
    assert_eq!(site.revise("a", &[(60, 3)]).accepted, 1, "nothing was sealed");
}

#[test]
fn only_a_joint_request_takes_several_statements() {
    let site = Site::new("");
    site.upload("a", &[(1, 1)]);
    let (analyst, two) = (site.servers.analyst(), sums(&site, &[(0, 2), (1, 4)]));
    assert!(analyst.preview(&site, &two).unwrap_err().cause().contains("2 statements"));
    let refusal = analyst.preview_joint(&site, &two).unwrap().answer(&site, &mut site.servers.rng()).unwrap_err();
    assert!(refusal.fix().contains("answer_each"));
    let late = tables(&site, format!("{two} EXPLAIN SELECT COUNT(*) FROM readings")).unwrap_err();
    assert!(late.fix().contains("before the first"));
    assert!(tables(&site, two.repeat(33)).unwrap_err().cause().contains("66 SELECTs"));

    let explained = ask(&site, format!("EXPLAIN {two}"));
    assert!(
        !explained.contains(" | ") && explained.contains("rounds,1,") && explained.contains("rows,2,"),
        "{explained}"
    );
    assert_eq!(site.revise("a", &[(1, 3)]).accepted, 1, "nothing was sealed");
}
