//! The tables of the aggregator and of a party of a sum. `docs/formats.md` has the layout of their values.

use veilsum_store::Table;

/// The aggregator's events of the current epoch's set-up.
pub(crate) const SET_UP_EVENTS: Table = Table::stored_as("inbox");

/// The aggregator's events of the rounds that are open.
pub(crate) const ROUND_EVENTS: Table = Table::stored_as("log");

/// How each closed round ended, as its parties are told.
pub(crate) const OUTCOMES: Table = Table::stored_as("archive");

/// The same outcomes with their totals, for the aggregator's operator.
pub(crate) const TOTALS: Table = Table::stored_as("totals");

/// A party's keys for one epoch.
pub(crate) const KEYS: Table = Table::stored_as("state");

/// Every label under which a party has encrypted a vector. Its budget counts the rows, so none is ever removed.
pub(crate) const SPENT_LABELS: Table = Table::stored_as("spent");

/// A party's masked vectors of rounds that are open.
pub(crate) const OUTBOX: Table = Table::stored_as("outbox");
