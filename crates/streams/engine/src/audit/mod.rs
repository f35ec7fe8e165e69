//! A query's check of the wide lanes that it visits, which no upload has been checked in.
//!
//! Each server boils what it has of one stream down to a digest, from the stream's [keys](key_digests) and from its
//! [residues] in each cell of the query's table. The digests of a valid stream are equal, and so tell neither server anything.

mod key_digests;
mod residues;

use rayon::prelude::*;
use veilsum_common::{Cancellation, Error, Reason};
use veilsum_core::prf::SymmetricKey;
use veilsum_protocol::AuditDigests;
use veilsum_sfss::RoundSet;
use veilsum_task::Version;
use veilsum_validity::wide::{Descent, Paths};

use crate::Engine;
use crate::evaluate::Scan;
pub(crate) use key_digests::KeyDigests;
pub(crate) use residues::{Residues, cells_where};

/// What is the same for all streams of one job.
pub(crate) struct Audit<'a> {
    pub(crate) key: &'a SymmetricKey,
    descent: Descent,
    /// The wide lanes that are checked.
    lanes: usize,
}

/// What one server has found in all the jobs of a query.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) digests: AuditDigests,
    /// Whose digests they are: each version of the task once, with its number of enrolments.
    pub(crate) stores: Vec<(Version, usize)>,
}

impl Findings {
    /// Adds one job's digests, one for each enrolment of that `version`. An enrolment's digests from several jobs are hashed
    /// into one, so that the servers' message does not grow with the parts of a request. It stays zero if all of them are.
    pub(crate) fn add(&mut self, version: Version, digests: Vec<u128>) {
        let Some(store) = self.stores.iter().position(|&(own, _)| own == version) else {
            self.stores.push((version, digests.len()));
            return self.digests.digests.extend(digests);
        };
        let first: usize = self.stores[..store].iter().map(|&(_, streams)| streams).sum();
        self.digests.digests[first..].par_iter_mut().zip(digests).filter(|(_, new)| *new != 0).for_each(
            |(all, new)| {
                let hash = blake3::hash([*all, new].map(u128::to_le_bytes).as_flattened());
                *all = u128::from_le_bytes(hash.as_bytes().as_chunks().0[0]);
            },
        );
    }

    /// The enrolments of which the other server has found something else, each with its version.
    pub(crate) fn failures(&self, others: &AuditDigests) -> Result<Vec<(Version, usize)>, Error> {
        if (self.digests.witness, self.digests.digests.len()) != (others.witness, others.digests.len()) {
            let cause = "the servers have planned the query differently, or on different data";
            return Err(Error::refused(Reason::Internal, cause).with_fix("run the same version of veilsum on both"));
        }
        let pairs = self.digests.digests.iter().zip(&others.digests);
        Ok(self.slots().zip(pairs).filter_map(|(slot, (own, others))| (own != others).then_some(slot)).collect())
    }

    /// The enrolments that have any reading which the query selects.
    pub(crate) fn checked(&self) -> impl Iterator<Item = (Version, usize)> {
        self.slots().zip(&self.digests.digests).filter_map(|(slot, &digest)| (digest != 0).then_some(slot))
    }

    fn slots(&self) -> impl Iterator<Item = (Version, usize)> {
        self.stores.iter().flat_map(|&(version, streams)| (0..streams).map(move |stream| (version, stream)))
    }
}

impl<'a> Audit<'a> {
    pub(crate) fn new(paths: &Paths, key: &'a SymmetricKey) -> Audit<'a> {
        Audit { key, descent: paths.descent(), lanes: paths.lanes() }
    }

    /// The digest of each of a store's enrolments, given what the `archived` rounds have come to. It is zero for one without
    /// a reading that the query selects, which adds nothing whatever its keys.
    pub(crate) fn digests(
        &self,
        engine: &Engine,
        scan: Scan<'_>,
        archived: Residues,
        cancellation: &Cancellation,
    ) -> Result<Vec<u128>, Error> {
        let Scan { store, job, .. } = scan;
        let scheme = store.task.checks()?.ok_or(Reason::Internal)?;
        let residues = self.absorb(scan, archived, Vec::new(), cancellation)?;
        let selected: RoundSet = job.plan.segments.iter().map(|segment| segment.rounds.clone()).collect();
        let first_tree = scan.tree_layouts()[0].number;
        let trees = first_tree..first_tree + scan.tree_layouts().len();

        let mut known = engine.key_digests().take(job, store.streams());
        let digest = |(stream, (known, residues)): (usize, (&mut Option<[u8; 32]>, &u128))| {
            let Some(verifier) = store.verifier(stream).filter(|_| store.rows()[stream].meets(&selected)) else {
                return Ok(0);
            };
            cancellation.check()?;
            let of_keys = known.get_or_insert_with(|| self.descent.key_digest(scheme, verifier, trees.clone()));
            let hash =
                blake3::Hasher::new_keyed(self.key.expose()).update(of_keys).update(&residues.to_le_bytes()).finalize();
            Ok(u128::from_le_bytes(hash.as_bytes().as_chunks().0[0]))
        };
        let digests = known.par_iter_mut().zip(&residues.digests).enumerate().map(digest).collect();
        engine.key_digests().put(job, known);
        digests
    }
}

#[cfg(test)]
mod tests {
    use super::Findings;

    #[test]
    fn an_enrolment_has_one_digest_which_differs_if_that_of_any_job_does() {
        let found = |first: u128, last: u128| {
            let mut findings = Findings::default();
            for (version, digests) in [(1, vec![7]), (0, vec![first, 0, 0, 5]), (1, vec![8]), (0, vec![2, 0, last, 0])]
            {
                findings.add(version, digests);
            }
            findings
        };
        let own = found(1, 3);
        assert_eq!(own.digests.digests.len(), 5);
        assert_eq!(Vec::from_iter(own.checked()), [(1, 0), (0, 0), (0, 2), (0, 3)]);
        assert_eq!(own.failures(&found(1, 3).digests).unwrap(), []);
        assert_eq!(own.failures(&found(9, 9).digests).unwrap(), [(0, 0), (0, 2)]);
    }
}
