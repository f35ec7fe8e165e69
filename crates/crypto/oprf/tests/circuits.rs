//! Reading Bristol circuits, and evaluating ones that strain the plan.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_oprf::*;

fn evaluate(text: &str, order: WireOrder, key: &[u8], block: &[u8]) -> (Vec<u8>, usize) {
    let (protocol, quorum) =
        (Protocol::lwe(&Circuit::parse(text, order).unwrap()), Committee::new(3, 2).unwrap().quorum(&[1, 3]));
    (run(&protocol, quorum.unwrap(), key, block, &mut ChaCha8Rng::seed_from_u64(1)).unwrap(), protocol.rounds())
}

#[test]
fn each_format_has_its_own_wire_order_and_either_can_be_stated() {
    // The outputs are the first input's first wire, and the inverse of the second input's.
    let gates = "\r\n1 1 0 4 EQW\r\n1 1 2 5 INV\r\n";
    let (old, fashion) = (format!("2 6\n2 2 2\n{gates}"), format!("2 6\n2 2 2\n1 2\n{gates}"));
    let output = |text: &str, key_input, bits| {
        let mut order = WireOrder::default();
        (order.key_input, order.bits) = (key_input, bits);
        evaluate(text, order, &[0b01], &[0b10]).0[0]
    };
    assert_eq!([output(&old, None, None), output(&fashion, None, None)], [0b11, 0b11]);
    assert_eq!([output(&old, Some(1), None), output(&fashion, Some(2), None)], [0b00, 0b00]);
    assert_eq!(
        [output(&old, None, Some(BitOrder::LowFirst)), output(&fashion, None, Some(BitOrder::HighFirst))],
        [0, 0]
    );
}

#[test]
fn random_circuits_with_every_gate_give_their_plain_value() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for _ in 0..30 {
        let (key, block) = (rng.random::<u8>() >> 3, rng.random::<u8>() >> 1);
        let mut values: Vec<bool> =
            (0..5).map(|bit| key >> bit & 1 == 1).chain((0..7).map(|bit| block >> bit & 1 == 1)).collect();
        let mut lines = Vec::new();
        while values.len() < 60 {
            let ([a, b, c, d], next) = ([(); 4].map(|()| rng.random_range(0..values.len())), values.len());
            let (line, new) = match rng.random_range(0..8) {
                0 => (format!("1 1 {a} {next} INV"), vec![!values[a]]),
                1 => (format!("1 1 {} {next} EQ", a % 2), vec![a % 2 == 1]),
                2 => (format!("1 1 {a} {next} EQW"), vec![values[a]]),
                3 => (format!("2 1 {a} {b} {next} AND"), vec![values[a] & values[b]]),
                4 => (
                    format!("4 2 {a} {b} {c} {d} {next} {} MAND", next + 1),
                    vec![values[a] & values[c], values[b] & values[d]],
                ),
                _ => (format!("2 1 {a} {b} {next} XOR"), vec![values[a] ^ values[b]]),
            };
            lines.push(line);
            values.extend(new);
        }
        let text = format!("{} {}\n3 5 3 4\n2 10 3\n\n{}", lines.len(), values.len(), lines.join("\n"));
        let expected = values.iter().rev().take(13).fold(0u16, |number, &bit| number << 1 | u16::from(bit));
        assert_eq!(evaluate(&text, WireOrder::default(), &[key], &[block]).0, expected.to_be_bytes(), "{text}");
    }
}

#[test]
fn a_long_xor_is_refreshed_and_a_cancelled_one_is_not() {
    let chain = |input: fn(usize) -> usize| {
        let gates = (1..1000)
            .map(|gate| format!("2 1 {} {} {} XOR\n", if gate == 1 { 0 } else { 998 + gate }, input(gate), 999 + gate));
        let text = format!("999 1999\n1 1000\n1 1\n{}", gates.collect::<String>());
        evaluate(&text, WireOrder::default(), &[], &[0b1011; 125])
    };
    assert_eq!(chain(|gate| gate), (vec![1], 3));
    assert_eq!(chain(|gate| gate % 8), (vec![1], 0));
}

#[test]
fn a_malformed_circuit_is_refused_with_its_line() {
    let huge = u64::MAX;
    for (text, cause) in [
        ("", "line 1: the circuit ends inside its header"),
        ("1\n1 1 1", "line 1: the header must start"),
        ("1 x\n1 1 1", "line 1: \"x\" is not a whole number"),
        ("1 3\n1 1\n2 1 0 1 2 AND", "line 2: the old format has"),
        ("1 3\n3 1 1\n1 1\n2 1 0 1 2 AND", "line 2: the first number must count"),
        ("1 3\n1 1 1\n\n2 1 0 7 2 AND", "line 4: no gate before this sets wire 7"),
        ("1 3\n1 1 1\n2 1 0 1 3 AND", "line 3: wire 3 is set twice, or"),
        ("1 3\n1 1 1\n2 1 0 1 1 XOR", "line 3: wire 1 is set twice"),
        ("1 3\n1 1 1\n2 1 0 1 2 OR", "line 3: there is no gate \"OR\""),
        ("1 3\n1 1 1\n1 1 0 2 AND", "line 3: there is no gate \"AND\" with these"),
        ("1 3\n1 1 1\n1 1 5 2 EQ", "line 3: there is no gate \"EQ\""),
        ("1 3\n1 1 1\n2 1 0 2 AND", "line 3: a gate is its numbers"),
        ("2 3\n1 1 1\n2 1 0 1 2 AND", "line 1: the header counts 2 gates, and the file has 1"),
        ("1 4\n1 1 1\n2 1 0 1 2 AND", "line 3: no gate before this sets wire 3"),
        (&format!("{huge} {huge}\n1 1 1\n2 1 0 1 2 AND"), "line 1: the header counts"),
        (&format!("1 {huge}\n{huge} {huge} 1\n2 1 0 1 2 AND"), "bits are not from 1 to 65536"),
        (&format!("1 {huge}\n1 1 {huge}\n2 1 0 1 2 AND"), "bits are not from 1 to 65536"),
        (&format!("1 3\n1 1 1\n{huge} 4 0 1 2 MAND"), "line 3: a gate is its numbers"),
    ] {
        let error = Circuit::parse(text, WireOrder::default()).unwrap_err().to_string();
        assert!(error.contains(cause), "{text:?}: {error}");
    }
}
