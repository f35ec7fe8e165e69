//! Copying a database, and putting a copy back. It is the copy that is checked, so the check is of what will be used.

use std::path::{Path, PathBuf};

use rusqlite::OpenFlags;
use veilsum_common::Error;

use super::draft::Draft;
use super::fault::{Fault, unusable};
use super::{SIDE_FILES, Sqlite, connect, lock, schema};
use crate::files::{self, beside};
use crate::{Durability, Store};

/// Copies the database at `path` to a new file, as of one moment, while it is in use. It checks every row and value,
/// and makes no copy of a damaged database.
pub(super) fn back_up(path: &Path, copy: &Path) -> Result<(), Error> {
    if copy.exists() {
        return Err(Error::storage(format!("{} exists already", copy.display()), "give the backup a new name"));
    }
    let draft = Draft::beside(copy)?;
    checked_copy(path, &draft, copy)?;
    draft.rename_to(copy)
}

/// Replaces the database at `path` with a backup of `owner`'s, after checking every row and value in
/// it. Returns where the replaced database was moved to, if there was one.
pub(super) fn restore(backup: &Path, path: &Path, owner: &[[u8; 32]]) -> Result<Option<PathBuf>, Error> {
    let _lock = lock(path)?;
    let draft = Draft::beside(path)?;
    let copy = checked_copy(backup, &draft, path).map_err(|error| error.if_damaged("restore another backup"))?;
    <dyn Store>::check_owner(&copy, owner)?;
    drop(copy);

    let mut unused = (1..).map(|number| beside(path, &format!(".replaced-{number}"))).filter(|old| !old.exists());
    let old = unused.next().filter(|_| path.exists());
    // The side files go first, so that no crash leaves them beside the backup.
    for suffix in SIDE_FILES.into_iter().chain([""]) {
        let moved = match (&old, beside(path, suffix)) {
            (Some(old), part) if part.exists() => files::rename(&part, &beside(old, suffix)),
            (_, part) => files::remove_if_present(&part),
        };
        moved.map_err(|error| unusable(path, error))?;
    }
    draft.rename_to(path)?;
    Ok(old)
}

/// Copies `source` into the draft of `target`, and opens that for reading.
fn checked_copy(source: &Path, draft: &Draft, target: &Path) -> Result<Sqlite, Error> {
    let in_source = |fault: Fault| fault.at(source);
    let original = connect(source, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(|error| in_source(error.into()))?;
    schema::check(&original).map_err(in_source)?;
    let name = draft.path().to_str().ok_or_else(|| unusable(target, "its name is not Unicode"))?;
    let copy = || -> Result<Sqlite, Fault> {
        original.execute("VACUUM INTO ?", [name])?;
        let connection = connect(draft.path(), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let inventory = schema::inventory(&connection, schema::check(&connection)?)?;
        inventory.check_all(&connection)?;
        let inventory = inventory.into();
        Ok(Sqlite { path: source.into(), connection, inventory, durability: Durability::Now, _lock: None })
    };
    copy().map_err(|fault| if let Fault::Unusable(error) = fault { unusable(target, error) } else { in_source(fault) })
}
