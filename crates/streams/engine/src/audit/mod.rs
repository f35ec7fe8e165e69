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

/// This many streams may fail in one query, even if they are most of those that it checks.
const FEW_FAILURES: usize = 3;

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
    /// Whose digests they are: each version of the task in turn, with its number of enrolments.
    pub(crate) stores: Vec<(Version, usize)>,
}

impl Findings {
    /// The enrolments of which the other server has found something else, each with its version.
    pub(crate) fn failures(&self, others: &AuditDigests) -> Result<Vec<(Version, usize)>, Error> {
        if (self.digests.witness, self.digests.digests.len()) != (others.witness, others.digests.len()) {
            let cause = "the servers have planned the query differently, or on different data";
            return Err(Error::refused(Reason::Internal, cause).with_fix("run the same version of veilsum on both"));
        }
        let slots =
            self.stores.iter().flat_map(|&(version, streams)| (0..streams).map(move |stream| (version, stream)));
        let pairs = self.digests.digests.iter().zip(&others.digests);
        Ok(slots.zip(pairs).filter_map(|(slot, (own, others))| (own != others).then_some(slot)).collect())
    }

    /// Refuses to blame most of the streams. A faulty server or executor looks just like that, and an expulsion is final.
    pub(crate) fn check_plausible(&self, failures: usize) -> Result<(), Error> {
        let checked = self.digests.digests.iter().filter(|&&digest| digest != 0).count();
        if failures <= FEW_FAILURES.max(checked / 2) {
            return Ok(());
        }
        let cause =
            "most streams fail the query's check of wide lanes, so a server may be faulty, and none is expelled";
        let fix = "have the operators look at their servers and executors; if those are sound, have them run \
                   `veilsum revoke --from` on the streams that the leader's status names";
        Err(Error::refused(Reason::Internal, cause).with_fix(fix))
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
