//! dp mode: one epsilon for all parts.

use veilsum_common::Reason;
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::noise::Noise;
use veilsum_protocol::{Coverage, Inquiry, JointPlan, Protection};
use veilsum_sql::Query;

use super::{ask, sums, tables};
use crate::rules::site::{Site, TASK};

/// Periods are rounds 0 to 9, 10 to 19, and so on.
fn site() -> Site {
    let site = Site::of_task(&format!("{TASK}[privacy]\nmode = 'dp'\nepsilon = 1\nperiod = '10d'\nlifetime = 9"), 0);
    site.upload("a", &[(1, 10), (11, 20)]);
    site
}

fn at(epsilon: &str, sql: impl AsRef<str>) -> Inquiry {
    Inquiry::from(sql).with_epsilon(epsilon.parse().ok())
}

/// In each period that has been charged.
fn left(site: &Site) -> String {
    let table = site.servers.analyst().budget(site).unwrap();
    table.rows().iter().rev().skip(1).rev().map(|row| table.text(&row[3])).collect::<Vec<_>>().join(" ")
}

/// The scales of all totals' noise, rising, and the cost to the lifetime as a share of the price.
fn calibration(site: &Site, inquiry: Inquiry) -> (Vec<f64>, f64) {
    let query = Query::parse_joint(&site.servers.task, inquiry, 0).unwrap();
    let prepared = query.plan(&Coverage::default().encode()).unwrap();
    let mut scales = Vec::new();
    for part in JointPlan::decode(prepared.message()).unwrap().parts {
        let Protection::Noise { noise, .. } = &part.protection else { panic!("{part:?}") };
        let size = |noise: &Noise| noise.scale().numerator() as f64 / f64::from(noise.scale().denominator());
        scales.extend(noise.iter().map(size).map(f64::round));
    }
    scales.sort_by(f64::total_cmp);
    let charge = prepared.charge().unwrap();
    (scales, charge.lifetime.unwrap() as f64 / charge.price.cost as f64)
}

#[test]
fn a_request_is_charged_once_and_wholly_or_not_at_all() {
    let site = site();
    let first = ask(&site, at("0.6", sums(&site, &[(0, 5), (0, 10), (20, 30)])));
    assert_eq!(left(&site), "0.4 0.4");
    let refusal = tables(&site, at("0.5", sums(&site, &[(10, 20), (25, 26)]))).unwrap_err();
    assert_eq!((refusal.reason(), left(&site).as_str()), (Reason::Overspent, "0.4 0.4"));
    assert_eq!(site.revise("a", &[(11, 5)]).accepted, 1);

    // In another order, with a part twice, and with parts that need no totals.
    let during = site.during(40, 50);
    let free = format!(
        "SELECT kind FROM readings WHERE {during} GROUP BY 1; SELECT SUM(v) FROM readings WHERE {during} LIMIT 0"
    );
    let again = ask(&site, at("0.6", sums(&site, &[(20, 30), (0, 10), (0, 5), (0, 10)]) + &free));
    let [half, whole, later] = Vec::from_iter(first.split(" | "))[..] else { panic!("{first}") };
    assert_eq!(again, [later, whole, half, whole, "0,1,", ""].join(" | "));
    assert_eq!(ask(&site, at("1", free)), "0,1, | ");
    assert_eq!(left(&site), "0.4 0.4");
}

#[test]
fn epsilon_is_split_over_the_totals_of_all_parts() {
    let site = site();
    let of = |windows: &[(i64, i64)]| at("1", sums(&site, windows));
    // A stream can add 999 in each round.
    assert_eq!(calibration(&site, of(&[(0, 10), (0, 10)])), (vec![9990.0], 1.0));
    assert_eq!(calibration(&site, of(&[(0, 10), (0, 5)])), (vec![9990.0, 19980.0], 1.0));
    assert_eq!(calibration(&site, of(&[(0, 30), (0, 5)])), (vec![9990.0, 19980.0], 2.0));
    let weighted = |split: &str| of(&[(0, 10), (0, 1)]).with_split(split.parse().unwrap());
    assert_eq!(calibration(&site, weighted("3,1")).0, [3996.0, 13320.0]);
    assert!(tables(&site, weighted("1")).unwrap_err().cause().contains("2 aggregates"));
}

#[test]
fn each_part_gets_its_own_noise() {
    let site = site();
    let during = site.during(0, 90);
    let parts = format!(
        "SELECT COUNT(*) FROM readings WHERE {during} GROUP BY time; SELECT SUM(v) FROM readings WHERE {during} GROUP BY time"
    );
    let spreads = tables(&site, at("1", parts)).unwrap().into_iter().map(|table| {
        let sizes = table.rows().iter().map(|row| table.text(&row[0]).parse::<f64>().unwrap().abs());
        sizes.sum::<f64>() / 90.0
    });
    // The scales are 20 and 19,980, and two Laplace noises have a mean size of one and a half scales.
    let [counts, sums] = Vec::from_iter(spreads)[..] else { panic!() };
    assert!((20.0..45.0).contains(&counts) && (20e3..45e3).contains(&sums), "{counts} {sums}");
}

#[test]
fn explain_gives_one_cost_and_every_error() {
    let site = site();
    let explained = ask(&site, at("0.5", format!("EXPLAIN {}", sums(&site, &[(0, 10), (10, 25)]))));
    for line in ["epsilon,0.5,", "periods,3,", "equal shares,2,", "in part 1", "in part 2"] {
        assert_eq!(explained.matches(line).count(), 1, "{line} in {explained}");
    }
    assert_eq!(left(&site), "");
}
