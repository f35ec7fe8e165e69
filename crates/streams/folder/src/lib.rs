//! The folder of a party of the SQL service: its task, its secrets, its settings, and the cards of those it trusts.
//!
//! Each party makes its own secrets, and hands out only its *card*. `docs/service.md` lists the files.

mod amendments;
mod card;
mod devices;
mod secrets;
mod settings;
mod setup;
mod trust;

use std::path::Path;

pub use card::{Card, Party, ServerCard};
pub use devices::Issuer;
pub use settings::{ArchiveSettings, ExecutorKind, Limits, Settings};
pub use setup::deploy;
pub use trust::{Revocation, Trust};
use veilsum_common::Error;
use veilsum_core::Role;
use veilsum_party::{Directory, Identity, file, show};
use veilsum_task::{Devices, Task};

pub use secrets::{Secrets, ServerKey};

/// An opened folder.
#[derive(Clone, Debug)]
pub struct Folder {
    directory: Directory,
    settings: Settings,
    task: Task,
}

fn read_task(directory: &Directory, name: &str) -> Result<Task, Error> {
    Task::parse(directory.read_text(name)?.expose()).map_err(|problem| problem.at(show(&directory.file(name))))
}

fn devices_if(are_verified: bool) -> Devices {
    if are_verified { Devices::Verified } else { Devices::Trusted }
}

impl Folder {
    /// Reads the settings and the task, and checks that the task is still the one it was made for.
    pub fn open(path: &Path) -> Result<Folder, Error> {
        let directory = Directory::open(path, file::TASK)?;
        if !directory.has(file::SETTINGS) {
            let fix = "name a folder that `veilsum deploy` or `veilsum setup` made, such as DIR/leader or DIR/devices";
            return Err(Error::new(format!("{} is not a party's folder", show(path)), fix));
        }
        let settings: Settings = directory.read(file::SETTINGS)?;
        let mut folder = Folder { task: read_task(&directory, file::TASK)?, directory, settings };
        let secrets = folder.secrets()?;
        let devices = match folder.settings.party.role() {
            Some(_) => Some(devices_if(secrets.verifies_devices)),
            None => folder.trusted()?.devices(),
        };
        folder.task = amendments::with_versions(&folder.directory, folder.task, devices)?;
        if secrets.task != folder.task.deployment() {
            return Err(amendments::not_bound(&folder.directory));
        }
        Ok(folder)
    }

    /// The folder's files.
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// The latest version of the task that the folder has.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// The party's settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The party's long-term secret.
    pub fn identity(&self) -> Result<Identity, Error> {
        Ok(self.secrets()?.identity())
    }

    /// Checks whose folder this is.
    pub fn expect(&self, party: Party) -> Result<(), Error> {
        if self.settings.party == party { Ok(()) } else { Err(self.wrong_party(party)) }
    }

    /// Which server's folder this is.
    pub fn role(&self) -> Result<Role, Error> {
        self.settings.party.role().ok_or_else(|| self.wrong_party("leader or the helper"))
    }

    fn wrong_party(&self, wanted: impl std::fmt::Display) -> Error {
        Error::new(
            format!("{} is the folder of the {}", self.directory, self.settings.party),
            format!("name that of the {wanted}"),
        )
    }
}
