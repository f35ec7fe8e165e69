//! Exact mode: the pieces that several parts of a request cut the readings into.
//!
//! An *atom* is some streams over some rounds, which each part puts into one row and weighs alike. Time is first cut into
//! *epochs*, in which each part has one time group or none. An epoch is then cut as a [row](veilsum_protocol::Cell) is: by
//! streams, and each set of streams by rounds. Pieces of different epochs are joined again if they have the same streams and
//! the same uses, so a part never splits streams that it does not select.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use veilsum_common::Error;
use veilsum_protocol::{Cell, CellChecks, Class, CountThresholds, Plan, Protection, Segment, Weighting};
use veilsum_sfss::RoundSet;
use veilsum_task::{Code, Round};

use super::budget::{Budget, Resource};
use super::classes::Classifier;
use super::{Leaves, gates};
use crate::Query;
use crate::eval::Scope;
use crate::expr::Side;
use crate::part::PreparedPart;
use crate::size::Sizer;

/// What one part does with an atom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Use {
    pub(super) row: u32,
    /// The first of the part's cases with these weights, which are not all zero.
    pub(super) case: u32,
}

#[derive(Debug)]
pub(super) struct Atom {
    pub(super) cell: Cell,
    /// For each part. At least one uses it.
    pub(super) uses: Vec<Option<Use>>,
}

/// The atoms, and a plan with no totals whose classes their cells name.
pub(super) fn of(
    query: &Query<'_>,
    parts: &[&PreparedPart<'_>],
    budget: &mut Budget,
) -> Result<(Vec<Atom>, Plan), Error> {
    let (segments, times) = overlay(parts)?;
    let rounds: RoundSet = segments.iter().map(|segment| segment.rounds.clone()).collect();
    let selects = Vec::from_iter(parts.iter().map(|part| &part.query.select));
    let Leaves { index, leaves, earlier, classes } =
        Leaves::of_several(query.task, &selects, &rounds, query.request, budget)?;
    check_cases([classes.groups.len(), times.len(), parts.len()])?;
    budget.spend(Resource::Cases, (classes.groups.len() * times.len() * parts.len()) as u64)?;

    let readers: Vec<Reader> =
        parts.iter().map(|part| Reader::new(part, &classes.groups, budget)).collect::<Result<_, _>>()?;
    let mut epochs = BTreeMap::<Vec<Option<u32>>, Vec<u32>>::new();
    for (own, class) in times.iter().zip(0..) {
        epochs.entry(own.iter().map(|own| own.map(|class| class.group)).collect()).or_default().push(class);
    }
    let (mut uses, mut pieces) = (Numbering::default(), BTreeMap::<(usize, Vec<u32>), Vec<u32>>::new());
    for epoch in epochs.values() {
        let mut alike = BTreeMap::<Vec<usize>, Vec<u32>>::new();
        for leaves in 0..classes.groups.len() {
            let uses_in = |&rounds: &u32| {
                let own = readers.iter().zip(&times[rounds as usize]).map(|(part, &time)| part.use_of(leaves, time?));
                uses.number(own.collect::<Vec<Option<Use>>>())
            };
            alike.entry(epoch.iter().map(uses_in).collect()).or_default().push(leaves as u32);
            // Each different use takes at least one check.
            if uses.items.len() as u64 > CountThresholds::LIMIT {
                return Err(gates::too_many_cells());
            }
        }
        for (over_time, leaves) in alike {
            for (&rounds, number) in epoch.iter().zip(over_time) {
                pieces.entry((number, leaves.clone())).or_default().push(rounds);
            }
        }
    }
    let atom = |((number, leaf_classes), mut time_classes): ((usize, Vec<u32>), Vec<u32>)| {
        time_classes.sort_unstable();
        Atom { cell: Cell { leaf_classes, time_classes }, uses: uses.items[number].clone() }
    };
    let atoms = pieces.into_iter().map(atom).filter(|atom| atom.uses.iter().any(Option::is_some)).collect();

    let plain = Class { group: 0, profile: 0 };
    let plan = Plan {
        task: query.task.digest(),
        index,
        leaves,
        leaf_classes: vec![plain; classes.groups.len()],
        segments,
        time_classes: vec![plain; times.len()],
        totals: Vec::new(),
        protection: Protection::Census(Vec::new()),
        earlier,
    };
    Ok((atoms, plan))
}

pub(super) fn check_cases<const N: usize>(sizes: [usize; N]) -> Result<(), Error> {
    let cases = sizes.into_iter().fold(1u64, |product, size| product.saturating_mul(size as u64));
    if cases > CellChecks::MAX_CASES { Err(gates::too_many_cells()) } else { Ok(()) }
}

/// For each part, its class of some rounds, if it selects them.
type TimeClasses = Vec<Option<Class>>;

/// The rounds that any part selects, in classes that every part treats alike.
fn overlay(parts: &[&PreparedPart<'_>]) -> Result<(Vec<Segment>, Vec<TimeClasses>), Error> {
    let mut rests: Vec<&[Segment]> = parts.iter().map(|part| &part.planned.plan.segments[..]).collect();
    let mut edges: Vec<Round> =
        rests.iter().copied().flatten().flat_map(|own| [own.rounds.start, own.rounds.end]).collect();
    edges.sort_unstable();
    edges.dedup();

    let (mut segments, mut classes) = (Vec::new(), Numbering::default());
    for rounds in edges.windows(2).map(|pair| pair[0]..pair[1]) {
        let class_in = |(rest, part): (&mut &[Segment], &&PreparedPart<'_>)| {
            if rest.first()?.rounds.end <= rounds.start {
                *rest = &rest[1..];
            }
            let segment = rest.first().filter(|segment| segment.rounds.start <= rounds.start)?;
            Some(part.planned.plan.time_classes[segment.class as usize])
        };
        let own: TimeClasses = rests.iter_mut().zip(parts).map(class_in).collect();
        if own.iter().any(Option::is_some) {
            segments.push(Segment { rounds, class: classes.number(own) as u32 });
            check_cases([classes.items.len(), parts.len()])?;
        }
    }
    Ok((segments, classes.items))
}

/// Finds what one part does with the classes that all parts share.
struct Reader {
    time_groups: usize,
    time_profiles: usize,
    /// For each shared class of leaves, the part's own, if it selects them.
    leaf_classes: Vec<Option<Class>>,
    /// For each of the part's cases, the [`Use::case`].
    cases: Vec<Option<u32>>,
}

impl Reader {
    /// There is one of `examples` for each shared class of leaves.
    fn new(part: &PreparedPart<'_>, examples: &[Vec<Code>], budget: &mut Budget) -> Result<Reader, Error> {
        let (query, plan) = (part.query, &*part.planned.plan);
        let scope = |codes| Scope { codes, ..Scope::new(query.task) };
        let Classifier { keys, weight_parts, .. } = Classifier::<()>::new(&query.select, Side::Attributes);
        let exprs = keys.iter().chain(&weight_parts).chain([&query.select.filter.attributes]);
        budget.evaluate(examples.len(), Sizer::new(query.task).work(exprs))?;
        // These are the values that the part's own classes were found by, so the budget has counted their bytes.
        let [groups, profiles] =
            [(&keys, &query.leaves.classes.groups), (&weight_parts, &query.leaves.classes.profiles)].map(
                |(exprs, own)| {
                    HashMap::<_, u32>::from_iter(own.iter().map(|codes| scope(codes).eval_all(exprs)).zip(0..))
                },
            );
        let class_of = |scope: Scope<'_>| {
            scope.holds(&query.select.filter.attributes).then_some(())?;
            let (group, profile) = (groups.get(&scope.eval_all(&keys))?, profiles.get(&scope.eval_all(&weight_parts))?);
            Some(Class { group: *group, profile: *profile })
        };

        let totals = &plan.totals[..plan.totals.len() - plan.gates()];
        let (weighting, mut firsts) = (Weighting::new(plan, totals), HashMap::new());
        let first_alike = |case: usize| {
            let has_weight = totals.iter().any(|total| total.weights[case] != 0);
            has_weight.then(|| *firsts.entry(weighting.of_case(case)).or_insert(case as u32))
        };
        Ok(Reader {
            time_groups: plan.time_groups(),
            time_profiles: plan.time_profiles(),
            leaf_classes: examples.iter().map(|codes| class_of(scope(codes))).collect(),
            cases: (0..plan.cases()).map(first_alike).collect(),
        })
    }

    fn use_of(&self, leaves: usize, time: Class) -> Option<Use> {
        let leaves = self.leaf_classes[leaves]?;
        let case = self.cases[leaves.profile as usize * self.time_profiles + time.profile as usize]?;
        Some(Use { row: leaves.group * self.time_groups as u32 + time.group, case })
    }
}

/// Numbers items in the order of their first appearance, which is the same for every party.
pub(super) struct Numbering<Item> {
    numbers: HashMap<Item, usize>,
    pub(super) items: Vec<Item>,
}

impl<Item> Default for Numbering<Item> {
    fn default() -> Self {
        Numbering { numbers: HashMap::new(), items: Vec::new() }
    }
}

impl<Item: Clone + Hash + Eq> Numbering<Item> {
    pub(super) fn number(&mut self, item: Item) -> usize {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}
