//! Reading circuits in the old Bristol format and in Bristol Fashion.
//!
//! Memory follows the lines that are there, and never the sizes that the header claims.

use std::collections::HashMap;
use std::fmt::Display;

use super::{Circuit, Gate};
use crate::Error;

const MAX_GATES: usize = 1 << 20;

/// For all inputs together, and for all outputs.
const MAX_BITS: u64 = 1 << 16;

/// Which bit of a number its first wire is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BitOrder {
    /// The highest of the first byte.
    HighFirst,
    /// The lowest of the last byte.
    LowFirst,
}

/// What a file does not say about its wires. The defaults are those of the well-known AES circuit in each format.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct WireOrder {
    /// Which input is the key, from 1, or 0 for none; the others together are the block. By default it is the second
    /// in the old format and the first in Fashion, and none if there is one input.
    pub key_input: Option<usize>,
    /// By default high first in the old format, and low first in Fashion.
    pub bits: Option<BitOrder>,
}

#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    text: &'a str,
}

impl Line<'_> {
    fn error(self, cause: impl Display) -> Error {
        Error::new(
            format!("line {}: {cause}", self.number),
            "correct the circuit; docs/pseudonyms.md describes its formats",
        )
    }

    fn numbers(self) -> Result<Vec<u64>, Error> {
        let number = |word: &str| {
            let shown = || word.chars().take(24).collect::<String>();
            word.parse().map_err(|_| self.error(format_args!("{:?} is not a whole number", shown())))
        };
        self.text.split_whitespace().map(number).collect()
    }

    /// A count, and then so many widths.
    fn widths(self) -> Result<Vec<u64>, Error> {
        match self.numbers()?.split_first() {
            Some((&count, widths)) if count == widths.len() as u64 => Ok(widths.to_vec()),
            _ => Err(self.error("the first number must count the widths that follow it")),
        }
    }

    fn total(self, widths: &[u64], wires: u64) -> Result<u64, Error> {
        let total = widths.iter().fold(0u64, |total, &width| total.saturating_add(width));
        let limit = MAX_BITS.min(wires);
        let is_in_range = (1..=limit).contains(&total);
        is_in_range.then_some(total).ok_or_else(|| self.error(format_args!("{total} bits are not from 1 to {limit}")))
    }
}

struct Reading {
    circuit: Circuit,
    /// The file's number for each wire that has a value, and ours.
    wires: HashMap<u64, u32>,
    wire_count: u64,
}

impl Circuit {
    /// Reads either format, with the gates XOR, AND, INV, NOT, EQ, EQW and MAND. An error names its line.
    pub fn parse(text: &str, order: WireOrder) -> Result<Circuit, Error> {
        let lines = text.lines().zip(1..).map(|(text, number)| Line { number, text: text.trim() });
        let mut lines = lines.filter(|line| !line.text.is_empty()).peekable();
        let end = Line { number: text.lines().count().max(1), text: "" };
        let mut header = || lines.next().ok_or_else(|| end.error("the circuit ends inside its header"));
        let (sizes, inputs) = (header()?, header()?);
        let [gate_count, wire_count] = sizes.numbers()?[..] else {
            return Err(sizes.error("the header must start with the numbers of gates and of wires"));
        };
        // A third line of numbers alone is Fashion's outputs.
        let outputs = lines.next_if(|line| line.text.ends_with(|last: char| last.is_ascii_digit()));
        let (input_widths, output_bits) = match (outputs, &inputs.numbers()?[..]) {
            (Some(outputs), _) => (inputs.widths()?, outputs.total(&outputs.widths()?, wire_count)?),
            (None, &[first, second, output]) => (vec![first, second], inputs.total(&[output], wire_count)?),
            (None, _) => return Err(inputs.error("the old format has the widths of two inputs and one output here")),
        };
        inputs.total(&input_widths, wire_count)?;
        let is_alone = input_widths.iter().filter(|&&width| width > 0).count() == 1;
        let key_input = order.key_input.unwrap_or(if is_alone { 0 } else { 2 - usize::from(outputs.is_some()) });
        let bits = order.bits.unwrap_or(if outputs.is_some() { BitOrder::LowFirst } else { BitOrder::HighFirst });

        let mut reading = Reading::new(&input_widths, key_input, bits, wire_count)?;
        let mut gates = 0;
        for line in lines {
            gates += 1;
            reading.gate(line)?;
        }
        if gates != gate_count {
            return Err(sizes.error(format_args!("the header counts {gate_count} gates, and the file has {gates}")));
        }
        let outputs = (wire_count - output_bits..wire_count).map(|wire| reading.wire(wire, end));
        let outputs = from_lowest(outputs.collect::<Result<_, _>>()?, bits);
        Ok(Circuit { outputs, ..reading.circuit })
    }
}

fn from_lowest<T>(mut wires: Vec<T>, bits: BitOrder) -> Vec<T> {
    if bits == BitOrder::HighFirst {
        wires.reverse();
    }
    wires
}

impl Reading {
    fn new(widths: &[u64], key_input: usize, bits: BitOrder, wire_count: u64) -> Result<Reading, Error> {
        let owners = widths.iter().zip(1..).flat_map(|(&width, input)| (0..width).map(move |_| input));
        let (mut key, mut block) = (vec![], vec![]);
        for (input, wire) in owners.zip(0..) {
            if input == key_input {
                key.push(wire)
            } else {
                block.push(wire)
            };
        }
        if key_input > widths.len() || block.is_empty() {
            let cause = format!("the circuit has no input {key_input}, or none beside it");
            return Err(Error::new(cause, "name another input as the key, or 0 for none"));
        }
        let circuit = Circuit { key_bits: key.len(), block_bits: block.len(), gates: vec![], outputs: vec![] };
        let wires = [key, block].into_iter().flat_map(|wires: Vec<u64>| from_lowest(wires, bits)).zip(0..).collect();
        Ok(Reading { circuit, wires, wire_count })
    }

    fn wire(&self, wire: u64, line: Line<'_>) -> Result<u32, Error> {
        self.wires.get(&wire).copied().ok_or_else(|| line.error(format_args!("no gate before this sets wire {wire}")))
    }

    fn gate(&mut self, line: Line<'_>) -> Result<(), Error> {
        let (numbers, name) = line.text.rsplit_once(char::is_whitespace).unwrap_or(("", line.text));
        let numbers = Line { text: numbers, ..line }.numbers()?;
        let (inputs, outputs) = match &numbers[..] {
            [inputs, outputs, wires @ ..] if inputs.checked_add(*outputs) == Some(wires.len() as u64) => {
                wires.split_at(*inputs as usize)
            }
            _ => return Err(line.error("a gate is its numbers of inputs and outputs, so many wires, and its name")),
        };
        let (shape, wire) = ((inputs.len(), outputs.len()), |place: usize| self.wire(inputs[place], line));
        // A copy needs no gate.
        let made: Vec<Result<Gate, u32>> = match (name, shape) {
            ("XOR", (2, 1)) => vec![Ok(Gate::Xor(wire(0)?, wire(1)?))],
            ("INV" | "NOT", (1, 1)) => vec![Ok(Gate::Not(wire(0)?))],
            ("EQW", (1, 1)) => vec![Err(wire(0)?)],
            ("EQ", (1, 1)) if inputs[0] <= 1 => vec![Ok(Gate::Constant(inputs[0] == 1))],
            ("AND", (2, count @ 1)) | ("MAND", (_, count @ 1..)) if shape.0 == 2 * count => {
                (0..count).map(|and| Ok(Ok(Gate::And(wire(and)?, wire(count + and)?)))).collect::<Result<_, Error>>()?
            }
            _ => {
                let name: String = name.chars().take(24).collect();
                return Err(line.error(format_args!("there is no gate {name:?} with these inputs and outputs")));
            }
        };
        for (&output, made) in outputs.iter().zip(made) {
            if self.wires.len() >= MAX_GATES {
                return Err(line.error(format_args!("the circuit has more than {MAX_GATES} wires")));
            }
            let wire = made.map_or_else(|copied| copied, |gate| self.circuit.push(gate));
            if output >= self.wire_count || self.wires.insert(output, wire).is_some() {
                return Err(line.error(format_args!(
                    "wire {output} is set twice, or is not among the header's {}",
                    self.wire_count
                )));
            }
        }
        Ok(())
    }
}
