//! A plan as passes over the streams and a table of partial totals.
//!
//! The table has a row for each class of leaves. A pass has a column for each class of time, and
//! weights apply afterwards, so that totals which differ only in their weights share their masks.
//! Distinct streams do not add up across classes, so those passes have a column for each group.

mod census;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use veilsum_common::{Error, Reason};
use veilsum_protocol::{CellChecks, Class, JointPlan, Leaf, Plan, Protection, Segment, Statistic, Total, Work};
use veilsum_sfss::{Evaluator, NodeSet, Round, Run, Tally};
use veilsum_task::{Measure, Task, Version};
use veilsum_validity::wide::Paths;

use crate::error;
use crate::pass::{Pass, Source};
use crate::store::Store;
use census::{Census, Counting};

/// The most cells in the table, words in a share, or windows in all passes.
const MAX_TOTALS: u64 = 1 << 24;

/// All the workers' tables together stay within this many bytes.
const TABLE_MEMORY: usize = 1 << 30;

/// The most nodes that a query checks in each tree.
const MAX_CHECKED_NODES: u64 = 1 << 22;

/// The same over all the plans of a request.
const MAX_CHECKED_IN_REQUEST: u64 = 4 * MAX_CHECKED_NODES;

const PIECES_COUNTED: u64 = 1 << 30;

/// A plan's work in one version of the task. Its jobs in all versions have the same passes and the same table.
#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) plan: Arc<Plan>,
    pub(crate) version: Version,
    /// Whether the plan was made on a later one.
    is_earlier: bool,
    /// The position, in that version, of the index whose trees are walked.
    pub(crate) index: u16,
    pub(crate) nodes: NodeSet,
    /// The ways to those of the nodes that no upload was checked at, if devices are verified and there are any.
    pub(crate) paths: Option<Paths>,
    pub(crate) passes: Vec<Pass>,
    /// The trees that are walked.
    trees: u64,
    /// The length of a key, under the lattice scheme.
    dimension: u64,
    /// The table's columns.
    pub(crate) cells: usize,
    /// The most threads that may each have a table.
    pub(crate) workers: usize,
    /// For each total and leaf profile, what it reads.
    readings: Vec<Vec<Vec<Reading>>>,
    census: Census,
}

/// The jobs of one request.
#[derive(Debug)]
pub(crate) struct Jobs {
    pub(crate) joint: Arc<JointPlan>,
    /// For each of [`JointPlan::plans`], a job for each version of the task in which it selects any round, oldest first, and
    /// at least one.
    pub(crate) by_plan: Vec<Vec<Job>>,
}

impl Jobs {
    /// The plans share the limits on memory that each has alone.
    pub(crate) fn new(
        joint: JointPlan,
        jobs_of: impl Fn(&Arc<Plan>) -> Result<Vec<Job>, Error>,
    ) -> Result<Jobs, Error> {
        check_size(&[joint.words()])?;
        let (mut by_plan, mut tallies, mut windows, mut checked) = (Vec::new(), 0, 0, 0);
        for plan in joint.plans() {
            let jobs = jobs_of(plan)?;
            tallies += plan.leaf_classes.len() * jobs[0].cells;
            windows += jobs[0].passes.iter().map(|pass| pass.windows().len()).sum::<usize>();
            check_size(&[tallies.max(windows)])?;
            checked += jobs.iter().filter_map(|job| job.paths.as_ref()).map(Paths::nodes).max().unwrap_or(0);
            if checked > MAX_CHECKED_IN_REQUEST {
                return Err(error::too_many_checked(checked, MAX_CHECKED_IN_REQUEST));
            }
            by_plan.push(jobs);
        }
        Ok(Jobs { joint: Arc::new(joint), by_plan })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Job> {
        self.by_plan.iter().flatten()
    }
}

/// A pass's sums or counts, as a term of a total.
#[derive(Clone, Copy, Debug)]
struct Reading {
    first_cell: usize,
    is_sum: bool,
    sign: i64,
}

/// A pass before its windows are made.
struct Sketch {
    source: Source,
    cells: Range<usize>,
    /// For each time profile, whether any total gives it weight.
    wanted: Vec<bool>,
    /// For presence, the same over all leaf profiles.
    widest: Option<Vec<bool>>,
}

/// The passes that a plan needs so far.
#[derive(Default)]
struct Sketches {
    all: Vec<Sketch>,
    known: HashMap<SketchKey, usize>,
    cells: usize,
}

/// A pass for presence serves only one choice of wanted and widest rounds, and any other serves all.
type SketchKey = (Source, Option<[Vec<bool>; 2]>);

impl Sketches {
    /// The first column of a pass that reads `source` in the `wanted` time profiles, and has `columns` in all.
    fn reading(&mut self, source: Source, columns: usize, wanted: &[bool], widest: Option<&Vec<bool>>) -> usize {
        let key = (source, widest.map(|widest| [wanted.to_vec(), widest.clone()]));
        let index = *self.known.entry(key).or_insert_with(|| {
            let cells = self.cells..self.cells + columns;
            self.cells = cells.end;
            self.all.push(Sketch { source, cells, wanted: wanted.to_vec(), widest: widest.cloned() });
            self.all.len() - 1
        });
        let sketch = &mut self.all[index];
        for (before, now) in sketch.wanted.iter_mut().zip(wanted) {
            *before |= now;
        }
        sketch.cells.start
    }
}

impl Job {
    /// `task` is the version that the plan was made on.
    pub(crate) fn new(task: &Task, plan: Arc<Plan>, version: Version) -> Result<Job, Error> {
        let earlier = plan.earlier.iter().find(|walk| walk.version == version && version < task.version());
        let (index, leaves) = match earlier {
            Some(walk) => (walk.index, &walk.leaves),
            None if version == task.version() => (plan.index, &plan.leaves),
            None => return Err(Reason::OtherTask.into()),
        };
        let tree_layouts =
            task.as_of(version).indexes().get(usize::from(index)).ok_or(Reason::OtherTask)?.tree_layouts();
        let nodes = leaves.iter().map(|leaf| (leaf.depth.into(), leaf.point, leaf.class));
        let nodes = NodeSet::across_lanes(&tree_layouts[0].tree, nodes)?;
        let shape = task.as_of(version).checks()?.map(|scheme| &scheme.shapes()[tree_layouts[0].number]);
        let paths = shape.map(|shape| Paths::new(shape, leaves.iter().map(|leaf| (leaf.depth.into(), leaf.point))));
        let paths = paths.transpose()?.flatten();
        if let Some(checked) = paths.as_ref().map(Paths::nodes).filter(|&checked| checked > MAX_CHECKED_NODES) {
            return Err(error::too_many_checked(checked, MAX_CHECKED_NODES));
        }
        check_size(&[plan.leaf_groups(), plan.time_groups(), plan.totals.len()])?;
        let leaf_profiles = plan.cases() / plan.time_profiles().max(1);
        check_size(&[leaf_profiles, plan.totals.iter().flat_map(Total::statistics).count()])?;

        let (time_groups, time_profiles) = (plan.time_groups(), plan.time_profiles().max(1));
        let (mut sketches, mut readings, time_classes) = (Sketches::default(), Vec::new(), plan.time_classes.len());
        let statistics: HashSet<Statistic> = plan.totals.iter().flat_map(Total::statistics).collect();
        for total in &plan.totals {
            let sources = total.statistics().map(|statistic| sources(task, statistic, &statistics));
            let sources = sources.collect::<Result<Vec<_>, Error>>()?.concat();
            let widest: Option<Vec<bool>> = matches!(total.statistic, Statistic::Streams(_)).then(|| {
                let has_weight = |profile: usize| {
                    total.weights.iter().skip(profile).step_by(time_profiles).any(|&weight| weight != 0)
                };
                (0..time_profiles).map(has_weight).collect()
            });
            let by_profile = total.weights.chunks(time_profiles).map(|weights| {
                let wanted: Vec<bool> = weights.iter().map(|&weight| weight != 0).collect();
                let reading = |&(source, is_sum, sign): &(Source, bool, i64)| {
                    let columns = if source.is_presence() { time_groups } else { time_classes };
                    Reading { first_cell: sketches.reading(source, columns, &wanted, widest.as_ref()), is_sum, sign }
                };
                sources.iter().filter(|_| wanted.contains(&true)).map(reading).collect()
            });
            readings.push(by_profile.collect());
        }
        let (checks, mut countings) = (CellChecks::of(&plan).ok_or_else(error::unprotected)?, BTreeMap::new());
        for (measure, wanted) in Census::wanted(&plan, &checks) {
            let source = |statistic: Statistic| sources(task, statistic, &statistics).map(|sources| sources[0].0);
            let counts = source(measure.map_or(Statistic::Rows, Statistic::Values))?;
            let readings = sketches.reading(counts, time_classes, &wanted, None);
            countings.insert(measure, Counting { presence: source(Statistic::Streams(measure))?, readings });
        }
        let Sketches { all: sketches, mut cells, .. } = sketches;
        check_size(&[plan.leaf_classes.len(), cells])?;
        check_size(&[sketches.len(), plan.segments.len()])?;

        let pass_over = |sketch: &Sketch, wanted: &[bool]| {
            Pass::new(sketch.source, sketch.cells.clone(), &plan.segments, |segment: &Segment| {
                let class = plan.time_classes[segment.class as usize];
                let column = if sketch.source.is_presence() { class.group } else { segment.class };
                wanted[class.profile as usize].then_some(sketch.cells.start + column as usize)
            })
        };
        let pass = |sketch: &Sketch| {
            let (mut pass, widest) =
                (pass_over(sketch, &sketch.wanted), sketch.widest.as_ref().filter(|widest| **widest != sketch.wanted));
            pass.widest = widest.map(|widest| Box::new(pass_over(sketch, widest)));
            pass
        };
        let mut passes: Vec<Pass> = sketches.iter().map(pass).collect();
        let census = Census::new(&plan, checks, &countings, &mut passes, &mut cells)?;
        if task.version() > 0 {
            passes.iter_mut().for_each(|pass| pass.keep_to(task, version));
        }
        let (trees, dimension) =
            (tree_layouts.len() as u64, task.lattice().map_or(0, |prf| prf.parameters().dimension() as u64));
        let workers = (TABLE_MEMORY / (nodes.groups() * cells * size_of::<Tally>()).max(1)).max(1);
        let is_earlier = version < task.version();
        Ok(Job {
            workers,
            passes,
            plan,
            version,
            is_earlier,
            index,
            nodes,
            paths,
            trees,
            dimension,
            cells,
            readings,
            census,
        })
    }

    /// The nodes that it visits.
    pub(crate) fn leaves(&self) -> &[Leaf] {
        let earlier = self.plan.earlier.iter().find(|walk| walk.version == self.version && self.is_earlier);
        earlier.map_or(&self.plan.leaves, |walk| &walk.leaves)
    }

    /// The work if rollups serve it, with so many `additions`. It takes every stream for absent, so as not to tell who reported.
    pub(crate) fn work_from_rollups(&self, store: &Store, additions: u64) -> Work {
        let windows = self.passes.iter().filter(|pass| pass.looks_for_absences()).map(|pass| pass.windows().len());
        let (pieces, none) = (product(&[windows.sum(), store.streams()]), self.work_for(store, 0, 0));
        let work = if pieces > 0 { self.work_for(store, 0, pieces) } else { Work { aes_blocks: 0, ..none } };
        Work { additions: work.additions.saturating_add(additions), is_from_rollups: true, ..work }
    }

    /// The work, counted stream by stream. Counting stops once it alone has taken seconds and the
    /// limit is passed.
    pub(crate) fn work(&self, store: &Store) -> Work {
        // An analyst can see this, so the work on a hidden group must not show in it.
        if let Protection::CountThresholds(_) | Protection::Census(_) = self.plan.protection {
            return self.usual_work(store);
        }
        let (mut boundaries, mut pieces) = (0, 0);
        for pass in &self.passes {
            let masked = matches!(pass.source, Source::Sums(..));
            for stream in 0..store.streams() {
                if pieces > PIECES_COUNTED && self.work_for(store, boundaries, pieces).operations() > Work::LIMIT {
                    break;
                }
                if pass.source.is_presence() {
                    pass.for_each_window(store, stream, |_| pieces += 1);
                    continue;
                }
                let mut last_end = None;
                let mut count = |_: &Run, rounds: Range<Round>, _: usize| {
                    pieces += 1;
                    boundaries += u64::from(masked) * (1 + u64::from(last_end != Some(rounds.start)));
                    last_end = Some(rounds.end);
                };
                if let Some(rounds) = pass.archived(store, stream) {
                    pass.for_each_piece_of(rounds, &mut count);
                }
                pass.for_each_piece(store, stream, count);
                if let Source::Sums(measure, _) = pass.source
                    && let Some(revised) = store.revised(measure).get(stream)
                {
                    let stretches = revised.meeting(measure, pass.span()).len() as u64;
                    (pieces, boundaries) = (pieces + 2 * stretches, boundaries + 4 * stretches);
                }
            }
        }
        self.work_for(store, boundaries, pieces)
    }

    /// The work if every stream reported throughout, with the task's usual share of gaps.
    fn usual_work(&self, store: &Store) -> Work {
        let streams = store.streams() as u64;
        let (gaps, readings) = store.rows().iter().fold((0, 0), |(gaps, readings), rows| {
            (gaps + rows.runs().len().saturating_sub(1) as u64, readings + rows.count())
        });
        // Rounded, as an analyst could otherwise work them out from well-chosen windows.
        let (readings_per_gap, readings) =
            (readings.checked_div(gaps).map(u64::next_power_of_two), readings.next_power_of_two());
        let (mut boundaries, mut pieces) = (0u64, 0u64);
        for pass in &self.passes {
            let selected = readings.min(streams.saturating_mul(pass.rounds()));
            let gaps = readings_per_gap.filter(|_| !pass.source.is_presence()).map_or(0, |each| selected / each);
            pieces = pieces.saturating_add(streams * pass.windows().len() as u64 + gaps);
            if let Source::Sums(..) = pass.source {
                boundaries = boundaries.saturating_add(streams * pass.edges() as u64 + 2 * gaps);
            }
        }
        self.work_for(store, boundaries, pieces)
    }

    /// An upper bound on [`Job::work`] that looks at no stream.
    pub(crate) fn work_at_most(&self, store: &Store) -> Work {
        let streams = store.streams() as u64;
        let pieces = self.passes.iter().map(|pass| streams * pass.windows().len() as u64 + store.ingested_runs());
        let pieces = pieces.fold(0, u64::saturating_add);
        self.work_for(store, pieces.saturating_mul(2), pieces)
    }

    fn work_for(&self, store: &Store, boundaries: u64, pieces: u64) -> Work {
        let nodes = self.nodes.nodes() as u64;
        let walked = Evaluator::trees_walked(store.streams() as u64, pieces);
        let walks = self.nodes.blocks_per_stream().saturating_mul(walked);
        // The lattice scheme expands a key at each node, and unmasks the sum of all.
        let expansions = product(&[
            self.passes.iter().filter(|pass| matches!(pass.source, Source::Sums(..))).count(),
            store.streams(),
        ]);
        let masks = if self.dimension > 0 { expansions.saturating_mul(2 * self.dimension) } else { boundaries };
        let audit = self.paths.as_ref().map_or(0, |paths| {
            paths
                .key_work()
                .saturating_mul(store.streams() as u64)
                .saturating_add(paths.nodes().saturating_mul(boundaries))
        });
        let aes_blocks =
            walks.saturating_add(nodes.saturating_mul(masks)).saturating_add(audit).saturating_mul(self.trees);
        let additions = (self.nodes.stretches().max(1) as u64).saturating_mul(pieces).saturating_mul(self.trees);
        let terms = self.plan.totals.iter().flat_map(Total::statistics).count();
        let weighings = product(&[self.plan.leaf_classes.len(), self.plan.time_classes.len(), terms])
            .saturating_add(self.census.additions());
        let additions = additions.saturating_add(weighings);
        Work { nodes: nodes * self.trees, boundaries, aes_blocks, additions, is_from_rollups: false }
    }

    /// Weighs the table's cells and adds them into the plan's rows, so that a share holds the
    /// plan's totals and nothing finer. The [`Census::counts`] follow the last row, and only the gates see them.
    pub(crate) fn totals(&self, table: &[Tally]) -> Vec<u64> {
        let plan = &self.plan;
        let (time_groups, time_profiles) = (plan.time_groups(), plan.time_profiles());
        let mut words = vec![0u64; plan.leaf_groups() * time_groups * plan.totals.len()];
        for (row, &Class { group, profile }) in table.chunks(self.cells.max(1)).zip(&plan.leaf_classes) {
            for (position, (total, readings)) in plan.totals.iter().zip(&self.readings).enumerate() {
                let mut add = |time_group: usize, term: u64| {
                    let word = &mut words[(group as usize * time_groups + time_group) * plan.totals.len() + position];
                    *word = word.wrapping_add(term);
                };
                for &Reading { first_cell, is_sum, sign } in readings.get(profile as usize).into_iter().flatten() {
                    if let Statistic::Streams(_) = total.statistic {
                        for time_group in 0..time_groups {
                            add(time_group, row[first_cell + time_group].count);
                        }
                        continue;
                    }
                    let weights = &total.weights[profile as usize * time_profiles..];
                    for (tally, class) in row[first_cell..].iter().zip(&plan.time_classes) {
                        let weight = weights[class.profile as usize].wrapping_mul(sign) as u64;
                        add(class.group as usize, if is_sum { tally.sum } else { tally.count }.wrapping_mul(weight));
                    }
                }
            }
        }
        words.extend(self.census.counts(table, self.cells));
        words
    }
}

/// The passes that make up a statistic, each with whether its sums or its counts are meant, and a sign.
fn sources(task: &Task, statistic: Statistic, all: &HashSet<Statistic>) -> Result<Vec<(Source, bool, i64)>, Error> {
    // With one measure, its values are the rows.
    let Some(position) = statistic.measure().or((task.measures().len() == 1).then_some(0)) else {
        return Ok(vec![(if statistic == Statistic::Rows { Source::Rows } else { Source::Presence(None) }, false, 1)]);
    };
    let measure = task.measures().get(usize::from(position)).ok_or_else(|| error::no_such_measure(position))?;
    // With lanes, a pass that sums a measure counts it on the way.
    let is_summed = all.contains(&Statistic::Sum(position)) && task.lattice().is_none();
    let count = (if is_summed { Source::Sums(position, 0) } else { Source::Values(position) }, false, 1);
    let below =
        |bucket: u16, sign: i64| (Source::Sums(position, measure.part_below(usize::from(bucket) - 1)), true, sign);
    let buckets = measure.edges.len() as u16 + 1 + u16::from(measure.has_presence);
    Ok(match statistic {
        Statistic::Sum(_) => vec![(Source::Sums(position, 0), true, 1)],
        Statistic::Squares(_) if measure.has_squares => vec![(Source::Sums(position, Measure::SQUARE), true, 1)],
        Statistic::Values(_) | Statistic::Rows => vec![count],
        Statistic::Streams(_) => vec![(Source::Presence(Some(position)), false, 1)],
        Statistic::Buckets(_, [first, end]) if first < end && end <= buckets => {
            [if end == buckets { count } else { below(end, 1) }]
                .into_iter()
                .chain((first > 0).then(|| below(first, -1)))
                .collect()
        }
        Statistic::Squares(_) | Statistic::Buckets(..) => return Err(error::no_such_measure(position)),
    })
}

fn product(factors: &[usize]) -> u64 {
    factors.iter().fold(1, |product, &factor| product.saturating_mul(factor as u64))
}

fn check_size(factors: &[usize]) -> Result<(), Error> {
    match product(factors) {
        count if count > MAX_TOTALS => Err(error::too_many_totals(count, MAX_TOTALS)),
        _ => Ok(()),
    }
}
