//! A party's directory.

mod address;
pub mod binary_file;
pub mod file;
mod secrets;
mod server;
mod toml_file;
mod trust;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{fmt, io};

pub use address::Address;
pub use secrets::random_secret;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use server::ListenerLimits;
pub use toml_file::{Mode, secret_hex};
pub use trust::{TrustStore, fingerprint, read_public};
use veilsum_common::Error;
use veilsum_common::text::printable;
use veilsum_core::Secret;
use veilsum_store::files;

/// For each product: the file that marks its directories, its name, and its commands.
const PRODUCTS: [(&str, &str, &str); 4] = [
    (file::COMMITTEE, "pseudonyms", "the commands under `veilsum oprf`"),
    (file::GROUP, "a sum", "the commands under `veilsum sum`"),
    (file::PUBLIC_KEY, "homomorphic secret sharing", "the commands under `veilsum hss`"),
    (file::TASK, "the SQL service", "the commands with no prefix, such as `veilsum status`"),
];

/// The folder in which a party keeps its files. It is displayed as its path, safely for a terminal.
#[derive(Clone, Debug)]
pub struct Directory(PathBuf);

impl Directory {
    /// Makes a directory where there is none, or an empty one.
    pub fn create(path: &Path) -> Result<Directory, Error> {
        Directory::check_unused(path)?;
        files::create_folder(path).map_err(|error| failed("create", path, &error))?;
        Ok(Directory(path.into()))
    }

    /// Checks that [`Directory::create`] would find nothing in its way.
    pub fn check_unused(path: &Path) -> Result<(), Error> {
        if path.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            let fix = "choose another folder, as nothing in it is overwritten";
            return Err(Error::new(format!("{} is not empty", show(path)), fix));
        }
        Ok(())
    }

    /// Refuses a directory of another product than the one whose directories have the file `mark`.
    pub fn open(path: &Path, mark: &str) -> Result<Directory, Error> {
        let directory = Directory(path.into());
        // A task with no card beside it is a user's own file.
        let may_be_foreign = !directory.has(mark) && (directory.has(file::CARD) || !directory.has(file::TASK));
        match PRODUCTS.into_iter().find(|(other, ..)| may_be_foreign && directory.has(other)) {
            Some((_, product, commands)) => {
                Err(Error::new(format!("{directory} is the folder of {product}"), format!("use {commands}")))
            }
            None => Ok(directory),
        }
    }

    /// Where the directory is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The path of one of its files.
    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Whether it has a file of this name.
    pub fn has(&self, name: &str) -> bool {
        self.file(name).exists()
    }

    /// The whole of one of its text files.
    pub fn read_text(&self, name: &str) -> Result<Secret<String>, Error> {
        toml_file::read_text(&self.file(name))
    }

    /// Replaces one of its text files.
    pub fn write_text(&self, name: &str, text: &str, mode: Mode) -> Result<(), Error> {
        toml_file::write_text(&self.file(name), text, mode)
    }

    /// Reads one of its TOML files.
    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        toml_file::read(&self.file(name))
    }

    /// Replaces one of its TOML files, with `heading` as a comment on its first line.
    pub fn write<T: Serialize>(&self, name: &str, heading: &str, value: &T, mode: Mode) -> Result<(), Error> {
        toml_file::write(&self.file(name), heading, value, mode)
    }

    /// Waits until no other command is changing one of its files. The lock lasts until it is dropped.
    pub fn lock(&self, name: &str) -> Result<File, Error> {
        let path = self.file(name);
        let lock = files::lock_file(&path).and_then(|file| file.lock().map(|()| file));
        lock.map_err(|error| failed("lock", &path, &error))
    }
}

impl fmt::Display for Directory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&show(&self.0))
    }
}

/// A path, for a message.
pub fn show(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// The problem when the system refuses to `verb` a file.
pub fn failed(verb: &str, path: &Path, error: &io::Error) -> Error {
    Error::new(
        format!("cannot {verb} {}: {error}", show(path)),
        "check the path, its permissions and the disk's free space",
    )
}
