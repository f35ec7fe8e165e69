//! The spellings of numbers and times, and what is refused as ambiguous.

use crate::common::{Read, assert_mentions, read};

fn task(step: &str, columns: &str) -> String {
    format!(
        "name = 't'\nstep = '{step}'\ntimezone = 'Europe/London'\n\
         measures.v = {{ decimals = 2, range = [-9e15, 9e15] }}\n[columns]\nstream = 'id'\ntime = 'at'\n{columns}"
    )
}

fn field(file: Read, position: usize) -> Vec<String> {
    file.readings.iter().map(|reading| reading.split(' ').nth(position).unwrap().to_owned()).collect()
}

fn numbers(delimiter: char, columns: &str, cells: &[&str]) -> Result<Read, String> {
    let rows = cells.iter().zip(1..).map(|(cell, id)| format!("{id}{delimiter}2024-01-01{delimiter}\"{cell}\"\n"));
    let file = format!("id{delimiter}at{delimiter}v\n{}", rows.collect::<String>());
    read(&task("1d", columns), &[file.as_bytes()], None)
}

fn times(step: &str, columns: &str, cells: &[&str]) -> Result<Vec<String>, String> {
    let file = format!("id;at;v\n{}", cells.iter().map(|cell| format!("a;{cell};1\n")).collect::<String>());
    read(&task(step, columns), &[file.as_bytes()], None).map(|file| field(file, 2))
}

#[test]
fn numbers_are_rounded_in_decimal_half_away_from_zero() {
    let cells = ["1.005", "-1.005", "2.675", "18.534999999999999999999", "8999999999999999.99", "1.5E-2", "+.5"];
    let file = numbers(',', "", &cells).unwrap();
    assert_eq!(file.notes, ["\"v\": 5 values rounded to 2 decimals"]);
    assert_eq!(field(file, 3), ["1.01", "-1.01", "2.68", "18.53", "8999999999999999.99", "0.02", "0.50"]);
}

#[test]
fn the_decimal_mark_is_decided_once_for_a_file() {
    let cases: [(char, &str, &[&str], &[&str]); 7] = [
        (';', "", &["1.234", "0,5"], &["1234.00", "0.50"]),
        (';', "", &["1,234", "0.5"], &["1234.00", "0.50"]),
        (',', "", &["1,234", "0,5"], &["1.23", "0.50"]),
        (';', "decimal_mark = ','", &["1,234"], &["1.23"]),
        (';', "", &["1\u{202f}234,5", "1'234", "\u{2212}3"], &["1234.50", "1234.00", "-3.00"]),
        (',', "", &["12,34,567.8", "(12.5)", "7-"], &["1234567.80", "-12.50", "-7.00"]),
        (',', "", &["1.234", "１２．５"], &["1.23", "12.50"]),
    ];
    for (delimiter, columns, cells, expected) in cases {
        assert_eq!(field(numbers(delimiter, columns, cells).unwrap(), 3), expected);
    }
    assert_mentions(&numbers(';', "", &["1,234"]).unwrap_err(), &["line 2", "decimal_mark"]);
    assert_mentions(&numbers(',', "", &["1.234", "1,5"]).unwrap_err(), &["line 2", "line 3 has a decimal comma"]);
    assert_mentions(&numbers(';', "", &["0,5", "0.5"]).unwrap_err(), &["line 3", "of line 2"]);
    assert_mentions(&numbers(',', "", &["1,234"]).unwrap().notes[0], &["thousands"]);
}

#[test]
fn what_is_not_a_number_is_never_read_as_one() {
    for cell in ["12 or 13", "M77", "1.2.3", "1,2,3", "inf", "0x10", "---", "1e", "12 5", "<5 W"] {
        assert_mentions(&numbers(',', "", &[cell]).unwrap_err(), &["line 2, column \"v\"", "not a number"]);
    }
    assert_mentions(&numbers(',', "", &[&"1e".repeat(100_000)]).unwrap_err(), &["not a number"]);
    assert_mentions(&numbers(',', "", &["1e400"]).unwrap_err(), &["outside the range"]);
}

#[test]
fn the_usual_spellings_of_a_time_agree() {
    let spellings = [
        "2024-07-13 14:30",
        "2024-07-13T14:30:59.9999999",
        "2024-07-13T13:30:00Z",
        "2024-07-13 09:30:00 -0400",
        "2024-07-13 13:30 UTC",
        "2024/7/13 14:30",
        "20240713T143000",
        "13/07/2024 14:30",
        "7/13/24 2:30:00 PM",
        "13.07.2024 14:30",
        "13-Jul-2024 14:30",
        "Saturday, July 13th, 2024 2:30 p.m.",
        "1720877400",
        "1720877400.25",
        "1720877400000",
        "1720877400000000",
        "1720877400000000000",
        "2024-07-13 14:30 BST",
    ];
    for spelling in spellings {
        assert_eq!(times("1m", "", &[spelling]).unwrap(), ["2024-07-13T14:30:00+01:00"], "{spelling}");
    }
}

#[test]
fn the_order_of_day_and_month_comes_from_any_row_or_from_the_task() {
    let first_day = |columns, cells: &[&str]| times("1d", columns, cells).map(|days| days[0][..10].to_owned());
    assert_eq!(first_day("", &["1/2/2024", "2024-06-01", "13/12/2024"]).unwrap(), "2024-02-01");
    assert_eq!(first_day("", &["1/2/2024", "12/13/2024"]).unwrap(), "2024-01-02");
    assert_eq!(first_day("time_format = '%m/%d/%Y'", &["01/02/2024"]).unwrap(), "2024-01-02");
    assert_mentions(&first_day("", &["1/2/2024"]).unwrap_err(), &["line 2, column \"at\"", "time_format"]);
    assert_mentions(&first_day("", &["13/2/2024", "2/13/2024"]).unwrap_err(), &["line 3", "line 2 has the day"]);
}

#[test]
fn a_time_that_cannot_be_told_is_refused() {
    let cases = [
        ("2023-02-29", "not a valid"),
        ("2024-01-01 25:00", "not a valid"),
        ("2024-01-01 10:00 EST", "Europe/London does not have"),
        ("2024-01-01 10:00 BST", "does not have at that time"),
        ("2024-01-01 24:00", "time_marks"),
        ("24-01-02", "which year"),
        ("45292", "spreadsheet"),
        ("2024-01-01 10:00-11:00", "interval"),
        ("soon", "not a date"),
        ("", "empty"),
    ];
    for (cell, part) in cases {
        assert_mentions(&times("1h", "", &[cell]).unwrap_err(), &["line 2, column \"at\"", part]);
    }
}

#[test]
fn the_hours_that_clocks_repeat_and_skip() {
    let repeated = ["2024-10-27 01:00", "2024-10-27 01:00"];
    let both = ["2024-10-27T01:00:00+01:00", "2024-10-27T01:00:00+00:00"];
    assert_mentions(&times("1h", "", &repeated).unwrap_err(), &["comes twice", "repeated_hour"]);
    assert_eq!(times("1h", "repeated_hour = 'file_order'", &repeated).unwrap(), both);
    let newest_first = times("1h", "repeated_hour = 'file_order'", &["2024-10-27 02:00", repeated[0]]);
    assert_eq!(newest_first.unwrap()[0], both[1]);
    let shuffled = times("1h", "repeated_hour = 'file_order'", &["2024-10-27 02:00", repeated[0], "2024-10-27 03:00"]);
    assert_mentions(&shuffled.unwrap_err(), &["line 3", "neither oldest first"]);
    assert_eq!(times("1h", "", &["2024-10-27 01:00 GMT", "2024-10-27 01:00 BST"]).unwrap(), both);
    assert_eq!(times("1h", "", &both).unwrap(), both);
    assert_eq!(times("1d", "", &repeated[..1]).unwrap(), ["2024-10-27T00:00:00+01:00"]);
    assert_mentions(&times("1h", "", &["2024-03-31 01:30"]).unwrap_err(), &["does not exist", "timezone"]);
}

#[test]
fn a_unit_is_read_past_only_if_the_whole_column_has_it() {
    let cases: [(&[&str], &[&str]); 5] = [
        (&["0.5 kWh", "0", "2KWH", "?", "unavailable"], &["0.50", "0.00", "2.00"]),
        (&["$1,200.50", "-$3", "$-4", "($5)"], &["1200.50", "-3.00", "-4.00", "-5.00"]),
        (&["1,5 €", "1.200 €"], &["1.50", "1200.00"]),
        (&["21.5°C", "-3 °C"], &["21.50", "-3.00"]),
        (&["1.5E-1 m3", "2 m3"], &["0.15", "2.00"]),
    ];
    for (cells, expected) in cases {
        assert_eq!(field(numbers(';', "", cells).unwrap(), 3), expected);
    }
    for cells in [["0.5 kWh", "500 Wh"], ["0.5 kWh", "500"], ["500", "5k"], ["$1", "€1"], ["1 mWh", "1 MWh"]] {
        assert_mentions(&numbers(',', "", &cells).unwrap_err(), &["line 3", "mixed units"]);
    }
}

#[test]
fn a_declared_missing_value_is_known_in_any_spelling() {
    let file = numbers(';', "missing = ['-999', 'ERR']", &["1,5", "-999", "-999,00", "err", "-999,5"]).unwrap();
    assert_mentions(&file.notes.concat(), &["3 values taken as missing"]);
    assert_eq!(field(file, 3), ["1.50", "-999.50"]);
}

#[test]
fn a_time_that_marks_an_end_belongs_to_the_interval_before_it() {
    let ends = |step, cells: &[&str]| times(step, "time_marks = 'end'\nrepeated_hour = 'file_order'", cells);
    assert_eq!(
        ends("1d", &["2024-01-01 24:00", "2024-01-03 00:00"]).unwrap(),
        ["2024-01-01T00:00:00+00:00", "2024-01-02T00:00:00+00:00"]
    );
    // An hour that ends as clocks change is written in the offset before that, or in the one after.
    for hours in [["01", "01", "02"], ["01", "02", "02"]] {
        let cells = hours.map(|hour| format!("2024-10-27 {hour}:00"));
        let starts = ["00:00:00+01:00", "01:00:00+01:00", "01:00:00+00:00"].map(|start| format!("2024-10-27T{start}"));
        assert_eq!(ends("1h", &cells.each_ref().map(String::as_str)).unwrap(), starts);
    }
    for end in ["2024-03-31 01:00", "2024-03-31 02:00"] {
        assert_eq!(ends("1h", &[end]).unwrap(), ["2024-03-31T00:00:00+00:00"]);
    }
    let same_date = ends("1h", &["2024-01-01 22:00", "2024-01-01 23:00", "2024-01-01 00:00"]);
    assert_mentions(&same_date.unwrap_err(), &["line 4", "24:00"]);
}
