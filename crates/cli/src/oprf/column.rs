//! `pseudonymize`.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use veilsum_common::Error;
use veilsum_common::text::{counted, printable, thousands};
use veilsum_common::time::now;
use veilsum_pseudonym::Pseudonymizer;
use veilsum_pseudonym::folder::ClientFolder;
use veilsum_store::files::sync_folder_of;
use veilsum_tabular::{Column, Source};

use super::arguments::Pseudonymize;
use crate::progress::Bar;
use crate::{Outcome, print, tell};

pub(crate) fn pseudonymize(arguments: &Pseudonymize) -> Outcome {
    let folder = ClientFolder::open(&arguments.client)?;
    let quorum = super::quorum(folder.committee(), &arguments.quorum)?;
    let mut client = Pseudonymizer::open(&folder, arguments.backend.into(), quorum, arguments.retry_for)?
        .with_look_alike_ids(arguments.look_alike_ids);
    let (sources, bar) = (arguments.encoding.open_all(&arguments.files)?, Bar::new());
    let read = |source: &Source| Column::read(source, &arguments.column, "--column", &bar);
    let columns = sources.iter().map(read).collect::<Result<Vec<Column>, Error>>()?;
    // Before any material is spent.
    let paths = destinations(arguments, &sources, &columns)?;
    paths.iter().try_for_each(|path| draft(path).map(drop))?;

    // An id that several files have is evaluated once.
    let (mut values, mut numbers) = (Vec::new(), HashMap::new());
    for value in columns.iter().flat_map(Column::values) {
        numbers.entry(value).or_insert_with(|| {
            values.push(value);
            values.len() - 1
        });
    }
    drop(bar);
    if arguments.cache {
        super::cache::turn_on(&folder, &arguments.client)?;
    }
    let bar = Bar::new();
    let done = client.run(&values, now(), &bar)?;
    let write = |column: &Column, out: &mut (dyn Write + Send)| {
        let own: Vec<_> = column.values().into_iter().map(|value| &done.pseudonyms[numbers[value]]).collect();
        let mut out = BufWriter::with_capacity(1 << 16, out);
        let written = column.replace(&own, &mut out, &bar)?;
        Ok::<_, Error>(written.and_then(|()| out.flush()))
    };
    if !paths.is_empty() {
        for (column, path) in columns.iter().zip(&paths) {
            save(path, &|out| write(column, out))?;
        }
    } else if io::stdout().is_terminal() {
        let mut bytes = Vec::new();
        write(&columns[0], &mut bytes)?.map_err(|error| unwritable(Path::new("the output"), &error))?;
        display(bytes, arguments.encoding.label.as_deref())?;
    } else {
        match write(&columns[0], &mut io::stdout())? {
            // A reader that stops early, as `head` does, is not a failure. What is saved then serves the next run.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            written => written.map_err(|error| unwritable(Path::new("the output"), &error))?,
        }
    }
    drop(bar);
    client.forget(&values)?;

    for note in columns.iter().flat_map(Column::notes) {
        tell("note", &note);
    }
    for warning in columns.iter().flat_map(Column::warnings) {
        tell("warning", &warning);
    }
    let is_telling =
        |path: &&PathBuf| path.file_stem().and_then(OsStr::to_str).is_some_and(|stem| numbers.contains_key(stem));
    if let Some(path) = paths.iter().find(is_telling) {
        tell("warning", &format!("{} is still named after an id; rename such files", path.display()));
    }
    let (cells, distinct) = (columns.iter().map(Column::cells).sum(), values.len() as u64);
    let mut summary = format!("replaced {}, with {}", counted(cells, "cell"), counted(distinct, "distinct value"));
    for (count, origin) in [(done.cached, "from the cache"), (done.resumed, "saved by an earlier run")] {
        if count > 0 {
            summary += &format!(", {} of them {origin}", thousands(count as u64));
        }
    }
    for note in [summary].into_iter().chain(done.notes()) {
        tell("note", &note);
    }
    Ok(())
}

/// The new file for each of `sources`, or none for standard output.
fn destinations(arguments: &Pseudonymize, sources: &[Source], columns: &[Column]) -> Result<Vec<PathBuf>, Error> {
    let is_several = sources.len() > 1 || arguments.files[0].is_dir();
    let Some(out) = arguments.out.as_deref().filter(|path| *path != Path::new("-")) else {
        let several = Error::new("several files cannot go to standard output", "name a folder for them with --out");
        return if is_several { Err(several) } else { Ok(Vec::new()) };
    };
    if !is_several {
        let is_misnamed = columns[0].becomes_csv() && has_extension(out, "xlsx");
        let misnamed = Error::new("a workbook's table is written as CSV", "give --out a name that ends in .csv");
        return if is_misnamed { Err(misnamed) } else { Ok(vec![out.to_owned()]) };
    }
    let (mut paths, mut taken) = (Vec::new(), HashSet::new());
    for (source, column) in sources.iter().zip(columns) {
        let path = source.path().and_then(Path::file_name).map(|name| out.join(name));
        let path = path.map(|path| if column.becomes_csv() { path.with_extension("csv") } else { path });
        let clash = Error::new("it has no name, or that of another file", "replace its column in a call of its own");
        paths.push(path.filter(|path| taken.insert(path.clone())).ok_or_else(|| clash.at(source.name()))?);
    }
    std::fs::create_dir_all(out).map(|()| paths).map_err(|error| unwritable(out, &error))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// Writes a table. The inner error is that of the writer.
type Writing<'a> = &'a dyn Fn(&mut (dyn Write + Send)) -> Result<io::Result<()>, Error>;

/// Makes a whole new file, which is compressed if its name says so.
fn save(path: &Path, write: Writing<'_>) -> Result<(), Error> {
    let (mut draft, failed) = (draft(path)?, |error: io::Error| unwritable(path, &error));
    let written = if has_extension(path, "gz") {
        let mut packed = flate2::write::GzEncoder::new(&mut draft, flate2::Compression::default());
        write(&mut packed)?.and_then(|()| packed.try_finish())
    } else if has_extension(path, "zst") {
        let mut packed = zstd::Encoder::new(&mut draft, zstd::DEFAULT_COMPRESSION_LEVEL).map_err(failed)?;
        write(&mut packed)?.and_then(|()| packed.do_finish())
    } else {
        write(&mut draft)?
    };
    written.and_then(|()| draft.as_file().sync_all()).map_err(failed)?;
    // The name must be on disk too, before the saved pseudonyms are erased.
    draft.persist_noclobber(path).map_err(io::Error::from).and_then(|_| sync_folder_of(path)).map_err(failed)
}

/// Prints a file for people, whatever its encoding, with escapes for what could steer their terminal.
fn display(bytes: Vec<u8>, encoding: Option<&str>) -> Result<(), Error> {
    let text = Source::from_bytes("the output", bytes).or_encoding(encoding)?.read_text();
    let text = text.map_err(|problem| Error::new(problem.cause(), "write it to a file, with --out"))?;
    print(|out| {
        for line in text.lines() {
            writeln!(out, "{}", Vec::from_iter(line.split('\t').map(printable)).join("\t"))?;
        }
        Ok(())
    })
}

/// A file beside `path`, which takes that name only once it is whole.
fn draft(path: &Path) -> Result<NamedTempFile, Error> {
    if path.symlink_metadata().is_ok() {
        let cause = format!("{} exists", printable(&path.to_string_lossy()));
        return Err(Error::new(cause, "choose another name, or remove it"));
    }
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    NamedTempFile::with_prefix_in(".veilsum-", folder).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => unwritable(path, &io::Error::other("there is no such folder")),
        kind => unwritable(path, &kind.into()),
    })
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    let cause = format!("cannot write {}: {error}", printable(&path.to_string_lossy()));
    Error::new(cause, "check that its folder exists, and has room")
}
