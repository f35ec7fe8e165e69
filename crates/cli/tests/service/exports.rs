//! Exports as meters make them, uploaded in parts.

use crate::service::site::Site;

const TASK: &str = "name = 't'\nstep = '1d'\nprivacy = { mode = 'exact', min_streams = 1 }\n\
                    columns = { stream_from = 'file_name', time = ['day', 'hour'], time_marks = 'end', missing = ['-999'] }\n\
                    measures.used = { column = 'v', where.kind = 'register', cumulative = true, range = [0, 50] }\n\
                    measures.heat = { column = 'v', where.kind = 'heat', combine = 'mean', decimals = 1, range = [0, 50] }\n\
                    measures.rows = { where.kind = 'heat', combine = 'count', range = [0, 50] }\n";

#[test]
fn a_folder_of_exports_in_two_parts_gives_what_one_run_does() {
    let site = Site::running(TASK);
    let parts = [
        "2024-01-01,0,register,7000 kWh\n2024-01-01,12,heat,20.04\n2024-01-01,24,heat,20.07\n2024-01-02,0,register,7004 kWh\n\
         2024-01-02,9,register,7005 kWh\n2024-01-02,10,register,0 kWh\n",
        "2024-01-02,12,heat,-999\n2024-01-02,13,heat,18\n2024-01-03,0,register,7010 kWh\n2024-01-05,0,register,7030 kWh\n",
    ];
    for (part, rows) in ["first", "second"].into_iter().zip(parts) {
        std::fs::create_dir(site.folder.path(part)).unwrap();
        for name in ["a.csv", "b.csv", ".hidden"] {
            site.folder.write(&format!("{part}/{name}"), &format!("day,hour,kind,v\n{rows}"));
        }
        assert!(site.run(&["upload", "d/devices", part]).stdout().contains(" 0 repeated"));
        assert!(site.run(&["upload", "d/devices", part]).stdout().starts_with("0 accepted"));
    }
    let sql =
        "SELECT time::date AS day, SUM(used) AS u, SUM(heat) AS h, SUM(rows) AS n FROM readings GROUP BY 1 ORDER BY 1";
    let expected = "day,u,h,n\n2024-01-01,8,40.2,4\n2024-01-02,12,36.0,4\n2024-01-03,20,,\n2024-01-04,20,,\n";
    assert_eq!(site.query(sql).stdout(), expected);
    assert_eq!(
        site.run(&["run", "d/devices/task.toml", "first", "second", "--format=csv", "--sql", sql]).stdout(),
        expected
    );

    let pipe = |more: &[&str], row: &str| {
        site.folder.veilsum_fed(&[&["upload", "d/devices", "-"], more].concat(), &format!("day,hour,kind,v\n{row}"))
    };
    pipe(&[], "2024-01-06,0,register,7031").assert_refused("--stream");
    pipe(&["--stream", "a"], "2024-01-05,0,register,7029").assert_refused("an earlier upload had 7030");
    assert!(pipe(&["--stream", "a"], "2024-01-06,0,register,7031").stdout().contains("0 refused"));
    // Nothing is left of an erased stream's register.
    site.run(&["erase", "d/devices", "--stream", "b"]).stdout();
    assert!(pipe(&["--stream", "b"], "2024-01-05,0,register,1").stdout().starts_with("0 accepted"));
}

#[test]
fn a_registers_gap_is_filled_by_revisions_and_no_refused_reading_is_remembered() {
    let site = Site::running(&format!("{}measures.v.cumulative = true", crate::service::site::TASK));
    let upload = |readings: &[(&str, u32)], more: &[&str]| {
        site.upload(&readings.iter().map(|(day, value)| format!("a,{day} 06:00,x,{value}\n")).collect::<String>(), more)
    };
    upload(&[("2024-01-01", 100), ("2024-01-02", 101)], &[]).stdout();
    upload(&[("2024-01-07", 131), ("2024-01-08", 132)], &[]).stdout();
    upload(&[("2024-01-03", 103), ("2024-01-04", 107)], &["--revise"]).stdout();
    upload(&[("2024-01-05", 115), ("2024-01-06", 130)], &["--revise"]).stdout();
    upload(&[("2024-01-07", 131), ("2024-01-08", 139)], &[]).assert_refused("--revise");
    upload(&[("2024-01-09", 135), ("2204-01-10", 136)], &[]).assert_refused("in the future");
    upload(&[("2024-01-09", 135)], &[]).stdout();
    let rises = site.query("SELECT SUM(v) AS v FROM readings GROUP BY time ORDER BY time").stdout();
    assert_eq!(rises.replace('\n', " "), "v 1 2 4 8 15 1 1 3 ");
}

#[test]
fn rows_of_slots_come_in_parts_and_in_any_format() {
    let site =
        Site::running(&crate::service::site::TASK.replace("'1d'", "'12h'").replace("'day'", "'day', layout = 'slots'"));
    site.folder.write("first.csv", "id;day;kind;00:00;12:00\na;13.01.2024;x;1 Wh;2 Wh\n");
    site.folder.write("second.jsonl", r#"{"id": "a", "day": "2024-01-14", "kind": "x", "00:00": "?", "12:00": 8}"#);
    for part in ["first.csv", "second.jsonl"] {
        site.run(&["upload", "d/devices", part]).stdout();
    }
    let answer = site.query("SELECT hour(time) AS h, SUM(v) AS v FROM readings GROUP BY 1 ORDER BY 1");
    assert_eq!(answer.stdout(), "h,v\n0,1\n12,10\n");
}
