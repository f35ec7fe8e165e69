//! Both servers' evaluations against plain ones, in every form of the scheme.

use crate::common::*;
use rand::RngExt;
use veilsum_hss::*;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

fn assert_random_formulas(secret: &SecretKey, servers: &[ServerKey; 2], formulas: usize) {
    let rng = &mut rng(5);
    let mut seen = [false; 2];
    for with_secret in [false, true] {
        let values = [true, false, rng.random(), rng.random()];
        let inputs = encrypt(secret, &Vec::from_iter(NAMES.into_iter().zip(values)), with_secret, 6);
        for _ in 0..formulas {
            let (text, plain) = random_formula(&NAMES, 2, rng);
            assert_eq!(outputs(servers, &inputs, &compile(&text)), [u32::from(plain(&values))], "{text} at {values:?}");
            seen[usize::from(plain(&values))] = true;
        }
    }
    assert_eq!(seen, [true; 2]);
}

#[test]
fn random_formulas_in_ffdhe3072() {
    let (secret, servers) = keys(Parameters::new(Backend::Ddh), 1);
    assert_random_formulas(&secret, &servers, 4);
}

#[test]
fn random_formulas_under_paillier() {
    let (secret, servers) = keys(Parameters::new(Backend::Paillier), 1);
    assert_random_formulas(&secret, &servers, 15);
}

#[test]
fn random_formulas_in_every_base_compressed_and_padded() {
    let choices = [(2, false, 1), (2, true, 1), (4, false, 0), (8, true, 0), (16, true, 0), (256, false, 0)];
    for (base, compressed, pads) in choices {
        let parameters = small(|key| (key.base, key.compressed, key.pads) = (base, compressed, pads));
        let (secret, servers) = keys(parameters, base.into());
        assert_random_formulas(&secret, &servers, 4);
    }
}

#[test]
fn values_above_one_and_several_outputs() {
    let mut builder = Builder::new();
    let votes = ["a", "b", "c"].map(|name| builder.load(name));
    let total = votes.into_iter().reduce(|sum, vote| builder.add(sum, vote)).unwrap();
    let [_, counted] = builder.split("d", total);
    let [without, with] = builder.split("b", counted);
    let program = builder.finish(&[total, without, with, votes[0]]).unwrap();
    for parameters in [small(|_| ()), Parameters::new(Backend::Paillier)] {
        let (secret, servers) = keys(parameters, 1);
        for (b, expected) in [(true, [3, 0, 3, 1]), (false, [2, 2, 0, 1])] {
            let inputs = encrypt(&secret, &[("a", true), ("b", b), ("c", true), ("d", true)], b, 2);
            assert_eq!(outputs(&servers, &inputs, &program), expected);
        }
    }
}

#[test]
fn the_papers_tables_give_the_same_shares() {
    let ((secret, [key, _]), program) = (keys(small(|_| ()), 1), compile("a & b & c"));
    let [inputs, _] = encrypt(&secret, &[("a", true), ("b", true), ("c", true)], false, 2);
    let evaluator = || Evaluator::new(&key, &inputs, [&program]).unwrap();
    let evaluate = |evaluator: Evaluator<'_>| evaluator.evaluate(&program, &Job::new(b""), &mut Ledger::new(&key));
    for window in [1, 5] {
        let windowed = evaluate(evaluator().with_window(window).unwrap());
        assert_eq!(windowed.unwrap().encode(), evaluate(evaluator()).unwrap().encode());
    }
    assert_refused(evaluator().with_window(0), "window");
}

#[test]
fn compression_and_the_secret_key_shorten_ciphertexts_as_the_paper_says() {
    let elements = |compressed, with_secret| {
        let (secret, _) = keys(small(|key| (key.retries, key.compressed) = (0, compressed)), 1);
        encrypt(&secret, &[("a", true)], with_secret, 2)[0].encode().len() / 196
    };
    assert_eq!([elements(false, false), elements(true, false), elements(false, true)], [82, 54, 42]);
}

fn agree(parameters: [Parameters; 2]) -> Result<[ServerKey; 2], Error> {
    let start = |role: Role| Agreement::new(role, parameters[role.index()], &mut rng(role.index() as u64));
    let mut states = [start(Role::Leader)?.encode(), start(Role::Helper)?.encode()];
    let (mut message, mut made) = (None::<Vec<u8>>, [None, None]);
    for side in [0, 1].into_iter().cycle() {
        let mut agreement = Agreement::decode(states[side].expose())?;
        let turn = agreement.turn(message.as_deref())?;
        states[side] = agreement.encode();
        assert_eq!(agreement.turn(message.as_deref())?.message, turn.message);
        if let Some(own) = &turn.message {
            assert_refused(agreement.turn(Some(own)), "does not answer");
        }
        (message, made[side]) = (turn.message, turn.key);
        if message.is_none() {
            break;
        }
    }
    Ok(made.map(Option::unwrap))
}

#[test]
fn two_servers_make_a_key_with_no_dealer() {
    let padded = small(|key| (key.base, key.pads, key.compressed) = (2, 8, true));
    for parameters in [Parameters::new(Backend::Ddh), padded] {
        let servers = agree([parameters; 2]).unwrap();
        assert_eq!(servers[0].public().encode(), servers[1].public().encode());
        let encrypt = || servers[0].public().encrypt(&[("a", true), ("b", false), ("c", true)], &mut rng(3)).unwrap();
        let inputs = [encrypt(), encrypt()];
        for (formula, expected) in [("a & !b & c", 1), ("a & c & b", 0)] {
            assert_eq!(outputs(&servers, &inputs, &compile(formula)), [expected]);
        }
        for pad in 0..parameters.pads {
            let mut job = job(b"", Accuracy::Failure(0.001));
            job.pad = Some(pad);
            let [leaders, helpers] = [0, 1].map(|side| share(&servers[side], &inputs[side], &compile("a & c"), &job));
            assert_eq!(leaders.combine(&helpers), Ok(vec![1]));
        }
    }
    assert_refused(agree([padded, small(|_| ())]), "different options");
    assert_refused(agree([Parameters::new(Backend::Paillier); 2]), "needs one party");
}

#[test]
fn shares_of_different_things_are_refused() {
    let ((secret, servers), (stranger, strangers)) = (keys(small(|_| ()), 1), keys(small(|_| ()), 2));
    let bits = [("a", true), ("b", true)];
    let (inputs, program, plain) = (encrypt(&secret, &bits, true, 3), compile("a & b"), Job::new(b"1"));
    let leaders = share(&servers[0], &inputs[0], &program, &plain);
    let others = encrypt(&stranger, &bits, true, 3);
    for (helpers, cause) in [
        (share(&strangers[1], &others[1], &program, &plain), "different keys"),
        (share(&servers[1], &inputs[1], &compile("a | b"), &plain), "different programs"),
        (share(&servers[1], &encrypt(&secret, &bits, true, 4)[1], &program, &plain), "different inputs"),
        (share(&servers[1], &inputs[1], &program, &Job::new(b"2")), "different nonces"),
        (share(&servers[1], &inputs[1], &program, &job(b"1", Accuracy::Failure(0.1))), "different failure rates"),
        (share(&servers[0], &inputs[0], &program, &plain), "both shares are the leader's"),
    ] {
        assert_refused(leaders.combine(&helpers), cause);
    }
    assert_refused(Inputs::decode(secret.public(), &others[0].encode()), "another key");
    assert_refused(Evaluator::new(&servers[0], &others[0], []), "another key");
    assert_refused(Evaluator::new(&servers[0], &inputs[1], []), "that part is the helper's");
    let evaluator = Evaluator::new(&servers[0], &inputs[0], []).unwrap();
    assert_refused(evaluator.evaluate(&compile("a & c"), &plain, &mut Ledger::new(&servers[0])), "no input \"c\"");
    assert_refused(evaluator.evaluate(&program, &plain, &mut Ledger::new(&servers[1])), "another key");
    let [one, other] = encrypt(&secret, &bits, false, 5);
    assert_refused(one.merge(other), "\"a\" is given twice");
}

#[test]
fn elements_outside_the_group_and_damaged_bytes_are_refused() {
    use sha2::{Digest, Sha256};
    for (backend, len) in [(Backend::Ddh, 384), (Backend::InsecurePaperDdh, 192), (Backend::Paillier, 768)] {
        let (secret, _) = keys(Parameters::new(backend), 1);
        let bytes = encrypt(&secret, &[("a", true)], false, 2)[0].encode();
        let with_last_element = |element: Vec<u8>| {
            let body = [&bytes[..bytes.len() - 8 - len], &element].concat();
            Inputs::decode(secret.public(), &[&body[..], &Sha256::digest(&body)[..8]].concat())
        };
        let small_number = |number: u8| [vec![number], vec![0; len - 1]].concat();
        assert!(with_last_element(small_number(4)).is_ok());
        let no_square = (2..100).map(small_number).find(|number| with_last_element(number.clone()).is_err());
        for element in [small_number(0), vec![0xff; len], no_square.unwrap()] {
            assert_refused(with_last_element(element), "outside the key's group");
        }
        let mut flipped = bytes.clone();
        flipped[100] ^= 1;
        assert_refused(Inputs::decode(secret.public(), &flipped), "checksum");
        assert_refused(Inputs::decode(secret.public(), &bytes[..bytes.len() - 1]), "checksum");
        assert_refused(Share::decode(&bytes), "is not a share");
    }
}

#[test]
fn parameters_follow_the_program_and_the_failure_rate() {
    let base = |formula, rate| Parameters::suited_to(Backend::Ddh, &compile(formula), Accuracy::Failure(rate));
    assert!(base("a & b", 0.5).unwrap().base > 16 && base("a & b & c & d", 1e-5).unwrap().base < 16);
    assert_refused(base("a & b", 1e-12), "cannot be made so reliable");
    for rate in [0.0, -1.0, 0.6, f64::NAN] {
        assert_refused(base("a", rate), "failure rate");
    }
    for parameters in [small(|key| key.base = 3), small(|key| key.retries = 33), small(|key| key.pads = 1)] {
        assert!(SecretKey::generate(parameters, &mut rng(1)).is_err());
    }
}
