//! A server's tables, in its database and in its high-water mark. `docs/formats.md` has the layout of their values.

use veilsum_store::Table;

/// The checkpoint, the operator's approvals, and the list of archived files.
pub(super) const STATE: Table = Table::stored_as("state");

/// What the leader has received and the helper has yet to judge.
pub(super) const INBOX: Table = Table::stored_as("inbox");

/// The recent records of the log.
pub(super) const LOG: Table = Table::stored_as("log");

/// What the log came to, up to the checkpoint.
pub(super) const SEGMENTS: Table = Table::stored_as("archive");

/// In dp mode, this server's noisy totals for each question.
pub(super) const ANSWERS: Table = Table::stored_as("totals");

/// In the high-water mark, the furthest head and the seals.
pub(super) const MARK: Table = Table::stored_as("state");

/// In the high-water mark, the commitments so far.
pub(super) const COMMITMENTS: Table = Table::stored_as("log");

/// The complete blocks of rollups, as of the checkpoint.
pub(super) const ROLLUPS: Table = Table::stored_as("spent");
