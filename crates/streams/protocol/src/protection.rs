//! The part of a plan that says what is done to its totals before they leave the servers.

use veilsum_core::codec::{DecodeError, Field, Reader, Writer, require};
use veilsum_core::fields;
use veilsum_core::noise::Noise;
use veilsum_sfss::RoundSet;
use veilsum_task::Cost;

/// What is done to a plan's totals before they leave the servers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Protection {
    /// Nothing.
    None,
    /// Together, the servers zero those that cover too few streams.
    CountThresholds(CountThresholds),
    /// Each server adds noise.
    Noise {
        /// The distribution of each total's noise.
        noise: Vec<Noise>,
        /// What the answer costs.
        price: Price,
        /// What it loses of one stream over its whole window. Release 0.1.0 did not work that out.
        lifetime: Option<Cost>,
    },
}

impl Field<'_> for Protection {
    fn write(&self, writer: &mut Writer) {
        match self {
            Protection::None => writer.put(&0u8),
            Protection::CountThresholds(gates) => {
                writer.put(&1u8);
                writer.put(gates);
            }
            Protection::Noise { noise, price, lifetime } => {
                writer.put(&(2 + u8::from(lifetime.is_some())));
                writer.put(noise);
                writer.put(price);
                writer.put_all(lifetime.as_slice());
            }
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Protection, DecodeError> {
        Ok(match reader.get::<u8>()? {
            0 => Protection::None,
            1 => Protection::CountThresholds(reader.get()?),
            kind @ (2 | 3) => {
                let (noise, price) = (reader.get()?, reader.get()?);
                Protection::Noise { noise, price, lifetime: (kind == 3).then(|| reader.get()).transpose()? }
            }
            _ => return Err(DecodeError::Invalid("protection")),
        })
    }
}

/// A *gate* is one of a plan's last totals, and counts the streams in some of the others. In a share
/// it is 1 if the count is at least `min_streams`, and those others use no small [cell](crate::Cell).
/// Otherwise it is 0, and so are they.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CountThresholds {
    /// The least count that opens a gate.
    pub min_streams: u32,
    /// Every count, and `min_streams`, is below 2^`bits`.
    pub bits: u8,
    /// For each total before the gates, the number of its gate among them.
    pub gate_of: Vec<u32>,
    /// The gate that counts all of a row's streams, if whole rows can be hidden.
    pub row_gate: Option<u32>,
}

fields!(CountThresholds { min_streams, bits, gate_of, row_gate });

/// What an answer takes from the budget.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Price {
    /// What is taken from each of the periods.
    pub cost: Cost,
    /// The numbers of those in which the query selects any round.
    pub periods: RoundSet,
}

fields!(Price { cost, periods } if |price| require(price.periods.count() <= Price::MAX_PERIODS, "number of periods"));

impl CountThresholds {
    /// The most checks in all of an answer's rows: one for each gate, and two for each cell that is counted.
    pub const LIMIT: u64 = 1 << 19;
}

impl Price {
    /// The most periods that one query may touch.
    pub const MAX_PERIODS: u64 = 100_000;
}

impl Protection {
    /// Checks that it fits a plan with this number of totals.
    pub(crate) fn check(&self, totals: usize) -> Result<(), DecodeError> {
        match self {
            Protection::None => Ok(()),
            Protection::CountThresholds(CountThresholds { min_streams, bits, gate_of, row_gate }) => {
                let is_gate = |&gate: &u32| gate_of.len().saturating_add(gate as usize) < totals;
                require(gate_of.iter().chain(row_gate).all(is_gate), "gate")?;
                require(*bits < 64 && u64::from(*min_streams) >> bits == 0, "size of a count")
            }
            Protection::Noise { noise, .. } => require(noise.len() == totals, "number of scales"),
        }
    }
}
