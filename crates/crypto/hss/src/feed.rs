//! A private feed (5.2 of the paper): a secret subscription over tags, and two bits for each record from each server.
//!
//! One bit is a share of whether the record matches, and the other says whether the server flagged it. Nothing is
//! retried, so the servers learn of no failure and the key leaks nothing.

use rand_core::TryCryptoRng;
use veilsum_core::Secret;
use veilsum_core::codec::{Decode, DecodeError, DecodeWith, Encode, Reader, Writer};
use veilsum_core::formatted;

use crate::scheme::plan::Trouble;
use crate::scheme::share::Label;
use crate::select::{Classes, Clauses, Codes, Selector};
use crate::{Accuracy, Catalog, Error, Formula, PublicKey, SecretKey, ServerKey, wire};

/// One server's part of a subscription.
pub struct Subscription(Selector);

/// One server's answer for a batch of records.
pub struct Digest {
    label: Label,
    /// A share and a flag for each record.
    bits: Vec<bool>,
}

veilsum_core::opaque_debug!(Subscription, Digest);

impl Subscription {
    /// The leader's and the helper's parts of a subscription to the records whose tags satisfy `wanted`. The servers
    /// see `tags` and `clauses`. One clause is enough for tags that are all joined by `&`, or all by `|`.
    pub fn new<R: TryCryptoRng + ?Sized>(
        key: &SecretKey,
        tags: &[String],
        wanted: &Formula,
        clauses: usize,
        rng: &mut R,
    ) -> Result<[Subscription; 2], Error> {
        let catalog = Catalog::new(tags.iter().map(|tag| (tag.clone(), vec!["0".into(), "1".into()])).collect())?;
        Ok(Selector::encrypt(key, &catalog, &Clauses::new(wanted, &catalog)?, clauses, rng)?.map(Subscription))
    }

    /// Whether a tag is among those that it may ask for.
    pub fn lists(&self, tag: &str) -> bool {
        self.0.catalog.find(tag).is_some()
    }

    /// The digest of some records, each given by its tags. Tags that the subscription does not list cannot matter.
    /// `accuracy` is for each record.
    pub fn digest(&self, key: &ServerKey, records: &[Vec<String>], accuracy: Accuracy) -> Result<Digest, Error> {
        let catalog = &self.0.catalog;
        let codes = |tags: &Vec<String>| -> Codes {
            let mut codes = vec![0; catalog.columns().len()];
            for place in tags.iter().filter_map(|tag| catalog.find(tag)) {
                codes[place] = 1;
            }
            codes
        };
        let classes: Classes = records.iter().map(codes).collect();
        let id = wire::id_of("records", |writer| writer.list(records, Writer::put));
        let (label, verdicts) = self.0.decide(key, &classes, id, accuracy, Trouble::FlagsAtBoth)?;
        let verdicts = classes.of_record.iter().map(|&class| &verdicts[class]);
        Ok(Digest {
            label,
            bits: verdicts.flat_map(|verdict| [verdict.share.bit_vartime(0), verdict.is_flagged]).collect(),
        })
    }

    /// The subscription's bytes, which only its own server may see.
    pub fn encode(&self) -> Secret<Vec<u8>> {
        self.encode_secret()
    }

    /// Reads what [`Subscription::encode`] wrote, and checks that every element is in the group of `key`.
    pub fn decode(key: &PublicKey, bytes: &[u8]) -> Result<Subscription, Error> {
        Self::decode_with(key, bytes)
    }
}

impl Digest {
    /// Which server's it is.
    pub fn role(&self) -> crate::Role {
        self.label.role
    }

    /// Whether each record matches, from both servers' digests. `None` is a record that both flagged, which may.
    pub fn combine(&self, other: &Digest) -> Result<Vec<Option<bool>>, Error> {
        self.label.check_pair(&other.label, ["records", "subscriptions"])?;
        if self.bits.len() != other.bits.len() {
            return Err(Error::Mismatch("records"));
        }
        let records = self.bits.chunks(2).zip(other.bits.chunks(2));
        Ok(records.map(|(one, other)| (!(one[1] && other[1])).then_some(one[0] != other[0])).collect())
    }

    /// The digest's bytes.
    pub fn encode(&self) -> Vec<u8> {
        Encode::encode(self)
    }

    /// Reads what [`Digest::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Digest, Error> {
        Ok(Decode::decode(bytes)?)
    }
}

formatted!(Subscription = Subscription.secret().checksummed());

impl Encode for Subscription {
    fn write_fields(&self, writer: &mut Writer) {
        self.0.write(writer);
    }
}

impl DecodeWith<&PublicKey> for Subscription {
    type Error = Error;

    fn read_fields(key: &PublicKey, reader: &mut Reader<'_>, _: u8) -> Result<Self, Error> {
        Selector::read(key, reader).map(Subscription)
    }
}

formatted!(Digest = FeedDigest.checksummed());

impl Encode for Digest {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.label);
        writer.put(&(self.bits.len() / 2, wire::pack(&self.bits)));
    }
}

impl Decode<'_> for Digest {
    fn read_fields(reader: &mut Reader<'_>, _: u8) -> Result<Self, DecodeError> {
        let (label, records): (Label, usize) = reader.get()?;
        Ok(Digest { label, bits: wire::unpack(reader.bytes()?, records.saturating_mul(2))? })
    }
}
