//! Files that only their owner can read, and that are never seen half written.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Options that create a file with mode 0600.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600);
    options
}

/// Opens or creates the empty file that stands for `path` in locks. Windows locks no file that is open only for appending.
pub fn lock_file(path: &Path) -> io::Result<File> {
    private().write(true).create(true).truncate(false).open(beside(path, ".lock"))
}

/// Creates a folder, and any above it, durably and with mode 0700.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    builder.recursive(true).create(path)?;
    missing.into_iter().try_for_each(sync_folder_of)
}

/// `path` with `suffix` after its whole name.
pub fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Replaces the file at `path`, durably and in one step. `options` give its mode.
pub fn replace(path: &Path, contents: &[u8], mut options: OpenOptions) -> io::Result<()> {
    let draft = beside(path, ".new");
    remove_if_present(&draft)?;
    let mut file = options.write(true).create_new(true).open(&draft)?;
    file.write_all(contents)?;
    file.sync_all()?;
    rename(&draft, path)
}

/// Renames a file, durably.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync_folder_of(to)
}

/// Makes durable that `path` is in its folder.
pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    if !cfg!(unix) {
        return Ok(());
    }
    match File::open(folder_of(path))?.sync_all() {
        // Buckets and some network file systems have no such operation: a file's own sync stores its name too.
        Err(error) if matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput) => Ok(()),
        synced => synced,
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

pub(crate) fn remove_if_present(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
