//! Advice on ranges, from `check` on a sample and from `run`.

use crate::common::{Folder, Ran, example};

const TASK: &str = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\n";
const DP: &str = "[privacy]\nmode = 'dp'\nepsilon = 1\nperiod = '1mo'\n";
const JANUARY: &str = "FROM readings WHERE time >= '2026-01-01' AND time < '2026-02-01' GROUP BY time";

/// Of 100 streams over two days, 90 have 9, nine have 20 and one has 210. So a day's total is 1,200.
fn sample(task: &str) -> Folder {
    let (folder, mut rows) = (Folder::new(), "id,day,v\n".to_owned());
    for (stream, value) in [9; 90].iter().chain(&[20; 9]).chain(&[210]).enumerate() {
        rows += &format!("s{stream},2026-01-01,{value}\ns{stream},2026-01-09,{value}\n");
    }
    folder.write("sample.csv", &rows);
    folder.write("task.toml", &format!("{TASK}{task}"));
    folder
}

fn check(folder: &Folder, more: &[&str]) -> Ran {
    folder.veilsum(&[&["check", "task.toml", "sample.csv", "--format", "json"], more].concat())
}

/// The one row with this mark.
#[track_caller]
fn marked(ran: &Ran, mark: &str) -> serde_json::Value {
    let mut rows: Vec<serde_json::Value> = serde_json::from_str(&ran.stdout()).unwrap();
    rows.retain(|row| row["choice"].as_str().unwrap().contains(mark));
    assert_eq!(rows.len(), 1, "{ran:#?}");
    rows.remove(0)
}

fn number(row: &serde_json::Value, column: &str) -> f64 {
    row[column].as_f64().unwrap()
}

#[test]
fn the_bias_is_the_samples_and_the_error_is_explains() {
    for more in ["", "delta = 1e-7", "[consent]\nkind = 'weight'\nmax = 1\nmax_weight = 3"] {
        let folder = sample(&format!("measures.v = {{ range = [0, 18], out_of_range = 'clamp' }}\n{DP}{more}"));
        let mut request = Vec::new();
        if more.contains("consent") {
            let rows = std::fs::read_to_string(folder.path("sample.csv")).unwrap();
            folder.write("sample.csv", &rows.replace('\n', ",study=2\n").replacen("v,study=2", "v,consent", 1));
            request = vec!["--request", "study"];
        }
        let present = marked(&check(&folder, &["--fleet", "1000", "--epsilon", "0.5"]), "present");
        assert_eq!([number(&present, "clamped %"), number(&present, "bias %")], [10.0, -17.5]);

        let sql = format!("EXPLAIN SELECT SUM(v) {JANUARY}");
        let run = ["run", "task.toml", "sample.csv", "--epsilon", "0.5", "--format", "csv", "--sql", &sql];
        let (explained, error) =
            (folder.veilsum(&[&run[..], &request].concat()).stdout(), number(&present, "95% error"));
        assert!(explained.contains(&format!(",{error},\"at most")), "{error}: {explained}");
        assert!((number(&present, "error %") - error / 120.0).abs() < 0.01, "{present}");
    }
}

#[test]
fn a_larger_fleet_gets_a_wider_range_and_a_longer_period() {
    let folder = sample("measures.v.range = [0, 10]");
    let advice = ["3000", "10000000"].map(|fleet| {
        let row = marked(&check(&folder, &["--fleet", fleet]), "recommended");
        format!("{} {}", row["range"].as_str().unwrap(), row["period"].as_str().unwrap())
    });
    assert_eq!(advice, ["[0, 200] 1d", "[0, 300] 1mo"]);
    // Where nothing is useful, neither privacy nor much of the total is given up for it.
    let ran = check(&folder, &[]);
    let row = marked(&ran, "recommended");
    assert!(row["period"] == "1mo" && row["range"] == "[0, 100]" && ran.stderr.contains("no choice"), "{ran:#?}");
}

#[test]
fn the_recommended_lines_make_a_task_that_needs_no_more_advice() {
    let measure = "[measures.'my \"v\"']\ncolumn = 'v'\ndecimals = 1\nrange = [12, 5000]\nbuckets = [15, 4000]\n";
    let folder = sample(measure);
    let ran = check(&folder, &["--fleet", "100000"]);
    assert!(ran.stderr.contains("small disclosure"), "{ran:#?}");
    let lines: toml::Table = ran.stderr.split_once("in the task:").unwrap().1.parse().unwrap();
    let mut task: toml::Table = format!("{TASK}{measure}").parse().unwrap();
    let changes = lines["measures"]["my \"v\""].as_table().unwrap().clone();
    assert_eq!(changes["range"].to_string(), "[7, 200]");
    task["measures"]["my \"v\""].as_table_mut().unwrap().extend(changes);
    task.insert("privacy".into(), lines["privacy"].clone());
    folder.write("task.toml", &task.to_string());
    let again = check(&folder, &["--fleet", "100000"]);
    assert!(again.stderr.ends_with("already has the recommended ranges and period\n"), "{again:#?}");
    folder.veilsum(&["deploy", "task.toml", "--dir", "trial"]).stdout();
}

#[test]
fn a_low_bound_far_below_the_values_is_raised() {
    let folder = sample("measures.v.range = [-4000, 4000]");
    let advice = || marked(&check(&folder, &["--fleet", "100000"]), "recommended")["range"].clone();
    assert_eq!(advice(), "[0, 200]");
    folder.write("sample.csv", "id,day,v\na,2026-01-01,-9\nb,2026-01-01,-3\n");
    assert_eq!(advice(), "[-10, 0]");
}

#[test]
fn rounds_of_any_length_and_dimensions_are_totalled() {
    let rows = "id,day,screen,v\na,2026-01-05 01:00,x,4\na,2026-01-05 01:00,y,2\na,2026-01-05 02:00,x,4\n";
    for (step, row) in [("1h", "day"), ("1w", "round"), ("12mo", "round"), ("3660d", "round")] {
        let folder = Folder::new();
        let rest = "dimensions.screen.values = ['x', 'y']\nmeasures.v = { range = [0, 3], combine = 'sum' }";
        folder.write("task.toml", &format!("{}{rest}", TASK.replace("1d", step)));
        folder.write("sample.csv", rows);
        let ran = check(&folder, &["--fleet", "10"]);
        let advised = marked(&ran, "recommended");
        assert!(
            (number(&advised, "95% error") - number(&advised, "error %")).abs() < 0.01,
            "the total is 100: {advised}"
        );
        assert!(ran.stderr.contains(&format!("one {row}'s total over 10 streams")), "{ran:#?}");
    }
}

#[test]
fn run_gives_the_bias_and_a_better_range_of_what_it_adds_up() {
    let folder = sample(&format!("measures.v = {{ range = [0, 18], out_of_range = 'clamp' }}\n{DP}"));
    let notes = |select: &str| {
        folder
            .veilsum(&["run", "task.toml", "sample.csv", "--epsilon", "1", "--sql", &format!("{select} {JANUARY}")])
            .stderr
    };
    let summed = notes("SELECT AVG(v)");
    assert!(summed.contains("total by -17.50%") && summed.contains("with range = [0, 100]"), "{summed}");
    assert!(!notes("SELECT COUNT(v)").contains("veilsum check"));
}

#[test]
fn a_sample_that_shows_nothing_and_options_without_one_are_refused() {
    let folder = sample("measures.v.range = [0, 10]");
    folder.veilsum(&["check", &example("task.toml"), "--fleet", "10"]).assert_misused("READINGS");
    folder.veilsum(&["check", "-", "-"]).assert_misused("one file only");
    check(&folder, &["--fleet", "0"]).assert_misused("--fleet");
    folder.write("sample.csv", "id,day,v\na,2026-01-01,0\n");
    check(&folder, &[]).assert_refused("no value other than zero");
}
