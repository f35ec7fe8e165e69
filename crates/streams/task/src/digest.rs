//! The digest that binds keys and messages to one task.

use sha2::{Digest, Sha256};
use veilsum_core::codec::{Encode, Writer};
use veilsum_core::formatted;
use veilsum_sfss::lattice::Parameters;

use crate::{Budget, Consent, Devices, Domain, Privacy, Task};

const TAG: &[u8] = b"veilsum/task";

/// Hashes what gives keys and ciphertexts their meaning and what devices were promised, and nothing
/// of how the file spells it.
///
/// `devices` counts only if an amendment says "verified", which is how it turns that on. A first version has one digest
/// in every deployment, and the servers' cards say which kind that is.
pub(crate) fn digest(task: &Task, lattice: Option<Parameters>, devices: Option<Devices>) -> [u8; 32] {
    let meaning = Meaning { task, lattice, says_verified: devices == Some(Devices::Verified) };
    Sha256::new().chain_update(TAG).chain_update(meaning.encode()).finalize().into()
}

struct Meaning<'a> {
    task: &'a Task,
    lattice: Option<Parameters>,
    says_verified: bool,
}

formatted!(Meaning<'a> = Task);

impl Encode for Meaning<'_> {
    fn write_fields(&self, writer: &mut Writer) {
        let Task { name, calendar, attributes, dimensions, .. } = self.task;
        writer.put_all(&[name, &calendar.to_string(), calendar.zone().name()]);
        writer.list(attributes, |writer, attribute| {
            writer.put(&attribute.name);
            match &attribute.domain {
                _ if attribute.is_boolean() => writer.put(&2u8),
                Domain::Categories(values) => writer.put(&(0u8, values.to_vec())),
                Domain::Integers(range) => writer.put(&(1u8, (*range.start(), *range.end()))),
            }
        });
        writer.list(Vec::from_iter(self.task.declared_measures()), |writer, (_, measure)| {
            writer.put(&(measure.name.as_str(), measure.decimals));
            writer.put(&(*measure.range.start(), *measure.range.end()));
            writer.put(&measure.has_squares);
            writer.put(&measure.edges);
        });
        writer.option(self.task.privacy(), |writer, privacy| match privacy {
            Privacy::MinStreams(least) => writer.put(&(0u8, *least)),
            Privacy::Differential(budget) => {
                writer.put(&(1u8, budget.epsilon()));
                writer.put(&(budget.periods.to_string(), budget.accounting().delta));
            }
        });
        writer.option(self.task.consent(), Consent::write);
        writer.list(self.task.indexes(), |writer, index| {
            writer.put(&index.attributes);
            writer.put(&index.laned_null.is_some());
        });
        writer.option(self.lattice, |writer, parameters| {
            writer.put(&(parameters.dimension(), (parameters.modulus_bits(), parameters.scale_bits())));
        });
        let labels = self.task.consent().map_or(&[][..], |consent| &consent.labels);
        let lifetime = self.task.budget().and_then(Budget::lifetime);
        if self.says_verified || !labels.is_empty() || !dimensions.is_empty() || lifetime.is_some() {
            writer.put(&self.says_verified);
            writer.list(labels, Writer::put);
        }
        if !dimensions.is_empty() || lifetime.is_some() {
            writer.list(dimensions, |writer, dimension| {
                writer.put(&dimension.name);
                writer.put(&dimension.values);
            });
        }
        writer.put_all(lifetime.as_slice());
    }
}
