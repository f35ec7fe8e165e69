//! The versions of a folder's task. `task.toml` is the latest, as the party has spelled it. `first-task.toml` is the first,
//! which new parties are set up with, and `amendments.toml` has what both servers have signed since.

use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item};
use veilsum_common::Error;
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_party::{Directory, Mode, PublicKey, file, show};
use veilsum_protocol::Amendments;
use veilsum_task::{Devices, Task};

use crate::{Folder, Party};

const FILE: &str = "amendments.toml";
const FIRST_TASK: &str = "first-task.toml";

/// The keys of an attribute, a measure or consent that say how files are read.
const READING_KEYS: [&str; 4] = ["column", "combine", "out_of_range", "rounding"];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct History {
    /// The encoded [`Amendments`].
    #[serde(with = "hex")]
    amendments: Vec<u8>,
}

pub(crate) fn not_bound(directory: &Directory) -> Error {
    let cause = "this is not the task that the folder's keys are bound to";
    let fix = "undo the change; only [service], and how files are read, can change here. \
               For anything else, give a copy to `veilsum amend` at both servers";
    Error::new(cause, fix).at(show(&directory.file(file::TASK)))
}

/// The task that `task.toml` `spelled`, with its earlier versions. The first has the `devices` of the deployment, if the party
/// knows its servers yet.
pub(crate) fn with_versions(directory: &Directory, spelled: Task, devices: Option<Devices>) -> Result<Task, Error> {
    let deployed = |first: Task| {
        let devices = devices.unwrap_or(first.devices());
        first.deployed_with(devices).map_err(|_| not_bound(directory))
    };
    if !directory.has(FILE) {
        return deployed(spelled);
    }
    let (history, first): (History, _) = (directory.read(FILE)?, deployed(crate::read_task(directory, FIRST_TASK)?)?);
    let read = || {
        let Amendments(amendments) = Amendments::decode(&history.amendments)?;
        amendments.iter().try_fold(first, |task, signed| signed.amendment.apply_to(&task))
    };
    let task = read().map_err(|problem| problem.at(show(&directory.file(FILE))))?;
    // A crash between the two files has left `task.toml` behind.
    let is_behind = task.versions().rev().skip(1).any(|version| version.respelled(spelled.clone()).is_some());
    task.respelled(spelled).or(is_behind.then_some(task)).ok_or_else(|| not_bound(directory))
}

impl Folder {
    /// The leader's and the helper's signing key. An analyst has only the leader's word for its answers too, so it may lack
    /// the helper's.
    pub fn server_keys(&self) -> Result<Vec<PublicKey>, Error> {
        let key = |role: Role| match self.settings.party.role() {
            Some(own) if own == role => self.identity().map(|identity| identity.signing_key()),
            _ => self.server(role).map(|(card, _)| card.key),
        };
        match key(Role::Helper) {
            Err(_) if self.settings.party == Party::Analyst => Ok(vec![key(Role::Leader)?]),
            helpers => Ok(vec![key(Role::Leader)?, helpers?]),
        }
    }

    /// Stores those of `amendments` that it lacks, if both servers have signed them, and returns the folder as it then is.
    ///
    /// A gateway goes on reading its files as it did, since the new task file may not have what was changed here.
    pub fn amended(&self, amendments: &Amendments) -> Result<Folder, Error> {
        if amendments.0.len() <= self.task.version().into() {
            return Ok(self.clone());
        }
        let _lock = self.directory.lock(FILE)?;
        let present = Folder::open(self.directory.path())?;
        let (first, servers) = (present.task.as_of(0), self.server_keys()?);
        let task = amendments.apply_to(first, &servers)?;
        if task.version() <= present.task.version() {
            return Ok(present);
        }
        if task.as_of(present.task.version()).digest() != present.task.digest() {
            let cause = "the servers' amendments are not those that this folder has";
            return Err(Error::new(cause, "have both operators repeat each `veilsum amend` as it was"));
        }
        let own = (self.settings.party == Party::Devices).then(|| with_reading_of(&present.task, &task)).flatten();
        let history = History { amendments: amendments.encode() };
        self.directory.write_text(FIRST_TASK, first.text(), Mode::Public)?;
        self.directory.write(FILE, "The task's versions, as both servers have signed them.", &history, Mode::Public)?;
        self.directory.write_text(file::TASK, own.as_deref().unwrap_or(task.text()), Mode::Public)?;
        Folder::open(self.directory.path())
    }
}

/// The text of the `new` task, reading files as the `old` one does for all that they share. There is none if the two do not
/// go together, as when a second measure ends the wide layout.
fn with_reading_of(old: &Task, new: &Task) -> Option<String> {
    let (old_file, mut file): (DocumentMut, DocumentMut) = (old.text().parse().ok()?, new.text().parse().ok()?);
    let attributes = old.attributes().iter().map(|attribute| vec!["attributes", &attribute.name]);
    let dimensions = old.dimensions().iter().map(|dimension| vec!["dimensions", &dimension.name]);
    let measures = old.declared_measures().map(|(_, measure)| vec!["measures", &measure.name]);
    for path in attributes.chain(dimensions).chain(measures).chain(old.consent().map(|_| vec!["consent"])) {
        copy_keys(&old_file, &mut file, &path, &READING_KEYS)?;
    }
    copy_keys(
        &old_file,
        &mut file,
        &["columns"],
        &["stream", "time", "time_format", "layout", "decimal_mark", "repeated_hour"],
    )?;
    Some(file.to_string()).filter(|text| Task::parse(text).is_ok_and(|task| new.respelled(task).is_some()))
}

fn copy_keys(from: &DocumentMut, to: &mut DocumentMut, path: &[&str], keys: &[&str]) -> Option<()> {
    let from = path.iter().try_fold(from.as_item(), |item, key| item.get(key))?;
    let to = path.iter().try_fold(to.as_item_mut(), |item, key| item.get_mut(key))?.as_table_like_mut()?;
    for key in keys {
        match from.get(key).and_then(Item::as_value) {
            Some(value) => _ = to.insert(key, Item::Value(value.clone().decorated(" ", ""))),
            None => _ = to.remove(key),
        }
    }
    Some(())
}
