//! A random task with its rows, as files for veilsum and as a table for SQLite.

use jiff::{Span, Timestamp, ToSpan};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;
use rusqlite::Connection;
use rusqlite::types::Value;
use veilsum_task::fixed_point;

pub(crate) const WORDS: [&str; 7] = ["Std", "ToU", "it's", "NA", "Süd", "st_d", "a, b"];

pub(crate) enum Domain {
    Words(Vec<&'static str>),
    Integers(i64, i64),
}

/// SQLite gets measures in units, `time` in Unix seconds, and `local` as the wall clock shows it.
pub(crate) struct World {
    pub(crate) attributes: Vec<Domain>,
    /// Each measure's decimals.
    pub(crate) measures: Vec<u32>,
    pub(crate) rounds: Vec<Timestamp>,
    pub(crate) task: String,
    pub(crate) csv: String,
    pub(crate) database: Connection,
}

impl World {
    pub(crate) fn random(rng: &mut ChaCha8Rng) -> World {
        let domain =
            |rng: &mut ChaCha8Rng| match (rng.random_bool(0.5), rng.random_range(-4..4), rng.random_range(1..=7)) {
                (true, _, count) => Domain::Words(WORDS.sample(rng, count).copied().collect()),
                (false, low, count) => Domain::Integers(low, low + count as i64),
            };
        let attributes: Vec<Domain> = (0..rng.random_range(0..4)).map(|_| domain(rng)).collect();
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
        let rounds: Vec<_> =
            (0..rng.random_range(1..70)).map(|round: i64| start.checked_add(*span * round).unwrap()).collect();

        let mut task = format!(
            "name = 't'\nstep = '{step}'\ntimezone = '{zone}'\ncolumns = {{ stream = 'stream', time = 'time' }}\n"
        );
        let mut columns = vec!["stream".to_owned(), "time".to_owned()];
        for (number, domain) in attributes.iter().enumerate() {
            task += &match domain {
                Domain::Words(words) => format!("attributes.a{number} = {{ values = {words:?} }}\n"),
                Domain::Integers(low, high) => format!("attributes.a{number} = {{ range = [{low}, {high}] }}\n"),
            };
            columns.push(format!("a{number}"));
        }
        for (number, decimals) in measures.iter().enumerate() {
            task += &format!("measures.m{number} = {{ decimals = {decimals}, range = [-9999, 9999] }}\n");
            columns.push(format!("m{number}"));
        }
        let database = Connection::open_in_memory().unwrap();
        let schema = format!("PRAGMA case_sensitive_like = ON; CREATE TABLE readings ({}, local)", columns.join(", "));
        database.execute_batch(&schema).unwrap();
        let insert = format!("INSERT INTO readings VALUES (?{})", ", ?".repeat(columns.len()));

        let mut lines = Vec::new();
        for stream in 0..*[0, 1, 3, 12, 33, 70].choose(rng).unwrap() {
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
            for round in &rounds {
                is_online ^= rng.random_bool(flip);
                let value = |&decimals: &u32| match rng.random_range(-9999..=9999i64) {
                    _ if rng.random_bool(hole) => (String::new(), Value::Null),
                    units => (fixed_point::format(units, decimals), units.into()),
                };
                let values: Vec<(String, Value)> = measures.iter().map(value).collect();
                if !is_online {
                    continue;
                }
                let has_value = values.iter().any(|(_, value)| *value != Value::Null);
                let late = round.timestamp() + rng.random_range(0..1800).seconds();
                let head =
                    [(format!("s{stream}"), stream.into()), (late.to_string(), round.timestamp().as_second().into())];
                let (cells, mut row): (Vec<String>, Vec<Value>) =
                    head.into_iter().chain(fixed.clone()).chain(values).unzip();
                lines.push(cells.join(","));
                row.push(round.datetime().to_string().into());
                if has_value {
                    database.prepare_cached(&insert).unwrap().execute(rusqlite::params_from_iter(row)).unwrap();
                }
            }
        }
        lines.shuffle(rng);
        let csv = format!("{}\n{}", columns.join(","), lines.join("\n"));
        World {
            attributes,
            measures,
            rounds: rounds.iter().map(|round| round.timestamp()).collect(),
            task,
            csv,
            database,
        }
    }
}
