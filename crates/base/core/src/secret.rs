//! A wrapper that keeps a value out of logs and freed memory.

use core::fmt;

use subtle::ConstantTimeEq;
use zeroize::Zeroize;

/// A value that is redacted in `Debug`, compared in constant time and wiped on drop.
///
/// Wiping covers the value's last location only: Rust may leave copies behind when it moves one.
pub struct Secret<T: Zeroize>(T);

impl<T: Zeroize> Secret<T> {
    /// Wraps `value`.
    pub fn new(value: T) -> Self {
        Secret(value)
    }

    /// Borrows the value.
    pub fn expose(&self) -> &T {
        &self.0
    }

    /// Borrows the value for writing.
    pub fn expose_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: Zeroize> Drop for Secret<T> {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

impl<T: Zeroize> fmt::Debug for Secret<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

impl<T: Zeroize + ConstantTimeEq> PartialEq for Secret<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

/// Implements `Debug` with the type's name alone, for types that hold secrets or shares.
#[macro_export]
macro_rules! opaque_debug {
    ($($name:ty),+) => {$(
        impl core::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                formatter.write_str(stringify!($name))
            }
        }
    )+};
}
