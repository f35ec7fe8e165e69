//! A linear sketch of weighted records, modulo the prime 2^61 − 1.
//!
//! With room for n records it holds Σ w·i^j for j from 0 to n, and Σ w·i^j·D_i for j below n, where record number i has
//! the weight w and the words D_i. If the weights are bits, the first sum counts the records, Newton's identities turn
//! the others into a polynomial whose roots are their numbers, and a Vandermonde system gives their words.

const PRIME: u64 = (1 << 61) - 1;

/// The bytes of a record in each word.
const WORD_BYTES: usize = 7;

pub(super) fn reduce(number: u128) -> u64 {
    let folded = (number & u128::from(PRIME)) + (number >> 61);
    let folded = (folded & u128::from(PRIME)) as u64 + (folded >> 61) as u64;
    if folded >= PRIME { folded - PRIME } else { folded }
}

/// a × b + c.
pub(super) fn fused(left: u64, right: u64, addend: u64) -> u64 {
    reduce(u128::from(left) * u128::from(right) + u128::from(addend))
}

pub(super) fn negated(number: u64) -> u64 {
    fused(number, PRIME - 1, 0)
}

fn inverse(number: u64) -> u64 {
    (0..61)
        .rev()
        .fold(1, |power, bit| fused(fused(power, power, 0), if (PRIME - 2) >> bit & 1 == 1 { number } else { 1 }, 0))
}

pub(super) fn width_for(bytes: usize) -> usize {
    bytes.div_ceil(WORD_BYTES)
}

pub(super) struct Sketch {
    pub(super) room: usize,
    /// The words of a record.
    pub(super) width: usize,
    /// The power sums, and then `room` rows of words.
    pub(super) words: Vec<u64>,
}

impl Sketch {
    pub(super) fn new(room: usize, width: usize) -> Sketch {
        Sketch { room, width, words: vec![0; room + 1 + room * width] }
    }

    pub(super) fn is_well_formed(&self) -> bool {
        let len = self.room.checked_mul(self.width.saturating_add(1));
        self.width > 0 && len == self.words.len().checked_sub(1) && self.words.iter().all(|&word| word < PRIME)
    }

    pub(super) fn count(&self) -> u64 {
        self.words[0]
    }

    /// Counts records without holding them.
    pub(super) fn add_count(&mut self, weight: u64, records: u64) {
        self.words[0] = fused(weight, records, self.words[0]);
    }

    /// `number` is from 1 on, and `record` fits the width.
    pub(super) fn add(&mut self, weight: u64, number: u64, record: &[u8]) {
        let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let record: Vec<u64> = record.chunks(WORD_BYTES).map(word).collect();
        self.add_count(weight, 1);
        let (sums, rows) = self.words[1..].split_at_mut(self.room);
        let mut term = weight;
        for (sum, row) in sums.iter_mut().zip(rows.chunks_mut(self.width)) {
            for (total, &word) in row.iter_mut().zip(&record) {
                *total = fused(term, word, *total);
            }
            term = fused(term, number, 0);
            *sum = fused(term, 1, *sum);
        }
    }

    pub(super) fn add_sketch(mut self, weight: u64, other: &Sketch) -> Sketch {
        for (own, &other) in self.words.iter_mut().zip(&other.words) {
            *own = fused(weight, other, *own);
        }
        self
    }

    /// The records, padded with zeros, in the order of their numbers, which go up to `last`. `None` unless the weights
    /// are bits and the count is within the room.
    pub(super) fn recover(&self, last: u64) -> Option<Vec<Vec<u8>>> {
        let count = usize::try_from(self.count()).ok().filter(|&count| count <= self.room)?;
        // The coefficients of the product of x − i, from the highest.
        let mut polynomial = vec![1];
        for degree in 1..=count {
            let terms = polynomial.iter().rev().zip(&self.words[1..]);
            let sum = terms.fold(0, |sum, (&coefficient, &power_sum)| fused(coefficient, power_sum, sum));
            polynomial.push(fused(negated(sum), inverse(degree as u64), 0));
        }
        let at = |coefficients: &[u64], x: u64| coefficients.iter().fold(0, |value, &next| fused(value, x, next));
        let numbers: Vec<u64> = (1..=last).filter(|&number| at(&polynomial, number) == 0).take(count).collect();
        let record = |&number: &u64| {
            // Dividing by x − i leaves a polynomial that vanishes at every other record.
            let horner = |value: &mut u64, &next: &u64| {
                *value = fused(*value, number, next);
                Some(*value)
            };
            let quotient: Vec<u64> = polynomial[..count].iter().scan(0, horner).collect();
            let (scale, mut words) = (inverse(at(&quotient, number)), vec![0; self.width]);
            for (&coefficient, row) in quotient.iter().rev().zip(self.words[self.room + 1..].chunks(self.width)) {
                for (word, &total) in words.iter_mut().zip(row) {
                    *word = fused(coefficient, total, *word);
                }
            }
            let words: Vec<[u8; 8]> = words.iter().map(|&word| fused(word, scale, 0).to_le_bytes()).collect();
            let bytes = words.iter().flat_map(|word| &word[..WORD_BYTES]).copied();
            words.iter().all(|word| word[WORD_BYTES] == 0).then(|| bytes.collect())
        };
        numbers.iter().map(record).collect::<Option<Vec<Vec<u8>>>>().filter(|records| records.len() == count)
    }
}
