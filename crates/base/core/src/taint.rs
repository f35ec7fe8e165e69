//! Marks for Valgrind, which reports every branch and address that depends on memory marked as undefined.
//!
//! `tools/constant-time` marks secrets so. The library marks only what it gives away on purpose, and does so in every
//! build, so the code that is checked is the code that ships. Outside Valgrind a mark does nothing.

const MAKE_UNDEFINED: usize = 0x4d43_0001;
const MAKE_DEFINED: usize = 0x4d43_0002;

/// Marks a value's own bytes as secret, and so all that is computed from them.
pub fn mark_secret<T: ?Sized>(value: &mut T) {
    request(MAKE_UNDEFINED, value);
}

/// Takes that mark off.
pub fn mark_public<T: ?Sized>(value: &mut T) {
    request(MAKE_DEFINED, value);
}

/// A value that comes from secrets, and that anyone may know.
#[inline]
pub fn public<T>(mut value: T) -> T {
    mark_public(&mut value);
    value
}

#[inline]
#[cfg(all(target_arch = "x86_64", not(miri)))]
#[allow(unsafe_code)]
fn request<T: ?Sized>(code: usize, value: &mut T) {
    let len = size_of_val(value);
    let arguments = [code, core::ptr::from_mut(value).cast::<u8>().expose_provenance(), len, 0, 0, 0];
    // SAFETY: the rotations add up to two whole turns and the exchange is with itself, so a CPU changes only its flags.
    // Valgrind knows the sequence, reads the six words at rax, and answers in rdx.
    unsafe {
        core::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") arguments.as_ptr(), out("rdx") _, options(nostack),
        );
    }
}

#[cfg(any(not(target_arch = "x86_64"), miri))]
fn request<T: ?Sized>(_: usize, _: &mut T) {}
