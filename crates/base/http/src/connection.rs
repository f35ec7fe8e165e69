//! HTTPS to one server, which must show the certificate on its card.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, ErrorKind, Read};
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::ScopedJoinHandle;
use std::time::Duration;

use ureq::config::{Config, ConfigBuilder};
use ureq::http::{Request, Response, Uri, request};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::typestate::AgentScope;
use ureq::{Agent, AsSendBody, Body, Proxy, SendBody};
use veilsum_common::Method;
use veilsum_common::{Cancellation, Error, Reason, Route, Transport};
use veilsum_core::Secret;
use veilsum_party::Address;

use crate::problem::ServerName;
use crate::{proxy, routes};

/// Above two shares of the largest answer.
const MAX_REPLY_BYTES: u64 = 400 << 20;

/// A body up to this size is written before any refusal of it can close the connection.
const SMALL_BODY_BYTES: usize = 8 << 10;

/// Also the most requests of one [`Transport::call_each`] that are under way at once.
const MAX_IDLE_AGENTS: usize = 4;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(60);

/// A larger body gets ten times as long to be sent.
const LARGE_BODY_BYTES: usize = 1 << 20;

/// How often a client that waits checks that the server is still there.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);

/// What the server replied, unless it did not.
type Exchanged = Result<Result<Vec<u8>, Error>, ureq::Error>;

/// Keeps its sockets open between requests, and may be used from any thread.
#[derive(Debug)]
pub struct Connection {
    server: ServerName,
    address: Address,
    authorization: Option<Secret<String>>,
    config: Config,
    /// Each request takes an agent for itself, since shutting its agent down is the only way to interrupt one.
    idle_agents: Mutex<Vec<Agent>>,
}

impl Connection {
    /// Errors call the server by its `role`. `certificate` is PEM, and the only authority that is trusted. `token` goes
    /// with every request.
    pub fn new(role: impl Display, address: &Address, certificate: &str, token: Option<&str>) -> Result<Self, Error> {
        let roots = parse_pem(certificate.as_bytes())
            .filter_map(|item| if let Ok(PemItem::Certificate(root)) = item { Some(root) } else { None });
        let roots: Vec<_> = roots.collect();
        if roots.is_empty() {
            return Err(Error::new(
                format!("the {role}'s card holds no certificate"),
                "get a new copy, for `veilsum trust`",
            ));
        }
        // An address is plain HTTP only on loopback, which has no proxy.
        let proxy = proxy::from_environment(true, address.host())?;
        let place = match &proxy {
            Some(proxy) => format!("{address} (through the proxy {}:{})", proxy.host(), proxy.port()),
            None => address.to_string(),
        };
        let config = configure(roots.into(), proxy)
            .user_agent(concat!("veilsum/", env!("CARGO_PKG_VERSION")))
            .accept("")
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_recv_body(Some(10 * TIMEOUT));
        Ok(Connection {
            server: ServerName { role: role.to_string(), place },
            address: address.clone(),
            authorization: token.map(|token| Secret::new(format!("Bearer {}", token.trim()))),
            config: config.build(),
            idle_agents: Mutex::default(),
        })
    }

    /// Makes a request that a server answers at once, however busy it is. The outer error is its silence.
    ///
    /// A closed port is not silence: a server that is stopping still finishes its requests, and one that has
    /// died has closed their sockets too.
    pub fn heartbeat(
        &self,
        route: Route,
        body: &[u8],
        cancellation: &Cancellation,
    ) -> Result<Result<Vec<u8>, Error>, Error> {
        let silence = Duration::from_secs(route.timeout_seconds.into());
        let exchanged =
            self.with_agent(cancellation, |agent| self.read(self.run(agent, route, body, Limit::Whole(silence))?));
        match exchanged {
            Err(ureq::Error::Timeout(_)) => Err(self.server.silent(silence)),
            exchanged => Ok(exchanged.unwrap_or_else(|error| Err(self.server.unreached(&error)))),
        }
    }

    /// Waits for as long as the work takes, provided that the server answers heartbeats meanwhile.
    fn call_while_alive(&self, route: Route, body: &[u8], cancellation: &Cancellation) -> Result<Vec<u8>, Error> {
        let call = Cancellation::default();
        let _hook = cancellation.forward_to(&call);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                call.sleep(HEARTBEAT_INTERVAL);
                while !call.is_cancelled() {
                    if let Err(silence) = self.heartbeat(routes::HEALTH, &[], &call) {
                        call.cancel(silence);
                    }
                    call.sleep(HEARTBEAT_INTERVAL);
                }
            });
            let reply = self.send(route, body, &call);
            // This ends the heartbeats.
            call.cancel(Reason::Cancelled.into());
            reply
        })
    }

    fn send(&self, route: Route, body: &[u8], cancellation: &Cancellation) -> Result<Vec<u8>, Error> {
        let exchanged = self.with_agent(cancellation, |agent| {
            let send = if body.len() > LARGE_BODY_BYTES { 10 * TIMEOUT } else { TIMEOUT };
            let limit = Limit::Parts { send, reply: Duration::from_secs(route.timeout_seconds.into()) };
            match self.run(agent, route, body, limit) {
                Err(error) if body.len() > SMALL_BODY_BYTES && is_cut_off(&error) => {
                    self.early_refusal(agent, route, body.len()).map(Err).ok_or(error)
                }
                response => self.read(response?),
            }
        });
        exchanged.unwrap_or_else(|error| cancellation.check().and_then(|()| Err(self.server.unreached(&error))))
    }

    /// A proxy that refuses a request by its head may close the connection while the body is being written,
    /// and its response is then lost. This sends the head alone, to hear it.
    fn early_refusal(&self, agent: &Agent, route: Route, length: usize) -> Option<Error> {
        let head = self.head(route).header("content-length", length).header("expect", "100-continue");
        let request = head.body(SendBody::from_owned_reader(Withheld)).ok()?;
        self.read(Limit::Whole(CONNECT_TIMEOUT).run(agent, request).ok()?).ok()?.err()
    }

    fn with_agent(&self, cancellation: &Cancellation, exchange: impl FnOnce(&Agent) -> Exchanged) -> Exchanged {
        let agent = self.idle_agents().pop().unwrap_or_else(|| self.config.new_agent());
        let interrupted = agent.clone();
        let hook = cancellation.on_cancel(move |_| interrupted.clone().shutdown());
        let exchanged = exchange(&agent);
        drop(hook);
        let mut idle = self.idle_agents();
        if !cancellation.is_cancelled() && idle.len() < MAX_IDLE_AGENTS {
            idle.push(agent);
        }
        exchanged
    }

    fn idle_agents(&self) -> MutexGuard<'_, Vec<Agent>> {
        self.idle_agents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self, agent: &Agent, route: Route, body: &[u8], limit: Limit) -> Result<Response<Body>, ureq::Error> {
        let head = self.head(route);
        if route.method == Method::Get { limit.run(agent, head.body(())?) } else { limit.run(agent, head.body(body)?) }
    }

    fn head(&self, route: Route) -> request::Builder {
        let mut head = Request::builder().uri(format!("{}{}", self.address, route.path));
        if let Some(authorization) = &self.authorization {
            head = head.header("authorization", authorization.expose());
        }
        match route.method {
            Method::Get => head,
            Method::Post => head.method("POST").header("content-type", route.request.media_type()),
        }
    }

    fn read(&self, mut response: Response<Body>) -> Exchanged {
        let body = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec();
        if response.status().is_success() {
            return body.map(Ok);
        }
        Ok(Err(self.server.refusal(response.status().as_u16(), response.headers(), &body.unwrap_or_default())))
    }
}

impl Transport for Connection {
    fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        self.call_until(route, body, &Cancellation::default())
    }

    /// Closes the request's socket, which stops the server's work on a query.
    fn call_until(&self, route: Route, body: &[u8], cancellation: &Cancellation) -> Result<Vec<u8>, Error> {
        cancellation.check()?;
        if route.has_heartbeats {
            self.call_while_alive(route, body, cancellation)
        } else {
            self.send(route, body, cancellation)
        }
    }

    /// Keeps a few requests under way, so that the caller, the network and the server all work at once.
    fn call_each(
        &self,
        route: Route,
        bodies: &mut dyn Iterator<Item = Arc<[u8]>>,
        cancellation: &Cancellation,
    ) -> Vec<Result<Vec<u8>, Error>> {
        std::thread::scope(|scope| {
            let (mut under_way, mut replies) = (VecDeque::new(), Vec::new());
            let finish = |call: ScopedJoinHandle<'_, _>| call.join().unwrap_or_else(|panic| resume_unwind(panic));
            while let Some(body) = replies.last().is_none_or(Result::is_ok).then(|| bodies.next()).flatten() {
                under_way.push_back(scope.spawn(move || self.call_until(route, &body, cancellation)));
                if under_way.len() == MAX_IDLE_AGENTS {
                    replies.extend(under_way.pop_front().map(finish));
                }
            }
            replies.extend(under_way.into_iter().map(finish));
            replies
        })
    }
}

/// How long a request may take.
#[derive(Clone, Copy)]
enum Limit {
    /// For sending its body, and from then until its reply begins.
    Parts { send: Duration, reply: Duration },
    /// One limit, from connecting until the reply ends.
    Whole(Duration),
}

impl Limit {
    fn run(self, agent: &Agent, request: Request<impl AsSendBody>) -> Result<Response<Body>, ureq::Error> {
        let request = agent.configure_request(request);
        let request = match self {
            Limit::Parts { send, reply } => request.timeout_send_body(Some(send)).timeout_recv_response(Some(reply)),
            Limit::Whole(time) => request.timeout_connect(None).timeout_await_100(None).timeout_global(Some(time)),
        };
        agent.run(request.build())
    }
}

/// An agent for a public service at `url`, whose certificate must come from one of the web's authorities.
pub fn public_agent(url: &Uri, timeout: Duration) -> Result<Agent, Error> {
    let proxy = proxy::from_environment(url.scheme_str() == Some("https"), url.host().unwrap_or_default())?;
    Ok(configure(RootCerts::WebPki, proxy).timeout_global(Some(timeout)).build().into())
}

fn configure(roots: RootCerts, proxy: Option<Proxy>) -> ConfigBuilder<AgentScope> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots);
    Agent::config_builder().tls_config(tls.build()).proxy(proxy).max_redirects(0)
}

fn is_cut_off(error: &ureq::Error) -> bool {
    let kinds = [ErrorKind::BrokenPipe, ErrorKind::ConnectionReset, ErrorKind::ConnectionAborted];
    matches!(error, ureq::Error::Io(error) if kinds.contains(&error.kind()))
}

/// A body that is announced and never sent.
struct Withheld;

impl Read for Withheld {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(ErrorKind::ConnectionAborted.into())
    }
}
