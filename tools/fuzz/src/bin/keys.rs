//! The keys and states of streaming FSS and of dealt sums. What decodes is used, and must encode to the same bytes.

#![no_main]

use std::sync::Arc;

use veilsum_core::codec::DecodeWith;
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::tile::Backend;
use veilsum_fuzz::{Damage, Outcome, rng, run_damaged};
use veilsum_psa::{Aggregator, Group, Party, Terms, deal};
use veilsum_sfss::lattice::{self, Family, Function, Parameters, Scheme};
use veilsum_sfss::{Channel, Encryptor, Key, Node, Tree, enrol, stateless, weighted};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, input)) = input.split_first() else { return };
    run_damaged(input, [lanes, other_streams, lattice, dealt][usize::from(choice) % 4]);
});

/// Decodes a value's bytes after any damage.
macro_rules! stored {
    ($damage:ident, $value:expr, $decode:expr) => {{
        let bytes = $damage.pass($value.encode_secret().expose());
        let value = $decode(&bytes[..])?;
        assert_eq!(value.encode_secret().expose(), &bytes);
        value
    }};
}

fn lanes(damage: &Arc<Damage>) -> Outcome {
    let (tree, channel) = (Tree::new([0; 32], 0, 5)?.with_lane(2)?, Channel { value: 0, depth: 5, generation: 0 });
    let (mut encryptor, [key, _]) = enrol(&tree, 9, &mut rng())?;
    encryptor.encrypt(channel, 0, &[1, 2])?;
    encryptor.encrypt(Channel { depth: 2, ..channel }, 0, &[1, 2])?;
    let words = stored!(damage, encryptor, |bytes| Encryptor::decode_with(&tree, bytes)).encrypt(channel, 3, &[4])?;
    Node::reach(&tree, &stored!(damage, key, |bytes| Key::decode_with(&tree, bytes)), 5, 9)?
        .transcipher(0, 3, &words)?;
    Ok(())
}

fn other_streams(damage: &Arc<Damage>) -> Outcome {
    let (tree, rng) = (Tree::new([0; 32], 0, 5)?, &mut rng());
    let (mut encryptor, [key, _]) = weighted::enrol(&tree, 9, 3, rng)?;
    encryptor.encrypt(0, &[1])?;
    let words = stored!(damage, encryptor, weighted::Encryptor::decode).encrypt(3, &[4])?;
    stored!(damage, key, |bytes| weighted::Key::decode_with(&tree, bytes)).sum_share(&tree, 9, 3, &words)?;
    stored!(damage, stateless::enrol(&tree, 9, rng)?.0, stateless::Encryptor::decode).encrypt(1, rng)?;
    Ok(())
}

fn lattice(damage: &Arc<Damage>) -> Outcome {
    let scheme = Scheme::new([0; 32], Parameters::secure(32, 8)?, Family::points(2, 1))?;
    let (mut encryptor, [key, _]) = scheme.enrol(&Function::Points(vec![(1, 1)]), &mut rng())?;
    encryptor.encrypt(0, 0, &[1])?;
    let words =
        stored!(damage, encryptor, |bytes| lattice::Encryptor::decode_with(scheme.prf(), bytes)).encrypt(0, 3, &[4])?;
    let mut total = scheme.total(key.role(), 1, 0)?;
    total.add(&stored!(damage, key, |bytes| lattice::FunctionKey::decode_with(&scheme, bytes)), &[(3, &words[..])])?;
    Ok(total.finish().map(drop)?)
}

fn dealt(damage: &Arc<Damage>) -> Outcome {
    let group = Group::new(Terms::new("", veilsum_psa::Scheme::Lattice, 2, 1, 0..=9), Backend::fastest())?;
    let dealt = deal(&group, &mut rng())?;
    let mut tally = Aggregator::decode(&group, &damage.pass(dealt.aggregator.expose()))?.tally("")?;
    for key in &dealt.parties {
        let mut party = Party::decode(&group, &damage.pass(key.expose()))?;
        tally.add(party.position(), &damage.pass(&party.encrypt("", &[1], &mut rng())?))?;
    }
    Ok(tally.finish().map(drop)?)
}
