//! An input's fixed-base tables, each built when it is first needed.

use std::sync::OnceLock;

use super::comb::{Comb, Shape, product_of_powers};
use super::group::Element;
use super::inputs::Input;
use super::keys::Ciphertext;
use super::shares::Exponents;
use crate::PublicKey;

pub(super) struct Tables<'a> {
    key: &'a PublicKey,
    pub(super) input: &'a Input,
    /// The shape of the tables for bases, and then that for bodies.
    shapes: [Shape; 2],
    complement: OnceLock<Ciphertext>,
    /// Of the input and of its complement: those of the bases, and then those of the bodies.
    combs: [Vec<OnceLock<Comb>>; 2],
}

impl<'a> Tables<'a> {
    pub(super) fn new(key: &'a PublicKey, input: &'a Input, shapes: [Shape; 2]) -> Tables<'a> {
        let combs =
            [(); 2].map(|()| (0..key.layout().bases() + key.layout().bodies()).map(|_| OnceLock::new()).collect());
        Tables { key, input, shapes, complement: OnceLock::new(), combs }
    }

    /// The paper's Pair: a multiplicative share of one body's message times the memory value behind `exponents`.
    pub(super) fn pair(&self, is_complement: bool, body: usize, exponents: &Exponents) -> Element {
        let (group, layout) = (self.key.group(), self.key.layout());
        let ciphertext = match is_complement {
            true => self.complement.get_or_init(|| self.key.0.one.over(&self.input.ciphertext, group)),
            false => &self.input.ciphertext,
        };
        let (combs, base) = (&self.combs[usize::from(is_complement)], body / layout.keys());
        let of_base = combs[base].get_or_init(|| Comb::new(group, &ciphertext.bases[base], self.shapes[0]));
        let of_body =
            combs[layout.bases() + body].get_or_init(|| Comb::new(group, &ciphertext.bodies[body], self.shapes[1]));
        let powers = [(of_base, &exponents.keys.expose()[body % layout.keys()]), (of_body, &exponents.value)];
        product_of_powers(group, &powers, self.key.access())
    }
}
