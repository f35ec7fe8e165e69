//! Arguments that can be given as `@FILE`, or as `-` for standard input, where the shell's history and the machine's
//! other users do not see them.

use std::path::{Path, PathBuf};

use veilsum_common::Error;
use veilsum_hss::Formula;
use veilsum_rules::problem;
use veilsum_tabular::Source;

const STANDARD_INPUT: &str = "-";

/// Values on the command line, or the file that holds them.
#[derive(Clone)]
pub(crate) enum Given<T> {
    Inline(T),
    File(PathBuf),
}

/// Reads the values in an argument, or in one line of a file.
pub(super) type ParseList<T> = fn(&str) -> Result<Vec<T>, &'static str>;

fn file_named_by(argument: &str) -> Option<PathBuf> {
    if argument == STANDARD_INPUT { Some(argument.into()) } else { argument.strip_prefix('@').map(PathBuf::from) }
}

impl<T> Given<T> {
    pub(super) fn file(&self) -> Option<&Path> {
        if let Given::File(path) = self { Some(path) } else { None }
    }
}

impl Given<String> {
    pub(super) fn text(argument: &str) -> Result<Given<String>, &'static str> {
        Ok(file_named_by(argument).map_or_else(|| Given::Inline(argument.into()), Given::File))
    }

    pub(super) fn formula(&self) -> Result<Formula, Error> {
        match self {
            Given::Inline(text) => Formula::parse(text).map_err(problem),
            Given::File(path) => {
                let source = Source::open(path)?;
                Formula::parse(&source.read_text()?).map_err(|error| problem(error).at(source.name()))
            }
        }
    }
}

impl<T: Clone> Given<Vec<T>> {
    /// An argument that reads as values is those, so a name may start with `@`.
    pub(super) fn list(argument: &str, parse: ParseList<T>) -> Result<Self, &'static str> {
        parse(argument).map(Given::Inline).or_else(|fix| file_named_by(argument).map(Given::File).ok_or(fix))
    }

    /// The values of all the arguments. An error names a file's line, and does not repeat it.
    pub(super) fn gather(arguments: &[Self], parse: ParseList<T>) -> Result<Vec<T>, Error> {
        let mut values = Vec::new();
        for argument in arguments {
            match argument {
                Given::Inline(inline) => values.extend_from_slice(inline),
                Given::File(path) => values.extend(read_list(&Source::open(path)?, parse)?),
            }
        }
        Ok(values)
    }
}

fn read_list<T>(source: &Source, parse: ParseList<T>) -> Result<Vec<T>, Error> {
    let mut values = Vec::new();
    for (line, number) in source.read_text()?.lines().zip(1u64..).filter(|(line, _)| !line.trim().is_empty()) {
        let unreadable = |fix| Error::new(format!("line {number} cannot be read"), fix).at(source.name());
        values.extend(parse(line).map_err(unreadable)?);
    }
    if values.is_empty() {
        return Err(Error::new(format!("{} is empty", source.name()), "put one value on each line"));
    }
    Ok(values)
}

/// Standard input can be read only once.
pub(super) fn check_standard_input<'a>(files: impl IntoIterator<Item = Option<&'a Path>>) -> Result<(), Error> {
    if files.into_iter().flatten().filter(|path| *path == Path::new(STANDARD_INPUT)).count() > 1 {
        return Err(Error::new("several arguments name standard input", "give all but one of them in files"));
    }
    Ok(())
}
