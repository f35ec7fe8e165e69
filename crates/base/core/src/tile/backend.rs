//! The choice of kernel, made at run time.

use alloc::vec::Vec;
use core::fmt;

#[cfg(target_arch = "x86_64")]
use super::x86::Support;

/// A kernel that this CPU can run. Only detection makes one, so holding it is proof of support.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backend(pub(crate) Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Portable,
    #[cfg(target_arch = "x86_64")]
    X86(Support),
}

impl Backend {
    /// The kernel that goes through the `aes` crate, and runs anywhere.
    pub const PORTABLE: Backend = Backend(Kind::Portable);

    /// The fastest kernel for this CPU.
    pub fn fastest() -> Backend {
        Backend::available().pop().unwrap_or(Backend::PORTABLE)
    }

    /// Every kernel that this CPU can run, slowest first.
    pub fn available() -> Vec<Backend> {
        let backends = [Backend::PORTABLE].into_iter();
        #[cfg(target_arch = "x86_64")]
        let backends = backends.chain(Support::detect().map(|support| Backend(Kind::X86(support))));
        backends.collect()
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self.0 {
            Kind::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Kind::X86(support) => support.name(),
        })
    }
}
