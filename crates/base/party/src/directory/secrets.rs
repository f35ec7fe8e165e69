//! The secret of a party that needs only a signing key.

use getrandom::SysRng;
use serde::{Deserialize, Serialize};
use veilsum_common::{Error, random_key};
use veilsum_core::prf::SymmetricKey;

use super::{Directory, Mode, file, secret_hex};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SeedFile {
    #[serde(with = "secret_hex")]
    seed: SymmetricKey,
}

/// 32 bytes from the operating system's generator.
pub fn random_secret() -> Result<SymmetricKey, Error> {
    random_key(&mut SysRng)
}

impl Directory {
    /// Draws the party's seed, and stores it.
    pub fn create_seed(&self) -> Result<SymmetricKey, Error> {
        let secrets = SeedFile { seed: random_secret()? };
        self.write(file::SECRETS, "Secret. Give it to nobody.", &secrets, Mode::Secret)?;
        Ok(secrets.seed)
    }

    /// The seed that [`Directory::create_seed`] stored.
    pub fn seed(&self) -> Result<SymmetricKey, Error> {
        Ok(self.read::<SeedFile>(file::SECRETS)?.seed)
    }
}
