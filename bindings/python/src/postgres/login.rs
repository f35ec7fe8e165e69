//! From a new connection to one that has proved the password by SCRAM-SHA-256.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use futures::future::{Either, select};
use futures::{SinkExt, StreamExt};
use pgwire::api::auth::mechanism::{AuthMechanismFactory, AuthState};
use pgwire::api::auth::sasl::SaslMechanisms;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramAuth, gen_salted_password};
use pgwire::api::auth::{AuthSource, LoginInfo, Password, protocol_negotiation, save_startup_parameters_to_metadata};
use pgwire::api::{ClientInfo, PgWireConnectionState};
use pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use pgwire::messages::startup::Authentication;
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use pgwire::tokio::server::{MaybeTls, PgWireMessageServerCodec, negotiate_tls};
use tokio::io::{AsyncReadExt, Join, ReadHalf, Take, WriteHalf};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_util::codec::{Framed, FramedParts};

/// All that is read from a client before it has logged in.
const MAX_LOGIN_BYTES: u64 = 16 << 10;

/// As on the console's page, which has the same password.
const WRONG_PASSWORD_PAUSE: Duration = Duration::from_secs(1);

/// Its reader has an allowance, since the codec alone would buffer a gigabyte for anyone.
pub(super) type Socket = Framed<Join<Take<ReadHalf<MaybeTls>>, WriteHalf<MaybeTls>>, PgWireMessageServerCodec<()>>;

#[derive(Clone)]
pub(super) struct Login(ScramAuth);

impl Login {
    pub(super) fn new(user: &str, password: &str) -> io::Result<Self> {
        let mut salt = [0; 16];
        getrandom::fill(&mut salt).map_err(|error| io::Error::other(error.to_string()))?;
        let password = Password::new(Some(salt.to_vec()), gen_salted_password(password, &salt, SCRAM_ITERATIONS));
        Ok(Self(ScramAuth::new(Arc::new(Account { user: user.to_owned(), password }))))
    }

    /// Declines TLS and GSS. A request to cancel gets no reply, as from PostgreSQL, and has no effect.
    pub(super) async fn challenge(self, stream: TcpStream) -> Option<Attempt> {
        let plain = negotiate_tls::<()>(stream, None).await.ok()??.into_parts();
        let (reader, writer) = tokio::io::split(plain.io);
        let mut parts = FramedParts::new::<Reply>(tokio::io::join(reader.take(MAX_LOGIN_BYTES), writer), plain.codec);
        parts.read_buf = plain.read_buf;
        let mut socket = Framed::from_parts(parts);
        match self.authenticate(&mut socket).await {
            Ok(welcome) => Some(Attempt { socket, welcome: Some(welcome?) }),
            Err(PgWireError::InvalidPassword(_)) => Some(Attempt { socket, welcome: None }),
            Err(error) => {
                refuse(socket, error.into()).await;
                None
            }
        }
    }

    /// The messages that would admit the client, or `None` if it has left.
    async fn authenticate(self, socket: &mut Socket) -> PgWireResult<Option<Vec<Authentication>>> {
        let Some(Request::Startup(startup)) = socket.next().await.transpose()? else { return Ok(None) };
        protocol_negotiation(socket, &startup).await?;
        save_startup_parameters_to_metadata(socket, &startup);
        socket.set_state(PgWireConnectionState::AuthenticationInProgress);
        let mut mechanism = SaslMechanisms::new(vec![Arc::new(self.0)]).create();
        let mut state = mechanism.begin(&*socket).await?;
        loop {
            match state {
                AuthState::InProgress(challenge) => socket.send(Reply::Authentication(challenge)).await?,
                AuthState::Failed(error) => return Err(error),
                AuthState::Ok { final_message, .. } => {
                    return Ok(Some(final_message.into_iter().chain([Authentication::Ok]).collect()));
                }
            }
            let Some(Request::PasswordMessageFamily(response)) = socket.next().await.transpose()? else {
                return Ok(None);
            };
            state = mechanism.next(&*socket, response).await?;
        }
    }
}

/// A client that has given a password, and has yet to be told whether it is right.
pub(super) struct Attempt {
    socket: Socket,
    /// `None` if the password is wrong.
    welcome: Option<Vec<Authentication>>,
}

impl Attempt {
    /// Right and wrong passwords wait in one `queue`, in order. So many guesses at once are no faster, a slow answer
    /// tells nothing, and the analyst's turn always comes. A client that leaves before its turn delays nobody.
    pub(super) async fn answer(self, queue: &Mutex<()>) -> Option<Socket> {
        let Self { mut socket, welcome } = self;
        let Either::Left((turn, _)) = select(pin!(queue.lock()), socket.next()).await else { return None };
        let Some(welcome) = welcome else {
            tokio::time::sleep(WRONG_PASSWORD_PAUSE).await;
            drop(turn);
            // In PostgreSQL's words, which tools look for.
            let user = socket.metadata().get("user").map_or("", String::as_str);
            let cause = format!("password authentication failed for user {user:?}");
            let fix = "use VEILSUM_PASSWORD, or the one that the console printed".to_owned();
            refuse(socket, refusal("28P01", cause, fix)).await;
            return None;
        };
        drop(turn);
        for message in welcome {
            socket.feed(Reply::Authentication(message)).await.ok()?;
        }
        socket.set_state(PgWireConnectionState::ReadyForQuery);
        Some(socket)
    }
}

async fn refuse(mut socket: Socket, mut refusal: ErrorInfo) {
    refusal.severity = "FATAL".to_owned();
    drop(socket.send(Reply::ErrorResponse(refusal.into())).await);
}

fn refusal(code: &str, cause: String, fix: String) -> ErrorInfo {
    let mut refusal = ErrorInfo::new("FATAL".to_owned(), code.to_owned(), cause);
    refusal.hint = Some(fix);
    refusal
}

struct Account {
    user: String,
    password: Password,
}

impl fmt::Debug for Account {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Account").field("user", &self.user).finish_non_exhaustive()
    }
}

#[async_trait]
impl AuthSource for Account {
    async fn get_password(&self, login: &LoginInfo) -> PgWireResult<Password> {
        if login.user() == Some(&self.user) {
            return Ok(self.password.clone());
        }
        let cause = format!("there is no user {:?}", login.user().unwrap_or_default());
        Err(PgWireError::UserError(Box::new(refusal("28000", cause, format!("log in as {}", self.user)))))
    }
}
