//! Turning a square of bits on its side.

use crate::extension::WIDTH;

/// Swaps bit `j` of row `i` with bit `i` of row `j`, by swapping ever smaller corners.
pub(crate) fn transpose(square: &mut [u128; WIDTH]) {
    swap_corners::<64>(square);
    swap_corners::<32>(square);
    swap_corners::<16>(square);
    swap_corners::<8>(square);
    swap_corners::<4>(square);
    swap_corners::<2>(square);
    swap_corners::<1>(square);
}

#[inline]
fn swap_corners<const SIZE: usize>(square: &mut [u128; WIDTH]) {
    let left_columns = u128::MAX / ((1 << SIZE) + 1);
    for band in square.chunks_exact_mut(2 * SIZE) {
        let (upper, lower) = band.split_at_mut(SIZE);
        for (upper, lower) in upper.iter_mut().zip(lower) {
            let difference = (*upper >> SIZE ^ *lower) & left_columns;
            *upper ^= difference << SIZE;
            *lower ^= difference;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn every_bit_changes_places_with_its_mirror_image() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let before: [u128; WIDTH] = std::array::from_fn(|_| rng.random());
        let mut after = before;
        transpose(&mut after);
        for (row, column) in (0..WIDTH).flat_map(|row| (0..WIDTH).map(move |column| (row, column))) {
            assert_eq!(after[row] >> column & 1, before[column] >> row & 1);
        }
    }
}
