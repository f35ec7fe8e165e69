//! A query as one server holds it, and the programs that it runs for records.

use std::collections::HashMap;

use rand_core::TryCryptoRng;
use rayon::prelude::*;
use veilsum_core::Secret;
use veilsum_core::codec::{Reader, Writer, require};

use super::catalog::MAX_VALUES;
use super::clauses::MAX_CLAUSES;
use super::{Catalog, Clauses, Codes};
use crate::error::invalid;
use crate::scheme::plan::Trouble;
use crate::scheme::share::Label;
use crate::scheme::shares::Wide;
use crate::wire::{self, Id};
use crate::{Accuracy, Branching, Error, Evaluator, Inputs, Node, Program, PublicKey, SecretKey, ServerKey};

const INVERTED: &str = "inverted";

fn bit_name(clause: usize, column: usize, code: usize) -> String {
    format!("{clause}.{column}.{code}")
}

pub(crate) struct Selector {
    pub(crate) catalog: Catalog,
    clauses: usize,
    pub(crate) inputs: Inputs,
}

/// Records, with those alike evaluated once.
#[derive(Default)]
pub(crate) struct Classes {
    pub(crate) codes: Vec<Codes>,
    /// The class of each record.
    pub(crate) of_record: Vec<usize>,
}

impl FromIterator<Codes> for Classes {
    fn from_iter<Records: IntoIterator<Item = Codes>>(records: Records) -> Classes {
        let (mut classes, mut known) = (Classes::default(), HashMap::new());
        for codes in records {
            classes.of_record.push(*known.entry(codes).or_insert_with_key(|codes| {
                classes.codes.push(codes.clone());
                classes.codes.len() - 1
            }));
        }
        classes
    }
}

/// One server's share over the integers of whether a class matches.
pub(crate) struct Verdict {
    pub(crate) share: Wide,
    pub(crate) is_flagged: bool,
}

impl Selector {
    /// The leader's and the helper's, padded to `room` clauses with ones that admit nothing.
    pub(crate) fn encrypt<R: TryCryptoRng + ?Sized>(
        key: &SecretKey,
        catalog: &Catalog,
        query: &Clauses,
        room: usize,
        rng: &mut R,
    ) -> Result<[Selector; 2], Error> {
        let (needed, values) = (query.clauses.len().max(1), value_count(catalog));
        if needed > room {
            return Err(Error::TooFewClauses(needed));
        }
        if room > MAX_CLAUSES || room * values > MAX_VALUES {
            let cause =
                format!("{room} clauses over {values} values are more than {MAX_CLAUSES} clauses or {MAX_VALUES} bits");
            return Err(invalid(cause, "use fewer clauses, or a smaller catalog"));
        }
        let (mut names, mut bits) = (vec![INVERTED.to_owned()], Secret::new(Vec::with_capacity(1 + room * values)));
        bits.expose_mut().push(query.is_inverted);
        for clause in 0..room {
            for (column, (_, values)) in catalog.columns().iter().enumerate() {
                for code in 0..values.len() {
                    names.push(bit_name(clause, column, code));
                    bits.expose_mut().push(query.clauses.get(clause).is_some_and(|clause| clause[column][code]));
                }
            }
        }
        let named: Vec<(&str, bool)> = names.iter().map(String::as_str).zip(bits.expose().iter().copied()).collect();
        Ok(key.encrypt(&named, rng)?.map(|inputs| Selector { catalog: catalog.clone(), clauses: room, inputs }))
    }

    /// Identifies the selector, and is the same at both servers.
    pub(crate) fn id(&self) -> Id {
        wire::id_of("selector", |writer| {
            self.catalog.write(writer);
            for input in self.inputs.named.values() {
                writer.array(&input.id);
            }
        })
    }

    /// It has a node for each clause and column, and two that invert.
    pub(crate) fn program(&self, codes: &[u32]) -> Result<Program, Error> {
        let mut branching = Branching::default();
        let satisfied = branching.test(INVERTED, Node::ACCEPT, Node::REJECT);
        let mut next_clause = branching.test(INVERTED, Node::REJECT, Node::ACCEPT);
        for clause in (0..self.clauses).rev() {
            let test = |next: Node, (column, &code): (usize, &u32)| {
                branching.test(&bit_name(clause, column, code as usize), next_clause, next)
            };
            next_clause = codes.iter().enumerate().rev().fold(satisfied, test);
        }
        branching.compile(next_clause)
    }

    /// Evaluates every class of the records that have the id `records`.
    pub(crate) fn decide(
        &self,
        key: &ServerKey,
        classes: &Classes,
        records: Id,
        accuracy: Accuracy,
        trouble: Trouble,
    ) -> Result<(Label, Vec<Verdict>), Error> {
        let mut uses = HashMap::from([(INVERTED.to_owned(), 2 * classes.codes.len())]);
        for (column, &code) in classes.codes.iter().flat_map(|codes| codes.iter().enumerate()) {
            for clause in 0..self.clauses {
                *uses.entry(bit_name(clause, column, code as usize)).or_default() += 1;
            }
        }
        let evaluator =
            Evaluator::for_uses(key, &self.inputs, classes.codes.len(), |name| uses.get(name).copied().unwrap_or(0))?;
        // Every class has a program of the same shape.
        let plan = evaluator.plan(&self.program(&vec![0; self.catalog.columns().len()])?, accuracy, trouble, false)?;
        plan.check_time(classes.codes.len())?;
        let decide = |codes: &Codes| {
            let (mut run, outputs) = evaluator.run_once(&self.program(codes)?, &records, plan)?;
            Ok(Verdict { share: run.integer_share(&outputs[0]), is_flagged: !run.flags.is_empty() })
        };
        let (role, zeros) = (key.role, plan.zeros as u8);
        let label =
            Label { role, key: key.public.id(), program: records, inputs: self.id(), nonce: [0; 32], zeros, pad: None };
        Ok((label, classes.codes.par_iter().map(decide).collect::<Result<_, Error>>()?))
    }

    pub(crate) fn write(&self, writer: &mut Writer) {
        self.inputs.write(writer);
        self.catalog.write(writer);
        writer.put(&self.clauses);
    }

    pub(crate) fn read(key: &PublicKey, reader: &mut Reader<'_>) -> Result<Selector, Error> {
        let (inputs, catalog, clauses) = (Inputs::read(key, reader)?, Catalog::read(reader)?, reader.get::<usize>()?);
        let is_whole =
            (1..=MAX_CLAUSES).contains(&clauses) && inputs.named.len() == 1 + clauses * value_count(&catalog);
        require(is_whole, "number of clauses")?;
        Ok(Selector { catalog, clauses, inputs })
    }
}

fn value_count(catalog: &Catalog) -> usize {
    catalog.columns().iter().map(|(_, values)| values.len()).sum()
}
