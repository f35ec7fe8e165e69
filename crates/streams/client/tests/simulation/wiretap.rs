//! Reading what the gateway sends, with both servers' keys.

use std::collections::HashMap;

use veilsum_core::Role;
use veilsum_core::codec::{Decode, DecodeWith, Encode};
use veilsum_core::tile::Backend;
use veilsum_protocol::{Batch, DeviceKeys, EncryptedRun, Enrolment, EnrolmentId, Purpose, Statement, Terms};
use veilsum_sfss::{Evaluator, Key, KeyStore, Node, NodeSet};
use veilsum_task::Task;

use crate::common::opener;
use crate::simulation::tasks::{Attributes, measures};

/// An enrolment, one of the measures, a round and a generation.
pub(crate) type Mask = (EnrolmentId, usize, i64, u32);

pub(crate) struct Opened {
    pub(crate) attributes: Attributes,
    /// The position of each of its version's measures.
    pub(crate) measures: Vec<usize>,
    keys: [KeyStore; 2],
    leaf: NodeSet,
}

#[derive(Default)]
pub(crate) struct Wiretap {
    pub(crate) enrolments: HashMap<EnrolmentId, Opened>,
    pub(crate) values: HashMap<Mask, i64>,
}

impl Wiretap {
    /// Sees a batch leave the gateway. `task` is the latest version.
    pub(crate) fn see(&mut self, batch: &Batch, task: &Task) {
        for entry in &batch.entries {
            match Statement::decode(&entry.statement).unwrap() {
                Statement::Admission { terms, envelopes, version } => {
                    self.enrolments.entry(terms.id).or_insert_with(|| open(task.as_of(version), &terms, &envelopes));
                }
                Statement::Upload(upload) => {
                    let opened = &self.enrolments[&upload.enrolment];
                    for run in &upload.runs {
                        for (round, value) in run.rounds().zip(opened.decrypt(run)) {
                            let mask = (upload.enrolment, opened.measures[run.measure as usize], round, run.generation);
                            assert_eq!(*self.values.entry(mask).or_insert(value), value, "a mask served two values");
                        }
                    }
                }
                _ => {}
            }
        }
    }
}

fn open(task: &Task, terms: &Terms, envelopes: &[(u32, Vec<u8>); 2]) -> Opened {
    let tree = &task.tree_layouts().next().unwrap().tree;
    let keys = Role::BOTH.map(|role| {
        let (generation, envelope) = &envelopes[role.index()];
        let contents =
            opener(role, *generation).open(&task.digest(), Purpose::Enrolment(role), &terms.encode(), envelope);
        let keys = DeviceKeys::decode(contents.unwrap().expose()).unwrap();
        Key::decode_with(tree, Enrolment::decode(keys.enrolment.expose()).unwrap().key.expose()).unwrap()
    });
    let point = |attributes: &Attributes| task.points(&attributes.codes(task)).unwrap()[0].0;
    let is_there = |attributes: &Attributes| {
        let share = |key| Node::reach(tree, key, tree.depth(), point(attributes)).unwrap().count_share(1);
        share(&keys[0]).wrapping_add(share(&keys[1])) == 1
    };
    let attributes = Attributes::all(task).into_iter().find(is_there).unwrap();
    let store = |key: &Key| {
        let mut store = KeyStore::new(tree.clone(), key.role());
        store.insert(key).unwrap();
        store
    };
    let leaf = NodeSet::new(tree, tree.depth(), [(point(&attributes), 0)]).unwrap();
    Opened { attributes, measures: measures(task).collect(), keys: keys.each_ref().map(store), leaf }
}

impl Opened {
    fn decrypt(&self, run: &EncryptedRun) -> Vec<i64> {
        let [leaders, helpers] = self.keys.each_ref().map(|keys| {
            let mut evaluator = Evaluator::new(Backend::fastest(), keys, &self.leaf, run.rounds().count());
            for (cell, (round, words)) in run.rounds().zip(run.ciphertexts.chunks(run.width.into())).enumerate() {
                let value = (run.measure.into(), run.generation);
                evaluator.add_run_in_lanes(0, value, round..round + 1, |lane| words[lane], cell);
            }
            evaluator.finish()
        });
        leaders.iter().zip(helpers).map(|(one, other)| one.sum.wrapping_add(other.sum) as i64).collect()
    }
}
