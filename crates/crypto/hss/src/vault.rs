//! A vault (5.2 of the paper): a file whose key is released only to attributes that satisfy a secret policy.
//!
//! The file's key is the hash of a group element K, of which the servers hold an encryption. They multiply it by the
//! policy's output b, and skip the conversion (4.6). The quotient of their shares is K if b is 1, and 1 if not.

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{ChaCha20Poly1305, KeyInit, Nonce};
use rand_core::TryCryptoRng;
use veilsum_core::Secret;
use veilsum_core::codec::{Decode, DecodeError, DecodeWith, Encode, Reader, Writer};
use veilsum_core::formatted;
use veilsum_core::message;

use crate::error::{invalid, quote};
use crate::scheme::coins::Coins;
use crate::scheme::comb::{Access, Comb, product_of_powers};
use crate::scheme::group::Group;
use crate::scheme::keys::Ciphertext;
use crate::scheme::share::{Label, check_flags, check_order};
use crate::scheme::shares::random_wide;
use crate::select::{Clauses, Codes, Selector};
use crate::wire::{self, Id};
use crate::{Catalog, Error, Evaluator, Formula, Job, Ledger, PublicKey, SecretKey, ServerKey};

/// A vault is held in memory whole.
const MAX_BYTES: usize = 1 << 30;

/// An encrypted file, which anyone may have.
pub struct Vault {
    group: Group,
    lock: Id,
    sealed: Vec<u8>,
}

/// One server's part of a vault's policy and key.
pub struct Lock {
    selector: Selector,
    secret: Ciphertext,
}

/// One server's answer to a request.
pub struct Release {
    label: Label,
    lock: Id,
    flags: Vec<u64>,
    share: Vec<u8>,
}

veilsum_core::opaque_debug!(Vault, Lock, Release);

fn cipher(group: &Group, element: &[u64]) -> ChaCha20Poly1305 {
    let key = Secret::new(wire::id("vault", &[Secret::new(group.to_bytes(element)).expose()]));
    ChaCha20Poly1305::new(key.expose().into())
}

impl Vault {
    /// Encrypts up to 1 GiB, and makes the leader's and the helper's locks. The servers see `catalog` and `clauses`.
    pub fn seal<R: TryCryptoRng + ?Sized>(
        key: &SecretKey,
        catalog: &Catalog,
        policy: &Formula,
        clauses: usize,
        contents: &[u8],
        rng: &mut R,
    ) -> Result<(Vault, [Lock; 2]), Error> {
        let too_large = || invalid("a vault holds at most 1 GiB", "encrypt the file by other means, and seal its key");
        if contents.len() > MAX_BYTES {
            return Err(too_large());
        }
        let selectors = Selector::encrypt(key, catalog, &Clauses::new(policy, catalog)?, clauses, rng)?;
        let (setting, coins) = (&key.public.0.setting, Coins::fresh(rng)?);
        let exponent = Secret::new([random_wide(256, &mut coins.derive("vault", &[]).stream(0))]);
        let element = setting.embed(exponent.expose(), 256);
        let secret = setting.encrypt(element.expose(), &coins);
        let locks = selectors.map(|selector| Lock { selector, secret: secret.clone() });
        let lock = locks[0].id();
        // The key encrypts nothing else, so its nonce can be fixed.
        let sealed = cipher(&setting.group, &element.expose()[0])
            .encrypt(&Nonce::default(), Payload { msg: contents, aad: &lock });
        Ok((Vault { group: setting.group.clone(), lock, sealed: sealed.map_err(|_| too_large())? }, locks))
    }

    /// The file, from both servers' releases, or [`Error::Denied`].
    pub fn open(&self, one: &Release, other: &Release) -> Result<Secret<Vec<u8>>, Error> {
        if one.lock != self.lock || other.lock != self.lock {
            return Err(invalid(
                "a release is for another vault",
                "ask each server for a release under this vault's lock",
            ));
        }
        one.label.check_pair(&other.label, ["attributes", "locks"])?;
        check_flags(&one.flags, &other.flags)?;
        let [leaders, helpers] = one.label.leader_first(one, other).map(|release| self.group.element(&release.share));
        let element = Secret::new(self.group.quotients(&[leaders?], &[helpers?]).swap_remove(0));
        if *element.expose() == self.group.one {
            return Err(Error::Denied);
        }
        let payload = Payload { msg: &self.sealed, aad: &self.lock };
        let opened = cipher(&self.group, element.expose()).decrypt(&Nonce::default(), payload);
        Ok(Secret::new(opened.map_err(|_| DecodeError::Invalid("vault or release"))?))
    }

    /// The vault's bytes.
    pub fn encode(&self) -> Vec<u8> {
        Encode::encode(self)
    }

    /// Reads what [`Vault::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Vault, Error> {
        Ok(Decode::decode(bytes)?)
    }
}

impl Lock {
    /// This server's answer to someone with these attributes, as names and values. The caller must have made sure
    /// that they are that person's. It takes no pad, whose sign the quotient would show.
    ///
    /// Store `ledger` durably before the release leaves, and also after an error.
    pub fn release(
        &self,
        key: &ServerKey,
        attributes: &[(&str, &str)],
        job: &Job<'_>,
        ledger: &mut Ledger,
    ) -> Result<Release, Error> {
        let program = self.selector.program(&self.codes(attributes)?)?.with_outputs_as_factors();
        let evaluator = Evaluator::new(key, &self.selector.inputs, [&program])?;
        let (label, mut run, outputs) = evaluator.run_charged(&program, job, false, ledger)?;
        let (group, layout, exponents) = (key.public.group(), key.public.layout(), run.output_exponents(&outputs[0]));
        ledger.record(&label, &run);

        let base = Comb::for_secrets(group, &self.secret.bases[0], layout.key_width(), 1);
        let body = Comb::for_secrets(group, &self.secret.bodies[0], layout.value_width, 1);
        let share = product_of_powers(
            group,
            &[(&base, &exponents.keys.expose()[0]), (&body, &exponents.value)],
            Access::Secret,
        );
        let share = group.to_bytes(&group.product(&share, &group.random_square(&mut run.masks())));
        Ok(Release { label, lock: self.id(), flags: run.flags, share })
    }

    fn codes(&self, attributes: &[(&str, &str)]) -> Result<Codes, Error> {
        let catalog = &self.selector.catalog;
        let mut codes = vec![None; catalog.columns().len()];
        for (name, value) in attributes {
            let place = catalog.place(name)?;
            if codes[place].replace(catalog.code(place, value)?).is_some() {
                return Err(invalid(format!("the attribute {} is given twice", quote(name)), "give it one value"));
            }
        }
        let missing = |name: &str| {
            invalid(format!("the attribute {} is missing", quote(name)), "give all that the catalog lists")
        };
        codes.into_iter().zip(catalog.columns()).map(|(code, (name, _))| code.ok_or_else(|| missing(name))).collect()
    }

    fn id(&self) -> Id {
        wire::id_of("lock", |writer| {
            writer.array(&self.selector.id());
            self.selector.inputs.key.0.setting.write_ciphertext(writer, &self.secret);
        })
    }

    /// The lock's bytes, which only its own server may see.
    pub fn encode(&self) -> Secret<Vec<u8>> {
        self.encode_secret()
    }

    /// Reads what [`Lock::encode`] wrote, and checks that every element is in the group of `key`.
    pub fn decode(key: &PublicKey, bytes: &[u8]) -> Result<Lock, Error> {
        Self::decode_with(key, bytes)
    }
}

impl Release {
    /// Which server's it is.
    pub fn role(&self) -> crate::Role {
        self.label.role
    }

    /// The release's bytes, which only the one who asked may see.
    pub fn encode(&self) -> Vec<u8> {
        Encode::encode(self)
    }

    /// Reads what [`Release::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Release, Error> {
        Ok(Decode::decode(bytes)?)
    }
}

message!(Vault = Vault.checksummed() { group, lock, sealed });
message!(Release = VaultRelease.checksummed() { label, lock, flags, share } if |release| check_order(&release.flags));

formatted!(Lock = VaultLock.secret().checksummed());

impl Encode for Lock {
    fn write_fields(&self, writer: &mut Writer) {
        self.selector.write(writer);
        self.selector.inputs.key.0.setting.write_ciphertext(writer, &self.secret);
    }
}

impl DecodeWith<&PublicKey> for Lock {
    type Error = Error;

    fn read_fields(key: &PublicKey, reader: &mut Reader<'_>, _: u8) -> Result<Self, Error> {
        Ok(Lock { selector: Selector::read(key, reader)?, secret: key.0.setting.read_ciphertext(reader, 1)? })
    }
}
