//! What an app can show or log: how its device stands, and the words for a code.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use veilsum_device::reporter::{Phase, Status};

use crate::arguments::{cleared, write_text};
use crate::code::{VEILSUM_OK, VeilsumCode, code_of, message_of, slug_of};
use crate::handle::{Device, VeilsumDevice, with};

/// It has not been told to enrol.
pub const VEILSUM_PHASE_NEW: i32 = 0;
/// It records, and sends nothing until it has a voucher.
pub const VEILSUM_PHASE_NEEDS_VOUCHER: i32 = 1;
/// It has a voucher, and the servers have yet to accept it.
pub const VEILSUM_PHASE_ENROLLING: i32 = 2;
/// It is enrolled.
pub const VEILSUM_PHASE_REPORTING: i32 = 3;
/// It has withdrawn, and the servers have yet to hear of it.
pub const VEILSUM_PHASE_WITHDRAWING: i32 = 4;
/// It has withdrawn.
pub const VEILSUM_PHASE_WITHDRAWN: i32 = 5;
/// Its readings and attributes are gone, and the servers have yet to hear that they are to erase theirs.
pub const VEILSUM_PHASE_ERASING: i32 = 6;
/// It is erased.
pub const VEILSUM_PHASE_ERASED: i32 = 7;

/// How a device stands. None of it leaves the device.
#[derive(Debug, Default)]
#[repr(C)]
pub struct VeilsumStatus {
    /// The readings that it has taken. After a power cut, this tells whether the last one was stored.
    pub recorded: u64,
    /// The readings that had more decimals than their measure.
    pub rounded: u64,
    /// The readings that left their round's value outside its range.
    pub clamped: u64,
    /// The rounds with readings that it gave up: they were past retention, or a later state of the device had sent them.
    pub lost: u64,
    /// The rounds with readings that the servers have yet to accept, the open one included.
    pub waiting: u32,
    /// One of the VEILSUM_PHASE constants.
    pub phase: i32,
    /// Why its last exchange with the leader failed or its last voucher was refused, or else VEILSUM_OK.
    pub refusal: VeilsumCode,
    /// The index of the field whose name or value did not fit the task in the last enrolment or reading, or else -1.
    pub refused_field: i32,
}

/// Says how a device stands.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_status(
    device: *const VeilsumDevice,
    status: Option<&mut MaybeUninit<VeilsumStatus>>,
) -> VeilsumCode {
    let status = cleared(status);
    // SAFETY: the header's contract for pointers.
    unsafe { with(device, |device| status.map(|status| *status = status_of(device))) }
}

fn status_of(device: &Device) -> VeilsumStatus {
    let Status { phase, waiting, counts, refusal, .. } = device.reporter.status();
    VeilsumStatus {
        recorded: counts.recorded,
        rounded: counts.rounded,
        clamped: counts.clamped,
        lost: counts.lost,
        waiting,
        phase: match phase {
            Phase::New => VEILSUM_PHASE_NEW,
            Phase::NeedsVoucher => VEILSUM_PHASE_NEEDS_VOUCHER,
            Phase::Enrolling => VEILSUM_PHASE_ENROLLING,
            Phase::Reporting => VEILSUM_PHASE_REPORTING,
            Phase::Withdrawing => VEILSUM_PHASE_WITHDRAWING,
            Phase::Withdrawn => VEILSUM_PHASE_WITHDRAWN,
            Phase::Erasing => VEILSUM_PHASE_ERASING,
            Phase::Erased => VEILSUM_PHASE_ERASED,
        },
        refusal: refusal.map_or(VEILSUM_OK, code_of),
        refused_field: device.refused_field.map_or(-1, |field| field as i32),
    }
}

/// Writes a code's name for programs and logs, such as "too-old". Like `snprintf`, it writes at most `capacity` bytes, the
/// last of them NUL, and returns the whole text's length. `buffer` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_slug(code: VeilsumCode, buffer: *mut c_char, capacity: usize) -> usize {
    // SAFETY: the header's contract for pointers.
    unsafe { write_text(&[slug_of(code)], buffer, capacity) }
}

/// Like `veilsum_slug`, for a code's cause and fix in English. No message holds a reading or an attribute.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_message(code: VeilsumCode, buffer: *mut c_char, capacity: usize) -> usize {
    let [cause, fix] = message_of(code);
    // SAFETY: the header's contract for pointers.
    unsafe { write_text(&[cause, if fix.is_empty() { "" } else { "; " }, fix], buffer, capacity) }
}
