//! dp mode, through both servers: what an analyst can tell of one stream.

use veilsum_core::codec::{Decode, Encode};
use veilsum_device::gateway::Readings;
use veilsum_protocol::{Coverage, Inquiry, Plan, Protection};
use veilsum_sql::Query;

use crate::rules::site::Site;

fn task(high: i64, period: &str) -> String {
    format!(
        "name = 't'\nstep = '1d'\ncolumns = {{ stream = 'id', time = 'day' }}\nattributes.kind.range = [0, 1]\n\
         measures.v.range = [0, {high}]\n[privacy]\nmode = 'dp'\nepsilon = 1e9\nperiod = '{period}'\n"
    )
}

fn sums(site: &Site, sql: &str, epsilon: &str) -> Vec<f64> {
    let inquiry = Inquiry::from(sql).with_epsilon(epsilon.parse().ok());
    let table = site.table(&site.servers.analyst(), site, inquiry).unwrap();
    table.rows().iter().map(|row| table.text(&row[0]).parse().unwrap()).collect()
}

/// A lower bound on the epsilon that two sets of outcomes show, from how often each passes a threshold.
fn shown_epsilon([without, with]: &[Vec<f64>; 2]) -> f64 {
    let ratio = |threshold: f64| {
        let [without, with] = [without, with].map(|all| all.iter().filter(|&&own| own > threshold).count() as f64);
        ((with - 2.0 * with.sqrt()) / (without + 2.0 * without.sqrt() + 4.0)).ln()
    };
    [25.0, 50.0, 75.0, 100.0].map(ratio).into_iter().fold(0.0, f64::max)
}

#[test]
fn outcomes_on_neighbours_show_no_more_than_epsilon_and_half_the_noise_would_show() {
    const DAYS: i64 = 4000;
    // Each day is a period, and so a trial of its own.
    let sites = [(0, 1), (50, 2)].map(|(value, seed)| {
        let site = Site::of_task(&task(50, "1d"), seed);
        site.send(Readings::new("a", &[0], &[(-DAYS..0).map(|round| (round, value)).collect()]));
        site
    });
    let sql = format!("SELECT SUM(v) FROM readings WHERE {} GROUP BY time", sites[0].during(-DAYS, 0));
    let outcomes = |epsilon: &str| sites.each_ref().map(|site| sums(site, &sql, epsilon));
    let honest = outcomes("1");
    assert!((0.4..1.0).contains(&shown_epsilon(&honest)), "{}", shown_epsilon(&honest));
    // Twice the epsilon gives exactly half the noise.
    assert!(shown_epsilon(&outcomes("2")) > 1.0);

    let is_near = |sum: &&f64| sum.abs() <= 210.0;
    assert!(honest[0].iter().filter(is_near).count() as f64 > 0.945 * DAYS as f64);
}

#[test]
fn a_revised_stream_loses_what_is_charged_across_an_amendment() {
    let sites = [false, true].map(|is_high| {
        let mut site = Site::of_task(&task(10, "2d"), 0);
        let send = |site: &Site, rounds: std::ops::Range<i64>, high: i64| {
            for value in [high / 2, if is_high { high } else { 0 }] {
                let values = [rounds.clone().map(|round| (round, value)).collect()];
                site.send(Readings::new("a", &[0], &values).revising(true));
            }
        };
        send(&site, 0..2, 10);
        site.servers.amend(&task(30, "2d"), 2);
        site.restart();
        send(&site, 2..4, 30);
        site
    });
    // A window that ends before the amendment has the earlier range. One that spans it has the later range throughout.
    for (first, end, part) in [(0, 2, 1.0), (2, 4, 1.0), (0, 4, 80.0 / 120.0)] {
        let sql = format!("SELECT SUM(v) FROM readings WHERE {}", sites[0].during(first, end));
        let [low, high] = sites.each_ref().map(|site| sums(site, &sql, "1e8")[0]);
        let task = sites[0].gateway.borrow().task().clone();
        let query = Query::parse(&task, Inquiry::from(&sql).with_epsilon("1".parse().ok()), 0).unwrap();
        let plan = Plan::decode(query.plan(&Coverage::default().encode()).unwrap().message()).unwrap();
        let Protection::Noise { noise, lifetime, .. } = plan.protection else { panic!() };
        let loss = (high - low) * f64::from(noise[0].scale().denominator()) / noise[0].scale().numerator() as f64;
        assert!((loss / (lifetime.unwrap() as f64 / 1e24) - part).abs() < 1e-6, "{sql}: {loss}");
    }
}
