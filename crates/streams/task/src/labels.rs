//! How a tree spells a label of consent: by its hash, or by its number if the task declares its labels.
//!
//! Either stands under a *real* bit, which is clear in the trees that only pad a policy.

use std::collections::HashMap;
use std::sync::Arc;

/// The field of a tree that holds a label.
#[derive(Clone, Debug, Default)]
pub(crate) struct LabelField {
    /// The number of each declared label's hash.
    numbers: Option<Arc<HashMap<u64, u64>>>,
}

impl LabelField {
    pub(crate) fn declaring(hashes: impl Iterator<Item = u64>) -> LabelField {
        LabelField { numbers: Some(Arc::new(hashes.zip(0..).collect())) }
    }

    /// How many labels are declared, if any are.
    pub(crate) fn declared(&self) -> Option<u64> {
        self.numbers.as_ref().map(|numbers| numbers.len() as u64)
    }

    /// The field's levels, with the real bit.
    pub(crate) fn bits(&self) -> u32 {
        1 + self.declared().map_or(u64::BITS, |labels| u64::BITS - (labels - 1).leading_zeros())
    }

    /// The field for the label with this hash, unless labels are declared and it is not among them.
    pub(crate) fn spell(&self, hash: u64) -> Option<u128> {
        let number = self.numbers.as_ref().map_or(Some(hash), |numbers| numbers.get(&hash).copied())?;
        Some(self.real() | u128::from(number))
    }

    /// The field for padding and for each declared label, rising.
    pub(crate) fn values(&self) -> impl Iterator<Item = u128> {
        [0].into_iter().chain(self.real()..self.real() + u128::from(self.declared().unwrap_or(0)))
    }

    fn real(&self) -> u128 {
        1 << (self.bits() - 1)
    }
}
