//! The caller's pointers, checked as far as they can be.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;
use core::slice;

use crate::code::{Outcome, VEILSUM_NOT_UTF8, VEILSUM_NULL};

/// In place of a time, the time of the call.
pub const VEILSUM_NOW: i64 = -1;

/// An attribute, a measure or a dimension, by its name in the task.
#[derive(Debug)]
#[repr(C)]
pub struct VeilsumField {
    /// The name, such as "kwh".
    pub name: *const c_char,
    /// The value as text, such as "0.25" or "night". An empty one counts as left out.
    pub value: *const c_char,
}

pub(crate) fn time_or_now(time: i64) -> Option<i64> {
    (time != VEILSUM_NOW).then_some(time)
}

/// Clears a result, so that a caller who ignores a failure reads nothing stale.
pub(crate) fn cleared<T: Default>(result: Option<&mut MaybeUninit<T>>) -> Outcome<&mut T> {
    Ok(result.ok_or(VEILSUM_NULL)?.write(T::default()))
}

/// # Safety
///
/// `first` is null, or points to `count` items that last for `'a`.
pub(crate) unsafe fn items<'a, T>(first: *const T, count: usize) -> Outcome<&'a [T]> {
    match count {
        0 => Ok(&[]),
        // The second case is a negative length, such as the result of a `read` that failed.
        _ if first.is_null() || count > isize::MAX as usize / size_of::<T>() => Err(VEILSUM_NULL),
        // SAFETY: it is not null, and the caller promises the rest.
        _ => Ok(unsafe { slice::from_raw_parts(first, count) }),
    }
}

/// # Safety
///
/// `start` is null, or points to a C string that lasts for `'a`.
pub(crate) unsafe fn text<'a>(start: *const c_char) -> Outcome<&'a str> {
    if start.is_null() {
        return Err(VEILSUM_NULL);
    }
    // SAFETY: it is not null, and the caller promises the rest.
    unsafe { CStr::from_ptr(start) }.to_str().map_err(|_| VEILSUM_NOT_UTF8)
}

/// # Safety
///
/// As for [`items`], and for [`text`] on each name and value.
pub(crate) unsafe fn fields<'a>(first: *const VeilsumField, count: usize) -> Outcome<Vec<(&'a str, &'a str)>> {
    // SAFETY: the caller promises it.
    unsafe { items(first, count)?.iter().map(|field| Ok((text(field.name)?, text(field.value)?))).collect() }
}

/// Writes as many of the parts' bytes as fit before a NUL, and returns how many they have in all.
///
/// # Safety
///
/// `buffer` is null, or has room for `capacity` bytes.
pub(crate) unsafe fn write_text(parts: &[&str], buffer: *mut c_char, capacity: usize) -> usize {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    if !buffer.is_null() && capacity > 0 {
        let bytes = parts.iter().flat_map(|part| part.bytes()).take(capacity - 1);
        for (offset, byte) in bytes.chain([0]).enumerate() {
            // SAFETY: the offset is below `capacity`.
            unsafe { buffer.add(offset).write(byte as c_char) };
        }
    }
    length
}
