//! Sorting leaves, or rounds, into the classes that a query treats alike.

use std::collections::HashMap;
use std::hash::Hash;

use veilsum_common::Error;
use veilsum_protocol::Class;

use super::budget::{Budget, Resource};
use crate::eval::Scope;
use crate::expr::{Expr, Side};
use crate::select::Select;
use crate::value::Value;

/// The classes of one side, with an example of each group and each profile.
#[derive(Debug)]
pub(crate) struct Classes<Example> {
    pub(crate) classes: Vec<Class>,
    pub(crate) groups: Vec<Example>,
    pub(crate) profiles: Vec<Example>,
}

pub(super) struct Classifier<Example> {
    pub(super) keys: Vec<Expr>,
    pub(super) weight_parts: Vec<Expr>,
    groups: HashMap<Vec<Value>, u32>,
    profiles: HashMap<Vec<Value>, u32>,
    classes: HashMap<Class, u32>,
    found: Classes<Example>,
}

impl<Example> Classifier<Example> {
    pub(super) fn new(select: &Select, side: Side) -> Self {
        let keys = select.keys.iter().filter(|key| key.side() == side).cloned().collect();
        let mut weight_parts = Vec::new();
        for aggregate in &select.aggregates {
            aggregate.term.parts_on(side, &mut weight_parts);
        }
        Classifier::by(keys, weight_parts)
    }

    pub(super) fn by(keys: Vec<Expr>, weight_parts: Vec<Expr>) -> Self {
        let found = Classes { classes: Vec::new(), groups: Vec::new(), profiles: Vec::new() };
        Classifier {
            keys,
            weight_parts,
            groups: HashMap::new(),
            profiles: HashMap::new(),
            classes: HashMap::new(),
            found,
        }
    }

    /// The position of the class of what `scope` describes.
    pub(super) fn class_of(
        &mut self,
        scope: &Scope<'_>,
        example: impl Fn() -> Example,
        budget: &mut Budget,
    ) -> Result<u32, Error> {
        let mut number_of = |exprs: &[Expr], numbers: &mut HashMap<Vec<Value>, u32>, examples: &mut Vec<Example>| {
            let (values, known) = (scope.eval_all(exprs), examples.len());
            let bytes = values.iter().map(Value::bytes).sum();
            let number = number(numbers, values, examples, &example);
            budget.spend(Resource::KeptBytes, if examples.len() > known { bytes } else { 0 }).map(|()| number)
        };
        let group = number_of(&self.keys, &mut self.groups, &mut self.found.groups)?;
        let profile = number_of(&self.weight_parts, &mut self.profiles, &mut self.found.profiles)?;
        let class = Class { group, profile };
        Ok(number(&mut self.classes, class, &mut self.found.classes, || class))
    }

    /// What it evaluates to find a class.
    pub(super) fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.keys.iter().chain(&self.weight_parts)
    }

    pub(super) fn groups(&self) -> usize {
        self.groups.len()
    }

    pub(super) fn finish(self) -> Classes<Example> {
        self.found
    }
}

/// Numbers keys in the order of their first appearance, and keeps an item for each.
fn number<Key: Hash + Eq, Item>(
    numbers: &mut HashMap<Key, u32>,
    key: Key,
    items: &mut Vec<Item>,
    item: impl Fn() -> Item,
) -> u32 {
    *numbers.entry(key).or_insert_with(|| {
        items.push(item());
        items.len() as u32 - 1
    })
}
