//! The group's file.

use veilsum_sum::Charter;

const GROUP: &str = "name = 't'\nscheme = 'pairwise'\nparties = ['a', 'b', 'c']\nvalues = ['x', 'y']\n\
                     decimals = 2\nrange = [-0.07, 100]\nbeacon = 'drand'\n";

#[test]
fn keys_are_bound_to_the_terms_and_the_names_alone() {
    let digest = |text: &str| Charter::parse(text).unwrap().group().digest();
    assert_eq!(Charter::parse(GROUP).unwrap().group().terms().range, -7..=10_000);
    assert_eq!(
        digest(GROUP),
        digest(&format!("{GROUP}wait = '5s'\nepoch = '1h'\nout_of_range = 'clamp'\nrounding = 'allow'\ncorrupt = 0.5"))
    );
    for (from, to) in [
        ("'t'", "'u'"),
        ("'a', 'b'", "'b', 'a'"),
        ("'x', 'y'", "'y', 'x'"),
        ("100", "101"),
        ("name", "epsilon = 1\nname"),
    ] {
        assert_ne!(digest(GROUP), digest(&GROUP.replace(from, to)), "{to}");
    }
}

#[test]
fn mistakes_are_named() {
    for (from, to, expected) in [
        ("'pairwise'", "'slap'", "\"pairwise\" or \"lattice\""),
        ("'c'", "'a'", "\"a\" is empty or repeated"),
        ("'y'", "'X'", "\"X\" is empty or repeated"),
        ("-0.07", "-0.071", "up to 2 decimals"),
        ("-0.07", "101", "reversed"),
        ("100", "1e18", "overflow"),
        ("beacon = 'drand'", "", "missing key `beacon`"),
        ("name", "length = 2\nname", "in one way"),
        ("name", "drop_outs = 0.1\nname", "unknown key"),
        ("name", "dropouts = 10\nname", "not a fraction"),
        ("name", "wait = '1d'\nname", "at least ten times"),
        ("name", "lifetime = 3\nname", "has no `epsilon`"),
        ("name", "epsilon = 0.5\nlifetime = 0.4\nname", "does not pay for one label"),
        ("name", "epsilon = 1\nlifetime = inf\nname", "lifetime is out of range"),
        ("name", "epsilon = 1\nlifetime = nan\nname", "lifetime is out of range"),
        ("name", "epsilon = 1\nlifetime = -2\nname", "lifetime is out of range"),
        ("name", "version = 2\nname", "upgrade veilsum"),
    ] {
        let message = Charter::parse(&GROUP.replace(from, to)).unwrap_err().to_string();
        assert!(message.contains(expected), "{to}: {message}");
    }
}

#[test]
fn decimal_epsilons_add_up_exactly() {
    for (epsilon, lifetime, labels, spent) in [
        ("0.1", "0.3", 3, "0.3"),
        ("0.07", "7", 100, "7"),
        ("0.1", "0.299999999999", 2, "0.2"),
        ("10", "100", 10, "100"),
        ("0.3333333333333333", "1", 3, "0.9999999999999999"),
        ("1.2345678901234566e-9", "2e-9", 1, "0.0000000012345678901234566"),
        ("1e-9", "1e9", 10u64.pow(18), "1000000000"),
    ] {
        let charter = Charter::parse(&format!("{GROUP}epsilon = {epsilon}\nlifetime = {lifetime}")).unwrap();
        let budget = charter.budget().unwrap();
        assert_eq!((budget.labels_left(0), &*budget.spent(labels).to_string()), (Some(labels), spent));
        assert_eq!(budget.labels_left(labels + 1), Some(0));
    }
}
