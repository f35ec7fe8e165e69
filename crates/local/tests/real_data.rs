//! Known answers over public data sets, read unedited.
//!
//! The data is not part of the project. These tests look for it in `../shared/data`, beside the
//! checkout, and say that they are skipped if it is absent.

use std::io::Write;
use std::path::{Path, PathBuf};

use veilsum_input::{Source, draft_task};
use veilsum_local::{Deployment, Silent};
use veilsum_query::Query;
use veilsum_task::Task;

fn check(task: &str, readings: &[&str], streams: Option<&str>, answers: &[(&str, &str)]) {
    let folder: PathBuf = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    if !folder.is_dir() {
        // Written directly, as the test harness would hide `eprintln!`.
        return std::io::stderr()
            .write_all(format!("skipped {task}: there is no ../shared/data\n").as_bytes())
            .unwrap();
    }
    let open = |name: &str| Source::open(&folder.join(name)).unwrap();
    let (readings, streams) = (readings.iter().map(|name| open(name)).collect::<Vec<_>>(), streams.map(open));
    let ask = |task: &str, questions: &[&str]| {
        let task = Task::parse(task).unwrap();
        let deployment = Deployment::load(&task, &readings, streams.as_ref(), &Silent).unwrap();
        let answer = |sql: &&str| {
            let table = deployment.answer(&Query::parse(&task, sql, 0).unwrap(), &Silent).unwrap();
            table.rows().concat().iter().map(|cell| table.text(cell)).collect::<Vec<_>>().join(" ")
        };
        questions.iter().map(answer).collect::<Vec<_>>()
    };
    let (questions, expected): (Vec<&str>, Vec<&str>) = answers.iter().copied().unzip();
    let task = open(task).read_text().unwrap();
    assert_eq!(ask(&task, &questions), expected);

    let drafted = draft_task("drafted", &readings, streams.as_ref(), None).unwrap().toml;
    let streams = ["SELECT COUNT(DISTINCT stream) FROM readings"];
    assert_eq!(ask(&drafted, &streams), ask(&task, &streams), "{drafted}");
}

#[test]
fn london_daily() {
    let in_2013 = "SELECT income, SUM(kwh), COUNT(DISTINCT stream) FROM readings \
                   WHERE extract(year FROM time) = 2013 AND tariff = 'Std' GROUP BY income ORDER BY income";
    check(
        "london/daily.toml",
        &["london/daily_block_1.csv", "london/daily_block_100.csv"],
        Some("london/informations_households.csv"),
        &[("SELECT SUM(kwh) FROM readings", "833930.389"), (in_2013, "Adversity 131743.306 49 Affluent 331115.979 50")],
    );
}

#[test]
fn london_half_hourly() {
    let answers = [("SELECT SUM(kwh), COUNT(*) FROM readings", "6095.672 24140")];
    check("london/halfhourly.toml", &["london/halfhourly_MAC000002.csv"], None, &answers);
}

#[test]
fn fitbit() {
    let answers = [("SELECT SUM(calories), COUNT(*), COUNT(DISTINCT stream) FROM readings", "2152150 22099 33")];
    check("fitbit/calories.toml", &["fitbit/hourlyCalories_merged.csv"], None, &answers);
}

#[test]
fn french_hospitals() {
    let answers = [("SELECT COUNT(*), COUNT(DISTINCT stream) FROM readings", "31818 306")];
    check("france/hospitals.toml", &["france/covid_hospit.csv"], None, &answers);
}

#[test]
fn counties() {
    let answers = [("SELECT SUM(deaths), COUNT(*) FROM readings WHERE time = '2020-11-19'", "252535 3340")];
    check("counties/deaths.toml", &["counties/time_series_covid19_deaths_US.csv"], None, &answers);
}
