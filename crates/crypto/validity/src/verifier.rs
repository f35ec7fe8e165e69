//! One server's side, for enrolments and uploads.

use alloc::boxed::Box;
use alloc::vec::Vec;

use subtle::ConstantTimeEq;
use veilsum_core::taint::public;
use veilsum_core::{Role, Secret, fields, tweak};
use veilsum_sfss::{Key, PackedKey, Round};

use crate::digest::{Digest, Fingerprint, Hasher, halves};
use crate::field::Element;
use crate::frontier::Opened;
use crate::range::{self, Layout, Opening, Seed};
use crate::{Error, Run, Scheme, Wiped, binding, zeroed};

/// What one server keeps of one enrolment in order to check it and its uploads.
///
/// Each of its methods takes the scheme that it was made with.
#[derive(Debug)]
pub struct Verifier {
    pub(crate) role: Role,
    pub(crate) seed: Seed,
    pub(crate) enrolment: Digest,
    pub(crate) keys: Box<[PackedKey]>,
    pub(crate) fixes: Box<[Fingerprint]>,
    /// For the constraints.
    pub(crate) evidence: Box<[u8]>,
}

/// One server's half of a verdict.
#[derive(Debug)]
#[must_use]
pub struct Check {
    pub(crate) role: Role,
    pub(crate) digest: Secret<Digest>,
    pub(crate) factor: Secret<Element>,
    pub(crate) term: Secret<Element>,
}

/// The leader's half, on its way to the helper: its digest, its factor and its term.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share(pub [u8; 64]);

fields!(Share { 0 });

impl Verifier {
    /// Takes a server's key for each tree, and its supplement. Nothing is known of them until [`Verifier::check_enrolment`]
    /// has passed, for a verifier with the same [digest](Verifier::enrolment_digest).
    pub fn new(scheme: &Scheme, role: Role, keys: &[Key], supplement: &[u8]) -> Result<Verifier, Error> {
        let is_one_role = keys.iter().all(|key| key.role() == role);
        let keys: Box<[PackedKey]> = keys.iter().map(Key::pack).collect();
        let fit = keys.iter().zip(&scheme.shapes).all(|(key, shape)| key.fits(&shape.lanes));
        if !(is_one_role && fit && keys.len() == scheme.shapes.len()) {
            return Err(Error::Unfitting);
        }
        if supplement.len() != scheme.supplement_len() {
            return Err(Error::Malformed);
        }
        let (halves, (fixes, evidence)) = (supplement.as_chunks().0, supplement[64..].split_at(64 * scheme.lanes()));
        let (seed, mut commitments, fixes) = (Secret::new(halves[0]), [halves[1]; 2], fixes.as_chunks().0);
        commitments[role.index()] = public(binding::commitment(role, &seed, keys.iter()));
        let enrolment = binding::enrolment(&scheme.relation, keys.iter(), fixes, &commitments);
        Ok(Verifier { role, seed, enrolment, keys, fixes: fixes.into(), evidence: evidence.into() })
    }

    /// Identifies the enrolment's keys, both this server's and the other's.
    pub fn enrolment_digest(&self) -> &[u8; 32] {
        &self.enrolment
    }

    /// Checks that each full lane is live at one declared node, where it counts once, and that the constraints hold.
    pub fn check_enrolment(&self, scheme: &Scheme) -> Result<Check, Error> {
        let statement = binding::constraints(&self.enrolment);
        let (mut links, opening) =
            self.open(scheme, &statement, &scheme.relation.constraints_layout(), &self.evidence)?;
        let mut last_lanes: Vec<Wiped<u64>> = Vec::new();
        for (tree, (key, shape)) in self.keys.iter().zip(&scheme.shapes).enumerate() {
            let (reached, fixes) = (shape.full.walk(scheme.relation.backend, key), &self.fixes[scheme.lanes_of(tree)]);
            for (lane, fix) in fixes[..shape.full_lanes()].iter().enumerate() {
                reached.hash_fingerprints(lane, fix, &mut links);
                let indicators = reached.indicators(lane);
                let sum = indicators.expose().iter().fold(0u64, |sum, share| sum.wrapping_add(*share));
                links.words(&[sum.wrapping_sub((self.role == Role::Leader).into())]);
                last_lanes.extend((lane + 1 == shape.full_lanes()).then_some(indicators));
            }
        }
        for (constraint, copy) in scheme.relation.constraints.iter().zip(opening.copies.expose()) {
            let mut link = copy.wrapping_neg();
            for term in &constraint.terms {
                let shape = &scheme.shapes[term.tree];
                let positions = &shape.full.groups()[shape.full_lanes() - 1].positions;
                for (&position, share) in positions.iter().zip(last_lanes[term.tree].expose()) {
                    link = link.wrapping_add(term.worth(position).wrapping_mul(*share));
                }
            }
            links.words(&[link]);
        }
        Ok(self.check(links, opening))
    }

    /// Checks that, in each full lane, `runs` add values within their ranges.
    ///
    /// The caller must know that the device sent exactly these runs and this evidence. A server that could have the other
    /// check altered ones would test guesses at a reading.
    pub fn check_upload(&self, scheme: &Scheme, runs: &[Run<'_>], evidence: &[u8]) -> Result<Check, Error> {
        let layout = scheme.relation.upload_layout(runs)?;
        let (mut links, opening) =
            self.open(scheme, &binding::upload(&scheme.relation, &self.enrolment, runs), &layout, evidence)?;
        let trees = self.keys.iter().zip(&scheme.shapes);
        let opened: Vec<Opened> =
            trees.map(|(key, shape)| shape.full.walk(scheme.relation.backend, key).open()).collect();

        let longest = runs.iter().map(|run| scheme.relation.rounds_in(run)).max().unwrap_or(0);
        let (mut tweaks, mut words) = (Vec::with_capacity(longest + 1), zeroed::<u64>(longest + 1));
        let mut copies = &opening.copies.expose()[..];
        for run in runs {
            let (measure, rounds) = scheme.relation.fit(run)?;
            for copy in &measure.copies {
                let (own, words) = (copies.split_off(..rounds).unwrap_or_default(), &mut words.expose_mut()[..=rounds]);
                tweaks.clear();
                tweaks.extend(
                    (0..=rounds).map(|round| tweak::mask(copy.value, run.generation, run.first + round as Round)),
                );
                for &(tree, first_word) in &copy.trees {
                    for lane in 0..scheme.shapes[tree].full_lanes() {
                        opened[tree].masks(lane, &tweaks, words);
                        let ciphertexts = run.ciphertexts.chunks(measure.width).map(|round| round[first_word + lane]);
                        for (round, (ciphertext, copy)) in ciphertexts.zip(own).enumerate() {
                            let unmasking = words[round].wrapping_sub(words[round + 1]);
                            let share = opened[tree].indicator(lane).wrapping_mul(ciphertext).wrapping_add(unmasking);
                            words[round] = share.wrapping_sub(*copy);
                        }
                        // Each word by itself. A random sum of them would miss an error of 2^63 half the time.
                        links.words(&words[..rounds]);
                    }
                }
            }
        }
        Ok(self.check(links, opening))
    }

    /// Opens the range proof, and starts the digest of the links.
    fn open(
        &self,
        scheme: &Scheme,
        statement: &Digest,
        layout: &Layout,
        evidence: &[u8],
    ) -> Result<(Hasher, Opening), Error> {
        let opening = range::verify(scheme.relation.backend, (self.role, &self.seed), statement, layout, evidence)?;
        let mut links = Hasher::new("check");
        links.bytes(&opening.transcript);
        Ok((links, opening))
    }

    fn check(&self, links: Hasher, Opening { factor, term, .. }: Opening) -> Check {
        Check { role: self.role, digest: Secret::new(links.finish()), factor, term }
    }
}

impl Check {
    /// What the leader sends. The helper's half never leaves it, as the two together are not blinded.
    pub fn share(self) -> Result<Share, Error> {
        if self.role != Role::Leader {
            return Err(Error::OtherRole);
        }
        let mut share = [0; 64];
        share[..32].copy_from_slice(self.digest.expose());
        share[32..48].copy_from_slice(&self.factor.expose().to_bytes());
        share[48..].copy_from_slice(&self.term.expose().to_bytes());
        Ok(Share(public(share)))
    }

    /// The helper's verdict. Neither the error nor the time says which part has failed.
    pub fn judge(self, Share(leaders): &Share) -> Result<(), Error> {
        if self.role != Role::Helper {
            return Err(Error::OtherRole);
        }
        let [factor, term] = [2, 3].map(|part| Element::from_bytes(leaders.as_chunks().0[part]));
        let (factor, term) = factor.zip(term).ok_or(Error::Invalid)?;
        let (product, sum) = (factor * *self.factor.expose(), term + *self.term.expose());
        let [low, high] = halves(self.digest.expose());
        let own = [low, high, u128::from_le_bytes(product.to_bytes())];
        let leaders = [leaders.as_chunks().0[0], leaders.as_chunks().0[1], sum.to_bytes()].map(u128::from_le_bytes);
        if bool::from(public(own.ct_eq(&leaders))) { Ok(()) } else { Err(Error::Invalid) }
    }
}
