//! A register's readings to the use in each round.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_common::Silent;
use veilsum_ingest::Dataset;
use veilsum_tabular::Source;
use veilsum_task::Task;

use crate::common::{assert_mentions, read};

fn task(keys: &str) -> String {
    format!(
        "name = 't'\nstep = '1h'\ncolumns = {{ stream = 'id', time = 'at' }}\n[measures.v]\nrange = [0, 20]\ncumulative = true\n{keys}"
    )
}

/// The use in each hour, or `_` for none, and the notes. `readings` are hourly.
fn hourly(keys: &str, readings: &str) -> Result<(String, String), String> {
    let rows: String =
        readings.split(' ').zip(0..).map(|(value, hour)| format!("a,2024-01-01 {hour:02}:00,{value}\n")).collect();
    let file = read(&task(keys), &[format!("id,at,v\n{rows}").as_bytes()], None)?;
    let mut hours = vec!["_"; readings.matches(' ').count()];
    for reading in &file.readings {
        hours[reading[16..18].parse::<usize>().unwrap()] = &reading[31..];
    }
    Ok((hours.join(" "), file.notes.join("\n")))
}

#[test]
fn no_fall_or_gap_gives_a_negative_or_huge_round() {
    let cases = [
        ("", "7000 7002 7002 7005", "2 0 3", ""),
        ("", "7000 7002 0 7006 7007", "2 2 2 1", "1 stray reading"),
        ("", "7000 0 0 0 7004", "1 1 1 1", "3 stray readings"),
        ("", "7000 99999 7004", "2 2", "1 stray reading"),
        ("", "0 7000 7001", "_ 1", "1 lasting fall or jump"),
        ("", "7000 7002 3 5", "2 _ 2", "1 lasting fall"),
        ("", "7000 7002 0", "2 _", "only a later one"),
        ("falls = 'reset'", "7000 7002 3 5", "2 3 2", "1 fall read as a reset"),
        ("falls = 'reset'", "7000 0 7002", "1 1", "1 stray reading"),
        ("falls = 'reset'", "7000 6990 6991", "_ 1", "1 lasting fall"),
        ("rolls_over_at = 10000", "9995 9998 3 5", "3 5 2", "or a roll-over"),
        ("", "7000 ? ? 7050 7051", "16 17 17 1", "spread evenly"),
        ("gaps = 'skip'", "7000 ? ? 7050 7051", "_ _ _ 1", "a rise of 50 in all"),
    ];
    for (keys, readings, rises, note) in cases {
        let (hours, notes) = hourly(keys, readings).unwrap();
        assert_eq!(hours, rises, "{readings}");
        assert_mentions(&notes, &[note]);
    }
    assert_mentions(&hourly("falls = 'error'", "7000 3 5").unwrap_err(), &["line 3", "from 7000", "rolls_over_at"]);
    assert_mentions(&hourly("", "7000 7030 7031").unwrap_err(), &["total of 30", "outside the range"]);
}

/// The rounds that one upload gives, as it goes on from what is `remembered`.
fn upload(task: &Task, rows: &[String], remembered: &mut Vec<Vec<Vec<(i64, i64)>>>) -> Vec<(i64, i64)> {
    let file = Source::from_bytes("f", format!("id,at,v\n{}", rows.concat()));
    let mut dataset = Dataset::read(task, &[file], None, &Silent).unwrap();
    dataset.go_on_from(&|_| Ok(remembered.clone()), false, i64::MAX).unwrap();
    let mut stream = dataset.next_batch().unwrap().unwrap().remove(0);
    *remembered = stream.registers;
    stream.readings.remove(0)
}

#[test]
fn uploads_in_parts_give_the_rounds_of_one_upload_and_can_be_repeated() {
    for seed in 0..300 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let task =
            Task::parse(&task(["", "falls = 'reset'", "gaps = 'skip'"][seed as usize % 3]).replace("20]", "99]"))
                .unwrap();
        let (mut time, mut value) = (1_700_000_000, 7000);
        let mut row = |_| {
            time += [1200, 1800, 3600, 9000][rng.random_range(0..4)];
            value = if rng.random_ratio(1, 30) { 0 } else { value } + rng.random_range(0..5);
            format!(
                "a,{time},{}\n",
                if rng.random_ratio(1, 8) { [0, 0, 99_999][rng.random_range(0..3)] } else { value }
            )
        };
        let rows: Vec<String> = (0..40).map(&mut row).collect();
        let whole = BTreeMap::from_iter(upload(&task, &rows, &mut Vec::new()));
        let (mut sent, mut remembered) = (BTreeMap::new(), Vec::new());
        for part in rows.chunks(rng.random_range(1..15)) {
            let rounds = upload(&task, part, &mut remembered);
            assert_eq!(upload(&task, part, &mut remembered), rounds, "{seed}");
            assert!(rounds.into_iter().all(|(round, value)| sent.insert(round, value).is_none()), "{seed}");
        }
        assert_eq!(sent, whole, "{seed}");
    }
}

#[test]
fn earlier_readings_can_come_later() {
    let task = Task::parse(&task("")).unwrap();
    let rows: Vec<String> = (0..9).map(|hour| format!("a,2024-01-01 {hour:02}:00,{}\n", 500 + hour * hour)).collect();
    let mut remembered = Vec::new();
    let parts = [4..9, 0..4, 1..3].map(|part| upload(&task, &rows[part], &mut remembered));
    assert_eq!(
        parts.map(|rounds| Vec::from_iter(rounds.iter().map(|(_, rise)| *rise))),
        [&[9, 11, 13, 15][..], &[1, 3, 5, 7], &[3]]
    );
}
