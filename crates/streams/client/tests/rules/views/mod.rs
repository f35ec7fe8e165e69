//! Views: which buckets they ask for, and what they keep.

mod spending;
mod starvation;
mod storage;

use std::cell::Cell;

use tempfile::TempDir;
use veilsum_client::{Refreshed, Views};
use veilsum_common::time::DAY;
use veilsum_common::{Error, Reason, Route, Transport};
use veilsum_core::Role;
use veilsum_protocol::{Inquiry, routes};

use crate::common::at;
use crate::rules::site::{EXACT, Site, TASK, TODAY, Way, cells};

const DAILY: &str = "SELECT time::date AS day, SUM(v) AS v FROM readings GROUP BY day";
const WEEKLY: &str = "SELECT date_trunc('week', time)::date AS week, SUM(v) AS v FROM readings GROUP BY week";
/// Periods are rounds 0 to 9, 10 to 19, and so on. Weeks start at multiples of 7, and round 98 is the last past grace.
const DP: &str = "privacy = { mode = 'dp', epsilon = 1, period = '10d' }\n";

/// A deployment, and an analyst's views of it.
struct Desk {
    site: Site,
    views: Views,
    folder: TempDir,
}

impl Desk {
    fn new(settings: &str) -> Desk {
        Desk::of_task(&format!("{TASK}{settings}"))
    }

    fn of_task(task: &str) -> Desk {
        let (site, folder) = (Site::of_task(task, 0), TempDir::new().unwrap());
        Desk { views: Views::new(site.servers.analyst(), &folder.path().join("views")), site, folder }
    }

    /// Its notes, as one text.
    fn add(&self, name: &str, sql: &str, epsilon: &str, from: impl Into<Option<i64>>) -> Result<String, Error> {
        let inquiry = Inquiry::from(sql).with_epsilon(epsilon.parse().ok());
        self.views.add(&self.site, name, inquiry, from.into()).map(|notes| notes.join("\n"))
    }

    fn refresh_by(&self, way: &dyn Transport, name: &str) -> Refreshed {
        self.views.refresh(way, name, &mut self.site.servers.rng())
    }

    /// The buckets that it gains.
    #[track_caller]
    fn refresh(&self, name: &str) -> u64 {
        let refreshed = self.refresh_by(&self.site, name);
        assert_eq!(refreshed.problem, None);
        refreshed.buckets
    }

    fn rows(&self, name: &str) -> String {
        cells(&self.views.read(name).unwrap().table)
    }

    fn notes(&self, name: &str) -> String {
        self.views.read(name).unwrap().table.notes().join("\n")
    }

    /// A query about one round.
    fn sum(&self, round: i64, epsilon: &str) -> Inquiry {
        let sql = format!("SELECT SUM(v) FROM readings WHERE {}", self.site.during(round, round + 1));
        Inquiry::from(sql).with_epsilon(epsilon.parse().ok())
    }

    /// By each period that has been charged.
    fn spent(&self) -> Vec<f64> {
        let table = self.site.servers.analyst().budget(&self.site).unwrap();
        let periods = table.rows().iter().filter(|row| table.text(&row[0]).starts_with("20"));
        periods.map(|row| table.text(&row[2]).parse().unwrap()).collect()
    }
}

#[test]
fn in_exact_mode_a_view_has_the_rows_of_its_query() {
    let desk = Desk::new(EXACT);
    desk.site.upload_as("a", 0, None, &[(84, 1), (85, 2), (92, 4), (98, 8)]);
    desk.site.upload_as("b", 1, None, &[(90, 16), (97, 32)]);
    let select = "SELECT date_trunc('week', time) AS week, kind, kind = 1, 'x', AVG(v), SUM(v) FILTER (WHERE kind = 0)";
    let sql =
        |condition: &str| format!("{select} FROM readings {condition} GROUP BY ALL ORDER BY week DESC, kind DESC");
    assert!(desk.add("weeks", &sql(""), "1", 84).unwrap_err().cause().contains("not in dp mode"));
    assert!(desk.add("weeks", &sql(""), "", 86).unwrap().contains("seals"));
    assert!(desk.rows("weeks").is_empty() && desk.notes("weeks").contains("no bucket yet"));
    assert_eq!([desk.refresh("weeks"), desk.refresh("weeks")], [2, 0]);
    let kept = desk.rows("weeks");
    assert_eq!(kept, desk.site.ask(sql(&format!("WHERE {}", desk.site.during(84, 98)))).unwrap());
    assert_eq!(desk.views.read("weeks").unwrap().table.rows().len(), 4);

    assert_eq!(desk.site.revise("a", &[(84, 100)]).held, 1);
    desk.site.servers.admit();
    assert_eq!((desk.refresh("weeks"), desk.rows("weeks")), (0, kept));
}

#[test]
fn a_view_starts_and_ends_where_it_is_told_or_else_with_the_latest_complete_bucket() {
    let desk = Desk::new(EXACT);
    desk.site.upload("a", &Vec::from_iter((70..TODAY).map(|round| (round, 1))));
    let bounded = WEEKLY.replace("GROUP", &format!("WHERE {} GROUP", desk.site.during(80, 94)));
    desk.add("latest", WEEKLY, "", None).unwrap();
    assert_eq!(desk.add("bounded", &bounded, "", None).unwrap().matches("bucket short").count(), 2);
    desk.add("both", &bounded, "", 86).unwrap();
    assert!(desk.add("ahead", WEEKLY, "", 110).unwrap().contains("no bucket is complete"));
    assert!(desk.add("empty", &bounded, "", 99).unwrap_err().cause().contains("selects nothing"));

    let refresh_all = || {
        let all = desk.views.refresh_all(&desk.site, &mut desk.site.servers.rng()).unwrap();
        Vec::from_iter(all.iter().map(|own| format!("{} {}", own.name, own.buckets))).join(", ")
    };
    assert_eq!(refresh_all(), "ahead 0, both 2, bounded 3, latest 1");
    assert_eq!(desk.rows("bounded"), "2000-03-20,4,2000-03-27,7,2000-04-03,3");
    assert_eq!(desk.rows("latest"), "2000-04-03,7");
    desk.site.servers.pass(14 * DAY);
    assert_eq!(refresh_all(), "ahead 1, both 0, bounded 0, latest 2");

    assert!(desk.add("latest", WEEKLY, "", None).unwrap().contains("keeps its rows"));
    assert!(desk.add("latest", DAILY, "", None).unwrap_err().cause().contains("already another"));
}

#[test]
fn a_bucket_waits_until_both_servers_have_closed_all_of_it() {
    let mut desk = Desk::new(DP);
    desk.add("weeks", WEEKLY, "1", 98).unwrap();
    desk.site.servers.pass(5 * DAY);
    assert_eq!(desk.refresh("weeks"), 0);
    desk.site.servers.pass(DAY);

    desk.site.servers.operate(Role::Helper, |operator| operator.skew = -DAY);
    assert_eq!(desk.refresh("weeks"), 0);
    desk.site.servers.operate(Role::Helper, |operator| operator.skew = 0);

    let previews = Cell::new(0);
    let put_back = Way(|route: Route, body: &[u8]| {
        previews.set(previews.get() + 1);
        if previews.get() == 2 {
            desk.site.servers.now.fetch_sub(DAY, std::sync::atomic::Ordering::Relaxed);
        }
        desk.site.call(route, body)
    });
    assert_eq!((desk.refresh_by(&put_back, "weeks").buckets, desk.spent()), (0, vec![]));
    desk.site.servers.pass(DAY);
    assert_eq!((desk.refresh("weeks"), desk.spent().len()), (1, 2));
}

#[test]
fn purged_buckets_are_left_out_whole_and_kept_ones_outlive_their_rounds() {
    let desk = Desk::new(&format!("{EXACT}service.retention = '20d'"));
    desk.site.upload("a", &Vec::from_iter((84..TODAY).map(|round| (round, 1))));
    desk.site.servers.keep_house();
    assert!(desk.add("weeks", WEEKLY, "", 0).unwrap().contains("no rows before 2000-03-27"));
    let gone = WEEKLY.replace("GROUP", &format!("WHERE time < {} GROUP", at(&desk.site.servers.task, 70)));
    assert!(desk.add("gone", &gone, "", 0).unwrap_err().cause().contains("purged"));
    assert_eq!(desk.refresh("weeks"), 2);

    desk.site.servers.pass(21 * DAY);
    desk.site.upload("a", &Vec::from_iter((102..120).map(|round| (round, 2))));
    desk.site.servers.keep_house();
    assert_eq!(desk.refresh("weeks"), 2);
    assert_eq!(desk.rows("weeks"), "2000-03-27,7,2000-04-03,7,2000-04-17,14,2000-04-24,14");
    assert!(
        desk.notes("weeks").contains("from 2000-04-10T00:00:00+00:00 until 2000-04-17T00:00:00+00:00 are left out")
    );
}

#[test]
fn later_buckets_gain_an_amendments_categories_and_earlier_ones_stay_paid_for() {
    let mut desk = Desk::new(DP);
    desk.site.upload("a", &[(97, 1)]);
    let sql = "SELECT time, kind, SUM(v) FROM readings GROUP BY ALL";
    desk.add("kinds", sql, "1", 98).unwrap();
    let lossy = Way(|route: Route, body: &[u8]| {
        desk.site.call(route, body).and_then(|reply| match route {
            routes::QUERIES => Err(Reason::TryAgain.into()),
            _ => Ok(reply),
        })
    });
    assert!(desk.refresh_by(&lossy, "kinds").problem.is_some());
    assert_eq!(desk.spent(), [0.1]);

    desk.site.servers.amend(&format!("{}{DP}", TASK.replace("[0, 1]", "[0, 2]")), TODAY);
    desk.site.servers.pass(2 * DAY);
    assert_eq!((desk.refresh("kinds"), desk.spent()), (3, vec![0.2, 0.1]));
    let table = desk.views.read("kinds").unwrap().table;
    let kinds = Vec::from_iter(table.rows().iter().map(|row| table.text(&row[1]))).join(",");
    assert_eq!(kinds, "0,1,,0,1,,0,1,2,");
}
