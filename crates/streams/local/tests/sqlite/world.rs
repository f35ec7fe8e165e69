//! A random task with its rows, as files for veilsum and as a table for SQLite.

use jiff::{Span, Timestamp, ToSpan};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;
use rusqlite::Connection;
use rusqlite::types::Value;
use veilsum_common::fixed_point;

use crate::sqlite::consent::Consent;

pub(crate) const WORDS: [&str; 7] = ["Std", "ToU", "it's", "NA", "Süd", "st_d", "a, b"];

/// Of every measure, in units.
pub(crate) const EDGES: [i64; 3] = [-5000, 0, 70];

pub(crate) enum Domain {
    Words(Vec<&'static str>),
    Integers(i64, i64),
}

/// SQLite gets measures in units, `time` in Unix seconds, and `local` as the wall clock shows it. Its
/// `readings` are those that admit the request; in them `m0` is weighted, and `raw_m0` is not.
pub(crate) struct World {
    pub(crate) attributes: Vec<Domain>,
    /// Each dimension's categories.
    pub(crate) dimensions: Vec<Domain>,
    /// Each measure's decimals.
    pub(crate) measures: Vec<u32>,
    pub(crate) rounds: Vec<Timestamp>,
    pub(crate) task: String,
    pub(crate) csv: String,
    pub(crate) database: Connection,
}

impl World {
    pub(crate) fn random(rng: &mut ChaCha8Rng, consent: Option<&Consent>) -> World {
        World::with_dimensions(rng, consent, 0)
    }

    pub(crate) fn with_dimensions(rng: &mut ChaCha8Rng, consent: Option<&Consent>, dimensions: usize) -> World {
        let domain =
            |rng: &mut ChaCha8Rng| match (rng.random_bool(0.5), rng.random_range(-4..4), rng.random_range(1..=7)) {
                (true, _, count) => Domain::Words(WORDS.sample(rng, count).copied().collect()),
                (false, low, count) => Domain::Integers(low, low + count as i64),
            };
        let most = if consent.is_some() { 2 } else { 3 };
        let mut attributes: Vec<Domain> = (0..rng.random_range(0..=most)).map(|_| domain(rng)).collect();
        let may_be_wide = consent.is_none_or(|consent| !consent.has_thresholds() && !consent.is_lattice);
        if let Some(Domain::Integers(_, high)) = attributes.first_mut().filter(|_| may_be_wide) {
            *high += [0, 60, 1000].choose(rng).unwrap();
        }
        let categories = |_| {
            let count = rng.random_range(1..=5 - dimensions);
            WORDS.sample(rng, count).copied().collect()
        };
        let dimensions: Vec<Vec<&str>> = (0..dimensions).map(categories).collect();
        let measures: Vec<u32> = (0..rng.random_range(1..4)).map(|_| rng.random_range(0..4)).collect();

        let steps: [(&str, Span); 5] =
            [("30m", 30.minutes()), ("1h", 1.hour()), ("1d", 1.day()), ("1w", 1.week()), ("1mo", 1.month())];
        let (step, span) = steps.choose(rng).unwrap();
        let zone = *["UTC", "Europe/London", "America/New_York", "Asia/Kolkata"].choose(rng).unwrap();
        // Mondays that start a month, or days just before clocks change.
        let starts = if span.get_days() + span.get_hours() > 0 || span.get_minutes() > 0 {
            ["2024-03-30", "2024-10-26", "2024-11-02"]
        } else {
            ["2024-01-01", "1999-11-01", "2024-07-01"]
        };
        let start = starts.choose(rng).unwrap().parse::<jiff::civil::Date>().unwrap().in_tz(zone).unwrap();
        let rounds: Vec<_> = (0..rng.random_range(1..if dimensions.is_empty() { 70 } else { 12 }))
            .map(|round: i64| start.checked_add(*span * round).unwrap())
            .collect();

        let mut task = format!(
            "name = 't'\nstep = '{step}'\ntimezone = '{zone}'\ncolumns = {{ stream = 'stream', time = 'time' }}\n"
        );
        let mut columns = vec!["stream".to_owned(), "time".to_owned()];
        for (number, domain) in attributes.iter().enumerate() {
            task += &match domain {
                Domain::Words(words) => format!("attributes.a{number} = {{ values = {words:?} }}\n"),
                Domain::Integers(low, high) => {
                    format!("attributes.a{number} = {{ range = [{low}, {high}], lanes = {} }}\n", high - low > 5)
                }
            };
            columns.push(format!("a{number}"));
        }
        // Every combination of categories, as cells and as values.
        let mut combinations: Vec<Vec<(String, Value)>> = vec![Vec::new()];
        for (number, words) in dimensions.iter().enumerate() {
            task += &format!("dimensions.d{number} = {{ values = {words:?} }}\n");
            columns.push(format!("d{number}"));
            let cells = words.iter().map(|word| (format!("\"{}\"", word.to_uppercase()), word.to_string().into()));
            let longer = |cell: (String, Value)| {
                combinations.iter().map(move |own| [&own[..], std::slice::from_ref(&cell)].concat())
            };
            combinations = cells.chain([(String::new(), Value::Null)]).flat_map(longer).collect();
        }
        for (number, decimals) in measures.iter().enumerate() {
            let ([low, high], edges) = (
                [-9999, 9999].map(|bound| fixed_point::format(bound, *decimals)),
                EDGES.map(|edge| fixed_point::format(edge, *decimals)).join(", "),
            );
            task += &format!(
                "measures.m{number} = {{ decimals = {decimals}, range = [{low}, {high}], variance = true, buckets = [{edges}] }}\n"
            );
            columns.push(format!("m{number}"));
        }
        if attributes.len() > 1 && rng.random_bool(0.3) {
            task += &format!(
                "indexes = [{{ attributes = ['a1'] }}, {{ attributes = {:?} }}]\n",
                &columns[2..2 + attributes.len()]
            );
        }
        task += &consent.map(Consent::section).unwrap_or_default();
        let database = Connection::open_in_memory().unwrap();
        let schema = format!(
            "PRAGMA case_sensitive_like = ON; CREATE TABLE sent ({}, local); CREATE TABLE weights (id, request, weight)",
            columns.join(", ")
        );
        database.execute_batch(&schema).unwrap();
        let insert = format!("INSERT INTO sent VALUES (?{})", ", ?".repeat(columns.len()));

        let mut lines = Vec::new();
        for stream in 0..*if consent.is_some() { &[12, 33][..] } else { &[0, 1, 3, 12, 33, 70] }.choose(rng).unwrap() {
            let (policy, weights) = consent.map_or((String::new(), vec![1]), |consent| consent.policy(rng));
            for (weight, request) in weights.into_iter().zip(0..) {
                database.execute("INSERT INTO weights VALUES (?, ?, ?)", [stream, request, weight]).unwrap();
            }
            let cell = |domain: &Domain| match domain {
                _ if rng.random_bool(0.15) => (String::new(), Value::Null),
                Domain::Words(words) => {
                    words.choose(rng).map(|word| (format!("\"{word}\""), word.to_string().into())).unwrap()
                }
                Domain::Integers(low, high) => {
                    Some(rng.random_range(*low..=*high)).map(|n| (n.to_string(), n.into())).unwrap()
                }
            };
            let fixed: Vec<(String, Value)> = attributes.iter().map(cell).collect();
            let (flip, hole) = (*[0.0, 0.05, 0.5].choose(rng).unwrap(), *[0.0, 0.3].choose(rng).unwrap());
            let mut is_online = rng.random_bool(0.8);
            let used = if dimensions.is_empty() { 1.0 } else { *[0.05, 0.3, 0.9].choose(rng).unwrap() };
            for (round, categories) in rounds.iter().flat_map(|round| combinations.iter().map(move |own| (round, own)))
            {
                is_online ^= rng.random_bool(flip);
                let value = |&decimals: &u32| match rng.random_range(-9999..=9999i64) {
                    _ if rng.random_bool(hole) => (String::new(), Value::Null),
                    units => (fixed_point::format(units, decimals), units.into()),
                };
                let values: Vec<(String, Value)> = measures.iter().map(value).collect();
                if !is_online || !rng.random_bool(used) {
                    continue;
                }
                let has_value = values.iter().any(|(_, value)| *value != Value::Null);
                let late = round.timestamp() + rng.random_range(0..1800).seconds();
                let head =
                    [(format!("s{stream}"), stream.into()), (late.to_string(), round.timestamp().as_second().into())];
                let (cells, mut row): (Vec<String>, Vec<Value>) =
                    head.into_iter().chain(fixed.clone()).chain(categories.clone()).chain(values).unzip();
                lines.push(format!("{},{policy}", cells.join(",")));
                row.push(round.datetime().to_string().into());
                if has_value {
                    database.prepare_cached(&insert).unwrap().execute(rusqlite::params_from_iter(row)).unwrap();
                }
            }
        }
        lines.shuffle(rng);
        let last = if consent.is_some() { "consent" } else { "unread" };
        let csv = format!("{},{last}\n{}", columns.join(","), lines.join("\n"));
        World {
            attributes,
            dimensions: dimensions.into_iter().map(Domain::Words).collect(),
            measures,
            rounds: rounds.iter().map(|round| round.timestamp()).collect(),
            task,
            csv,
            database,
        }
    }

    /// Makes `readings` those for the request with this number.
    pub(crate) fn put_request(&self, request: usize) {
        let attributes = (0..self.attributes.len()).map(|number| format!("a{number}, "));
        let measures = (0..self.measures.len())
            .map(|number| format!("m{number} * weight AS m{number}, m{number} AS raw_m{number}, "));
        let dimensions = (0..self.dimensions.len()).map(|number| format!("d{number}, "));
        let columns: String = attributes.chain(dimensions).chain(measures).collect();
        let view = format!(
            "SELECT {columns} stream, time, local FROM sent JOIN weights ON id = stream WHERE request = {request} AND weight > 0"
        );
        self.database
            .execute_batch(&format!("DROP TABLE IF EXISTS readings; CREATE TABLE readings AS {view}"))
            .unwrap();
    }
}
