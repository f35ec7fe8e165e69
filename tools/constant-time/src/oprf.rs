//! The threshold OPRF: the key, the block, the dealer's coins and the servers' material are secret.

use veilsum_core::codec::{Decode, Encode};
use veilsum_core::taint::{mark_public, mark_secret};
use veilsum_oprf::{Batch, Circuit, Committee, Dealer, Evaluation, Material, Protocol, ServerKey, Step, WireOrder};
use veilsum_oprf::{combine, split};

use crate::{Outcome, rng, secret, sent};

/// (k₀ ∧ b₀) ⊕ b₁, and that ∧ k₁, for a key and a block of a byte each.
const CIRCUIT: &str = "3 19\n2 8 8\n1 2\n2 1 0 8 16 AND\n2 1 16 9 17 XOR\n2 1 17 1 18 AND";

pub(crate) fn run() -> Outcome {
    // FIPS 197, appendix C.1.
    let (key, block) = (0x000102030405060708090a0b0c0d0e0f_u128, 0x00112233445566778899aabbccddeeff_u128);
    let output = evaluate(&Protocol::tables(), &secret(key.to_be_bytes()), &secret(block.to_be_bytes()))?;
    assert_eq!(output, 0x69c4e0d86a7b0430d8cdb78070b4c55a_u128.to_be_bytes());
    assert_eq!(
        evaluate(&Protocol::lwe(&Circuit::parse(CIRCUIT, WireOrder::default())?), &secret([3]), &secret([1]))?,
        [3]
    );
    Ok(())
}

/// A server's key and material, as `docs/formats.md` lays them out. What seals them is public here, so that the lengths
/// inside are too.
fn delivered(key: &ServerKey, mut parcel: Vec<u8>) -> Outcome<(ServerKey, Material)> {
    const KEYS: usize = 22 + 2 + 56;
    const BULK: usize = KEYS + 64 + 5;
    let mut key = ServerKey::decode(&sent(key.encode_secret().expose().clone()))?.encode_secret();
    mark_secret(&mut key.expose_mut()[69..]);
    mark_public(&mut parcel[..]);
    let tag = parcel.len() - 16;
    mark_secret(&mut parcel[KEYS..KEYS + 64]);
    parcel[..tag].get_mut(BULK..).into_iter().for_each(mark_secret);
    let key = ServerKey::decode(key.expose())?;
    let material = open_parcel(&key, &parcel)?;
    Ok((key, material))
}

/// `known.supp` names it.
#[inline(never)]
fn open_parcel(key: &ServerKey, parcel: &[u8]) -> Outcome<Material> {
    Ok(Material::open(key, parcel)?)
}

fn evaluate(protocol: &Protocol, key: &[u8], block: &[u8]) -> Outcome<Vec<u8>> {
    let (quorum, rng) = (Committee::new(3, 2)?.quorum(&[1, 2])?, &mut rng());
    let (dealer, batch) = (Dealer::with_key(quorum.committee(), key, rng)?, Batch::new(0..1, &[]));
    let servers = dealer.server_keys().zip(dealer.deal(protocol, quorum, 1, rng)?);
    let mut steps: Vec<Step> = vec![];
    for ((key, parcel), share) in servers.zip(split(protocol, quorum, block, rng)?) {
        let (key, material) = delivered(&key, parcel)?;
        steps.push(Evaluation::begin(&key, protocol, material, &batch, share.expose(), rng)?);
    }
    loop {
        let messages: Vec<Vec<u8>> = steps.iter().map(|step| sent(step.bytes.clone())).collect();
        let Some(evaluations) = steps.into_iter().map(|step| step.next).collect::<Option<Vec<Evaluation>>>() else {
            return Ok(combine(protocol, quorum, &[&messages[0], &messages[1]])?);
        };
        let answered = evaluations.into_iter().zip(messages.iter().rev());
        steps = answered.map(|(evaluation, message)| evaluation.step(&[message])).collect::<Result<_, _>>()?;
    }
}
