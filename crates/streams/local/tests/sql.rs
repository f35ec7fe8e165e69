//! Corners of the SQL that random queries do not reach, and everything that is refused.

use crate::common::Loaded;
use veilsum_sql::Inquiry;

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
fn answers() {
    let loaded = Loaded::new(TASK, READINGS);
    let cases = [
        ("SUM(kwh), AVG(kwh), COUNT(kwh), COUNT(*), COUNT(DISTINCT stream) FROM readings", "3.000,1.000000,3,4,3"),
        ("SUM(kwh), AVG(kwh), COUNT(*), COUNT(DISTINCT stream) FROM readings WHERE occupants = 9", ",,0,0"),
        ("SUM(kwh), COUNT(*) FROM readings WHERE time < '2000-01-01' OR FALSE", ",0"),
        ("tariff, COUNT(*) FROM readings WHERE FALSE GROUP BY tariff", ""),
        ("tariff FROM readings GROUP BY tariff", "Std | ToU | "),
        ("tariff, SUM(kwh) AS kwh FROM readings GROUP BY 1 ORDER BY kwh DESC", "Std,3.750 | ToU,-0.750 | ,"),
        ("Tariff, SUM(KWH) AS kwh FROM Readings r GROUP BY r.tariff HAVING kwh > 0 AND SUM(kwh) < 9;", "Std,3.750"),
        (
            "SUM(gas) / 4, -SUM(gas) // 4, SUM(kwh) // 2, SUM(gas) % 4, SUM(gas) / 0, SUM(gas) // 0 FROM readings",
            "2.750000,-2,1,3,,",
        ),
        (
            "round(AVG(gas), 2), round(-SUM(kwh) / 2), round(SUM(kwh), 5), round(SUM(gas), -1) FROM readings",
            "3.67,-2,3.000,10",
        ),
        ("SUM(kwh) AS total, total * 0.5, SUM(kwh / 3), SUM(gas)::double FROM readings", "3.000,1.5000,1.000000,11.0"),
        ("SUM(kwh * CASE WHEN hour(time) >= 16 AND tariff = 'ToU' THEN 0.40 ELSE 0.15 END) FROM readings", "0.26250"),
        ("SUM(occupants), COUNT(tariff), COUNT(*) FILTER (WHERE kwh IS NULL) FROM readings", "9,3,1"),
        (
            "date_trunc('month', time) AS time, COUNT(*) FROM readings GROUP BY 1 ORDER BY time DESC LIMIT 1",
            "2024-07-01T00:00:00+01:00,1",
        ),
        ("occupants // 2 AS occupants FROM readings GROUP BY 1 HAVING occupants // 2 = 2", "2"),
        ("time::date, COUNT(*) FROM readings WHERE time > now() - INTERVAL 7 DAY GROUP BY ALL", "2024-07-01,1"),
        ("COUNT(*) FROM readings WHERE NOT (tariff = 'ToU' OR time >= '2024-06-01 12:00')", "1"),
        ("COUNT(*) FROM readings WHERE tariff ILIKE 'st%' AND occupants = '2' AND tariff IS DISTINCT FROM NULL", "2"),
        (
            "time_bucket('12 hours', time), COUNT(*) FROM readings WHERE month(time) = 6 GROUP BY 1",
            "2024-05-31T13:00:00+01:00,1 | 2024-06-01T13:00:00+01:00,2",
        ),
    ];
    for (sql, expected) in cases {
        assert_eq!(answer(&loaded, &format!("SELECT {sql}")).as_deref(), Ok(expected), "{sql}");
    }
}

#[test]
fn what_cannot_be_answered_is_refused_by_name_with_what_can() {
    let loaded = Loaded::new(TASK, READINGS);
    let cases = [
        ("MIN(kwh) FROM readings", "MIN cannot be answered", "use SUM or AVG"),
        ("stddev(kwh) FROM readings", "do not send the squares", "variance = true"),
        ("* FROM readings", "SELECT \"*\"", "select aggregates"),
        ("kwh FROM readings", "single values of \"kwh\"", "SUM(\"kwh\")"),
        ("1 FROM readings", "no aggregate", "COUNT(*)"),
        ("stream, SUM(kwh) FROM readings GROUP BY stream", "`stream`", "COUNT(DISTINCT stream)"),
        ("SUM(kwh) FROM readings WHERE stream = 'a'", "`stream`", "COUNT(DISTINCT stream)"),
        ("COUNT(DISTINCT tariff) FROM readings", "COUNT(DISTINCT tariff)", "GROUP BY"),
        ("SUM(DISTINCT kwh) FROM readings", "SUM(DISTINCT kwh)", "COUNT(DISTINCT stream)"),
        ("COUNT(*) FROM readings a JOIN readings b ON TRUE", "JOIN", "attribute"),
        ("COUNT(*) FROM readings, readings", "JOIN", "attribute"),
        ("COUNT(*) FROM (SELECT 1)", "subquery", "one SELECT"),
        ("COUNT(*) FROM homes", "no table \"homes\"", "readings"),
        ("COUNT(*) FROM readings TABLESAMPLE BERNOULLI (10)", "TABLESAMPLE", "FROM readings"),
        ("COUNT(*) FROM readings UNION SELECT 1", "UNION", "FILTER"),
        ("COUNT(*) FROM readings; SELECT 1", "2 statements", "such as"),
        ("DISTINCT tariff FROM readings", "SELECT DISTINCT", "GROUP BY"),
        ("SUM(kwh) OVER () FROM readings", "window function", "GROUP BY"),
        ("COUNT(*) FROM readings GROUP BY ROLLUP (tariff)", "ROLLUP", "one query for each"),
        ("COUNT(*) FROM readings WHERE kwh > 1", "WHERE cannot use the measure", "HAVING"),
        ("COUNT(*) FROM readings GROUP BY kwh", "GROUP BY cannot use the measure", "attributes and time"),
        ("COUNT(*) FROM readings WHERE COUNT(*) > 1", "WHERE cannot use an aggregate", "HAVING"),
        ("COUNT(*) FILTER (WHERE kwh > 1) FROM readings", "has no buckets", "buckets = ["),
        ("SUM(kwh * kwh) FROM readings", "single values", "constants"),
        ("SUM(round(kwh)) FROM readings", "single values", "constants"),
        ("SUM(1 / kwh) FROM readings", "single values", "constants"),
        ("COUNT(DISTINCT stream) FILTER (WHERE kwh IS NULL) FROM readings", "single values", "attributes and time"),
        ("SUM(kwh + gas) FROM readings", "more than one measure", "SUM(a) + SUM(b)"),
        ("SUM(SUM(kwh)) FROM readings", "inside another", "use one"),
        ("COUNT(*) FROM readings WHERE tariff = 'Std' OR hour(time) = 1", "mixes attributes and time", "FILTER"),
        ("COUNT(*) FROM readings GROUP BY occupants + hour(time)", "mixes attributes and time", "separately"),
        ("date_trunc('day', time) AS time, COUNT(*) FROM readings GROUP BY time", "shadows", "another name"),
        ("tariff, COUNT(*) FROM readings", "not grouped by", "GROUP BY"),
        ("COUNT(*) FROM readings GROUP BY 3", "no column \"3\"", "1 to 1"),
        ("SUM(kwhh) FROM readings", "no column \"kwhh\"", "did you mean \"kwh\""),
        ("COUNT(*) FROM readings WHERE tariff = \"Std\"", "no column \"Std\"", "single quotes"),
        ("COUNT(*) FROM readings WHERE tariff = 1", "is needed", "like with like"),
        ("COUNT(*) FROM readings WHERE time > '01/02/2024'", "not a date", "2024-03-31"),
        ("COUNT(*) FROM readings WHERE time > TIMESTAMP '2024-06-01 12:00+05'", "has an offset", "TIMESTAMPTZ"),
        ("COUNT(*) FROM readings GROUP BY date_trunc('fortnight', time)", "not a unit", "'week'"),
        ("COUNT(*) FROM readings GROUP BY time_bucket(INTERVAL '0 days', time)", "bucket's width", "positive"),
        ("COUNT(*) FROM readings WHERE time > now() - INTERVAL '9999999999 years'", "not an interval", "whole numbers"),
        ("COUNT(*) FROM readings LIMIT -1", "not a number of rows", "whole number"),
        ("SUM(kwh * 1e99) FROM readings", "not a number", "38 decimals"),
        ("COUNT(* FROM readings", "not valid", "such as"),
    ];
    for (sql, cause, fix) in cases {
        let message = answer(&loaded, &format!("SELECT {sql}")).expect_err(sql);
        let (found_cause, found_fix) = message.split_once("\n  fix: ").unwrap();
        assert!(found_cause.contains(cause) && found_fix.contains(fix), "{sql}\n{message}");
    }
    assert!(answer(&loaded, "DROP TABLE readings").unwrap_err().contains("DROP TABLE readings"));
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
    ];
    for selection in selections {
        let message = answer(&loaded, &format!("SELECT {selection} FROM readings")).unwrap_err();
        assert!(message.contains("too long or nests too deeply") || message.contains("a thousand digits"), "{message}");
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
