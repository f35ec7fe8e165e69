//! What the directory of any kind of server has.

use serde::{Deserialize, Serialize};
use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_core::Secret;

use super::{Address, Directory, Mode, file, random_secret};

const MIN_TOKEN_CHARS: usize = 32;

/// What a server's listener refuses to go past.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ListenerLimits {
    /// Open connections.
    pub connections: u16,
}

impl Default for ListenerLimits {
    fn default() -> ListenerLimits {
        ListenerLimits { connections: 900 }
    }
}

impl Directory {
    /// Writes a server's TLS files and its operator's token, and returns its certificate.
    pub fn create_tls(&self, address: &Address) -> Result<String, Error> {
        let certified = rcgen::generate_simple_self_signed([address.host().to_owned()]).map_err(|error| {
            let cause = format!("cannot make a certificate for {}: {error}", quote(address.host()));
            Error::new(cause, "check the address")
        })?;
        let (certificate, key) = (certified.cert.pem(), Secret::new(certified.signing_key.serialize_pem()));
        self.write_text(file::CERTIFICATE, &certificate, Mode::Public)?;
        self.write_text(file::TLS_KEY, key.expose(), Mode::Secret)?;
        self.write_text(file::TOKEN, Secret::new(hex::encode(random_secret()?.expose())).expose(), Mode::Secret)?;
        Ok(certificate)
    }

    /// The token that a server's operator shows it.
    pub fn operator_token(&self) -> Result<Secret<String>, Error> {
        let token = Secret::new(self.read_text(file::TOKEN)?.expose().trim().to_owned());
        if token.expose().len() < MIN_TOKEN_CHARS {
            let fix = format!("fill it with {MIN_TOKEN_CHARS} or more random characters");
            return Err(Error::new(format!("{} is too short", file::TOKEN), fix));
        }
        Ok(token)
    }
}
