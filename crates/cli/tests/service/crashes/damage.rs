//! Databases that have lost a row, from the first release's folders of every product.

use std::path::Path;
use std::process::Command;

use rusqlite::Connection;
use veilsum_store::Sqlite;

use crate::common::Folder;
use crate::service::site::free_port;

/// Each kind of folder that has a database, and a command that opens it.
const PRODUCTS: [(&str, &str); 7] = [
    ("exact/leader", "serve exact/leader"),
    ("dp/helper", "serve dp/helper"),
    ("exact/devices", "upload exact/devices --retry-for 0s"),
    ("pairwise/aggregator", "sum serve pairwise/aggregator"),
    ("lattice/parties/a", "sum send lattice/parties/a row.csv --retry-for 0s"),
    ("names/server-1", "oprf serve names/server-1"),
    ("names/client", "pseudonymize names/client row.csv --column day --retry-for 0s"),
];

/// With every default port changed to a free one.
fn first_release() -> Folder {
    let (folder, packed) = (Folder::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1.tar.gz"));
    let moves = [7701, 7702, 7703, 7711, 7712].map(|port| format!("s/:{port}\"/:{}\"/;", free_port())).concat();
    let script = "tar -xzf \"$0\" && find . -name '*.toml' -exec sed -i.old \"$1\" {} +";
    assert!(
        Command::new("sh")
            .args(["-c", script, packed, &moves])
            .current_dir(folder.path("."))
            .status()
            .unwrap()
            .success()
    );
    folder.write("row.csv", "day,v\ntuesday,5\n");
    folder
}

fn run_sql(database: &Path, sql: &str) {
    Connection::open(database).unwrap().execute_batch(sql).unwrap();
}

/// The table and key of each row.
fn rows(database: &Path) -> Vec<(String, i64)> {
    let (connection, mut rows) = (Connection::open(database).unwrap(), Vec::new());
    let mut tables = connection.prepare("SELECT name FROM sqlite_schema").unwrap();
    for table in tables.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap) {
        let mut keys = connection.prepare(&format!("SELECT key FROM {table}")).unwrap();
        rows.extend(keys.query_map([], |row| Ok((table.clone(), row.get(0)?))).unwrap().map(Result::unwrap));
    }
    rows
}

#[test]
fn every_product_misses_each_of_its_rows() {
    let folder = first_release();
    for (name, line) in PRODUCTS {
        let database = folder.path(&format!("{name}/veilsum.db"));
        drop(Sqlite::open(&database).unwrap());
        let (whole, rows) = (std::fs::read(&database).unwrap(), rows(&database));
        assert!(rows.len() >= 2, "{name}");
        for (table, key) in rows {
            std::fs::write(&database, &whole).unwrap();
            run_sql(&database, &format!("DELETE FROM {table} WHERE key = {key}"));
            let error = Sqlite::open(&database).unwrap_err();
            assert!(
                error.cause().contains("damaged") && error.cause().contains(&format!("`{table}`")),
                "{name}: {error}"
            );
        }
        std::fs::write(&database, &whole).unwrap();
        run_sql(&database, "INSERT INTO lost SELECT * FROM owner");
        folder.veilsum(&Vec::from_iter(line.split(' '))).assert_refused("`lost` has an extra row");
    }
}

#[test]
fn a_hidden_last_row_stops_serve_backup_and_restore_in_either_version() {
    for is_migrated in [false, true] {
        let folder = first_release();
        let database = folder.path("exact/leader/veilsum.db");
        if is_migrated {
            drop(Sqlite::open(&database).unwrap());
        }
        folder.veilsum(&["backup", "exact/leader", "sound.db"]).stdout();
        let find = "SELECT rootpage FROM sqlite_schema WHERE name = 'state'";
        let page: u32 = Connection::open(&database).unwrap().query_row(find, [], |row| row.get(0)).unwrap();
        let mut bytes = std::fs::read(&database).unwrap();
        let rows_in_page = &mut bytes[(page as usize - 1) * 4096 + 4];
        assert_eq!(*rows_in_page, 3);
        *rows_in_page ^= 1;
        for path in [&database, &folder.path("damaged.db")] {
            std::fs::write(path, &bytes).unwrap();
        }
        for line in ["backup exact/leader new.db", "restore exact/leader damaged.db", "serve exact/leader"] {
            folder.veilsum(&Vec::from_iter(line.split(' '))).assert_refused("the database is damaged");
        }
        folder.veilsum(&["restore", "exact/leader", "sound.db"]).stdout();
        assert_eq!(rows(&database).iter().filter(|(table, _)| table == "state").count(), 3);
    }
}

#[test]
fn a_shard_that_the_first_release_lost_without_a_trace_stops_the_server() {
    let folder = first_release();
    run_sql(&folder.path("exact/leader/veilsum.db"), "DELETE FROM state WHERE key = 16; VACUUM");
    folder.veilsum(&["serve", "exact/leader"]).assert_refused("it lacks readings that its archive has");
    let settings = std::fs::read_to_string(folder.path("exact/leader/settings.toml")).unwrap();
    folder.write("exact/leader/settings.toml", settings.split_once("[archive]").unwrap().0);
    folder.veilsum(&["serve", "exact/leader"]).assert_refused("its list of archived files is cut short");
}

#[test]
fn a_damaged_high_water_mark_is_to_be_removed_and_not_restored() {
    let folder = first_release();
    folder.write("exact/leader/high-water.db", "");
    let ran = folder.veilsum(&["serve", "exact/leader"]);
    ran.assert_refused("the database is damaged");
    assert!(ran.stderr.contains("high-water.db") && !ran.stderr.contains("Backup and restore"), "{ran:?}");
}
