//! Both back ends against the `aes` crate, and what a server refuses.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use hex_literal::hex;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::codec::{Decode, Encode};
use veilsum_oprf::*;

const KEY: [u8; 16] = hex!("000102030405060708090a0b0c0d0e0f");
const BLOCK: [u8; 16] = hex!("00112233445566778899aabbccddeeff");
const OUTPUT: [u8; 16] = hex!("69c4e0d86a7b0430d8cdb78070b4c55a");

fn rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

fn quorums(servers: u8, threshold: u8) -> impl Iterator<Item = Quorum> {
    Committee::new(servers, threshold).unwrap().quorums()
}

fn assert_is_aes(protocol: &Protocol, quorums: impl Iterator<Item = Quorum>) {
    let rng = &mut rng(1);
    for quorum in quorums {
        assert_eq!(run(protocol, quorum, &KEY, &BLOCK, rng).unwrap(), OUTPUT, "{quorum}");
        let (key, blocks): ([u8; 16], [[u8; 16]; 2]) = rng.random();
        let mut expected = blocks.map(aes::Block::from);
        aes::Aes128::new(&key.into()).encrypt_blocks(&mut expected);
        assert_eq!(run(protocol, quorum, &key, blocks.as_flattened(), rng).unwrap(), expected.concat(), "{quorum}");
    }
}

#[test]
fn tables_give_aes_for_every_quorum() {
    assert_is_aes(&Protocol::tables(), quorums(3, 2).chain(quorums(5, 3)).chain(quorums(10, 10)));
}

#[test]
fn lwe_gives_aes_for_every_quorum() {
    let protocol = Protocol::lwe(&Circuit::aes());
    assert_is_aes(&protocol, quorums(3, 2).chain(quorums(5, 3)).chain(quorums(10, 10)));
    assert_eq!((Circuit::aes().gate_counts().0, protocol.rounds()), (7200, 40));
    assert!(protocol.statistical_bits().unwrap() > 41.0);
}

#[test]
fn the_protocols_keep_the_ids_that_stored_material_names() {
    let ids = [Protocol::tables(), Protocol::lwe(&Circuit::aes())].map(|protocol| protocol.id());
    assert_eq!(
        ids,
        [
            hex!("8a042b724f2022bc8439efc8a299f04f608fb6374b25c1a5bd94527dcf54a268"),
            hex!("161f8d8a9a3f0c58d5ba36b97917bfb0dc1560efb05dffff4cdfca530ea7356e")
        ]
    );
}

#[test]
fn a_key_with_any_bit_changed_is_refused() {
    let key =
        Dealer::new(Committee::new(3, 2).unwrap(), &mut rng(1)).unwrap().server_keys().next().unwrap().encode_secret();
    assert!(ServerKey::decode(key.expose()).is_ok());
    for bit in 0..8 * key.expose().len() {
        let mut bytes = key.expose().clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(ServerKey::decode(&bytes).is_err(), "{bit}");
    }
}

#[test]
fn a_table_at_every_gate_gives_the_same() {
    let quorum = quorums(2, 2).next().unwrap();
    assert_eq!(
        run(&Protocol::lwe_without_free_xor(&Circuit::aes()), quorum, &KEY, &BLOCK, &mut rng(1)).unwrap(),
        OUTPUT
    );
}

#[test]
#[ignore = "needs the public data sets in VEILSUM_DATA"]
fn the_well_known_circuits_need_no_options() {
    let folder = std::env::var("VEILSUM_DATA").unwrap();
    let read = |name: &str| {
        let text = std::fs::read_to_string(format!("{folder}/circuits/{name}")).unwrap();
        Protocol::lwe(&Circuit::parse(&text, WireOrder::default()).unwrap())
    };
    for (name, rounds) in [("AES-non-expanded.txt", 40), ("aes_128.txt", 60)] {
        let protocol = read(name);
        assert_is_aes(&protocol, quorums(3, 2).chain(quorums(5, 3)));
        assert_eq!(protocol.rounds(), rounds);
    }
    let (adder, rng) = (read("adder64.txt"), &mut rng(2));
    for quorum in quorums(3, 2).chain(quorums(5, 3)) {
        let [left, right]: [u64; 2] = rng.random();
        let sum = run(&adder, quorum, &left.to_be_bytes(), &right.to_be_bytes(), rng).unwrap();
        assert_eq!(sum, left.wrapping_add(right).to_be_bytes());
    }
}

/// The first step of one of two servers, on the same preprocessing batch each time.
fn begin(protocol: &Protocol, server: usize, batch: Batch<'_>, blocks: &[u8]) -> Result<Step, Error> {
    let quorum = quorums(2, 2).next().unwrap();
    let dealer = Dealer::with_key(quorum.committee(), &KEY, &mut rng(1))?;
    let dealer = Dealer::decode(dealer.encode_secret().expose())?;
    let key = ServerKey::decode(dealer.server_keys().nth(server).unwrap().encode_secret().expose())?;
    let material = Material::open(&key, &dealer.deal(&Protocol::tables(), quorum, 1024, &mut rng(2))?[server])?;
    Evaluation::begin(&key, protocol, material, &batch, blocks, &mut rng(3))
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, cause: &str) {
    assert!(result.as_ref().is_err_and(|error| error.to_string().contains(cause)), "{result:?}");
}

#[test]
fn a_message_counts_only_unchanged_and_in_its_own_batch_and_round() {
    let start =
        |server, items, context| begin(&Protocol::tables(), server, Batch::new(items, context), &BLOCK).unwrap();
    let step = |message: &[&[u8]]| start(0, 0..1, b"ann").next.unwrap().step(message);
    let good = start(1, 0..1, b"ann").bytes;
    let mut changed = good.clone();
    changed[8] ^= 1;
    for message in [changed, start(1, 1..2, b"ann").bytes, start(1, 0..1, b"bo").bytes, start(0, 0..1, b"ann").bytes] {
        assert_refused(step(&[&message]), "was changed, or is of another batch");
    }
    assert_refused(step(&[&good]).unwrap().next.unwrap().step(&[&good]), "another batch or round");
    assert_refused(step(&[]), "one message from each");
}

#[test]
fn material_fits_one_server_one_protocol_and_its_own_items() {
    let batch = |items| Batch::new(items, b"");
    assert_refused(begin(&Protocol::lwe(&Circuit::aes()), 0, batch(0..1), &BLOCK), "another circuit");
    assert_refused(begin(&Protocol::tables(), 0, batch(1024..1025), &BLOCK), "an item for each");
    assert_refused(begin(&Protocol::tables(), 0, batch(0..1), &BLOCK[1..]), "not blocks of 128 bits");

    let quorum = quorums(4, 2).next().unwrap();
    let dealer = Dealer::new(quorum.committee(), &mut rng(1)).unwrap();
    let parcels = dealer.deal(&Protocol::tables(), quorum, 1, &mut rng(2)).unwrap();
    let opened = |key: ServerKey| parcels.iter().map(|parcel| Material::open(&key, parcel).is_ok()).collect::<Vec<_>>();
    assert_eq!(
        dealer.server_keys().map(opened).collect::<Vec<_>>(),
        [[true, false], [false, true], [false; 2], [false; 2]]
    );
    assert_refused(Committee::new(3, 1), "no threshold of 1");
    assert_refused(quorum.committee().quorum(&[2, 2]), "no quorum");
}

#[test]
fn what_is_opened_is_uniform_whatever_the_input() {
    let shares = [0, 1].map(|server| begin(&Protocol::tables(), server, Batch::new(0..1024, b""), &[0; 16384]));
    let [one, other] = shares.map(|step| step.unwrap().bytes[6..][..16384].to_vec());
    let mut counts = [0.0f64; 256];
    for (one, other) in one.iter().zip(&other) {
        counts[usize::from(one ^ other)] += 1.0;
    }
    let chi_square: f64 = counts.iter().map(|count| (count - 64.0).powi(2) / 64.0).sum();
    assert!((180.0..330.0).contains(&chi_square), "{chi_square}");
}

#[test]
fn the_hashes_around_aes_are_pinned() {
    assert_eq!(block_of(b"MAC000002"), hex!("a41f8cc2fbc702179e020e8ae74a5061"));
    assert_eq!(output_of(b"MAC000002", &OUTPUT)[..16], hex!("17ce436e418c1d4292d5300156ab8380"));
}
