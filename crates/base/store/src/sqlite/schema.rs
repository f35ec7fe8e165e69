//! The versions of the schema, and the way from each to the newest.

use rusqlite::Connection;

use super::fault::Fault;
use super::inventory::Inventory;

/// "VSUM", in the database's header.
const APPLICATION_ID: i32 = 0x5653_554d;

/// Step `n` takes a database from schema version `n` to `n + 1`. Steps are only ever added.
const MIGRATIONS: [&str; 2] = [include_str!("../schema/1.sql"), include_str!("../schema/2.sql")];

pub(super) const VERSION: u32 = MIGRATIONS.len() as u32;

/// The first version that has a tally.
const TALLIED: u32 = 2;

/// Returns the database's version, once its tables bear that out. A damaged number could otherwise start a migration,
/// which would tally whatever rows are left.
pub(super) fn check(connection: &Connection) -> Result<u32, Fault> {
    let header = |name: &str| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    let (version, found) = (header("user_version")? as u32, definitions(connection)?);
    if found.is_empty() {
        return Err(Fault::Damaged("it is empty".into()));
    }
    if header("application_id")? != APPLICATION_ID {
        return Err(Fault::Foreign);
    }
    if version > VERSION {
        return Err(Fault::Newer(version));
    }
    // Tools such as ANALYZE add tables of their own, which do no harm.
    let newest = definitions_of(VERSION)?;
    let own = found.iter().filter(|(table, _)| newest.iter().any(|(known, _)| known == table));
    let expected = if version == VERSION { &newest } else { &definitions_of(version)? };
    if version == 0 || !own.eq(expected) {
        return Err(Fault::Damaged(format!("its tables are not those of schema version {version}")));
    }
    // Without a tally, only the gap in its page shows a row that a flipped bit has hidden.
    if version < TALLIED && connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? != "ok" {
        return Err(Fault::Damaged("it fails SQLite's check of its pages".into()));
    }
    Ok(version)
}

/// The inventory of a database in schema `version`.
pub(super) fn inventory(connection: &Connection, version: u32) -> Result<Inventory, Fault> {
    if version < TALLIED { Inventory::take(connection) } else { Inventory::load(connection) }
}

/// Takes a database with this inventory from `version` to the newest, in one transaction.
pub(super) fn migrate(connection: &mut Connection, version: u32, inventory: &mut Inventory) -> Result<(), Fault> {
    if version == VERSION {
        return Ok(());
    }
    inventory.transact(connection, |_, connection| {
        connection.execute_batch(&MIGRATIONS[version as usize..].concat())?;
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        Ok(connection.pragma_update(None, "user_version", VERSION)?)
    })
}

/// The SQL of each table, index and trigger, with the name of its table.
fn definitions(connection: &Connection) -> rusqlite::Result<Vec<(String, Option<String>)>> {
    let mut select = connection.prepare("SELECT tbl_name, sql FROM sqlite_schema ORDER BY name")?;
    select.query_map([], |row| row.try_into())?.collect()
}

fn definitions_of(version: u32) -> rusqlite::Result<Vec<(String, Option<String>)>> {
    let model = Connection::open_in_memory()?;
    model.execute_batch(&MIGRATIONS[..version as usize].concat())?;
    definitions(&model)
}
