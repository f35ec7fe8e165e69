//! What a device asks of its host: to store, to send, or to sleep.

use core::ffi::c_char;
use core::mem::{self, MaybeUninit};
use core::ptr;

use veilsum_device::reporter::{Reason, Reporter, Step};

use crate::arguments::{cleared, items, write_text};
use crate::code::{VEILSUM_UNEXPECTED, VeilsumCode, code_of};
use crate::handle::{Device, VeilsumDevice, export, with};
use crate::platform::Random;

/// Poll again at the step's `wake`, or after the next call that changes anything.
pub const VEILSUM_SLEEP: i32 = 0;
/// Put the step's bytes in place of the stored state, atomically and durably, and then call `veilsum_stored`.
pub const VEILSUM_STORE: i32 = 1;
/// POST the step's bytes to its path on the leader, as application/vnd.veilsum, and then call `veilsum_receive`.
pub const VEILSUM_SEND: i32 = 2;

/// The `wake` of a device that only its host can move on.
pub const VEILSUM_NEVER: i64 = i64::MAX;

/// What the host is to do next.
#[derive(Debug)]
#[repr(C)]
pub struct VeilsumStep {
    /// For VEILSUM_SLEEP, when to poll again.
    pub wake: i64,
    /// The state, which is secret, or the request. It lasts until `veilsum_stored` or `veilsum_receive`, respectively.
    pub bytes: *const u8,
    /// The length of `bytes`.
    pub length: usize,
    /// VEILSUM_SLEEP, VEILSUM_STORE or VEILSUM_SEND.
    pub kind: i32,
    /// For VEILSUM_SEND, the path, such as "/v1/uploads".
    pub path: [c_char; 36],
}

impl Default for VeilsumStep {
    fn default() -> VeilsumStep {
        VeilsumStep { wake: VEILSUM_NEVER, bytes: ptr::null(), length: 0, kind: VEILSUM_SLEEP, path: [0; _] }
    }
}

/// Text that is not terminated by NUL.
#[derive(Debug, Default)]
#[repr(C)]
pub struct VeilsumText {
    /// The first byte.
    pub start: *const c_char,
    /// The number of bytes.
    pub length: usize,
}

impl From<&str> for VeilsumText {
    fn from(text: &str) -> VeilsumText {
        VeilsumText { start: text.as_ptr().cast(), length: text.len() }
    }
}

/// Finds the leader's URL and, in PEM, the one certificate to trust there. If that is empty, trust the platform's
/// authorities. Both point into `profile`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_leader(
    profile: *const u8,
    profile_length: usize,
    url: Option<&mut MaybeUninit<VeilsumText>>,
    certificate: Option<&mut MaybeUninit<VeilsumText>>,
) -> VeilsumCode {
    export(|| {
        let (url, certificate) = (cleared(url)?, cleared(certificate)?);
        // SAFETY: the header's contract for pointers.
        let found = Reporter::leader(unsafe { items(profile, profile_length) }?).map_err(code_of)?;
        (*url, *certificate) = (found.0.into(), found.1.into());
        Ok(())
    })
}

/// Says what the host is to do next. Until `veilsum_stored` is called, it gives the same VEILSUM_STORE again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_poll(
    device: *mut VeilsumDevice,
    now: i64,
    step: Option<&mut MaybeUninit<VeilsumStep>>,
) -> VeilsumCode {
    let step = cleared(step);
    // SAFETY: the header's contract for pointers.
    unsafe { with(device, |device| step.map(|step| device.poll(now, step))) }
}

impl Device {
    fn poll(&mut self, now: i64, step: &mut VeilsumStep) {
        // With two states handed out, the end of the first write could be taken for that of the second.
        if self.state.is_none() {
            match self.reporter.poll(now, &mut Random) {
                Step::Store(state) => {
                    (self.state, self.is_storing_keys) = (Some(state), mem::take(&mut self.has_new_keys));
                }
                // The reporter drops its exchange for a new voucher, while the caller may still be sending.
                Step::Send { .. } if self.request.is_some() => self.reporter.receive(Err(Reason::TryAgain), now),
                Step::Send { path, body } => {
                    let body = self.request.insert(body);
                    (step.kind, step.bytes, step.length) = (VEILSUM_SEND, body.as_ptr(), body.len());
                    // SAFETY: the pointer and the length are those of one array.
                    unsafe { write_text(&[path], step.path.as_mut_ptr(), step.path.len()) };
                }
                Step::Sleep { until } => step.wake = until.unwrap_or(VEILSUM_NEVER),
            }
        }
        if let Some(state) = &self.state {
            (step.kind, step.bytes, step.length) = (VEILSUM_STORE, state.expose().as_ptr(), state.expose().len());
        }
    }
}

/// Says that the bytes of VEILSUM_STORE would now survive a power cut. If the write has failed, do not call this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_stored(device: *mut VeilsumDevice) -> VeilsumCode {
    let call = |device: &mut Device| {
        device.state.take().ok_or(VEILSUM_UNEXPECTED)?;
        device.is_storing_keys = false;
        device.reporter.stored();
        Ok(())
    };
    // SAFETY: the header's contract for pointers.
    unsafe { with(device, call) }
}

/// Takes the HTTP status and the body of the reply to VEILSUM_SEND, whatever they are, or a status of 0 if none came.
///
/// A refusal by the leader does not fail this call. The device tries again later, and `veilsum_status` has the reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn veilsum_receive(
    device: *mut VeilsumDevice,
    http_status: i32,
    body: *const u8,
    length: usize,
    now: i64,
) -> VeilsumCode {
    let call = |device: &mut Device| {
        // SAFETY: the header's contract for pointers.
        let body = unsafe { items(body, length) }?;
        // It is freed only afterwards, in case a caller passes the request's own bytes back.
        let _request = device.request.take().ok_or(VEILSUM_UNEXPECTED)?;
        device.reporter.receive(if http_status == 200 { Ok(body) } else { Err(reason_in(body)) }, now);
        Ok(())
    };
    // SAFETY: the header's contract for pointers.
    unsafe { with(device, call) }
}

/// The reason in a problem document, found without a JSON parser. Any other body, such as a proxy's page, is temporary.
fn reason_in(document: &[u8]) -> Reason {
    const PREFIX: &[u8] = b"urn:veilsum:problem:";
    let slug = document.split(|&byte| byte == b'"').find_map(|text| text.strip_prefix(PREFIX));
    Reason::ALL.iter().copied().find(|reason| Some(reason.slug().as_bytes()) == slug).unwrap_or(Reason::TryAgain)
}
