//! A group's terms, with the names of its parties and its values.

use std::collections::HashSet;

use veilsum_common::Error;
use veilsum_common::fixed_point::DecimalMark;
use veilsum_common::rounding::Rounding;
use veilsum_common::text::{counted, fold, is_unprintable, quote, quote_list};
use veilsum_common::time::{DAY, MINUTE};
use veilsum_core::tile::Backend;
use veilsum_psa::{Beacon, Group, Terms};

use crate::Budget;

const MAX_LABEL_BYTES: usize = 256;

/// All that a group's file says. Keys are bound to the group and the names; the rest may change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Charter {
    group: Group,
    name: String,
    parties: Vec<String>,
    values: Option<Vec<String>>,
    pub(crate) budget: Option<Budget>,
    /// Whether a party's files have values outside the range moved to its nearest end, and not refused.
    pub clamps: bool,
    /// Whether rounding that changes what a column says is refused.
    pub rounding: Rounding,
    /// That of a party's files, where they do not show it.
    pub decimal_mark: Option<DecimalMark>,
    /// How long the aggregator waits for the others at each step, in microseconds.
    pub wait: i64,
    /// How long keys serve, in microseconds.
    pub epoch: i64,
}

impl Charter {
    /// `terms` have as many parties as are named, and likewise any `values`.
    pub fn new(mut terms: Terms, parties: Vec<String>, values: Option<Vec<String>>) -> Result<Charter, Error> {
        let mut seen = HashSet::new();
        if let Some(name) = parties.iter().find(|name| name.trim().is_empty() || !seen.insert(*name)) {
            return Err(Error::new(
                format!("the party {} is empty or repeated", quote(name)),
                "give each a name of its own",
            ));
        }
        if parties.len() != terms.parties as usize || values.as_ref().is_some_and(|values| values.len() != terms.length)
        {
            return Err(Error::new("the names do not match the terms", "give one for each party, and for each value"));
        }
        let (name, folded) = (terms.name.clone(), values.iter().flatten().map(|value| fold(value)));
        // Each name follows its length, so no two lists give the same text.
        let names = [name.clone()].into_iter().chain(parties.iter().cloned()).chain(folded);
        terms.name = names.map(|name| format!("{}:{name}", name.len())).collect();
        let group = Group::new(terms, Backend::fastest())?;
        Ok(Charter {
            budget: Budget::new(group.terms().epsilon, None)?,
            group,
            name,
            parties,
            values,
            clamps: false,
            rounding: Rounding::Error,
            decimal_mark: None,
            wait: MINUTE,
            epoch: DAY,
        })
    }

    /// The same but for its beacon, which makes it another group.
    pub fn with_beacon(self, beacon: Beacon) -> Result<Charter, Error> {
        let mut terms = self.group.terms().clone();
        terms.beacon = beacon;
        Ok(Charter { group: Group::new(terms, Backend::fastest())?, ..self })
    }

    /// The group's checked terms.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// Each party's budget across labels, if the totals have noise.
    pub fn budget(&self) -> Option<Budget> {
        self.budget
    }

    /// Where its terms give less than their reader may expect.
    pub fn warnings(&self) -> Vec<Error> {
        let (group, mut warnings) = (&self.group, Vec::new());
        if let Ok(design) = group.design(group.terms().parties)
            && design.max_absent < design.dropouts
        {
            let cause = format!(
                "a round can have {}, and not {}, as a total needs two honest parties",
                counted(design.max_absent.into(), "drop-out"),
                design.dropouts
            );
            warnings.push(Error::new(cause, "add parties, or lower `corrupt` if fewer can be"));
        }
        if group.min_honest() < 2 {
            warnings.push(Error::new(
                "a total may have just one honest party, whose vector the others and the aggregator can then work out",
                "have at least three parties, and a `min_group` of two more than may be corrupt",
            ));
        }
        warnings
    }

    /// The group's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The members' names, in the order of their numbers.
    pub fn parties(&self) -> &[String] {
        &self.parties
    }

    /// The names of a vector's values, if they have any.
    pub fn values(&self) -> Option<&[String]> {
        self.values.as_deref()
    }

    /// The number of the member with this name.
    pub fn number(&self, name: &str) -> Result<u32, Error> {
        self.parties.iter().position(|party| party == name).map(|number| number as u32).ok_or_else(|| {
            Error::new(
                format!("{} is not one of the parties", quote(name)),
                format!("name one of {}; case matters", quote_list(&self.parties)),
            )
        })
    }

    /// The names of the members with these numbers.
    pub fn names<'a>(&'a self, numbers: &'a [u32]) -> impl Iterator<Item = &'a String> {
        numbers.iter().filter_map(|&number| self.parties.get(number as usize))
    }
}

/// Checks the name of a round.
pub fn check_label(label: &str) -> Result<(), Error> {
    if (1..=MAX_LABEL_BYTES).contains(&label.len()) && !label.contains(is_unprintable) {
        return Ok(());
    }
    Err(Error::new(
        format!("{} is not a label", quote(label)),
        format!("use 1 to {MAX_LABEL_BYTES} bytes of text on one line, such as a date"),
    ))
}
