//! What a client asks of a server, and what it is told.

use veilsum_common::{Digest, Error, Reason};
use veilsum_core::Secret;
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::message;
use veilsum_core::variants;
use veilsum_oprf::PreprocessingBatch;
use veilsum_party::{Identity, PublicKey, Signature};

/// A batch, by its preprocessing batch and the first of the items that it uses.
pub(crate) type BatchId = ([u8; 16], u32);

#[derive(Clone, Debug)]
pub(crate) enum Request<'a> {
    Stock,
    /// A quorum's first member chooses the items. The others are shown its turn as a ticket, so that two clients
    /// never win the same items at different members.
    Begin {
        preprocessing: [u8; 16],
        share: &'a [u8],
        ticket: Option<ServerMessage<'a>>,
    },
    /// The other members' messages, in the order of their numbers.
    Step {
        batch: BatchId,
        messages: Vec<&'a [u8]>,
    },
}

variants!(Request<'a>, "kind of request" { 0 => Stock, 1 => Begin { preprocessing, share, ticket }, 2 => Step { batch, messages } });

/// A request with the number of the server that it is for.
struct Addressed<'a>(u8, Request<'a>);

message!(Addressed<'a> = OprfRequest.secret() { 0, 1 });

struct Signed<'a>(&'a [u8], Signature);

message!(Signed<'a> = SignedOprfRequest.secret() { 0, 1 });

/// A server's message for the other members, or at the end its share of the outputs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ServerMessage<'a> {
    pub(crate) first_item: u32,
    pub(crate) bytes: &'a [u8],
}

message!(ServerMessage<'a> = OprfTurn { first_item, bytes });

/// What one server can still do for one client.
#[derive(Clone, Debug)]
pub(crate) struct Stock {
    pub(crate) allowance: u64,
    /// Each preprocessing batch that is not used up, with the items that it has left.
    pub(crate) preprocessed: Vec<(PreprocessingBatch, u32)>,
}

message!(Stock = Stock { allowance, preprocessed });

impl<'a> Request<'a> {
    /// The signature names the server, so that no server can pose as the client to another.
    pub(crate) fn sign(&self, client: &Identity, server: u8) -> Secret<Vec<u8>> {
        let request = Addressed(server, self.clone()).encode_secret();
        Signed(request.expose(), client.sign(request.expose())).encode_secret()
    }

    /// The request, and who signed it for this server of this deployment.
    pub(crate) fn open(bytes: &'a [u8], deployment: &Digest, server: u8) -> Result<(PublicKey, Request<'a>), Error> {
        let Signed(request, signature) = Signed::decode(bytes)?;
        let Addressed(addressee, opened) = Addressed::decode(request)?;
        if addressee == server && signature.is_valid(deployment, request) {
            return Ok((signature.signer, opened));
        }
        Err(Error::refused(Reason::Credential, "the request was signed for another server or deployment")
            .with_fix("check the addresses in the client's committee.toml"))
    }
}
