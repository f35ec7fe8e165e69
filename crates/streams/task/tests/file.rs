//! The task file: what it means, and what it refuses.

use veilsum_task::{Domain, Task};

const TASK: &str = r#"
name = "homes"
step = "1d"
timezone = "Europe/London"

[columns]
stream = "id"
time = "day"

[attributes.tariff]
column = "stdorToU"
values = ["Std", "ToU"]

[attributes.occupants]
range = [0, 15]

[measures.kwh]
decimals = 3
range = [-0.001, 9_007_199_254_740.993]
"#;

fn changed(from: &str, to: &str) -> Result<Task, String> {
    assert!(TASK.contains(from), "{from}");
    Task::parse(&TASK.replacen(from, to, 1)).map_err(|problem| problem.to_string())
}

#[test]
fn attributes_concatenate_into_a_point_with_room_for_null() {
    let task = Task::parse(TASK).unwrap();
    assert_eq!(task.attributes()[0].domain, Domain::Integers(0..=15));
    assert_eq!(task.indexes()[0].tree_layouts()[0].tree.depth(), 5 + 2);
    assert_eq!(
        [task.points(&[3, 1]), task.points(&[16, 2])],
        [3 << 2 | 1, 16 << 2 | 2].map(|point| Some(vec![(point, 1)]))
    );
    assert_eq!([task.points(&[17, 0]), task.points(&[0, 3]), task.points(&[0])], [None, None, None]);
}

#[test]
fn bounds_are_read_as_written_and_not_as_floats() {
    let task = Task::parse(TASK).unwrap();
    assert_eq!(task.measures()[0].range, -1..=9_007_199_254_740_993);
    assert_eq!(task.measures()[0].range_text(), "[-0.001, 9007199254740.993]");
}

#[test]
fn the_digest_follows_meaning_and_not_spelling() {
    let digest = Task::parse(TASK).unwrap().digest();
    for (from, to) in [
        ("1d", "24h"),
        ("Europe/London", "europe/london"),
        ("stdorToU", "x"),
        ("\nname", "\u{feff}version = 1\nname"),
        ("[columns]", "[columns]\nignore = ['consent']"),
        ("decimals = 3", "decimals = 3\nrounding = 'allow'"),
    ] {
        assert_eq!(changed(from, to).unwrap().digest(), digest, "{to}");
    }
    for (from, to) in [
        ("homes", "flats"),
        ("1d", "2d"),
        ("London", "Paris"),
        ("\"ToU\"", "\"T\""),
        ("15", "14"),
        ("-0.001", "0"),
        ("= 3", "= 4"),
    ] {
        assert_ne!(changed(from, to).unwrap().digest(), digest, "{to}");
    }
}

#[test]
fn mistakes_are_named() {
    let cases = [
        ("decimals", "decimal", "line 18, column 1: unknown key `decimal`"),
        ("[measures.kwh]", "[secrecy]\n[measures.kwh]", "unknown key `secrecy`"),
        ("name = \"homes\"", "", "missing key `name`"),
        ("name =", "version = 2\nnew = 1\nname =", "format version 2"),
        ("\"1d\"", "1d", "line 3"),
        ("1d", "daily", "step: \"daily\" is not a step"),
        ("Europe/London", "London", "is not a time zone"),
        ("Europe/London", "Etc/Unknown", "is not a time zone"),
        ("\"id\"", "[]", "lists no column"),
        ("\"id\"", "5", "in quotes, or a list"),
        ("time = \"day\"", "", "`time` is missing"),
        ("time = \"day\"", "time = \"day\"\nlayout = \"wide\"", "remove `time`"),
        ("\"ToU\"]", "\" std\"]", "[attributes.tariff]: \" std\" is listed twice"),
        ("\"ToU\"]", "\"\"]", "is empty"),
        ("range = [0, 15]", "", "either some `values` or a `range`"),
        ("[0, 15]", "[15, 0]", "low bound and then a high one"),
        ("[0, 15]", "[0, 15, 20]", "low bound and then a high one"),
        ("[0, 15]", "[-9223372036854775808, 9223372036854775807]", "more than 2^32"),
        ("attributes.occupants", "attributes.Time", "empty or taken"),
        ("attributes.occupants", "attributes.KWH", "empty or taken"),
        ("-0.001", "-0.0001", "more decimals than the measure"),
        ("-0.001", "-inf", "not a finite number"),
        ("decimals = 3", "decimals = 9", "passes 2^62"),
        ("decimals = 3", "decimals = 19", "too many"),
        ("decimals = 3", "rounding = 'yes'", "`allow`"),
        ("[columns]", "[columns]\nignore = 'KWH'", "`ignore` lists \"kwh\", which the task reads"),
        ("[0, 15]", &format!("[{}]", "0,".repeat(2_000_001)), "limit of 2,000,000 items"),
        ("[0, 15]", &format!("[{}]", "{},".repeat(1_000_001)), "limit of 1,000,000 keys"),
        ("[0, 15]", &"\n".repeat(6_000_001), "limit of 6,000,000 spaces"),
    ];
    for (from, to, expected) in cases {
        let message = changed(from, to).unwrap_err();
        assert!(message.contains(expected), "{to}: {message}");
    }
}

#[test]
fn grace_and_retention_set_which_rounds_are_available_and_leave_the_digest_alone() {
    let head = "name = 't'\nstep = '1h'\ncolumns = { stream = 'id', time = 'at' }\nmeasures.v.range = [0, 1]\n";
    let task = |service: &str| Task::parse(&format!("{head}[service]\n{service}"));
    let (plain, set) = (task("").unwrap(), task("grace = '90m'\nretention = '3d'").unwrap());
    let now = plain.calendar().start(100) + 1;
    assert_eq!([&plain, &set, &task("grace = '0s'").unwrap()].map(|task| task.first_in_grace(now)), [99, 98, 100]);
    assert_eq!([plain.first_kept(now), set.first_kept(now)], [None, Some(24)]);
    assert_eq!(plain.digest(), set.digest());
    for wrong in ["grace = '1mo'", "grace = '2'", "grace = '2d'\nretention = '1d'", "retention = '0s'", "gace = '1d'"] {
        assert!(task(wrong).is_err(), "{wrong}");
    }
}

fn with_privacy(keys: &str) -> Result<Task, String> {
    changed("[columns]", &format!("privacy = {{ {keys} }}\n[columns]"))
}

#[test]
fn every_privacy_setting_is_checked_and_bound_to_the_keys() {
    let valid = [
        "mode = 'exact', min_streams = 1",
        "mode = 'exact', min_streams = 10",
        "mode = 'dp', epsilon = 4, period = '30d'",
        "mode = 'dp', epsilon = 4.5, period = '30d'",
        "mode = 'dp', epsilon = 4, period = '1mo'",
        "mode = 'dp', epsilon = 4, period = '1mo', delta = 1e-6",
        "mode = 'dp', epsilon = 4, period = '1mo', delta = 1e-7",
    ];
    let digests = valid.map(|keys| with_privacy(keys).unwrap().digest());
    assert_eq!(std::collections::HashSet::from(digests).len(), valid.len());
    assert_eq!(with_privacy("mode = 'dp', epsilon = 40e-1, period = '720h'").unwrap().digest(), digests[2]);

    for (keys, expected) in [
        ("", "missing key `mode`"),
        ("mode = 'noisy'", "expected `exact` or `dp`"),
        ("mode = 'exact'", "`min_streams` is missing"),
        ("mode = 'exact', min_streams = 0", "is not from 1"),
        ("mode = 'exact', min_streams = 5, epsilon = 1", "adds no noise"),
        ("mode = 'dp', min_streams = 5, epsilon = 1, period = '1d'", "has no `min_streams`"),
        ("mode = 'dp', period = '1d'", "`epsilon` is missing"),
        ("mode = 'dp', epsilon = 1", "`period` is missing"),
        ("mode = 'dp', epsilon = 0, period = '1d'", "is not an epsilon"),
        ("mode = 'dp', epsilon = inf, period = '1d'", "is not an epsilon"),
        ("mode = 'dp', epsilon = 1, period = 'month'", "is not a period"),
        ("mode = 'dp', epsilon = 1, period = '12h'", "shorter than a round"),
        ("mode = 'dp', epsilon = 1, period = '1d', delta = 0", "is not a delta"),
        ("mode = 'dp', epsilon = 1, period = '1d', delta = 0.5", "is not a delta"),
    ] {
        let message = with_privacy(keys).unwrap_err();
        assert!(message.contains(expected), "{keys}: {message}");
    }
}

#[test]
fn periods_share_out_the_rounds_and_only_their_first_takes_a_re_enrolment() {
    for (step, period) in [("1d", "1mo"), ("1w", "1mo"), ("30m", "1d"), ("7h", "30d")] {
        let task = changed(
            "step = \"1d\"",
            &format!("step = '{step}'\nprivacy = {{ mode = 'dp', epsilon = 1, period = '{period}' }}"),
        );
        let task = task.unwrap();
        let budget = task.budget().unwrap();
        for round in -200..5000 {
            let rounds = budget.rounds_of(budget.period_of(round));
            assert!(rounds.contains(&round) && rounds.end == budget.rounds_of(budget.period_of(round) + 1).start);
            assert_eq!(task.check_re_enrolment(round).is_ok(), round == rounds.start);
        }
    }
}

fn with_consent(keys: &str) -> Result<Task, String> {
    changed("[columns]", &format!("consent = {{ {keys} }}\n[columns]"))
}

#[test]
fn bad_policies_are_named() {
    let [one_of, weight, below, between] = [
        "kind = 'one_of', max = 2",
        "kind = 'weight', max = 2, max_weight = 3",
        "kind = 'below', range = [0, 9]",
        "kind = 'between', range = [0, 9]",
    ];
    for (keys, cell, expected) in [
        ("kind = 'equals'", "a|b", "has 2 labels"),
        (one_of, "a| A", "is repeated"),
        (one_of, "a|", "is not a label"),
        (one_of, "a=2", "is not a label"),
        (weight, "a=1|a=2", "is repeated"),
        (weight, "a", "with a weight from 1 to 3"),
        (weight, "a=0", "with a weight from 1 to 3"),
        (weight, "a=4", "with a weight from 1 to 3"),
        (below, "4.5", "is not a threshold"),
        (below, "1..4", "is not a threshold"),
        (between, "40..10", "is reversed"),
        (between, "4", "is not an interval"),
        (between, "1...4", "is not an interval"),
    ] {
        let message = with_consent(keys).unwrap().consent().unwrap().codes(cell).unwrap_err().to_string();
        assert!(message.contains(expected), "{cell}: {message}");
    }
}

#[test]
fn bad_layouts_are_named() {
    for (from, to, expected) in [
        ("[columns]", "consent.kind = 'one_of'\n[columns]", "give this kind `max`"),
        ("[columns]", "consent = { kind = 'below', range = [0, 9], max = 2 }\n[columns]", "do not fit the kind"),
        ("[columns]", "consent = { kind = 'one_of', max = 0 }\n[columns]", "max = 0 is out of range"),
        ("[columns]", "consent = { kind = 'equals', column = 'occupants' }\n[columns]", "would let queries read it"),
        ("[columns]", "consent = { kind = 'equals', scheme = 'lattice' }\n[columns]", "cannot hold a total"),
        ("[columns]", "indexes = [{ attributes = ['tarif'] }]\n[columns]", "no attribute \"tarif\""),
        ("[columns]", "indexes = [{ attributes = ['tariff'] }]\n[columns]", "\"occupants\" is in no index"),
        ("decimals = 3", "decimals = 3\nbuckets = [1, 1]", "not above the one before"),
        ("decimals = 3", "decimals = 3\nbuckets = [-1]", "outside the range"),
        ("[columns]", "consent = { kind = 'equals', column = 'id' }\n[columns]", "which servers see"),
        ("decimals = 3", "decimals = 3\nvariance = true", "square would pass"),
    ] {
        let message = changed(from, to).unwrap_err();
        assert!(message.contains(expected), "{to}: {message}");
    }
}

#[test]
fn lattice_parameters_follow_the_bounds() {
    let dimension = |high: u64, readings: &str| {
        let task = TASK.replace("[-0.001, 9_007_199_254_740.993]", &format!("[0, {high}]")).replace("decimals = 3", "");
        let task = Task::parse(&format!("{task}[consent]\nkind = 'equals'\nscheme = 'lattice'\n{readings}")).unwrap();
        task.lattice().unwrap().parameters().dimension()
    };
    let dimensions =
        [(100, "max_readings = 1000"), (100, "max_readings = 10000"), (9, ""), (400_000, ""), (1 << 40, "")];
    assert_eq!(dimensions.map(|(high, readings)| dimension(high, readings)), [384, 576, 800, 1376, 1376]);
}

#[test]
fn a_boolean_is_not_two_categories_that_are_spelt_like_it() {
    let with = |values: &str| changed(r#"["Std", "ToU"]"#, values);
    let [boolean, reversed, text] =
        ["[true, false]", "[false, true]", "['false', 'true']"].map(|own| with(own).unwrap());
    assert!(boolean.attributes()[1].is_boolean() && !text.attributes()[1].is_boolean());
    assert_eq!(boolean.digest(), reversed.digest());
    assert_ne!(boolean.digest(), text.digest());
    for values in ["[true]", "[true, true]", "[true, 'maybe']", "[1, 2]"] {
        assert!(with(values).unwrap_err().contains("values = [true, false]"), "{values}");
    }
}
