//! Where the files lie, and what ties each to its name.

use std::collections::HashMap;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use parquet::errors::ParquetError;
use veilsum_common::Error;
use veilsum_core::fields;
use veilsum_store::files;
use veilsum_task::Version;

use super::columns::{self, Row, Runs};
use super::fault::private;
use super::mount;

/// The version of the archive's layout as a whole. Its mark and each of its files state it.
pub(super) const VERSION: u32 = 1;

pub(super) fn other_version(found: impl std::fmt::Display) -> String {
    format!("this is an archive in format version {found}, but this build reads version {VERSION}")
}

const MARK: &str = "veilsum archive, version ";
const OWNER: &str = "owner.txt";
const MAY_PRECEDE_MARK: [&str; 3] = ["lost+found", OWNER, "owner.txt.new"];
const KEYS: &str = "keys";
const ROUNDS: &str = "rounds";

/// In the name of a file that was written anew without erased enrolments, this comes before their number.
const ERASED: &str = "-erased";

const OWN_FOLDER: &str = "give each server an empty folder of its own, under [archive] in settings.toml";
const RESTORE: &str = "have its operator check that the archive is mounted, or put back the file that the log names";

/// How much of a file's hash is in its name.
const HASH_DIGITS: usize = 32;

/// A file's name within the archive, and the BLAKE3 hash of its bytes.
#[derive(Clone, Debug)]
pub(crate) struct File {
    name: String,
    digest: [u8; 32],
}

fields!(File { name, digest });

impl File {
    /// The file's path from the archive's folder.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }
}

/// One server's archive.
#[derive(Clone, Debug)]
pub(crate) struct Directory(String);

impl Directory {
    /// The archive at `path`, which executors must see under the same name.
    pub(crate) fn new(path: &Path) -> Result<Directory, Error> {
        let path = std::path::absolute(path).ok().and_then(|path| path.into_os_string().into_string().ok());
        path.map(Directory).ok_or_else(|| Error::storage("the archive's path is empty or not UTF-8", "choose another"))
    }

    /// The archive's absolute path.
    pub(crate) fn path(&self) -> &str {
        &self.0
    }

    /// Marks a new archive as `owner`'s, and refuses another's. If it `is_in_use`, the mark must be there already: an empty
    /// folder is then more likely a mount that has failed.
    pub(crate) fn claim(&self, owner: &str, is_in_use: bool) -> Result<(), Error> {
        let mark = format!("{MARK}{VERSION}\n{owner}\n");
        match fs::read(self.join(OWNER)) {
            Ok(found) if found == mark.as_bytes() => return Ok(()),
            // A crash has cut the mark short.
            Ok(found) if mark.as_bytes().starts_with(&found) => {
                if is_in_use {
                    return Err(changed(OWNER));
                }
            }
            Ok(found) => {
                let text = String::from_utf8_lossy(&found);
                let version = text.lines().next().and_then(|line| line.strip_prefix(MARK)?.parse::<u32>().ok());
                return Err(match version.filter(|&version| version != VERSION) {
                    Some(version) => Error::storage(other_version(version), "upgrade veilsum"),
                    None => Error::storage("the archive is another server's", OWN_FOLDER),
                });
            }
            Err(error) if error.kind() == ErrorKind::NotFound && !is_in_use => {}
            Err(error) => return Err(unreadable(OWNER, &error)),
        }
        let entries = mount::list(self.0.as_ref()).map_err(|error| unwritable(OWNER, &error))?;
        if entries.iter().any(|entry| !MAY_PRECEDE_MARK.iter().any(|&name| entry.file_name() == name)) {
            return Err(Error::storage("the archive's folder holds other files", OWN_FOLDER));
        }
        let written =
            files::create_folder(self.0.as_ref()).and_then(|()| mount::put(&self.join(OWNER), mark.as_bytes()));
        written.map_err(|error| unwritable(OWNER, &error))
    }

    /// Writes a tree's `keys`, of `key_len` bytes each, for a shard's enrolments from the `first` on.
    pub(crate) fn write_keys(
        &self,
        (version, shard): (Version, usize),
        tree: usize,
        first: usize,
        key_len: usize,
        keys: &[u8],
    ) -> Result<File, Error> {
        let folder = format!("{KEYS}/{}tree={tree}", version_folder(version));
        self.write(&folder, &format!("shard-{shard:05}"), columns::encode_keys(first, key_len, keys))
    }

    /// Writes a shard's runs of one measure within a period.
    pub(crate) fn write_runs(
        &self,
        (version, shard): (Version, usize),
        period: &Range<i64>,
        measure: u16,
        runs: Runs,
    ) -> Result<File, Error> {
        let (Range { start, end }, version) = (period, version_folder(version));
        let folder = format!("{ROUNDS}/until={end}/from={start}/{version}measure={measure}");
        self.write(&folder, &format!("shard-{shard:05}"), runs.encode())
    }

    /// Writes what is left of `file` once the server has erased so many `enrolments` in all.
    ///
    /// The new name starts like the old one, so that a database from before the erasure can find it.
    pub(super) fn rewrite(
        &self,
        file: &File,
        enrolments: usize,
        bytes: Result<Vec<u8>, ParquetError>,
    ) -> Result<File, Error> {
        let (folder, stem) = origin(&file.name).0.rsplit_once('/').unwrap_or_default();
        self.write(folder, &format!("{stem}{ERASED}{enrolments}"), bytes)
    }

    /// `file`, or if an erasure has removed it, the file that took its place. That must lack no more than the server has
    /// erased, which is so many `enrolments`.
    pub(super) fn current(&self, file: &File, enrolments: usize) -> Result<File, Error> {
        let (path, (own_origin, own_erased)) = (self.join(&file.name), origin(&file.name));
        if path.try_exists().map_err(|error| unreadable(&file.name, &error))? {
            return Ok(file.clone());
        }
        for name in self.names_under(own_origin.rsplit_once('/').unwrap_or_default().0)? {
            let (other_origin, erased) = origin(&name);
            if other_origin == own_origin && (own_erased + 1..=enrolments).contains(&erased) {
                let digest = blake3::hash(&fs::read(self.join(&name)).map_err(|error| unreadable(&name, &error))?);
                if name[own_origin.len()..].contains(&digest.to_hex()[..HASH_DIGITS]) {
                    return Ok(File { name, digest: digest.into() });
                }
            }
        }
        Err(unreadable(&file.name, &ErrorKind::NotFound.into()))
    }

    /// Removes every file but those that are `named`, since one that was replaced, or that a crash has left, may hold an
    /// erased stream. A file that took the place of a named one stays: the database may have been restored.
    pub(crate) fn remove_all_but(&self, named: &[File]) -> Result<(), Error> {
        let named: HashMap<&str, &str> = named.iter().map(|file| (origin(&file.name).0, file.name.as_str())).collect();
        for name in [self.names_under(KEYS)?, self.names_under(ROUNDS)?].concat() {
            let (own_origin, erased) = origin(&name);
            if !named.get(own_origin).is_some_and(|&named| named == name || erased > origin(named).1) {
                fs::remove_file(self.join(&name)).map_err(|error| undeletable("erased streams", &error))?;
            }
        }
        Ok(())
    }

    /// The names of the Parquet files in `folder` and below it.
    fn names_under(&self, folder: &str) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        for entry in mount::list(&self.join(folder)).map_err(|error| unreadable(folder, &error))? {
            let name = format!("{folder}/{}", entry.file_name().to_string_lossy());
            if entry.file_type().map_err(|error| unreadable(&name, &error))?.is_dir() {
                names.extend(self.names_under(&name)?);
            } else if name.ends_with(".parquet") {
                names.push(name);
            }
        }
        Ok(names)
    }

    /// For reading its files, one after the other.
    pub(crate) fn reader(&self) -> Files<'_> {
        Files { directory: self, buffer: Vec::new() }
    }

    /// The files of rounds that lie in the archive for the shards from `first_shard` on, each with its measure, whether or
    /// not a database names them. Those that do not match the hash in their names are half written, and are left out.
    pub(crate) fn find_runs(&self, first_shard: usize) -> Result<Vec<(u16, File)>, Error> {
        let mut found = Vec::new();
        for name in self.names_under(ROUNDS)? {
            let Some((measure, _, hash)) = parse_name(&name).filter(|&(_, shard, _)| shard >= first_shard) else {
                continue;
            };
            let digest = blake3::hash(&fs::read(self.join(&name)).map_err(|error| unreadable(&name, &error))?);
            if digest.to_hex().starts_with(hash) {
                found.push((measure, File { name, digest: digest.into() }));
            }
        }
        Ok(found)
    }

    /// Removes the periods that end by `round`, with any files in them that a crash has left.
    pub(crate) fn remove_before(&self, round: i64) -> Result<(), Error> {
        let failed = |error: io::Error| undeletable("purged rounds", &error);
        for entry in mount::list(&self.join(ROUNDS)).map_err(failed)? {
            let end = entry.file_name().to_str().and_then(|name| name.strip_prefix("until=")?.parse::<i64>().ok());
            if end.is_some_and(|end| end <= round) {
                mount::remove(&entry).map_err(failed)?;
            }
        }
        Ok(())
    }

    fn join(&self, name: &str) -> PathBuf {
        Path::new(&self.0).join(name)
    }

    /// A name comes from the contents, so no file that some backup of the database names is ever replaced by another.
    fn write(&self, folder: &str, prefix: &str, bytes: Result<Vec<u8>, ParquetError>) -> Result<File, Error> {
        let bytes = bytes.map_err(|error| unwritable(folder, &error.into()))?;
        mount::create_folders(self.0.as_ref(), folder).map_err(|error| unwritable(folder, &error))?;
        let digest = blake3::hash(&bytes);
        let stem = format!("{folder}/{prefix}-{}", &digest.to_hex()[..HASH_DIGITS]);
        let (mut name, mut taken) = (format!("{stem}.parquet"), 0);
        while let Err(error) = mount::put(&self.join(&name), &bytes) {
            if error.kind() != ErrorKind::AlreadyExists {
                return Err(unwritable(&name, &error));
            }
            taken += 1;
            name = format!("{stem}-{taken}.parquet");
        }
        Ok(File { name, digest: digest.into() })
    }
}

/// The folder that sets a later version's files apart. The first version has none.
fn version_folder(version: Version) -> String {
    if version == 0 { String::new() } else { format!("version={}/", version + 1) }
}

/// The name, without its extension, that a file had before any erasure, and how many enrolments the server had erased when
/// it wrote this one.
fn origin(name: &str) -> (&str, usize) {
    let stem = name.strip_suffix(".parquet").unwrap_or(name);
    let rewritten =
        stem.split_once(ERASED).and_then(|(origin, rest)| Some((origin, rest.split_once('-')?.0.parse().ok()?)));
    rewritten.unwrap_or((stem, 0))
}

/// The measure, the shard and the start of the hash in the name of a file of rounds.
fn parse_name(name: &str) -> Option<(u16, usize, &str)> {
    let (measure, rest) = name.strip_suffix(".parquet")?.split_once("/measure=")?.1.split_once("/shard-")?;
    let (shard, hash) = rest.split_once('-')?;
    Some((measure.parse().ok()?, shard.parse().ok()?, hash.get(..HASH_DIGITS)?))
}

/// Reads an archive's files, each into the memory of the last.
#[derive(Debug)]
pub(crate) struct Files<'a> {
    directory: &'a Directory,
    buffer: Vec<u8>,
}

impl Files<'_> {
    /// Visits each enrolment's number and key. `visit` gives `None` for a row that it cannot take.
    pub(crate) fn keys(&mut self, file: &File, visit: impl FnMut(usize, &[u8]) -> Option<()>) -> Result<(), Error> {
        self.read(file, |bytes| columns::decode_keys(bytes, visit))
    }

    /// Likewise for each run.
    pub(crate) fn runs(&mut self, file: &File, visit: impl FnMut(Row<'_>) -> Option<()>) -> Result<(), Error> {
        self.read(file, |bytes| columns::decode_runs(bytes, visit))
    }

    fn read(&mut self, file: &File, decode: impl FnOnce(Bytes) -> Result<(), ParquetError>) -> Result<(), Error> {
        let File { name, digest } = file;
        self.buffer.clear();
        let read = fs::File::open(self.directory.join(name)).and_then(|mut file| file.read_to_end(&mut self.buffer));
        read.map_err(|error| unreadable(name, &error))?;
        if blake3::hash(&self.buffer) != *digest {
            return Err(changed(name));
        }
        let bytes = Bytes::from(std::mem::take(&mut self.buffer));
        let decoded = decode(bytes.clone());
        self.buffer = bytes.into();
        decoded.map_err(|error| {
            let fix = "run the server's version of veilsum on the executors";
            private("a file of the archive cannot be decoded", format_args!("{name}: {error}"), fix)
        })
    }
}

fn changed(name: &str) -> Error {
    private("a file of the archive has changed", name, RESTORE)
}

fn unreadable(name: &str, error: &io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => private("a file of the archive is missing", name, RESTORE),
        _ => private("a file of the archive cannot be read", format_args!("{name}: {error}"), RESTORE),
    }
}

fn undeletable(what: &str, error: &io::Error) -> Error {
    let fix = "let the server delete files there; Mountpoint needs --allow-delete";
    Error::storage(format_args!("cannot remove {what} from the archive: {error}"), fix)
        .with_public_cause("cannot remove files from the archive")
}

fn unwritable(name: &str, error: &io::Error) -> Error {
    let fix = "check that the archive is mounted and writable, and has room; the rounds stay in memory meanwhile";
    Error::storage(format_args!("cannot write {name} in the archive: {error}"), fix)
        .with_public_cause("cannot write in the archive")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(directory: &Directory, shard: usize) -> File {
        let mut runs = Runs::default();
        runs.push(shard, 3, 0, 1..=16);
        directory.write_runs((0, shard), &(0..8), 1, runs).unwrap()
    }

    #[test]
    fn a_half_written_file_is_never_taken_for_whole() {
        let folder = tempfile::tempdir().unwrap();
        let directory = Directory::new(folder.path()).unwrap();
        let [_, file] = [0, 1].map(|shard| write(&directory, shard));
        let (path, found) = (directory.join(&file.name), || directory.find_runs(1).unwrap());
        let whole = fs::read(&path).unwrap();
        for left in [&[][..], &whole[..whole.len() / 2], &vec![0; whole.len()]] {
            fs::write(&path, left).unwrap();
            assert!(found().is_empty() && directory.reader().runs(&file, |_| Some(())).is_err());
            assert_eq!((write(&directory, 1).name, fs::read(&path).unwrap()), (file.name.clone(), whole.clone()));
        }
        assert_eq!(write(&directory, 1).name, file.name);
        assert!(matches!(&found()[..], [(1, only)] if only.digest == file.digest));
    }

    #[test]
    fn a_half_written_mark_is_finished_only_in_a_new_archive() {
        let folder = tempfile::tempdir().unwrap();
        let directory = Directory::new(folder.path()).unwrap();
        for left in ["", MARK] {
            fs::write(directory.join(OWNER), left).unwrap();
            assert_eq!(directory.claim("one", true), Err(changed(OWNER)));
            directory.claim("one", false).and_then(|()| directory.claim("one", true)).unwrap();
        }
        assert_eq!(directory.claim("other", false).unwrap_err().fix(), OWN_FOLDER);
        write(&directory, 0);
        fs::write(directory.join(OWNER), "").unwrap();
        assert_eq!(directory.claim("other", false).unwrap_err().fix(), OWN_FOLDER);
    }
}
