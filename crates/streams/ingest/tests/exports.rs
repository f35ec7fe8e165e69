//! Kinds of export, through a draft that is given only what it asks for.

use veilsum_common::{Silent, fixed_point};
use veilsum_ingest::{Dataset, DraftOptions, draft_task_asking};
use veilsum_tabular::Source;
use veilsum_task::{Combine, Task};

use crate::common::assert_mentions;

fn table(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    (0..rows).fold(format!("{header}\n"), |file, number| file + &row(number) + "\n")
}

/// Each measure's name, first round, number of rounds and total. The draft must ask for `flags`, and for nothing else.
fn totals(file: &str, flags: &[&str], set: impl FnOnce(&mut DraftOptions)) -> Result<Vec<String>, String> {
    let (source, mut options, mut flags) =
        (Source::from_bytes("f", file.to_owned()), DraftOptions::default(), flags.iter());
    set(&mut options);
    let mut ask = |question: &veilsum_ingest::Question| {
        let flag = flags.next()?;
        question.choices.iter().position(|choice| choice.flag == *flag)
    };
    let draft = draft_task_asking("t", std::slice::from_ref(&source), None, &options, &mut ask)
        .map_err(|problem| problem.to_string())?;
    assert_eq!(flags.next(), None, "{}", draft.toml);
    let task = Task::parse(&draft.toml).unwrap();
    let source = source.of_stream(task.columns().stream.is_empty().then_some("home"));
    let streams = Dataset::read(&task, &[source], None, &Silent).unwrap().next_batch().unwrap().unwrap();
    let total = |(position, measure): (usize, &veilsum_task::Measure)| {
        let values = || streams.iter().flat_map(|stream| &stream.readings[position]);
        let total: f64 =
            fixed_point::format(values().map(|(_, units)| units).sum::<i64>(), measure.decimals).parse().unwrap();
        let first = task.calendar().format(values().map(|(round, _)| *round).min().unwrap());
        format!("{} {} {} {total}", measure.name, &first[5..16], values().count())
    };
    Ok(task.measures().iter().enumerate().map(total).collect())
}

fn hour(hour: usize) -> String {
    format!("2024-05-{:02} {:02}:00", 20 + hour / 24, hour % 24)
}

#[test]
fn what_is_plain_is_drafted_without_a_question() {
    let slots: String = (0..24).map(|slot| format!(",{slot}:00")).collect();
    let cases = [
        (
            table("When,Solar (Wh),Used (Wh)", 6, |n| format!("{},{},{}", hour(n), n % 3, 9 - n)),
            &["solar_wh 05-20T00:00 6 6", "used_wh 05-20T00:00 6 39"][..],
        ),
        (table("kWh, End, Start", 4, |n| format!("0.25, {}, {}", hour(n + 1), hour(n))), &["kwh 05-20T00:00 4 1"]),
        (table("meter;at;v", 4, |n| format!("A;{};{n};", hour(n))), &["v 05-20T00:00 4 6"]),
        (table("meter,at,v,Unit,Unit", 4, |n| format!("A,{},{n},kWh,W", hour(n))), &["v 05-20T00:00 4 6"]),
        (
            table("#group,true,false,false\n#datatype,string,dateTime,double\n,host,_time,_value", 4, |n| {
                format!(",A,{},{n}", hour(n))
            }),
            &["value 05-20T00:00 4 6"],
        ),
        (
            table("meter,at,use,cost", 4, |n| format!("A,{},{n}.5 kWh,£0.{n}", hour(n))),
            &["cost 05-20T00:00 4 0.6", "use 05-20T00:00 4 8"],
        ),
        (
            table("device,at,v", 4, |n| format!("A,{} CEST,{}", hour(n), ["1", "--", "2", "unknown"][n])),
            &["v 05-20T00:00 2 3"],
        ),
        (
            table(&format!("MPAN,Date{slots},Total"), 2, |n| format!("19,2024-05-2{n}{},60", ",2,3".repeat(12))),
            &["value 05-20T00:00 48 120"],
        ),
        (
            table("meter,at,Flow,v", 8, |n| format!("A,{},{}", hour(n / 2), ["Taken,3", "Given,1"][n % 2])),
            &["given 05-20T00:00 4 4", "taken 05-20T00:00 4 12"],
        ),
    ];
    for (file, expected) in cases {
        assert_eq!(totals(&file, &[], |_| {}).unwrap(), expected, "{file}");
    }
}

#[test]
fn evidence_for_another_reading_is_a_question_and_without_an_answer_an_error() {
    let register = |n: usize| format!("A,{},{}", hour(n), if n == 7 { 0 } else { 5000 + 2 * n });
    let cases = [
        (table("meter,Period end,v", 3, |n| format!("A,{},2", hour(n + 5))), "--time-marks end", "v 05-20T04:00 3 6"),
        (
            table("meter,Date,Hour,v", 24, |n| format!("A,2024-05-20,{},{}", n + 1, n % 2)),
            "--time-marks end",
            "v 05-20T00:00 24 12",
        ),
        (
            table("meter,at,v", 24, |n| format!("A,{},{}", hour(n + 1), n % 2)),
            "--time-marks end",
            "v 05-20T00:00 24 12",
        ),
        (
            table("meter,at,v", 4, |n| format!("A,{},{}", hour(n), ["1.5", "-9999.0", "2", "0"][n])),
            "--missing -9999",
            "v 05-20T00:00 3 3.5",
        ),
        (
            table("meter,at,v", 3, |n| format!("A,{},{}", hour(n), [7, 65535, 8][n])),
            "--not-missing 65535",
            "v 05-20T00:00 3 65550",
        ),
        (table("meter,at,v", 10, |n| format!("A,{},{n}", hour(n))), "--not-cumulative \"v\"", "v 05-20T00:00 10 45"),
        (table("meter,at,v", 13, register), "--cumulative \"v\"", "v 05-20T00:00 12 24"),
    ];
    for (file, flag, expected) in cases {
        assert_mentions(&totals(&file, &[], |_| {}).unwrap_err(), &[flag]);
        assert_eq!(totals(&file, &[flag], |_| {}).unwrap(), [expected], "{file}");
    }
}

#[test]
fn rows_that_share_a_time_get_the_flags_that_could_explain_them() {
    let revised =
        "meter,day,v,quality\nA,2024-05-20,9,guess\nA,2024-05-21,1,read\nA,2024-05-22,2,read\nA,2024-05-20,4,read\n";
    assert_mentions(&totals(revised, &[], |_| {}).unwrap_err(), &["--combine last", "--dimension \"quality\""]);
    assert_eq!(totals(revised, &[], |options| options.combine = Combine::Last).unwrap(), ["v 05-20T00:00 3 7"]);

    let doubled = table("user,at,steps", 6, |n| format!("u,2024-05-20 10:0{}:07,0.4", n / 2));
    let summed = |flag| totals(&doubled, &[flag], |options| options.combine = Combine::Sum).unwrap();
    assert_eq!(
        ["--repeats once", "--repeats each"].map(summed),
        [["steps 05-20T10:00 1 1.2"], ["steps 05-20T10:00 1 2.4"]]
    );

    let night = table("at,v", 4, |n| format!("2024-10-27 0{}:00,{n}", [3, 2, 2, 1][n]));
    let named = |options: &mut DraftOptions| options.streams_are_files = true;
    assert_mentions(&totals(&night, &[], named).unwrap_err(), &["--timezone ZONE --repeated-hour file_order"]);
    let local = totals(&night, &[], |options| {
        (options.timezone, options.repeated_hour_in_file_order, options.streams_are_files) =
            (Some("Europe/Oslo".into()), true, true);
    });
    assert_eq!(local.unwrap(), ["v 10-27T01:00 4 6"]);
}

#[test]
fn a_column_that_may_be_a_secret_is_split_by_only_when_asked() {
    let file = table("meter,at,side,v", 4, |n| format!("A,{},{}", hour(n), ["Import,3", "Export,1"][n % 2]));
    assert_mentions(
        &totals(&file, &[], |_| {}).unwrap_err(),
        &["--dimension \"side\"", "--split \"side\"", "servers may see"],
    );
    assert_eq!(
        totals(&file, &["--split \"side\""], |_| {}).unwrap(),
        ["export 05-20T01:00 2 2", "import 05-20T00:00 2 6"]
    );
    assert_eq!(totals(&file, &["--ignore \"side\""], |_| {}).unwrap(), ["v 05-20T00:00 4 8"]);
}

#[test]
fn each_likely_sentinel_is_asked_about() {
    let file = table("meter,at,v", 4, |n| format!("A,{},{}", hour(n), ["0.5", "-1", "65535", "2"][n]));
    assert_eq!(totals(&file, &["--not-missing -1", "--missing 65535"], |_| {}).unwrap(), ["v 05-20T00:00 3 1.5"]);
}
