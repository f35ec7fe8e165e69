//! The choice of kernel, made at run time.

use alloc::vec::Vec;
use core::fmt;
use core::hint::black_box;
use core::sync::atomic::{AtomicUsize, Ordering};

use super::simd::Support;
use super::{Child, Row, TileHash};
use crate::Keystream;

/// The least of so many short trials counts. The first few also wake the CPU's wide units.
const TRIALS: usize = 24;

/// A kernel that this CPU can run. Only detection makes one, so holding it is proof of support.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backend(pub(crate) Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Portable,
    Simd(Support),
}

impl Backend {
    /// The kernel that goes through the `aes` crate, and runs anywhere.
    pub const PORTABLE: Backend = Backend(Kind::Portable);

    /// The fastest kernel for this CPU. Where 512-bit registers may or may not gain, the first call times them, on zeros.
    pub fn fastest() -> Backend {
        static POSITION: AtomicUsize = AtomicUsize::new(usize::MAX);
        Backend::all().nth(POSITION.load(Ordering::Relaxed)).unwrap_or_else(|| {
            let best =
                Backend::all().enumerate().reduce(|best, next| if next.1.gains_on(best.1) { next } else { best });
            let (position, best) = best.unwrap_or((0, Backend::PORTABLE));
            POSITION.store(position, Ordering::Relaxed);
            best
        })
    }

    /// Every kernel that this CPU can run, from the portable one to that with the widest registers.
    pub fn available() -> Vec<Backend> {
        Backend::all().collect()
    }

    fn all() -> impl Iterator<Item = Backend> {
        [Kind::Portable].into_iter().chain(Support::detect().map(Kind::Simd)).map(Backend)
    }

    fn gains_on(self, narrower: Backend) -> bool {
        let Kind::Simd(support) = self.0 else { return false };
        support.trial_clock().is_none_or(|clock| self.ticks(clock) < narrower.ticks(clock))
    }

    /// The time for a query's steps down a tile of trees, and about as many blocks of an upload's masks.
    fn ticks(self, clock: fn() -> u64) -> u64 {
        let (tile, keystream) = (TileHash::new(self), Keystream::new(self, 0));
        let (mut children, mut sums) = (Row::ZERO, [0; super::WIDTH]);
        let trial = |_| {
            let start = clock();
            for _ in 0..16 {
                tile.descend(black_box(&Row::ZERO), &Row::ZERO, Child::Left, black_box(&mut children));
                keystream.add_hashes(&[0], &children.0, black_box(&mut sums));
            }
            clock().wrapping_sub(start)
        };
        (0..TRIALS).map(trial).min().unwrap_or(0)
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self.0 {
            Kind::Portable => "portable",
            Kind::Simd(support) => support.name(),
        })
    }
}
