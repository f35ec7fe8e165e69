//! Enrolments that must be refused.

use veilsum_common::Reason;
use veilsum_core::Role;
use veilsum_protocol::{Inquiry, Outcome};
use veilsum_validity::{Bounds, Constraint, Scheme};

use super::cheater::{Cheater, KeyPair, post};
use super::{AGE, INCOME, INVALID_KEY, INVALID_UPLOAD, KIND, assert_only_the_honest_count, site, status};
use crate::rules::site::{EXACT, Site, TASK};

const POINTS: [u128; 3] = [41, 20_008, 0];

/// The enrolment is refused between two valid ones, its upload with it, and its stream can then enrol properly.
#[track_caller]
fn assert_refused(points: [u128; 3], alter: impl FnOnce(&mut [KeyPair])) {
    let site = site();
    let [before, after] = ["before", "after"].map(|stream| Cheater::new(&site, stream, &POINTS, |_| {}));
    let mut cheater = Cheater::new(&site, "cheat", &points, alter);
    let claim = cheater.encrypt((0, 0), 0, &[&[7]]);
    let outcomes =
        post(&site, [before.admission(&site), cheater.admission(&site), cheater.entry(&claim), after.admission(&site)]);
    assert_eq!(outcomes, [Outcome::Accepted, INVALID_KEY, Outcome::Refused(Reason::NotEnrolled), Outcome::Accepted]);
    assert_eq!((status(&site).invalid_keys, status(&site).streams), (1, 7));
    assert_only_the_honest_count(&site);
    Cheater::enrolled(&site, "cheat", &POINTS);
}

#[test]
fn a_key_that_is_live_at_two_nodes() {
    for tree in [KIND, AGE] {
        assert_refused(POINTS, |keys| keys[tree].wake_sibling(POINTS[tree]));
    }
}

#[test]
fn a_key_that_is_live_at_no_node() {
    assert_refused(POINTS, |keys| {
        let root = keys[KIND].1[0][KeyPair::ROOT].to_vec();
        for key in &mut keys[KIND].1 {
            key[KeyPair::ROOT].copy_from_slice(&root);
            key[KeyPair::correction(0)..=KeyPair::correction(2)].fill(0);
        }
    });
}

#[test]
fn an_indicator_of_two_or_of_minus_one_in_any_full_lane() {
    assert_refused(POINTS, |keys| keys[KIND].set_indicators(0, [0, 1], 2));
    assert_refused(POINTS, |keys| keys[AGE].set_indicators(0, [41 >> 4, 0], 2));
    assert_refused(POINTS, |keys| keys[AGE].set_indicators(1, [41, 0], u64::MAX));
}

#[test]
fn a_point_at_an_undeclared_code() {
    assert_refused([41, 20_008, 3], |_| {});
    // Its ancestor in the first lane is declared.
    assert_refused([302, 20_008, 0], |_| {});
}

#[test]
fn different_public_parts_for_the_two_servers() {
    assert_refused(POINTS, |keys| keys[KIND].add_to_output(0, 1..2, 1));
    // No check at enrolment evaluates these parts, so only the enrolment's digest can show them.
    assert_refused(POINTS, |keys| keys[INCOME].add_to_output(3, 1..2, 1));
    assert_refused(POINTS, |keys| keys[INCOME].1[1][KeyPair::correction(16)] ^= 2);
}

#[test]
fn an_upload_is_never_checked_under_other_keys_than_those_that_it_counts_under() {
    let site = site();
    let first = Cheater::new(&site, "cheat", &POINTS, |_| {});
    let mut second = Cheater::new(&site, "cheat", &POINTS, |_| {}).posing_as(&first);
    let claim = second.encrypt((0, 0), 0, &[&[7]]);
    // The helper must not rely on which of the two the leader has kept.
    let entries = [first.admission(&site), second.admission(&site), second.entry(&claim)];
    let outcomes = super::leader::judged_by_the_helper(&site, entries, [&first, &second, &second], &claim);
    assert_eq!(outcomes, [Outcome::Accepted, INVALID_KEY, INVALID_UPLOAD]);
}

#[test]
fn the_leader_checks_the_keys_that_it_would_store_and_not_a_later_applicants() {
    for (is_one_batch, restarts) in [(true, false), (false, false), (false, true)] {
        let mut site = site();
        let mut valid = Cheater::new(&site, "cheat", &POINTS, |_| {});
        let mixed = Cheater::new(&site, "cheat", &POINTS, |_| {}).posing_as(&valid).with_helpers_keys_of(&valid);
        let claim = valid.encrypt((0, 0), 0, &[&[0]]);
        let entries = [mixed.admission(&site), valid.admission(&site), valid.entry(&claim)];
        if is_one_batch {
            assert_eq!(post(&site, entries), [INVALID_KEY, Outcome::Accepted, Outcome::Accepted]);
        } else {
            site.set_helper_down(true);
            entries.into_iter().for_each(|entry| assert_eq!(post(&site, [entry]), [Outcome::Received]));
            restarts.then(|| site.servers.restart(Role::Leader));
            site.set_helper_down(false);
            site.servers.level().unwrap();
        }
        let sum = site.ask(format!("SELECT SUM(v) FROM readings WHERE {}", site.during(0, 1)));
        let honest: i64 = (0..super::HONEST.len()).map(|stream| super::honest_values(stream)[0][0].1).sum();
        assert_eq!((status(&site).invalid_keys, sum), (1, Ok(honest.to_string())));
    }
}

fn consent_site(consent: &str) -> Site {
    let mut site = Site::of_task(&format!("{TASK}{EXACT}[consent]\n{consent}"), 2);
    for role in Role::BOTH {
        site.servers.operate(role, |operator| operator.requests = vec!["*".into()]);
    }
    site
}

fn enrols(site: &Site, points: &[u128]) -> bool {
    let outcomes = post(site, [Cheater::new(site, &format!("{points:?}"), points, |_| {}).admission(site)]);
    assert!([Outcome::Accepted, INVALID_KEY].contains(&outcomes[0]), "{outcomes:?}");
    outcomes == [Outcome::Accepted]
}

#[test]
fn a_policy_has_each_label_once_and_only_declared_ones() {
    let site = consent_site("kind = 'one_of'\nmax = 3\nlabels = ['a', 'b', 'c']");
    // A real bit, two bits of a label's number, and two of the attribute.
    let fields = [0, 0b100, 0b101, 0b110, 0b111, 0b001];
    for labels in
        fields.iter().flat_map(|&one| fields.iter().flat_map(move |&two| fields.map(|three| [one, two, three])))
    {
        let are_declared = labels.iter().all(|label| fields[..4].contains(label));
        let fall = labels.is_sorted_by(|one, next| one > next || *next == 0);
        assert_eq!(enrols(&site, &labels.map(|label| label << 2 | 1)), are_declared && fall, "{labels:?}");
    }
}

#[test]
fn an_interval_has_its_ends_in_order_and_one_set_of_attributes() {
    let site = consent_site("kind = 'between'\nrange = [0, 99]");
    // The attribute, and then seven bits of the end or of the start.
    let point = |kind: u128, threshold: u128| kind << 7 | threshold;
    for (end, start) in [(100, 0), (41, 40), (40, 40), (0, 0), (40, 41), (0, 100), (101, 0)] {
        assert_eq!(enrols(&site, &[point(1, end), point(1, start)]), start <= end && end <= 100, "{start}..{end}");
    }
    assert!(!enrols(&site, &[point(1, 50), point(0, 10)]) && !enrols(&site, &[point(0, 50), point(1, 10)]));
}

#[test]
fn a_repeated_label_whose_proof_claims_that_it_is_not() {
    let site = consent_site("kind = 'one_of'\nmax = 2\nlabels = ['a', 'b']");
    let (task, zero) = (&site.servers.task, Constraint { bounds: Bounds::new(0..=3), terms: Vec::new() });
    let own = task.checks().unwrap().unwrap();
    let lenient = Scheme::new(task.digest(), own.shapes().to_vec(), own.measures().to_vec(), vec![zero]);
    // The constraint's value is truly 0 for neighbouring labels, so the claim is right there.
    for (points, outcome) in [([0b11_00, 0b11_00], INVALID_KEY), ([0b11_00, 0b10_00], Outcome::Accepted)] {
        assert_eq!(post(&site, [Cheater::proving(&lenient, &site, "a", &points, |_| {}).admission(&site)]), [outcome]);
    }
}

#[test]
fn a_weighted_value_stays_within_the_largest_weight() {
    let site = consent_site("kind = 'weight'\nmax = 2\nmax_weight = 3\nlabels = ['a', 'b']");
    let mut cheater = Cheater::enrolled(&site, "cheat", &[0b11_00, 0b10_00]);
    let claims = [(0, [2997, 999]), (1, [2998, 999]), (2, [1, 2998])]
        .map(|(round, own)| cheater.encrypt((0, 0), round, &[&own]));
    assert_eq!(
        post(&site, claims.map(|claim| cheater.entry(&claim))),
        [Outcome::Accepted, INVALID_UPLOAD, INVALID_UPLOAD]
    );
    let sum = |request| site.ask(Inquiry::from("SELECT SUM(v) FROM readings").with_request(request)).unwrap();
    assert_eq!([sum("a"), sum("b")], ["999", "2997"]);
}
