//! Whole files as people save them: encodings, delimiters, layouts, and rows that disagree.

use crate::common::{assert_mentions, read};

const TASK: &str = r#"
    name = "t"
    step = "1d"
    columns = { stream = "id", time = "day" }
    attributes.town = { values = ["Orléans", "NA"] }
    measures.kwh = { decimals = 2, range = [-10, 2000] }
"#;
const PLAIN: &str = "id,day,town,kwh\n007,2024-03-01,Orléans,1.5\n007,2024-03-02,Orléans,1234.25\n7,2024-03-01,NA,-2\n";
const EXPECTED: [&str; 3] = [
    "007 [0] 2024-03-01T00:00:00+00:00 1.50",
    "007 [0] 2024-03-02T00:00:00+00:00 1234.25",
    "7 [1] 2024-03-01T00:00:00+00:00 -2.00",
];

fn with_kwh(settings: &str) -> String {
    TASK.replace("decimals = 2,", &format!("decimals = 2, {settings},"))
}

#[test]
fn every_way_of_saving_one_table_reads_alike() {
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let marked = format!("\u{feff}{PLAIN}");
    let files: [Vec<u8>; 16] = [
        PLAIN.into(),
        PLAIN.trim_end().into(),
        PLAIN.replace('\n', "\r\n").into(),
        PLAIN.replace('\n', "\r").into(),
        PLAIN.replace('\n', "\n\n,,,\n").into(),
        PLAIN.replace(',', "\t").into(),
        PLAIN.replace(',', "|").into(),
        PLAIN.replace(',', ";").replace('.', ",").replace("1234", "1.234").into(),
        PLAIN.replace("1234.25", "\"1,234.25\"").into(),
        PLAIN.replace(',', " ,  ").to_uppercase().into(),
        PLAIN.replace('é', "e\u{301}").into(),
        format!("Meter export, March\n\n{PLAIN}").into(),
        marked.clone().into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        "kwh,note,town,day,id\n1234.25,\"a,\nb\",Orléans,2024-03-02,007\n-2,,NA,2024-03-01,7\n1.5,,Orléans,2024-03-01,007"
            .into(),
    ];
    for (case, file) in files.iter().enumerate() {
        assert_eq!(read(TASK, &[file], None).unwrap().readings, EXPECTED, "case {case}");
    }
}

#[test]
fn overlapping_files_count_exact_repeats_once_and_say_so() {
    let second = "id;day;town;kwh\n7;1 Mar 2024;na;-2,00\n";
    let both = read(TASK, &[PLAIN.as_bytes(), second.as_bytes()], None).unwrap();
    assert_eq!(both.readings, EXPECTED);
    assert_eq!(both.notes, ["\"kwh\": 1 exact repeat counted once"]);
}

#[test]
fn a_missing_value_is_no_reading_and_conflicts_with_nothing() {
    let rows: String = ["", "Null", "NA", "nan", "#N/A"].map(|cell| format!("7,2024-03-01,NA,{cell}\n")).concat();
    let file = read(TASK, &[format!("{PLAIN}{rows}").as_bytes()], None).unwrap();
    assert_eq!(file.readings, EXPECTED);
    assert_eq!(file.notes, ["1.csv: skipped 5 rows with every value missing, first at line 5"]);
}

#[test]
fn a_wrong_row_is_named_with_its_line_column_and_fix() {
    let cases: [(&str, &[&str]); 9] = [
        ("8,2024-03-01,NA,2000.01", &["column \"kwh\"", "outside the range", "out_of_range = \"clamp\""]),
        ("8,2024-03-01,Paris,1", &["column \"town\"", "\"Paris\" is not one of", "extend `values`"]),
        ("7,2024-03-01,NA,3", &["column \"kwh\"", "two values", "1.csv, line 4", "combine = \"sum\""]),
        ("7,2024-03-01 12:00,NA,-2", &["two values", "shorten `step`"]),
        ("7,2024-03-02,Orléans,1", &["column \"town\"", "another \"town\"", "line 4"]),
        (",2024-03-02,NA,1", &["column \"id\"", "empty"]),
        ("8,2024-03-02,NA,1,5", &["column 5", "double quotes"]),
        ("8,2024-03-02", &["column 3", "cut short"]),
        ("8,2024-03-02,\"NA,1", &["column 3", "never closed"]),
    ];
    for (row, parts) in cases {
        let message = read(TASK, &[format!("{PLAIN}{row}\n").as_bytes()], None).unwrap_err();
        assert_mentions(&message, &[&["1.csv, line 5", "\n  fix: "], parts].concat());
    }
}

#[test]
fn a_file_that_is_no_table_is_refused() {
    let cases: [(&[u8], &str); 4] = [
        (b"", "empty"),
        (b"PK\x03\x04....", "workbook"),
        (b"id,day,town,energy\n1,2024-03-01,NA,1\n", "no column \"kwh\""),
        (b"id,day,town,kwh,KWH\n1,2024-03-01,NA,1,2\n", "both headed"),
    ];
    for (file, part) in cases {
        assert_mentions(&read(TASK, &[file], None).unwrap_err(), &["1.csv", part]);
    }
}

#[test]
fn sums_are_clamped_after_adding_and_counted() {
    let file = "id,day,town,kwh\na,2024-03-01 01:00,,1500\na,2024-03-01 02:00,,1500\na,2024-03-02,,3000\na,2024-03-02,,-2000\n";
    let clamped = read(&with_kwh("combine = 'sum', out_of_range = 'clamp'"), &[file.as_bytes()], None).unwrap();
    assert_eq!(
        clamped.readings,
        ["a [2] 2024-03-01T00:00:00+00:00 2000.00", "a [2] 2024-03-02T00:00:00+00:00 1000.00"]
    );
    assert_mentions(&clamped.notes[0], &["1 value clamped"]);
    let refused = read(&with_kwh("combine = 'sum'"), &[file.as_bytes()], None).unwrap_err();
    assert_mentions(&refused, &["line 3", "total of 3000.00"]);
}

#[test]
fn attributes_come_from_the_streams_file() {
    let file = b"id,day,kwh\n007,2024-03-01,1.5\n007,2024-03-02,1234.25\n7,2024-03-01,-2\n";
    assert_eq!(read(TASK, &[file], Some("ID;Town\n7;NA\n007;orléans\n8;\n")).unwrap().readings, EXPECTED);
    let absent = read(TASK, &[file], Some("id,town\n7,NA\n")).unwrap_err();
    assert_mentions(&absent, &["1.csv, line 2, column \"id\"", "not in streams.csv", "007 is not 7"]);
    assert_mentions(&read(TASK, &[file], Some("id,town\n007,\n7,NA\n7,\n")).unwrap_err(), &["streams.csv, line 4"]);
    // The rows of a stream that has no readings are not looked at.
    assert_eq!(read(TASK, &[file], Some("id,town\n7,NA\n007,orléans\n8,Nowhere\n8,\n")).unwrap().readings, EXPECTED);
    assert_mentions(&read(TASK, &[file], None).unwrap_err(), &["--streams"]);
}

#[test]
fn the_wide_layout_takes_rounds_from_its_headers() {
    let task = TASK.replace("time = \"day\"", "layout = \"wide\"");
    let file = "id,Lat,town,3/1/24,3/2/24,3/13/24\n007,47.9,Orléans,1.5,1234.25,\n7,0,NA,-2,NA,\n";
    let wide = read(&task, &[file.as_bytes()], None).unwrap();
    assert_eq!(wide.readings, EXPECTED);
    assert_mentions(&wide.notes[0], &["not read", "\"Lat\""]);
    let wrong = read(&task, &[file.replace("1234.25", "lots").as_bytes()], None).unwrap_err();
    assert_mentions(&wrong, &["line 2, column \"3/2/24\""]);
}

#[test]
fn the_parts_of_a_composite_id_stay_apart() {
    let task = TASK.replace("stream = \"id\"", "stream = ['a', 'b']");
    let file = read(&task, &[b"a,b,day,town,kwh\n1,,2024-03-01,,1\n,1,2024-03-01,,2\n"], None).unwrap();
    let ids: Vec<&str> = file.readings.iter().map(|reading| reading.split(' ').next().unwrap()).collect();
    assert_eq!(ids, ["\u{1f}1", "1\u{1f}"]);
}

#[test]
fn rows_that_slipped_behind_an_empty_last_cell_are_refused() {
    let cases = [
        ("note\na,2024-03-01,,1.5,\nb,2024-03-01,,1,234.5,\n", "line 3"),
        ("note\nb,2024-03-01,,1,234.5,\na,2024-03-01,,1.5,\n", "line 2"),
        ("\na,2024-03-01,,1,5\n", "line 2"),
        ("note\na,2024-03-01,,1,\"\nb,2024-03-01,,2,\"\n", "line 2"),
    ];
    for (rest, line) in cases {
        assert_mentions(&read(TASK, &[format!("id,day,town,kwh,{rest}").as_bytes()], None).unwrap_err(), &[line]);
    }
}

#[test]
fn a_column_of_consent_is_refused_unless_the_task_says_what_it_is() {
    let with = |header: &str| PLAIN.replace('\n', ",\n").replacen(",\n", &format!(",{header}\n"), 1);
    for header in ["consent", "CONSENT", "has_consent", "ConsentGiven"] {
        let (file, streams) = (with(header), format!("id,{header}\n007,\n7,study\n"));
        let ignoring = TASK.replace("time = \"day\"", &format!("time = \"day\", ignore = ['{header}']"));
        for (files, streams, place) in [
            ([PLAIN.as_bytes(), file.as_bytes()], None, "2.csv, line 1"),
            ([PLAIN.as_bytes(); 2], Some(&*streams), "streams.csv, line 1"),
        ] {
            let fix = format!("ignore = [\"{header}\"]");
            assert_mentions(&read(TASK, &files, streams).unwrap_err(), &[place, "no [consent]", &fix]);
            assert_eq!(read(&ignoring, &files, streams).unwrap().readings, EXPECTED);
        }
    }
}

#[test]
fn rounding_that_changes_a_column_is_refused_unless_it_is_allowed() {
    let days = |month: u32, kwh: &str| {
        let rows = (1..=20).map(|day| format!("a,2024-{month:02}-{day:02},,{kwh}\n"));
        format!("id,day,town,kwh\n{}", rows.collect::<String>())
    };
    let (tiny, low, also_low, high) = (days(1, "0.004"), days(1, "0.014"), days(2, "0.014"), days(2, "0.016"));
    for (files, harm) in
        [(vec![&tiny], "turns every value into 0"), (vec![&low, &also_low], "lowers the total by 0.16")]
    {
        let files: Vec<&[u8]> = files.iter().map(|file| file.as_bytes()).collect();
        for task in [TASK, &with_kwh("combine = 'sum'")] {
            assert_mentions(&read(task, &files, None).unwrap_err(), &["\"kwh\"", harm, "rounding = \"allow\""]);
        }
        assert_mentions(&read(&with_kwh("rounding = 'allow'"), &files, None).unwrap().notes[0], &["rounded"]);
    }
    let cancelling = read(TASK, &[low.as_bytes(), high.as_bytes()], None).unwrap();
    assert_eq!(cancelling.notes, ["\"kwh\": 40 values rounded to 2 decimals"]);
}

#[test]
fn a_row_of_too_many_cells_is_refused() {
    let file = format!("{PLAIN}{}\n", "a,".repeat(1 << 23));
    assert_mentions(&read(TASK, &[file.as_bytes()], None).unwrap_err(), &["line 5", "limit of 8,388,608 cells"]);
}

#[test]
fn rows_are_combined_and_then_rounded_once() {
    let rows = ["01:00,,0.004", "03:00,,0.004", "02:00,,7.004", "03:00,,1.004", "04:00,,?"];
    let file = format!("id,day,town,kwh\n{}", rows.map(|row| format!("a,2024-03-01 {row}\n")).concat());
    let ways =
        [("sum", "8.02"), ("mean", "2.00"), ("last", "1.00"), ("min", "0.00"), ("max", "7.00"), ("count", "5.00")];
    for (way, value) in ways.into_iter().chain([("count', column = 'kwh", "4.00")]) {
        let task = with_kwh(&format!("rounding = 'allow', combine = '{way}'"));
        let task = if way == "count" { task.replace("rounding = 'allow'", "repeats = 'each'") } else { task };
        assert_eq!(
            read(&task, &[file.as_bytes()], None).unwrap().readings,
            [format!("a [2] 2024-03-01T00:00:00+00:00 {value}")],
            "{way}"
        );
    }
    let crumbs: String = (0..50).map(|second| format!("a,2024-03-01 10:00:{second:02},,0.004\n")).collect();
    let summed = read(&with_kwh("combine = 'sum'"), &[format!("id,day,town,kwh\n{crumbs}").as_bytes()], None).unwrap();
    assert_eq!((&summed.readings[0][32..], summed.notes.len()), ("0.20", 0));
}

#[test]
fn the_task_must_say_what_exact_repeats_are_before_they_are_added_or_counted() {
    let task = |keys: &str| {
        format!(
            "{}measures.orders = {{ range = [0, 9], combine = 'count'{keys} }}",
            with_kwh(&format!("combine = 'sum'{keys}"))
        )
    };
    let values = |keys: &str, amounts: &[u8]| {
        let rows: String = amounts.iter().map(|amount| format!("a,2024-03-01,,{amount}\n")).collect();
        let file = read(&task(keys), &[format!("id,day,town,kwh\n{rows}").as_bytes()], None)?;
        Ok::<_, String>(Vec::from_iter(file.readings.iter().map(|reading| &reading[32..])).join(" "))
    };
    assert_eq!(values("", &[5, 7]).unwrap(), "12.00 2");
    assert_mentions(
        &values("", &[5, 7, 5]).unwrap_err(),
        &["line 4", "line 2", "repeats = \"once\"", "repeats = \"each\""],
    );
    assert_eq!(values(", repeats = 'once'", &[5, 7, 5]).unwrap(), "12.00 2");
    assert_eq!(values(", repeats = 'each'", &[5, 7, 5]).unwrap(), "17.00 3");
}

#[test]
fn where_picks_each_measures_rows_also_in_the_hour_that_comes_twice() {
    let task = "name = 't'\nstep = '1h'\ntimezone = 'Europe/Paris'\ncolumns = { stream = 'id', time = 'at', repeated_hour = 'file_order' }\n\
                measures.fed = { column = 'v', range = [0, 9], where = { flow = 'Export' } }\n\
                measures.used = { column = 'v', range = [0, 9], where = { flow = ['day', 'night'] } }";
    let rows =
        ["03:00,Night,1", "02:00,export,2", "02:00,night,3", "02:00,reactive,n/a!", "02:00,EXPORT,4", "02:00,day,5"];
    let text = format!("id,at,flow,v\n{}", rows.map(|row| format!("a,2024-10-27 {row}\n")).concat());
    let file = read(task, &[text.as_bytes()], None).unwrap();
    let expected = ["02:00:00+02:00 4", "02:00:00+01:00 2", "02:00:00+02:00 5", "02:00:00+01:00 3", "03:00:00+01:00 1"];
    assert_eq!(file.readings, expected.map(|reading| format!("a [] 2024-10-27T{reading}")));
    assert_eq!(read(task, &[text.as_bytes(); 2], None).unwrap().readings, file.readings);
    assert_mentions(&file.notes[0], &["1 row that no measure's `where` picks", "\"reactive\" at line 5"]);
}

#[test]
fn a_row_of_slots_follows_the_clocks() {
    let day = |marks: &str, date: &str, headers: Vec<String>, cells: &[&str]| {
        let task = format!(
            "name = 't'\nstep = '1h'\ntimezone = 'Europe/Paris'\nmeasures.v.range = [0, 9]\n[columns]\nstream = 'id'\ntime = 'day'\nlayout = 'slots'\n{marks}"
        );
        let file =
            read(&task, &[format!("id,day,{}\na,{date},{}\n", headers.join(","), cells.join(",")).as_bytes()], None)?;
        Ok::<_, String>((file.readings.len(), file.readings.last().unwrap()[5..].to_owned()))
    };
    let clock = |hours: std::ops::Range<u8>| Vec::from_iter(hours.map(|hour| format!("{hour:02}:00")));
    let numbered = |count: u8| Vec::from_iter((1..=count).map(|hour| format!("H{hour}")));
    let whole = Ok((24, "2024-01-13T23:00:00+01:00 1".into()));
    assert_eq!(day("", "2024-01-13", clock(0..24), &["1"; 24]), whole);
    assert_eq!(day("", "2024-01-13", numbered(24), &["1"; 24]), whole);
    assert_eq!(day("time_marks = 'end'", "2024-01-13", clock(1..25), &["1"; 24]), whole);
    assert_eq!(day("time_marks = 'end'", "2024-01-13", [clock(1..24), clock(0..1)].concat(), &["1"; 24]), whole);
    assert_mentions(&day("", "2024-01-13", clock(1..25), &["1"; 24]).unwrap_err(), &["time_marks"]);
    assert_eq!(day("", "2024-10-27", numbered(25), &["1"; 25]), Ok((25, "2024-10-27T23:00:00+01:00 1".into())));
    assert_eq!(day("", "2024-03-31", clock(0..24), &["0"; 24]), Ok((23, "2024-03-31T23:00:00+02:00 0".into())));
    assert_mentions(&day("", "2024-03-31", clock(0..24), &["1"; 24]).unwrap_err(), &["\"02:00\"", "no such slot"]);
}

#[test]
fn times_that_are_headed_as_ends_are_refused_until_the_task_says_what_they_mark() {
    let file = PLAIN.replace("day", "End date");
    let first = |keys: &str| {
        let task = TASK.replace("\"day\"", &format!("'End date'{keys}"));
        read(&task, &[file.as_bytes()], None).map(|file| file.readings[0][8..18].to_owned())
    };
    assert_mentions(&first("").unwrap_err(), &["line 1", "\"End date\"", "time_marks"]);
    assert_eq!(first(", time_marks = 'end'").unwrap(), "2024-02-29");
    assert_eq!(first(", time_marks = 'start'").unwrap(), "2024-03-01");
}
