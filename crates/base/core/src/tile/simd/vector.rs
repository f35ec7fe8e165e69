//! The few vector operations that the kernels need.

/// A register of [`Vector::BLOCKS`] AES blocks. Every operation acts on each block separately.
///
/// # Safety
///
/// Every method requires the CPU features that its type's module names, which include those of the narrower types. Memory is
/// reached through checked slices only.
pub(super) trait Vector: Copy {
    /// The register of one block.
    type Single: Vector;
    /// The widest register that a [`Pair`](crate::tile::Pair) fills.
    type ForPairs: Vector;

    const BLOCKS: usize;

    /// Loads the blocks from `blocks[at]` on.
    unsafe fn load(blocks: &[u128], at: usize) -> Self;
    unsafe fn store(self, blocks: &mut [u128], at: usize);
    unsafe fn load_words(words: &[u64], at: usize) -> Self;
    unsafe fn store_words(self, words: &mut [u64], at: usize);
    unsafe fn splat(block: &u128) -> Self;
    unsafe fn xor(self, other: Self) -> Self;
    unsafe fn and(self, other: Self) -> Self;
    unsafe fn add_words(self, other: Self) -> Self;
    unsafe fn subtract_words(self, other: Self) -> Self;
    /// Modulo 2^128. A low word has carried if its sum is below a term, as unsigned.
    unsafe fn add_blocks(self, second: Self, third: Self) -> Self;
    /// The whole products of the words' low halves.
    unsafe fn multiply_low_halves(self, other: Self) -> Self;
    /// Adds to each half of a word, modulo 2^32, the product of that half of `left` and the other half of `right`.
    unsafe fn add_crossed_halves(self, left: Self, right: Self) -> Self;
    unsafe fn shift_words_right(self, bits: u32) -> Self;
    /// Each block of `self` where the block of `control` has its low bit set, and zeros elsewhere.
    unsafe fn if_low_bit(self, control: Self) -> Self;
    /// Replaces each 32-bit column by the XOR of itself and the columns before it.
    unsafe fn xor_columns_upward(self) -> Self;
    unsafe fn shuffle_bytes(self, order: Self) -> Self;
    /// With the key added last, as on x86.
    unsafe fn aes_round(self, key: Self) -> Self;
    unsafe fn aes_last_round(self, key: Self) -> Self;
}

/// The most [`Vector::BLOCKS`].
pub(super) const WIDEST: usize = 4;

/// Defines an identity function that the compiler may not move past another of its calls. Left to
/// itself, it undoes the kernels' interleaving and finishes one block before it starts the next.
macro_rules! in_order {
    ($name:ident, $vector:ty, $feature:literal, $class:ident, $comment:literal) => {
        #[inline]
        #[target_feature(enable = $feature)]
        fn $name(mut value: $vector) -> $vector {
            // SAFETY: the assembly is a comment, so it touches nothing.
            unsafe { core::arch::asm!($comment, inout($class) value, options(nomem, nostack, preserves_flags)) };
            value
        }
    };
}

/// Defines methods whose whole body is one unsafe expression.
macro_rules! operations {
    ($(fn $name:ident($($parameter:tt)*) $(-> $output:ty)? { $body:expr })*) => {$(
        #[inline(always)]
        unsafe fn $name($($parameter)*) $(-> $output)? {
            // SAFETY: the caller guarantees the CPU features. Each pointer comes from a reference
            // or a checked slice as long as the register, and no access needs alignment.
            unsafe { $body }
        }
    )*};
}

/// Repeats a block for each round of AES but the last, without a loop, so that the compiler can join neighbouring rounds.
macro_rules! for_early_rounds {
    ($round:ident, $body:block) => { for_early_rounds!($round, $body, 1 2 3 4 5 6 7 8 9) };
    ($round:ident, $body:block, $($number:literal)*) => {$({
        let $round: usize = $number;
        $body
    })*};
}

pub(super) use {for_early_rounds, in_order, operations};
