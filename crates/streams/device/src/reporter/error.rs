//! Why a device refuses a call. No message holds a reading or an attribute.

use core::fmt;

use veilsum_common::Reason;
use veilsum_core::codec::DecodeError;

macro_rules! faults {
    ($($name:ident $slug:literal: $message:literal;)*) => {
        /// What is wrong.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Fault {
            $(#[doc = concat!("Given when ", $message, ".")] $name,)*
            /// The servers would refuse it.
            Refused(Reason),
        }

        impl Fault {
            /// Every fault that is not a refusal.
            pub const ALL: &[Fault] = &[$(Fault::$name),*];

            /// Its name, for programs to go by.
            pub fn slug(self) -> &'static str {
                match self { $(Fault::$name => $slug,)* Fault::Refused(reason) => reason.slug() }
            }

            /// Its cause and its fix, for people. It is in two parts for a refusal.
            pub fn message(self) -> [&'static str; 2] {
                match self { $(Fault::$name => [$message, ""],)* Fault::Refused(reason) => [reason.cause(), fix(reason)] }
            }
        }
    };
}

/// The usual fixes for these are a gateway's.
fn fix(reason: Reason) -> &'static str {
    match reason {
        Reason::NotEnrolled | Reason::AlreadyEnrolled => {
            "give the device a new voucher, for an id that no other device has"
        }
        Reason::Conflict | Reason::Withdrawn => "see that no other copy of the device's state is in use",
        _ => reason.fix(),
    }
}

faults! {
    Randomness "randomness": "the random generator failed; check the source of entropy";
    BadProfile "bad-profile": "the profile is damaged; give the bytes of the file that `veilsum profile` wrote";
    Damaged "damaged": "the stored state is damaged; delete it, and enrol under a new stream id";
    NewerFormat "newer-format": "a newer version of veilsum wrote this; upgrade the library";
    OtherDeployment "other-deployment": "the stored state is for other servers or another task; give each profile its own storage";
    BadVoucher "bad-voucher": "this is not a voucher; pass on the text that `veilsum voucher` gives";
    NotEnrolled "not-enrolled": "the device has not been told to enrol; call `enrol` first";
    HasLeft "has-left": "the device has withdrawn or been erased; if its owner agrees to return, call `rejoin`";
    UnknownName "unknown-name": "the task has nothing of this name, or it is given twice; check the task's names";
    UnknownCategory "unknown-category": "the value is not one that the task declares; use one that is, or leave it out for NULL";
    BadConsent "bad-consent": "the consent does not fit the task; spell it as docs/consent.md does";
    NotANumber "not-a-number": "the value is not a finite number; write it like 12.5, or leave it out";
    NoValue "no-value": "the reading has no measure; give at least one";
    SecondValue "second-value": "the round has another value of this measure; set `combine` for it in the task";
    Register "register": "the measure is cumulative, and a device takes amounts; record each rise, under combine = \"sum\"";
    TooOld "too-old": "the time is before the device's first round, or the oldest that it keeps; give `since` when enrolling";
    Future "future": "the time is in the future; check its unit, and the clock";
    Full "full": "too many values wait for the servers; let the device reach the leader, or raise its capacity";
}

impl Fault {
    /// `otherwise`, unless the bytes are from a newer version.
    pub(super) fn of(error: DecodeError, otherwise: Fault) -> Fault {
        if matches!(error, DecodeError::Version { found, .. } if found > 0) { Fault::NewerFormat } else { otherwise }
    }

    pub(super) fn at(self, field: usize) -> Error {
        Error { fault: self, field: Some(field) }
    }
}

/// A refused call. It has changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    /// What is wrong.
    pub fault: Fault,
    /// The position of the name and value that it is wrong with, if there is one.
    pub field: Option<usize>,
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        Error { fault, field: None }
    }
}

impl From<Reason> for Error {
    fn from(reason: Reason) -> Error {
        Fault::Refused(reason).into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(field) = self.field {
            write!(formatter, "field {}: ", field + 1)?;
        }
        let [cause, fix] = self.fault.message();
        write!(formatter, "{cause}{}{fix} ({})", if fix.is_empty() { "" } else { "; " }, self.fault.slug())
    }
}

impl core::error::Error for Error {}
