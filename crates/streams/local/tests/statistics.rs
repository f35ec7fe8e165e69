//! Wide attributes, indexes, spreads, histograms and quantiles: what they cost, print and refuse.

use crate::common::Loaded;

const HEAD: &str = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\n";

fn ask(loaded: &Loaded, sql: &str) -> Result<String, String> {
    let table = loaded.ask(sql, "2025-01-01T00:00Z")?;
    let rows = table.rows().iter().map(|row| row.iter().map(|cell| table.text(cell)).collect::<Vec<_>>().join(","));
    Ok(rows.collect::<Vec<_>>().join(" "))
}

fn nodes(loaded: &Loaded, rest: &str) -> u64 {
    let table = loaded.ask(format!("EXPLAIN SELECT SUM(v) FROM readings {rest}"), "2025-01-01T00:00Z").unwrap();
    table.text(&table.rows()[1][1]).parse().unwrap()
}

#[test]
fn a_range_of_32_bits_costs_nodes_by_its_bits() {
    let rows = [0, 19_999, 20_000, 45_000, 45_001, 4_294_967_295u32]
        .map(|income| format!("s{income},2024-01-01,{income},1\n"));
    let task = format!("{HEAD}attributes.income.range = [0, 4294967295]\nmeasures.v.range = [0, 9]");
    let loaded = Loaded::new(&task, &format!("id,day,income,v\nnull,2024-01-01,,1\n{}", rows.concat()));
    for (rest, answer, most_nodes) in [
        ("", "7", 17),
        ("WHERE income BETWEEN 20000 AND 45000", "2", 60),
        ("WHERE income > 20000", "3", 130),
        ("WHERE income IS NULL OR income = 4294967295", "2", 2),
        ("WHERE income < 100000 GROUP BY income // 10000", "1 1 1 2", 10 * 60),
        ("WHERE income < 100000 GROUP BY round(income, -4) + 1", "1 2 2", 11 * 60),
        ("GROUP BY least(floor(income / 20000.0), 3)", "2 1 2 2", 4 * 130),
        ("GROUP BY CASE WHEN income * 2 < 40000 THEN 'low' WHEN income IS NOT NULL THEN 'high' END", "4 2 1", 260),
    ] {
        assert_eq!(ask(&loaded, &format!("SELECT SUM(v) FROM readings {rest}")).unwrap(), answer, "{rest}");
        assert!(nodes(&loaded, rest) <= most_nodes, "{rest}: {}", nodes(&loaded, rest));
    }
}

#[test]
fn the_cheapest_index_that_has_the_attributes_answers() {
    let task = format!(
        "{HEAD}attributes = {{ a.range = [1, 2], b.range = [1, 9], c.range = [1, 99] }}\nmeasures.v.range = [0, 9]\n\
         indexes = [{{ attributes = ['b', 'a'] }}, {{ attributes = ['c', 'b'] }}, {{ attributes = ['c'] }}]"
    );
    let loaded = Loaded::new(&task, "id,day,a,b,c,v\nx,2024-01-01,1,5,50,3\ny,2024-01-01,2,5,60,4\n");
    assert_eq!(
        ["", "WHERE b = 5", "WHERE c = 50", "WHERE c = 50 GROUP BY b"].map(|rest| nodes(&loaded, rest)),
        [30, 3, 1, 10]
    );
    assert_eq!(ask(&loaded, "SELECT c, SUM(v) FROM readings WHERE b = 5 GROUP BY c").unwrap(), "50,3 60,4");
    let refusal = ask(&loaded, "SELECT SUM(v * a) FROM readings GROUP BY c").unwrap_err();
    assert!(refusal.contains(r#"no index has all of "a", "c""#) && refusal.contains(r#"["b", "c"]"#), "{refusal}");
}

fn values() -> Loaded {
    let rows: String = ["0", "0.1", "0.5", "0.9", "1", "4.9", "5", "30"]
        .iter()
        .zip(0..)
        .map(|(kwh, id)| format!("{id},2024-01-01,{kwh},1\n"))
        .collect();
    let kwh = "measures.kwh = { decimals = 1, range = [0, 40], variance = true, buckets = [0.1, 1, 5, 20] }";
    Loaded::new(&format!("{HEAD}{kwh}\nmeasures.bare.range = [0, 1]"), &format!("id,day,kwh,bare\n{rows}"))
}

#[test]
fn spreads_histograms_and_quantiles() {
    let loaded = values();
    let select = |what: &str| ask(&loaded, &format!("SELECT {what} FROM readings")).unwrap();
    assert_eq!(
        select("VARIANCE(kwh), STDDEV(kwh), var_pop(kwh), stddev_pop(2 * kwh + 7)"),
        "103.765714,10.186546,90.795000,19.057282"
    );
    assert_eq!(select("STDDEV(kwh) FILTER (WHERE FALSE), STDDEV(CASE WHEN kwh < 1 THEN 1 ELSE 0 END)"), ",0.534522");
    assert_eq!(select("histogram(kwh)"), "1,3,2,1,1");
    assert_eq!(select("COUNT(kwh) FILTER (WHERE kwh < 1)"), "4");
    assert_eq!(ask(&loaded, "SELECT histogram(kwh), day(time) FROM readings GROUP BY 2").unwrap(), "1,3,2,1,1,1");
    assert!(ask(&loaded, "SELECT histogram(kwh) FROM readings ORDER BY 1").unwrap_err().contains("is a histogram"));
    let tests = [
        "kwh < 0.1",
        "kwh <= 0.9",
        "kwh > 4.95",
        "kwh = 0",
        "kwh BETWEEN 1 AND 19.9",
        "kwh < 41",
        "5 > kwh OR kwh >= 20",
    ];
    assert_eq!(
        tests.map(|test| select(&format!("COUNT(*) FILTER (WHERE {test})"))),
        ["1", "4", "2", "1", "3", "8", "7"]
    );
    let quantiles =
        ["0", "0.25", "0.5", "0.625", "1"].map(|fraction| select(&format!("approx_quantile(kwh, {fraction})")));
    assert_eq!(quantiles, ["0.000000", "0.400000", "0.900000", "3.000000", "40.000000"]);

    let table =
        loaded.ask("SELECT histogram(kwh) AS n, approx_quantile(kwh, 0.5) FROM readings", "2025-01-01T00:00Z").unwrap();
    assert_eq!(
        [0, 1, 4].map(|column| &*table.columns()[column].name),
        ["n: kwh < 0.1", "n: 0.1 <= kwh < 1", "n: kwh >= 20"]
    );
    assert!(table.notes()[0].ends_with("as the true one: 0, 0.1, 1, 5, 20, 40"), "{:?}", table.notes());
}

#[test]
fn what_the_buckets_and_squares_cannot_tell_is_refused() {
    let loaded = values();
    for (what, expected) in [
        ("COUNT(*) FILTER (WHERE kwh < 2)", "one of its edges: 0.1, 1, 5, 20"),
        ("COUNT(*) FILTER (WHERE kwh <= 5)", "cuts through a bucket"),
        ("SUM(kwh) FILTER (WHERE kwh < 5)", "tests or transforms single values"),
        ("COUNT(DISTINCT stream) FILTER (WHERE kwh < 5)", "tests or transforms single values"),
        ("approx_quantile(kwh, 0.5) FILTER (WHERE kwh < 5)", "tests or transforms single values"),
        ("approx_quantile(kwh, 50)", "from 0 to 1"),
        ("approx_quantile(kwh * 2, 0.5)", "a measure by itself"),
        ("histogram(bare)", "has no buckets"),
        ("histogram(kwh) + 1", "inside an expression"),
        ("STDDEV(bare)", "variance = true"),
        ("median(kwh)", "approx_quantile"),
    ] {
        let refusal = ask(&loaded, &format!("SELECT {what} FROM readings")).unwrap_err();
        assert!(refusal.contains(expected), "{what}: {refusal}");
    }
}
