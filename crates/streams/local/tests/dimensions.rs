//! Dimensions under `min_streams` and with noise, and what is refused.

use veilsum_sql::{Inquiry, Table};
use veilsum_task::Task;

use crate::common::Loaded;

const TASK: &str = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\n\
                    attributes.os.values = ['a', 'b', 'c']\ndimensions.screen.values = ['home', 'cart', 'help']\n\
                    measures.ms = { range = [1, 100], buckets = [10] }\n";
const EXACT: &str = "privacy = { mode = 'exact', min_streams = 3 }";
const DP: &str = "privacy = { mode = 'dp', epsilon = 1000, period = '1d' }";
const DAY: &str = "time >= '2024-01-01' AND time < '2024-01-02'";

/// Three phones have the system `a`. The one with `b` uses every screen.
const FLEET: &str = "id,day,os,screen,ms\n1,2024-01-01,a,home,1\n2,2024-01-01,a,home,2\n3,2024-01-01,a,home,4\n\
                     3,2024-01-01,a,cart,8\n";
const LONER: &str = "4,2024-01-01,b,home,16\n4,2024-01-01,b,cart,32\n4,2024-01-01,b,help,64\n4,2024-01-01,b,,100\n";

fn load(privacy: &str, rows: &[&str]) -> Loaded {
    Loaded::new(&format!("{TASK}{privacy}"), &rows.concat())
}

fn ask(loaded: &Loaded, inquiry: impl Into<Inquiry>) -> Result<Table, String> {
    loaded.ask(inquiry, "2025-01-01T00:00Z")
}

fn rows(table: &Table) -> Vec<String> {
    table.rows().iter().map(|row| row.iter().map(|cell| table.text(cell)).collect::<Vec<_>>().join(",")).collect()
}

/// The value of a table's item.
fn figure(table: &Table, item: &str) -> f64 {
    let row = table.rows().iter().find(|row| table.text(&row[0]).starts_with(item)).unwrap();
    table.text(&row[1]).parse().unwrap()
}

#[test]
fn one_phone_with_many_screens_is_one_stream_and_looks_like_none() {
    let [with, without] = [&[FLEET, LONER][..], &[FLEET]].map(|rows| load(EXACT, rows));
    let cases: [(&str, &[&str]); 5] = [
        ("os, screen, SUM(ms), COUNT(*) FROM readings GROUP BY ALL", &["a,cart,8,1", "a,home,7,3"]),
        ("os, SUM(ms), COUNT(*), COUNT(DISTINCT stream) FROM readings GROUP BY os", &["a,15,4,3"]),
        ("SUM(ms), COUNT(*), histogram(ms) FROM readings WHERE os = 'b'", &[",,,"]),
        ("screen, SUM(ms) FROM readings WHERE os = 'b' GROUP BY screen", &[]),
        ("SUM(ms), COUNT(*) FROM readings WHERE os = 'a' AND screen = 'help'", &[",0"]),
    ];
    for (select, expected) in cases {
        let [with, without] = [&with, &without].map(|loaded| ask(loaded, format!("SELECT {select}")).unwrap());
        assert_eq!(rows(&with), expected, "{select}");
        assert_eq!((rows(&with), with.notes()), (rows(&without), without.notes()), "{select}");
    }
}

#[test]
fn a_category_does_not_help_to_set_a_few_streams_apart_by_their_attributes() {
    let loaded = load(EXACT, &[FLEET, LONER]);
    let cases: [(&str, &[&str]); 4] = [
        ("SUM(ms * CASE WHEN os = 'b' AND screen = 'home' THEN 1000 ELSE 1 END) FROM readings", &[""]),
        ("SUM(ms) FROM readings WHERE os = 'b' OR screen = 'home'", &[""]),
        ("SUM(ms * CASE WHEN os = 'b' THEN 0 ELSE 1 END) FROM readings WHERE screen = 'home'", &["7"]),
        ("screen, SUM(ms), SUM(ms) FILTER (WHERE os = 'a') FROM readings GROUP BY screen", &["cart,,8", "home,,7"]),
    ];
    for (select, expected) in cases {
        assert_eq!(rows(&ask(&loaded, format!("SELECT {select}")).unwrap()), expected, "{select}");
    }
}

#[test]
fn in_dp_mode_every_selected_category_has_a_row_with_its_interval() {
    let sql =
        format!("SELECT screen, COUNT(*) FROM readings WHERE {DAY} AND screen IS DISTINCT FROM 'cart' GROUP BY 1");
    let table = ask(&load(DP, &[FLEET]), Inquiry::from(sql).with_epsilon("1000".parse().ok())).unwrap();
    assert_eq!(rows(&table), ["help,0,0,0", "home,3,3,3", ",0,0,0"]);
}

#[test]
fn a_sum_over_all_categories_takes_one_noise_which_is_no_larger_than_that_of_each() {
    let loaded = load(DP, &[FLEET]);
    let explain = |rest: &str| {
        let sql = format!("EXPLAIN SELECT SUM(ms) FROM readings WHERE {DAY} {rest}");
        let table = ask(&loaded, Inquiry::from(sql).with_epsilon("1".parse().ok())).unwrap();
        ["rows", "equal shares", "error of"].map(|item| figure(&table, item))
    };
    assert_eq!(explain("AND screen = 'home'"), [1.0, 1.0, 411.0]);
    assert_eq!(explain(""), [1.0, 1.0, 1645.0]);
    assert_eq!(explain("GROUP BY screen"), [4.0, 4.0, 1645.0]);
    assert_eq!(explain("GROUP BY screen IS NULL"), [2.0, 2.0, 2468.0]);
    assert_eq!(explain("AND screen = 'none' GROUP BY screen"), [1.0, 0.0, 0.0]);
}

#[test]
fn refusals_and_notes_name_the_nearest_thing_that_works() {
    let loaded = load("", &[FLEET]);
    let cases = [
        ("COUNT(DISTINCT stream) FROM readings GROUP BY screen", "use COUNT(*)"),
        ("COUNT(DISTINCT stream) FROM readings WHERE screen = 'home'", "use COUNT(*)"),
        ("COUNT(DISTINCT stream) FROM readings WHERE screen = 'home' OR os = 'a'", "use COUNT(*)"),
        ("COUNT(DISTINCT stream) FILTER (WHERE screen = 'home') FROM readings", "use COUNT(*)"),
        ("COUNT(*) FROM readings GROUP BY os || screen", "separately"),
        ("screen, COUNT(*) FROM readings", "add it to GROUP BY"),
        ("SUM(xyzzy) FROM readings", "the columns are \"time\", \"os\", \"screen\", \"ms\";"),
    ];
    for (select, fix) in cases {
        let problem = ask(&loaded, format!("SELECT {select}")).unwrap_err();
        assert!(problem.contains(fix), "{select}: {problem}");
    }
    let beside = "SELECT COUNT(DISTINCT stream), COUNT(*) FILTER (WHERE screen = 'cart'), COUNT(screen) FROM readings";
    assert_eq!(rows(&ask(&loaded, beside).unwrap()), ["3,1,4"]);
    let task = Task::parse(TASK).unwrap();
    let query = veilsum_sql::Query::parse(&task, "SELECT SUM(ms) FROM readings WHERE screen = 'Home'", 0).unwrap();
    assert!(query.notes()[0].starts_with("no reading has \"Home\" as its \"screen\""));
}

#[test]
fn a_total_that_could_overflow_over_all_categories_is_refused() {
    let task = TASK.replace("[1, 100]", &format!("[1, {}]", 1u64 << 60));
    let loaded = Loaded::new(&task, FLEET);
    assert!(ask(&loaded, "SELECT SUM(ms) FROM readings").unwrap_err().contains("could overflow"));
    assert_eq!(rows(&ask(&loaded, "SELECT screen, SUM(ms) FROM readings GROUP BY 1").unwrap()), ["cart,8", "home,7"]);
}

#[test]
fn check_gives_each_measure_once_and_the_bytes_of_all_categories() {
    let table = veilsum_sql::check(&Task::parse(TASK).unwrap()).unwrap().table;
    assert_eq!(rows(&table).iter().filter(|row| row.starts_with("bytes per reading")).count(), 1);
    let items = ["bytes per reading", "dimension \"screen\"", "combinations", "bytes per round"];
    assert_eq!(items.map(|item| figure(&table, item)), [24.0, 3.0, 4.0, 160.0]);
}
