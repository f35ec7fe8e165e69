//! Consent with the task's privacy, and what it refuses. `sqlite/` holds its answers to plain SQL's.

use crate::common::Loaded;
use veilsum_sql::Inquiry;

const ROWS: &str = "id,day,kind,consent,v\n\
                    a,2024-01-01,x,study=3|billing=1,10\nb,2024-01-01,x,study=1,-4\nc,2024-01-01,y,study=2,5\nd,2024-01-01,x,,7\n";

fn loaded(consent: &str, privacy: &str) -> Loaded {
    let task = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\nattributes.kind.values = ['x', 'y']\n\
                measures.v = { range = [-10, 10], variance = true, buckets = [6] }\n";
    Loaded::new(&format!("{task}{privacy}\n[consent]\nkind = 'weight'\nmax = 2\nmax_weight = 3\n{consent}"), ROWS)
}

fn ask(loaded: &Loaded, inquiry: Inquiry) -> Result<String, String> {
    let table = loaded.ask(inquiry, "2025-01-01T00:00Z")?;
    let own = table.columns().iter().filter(|column| !column.is_interval_end).count();
    Ok(table.rows().iter().flat_map(|row| &row[..own]).map(|cell| table.text(cell)).collect::<Vec<_>>().join(","))
}

#[test]
fn weights_scale_sums_and_neither_counts_nor_min_streams() {
    let sql = "SELECT kind, SUM(v), COUNT(*), histogram(v) FROM readings WHERE year(time) = 2024 GROUP BY kind";
    let for_study = Inquiry::from(sql).with_request("Study");
    for scheme in ["", "scheme = 'lattice'"] {
        let exact = loaded(scheme, "privacy = { mode = 'exact', min_streams = 2 }");
        assert_eq!(ask(&exact, for_study.clone()).unwrap(), "x,26,2,1,1");
        assert_eq!(ask(&exact, for_study.clone().with_request("billing")).unwrap(), "");
        // At this epsilon the chance of any noise is below e^−1000, so any error of rounding would show.
        let noisy = loaded(scheme, "privacy = { mode = 'dp', epsilon = 1e9, period = '1d' }");
        let answer = ask(&noisy, for_study.clone().with_epsilon("1e9".parse().ok())).unwrap();
        assert_eq!(answer, "x,26,2,1,1,y,10,1,1,0,,0,0,0,0");
    }
}

#[test]
fn consent_cannot_be_read_or_left_out() {
    let loaded = loaded("", "");
    let refusal =
        |sql: &str, request: Option<&str>| ask(&loaded, Inquiry::from(sql).with_request(request)).unwrap_err();
    assert!(refusal("SELECT SUM(v) FROM readings", None).contains("add --request"));
    for request in ["", "*", "a|b", "study=3"] {
        assert!(refusal("SELECT SUM(v) FROM readings", Some(request)).contains("is not a label"));
    }
    for (sql, expected) in [
        ("SELECT consent, COUNT(*) FROM readings GROUP BY 1", "consent cannot be selected"),
        ("SELECT COUNT(*) FROM readings WHERE Consent IS NULL", "consent cannot be selected"),
        ("SELECT AVG(v) FROM readings", "scale sums and not counts"),
        ("SELECT STDDEV(v) FROM readings", "scale sums and not counts"),
        ("SELECT SUM(v + 1) FROM readings", "adds up constants"),
    ] {
        assert!(refusal(sql, Some("study")).contains(expected), "{sql}");
    }
}

#[test]
fn a_total_that_the_lattice_parameters_cannot_hold_is_refused() {
    let loaded = loaded("scheme = 'lattice'\nmax_readings = 1", "");
    let refusal = ask(&loaded, Inquiry::from("SELECT SUM(v) FROM readings").with_request("study")).unwrap_err();
    assert!(refusal.contains("has 4 unbroken runs") && refusal.contains("raise `max_readings`"), "{refusal}");
    assert_eq!(ask(&loaded, Inquiry::from("SELECT COUNT(*) FROM readings").with_request("study")).unwrap(), "3");
}
