//! [`AesHash`](crate::AesHash) for a tile of streams at once, each under its own AES key.
//!
//! One AES block takes ten dependent rounds, so a walk down one tree leaves the CPU's AES units
//! idle most of the time. The kernels here take the same step in [`WIDTH`] trees together.
//! No branch or address depends on a seed, a control bit or a mask key.

mod backend;
mod portable;
pub(crate) mod simd;
#[cfg(test)]
mod tests;

use core::fmt;

use zeroize::Zeroize;

pub use backend::Backend;
pub(crate) use backend::Kind;

/// Streams in a tile.
#[doc(hidden)]
pub const WIDTH: usize = 32;

/// One block for each stream of a tile.
#[derive(Clone)]
#[repr(C, align(64))]
#[doc(hidden)]
pub struct Row(pub [u128; WIDTH]);

impl Row {
    /// All zeros.
    pub const ZERO: Row = Row([0; WIDTH]);

    /// Starts loading the row into the cache.
    #[inline]
    pub fn prefetch(&self) {
        self.0.iter().step_by(4).for_each(crate::prefetch);
    }
}

impl Zeroize for Row {
    fn zeroize(&mut self) {
        self.0.zeroize();
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Row")
    }
}

/// What [`TileHash::open`] derives for each stream.
#[derive(Debug)]
#[doc(hidden)]
pub struct Opened {
    /// The node's mask key.
    pub mask_keys: Row,
    /// In the low 64 bits, the sum of the indicator shares. The high bits are unspecified.
    pub indicators: Row,
}

impl Zeroize for Opened {
    fn zeroize(&mut self) {
        self.mask_keys.zeroize();
        self.indicators.zeroize();
    }
}

/// Two blocks of one stream, which fill one 256-bit register.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
#[doc(hidden)]
pub struct Pair(pub [u128; 2]);

impl Pair {
    /// The pairs' blocks, one after another.
    #[inline]
    #[allow(unsafe_code)]
    pub fn flatten(pairs: &[Pair]) -> &[u128] {
        // SAFETY: a `Pair` is `repr(C)` and its 32 bytes are exactly its two blocks, so the slice
        // covers the same initialised memory, at a stricter alignment and for the same lifetime.
        unsafe { core::slice::from_raw_parts(pairs.as_ptr().cast(), 2 * pairs.len()) }
    }
}

impl zeroize::DefaultIsZeroes for Pair {}

impl fmt::Debug for Pair {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Pair")
    }
}

/// Which child of a node to compute.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub enum Child<'a> {
    /// The child reached by a 0 bit.
    Left,
    /// The child reached by a 1 bit. Its control-bit correction is the left child's, XORed with
    /// bit `bit` (below 64) of the stream's block in `flips`.
    Right {
        /// One word of flips for each stream.
        flips: &'a Row,
        /// This level's position in the word.
        bit: u32,
    },
}

/// Whether results start new sums or join the existing ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Sums {
    /// Overwrite.
    Start,
    /// Add, modulo 2^64.
    Add,
}

/// The hashes of one tile of streams.
#[derive(Debug)]
#[doc(hidden)]
pub struct TileHash(Kernel);

#[derive(Debug)]
enum Kernel {
    Portable(portable::Kernel),
    Simd(simd::Kernel),
}

macro_rules! dispatch {
    ($kernel:expr, $method:ident($($argument:expr),*)) => {
        match $kernel {
            Kernel::Portable(kernel) => kernel.$method($($argument),*),
            Kernel::Simd(kernel) => kernel.$method($($argument),*),
        }
    };
}

impl TileHash {
    /// Makes room for a tile's key schedules. Call [`TileHash::set_keys`] next.
    pub fn new(backend: Backend) -> Self {
        TileHash(match backend.0 {
            Kind::Portable => Kernel::Portable(portable::Kernel::new()),
            Kind::Simd(support) => Kernel::Simd(simd::Kernel::new(support)),
        })
    }

    /// Expands each stream's public AES key.
    pub fn set_keys(&mut self, keys: &Row) {
        dispatch!(&mut self.0, set_keys(keys));
    }

    /// One step down each stream's tree.
    ///
    /// A node is its seed with the control bit `t` in the low bit. With `s` the parent's seed, the
    /// child on side `c` is `H(s, c) ⊕ t·correction`, where the correction's low bit corrects the
    /// control bit.
    pub fn descend(&self, parents: &Row, corrections: &Row, child: Child<'_>, children: &mut Row) {
        dispatch!(&self.0, descend(parents, corrections, child, children));
    }

    /// Derives each stream's mask key and indicator share at one node.
    ///
    /// The mask key is `H(s, MASK_KEY)`, and the share is `H(mask key, INDICATOR) + t·output`.
    pub fn open(&self, nodes: &Row, outputs: &Row, mode: Sums, opened: &mut Opened) {
        dispatch!(&self.0, open(nodes, outputs, mode, opened));
    }

    /// Puts `H(secrets[streams[n]], tweaks[n][k])` into the low 64 bits of `sums[n][k]`. The high
    /// 64 bits are left with unspecified, secret contents.
    ///
    /// Stream numbers are taken modulo [`WIDTH`]. Long stretches of one stream run fastest.
    ///
    /// # Panics
    ///
    /// If the three slices differ in length.
    pub fn masks(&self, secrets: &Row, streams: &[u8], tweaks: &[Pair], mode: Sums, sums: &mut [Pair]) {
        assert!(streams.len() == tweaks.len() && streams.len() == sums.len());
        dispatch!(&self.0, masks(secrets, streams, tweaks, mode, sums));
    }
}
