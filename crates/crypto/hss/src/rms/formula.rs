//! Boolean formulas with thresholds: their spelling, and their branching programs.

use std::cmp::Ordering;

use super::{Branching, Builder, Node, Program};
use crate::Error;
use crate::error::{invalid, quote};

const MAX_DEPTH: usize = 64;

/// The most nodes that a formula may unfold into. Thresholds inside thresholds multiply.
const MAX_NODES: u64 = 1 << 16;

const SPELLING: &str =
    "use !, &, |, brackets and atleast(2, a, b, c), and put names and values with other signs in quotes";

/// A formula such as `a & (b | !c) & atleast(2, d, e, f)`. `!` binds tighter than `&`, and `&` than `|`.
///
/// A query over columns may also compare: `region = 'north west' & age >= 40`.
#[derive(Clone, PartialEq, Eq)]
pub struct Formula {
    pub(crate) text: String,
    pub(crate) root: Term,
}

veilsum_core::opaque_debug!(Formula);

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Term {
    Constant(bool),
    Name(String),
    Compare(String, Comparison, String),
    Not(Box<Term>),
    /// Also `|`, which needs one, and `&`, which needs all.
    AtLeast(usize, Vec<Term>),
}

/// It holds if the order of its sides is `order`, or else if it is not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Comparison {
    pub(crate) order: Ordering,
    pub(crate) is_negated: bool,
}

/// The longer spellings come first.
const COMPARISONS: [(&str, Ordering, bool); 8] = [
    ("==", Ordering::Equal, false),
    ("!=", Ordering::Equal, true),
    ("<>", Ordering::Equal, true),
    ("<=", Ordering::Greater, true),
    (">=", Ordering::Less, true),
    ("=", Ordering::Equal, false),
    ("<", Ordering::Less, false),
    (">", Ordering::Greater, false),
];

impl Formula {
    /// Reads a formula. An error says at which character it goes wrong.
    pub fn parse(text: &str) -> Result<Formula, Error> {
        let mut parser = Parser { text, rest: text.trim_start() };
        let root = parser.any(0)?;
        match parser.rest {
            "" => Ok(Formula { text: text.into(), root }),
            _ => Err(parser.expected("&, | or the end")),
        }
    }

    /// The program whose inputs are the formula's names. With n gates it takes n multiplications and one load.
    pub fn compile(&self) -> Result<Program, Error> {
        let (mut builder, mut branching) = (Builder::new(), Branching::default());
        if declare(&self.root, &mut builder)? > MAX_NODES {
            let cause = format!("the formula takes more than {MAX_NODES} multiplications");
            return Err(invalid(cause, "shorten it, and put fewer thresholds inside one another"));
        }
        let start = branch(&self.root, [Node::REJECT, Node::ACCEPT], &mut branching);
        branching.compile_in(builder, start)
    }
}

/// Names the inputs in the order that they are written, and bounds the number of nodes.
fn declare(term: &Term, builder: &mut Builder) -> Result<u64, Error> {
    match term {
        Term::Constant(_) => Ok(1),
        Term::Name(name) => {
            builder.declare(name);
            Ok(1)
        }
        Term::Compare(name, ..) => {
            Err(invalid(format!("the formula compares {}, but inputs are bits", quote(name)), "write a or !a"))
        }
        Term::Not(inner) => declare(inner, builder),
        Term::AtLeast(needed, terms) => {
            // A term is copied for each number of earlier successes that leaves the outcome open.
            let copies = |index: usize| (index.min(needed - 1) + 1 - needed.saturating_sub(terms.len() - index)) as u64;
            terms.iter().enumerate().try_fold(0u64, |nodes, (index, term)| {
                Ok(nodes.saturating_add(declare(term, builder)?.saturating_mul(copies(index))))
            })
        }
    }
}

/// The node that leads to `ends[1]` if `term` holds, and to `ends[0]` if not.
fn branch(term: &Term, ends: [Node; 2], branching: &mut Branching) -> Node {
    match term {
        &Term::Constant(value) => ends[usize::from(value)],
        Term::Name(name) | Term::Compare(name, ..) => branching.test(name, ends[0], ends[1]),
        Term::Not(inner) => branch(inner, [ends[1], ends[0]], branching),
        &Term::AtLeast(needed, ref terms) => {
            // Where to go on, by the number of successes that are still missing.
            let mut missing = vec![ends[0]; needed + 1];
            missing[0] = ends[1];
            for (index, term) in terms.iter().enumerate().rev() {
                for count in (needed.saturating_sub(index).max(1)..=needed.min(terms.len() - index)).rev() {
                    missing[count] = branch(term, [missing[count], missing[count - 1]], branching);
                }
            }
            missing[needed]
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    /// The text that is left, which never starts with a space.
    rest: &'a str,
}

impl Parser<'_> {
    fn any(&mut self, depth: usize) -> Result<Term, Error> {
        let terms = self.list("|", |parser| parser.all(depth))?;
        Ok(threshold(1, terms))
    }

    fn all(&mut self, depth: usize) -> Result<Term, Error> {
        let terms = self.list("&", |parser| parser.single(depth))?;
        Ok(threshold(terms.len(), terms))
    }

    fn list(&mut self, separator: &str, item: impl Fn(&mut Self) -> Result<Term, Error>) -> Result<Vec<Term>, Error> {
        let mut terms = vec![item(self)?];
        while self.take(separator) {
            terms.push(item(self)?);
        }
        Ok(terms)
    }

    fn single(&mut self, depth: usize) -> Result<Term, Error> {
        if depth > MAX_DEPTH {
            return Err(invalid(format!("the formula is more than {MAX_DEPTH} levels deep"), "flatten its brackets"));
        }
        if self.take("!") {
            return Ok(Term::Not(Box::new(self.single(depth + 1)?)));
        }
        if self.take("(") {
            let inner = self.any(depth + 1)?;
            return self.demand(")", "&, | or )").map(|()| inner);
        }
        let is_quoted = self.rest.starts_with(['\'', '"']);
        let name = self.word("a name, ! or (")?;
        if !is_quoted && name.eq_ignore_ascii_case("atleast") {
            return self.at_least(depth + 1);
        }
        if let Some(&(_, order, is_negated)) = COMPARISONS.iter().find(|(sign, ..)| self.take(sign)) {
            return Ok(Term::Compare(name, Comparison { order, is_negated }, self.word("a value")?));
        }
        Ok(match name.as_str() {
            "0" | "1" if !is_quoted => Term::Constant(name == "1"),
            _ => Term::Name(name),
        })
    }

    fn at_least(&mut self, depth: usize) -> Result<Term, Error> {
        self.demand("(", "( after atleast")?;
        let digits = self.rest.find(|character: char| !character.is_ascii_digit()).unwrap_or(self.rest.len());
        let count = &self.rest[..digits];
        if count.is_empty() || !self.take(count) {
            return Err(self.expected("the number that atleast needs"));
        }
        self.demand(",", "a comma")?;
        let terms = self.list(",", |parser| parser.any(depth))?;
        self.demand(")", "a comma or )")?;
        match count.parse() {
            Ok(needed) if (1..=terms.len()).contains(&needed) => Ok(threshold(needed, terms)),
            _ => Err(invalid(
                format!("the formula has atleast({count}, …) over {}, which no input can change", terms.len()),
                format!("ask for a number from 1 to {}", terms.len()),
            )),
        }
    }

    /// A bare word, or any text in quotes, inside which the quote is doubled.
    fn word(&mut self, what: &str) -> Result<String, Error> {
        let Some(mark) = self.rest.chars().next().filter(|mark| ['\'', '"'].contains(mark)) else {
            let is_plain = |character: char| character.is_alphanumeric() || "_-.".contains(character);
            let (word, rest) = self.rest.split_at(self.rest.find(|c| !is_plain(c)).unwrap_or(self.rest.len()));
            if word.is_empty() {
                return Err(self.expected(what));
            }
            self.rest = rest.trim_start();
            return Ok(word.into());
        };
        let (mut word, mut rest) = (String::new(), &self.rest[1..]);
        loop {
            let Some((part, after)) = rest.split_once(mark) else {
                return Err(invalid(format!("the formula's quote at character {} is open", self.place()), "close it"));
            };
            word += part;
            let Some(more) = after.strip_prefix(mark) else {
                self.rest = after.trim_start();
                return Ok(word);
            };
            word.push(mark);
            rest = more;
        }
    }

    fn take(&mut self, sign: &str) -> bool {
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn demand(&mut self, sign: &str, what: &str) -> Result<(), Error> {
        if self.take(sign) { Ok(()) } else { Err(self.expected(what)) }
    }

    fn place(&self) -> usize {
        self.text[..self.text.len() - self.rest.len()].chars().count() + 1
    }

    fn expected(&self, what: &str) -> Error {
        let found = if self.rest.is_empty() { "ends".into() } else { format!("has {}", quote(self.rest)) };
        invalid(format!("the formula needs {what} at character {}, where it {found}", self.place()), SPELLING)
    }
}

fn threshold(needed: usize, terms: Vec<Term>) -> Term {
    match <[Term; 1]>::try_from(terms) {
        Ok([only]) => only,
        Err(terms) => Term::AtLeast(needed, terms),
    }
}
