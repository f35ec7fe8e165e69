//! dp mode: asking for an error in place of an epsilon, and weighting the split.

use veilsum_common::Error;
use veilsum_device::gateway::Readings;
use veilsum_protocol::Inquiry;
use veilsum_sql::Table;

use crate::rules::site::Site;

/// 400 streams report 40 on each of four days, and none is of kind 1.
fn site(more: &str) -> Site {
    site_with("[0, 50]", more)
}

fn site_with(range: &str, more: &str) -> Site {
    let task = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\nattributes.kind.range = [0, 1]\n\
                devices = 'trusted'\nmeasures.v.range = [0, 50]\n[privacy]\nmode = 'dp'\nepsilon = 20\nperiod = '10d'\n";
    let site = Site::of_task(&format!("{}{more}", task.replace("[0, 50]", range)), 0);
    let (ids, values) =
        (Vec::from_iter((0..400).map(|id| id.to_string())), [(0..4).map(|round| (round, 40)).collect()]);
    let (mut gateway, report) = (site.gateway.borrow_mut(), &mut Default::default());
    let readings = Vec::from_iter(ids.iter().map(|id| Readings::new(id, &[0], &values)));
    gateway.record(&readings, 9, &mut site.servers.rng(), report).unwrap();
    gateway.flush(&site, &mut site.servers.rng(), report, &|_, _| {}).unwrap();
    drop(gateway);
    site
}

fn sql(site: &Site, select: &str, rest: &str) -> String {
    format!("{select} FROM readings WHERE {} {rest}", site.during(0, 4))
}

fn within(site: &Site, inquiry: impl Into<Inquiry>, error: &str) -> Result<Table, Error> {
    site.servers.analyst().answer_within(site, inquiry, error.parse().unwrap(), &|_| {}, &mut site.servers.rng())
}

/// A column's first value, and how far its interval reaches.
fn first(table: &Table, column: usize) -> (f64, f64) {
    let number = |column: usize| table.text(&table.rows()[0][column]).parse::<f64>().unwrap();
    let [low, high] = table.columns()[column].interval.unwrap().map(number);
    (number(column), (number(column) - low).max(high - number(column)))
}

fn epsilons(site: &Site) -> Vec<f64> {
    let bought = site.servers.analyst().purchases(site).unwrap();
    bought.rows().iter().map(|row| bought.text(&row[4]).parse().unwrap()).collect()
}

#[test]
fn an_absolute_error_of_a_sum_takes_one_question_at_the_least_epsilon() {
    for delta in ["", "delta = 1e-8"] {
        let site = site(delta);
        let explained = within(&site, sql(&site, "EXPLAIN SELECT SUM(v)", ""), "1000").unwrap();
        assert!(explained.rows().len() > 5 && epsilons(&site).is_empty());
        let (_, error) = first(&within(&site, sql(&site, "SELECT SUM(v), COUNT(*)", ""), "1000").unwrap(), 0);
        assert!((985.0..=1000.0).contains(&error) && epsilons(&site).len() == 1, "{error}");
        let refusal = within(&site, sql(&site, "SELECT SUM(v)", ""), "1").unwrap_err();
        assert!(refusal.cause().contains("whole epsilon of 20") && epsilons(&site).len() == 1, "{refusal}");
    }
}

#[test]
fn any_other_error_is_sized_from_cheap_pilots_and_repeats_for_free() {
    for delta in ["", "delta = 1e-8"] {
        for (select, rest, error, allowed) in [
            ("SELECT SUM(v)", "", "1%", 640.0),
            ("SELECT SUM(v)", "GROUP BY kind ORDER BY kind", "2 %", 1280.0),
            ("SELECT AVG(v)", "", "1", 1.0),
            ("SELECT (SUM(v) - 64000) / 10", "", "100", 100.0),
        ] {
            let site = site(delta);
            let table = within(&site, sql(&site, select, rest), error).unwrap();
            let (reached, spent) = (first(&table, 0).1, epsilons(&site));
            assert!((0.6 * allowed..=1.02 * allowed).contains(&reached), "{select} {delta}: {reached}");
            assert!(spent.iter().sum::<f64>() < 2.4 * spent.last().unwrap(), "{select} {delta}: {spent:?}");
            assert_eq!(table.notes().iter().any(|note| note.contains("larger for 2 values")), !rest.is_empty());
            assert_eq!(within(&site, sql(&site, select, rest), error).unwrap().rows(), table.rows());
            assert_eq!(epsilons(&site), spent);
        }
    }
}

#[test]
fn a_mean_is_not_sized_by_an_interval_that_its_range_has_cut() {
    let site = site_with("[38, 42]", "");
    let (mean, error) = first(&within(&site, sql(&site, "SELECT AVG(v)", ""), "2%").unwrap(), 0);
    assert!(error <= 0.02 * mean && error > 0.01 * mean, "{error}");
}

#[test]
fn a_percentage_of_nothing_is_given_up_early() {
    let site = site("");
    let refusal = within(&site, sql(&site, "SELECT SUM(v)", "AND kind = 1"), "2%").unwrap_err();
    assert!(refusal.cause().contains("cannot be told from noise"), "{refusal}");
    assert!(epsilons(&site).iter().sum::<f64>() < 0.2 * 20.0);
    assert!(within(&site, sql(&site, "EXPLAIN SELECT SUM(v)", ""), "2%").unwrap_err().cause().contains("EXPLAIN"));
    let ranking = sql(&site, "SELECT kind", "GROUP BY kind ORDER BY SUM(v) DESC LIMIT 1");
    assert!(within(&site, ranking, "2%").unwrap_err().cause().contains("selects no number"));
}

#[test]
fn a_split_gives_each_aggregate_its_share() {
    let site = site("");
    let errors = |split: &str| {
        let inquiry = Inquiry::from(sql(&site, "SELECT SUM(v), COUNT(*) * 50", "")).with_epsilon("0.01".parse().ok());
        let table = site.table(&site.servers.analyst(), &site, inquiry.with_split(split.parse().unwrap()));
        table.map(|table| [0, 1].map(|column| first(&table, column).1))
    };
    let ([even, _], [heavy, light]) = (errors("1,1").unwrap(), errors("0.75, 0.25").unwrap());
    assert!((even / heavy - 1.5).abs() < 0.01 && (light / heavy - 3.0).abs() < 0.01);
    assert!(errors("1,2,3").is_err());
    assert!(["", "0,1", "-1", "a", "1e-9"].iter().all(|text| text.parse::<veilsum_sql::Split>().is_err()));
}
