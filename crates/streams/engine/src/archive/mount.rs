//! All that the archive asks of a file system, which is little enough for a mounted bucket.
//!
//! A file is written once, from start to end and under its own name: nothing is renamed, linked, appended to or
//! overwritten. A crash can thus leave half a file, and only its hash says that a file is whole.

use std::fs::{self, DirBuilder, DirEntry, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use veilsum_store::files::sync_folder_of;

/// Creates the folders of `path` below `root`, which must be there. The group may read them and their files, so that
/// the mode of `root` decides whether Spark's user can.
pub(crate) fn create_folders(root: &Path, path: &str) -> io::Result<()> {
    let (mut builder, mut folder) = (DirBuilder::new(), root.to_owned());
    #[cfg(unix)]
    builder.mode(0o750);
    for name in path.split('/') {
        folder.push(name);
        if !folder.is_dir() {
            builder.create(&folder)?;
        }
        // A process that was killed may have made it, and not synced it.
        sync_folder_of(&folder)?;
    }
    Ok(())
}

/// Sees to it that a durable file at `path` holds `bytes`. It fails with `AlreadyExists` if another file is in the way and
/// cannot be removed.
pub(crate) fn put(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Windows syncs only a file that is open for writing, and a bucket opens no existing file for that.
    match OpenOptions::new().read(true).write(cfg!(windows)).open(path) {
        Ok(mut file) => {
            let mut found = Vec::new();
            file.read_to_end(&mut found)?;
            if found == bytes {
                return file.sync_all().and_then(|()| sync_folder_of(path));
            }
            drop(file);
            fs::remove_file(path).map_err(|error| {
                io::Error::new(ErrorKind::AlreadyExists, format!("a half-written one cannot be removed: {error}"))
            })?;
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o640);
    // A bucket completes the upload in the sync, and reports a failure there.
    let written = {
        let mut file = options.write(true).create_new(true).open(path)?;
        file.write_all(bytes).and_then(|()| file.sync_all())
    };
    written.inspect_err(|_| drop(fs::remove_file(path)))?;
    sync_folder_of(path)
}

/// What a folder holds. One that is missing holds nothing, as a bucket has no empty folders.
pub(crate) fn list(folder: &Path) -> io::Result<Vec<DirEntry>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.collect(),
    }
}

/// Removes a file, or all the files under a folder.
pub(crate) fn remove(entry: &DirEntry) -> io::Result<()> {
    if !entry.file_type()?.is_dir() {
        return fs::remove_file(entry.path());
    }
    list(&entry.path())?.iter().try_for_each(remove)?;
    // A bucket refuses this: its folders go with their last file.
    let _ = fs::remove_dir(entry.path());
    Ok(())
}
