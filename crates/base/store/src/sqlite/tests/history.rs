//! A table that is too large to be checked whole on each opening, with keys as a gateway's history has them.

use super::*;
use crate::sqlite::inventory::{MAX_BLOCK_ROWS, SPOT_CHECK_ROWS};

const DEVICES: u64 = 500;
const DAYS: u64 = 450;

fn key(device: u64, day: u64) -> u64 {
    device << 32 | day
}

fn upload(store: &mut Sqlite, days: Range<u64>) {
    let keys = (0..DEVICES).flat_map(|device| days.clone().map(move |day| key(device, day)));
    store
        .commit(&Vec::from_iter(keys.map(|key| put(Table::stored_as("spent"), key, "entry"))), Durability::Later)
        .unwrap();
}

fn history(path: &Path) {
    upload(&mut filled(path), 0..DAYS);
}

#[test]
fn opening_and_uploading_read_a_bounded_part_of_a_migrated_history() {
    let folder = tempfile::tempdir().unwrap();
    let [path, backup] = ["db", "backup"].map(|name| folder.path().join(name));
    history(&path);
    Connection::open(&path).unwrap().execute_batch(damage::TO_VERSION_1).unwrap();
    for _ in 0..2 {
        let mut store = Sqlite::open(&path).unwrap();
        upload(&mut store, DAYS..DAYS + 1);
        assert!(store.inventory.borrow().listed_rows() < SPOT_CHECK_ROWS + 2 * MAX_BLOCK_ROWS);
    }
    Sqlite::back_up(&path, &backup).unwrap();
    assert_eq!(contents(&Sqlite::open(&backup).unwrap(), Table::stored_as("spent")).len() as u64, DEVICES * (DAYS + 1));
}

#[test]
fn a_lost_or_extra_row_that_opening_passes_over_is_never_believed() {
    let folder = tempfile::tempdir().unwrap();
    let [sound, path, backup] = ["sound", "db", "backup"].map(|name| folder.path().join(name));
    history(&sound);
    let mut passed_over = 0;
    // They are too far apart for one spot check to reach both.
    for device in [0, DEVICES / 2] {
        let (lost, extra) = (key(device, DAYS - 1), key(device, DAYS));
        for (damage, cause) in [
            (format!("DELETE FROM spent WHERE key = {lost}"), "a row of `spent` is missing"),
            (format!("INSERT INTO spent VALUES {}", damage::sound_row(extra, "entry")), "`spent` has an extra row"),
        ] {
            std::fs::copy(&sound, &path).unwrap();
            Connection::open(&path).unwrap().execute_batch(&damage).unwrap();
            let error = Sqlite::open(&path).and_then(|mut store| {
                passed_over += 1;
                // Writing over the place does not hide the damage.
                upload(&mut store, DAYS - 1..DAYS + 1);
                let store: &dyn Store = &store;
                store.scan(Table::stored_as("spent"), lost..extra + 1).try_for_each(|row| row.map(drop))
            });
            for error in [error, Sqlite::back_up(&path, &backup)] {
                assert!(error.unwrap_err().cause().ends_with(cause), "{damage}");
            }
        }
    }
    assert!(passed_over >= 2);
}
