//! `pseudonymize`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use tempfile::NamedTempFile;
use veilsum_common::Error;
use veilsum_common::text::{counted, printable, thousands};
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
    let path = arguments.out.as_deref().filter(|path| *path != Path::new("-"));
    // Before any material is spent.
    path.map(draft).transpose()?;

    let (source, bar) = (Source::open(&arguments.file)?, Bar::new());
    let column = Column::read(&source, &arguments.column, "--column", &bar)?;
    let values = column.values();
    let (pseudonyms, resumed) = client.pseudonyms(&values, &bar)?;
    let write = |out: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        let written = column.replace(&pseudonyms, &mut out, &bar)?;
        Ok::<_, Error>(written.and_then(|()| out.flush()))
    };
    match path {
        Some(path) => {
            let mut draft = draft(path)?;
            let written = write(&mut draft)?.and_then(|()| draft.as_file().sync_all());
            // The name must be on disk too, before the saved pseudonyms are erased.
            let named = written.and_then(|()| Ok(draft.persist_noclobber(path)?)).and_then(|_| sync_folder_of(path));
            named.map_err(|error| unwritable(path, &error))?;
        }
        None if io::stdout().is_terminal() => {
            let mut bytes = Vec::new();
            write(&mut bytes)?.map_err(|error| unwritable(Path::new("the output"), &error))?;
            display(bytes)?;
        }
        None => match write(&mut io::stdout().lock())? {
            // A reader that stops early, as `head` does, is not a failure. What is saved then serves the next run.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            written => written.map_err(|error| unwritable(Path::new("the output"), &error))?,
        },
    }
    drop(bar);
    client.forget(&values)?;

    for note in column.notes().iter() {
        tell("note", note);
    }
    for warning in column.warnings().iter() {
        tell("warning", warning);
    }
    let resumed = if resumed > 0 {
        format!(", {} of them saved by an earlier run", thousands(resumed as u64))
    } else {
        String::new()
    };
    let (cells, distinct) = (counted(column.cells(), "cell"), counted(values.len() as u64, "distinct value"));
    tell("note", &format!("replaced {cells}, with {distinct}{resumed}"));
    Ok(())
}

/// Prints a file for people, whatever its encoding, with escapes for what could steer their terminal.
fn display(bytes: Vec<u8>) -> Result<(), Error> {
    let text = Source::from_bytes("the output", bytes).read_text();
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
