//! Device to one server, once.

use alloc::string::String;
use alloc::vec::Vec;

use veilsum_common::Digest;
use veilsum_core::Secret;
use veilsum_core::codec::{Decode, DecodeError, Encode, Reader, Writer};
use veilsum_core::formatted;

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
    /// From a verified device, what a [`Verifier`](veilsum_validity::Verifier) needs beside the keys.
    pub supplement: Option<Secret<Vec<u8>>>,
}

// Version 1 has no supplement, and serves trusted devices.
formatted!(Enrolment = Enrolment.secret().versions(1..=2));

impl Encode for Enrolment {
    fn version(&self) -> u8 {
        1 + u8::from(self.supplement.is_some())
    }

    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&(self.task, self.id));
        writer.put(&self.stream);
        writer.put(&self.key);
        writer.put_all(self.supplement.as_slice());
    }
}

impl Decode<'_> for Enrolment {
    fn read_fields(reader: &mut Reader<'_>, version: u8) -> Result<Enrolment, DecodeError> {
        let ((task, id), stream, key): (_, String, _) = (reader.get()?, reader.get()?, reader.get()?);
        check_stream_id(&stream)?;
        Ok(Enrolment { task, id, stream, key, supplement: (version > 1).then(|| reader.get()).transpose()? })
    }
}
