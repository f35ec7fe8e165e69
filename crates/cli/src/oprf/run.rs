//! `oprf run`.

use getrandom::SysRng;
use veilsum_common::Error;
use veilsum_common::text::counted;
use veilsum_oprf::{BitOrder, Circuit, Protocol, WireOrder};
use veilsum_tabular::Source;

use super::arguments::{Backend, Bits, Run};
use crate::progress::spinner;
use crate::{Outcome, say};

pub(super) fn run(arguments: &Run) -> Outcome {
    let committee = arguments.size.committee()?;
    let first: Vec<u8> = (1..=committee.threshold()).collect();
    let quorum = committee.quorum(if arguments.quorum.is_empty() { &first } else { &arguments.quorum });
    let (quorum, protocol) = (quorum.map_err(Error::from)?, protocol(arguments)?);
    let [key_bits, block_bits, output_bits] = protocol.bits();
    let key = number("--key", arguments.key.as_deref().unwrap_or_default(), key_bits)?;
    let block = number("--block", &arguments.block, block_bits)?;
    let spinner = spinner("evaluating");
    let output = hex::encode(veilsum_oprf::run(&protocol, quorum, &key, &block, &mut SysRng).map_err(Error::from)?);
    drop(spinner);
    Ok(say(&output[output.len() - output_bits.div_ceil(4)..])?)
}

fn protocol(arguments: &Run) -> Result<Protocol, Error> {
    let Some(path) = &arguments.circuit else {
        return Ok(veilsum_pseudonym::Backend::from(arguments.backend).protocol().clone());
    };
    if arguments.backend == Backend::Tables {
        return Err(Error::new("`tables` computes AES-128 alone", "leave out --circuit, or use --backend lwe"));
    }
    let (source, mut order) = (Source::open(path)?, WireOrder::default());
    order.key_input = arguments.key_input;
    order.bits = arguments.bit_order.map(|bits| match bits {
        Bits::HighFirst => BitOrder::HighFirst,
        Bits::LowFirst => BitOrder::LowFirst,
    });
    let circuit = Circuit::parse(&source.read_text()?, order).map_err(|error| Error::from(error).at(source.name()))?;
    Ok(Protocol::lwe(&circuit))
}

/// The bytes of a number that is written with just the digits for its bits. An error does not repeat it.
fn number(option: &str, text: &str, bits: usize) -> Result<Vec<u8>, Error> {
    let (text, digits) = (text.strip_prefix("0x").unwrap_or(text), bits.div_ceil(4));
    let bytes = hex::decode(format!("{}{text}", "0".repeat(text.len() % 2)));
    let cause = match bytes {
        Err(_) => format!("{option} is not hexadecimal"),
        Ok(_) if text.len() != digits => format!("{option} has {}", counted(text.len() as u64, "digit")),
        Ok(bytes) if !bits.is_multiple_of(8) && bytes[0] >> (bits % 8) != 0 => format!("{option} is too large"),
        Ok(bytes) => return Ok(bytes),
    };
    Err(match bits {
        0 => Error::new("the circuit has no key", "leave out --key, or say which input it is with --key-input"),
        _ => Error::new(
            cause,
            format!(
                "give {}, for a number of {}",
                counted(digits as u64, "hexadecimal digit"),
                counted(bits as u64, "bit")
            ),
        ),
    })
}
