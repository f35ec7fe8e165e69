//! Reading and writing binary files, which may hold secrets.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use veilsum_common::Error;
use veilsum_core::Secret;
use veilsum_store::files;

use super::{failed, show};

/// A little more than the largest vault.
const MAX_BYTES: u64 = (1 << 30) + (1 << 20);

/// The whole of a file of up to 1 GiB.
pub fn read(path: &Path) -> Result<Secret<Vec<u8>>, Error> {
    let file = File::open(path).map_err(|error| failed("read", path, &error))?;
    let expected = file.metadata().map_or(0, |metadata| metadata.len());
    let too_large = || Error::new(format!("{} is over 1 GiB", show(path)), "check the path, or split the file");
    if expected > MAX_BYTES {
        return Err(too_large());
    }
    let mut bytes = Secret::new(Vec::new());
    bytes.expose_mut().try_reserve_exact(expected as usize + 1).map_err(|error| failed("read", path, &error.into()))?;
    let len = file.take(MAX_BYTES + 1).read_to_end(bytes.expose_mut()).map_err(|error| failed("read", path, &error))?;
    if len as u64 > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
}

/// Writes a file that only its owner can read, and that is never seen half written.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    files::replace(path, bytes, files::private()).map_err(|error| failed("write", path, &error))
}
