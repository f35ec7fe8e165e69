//! Rows to the cells of their categories.

use crate::common::{assert_mentions, read};

/// Its categories have the codes 0 and 1, and NULL has 2.
fn task(columns: &str, measure: &str) -> String {
    format!(
        "name = 't'\nstep = '1h'\ntimezone = 'Europe/London'\n[columns]\nstream = 'id'\n{columns}\n\
         [dimensions.screen]\ncolumn = 'Page'\nvalues = ['home', 'Search']\n[measures.v]\nrange = [0, 20]\n{measure}"
    )
}

fn long(measure: &str, rows: &str) -> Result<(Vec<String>, Vec<String>), String> {
    let task = task("time = 'at'\nrepeated_hour = 'file_order'", measure);
    read(&task, &[format!("id,at,page,v\n{rows}").as_bytes()], None).map(|file| (file.readings, file.notes))
}

#[test]
fn every_layout_gives_a_row_to_its_category() {
    let files = [
        (
            "time = 'at'",
            "id,page,at,v\na, HOME ,2024-01-01 01:00,1\na,search,2024-01-01 01:00,2\na,,2024-01-01 02:00,3",
        ),
        ("layout = 'wide'", "id,page,2024-01-01 01:00,2024-01-01 02:00\na,,,3\na,home,1,\na,search,2,"),
        (
            "layout = 'slots'\ntime = 'day'",
            "id,day,page,01:00,02:00\na,2024-01-01,search,2,\na,2024-01-01,home,1,\na,2024-01-01,,,3",
        ),
    ];
    for (columns, file) in files {
        let file = read(&task(columns, ""), &[file.as_bytes()], None).unwrap();
        let expected = [
            "a [0] 2024-01-01T01:00:00+00:00 1",
            "a [1] 2024-01-01T01:00:00+00:00 2",
            "a [2] 2024-01-01T02:00:00+00:00 3",
        ];
        assert_eq!((file.readings, file.notes), (expected.map(String::from).into(), Vec::new()), "{columns}");
    }
}

#[test]
fn an_undeclared_category_and_a_missing_column_name_their_fix() {
    let problem = long("", "a,2024-01-01,home,1\na,2024-01-01,cart,1").unwrap_err();
    assert_mentions(&problem, &["1.csv, line 3", "cart", "Search", "`values` under [dimensions.screen]"]);
    let problem = read(&task("time = 'at'", ""), &[b"id,at,v\na,2024-01-01,1"], None).unwrap_err();
    assert_mentions(&problem, &["Page", "`column` under [dimensions.screen]"]);
}

#[test]
fn rows_repeat_and_conflict_only_within_a_category() {
    let rows = "a,2024-01-01,home,4\na,2024-01-01,search,4\n";
    assert_eq!(long("combine = 'sum'", rows).unwrap().0.len(), 2);
    let problem = long("combine = 'sum'", &format!("{rows}a,2024-01-01,search,4")).unwrap_err();
    assert_mentions(&problem, &["line 4", "same time and values", "line 3"]);
    let problem = long("", &format!("{rows}a,2024-01-01,search,5")).unwrap_err();
    assert_mentions(&problem, &["line 4", "two values", "line 3"]);
}

#[test]
fn each_category_passes_through_a_repeated_hour_and_has_a_register_of_its_own() {
    let rows = ["01:00,home,1", "01:00,search,10", "01:00,home,3", "01:00,search,15", "02:00,home,4"];
    let (readings, _) = long("cumulative = true", &rows.map(|row| format!("a,2024-10-27 {row}\n")).concat()).unwrap();
    assert_eq!(
        readings,
        ["a [0] 2024-10-27T01:00:00+01:00 2", "a [0] 2024-10-27T01:00:00+00:00 1", "a [1] 2024-10-27T01:00:00+01:00 5"]
    );
}

#[test]
fn notes_and_the_check_of_rounding_cover_all_categories_at_once() {
    let rows = "a,2024-01-01,home,30\na,2024-01-01,search,40\na,2024-01-01,,1.5\na,2024-01-02,search,2.5";
    for combine in ["", "combine = 'sum'"] {
        let (_, notes) = long(&format!("out_of_range = 'clamp'\nrounding = 'allow'\n{combine}"), rows).unwrap();
        assert_eq!(notes, ["\"v\": 2 values rounded to 0 decimals", "\"v\": 2 values clamped to [0, 20]"]);
        let small: String = (10..30).map(|day| format!("a,2024-01-{day},search,0.2\n")).collect();
        assert_mentions(&long(combine, &small).unwrap_err(), &["\"v\"", "raise `decimals`"]);
    }
}
