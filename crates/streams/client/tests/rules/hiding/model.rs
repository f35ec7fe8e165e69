//! Random weights over attributes and time, against the rule for cells on the same readings in the clear.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::Role;
use veilsum_device::gateway::Readings;

use crate::common::at;
use crate::rules::site::Site;

const KINDS: usize = 3;
const DAYS: usize = 4;
const FIRST_ROUND: i64 = 10;
const MEASURES: [&str; 2] = ["a", "b"];

/// A kind and a day.
type Case = (usize, usize);

struct Reading {
    device: usize,
    case: Case,
    values: [Option<i64>; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Function {
    Sum,
    Average,
    Variance,
    Values,
    Large,
    Rows,
    Streams,
}

struct Aggregate {
    function: Function,
    measure: Option<usize>,
    /// `None` leaves the case out. A count has only ones.
    factors: [[Option<i64>; DAYS]; KINDS],
}

impl Aggregate {
    fn random(rng: &mut ChaCha8Rng) -> Aggregate {
        use Function::*;
        let function = *[Sum, Sum, Sum, Average, Variance, Values, Large, Rows, Streams].choose(rng).unwrap();
        let choices: &[Option<i64>] = match function {
            Sum | Average | Variance => &[None, Some(0), Some(1), Some(1), Some(1), Some(-2), Some(1000)],
            _ => &[None, Some(1), Some(1)],
        };
        let table: [[Option<i64>; DAYS]; KINDS] =
            [(); KINDS].map(|()| [(); DAYS].map(|()| *choices.choose(rng).unwrap()));
        let (by_kind, days_alike) = (rng.random_bool(0.7), *[1, 2, DAYS, DAYS].choose(rng).unwrap());
        Aggregate {
            function,
            measure: (!matches!(function, Rows | Streams)).then(|| rng.random_range(0..2)),
            factors: std::array::from_fn(|kind| {
                std::array::from_fn(|day| table[if by_kind { kind } else { 0 }][day / days_alike])
            }),
        }
    }

    fn sql(&self, site: &Site) -> String {
        let branch = |(kind, day): Case| {
            let time = at(&site.servers.task, FIRST_ROUND + day as i64);
            Some(format!("WHEN kind = {kind} AND time = {time} THEN {} ", self.factor((kind, day))?))
        };
        let factor = format!("CASE WHEN FALSE THEN 1 {}END", cases().filter_map(branch).collect::<String>());
        let measure = MEASURES[self.measure.unwrap_or(0)];
        match self.function {
            Function::Sum => format!("SUM({measure} * {factor})"),
            Function::Average => format!("AVG({measure} * {factor})"),
            Function::Variance => format!("VAR_POP({measure} * {factor})"),
            Function::Values => format!("COUNT({measure}) FILTER (WHERE {factor} = 1)"),
            Function::Large => format!("COUNT(*) FILTER (WHERE {factor} = 1 AND {measure} >= 5)"),
            Function::Rows => format!("COUNT(*) FILTER (WHERE {factor} = 1)"),
            Function::Streams => format!("COUNT(DISTINCT stream) FILTER (WHERE {factor} = 1)"),
        }
    }

    fn factor(&self, (kind, day): Case) -> Option<i64> {
        self.factors[kind][day]
    }

    /// The weight of a case in each of its totals: a sum, and a count.
    fn weights(&self, case: Case) -> [i64; 2] {
        let factor = self.factor(case);
        [factor.unwrap_or(0), (factor.is_some() && self.function != Function::Sum).into()]
    }

    fn readings<'a>(&self, all: &'a [Reading], cases: &[Case]) -> Vec<&'a Reading> {
        let has_measure = |reading: &Reading| self.measure.is_none_or(|measure| reading.values[measure].is_some());
        all.iter().filter(|reading| cases.contains(&reading.case) && has_measure(reading)).collect()
    }

    fn devices(&self, all: &[Reading], cases: &[Case]) -> usize {
        BTreeSet::from_iter(self.readings(all, cases).iter().map(|reading| reading.device)).len()
    }

    /// What SQL gives over a row's cases.
    fn value(&self, all: &[Reading], row: &[Case]) -> Option<f64> {
        let cases: Vec<Case> = row.iter().copied().filter(|&case| self.factor(case).is_some()).collect();
        let term = |reading: &&Reading| {
            (self.measure.and_then(|measure| reading.values[measure]).unwrap_or(1) * self.factor(reading.case).unwrap())
                as f64
        };
        let terms: Vec<f64> = self.readings(all, &cases).iter().map(term).collect();
        let (count, sum) = (terms.len() as f64, terms.iter().sum::<f64>());
        match self.function {
            Function::Values | Function::Rows => Some(count),
            Function::Large => Some(terms.iter().filter(|&&term| term >= 5.0).count() as f64),
            Function::Streams => Some(self.devices(all, &cases) as f64),
            _ if terms.is_empty() => None,
            Function::Sum => Some(sum),
            Function::Average => Some(sum / count),
            Function::Variance => Some(terms.iter().map(|term| (term - sum / count).powi(2)).sum::<f64>() / count),
        }
    }

    fn fate(&self, all: &[Reading], cells: &[Vec<Case>], least: usize) -> Fate {
        let mut fate = Fate::Shown;
        for total in 0..2 {
            let used: Vec<Vec<Case>> = cells.iter().filter(|cell| self.weights(cell[0])[total] != 0).cloned().collect();
            if !used.is_empty() && self.devices(all, &used.concat()) < least {
                return Fate::TooFew;
            }
            if used.iter().any(|cell| (1..least).contains(&self.devices(all, cell))) {
                fate = Fate::SmallCell;
            }
        }
        // A sum of nothing but zeros is 0 if enough streams have one.
        let row = cells.concat();
        let zeros: Vec<Case> = row.iter().copied().filter(|&case| self.factor(case) == Some(0)).collect();
        let is_zero_sum = self.function == Function::Sum && row.iter().all(|&case| self.weights(case)[0] == 0);
        if is_zero_sum && self.devices(all, &zeros) < least { Fate::TooFew } else { fate }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Shown,
    TooFew,
    SmallCell,
}

fn cases() -> impl Iterator<Item = Case> {
    (0..KINDS).flat_map(|kind| (0..DAYS).map(move |day| (kind, day)))
}

/// Devices of uneven kinds, with gaps. With `moves`, some enrol again under another kind.
fn fleet(least: usize, moves: bool, rng: &mut ChaCha8Rng) -> (Site, Vec<Reading>) {
    let task = format!(
        "name = 't'\nstep = '1d'\ncolumns = {{ stream = 'id', time = 'day' }}\nattributes.kind.range = [0, 2]\n\
         measures.a = {{ range = [-9, 9], variance = true, buckets = [5] }}\n\
         measures.b = {{ range = [1, 9], variance = true, buckets = [5] }}\n\
         privacy = {{ mode = 'exact', min_streams = {least} }}\n"
    );
    let (mut site, mut all) = (Site::of_task(&task, rng.random()), Vec::new());
    site.servers.add_archive(Role::Leader);
    let sizes = [3 * least, *[0, 1, least, 2 * least].choose(rng).unwrap(), rng.random_range(0..=least + 1)];
    let first_kinds = (0..KINDS).flat_map(|kind| vec![kind; sizes[kind]]);
    for (device, mut kind) in first_kinds.enumerate() {
        // The first few are always there, so that no day is cut from the window.
        let is_steady = device < least;
        for day in 0..DAYS {
            let has = [is_steady || rng.random_bool(0.8), rng.random_bool(0.6)];
            let values = [has[0].then(|| rng.random_range(-9..=9)), has[1].then(|| rng.random_range(1..=9))];
            if has == [false; 2] {
                continue;
            }
            if moves && rng.random_bool(0.15) {
                kind = rng.random_range(0..KINDS);
            }
            let (stream, round, codes) = (device.to_string(), FIRST_ROUND + day as i64, [kind as u64]);
            let series = values.map(|value| Vec::from_iter(value.map(|value| (round, value))));
            assert_eq!(site.send(Readings::new(&stream, &codes, &series).or_re_enrol_from(Some(round))).accepted, 1);
            all.push(Reading { device, case: (kind, day), values });
        }
    }
    (site, all)
}

/// Asks one random query, and counts what became of its aggregates. Devices that move may hide more, and never less.
fn check_query(site: &Site, all: &[Reading], least: usize, moves: bool, rng: &mut ChaCha8Rng) -> Vec<Fate> {
    let mut aggregates: Vec<Aggregate> = (0..rng.random_range(1..=3)).map(|_| Aggregate::random(rng)).collect();
    // A device that moves is one stream in its latest group, which this model does not follow.
    aggregates.retain(|aggregate| !moves || aggregate.function != Function::Streams);
    let (kinds_alike, days_alike) =
        (*[1, 2, KINDS, KINDS].choose(rng).unwrap(), *[1, 2, DAYS, DAYS].choose(rng).unwrap());
    let first_day: usize = 13;
    let columns: String = aggregates.iter().map(|aggregate| format!(", {}", aggregate.sql(site))).collect();
    let sql = format!(
        "SELECT kind // {kinds_alike}, (day(time) - {first_day}) // {days_alike}{columns} FROM readings \
         WHERE kind IS NOT NULL AND {} GROUP BY 1, 2",
        site.during(FIRST_ROUND, FIRST_ROUND + DAYS as i64)
    );
    let table = site.table(&site.servers.analyst(), site, &sql).unwrap();
    let numbers = |row: &Vec<_>| row.iter().map(|cell| table.text(cell).parse().ok()).collect::<Vec<Option<f64>>>();
    let answer: Vec<Vec<Option<f64>>> = table.rows().iter().map(numbers).collect();

    let weights = |case: Case| Vec::from_iter(aggregates.iter().map(|aggregate| aggregate.weights(case)));
    let mut rows = BTreeMap::<Case, BTreeMap<_, Vec<Case>>>::new();
    for case @ (kind, day) in cases() {
        let days_in_row = (0..DAYS).filter(|other| other / days_alike == day / days_alike);
        let cell = (Vec::from_iter(days_in_row.map(|day| weights((kind, day)))), weights(case));
        rows.entry((kind / kinds_alike, day / days_alike)).or_default().entry(cell).or_default().push(case);
    }
    let mut fates = Vec::new();
    for (key, cells) in rows {
        let cells: Vec<Vec<Case>> = cells.into_values().collect();
        let (row, shown) =
            (cells.concat(), answer.iter().find(|row| row[..2] == [key.0, key.1].map(|key| Some(key as f64))));
        let devices = BTreeSet::from_iter(all.iter().filter(|own| row.contains(&own.case)).map(|own| own.device)).len();
        assert!(shown.is_some() == (devices >= least) || (moves && shown.is_none()), "{key:?} of {sql}");
        for (aggregate, &ours) in aggregates.iter().zip(shown.into_iter().flat_map(|row| &row[2..])) {
            let fate = aggregate.fate(all, &cells, least);
            let expected = aggregate.value(all, &row).filter(|_| fate == Fate::Shown);
            let agrees = ours.zip(expected).map_or(ours == expected, |(ours, expected)| (ours - expected).abs() < 1e-5);
            assert!(agrees || (moves && ours.is_none()), "{ours:?} for {expected:?}, {fate:?}, in {key:?} of {sql}");
            fates.extend(agrees.then_some(fate));
        }
    }
    fates
}

#[test]
fn totals_are_hidden_exactly_where_a_cell_is_small() {
    let mut tally = BTreeMap::<(bool, Fate), usize>::new();
    for seed in 0..if option_env!("VEILSUM_THOROUGH").is_some() { 24 } else { 12 } {
        let (rng, least, moves) = (&mut ChaCha8Rng::seed_from_u64(seed), 2 + seed as usize % 3, seed % 2 == 1);
        let (site, all) = fleet(least, moves, rng);
        for query in 0..16 {
            if query == 8 {
                crate::rules::archive::archive(&site).unwrap();
            }
            for fate in check_query(&site, &all, least, moves, rng) {
                *tally.entry((moves, fate)).or_default() += 1;
            }
        }
    }
    assert!(tally.len() == 6 && tally.values().all(|&count| count >= 20), "{tally:?}");
}
