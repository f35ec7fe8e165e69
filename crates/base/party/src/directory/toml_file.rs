//! Reading and writing a party's TOML files, each of which starts with its format's version.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use veilsum_common::Error;
use veilsum_common::text::printable;
use veilsum_common::toml_text::{VERSION, check_toml_size, parse_versioned};
use veilsum_core::Secret;
use veilsum_store::files;
use veilsum_tabular::Source;

use super::{failed, show};

const MAX_BYTES: u64 = 64 << 20;

/// Who may read a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Anyone whom the process's umask allows.
    Public,
    /// Only the file's owner.
    Secret,
}

pub(super) fn read_text(path: &Path) -> Result<Secret<String>, Error> {
    let mut bytes = Secret::new(Vec::with_capacity(1 << 12));
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(bytes.expose_mut()));
    if read.map_err(|error| failed("read", path, &error))? as u64 > MAX_BYTES {
        return Err(Error::new(
            format!("{} is past the limit of 64 MiB for a party's files", show(path)),
            "check the path",
        ));
    }
    if let Ok(text) = str::from_utf8(bytes.expose())
        && !text.contains('\r')
    {
        return Ok(Secret::new(text.trim_start_matches('\u{feff}').into()));
    }
    // A card that came by mail, or a file that was edited on Windows.
    Source::from_bytes(&show(path), std::mem::take(bytes.expose_mut())).read_text().map(Secret::new)
}

pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let fix = "correct it, or get a new copy; the pages under docs/ list its keys";
    let invalid = |cause: &str| Error::new(printable(cause.trim_end()), fix).at(show(path));
    let mut table = parse_versioned(read_text(path)?.expose(), "file", fix).map_err(|error| error.at(show(path)))?;
    table.remove("version").filter(toml::Value::is_integer).ok_or_else(|| invalid("it has no `version` number"))?;
    table.try_into().map_err(|error| invalid(&error.to_string().replace('\n', " ")))
}

pub(super) fn write<T: Serialize>(path: &Path, heading: &str, value: &T, mode: Mode) -> Result<(), Error> {
    let body = Secret::new(toml::to_string(value).map_err(|error| failed("write", path, &io::Error::other(error)))?);
    let text = Secret::new(format!("# {heading}\nversion = {VERSION}\n{}", body.expose()));
    // A file that could not be read back would lock its party out.
    check_toml_size(text.expose()).map_err(|problem| problem.at(show(path)))?;
    write_text(path, text.expose(), mode)
}

pub(super) fn write_text(path: &Path, text: &str, mode: Mode) -> Result<(), Error> {
    let options = if mode == Mode::Secret { files::private() } else { OpenOptions::new() };
    files::replace(path, text.as_bytes(), options).map_err(|error| failed("write", path, &error))
}

/// A secret in hexadecimal, for `#[serde(with)]`.
pub mod secret_hex {
    use serde::{Deserializer, Serializer};
    use veilsum_core::Secret;
    use veilsum_core::prf::SymmetricKey;

    /// Writes the key.
    pub fn serialize<S: Serializer>(key: &SymmetricKey, serializer: S) -> Result<S::Ok, S::Error> {
        hex::serialize(key.expose(), serializer)
    }

    /// Reads the key.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SymmetricKey, D::Error> {
        hex::deserialize(deserializer).map(Secret::new)
    }
}
