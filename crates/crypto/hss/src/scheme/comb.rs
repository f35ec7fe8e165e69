//! Powers of a fixed base, by Lim and Lee's comb.
//!
//! An exponent's bits are laid out as teeth × blocks × columns. For each block the table holds the product for every
//! set of teeth, so a power takes a product for each block and column, and a squaring for each column. With one
//! column that is the paper's table, with R teeth. With one block it costs little more to build than a single power.

use subtle::{ConditionallySelectable, ConstantTimeEq};
use veilsum_core::prefetch;

use super::group::{Element, Group};
use super::shares::Wide;

/// Reading a whole block for each product would cost more than further teeth save.
const MAX_SECRET_TEETH: usize = 6;
pub(crate) const MAX_TEETH: usize = 12;

/// How a table is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// No branch or address depends on the exponent.
    Secret,
    Direct,
}

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    teeth: usize,
    blocks: usize,
    columns: usize,
}

impl Shape {
    /// The paper's table for the trade-off parameter `teeth`.
    pub(crate) fn windowed(bits: u32, teeth: usize) -> Shape {
        Shape { teeth, blocks: (bits as usize).div_ceil(teeth), columns: 1 }
    }

    /// The shape with the fewest products in all, for `uses` powers and a table of about `room` elements at most.
    pub(crate) fn cheapest(bits: u32, uses: usize, room: usize, access: Access) -> Shape {
        let most_teeth = if access == Access::Secret { MAX_SECRET_TEETH } else { MAX_TEETH };
        let shapes = (1..=most_teeth).flat_map(|teeth| {
            let spacing = (bits as usize).div_ceil(teeth);
            (1..=spacing).map(move |blocks| Shape { teeth, blocks, columns: spacing.div_ceil(blocks) })
        });
        let fitting = shapes.filter(|shape| shape.blocks << shape.teeth <= room.max(4));
        fitting.min_by_key(|shape| shape.products(uses)).unwrap_or(Shape::windowed(bits, 1))
    }

    /// To build the table and take `uses` powers.
    pub(crate) fn products(self, uses: usize) -> usize {
        let Shape { teeth, blocks, columns } = self;
        let table = (teeth * blocks - 1) * columns + blocks * ((1 << teeth) - teeth - 1);
        table + uses.saturating_mul(blocks * columns + columns - 1)
    }
}

pub(crate) struct Comb {
    shape: Shape,
    table: Vec<u64>,
}

impl Comb {
    pub(crate) fn new(group: &Group, base: &[u64], shape: Shape) -> Comb {
        let (len, entries) = (base.len(), 1 << shape.teeth);
        let (mut table, mut power) = (group.one.repeat(shape.blocks * entries), base.to_vec());
        for tooth in 0..shape.teeth {
            for (index, block) in table.chunks_mut(entries * len).enumerate() {
                if tooth + index > 0 {
                    for _ in 0..shape.columns {
                        group.modulus.square(&mut power);
                    }
                }
                let (without, with) = block.split_at_mut(len << tooth);
                for (teeth, (with, without)) in with.chunks_mut(len).zip(without.chunks(len)).enumerate() {
                    with.copy_from_slice(&power);
                    if teeth > 0 {
                        group.modulus.multiply(with, without);
                    }
                }
            }
        }
        Comb { shape, table }
    }

    /// For `uses` secret exponents of so many bits.
    pub(crate) fn for_secrets(group: &Group, base: &[u64], bits: u32, uses: usize) -> Comb {
        Comb::new(group, base, Shape::cheapest(bits, uses, 4096, Access::Secret))
    }

    /// Raises the comb's base to `exponent`, in constant time.
    pub(crate) fn power(&self, group: &Group, exponent: &Wide) -> Element {
        product_of_powers(group, &[(self, exponent)], Access::Secret)
    }

    /// Each block of the table, and the teeth that the exponent sets in it at `column`.
    fn lookups<'a>(&'a self, exponent: &'a Wide, column: usize) -> impl Iterator<Item = (&'a [u64], usize)> {
        let Shape { teeth, blocks, columns } = self.shape;
        let blocks_used = self.table.chunks(self.table.len() / blocks).take(if column < columns { blocks } else { 0 });
        blocks_used.enumerate().map(move |(index, block)| {
            let bit = |tooth: usize| exponent.bit_vartime(((tooth * blocks + index) * columns + column) as u32);
            (block, (0..teeth).fold(0, |set, tooth| set | usize::from(bit(tooth)) << tooth))
        })
    }
}

/// Each exponent has no more bits than its comb was shaped for. The squarings are shared.
pub(crate) fn product_of_powers(group: &Group, powers: &[(&Comb, &Wide)], access: Access) -> Element {
    let (mut product, mut picked, len) = (group.one.clone(), group.one.clone(), group.one.len());
    let columns = powers.iter().map(|(comb, _)| comb.shape.columns).max().unwrap_or(0);
    let mut entries = Vec::new();
    for column in (0..columns).rev() {
        let lookups = powers.iter().flat_map(|(comb, exponent)| comb.lookups(exponent, column));
        if access == Access::Secret {
            for (block, teeth) in lookups {
                for (index, entry) in block.chunks(len).enumerate() {
                    let is_wanted = index.ct_eq(&teeth);
                    for (word, entry) in picked.iter_mut().zip(entry) {
                        word.conditional_assign(entry, is_wanted);
                    }
                }
                group.modulus.multiply(&mut product, &picked);
            }
        } else {
            entries.clear();
            entries.extend(lookups.filter(|&(_, teeth)| teeth > 0).map(|(block, teeth)| &block[teeth * len..][..len]));
            // Large tables are not in the cache.
            entries.iter().flat_map(|entry| entry.iter().step_by(8).chain(entry.last())).for_each(prefetch);
            for entry in entries.iter() {
                group.modulus.multiply(&mut product, entry);
            }
        }
        if column > 0 {
            group.modulus.square(&mut product);
        }
    }
    product
}
