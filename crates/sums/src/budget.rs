//! A party's budget of privacy across labels.
//!
//! Each label's totals are ε-private, a party draws noise for a label once, and ε is bound to the group's keys. So its
//! loss is ε times the labels that it has marked as spent, and that mark is the charge.

use std::fmt;

use veilsum_common::text::{counted, quote};
use veilsum_common::{Error, Reason, fixed_point};

/// Enough for all 17 digits of a float from 10^−9 on.
const DECIMALS: u32 = 25;

/// The labels that a suggested `lifetime` pays for.
const SUGGESTED_LABELS: u64 = 30;

/// A loss of privacy, as a decimal. In binary, three times 0.1 would be more than 0.3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Loss(u128);

impl Loss {
    /// Takes the shortest decimal that gives `value`, which is how a file would spell it.
    fn new(key: &str, value: f64) -> Result<Loss, Error> {
        let text = value.to_string();
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        match format!("{whole}{fraction:0<width$}", width = DECIMALS as usize).parse() {
            Ok(units) if (1e-9..=1e9).contains(&value) => Ok(Loss(units)),
            _ => Err(Error::new(format!("{key} is out of range"), "make it from 1e-9 to 1e9")),
        }
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(fixed_point::format(self.0, DECIMALS).trim_end_matches('0').trim_end_matches('.'))
    }
}

/// What a label costs a party of a group with `epsilon`, and what all its labels together may cost.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    epsilon: Loss,
    lifetime: Option<Loss>,
}

impl Budget {
    /// A group without noise has none.
    pub(crate) fn new(epsilon: Option<f64>, lifetime: Option<f64>) -> Result<Option<Budget>, Error> {
        let epsilon = epsilon.map(|epsilon| Loss::new("epsilon", epsilon)).transpose()?;
        let lifetime = lifetime.map(|lifetime| Loss::new("lifetime", lifetime)).transpose()?;
        match (epsilon, lifetime) {
            (None, Some(_)) => Err(Error::new(
                "`lifetime` caps the sum of `epsilon` over labels, and the group has no `epsilon`",
                "remove `lifetime`, or set up a group with both",
            )),
            (Some(epsilon), Some(lifetime)) if lifetime < epsilon => Err(Error::new(
                format!("lifetime = {lifetime} does not pay for one label at epsilon = {epsilon}"),
                "make it `epsilon` times the number of labels that a party may send",
            )),
            _ => Ok(epsilon.map(|epsilon| Budget { epsilon, lifetime })),
        }
    }

    /// What each label costs.
    pub fn epsilon(&self) -> Loss {
        self.epsilon
    }

    /// The cap on a party's loss, if the group's file has one.
    pub fn lifetime(&self) -> Option<Loss> {
        self.lifetime
    }

    /// The loss of a party that has sent so many labels.
    pub fn spent(&self, labels_sent: u64) -> Loss {
        Loss(self.epsilon.0.saturating_mul(labels_sent.into()))
    }

    /// How many more labels such a party can send, if there is a cap.
    pub fn labels_left(&self, labels_sent: u64) -> Option<u64> {
        self.lifetime.map(|lifetime| ((lifetime.0 / self.epsilon.0) as u64).saturating_sub(labels_sent))
    }

    /// Checks that there is a cap. The fix suggests one that leaves room after the labels that have been sent.
    pub fn check_capped(&self, labels_sent: u64) -> Result<(), Error> {
        if self.lifetime.is_some() {
            return Ok(());
        }
        let labels = labels_sent.saturating_add(SUGGESTED_LABELS);
        Err(Error::new(
            "the group has `epsilon` and no `lifetime`, so a party's loss of privacy grows with every label",
            format!(
                "add a line such as `lifetime = {}` to the group's file, which lets each party send {} in all",
                self.spent(labels),
                counted(labels, "label")
            ),
        ))
    }

    /// Checks that `party` can pay for one more label.
    pub(crate) fn check_room(&self, party: &str, labels_sent: u64) -> Result<(), Error> {
        let (Some(lifetime), Some(0)) = (self.lifetime, self.labels_left(labels_sent)) else { return Ok(()) };
        let cause = format!(
            "the party {} has spent epsilon {} on {}, and another at {} would pass its lifetime of {lifetime}",
            quote(party),
            self.spent(labels_sent),
            counted(labels_sent, "label"),
            self.epsilon
        );
        let fix = "send no new labels; or, if the party accepts a greater loss, raise `lifetime` in its group.toml";
        Err(Error::refused(Reason::Overspent, cause).with_fix(fix))
    }
}
