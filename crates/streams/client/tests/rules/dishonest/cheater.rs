//! A device that is built by hand, so that a test can alter any part of it.

use rand::RngExt;
use veilsum_core::codec::{DecodeWith, Encode};
use veilsum_core::prf::SymmetricKey;
use veilsum_core::{Role, Secret};
use veilsum_protocol::{
    Batch, DeviceKeys, EncryptedRun, Enrolment, EnrolmentId, Entry, Outcome, Purpose, Statement, Terms, Upload, seal,
};
use veilsum_sfss::{Channel, Encryptor, Key, Node, Tree, enrol};
use veilsum_task::Task;
use veilsum_validity::{Prover, Scheme, Verifier};

use crate::common::opener;
use crate::rules::site::Site;

/// The leader's and the helper's encoded key for one tree.
pub(super) struct KeyPair(pub(super) Tree, pub(super) [Vec<u8>; 2]);

impl KeyPair {
    pub(super) const ROOT: std::ops::Range<usize> = 19..35;

    /// The place of a level's correction. The flips follow the last.
    pub(super) fn correction(level: u32) -> usize {
        KeyPair::ROOT.end + 16 * level as usize
    }

    fn decoded(&self) -> [Key; 2] {
        self.1.each_ref().map(|key| Key::decode_with(&self.0, key).unwrap())
    }

    /// Adds to a lane's CW in the keys of `roles`.
    pub(super) fn add_to_output(&mut self, lane: usize, roles: std::ops::Range<usize>, shift: u64) {
        for key in &mut self.1[roles] {
            let place = key.len() - 8 * (self.0.lanes().len() - lane);
            let word = key[place..].first_chunk_mut().unwrap();
            *word = u64::from_le_bytes(*word).wrapping_add(shift).to_le_bytes();
        }
    }

    /// Sets a lane's CW so that the indicators of `nodes` add up to `total`.
    pub(super) fn set_indicators(&mut self, lane: usize, nodes: [u128; 2], total: u64) {
        let sum = |pair: &KeyPair| {
            let (keys, depth) = (pair.decoded(), pair.0.lanes()[lane]);
            let shares = keys.iter().flat_map(|key| nodes.map(|node| Node::reach(&pair.0, key, depth, node).unwrap()));
            shares.fold(0u64, |sum, node| sum.wrapping_add(node.count_share(1)))
        };
        let before = sum(self);
        self.add_to_output(lane, 0..2, 1);
        // A step of 1 or −1, which is its own inverse.
        let step = sum(self).wrapping_sub(before);
        self.add_to_output(lane, 0..2, total.wrapping_sub(sum(self)).wrapping_mul(step));
        assert_eq!(sum(self), total);
    }

    /// Makes the leaf beside `point` live too, while the indicators still add up to 1.
    pub(super) fn wake_sibling(&mut self, point: u128) {
        self.1.iter_mut().for_each(|key| key[KeyPair::correction(self.0.depth() - 1) + 5] ^= 1);
        self.set_indicators(self.0.lanes().len() - 1, [point, point ^ 1], 1);
    }
}

pub(super) struct Cheater {
    pub(super) id: EnrolmentId,
    pub(super) task: Task,
    pub(super) prover: Prover,
    pub(super) leaders_verifier: Verifier,
    stream: String,
    tag_keys: [SymmetricKey; 2],
    enrolments: [Secret<Vec<u8>>; 2],
    encryptors: Vec<Encryptor>,
}

/// An upload, and what its device claims that it encrypts.
#[derive(Clone)]
pub(super) struct Claim {
    pub(super) upload: Upload,
    pub(super) values: Vec<i64>,
}

impl Cheater {
    /// Makes keys for any `points`, lets `alter` at them, and then works out the best supplement that they can have.
    pub(super) fn new(site: &Site, stream: &str, points: &[u128], alter: impl FnOnce(&mut [KeyPair])) -> Cheater {
        Cheater::proving(site.servers.gateways_task.checks().unwrap().unwrap(), site, stream, points, alter)
    }

    /// The same, with a supplement for another `scheme` than the task's.
    pub(super) fn proving(
        scheme: &Scheme,
        site: &Site,
        stream: &str,
        points: &[u128],
        alter: impl FnOnce(&mut [KeyPair]),
    ) -> Cheater {
        let (task, rng) = (site.servers.gateways_task.clone(), &mut site.servers.rng());
        let (encryptors, mut pairs): (Vec<Encryptor>, Vec<KeyPair>) = (task.tree_layouts().zip(points))
            .map(|(layout, &point)| {
                let (encryptor, keys) = enrol(&layout.tree, point, rng).unwrap();
                (encryptor, KeyPair(layout.tree.clone(), keys.map(|key| key.encode_secret().expose().clone())))
            })
            .unzip();
        alter(&mut pairs);
        let packed: Vec<_> = pairs.iter().map(|pair| pair.decoded().map(|key| key.pack())).collect();
        let (prover, supplements) = Prover::enrol(scheme.relation(), &packed, points, rng).unwrap();
        let leaders: Vec<Key> = pairs.iter().map(|pair| pair.decoded().into_iter().next().unwrap()).collect();
        let leaders_verifier =
            Verifier::new(task.checks().unwrap().unwrap(), Role::Leader, &leaders, supplements[0].expose()).unwrap();
        let (id, mut supplements) = (rng.random(), supplements.into_iter());
        let enrolments = [0, 1].map(|role| {
            let key = Secret::new(pairs.iter().flat_map(|pair| pair.1[role].clone()).collect());
            Enrolment { task: task.digest(), id, stream: stream.into(), key, supplement: supplements.next() }
                .encode_secret()
        });
        let tag_keys = [0, 1].map(|_| Secret::new(rng.random()));
        Cheater { id, task, prover, leaders_verifier, stream: stream.into(), tag_keys, enrolments, encryptors }
    }

    /// One with valid keys, which the servers have accepted.
    pub(super) fn enrolled(site: &Site, stream: &str, points: &[u128]) -> Cheater {
        let cheater = Cheater::new(site, stream, points, |_| {});
        assert_eq!(post(site, [cheater.admission(site)]), [Outcome::Accepted]);
        cheater
    }

    /// Takes another's id and tags, and keeps its own keys.
    pub(super) fn posing_as(mut self, other: &Cheater) -> Cheater {
        for enrolment in &mut self.enrolments {
            enrolment.expose_mut()[2 + 32..][..16].copy_from_slice(&other.id);
        }
        Cheater { id: other.id, tag_keys: other.tag_keys.each_ref().map(|key| Secret::new(*key.expose())), ..self }
    }

    /// Gives the helper another's keys.
    pub(super) fn with_helpers_keys_of(mut self, other: &Cheater) -> Cheater {
        self.enrolments[1] = Secret::new(other.enrolments[1].expose().clone());
        self
    }

    pub(super) fn scheme(&self) -> &Scheme {
        self.task.checks().unwrap().unwrap()
    }

    pub(super) fn admission(&self, site: &Site) -> Entry {
        let terms = Terms { id: self.id, stream: self.stream.clone(), from: self.task.start(), replaces: None };
        let envelopes = Role::BOTH.map(|role| {
            let enrolment = Secret::new(self.enrolments[role.index()].expose().clone());
            let keys =
                DeviceKeys { tag_key: Secret::new(*self.tag_keys[role.index()].expose()), enrolment }.encode_secret();
            let (recipient, purpose) = (opener(role, 0).public_key(), Purpose::Enrolment(role));
            (
                0,
                seal(&recipient, &self.task.digest(), purpose, &terms.encode(), keys.expose(), &mut site.servers.rng())
                    .unwrap(),
            )
        });
        Entry::new(Statement::Admission { terms, envelopes, version: self.task.version() }.encode())
            .signed(&site.servers.enroller())
    }

    /// Encrypts any numbers, in range or not. `rounds` has one for each plain copy in each round.
    pub(super) fn encrypt(&mut self, (measure, generation): (u16, u32), first: i64, rounds: &[&[i64]]) -> Claim {
        let layout = self.scheme().measures()[usize::from(measure)].clone();
        let (mut ciphertexts, mut values) = (vec![0; layout.width * rounds.len()], Vec::new());
        for (number, copy) in layout.copies.iter().enumerate() {
            let own: Vec<i64> = rounds.iter().map(|round| round[number]).collect();
            for &(tree, first_word) in &copy.trees {
                for (&depth, word) in self.task.tree_layouts().nth(tree).unwrap().tree.lanes().iter().zip(first_word..)
                {
                    let words =
                        self.encryptors[tree].encrypt(Channel { depth, value: copy.value, generation }, first, &own);
                    ciphertexts[word..]
                        .iter_mut()
                        .step_by(layout.width)
                        .zip(words.unwrap())
                        .for_each(|(place, word)| *place = word);
                }
            }
            values.extend(own);
        }
        let run = EncryptedRun { measure, generation, first, width: layout.width as u16, ciphertexts };
        Claim { upload: Upload { enrolment: self.id, runs: vec![run] }, values }
    }

    pub(super) fn evidence(&self, claim: &Claim) -> Vec<u8> {
        self.prover.prove(self.scheme().relation(), &claim.upload.runs_to_check(), &claim.values).unwrap()
    }

    pub(super) fn entry_with(&self, claim: &Claim, evidence: Option<Vec<u8>>) -> Entry {
        Entry { evidence, ..Entry::new(claim.upload.encode()) }.tagged(&self.tag_keys)
    }

    pub(super) fn entry(&self, claim: &Claim) -> Entry {
        self.entry_with(claim, Some(self.evidence(claim)))
    }
}

impl Claim {
    /// Adds `error` to some `words` of one of its rounds.
    pub(super) fn shifted(mut self, round: usize, words: std::ops::Range<usize>, error: i64) -> Claim {
        let run = &mut self.upload.runs[0];
        for word in &mut run.ciphertexts[round * usize::from(run.width)..][words] {
            *word = word.wrapping_add_signed(error);
        }
        self
    }
}

pub(super) fn post(site: &Site, entries: impl IntoIterator<Item = Entry>) -> Vec<Outcome> {
    site.post(&Batch { task: site.servers.task.deployment(), entries: entries.into_iter().collect() }.encode()).unwrap()
}
