//! A product's server: its routes on a listener, with logs, metrics and the operator's routes.

mod body;
mod certificate;
mod listener;
mod metrics;
mod openapi;
mod origins;
mod problem;
mod router;
mod socket;

use std::time::Duration;

pub use body::Body;
use listener::Listener;
pub use metrics::Gauges;
pub use router::{Endpoint, Request};
use serde::Serialize;
pub use socket::Socket;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use utoipa::ToSchema;
use veilsum_common::{Error, Reason};

/// How long a stop waits for requests that are under way.
const DRAIN: Duration = Duration::from_secs(10);

/// What the operator's routes ask of a product's server. These calls may block.
pub trait Service: Send + Sync + 'static {
    /// The title of its OpenAPI document.
    const TITLE: &str;

    /// What it tells its operator.
    type Status: Serialize + ToSchema;

    /// The server's state now.
    fn status(&self) -> Result<Self::Status, Error>;

    /// Fails while it cannot do its work.
    fn check_ready(&self) -> Result<(), Error>;

    /// Adds the metrics that are particular to the product.
    fn measure(&self, gauges: &mut Gauges);
}

/// The threads that serve connections.
#[derive(Debug)]
pub struct Host {
    runtime: Runtime,
    stopping: watch::Sender<bool>,
}

impl Host {
    /// Starts the threads, which have nothing to serve yet.
    pub fn new() -> Result<Host, Error> {
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(lack_of_resources)?;
        Ok(Host { runtime, stopping: watch::Sender::new(false) })
    }

    /// Calls `start`, and serves what that has begun until SIGTERM or Ctrl-C. Logs go to standard error, one JSON object
    /// a line.
    pub fn run_until_stopped<T>(start: impl FnOnce(&Host) -> Result<T, Error>) -> Result<T, Error> {
        // The program may have a subscriber of its own already. A log on a full disk must not stop the server.
        let logs = tracing_subscriber::fmt().json().flatten_event(true).with_target(false).log_internal_errors(false);
        let _ = logs.with_writer(std::io::stderr).try_init();
        let host = Host::new()?;
        let told_to_stop = host.runtime.block_on(async { stop_signal() }).map_err(lack_of_resources)?;
        let started = start(&host)?;
        host.runtime.block_on(told_to_stop);
        tracing::info!("stopping");
        host.stop();
        Ok(started)
    }

    /// Binds the endpoint's port, and serves its routes from now on.
    pub fn listen<S: Service>(&self, endpoint: Endpoint<S>) -> Result<(), Error> {
        let listener = self.runtime.block_on(Listener::bind(endpoint.into_acceptor()))?;
        self.runtime.spawn(listener.run(self.stopping.subscribe()));
        Ok(())
    }

    /// Does blocking `work` again and again, with `pause` in between, until it fails or the host stops.
    pub fn repeat(&self, pause: Duration, work: impl Fn() -> Result<(), Error> + Clone + Send + 'static) {
        self.runtime.spawn(async move {
            while blocking(work.clone()).await.is_ok() {
                tokio::time::sleep(pause).await;
            }
        });
    }

    /// Takes no new connection, and finishes the requests under way.
    pub fn stop(self) {
        self.stopping.send_replace(true);
        if self.runtime.block_on(async { tokio::time::timeout(DRAIN, self.stopping.closed()).await }).is_err() {
            tracing::warn!("stopping with requests under way; their senders will try again");
        }
        self.runtime.shutdown_background();
    }
}

/// Does work that may wait for a lock or the disk, away from the threads that serve connections.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Reason::Internal)?
}

/// Ends at SIGTERM or Ctrl-C. It must be called within a runtime.
#[cfg(unix)]
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    const SIGXFSZ: i32 = 25;
    // Once handled, a limit on file size is a full disk and not the end of the process.
    drop(signal(SignalKind::from_raw(SIGXFSZ))?);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

/// Ends at Ctrl-C.
#[cfg(not(unix))]
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

/// The error when the system gives a server no thread or no file.
pub fn lack_of_resources(error: std::io::Error) -> Error {
    Error::new(
        format!("the system refused the server a resource: {error}"),
        "check the limits on threads and open files",
    )
}
