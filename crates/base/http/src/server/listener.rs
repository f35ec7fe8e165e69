//! Connections: how many, for how long, and TLS unless they come over loopback.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use veilsum_common::{Error, Reason};
use veilsum_party::{ListenerLimits, file};

use super::metrics::{RequestMetrics, UNKNOWN_ROUTE};
use super::{Socket, problem};

/// The first byte of a TLS connection.
const HANDSHAKE: u8 = 0x16;

/// For the handshake, for a request's head, and between requests.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// Connections past the limit that are told so at one time, and for how long. Others are closed.
const REFUSALS: usize = 64;
const REFUSAL_TIME: Duration = Duration::from_secs(2);

const MAX_HEAD_BYTES: usize = 64 << 10;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// All that serving one connection takes.
pub(super) struct Acceptor {
    pub(super) address: SocketAddr,
    pub(super) limits: ListenerLimits,
    pub(super) keeps_alive: bool,
    pub(super) tls: TlsAcceptor,
    pub(super) router: Router,
    pub(super) metrics: Arc<RequestMetrics>,
}

pub(super) struct Listener {
    socket: TcpListener,
    acceptor: Arc<Acceptor>,
}

impl Listener {
    pub(super) async fn bind(acceptor: Acceptor) -> Result<Listener, Error> {
        let (address, fix) =
            (acceptor.address, format!("stop what uses the port, or set `listen` in {}", file::SETTINGS));
        let socket = TcpListener::bind(address).await;
        let socket = socket.map_err(|error| Error::new(format!("cannot listen on {address}: {error}"), fix))?;
        tracing::info!(%address, "listening");
        Ok(Listener { socket, acceptor: Arc::new(acceptor) })
    }

    /// Every connection holds a copy of `stopping` until it is done.
    pub(super) async fn run(self, mut stopping: watch::Receiver<bool>) {
        let (room, refusals) =
            (Arc::new(Semaphore::new(self.acceptor.limits.connections.into())), Arc::new(Semaphore::new(REFUSALS)));
        loop {
            let accepted =
                tokio::select! { accepted = self.socket.accept() => accepted, _ = stopping.changed() => return };
            let (stream, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let (acceptor, stopping, is_loopback) =
                (Arc::clone(&self.acceptor), stopping.clone(), peer.ip().to_canonical().is_loopback());
            if let Ok(permit) = Arc::clone(&room).try_acquire_owned() {
                tokio::spawn(async move { (acceptor.serve(stream, is_loopback, stopping).await, permit) });
            } else if let Ok(permit) = Arc::clone(&refusals).try_acquire_owned() {
                let refusal = Error::refused(Reason::Busy, "the server has too many connections");
                acceptor.metrics.count(UNKNOWN_ROUTE, refusal.reason().status(), Duration::ZERO);
                let tell = async move { refuse(acceptor.secure(Socket::new(stream)?).await?.0, refusal).await };
                tokio::spawn(async move { (timeout(REFUSAL_TIME, tell).await, permit) });
            }
        }
    }
}

impl Acceptor {
    /// Does any TLS handshake, and also returns whether the connection is encrypted.
    async fn secure(&self, stream: Socket) -> io::Result<(Box<dyn Stream>, bool)> {
        Ok(if stream.peek().await? == HANDSHAKE {
            (Box::new(self.tls.accept(stream).await?), true)
        } else {
            (Box::new(stream), false)
        })
    }

    /// An error here is the other end's business.
    async fn serve(&self, stream: TcpStream, is_loopback: bool, mut stopping: watch::Receiver<bool>) -> io::Result<()> {
        let socket = Socket::new(stream)?;
        let (stream, is_encrypted) = tokio::select! {
            secured = timeout(IDLE_TIMEOUT, self.secure(socket.clone())) => secured??,
            _ = stopping.changed() => return Ok(()),
        };
        if let Some(refusal) = refusal_of(is_encrypted, is_loopback) {
            return timeout(REFUSAL_TIME, refuse(stream, refusal)).await?;
        }
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(|mut request: hyper::Request<Incoming>| {
            request.extensions_mut().insert(socket.clone());
            router.call(request)
        });
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .keep_alive(self.keeps_alive)
            .half_close(true);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            served = &mut connection => return served.map_err(io::Error::other),
            _ = stopping.changed() => connection.as_mut().graceful_shutdown(),
        }
        connection.await.map_err(io::Error::other)
    }
}

fn refusal_of(is_encrypted: bool, is_loopback: bool) -> Option<Error> {
    let refusal =
        || Error::refused(Reason::Malformed, "plain HTTP is refused except on loopback").with_fix("use https://");
    (!is_encrypted && !is_loopback).then(refusal)
}

async fn refuse(mut stream: Box<dyn Stream>, refusal: Error) -> io::Result<()> {
    stream.write_all(problem::raw_response(refusal).as_bytes()).await?;
    stream.shutdown().await?;
    // Unread bytes would make the close a reset, and the reply could be lost.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_alone() {
        assert_eq!([refusal_of(true, false), refusal_of(false, true)], [None, None]);
        let response = problem::raw_response(refusal_of(false, false).unwrap());
        assert!(
            response.starts_with("HTTP/1.1 400 Bad Request\r\n") && response.contains("use https://"),
            "{response}"
        );
    }
}
