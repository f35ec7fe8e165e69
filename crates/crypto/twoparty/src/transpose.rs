//! Turning squares of bits on their sides, many at once so that the compiler can use vectors.

/// In each of the `N` squares that lie side by side, swaps bit `j` of row `i` with bit `i` of row `j`.
pub(crate) fn transpose<const N: usize>(squares: &mut [[u64; N]; 64]) {
    swap_corners::<32, 16, N>(squares);
    swap_corners::<8, 4, N>(squares);
    swap_corners::<2, 1, N>(squares);
}

/// Swaps the corners of two sizes in one pass over the memory.
#[inline]
fn swap_corners<const LARGE: usize, const SMALL: usize, const N: usize>(squares: &mut [[u64; N]; 64]) {
    for first in (0..64).filter(|row| row & (LARGE | SMALL) == 0) {
        let rows = squares.get_disjoint_mut([0, SMALL, LARGE, LARGE + SMALL].map(|offset| first + offset));
        let [one, two, three, four] = rows.expect("the rows differ");
        for square in 0..N {
            let (upper, lower) = (swap::<LARGE>(one[square], three[square]), swap::<LARGE>(two[square], four[square]));
            (one[square], two[square]) = swap::<SMALL>(upper.0, lower.0);
            (three[square], four[square]) = swap::<SMALL>(upper.1, lower.1);
        }
    }
}

#[inline(always)]
fn swap<const SIZE: usize>(upper: u64, lower: u64) -> (u64, u64) {
    let difference = (upper >> SIZE ^ lower) & (u64::MAX / ((1 << SIZE) + 1));
    (upper ^ difference << SIZE, lower ^ difference)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn every_bit_changes_places_with_its_mirror_image() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let before: [[u64; 3]; 64] = std::array::from_fn(|_| rng.random());
        let mut after = before;
        transpose(&mut after);
        for (row, column) in (0..64).flat_map(|row| (0..64).map(move |column| (row, column))) {
            assert_eq!(after[row].map(|word| word >> column & 1), before[column].map(|word| word >> row & 1));
        }
    }
}
