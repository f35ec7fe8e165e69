use super::*;
use crate::Memory;

fn put(shelf: Shelf, key: u64, value: &str) -> Change {
    Change::Put(shelf, key, Secret::new(value.into()))
}

fn contents(store: &dyn Store, shelf: Shelf) -> Vec<(u64, Vec<u8>)> {
    store.scan(shelf, ALL).map(|row| row.map(|(key, value)| (key, value.expose().clone())).unwrap()).collect()
}

fn filled(path: &Path) -> Sqlite {
    let mut store = Sqlite::open(path).unwrap();
    <dyn Store>::claim(&mut store, &[[1; 32]]).unwrap();
    store.commit(&[put(Shelf::Log, 7, "kept")], Durability::Now).unwrap();
    store
}

#[test]
fn both_stores_keep_shelves_apart_and_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let stores: [Box<dyn Store>; 2] =
        [Box::new(Sqlite::open(&folder.path().join("db")).unwrap()), Box::new(Memory::default())];
    for mut store in stores {
        for (shelf, name) in SHELVES {
            let changes = [
                put(shelf, 9, "old"),
                put(shelf, 2, ""),
                put(shelf, 5, "gone"),
                put(shelf, 9, name),
                Change::Remove(shelf, 3..9),
            ];
            store.commit(&changes, Durability::Later).unwrap();
        }
        store.shrink().unwrap();
        for (shelf, name) in SHELVES {
            assert_eq!(contents(&*store, shelf), [(2, vec![]), (9, name.into())]);
        }
    }
}

#[test]
fn a_second_writer_and_another_owner_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let mut store = filled(&path);
    assert!(Sqlite::open(&path).unwrap_err().cause.contains("another process"));
    assert!(<dyn Store>::claim(&mut store, &[[2; 32]]).unwrap_err().cause.contains("another task"));
}

#[test]
fn a_migration_keeps_the_data_and_a_failed_or_unknown_one_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    drop(filled(&path));
    assert!(Sqlite::open_with(&path, &[MIGRATIONS, &["DELETE FROM log; nonsense"]].concat()).is_err());
    assert_eq!(contents(&Sqlite::open(&path).unwrap(), Shelf::Log), [(7, "kept".into())]);

    let newer = [MIGRATIONS, &["INSERT INTO inbox SELECT * FROM log"]].concat();
    for _ in 0..2 {
        assert_eq!(contents(&Sqlite::open_with(&path, &newer).unwrap(), Shelf::Inbox), [(7, "kept".into())]);
    }
    assert_eq!(Sqlite::open(&path).unwrap_err().fix, "upgrade veilsum");
}

#[test]
fn a_backup_is_taken_while_open_and_restored_only_if_sound() {
    let folder = tempfile::tempdir().unwrap();
    let [path, backup, text] = ["db", "backup", "text"].map(|name| folder.path().join(name));
    let mut store = filled(&path);
    Sqlite::back_up(&path, &backup).unwrap();
    assert!(Sqlite::back_up(&path, &backup).unwrap_err().cause.contains("exists"));
    store.commit(&[put(Shelf::Log, 8, "later")], Durability::Now).unwrap();
    let restore = |backup: &Path, owner| Sqlite::restore(backup, &path, &[[owner; 32]]);
    assert!(restore(&backup, 1).unwrap_err().cause.contains("another process"));
    drop(store);

    std::fs::write(&text, "meter,day,kwh\n".repeat(99)).unwrap();
    assert!(restore(&text, 1).unwrap_err().cause.contains("not a veilsum database"));
    assert!(restore(&backup, 2).unwrap_err().cause.contains("another task"));
    let old = restore(&backup, 1).unwrap().unwrap();
    assert_eq!([&path, &old].map(|path| contents(&Sqlite::open(path).unwrap(), Shelf::Log).len()), [1, 2]);

    Connection::open(&backup).unwrap().execute("UPDATE log SET value = x'00'", []).unwrap();
    assert!(restore(&backup, 1).unwrap_err().cause.contains("fails its checksum"));
}
