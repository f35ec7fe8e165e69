//! The library's other streaming schemes, each on one fleet and beside the streaming point function.

use getrandom::SysRng;
use veilsum_core::Role;
use veilsum_core::codec::{DecodeWith, Encode};
use veilsum_sfss::elgamal::{self, KeyShare, Origin, PublicKey, Search};
use veilsum_sfss::lattice::{self, Family, Function, Parameters, Scheme};
use veilsum_sfss::weighted::{self, PRIME};
use veilsum_sfss::{Channel, Error, Node, Tree, stateless};

use crate::report::Report;
use crate::timing::{fastest, once};
use crate::{Outcome, check};

const CONTEXT: [u8; 32] = [0; 32];
const ORIGIN: Origin<'_> = Origin { stream: b"stream", round: 0 };
const BITS: u32 = 16;
const STREAMS: u128 = 100;
const VALUES: [i64; 100] = [7; 100];
const TRIALS: usize = 5;

/// Streams have the points 0 and 1 in turn, and the question is for 1.
const PLAIN: i64 = STREAMS as i64 / 2 * VALUES.len() as i64 * VALUES[0];

/// A stream's keys for both servers, and its ciphertexts.
type Stream<K, C> = ([K; 2], Vec<C>);

/// Times `encrypt` on each enrolled stream and `share` on the fleet, and checks what `open` makes of both shares.
fn measure<E, K: Encode, C, S>(
    (name, value_bytes): (&str, usize),
    enrol: impl Fn(u128) -> Result<(E, [K; 2]), Error>,
    encrypt: impl Fn(&mut E) -> Result<Vec<C>, Error>,
    share: impl Fn(Role, &[Stream<K, C>]) -> Result<S, Error>,
    open: impl FnOnce([S; 2]) -> Result<i64, Error>,
) -> Outcome<Vec<String>> {
    let (mut fleet, mut encrypt_ns) = (Vec::new(), f64::INFINITY);
    for stream in 0..STREAMS {
        let (mut encryptor, keys) = enrol(stream % 2)?;
        let (sent, ns) = once(|| encrypt(&mut encryptor));
        encrypt_ns = encrypt_ns.min(ns);
        fleet.push((keys, sent?));
    }
    check(name, open([share(Role::Leader, &fleet)?, share(Role::Helper, &fleet)?])?, PLAIN)?;
    let share_ns = fastest(TRIALS, || share(Role::Leader, &fleet));
    Ok(vec![
        name.to_string(),
        fleet[0].0[0].encode_secret().expose().len().to_string(),
        value_bytes.to_string(),
        format!("{:.3}", encrypt_ns / VALUES.len() as f64 / 1e3),
        format!("{:.1}", share_ns / STREAMS as f64 / 1e3),
    ])
}

fn each_value<C>(encrypt: impl FnMut(i64) -> Result<C, Error>) -> Result<Vec<C>, Error> {
    VALUES.into_iter().map(encrypt).collect()
}

fn stateless_bytes() -> usize {
    stateless::Ciphertext { counter: [0; 32], word: 0 }.encode().len()
}

fn point_rows(tree: &Tree) -> Outcome<[Vec<String>; 2]> {
    let open = |[leader, helper]: [u64; 2]| Ok(leader.wrapping_add(helper) as i64);
    let with_rounds = measure(
        ("point", 8),
        |point| veilsum_sfss::enrol(tree, point, &mut SysRng),
        |own| own.encrypt(Channel { depth: BITS, value: 0, generation: 0 }, 0, &VALUES),
        |role, fleet| {
            fleet.iter().try_fold(0u64, |total, (keys, sent)| {
                let sum = sent.iter().copied().fold(0, u64::wrapping_add);
                let node = Node::reach(tree, &keys[role.index()], BITS, 1)?;
                Ok(total.wrapping_add(node.sum_share(0, 0..sent.len() as i64, sum)))
            })
        },
        open,
    )?;
    let without = measure(
        ("point, stateless", stateless_bytes()),
        |point| stateless::enrol(tree, point, &mut SysRng),
        |own| each_value(|value| own.encrypt(value, &mut SysRng)),
        |role, fleet| {
            fleet.iter().try_fold(0, |total, (keys, sent)| {
                let node = Node::reach(tree, &keys[role.index()], BITS, 1)?;
                Ok(sent.iter().map(|ciphertext| ciphertext.share(&node)).fold(total, u64::wrapping_add))
            })
        },
        open,
    )?;
    Ok([with_rounds, without])
}

fn weighted_rows(tree: &Tree) -> Outcome<[Vec<String>; 2]> {
    let open = |[leader, helper]: [u64; 2]| Ok(((leader + helper) % PRIME) as i64);
    let with_rounds = measure(
        ("weighted", 8),
        |point| weighted::enrol(tree, point, 1, &mut SysRng),
        |own| own.encrypt(0, &VALUES.map(|value| value as u64)),
        |role, fleet| {
            fleet.iter().try_fold(0, |total, (keys, sent)| {
                Ok((total + keys[role.index()].sum_share(tree, 1, 0, sent)?) % PRIME)
            })
        },
        open,
    )?;
    let without = measure(
        ("weighted, stateless", stateless_bytes()),
        |point| weighted::stateless::enrol(tree, point, 1, &mut SysRng),
        |own| each_value(|value| own.encrypt(value as u64, &mut SysRng)),
        |role, fleet| {
            fleet.iter().try_fold(0, |total, (keys, sent)| {
                Ok((total + weighted::stateless::sum_share(tree, &keys[role.index()], 1, sent)?) % PRIME)
            })
        },
        open,
    )?;
    Ok([with_rounds, without])
}

fn lattice_rows() -> Outcome<[Vec<String>; 2]> {
    let parameters = Parameters::secure(32, 15)?;
    let scheme = Scheme::new(CONTEXT, parameters, Family::points(BITS, 1))?;
    let open = |[leader, helper]: [u64; 2]| Ok(parameters.decode(leader.wrapping_add(helper)));
    let with_rounds = measure(
        ("lattice", 8),
        |point| scheme.enrol(&Function::Points(vec![(point, 1)]), &mut SysRng),
        |own| own.encrypt(0, 0, &VALUES),
        |role, fleet| {
            let mut total = scheme.total(role, 1, 0)?;
            fleet.iter().try_for_each(|(keys, sent)| total.add(&keys[role.index()], &[(0, sent)]))?;
            total.finish()
        },
        open,
    )?;
    let without = measure(
        ("lattice, stateless", stateless_bytes()),
        |point| lattice::stateless::enrol(&scheme, &Function::Points(vec![(point, 1)]), &mut SysRng),
        |own| each_value(|value| own.encrypt(value, &mut SysRng)),
        |role, fleet| {
            let mut total = lattice::stateless::Total::new(&scheme, role, 1)?;
            fleet.iter().try_for_each(|(keys, sent)| total.add(&keys[role.index()], sent))?;
            Ok(total.finish())
        },
        open,
    )?;
    Ok([with_rounds, without])
}

pub(super) fn tables(report: &Report) -> Outcome {
    let tree = Tree::new(CONTEXT, 0, BITS)?;
    let (leader, leader_offer) = KeyShare::generate(&CONTEXT, Role::Leader, &mut SysRng)?;
    let (helper, helper_offer) = KeyShare::generate(&CONTEXT, Role::Helper, &mut SysRng)?;
    let public = PublicKey::join(&CONTEXT, &[leader_offer, helper_offer])?;
    let decrypt = |contributions| Ok::<_, Error>([leader.decrypt(&contributions)?, helper.decrypt(&contributions)?]);
    let contribute = |role: Role, fleet: &[Stream<elgamal::Key, elgamal::Ciphertext>]| {
        let mut total = elgamal::Total::at(&tree, role, 1)?;
        fleet.iter().try_for_each(|(keys, sent)| total.add(&keys[role.index()], sent))?;
        total.finish(&public, &mut SysRng)
    };
    let enrol = |point| elgamal::share_function(&tree, point, 1, &mut SysRng);

    let sent = public.encrypt(ORIGIN, 0, &mut SysRng)?.encode();

    let mut rows = [point_rows(&tree)?, weighted_rows(&tree)?, lattice_rows()?].concat();
    rows.push(measure(
        ("ElGamal, proofs already checked", sent.len()),
        |point| Ok(((), enrol(point)?)),
        |()| each_value(|value| public.encrypt(ORIGIN, value, &mut SysRng)),
        contribute,
        |contributions| Search::new(1 << 16)?.find(&decrypt(contributions)?),
    )?);
    let header = ["scheme", "key, B", "value, B", "encrypt a value, µs", "server, µs a stream"];
    report.table("Schemes of the library: 100 streams of 100 values, at a point of 16 bits", &header, rows);

    let receive = || elgamal::Ciphertext::decode_with((&public, ORIGIN), &sent);
    receive()?;
    let check_us = fastest(100 * TRIALS, receive) / 1e3;
    let row = vec![format!("{check_us:.1}"), format!("{:.0}", check_us * VALUES.len() as f64)];
    report.table("ElGamal's proofs, at each server", &["check a value, µs", "µs a stream of 100"], vec![row]);

    let search = |bits: u32| -> Outcome<Vec<String>> {
        let fleet = [(enrol(1)?, vec![public.encrypt(ORIGIN, 1 << bits, &mut SysRng)?])];
        let shares = decrypt([contribute(Role::Leader, &fleet)?, contribute(Role::Helper, &fleet)?])?;
        let (search, table_ns) = once(|| Search::new(1 << bits));
        let search = search?;
        let (total, find_ns) = once(|| search.find(&shares));
        check("the search", total?, 1 << bits)?;
        Ok(vec![format!("2^{bits}"), format!("{:.1}", table_ns / 1e6), format!("{:.1}", find_ns / 1e6)])
    };
    let rows = [20, 28, 36].into_iter().map(search).collect::<Outcome<_>>()?;
    report.table("ElGamal's search", &["bound", "table, ms", "longest search, ms"], rows);
    Ok(())
}
