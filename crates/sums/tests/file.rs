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
        ("name", "version = 2\nname", "upgrade veilsum"),
    ] {
        let message = Charter::parse(&GROUP.replace(from, to)).unwrap_err().to_string();
        assert!(message.contains(expected), "{to}: {message}");
    }
}
