//! A formula over a catalog, rewritten as a disjunction of clauses. The client does this in the clear.

use super::Catalog;
use super::atoms::{compare, truthy};
use crate::error::invalid;
use crate::rms::Term;
use crate::{Error, Formula};

pub(super) const MAX_CLAUSES: usize = 64;

/// The clauses that may be made and compared on the way, which bounds the time.
const MAX_WORK: usize = 1 << 27;

/// For each column, whether it admits each value.
type Clause = Vec<Vec<bool>>;

pub(crate) struct Clauses {
    pub(super) clauses: Vec<Clause>,
    /// Whether a record matches when it satisfies none. `a | b | c` is one clause this way.
    pub(super) is_inverted: bool,
}

impl Clauses {
    pub(crate) fn new(formula: &Formula, catalog: &Catalog) -> Result<Clauses, Error> {
        let mut shortest: Option<Clauses> = None;
        for is_inverted in [false, true] {
            match (Rewriter { catalog, work: 0 }).rewrite(&formula.root, is_inverted) {
                Ok(clauses) if shortest.as_ref().is_none_or(|other| clauses.len() < other.clauses.len()) => {
                    shortest = Some(Clauses { clauses, is_inverted });
                }
                Err(Stop::Invalid(error)) => return Err(error),
                _ => {}
            }
        }
        let too_long =
            || invalid(format!("the query does not fit in {MAX_CLAUSES} clauses"), "split it into simpler ones");
        shortest.filter(|shortest| shortest.clauses.len() <= MAX_CLAUSES).ok_or_else(too_long)
    }

    /// The codes are in the catalog.
    pub(crate) fn admit(&self, codes: &[u32]) -> bool {
        let admits = |clause: &Clause| clause.iter().zip(codes).all(|(values, &code)| values[code as usize]);
        self.clauses.iter().any(admits) != self.is_inverted
    }
}

enum Stop {
    Invalid(Error),
    TooLong,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Invalid(error)
    }
}

struct Rewriter<'a> {
    catalog: &'a Catalog,
    work: usize,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, term: &Term, is_negated: bool) -> Result<Vec<Clause>, Stop> {
        let (column, admitted) = match term {
            &Term::Constant(value) => return Ok(Vec::from_iter((value != is_negated).then(|| self.everything()))),
            Term::Not(inner) => return self.rewrite(inner, !is_negated),
            Term::AtLeast(needed, terms) => {
                return self.at_least(if is_negated { terms.len() + 1 - needed } else { *needed }, terms, is_negated);
            }
            Term::Name(name) => truthy(self.catalog, name)?,
            Term::Compare(name, comparison, value) => compare(self.catalog, name, *comparison, value)?,
        };
        let mut clause = self.everything();
        clause[column] = admitted.into_iter().map(|is_admitted| is_admitted != is_negated).collect();
        Ok(Vec::from_iter(clause[column].contains(&true).then_some(clause)))
    }

    fn at_least(&mut self, needed: usize, terms: &[Term], is_negated: bool) -> Result<Vec<Clause>, Stop> {
        // For each count, the clauses under which at least so many of the terms so far hold.
        let mut reached = vec![vec![]; needed + 1];
        reached[0].push(self.everything());
        for (index, term) in terms.iter().enumerate() {
            let clauses = self.rewrite(term, is_negated)?;
            for count in ((needed + index + 1).saturating_sub(terms.len()).max(1)..=needed.min(index + 1)).rev() {
                let (fewer, enough) = reached.split_at_mut(count);
                for (left, right) in
                    fewer[count - 1].iter().flat_map(|left| clauses.iter().map(move |right| (left, right)))
                {
                    let both =
                        |(left, right): (&Vec<bool>, &Vec<bool>)| left.iter().zip(right).map(|(l, r)| l & r).collect();
                    self.include(&mut enough[0], left.iter().zip(right).map(both).collect())?;
                }
            }
        }
        Ok(reached.swap_remove(needed))
    }

    /// Adds a clause, unless others cover it. Two that differ in one column become one.
    fn include(&mut self, clauses: &mut Vec<Clause>, mut new: Clause) -> Result<(), Stop> {
        let covers =
            |wide: &Clause, narrow: &Clause| wide.iter().flatten().zip(narrow.iter().flatten()).all(|(w, n)| w >= n);
        loop {
            self.work += (clauses.len() + 1) * new.iter().map(Vec::len).sum::<usize>();
            if self.work > MAX_WORK {
                return Err(Stop::TooLong);
            }
            if new.iter().any(|values| !values.contains(&true)) || clauses.iter().any(|old| covers(old, &new)) {
                return Ok(());
            }
            clauses.retain(|old| !covers(&new, old));
            let is_neighbour = |old: &Clause| old.iter().zip(&new).filter(|(old, new)| old != new).count() == 1;
            let Some(neighbour) = clauses.iter().position(is_neighbour) else {
                clauses.push(new);
                return Ok(());
            };
            for (new, old) in new.iter_mut().flatten().zip(clauses.remove(neighbour).iter().flatten()) {
                *new |= old;
            }
        }
    }

    fn everything(&self) -> Clause {
        self.catalog.columns().iter().map(|(_, values)| vec![true; values.len()]).collect()
    }
}
