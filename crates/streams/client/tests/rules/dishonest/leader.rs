//! A leader that deviates must learn nothing of an honest reading from any verdict.

use std::cell::{Cell, RefCell};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_common::{Error, Reason, Route, Transport};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_device::gateway::{Readings, Report};
use veilsum_protocol::{
    Append, Batch, Entry, EntryCheck, Finding, Holdings, Outcome, Proposal, Reply, Stretch, Tag, routes,
};
use veilsum_store::{Memory, Store};

use super::cheater::{Cheater, Claim};
use crate::common::ToHelper;
use crate::rules::site::{Site, TODAY, Way};

pub(super) fn entries_of(record: &Append) -> Vec<Entry> {
    Batch::decode(&record.batch).unwrap().entries
}

/// The helper's verdicts on a record that no honest leader need have made.
fn propose(
    site: &Site,
    entries: Vec<Entry>,
    checks: Vec<EntryCheck>,
    mac: impl FnOnce(&Append) -> Tag,
) -> Vec<Outcome> {
    let after = site.servers.replica(Role::Helper).status().unwrap().head;
    let batch = Batch { task: site.servers.task.deployment(), entries }.encode();
    let mut record = Append { after, batch, mac: Tag([0; 16]), verdicts: None };
    record.mac = mac(&record);
    match Reply::decode(&site.servers.deliver(routes::PEER_LOG, &Proposal { record, checks }.encode()).unwrap())
        .unwrap()
    {
        Reply::Judged(verdicts) => verdicts.outcomes,
        other => panic!("{other:?}"),
    }
}

/// Puts an entry in both logs, in the leader's name, and returns the helper's verdict.
pub(super) fn log_directly(site: &Site, entry: Entry) -> Outcome {
    let outcomes = propose(site, vec![entry], Vec::new(), |record| site.servers.leaders_mac(record));
    site.servers.level().unwrap();
    outcomes[0]
}

/// The helper's verdicts on `entries`, for each of which the leader has used the keys of one of `senders`.
pub(super) fn judged_by_the_helper<const N: usize>(
    site: &Site,
    mut entries: [Entry; N],
    senders: [&Cheater; N],
    claim: &Claim,
) -> Vec<Outcome> {
    let check = |(place, (entry, sender)): (usize, (&mut Entry, &Cheater))| {
        let (evidence, verifier) = (entry.evidence.take(), &sender.leaders_verifier);
        let own = match &evidence {
            Some(evidence) => verifier.check_upload(sender.scheme(), &claim.upload.runs_to_check(), evidence),
            None => verifier.check_enrolment(sender.scheme()),
        };
        EntryCheck { entry: place, evidence, share: own.unwrap().share().ok() }
    };
    let checks = entries.iter_mut().zip(senders).enumerate().map(check).collect();
    propose(site, entries.into(), checks, |record| record.mac)
}

/// The helper's verdict on one reading, after the leader has made the change that `seed` picks in what it passes on.
fn verdict_on(value: i64, seed: u64) -> Outcome {
    let (site, verdict) = (Site::new(""), RefCell::new(None));
    site.upload("a", &[(0, 1)]);
    site.set_helper_down(true);
    site.upload("a", &[(1, value)]);
    site.set_helper_down(false);
    let alter = |body: &[u8]| {
        let (Proposal { record, mut checks }, rng) =
            (Proposal::decode(body).unwrap(), &mut ChaCha8Rng::seed_from_u64(seed));
        let (mut entries, EntryCheck { evidence, share, .. }) = (entries_of(&record), checks.first_mut()?);
        let word = match seed % 4 {
            0 => entries[0].statement.last_chunk_mut(),
            1 => evidence.as_mut().unwrap().first_chunk_mut(),
            2 => evidence.as_mut().unwrap()[rng.random_range(8..130)..].first_chunk_mut(),
            _ => share.as_mut().unwrap().0[8 * rng.random_range(0..8)..].first_chunk_mut(),
        };
        let (word, shift) = (word.unwrap(), [0, 1, -1, 500, -500, i64::MIN][rng.random_range(0..6)]);
        *word = i64::from_le_bytes(*word).wrapping_add(shift).to_le_bytes();
        Some(propose(&site, entries, checks, |_| record.mac)[0])
    };
    let to_helper = Way(|route: Route, body: &[u8]| match alter(body) {
        Some(outcome) => {
            verdict.replace(Some(outcome));
            Err(Reason::TryAgain.into())
        }
        None => ToHelper(&site.servers).call(route, body),
    });
    while site.servers.leader.exchange(&to_helper).is_ok() {}
    verdict.take().unwrap()
}

#[test]
fn whatever_the_leader_alters_the_helpers_verdict_is_the_same_for_any_reading() {
    let mut seen = Vec::new();
    for seed in 0..48 {
        let verdicts = [0, 499, 999].map(|value| verdict_on(value, seed));
        assert_eq!(verdicts, [verdicts[0]; 3], "{seed}");
        // The helper works out nothing on bytes that the device did not send.
        assert!(seed % 4 == 3 || verdicts[0] != super::INVALID_UPLOAD, "{seed}");
        seen.push(verdicts[0]);
    }
    assert!(
        [Outcome::Accepted, Outcome::Refused(Reason::Tampered), super::INVALID_UPLOAD]
            .iter()
            .all(|own| seen.contains(own))
    );
}

/// A gateway that was put back from a copy takes a forgotten reading from the leader, which shifts it. Both servers then lose
/// that reading, or the stream changes its attributes, so that the gateway sends it again.
#[test]
fn a_reading_that_the_leader_has_shifted_is_never_refused_for_its_range() {
    for (value, re_enrols) in [(1, false), (999, false), (1, true), (999, true)] {
        let (mut site, [copy, leaders, helpers]) = (Site::new(""), <[Memory; 3]>::default());
        site.upload("a", &[(0, 1)]);
        for (disk, backup) in
            [(&site.disk, &copy), (&site.servers.disks[0], &leaders), (&site.servers.disks[1], &helpers)]
        {
            Memory::back_up(disk, backup).unwrap();
        }
        site.upload("a", &[(1, value)]);
        site.disk = copy;
        site.gateway.replace(site.servers.gateway(&site.disk));

        let lying = Way(|route: Route, body: &[u8]| -> Result<Vec<u8>, Error> {
            let reply = site.call(route, body)?;
            let Ok(mut holdings) = Holdings::decode(&reply) else { return Ok(reply) };
            for run in holdings.findings.iter_mut().flat_map(|finding| &mut finding.runs) {
                let last = run.ciphertexts.last_mut().unwrap();
                *last = last.wrapping_add(500);
            }
            Ok(holdings.encode())
        });
        let (values, rng, report) =
            ([if re_enrols { vec![] } else { vec![(1, 7)] }], &mut site.servers.rng(), &mut Report::default());
        let kind = [u64::from(re_enrols)];
        let readings = [Readings::new("a", &kind, &values).or_re_enrol_from(re_enrols.then_some(1))];
        site.gateway.borrow_mut().recall_readings(&lying, &readings).unwrap();
        site.gateway.borrow_mut().record(&readings, TODAY, rng, report).unwrap();
        site.gateway.borrow_mut().flush(&lying, rng, report, &|_, _| {}).unwrap();
        if !re_enrols {
            site.servers.disks = [leaders, helpers];
            Role::BOTH.into_iter().for_each(|role| site.servers.restart(role));
            site.servers.level().unwrap();
            site.upload("a", &[]);
        }
        assert_eq!((super::status(&site).invalid_uploads, site.sum(1, 2)), (0, Ok((value + 500).min(999).to_string())));
    }
}

/// How many uploads a gateway sends for `values`, to a leader that alters its holdings.
fn uploads_despite(site: &Site, readings: Readings<'_>, alter: impl Fn(&mut Finding)) -> usize {
    let uploads = Cell::new(0);
    let lying = Way(|route: Route, body: &[u8]| -> Result<Vec<u8>, Error> {
        uploads.set(uploads.get() + usize::from(route == routes::UPLOADS));
        let reply = site.call(route, body)?;
        let Ok(mut holdings) = Holdings::decode(&reply) else { return Ok(reply) };
        holdings.findings.iter_mut().for_each(&alter);
        Ok(holdings.encode())
    });
    let (rng, report) = (&mut site.servers.rng(), &mut Report::default());
    site.gateway.borrow_mut().record(&[readings], TODAY, rng, report).unwrap();
    site.gateway.borrow_mut().flush(&lying, rng, report, &|_, _| {}).unwrap();
    uploads.get()
}

#[test]
fn a_leader_cannot_test_a_guess_at_what_a_revision_changes() {
    for revised in [12, 13] {
        let site = Site::new("");
        site.upload("a", &[(0, 5)]);
        let sent = uploads_despite(&site, Readings::new("a", &[0], &[vec![(0, revised)]]).revising(true), |finding| {
            for run in &mut finding.runs {
                run.ciphertexts[0] = run.ciphertexts[0].wrapping_add(7);
                finding.stored.set(Stretch { generation: 1, ..run.stretch() });
            }
        });
        assert_eq!(sent, 1, "{revised}");
    }
}
