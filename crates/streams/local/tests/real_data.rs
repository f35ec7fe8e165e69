//! Known answers over public data sets, read unedited.
//!
//! The data is not part of the project, so these tests are ignored by default. To run them, name its folder in
//! `VEILSUM_DATA` and pass `--ignored`.

use std::path::PathBuf;

use veilsum_common::Silent;
use veilsum_ingest::{DraftOptions, draft_task_with};
use veilsum_local::Deployment;
use veilsum_sql::Query;
use veilsum_tabular::Source;
use veilsum_task::Task;

/// The files of a data set.
struct Files {
    task: String,
    readings: Vec<Source>,
    streams: Option<Source>,
}

impl Files {
    fn open(task: &str, readings: &[&str], streams: Option<&str>) -> Files {
        let folder =
            PathBuf::from(std::env::var_os("VEILSUM_DATA").expect("VEILSUM_DATA names the folder of the data"));
        let open = |name: &str| Source::open(&folder.join(name)).unwrap();
        let readings = readings.iter().map(|name| open(name)).collect();
        Files { task: open(task).read_text().unwrap(), readings, streams: streams.map(open) }
    }

    fn ask(&self, task: &str, questions: &[&str]) -> Vec<String> {
        let task = Task::parse(task).unwrap();
        let deployment = Deployment::load(&task, &self.readings, self.streams.as_ref(), &Silent).unwrap();
        let answer = |sql: &&str| {
            let table = deployment.answer(&Query::parse(&task, sql, 0).unwrap(), &Silent).unwrap();
            table.rows().concat().iter().map(|cell| table.text(cell)).collect::<Vec<_>>().join(" ")
        };
        questions.iter().map(answer).collect()
    }
}

fn check(task: &str, readings: &[&str], streams: Option<&str>, answers: &[(&str, &str)]) {
    let files = Files::open(task, readings, streams);
    let (questions, expected): (Vec<&str>, Vec<&str>) = answers.iter().copied().unzip();
    assert_eq!(files.ask(&files.task, &questions), expected);

    // Only an id of several columns has to be named.
    let (mut options, id) = (DraftOptions::default(), Task::parse(&files.task).unwrap().columns().stream.clone());
    options.id = if id.len() > 1 { id } else { Vec::new() };
    let drafted = draft_task_with("drafted", &files.readings, files.streams.as_ref(), &options).unwrap().toml;
    let streams = ["SELECT COUNT(DISTINCT stream) FROM readings"];
    assert_eq!(files.ask(&drafted, &streams), files.ask(&files.task, &streams), "{drafted}");
}

const LONDON_DAYS: [&str; 2] = ["london/daily_block_1.csv", "london/daily_block_100.csv"];
const LONDON_HOMES: Option<&str> = Some("london/informations_households.csv");

#[test]
#[ignore = "needs the public data sets in VEILSUM_DATA"]
fn london_hides_its_one_time_of_use_home_and_its_first_days() {
    let files = Files::open("london/daily.toml", &LONDON_DAYS, LONDON_HOMES);
    let by_tariff = "SELECT tariff, COUNT(DISTINCT stream) FROM readings GROUP BY tariff";
    let by_day = "SELECT time, SUM(kwh) FROM readings GROUP BY time";
    let plain = files.ask(&files.task, &[by_tariff, by_day, &format!("{by_day} HAVING COUNT(*) >= 10")]);
    let hidden =
        files.ask(&format!("{}\n[privacy]\nmode = 'exact'\nmin_streams = 10", files.task), &[by_tariff, by_day]);
    assert_eq!([plain[0].as_str(), &hidden[0]], ["Std 99 ToU 1", "Std 99"]);
    assert_eq!(hidden[1], plain[2]);
    assert_eq!(plain[1].split(' ').count() - hidden[1].split(' ').count(), 2 * 82);
}

#[test]
#[ignore = "needs the public data sets in VEILSUM_DATA"]
fn london_daily() {
    let in_2013 = "SELECT income, SUM(kwh), COUNT(DISTINCT stream) FROM readings \
                   WHERE extract(year FROM time) = 2013 AND tariff = 'Std' GROUP BY income ORDER BY income";
    check(
        "london/daily.toml",
        &LONDON_DAYS,
        LONDON_HOMES,
        &[("SELECT SUM(kwh) FROM readings", "833930.389"), (in_2013, "Adversity 131743.306 49 Affluent 331115.979 50")],
    );
}

#[test]
#[ignore = "needs the public data sets in VEILSUM_DATA"]
fn london_half_hourly() {
    let answers = [("SELECT SUM(kwh), COUNT(*) FROM readings", "6095.672 24140")];
    check("london/halfhourly.toml", &["london/halfhourly_MAC000002.csv"], None, &answers);
}

#[test]
#[ignore = "needs the public data sets in VEILSUM_DATA"]
fn fitbit() {
    let answers = [("SELECT SUM(calories), COUNT(*), COUNT(DISTINCT stream) FROM readings", "2152150 22099 33")];
    check("fitbit/calories.toml", &["fitbit/hourlyCalories_merged.csv"], None, &answers);
}

#[test]
#[ignore = "needs the public data sets in VEILSUM_DATA"]
fn french_hospitals() {
    let answers = [("SELECT COUNT(*), COUNT(DISTINCT stream) FROM readings", "31818 306")];
    check("france/hospitals.toml", &["france/covid_hospit.csv"], None, &answers);
}

#[test]
#[ignore = "needs the public data sets in VEILSUM_DATA"]
fn counties() {
    let answers = [("SELECT SUM(deaths), COUNT(*) FROM readings WHERE time = '2020-11-19'", "252535 3340")];
    check("counties/deaths.toml", &["counties/time_series_covid19_deaths_US.csv"], None, &answers);
}
