//! The PostgreSQL protocol's framing and login, by `pgwire`. `veilsum.console.postgres` decides what to answer.
//!
//! Python's threads call in and wait without the GIL. No thread here calls Python, so none can hang at its exit.

mod client;
mod login;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use client::PostgresClient;
use login::{Login, Socket};

/// A newcomer past this many displaces the oldest, so that silent connections keep nobody out.
const MAX_LOGINS: usize = 128;

/// While this many wait to hear whether their password is right, newcomers wait to be accepted.
const MAX_ATTEMPTS: usize = 128;

/// The time to give a password. The wait for the answer has no limit, so that wrong guesses keep nobody out.
const LOGIN_TIME: Duration = Duration::from_secs(30);

/// The wait after a failed `accept`, as when the process has no file descriptor left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Listens, and hands over the clients that prove the password.
#[pyclass(frozen)]
pub(crate) struct PostgresPort {
    #[pyo3(get)]
    address: (String, u16),
    arrivals: Mutex<mpsc::Receiver<Socket>>,
    listening: Mutex<Option<JoinHandle<()>>>,
    closed: CancellationToken,
    runtime: Arc<Runtime>,
}

#[pymethods]
impl PostgresPort {
    #[new]
    fn new(py: Python<'_>, host: &str, port: u16, user: &str, password: &str) -> PyResult<Self> {
        py.detach(|| {
            let runtime = Arc::new(Builder::new_multi_thread().worker_threads(1).enable_all().build()?);
            let listener = runtime.block_on(TcpListener::bind((host, port)))?;
            let address = listener.local_addr()?;
            let (closed, (arrived, arrivals)) = (CancellationToken::new(), mpsc::channel(1));
            let listening = runtime.spawn(listen(listener, Login::new(user, password)?, arrived, closed.clone()));
            Ok(Self {
                address: (address.ip().to_string(), address.port()),
                arrivals: Mutex::new(arrivals),
                listening: Mutex::new(Some(listening)),
                closed,
                runtime,
            })
        })
    }

    /// Waits for the next client that has logged in. `None` once the port is closed.
    fn accept(&self, py: Python<'_>) -> Option<PostgresClient> {
        let arrival = self.closed.run_until_cancelled(async { self.arrivals.lock().await.recv().await });
        let socket = py.detach(|| self.runtime.block_on(arrival))??;
        Some(PostgresClient::new(socket, self.runtime.clone(), self.closed.child_token()))
    }

    /// Frees the address, and ends every wait on the port or its clients.
    fn close(&self, py: Python<'_>) {
        self.closed.cancel();
        py.detach(|| {
            if let Some(listening) = self.listening.blocking_lock().take() {
                drop(self.runtime.block_on(listening));
            }
        });
    }
}

async fn listen(listener: TcpListener, login: Login, arrived: mpsc::Sender<Socket>, closed: CancellationToken) {
    let mut logins = VecDeque::<JoinHandle<()>>::new();
    let (queue, places) = (Arc::new(Mutex::new(())), Arc::new(Semaphore::new(MAX_ATTEMPTS)));
    let accept = || async {
        drop(places.acquire().await);
        listener.accept().await
    };
    while let Some(accepted) = closed.run_until_cancelled(accept()).await {
        let Ok((stream, _)) = accepted else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        logins.retain(|login| !login.is_finished());
        if logins.len() >= MAX_LOGINS
            && let Some(oldest) = logins.pop_front()
        {
            oldest.abort();
        }
        let (login, arrived) = (login.clone(), arrived.clone());
        let (queue, places, closed) = (queue.clone(), places.clone(), closed.clone());
        logins.push_back(tokio::spawn(async move {
            let Ok(Some(attempt)) = tokio::time::timeout(LOGIN_TIME, login.challenge(stream)).await else { return };
            // A task of its own, so that no newcomer displaces it or cuts its pause short.
            tokio::spawn(closed.run_until_cancelled_owned(async move {
                let _place = places.acquire().await;
                if let Some(socket) = attempt.answer(&queue).await {
                    drop(arrived.send(socket).await);
                }
            }));
        }));
    }
    for login in logins {
        login.abort();
    }
}
