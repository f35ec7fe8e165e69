//! Every operation against plain arithmetic, and the sessions that carry them.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};
use veilsum_core::Role;
use veilsum_twoparty::{Error, Party, Session, SharedBits, play_both};

fn sessions<T, Running>(
    inputs: [Vec<u64>; 2],
    program: impl FnOnce(Party, Vec<u64>) -> Running + Clone + Send + 'static,
) -> [Session<T>; 2]
where
    Running: Future<Output = Result<T, Error>> + Send,
{
    Role::BOTH.map(|role| {
        let (input, program) = (inputs[role.index()].clone(), program.clone());
        let rng = &mut ChaCha8Rng::seed_from_u64(role.index() as u64);
        Session::new(role, b"test", rng, move |party| program(party, input)).unwrap()
    })
}

fn play<T>([leader, helper]: [Session<T>; 2]) -> [T; 2] {
    play_both(leader, helper).unwrap()
}

fn sums([leader, helper]: &[Vec<u64>; 2]) -> Vec<u64> {
    leader.iter().zip(helper).map(|(one, other)| one.wrapping_add(*other)).collect()
}

fn truths([leader, helper]: &[SharedBits; 2]) -> Vec<bool> {
    leader.expose().iter().zip(helper.expose()).map(|(one, other)| one != other).collect()
}

fn low(value: u64, bits: u32) -> u64 {
    (u128::from(value) % (1 << bits)) as u64
}

/// Zero, the ends and the sign bit of words of these sizes, their neighbours, and a few others.
fn edges(sizes: &[u32]) -> Vec<u64> {
    let mut rng = ChaCha8Rng::seed_from_u64(7);
    let powers = sizes.iter().flat_map(|&bits| [1u128 << bits, 1 << bits >> 1]).chain([0]);
    let near = powers.flat_map(|power| [-1, 0, 1].map(|step| (power as u64).wrapping_add_signed(step)));
    near.chain((0..6).map(|_| rng.random())).collect()
}

/// Each value, split in such a way that the leader's share is each of `firsts`.
fn shared(values: &[u64], firsts: &[u64]) -> [Vec<u64>; 2] {
    let splits = values.iter().flat_map(|value| firsts.iter().map(|&first| (first, value.wrapping_sub(first))));
    <(Vec<u64>, Vec<u64>)>::from_iter(splits).into()
}

#[test]
fn a_bit_survives_only_if_none_of_its_vetoes_is_set() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    // The first 64 vetoes are clear and the others set. Each bit has a run of them, of any length up to `most`.
    let plain: Vec<u64> = (0..200).map(|_| rng.random_range(0..2)).chain((0..128).map(|veto| veto / 64)).collect();
    let masks: Vec<u64> = plain.iter().map(|_| rng.random_range(0..2)).collect();
    let inputs = [plain.iter().zip(&masks).map(|(bit, mask)| bit ^ mask).collect(), masks];
    for most in [0, 1, 3, 4, 63, 64] {
        let runs: Vec<_> = (0..200)
            .map(|bit| (rng.random_range(0..=64), most.min(bit)))
            .map(|(first, len)| first..first + len)
            .collect();
        let pairs: Vec<(u32, u32)> =
            runs.iter().zip(0..).flat_map(|(run, bit)| run.clone().map(move |veto| (bit, veto))).collect();
        let survivors = play(sessions(inputs.clone(), move |mut party, shares| async move {
            let [bits, vetoes] =
                [&shares[..200], &shares[200..]].map(|own| own.iter().map(|&share| share == 1).collect());
            party.unless_any(&bits, &vetoes, &pairs).await
        }));
        let expected: Vec<bool> = runs.iter().zip(&plain).map(|(run, &bit)| bit == 1 && run.end <= 64).collect();
        assert_eq!(truths(&survivors), expected, "{most}");
    }
}

#[test]
fn comparison_agrees_with_plain_arithmetic_at_every_width() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut pairs: Vec<(u64, u64)> = (0..256).map(|pair| (pair / 16, pair % 16)).collect();
    for bit in 0..64 {
        // Equal above one bit, which decides against all the lower ones.
        let (above, below) = (rng.random::<u64>() << bit << 1, (1 << bit) - 1);
        let (greater, less) = (above | 1 << bit, above | below);
        pairs.extend([(greater, less), (less, greater), (less, less), (0, !below), (u64::MAX, !(1 << bit))]);
    }
    let inputs = <(Vec<u64>, Vec<u64>)>::from_iter(pairs.clone()).into();
    let [leader, helper] = play(sessions(inputs, |mut party, values| async move {
        let mut results = Vec::new();
        for bits in 0..=64 {
            results.push(party.greater_than(&values, bits).await?);
        }
        Ok(results)
    }));
    for (results, bits) in leader.into_iter().zip(helper).zip(0..) {
        let expected: Vec<bool> = pairs.iter().map(|&(one, other)| low(one, bits) > low(other, bits)).collect();
        assert_eq!(truths(&results.into()), expected, "{bits} bits");
    }
}

#[test]
fn a_threshold_is_met_exactly_from_itself_on_however_the_shares_wrap() {
    for (threshold, bits) in [(0, 0), (1, 1), (10, 4), (10, 17), (-3, 20), (0, 63)] {
        let reach = 1i128 << bits;
        let differences = [-reach, 1 - reach, -1, 0, 1, reach - 1].into_iter().filter(|&difference| difference < reach);
        let values: Vec<u64> = differences.map(|difference| (i128::from(threshold) + difference) as u64).collect();
        let inputs = shared(&values, &edges(&[bits, bits + 1, 64]));
        let expected: Vec<bool> = sums(&inputs).into_iter().map(|value| value as i64 >= threshold).collect();
        let program =
            move |mut party: Party, shares: Vec<u64>| async move { party.at_least(&shares, threshold, bits).await };
        assert_eq!(truths(&play(sessions(inputs, program))), expected, "{threshold} in {bits} bits");
    }
}

#[test]
fn truncation_is_exact_at_zero_the_wrap_and_the_sign_bit() {
    for (bits, dropped) in [(64, 0), (64, 1), (64, 17), (64, 63), (40, 13), (32, 31), (7, 3), (1, 0)] {
        let edges = edges(&[bits, dropped, 64]);
        let inputs = shared(&edges, &edges);
        let values = sums(&inputs);
        let [(leader, leader_signed), (helper, helper_signed)] =
            play(sessions(inputs, move |mut party, shares| async move {
                let unsigned = party.truncate(&shares, bits, dropped).await?.expose().clone();
                Ok((unsigned, party.truncate_signed(&shares, bits, dropped).await?.expose().clone()))
            }));
        let unsigned: Vec<u64> = values.iter().map(|&value| low(value, bits) >> dropped).collect();
        let signed = values.iter().map(|&value| ((value << (64 - bits)) as i64 >> (64 - bits) >> dropped) as u64);
        assert_eq!(sums(&[leader, helper]), unsigned, "{bits} bits less {dropped}");
        assert_eq!(sums(&[leader_signed, helper_signed]), signed.collect::<Vec<u64>>(), "{bits} bits less {dropped}");
    }
}

/// Over both parties: 0 as 0 and 0, 1 in both ways, and 0 as 1 and 1.
fn four_bits(party: &Party) -> SharedBits {
    (0..4).map(|bit| bit >> party.role().index() & 1 == 1).collect()
}

#[test]
fn bits_become_words() {
    let outputs = play(sessions([vec![], vec![]], |mut party, _| async move {
        Ok(party.to_arithmetic(&four_bits(&party)).await?.expose().clone())
    }));
    assert_eq!(sums(&outputs), [0, 1, 1, 0]);
}

#[test]
fn selection_keeps_or_zeroes_and_its_shares_are_fresh_either_way() {
    let inputs = shared(&edges(&[8, 64]), &[0; 100]);
    let values = sums(&inputs);
    let outputs = play(sessions(inputs, |mut party, mut words| async move {
        party.select(&four_bits(&party), &mut words, |word| word % 4).await?;
        Ok(words)
    }));
    let kept = values.iter().enumerate().map(|(word, value)| value * [0, 1, 1, 0][word % 4]);
    assert_eq!(sums(&outputs), kept.collect::<Vec<u64>>());
    for shares in outputs {
        assert_eq!(shares.iter().collect::<std::collections::HashSet<_>>().len(), values.len());
    }
}

#[test]
fn one_share_of_an_outcome_is_a_coin_toss() {
    let inputs = shared(&[3], &[0; 4000]);
    for bits in play(sessions(inputs, |mut party, shares| async move { party.at_least(&shares, 10, 12).await })) {
        assert!((1880..2120).contains(&bits.expose().iter().filter(|&&share| share == 1).count()));
    }
}

fn gate(inputs: [Vec<u64>; 2]) -> [Session<Vec<u64>>; 2] {
    sessions(inputs, |mut party, mut shares| async move {
        let large = party.at_least(&shares, 10, 17).await?;
        party.select(&large, &mut shares, |word| word).await?;
        Ok(shares)
    })
}

fn message_lengths(inputs: [Vec<u64>; 2]) -> Vec<usize> {
    let (mut sessions, mut message, mut lengths, mut finished) = (gate(inputs), None, Vec::new(), 0);
    while finished < 2 {
        let step = sessions[lengths.len() % 2].step(message.as_deref()).unwrap();
        finished += usize::from(step.output.is_some());
        lengths.push(step.message.len());
        message = Some(step.message);
    }
    lengths
}

#[test]
fn round_trips_do_not_grow_with_the_batch_and_lengths_do_not_depend_on_values() {
    let counts = [0, 1, 20_000].map(|batch| message_lengths(shared(&vec![9; batch], &[5])).len());
    assert_eq!(counts, [counts[0]; 3]);
    assert_eq!(counts[0], 9, "four round trips, and the last step of the leader");
    assert_eq!(message_lengths(shared(&[0; 50], &[0])), message_lengths(shared(&[70_000; 50], &[u64::MAX])));
}

#[test]
fn a_repeated_or_damaged_message_is_refused_and_does_no_harm() {
    let [mut leader, mut helper] = gate(shared(&[9, 10], &[77]));
    assert_eq!(helper.step(None).unwrap_err(), Error::OutOfTurn);
    let first = leader.step(None).unwrap().message;
    assert!(matches!(helper.step(Some(&first[..20])), Err(Error::Decode(_))));
    let mut message = helper.step(Some(&first)).unwrap().message;
    assert_eq!(helper.step(Some(&first)).unwrap_err(), Error::OutOfTurn);
    let outputs = loop {
        let helpers = helper.step(Some(&leader.step(Some(&message)).unwrap().message)).unwrap();
        if let Some(output) = helpers.output {
            break [leader.step(Some(&helpers.message)).unwrap().output.unwrap(), output];
        }
        message = helpers.message;
    };
    assert_eq!(sums(&outputs), [0, 10]);
}

#[test]
fn parties_that_disagree_get_an_error_and_no_result() {
    let [leader, helper] = gate([vec![1; 3], vec![1; 4]]);
    assert_eq!(play_both(leader, helper), Err(Error::Mismatch));

    let idle = |context: &[u8]| {
        Session::new(Role::Helper, context, &mut ChaCha8Rng::seed_from_u64(0), |_| async { Ok(Vec::new()) }).unwrap()
    };
    for context in [b"test", b"else"] {
        let [leader, _] = gate([vec![1], vec![1]]);
        assert_eq!(play_both(leader, idle(context)), Err(Error::Mismatch));
    }

    let [leader, helper] =
        sessions([vec![1], vec![1]], |mut party, shares| async move { party.truncate(&shares, 8, 8).await.map(drop) });
    assert_eq!(play_both(leader, helper), Err(Error::Argument("number of bits")));
}

#[test]
fn a_party_picks_the_strings_that_it_chose_in_either_direction() {
    let pairs = |count: u64| (0..6 * count).map(|byte| (byte * 7 % 251) as u8).collect::<Vec<u8>>();
    let choices = |count: u64| (0..count).map(|pair| pair % 3 == 1).collect::<Vec<bool>>();
    for (count, chooser) in [0, 1, 128, 129].into_iter().flat_map(|count| Role::BOTH.map(|role| (count, role))) {
        let picked = play(sessions([vec![], vec![]], move |mut party, _| async move {
            if party.role() == chooser {
                Ok(party.pick(&choices(count), 3).await?.expose().clone())
            } else {
                party.offer_pairs(&pairs(count), 3).await.map(|()| vec![])
            }
        }));
        let offered = pairs(count);
        let chosen = offered.chunks(6).zip(choices(count)).flat_map(|(pair, choice)| &pair[3 * choice as usize..][..3]);
        assert_eq!(picked[chooser.index()], chosen.copied().collect::<Vec<u8>>());
    }
}

/// A stored key agreement is replayed, so every byte must stay as release 0.1.0 sent it.
#[test]
fn transfers_of_strings_send_what_the_first_release_sent() {
    let mut sessions = sessions([vec![], vec![]], |mut party, _| async move {
        for (count, chooser) in [(4200, Role::Leader), (130, Role::Helper), (1, Role::Leader)] {
            if party.role() == chooser {
                party.pick(&Vec::from_iter((0..count).map(|pair| pair % 3 == 1)), 2).await?;
            } else {
                party.offer_pairs(&vec![7; 4 * count], 2).await?;
            }
        }
        Ok(())
    });
    let (mut message, mut transcript) = (None, Sha256::new());
    for turn in 0.. {
        let Ok(step) = sessions[turn % 2].step(message.as_deref()) else { break };
        transcript.update(message.insert(step.message));
    }
    assert_eq!(
        u128::from_be_bytes(transcript.finalize()[..16].try_into().unwrap()),
        0x417c_2bb3_21ba_ae51_0c71_9d03_c886_7346
    );
}
