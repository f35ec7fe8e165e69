//! Pseudonyms from any t of T servers.

pub(crate) mod arguments;
mod cache;
mod column;
mod run;
mod setup;
mod status;

use crate::Outcome;
use arguments::{Command, Size};
pub(crate) use column::pseudonymize;
use veilsum_common::Error;
use veilsum_oprf::{Committee, Quorum};
use veilsum_pseudonym::Backend;
use veilsum_pseudonym::folder::{ClientFolder, DealerFolder, ServerFolder};

pub(crate) fn run(command: &Command) -> Outcome {
    match command {
        Command::Run(arguments) => run::run(arguments),
        Command::Deal(arguments) => setup::deal(arguments),
        Command::Refill { folder, dir, material } => setup::refill(&DealerFolder::open(folder)?, dir, material),
        Command::Serve { folder } => Ok(veilsum_pseudonym::serve(&ServerFolder::open(folder)?)?),
        Command::Status { folder, format } if ServerFolder::is_at(folder) => {
            status::of_server(&ServerFolder::open(folder)?, *format)
        }
        Command::Status { folder, format } => status::of_client(&ClientFolder::open(folder)?, *format),
        Command::Cache(command) => cache::run(command),
        Command::Setup { committee, dir, name } => setup::client(committee, dir, name),
        Command::Trust { folder, card, per_day } => setup::trust(&ServerFolder::open(folder)?, card, *per_day),
        Command::Revoke { folder, client: name } => setup::revoke(&ServerFolder::open(folder)?, name),
    }
}

impl From<arguments::Backend> for Backend {
    fn from(backend: arguments::Backend) -> Backend {
        match backend {
            arguments::Backend::Tables => Backend::Tables,
            arguments::Backend::Lwe => Backend::Lwe,
        }
    }
}

impl Size {
    fn committee(&self) -> Result<Committee, Error> {
        Committee::new(self.servers, self.threshold).map_err(Error::from)
    }
}

/// What `--quorum` names, if it is given.
fn quorum(committee: Committee, servers: &[u8]) -> Result<Option<Quorum>, Error> {
    (!servers.is_empty()).then(|| committee.quorum(servers).map_err(Error::from)).transpose()
}
