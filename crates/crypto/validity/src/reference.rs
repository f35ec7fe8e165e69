//! The [protocol](crate::protocol) line by line: whole vectors, one node and one AES block at a time.
//!
//! It is slow, branches on secrets and wipes nothing. Tests hold the tuned code to its results bit for bit, and play dishonest
//! devices with its [`Halving`].

use alloc::vec;
use alloc::vec::Vec;

use veilsum_core::tweak::{self, INDICATOR, MASK_KEY, SEED_BITS};
use veilsum_core::{AesHash, Role, Secret};
use veilsum_sfss::PackedKey;

use crate::digest::{Digest, Hasher, fingerprint, halves};
pub use crate::field::Element;
use crate::{Bounds, Check, Prover, Run, Scheme, Verifier, binding};

fn block(digest: &Digest, number: usize) -> u128 {
    let [key, offset] = halves(digest);
    AesHash::new(key).hash(offset ^ number as u128, 0)
}

fn element(digest: &Digest, number: usize) -> Element {
    Element::sample(block(digest, number))
}

fn signed(number: i128) -> Element {
    let size = Element::reduce(number.unsigned_abs());
    if number < 0 { -size } else { size }
}

/// The weights g of a range.
fn weights(bounds: Bounds) -> Vec<i128> {
    let span = i128::from(*bounds.range().end()) - i128::from(*bounds.range().start());
    let mut weights: Vec<i128> = (0..i128::BITS - span.leading_zeros()).map(|bit| 1 << bit).collect();
    if let Some(top) = weights.last_mut() {
        *top = span - *top + 1;
    }
    weights.push(-1 << 64);
    weights
}

/// One server's vector, and its share of the inner product.
#[derive(Clone, Debug)]
struct Side {
    vector: Vec<Element>,
    term: Element,
    copies: Vec<u64>,
    pads: Digest,
    next_pad: usize,
}

impl Side {
    /// `sent` is the plain copies and the packed bits.
    fn new(role: Role, pads: Digest, claim: &Digest, bounds: &[Bounds], sent: &[u8]) -> Side {
        let (mut vector, mut term, mut copies) = (Vec::new(), Element::ZERO, Vec::new());
        for (value, &range) in bounds.iter().enumerate() {
            let (coefficient, pad) = (element(claim, value), block(&pads, 2 * value) as u64);
            let copy = match role {
                Role::Leader => u64::from_le_bytes(sent.as_chunks().0[value]).wrapping_sub(pad),
                Role::Helper => pad.wrapping_neg(),
            };
            let mut sum = match role {
                Role::Leader => -i128::from(copy.wrapping_sub(*range.range().start() as u64)),
                Role::Helper => copy.into(),
            };
            for (digit, weight) in weights(range).into_iter().enumerate() {
                let mut bit = (block(&pads, 2 * value + 1) >> digit & 1) as i128;
                if role == Role::Leader {
                    bit ^= i128::from(sent[8 * bounds.len() + vector.len() / 8] >> (vector.len() % 8) & 1);
                }
                sum += weight * bit;
                vector.push(if role == Role::Leader { coefficient * signed(2 * weight * bit) } else { signed(bit) });
            }
            term += coefficient * signed(sum);
            copies.push(copy);
        }
        let mut blinds = [Element::ZERO; 2];
        blinds[role.index()] = element(&pads, 2 * bounds.len());
        vector.extend(blinds);
        vector.resize(vector.len().next_power_of_two(), Element::ZERO);
        Side { vector, term, copies, pads, next_pad: 2 * bounds.len() + 1 }
    }

    fn lines_at(&self, point: Element) -> Vec<Element> {
        self.vector.chunks(2).map(|line| (Element::ONE - point) * line[0] + point * line[1]).collect()
    }

    fn step_pads(&self) -> [Element; 2] {
        [0, 1].map(|point| element(&self.pads, self.next_pad + point))
    }

    fn halve(&mut self, role: Role, sent: [Element; 2], challenge: Element) {
        let own =
            |point: usize| if role == Role::Leader { sent[point] } else { Element::ZERO } - self.step_pads()[point];
        let ([zero, one, two], half) = ([self.term - own(0), own(0), own(1)], signed(1 << 126));
        let [less_one, less_two] = [1, 2].map(|point| challenge - signed(point));
        self.term = zero * less_one * less_two * half - one * challenge * less_two + two * challenge * less_one * half;
        (self.vector, self.next_pad) = (self.lines_at(challenge), self.next_pad + 2);
    }
}

fn next_transcript(transcript: &Digest, sent: [Element; 2]) -> (Digest, Element) {
    let next = Hasher::of("step", &[transcript, &sent[0].to_bytes(), &sent[1].to_bytes()]);
    (next, Element::sample(halves(&next)[0]))
}

fn upload_bounds(scheme: &Scheme, runs: &[Run<'_>]) -> Vec<Bounds> {
    let copies = |run: &Run<'_>| {
        let copies = scheme.relation.measures[usize::from(run.measure)].copies.iter();
        copies.flat_map(|copy| vec![copy.bounds; scheme.relation.rounds_in(run)]).collect::<Vec<Bounds>>()
    };
    runs.iter().flat_map(copies).collect()
}

/// A proof of one upload, under way. The device plays both servers.
#[derive(Clone, Debug)]
pub struct Halving {
    sides: [Side; 2],
    transcript: Digest,
    evidence: Vec<u8>,
}

impl Halving {
    /// Sends the plain copies of `values`, and their bits. For a value out of range these are the nearest value's.
    pub fn start(prover: &Prover, scheme: &Scheme, runs: &[Run<'_>], values: &[i64]) -> Halving {
        let (statement, bounds) =
            (binding::upload(&scheme.relation, &prover.enrolment, runs), upload_bounds(scheme, runs));
        let pads = prover.seeds.each_ref().map(|seed| Hasher::of("pads", &[seed.expose(), &statement]));
        let (mut evidence, mut bits) = (Vec::new(), Vec::new());
        for (number, (&value, range)) in values.iter().zip(&bounds).enumerate() {
            let [leaders, helpers] = pads.map(|pads| block(&pads, 2 * number) as u64);
            let (sent, low) = ((value as u64).wrapping_add(leaders).wrapping_sub(helpers), *range.range().start());
            evidence.extend(sent.to_le_bytes());

            let mut rest = i128::from(value.clamp(low, *range.range().end())) - i128::from(low);
            let shares = [sent.wrapping_sub(leaders).wrapping_sub(low as u64), helpers.wrapping_neg()].map(i128::from);
            let mut own = vec![shares[0] - shares[1] < i128::from(value) - i128::from(low)];
            for (digit, weight) in weights(*range).into_iter().enumerate().rev().skip(1) {
                own.insert(0, rest >= 1 << digit);
                rest -= weight * i128::from(own[0]);
            }
            let padding = block(&pads[0], 2 * number + 1) ^ block(&pads[1], 2 * number + 1);
            bits.extend(own.into_iter().enumerate().map(|(digit, bit)| u8::from(bit) ^ (padding >> digit & 1) as u8));
        }
        evidence.extend(bits.chunks(8).map(|bits| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit)));
        let transcript = Hasher::of("claim", &[&statement, &evidence]);
        let sides = Role::BOTH.map(|role| Side::new(role, pads[role.index()], &transcript, &bounds, &evidence));
        Halving { sides, transcript, evidence }
    }

    /// The steps that are left.
    pub fn steps(&self) -> u32 {
        self.sides[0].vector.len().ilog2()
    }

    /// By how much the servers' terms exceed the inner product. They accept if this is zero at the end.
    pub fn error(&self) -> Element {
        let [leaders, helpers] = &self.sides;
        leaders.term + helpers.term - inner_product(&leaders.vector, &helpers.vector)
    }

    /// The challenge that [`Halving::step`] would get.
    pub fn challenge(&self, offsets: [Element; 2]) -> Element {
        next_transcript(&self.transcript, self.message(offsets)).1
    }

    /// Sends h(1) and h(2), plus `offsets`, which an honest device leaves at zero.
    pub fn step(&mut self, offsets: [Element; 2]) {
        let (sent, challenge) = (self.message(offsets), self.challenge(offsets));
        self.evidence.extend(sent.into_iter().flat_map(Element::to_bytes));
        self.transcript = next_transcript(&self.transcript, sent).0;
        for (side, role) in self.sides.iter_mut().zip(Role::BOTH) {
            side.halve(role, sent, challenge);
        }
    }

    /// Takes the steps that are left honestly, and returns the evidence.
    pub fn finish(mut self) -> Vec<u8> {
        (0..self.steps()).for_each(|_| self.step([Element::ZERO; 2]));
        self.evidence
    }

    fn message(&self, offsets: [Element; 2]) -> [Element; 2] {
        let [leaders, helpers] = &self.sides;
        [0, 1].map(|place| {
            let point = signed(place as i128 + 1);
            let product = inner_product(&leaders.lines_at(point), &helpers.lines_at(point));
            product + offsets[place] + leaders.step_pads()[place] + helpers.step_pads()[place]
        })
    }
}

fn inner_product(u: &[Element], v: &[Element]) -> Element {
    u.iter().zip(v).fold(Element::ZERO, |sum, (&u, &v)| sum + u * v)
}

/// One server's view of one node.
struct Node {
    hash: AesHash,
    node: u128,
    mask_key: u128,
    indicator: u64,
}

impl Node {
    fn reach(key: &PackedKey, lanes: &[u32], lane: usize, position: u128) -> Node {
        let (hash, mut node) = (AesHash::new(key.aes_key()), key.root());
        for level in 0..lanes[lane] {
            let side = position >> (lanes[lane] - 1 - level) & 1;
            node = hash.hash(node & SEED_BITS, side) ^ ((node & 1) * key.corrections(level)[side as usize]);
        }
        let mask_key = hash.hash(node & SEED_BITS, MASK_KEY);
        let indicator = (hash.hash(mask_key, INDICATOR) as u64).wrapping_add((node & 1) as u64 * key.output(lane));
        Node { hash, node, mask_key, indicator }
    }

    fn share(&self, (value, generation): (u32, u32), round: i64, ciphertext: u64) -> u64 {
        let mask = |round: i64| self.hash.hash(self.mask_key, tweak::mask(value, generation, round)) as u64;
        self.indicator.wrapping_mul(ciphertext).wrapping_add(mask(round)).wrapping_sub(mask(round + 1))
    }
}

fn declared_nodes(verifier: &Verifier, scheme: &Scheme, tree: usize, lane: usize) -> Vec<(u128, Node)> {
    let shape = &scheme.shapes[tree];
    shape
        .positions(lane)
        .map(|position| (position, Node::reach(&verifier.keys[tree], &shape.lanes, lane, position)))
        .collect()
}

/// Follows well-formed evidence to its last step, and hashes the `links` that the plain copies' shares give.
fn check(
    verifier: &Verifier,
    statement: &Digest,
    bounds: &[Bounds],
    evidence: &[u8],
    links: impl FnOnce(&[u64]) -> Vec<u8>,
) -> Check {
    let bits: usize = bounds.iter().map(|&range| weights(range).len()).sum();
    let (sent, proof) = evidence.split_at(8 * bounds.len() + bits.div_ceil(8));
    let (pads, mut transcript) =
        (Hasher::of("pads", &[verifier.seed.expose(), statement]), Hasher::of("claim", &[statement, sent]));
    let mut side = Side::new(verifier.role, pads, &transcript, bounds, sent);
    for step in proof.as_chunks().0.chunks(2) {
        let (sent, challenge);
        sent = [0, 1].map(|point| Element::reduce(u128::from_le_bytes(step[point])));
        (transcript, challenge) = next_transcript(&transcript, sent);
        side.halve(verifier.role, sent, challenge);
    }
    let digest = Secret::new(Hasher::of("check", &[&transcript, &links(&side.copies)]));
    Check { role: verifier.role, digest, factor: Secret::new(side.vector[0]), term: Secret::new(side.term) }
}

/// What [`Verifier::check_enrolment`] gives.
pub fn check_enrolment(verifier: &Verifier, scheme: &Scheme) -> Check {
    let bounds: Vec<Bounds> = scheme.relation.constraints.iter().map(|constraint| constraint.bounds).collect();
    check(verifier, &binding::constraints(&verifier.enrolment), &bounds, &verifier.evidence, |copies| {
        let mut links = Vec::new();
        for (tree, shape) in scheme.shapes.iter().enumerate() {
            for lane in 0..shape.full_lanes() {
                let fix = verifier.fixes[scheme.lanes_of(tree).start + lane];
                let mut sum = if verifier.role == Role::Leader { u64::MAX } else { 0 };
                for (position, Node { node, indicator, .. }) in declared_nodes(verifier, scheme, tree, lane) {
                    let own = fingerprint(verifier.keys[tree].aes_key(), shape.lanes[lane], position, node);
                    links.extend(own.iter().zip(fix).map(|(own, fix)| own ^ (fix * (node & 1) as u8)));
                    sum = sum.wrapping_add(indicator);
                }
                links.extend(sum.to_le_bytes());
            }
        }
        for (constraint, copy) in scheme.relation.constraints.iter().zip(copies) {
            let mut sum = 0u64;
            for term in &constraint.terms {
                let lane = scheme.shapes[term.tree].full_lanes() - 1;
                for (position, node) in declared_nodes(verifier, scheme, term.tree, lane) {
                    sum = sum.wrapping_add(term.worth(position).wrapping_mul(node.indicator));
                }
            }
            links.extend(sum.wrapping_sub(*copy).to_le_bytes());
        }
        links
    })
}

/// What [`Verifier::check_upload`] gives for well-formed runs and evidence.
pub fn check_upload(verifier: &Verifier, scheme: &Scheme, runs: &[Run<'_>], evidence: &[u8]) -> Check {
    let statement = binding::upload(&scheme.relation, &verifier.enrolment, runs);
    check(verifier, &statement, &upload_bounds(scheme, runs), evidence, |mut copies| {
        let mut links = Vec::new();
        for run in runs {
            let measure = &scheme.relation.measures[usize::from(run.measure)];
            for copy in &measure.copies {
                let own = copies.split_off(..scheme.relation.rounds_in(run)).unwrap_or_default();
                for &(tree, first_word) in &copy.trees {
                    for lane in 0..scheme.shapes[tree].full_lanes() {
                        let nodes = declared_nodes(verifier, scheme, tree, lane);
                        for ((words, own), round) in run.ciphertexts.chunks(measure.width).zip(own).zip(run.first..) {
                            let channel = (copy.value, run.generation);
                            let shares =
                                nodes.iter().map(|(_, node)| node.share(channel, round, words[first_word + lane]));
                            links.extend(shares.fold(own.wrapping_neg(), u64::wrapping_add).to_le_bytes());
                        }
                    }
                }
            }
        }
        links
    })
}
