//! Means, variances and quantiles in dp mode, from true totals and the servers' own noise.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::noise::Noise;
use veilsum_protocol::{Class, Coverage, Plan, Protection, Share, Statistic};
use veilsum_sql::{Cell, Inquiry, Query, Table};
use veilsum_task::Task;

const NOISES: [&str; 2] = ["", "delta = 1e-6"];
const EDGES: [i64; 3] = [20, 40, 60];

fn task(delta: &str) -> Task {
    Task::parse(&format!(
        "name = 't'\nstep = '1d'\ncolumns = {{ stream = 'id', time = 'day' }}\nattributes.kind.range = [1, 3]\n\
         measures = {{ v = {{ range = [0, 80], variance = true, buckets = {EDGES:?} }}, w.range = [-5, 5] }}\n\
         [privacy]\nmode = 'dp'\nepsilon = 1\nperiod = '1d'\n{delta}"
    ))
    .unwrap()
}

fn scale(noise: Noise) -> f64 {
    noise.scale().numerator() as f64 / f64::from(noise.scale().denominator())
}

/// Noisy answers to `select` over some days. Each row has `values` in equal numbers, and about `size(row)` times as
/// many as the scale of a count's noise. They all come from the first case of attributes in the row.
fn answers(
    (task, select, rest): (&Task, &str, &str),
    (days, repeats): (i64, usize),
    values: &[i64],
    size: impl Fn(usize) -> f64,
) -> Vec<Table> {
    let [start, end] = [0, days].map(|round| task.calendar().format(round));
    let sql = format!("SELECT {select} FROM readings WHERE time >= '{start}' AND time < '{end}' {rest}");
    let query = Query::parse(task, Inquiry::from(sql).with_epsilon("0.5".parse().ok()), 0).unwrap();
    let coverage = Coverage { streams: 1 << 24, readings: 1 << 40, rounds: (0..days).into() };
    let prepared = query.plan(&coverage.encode()).unwrap();
    let plan = Plan::decode(prepared.message()).unwrap();
    let Protection::Noise { noise, .. } = &plan.protection else { panic!("{plan:?}") };
    let count_scale = noise.iter().copied().map(scale).fold(f64::MAX, f64::min);
    let of_one = |statistic: Statistic, value: i64| match statistic {
        Statistic::Sum(_) => value,
        Statistic::Squares(_) => value * value,
        Statistic::Buckets(_, [first, end]) => {
            (first..end).contains(&(EDGES.partition_point(|&edge| edge <= value) as u16)).into()
        }
        _ => 1,
    };
    let (mut truth, time_groups) = (Vec::new(), plan.time_groups());
    for row in 0..plan.rows() {
        let each = (size(row) * count_scale / values.len() as f64).ceil() as i64;
        let total = |statistic| each * values.iter().map(|&value| of_one(statistic, value)).sum::<i64>();
        let profile = |classes: &[Class], group: usize| {
            classes.iter().find(|class| class.group as usize == group).unwrap().profile as usize
        };
        let case = profile(&plan.leaf_classes, row / time_groups) * plan.time_profiles()
            + profile(&plan.time_classes, row % time_groups);
        truth.extend(plan.totals.iter().map(|own| own.weights[case] * total(own.statistic)));
    }
    let mut rng = ChaCha8Rng::seed_from_u64(truth.iter().sum::<i64>() as u64);
    let answer = |_| {
        let [leader, helper] = Role::BOTH.map(|role| {
            let word = |(&total, noise): (&i64, &Noise)| {
                (noise.sample(&mut rng) as i64 + if role == Role::Leader { total } else { 0 }) as u64
            };
            let words = truth.iter().zip(noise.iter().cycle()).map(word).collect();
            Share { role, plan: Plan::digest(prepared.message()), witness: [0; 32], words }.encode()
        });
        prepared.combine(&leader, &helper).unwrap()
    };
    (0..repeats).map(answer).collect()
}

fn number(cell: &Cell) -> Option<f64> {
    if let Cell::Number(text) = cell { text.parse().ok() } else { None }
}

/// The value, low end and high end of each row that is not NULL, where the query's last column is its only noisy one.
fn shown<'a>(rows: impl IntoIterator<Item = &'a Vec<Cell>>) -> Vec<[f64; 3]> {
    let numbers = |row: &Vec<Cell>| match row.last_chunk().unwrap().each_ref().map(number) {
        [Some(value), Some(low), Some(high)] if low <= value && value <= high => Some([value, low, high]),
        [None, None, None] => None,
        _ => panic!("{row:?}"),
    };
    rows.into_iter().filter_map(numbers).collect()
}

/// Checks the coverage among the rows that are shown, allowing three standard errors, and returns their number.
#[track_caller]
fn assert_covered(tables: &[Table], truth: f64, case: &str) -> usize {
    let shown = shown(tables.iter().flat_map(Table::rows));
    let misses = shown.iter().filter(|[_, low, high]| !(low - 1e-6..=high + 1e-6).contains(&truth)).count();
    let expected = 0.05 * shown.len() as f64;
    assert!(misses as f64 <= expected + 3.0 * expected.sqrt(), "{case}: {misses} of {} miss", shown.len());
    shown.len()
}

#[test]
fn the_means_that_are_shown_are_covered_at_every_count() {
    for delta in NOISES {
        let task = task(delta);
        for (days, repeats) in [(1, 400), (100, 4)] {
            for mean in [0, 40, 80] {
                let shown = [0.0, 0.1, 2.0, 4.0, 6.0, 9.0, 13.0, 20.0, 1000.0].map(|size| {
                    let tables = answers((&task, "AVG(v)", "GROUP BY time"), (days, repeats), &[mean], |_| size);
                    assert_covered(&tables, mean as f64, &format!("{delta:?}, {days} rows, mean {mean}, size {size}"))
                });
                let all = days as usize * repeats;
                assert!(shown[0] < all / 20 && shown[8] == all, "{shown:?}");
            }
        }
    }
}

#[test]
fn far_above_the_noise_an_interval_is_no_wider_than_it_must_be() {
    for delta in NOISES {
        let tables = answers((&task(delta), "AVG(v)", "GROUP BY time"), (3000, 1), &[40], |_| 1000.0);
        let misses = shown(tables[0].rows()).iter().filter(|[_, low, high]| !(*low..=*high).contains(&40.0)).count();
        assert!((110..185).contains(&misses), "{delta}: {misses} of 3000");
    }
}

#[test]
fn offsets_variances_quantiles_and_expressions_are_covered_near_the_noise() {
    for delta in NOISES {
        for (select, truth) in [
            ("AVG(100 - v * 2)", 20.0),
            ("AVG(coalesce(v, 50))", 40.0),
            ("round(AVG(v) * 2, 1)", 80.0),
            ("stddev_pop(v)", 500f64.sqrt()),
            ("var_pop(v) + AVG(v)", 540.0),
            ("approx_quantile(v, 0.5)", 40.0),
            ("approx_quantile(v, 0.9)", 72.0),
        ] {
            let shown = [8.0, 16.0, 30.0, 300.0].map(|size| {
                let tables = answers((&task(delta), select, "GROUP BY time"), (50, 4), &[10, 30, 50, 70], |_| size);
                assert_covered(&tables, truth, &format!("{delta:?}, {select}, size {size}"))
            });
            assert_eq!(shown[3], 200, "{select}");
        }
    }
}

#[test]
fn values_and_intervals_reach_the_ends_of_what_is_possible_and_no_further() {
    let task = task("");
    for (select, rest, possible) in [
        ("AVG(v)", "", [0.0, 80.0]),
        ("AVG(10 - v / 4)", "", [-10.0, 10.0]),
        ("AVG(coalesce(v, 100))", "", [0.0, 100.0]),
        ("AVG(v * kind)", "AND kind < 3", [0.0, 160.0]),
        ("AVG(CASE WHEN kind = 1 THEN v WHEN kind = 2 THEN -v END)", "", [-80.0, 80.0]),
        ("AVG(CASE WHEN v >= 40 THEN 3 ELSE 1 END)", "", [1.0, 3.0]),
        ("AVG(kind)", "", [1.0, 3.0]),
        ("var_pop(v)", "", [0.0, 1600.0]),
        ("stddev_pop(v * 2)", "", [0.0, 80.0]),
        ("approx_quantile(v, 0.5)", "", [0.0, 80.0]),
    ] {
        let tables = answers((&task, select, &format!("{rest} GROUP BY time")), (100, 4), &[0, 80], |_| 12.0);
        let numbers = shown(tables.iter().flat_map(Table::rows)).concat();
        let found = [f64::min, f64::max].map(|pick| numbers.iter().copied().reduce(pick).unwrap());
        assert_eq!(found, possible, "{select}");
    }
}

#[test]
fn each_row_has_the_range_of_its_own_attributes_and_time() {
    let select = "kind, day(time), AVG(w + 100 * kind + 1000 * day(time))";
    let table = &answers((&task(""), select, "AND kind > 0 GROUP BY 1, 2"), (4, 1), &[0], |_| 50.0)[0];
    assert_eq!(table.rows().len(), 12);
    for row in table.rows() {
        let [kind, day, low, high] = [0, 1, 3, 4].map(|column| number(&row[column]).unwrap());
        assert_eq!([low, high], [-5.0, 5.0].map(|end| end + 100.0 * kind + 1000.0 * day));
    }
}

#[test]
fn sums_counts_and_their_intervals_are_not_clipped() {
    for select in ["SUM(v)", "COUNT(v)"] {
        let shown = shown(answers((&task(""), select, "GROUP BY time"), (400, 1), &[0], |_| 0.0)[0].rows());
        assert!(shown.len() == 400 && shown.iter().any(|[.., high]| *high < 0.0), "{select}");
    }
}

#[test]
fn empty_groups_rarely_top_a_ranking_and_sort_last() {
    for delta in NOISES {
        for (order, place) in [("DESC", 0), ("ASC", 0), ("DESC NULLS FIRST", 199)] {
            let (rest, size) = (format!("GROUP BY time ORDER BY 2 {order}"), |row| if row == 0 { 100.0 } else { 0.0 });
            let task = task(delta);
            let tables = answers((&task, "time, AVG(v)", &rest), (200, 40), &[40], size);
            let is_right = |table: &&Table| table.rows()[place][0] == Cell::Time(task.calendar().start(0));
            assert!(tables.iter().filter(is_right).count() >= 37, "{delta} {order}");
        }
    }
}

#[test]
fn a_note_explains_nulls_even_if_having_drops_them() {
    let has_note = |size: f64| {
        let table = &answers((&task(""), "COUNT(v)", "GROUP BY time HAVING AVG(v) > 1"), (5, 1), &[40], |_| size)[0];
        table.notes().iter().any(|note| note.contains("cannot be told from zero"))
    };
    assert_eq!([0.0, 100.0].map(has_note), [true, false]);
}
