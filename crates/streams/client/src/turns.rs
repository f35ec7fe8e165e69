//! Taking turns at a gateway's database with its agent, which would otherwise hold it for ever.
//!
//! An agent locks one file while it runs. Whoever wants the database locks a second one until they have it. The agent sees
//! that, lets go, and then queues for the database in the same way.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use veilsum_common::{Cancellation, Error};
use veilsum_folder::Folder;
use veilsum_party::file;
use veilsum_store::{Sqlite, files};

const RUNNING: &str = "agent";
const WANTED: &str = "agent-turn";

const POLL: Duration = Duration::from_millis(20);

/// How long a command waits for the agent, which first finishes what it is sending.
const PATIENCE: Duration = Duration::from_secs(300);

struct Lock(File);

impl Lock {
    fn beside(path: &Path) -> Result<Lock, Error> {
        files::lock_file(path).map(Lock).map_err(|error| cannot_lock(&error).at(path.display()))
    }

    fn try_take(&self) -> Result<bool, Error> {
        match self.0.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(cannot_lock(&error)),
        }
    }

    fn is_free(&self) -> Result<bool, Error> {
        Ok(self.try_take()? && self.0.unlock().map(|()| true).map_err(|error| cannot_lock(&error))?)
    }
}

fn cannot_lock(error: &std::io::Error) -> Error {
    Error::storage(format!("cannot lock a file of the gateway: {error}"), "check the folder's owner and permissions")
}

/// Opens the gateway's database. If an agent has it, this waits for a turn.
pub(crate) fn open_database(folder: &Folder) -> Result<Sqlite, Error> {
    let (running, deadline) = (folder.directory().file(RUNNING), Instant::now() + PATIENCE);
    if !files::beside(&running, ".lock").exists() || Lock::beside(&running)?.is_free()? {
        return Sqlite::open(&folder.directory().file(file::DATABASE));
    }
    open_in_turn(folder, &mut || match Instant::now() < deadline {
        true => Ok(()),
        false => Err(Error::storage("the agent has not let go of the database", "try again, or stop the agent")),
    })
}

/// Waits for as long as `go_on` allows.
fn open_in_turn(folder: &Folder, go_on: &mut dyn FnMut() -> Result<(), Error>) -> Result<Sqlite, Error> {
    let path = folder.directory().file(file::DATABASE);
    let (wanted, database) = (Lock::beside(&folder.directory().file(WANTED))?, Lock::beside(&path)?);
    while !(wanted.try_take()? && database.is_free()?) {
        go_on()?;
        std::thread::sleep(POLL);
    }
    Sqlite::open(&path)
}

/// The one agent of a folder.
pub(crate) struct Turns {
    _running: Lock,
    wanted: Lock,
}

impl Turns {
    pub(crate) fn claim(folder: &Folder) -> Result<Turns, Error> {
        let running = Lock::beside(&folder.directory().file(RUNNING))?;
        // A command takes the lock for an instant, to see whether an agent has it.
        for _ in 0..10 {
            if running.try_take()? {
                return Ok(Turns { _running: running, wanted: Lock::beside(&folder.directory().file(WANTED))? });
            }
            std::thread::sleep(POLL);
        }
        let cause = format!("another agent is running on {}", folder.directory());
        Err(Error::storage(cause, "stop it, or give this one a gateway's folder of its own"))
    }

    /// Whether a command waits for the database.
    pub(crate) fn is_wanted(&self) -> Result<bool, Error> {
        Ok(!self.wanted.is_free()?)
    }

    /// Opens the database once every command that came before is done with it.
    pub(crate) fn open_database(&self, folder: &Folder, stop: &Cancellation) -> Result<Sqlite, Error> {
        let cause = "the agent was stopped while another command had the database, so its last input is not recorded";
        let fix = "a broker delivers that again; give the last lines of a pipe again";
        open_in_turn(folder, &mut || stop.check().map_err(|_| Error::storage(cause, fix)))
    }
}
