//! A drafted task reads the files that it was drafted from, and tells on none of their streams.

use veilsum_ingest::{DraftOptions, draft_task, draft_task_with};
use veilsum_tabular::Source;
use veilsum_task::Task;

use crate::common::{assert_mentions, read};

/// The draft and then its warnings, or the problem. The files are called 1.csv, 2.csv and so on.
fn draft_with(files: &[&str], set: impl FnOnce(&mut DraftOptions)) -> Result<(String, String), String> {
    let source = |(text, number): (&&str, u32)| Source::from_bytes(&format!("{number}.csv"), (*text).to_owned());
    let (sources, mut options) = (Vec::from_iter(files.iter().zip(1..).map(source)), DraftOptions::default());
    set(&mut options);
    let draft = draft_task_with("t", &sources, None, &options).map_err(|problem| problem.to_string())?;
    Ok((draft.toml, draft.warnings.join("\n")))
}

#[track_caller]
fn refusal(files: &[&str]) -> String {
    draft_with(files, |_| {}).unwrap_err()
}

fn table(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    (0..rows).fold(format!("{header}\n"), |file, number| file + &row(number) + "\n")
}

/// Two days of each meter, with its cells of `header`.
fn fleet(header: &str, meters: usize, cells: impl Fn(usize) -> String) -> String {
    let row = |row: usize| format!("m{},2024-01-0{},{row}.5,{}", row / 2, 1 + row % 2, cells(row / 2));
    table(&format!("meter,day,kwh,{header}"), 2 * meters, row)
}

/// The draft, after checking that it reads `count` values.
fn draft(file: &str, streams: Option<&str>, count: usize) -> String {
    let source = |text: &str| Source::from_bytes("file.csv", text.to_owned());
    let draft = draft_task("my \"data\"", &[source(file)], streams.map(source).as_ref(), None).unwrap();
    assert_mentions(draft.warnings.last().unwrap(), &["a task is public"]);
    let read = read(&draft.toml, &[file.as_bytes()], streams).unwrap();
    assert_eq!(read.readings.len(), count, "{}", draft.toml);
    assert!(read.notes.iter().all(|note| !note.contains("rounded")), "{:?}", read.notes);
    draft.toml
}

#[test]
fn the_suggested_privacy_is_dp_and_can_be_deployed_at_any_step() {
    let file = "meter,day,kwh\na,2020-01-01,1.5\nb,2020-01-01,2.5\n";
    for step in ["15m", "1d", "4w", "30d", "1mo", "31d", "5w", "3mo"] {
        let (toml, _) = draft_with(&[file], |options| options.step = Some(step.into())).unwrap();
        assert!(Task::parse(&toml).unwrap().privacy().is_none());
        let (before, section) = toml.split_once("# [privacy]").unwrap();
        let task = Task::parse(&format!("{before}[privacy]{}", section.replace("\n# ", "\n"))).unwrap();
        assert!(task.budget().is_some() && task.check_deployable().is_ok(), "{step}");
    }
}

#[test]
fn long_files_with_attributes_beside_them() {
    let streams = Some(include_str!("../../../../examples/homes.csv"));
    let file = include_str!("../../../../examples/readings.csv");
    let values = file.lines().skip(1).map(|row| if row.ends_with(',') { 1 } else { 2 }).sum();
    let parts = ["step = \"1d\"", "stream = \"meter\"", "[attributes.tariff]", "[measures.kwh]", "decimals = 3"];
    assert_mentions(&draft(file, streams, values), &parts);
}

#[test]
fn a_composite_id_a_short_step_and_awkward_headers() {
    let file = "site;line;Time;Net \"load\" (kW)\nx;a;13.01.2024 00:00;-1,5\nx;b;13.01.2024 00:00;2\n\
                y;a;13.01.2024 00:00;3\nx;a;13.01.2024 00:30;4\nx;b;13.01.2024 00:30;5\ny;a;13.01.2024 01:00;6\n";
    assert_mentions(&draft(file, None, 6), &["step = \"30m\"", "stream = [\"site\", \"line\"]"]);
}

#[test]
fn wide_files() {
    let row = |row: usize| format!("c{row},{},1,,{row}", ["North", "South"][row % 2]);
    let file = table("site_id,state,1/12/20,1/13/20,1/14/20", 8, row);
    assert_mentions(&draft(&file, None, 16), &["layout = \"wide\"", "stream = \"site_id\"", "[attributes.state]"]);
}

#[test]
fn dates_apart_from_times_codes_and_tiny_values() {
    let row =
        |row: usize| format!("2024-01-0{},0{}:00,m{},02130,0.0000001{}", 1 + row / 2 % 2, row % 2, row / 4, row % 3);
    let file = table("date,time,meter,zip,v", 16, row);
    let parts =
        ["time = [\"date\", \"time\"]", "step = \"1h\"", "stream = \"meter\"", "[attributes.zip]", "decimals = 9"];
    assert_mentions(&draft(&file, None, 16), &parts);
}

#[test]
fn a_missing_header_stops_it_and_a_column_of_only_some_files_is_named() {
    assert_mentions(&refusal(&["m,2024-01-01,5\nm,2024-01-02,1\nm,2024-01-03,1\n"]), &["not a header"]);
    assert_mentions(&refusal(&["20240314,0\n20240315,1037\n20240316,1074\n"]), &["not a header"]);
    let (_, warnings) = draft_with(&["id,t,v\na,2024-01-01,1\n", "id,t,v,gas\na,2024-01-02,2,9\n"], |_| {}).unwrap();
    assert_mentions(&warnings, &["\"gas\""]);
}

#[test]
fn no_measure_or_time_becomes_the_id() {
    type Cell = fn(usize) -> String;
    let columns: [(&str, Cell); 10] = [
        ("Solar (Wh)", |hour| (hour % 5 * 100).to_string()),
        ("Grid", |hour| (hour * 37).to_string()),
        ("meter", |hour| (7000 + hour).to_string()),
        ("vehicle", |_| "0".into()),
        ("usage", |hour| format!("{} kWh", hour % 3)),
        ("state", |hour| ["on", "off"][hour % 2].into()),
        ("End", |hour| format!("2024-06-14 {hour:02}:30")),
        ("received", |hour| (1_718_323_200 + 3600 * hour).to_string()),
        ("sunrise", |_| "05:12".into()),
        ("id", |hour| hour.to_string()),
    ];
    for (header, cell) in columns {
        let row = |hour| format!("2024-06-14 {hour:02}:00,{},{}", cell(hour), 100 + hour);
        let file = table(&format!("Start,{header},Used (Wh)"), 9, row);
        let outcome = draft_with(&[&file], |_| {}).map_or_else(|refusal| refusal, |(toml, _)| toml);
        assert_mentions(&outcome, &[if header == "state" { "--id HEADER" } else { "stream_from = \"file_name\"" }]);
    }
}

#[test]
fn an_id_is_known_by_its_header_and_is_otherwise_asked_for() {
    let file = |header: &str, prefix: &str| {
        let row = |row: usize| format!("{},2024-01-0{},{prefix}{},{row}", row % 2, 1 + row / 4, 10 + row % 4);
        table(&format!("alarms,day,{header},v"), 12, row)
    };
    for header in ["MeterID", "meter", "MPAN", "end_user_id"] {
        assert_mentions(&draft(&file(header, ""), None, 12), &[&format!("stream = \"{header}\"")]);
    }
    assert_mentions(&refusal(&[&file("diagnosis", "E")]), &["--id HEADER"]);
    let unsure = file("Zähler", "");
    assert_mentions(&refusal(&[&unsure]), &["perhaps --id \"Zähler\""]);
    let named = |header: &str| draft_with(&[&unsure], |options| options.id = vec![header.into()]);
    assert_mentions(&named("zähler").unwrap().0, &["stream = \"Zähler\""]);
    assert_mentions(&named("meter").unwrap_err(), &["no column \"meter\" for --id"]);
    assert_mentions(&refusal(&[&file("customer", "x@example.org")]), &["--id HEADER"]);
}

#[test]
fn a_value_that_few_streams_have_is_listed_only_if_it_is_called_public() {
    let cells = |meter: usize| {
        let (tariff, illness) = (["flat", "night"][meter % 2], if meter < 3 { "dialysis" } else { "none" });
        format!(
            "{tariff},{illness},p{meter}@example.org,owner{}@example.org,{}",
            meter % 2,
            if meter == 0 { 13 } else { 2 }
        )
    };
    let file = fleet("tariff,care,email,landlord,occupants", 30, cells);
    let (toml, warnings) = draft_with(&[&file], |_| {}).unwrap();
    assert_mentions(&toml, &["values = [\"flat\", \"night\"]", "[attributes.occupants]\nrange = [2, 20]"]);
    assert!(!toml.contains('@') && !toml.contains("dialysis"), "{toml}");
    assert_mentions(&warnings, &["\"care\"", "\"email\"", "\"landlord\"", "--public HEADER"]);

    let public = |header: &str| draft_with(&[&file], |options| options.public = vec![header.into()]);
    assert_mentions(&public("care").unwrap().0, &["values = [\"dialysis\", \"none\"]"]);
    assert_mentions(&public("kwh").unwrap_err(), &["\"kwh\" is no attribute"]);
    assert_mentions(&public("day").unwrap_err(), &["\"day\" is no attribute"]);

    // Streams are counted, not rows, and in the file of streams too.
    let one_home = table("meter,day,street,kwh", 28, |day| format!("a,2024-01-{:02},Elm Row,{}", day + 1, day % 3));
    assert!(!draft(&one_home, None, 28).contains("Elm"));
    let streams =
        table("meter,street", 30, |meter| format!("m{meter},{}", if meter == 7 { "Elm Row" } else { "High" }));
    assert!(!draft(&fleet("note", 30, |_| String::new()), Some(&streams), 60).contains("Elm"));
}

#[test]
fn a_task_is_not_named_after_a_stream() {
    let source = [Source::from_bytes("file.csv", "meter,day,v\nMAC002,2024-01-01,1\n")];
    let name = |stem| draft_task(stem, &source, None, None).unwrap().toml.lines().nth(1).unwrap().to_owned();
    assert_eq!(["daily_mac002", "ann@example.org"].map(name), ["name = \"readings\""; 2]);
    assert_eq!(name("daily"), "name = \"daily\"");
}

#[test]
fn overlapping_exports_are_never_added_up() {
    let first = "meter,day,kwh\na,2024-01-01,1\na,2024-01-02,2\n";
    let [repeats, revises] = [2, 3].map(|kwh| format!("meter,day,kwh\na,2024-01-02,{kwh}\na,2024-01-03,4\n"));
    let (toml, _) = draft_with(&[first, &repeats], |_| {}).unwrap();
    let values = read(&toml, &[first.as_bytes(), repeats.as_bytes()], None).unwrap().readings;
    assert_eq!(values.iter().map(|reading| reading.chars().last().unwrap()).collect::<String>(), "124");

    assert_mentions(&refusal(&[first, &revises]), &["2 at 1.csv, line 3", "3 at 2.csv, line 2", "--combine sum"]);
    let summed = |second: &str| draft_with(&[first, second], |options| options.combine = veilsum_task::Combine::Sum);
    assert_mentions(&summed(&revises).unwrap().0, &["combine = \"sum\""]);
    assert_mentions(&summed(&repeats).unwrap_err(), &["--repeats once"]);
}

#[test]
fn registers_of_one_meter_are_not_added_up_and_an_interval_is_timed_by_its_start() {
    let row = |row: usize| {
        let (start, end) = (22 + row / 2, 23 + row / 2);
        let [start, end] = [start, end].map(|hour| format!("{}.05.2024;{:02}:00", 14 + hour / 24, hour % 24));
        format!("{start};{end};M7;{};{row}", ["Import", "Export"][row % 2])
    };
    let file = table("From date;From time;To date;To time;Meter;Register;Volume", 4, row);
    let parts = ["time = [\"From date\", \"From time\"]", "[measures.export]", "where = { \"Register\" = \"Import\" }"];
    assert_mentions(&draft(&file, None, 4), &parts);
}

#[test]
fn times_with_offsets_need_their_zone() {
    let local = "meter,t,v\na,2024-03-31T00:00:00+01:00,1\na,2024-04-01T00:00:00+02:00,2\n";
    let converted = "meter,t,v\na,2024-03-30T23:00:00Z,1\na,2024-03-31T22:00:00Z,2\n";
    for file in [local, converted] {
        assert_mentions(&refusal(&[file]), &["--timezone"]);
        let (toml, _) = draft_with(&[file], |options| options.timezone = Some("Europe/Paris".into())).unwrap();
        assert_mentions(&toml, &["step = \"1d\"", "timezone = \"Europe/Paris\""]);
        assert_eq!(read(&toml, &[file.as_bytes()], None).unwrap().readings[1], "a [] 2024-04-01T00:00:00+02:00 2");
    }
    assert_mentions(&refusal(&["meter,t,v\na,2024-01-01T00:00Z,1\na,2024-07-01T01:00+01:00,2\n"]), &["line 3"]);
    assert_mentions(&draft("meter,t,v\na,2024-01-01T00:00Z,1\na,2024-01-01T01:00+00:00,2\n", None, 2), &["\"UTC\""]);
}

#[test]
fn a_column_that_may_be_consent_must_be_explained() {
    let file = fleet("Consent given", 8, |meter| ["study", ""][meter % 2].into());
    assert_mentions(&refusal(&[&file]), &["--consent \"Consent given\"", "--ignore \"Consent given\""]);
    let (heeded, _) = draft_with(&[&file], |options| options.consent = Some("consent given".into())).unwrap();
    assert_mentions(&heeded, &["[consent]", "column = \"Consent given\""]);
    let (ignored, _) = draft_with(&[&file], |options| options.ignore = vec!["Consent given".into()]).unwrap();
    assert!(!ignored.contains("study") && !ignored.contains("[consent]"), "{ignored}");
    for toml in [heeded, ignored] {
        assert_eq!(read(&toml, &[file.as_bytes()], None).unwrap().readings.len(), 16);
    }
}

#[test]
fn consent_is_never_drafted_as_an_attribute_and_wide_integers_are_offered() {
    for (cells, keys) in [
        (["a|b", ""], "kind = \"one_of\"\nmax = 2"),
        (["a=3", "b=1"], "max = 1\nmax_weight = 5"),
        (["40", "7"], "kind = \"below\"\nrange = [0, 50]"),
        (["-3..40", ""], "kind = \"between\"\nrange = [-5, 50]"),
    ] {
        let rows = (0..20).map(|n| format!("m{},2024-01-0{},{},{n}.5\n", n / 2, 1 + n % 2, cells[n / 2 % 2]));
        let incomes: String = (0..10).map(|n| format!("m{n},{}\n", 12_345 + 1000 * n)).collect();
        let file = format!("meter,day,Consent,kwh\n{}", rows.collect::<String>());
        let toml = draft(&file, Some(&format!("meter,income\n{incomes}")), 20);
        assert_mentions(&toml, &["[consent]", keys, "# [attributes.income]\n# range = [0, 50000]"]);
        assert!(!toml.contains("12345") && !toml.contains("\n[attributes"), "{toml}");
    }
}

/// Twelve users, each on two or three screens a day for three days.
fn screens(header: &str) -> String {
    let rows = (0..108).filter(|row| row % 7 > 0).map(|row| {
        format!("u{},2024-01-0{},{},{}\n", row / 9, 1 + row / 3 % 3, ["home", "cart", "Help"][row % 3], row * 37 % 90)
    });
    format!("{header}\n{}", rows.collect::<String>())
}

#[test]
fn a_category_of_each_reading_is_offered_as_a_dimension_and_never_as_part_of_an_id() {
    let file = screens("user,day,screen,ms");
    let problem = refusal(&[&file]);
    assert_mentions(&problem, &["perhaps --dimension \"screen\""]);
    for problem in [problem, refusal(&[&screens("wer,day,screen,ms")])] {
        assert!(problem.contains("--dimension") && !problem.contains("--id \"screen\""), "{problem}");
    }
    let (_, warnings) = draft_with(&[&file], |options| options.combine = veilsum_task::Combine::Max).unwrap();
    assert_mentions(&warnings, &["change within a stream", "--dimension \"screen\""]);

    let (toml, warnings) = draft_with(&[&file], |options| options.dimensions = vec!["Screen".into()]).unwrap();
    let parts =
        ["stream = \"user\"", "[dimensions.screen]\nvalues = [\"cart\", \"Help\", \"home\"]", "range = [0, 500]"];
    assert_mentions(&toml, &parts);
    assert!(!toml.contains("Left out") && !warnings.contains("--dimension"), "{toml}{warnings}");
    assert_eq!(read(&toml, &[file.as_bytes()], None).unwrap().readings.len(), 92);
}

#[test]
fn a_dimension_may_hold_numbers_but_cannot_be_in_the_id_or_have_many_values() {
    let file = screens("user,day,code,ms").replace("home", "200").replace("cart", "404").replace("Help", "500");
    let with = |header: &str, id: &[&str]| {
        draft_with(&[&file], |options| {
            (options.dimensions, options.id) = (vec![header.into()], id.iter().map(|&part| part.into()).collect());
        })
    };
    let (toml, _) = with("code", &[]).unwrap();
    assert!(toml.contains("values = [\"200\", \"404\", \"500\"]") && !toml.contains("[measures.code]"), "{toml}");
    assert_mentions(&with("code", &["user", "code"]).unwrap_err(), &["--dimension alone"]);
    assert_mentions(&with("ms", &[]).unwrap_err(), &["over 64"]);
    assert_mentions(&with("page", &[]).unwrap_err(), &["no column \"page\" for --dimension"]);
}
