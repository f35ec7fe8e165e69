//! A gateway's tables. `docs/formats.md` has the layout of their values.

use veilsum_store::Table;

/// The servers' keys, the task's amendments, and the heads of their log, as the gateway last saw them.
pub(super) const SERVERS: Table = Table::stored_as("state");

/// Each device's state.
pub(super) const DEVICES: Table = Table::stored_as("devices");

/// Every entry that the devices have made. Of several for one value, the last says what it is.
pub(super) const HISTORY: Table = Table::stored_as("spent");

/// The entries that the servers have yet to accept.
pub(super) const OUTBOX: Table = Table::stored_as("outbox");

/// In a database of version 1, the rounds that the servers refused. Opening it empties this.
pub(super) const LOST: Table = Table::stored_as("lost");

/// The source rows of rounds that have not ended, by device, and after those the readings that are remembered of registers.
pub(super) const OPEN_ROUNDS: Table = Table::stored_as("inbox");

/// An agent's events that have yet to be combined. Each round of a device has a block of keys, in order of arrival.
pub(super) const JOURNAL: Table = Table::stored_as("log");

/// By device and the lower half of the round, the events that a round has counted, where its rows alone do not tell them.
pub(super) const ROUND_EVENTS: Table = Table::stored_as("archive");

/// The last messages whose events an agent has recorded.
pub(super) const DELIVERIES: Table = Table::stored_as("totals");
