//! Making a party's folder, or all four.

use std::path::Path;

use veilsum_common::Error;
use veilsum_core::codec::Encode;
use veilsum_party::{Address, Directory, Mode, file};
use veilsum_protocol::Announcements;
use veilsum_task::Task;

use crate::card::check_requests;
use crate::secrets::Secrets;
use crate::{Card, Folder, Party, ServerCard, Settings, Trust};

impl Folder {
    /// Makes a party's secrets and card in a new or empty folder. A server needs its `address`, and
    /// an analyst of a task with consent the [`requests`](Card::requests) that it may make.
    pub fn create(
        path: &Path,
        task_text: &str,
        party: Party,
        name: &str,
        address: Option<&Address>,
        requests: &[String],
    ) -> Result<Folder, Error> {
        let task = Task::parse(task_text)?;
        task.check_deployable()?;
        // A deployment that is running without one can still gain gateways and analysts.
        party.role().map_or(Ok(()), |_| task.check_lifetime())?;
        // The other parties learn from the servers' cards whether devices are verified.
        let verifies_devices = party.role().is_some() && task.checks()?.is_some();
        if party.role().is_some() != address.is_some() {
            return Err(Error::new(
                "the leader and the helper have an address, and no other party does",
                "add or remove --address",
            ));
        }
        check_requests(&task, party, requests)?;
        let directory = Directory::create(path)?;

        let mut secrets = Secrets::generate(task.digest())?;
        secrets.verifies_devices = verifies_devices;
        let server = address.map(|address| create_server(&directory, address, &mut secrets)).transpose()?;
        let card = Card {
            party,
            name: name.into(),
            task: task.digest(),
            key: secrets.identity().signing_key(),
            requests: requests.into(),
            server,
        };
        secrets.write(&directory)?;
        let heading = "Public. Give it to the other parties, for `veilsum trust`.";
        directory.write(file::CARD, heading, &card, Mode::Public)?;
        directory.write_text(file::TASK, task_text, Mode::Public)?;
        directory.write_trust(&Trust::default())?;
        // Last, as it marks the folder as whole.
        let settings = Settings::new(party, address.map(Address::socket));
        directory.write(file::SETTINGS, "docs/operations.md explains these.", &settings, Mode::Public)?;
        Folder::open(path)
    }
}

fn create_server(directory: &Directory, address: &Address, secrets: &mut Secrets) -> Result<ServerCard, Error> {
    let certificate = directory.create_tls(address)?;
    let enrolment_key = Announcements(vec![secrets.add_key()?]).encode();
    Ok(ServerCard {
        address: address.clone(),
        exchange_key: secrets.identity().exchange_key(),
        enrolment_key,
        verifies_devices: secrets.verifies_devices,
        certificate,
    })
}

/// Makes the folders of all four parties under `path`, each trusting the others. Whoever runs this
/// holds both servers' secrets, so it is for trials. Without `requests`, the analyst may make any.
pub fn deploy(
    path: &Path,
    task_text: &str,
    [leader, helper]: [&Address; 2],
    requests: &[String],
) -> Result<[Folder; 4], Error> {
    if (leader.host(), leader.socket()) == (helper.host(), helper.socket()) {
        return Err(Error::new("the leader and the helper have the same address", "give each its own port"));
    }
    Party::ALL.iter().try_for_each(|party| Directory::check_unused(&path.join(party.name())))?;
    let (task, any) = (Task::parse(task_text)?, ["*".to_owned()]);
    let requests = if requests.is_empty() && task.consent().is_some() { &any } else { requests };
    check_requests(&task, Party::Analyst, requests)?;
    let create = |party: Party, address: Option<&Address>| {
        let requests = if party == Party::Analyst { requests } else { &[] };
        Folder::create(&path.join(party.name()), task_text, party, party.name(), address, requests)
    };
    let mut folders = [
        create(Party::Leader, Some(leader))?,
        create(Party::Helper, Some(helper))?,
        create(Party::Devices, None)?,
        create(Party::Analyst, None)?,
    ];
    let cards: Vec<Card> = folders.iter().map(Folder::card).collect::<Result<_, _>>()?;
    for folder in &mut folders {
        let own = folder.settings.party;
        let is_needed = |card: &&Card| card.party != own && own.role().or(card.party.role()).is_some();
        folder.trust(&cards.iter().filter(is_needed).cloned().collect::<Vec<Card>>())?;
        *folder = Folder::open(folder.directory.path())?;
    }
    Ok(folders)
}
