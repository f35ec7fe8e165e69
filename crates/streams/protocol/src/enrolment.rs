//! Device to one server, once.

use veilsum_common::Digest;
use veilsum_core::Secret;
use veilsum_core::message;

use crate::{EnrolmentId, check_stream_id};

/// A new stream's key for one server. Only that server may see it.
#[derive(Debug)]
pub struct Enrolment {
    /// The task's digest.
    pub task: Digest,
    /// What the stream's uploads will be sent under.
    pub id: EnrolmentId,
    /// The stream's public id.
    pub stream: String,
    /// An encoded [`Key`](veilsum_sfss::Key), or under the lattice scheme a
    /// [`VectorKey`](veilsum_sfss::lattice::VectorKey), for each of the task's trees in turn.
    pub key: Secret<Vec<u8>>,
}

message!(Enrolment = Enrolment.secret() { task, id, stream, key } if |enrolment| check_stream_id(&enrolment.stream));
