//! Corners of the SQL that random queries do not reach, and everything that is refused.

use crate::common::Loaded;
use veilsum_sql::{Inquiry, Query};
use veilsum_task::Task;

const TASK: &str = r#"
    name = "homes"
    step = "1h"
    timezone = "Europe/London"
    columns = { stream = "id", time = "time" }
    attributes = { tariff = { values = ["Std", "ToU"] }, occupants = { range = [0, 15] } }
    measures = { kwh = { decimals = 3, range = [-400, 400] }, gas = { range = [0, 99] } }
"#;

const EXACT: &str = "privacy = { mode = 'exact', min_streams = 2 }";

const READINGS: &str = "id,time,tariff,occupants,kwh,gas
a,2024-06-01 00:00,Std,2,1.5,7
a,2024-06-01 18:00,Std,2,2.25,
b,2024-06-01 18:00,ToU,5,-0.75,1
c,2024-07-01 00:00,,,,3
";

fn answer(loaded: &Loaded, sql: &str) -> Result<String, String> {
    let table = loaded.ask(sql, "2024-07-02T00:00Z")?;
    let rows = table.rows().iter().map(|row| row.iter().map(|cell| table.text(cell)).collect::<Vec<_>>().join(","));
    Ok(rows.collect::<Vec<_>>().join(" | "))
}

#[test]
fn what_needs_single_rows_is_not_sent_to_the_console() {
    let loaded = Loaded::new(TASK, READINGS);
    for select in [
        "* FROM readings",
        "MAX(kwh) FROM readings",
        "SUM(sin(kwh)) FROM readings",
        "skewness(kwh) FROM readings",
        "SUM(kwh) OVER () FROM readings",
        "row_number() OVER (ORDER BY time) FROM readings",
        "LAG(kwh) OVER (ORDER BY time) FROM readings GROUP BY time",
        "COUNT(*) FROM readings a JOIN readings b USING (time)",
        "COUNT(*) FROM readings WHERE kwh > (SELECT AVG(kwh) FROM readings)",
        "COUNT(*) FROM readings WHERE stream IN (SELECT id FROM chosen)",
    ] {
        let message = answer(&loaded, &format!("SELECT {select}")).unwrap_err();
        assert!(!message.contains("veilsum.console"), "{select}: {message}");
    }
}

#[test]
fn a_misspelt_category_gets_a_suggestion() {
    let task = Task::parse(TASK).unwrap();
    let sql = "SELECT COUNT(*) FROM readings WHERE tariff IN ('tou', 'Std', 'economy', 'tou')";
    let query = Query::parse(&task, sql, 0).unwrap();
    let [near, far] = query.notes() else { panic!("{:?}", query.notes()) };
    assert!(near.ends_with("did you mean \"ToU\"?") && !far.contains("did you mean"), "{near}\n{far}");
}

#[test]
fn huge_queries_are_refused_without_exhausting_the_stack_or_memory() {
    let loaded = Loaded::new(TASK, READINGS);
    let doubling: String = (0..60).map(|n| format!(", c{n} + c{n} AS c{}", n + 1)).collect();
    let squaring: String = (0..60).map(|n| format!(", c{n} * c{n} AS c{}", n + 1)).collect();
    let chained: String = (0..900).map(|n| format!(", -c{n} AS c{}", n + 1)).collect();
    let selections = [
        format!("{}1{}", "(".repeat(1000), ")".repeat(1000)),
        format!("COUNT(*){}", " + 1".repeat(4000)),
        format!("COUNT(*){}", " + 1".repeat(100_000)),
        format!("COUNT(*) AS c0{doubling}"),
        format!("COUNT(*) AS c0{chained}"),
        format!("COUNT(*), 99 AS c0{squaring}"),
        format!("COUNT(*), 'ab' AS c0{}", doubling.replace('+', "||")),
    ];
    for selection in selections {
        let message = answer(&loaded, &format!("SELECT {selection} FROM readings")).unwrap_err();
        let limits = ["too long or nests too deeply", "a thousand digits", "4,096 characters"];
        assert!(limits.iter().any(|limit| message.contains(limit)), "{message}");
    }
    let many: Vec<String> = (3..5000).map(|n| n.to_string()).collect();
    let sql =
        format!("SELECT COUNT(*) FROM readings WHERE occupants IN ({}){}", many.join(", "), " OR FALSE".repeat(1500));
    assert_eq!(answer(&loaded, &sql).unwrap(), "1");
}

#[test]
fn a_lookup_of_fifty_thousand_steps_is_one_node() {
    let loaded = Loaded::new(&TASK.replace("[0, 15]", "[0, 4294967295]"), READINGS);
    let list = |item: &dyn Fn(i64) -> String| (0..50_000).map(item).collect::<Vec<String>>().join(", ");
    let first: jiff::Timestamp = "2020-01-01T00:00Z".parse().unwrap();
    let hours = list(&|hour| format!("'{}'", first + jiff::SignedDuration::from_hours(hour)));
    let prices = list(&|hour| if hour % 2 == 0 { "NULL".into() } else { format!("-{}", hour % 24) });
    // The readings are at 23:00 and 17:00 UTC.
    let sql = format!("SELECT SUM(kwh * lookup(time, [{hours}], [{prices}])) FROM readings");
    assert_eq!(answer(&loaded, &sql).unwrap(), "-60.000");

    let (edges, bands) = (list(&|step| (3 * step).to_string()), list(&|step| (step < 1).to_string()));
    let sql = format!("SELECT lookup(occupants, [{edges}], [{bands}]), COUNT(*) FROM readings GROUP BY 1");
    assert_eq!(answer(&loaded, &sql).unwrap(), "false,1 | true,2 | ,1");
}

#[test]
fn a_wide_attribute_without_lanes_costs_only_the_values_selected() {
    let task = TASK.replace("[0, 15]", "[0, 4294967295], lanes = false");
    let loaded = Loaded::new(&task, READINGS);
    let sql = "SELECT occupants, SUM(gas) FROM readings WHERE occupants IN (5, 4294967295) OR occupants < 3 OR occupants IS NULL GROUP BY 1";
    assert_eq!(answer(&loaded, sql).unwrap(), "2,7 | 5,1 | ,3");
    let message = answer(&loaded, "SELECT COUNT(*) FROM readings WHERE tariff = 'Std'").unwrap_err();
    assert!(message.contains("visits 4,294,967,297 nodes for each stream, and the limit is 4,194,304"), "{message}");
}

#[test]
fn a_total_that_could_overflow_is_refused_and_a_narrower_one_is_exact() {
    let task = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\n\
                measures.v = { range = [-4000000000000000000, 4000000000000000000] }";
    let rows = "id,day,v\na,2024-01-01,-4000000000000000000\nb,2024-01-01,-3999999999999999999\na,2024-01-02,1\n";
    let loaded = Loaded::new(task, rows);
    let message = answer(&loaded, "SELECT SUM(v) FROM readings").unwrap_err();
    assert!(message.contains("\"SUM(v)\" could overflow: it can reach 12,000,000,000,000,000,000"), "{message}");
    assert!(message.contains("group by time"));
    assert_eq!(
        answer(&loaded, "SELECT SUM(v * 10) FROM readings GROUP BY time").unwrap(),
        "-79999999999999999990 | 10"
    );
    let weighted = "SELECT SUM(v * CASE WHEN day(time) = 1 THEN 3 ELSE 1 END) FROM readings GROUP BY time";
    assert!(answer(&loaded, weighted).unwrap_err().contains("could overflow"));
}

#[test]
fn explain_counts_nodes_and_boundaries() {
    let loaded = Loaded::new(TASK, READINGS);
    let explained = answer(&loaded, "EXPLAIN SELECT SUM(kwh) FROM readings WHERE occupants BETWEEN 2 AND 4").unwrap();
    for line in ["streams,3,", "nodes,9,", "rounds,3,", "boundaries,6,", "estimated time,"] {
        assert!(explained.contains(line), "{explained}");
    }
}

#[test]
fn cells_count_the_streams_that_consent_whatever_their_weights() {
    let rows = "id,time,tariff,occupants,kwh,gas,consent\n\
                a,2024-06-01,Std,2,1,,study=1|bill=1\nb,2024-06-01,Std,2,2,,study=1|bill=1\n\
                c,2024-06-01,ToU,2,4,,study=3|bill=3\nd,2024-06-01,ToU,2,8,,bill=1\n";
    let sql = "SELECT SUM(kwh * CASE WHEN tariff = 'ToU' THEN 100 ELSE 1 END) FROM readings WHERE occupants = 2";
    for scheme in ["lanes", "lattice"] {
        let consent = format!("consent = {{ kind = 'weight', max = 2, max_weight = 3, scheme = '{scheme}' }}");
        let loaded = Loaded::new(&format!("{TASK}{consent}\n{EXACT}"), rows);
        let answers = ["study", "bill"].map(|request| {
            let table = loaded.ask(Inquiry::from(sql).with_request(request), "2025-01-01T00:00Z").unwrap();
            (table.text(&table.rows()[0][0]).into_owned(), table.notes().iter().any(|note| note.contains("set apart")))
        });
        assert_eq!(answers, [(String::new(), true), ("2003.000".into(), false)]);
    }
}

#[test]
fn cells_add_to_the_checks_up_to_their_limit() {
    let loaded = Loaded::new(&format!("{TASK}{EXACT}"), &format!("{READINGS}d,2023-01-01 00:00,Std,2,1,\n"));
    let checks = |select: &str, rest: &str| {
        let explained = answer(&loaded, &format!("EXPLAIN SELECT {select} FROM readings WHERE {rest}"))?;
        Ok::<_, String>(
            explained.split(" | ").find_map(|line| line.strip_prefix("checks,")?.split(',').next()?.parse().ok()),
        )
    };
    let day = "time::date = '2024-06-01'";
    assert_eq!(checks("SUM(kwh)", day), Ok(Some(1)));
    assert_eq!(checks("SUM(kwh * (1 + hour(time)))", day), Ok(Some(1 + 2 * 24)));
    // Each row has one factor, and so no cell to count.
    assert_eq!(checks("SUM(kwh * (1 + hour(time)))", &format!("{day} GROUP BY time")), Ok(Some(2 * 24)));
    // A reading far from the others does not stretch an open window.
    let by_day = |loaded: &Loaded| {
        let sum = "SUM(kwh * (1 + hour(time)))";
        answer(loaded, &format!("EXPLAIN SELECT {sum} FROM readings GROUP BY time::date, occupants, tariff"))
    };
    by_day(&loaded).unwrap();
    let days =
        (1..=12).flat_map(|month| (1..=28).map(move |day| format!("d,2023-{month:02}-{day:02} 00:00,Std,2,1,\n")));
    let refusal = by_day(&Loaded::new(&format!("{TASK}{EXACT}"), &format!("{READINGS}{}", days.collect::<String>())));
    let refusal = refusal.unwrap_err();
    assert!(refusal.contains("too many cells") && refusal.contains("524,288"), "{refusal}");
}
