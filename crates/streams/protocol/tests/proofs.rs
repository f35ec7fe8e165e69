//! Signatures, tags and envelopes hold only for what they were made for.

use rand_core::SeedableRng;
use veilsum_common::Digest;
use veilsum_core::{Role, Secret};
use veilsum_party::Identity;
use veilsum_protocol::*;

const TASK: Digest = [1; 32];

fn identity(task: Digest, seed: u8) -> Identity {
    Identity::new(task, Secret::new([seed; 32]))
}

#[test]
fn an_envelope_opens_only_with_its_key_task_purpose_and_context() {
    let [opener, other] = [1, 2].map(|seed| Opener::new(&Secret::new([seed; 32])));
    let (purpose, rng) = (Purpose::Enrolment(Role::Helper), &mut rand_chacha::ChaCha8Rng::seed_from_u64(1));
    let envelope = seal(&opener.public_key(), &TASK, purpose, b"terms", b"key", rng).unwrap();
    assert_eq!(opener.open(&TASK, purpose, b"terms", &envelope).unwrap().expose(), b"key");
    let wrong = [
        other.open(&TASK, purpose, b"terms", &envelope),
        opener.open(&[2; 32], purpose, b"terms", &envelope),
        opener.open(&TASK, Purpose::Enrolment(Role::Leader), b"terms", &envelope),
        opener.open(&TASK, Purpose::Share(Role::Helper), b"terms", &envelope),
        opener.open(&TASK, purpose, b"other terms", &envelope),
        opener.open(&TASK, purpose, b"terms", &envelope[..20]),
    ];
    assert!(wrong.iter().all(Option::is_none));
}

#[test]
fn the_leader_cannot_pass_off_a_key_as_the_helpers() {
    let (leader, helper) = (identity(TASK, 1), identity(TASK, 2));
    let genuine = Announcement::new(&helper, 2, [7; 32]);
    assert!(genuine.is_from(&helper.signing_key(), &TASK));
    let forgeries = [
        Announcement::new(&leader, 2, [8; 32]),
        Announcement::new(&identity([2; 32], 2), 2, [8; 32]),
        Announcement { key: [8; 32], ..genuine.clone() },
        Announcement { generation: 3, ..genuine },
    ];
    assert!(forgeries.iter().all(|forgery| !forgery.is_from(&helper.signing_key(), &TASK)));
}

#[test]
fn the_leader_cannot_change_an_upload_for_the_helper() {
    let keys = |leaders: u8, helpers: u8| [leaders, helpers].map(|seed| Secret::new([seed; 32]));
    let genuine = Entry::new(b"upload".to_vec()).tagged(&keys(1, 2));
    assert!(Role::BOTH.into_iter().zip(keys(1, 2)).all(|(role, key)| genuine.has_tag(role, &key)));
    let changed = Entry { statement: b"Upload".to_vec(), ..genuine };
    for forgery in [changed.clone(), changed.tagged(&keys(1, 1)), Entry::new(b"upload".to_vec())] {
        assert!(!forgery.has_tag(Role::Helper, &Secret::new([2; 32])));
    }
}

#[test]
fn only_the_two_servers_share_a_key() {
    let common = |own: u8, role, peer: u8| {
        *identity(TASK, own).common_key(role, &identity(TASK, peer).exchange_key()).unwrap().expose()
    };
    assert_eq!(common(1, Role::Leader, 2), common(2, Role::Helper, 1));
    assert_ne!(common(3, Role::Leader, 2), common(2, Role::Helper, 1));
    assert!(identity(TASK, 1).common_key(Role::Leader, &[0; 32]).is_none());
}
