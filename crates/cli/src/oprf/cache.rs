//! `oprf cache`.

use std::collections::BTreeSet;
use std::path::Path;

use veilsum_common::Error;
use veilsum_common::text::{counted, thousands, tidy};
use veilsum_pseudonym::folder::ClientFolder;

use super::arguments::Cache;
use crate::output::shell_word;
use crate::{Outcome, say, tell};

pub(super) fn run(command: &Cache) -> Outcome {
    match command {
        Cache::On { client } => {
            turn_on(&ClientFolder::open(client)?, client)?;
            Ok(say("The cache is on. An id that comes again needs no material and no server.")?)
        }
        Cache::Off { client } => Ok(say(match ClientFolder::open(client)?.turn_cache_off()? {
            true => "The cache is off and erased. The folder holds no pseudonyms.",
            false => "The cache was off already. The folder holds no pseudonyms.",
        })?),
        Cache::Forget { client, ids } => forget(&ClientFolder::open(client)?, ids),
    }
}

/// Says what the folder will hold, unless the cache was on already.
pub(super) fn turn_on(folder: &ClientFolder, path: &Path) -> Result<(), Error> {
    if folder.turn_cache_on()? {
        let path = shell_word(path.into());
        let note = format!(
            "from now on {path} keeps each id's pseudonym, under a keyed hash of the id. Whoever takes the folder can \
             try guesses at ids with no server and no limit, and gets the pseudonym of each that is kept. \
             `veilsum oprf cache off {path}` erases them"
        );
        tell("note", &note);
    }
    Ok(())
}

fn forget(folder: &ClientFolder, ids: &[String]) -> Outcome {
    let ids: BTreeSet<String> = ids.iter().map(|id| tidy(id)).collect();
    let erased = folder.forget_cached(&Vec::from_iter(ids.iter().map(String::as_str)))?;
    say(&format!("Erased {} of {} from the cache.", thousands(erased as u64), counted(ids.len() as u64, "id")))?;
    if !folder.has_cache() {
        tell("note", "the cache is off");
    } else if erased < ids.len() {
        tell("warning", "the cache did not have every id; give ids, not pseudonyms, with their case and leading zeros");
    }
    Ok(())
}
