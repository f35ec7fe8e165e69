//! What can go wrong with a database, and the words for it.

use std::fmt::Display;
use std::path::Path;

use rusqlite::ErrorCode;
use veilsum_common::Error;

use super::schema::VERSION;

/// An error that does not yet name its file.
#[derive(Debug)]
pub(super) enum Fault {
    /// The file is not what was written.
    Damaged(String),
    /// The database is another program's.
    Foreign,
    /// The database has this schema version, which is a later build's.
    Newer(u32),
    /// The system or SQLite has refused.
    Unusable(rusqlite::Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Fault {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Fault::Foreign,
            // Without a code, SQLite has given a row whose columns are not of their types.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::ConstraintViolation) | None => {
                Fault::Damaged(error.to_string())
            }
            Some(_) => Fault::Unusable(error),
        }
    }
}

impl Fault {
    pub(super) fn at(self, path: &Path) -> Error {
        let name = path.display();
        match self {
            Fault::Damaged(what) => Error::damaged(format_args!("{name}: {what}")),
            Fault::Foreign => Error::storage(format!("{name} is not a veilsum database"), "check the path"),
            Fault::Newer(version) => Error::storage(
                format!("{name} has schema version {version}, but this build knows {VERSION}"),
                "upgrade veilsum",
            ),
            Fault::Unusable(error) => unusable(path, error),
        }
    }
}

pub(super) fn unusable(path: &Path, error: impl Display) -> Error {
    Error::storage(
        format!("cannot use {}: {error}", path.display()),
        "check the path, its permissions and the disk's free space",
    )
}
