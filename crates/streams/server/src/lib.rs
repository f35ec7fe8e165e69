//! A leader or a helper as a process: HTTPS, a SQLite database, logs and metrics around a
//! [`replica`](veilsum_engine::replica). `docs/operations.md` is the operator's manual.

mod archive;
mod audit;
mod handlers;
mod helper_link;
mod inquiry;
mod intake;
mod node;
mod policy;
mod queries;
mod status;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use node::Node;
use veilsum_common::Error;
use veilsum_engine::replica::REMAKE_HIGH_WATER;
use veilsum_engine::replica::Stores;
use veilsum_folder::Folder;
use veilsum_http::server::{Endpoint, Host};
use veilsum_party::file;
use veilsum_protocol::routes;
use veilsum_store::{Sqlite, Store};

/// The database of how far the log has ever got, which a restore leaves alone.
const HIGH_WATER: &str = "high-water.db";

/// A running leader or helper.
pub struct Server {
    host: Host,
    node: Arc<Node>,
}

veilsum_core::opaque_debug!(Server);

impl Server {
    /// Returns once the data is loaded. Meanwhile `/healthz` is served, and the rest is "try again".
    pub fn start(folder: &Folder) -> Result<Server, Error> {
        let host = Host::new()?;
        Ok(Server { node: start_node(&host, folder)?, host })
    }

    /// Takes no new connection, finishes the requests under way, and writes a checkpoint.
    pub fn stop(self) -> Result<(), Error> {
        self.host.stop();
        self.node.stop()
    }
}

fn start_node(host: &Host, folder: &Folder) -> Result<Arc<Node>, Error> {
    let (identity, node, settings) = (policy::identity(folder)?, Arc::new(Node::new(folder)?), folder.settings());
    let open = |name: &str| Sqlite::open(&folder.directory().file(name)).map(Box::new);
    let (database, high_water) =
        (open(file::DATABASE)?, open(HIGH_WATER).map_err(|error| error.if_damaged(REMAKE_HIGH_WATER))?);
    let stores = Stores { database, high_water };
    let nowhere = || Error::new("the server has nothing to listen on", format!("set `listen` in {}", file::SETTINGS));
    let (address, limits) = (settings.listen.ok_or_else(nowhere)?, settings.limits.unwrap_or_default().listener());
    let endpoint = Endpoint::new(Arc::clone(&node), folder.directory(), address, limits)?;
    let endpoint = endpoint
        .with_origins(settings.origins.as_deref().unwrap_or_default(), &[routes::CHECK_INS, routes::UPLOADS])
        .map_err(|error| error.at(format_args!("{}, origins", file::SETTINGS)))?;
    tracing::info!(role = %node.role, task = folder.task().name(), "starting");
    host.listen(handlers::mount(endpoint, &node))?;
    node.load(identity, stores)?;
    Ok(node)
}

/// Runs a server until SIGTERM or Ctrl-C, with logs on standard error, one JSON object a line.
pub fn serve(folder: &Folder) -> Result<(), Error> {
    Host::run_until_stopped(|host| start_node(host, folder))?.stop()?;
    tracing::info!("stopped");
    Ok(())
}

/// Copies a server's database to a new file, whether or not the server is running.
pub fn back_up(folder: &Folder, copy: &Path) -> Result<(), Error> {
    folder.role()?;
    let database = folder.directory().file(file::DATABASE);
    if !database.exists() {
        return Err(Error::new("this server has no database yet", "start it once with `veilsum serve`"));
    }
    Sqlite::back_up(&database, &copy.into())
}

/// Replaces a stopped server's database with a backup, and returns where the old one went.
pub fn restore(folder: &Folder, backup: &Path) -> Result<Option<PathBuf>, Error> {
    Sqlite::restore(&backup.into(), &folder.directory().file(file::DATABASE), &policy::identity(folder)?.owner())
}
