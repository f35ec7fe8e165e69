//! Uploads that must be refused.

use veilsum_common::Reason;
use veilsum_core::Role;
use veilsum_core::codec::Encode;
use veilsum_protocol::{Entry, Outcome};
use veilsum_validity::reference::{Element, Halving};

use super::cheater::{Cheater, Claim, post};
use super::{INVALID_UPLOAD, assert_only_the_honest_count, site, status, totals};
use crate::common::holds;
use crate::rules::site::Site;

/// A round of `v` has two words for `age`, four for `income` and one for `kind`.
const ALL_WORDS: std::ops::Range<usize> = 0..7;

fn setting() -> (Site, Cheater) {
    let site = site();
    let cheater = Cheater::enrolled(&site, "cheat", &[41, 20_008, 0]);
    (site, cheater)
}

/// Each entry is refused, and an honest upload after it in the same batch is not.
#[track_caller]
fn assert_refused(site: &Site, entries: Vec<Entry>) {
    let (mut bystander, count) = (Cheater::enrolled(site, "bystander", &[0, 0, 2]), entries.len());
    let mut valid = |round: usize| {
        let claim = bystander.encrypt((0, 0), 50 + round as i64, &[&[1]]);
        bystander.entry(&claim)
    };
    let outcomes = post(site, entries.into_iter().enumerate().flat_map(|(round, entry)| [entry, valid(round)]));
    assert_eq!(outcomes, [INVALID_UPLOAD, Outcome::Accepted].repeat(count));
    assert_eq!((status(site).invalid_uploads, status(site).last_invalid), (count as u64, vec!["cheat".to_owned()]));
    assert_only_the_honest_count(site);
}

#[test]
fn a_value_just_outside_its_range() {
    let (site, mut cheater) = setting();
    let claims = [(0, 1001), (2, -6)].map(|(first, value)| cheater.encrypt((0, 0), first, &[&[3], &[value]]));
    assert_refused(&site, claims.iter().map(|claim| cheater.entry(claim)).collect());
}

#[test]
fn a_square_or_a_bucket_outside_its_range() {
    let (site, mut cheater) = setting();
    let rounds = [[10, 81, 0], [9, 82, 0], [0, -1, 1], [3, 9, 2], [3, 9, -1]];
    let claims = Vec::from_iter((0..).zip(rounds).map(|(round, parts)| cheater.encrypt((1, 0), round, &[&parts])));
    assert_refused(&site, claims.iter().map(|claim| cheater.entry(claim)).collect());
}

#[test]
fn an_error_of_two_to_the_63() {
    let (site, mut cheater) = setting();
    let claim = cheater.encrypt((0, 0), 0, &[&[1], &[2], &[3]]);
    let one = claim.clone().shifted(2, ALL_WORDS, i64::MIN);
    let two = one.clone().shifted(1, ALL_WORDS, i64::MIN);
    // Its plain copy is true to the ciphertexts, so only the range proof can object.
    let copied = Claim { values: vec![1, 2, 3 + i64::MIN], ..one.clone() };
    assert_refused(&site, [one, two, copied].iter().map(|claim| cheater.entry(claim)).collect());
}

#[test]
fn errors_that_cancel_over_a_window() {
    let (site, mut cheater) = setting();
    let hidden =
        cheater.encrypt((0, 0), 0, &[&[1], &[2]]).shifted(0, ALL_WORDS, 1 << 40).shifted(1, ALL_WORDS, -1 << 40);
    let copied = cheater.encrypt((0, 0), 2, &[&[1000 + 7], &[-5 - 7]]);
    // Its bits are those of 1000 and −5, so the two equations' errors would cancel if their coefficients were equal.
    let evidence =
        Halving::start(&cheater.prover, cheater.scheme(), &copied.upload.runs_to_check(), &copied.values).finish();
    assert_refused(&site, vec![cheater.entry(&hidden), cheater.entry_with(&copied, Some(evidence))]);
}

#[test]
fn lanes_or_trees_that_disagree() {
    let (site, mut cheater) = setting();
    let claim = cheater.encrypt((0, 0), 0, &[&[1], &[2]]);
    // Each full lane alone, and then all of `age`'s tree. Every value is still in range.
    let claims = [0..1, 1..2, 2..3, 3..4, 6..7, 0..2].map(|words| claim.clone().shifted(1, words, 1));
    let opposed = claim.shifted(0, 0..1, 1).shifted(0, 1..2, -1);
    assert_refused(&site, claims.iter().chain([&opposed]).map(|claim| cheater.entry(claim)).collect());
}

#[test]
fn another_uploads_proof_or_none() {
    let (site, mut cheater) = setting();
    let [valid, same, invalid] =
        [(0, 7), (1, 7), (2, 1001)].map(|(round, value)| cheater.encrypt((0, 0), round, &[&[value]]));
    let (others, own) = (cheater.evidence(&valid), cheater.evidence(&invalid));
    let entries = vec![
        cheater.entry_with(&same, Some(others.clone())),
        cheater.entry_with(&invalid, Some(others.clone())),
        // Its own plain copy and bits.
        cheater.entry_with(&invalid, Some([&own[..10], &others[10..]].concat())),
        cheater.entry_with(&valid, Some(others[1..].to_vec())),
        cheater.entry_with(&valid, None),
    ];
    assert_refused(&site, entries);
}

fn inverse(element: Element) -> Element {
    // The exponent p − 2 has every bit set but the second lowest.
    (0..127).rev().fold(Element::ONE, |power, bit| if bit == 1 { power * power } else { power * power * element })
}

#[test]
fn a_proof_steered_to_carry_its_error_along() {
    let (site, mut cheater) = setting();
    let claim = cheater.encrypt((0, 0), 0, &[&[1 << 40], &[2]]);
    let start = Halving::start(&cheater.prover, cheater.scheme(), &claim.upload.runs_to_check(), &claim.values);
    let (mut proofs, honest) = (Vec::new(), [Element::ZERO; 2]);
    for last in 0..start.steps() {
        // The error rides in h(1) until the `last` step. There the device picks h(2) so as to cancel it, for the challenge
        // that it would have got otherwise.
        let mut halving = start.clone();
        (0..last).for_each(|_| halving.step([halving.error(), Element::ZERO]));
        let z = halving.challenge(honest);
        let offsets = [Element::ZERO, -halving.error() * (z - Element::from(2)) * inverse(z)];
        halving.step(offsets);
        proofs.push(halving.finish());
    }
    let mut halving = start;
    (0..halving.steps()).for_each(|_| halving.step([halving.error(), Element::ZERO]));
    proofs.push(halving.finish());
    assert_refused(&site, proofs.into_iter().map(|evidence| cheater.entry_with(&claim, Some(evidence))).collect());
}

#[test]
fn a_refusal_blocks_no_valid_retry_and_an_invalid_revision_replaces_nothing() {
    let (mut site, mut cheater) = setting();
    let valid = cheater.encrypt((0, 0), 0, &[&[1000], &[-5]]);
    let invalid = valid.clone().shifted(0, ALL_WORDS, 1);
    assert_eq!(post(&site, [cheater.entry(&invalid), cheater.entry(&valid)]), [INVALID_UPLOAD, Outcome::Accepted]);
    let revisions =
        [(1, 1001), (2, 500), (3, -6)].map(|(generation, value)| cheater.encrypt((0, generation), 0, &[&[value]]));
    assert_eq!(
        post(&site, revisions.map(|claim| cheater.entry(&claim))),
        [INVALID_UPLOAD, Outcome::Accepted, INVALID_UPLOAD]
    );
    site.restart();
    assert_eq!(site.ask(totals(&site, "income = 20008")), Ok("495,1".into()));
    assert_eq!((status(&site).invalid_uploads, status(&site).expelled), (3, 0));
}

#[test]
fn an_upload_that_waited_for_the_helper_is_checked_and_then_no_disk_has_its_evidence() {
    let (mut site, mut cheater) = setting();
    let claims = [(0, 7), (1, 1001)].map(|(round, value)| cheater.encrypt((0, 0), round, &[&[value]]));
    let entries = claims.each_ref().map(|claim| cheater.entry(claim));
    let has_evidence = |site: &Site, role: Role| {
        entries.iter().any(|entry| holds(&site.servers.disks[role.index()], &entry.evidence.as_ref().unwrap()[..8]))
    };
    site.set_helper_down(true);
    assert_eq!(post(&site, entries.clone()), [Outcome::Received; 2]);
    site.restart();
    assert!(has_evidence(&site, Role::Leader));
    site.set_helper_down(false);
    site.servers.level().unwrap();
    assert_eq!(post(&site, [entries[0].clone()]), [Outcome::Refused(Reason::Replay)]);
    assert_eq!(status(&site).invalid_uploads, 1);
    assert!(Role::BOTH.iter().all(|&role| !has_evidence(&site, role)));
    assert!(holds(&site.servers.disks[1], &claims[0].upload.encode()));
}

#[test]
fn an_upload_that_would_take_too_long_is_refused_before_any_work() {
    let task = "name = 't'\nstep = '1s'\ncolumns = { stream = 'id', time = 'at' }\n\
                attributes.code = { range = [0, 3000], lanes = false }\nmeasures.v.range = [0, 1]";
    let site = Site::of_task(task, 3);
    let mut cheater = Cheater::enrolled(&site, "cheat", &[0]);
    let claim = cheater.encrypt((0, 0), -30_000, &vec![&[1][..]; 30_000]);
    assert_eq!(post(&site, [cheater.entry_with(&claim, Some(vec![0; 100]))]), [Outcome::Refused(Reason::TooLarge)]);
}
