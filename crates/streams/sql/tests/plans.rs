//! In dp mode a plan's digest names its charge and seeds its noise. A question whose plan changed would be paid for
//! again, and its two answers could be averaged.

use veilsum_core::codec::{Decode, Encode};
use veilsum_protocol::{Coverage, Inquiry, Plan};
use veilsum_sql::Query;
use veilsum_task::Task;

const TASK: &str = "name = 't'\nstep = '1h'\ntimezone = 'Europe/London'\ncolumns = { stream = 'id', time = 'at' }\n\
                    attributes = { tariff.values = ['Std', 'ToU'], occupants.range = [1, 6] }\n\
                    measures = { kwh = { decimals = 1, range = [0, 9], variance = true, buckets = [2, 5] }, gas.range = [0, 9] }\n\
                    privacy = { mode = 'dp', epsilon = 4, period = '1mo' }";

const MARCH: &str = "time >= '2026-03-01' AND time < '2026-04-01'";

/// What is selected, what follows `WHERE`, and the start of the digest that version 0.1.0 gives the plan.
const QUESTIONS: [(&str, &str, u64); 12] = [
    ("SUM(kwh)", MARCH, 0xa558bb3425620793),
    ("tariff, AVG(kwh), COUNT(*), COUNT(DISTINCT stream)", "year(time) = 2026 GROUP BY tariff", 0x6d0a8c971129659c),
    ("STDDEV(kwh), histogram(kwh), approx_quantile(kwh, 0.5)", MARCH, 0xfe98960fe38f3a9a),
    ("SUM(kwh * CASE WHEN hour(time) < 7 AND tariff = 'ToU' THEN 0.09 ELSE 0.28 END)", MARCH, 0xfe9e33d0b4626ad7),
    ("SUM(CASE WHEN occupants > 2 THEN kwh ELSE 0 END), SUM(coalesce(gas, 1))", MARCH, 0x77d807511f15cd7f),
    ("SUM(kwh) - SUM(kwh) FILTER (WHERE occupants <> 5), COUNT(*) - COUNT(gas)", MARCH, 0x3ecf684eb8ea6f86),
    ("upper(tariff), SUM(gas)", "tariff ILIKE 's%' AND year(time) = 2026 GROUP BY 1", 0x264562d1c321f2f2),
    (
        "date_trunc('week', time::date), SUM(kwh)",
        "time::date BETWEEN '2026-03-01' AND '2026-04-30' GROUP BY 1",
        0x9eb9e19ee44fe661,
    ),
    (
        "time_bucket(INTERVAL '5 hours', time), COUNT(kwh)",
        "date(time) = DATE '2026-03-28' + 1 GROUP BY 1",
        0x6fb27ccf6286f82d,
    ),
    ("SUM(kwh)", "time >= DATE '2026-03-01' AND time < DATE '2026-03-01' + INTERVAL '1 month'", 0xa558bb3425620793),
    (
        "SUM(kwh)",
        "time >= TIMESTAMP '2026-03-29 00:30' AND time < TIMESTAMPTZ '2026-03-29' + INTERVAL '7 hours'",
        0x593576bcede643fd,
    ),
    (
        "time::date, SUM(kwh)",
        "time >= now() - INTERVAL '90 days' AND time < current_date GROUP BY 1",
        0x4ed557ab4d279bba,
    ),
];

/// The same questions, under the present sensitivity.
const PRESENT: [u64; 12] = [
    0x0343e92b5a84e972,
    0x29e16a777e90c167,
    0xa5f917f2e2fa64fe,
    0x8ed878046e689c0d,
    0x619773e5195afe65,
    0x5bd5d99fce7d8816,
    0x0a64d0eb4de10d2d,
    0xaeae69258c55c037,
    0xa10bf8d6547ce48b,
    0x0343e92b5a84e972,
    0x660d0daa10369e77,
    0x2ada7f12250e9d21,
];

#[test]
fn a_noisy_question_keeps_its_plan_from_one_version_to_the_next() {
    let task = Task::parse(TASK).unwrap();
    let now = task.calendar().zone().parse("2026-06-15 12:00").unwrap().1;
    let digests = |is_first_release: bool| {
        QUESTIONS.map(|(select, rest, _)| {
            let inquiry = Inquiry::from(format!("SELECT {select} FROM readings WHERE {rest}"));
            let mut query = Query::parse(&task, inquiry.with_epsilon("1".parse().ok()), now).unwrap();
            assert!(!is_first_release || query.plan_as_first_release());
            let prepared =
                query.plan(&Coverage { streams: 100, readings: 9000, ..Coverage::default() }.encode()).unwrap();
            assert!(!Plan::decode(prepared.message()).unwrap().totals.is_empty(), "{select}");
            u64::from_be_bytes(*Plan::digest(prepared.message()).first_chunk().unwrap())
        })
    };
    assert_eq!(digests(true), QUESTIONS.map(|(.., digest)| digest));
    assert_eq!(digests(false), PRESENT, "{:#018x?}", digests(false));
}
