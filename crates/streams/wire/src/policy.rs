//! What a stream can consent to, and how its trees spell that.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use sha2::{Digest as _, Sha256};
use veilsum_common::Digest;
use veilsum_core::{fields, variants};

use crate::Code;

/// The form of a task's policies of consent.
#[derive(Clone, Debug)]
pub enum Policy {
    /// Every stream counts for every query.
    None,
    /// A policy's codes are a weight and a hash for each label, where a weight of 0 marks padding.
    Labels {
        /// The most labels of a stream.
        most: u16,
        /// The largest weight, if labels have weights.
        max_weight: Option<u32>,
        /// The declared labels, folded. If there are none, any label is taken.
        names: Vec<String>,
        /// The digest of the task's first version, which goes into each label's hash.
        salt: Digest,
        /// How trees spell the labels.
        field: LabelField,
    },
    /// A policy's code is how many of these requests lie below its threshold.
    Below(RangeInclusive<i64>),
    /// A policy's codes are those of `Below` for its interval's end and for its start.
    Between(RangeInclusive<i64>),
}

variants!(Policy, "policy" {
    0 => None, 1 => Labels { most, max_weight, names, salt, field }, 2 => Below(requests), 3 => Between(requests)
});

impl Policy {
    /// How many codes a policy takes.
    pub fn code_count(&self) -> usize {
        match self {
            Policy::None => 0,
            Policy::Labels { most, .. } => 2 * usize::from(*most),
            Policy::Below(_) => 1,
            Policy::Between(_) => 2,
        }
    }

    /// Whether these are the codes of a policy.
    pub(crate) fn admits(&self, codes: &[Code]) -> bool {
        match self {
            Policy::None => true,
            Policy::Labels { max_weight, field, .. } => {
                let labels: &[[Code; 2]] = codes.as_chunks().0;
                labels.iter().enumerate().all(|(slot, &[weight, hash])| {
                    let is_new = || labels[..slot].iter().all(|earlier| earlier[0] == 0 || earlier[1] != hash);
                    weight == 0 || (weight <= max_weight.unwrap_or(1).into() && field.spell(hash).is_some() && is_new())
                })
            }
            Policy::Below(requests) | Policy::Between(requests) => {
                codes[0] <= count_below(requests, *requests.end()) + 1 && codes.is_sorted_by(|end, start| end >= start)
            }
        }
    }
}

/// How many of `requests` lie below `bound`.
pub fn count_below(requests: &RangeInclusive<i64>, bound: i64) -> Code {
    let count =
        i128::from(bound.min(*requests.end())) - i128::from(*requests.start()) + i128::from(bound > *requests.end());
    count.max(0) as Code
}

/// The hash of a label whose case is folded.
pub fn label_hash(salt: &Digest, folded: &str) -> u64 {
    let digest = Sha256::new().chain_update(b"veilsum/v1/label").chain_update(salt).chain_update(folded).finalize();
    u64::from_le_bytes(core::array::from_fn(|byte| digest[byte]))
}

/// The field of a tree that holds a label: its hash, or its number if the task declares its labels.
///
/// Either stands under a *real* bit, which is clear in the trees that only pad a policy.
#[derive(Clone, Debug, Default)]
pub struct LabelField {
    /// Each declared label's hash, rising, with its number.
    numbers: Vec<(u64, u64)>,
}

fields!(LabelField { numbers });

impl LabelField {
    /// The field for labels with these hashes, in this order.
    pub fn declaring(hashes: impl Iterator<Item = u64>) -> LabelField {
        let mut numbers: Vec<(u64, u64)> = hashes.zip(0..).collect();
        numbers.sort_unstable();
        LabelField { numbers }
    }

    /// How many labels are declared, if any are.
    pub fn declared(&self) -> Option<u64> {
        Some(self.numbers.len() as u64).filter(|&labels| labels > 0)
    }

    /// The field's levels, with the real bit.
    pub fn bits(&self) -> u32 {
        1 + self.declared().map_or(u64::BITS, |labels| u64::BITS - (labels - 1).leading_zeros())
    }

    /// The field for the label with this hash, unless labels are declared and it is not among them.
    pub fn spell(&self, hash: u64) -> Option<u128> {
        let place = || self.numbers.binary_search_by_key(&hash, |&(hash, _)| hash).ok();
        let number = if self.numbers.is_empty() { hash } else { self.numbers[place()?].1 };
        Some(self.real() | u128::from(number))
    }

    /// The field for padding and for each declared label, rising.
    pub fn values(&self) -> impl Iterator<Item = u128> {
        [0].into_iter().chain(self.real()..self.real() + u128::from(self.declared().unwrap_or(0)))
    }

    fn real(&self) -> u128 {
        1 << (self.bits() - 1)
    }
}
