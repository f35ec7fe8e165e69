//! The tables of a server and of a client of pseudonyms. `docs/formats.md` has the layout of their values.

use veilsum_store::Table;

/// A server's count of the spent items of each batch of material.
pub(crate) const LEDGER: Table = Table::stored_as("spent");

/// A server's one-time material, until it is used up.
pub(crate) const PARCELS: Table = Table::stored_as("archive");

/// What each client has used of its allowance at a server.
pub(crate) const ALLOWANCES: Table = Table::stored_as("devices");

/// A server's recent use of material, in one row.
pub(crate) const USAGE: Table = Table::stored_as("state");

/// The pseudonyms in a client's cache, which is a database of its own.
pub(crate) const CACHED: Table = Table::stored_as("state");

/// How far a client has seen each batch of material spent.
pub(crate) const MARKS: Table = Table::stored_as("spent");

/// A client's pseudonyms of unfinished work.
pub(crate) const SAVED: Table = Table::stored_as("outbox");
