//! `sum run` and `sum check`, as a user calls them.

#[allow(dead_code)]
use crate::common::{Folder, Ran, example};

fn run(rows: &str, more: &[&str]) -> Ran {
    Folder::new().veilsum_fed(&[&["sum", "run", "-", "--format=csv"], more].concat(), rows)
}

#[test]
fn both_schemes_print_the_header_and_exact_totals() {
    let rows = "id,a,=b\nx,1.5,-3074457345618258\ny,0.25,0\nz,-2,-3074457345618258\n";
    for scheme in [&["--scheme=pairwise"][..], &["--scheme=lattice"], &["--scheme=lattice", "--dealer"]] {
        assert_eq!(run(rows, scheme).stdout(), "a,'=b\n-0.25,-6148914691236516.00\n");
        let rounded = run("id;a\nx;1,5\ny;0,25\n", &[scheme, &["--decimals=1"]].concat());
        assert_eq!((&*rounded.stdout(), &*rounded.stderr), ("a\n1.8\n", "note: 1 value rounded to 1 decimal\n"));
    }
}

#[test]
fn pairwise_finishes_without_the_dropped_and_the_lattice_names_them() {
    let rows = std::fs::read_to_string(example("sum/hospitals.csv")).unwrap();
    for terms in ["--scheme=pairwise".into(), format!("--group={}", example("sum/group.toml"))] {
        let ran = run(&rows, &[&terms, "--drop", "east"]);
        assert_eq!(
            (&*ran.stdout(), &*ran.stderr),
            ("admitted,discharged,free\n66,71,41\n", "note: the totals are of 3 parties, without \"east\"\n")
        );
    }
    run(&rows, &["--group", &example("sum/group.toml"), "--drop=east,west"]).assert_refused("lacks \"east\", \"west\"");
    run(&rows, &["--scheme=pairwise", "--drop=east,west,north"]).assert_refused("it needs 3");
    run(&rows, &["--scheme=lattice", "--drop=east"]).assert_refused("lacks \"east\"");
    run(&rows, &["--scheme=pairwise", "--drop=East"]).assert_refused("\"East\" is not one of the parties");
}

#[test]
fn noise_needs_a_range_and_is_announced() {
    let rows = "id,a\nx,1\ny,2\n";
    run(rows, &["--scheme=lattice", "--epsilon=1"]).assert_misused("--range");
    let ran = run(rows, &["--scheme=lattice", "--epsilon=1e-6", "--range=-5,5"]);
    assert!(ran.stdout() != "a\n3\n" && ran.stderr.contains("standard deviation of about 20000000"), "{ran:?}");
}

#[test]
fn a_new_group_with_noise_needs_a_lifetime() {
    let (folder, group) = (Folder::new(), std::fs::read_to_string(example("sum/group.toml")).unwrap());
    let run = || folder.veilsum(&["sum", "run", &example("sum/hospitals.csv"), "--group=group.toml"]);
    let setup = || folder.veilsum(&["sum", "setup", "group.toml", "--dir=d", "--party=east"]);
    let check = || folder.veilsum(&["sum", "check", "group.toml", "--format=csv"]);
    folder.write("group.toml", &format!("{group}epsilon = 0.1\n"));
    folder.veilsum(&["sum", "deploy", "group.toml", "--dir=d"]).assert_refused("`lifetime = 3`");
    setup().assert_refused("`lifetime = 3`");
    assert!(!folder.path("d").exists() && check().stderr.contains("`lifetime = 3`") && run().status == 0);

    folder.write("group.toml", &format!("{group}epsilon = 0.1\nlifetime = 0.09"));
    run().assert_refused("does not pay for one label");
    folder.write("group.toml", &format!("{group}epsilon = 0.1\nlifetime = 3"));
    assert!(run().stderr.contains("epsilon 0.1 of its lifetime of 3") && check().stdout().contains("\nlabels,30,"));
    assert!(setup().stderr.contains("at most 30 labels"));
    assert!(folder.veilsum(&["sum", "status", "d", "--format=csv"]).stdout().contains("labels_left,30\n"));
    assert!(!folder.path("d/veilsum.db").exists());
}

#[test]
fn nothing_is_skipped_clipped_or_misread() {
    for (rows, cause) in [
        ("id,a\nx,1\ny,11\n", "line 3, column \"a\": 11 is outside the range [0, 10]"),
        ("id,a,b\nx,1,\ny,1,1\n", "the value is missing"),
        ("id,a\nx,1\ny,two\n", "is not a number"),
        ("id,a\nx,1\nx,2\n", "is also on line 2"),
        ("id,a\nx,1\n,2\n", "has no id"),
        ("x,1,7\ny,2,2\nz,3,3\n", "not a header"),
        ("id,a\nTotal,3\nx,1\ny,2\n", "looks like a total"),
        ("id,a\nx,1\n", "too few"),
        ("id,a\n", "no rows"),
        ("id;a\nx;1.234\ny;2.345\n", "--decimal-mark"),
        ("id\nx\ny\n", "at least one of values"),
    ] {
        run(rows, &["--scheme=pairwise", "--range=0,10"]).assert_refused(cause);
    }
    run("id,a\nx,9000000000000000000\ny,9000000000000000000\n", &["--scheme=pairwise"])
        .assert_refused("could overflow");
}

#[test]
fn doubtful_rows_and_columns_get_a_note_or_a_refusal() {
    for (rows, note) in [
        ("id,a,b\nx,1,2\ny,3,4\nSumme,4,6\n", "\"Summe\", equals the sum"),
        ("x,5,6\ny,3,4\nz,5,6\n", "taken for the header"),
        ("a,b\n1,2\n3,4\n", "is not added up"),
    ] {
        assert!(run(rows, &["--scheme=pairwise"]).stderr.contains(note), "{rows}");
    }
    assert_eq!(
        run("id,a\n\"Ana, NM\",1\ny,2\nz,4\n", &["--scheme=pairwise", "--drop=Ana, NM", "--range=0,4.5"]).stdout(),
        "a\n6.0\n"
    );

    let group = ["--group", &example("sum/group.toml")];
    let rows =
        |header: &str| format!("{header},admitted,discharged,free\n0,north,1,1,1\n1,south,1,1,1\n2,east,1,1,1\n");
    assert!([",ward", "ward,id"].iter().all(|header| run(&rows(header), &group).stdout().ends_with("3,3,3\n")));
    run(&rows("number,ward"), &group).assert_refused("is not one of the parties");
}

#[test]
fn rounding_that_changes_a_column_is_refused_unless_it_is_allowed() {
    let (small, terms) = ("id,a,b\nx,5,0.4\ny,5,0.4\nz,5,0.4\n", ["--scheme=pairwise", "--decimals=0"]);
    run(small, &terms).assert_refused("column \"b\": rounding to 0 decimals turns every value into 0");
    assert_eq!(run(small, &[&terms[..], &["--rounding=allow"]].concat()).stdout(), "a,b\n15,0\n");
    assert_eq!(run(small, &terms[..1]).stdout(), "a,b\n15.0,1.2\n");
    run("id,a\nx,4e-12\ny,4e-12\n", &terms[..1]).assert_refused("rounding to 9 decimals");
    let biased = String::from_iter((0..26).map(|party| format!("p{party},1.4\n")));
    run(&format!("id,a\n{biased}"), &terms).assert_refused("lowers the total by 10.4");

    let (folder, group) = (Folder::new(), std::fs::read_to_string(example("sum/group.toml")).unwrap());
    folder.write("row.csv", "day,admitted,discharged,free\nmonday,3,0.4,1\n");
    folder.veilsum(&["sum", "deploy", &example("sum/group.toml"), "--dir=d"]).stdout();
    folder.veilsum(&["sum", "send", "d/parties/east", "row.csv"]).assert_refused("rounding = \"allow\"");
    folder.write("allow.toml", &format!("{group}rounding = 'allow'"));
    let rows = "id,admitted,discharged,free\nnorth,1,0.4,1\nsouth,1,0.4,1\neast,1,0.4,1\n";
    let ran = run(rows, &["--group", folder.path("allow.toml").to_str().unwrap()]);
    assert!(ran.stdout().ends_with("\n3,0,3\n"));
}

#[test]
fn drop_outs_stop_short_of_leaving_one_honest_party() {
    let (folder, group) = (Folder::new(), std::fs::read_to_string(example("sum/group.toml")).unwrap());
    folder.write("group.toml", &group.replace("corrupt = 0.25", ""));
    let checked = folder.veilsum(&["sum", "check", "group.toml", "--format=csv"]);
    assert!(checked.stdout().contains("honest parties,2,") && checked.stderr.contains("0 drop-outs, and not 1"));
    folder
        .veilsum(&["sum", "run", &example("sum/hospitals.csv"), "--group=group.toml", "--drop=east"])
        .assert_refused("lacks \"east\"");
}

#[test]
fn check_shows_what_the_terms_come_to() {
    insta::assert_snapshot!(Folder::new().veilsum(&["sum", "check", &example("sum/group.toml")]).stdout());
}

#[test]
fn the_columns_can_be_named() {
    let rows = "town,a,site,b\nYork,1,x,$10\nHull,2,y,$20\nYork,4,z,$40\n";
    let named = |flags: &[&str]| run(rows, &[&["--scheme=pairwise", "--id=Site"], flags].concat());
    assert_eq!(named(&["--column=b", "--column=a"]).stdout(), "b,a\n70,7\n");
    named(&[]).assert_refused("--column");
    named(&["--column=a", "--column=A"]).assert_refused("named twice");
}
