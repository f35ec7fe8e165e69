//! Bristol circuits, from their text to an evaluation.

#![no_main]

use veilsum_fuzz::{choose, rng};
use veilsum_oprf::{Circuit, Committee, Protocol, WireOrder};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&key_input, text)) = choose(input, &[None, Some(0), Some(1), Some(2), Some(9)]) else { return };
    let mut order = WireOrder::default();
    order.key_input = key_input;
    let Ok(circuit) = Circuit::parse(text, order) else { return };
    let protocol = Protocol::lwe(&circuit);
    let [key, block, _] = protocol.bits().map(|bits| vec![0; bits.div_ceil(8)]);
    if key.len() + block.len() < 20 {
        let quorum = Committee::new(2, 2).and_then(|committee| committee.quorum(&[1, 2])).unwrap();
        veilsum_oprf::run(&protocol, quorum, &key, &block, &mut rng()).unwrap();
    }
});
