//! dp mode: the noise that an analyst sees, and the intervals around it.

use veilsum_device::gateway::Readings;
use veilsum_protocol::Inquiry;
use veilsum_sql::{Cell, Table};

use crate::rules::site::Site;

const DAYS: i64 = 1000;
const STREAMS: i64 = 40;

/// A period is two rounds. Every stream is of kind 0, so kinds 1 to 3 and NULL are empty.
fn site(delta: &str) -> Site {
    let task = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\nattributes.kind.range = [0, 3]\n\
                measures = { a.range = [-50, 20], b.range = [0, 9], c = { range = [0, 10], variance = true, buckets = [2, 8] } }\n[privacy]\nmode = 'dp'\nepsilon = 1000\nperiod = '2d'\n";
    let site = Site::of_task(&format!("{task}{delta}"), 0);
    for stream in 0..STREAMS {
        let values =
            [-30, 9, [0, 5, 5, 10][stream as usize % 4]].map(|value| (-DAYS..0).map(|round| (round, value)).collect());
        site.send(Readings::new(&stream.to_string(), &[0], &values));
    }
    site
}

fn daily(site: &Site, epsilon: &str, select: &str, filter: &str) -> Table {
    let sql = format!("{select} FROM readings WHERE {filter} AND {} GROUP BY kind, time", site.during(-DAYS, 0));
    site.table(&site.servers.analyst(), site, Inquiry::from(sql).with_epsilon(epsilon.parse().ok())).unwrap()
}

fn number(cell: &Cell) -> Option<f64> {
    if let Cell::Number(text) = cell { text.parse().ok() } else { None }
}

/// In true zeros.
fn noise(site: &Site, epsilon: &str, select: &str) -> Vec<f64> {
    let table = daily(site, epsilon, select, "kind IS DISTINCT FROM 0");
    table.rows().iter().map(|row| number(&row[0]).unwrap()).collect()
}

#[track_caller]
fn assert_spread(noise: &[f64], deviation: f64, mean_size: f64) {
    let moment = |power| noise.iter().map(|value| (value / deviation).powi(power)).sum::<f64>() / noise.len() as f64;
    assert!(moment(1).abs() < 0.06, "mean {}", moment(1));
    assert!((0.94..1.06).contains(&moment(2).sqrt()), "deviation {} times the right one", moment(2).sqrt());
    // The mean size in deviations tells the shapes apart: 0.707 for one Laplace draw, 0.75 for two, and 0.798 for a Gaussian.
    let size = noise.iter().map(|value| (value / deviation).abs()).sum::<f64>() / noise.len() as f64 / moment(2).sqrt();
    assert!((size - mean_size).abs() < 0.02, "mean size {size}");
}

#[test]
fn a_true_zero_gets_two_full_laplace_noises_around_zero() {
    let site = site("");
    // One draw has a deviation of √2 scales, and two of 2 scales.
    for (select, scale) in [
        ("SELECT SUM(a)", 2.0 * 2.0 * 50.0),
        ("SELECT SUM(a * 3)", 3.0 * 2.0 * 2.0 * 50.0),
        ("SELECT COUNT(*)", 2.0 * 2.0),
        ("SELECT histogram(c)", 2.0 * 2.0),
        ("SELECT COUNT(DISTINCT stream)", 2.0 * 2.0),
        ("SELECT SUM(b), AVG(a)", 3.0 * 2.0 * 2.0 * 9.0),
    ] {
        let noise = noise(&site, "0.5", select);
        assert_eq!(noise.len() as i64, 4 * DAYS, "rows come from the task and the bounds");
        assert_spread(&noise, 2.0 * scale / 0.5, 0.75);
    }
}

#[test]
fn with_delta_the_noise_is_gaussian() {
    // Epsilon 0.5 at this delta.
    let rho: f64 = 0.006_641;
    // A stream can move 50 from one row to another, on each of a period's two days.
    let sigma = (4.0 * 50f64.powi(2) / (2.0 * rho)).sqrt();
    assert_spread(&noise(&site("delta = 1e-6"), "0.5", "SELECT SUM(a)"), 2f64.sqrt() * sigma, 0.798);
}

#[test]
fn aggregates_in_having_and_order_by_take_their_share_of_epsilon() {
    let site = site("");
    let sql = format!(
        "SELECT SUM(b) FROM readings WHERE kind > 0 AND {} GROUP BY kind, time HAVING COUNT(*) > 0 ORDER BY SUM(a)",
        site.during(-DAYS, 0)
    );
    let table = site.table(&site.servers.analyst(), &site, Inquiry::from(sql).with_epsilon("1".parse().ok())).unwrap();
    // No such row has a reading, so HAVING has only the noise to go by.
    assert!((1350..1600).contains(&table.rows().len()), "{}", table.rows().len());
    assert_spread(
        &table.rows().iter().map(|row| number(&row[0]).unwrap()).collect::<Vec<f64>>(),
        2.0 * 3.0 * 36.0,
        0.75,
    );
}

#[test]
fn intervals_cover_the_truth_95_percent_of_the_time() {
    let cases = [
        ("SUM(a)", -1200.0),
        ("COUNT(*)", 40.0),
        ("SUM(b) * 5 - SUM(a)", 3000.0),
        ("SUM(a + 100)", 2800.0),
        ("COUNT(*) FILTER (WHERE c >= 2)", 30.0),
        ("SUM(a) / SUM(b)", -30.0 / 9.0),
    ];
    for (delta, epsilon) in [("", "2.5"), ("delta = 1e-6", "6")] {
        let site = site(delta);
        let covered = |expression: &str, truth: f64| {
            let table = daily(&site, epsilon, &format!("SELECT {expression}"), "kind = 0");
            let covers = |row: &&Vec<Cell>| {
                (number(&row[1]).unwrap_or(f64::MIN)..=number(&row[2]).unwrap_or(f64::MAX)).contains(&truth)
            };
            table.rows().iter().filter(covers).count()
        };
        for (aggregate, truth) in cases {
            let covered = covered(aggregate, truth);
            assert!((928..=978).contains(&covered), "{aggregate} {delta}: {covered} of {DAYS}");
        }
        // Around a turning point they may be wider, or a little narrower. A mean's are wider near the noise.
        for (expression, truth) in [
            ("AVG(a)", -30.0),
            ("AVG(b)", 9.0),
            ("abs(SUM(b) - 360)", 0.0),
            ("(COUNT(*) - 40) * (COUNT(*) - 40)", 0.0),
            ("greatest(SUM(b), -SUM(a) - 840)", 360.0),
            ("SUM(b) % 50", 10.0),
            ("var_pop(c)", 12.5),
            ("stddev_pop(c)", 12.5f64.sqrt()),
            ("approx_quantile(c, 0.5)", 5.0),
        ] {
            let covered = covered(expression, truth);
            assert!(covered > 900, "{expression} {delta}: {covered} of {DAYS}");
        }
    }
}

#[test]
fn a_mean_is_null_by_its_noisy_count_alone_and_a_plain_quotient_is_unbounded() {
    let table = daily(&site(""), "1", "SELECT AVG(a), COUNT(a), 1 / COUNT(a)", "kind = 0");
    let (mut most_hidden, mut least_shown, mut unbounded) = (f64::MIN, f64::MAX, 0);
    for row in table.rows() {
        let [mean, count, _, mean_low, _, count_low, count_high, inverse_low, _] = &row[..] else { panic!("{row:?}") };
        let [count, low, high] = [count, count_low, count_high].map(|cell| number(cell).unwrap());
        assert_eq!(*mean == Cell::Null, *mean_low == Cell::Null);
        assert_eq!(*inverse_low == Cell::Null, low <= 0.0 && high >= 0.0);
        unbounded += usize::from(*inverse_low == Cell::Null);
        match number(mean) {
            Some(_) => least_shown = least_shown.min(count),
            None => most_hidden = most_hidden.max(count),
        }
    }
    assert!(0.0 < most_hidden && most_hidden < least_shown && unbounded > 0, "{most_hidden} {least_shown} {unbounded}");
}
