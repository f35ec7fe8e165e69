//! Streaming function secret sharing for any predicate, with one ciphertext for each value whatever
//! the predicate (the paper's sections 4.3 and 4.4).
//!
//! A stream masks its values with the learning-with-rounding function F(k, j) = ⌊⟨H(j), k⟩⌋, which is
//! almost linear in its key k. Its trees give the servers shares of (1, k) where the predicate holds,
//! and of (0, 0) elsewhere, so they can take the mask off in shares.
//!
//! # Why it is safe, and exact
//!
//! One tree's key hides its point and k, and without k the masks look uniform. Rounding leaves an error
//! below 1 for each run of rounds, so values are scaled up before they are masked. **The error depends
//! on which streams match, so the servers must remove it together before a share leaves**: they give
//! their shares to the faithful truncation of `veilsum-twoparty`, with [`Parameters::modulus_bits`] and
//! [`Parameters::scale_bits`].
//!
//! # Examples
//!
//! A multi-point function, a comparison, and a function with outputs beyond 0 and 1, which is one
//! predicate for each bit of its output:
//!
//! ```
//! use veilsum_sfss::lattice::{Family, Function, Parameters, Scheme};
//!
//! let parameters = Parameters::secure(32, 8)?;
//! let cases = [
//!     (Family::points(16, 3), Function::Points(vec![(5, 1), (900, 1)]), [(5, 42), (6, 0), (900, 42)]),
//!     (Family::below(16), Function::Below(900, 1), [(0, 42), (899, 42), (900, 0)]),
//!     (Family::points(16, 2).up_to(7), Function::Points(vec![(5, 7), (6, 2)]), [(5, 7 * 42), (6, 2 * 42), (7, 0)]),
//! ];
//! for (family, function, answers) in cases {
//!     let scheme = Scheme::new([0; 32], parameters, family)?;
//!     let (mut encryptor, keys) = scheme.enrol(&function, &mut getrandom::SysRng)?;
//!     let ciphertexts = encryptor.encrypt(0, 100, &[20, -3, 25])?;
//!
//!     for (input, expected) in answers {
//!         let mut shares = Vec::new();
//!         for key in &keys {
//!             let mut total = scheme.total(key.role(), input, 0)?;
//!             total.add(key, &[(100, &ciphertexts[..])])?;
//!             shares.push(total.finish()?);
//!         }
//!         // In the clear here; two servers would truncate their shares.
//!         assert_eq!(parameters.decode(shares[0].wrapping_add(shares[1])), expected);
//!     }
//! }
//! # Ok::<(), veilsum_sfss::Error>(())
//! ```

mod encryptor;
mod function;
mod parameters;
mod pool;
mod prf;
pub mod stateless;
mod vector_key;

pub use encryptor::Encryptor;
pub use function::{Family, Function, FunctionKey, Scheme, Total};
pub use parameters::Parameters;
pub use pool::Pool;
pub use prf::Prf;
pub use vector_key::VectorKey;
