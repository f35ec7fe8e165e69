//! FSS with exponential ElGamal, against plain arithmetic.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::Role;
use veilsum_core::codec::{Decode, DecodeError, DecodeWith, Encode};
use veilsum_sfss::elgamal::{
    Ciphertext, Contribution, DecryptionShare, Key, KeyShare, Offer, Origin, PublicKey, Search, Total, share_function,
};
use veilsum_sfss::{Error, Tree};

use crate::stateless::refuses_damage;

const CONTEXT: [u8; 32] = [9; 32];
const ORIGIN: Origin<'_> = Origin { stream: b"north", round: 4 };

/// What the receiver of `message` has.
fn sent<T: Encode + for<'a> Decode<'a>>(message: T) -> T {
    T::decode(message.encode_secret().expose()).unwrap()
}

struct Servers {
    shares: [KeyShare; 2],
    offers: [Offer; 2],
    public: PublicKey,
    rng: ChaCha8Rng,
}

impl Servers {
    fn new(seed: u64) -> Servers {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let [leader, helper] = Role::BOTH.map(|role| KeyShare::generate(&CONTEXT, role, &mut rng).unwrap());
        let offers = [leader.1, helper.1].map(sent);
        let public = PublicKey::join(&CONTEXT, &offers).unwrap();
        Servers { shares: [leader.0, helper.0].map(sent), offers, public, rng }
    }

    fn receive(&mut self, value: i64) -> Ciphertext {
        let bytes = self.public.encrypt(ORIGIN, value, &mut self.rng).unwrap().encode();
        Ciphertext::decode_with((&self.public, ORIGIN), &bytes).unwrap()
    }

    fn contributions(&mut self, totals: [Total<'_>; 2]) -> [Contribution; 2] {
        totals.map(|total| sent(total.finish(&self.public, &mut self.rng).unwrap()))
    }

    fn of_one_value(&mut self, value: i64) -> [Contribution; 2] {
        let tree = Tree::new(CONTEXT, 0, 1).unwrap();
        let ciphertext = self.receive(value);
        let totals = share_function(&tree, 1, 1, &mut self.rng).unwrap().map(|key| {
            let mut total = Total::at(&tree, key.role(), 1).unwrap();
            total.add(&key, &[ciphertext]).unwrap();
            total
        });
        self.contributions(totals)
    }

    fn decrypt(&self, contributions: &[Contribution; 2]) -> [DecryptionShare; 2] {
        self.shares.each_ref().map(|share| sent(share.decrypt(contributions).unwrap()))
    }
}

#[test]
fn points_and_comparisons_give_the_plain_totals_at_every_input() {
    let (mut servers, tree) = (Servers::new(1), Tree::for_comparison(CONTEXT, 0, 3).unwrap());
    let streams = [(0, 1), (2, -3), (2, 40), (5, 0), (7, 2)].map(|(point, weight)| {
        let values = [(); 3].map(|()| servers.rng.random_range(-5000..5000));
        let keys = share_function(&tree, point, weight, &mut servers.rng).unwrap();
        let keys = keys.map(|key| Key::decode_with(&tree, key.encode_secret().expose()).unwrap());
        let ciphertexts = values.map(|value| servers.receive(value));
        (point, weight * values.iter().sum::<i64>(), keys, ciphertexts)
    });
    let search = Search::new(1 << 20).unwrap();
    for (input, is_comparison) in (0..8).flat_map(|input| [(input, false), (input, true)]) {
        let totals = Role::BOTH.map(|role| {
            let mut total = if is_comparison { Total::above } else { Total::at }(&tree, role, input).unwrap();
            for (_, _, keys, ciphertexts) in &streams {
                assert_eq!(total.add(&keys[1 - role.index()], ciphertexts), Err(Error::ForeignKey));
                total.add(&keys[role.index()], ciphertexts).unwrap();
            }
            total
        });
        let matching = streams.iter().filter(|stream| if is_comparison { stream.0 > input } else { stream.0 == input });
        let contributions = servers.contributions(totals);
        assert_eq!(search.find(&servers.decrypt(&contributions)), Ok(matching.map(|stream| stream.1).sum()));
    }
    assert_eq!(Total::at(&tree, Role::Leader, 8).err(), Some(Error::OutsideTree(3)));
    assert_eq!(Total::above(&Tree::new(CONTEXT, 0, 3).unwrap(), Role::Leader, 0).err(), Some(Error::NoLane(1)));
}

#[test]
fn a_search_finds_every_total_within_its_bound_and_none_outside() {
    let mut servers = Servers::new(2);
    let searches = [0, 1, 2, 4, 7, 8, 100_000].map(|bound| (bound, Search::new(bound).unwrap()));
    for value in (-10..=10).chain([-100_001, -100_000, 99_999, 100_000, 100_001, i64::MIN, i64::MAX]) {
        let contributions = servers.of_one_value(value);
        let shares = servers.decrypt(&contributions);
        for &(bound, ref search) in &searches {
            let expected = if value.unsigned_abs() <= bound { Ok(value) } else { Err(Error::OutsideSearch(bound)) };
            assert_eq!(search.find(&shares), expected);
        }
    }
    assert_eq!(Search::new(Search::MAX_BOUND + 1).err(), Some(Error::SearchTooLarge(Search::MAX_BOUND + 1)));
}

#[test]
fn messages_of_other_keys_totals_and_roles_are_refused() {
    let (mut servers, mut others) = (Servers::new(3), Servers::new(4));
    let [leader, helper] = servers.offers.clone();
    assert_eq!(PublicKey::join(&[0; 32], &servers.offers), Err(Error::UnprovenKey));
    assert_eq!(PublicKey::join(&CONTEXT, &[helper, leader]), Err(Error::UnprovenKey));

    let (first, second, foreign) = (servers.of_one_value(1), servers.of_one_value(1), others.of_one_value(1));
    assert_eq!(servers.shares[0].decrypt(&foreign), Err(Error::ForeignKey));
    assert_eq!(servers.shares[0].decrypt(&[first[0].clone(), foreign[1].clone()]), Err(Error::Mismatch));
    assert_eq!(servers.shares[0].decrypt(&[first[0].clone(), first[0].clone()]), Err(Error::Mismatch));
    let ([leader, _], [_, helper]) = (servers.decrypt(&first), servers.decrypt(&second));
    assert_eq!(Search::new(5).unwrap().find(&[leader, helper]), Err(Error::Mismatch));
}

#[test]
fn a_ciphertext_is_refused_for_another_stream_round_or_key() {
    let (mut servers, others) = (Servers::new(7), Servers::new(8));
    let bytes = servers.receive(1).encode();
    let (stream, round) = (Origin { stream: b"south", ..ORIGIN }, Origin { round: 5, ..ORIGIN });
    for context in [(&servers.public, stream), (&servers.public, round), (&others.public, ORIGIN)] {
        let refusal = DecodeError::Invalid("proof for this key, stream and round");
        assert_eq!(Ciphertext::decode_with(context, &bytes), Err(refusal));
    }
}

#[test]
fn one_total_never_gives_the_same_contribution_twice() {
    let (mut servers, tree) = (Servers::new(5), Tree::new(CONTEXT, 0, 1).unwrap());
    let [first, second] = servers.contributions([(); 2].map(|()| Total::at(&tree, Role::Leader, 0).unwrap()));
    assert_ne!(first, second);
}

#[test]
fn damage_to_any_message_is_refused() {
    let (mut servers, tree) = (Servers::new(6), Tree::new(CONTEXT, 0, 4).unwrap());
    let (contributions, keys) = (servers.of_one_value(1), share_function(&tree, 1, 1, &mut servers.rng).unwrap());
    let ciphertext = servers.receive(1).encode();
    assert_eq!(ciphertext.len(), 130);
    refuses_damage(&ciphertext, |bytes| Ciphertext::decode_with((&servers.public, ORIGIN), bytes).is_ok());
    refuses_damage(servers.shares[0].encode_secret().expose(), |bytes| KeyShare::decode(bytes).is_ok());
    refuses_damage(&servers.offers[0].encode(), |bytes| Offer::decode(bytes).is_ok());
    refuses_damage(keys[0].encode_secret().expose(), |bytes| Key::decode_with(&tree, bytes).is_ok());
    refuses_damage(&contributions[0].encode(), |bytes| Contribution::decode(bytes).is_ok());
    refuses_damage(&servers.decrypt(&contributions)[0].encode(), |bytes| DecryptionShare::decode(bytes).is_ok());
}
