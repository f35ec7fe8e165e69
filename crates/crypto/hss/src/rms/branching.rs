//! Branching programs, at one multiplication for each node (4.6 of the paper).
//!
//! A node's memory value says whether the inputs lead to it. Multiplying that by the node's input gives what goes
//! down one edge, and the rest goes down the other.

use std::collections::HashMap;

use super::{Builder, Memory, Program};
use crate::Error;
use crate::error::invalid;

/// A place in a [`Branching`] program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node(usize);

impl Node {
    /// The end at which the output is 0.
    pub const REJECT: Node = Node(0);
    /// The end at which the output is 1.
    pub const ACCEPT: Node = Node(1);
}

const ENDS: usize = 2;

type Test = (String, [Node; 2]);

/// A branching program, written from its ends towards its start. Equal nodes are shared.
///
/// ```
/// # use veilsum_hss::{Branching, Node};
/// let mut parity = Branching::default();
/// let [mut even, mut odd] = [Node::REJECT, Node::ACCEPT];
/// for input in ["c", "b", "a"] {
///     [even, odd] = [parity.test(input, even, odd), parity.test(input, odd, even)];
/// }
/// assert_eq!(parity.compile(even)?.run(|input| input != "b"), [0]);
/// # Ok::<(), veilsum_hss::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Branching {
    tests: Vec<Test>,
    known: HashMap<Test, Node>,
}

impl Branching {
    /// A node that goes on by the value of `input`.
    pub fn test(&mut self, input: &str, if_zero: Node, if_one: Node) -> Node {
        if if_zero == if_one {
            return if_zero;
        }
        *self.known.entry((input.into(), [if_zero, if_one])).or_insert_with_key(|test| {
            self.tests.push(test.clone());
            Node(ENDS + self.tests.len() - 1)
        })
    }

    /// The RMS program that outputs whether the inputs lead from `start` to [`Node::ACCEPT`].
    pub fn compile(&self, start: Node) -> Result<Program, Error> {
        self.compile_in(Builder::new(), start)
    }

    pub(super) fn compile_in(&self, mut builder: Builder, start: Node) -> Result<Program, Error> {
        let tests = self.tests.iter().enumerate().map(|(index, test)| (ENDS + index, test));
        let leads_on = tests.clone().all(|(node, (_, next))| next.iter().all(|next| next.0 < node));
        if !leads_on || start.0 >= ENDS + self.tests.len() {
            return Err(invalid("the branching program uses another one's node", "give it its own nodes"));
        }
        // For each node, its value and the most tests that come before it.
        let mut arrivals: Vec<Option<(Memory, u64)>> = vec![None; ENDS + self.tests.len()];
        arrivals[start.0] = Some((builder.one(), 0));
        let mut longest = 0;
        for (node, (input, next)) in tests.rev() {
            let Some((value, depth)) = arrivals[node] else { continue };
            longest = longest.max(depth);
            for (next, part) in next.iter().zip(builder.split(input, value)) {
                arrivals[next.0] = Some(match arrivals[next.0] {
                    Some((other, other_depth)) => (builder.merge(other, part), other_depth.max(depth + 1)),
                    None => (part, depth + 1),
                });
            }
        }
        let output = arrivals[Node::ACCEPT.0].map_or_else(|| builder.zero(), |(value, _)| value);
        // Only the nodes on the path that is taken hold a 1.
        builder.finish_with(&[output], longest)
    }
}
