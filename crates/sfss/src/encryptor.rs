//! The device's side: values to ciphertexts, each round once.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use veilsum_core::{AesHash, Secret, tweak};

use crate::generate::MaskKeys;
use crate::{Error, Round, RoundSet, Tree};

/// One sequence of ciphertexts within a stream. Channels have independent masks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Channel {
    /// The depth of the lane at which servers will evaluate it.
    pub depth: u32,
    /// Which of the stream's values it carries.
    pub value: u32,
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
        let mask_keys = &self.mask_keys.expose()[self.tree.lane(channel.depth)?];
        self.spent.entry(channel).or_default().insert(rounds(first, values.len())?).map_err(Error::Spent)?;

        let hash = AesHash::new(self.aes_key);
        let [leader, helper] = mask_keys.each_ref().map(|&key| {
            let mut masks = Secret::new(vec![0; values.len() + 1]);
            hash.fill_low(key, |offset| tweak::mask(channel.value, first + offset as Round), masks.expose_mut());
            masks
        });
        let difference = |offset: usize| leader.expose()[offset].wrapping_sub(helper.expose()[offset]);
        let encrypt = |(offset, &value): (usize, &i64)| {
            (value as u64).wrapping_sub(difference(offset)).wrapping_add(difference(offset + 1))
        };
        Ok(values.iter().enumerate().map(encrypt).collect())
    }
}

fn rounds(first: Round, count: usize) -> Result<Range<Round>, Error> {
    Ok(first..first.checked_add_unsigned(count as u64).ok_or(Error::RoundOverflow)?)
}
