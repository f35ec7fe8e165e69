//! A damaged file gives the rows that were written, or an error.

use std::fs;

use tempfile::TempDir;

use super::*;

const OWNER: [[u8; 32]; 1] = [[1; 32]];
const PAGE_BYTES: usize = 4096;

/// What the first release wrote differs in these two things alone.
pub(super) const TO_VERSION_1: &str = "DROP TABLE tally; PRAGMA user_version = 1; VACUUM";

type Contents = Vec<(Table, u64, Vec<u8>)>;

/// A closed database with rows in every table but `lost`.
struct Sample {
    folder: TempDir,
    path: PathBuf,
    bytes: Vec<u8>,
    contents: Contents,
}

impl Sample {
    fn new(version: u32) -> Sample {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        let mut store = filled(&path);
        for (table, name) in tables().into_iter().filter(|&(table, _)| table != Table::stored_as("lost")) {
            store.commit(&[put(table, 2, name), put(table, 16, "same")], Durability::Later).unwrap();
        }
        let contents = read_all(&store).unwrap();
        drop(store);
        if version == 1 {
            Connection::open(&path).unwrap().execute_batch(TO_VERSION_1).unwrap();
        }
        Sample { bytes: fs::read(&path).unwrap(), folder, path, contents }
    }

    fn write(&self, bytes: &[u8]) {
        for suffix in SIDE_FILES {
            files::remove_if_present(&beside(&self.path, suffix)).unwrap();
        }
        fs::write(&self.path, bytes).unwrap();
    }

    fn run(&self, sql: &str) {
        Connection::open(&self.path).unwrap().execute_batch(sql).unwrap();
    }

    /// Checks that opening, backing up and restoring all refuse it, and leave no file behind.
    #[track_caller]
    fn assert_refused(&self, damage: &str) {
        let copy = self.folder.path().join("copy");
        for error in [
            Sqlite::back_up(&self.path, &copy).err(),
            Sqlite::restore(&self.path, &copy, &OWNER).err(),
            Sqlite::open(&self.path).err(),
        ] {
            let cause = format!("the database is damaged: {}: ", self.path.display());
            assert!(error.as_ref().is_some_and(|error| error.cause().starts_with(&cause)), "{damage}: {error:?}");
        }
        for entry in self.folder.path().read_dir().unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            assert!(name.starts_with("db") || name == "copy.lock", "{damage}: {name}");
        }
    }
}

fn read_all(store: &dyn Store) -> Result<Contents, Error> {
    let rows = |table: Table| {
        store.scan(table, ALL).map(move |row| row.map(|(key, value)| (table, key, value.expose().clone())))
    };
    tables().into_iter().flat_map(|(table, _)| rows(table)).collect()
}

/// A row that is sound by itself, as SQL.
pub(super) fn sound_row(key: u64, value: &str) -> String {
    format!("({key}, {}, CAST('{value}' AS BLOB))", row::Row::new(key, value.as_bytes()).checksum as i64)
}

#[test]
fn a_missing_extra_moved_or_older_row_is_refused_in_every_table() {
    let sample = Sample::new(2);
    for table in tables().map(|(_, table)| table).into_iter().filter(|&table| table != "lost").chain(["tally"]) {
        let last = format!("key = (SELECT max(key) FROM {table})");
        for damage in [
            format!("DELETE FROM {table} WHERE {last}"),
            format!("DELETE FROM {table}"),
            format!("DROP TABLE {table}"),
            format!("INSERT INTO {table} VALUES {}", sound_row(99, "extra")),
            format!("INSERT INTO {table} VALUES (-1, 0, x'')"),
            format!("REPLACE INTO {table} VALUES {}", sound_row(if table == "tally" { 0 } else { 2 }, "older")),
            format!("UPDATE {table} SET key = key + (1 << 62) WHERE {last}"),
            format!("INSERT INTO lost SELECT * FROM {table} WHERE {last}; DELETE FROM {table} WHERE {last}"),
        ] {
            sample.write(&sample.bytes);
            sample.run(&damage);
            sample.assert_refused(&damage);
        }
    }
}

#[test]
fn swapped_tables_a_changed_version_and_a_cut_file_are_refused() {
    let sample = Sample::new(2);
    for damage in [
        "CREATE TEMP TABLE t AS SELECT * FROM log; DELETE FROM log; INSERT INTO log SELECT * FROM inbox;
         DELETE FROM inbox; INSERT INTO inbox SELECT * FROM t",
        "DELETE FROM state WHERE key = 16; PRAGMA user_version = 1",
        "DELETE FROM state WHERE key = 16; DELETE FROM tally; PRAGMA user_version = 1",
        "PRAGMA user_version = 0",
        "CREATE TRIGGER t BEFORE INSERT ON log BEGIN SELECT RAISE(IGNORE); END",
    ] {
        sample.write(&sample.bytes);
        sample.run(damage);
        sample.assert_refused(damage);
    }
    for len in [0, PAGE_BYTES, sample.bytes.len() - PAGE_BYTES] {
        sample.write(&sample.bytes[..len]);
        sample.assert_refused(&format!("cut to {len} bytes"));
    }
}

#[test]
fn a_page_whose_write_was_lost_is_refused() {
    let sample = Sample::new(2);
    let changes = [put(Table::stored_as("state"), 2, "newer"), Change::Remove(Table::stored_as("inbox"), ALL)];
    Sqlite::open(&sample.path).unwrap().commit(&changes, Durability::Now).unwrap();
    let newer = fs::read(&sample.path).unwrap();
    let pages = (PAGE_BYTES..newer.len()).step_by(PAGE_BYTES).map(|start| start..start + PAGE_BYTES);
    let written: Vec<_> = pages.filter(|page| newer[page.clone()] != sample.bytes[page.clone()]).collect();
    assert_eq!(written.len(), 3);
    for page in written {
        sample.write(&[&newer[..page.start], &sample.bytes[page.clone()], &newer[page.end..]].concat());
        sample.assert_refused(&format!("{page:?}"));
    }
}

#[test]
fn sqlites_own_upkeep_is_no_damage() {
    let sample = Sample::new(2);
    sample.run("ANALYZE; VACUUM");
    assert_eq!(read_all(&Sqlite::open(&sample.path).unwrap()).unwrap(), sample.contents);
}

#[test]
fn a_row_that_changes_while_the_database_is_open_is_never_believed() {
    let sample = Sample::new(2);
    for (damage, read) in [
        ("DELETE FROM state WHERE key = 16".to_owned(), Err("row 16 of `state` is missing")),
        (format!("REPLACE INTO state VALUES {}", sound_row(2, "older")), Err("row 2 of `state` fails its checksum")),
        (format!("INSERT INTO state VALUES {}", sound_row(3, "extra")), Ok(sample.contents.clone())),
    ] {
        sample.write(&sample.bytes);
        let mut store = Sqlite::open(&sample.path).unwrap();
        sample.run(&damage);
        let expected = read.map_err(|what| Fault::Damaged(what.into()).at(&sample.path));
        assert_eq!(read_all(&store), expected);
        store.commit(&[put(Table::stored_as("state"), 5, "later")], Durability::Now).unwrap();
        drop(store);
        sample.assert_refused(&damage);
    }
}

#[test]
fn version_1_is_backed_up_restored_and_migrated_whole() {
    let sample = Sample::new(1);
    let [backup, restored] = ["backup", "restored"].map(|name| sample.folder.path().join(name));
    Sqlite::back_up(&sample.path, &backup).unwrap();
    Sqlite::restore(&backup, &restored, &OWNER).unwrap();
    for path in [&sample.path, &restored, &sample.path] {
        let store = Sqlite::open(path).unwrap();
        assert_eq!(
            (schema::check(&store.connection).unwrap(), read_all(&store).unwrap()),
            (2, sample.contents.clone())
        );
    }
    sample.run("PRAGMA user_version = 3");
    assert_eq!(Sqlite::open(&sample.path).unwrap_err().fix(), "upgrade veilsum");
}

#[test]
fn a_migration_that_fails_changes_nothing() {
    let sample = Sample::new(1);
    let mut connection = Connection::open(&sample.path).unwrap();
    connection.pragma_update(None, "max_page_count", (sample.bytes.len() / PAGE_BYTES) as u32).unwrap();
    schema::migrate(&mut connection, 1, &mut Inventory::default()).unwrap_err();
    drop(connection);
    assert_eq!(read_all(&Sqlite::open(&sample.path).unwrap()).unwrap(), sample.contents);
}

#[test]
fn a_row_that_a_flipped_bit_hides_in_version_1_is_not_migrated_away() {
    let sample = Sample::new(1);
    let find = "SELECT rootpage FROM sqlite_schema WHERE name = 'log'";
    let page: u32 = Connection::open(&sample.path).unwrap().query_row(find, [], |row| row.get(0)).unwrap();
    let mut bytes = sample.bytes.clone();
    // The page's count of rows goes from 3 to 2.
    bytes[(page as usize - 1) * PAGE_BYTES + 4] ^= 1;
    sample.write(&bytes);
    sample.assert_refused("the last row is hidden");
}

/// Flips each bit of the pages' headers, and one bit of each other byte in use. `VEILSUM_EVERY_BIT` takes all of those.
#[test]
fn a_flipped_bit_is_harmless_or_refused() {
    let every_bit = std::env::var_os("VEILSUM_EVERY_BIT").is_some();
    for version in [1, 2] {
        let (sample, mut refused) = (Sample::new(version), 0);
        for (at, &byte) in sample.bytes.iter().enumerate() {
            let is_header = at < 108 || at % PAGE_BYTES < 8;
            let is_used = byte != 0 || (at > 0 && sample.bytes[at - 1] != 0);
            for bit in (0..8).filter(|&bit| is_header || (is_used && (every_bit || bit == at % 8))) {
                let mut bytes = sample.bytes.clone();
                bytes[at] ^= 1 << bit;
                sample.write(&bytes);
                match Sqlite::open(&sample.path).and_then(|store| read_all(&store)) {
                    Ok(contents) => assert_eq!(contents, sample.contents, "version {version}, byte {at}, bit {bit}"),
                    Err(_) => refused += 1,
                }
            }
        }
        assert!(refused > 1000, "{refused}");
    }
}
