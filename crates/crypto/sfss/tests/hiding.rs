//! What one server sees must not correlate with the point or the values.
//!
//! Statistics cannot prove secrecy. They catch the slips that break it outright, so each test also
//! shows that it notices a leak of the kind it looks for.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::codec::Encode;
use veilsum_sfss::Node;
use veilsum_sfss::{Channel, Key, Tree, enrol};

const SAMPLES: usize = 4096;
const DEPTH: usize = 6;
/// In standard deviations. Chance passes it once in 10^10 comparisons; the tests make about 10^6.
const THRESHOLD: f64 = 6.5;
const FIRST_LEVEL_BIT: usize = 8 * 35;

/// One bit of every sample.
type Column = [u64; SAMPLES / 64];

fn columns<const N: usize>(samples: impl Iterator<Item = [u8; N]>) -> Vec<Column> {
    let mut columns = vec![[0; SAMPLES / 64]; 8 * N];
    for (sample, bytes) in samples.enumerate() {
        for (bit, column) in columns.iter_mut().enumerate() {
            column[sample / 64] |= u64::from(bytes[bit / 8] >> (bit % 8) & 1) << (sample % 64);
        }
    }
    columns
}

fn word_columns(words: impl Iterator<Item = u64>) -> Vec<Column> {
    columns(words.map(u64::to_le_bytes))
}

fn xor(one: &Column, other: &Column) -> Column {
    std::array::from_fn(|word| one[word] ^ other[word])
}

fn with_all_pairs(bits: &[Column]) -> Vec<Column> {
    let pairs = (0..bits.len()).flat_map(|one| (0..one).map(move |other| xor(&bits[one], &bits[other])));
    bits.iter().copied().chain(pairs).collect()
}

fn leaks(seen: &[Column], secret: &[Column]) -> bool {
    seen.iter().any(|seen| {
        secret.iter().any(|secret| {
            let differing: u32 = xor(seen, secret).iter().map(|word| word.count_ones()).sum();
            (2.0 * f64::from(differing) - SAMPLES as f64).abs() / (SAMPLES as f64).sqrt() > THRESHOLD
        })
    })
}

struct Stream {
    point: u128,
    keys: [Key; 2],
    /// Two rounds of the first value, then the first round of the second value.
    values: [i64; 3],
    ciphertexts: [u64; 3],
}

fn fleet() -> (Tree, Vec<Stream>) {
    let tree = Tree::new([7; 32], 0, DEPTH as u32).unwrap();
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    let streams = (0..SAMPLES).map(|_| {
        let point = rng.random_range(0..1 << DEPTH);
        let values: [i64; 3] = std::array::from_fn(|_| rng.random_range(0..256));
        let (mut encryptor, keys) = enrol(&tree, point, &mut rng).unwrap();
        let first =
            encryptor.encrypt(Channel { depth: DEPTH as u32, value: 0, generation: 0 }, 0, &values[..2]).unwrap();
        let second =
            encryptor.encrypt(Channel { depth: DEPTH as u32, value: 1, generation: 0 }, 0, &values[2..]).unwrap();
        Stream { point, keys, values, ciphertexts: [first[0], first[1], second[0]] }
    });
    let streams = streams.collect();
    (tree, streams)
}

fn key_columns(streams: &[Stream], party: usize) -> Vec<Column> {
    columns::<140>(streams.iter().map(|stream| stream.keys[party].encode_secret().expose()[..].try_into().unwrap()))
}

fn point_columns(streams: &[Stream]) -> Vec<Column> {
    word_columns(streams.iter().map(|stream| stream.point as u64))[..DEPTH].to_vec()
}

/// A level's 128 correction bits, then its flip, then the right child's control correction.
fn level_columns(key: &[Column], level: usize) -> Vec<Column> {
    let mut bits = key[FIRST_LEVEL_BIT + 128 * level..][..128].to_vec();
    let flip = key[FIRST_LEVEL_BIT + 128 * DEPTH + level];
    bits.extend([flip, xor(&bits[0], &flip)]);
    bits
}

#[test]
fn no_bit_of_a_key_nor_pair_of_bits_in_a_level_follows_the_point() {
    let (_, streams) = fleet();
    let point = point_columns(&streams);
    for party in 0..2 {
        let key = key_columns(&streams, party);
        assert!(!leaks(&key, &point));
        for level in 0..DEPTH {
            assert!(!leaks(&with_all_pairs(&level_columns(&key, level)), &point), "level {level}");
        }
    }
}

#[test]
fn a_control_bit_left_in_the_seed_correction_would_be_noticed() {
    let (_, streams) = fleet();
    let point = point_columns(&streams);
    let mut level = level_columns(&key_columns(&streams, 0), 0);
    // Uncleared, that bit equals the control correction of the child off the path.
    let (turn, left, right) = (point[DEPTH - 1], level[0], level[129]);
    level.push(std::array::from_fn(|word| turn[word] & left[word] | !turn[word] & right[word]));
    assert!(!leaks(&level, &point));
    assert!(leaks(&with_all_pairs(&level), &point));
}

#[test]
fn a_servers_shares_look_the_same_at_the_streams_own_node() {
    let (tree, streams) = fleet();
    let mut rng = ChaCha8Rng::seed_from_u64(5);
    let own: Vec<u64> = (0..SAMPLES).map(|_| rng.random_range(0..2)).collect();
    let secret = &word_columns(own.iter().copied())[..1];
    let shares = |parties: &[usize], share: fn(&Node, &Stream) -> u64| {
        word_columns(streams.iter().zip(&own).map(|(stream, &own)| {
            let node = stream.point ^ u128::from(1 - own);
            let nodes = parties.iter().map(|&party| Node::reach(&tree, &stream.keys[party], DEPTH as u32, node));
            nodes.fold(0u64, |sum, node| sum.wrapping_add(share(&node.unwrap(), stream)))
        }))
    };
    let count: fn(&Node, &Stream) -> u64 = |node, _| node.count_share(1);
    let sum: fn(&Node, &Stream) -> u64 = |node, stream| node.sum_share(0, 0..1, stream.ciphertexts[0]);
    for share in [count, sum] {
        assert!(!leaks(&with_all_pairs(&shares(&[0], share)), secret));
        assert!(!leaks(&with_all_pairs(&shares(&[1], share)), secret));
        assert!(leaks(&shares(&[0, 1], share), secret), "both servers together do see it");
    }
}

#[test]
fn ciphertexts_hide_values_even_from_a_server_that_guesses_the_point() {
    let (tree, streams) = fleet();
    // The ciphertexts with the given servers' masks taken off.
    let stripped = |stream: &Stream, parties: &[usize]| {
        let mut words = stream.ciphertexts;
        for &party in parties {
            let node = Node::reach(&tree, &stream.keys[party], DEPTH as u32, stream.point).unwrap();
            for (word, (value, round)) in words.iter_mut().zip([(0, 0), (0, 1), (1, 0)]) {
                *word = word.wrapping_add(node.sum_share(value, round..round + 1, 0));
            }
        }
        words
    };
    // Single values, a window, and the differences that a reused mask would expose.
    let combinations: [[i64; 3]; 5] = [[1, 0, 0], [0, 0, 1], [1, 1, 0], [1, -1, 0], [1, 0, -1]];
    for weights in combinations {
        let combine =
            |words: [u64; 3]| (0..3).fold(0u64, |sum, n| sum.wrapping_add(words[n].wrapping_mul(weights[n] as u64)));
        let secret = &word_columns(streams.iter().map(|stream| combine(stream.values.map(|value| value as u64))))[..8];
        let seen = |parties: &[usize]| word_columns(streams.iter().map(|stream| combine(stripped(stream, parties))));
        for parties in [&[][..], &[0], &[1]] {
            assert!(!leaks(&seen(parties), secret), "{weights:?} as seen by {parties:?}");
        }
        assert!(leaks(&seen(&[0, 1]), secret), "both servers together do see it");
    }
}

#[test]
fn debug_output_holds_no_secret() {
    let tree = Tree::new([7; 32], 0, 2).unwrap();
    let (encryptor, [key, _]) = enrol(&tree, 1, &mut ChaCha8Rng::seed_from_u64(6)).unwrap();
    assert!(format!("{key:?}").contains("root: <secret>"));
    assert!(format!("{encryptor:?}").contains("mask_keys: <secret>"));
    assert_eq!(format!("{:?}", key.encode_secret()), "<secret>");
}
