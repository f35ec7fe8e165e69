//! Encrypts a few meter readings, and answers a query with both servers in one process.

use veilsum::streams::{Deployment, Query, Source, Task};
use veilsum::{Error, Silent, now};

const TASK: &str = r#"
    name = "meters"
    step = "1d"
    columns = { stream = "meter", time = "day" }
    attributes.tariff.values = ["flat", "night"]
    measures.kwh = { decimals = 1, range = [0, 400] }
"#;

const READINGS: &str = "\
meter,tariff,day,kwh
a,flat,2026-03-01,7.5
a,flat,2026-03-02,6.5
b,night,2026-03-01,4
c,night,2026-03-01,9.1
";

fn main() -> Result<(), Error> {
    let task = Task::parse(TASK)?;
    let query = Query::parse(&task, "SELECT tariff, SUM(kwh) FROM readings GROUP BY tariff", now())?;
    let deployment = Deployment::load(&task, &[Source::from_bytes("readings", READINGS)], None, &Silent)?;
    let table = deployment.answer(&query, &Silent)?;
    for row in table.rows() {
        println!("{}: {} kWh", table.text(&row[0]), table.text(&row[1]));
    }
    Ok(())
}
