//! The reference against plain sums, and the tuned evaluator against the reference.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::Role;
use veilsum_core::codec::{DecodeWith, Encode};
use veilsum_core::tile::{Backend, WIDTH};
use veilsum_sfss::Node;
use veilsum_sfss::plain::share_point;
use veilsum_sfss::{Channel, Encryptor, Error, Evaluator, Key, KeyStore, Memo, NodeSet, Tally, Tree, enrol};

fn rng() -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(3)
}

fn tree(depth: u32) -> Tree {
    Tree::new([1; 32], 0, depth).unwrap()
}

fn total(words: &[u64]) -> u64 {
    words.iter().fold(0, |sum, word| sum.wrapping_add(*word))
}

fn combined(tree: &Tree, keys: &[Key; 2], depth: u32, node: u128, share: impl Fn(&Node) -> u64) -> i64 {
    total(&keys.each_ref().map(|key| share(&Node::reach(tree, key, depth, node).unwrap()))) as i64
}

#[test]
fn every_window_opens_at_the_streams_own_node_and_nowhere_else() {
    let tree = tree(4).with_lane(0).unwrap().with_lane(2).unwrap();
    let values = [7, -20, 0, i64::MAX, 1];
    for point in 0..16 {
        let (mut encryptor, keys) = enrol(&tree, point, &mut rng()).unwrap();
        for depth in [0, 2, 4] {
            let sent = encryptor.encrypt(Channel { depth, value: 3, generation: 0 }, -2, &values).unwrap();
            for node in 0..1 << depth {
                let own = i64::from(node == point >> (4 - depth));
                assert_eq!(combined(&tree, &keys, depth, node, |node| node.count_share(9)), 9 * own);
                for (start, end) in (0..5).flat_map(|start| (start + 1..=5).map(move |end| (start, end))) {
                    let plain = values[start..end].iter().fold(0i64, |sum, value| sum.wrapping_add(*value));
                    let share =
                        |node: &Node| node.sum_share(3, start as i64 - 2..end as i64 - 2, total(&sent[start..end]));
                    assert_eq!(combined(&tree, &keys, depth, node, share), plain * own);
                }
            }
        }
    }
}

#[test]
fn a_gap_needs_each_run_unmasked() {
    let tree = tree(1);
    let (mut encryptor, keys) = enrol(&tree, 1, &mut rng()).unwrap();
    let channel = Channel { depth: 1, value: 0, generation: 0 };
    let late = total(&encryptor.encrypt(channel, 3, &[30, 40]).unwrap());
    let early = total(&encryptor.encrypt(channel, 0, &[1, 2]).unwrap());

    let as_in_the_paper = |node: &Node| node.sum_share(0, 0..5, early.wrapping_add(late));
    assert_ne!(combined(&tree, &keys, 1, 1, as_in_the_paper), 73);
    let by_runs = |node: &Node| node.sum_share(0, 0..2, early).wrapping_add(node.sum_share(0, 3..5, late));
    assert_eq!(combined(&tree, &keys, 1, 1, by_runs), 73);
}

#[test]
fn a_plain_point_function_shares_its_value() {
    let tree = tree(3);
    let keys = share_point(&tree, 6, -77, &mut rng()).unwrap();
    let values: Vec<i64> = (0..8).map(|node| combined(&tree, &keys, 3, node, |node| node.count_share(1))).collect();
    assert_eq!(values, [0, 0, 0, 0, 0, 0, -77, 0]);
}

/// Random runs and counts, in and out of stream order, on every back end and for both roles.
fn check_evaluator(tree: &Tree, depth: u32, streams: usize, runs_per_stream: usize) {
    const CELLS: usize = 3;
    let rng = &mut rng();
    let random_node = |rng: &mut ChaCha8Rng, bits: u32| rng.random::<u128>().checked_shr(128 - bits).unwrap_or(0);
    let points: Vec<u128> = (0..streams).map(|_| random_node(rng, tree.depth())).collect();
    let keys: Vec<[Key; 2]> = points.iter().map(|&point| enrol(tree, point, rng).unwrap().1).collect();

    let mut wanted: Vec<u128> = (0..9).map(|_| random_node(rng, depth)).collect();
    wanted.push(points[0].checked_shr(tree.depth() - depth).unwrap_or(0));
    wanted.sort_unstable();
    wanted.dedup();
    let wanted: Vec<(u128, u32)> = wanted.into_iter().map(|node| (node, rng.random_range(0..3))).collect();
    let nodes = NodeSet::new(tree, depth, wanted.iter().rev().copied()).unwrap();

    let mut work = Vec::new();
    for stream in (0..streams).chain([0, streams - 1, streams / 2]) {
        let mut round = -5;
        for _ in 0..rng.random_range(runs_per_stream / 2..=runs_per_stream) {
            let start = round + i64::from(rng.random_bool(0.2));
            round = start + rng.random_range(1..4);
            let value = u32::from(rng.random_bool(0.1));
            work.push((stream, value, start..round, rng.random::<u64>(), rng.random_range(0..CELLS)));
        }
    }

    for (party, role) in Role::BOTH.into_iter().enumerate() {
        let mut expected = vec![Tally::default(); nodes.groups() * CELLS];
        for &(node, group) in &wanted {
            let views: Vec<Node> =
                keys.iter().map(|keys| Node::reach(tree, &keys[party], depth, node).unwrap()).collect();
            for (stream, value, rounds, sum, cell) in &work {
                let tally = &mut expected[group as usize * CELLS + cell];
                let count = (rounds.end - rounds.start) as u64 + u64::from(*value) * 11;
                tally.sum = tally.sum.wrapping_add(views[*stream].sum_share(*value, rounds.clone(), *sum));
                tally.count = tally.count.wrapping_add(views[*stream].count_share(count));
            }
        }

        let mut store = KeyStore::new(tree.clone(), role);
        for (stream, keys) in keys.iter().enumerate() {
            assert_eq!(store.insert(&keys[party]), Ok(stream));
        }
        for backend in Backend::available() {
            let mut evaluator = Evaluator::new(backend, &store, &nodes, CELLS);
            for (stream, value, rounds, sum, cell) in &work {
                evaluator.add_run(*stream, *value, rounds.clone(), *sum, *cell);
                if *value == 1 {
                    evaluator.add_count(*stream, 11, *cell);
                }
            }
            assert_eq!(evaluator.finish(), expected, "{backend}, {role}, depth {depth}, {streams} streams");
        }
    }
}

#[test]
fn the_evaluator_matches_the_reference_at_tile_edges() {
    for streams in [1, 2, WIDTH - 1, WIDTH, WIDTH + 1, 3 * WIDTH + 7] {
        check_evaluator(&tree(6), 6, streams, 5);
    }
}

#[test]
fn the_evaluator_matches_the_reference_at_every_kind_of_depth() {
    for depth in [0, 1, 32, 63, 64, 65, 128] {
        check_evaluator(&tree(depth), depth, 5, 3);
    }
    for lane in [0, 7, 70] {
        check_evaluator(&tree(90).with_lane(7).unwrap().with_lane(lane).unwrap(), lane, 5, 3);
    }
}

#[test]
fn the_evaluator_matches_the_reference_when_its_queue_overflows() {
    check_evaluator(&tree(2), 2, 2, 10_000);
}

#[test]
fn a_round_is_encrypted_once() {
    let (mut encryptor, _) = enrol(&tree(2), 1, &mut rng()).unwrap();
    let channel = Channel { depth: 2, value: 0, generation: 0 };
    encryptor.encrypt(channel, 10, &[1, 2]).unwrap();
    assert_eq!(encryptor.encrypt(channel, 11, &[2]), Err(Error::Spent(11)));
    assert_eq!(encryptor.encrypt(channel, 8, &[1, 2, 3]), Err(Error::Spent(10)));
    assert!(encryptor.encrypt(channel, 8, &[1, 2]).is_ok(), "the refusal spent nothing");
    assert!(encryptor.encrypt(Channel { value: 1, ..channel }, 10, &[1]).is_ok());
    assert_eq!(encryptor.encrypt(channel, i64::MAX, &[1]), Err(Error::RoundOverflow));
}

#[test]
fn a_state_with_several_lanes_and_values_is_read_back() {
    let tree = tree(3).with_lane(1).unwrap();
    let (mut encryptor, _) = enrol(&tree, 1, &mut rng()).unwrap();
    let channels = [(1, 0), (3, 0), (1, 1), (3, 1)].map(|(depth, value)| Channel { depth, value, generation: 0 });
    for channel in channels {
        encryptor.encrypt(channel, 10, &[1]).unwrap();
    }
    let mut restored = Encryptor::decode_with(&tree, encryptor.encode_secret().expose()).unwrap();
    for channel in channels {
        assert_eq!(restored.encrypt(channel, 10, &[2]), Err(Error::Spent(10)));
    }
}

#[test]
fn misuse_is_refused() {
    let tree = tree(3);
    assert_eq!(Tree::new([0; 32], 0, 129), Err(Error::TooDeep(129)));
    assert_eq!(enrol(&tree, 8, &mut rng()).err(), Some(Error::OutsideTree(3)));
    assert_eq!(NodeSet::new(&tree, 3, [(8, 0)]).err(), Some(Error::OutsideTree(3)));
    assert_eq!(NodeSet::new(&tree, 3, [(1, 0), (1, 1)]).err(), Some(Error::RepeatedNode));
    assert_eq!(NodeSet::new(&tree, 2, [(1, 0)]).err(), Some(Error::NoLane(2)));

    let (_, [leader_key, helper_key]) = enrol(&tree, 7, &mut rng()).unwrap();
    assert_eq!(KeyStore::new(tree, Role::Leader).insert(&helper_key), Err(Error::ForeignKey));
    let other_task = Tree::new([2; 32], 0, 3).unwrap();
    assert_eq!(KeyStore::new(other_task, Role::Leader).insert(&leader_key), Err(Error::ForeignKey));
}

#[test]
fn the_evaluator_matches_the_reference_across_lanes_and_from_its_memos() {
    const STREAMS: usize = 2 * WIDTH + 3;
    let (tree, rng) = (tree(9).with_lane(2).unwrap().with_lane(5).unwrap(), &mut rng());
    let keys: Vec<Key> = (0..STREAMS)
        .map(|_| enrol(&tree, rng.random_range(0..512), rng).unwrap().1.into_iter().last().unwrap())
        .collect();
    let wanted: Vec<(u32, u128, u32)> =
        tree.cover(21..=470).map(|(depth, node)| (depth, node, rng.random_range(0..2))).collect();
    let (nodes, mut store) =
        (NodeSet::across_lanes(&tree, wanted.clone()).unwrap(), KeyStore::new(tree.clone(), Role::Helper));
    for key in keys.iter() {
        drop(store.insert(key));
    }
    let sum = |stream: usize, first: i64, lane: usize| (stream as u64 + 1).wrapping_mul(first as u64) << (20 * lane);

    for backend in Backend::available() {
        let mut memos: Vec<Memo> = (0..2).map(|_| Memo::default()).collect();
        for runs in [[1..3, 3..4, 7..9], [2..5, 6..7, 9..10]] {
            let (mut evaluator, mut expected) = (Evaluator::new(backend, &store, &nodes, 1), [0u64; 2]);
            evaluator.remember(1, &mut memos);
            for (stream, rounds) in (0..STREAMS).flat_map(|stream| runs.clone().map(|rounds| (stream, rounds))) {
                evaluator.add_run_in_lanes(stream, (0, 0), rounds.clone(), |lane| sum(stream, rounds.start, lane), 0);
                for &(depth, node, group) in &wanted {
                    let sum = sum(stream, rounds.start, tree.lanes().binary_search(&depth).unwrap());
                    let share =
                        Node::reach(&tree, &keys[stream], depth, node).unwrap().sum_share(0, rounds.clone(), sum);
                    expected[group as usize] = expected[group as usize].wrapping_add(share);
                }
            }
            assert_eq!(evaluator.finish().iter().map(|tally| tally.sum).collect::<Vec<_>>(), expected, "{backend}");
        }
    }
}
