//! Any other architecture, where only the portable kernel runs.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Features {}

impl Features {
    pub(super) fn detect() -> impl Iterator<Item = Features> {
        core::iter::empty()
    }

    pub(super) fn name(self) -> &'static str {
        match self {}
    }

    pub(super) fn trial_clock(self) -> Option<fn() -> u64> {
        match self {}
    }
}

macro_rules! run {
    ($support:expr, $($call:tt)*) => {
        match $support.0 {}
    };
}
pub(super) use run;
