//! The device's side: values to ciphertexts, each round once.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use veilsum_core::codec::{DecodeError, DecodeWith, Encode, Reader, Writer, require};
use veilsum_core::{AesHash, Secret, formatted, tweak};

use crate::generate::MaskKeys;
use crate::{Error, Generation, MAX_GENERATION, Round, RoundSet, Tree};

/// One sequence of ciphertexts within a stream. Channels have independent masks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Channel {
    /// Zero for first readings. A revision takes a higher one, up to [`MAX_GENERATION`], and so gets fresh masks.
    pub generation: Generation,
    /// Which of the stream's values it carries.
    pub value: u32,
    /// The depth of the lane at which servers will evaluate it.
    pub depth: u32,
}

/// A stream's secret state on the device.
///
/// Two ciphertexts for one round would reveal the difference of their values, so this type
/// remembers the rounds that it has spent, and cannot be cloned.
#[derive(Debug)]
pub struct Encryptor {
    tree: Tree,
    aes_key: u128,
    mask_keys: MaskKeys,
    spent: BTreeMap<Channel, RoundSet>,
}

impl Encryptor {
    pub(crate) fn new(tree: Tree, aes_key: u128, mask_keys: MaskKeys) -> Self {
        Encryptor { tree, aes_key, mask_keys, spent: BTreeMap::new() }
    }

    /// Checks that `channel` has `count` unspent rounds from `first` on, without spending them.
    pub fn check_unspent(&self, channel: Channel, first: Round, count: usize) -> Result<(), Error> {
        let rounds = rounds(first, count)?;
        let spent = self.spent.get(&channel).and_then(|spent| spent.first_within(&rounds));
        spent.map_or(Ok(()), |round| Err(Error::Spent(round)))
    }

    /// Encrypts `values` for the consecutive rounds from `first` on.
    ///
    /// Round `j` gives `m − D(j) + D(j + 1)`, where `D` is the leader's mask less the helper's.
    /// Summed over a run of rounds, all but the two outer masks cancel.
    ///
    /// If any of the rounds is spent, nothing is encrypted and no further round is spent.
    pub fn encrypt(&mut self, channel: Channel, first: Round, values: &[i64]) -> Result<Vec<u64>, Error> {
        let (lane, rounds) = self.place(channel, first, values.len())?;
        self.spent.entry(channel).or_default().insert(rounds).map_err(Error::Spent)?;
        Ok(self.masked(lane, channel, first, values))
    }

    /// [`Encryptor::encrypt`] without the account of spent rounds, for a caller that derives its encryptor anew for each
    /// upload, and so keeps that account itself. Two values under one channel and round give their difference away.
    #[doc(hidden)]
    pub fn encrypt_unaccounted(&self, channel: Channel, first: Round, values: &[i64]) -> Result<Vec<u64>, Error> {
        let (lane, _) = self.place(channel, first, values.len())?;
        Ok(self.masked(lane, channel, first, values))
    }

    /// The lane and the rounds that `count` values would take.
    fn place(&self, channel: Channel, first: Round, count: usize) -> Result<(usize, Range<Round>), Error> {
        let lane = self.tree.lane(channel.depth)?;
        if channel.generation > MAX_GENERATION {
            return Err(Error::GenerationOverflow);
        }
        Ok((lane, rounds(first, count)?))
    }

    fn masked(&self, lane: usize, channel: Channel, first: Round, values: &[i64]) -> Vec<u64> {
        let pads = self.pads(lane, channel, first, values.len());
        values.iter().zip(pads.expose()).map(|(&value, pad)| (value as u64).wrapping_add(*pad)).collect()
    }

    /// The values of this encryptor's own ciphertexts. With it a device can tell a repeated reading
    /// from a changed one, without encrypting either.
    pub fn decrypt(&self, channel: Channel, first: Round, ciphertexts: &[u64]) -> Result<Secret<Vec<i64>>, Error> {
        rounds(first, ciphertexts.len())?;
        let pads = self.pads(self.tree.lane(channel.depth)?, channel, first, ciphertexts.len());
        Ok(Secret::new(
            ciphertexts.iter().zip(pads.expose()).map(|(word, pad)| word.wrapping_sub(*pad) as i64).collect(),
        ))
    }

    /// The highest generation in which the `value`-th value has spent any of `rounds`.
    pub fn last_generation(&self, value: u32, rounds: &Range<Round>) -> Option<Generation> {
        let mut own = self.spent.iter().rev().filter(|(channel, _)| channel.value == value);
        own.find(|(_, spent)| spent.first_within(rounds).is_some()).map(|(channel, _)| channel.generation)
    }

    /// The highest generation that any channel has used.
    pub fn highest_generation(&self) -> Generation {
        self.spent.keys().next_back().map_or(0, |channel| channel.generation)
    }

    /// The rounds that any channel has spent.
    pub fn spent(&self) -> RoundSet {
        self.spent.values().flat_map(RoundSet::ranges).collect()
    }

    /// `D(j + 1) − D(j)` for `count` rounds from `first` on.
    fn pads(&self, lane: usize, channel: Channel, first: Round, count: usize) -> Secret<Vec<u64>> {
        let hash = AesHash::new(self.aes_key);
        let [leader, helper] = self.mask_keys.expose()[lane].each_ref().map(|&key| {
            let mut masks = Secret::new(vec![0; count + 1]);
            let tweak = |offset: usize| tweak::mask(channel.value, channel.generation, first + offset as Round);
            hash.fill_low(key, tweak, masks.expose_mut());
            masks
        });
        let difference = |offset: usize| leader.expose()[offset].wrapping_sub(helper.expose()[offset]);
        Secret::new((0..count).map(|offset| difference(offset + 1).wrapping_sub(difference(offset))).collect())
    }
}

pub(crate) fn rounds(first: Round, count: usize) -> Result<Range<Round>, Error> {
    Ok(first..first.checked_add_unsigned(count as u64).ok_or(Error::RoundOverflow)?)
}

// Version 1 had no generations.
formatted!(Encryptor = StreamState.secret().versions(1..=2));

/// The state includes the spent rounds. Store it durably after encrypting and before the ciphertexts leave, and never go
/// back to an older copy.
impl Encode for Encryptor {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.aes_key);
        writer.put_all(self.mask_keys.expose());
        // A measure's channels have all spent the same rounds, which are written once.
        let mut earlier = None;
        writer.list(&self.spent, |writer, (channel, rounds)| {
            writer.put_all(&[channel.depth, channel.value, channel.generation]);
            writer.option((earlier.replace(rounds) != Some(rounds)).then_some(rounds), Writer::put);
        });
    }
}

impl DecodeWith<&Tree> for Encryptor {
    type Error = DecodeError;

    fn read_fields(tree: &Tree, reader: &mut Reader<'_>, version: u8) -> Result<Self, DecodeError> {
        let (aes_key, mask_keys) = (reader.get()?, Secret::new(reader.get_all(tree.lanes().len())?));
        let mut encryptor = Encryptor::new(tree.clone(), aes_key, mask_keys);
        let spent: Vec<(Channel, Option<RoundSet>)> = reader.list(|reader| {
            let (depth, value) = reader.get()?;
            let generation = if version == 1 { 0 } else { reader.get()? };
            Ok((Channel { generation, value, depth }, reader.get()?))
        })?;
        require(spent.is_sorted_by(|one, next| one.0 < next.0), "order of channels")?;
        for (channel, rounds) in spent {
            let earlier = encryptor.spent.values().next_back();
            let rounds = match rounds {
                Some(rounds) if Some(&rounds) != earlier => Some(rounds),
                Some(_) => None,
                None => earlier.cloned(),
            };
            encryptor.spent.insert(channel, rounds.ok_or(DecodeError::Invalid("spent rounds"))?);
        }
        Ok(encryptor)
    }
}
