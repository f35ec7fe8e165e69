mod damage;
mod history;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_core::Secret;

use super::*;
use crate::Memory;

fn tables() -> [(Table, &'static str); TABLES.len()] {
    TABLES.map(|name| (Table::stored_as(name), name))
}

fn put(table: Table, key: u64, value: &str) -> Change {
    Change::Put(table, key, Secret::new(value.into()))
}

fn contents(store: &dyn Store, table: Table) -> Vec<(u64, Vec<u8>)> {
    store.scan(table, ALL).map(|row| row.map(|(key, value)| (key, value.expose().clone())).unwrap()).collect()
}

fn filled(path: &Path) -> Sqlite {
    let mut store = Sqlite::open(path).unwrap();
    <dyn Store>::claim(&mut store, &[[1; 32]]).unwrap();
    store.commit(&[put(Table::stored_as("log"), 7, "kept")], Durability::Now).unwrap();
    store
}

#[test]
fn both_stores_keep_tables_apart_and_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let stores: [Box<dyn Store>; 2] =
        [Box::new(Sqlite::open(&folder.path().join("db")).unwrap()), Box::new(Memory::default())];
    for mut store in stores {
        for (table, name) in tables() {
            let changes = [
                put(table, 9, "old"),
                put(table, 2, ""),
                put(table, 5, "gone"),
                put(table, 9, name),
                Change::Remove(table, 3..9),
            ];
            store.commit(&changes, Durability::Later).unwrap();
        }
        store.shrink().unwrap();
        for (table, name) in tables() {
            assert_eq!(contents(&*store, table), [(2, vec![]), (9, name.into())]);
        }
    }
}

#[test]
fn a_second_writer_and_another_owner_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let mut store = filled(&path);
    assert!(Sqlite::open(&path).unwrap_err().cause().contains("another process"));
    assert!(<dyn Store>::claim(&mut store, &[[2; 32]]).unwrap_err().cause().contains("another task"));
}

#[test]
fn random_commits_agree_with_the_store_in_memory_though_some_fail() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut model, mut rng) = (folder.path().join("db"), Memory::default(), ChaCha8Rng::seed_from_u64(1));
    for _ in 0..4 {
        let mut store = Sqlite::open(&path).unwrap();
        let refusal = "CREATE TEMP TRIGGER refuse BEFORE INSERT ON lost BEGIN SELECT RAISE(ABORT, 'no'); END";
        store.connection.execute_batch(refusal).unwrap();
        for step in 0..100 {
            let mut changes = Vec::new();
            for _ in 0..3 {
                let first = rng.random_range(0..3000);
                let keys = first..first + rng.random_range(0..if step % 50 == 0 { 2500 } else { 40 });
                if rng.random() {
                    changes.extend(keys.map(|key| put(Table::stored_as("log"), key, &step.to_string())));
                } else {
                    changes.push(Change::Remove(Table::stored_as("log"), keys));
                }
            }
            if rng.random_bool(0.3) {
                changes.push(put(Table::stored_as("lost"), 0, ""));
                store.commit(&changes, Durability::Later).unwrap_err();
            } else {
                store.commit(&changes, Durability::Later).unwrap();
                model.commit(&changes, Durability::Now).unwrap();
            }
        }
        assert_eq!(contents(&store, Table::stored_as("log")), contents(&model, Table::stored_as("log")));
    }
    assert_eq!(
        contents(&Sqlite::open(&path).unwrap(), Table::stored_as("log")),
        contents(&model, Table::stored_as("log"))
    );
}

/// Windows locks no file that is open only for appending.
#[test]
fn a_lock_file_is_open_for_writing_anywhere() {
    use std::io::{Seek, Write};

    let folder = tempfile::tempdir().unwrap();
    let mut file = lock(&folder.path().join("db")).unwrap();
    for _ in 0..2 {
        file.rewind().and_then(|()| file.write_all(b"x")).unwrap();
    }
    assert_eq!(file.metadata().unwrap().len(), 1);
}

#[test]
fn the_ends_of_the_range_of_keys_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let backwards = Range { start: 9, end: 0 };
    let changes = [
        put(Table::stored_as("log"), 0, "first"),
        put(Table::stored_as("log"), ALL.end - 1, "last"),
        Change::Remove(Table::stored_as("log"), backwards),
        Change::Remove(Table::stored_as("log"), ALL.end..u64::MAX),
    ];
    Sqlite::open(&path).unwrap().commit(&changes, Durability::Now).unwrap();
    assert_eq!(
        contents(&Sqlite::open(&path).unwrap(), Table::stored_as("log")),
        [(0, "first".into()), (ALL.end - 1, "last".into())]
    );
}

#[test]
fn a_new_database_takes_nothing_from_the_log_of_a_removed_one() {
    let folder = tempfile::tempdir().unwrap();
    let [path, other] = ["db", "other"].map(|name| folder.path().join(name));
    let _open = filled(&other);
    std::fs::copy(beside(&other, "-wal"), beside(&path, "-wal")).unwrap();
    assert_eq!(contents(&Sqlite::open(&path).unwrap(), Table::stored_as("log")), []);
}

#[test]
fn a_backup_and_a_restore_leave_other_files_alone() {
    let folder = tempfile::tempdir().unwrap();
    let [path, backup] = ["db", "db.new"].map(|name| folder.path().join(name));
    drop(filled(&path));
    std::fs::write(beside(&backup, ".new"), "a user's").unwrap();
    Sqlite::back_up(&path, &backup).unwrap();
    Sqlite::restore(&backup, &path, &[[1; 32]]).unwrap();
    assert!(backup.exists() && beside(&backup, ".new").exists());
}

#[test]
fn a_backup_is_taken_while_open_and_restored_only_if_sound() {
    let folder = tempfile::tempdir().unwrap();
    let [path, backup, text] = ["db", "backup", "text"].map(|name| folder.path().join(name));
    let mut store = filled(&path);
    Sqlite::back_up(&path, &backup).unwrap();
    assert!(Sqlite::back_up(&path, &backup).unwrap_err().cause().contains("exists"));
    store.commit(&[put(Table::stored_as("log"), 8, "later")], Durability::Now).unwrap();
    let restore = |backup: &Path, owner| Sqlite::restore(&backup.into(), &path, &[[owner; 32]]);
    assert!(restore(&backup, 1).unwrap_err().cause().contains("another process"));
    drop(store);

    std::fs::write(&text, "meter,day,kwh\n".repeat(99)).unwrap();
    assert!(restore(&text, 1).unwrap_err().cause().contains("not a veilsum database"));
    assert!(restore(&backup, 2).unwrap_err().cause().contains("another task"));
    let old = restore(&backup, 1).unwrap().unwrap();
    assert_eq!([&path, &old].map(|path| contents(&Sqlite::open(path).unwrap(), Table::stored_as("log")).len()), [1, 2]);

    Connection::open(&backup).unwrap().execute("UPDATE log SET value = x'00'", []).unwrap();
    assert!(restore(&backup, 1).unwrap_err().cause().contains("fails its checksum"));
}
