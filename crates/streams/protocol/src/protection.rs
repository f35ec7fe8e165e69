//! The part of a plan that says what is done to its totals before they leave the servers.

use veilsum_core::codec::{DecodeError, Field, Reader, Writer, require};
use veilsum_core::fields;
use veilsum_core::noise::Noise;
use veilsum_sfss::RoundSet;
use veilsum_task::Cost;

use crate::{Cell, Plan};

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
    /// The plan has no totals. It counts the streams in these cells, each with any measure that a stream must have in order
    /// to count, and only a [`Pooling`](crate::Pooling) sees the counts.
    Census(Vec<(Cell, Option<u16>)>),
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
            Protection::Census(cells) => {
                writer.put(&4u8);
                writer.put(cells);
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
            4 => Protection::Census(reader.get()?),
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
    /// Whether parts of one request can have these two.
    pub(crate) fn goes_with(&self, other: &Protection) -> bool {
        match (self, other) {
            (Protection::None, Protection::None) => true,
            (Protection::CountThresholds(own), Protection::CountThresholds(other)) => {
                own.min_streams == other.min_streams
            }
            (Protection::Noise { price, lifetime, .. }, Protection::Noise { price: others, lifetime: same, .. }) => {
                (price, lifetime) == (others, same)
            }
            _ => false,
        }
    }

    /// Checks that it fits `plan`.
    pub(crate) fn check(&self, plan: &Plan) -> Result<(), DecodeError> {
        let totals = plan.totals.len();
        match self {
            Protection::None => Ok(()),
            Protection::CountThresholds(CountThresholds { min_streams, bits, gate_of, row_gate }) => {
                let is_gate = |&gate: &u32| gate_of.len().saturating_add(gate as usize) < totals;
                require(gate_of.iter().chain(row_gate).all(is_gate), "gate")?;
                require(*bits < 64 && u64::from(*min_streams) >> bits == 0, "size of a count")
            }
            Protection::Noise { noise, .. } => require(noise.len() == totals, "number of scales"),
            Protection::Census(cells) => {
                let are_below = |classes: &[u32], count: usize| classes.iter().all(|&class| (class as usize) < count);
                let fits = |(cell, _): &(Cell, Option<u16>)| {
                    are_below(&cell.leaf_classes, plan.leaf_classes.len())
                        && are_below(&cell.time_classes, plan.time_classes.len())
                };
                require(totals == 0 && cells.iter().all(fits), "cell")
            }
        }
    }
}
