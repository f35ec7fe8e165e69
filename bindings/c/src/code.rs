//! The numbers that calls return. They are part of the interface, so none is ever changed or reused.

use veilsum_device::reporter::{Error, Fault, Reason};

/// How a call has ended. `veilsum_slug` and `veilsum_message` put it into words.
pub type VeilsumCode = i32;

/// The call has succeeded.
pub const VEILSUM_OK: VeilsumCode = 0;
/// A pointer that is needed is NULL, or a length is negative.
pub const VEILSUM_NULL: VeilsumCode = 1;
/// A text is not UTF-8.
pub const VEILSUM_NOT_UTF8: VeilsumCode = 2;
/// `veilsum_stored` or `veilsum_receive` was called without the step that asks for it.
pub const VEILSUM_UNEXPECTED: VeilsumCode = 3;
/// The state must be stored first.
pub const VEILSUM_UNSTORED: VeilsumCode = 4;
/// Another call on this device has yet to return.
pub const VEILSUM_IN_USE: VeilsumCode = 5;
/// The library has met a bug of its own. Close the device, and open it again.
pub const VEILSUM_BROKEN: VeilsumCode = 6;
/// The random generator has failed.
pub const VEILSUM_RANDOMNESS: VeilsumCode = 20;
/// The profile is damaged.
pub const VEILSUM_BAD_PROFILE: VeilsumCode = 21;
/// The stored state is damaged.
pub const VEILSUM_DAMAGED: VeilsumCode = 22;
/// A newer version of veilsum wrote the profile, the state or the voucher.
pub const VEILSUM_NEWER_FORMAT: VeilsumCode = 23;
/// The stored state is for another profile.
pub const VEILSUM_OTHER_DEPLOYMENT: VeilsumCode = 24;
/// The text is not a voucher.
pub const VEILSUM_BAD_VOUCHER: VeilsumCode = 25;
/// `veilsum_enrol` has yet to be called.
pub const VEILSUM_NOT_ENROLLED: VeilsumCode = 26;
/// The device has withdrawn or been erased.
pub const VEILSUM_HAS_LEFT: VeilsumCode = 27;
/// A field's name is not in the task, or is given twice.
pub const VEILSUM_UNKNOWN_NAME: VeilsumCode = 28;
/// A field's value is not one that the task declares.
pub const VEILSUM_UNKNOWN_CATEGORY: VeilsumCode = 29;
/// The consent does not fit the task.
pub const VEILSUM_BAD_CONSENT: VeilsumCode = 30;
/// A measure's value is not a finite number.
pub const VEILSUM_NOT_A_NUMBER: VeilsumCode = 31;
/// The reading has no measure.
pub const VEILSUM_NO_VALUE: VeilsumCode = 32;
/// The round has another value of this measure, and the task does not combine them.
pub const VEILSUM_SECOND_VALUE: VeilsumCode = 33;
/// The measure is cumulative, which a device cannot record.
pub const VEILSUM_REGISTER: VeilsumCode = 34;
/// The time is before the first round that the device has, or the clock is not set.
pub const VEILSUM_TOO_OLD: VeilsumCode = 35;
/// The time is in the future.
pub const VEILSUM_FUTURE: VeilsumCode = 36;
/// Too many values wait for the servers.
pub const VEILSUM_FULL: VeilsumCode = 37;
/// Codes above this are the servers' reasons for refusing, such as "expired-voucher". Tell them apart by `veilsum_slug`.
pub const VEILSUM_REFUSED: VeilsumCode = 1000;

pub(crate) type Outcome<T = ()> = Result<T, VeilsumCode>;

/// The length makes a new fault fail to compile until it has a code.
const FAULTS: [(VeilsumCode, Fault); Fault::ALL.len()] = [
    (VEILSUM_RANDOMNESS, Fault::Randomness),
    (VEILSUM_BAD_PROFILE, Fault::BadProfile),
    (VEILSUM_DAMAGED, Fault::Damaged),
    (VEILSUM_NEWER_FORMAT, Fault::NewerFormat),
    (VEILSUM_OTHER_DEPLOYMENT, Fault::OtherDeployment),
    (VEILSUM_BAD_VOUCHER, Fault::BadVoucher),
    (VEILSUM_NOT_ENROLLED, Fault::NotEnrolled),
    (VEILSUM_HAS_LEFT, Fault::HasLeft),
    (VEILSUM_UNKNOWN_NAME, Fault::UnknownName),
    (VEILSUM_UNKNOWN_CATEGORY, Fault::UnknownCategory),
    (VEILSUM_BAD_CONSENT, Fault::BadConsent),
    (VEILSUM_NOT_A_NUMBER, Fault::NotANumber),
    (VEILSUM_NO_VALUE, Fault::NoValue),
    (VEILSUM_SECOND_VALUE, Fault::SecondValue),
    (VEILSUM_REGISTER, Fault::Register),
    (VEILSUM_TOO_OLD, Fault::TooOld),
    (VEILSUM_FUTURE, Fault::Future),
    (VEILSUM_FULL, Fault::Full),
];

pub(crate) fn code_of(error: impl Into<Error>) -> VeilsumCode {
    match error.into().fault {
        Fault::Refused(reason) => VEILSUM_REFUSED + reason as VeilsumCode,
        fault => FAULTS.iter().find(|(_, own)| *own == fault).map_or(VEILSUM_BROKEN, |&(code, _)| code),
    }
}

fn fault_of(code: VeilsumCode) -> Option<Fault> {
    let refusals = Reason::ALL.iter().map(|&reason| Fault::Refused(reason));
    Fault::ALL.iter().copied().chain(refusals).find(|&fault| code_of(fault) == code)
}

// Slugs and messages are kept apart, so that firmware which logs only slugs links none of the messages.
pub(crate) fn slug_of(code: VeilsumCode) -> &'static str {
    match code {
        VEILSUM_OK => "ok",
        VEILSUM_NULL => "null",
        VEILSUM_NOT_UTF8 => "not-utf8",
        VEILSUM_UNEXPECTED => "unexpected",
        VEILSUM_UNSTORED => "unstored",
        VEILSUM_IN_USE => "in-use",
        VEILSUM_BROKEN => "broken",
        _ => fault_of(code).map_or("unknown-code", Fault::slug),
    }
}

/// The cause and the fix. The second is empty if the first has both.
pub(crate) fn message_of(code: VeilsumCode) -> [&'static str; 2] {
    match code {
        VEILSUM_OK => ["the call has succeeded", ""],
        VEILSUM_NULL => ["a pointer is NULL, or a length is negative", "veilsum.h says which may be NULL"],
        VEILSUM_NOT_UTF8 => ["a text is not UTF-8", "convert it first"],
        VEILSUM_UNEXPECTED => ["no step is waiting for this call", "make it once for each step that asks for it"],
        VEILSUM_UNSTORED => {
            ["the device's keys are not stored yet", "poll, store the state, and call `veilsum_stored`"]
        }
        VEILSUM_IN_USE => ["another call on this device has yet to return", "make one call at a time"],
        VEILSUM_BROKEN => ["the library has met a bug of its own", "close the device, open it again, and report this"],
        _ => fault_of(code).map_or(["no call returns this code", "pass one that a call has returned"], Fault::message),
    }
}
