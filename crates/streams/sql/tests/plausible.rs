//! The analyst's refusal of totals that no readings could give.

use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_protocol::{Coverage, Plan, Protection, Share};
use veilsum_sql::{Inquiry, Query};
use veilsum_task::Task;

const EXACT: &str = "privacy = { mode = 'exact', min_streams = 3 }";
const DP: &str = "privacy = { mode = 'dp', epsilon = 1, period = '1d' }";

/// Whether shares that add up to `totals` are taken, from 10 streams over 4 rounds. The plan's totals are in the order of
/// sums, squares, values, buckets, rows, streams and gates. `totals` is given the scale of each one's noise.
fn is_taken(privacy: &str, select: &str, totals: impl Fn(&[i64]) -> Vec<i64>) -> bool {
    let task = Task::parse(&format!(
        "name = 't'\nstep = '1d'\ncolumns = {{ stream = 'id', time = 'day' }}\nattributes.kind.range = [0, 1]\n\
         measures = {{ a = {{ range = [2, 9], variance = true, buckets = [5] }}, b.range = [-5, 5] }}\n{privacy}"
    ))
    .unwrap();
    let sql = format!("SELECT {select} FROM readings WHERE time >= '2000-01-03' AND time < '2000-01-07'");
    let inquiry = Inquiry::from(sql).with_epsilon("1".parse().ok().filter(|_| privacy == DP));
    let query = Query::parse(&task, inquiry.with_request(task.consent().map(|_| "study")), 0).unwrap();
    let prepared = query.plan(&Coverage { streams: 10, readings: 40, rounds: (0..4).into() }.encode()).unwrap();
    let scales: Vec<i64> = match Plan::decode(prepared.message()).unwrap().protection {
        Protection::Noise { noise, .. } => noise
            .iter()
            .map(|noise| noise.scale().numerator() as i64 / i64::from(noise.scale().denominator()))
            .collect(),
        _ => Vec::new(),
    };
    let [leader, helper] = Role::BOTH.map(|role| {
        let words =
            totals(&scales).into_iter().map(|total| if role == Role::Leader { total as u64 } else { 0 }).collect();
        Share { role, plan: Plan::digest(prepared.message()), witness: [0; 32], words }.encode()
    });
    let answer = prepared.combine(&leader, &helper);
    assert!(answer.as_ref().err().is_none_or(|problem| problem.cause().contains("no readings")), "{answer:?}");
    answer.is_ok()
}

#[test]
fn a_total_is_taken_up_to_the_edge_of_what_is_possible() {
    let weighted = "consent = { kind = 'weight', max = 1, max_weight = 3 }";
    let priced = "SUM(a * CASE WHEN kind = 0 THEN -3 ELSE 1 END)";
    let cases: [(&str, &str, &[i64], &[i64]); 19] = [
        ("", "COUNT(*)", &[0], &[-1]),
        ("", "COUNT(*)", &[40], &[41]),
        ("", "COUNT(DISTINCT stream)", &[10], &[11]),
        ("", "COUNT(*), COUNT(DISTINCT stream)", &[4, 4], &[4, 5]),
        ("", "COUNT(a) FILTER (WHERE kind = 0), COUNT(*)", &[7, 7], &[8, 7]),
        ("", "COUNT(a), COUNT(*) FILTER (WHERE a >= 5)", &[7, 7], &[7, 8]),
        ("", "SUM(a)", &[27, 3], &[28, 3]),
        ("", "SUM(a)", &[6, 3], &[5, 3]),
        ("", "SUM(b)", &[0, 0], &[1, 0]),
        ("", "SUM(b)", &[-200, 40], &[-4313581252008302352, 40]),
        ("", priced, &[-54, 2], &[-55, 2]),
        ("", priced, &[18, 2], &[19, 2]),
        ("", "VARIANCE(a)", &[10, 50, 2], &[10, 49, 2]),
        ("", "VARIANCE(a)", &[18, 162, 2], &[18, 163, 2]),
        (weighted, "SUM(a)", &[54, 2], &[55, 2]),
        (weighted, "SUM(a)", &[4, 2], &[3, 2]),
        (EXACT, "COUNT(*)", &[3, 1], &[2, 1]),
        (EXACT, "COUNT(*)", &[0, 0], &[5, 0]),
        (EXACT, "COUNT(*)", &[5, 1], &[0, 2]),
    ];
    for (privacy, select, possible, impossible) in cases {
        assert!(is_taken(privacy, select, |_| possible.to_vec()), "{select}: {possible:?}");
        assert!(!is_taken(privacy, select, |_| impossible.to_vec()), "{select}: {impossible:?}");
    }
}

#[test]
fn noise_widens_what_is_possible_by_64_scales() {
    assert!(is_taken(DP, "COUNT(*)", |scales| vec![-64 * scales[0]]));
    assert!(!is_taken(DP, "COUNT(*)", |scales| vec![-64 * scales[0] - 1]));
    assert!(is_taken(DP, "SUM(a)", |scales| vec![360 + 64 * scales[0]]));
    assert!(!is_taken(DP, "SUM(a)", |scales| vec![361 + 64 * scales[0]]));
    // Noise has taken this count down from zero as far as it can, so all of the sum is noise too.
    assert!(is_taken(DP, "AVG(a)", |scales| vec![64 * scales[0], -64 * scales[1]]));
    assert!(!is_taken(DP, "AVG(a)", |scales| vec![64 * scales[0] + 1, -64 * scales[1]]));
    assert!(is_taken(DP, "VARIANCE(a)", |_| vec![10, -49, 2]));
}
