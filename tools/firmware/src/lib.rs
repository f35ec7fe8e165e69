//! The device's cryptography with no operating system, for `scripts/check_portability.sh`. A whole device is in `bindings/c`.
//!
//! It has a fixed heap and a serial line, which brings each test vector's settings, readings and randomness. [`sum`] is
//! also linked alone, to measure its code.

#![no_std]
// Only to name the entry points and the line for the linker.
#![allow(unsafe_code)]

extern crate alloc;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::convert::Infallible;

use rand_core::{TryCryptoRng, TryRng, utils};
use veilsum_core::codec::DecodeWith;
use veilsum_core::codec::Encode;
use veilsum_core::tile::Backend;
use veilsum_psa::{Group, Party, Scheme, Terms};
use veilsum_sfss::{Channel, Encryptor, Key, Tree, enrol};
use veilsum_validity::{self as validity, Bounds, Constraint, Declared, Measure, PlainCopy, Prover, Run, Shape, Term};

#[cfg_attr(target_family = "wasm", link(wasm_import_module = "line"))]
unsafe extern "C" {
    safe fn receive() -> u8;
    safe fn send(byte: u8);
}

#[cfg(any(target_os = "none", target_os = "unknown"))]
mod runtime {
    #[global_allocator]
    static HEAP: emballoc::Allocator<{ 512 << 10 }> = emballoc::Allocator::new();

    #[panic_handler]
    fn halt(_: &core::panic::PanicInfo<'_>) -> ! {
        loop {}
    }
}

struct Line;

impl TryRng for Line {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        utils::next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        utils::next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        bytes.fill_with(|| receive());
        Ok(())
    }
}

impl TryCryptoRng for Line {}

fn array<const N: usize>() -> [u8; N] {
    core::array::from_fn(|_| receive())
}

fn number() -> i64 {
    i64::from_le_bytes(array())
}

fn point() -> u128 {
    u128::from_le_bytes(array())
}

fn tree() -> Option<Tree> {
    let tree = Tree::new(array(), number() as u32, number() as u32).ok()?;
    list(|| number() as u32).into_iter().try_fold(tree, Tree::with_lane).ok()
}

fn list<T>(item: impl Fn() -> T) -> Vec<T> {
    (0..number()).map(|_| item()).collect()
}

fn send_frame(bytes: &[u8]) {
    for &byte in (bytes.len() as u32).to_le_bytes().iter().chain(bytes) {
        send(byte);
    }
}

/// Enrols a stream and sends its keys. Then it takes its state back as from storage, and sends each lane's ciphertexts
/// and the new state.
#[unsafe(no_mangle)]
pub extern "C" fn stream() -> bool {
    let run = || {
        let tree = tree()?;
        let (encryptor, keys) = enrol(&tree, point(), &mut Line).ok()?;
        for key in keys.iter() {
            send_frame(key.encode_secret().expose());
        }

        let mut encryptor = Encryptor::decode_with(&tree, encryptor.encode_secret().expose()).ok()?;
        let (value, first, values) = (number() as u32, number(), list(number));
        for &depth in tree.lanes() {
            let words = encryptor.encrypt(Channel { value, depth, generation: 0 }, first, &values).ok()?;
            send_frame(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>());
        }
        send_frame(encryptor.encode_secret().expose());
        Some(())
    };
    run().is_some()
}

/// The scheme of a task's checks, for these trees.
fn scheme(trees: &[Tree]) -> validity::Scheme {
    let (bounds, size) = (|| Bounds::new(number()..=number()), || number() as usize);
    let declared = || Declared { heads: list(point), tail_bits: number() as u32, last_tail: number() as u64 };
    let shapes = trees.iter().map(|tree| Arc::new(Shape::new(tree, declared(), size()))).collect();
    let copy = || PlainCopy { bounds: bounds(), value: number() as u32, trees: list(|| (size(), size())) };
    let measures = list(|| Measure { width: size(), copies: list(copy) });
    let term = || Term { tree: size(), is_negative: number() == 1, shift: number() as u32, bits: number() as u32 };
    let constraints = list(|| Constraint { bounds: bounds(), terms: list(term) });
    validity::Scheme::new(array(), shapes, measures, constraints)
}

/// Takes a stream's keys, and sends their supplements. Then it takes an upload, and sends its evidence.
#[unsafe(no_mangle)]
pub extern "C" fn proof() -> bool {
    let run = || {
        let trees: Vec<Tree> = list(tree).into_iter().collect::<Option<_>>()?;
        let key = |tree: &Tree| Some(Key::decode_with(tree, &list(|| receive())).ok()?.pack());
        let keys: Vec<_> = trees.iter().map(|tree| Some([key(tree)?, key(tree)?])).collect::<Option<_>>()?;
        let (points, scheme) = (list(point), scheme(&trees));
        let (prover, supplements) = Prover::enrol(scheme.relation(), &keys, &points, &mut Line).ok()?;
        for supplement in supplements {
            send_frame(supplement.expose());
        }

        let runs = list(|| (number() as u16, number() as u32, number(), list(|| number() as u64)));
        let runs = runs.iter().map(|&(measure, generation, first, ref ciphertexts)| Run {
            measure,
            generation,
            first,
            ciphertexts,
        });
        send_frame(&prover.prove(scheme.relation(), &runs.collect::<Vec<Run<'_>>>(), &list(number)).ok()?);
        Some(())
    };
    run().is_some()
}

/// Takes a party's stored state and a vector, and sends its message and the new state.
#[unsafe(no_mangle)]
pub extern "C" fn sum() -> bool {
    let run = || {
        let (scheme, values) = (if number() == 0 { Scheme::Pairwise } else { Scheme::Lattice }, list(number));
        let mut terms = Terms::new("test", scheme, number() as u32, values.len(), number()..=number());
        terms.beacon = veilsum_psa::Beacon::CommitReveal;
        let mut party = Party::decode(&Group::new(terms, Backend::PORTABLE).ok()?, &list(|| receive())).ok()?;
        send_frame(&party.encrypt(str::from_utf8(&list(|| receive())).ok()?, &values, &mut Line).ok()?);
        send_frame(party.encode().expose());
        Some(())
    };
    run().is_some()
}
