//! Arithmetic modulo one odd word. No branch or address depends on an operand, except where noted.

/// An odd modulus q below 2^62. Operands and results are below q unless stated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Modulus {
    q: u64,
    /// q^−1 modulo 2^64.
    inverse: u64,
    /// 2^64 modulo q.
    radix: Factor,
}

/// A public factor w, with the ⌊w·2^64 / q⌋ that spares its products a division (Shoup's method).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Factor {
    pub(super) value: u64,
    pub(super) quotient: u64,
}

impl Modulus {
    /// # Panics
    ///
    /// If `q` is even, 1, or not below 2^62.
    pub const fn new(q: u64) -> Modulus {
        assert!(q % 2 == 1 && q > 1 && q < 1 << 62);
        // Newton's method doubles the right bits each time, and q is its own inverse modulo 8.
        let (mut inverse, mut bits) = (q, 3);
        while bits < 64 {
            (inverse, bits) = (inverse.wrapping_mul(2u64.wrapping_sub(q.wrapping_mul(inverse))), 2 * bits);
        }
        Modulus { q, inverse, radix: factor(q, q.wrapping_neg()) }
    }

    /// q.
    pub fn get(self) -> u64 {
        self.q
    }

    /// Prepares any public word for [`Modulus::scale`], in a time that depends on it.
    pub fn factor(self, value: u64) -> Factor {
        factor(self.q, value)
    }

    /// The sum.
    #[inline]
    pub fn add(self, one: u64, other: u64) -> u64 {
        reduce_once(one + other, self.q)
    }

    /// The difference.
    #[inline]
    pub fn subtract(self, one: u64, other: u64) -> u64 {
        reduce_once(one + self.q - other, self.q)
    }

    /// Any word, times a factor.
    #[inline]
    pub fn scale(self, word: u64, factor: Factor) -> u64 {
        reduce_once(self.scale_lazily(word, factor), self.q)
    }

    /// Multiplies `word` by `factor`, and reduces the product only to below 2q.
    #[inline]
    pub(super) fn scale_lazily(self, word: u64, factor: Factor) -> u64 {
        word.wrapping_mul(factor.value).wrapping_sub(high(word, factor.quotient).wrapping_mul(self.q))
    }

    /// The product.
    #[inline]
    pub fn multiply(self, one: u64, other: u64) -> u64 {
        self.times_radix(self.montgomery(one, other))
    }

    #[inline]
    pub(super) fn times_radix(self, word: u64) -> u64 {
        self.scale(word, self.radix)
    }

    /// The product over 2^64, with a result below 2q.
    #[inline]
    pub(super) fn montgomery(self, one: u64, other: u64) -> u64 {
        high(one, other) + self.q - high(one.wrapping_mul(other).wrapping_mul(self.inverse), self.q)
    }

    /// `base` to a public power.
    pub fn power(self, base: u64, exponent: u64) -> u64 {
        (0..u64::BITS - exponent.leading_zeros()).rev().fold(1, |power, bit| {
            let square = self.multiply(power, power);
            if exponent >> bit & 1 == 1 { self.multiply(square, base) } else { square }
        })
    }

    /// The inverse of a unit, if q is prime.
    pub fn invert(self, unit: u64) -> u64 {
        self.power(unit, self.q - 2)
    }
}

const fn factor(q: u64, value: u64) -> Factor {
    Factor { value: value % q, quotient: ((((value % q) as u128) << 64) / q as u128) as u64 }
}

#[inline]
fn high(one: u64, other: u64) -> u64 {
    ((u128::from(one) * u128::from(other)) >> 64) as u64
}

/// From below 2·`bound` to below `bound`, which is at most 2^63.
#[inline]
pub(super) fn reduce_once(word: u64, bound: u64) -> u64 {
    let less = word.wrapping_sub(bound);
    less.wrapping_add(bound & opaque((less as i64 >> 63) as u64))
}

/// Keeps the compiler from seeing that a word is a mask, and turning its use into a branch.
#[inline(always)]
#[allow(unsafe_code)]
fn opaque(mut word: u64) -> u64 {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: the assembly is a comment, so it touches nothing.
    unsafe {
        core::arch::asm!("/* {0} */", inout(reg) word, options(pure, nomem, nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    core::hint::black_box(&mut word);
    word
}
