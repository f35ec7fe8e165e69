//! AES in counter mode, added straight into a vector or multiplied with one.

use alloc::boxed::Box;

use subtle::{Choice, ConditionallySelectable};

use crate::tile::{Backend, Kind, simd};
use crate::{AesHash, Secret};

/// Blocks that a kernel takes at once.
pub(crate) const STRIDE: usize = 16;

/// The same for the kernels of single trees, whose levels are often short.
pub(crate) const GROUP: usize = 8;

/// What [`Keystream::add_expansion`] adds beside the hashes.
#[derive(Clone, Copy, Debug)]
pub struct Corrections<'a> {
    /// One correction for each sum.
    pub values: &'a [u128],
    /// Whether they are added.
    pub choice: Choice,
    /// Those of the next call, which are fetched from memory meanwhile.
    pub upcoming: &'a [u128],
}

/// Long runs of AES blocks under one key, which may be secret.
pub struct Keystream(Kernel);

enum Kernel {
    Portable(Box<AesHash>),
    Simd(simd::Support, Secret<[u128; 11]>),
}

impl Keystream {
    /// [`Keystream::hash_each`] is fastest on a multiple of this many secrets.
    pub const GROUP: usize = GROUP;

    /// Expands `key`.
    pub fn new(backend: Backend, key: u128) -> Keystream {
        Keystream(match backend.0 {
            Kind::Portable => Kernel::Portable(Box::new(AesHash::new(key))),
            Kind::Simd(support) => {
                let mut keys = Secret::new([0; 11]);
                support.schedule(key, keys.expose_mut());
                Kernel::Simd(support, keys)
            }
        })
    }

    /// Adds [`H(secret, tweak + n)`](AesHash) and any correction to `sums[n]`, modulo 2^128. The low
    /// 64 bits of `tweak` are zero.
    ///
    /// # Panics
    ///
    /// If there is not one correction for each sum.
    pub fn add_expansion(&self, secret: u128, tweak: u128, corrections: Corrections<'_>, sums: &mut [u128]) {
        assert!(corrections.values.len() == sums.len());
        let chosen = u128::conditional_select(&0, &u128::MAX, corrections.choice);
        let add = |first: usize, values: &[[u128; STRIDE]], sums: &mut [[u128; STRIDE]]| match &self.0 {
            Kernel::Portable(hash) => {
                for ((sums, values), first) in sums.iter_mut().zip(values).zip((first..).step_by(STRIDE)) {
                    let mut hashes = Secret::new([secret; STRIDE]);
                    hash.hash_each(hashes.expose_mut(), |n| tweak + (first + n) as u128);
                    for ((sum, hash), value) in sums.iter_mut().zip(hashes.expose()).zip(values) {
                        *sum = sum.wrapping_add(*hash).wrapping_add(value & chosen);
                    }
                }
            }
            Kernel::Simd(support, keys) => {
                let inputs = [secret, tweak + first as u128, chosen];
                support.add_expansion(keys.expose(), inputs, values, corrections.upcoming, sums);
            }
        };
        let ((values, last_values), (sums, last_sums)) = (corrections.values.as_chunks(), sums.as_chunks_mut());
        add(0, values, sums);
        on_padded(last_sums, |padded| {
            let mut values = [0; STRIDE];
            values[..last_values.len()].copy_from_slice(last_values);
            add(sums.len() * STRIDE, &[values], padded);
        });
    }

    /// Adds the two words of AES(`counter + n`) to `sums[2n]` and `sums[2n + 1]`, or subtracts them, modulo
    /// 2^64. The counter's low 64 bits must not overflow.
    pub fn add_words(&self, counter: u128, subtracts: bool, sums: &mut [u64]) {
        let add = |counter: u128, sums: &mut [[u64; 2 * STRIDE]]| match &self.0 {
            Kernel::Portable(hash) => {
                for (sums, stride) in sums.iter_mut().zip(0..) {
                    let mut blocks = Secret::new([0; STRIDE]);
                    hash.hash_each(blocks.expose_mut(), |n| counter + (stride * STRIDE + n) as u128);
                    let words = blocks.expose().iter().flat_map(|&block| [block as u64, (block >> 64) as u64]);
                    for (sum, word) in sums.iter_mut().zip(words) {
                        *sum = if subtracts { sum.wrapping_sub(word) } else { sum.wrapping_add(word) };
                    }
                }
            }
            Kernel::Simd(support, keys) => support.add_words(keys.expose(), counter, subtracts, sums),
        };
        let (sums, last_sums) = sums.as_chunks_mut();
        add(counter, sums);
        on_padded(last_sums, |padded| add(counter + (sums.len() * STRIDE) as u128, padded));
    }

    /// Replaces each of `secrets` with [`H(secret, tweak)`](AesHash).
    pub fn hash_each(&self, secrets: &mut [u128], tweak: u128) {
        match &self.0 {
            Kernel::Portable(hash) => hash.hash_each(secrets, |_| tweak),
            Kernel::Simd(support, keys) => {
                let (groups, rest) = secrets.as_chunks_mut();
                support.hash_each(keys.expose(), tweak, groups);
                on_padded(rest, |padded| support.hash_each(keys.expose(), tweak, padded));
            }
        }
    }

    /// Adds the low 64 bits of [`H(secret, tweaks[n])`](AesHash) to `sums[n]` for each of `secrets`, modulo 2^64.
    ///
    /// # Panics
    ///
    /// If there is not one sum for each tweak.
    pub fn add_hashes(&self, secrets: &[u128], tweaks: &[u128], sums: &mut [u64]) {
        assert!(tweaks.len() == sums.len());
        let done = match &self.0 {
            Kernel::Portable(_) => 0,
            Kernel::Simd(support, keys) => {
                support.add_hashes(keys.expose(), secrets, tweaks.as_chunks().0, sums.as_chunks_mut().0);
                tweaks.len() - tweaks.len() % GROUP
            }
        };
        if done == tweaks.len() {
            return;
        }
        // With too few tweaks to fill the pipeline, the secrets fill it.
        let mut buffer = Secret::new([0; 4 * GROUP]);
        for (&tweak, sum) in tweaks[done..].iter().zip(&mut sums[done..]) {
            for secrets in secrets.chunks(4 * GROUP) {
                let hashes = &mut buffer.expose_mut()[..secrets.len().next_multiple_of(GROUP)];
                hashes[..secrets.len()].copy_from_slice(secrets);
                self.hash_each(hashes, tweak);
                *sum = hashes[..secrets.len()].iter().fold(*sum, |sum, &hash| sum.wrapping_add(hash as u64));
            }
        }
    }

    /// The inner product of `words` and what [`Keystream::add_words`] would add, modulo 2^64 and in constant time.
    pub fn dot(&self, counter: u128, words: &[u64]) -> u64 {
        let (mut sum, mut done) = (0, 0);
        if let Kernel::Simd(support, keys) = &self.0 {
            let strides = words.as_chunks().0;
            support.dot(keys.expose(), counter, strides, &mut sum);
            done = strides.len();
        }
        for words in words[done * 2 * STRIDE..].chunks(2 * STRIDE) {
            let mut stream = Secret::new([0; 2 * STRIDE]);
            self.add_words(counter + (done * STRIDE) as u128, false, stream.expose_mut());
            let products = words.iter().zip(stream.expose()).map(|(word, other)| word.wrapping_mul(*other));
            (sum, done) = (products.fold(sum, u64::wrapping_add), done + 1);
        }
        sum
    }
}

/// Lets a kernel work on less than a stride.
fn on_padded<T: zeroize::DefaultIsZeroes, const N: usize>(sums: &mut [T], add: impl FnOnce(&mut [[T; N]])) {
    if !sums.is_empty() {
        let mut padded = Secret::new([[T::default(); N]]);
        padded.expose_mut()[0][..sums.len()].copy_from_slice(sums);
        add(padded.expose_mut());
        sums.copy_from_slice(&padded.expose()[0][..sums.len()]);
    }
}

crate::opaque_debug!(Keystream);

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn every_kernel_matches_single_blocks() {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        for (backend, len) in
            Backend::available().into_iter().flat_map(|backend| (0..70).map(move |len| (backend, len)))
        {
            let (key, secret, tweak, is_odd) = (rng.random(), rng.random(), rng.random::<u128>() << 64, len % 2 == 1);
            let (stream, hash) = (Keystream::new(backend, key), AesHash::new(key));
            let [values, before]: [Vec<u128>; 2] = [(); 2].map(|()| (0..len).map(|_| rng.random()).collect());

            let mut sums = before.clone();
            let corrections = Corrections { values: &values, choice: u8::from(is_odd).into(), upcoming: &before };
            stream.add_expansion(secret, tweak, corrections, &mut sums);
            let mut words: Vec<u64> = before.iter().map(|&sum| sum as u64).collect();
            stream.add_words(tweak + 5, is_odd, &mut words);
            let mut product = 0u64;
            for n in 0..len {
                let added = hash.hash(secret, tweak + n as u128).wrapping_add(values[n] * u128::from(is_odd));
                assert_eq!(sums[n], before[n].wrapping_add(added), "{backend} {len}");
                let word = (hash.hash(0, tweak + 5 + n as u128 / 2) >> (n % 2 * 64)) as u64;
                assert_eq!(words[n].wrapping_sub(before[n] as u64), if is_odd { word.wrapping_neg() } else { word });
                product = product.wrapping_add(word.wrapping_mul(words[n]));
            }
            assert_eq!(stream.dot(tweak + 5, &words), product, "{backend} {len}");

            let (mut hashes, tweaks) = (values.clone(), &before[..len * 7 % 20 % (len + 1)]);
            stream.hash_each(&mut hashes, tweak);
            assert!(hashes.into_iter().eq(values.iter().map(|&secret| hash.hash(secret, tweak))), "{backend} {len}");
            let mut sums = words[..tweaks.len()].to_vec();
            stream.add_hashes(&values, tweaks, &mut sums);
            for ((sum, word), &tweak) in sums.into_iter().zip(words).zip(tweaks) {
                let hashes = values.iter().map(|&secret| hash.hash(secret, tweak) as u64);
                assert_eq!(sum, hashes.fold(word, u64::wrapping_add), "{backend} {len}");
            }
        }
    }
}
