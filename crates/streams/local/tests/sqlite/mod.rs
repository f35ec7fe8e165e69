//! Seeded random tasks, gaps and queries, against SQLite on the same rows in the clear.

mod consent;
mod queries;
mod world;

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use rusqlite::types::Value;
use veilsum_common::fixed_point;
use veilsum_sql::{Cell, Inquiry, Table};

use crate::common::Loaded;
use consent::{Consent, KINDS};
use queries::{Generator, Reading};
use world::World;

const TASKS: u64 = if option_env!("VEILSUM_THOROUGH").is_some() { 150 } else { 50 };
const QUERIES_PER_TASK: usize = 20;

/// From the refusal to count streams by category.
const UNCOUNTED_STREAMS: &str = "where a dimension selects or groups rows";

fn names_a_dimension(sql: &str) -> bool {
    sql.contains("d0") || sql.contains("d1")
}

fn agree(table: &Table, ours: &Cell, theirs: &Value, reading: Reading) -> bool {
    match (ours, theirs, reading) {
        (Cell::Null, theirs, _) => *theirs == Value::Null,
        (Cell::Time(instant), Value::Integer(seconds), _) => *instant == seconds * 1_000_000,
        (Cell::Text(_) | Cell::Date(_), Value::Text(text), _) => table.text(ours) == *text,
        (Cell::Number(text), Value::Integer(units), Reading::Exact(decimals)) => {
            *text == fixed_point::format(units, decimals)
        }
        (Cell::Number(text), Value::Real(units), Reading::Ratio(decimals)) => {
            let difference = text.parse::<f64>().unwrap() - units / 10f64.powi(decimals as i32);
            difference.abs() < 0.51e-6 && text.split_once('.').unwrap().1.len() == 6
        }
        _ => false,
    }
}

/// With a twin for every stream no group is small, so only parts that are empty can be hidden.
#[test]
fn gates_change_nothing_that_enough_streams_share() {
    let (mut same, mut hidden) = (0, 0);
    // The last third of the worlds have dimensions.
    for seed in 0..3 * TASKS / 10 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        // The first worlds have each kind of consent, under each scheme.
        let consent = KINDS.get(seed as usize / 2).map(|&kind| Consent::random(kind, seed % 2 == 1, rng));
        let dimensions = if seed < TASKS / 5 { 0 } else { 1 + seed as usize % 2 };
        let (world, requests) =
            (World::with_dimensions(rng, consent.as_ref(), dimensions), consent.map(|consent| consent.requests()));
        let twins: String = world.csv.lines().skip(1).map(|line| format!("\ntwin{line}")).collect();
        let [plain, gated] = ["", "\n[privacy]\nmode = 'exact'\nmin_streams = 2"]
            .map(|privacy| Loaded::new(&format!("{}{privacy}", world.task), &format!("{}{twins}", world.csv)));
        for _ in 0..QUERIES_PER_TASK / 2 {
            let sql = Generator { world: &world, rng }.query().sql(false);
            let request = requests.as_ref().and_then(|requests| requests.choose(rng)).map(String::as_str);
            let inquiry = Inquiry::from(&sql).with_request(request);
            let [plain, gated] = [&plain, &gated].map(|loaded| loaded.ask(inquiry.clone(), "2025-01-01T00:00Z"));
            if gated.as_ref().is_err_and(|error| {
                ["checks against", "the weights of consent", UNCOUNTED_STREAMS].iter().any(|own| error.contains(own))
            }) {
                continue;
            }
            let [plain, gated] = [plain.unwrap(), gated.unwrap()];
            assert_eq!(plain.rows().len(), gated.rows().len(), "seed {seed}: {sql}");
            for (plain, gated) in plain.rows().concat().into_iter().zip(gated.rows().concat()) {
                let has_parts = gated == Cell::Null
                    && (sql.contains("ELSE 0")
                        || sql.contains("coalesce")
                        || sql.contains("COUNT(CASE")
                        || names_a_dimension(&sql));
                let is_empty = gated == Cell::Null && plain == Cell::Number("0".into());
                assert!(plain == gated || has_parts || is_empty, "seed {seed}: {sql}\n{plain:?} {gated:?}");
                *if plain == gated || is_empty { &mut same } else { &mut hidden } += 1;
            }
        }
    }
    assert!(same > 14 * TASKS && same > 20 * hidden, "{same} {hidden}");
}

/// Returns how many cells had values.
fn check_query(world: &World, loaded: &Loaded, request: Option<&str>, rng: &mut ChaCha8Rng, seed: u64) -> usize {
    let query = Generator { world, rng }.query();
    let context = format!("seed {seed}, request {request:?}\n{}{}\n{}", world.task, query.sql(false), query.sql(true));
    let table = match loaded.ask(Inquiry::from(query.sql(false)).with_request(request), "2025-01-01T00:00Z") {
        Err(error) if error.contains("the weights of consent") && world.task.contains("max_weight") => {
            return check_query(world, loaded, request, rng, seed);
        }
        Err(error) if error.contains(UNCOUNTED_STREAMS) && names_a_dimension(&query.sql(false)) => {
            return check_query(world, loaded, request, rng, seed);
        }
        answer => answer.unwrap_or_else(|error| panic!("{error}\n{context}")),
    };
    let mut statement = world.database.prepare(&query.sql(true)).unwrap_or_else(|error| panic!("{error}\n{context}"));
    let rows = statement.query_map([], |row| (0..query.columns.len()).map(|column| row.get(column)).collect());
    let expected: Vec<Vec<Value>> = rows.unwrap().map(Result::unwrap).collect();

    assert_eq!(table.rows().len(), expected.len(), "{context}");
    for (ours, theirs) in table.rows().iter().zip(&expected) {
        let mut cells = ours.iter().zip(theirs).zip(&query.columns);
        assert!(
            cells.all(|((ours, theirs), &reading)| agree(&table, ours, theirs, reading)),
            "{ours:?}\n{theirs:?}\n{context}"
        );
    }
    table.rows().iter().flatten().filter(|cell| **cell != Cell::Null).count()
}

#[test]
fn answers_equal_sqlites() {
    let mut cells_with_values = 0;
    for seed in 0..TASKS {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let world = World::random(rng, None);
        let loaded = Loaded::new(&world.task, &world.csv);
        world.put_request(0);
        cells_with_values +=
            (0..QUERIES_PER_TASK).map(|_| check_query(&world, &loaded, None, rng, seed)).sum::<usize>();
    }
    assert!(
        cells_with_values > 130 * TASKS as usize,
        "the queries select too little to prove much: {cells_with_values}"
    );
}

#[test]
fn answers_with_one_and_two_dimensions_equal_sqlites() {
    let mut cells_with_values = 0;
    for seed in 0..TASKS / 2 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        // The first worlds have each kind of consent.
        let consent = KINDS.get(seed as usize).map(|&kind| Consent::random(kind, false, rng));
        let world = World::with_dimensions(rng, consent.as_ref(), 1 + seed as usize % 2);
        let (loaded, requests) = (Loaded::new(&world.task, &world.csv), consent.map(|consent| consent.requests()));
        for query in 0..QUERIES_PER_TASK {
            let number = query % requests.as_ref().map_or(1, Vec::len);
            world.put_request(number);
            let request = requests.as_ref().map(|requests| requests[number].as_str());
            cells_with_values += check_query(&world, &loaded, request, rng, seed);
        }
    }
    assert!(cells_with_values > 25 * TASKS as usize, "the queries select too little: {cells_with_values}");
}

#[test]
fn answers_under_every_kind_of_consent_and_both_schemes_equal_sqlites() {
    for (kind, is_lattice) in KINDS.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        let mut cells_with_values = 0;
        for seed in 0..if is_lattice { 5 } else { TASKS.div_ceil(15) } {
            let rng = &mut ChaCha8Rng::seed_from_u64(100 * kind as u64 + seed);
            let consent = Consent::random(kind, is_lattice, rng);
            let world = World::random(rng, Some(&consent));
            let loaded = Loaded::new(&world.task, &world.csv);
            for (number, request) in consent.requests().iter().enumerate() {
                world.put_request(number);
                cells_with_values +=
                    (0..2).map(|_| check_query(&world, &loaded, Some(request), rng, seed)).sum::<usize>();
            }
        }
        assert!(cells_with_values > 100, "{kind:?} {is_lattice}: {cells_with_values}");
    }
}
