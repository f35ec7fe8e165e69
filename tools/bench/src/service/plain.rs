//! The baseline: the same readings in the clear, as rows of SQLite, with the servers' durability.

use std::path::Path;

use rusqlite::Connection;
use veilsum_task::Round;

use super::site::{DEVICES, value};
use crate::{Outcome, check};

pub(super) struct Plain {
    connection: Connection,
    next_round: Round,
}

impl Plain {
    /// The table is its own index, on integers, which is the quickest way to have indexed rows.
    pub(super) fn create(path: &Path) -> Outcome<Plain> {
        let connection = Connection::open(path)?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             CREATE TABLE readings (stream INTEGER, round INTEGER, value INTEGER, PRIMARY KEY (stream, round)) WITHOUT ROWID",
        )?;
        Ok(Plain { connection, next_round: 0 })
    }

    /// Inserts every device's next `rounds` in one transaction.
    pub(super) fn insert(&mut self, rounds: Round) -> Outcome {
        let transaction = self.connection.transaction()?;
        let mut insert = transaction.prepare_cached("INSERT INTO readings VALUES (?, ?, ?)")?;
        for device in 0..DEVICES {
            for round in self.next_round..self.next_round + rounds {
                insert.execute([device, round, value(device, round)])?;
            }
        }
        drop(insert);
        self.next_round += rounds;
        Ok(transaction.commit()?)
    }

    pub(super) fn finish(self) -> Outcome {
        let rows: i64 = self.connection.query_row("SELECT COUNT(*) FROM readings", [], |row| row.get(0))?;
        check("SQLite's count", rows, DEVICES * self.next_round)
    }
}
