//! What an app tells its device: to enrol, to record, and to leave.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use veilsum_device::reporter::{Error, Phase, Reporter};

use crate::arguments::{VeilsumField, fields, text, time_or_now, write_text};
use crate::code::{Outcome, VEILSUM_NULL, VEILSUM_UNSTORED, VeilsumCode, code_of};
use crate::handle::{Device, VeilsumDevice, with};
use crate::platform::Random;

/// The room for a public key in hexadecimal, with its NUL.
pub const VEILSUM_KEY_SIZE: usize = 65;

/// A value has more decimals than its measure, so its round's value is rounded.
pub const VEILSUM_ROUNDED: u32 = 1;
/// The round's value is outside its measure's range, so the nearer bound stands for it.
pub const VEILSUM_CLAMPED: u32 = 2;
/// Some or all of the reading is not kept, as the device has left or a measure has yet to start.
pub const VEILSUM_LEFT_OUT: u32 = 4;

type Join = fn(&mut Reporter, &[(&str, &str)], &str, Option<i64>, i64, &mut Random) -> Result<i64, Error>;

/// # Safety
///
/// The header's contract for pointers.
unsafe fn join(
    device: &mut Device,
    how: Join,
    (attributes, count, consent): (*const VeilsumField, usize, *const c_char),
    (since, now): (i64, i64),
) -> Outcome {
    // SAFETY: the caller promises it.
    let (attributes, consent) =
        unsafe { (fields(attributes, count)?, if consent.is_null() { "" } else { text(consent)? }) };
    let makes_keys = matches!(device.reporter.status().phase, Phase::New | Phase::Erased);
    let joined = how(&mut device.reporter, &attributes, consent, time_or_now(since), now, &mut Random);
    device.note(joined).map(|_| device.has_new_keys |= makes_keys)
}

/// Sets the device's secret attributes, and its consent, which may be NULL.
///
/// The first call makes its keys, and starts its rounds at `since` or VEILSUM_NOW. A later call with the same values changes
/// nothing, so it can be made at every start. Other values hold from the open round on, or in dp mode from the next period.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_enrol(
    device: *mut VeilsumDevice,
    attributes: *const VeilsumField,
    count: usize,
    consent: *const c_char,
    since: i64,
    now: i64,
) -> VeilsumCode {
    // SAFETY: the header's contract for pointers.
    unsafe { with(device, |device| join(device, Reporter::enrol, (attributes, count, consent), (since, now))) }
}

/// Like `veilsum_enrol`, also for a device that has withdrawn or been erased. Call it only when its owner agrees to return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_rejoin(
    device: *mut VeilsumDevice,
    attributes: *const VeilsumField,
    count: usize,
    consent: *const c_char,
    since: i64,
    now: i64,
) -> VeilsumCode {
    // SAFETY: the header's contract for pointers.
    unsafe { with(device, |device| join(device, Reporter::rejoin, (attributes, count, consent), (since, now))) }
}

/// Writes the key that a voucher must name into the VEILSUM_KEY_SIZE bytes at `key`, as hexadecimal text. It fails with
/// VEILSUM_UNSTORED while a power cut could still lose the key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_public_key(device: *mut VeilsumDevice, key: *mut c_char) -> VeilsumCode {
    let call = |device: &mut Device| {
        if key.is_null() {
            return Err(VEILSUM_NULL);
        }
        let bytes = device.reporter.public_key().map_err(code_of)?;
        if device.has_new_keys || device.is_storing_keys {
            return Err(VEILSUM_UNSTORED);
        }
        let digits = bytes.map(|byte| [byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[usize::from(half)]));
        // SAFETY: the caller promises this much room.
        unsafe { write_text(&[str::from_utf8(digits.as_flattened()).unwrap_or("")], key, VEILSUM_KEY_SIZE) };
        Ok(())
    };
    // SAFETY: the header's contract for pointers.
    unsafe { with(device, call) }
}

/// Takes the text of a voucher. A device that has enrolled passes it over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_take_voucher(device: *mut VeilsumDevice, voucher: *const c_char) -> VeilsumCode {
    // SAFETY: the header's contract for pointers.
    unsafe { with(device, |device| device.reporter.take_voucher(text(voucher)?).map_err(code_of)) }
}

/// Takes a reading of measures and dimensions, made at `time` or VEILSUM_NOW. It counts once the state is stored.
///
/// `flags` may be NULL. It gets any of VEILSUM_ROUNDED, VEILSUM_CLAMPED and VEILSUM_LEFT_OUT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_record(
    device: *mut VeilsumDevice,
    reading: *const VeilsumField,
    count: usize,
    time: i64,
    now: i64,
    flags: Option<&mut MaybeUninit<u32>>,
) -> VeilsumCode {
    let flags = flags.map(|flags| flags.write(0));
    let call = |device: &mut Device| {
        // SAFETY: the header's contract for pointers.
        let recorded = device.reporter.record(&unsafe { fields(reading, count) }?, time_or_now(time), now);
        let recorded = device.note(recorded)?;
        if let Some(flags) = flags {
            *flags = u32::from(recorded.is_rounded) * VEILSUM_ROUNDED
                + u32::from(recorded.is_clamped) * VEILSUM_CLAMPED
                + u32::from(recorded.is_left_out) * VEILSUM_LEFT_OUT;
        }
        Ok(())
    };
    // SAFETY: the header's contract for pointers.
    unsafe { with(device, call) }
}

/// Has the next polls send every round that has ended, ahead of the schedule. The servers see when that is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_flush(device: *mut VeilsumDevice) -> VeilsumCode {
    let call = |device: &mut Device| {
        device.reporter.flush();
        Ok(())
    };
    // SAFETY: the header's contract for pointers.
    unsafe { with(device, call) }
}

/// Leaves the totals from the round of `from` or VEILSUM_NOW on. Earlier readings go on counting.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_withdraw(device: *mut VeilsumDevice, from: i64, now: i64) -> VeilsumCode {
    // SAFETY: the header's contract for pointers.
    unsafe { with(device, |device| device.reporter.withdraw(time_or_now(from), now).map_err(code_of)) }
}

/// Forgets the readings and attributes at once, and has the servers erase the stream. Poll until VEILSUM_PHASE_ERASED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_erase(device: *mut VeilsumDevice) -> VeilsumCode {
    let call = |device: &mut Device| {
        device.reporter.erase();
        Ok(())
    };
    // SAFETY: the header's contract for pointers.
    unsafe { with(device, call) }
}
