//! The nodes under which lie the streams that `WHERE` and consent let through.
//!
//! Each attribute's codes are halved until the filter no longer depends on which of them it is.
//! So `income = 5` on a 32-bit attribute takes 64 steps, and a selection that is too large is
//! counted without being listed. An attribute with lanes is halved until nothing else in the query
//! depends on it either, and its ranges are then covered with inner nodes.

use std::ops::Range;

use veilsum_common::Error;
use veilsum_common::text::{quote, quote_list, thousands};
use veilsum_protocol::{Leaf, Walk};
use veilsum_sfss::RoundSet;
use veilsum_task::{Code, Index, Request, Task};

use super::budget::{Budget, Resource};
use super::classes::{Classes, Classifier};
use super::restrict::Restriction;
use super::window::whole_window;
use crate::eval::Scope;
use crate::expr::{Expr, Op, Side};
use crate::select::Select;
use crate::size::Sizer;
use crate::value::Value;

/// The most nodes that a query may visit in one tree.
pub(crate) const MAX_LEAVES: u128 = 1 << 22;

/// The most parts of expressions that the search may look at, in all.
pub(super) const MAX_SEARCH_STEPS: usize = 1 << 24;

const FIX: &str = "filter attributes with =, IN, < or BETWEEN, or group by wider bands; \
                   `veilsum check` says what a task's layout allows";

#[derive(Debug)]
pub(crate) struct Leaves {
    /// The position of the index that they are in.
    pub(crate) index: u16,
    pub(crate) leaves: Vec<Leaf>,
    /// The same for the task's earlier versions, as far as the query can reach their rounds.
    pub(crate) earlier: Vec<Walk>,
    pub(crate) classes: Classes<Vec<Code>>,
}

/// Streams that pass the filter.
struct Block {
    /// Ranges of codes, one for each of the index's attributes that has no lanes.
    plain: Vec<Range<Code>>,
    /// In order, ranges of the one that has, within each of which the query sees no difference.
    laned: Vec<Range<Code>>,
}

impl Leaves {
    pub(crate) fn select(
        task: &Task,
        select: &Select,
        request: Option<Request>,
        budget: &mut Budget,
    ) -> Result<Leaves, Error> {
        let window = (task.version() > 0).then(|| whole_window(task, &select.filter.time, budget)).transpose()?;
        let rounds = window.map(|window| window.rounds).unwrap_or_default();
        Leaves::find(
            task,
            &select.filter.attributes,
            Classifier::new(select, Side::Attributes),
            &rounds,
            request,
            budget,
        )
    }

    /// The leaves that any of `selects` has in `rounds`. Each class is a group of its own, which all of them treat alike.
    pub(super) fn of_several(
        task: &Task,
        selects: &[&Select],
        rounds: &RoundSet,
        request: Option<Request>,
        budget: &mut Budget,
    ) -> Result<Leaves, Error> {
        let (mut filters, mut keys) = (Vec::new(), Vec::new());
        for select in selects {
            let (own, filter) = (Classifier::<()>::new(select, Side::Attributes), &select.filter.attributes);
            if !filters.contains(filter) {
                filters.push(filter.clone());
            }
            for key in own.keys.into_iter().chain(own.weight_parts).chain([filter.clone()]) {
                if !keys.contains(&key) {
                    keys.push(key);
                }
            }
        }
        Leaves::find(
            task,
            &Scope::new(task).fold(Op::Or, filters),
            Classifier::by(keys, Vec::new()),
            rounds,
            request,
            budget,
        )
    }

    /// Earlier versions of the task are walked if they have any of `rounds`.
    fn find(
        task: &Task,
        filter: &Expr,
        mut classifier: Classifier<Vec<Code>>,
        rounds: &RoundSet,
        request: Option<Request>,
        budget: &mut Budget,
    ) -> Result<Leaves, Error> {
        let Walk { index, leaves, .. } = walk(task, task, filter, request, &mut classifier, budget)?;
        let mut earlier = Vec::new();
        for version in (0..task.version()).filter(|&version| rounds.first_within(&task.rounds_of(version)).is_some()) {
            let until = task.calendar().format(task.rounds_of(version).end);
            let found = walk(task, task.as_of(version), filter, request, &mut classifier, budget);
            earlier.push(found.map_err(|error| error.at(format_args!("in the task as it was before {until}")))?);
        }
        Ok(Leaves { index, leaves, earlier, classes: classifier.finish() })
    }
}

/// The leaves in one `version` of the `latest` task, through the index that takes the fewest nodes, of those that have all
/// the query's attributes. Classes go by the latest codes, so that all versions share them.
fn walk(
    latest: &Task,
    version: &Task,
    filter: &Expr,
    request: Option<Request>,
    classifier: &mut Classifier<Vec<Code>>,
    budget: &mut Budget,
) -> Result<Walk, Error> {
    let in_version = |expr: &Expr| rebased(latest, version, expr);
    let telling: Vec<Expr> = classifier.exprs().map(in_version).collect();
    let filter = in_version(filter);
    let sizer = Sizer::new(version);
    let is_costly = telling.iter().chain([&filter]).any(|expr| sizer.surcharge(expr) > 0);
    let search = |(position, index): (u16, &'_ Index)| {
        let mut search = Search {
            task: version,
            index,
            request,
            telling: &telling,
            chosen: Vec::new(),
            blocks: Vec::new(),
            count: 0,
            steps: 0,
            sizer: is_costly.then_some(&sizer),
            budget,
        };
        search.next_attribute(&filter).map(|()| (search.count, position, search.blocks))
    };
    let searches = covering(version, telling.iter().chain([&filter]))?.into_iter().map(search);
    let cheapest = searches.min_by_key(|found| found.as_ref().map_or(u128::MAX, |(count, ..)| *count));
    budget.check()?;
    let (count, position, blocks) = cheapest.expect("`covering` finds an index or fails")?;
    if count > MAX_LEAVES {
        let (count, limit) = (thousands(count), thousands(MAX_LEAVES));
        return Err(Error::new(
            format!("the query visits {count} nodes for each stream, and the limit is {limit}"),
            FIX,
        ));
    }
    budget.spend(Resource::Nodes, count as u64)?;

    let work = Sizer::new(latest).work(classifier.exprs());
    let mut class_of = |codes: &[Code]| {
        budget.evaluate(1, work)?;
        let translated = (version.version() < latest.version())
            .then(|| latest.attribute_codes_from(version, codes).expect("an amendment keeps every value"));
        let codes = translated.as_deref().unwrap_or(codes);
        classifier.class_of(&Scope { codes, ..Scope::new(latest) }, || codes.to_vec(), budget)
    };
    let (index, mut leaves) = (&version.indexes()[usize::from(position)], Vec::with_capacity(count as usize));
    let mut codes = vec![0; version.attributes().len()];
    for block in &blocks {
        for (&position, range) in index.attributes().iter().zip(&block.plain) {
            codes[position] = range.start;
        }
        loop {
            for (range, class) in classified(index, block, &mut codes, &mut class_of)? {
                let nodes = index.nodes(request, &codes, &range);
                leaves.extend(nodes.map(|(depth, point)| Leaf { depth: depth as u8, point, class }));
            }
            if !advance(&mut codes, index, &block.plain) {
                break;
            }
        }
    }
    leaves.sort_unstable_by_key(Leaf::path);
    Ok(Walk { version: version.version(), index: position, leaves })
}

/// An expression over the `latest` task's attributes, as one over those of a `version`. What that lacks is NULL.
fn rebased(latest: &Task, version: &Task, expr: &Expr) -> Expr {
    match expr {
        _ if version.version() == latest.version() => expr.clone(),
        Expr::Attribute(position) => {
            version.attribute_named(&latest.attributes()[*position].name).map_or(Expr::NULL, Expr::Attribute)
        }
        Expr::Apply(op, operands) => {
            Scope::new(version).fold(*op, operands.iter().map(|operand| rebased(latest, version, operand)).collect())
        }
        _ => expr.clone(),
    }
}

/// The nodes that it takes to select every stream through `index`, with `request` at its most costly.
pub(crate) fn all_nodes(task: &Task, index: &Index, request: Option<Request>) -> u128 {
    let mut search = Search {
        task,
        index,
        request,
        telling: &[],
        chosen: Vec::new(),
        blocks: Vec::new(),
        count: 0,
        steps: 0,
        sizer: None,
        budget: &mut Budget::default(),
    };
    search.next_attribute(&Expr::TRUE).map_or(u128::MAX, |()| search.count)
}

fn covering<'a, 'e>(task: &'a Task, exprs: impl Iterator<Item = &'e Expr>) -> Result<Vec<(u16, &'a Index)>, Error> {
    let parts: Vec<&Expr> = exprs.flat_map(Expr::parts).collect();
    let used: Vec<usize> =
        (0..task.attributes().len()).filter(|&position| parts.contains(&&Expr::Attribute(position))).collect();
    let has_all = |(_, index): &(u16, &Index)| used.iter().all(|position| index.attributes().contains(position));
    let found: Vec<(u16, &Index)> = (0..).zip(task.indexes()).filter(has_all).collect();
    if found.is_empty() {
        let names =
            |positions: &[usize]| quote_list(positions.iter().map(|&position| &task.attributes()[position].name));
        let indexes: Vec<String> =
            task.indexes().iter().map(|index| format!("[{}]", names(index.attributes()))).collect();
        let fix = format!("declare an index with these, or keep to the attributes of one: {}", indexes.join(", "));
        return Err(Error::new(format!("no index has all of {}", names(&used)), fix));
    }
    Ok(found)
}

/// The block's laned ranges for these `codes` with their classes, and neighbours of one class joined.
fn classified(
    index: &Index,
    block: &Block,
    codes: &mut [Code],
    class_of: &mut impl FnMut(&[Code]) -> Result<u32, Error>,
) -> Result<Vec<(Range<Code>, u32)>, Error> {
    let mut joined: Vec<(Range<Code>, u32)> = Vec::new();
    for range in &block.laned {
        if let Some(&laned) = index.attributes().get(block.plain.len()) {
            codes[laned] = range.start;
        }
        let class = class_of(codes)?;
        match joined.last_mut() {
            Some((last, last_class)) if (last.end, *last_class) == (range.start, class) => last.end = range.end,
            _ => joined.push((range.clone(), class)),
        }
    }
    Ok(joined)
}

/// Counts up like an odometer. Returns false after the last combination.
fn advance(codes: &mut [Code], index: &Index, ranges: &[Range<Code>]) -> bool {
    for (&position, range) in index.attributes().iter().zip(ranges).rev() {
        codes[position] += 1;
        if codes[position] < range.end {
            return true;
        }
        codes[position] = range.start;
    }
    false
}

struct Search<'a> {
    task: &'a Task,
    index: &'a Index,
    request: Option<Request>,
    /// Whatever tells streams' groups and weights apart.
    telling: &'a [Expr],
    /// The codes of the attributes settled so far.
    chosen: Vec<Range<Code>>,
    blocks: Vec<Block>,
    /// At least as many nodes as the blocks take.
    count: u128,
    steps: usize,
    /// Set if the expressions have long text or long numbers.
    sizer: Option<&'a Sizer<'a>>,
    budget: &'a mut Budget,
}

impl Search<'_> {
    /// `filter` is what is left to decide for the codes chosen so far.
    fn next_attribute(&mut self, filter: &Expr) -> Result<(), Error> {
        if is_never(filter) {
            return Ok(());
        }
        let mut laned = Vec::new();
        match self.index.attributes()[self.chosen.len()..] {
            [] => laned.push(0..1),
            [last] if self.index.has_laned_attribute() => {
                let exprs: Vec<Expr> = [filter].into_iter().chain(self.telling).cloned().collect();
                self.split_laned(exprs, last, self.all_codes(last), &mut laned)?;
            }
            [next, ..] => return self.split(filter, next, self.all_codes(next)),
        }
        let codes = vec![0; self.task.attributes().len()];
        let nodes: usize = laned.iter().map(|range| self.index.nodes(self.request, &codes, range).count()).sum();
        let sizes = self.chosen.iter().map(|codes| u128::from(codes.end - codes.start));
        self.count = self.count.saturating_add(sizes.fold(nodes as u128, u128::saturating_mul));
        if self.count <= MAX_LEAVES && nodes > 0 {
            self.blocks.push(Block { plain: self.chosen.clone(), laned });
        }
        Ok(())
    }

    fn all_codes(&self, position: usize) -> Range<Code> {
        0..self.task.attributes()[position].null_code() + 1
    }

    fn split(&mut self, filter: &Expr, position: usize, codes: Range<Code>) -> Result<(), Error> {
        if !uses(filter, position) {
            self.chosen.push(codes);
            self.next_attribute(filter)?;
            self.chosen.pop();
            return Ok(());
        }
        for half in self.halves(position, &codes) {
            let rest = self.restrict(filter, position, &half)?;
            self.split(&rest, position, half)?;
        }
        Ok(())
    }

    /// `exprs` are the filter, and then the others.
    fn split_laned(
        &mut self,
        exprs: Vec<Expr>,
        position: usize,
        codes: Range<Code>,
        found: &mut Vec<Range<Code>>,
    ) -> Result<(), Error> {
        if is_never(&exprs[0]) {
            return Ok(());
        }
        if !exprs.iter().any(|expr| uses(expr, position)) {
            found.push(codes);
            return Ok(());
        }
        for half in self.halves(position, &codes) {
            let rest = exprs.iter().map(|expr| self.restrict(expr, position, &half)).collect::<Result<_, _>>()?;
            self.split_laned(rest, position, half, found)?;
        }
        Ok(())
    }

    /// Cuts where the tree does. NULL comes off first, as it does not sit in order with the other values.
    fn halves(&self, position: usize, codes: &Range<Code>) -> [Range<Code>; 2] {
        let (null, last) = (self.task.attributes()[position].null_code(), codes.end - 1);
        let middle = if last == null { null } else { last & Code::MAX << (codes.start ^ last).ilog2() };
        [codes.start..middle, middle..codes.end]
    }

    fn restrict(&mut self, expr: &Expr, position: usize, codes: &Range<Code>) -> Result<Expr, Error> {
        if let Some(sizer) = self.sizer {
            self.budget.evaluate(1, sizer.surcharge(expr))?;
        }
        let before = self.steps;
        let rest = Restriction { task: self.task, position, codes }.apply(expr, &mut self.steps);
        self.budget.spend(Resource::SearchSteps, (self.steps - before) as u64)?;
        if self.steps > MAX_SEARCH_STEPS {
            Err(Error::new(
                format!(
                    "the query tells too many values of {} apart: planning it passed the limit of {} steps",
                    quote(&self.task.attributes()[position].name),
                    thousands(MAX_SEARCH_STEPS as u64)
                ),
                FIX,
            ))
        } else {
            Ok(rest)
        }
    }
}

fn is_never(filter: &Expr) -> bool {
    matches!(filter, Expr::Const(value) if *value != Value::TRUE)
}

fn uses(expr: &Expr, position: usize) -> bool {
    expr.parts().any(|part| *part == Expr::Attribute(position))
}
