//! Formulas and branching programs against their plain meaning, and against the paper's counts.

use crate::common::*;
use veilsum_hss::*;

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

fn counts(formula: &str) -> (usize, usize, usize) {
    let Counts { loads, full, terminal, .. } = compile(formula).counts();
    (loads, full, terminal)
}

fn threshold(needed: usize, terms: usize, term: impl Fn(usize) -> String) -> String {
    format!("atleast({needed}, {})", (0..terms).map(term).collect::<Vec<_>>().join(", "))
}

#[test]
fn programs_mean_what_their_formulas_do() {
    let rng = &mut rng(1);
    for _ in 0..300 {
        let (text, plain) = random_formula(&NAMES, 4, rng);
        let program = compile(&text);
        for assignment in 0..32 {
            let values: Vec<bool> = (0..5).map(|bit| assignment >> bit & 1 == 1).collect();
            let output = program.run(|name| values[NAMES.iter().position(|known| *known == name).unwrap()]);
            assert_eq!(output, [u32::from(plain(&values))], "{text} at {values:?}");
        }
    }
}

#[test]
fn not_binds_before_and_before_or() {
    let value = |formula| compile(formula).run(|name| name != "no")[0];
    let formulas = ["yes | no & no", "!no & no", "no & no | yes", "!!1 & !0", "'atleast' & \"it's\" & 'a''b' & é-1.x"];
    assert_eq!(formulas.map(value), [1, 0, 1, 1, 1]);
    assert_eq!(compile(formulas[4]).inputs(), ["atleast", "it's", "a'b", "é-1.x"]);
}

#[test]
fn a_formula_takes_a_multiplication_for_each_gate() {
    assert_eq!(counts("!a"), (1, 0, 0));
    assert_eq!(counts("a & b"), (1, 0, 1));
    assert_eq!(counts("!(a & !b) | (c & (d | !e) & f)"), (1, 4, 1));
}

#[test]
fn a_threshold_takes_no_more_than_the_paper_counts() {
    for (needed, terms) in (2..14).flat_map(|terms| (1..=terms).map(move |needed| (needed, terms))) {
        let nodes = (terms - needed + 1) * needed;
        assert_eq!(counts(&threshold(needed, terms, |term| format!("v{term}"))), (1, nodes - 2, 1));
        let over_formulas = threshold(needed, terms, |term| format!("a{term} & (b{term} | c{term})"));
        assert_eq!(counts(&over_formulas), (1, 3 * nodes - 2, 1));
    }
}

#[test]
fn a_branching_program_takes_one_for_each_node() {
    let (mut parity, mut ends) = (Branching::default(), [Node::REJECT, Node::ACCEPT]);
    for input in NAMES {
        ends = [parity.test(input, ends[0], ends[1]), parity.test(input, ends[1], ends[0])];
    }
    let Counts { loads, full, terminal, .. } = parity.compile(ends[0]).unwrap().counts();
    assert_eq!((loads, full, terminal), (1, 6, 2));
    assert_refused(Branching::default().compile(ends[0]), "another one's node");
}

#[test]
fn malformed_formulas_say_where() {
    let deep = "(".repeat(100_000);
    for (formula, cause) in [
        ("", "needs a name, ! or ( at character 1, where it ends"),
        ("a &", "at character 4"),
        ("é && b", "at character 4, where it has \"& b\""),
        ("a b", "needs &, | or the end"),
        ("(a | b", "needs &, | or )"),
        ("a)", "at character 2"),
        ("a ^ b", "at character 3"),
        ("atleast", "( after atleast"),
        ("atleast(a, b)", "the number that atleast needs"),
        ("atleast(1)", "a comma"),
        ("atleast(1, a,)", "a name"),
        ("atleast(3, a, b)", "atleast(3, …) over 2"),
        ("atleast(0, a)", "atleast(0, …) over 1"),
        ("atleast(99999999999999999999999, a)", "over 1"),
        ("a & 'b", "quote at character 5 is open"),
        ("a = 1", "inputs are bits"),
        (&deep, "levels deep"),
        (&deep.replace('(', "!"), "levels deep"),
    ] {
        assert_refused(Formula::parse(formula).and_then(|formula| formula.compile()), cause);
    }
    let nested = (0..20).fold("a".to_owned(), |inner, _| format!("atleast(2, b, {inner}, c)"));
    assert_refused(Formula::parse(&nested).unwrap().compile(), "more than 65536 multiplications");
}

#[test]
fn a_program_cannot_exceed_its_bound() {
    let mut builder = Builder::new();
    let large = (0..8).fold(builder.one(), |value, _| builder.add(value, value));
    assert_eq!(builder.clone().finish(&[large]).unwrap().run(|_| true), [256]);
    assert_refused(Builder::new().finish(&[large]), "another builder's value");
    let [_, product] = builder.split("a", large);
    assert_refused(builder.finish(&[product]), "above 255");
}
