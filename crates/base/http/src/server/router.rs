//! From a product's routes to their handlers. A route's declaration decides who may call it and how much is read.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, State};
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use axum::{Extension, Router};
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tower_http::cors::CorsLayer;
use veilsum_common::{Access, Content, Error, Method, Reason, Route};
use veilsum_core::Secret;
use veilsum_party::{Directory, ListenerLimits};

use super::listener::Acceptor;
use super::metrics::{Gauges, RequestMetrics, UNKNOWN_ROUTE};
use super::{Body, Service, Socket, blocking, body, certificate, openapi, origins, problem};
use crate::routes;

/// For all request bodies in memory at once.
const BODY_ROOM_KIB: usize = 128 << 10;

/// A request whose caller may use its route, with the whole of its body.
#[derive(Debug)]
pub struct Request {
    /// The body, which is within the route's limit.
    pub body: Body,
    /// The connection that the request came on.
    pub caller: Socket,
}

type Reply = Pin<Box<dyn Future<Output = Result<Vec<u8>, Error>> + Send>>;
type Handler = Box<dyn Fn(Request) -> Reply + Send + Sync>;

/// A service with its routes, before it listens.
pub struct Endpoint<S> {
    service: Arc<S>,
    handlers: Vec<(Route, Handler)>,
    address: SocketAddr,
    limits: ListenerLimits,
    keeps_alive: bool,
    tls: TlsAcceptor,
    tokens: Tokens,
    for_pages: ForPages,
}

/// The paths that web pages may call, each with its CORS.
type ForPages = HashMap<&'static str, CorsLayer>;

impl<S> std::fmt::Debug for Endpoint<S> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Endpoint({})", self.address)
    }
}

struct Tokens {
    operator: Secret<String>,
    peer: Option<Secret<String>>,
}

struct Mounted {
    route: Route,
    handler: Handler,
    tokens: Arc<Tokens>,
    /// A permit for each KiB of bodies in memory.
    room: Arc<Semaphore>,
}

impl<S: Service> Endpoint<S> {
    /// An endpoint with the certificate and the operator's token that are in `directory`.
    pub fn new(
        service: Arc<S>,
        directory: &Directory,
        address: SocketAddr,
        limits: ListenerLimits,
    ) -> Result<Self, Error> {
        let tokens = Tokens { operator: directory.operator_token()?, peer: None };
        let (tls, for_pages) = (certificate::acceptor(directory)?, ForPages::new());
        Ok(Endpoint { service, handlers: Vec::new(), address, limits, keeps_alive: true, tls, tokens, for_pages })
    }

    /// Lets the scripts of web pages from `origins` call `routes`.
    pub fn with_origins(mut self, origins: &[String], routes: &[Route]) -> Result<Self, Error> {
        let cors = origins::cors(origins)?;
        self.for_pages.extend(routes.iter().map(|route| (route.path, cors.clone())));
        Ok(self)
    }

    /// Sets the token for routes of [`Access::Peer`].
    pub fn with_peer_token(mut self, token: Secret<String>) -> Self {
        self.tokens.peer = Some(token);
        self
    }

    /// Sets whether a connection serves more than one request, as it does by default.
    pub fn with_keep_alive(self, keeps_alive: bool) -> Self {
        Endpoint { keeps_alive, ..self }
    }

    /// Serves `route` with a handler that may block.
    pub fn route(
        self,
        route: Route,
        handler: impl Fn(&S, &[u8]) -> Result<Vec<u8>, Error> + Clone + Send + Sync + 'static,
    ) -> Self {
        self.route_async(route, move |service, request| {
            let handler = handler.clone();
            blocking(move || handler(&service, &request.body))
        })
    }

    /// Serves `route` with a handler that runs on the threads that serve connections, and so must not block.
    pub fn route_async<F: Future<Output = Result<Vec<u8>, Error>> + Send + 'static>(
        mut self,
        route: Route,
        handler: impl Fn(Arc<S>, Request) -> F + Send + Sync + 'static,
    ) -> Self {
        let service = Arc::clone(&self.service);
        self.handlers.push((route, Box::new(move |request| Box::pin(handler(Arc::clone(&service), request)))));
        self
    }

    fn with_operator_routes(self, metrics: Arc<RequestMetrics>) -> Self {
        let endpoint = self
            .route_async(routes::HEALTH, async |_, _| Ok("ok\n".into()))
            .route(routes::READY, |service, _| match service.check_ready() {
                Ok(()) => Ok("ready\n".into()),
                Err(error) => Err(error.with_reason(Reason::TryAgain)),
            })
            .route(routes::STATUS, |service, _| {
                Ok(serde_json::to_vec(&service.status()?).map_err(|_| Reason::Internal)?)
            })
            .route(routes::METRICS, move |service, _| {
                let mut gauges = Gauges::new();
                gauges.set("ready", "Whether /readyz succeeds", service.check_ready().is_ok());
                service.measure(&mut gauges);
                Ok(metrics.render(&gauges).into())
            });
        let served = endpoint.handlers.iter().map(|(route, _)| *route).chain([routes::OPENAPI]);
        let document = openapi::document::<S::Status>(S::TITLE, served);
        endpoint.route(routes::OPENAPI, move |_, _| Ok(serde_json::to_vec(&document).map_err(|_| Reason::Internal)?))
    }

    pub(super) fn into_acceptor(self) -> Acceptor {
        let metrics = Arc::new(RequestMetrics::new());
        let Endpoint { handlers, address, limits, keeps_alive, tls, tokens, for_pages, .. } =
            self.with_operator_routes(Arc::clone(&metrics));
        let router = router(handlers, tokens, &for_pages, &metrics);
        Acceptor { address, limits, keeps_alive, tls, router, metrics }
    }
}

fn router(
    handlers: Vec<(Route, Handler)>,
    tokens: Tokens,
    for_pages: &ForPages,
    metrics: &Arc<RequestMetrics>,
) -> Router {
    let (mut router, tokens, common_room) = (Router::new(), Arc::new(tokens), Arc::new(Semaphore::new(BODY_ROOM_KIB)));
    for (route, handler) in handlers {
        // A route for very large bodies has room for one of them, apart from the others.
        let room = match route.max_request_bytes.div_ceil(1024) {
            kib if kib > BODY_ROOM_KIB => Arc::new(Semaphore::new(kib)),
            _ => Arc::clone(&common_room),
        };
        let method = if route.method == Method::Get { MethodFilter::GET } else { MethodFilter::POST };
        let mounted = Arc::new(Mounted { route, handler, tokens: Arc::clone(&tokens), room });
        let served = match for_pages.get(route.path) {
            Some(cors) => on(method.or(MethodFilter::OPTIONS), handle).route_layer(cors.clone()),
            None => on(method, handle),
        };
        router = router.route(route.path, served.with_state(mounted));
    }
    router
        .fallback(async || problem::response(Reason::NoRoute.into()))
        .method_not_allowed_fallback(async || problem::response(Reason::Method.into()))
        .layer(middleware::from_fn_with_state(Arc::clone(metrics), observe))
}

async fn handle(
    State(mounted): State<Arc<Mounted>>,
    Extension(caller): Extension<Socket>,
    request: axum::extract::Request,
) -> Response {
    let Mounted { route, handler, tokens, room } = &*mounted;
    let (head, incoming) = request.into_parts();
    let reply = async {
        let body = match tokens.check(route.access, &head.headers) {
            Ok(()) if route.request == Content::Nothing => Body::default(),
            Ok(()) => body::read(incoming, route.max_request_bytes, room).await?,
            Err(refusal) => {
                body::discard(incoming);
                return Err(refusal);
            }
        };
        handler(Request { body, caller }).await
    };
    match reply.await {
        Ok(bytes) => ([(CONTENT_TYPE, route.reply.media_type())], bytes).into_response(),
        Err(error) => problem::response(error),
    }
}

impl Tokens {
    /// Loopback proves nothing: every user of the machine has it, and so has everyone behind a proxy there.
    fn check(&self, access: Access, headers: &HeaderMap) -> Result<(), Error> {
        let (token, cause, fix) = match access {
            Access::Public => return Ok(()),
            Access::Operator => (
                Some(&self.operator),
                "this route is for the server's operator",
                "send operator.token as a bearer token",
            ),
            Access::Peer => (
                self.peer.as_ref(),
                "the helper does not know the caller as its leader",
                "check that the two servers have each other's cards",
            ),
        };
        let shown = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()));
        let is_shown = shown.zip(token).is_some_and(|((scheme, shown), token)| {
            scheme.eq_ignore_ascii_case(b"Bearer ") && shown.ct_eq(token.expose().as_bytes()).into()
        });
        if is_shown { Ok(()) } else { Err(Error::refused(Reason::Credential, cause).with_fix(fix)) }
    }
}

/// Counts and logs a request under the path of its route, which no sender can choose.
async fn observe(State(metrics): State<Arc<RequestMetrics>>, request: axum::extract::Request, next: Next) -> Response {
    let (path, start) = (request.extensions().get::<MatchedPath>().cloned(), Instant::now());
    let response = next.run(request).await;
    let (route, status) = (path.as_ref().map_or(UNKNOWN_ROUTE, MatchedPath::as_str), response.status().as_u16());
    metrics.count(route, status, start.elapsed());
    // A flood of requests must not become a flood of lines, and a query's text belongs in the audit log.
    if let Some(error) = response.extensions().get::<Error>().filter(|_| status != 429) {
        let cause = (status >= 500).then_some(error.cause());
        tracing::warn!(route, status, reason = error.reason().slug(), cause, "refused a request");
    }
    response
}
