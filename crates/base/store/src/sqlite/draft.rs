//! A database that is being written, and does not have its name yet.

use std::path::Path;

use tempfile::NamedTempFile;
use veilsum_common::Error;

use super::fault::unusable;
use crate::files;

/// A file with mode 0600, which is removed if it is dropped. Its name is random, so it replaces neither a user's file nor
/// the draft of another process.
pub(super) struct Draft(NamedTempFile);

impl Draft {
    pub(super) fn beside(target: &Path) -> Result<Draft, Error> {
        let file = NamedTempFile::with_prefix_in("veilsum-draft-", files::folder_of(target));
        file.map(Draft).map_err(|error| unusable(target, error.kind()))
    }

    /// It is absolute, so SQLite never takes it for a URI.
    pub(super) fn path(&self) -> &Path {
        self.0.path()
    }

    /// Makes it durable, under the name `target`.
    pub(super) fn rename_to(self, target: &Path) -> Result<(), Error> {
        let rename = || {
            self.0.as_file().sync_all()?;
            self.0.into_temp_path().persist(target)?;
            files::sync_folder_of(target)
        };
        rename().map_err(|error| unusable(target, error))
    }
}
