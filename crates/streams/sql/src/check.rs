//! What a task's layout costs, and what to change where that is too much.

use veilsum_common::Error;
use veilsum_common::text::{quote, quote_list, thousands};
use veilsum_core::codec::Encode;
use veilsum_protocol::{EncryptedRun, Upload};
use veilsum_task::{Budget, Dimension, Index, Task};

use crate::explain::{figures, line};
use crate::lifetime::{as_epsilon, outlook};
use crate::plan::{MAX_LEAVES, all_nodes};
use crate::table::{Cell, Table};

/// Past these a layout works, and is worth a second look.
const MANY_NODES: u128 = 10_000;
const MANY_READING_BYTES: usize = 1024;
const MANY_ROUND_BYTES: usize = 1 << 14;
const MANY_KEY_BYTES: usize = 100_000;
const FEW_READINGS: u128 = 1_000_000;

/// A node takes a step down, its mask key, its indicator and two masks.
const BLOCKS_PER_NODE: u128 = 5;

const BLOCKS_PER_MICROSECOND: f64 = 500.0;

/// A day of half-hourly readings.
const USUAL_UPLOAD: usize = 48;

/// The sizes and costs of a task.
#[derive(Debug)]
#[non_exhaustive]
pub struct Check {
    /// The figures.
    pub table: Table,
    /// What is costly, and what to change.
    pub warnings: Vec<Error>,
    /// What makes it unusable, and what to change.
    pub faults: Vec<Error>,
}

/// Works out a task's sizes and costs, from the task alone.
pub fn check(task: &Task) -> Result<Check, Error> {
    let request = task.consent().map(|consent| consent.request(&consent.example())).transpose()?;
    let (mut warnings, mut faults) = (Vec::new(), Vec::new());
    let key_bytes: usize = task.tree_layouts().map(|layout| task.key_len(layout)).sum();
    let mut lines = vec![
        line("trees", task.tree_layouts().count(), "for each stream: one for each index, times those of its consent"),
        line("key bytes", key_bytes, "sent once to each server, and kept in its memory"),
    ];
    if key_bytes > MANY_KEY_BYTES {
        let fix = if task.lattice().is_some() {
            "use scheme = \"lanes\", or lower `max_readings`, `max` or the ranges"
        } else {
            "use fewer indexes, or lower `max`"
        };
        warnings.push(Error::new(
            format!("each stream's key takes {} bytes on each server", thousands(key_bytes as u64)),
            fix,
        ));
    }
    for (position, measure) in task.declared_measures() {
        let (width, name) = (task.width(position), quote(&measure.name));
        let meaning = format!(
            "8 × {} for the value with {} × {} for lanes and trees",
            measure.parts(),
            if measure.has_presence { "its presence, any square and buckets" } else { "any square and buckets" },
            width / measure.parts()
        );
        lines.push(line(&format!("bytes per reading of {name}"), 8 * width, &meaning));
        let most_readings =
            (0..measure.parts()).map(|part| i64::MAX as u128 / task.magnitude(position, part).max(1)).min();
        if let Some(most) = most_readings.filter(|&most| most < FEW_READINGS) {
            let cause = format!("a total of {name} or of its squares could overflow past {} readings", thousands(most));
            warnings.push(Error::new(cause, "narrow its range, or use fewer decimals"));
        }
        if 8 * width > MANY_READING_BYTES {
            let fix = "use fewer buckets, indexes or labels, or give a wide attribute `lanes = false` if queries only ever ask for single values of it";
            warnings
                .push(Error::new(format!("each reading of {name} takes {} bytes", thousands(8 * width as u64)), fix));
        }
    }
    lines.extend(dimensions(task, &mut warnings));
    lines.extend(verification(task));
    if let Some(parameters) = task.lattice().map(|prf| prf.parameters()) {
        lines.push(line(
            "lattice dimension",
            parameters.dimension(),
            &format!("with p = 2^{} and q = 2^128", parameters.modulus_bits()),
        ));
        lines.push(line(
            "lattice runs",
            parameters.max_runs(),
            "the most unbroken runs in one total, times any weight",
        ));
    }
    for index in task.indexes() {
        let names = quote_list(index.attributes().iter().map(|&position| &task.attributes()[position].name));
        let (tree, nodes) = (&index.tree_layouts()[0].tree, all_nodes(task, index, request));
        let (name, in_all_trees) =
            (format!("index [{names}]"), nodes.saturating_mul(index.tree_layouts().len() as u128));
        let per_node = BLOCKS_PER_NODE + task.lattice().map_or(0, |prf| 2 * prf.parameters().dimension() as u128);
        let operations = in_all_trees
            .saturating_mul(per_node)
            .saturating_add(u128::from(tree.depth()) * index.tree_layouts().len() as u128);
        lines.extend([
            line(&format!("{name}: bits"), tree.depth(), "the depth of its trees"),
            line(&format!("{name}: lanes"), tree.lanes().len(), "the depths at which a query can stop"),
            line(
                &format!("{name}: nodes"),
                in_all_trees,
                "visited for each stream by a query that filters on no attribute",
            ),
            line(
                &format!("{name}: operations"),
                operations,
                "about, for each stream in such a query; a core does some 500 million a second",
            ),
        ]);
        if nodes > MANY_NODES {
            let cause = format!("a query through the {name} visits up to {} nodes for each stream", thousands(nodes));
            let problem = |cause: String| Error::new(cause, advice(task, index));
            if nodes > MAX_LEAVES {
                faults.push(problem(format!("{cause}, and the limit is {}", thousands(MAX_LEAVES))))
            } else {
                warnings.push(problem(cause))
            }
        }
    }
    lines.extend(task.budget().map(lifetime).into_iter().flatten());
    Ok(Check { table: figures(task, lines), warnings, faults })
}

/// What a stream can lose if every period spends all that it has.
fn lifetime(budget: &Budget) -> [Vec<Cell>; 2] {
    let accounting = budget.accounting();
    let cap = budget.lifetime().map(|lifetime| accounting.cost(lifetime));
    let year = accounting.cost(budget.epsilon()).saturating_mul(budget.periods_in_a_year().into());
    let year = as_epsilon(accounting, cap.map_or(year, |cap| cap.min(year)));
    [
        line("epsilon", budget.epsilon(), "the most that one stream loses in a period"),
        line("loss in a year", year, &format!("if every period spends that; {}", outlook(budget, cap, 0))),
    ]
}

/// What a task's dimensions cost, if it has any.
fn dimensions(task: &Task, warnings: &mut Vec<Error>) -> Vec<Vec<Cell>> {
    if task.dimensions().is_empty() {
        return Vec::new();
    }
    let categories =
        |own: &Dimension| line(&format!("dimension {}", quote(&own.name)), own.values.len(), "categories, and NULL");
    let mut lines: Vec<Vec<Cell>> = task.dimensions().iter().map(categories).collect();
    let run = |measure: u16| {
        let width = task.width(measure);
        EncryptedRun { measure, generation: 0, first: 0, width: width as u16, ciphertexts: vec![0; width] }
    };
    let round = Upload { enrolment: Default::default(), runs: (0..task.measures().len() as u16).map(run).collect() };
    let bytes: usize = round.runs.iter().map(|run| 8 * run.ciphertexts.len()).sum();
    let meaning = format!(
        "a reading of each measure, and {} that mark a row, for every combination, used or not",
        8 * task.width(0)
    );
    lines.extend([
        line("combinations", task.cells(), "of the dimensions' categories, counting NULL"),
        line("bytes per round", bytes, &meaning),
        line("header bytes", round.encode().len() - bytes, "in each upload, and about as many again after each gap"),
    ]);
    if bytes > MANY_ROUND_BYTES {
        warnings.push(Error::new(
            format!(
                "each round of a stream takes {} bytes, as it has every combination of categories",
                thousands(bytes as u64)
            ),
            "list fewer categories or buckets, or put dimensions that are never used together in separate tasks",
        ));
    }
    lines
}

/// What verified devices cost a deployment. `run` sends no proofs.
fn verification(task: &Task) -> Vec<Vec<Cell>> {
    let Ok(checks) = task.checks() else { return Vec::new() };
    let Some(scheme) = checks else {
        return vec![line("proof bytes", 0, "devices are trusted, so one that is faulty can spoil any total")];
    };
    let microseconds = |work: f64| format!("{:.1}", (work / BLOCKS_PER_MICROSECOND).max(0.1));
    let mut lines = vec![
        line(
            "proof bytes for the keys",
            scheme.supplement_len(),
            "sent once to each server, as a deployment's devices are verified",
        ),
        line("µs to check the keys", microseconds(scheme.enrolment_work() as f64), "about, once on each server"),
    ];
    let measures = 0..task.measures().len() as u16;
    let words: usize = measures.clone().map(|measure| task.width(measure)).sum();
    let mut sizes = vec![1, USUAL_UPLOAD.min(task.most_checked_rounds().unwrap_or(1))];
    sizes.dedup();
    for rounds in sizes {
        let (runs, upload) = (measures.clone().map(|measure| (measure, rounds)), format!("in uploads of {rounds}"));
        let bytes = (8 * words) as f64 + scheme.evidence_len(runs.clone()) as f64 / rounds as f64;
        let time = microseconds(scheme.upload_work(runs) as f64 / rounds as f64);
        lines.extend([
            line(&format!("bytes per round {upload}"), format!("{bytes:.1}"), "all measures, with their proof"),
            line(&format!("µs per round {upload}"), time, "about, to check them on each server"),
        ]);
    }
    if task.has_wide_lanes() {
        let wide =
            task.tree_layouts().zip(scheme.shapes()).map(|(own, shape)| own.tree.lanes().len() - shape.full_lanes());
        lines.push(line("wide lanes", wide.sum::<usize>(), "checked by each query that visits them, which slows it"));
    }
    lines
}

/// What would most cut an index's nodes.
fn advice(task: &Task, index: &Index) -> String {
    let plain = &index.attributes()[..index.attributes().len() - usize::from(index.has_laned_attribute())];
    let Some(widest) =
        plain.iter().map(|&position| &task.attributes()[position]).max_by_key(|attribute| attribute.null_code())
    else {
        return "narrow the ranges".into();
    };
    let (name, values) = (quote(&widest.name), thousands(widest.null_code()));
    match (widest.has_lanes, index.has_laned_attribute()) {
        (true, true) => {
            format!("only one attribute of an index has lanes, so put {name} in an index of its own, under [[indexes]]")
        }
        (true, false) => {
            format!(
                "a threshold of consent takes the lanes, so declare the {values} values of {name} as a few bands, or keep it to an index of its own"
            )
        }
        _ if index.attributes().len() > 1 => format!(
            "declare smaller [[indexes]] of the attributes that are used together, or cut the {values} values of {name}"
        ),
        _ => format!("declare the {values} values of {name} as a few bands, or if they are integers let it have lanes"),
    }
}
