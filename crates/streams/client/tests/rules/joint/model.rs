//! Random parts over random fleets, against the same readings in the clear.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::Role;
use veilsum_device::gateway::Readings;

use super::tables;
use crate::rules::archive::archive;
use crate::rules::site::Site;

/// An area, a kind and a day.
type Case = [usize; 3];

const SIZES: Case = [3, 3, 3];
const COLUMNS: [&str; 3] = ["area", "kind", "(day(time) - 13)"];
const FIRST_ROUND: i64 = 10;
const MEASURES: [&str; 2] = ["x", "y"];

struct Reading {
    device: usize,
    case: Case,
    values: [Option<i64>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Variant {
    Plain,
    /// Some devices enrol again in another group.
    Moves,
    /// The task gains a kind on the last day.
    Amended,
}

struct Fleet {
    site: Site,
    variant: Variant,
    least: usize,
    readings: Vec<Reading>,
}

/// `SUM` and `COUNT` of a measure times a factor.
#[derive(Clone, Debug)]
struct Part {
    is_key: [bool; 3],
    /// For each column, the values that `WHERE` lets through.
    selected: [Vec<usize>; 3],
    measure: usize,
    /// The factor where one column has one value, which may be NULL. It is 1 elsewhere.
    exception: Option<(usize, usize, Option<i64>)>,
}

/// A part's keys, with 0 for a column that it does not group by.
type Row = Case;

fn cases() -> impl Iterator<Item = Case> {
    (0..SIZES.iter().product()).map(|number: usize| [number / 9, number / 3 % 3, number % 3])
}

impl Part {
    fn grouped_by(is_key: [bool; 3], measure: usize) -> Part {
        Part { is_key, selected: SIZES.map(|size| (0..size).collect()), measure, exception: None }
    }

    fn random(rng: &mut ChaCha8Rng) -> Part {
        let mut part =
            Part::grouped_by([0.4, 0.4, 0.2].map(|chance| rng.random_bool(chance)), rng.random_range(0..4) / 3);
        for selected in &mut part.selected {
            if rng.random_bool(0.3) {
                selected.shuffle(rng);
                selected.truncate(rng.random_range(1..=2));
            }
        }
        let exception = (rng.random_range(0..3), rng.random_range(0..3), *[None, Some(1000)].choose(rng).unwrap());
        Part { exception: rng.random_bool(0.2).then_some(exception), ..part }
    }

    fn sql(&self, site: &Site) -> String {
        let keys = (0..3).map(|column| if self.is_key[column] { COLUMNS[column] } else { "0" });
        let mut term = MEASURES[self.measure].to_owned();
        if let Some((column, value, factor)) = self.exception {
            let factor = factor.map_or("NULL".into(), |factor| factor.to_string());
            term += &format!(" * CASE WHEN {} = {value} THEN {factor} ELSE 1 END", COLUMNS[column]);
        }
        let filter = |column: usize| {
            let values = Vec::from_iter(self.selected[column].iter().map(usize::to_string));
            format!(" AND {} IN ({})", COLUMNS[column], values.join(", "))
        };
        format!(
            "SELECT {}, SUM({term}), COUNT({term}) FROM readings WHERE {}{} GROUP BY ALL;",
            Vec::from_iter(keys).join(", "),
            site.during(FIRST_ROUND, FIRST_ROUND + SIZES[2] as i64),
            String::from_iter((0..3).map(filter))
        )
    }

    fn row(&self, case: Case) -> Option<Row> {
        let is_selected = (0..3).all(|column| self.selected[column].contains(&case[column]));
        is_selected.then(|| [0, 1, 2].map(|column| if self.is_key[column] { case[column] } else { 0 }))
    }

    /// What the sum in `row` multiplies a case by, unless it leaves the case out.
    fn factor(&self, row: Row, case: Case) -> Option<i64> {
        let own = self.exception.filter(|&(column, value, _)| case[column] == value);
        own.map_or(Some(1), |(.., factor)| factor).filter(|_| self.row(case) == Some(row))
    }
}

impl Fleet {
    fn random(seed: u64, rng: &mut ChaCha8Rng) -> Fleet {
        let variant = [Variant::Plain, Variant::Moves, Variant::Amended][seed as usize / 3 % 3];
        let least = 2 + seed as usize % 3;
        let task = |last_kind: usize| {
            format!(
                "name = 't'\nstep = '1d'\ncolumns = {{ stream = 'id', time = 'day' }}\n\
                 attributes = {{ area.range = [0, 2], kind.range = [0, {last_kind}] }}\n\
                 measures = {{ x.range = [-9, 9], y.range = [1, 9] }}\n\
                 privacy = {{ mode = 'exact', min_streams = {least} }}"
            )
        };
        let mut site = Site::of_task(&task(2), rng.random());
        site.servers.add_archive(Role::Leader);
        let mut devices = vec![[0, 0]; least];
        for group in cases().step_by(SIZES[2]).map(|[area, kind, _]| [area, kind]) {
            devices.extend(vec![group; *[0, 0, 1, 1, least - 1, least, least + 1].choose(rng).unwrap()]);
        }

        let mut readings = Vec::new();
        for day in 0..SIZES[2] {
            let round = FIRST_ROUND + day as i64;
            if variant == Variant::Amended && day + 1 == SIZES[2] {
                site.servers.amend(&task(5), round);
                site.restart();
            }
            for (device, group) in devices.iter_mut().enumerate() {
                // The first few are always there, so that no day is cut from the window.
                let has = [device < least || rng.random_bool(0.9), rng.random_bool(0.8)];
                let values = [has[0].then(|| rng.random_range(-9..=9)), has[1].then(|| rng.random_range(1..=9))];
                if has == [false; 2] {
                    continue;
                }
                if variant == Variant::Moves && rng.random_bool(0.15) {
                    *group = [0, 1].map(|column| rng.random_range(0..SIZES[column]));
                }
                let codes = group.map(|code| code as u64);
                let (stream, series) =
                    (device.to_string(), values.map(|own| Vec::from_iter(own.map(|own| (round, own)))));
                let from = (variant == Variant::Moves).then_some(round);
                assert_eq!(site.send(Readings::new(&stream, &codes, &series).or_re_enrol_from(from)).accepted, 1);
                readings.push(Reading { device, case: [group[0], group[1], day], values });
            }
        }
        Fleet { site, variant, least, readings }
    }

    /// The devices that have the measure in any case that `holds`.
    fn devices(&self, measure: usize, holds: impl Fn(Case) -> bool) -> usize {
        let own = self.readings.iter().filter(|own| own.values[measure].is_some() && holds(own.case));
        BTreeSet::from_iter(own.map(|own| own.device)).len()
    }

    /// Asks the parts, and checks every value and that none can be combined into a few streams' total. Returns each part's
    /// rows whose sums are shown.
    fn check(&self, parts: &[Part]) -> Vec<BTreeSet<Row>> {
        let sql: String = parts.iter().map(|part| part.sql(&self.site)).collect();
        let answers = tables(&self.site, &sql).unwrap();
        let (mut shown, mut weights) = (Vec::new(), BTreeMap::<(usize, Case), Vec<Option<i64>>>::new());
        for (part, table) in parts.iter().zip(&answers) {
            let mut rows = BTreeSet::new();
            for cells in table.rows() {
                let numbers = Vec::from_iter(cells.iter().map(|cell| table.text(cell).parse::<i64>().ok()));
                let row = [0, 1, 2].map(|column| numbers[column].unwrap() as usize);
                let term = |own: &Reading| Some(own.values[part.measure]? * part.factor(row, own.case)?);
                let terms = Vec::from_iter(self.readings.iter().filter_map(term));
                assert!(numbers[3].is_none_or(|sum| sum == terms.iter().sum::<i64>()), "{row:?} of {part:?} in {sql}");
                assert!(numbers[4].is_none_or(|count| count == terms.len() as i64), "{row:?} of {part:?} in {sql}");
                if numbers[3].is_some() || numbers[4] > Some(0) {
                    rows.insert(row);
                    cases()
                        .for_each(|case| weights.entry((part.measure, case)).or_default().push(part.factor(row, case)));
                }
            }
            shown.push(rows);
        }

        // Any combination of the totals has one weight on all cases that each total weighs alike.
        for ((measure, _), own) in weights.iter().filter(|(_, own)| own.iter().any(Option::is_some)) {
            let devices = self.devices(*measure, |case| weights[&(*measure, case)] == *own);
            assert!(!(1..self.least).contains(&devices), "{devices} streams are set apart by {sql}");
        }
        shown
    }

    /// The rows that `ROLLUP(area, kind)` should show at each level, and how many subtotals have hidden groups and are shown or not.
    fn rollup(&self, measure: usize, tally: &mut [usize; 2]) -> Vec<BTreeSet<Row>> {
        let groups = cases().step_by(SIZES[2]);
        let mut hidden =
            BTreeMap::from_iter(groups.map(|row| (row, self.devices(measure, |case| case[..2] == row[..2]))));
        let mut levels = Vec::new();
        for keys in [2, 1, 0] {
            let mut pooled = BTreeMap::<Row, usize>::new();
            for (mut row, streams) in hidden {
                row[keys..].fill(0);
                *pooled.entry(row).or_default() += streams;
            }
            for &streams in pooled.values().filter(|&&streams| keys < 2 && streams > 0) {
                tally[usize::from(streams < self.least)] += 1;
            }
            let has_any = |row: &Row| self.devices(measure, |case| case[..keys] == row[..keys]) > 0;
            let is_small = |streams: usize| (1..self.least).contains(&streams);
            levels.push(pooled.keys().copied().filter(|row| !is_small(pooled[row]) && has_any(row)).collect());
            hidden =
                pooled.into_iter().map(|(row, streams)| (row, if is_small(streams) { streams } else { 0 })).collect();
        }
        levels
    }
}

#[test]
fn shown_values_are_right_and_no_combination_of_them_sets_a_few_streams_apart() {
    let (mut subtotals, mut shown_rows) = ([0; 2], 0);
    for seed in 0..if option_env!("VEILSUM_THOROUGH").is_some() { 36 } else { 9 } {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let fleet = Fleet::random(seed, rng);
        let grouped = |sets: &[[u8; 3]], measure: usize| {
            Vec::from_iter(sets.iter().map(|set| Part::grouped_by(set.map(|flag| flag == 1), measure)))
        };
        for measure in 0..2 {
            let shown = fleet.check(&grouped(&[[1, 1, 0], [1, 0, 0], [0, 0, 0]], measure));
            // A device that moves can hide more, and never less.
            if fleet.variant != Variant::Moves {
                assert_eq!(shown, fleet.rollup(measure, &mut subtotals), "seed {seed}");
            }
            fleet.check(&grouped(&[[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]], measure));
            fleet.check(&grouped(&[[1, 0, 1], [0, 0, 1], [1, 0, 0], [0, 0, 0]], measure));
            for _ in 0..4 {
                let parts = Vec::from_iter((0..rng.random_range(2..=4)).map(|_| Part::random(rng)));
                shown_rows += fleet.check(&parts).iter().map(BTreeSet::len).sum::<usize>();
            }
            if measure == 0 {
                archive(&fleet.site).unwrap();
            }
        }
    }
    assert!(subtotals.iter().all(|&count| count >= 10) && shown_rows >= 100, "{subtotals:?} {shown_rows}");
}

#[test]
fn parts_with_the_same_rows_show_all_that_each_would_alone() {
    for seed in [0, 7] {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let fleet = Fleet::random(seed, rng);
        for _ in 0..4 {
            let one = Part { exception: None, measure: 0, ..Part::random(rng) };
            let parts = [Part { measure: 1, ..one.clone() }, one];
            assert_eq!(fleet.check(&parts), parts.map(|part| fleet.check(&[part]).remove(0)));
        }
    }
}
