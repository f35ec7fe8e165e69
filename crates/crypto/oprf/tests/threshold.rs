//! Encryption under a public key with threshold decryption, against plain XOR.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::codec::{Decode, DecodeWith, Encode};
use veilsum_oprf::threshold::{Ciphertext, Context, KeyShare, PartialDecryption, PublicKey, Sum, combine, deal};
use veilsum_oprf::{Committee, Error, Quorum};

const CONTEXT: Context<'_> = Context { sender: b"north", label: b"Monday" };

/// Every party, each with only what it decoded.
struct Parties {
    committee: Committee,
    key: PublicKey,
    shares: Vec<KeyShare>,
    rng: ChaCha8Rng,
}

impl Parties {
    fn new(servers: u8, threshold: u8, seed: u64) -> Parties {
        let (committee, mut rng) = (Committee::new(servers, threshold).unwrap(), ChaCha8Rng::seed_from_u64(seed));
        let (key, shares) = deal(committee, &mut rng).unwrap();
        let shares = shares.iter().map(|share| KeyShare::decode(share.encode_secret().expose()).unwrap()).collect();
        Parties { committee, key: PublicKey::decode(&key.encode()).unwrap(), shares, rng }
    }

    fn encrypt(&mut self, message: &[u8]) -> Vec<u8> {
        self.key.encrypt(CONTEXT, message, &mut self.rng).unwrap().encode()
    }

    fn receive(&self, bytes: &[u8]) -> Sum {
        Ciphertext::decode_with((&self.key, CONTEXT), bytes).unwrap().into_sum()
    }

    fn sum_of(&mut self, message: &[u8]) -> Sum {
        let bytes = self.encrypt(message);
        self.receive(&bytes)
    }

    fn partials(&mut self, quorum: Quorum, sum: &Sum) -> Vec<PartialDecryption> {
        let partial = |member: u8| self.shares[usize::from(member) - 1].decrypt(quorum, sum, &mut self.rng).unwrap();
        quorum.members().map(partial).map(|partial| PartialDecryption::decode(&partial.encode()).unwrap()).collect()
    }
}

fn cause<T>(outcome: Result<T, Error>) -> String {
    outcome.err().expect("a refusal").to_string()
}

#[test]
fn quorums_decrypt_the_xor_of_the_messages() {
    for (servers, threshold, len) in [(2, 2, 1), (3, 2, 16), (5, 3, 33), (10, 6, 1024), (10, 10, 1024)] {
        let mut parties = Parties::new(servers, threshold, 1);
        let [one, other] = [(); 2].map(|()| (0..len).map(|_| parties.rng.random()).collect::<Vec<u8>>());
        let mut sum = parties.sum_of(&one);
        sum.add(&parties.sum_of(&other)).unwrap();
        let plain: Vec<u8> = one.iter().zip(&other).map(|(one, other)| one ^ other).collect();
        for quorum in parties.committee.quorums().step_by(if servers == 10 { 100 } else { 1 }) {
            let mut partials = parties.partials(quorum, &sum);
            partials.reverse();
            assert_eq!(combine(&partials).unwrap().expose(), &plain);
        }
    }
}

#[test]
fn a_sum_at_the_noise_budget_decrypts_and_takes_no_more() {
    let mut parties = Parties::new(3, 3, 2);
    let (repeated, last) = (parties.encrypt(&[0xff, 0x0f]), parties.sum_of(&[0x55, 0x55]));
    // Two sums that are added to each other in turn grow as Fibonacci's numbers do, so few additions fill the budget.
    let (mut sum, mut steps) = (last, [parties.receive(&repeated), parties.receive(&repeated)]);
    while sum.terms() < Sum::MAX_TERMS {
        let [smaller, larger] = &mut steps;
        if sum.terms() + smaller.terms() + larger.terms() <= Sum::MAX_TERMS {
            smaller.add(larger).unwrap();
            steps.swap(0, 1);
        } else {
            sum.add(larger).unwrap();
            steps = [parties.receive(&repeated), parties.receive(&repeated)];
        }
    }
    assert!(cause(sum.add(&steps[0])).starts_with("a sum of 65537 ciphertexts"));
    let quorum = parties.committee.quorum(&[1, 2, 3]).unwrap();
    assert_eq!(combine(&parties.partials(quorum, &sum)).unwrap().expose(), &[0xaa, 0x5a]);
}

#[test]
fn what_does_not_belong_together_is_refused() {
    let (mut parties, mut others) = (Parties::new(3, 2, 3), Parties::new(3, 2, 4));
    let (mut sum, longer, foreign) = (parties.sum_of(&[1]), parties.sum_of(&[1, 2]), others.encrypt(&[1]));
    let [quorum, another] = [[1, 2], [1, 3]].map(|members| parties.committee.quorum(&members).unwrap());
    for len in [0, 1025] {
        assert!(cause(parties.key.encrypt(CONTEXT, &vec![0; len], &mut parties.rng)).contains("does not fit"));
    }
    assert!(cause(Ciphertext::decode_with((&parties.key, CONTEXT), &foreign)).contains("its proof fails"));
    assert!(cause(sum.add(&others.receive(&foreign))).contains("different keys"));
    assert_eq!(cause(sum.add(&longer)), "the messages have 1 and 2 bytes");
    assert!(cause(others.shares[0].decrypt(quorum, &sum, &mut others.rng)).contains("another key"));
    assert!(cause(parties.shares[2].decrypt(quorum, &sum, &mut parties.rng)).contains("no quorum"));
    assert_eq!(parties.shares[2].decryptions_left(), KeyShare::MAX_DECRYPTIONS);

    let second_sum = parties.sum_of(&[1]);
    let mut partial = |quorum, sum, place| parties.partials(quorum, sum).swap_remove(place);
    assert!(cause(combine(&[])).contains("no partial"));
    assert!(cause(combine(&[partial(quorum, &sum, 0)])).contains("not the quorum"));
    assert!(cause(combine(&[partial(quorum, &sum, 0), partial(quorum, &sum, 0)])).contains("not the quorum"));
    assert!(cause(combine(&[partial(another, &sum, 0), partial(quorum, &sum, 1)])).contains("different sums"));
    assert!(cause(combine(&[partial(quorum, &second_sum, 0), partial(quorum, &sum, 1)])).contains("different sums"));
}

#[test]
fn a_ciphertext_is_refused_from_another_sender_and_in_another_sum() {
    let mut parties = Parties::new(2, 2, 7);
    let sent = parties.encrypt(&[1]);
    assert_eq!(parties.receive(&sent).terms(), 1);
    for (sender, label) in [("south", "Monday"), ("north", "Tuesday"), ("northMon", "day"), ("Monday", "north")] {
        let context = Context { sender: sender.as_bytes(), label: label.as_bytes() };
        assert!(cause(Ciphertext::decode_with((&parties.key, context), &sent)).contains("its proof fails"));
    }
}

#[test]
fn partial_decryptions_are_smudged_afresh() {
    let mut parties = Parties::new(2, 2, 5);
    let (sum, quorum) = (parties.sum_of(&[0; 128]), parties.committee.quorum(&[1, 2]).unwrap());
    let [first, second] = [(); 2].map(|()| parties.partials(quorum, &sum)[0].encode());
    assert!(first.iter().zip(&second).filter(|(one, other)| one != other).count() > 800);
}

#[test]
fn encodings_have_their_stated_sizes_and_refuse_damage() {
    fn check(bytes: &[u8], len: usize, is_read: impl Fn(&[u8]) -> bool) {
        assert_eq!(bytes.len(), len);
        assert!(is_read(bytes) && !is_read(&bytes[..len - 1]) && !is_read(&[bytes, &[0]].concat()));
        // In a ciphertext these are its length, u, v, the challenge and the answers.
        for place in [0, 1, 2, 5, 6, 13, 262_150, 266_246, 266_277, 400_000, len - 1].into_iter().filter(|&at| at < len)
        {
            let mut damaged = bytes.to_vec();
            damaged[place] ^= 1;
            assert!(!is_read(&damaged), "byte {place}");
        }
    }
    let mut parties = Parties::new(3, 2, 6);
    let (ciphertext, quorum) = (parties.encrypt(&[7; 16]), parties.committee.quorum(&[2, 3]).unwrap());
    let partial = parties.partials(quorum, &parties.receive(&ciphertext))[0].encode();
    check(&ciphertext, 757_798, |bytes| Ciphertext::decode_with((&parties.key, CONTEXT), bytes).is_ok());
    check(&parties.key.encode(), 262_186, |bytes| PublicKey::decode(bytes).is_ok());
    check(parties.shares[0].encode_secret().expose(), 113, |bytes| KeyShare::decode(bytes).is_ok());
    check(&partial, 179, |bytes| PartialDecryption::decode(bytes).is_ok());
}
