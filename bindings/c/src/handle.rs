//! Opening and closing a device, and the guard that every other call goes through.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicI32, Ordering};

use veilsum_core::Secret;
use veilsum_device::reporter::{Error, Options, Reporter};

use crate::arguments::{cleared, items};
use crate::code::{Outcome, VEILSUM_BROKEN, VEILSUM_IN_USE, VEILSUM_NULL, VEILSUM_OK, VeilsumCode, code_of};
use crate::platform;

/// How a device reports, and how much it holds. Zero stands for the default in each field.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct VeilsumOptions {
    /// The most rounds in one request. The default is 1,024, or 1 with no operating system.
    pub rounds_per_upload: u32,
    /// How many rounds it keeps after sending them, for late readings. The default is 100, or 4 with no operating system.
    pub kept_rounds: u32,
    /// The most values that wait to be sent. The default is 10,000, or 24 with no operating system.
    pub capacity: u32,
    /// Unless this is zero, it reports only the rounds that have readings, and the servers see which those are.
    pub is_unscheduled: u32,
}

impl From<VeilsumOptions> for Options {
    fn from(given: VeilsumOptions) -> Options {
        let (mut options, or) = (platform::default_options(), |own, default| if own == 0 { default } else { own });
        options.rounds_per_upload = or(given.rounds_per_upload, options.rounds_per_upload);
        options.kept_rounds = or(given.kept_rounds, options.kept_rounds);
        options.capacity = or(given.capacity, options.capacity);
        options.is_scheduled = given.is_unscheduled == 0;
        options
    }
}

/// One device. Any thread may use it, one call at a time.
pub struct VeilsumDevice {
    /// `VEILSUM_OK` while it is free, or else what a call on it returns.
    lock: AtomicI32,
    inner: UnsafeCell<Device>,
}

veilsum_core::opaque_debug!(VeilsumDevice);

pub(crate) struct Device {
    pub(crate) reporter: Reporter,
    /// The bytes that the caller is storing, and those that it is sending. It may be doing both.
    pub(crate) state: Option<Secret<Vec<u8>>>,
    pub(crate) request: Option<Vec<u8>>,
    /// Whether it has made keys since it last handed its state out, and whether `state` is the first to have them.
    pub(crate) has_new_keys: bool,
    pub(crate) is_storing_keys: bool,
    pub(crate) refused_field: Option<usize>,
}

impl Device {
    /// Keeps which field a result is about, as a code cannot say that.
    pub(crate) fn note<T>(&mut self, result: Result<T, Error>) -> Outcome<T> {
        self.refused_field = result.as_ref().err().and_then(|error| error.field);
        result.map_err(code_of)
    }
}

/// Runs the body of an export.
pub(crate) fn export(call: impl FnOnce() -> Outcome) -> VeilsumCode {
    platform::contain(call).err().unwrap_or(VEILSUM_OK)
}

/// Runs the body of an export that has the device to itself.
///
/// # Safety
///
/// `device` is null, or is from [`veilsum_open`] and not closed.
pub(crate) unsafe fn with(device: *const VeilsumDevice, call: impl FnOnce(&mut Device) -> Outcome) -> VeilsumCode {
    // SAFETY: the caller promises it.
    let Some(VeilsumDevice { lock, inner }) = (unsafe { device.as_ref() }) else { return VEILSUM_NULL };
    // SAFETY: the lock admits one call at a time.
    locked(lock, || call(unsafe { &mut *inner.get() }))
}

fn locked(lock: &AtomicI32, call: impl FnOnce() -> Outcome) -> VeilsumCode {
    if let Err(code) = lock.compare_exchange(VEILSUM_OK, VEILSUM_IN_USE, Ordering::Acquire, Ordering::Relaxed) {
        return code;
    }
    let code = export(call);
    // A panic may have left half a change, which must be neither stored nor sent.
    lock.store(if code == VEILSUM_BROKEN { code } else { VEILSUM_OK }, Ordering::Release);
    code
}

/// Opens the device that the file from `veilsum profile` describes. `state` is what it last had stored, or NULL if it has
/// never stored anything. `options` may be NULL. On failure `*device` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_open(
    profile: *const u8,
    profile_length: usize,
    state: *const u8,
    state_length: usize,
    options: Option<&VeilsumOptions>,
    device: Option<&mut MaybeUninit<Option<NonNull<VeilsumDevice>>>>,
) -> VeilsumCode {
    export(|| {
        let device = cleared(device)?;
        // SAFETY: the header's contract for pointers.
        let (profile, stored) = unsafe { (items(profile, profile_length)?, items(state, state_length)?) };
        // An empty file is damage, and must not pass for a new device.
        let stored = (!state.is_null()).then_some(stored);
        let reporter = Reporter::open(profile, stored, options.copied().unwrap_or_default().into()).map_err(code_of)?;
        let inner = Device {
            reporter,
            state: None,
            request: None,
            has_new_keys: false,
            is_storing_keys: false,
            refused_field: None,
        };
        *device = Some(Box::leak(Box::new(VeilsumDevice { lock: VEILSUM_OK.into(), inner: inner.into() })).into());
        Ok(())
    })
}

/// Wipes and frees a device, or does nothing for NULL. What it has not had stored is lost. No other call may be using it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_close(device: *mut VeilsumDevice) {
    if !device.is_null() {
        // SAFETY: `veilsum_open` leaked this box, and the caller gives it up.
        drop(unsafe { Box::from_raw(device) });
    }
}

// C cannot cause these two at will. tests/api.c has the rest.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_during_another_is_refused() {
        let lock = AtomicI32::new(VEILSUM_OK);
        assert_eq!(locked(&lock, || Err(locked(&lock, || Ok(())))), VEILSUM_IN_USE);
        assert_eq!(locked(&lock, || Ok(())), VEILSUM_OK);
    }

    #[test]
    fn a_panic_ends_the_device_and_not_the_program() {
        let lock = AtomicI32::new(VEILSUM_OK);
        assert_eq!(locked(&lock, || panic!("a bug")), VEILSUM_BROKEN);
        assert_eq!(locked(&lock, || Ok(())), VEILSUM_BROKEN);
    }
}
