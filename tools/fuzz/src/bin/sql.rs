//! SQL, from its text to its answer, over the examples' tasks.

#![no_main]

use std::sync::LazyLock;

use veilsum_common::Silent;
use veilsum_fuzz::choose;
use veilsum_local::Deployment;
use veilsum_sql::{Inquiry, Query};
use veilsum_tabular::Source;
use veilsum_task::Task;

/// Its names are those of the queries that seed the fuzzer.
const TASK: &str = "name = 't'\nstep = '1h'\ntimezone = 'Europe/London'\ncolumns = { stream = 'id', time = 'at' }\n\
                    attributes.tariff.values = ['flat', 'night']\nattributes.n.range = [-2, 5]\n\
                    measures.kwh = { decimals = 2, range = [-9, 200], variance = true, buckets = [5, 10] }\n";
const READINGS: &str = "id,at,tariff,n,income,kwh\na,2024-03-30 23:00,flat,1,7,1.5\na,2024-03-31 04:00,flat,1,7,7\n\
                        b,2024-04-02 00:00,,,,-2";
const MORE: [&str; 3] =
    ["", "attributes.income.range = [0, 1000000]", "privacy = { mode = 'dp', epsilon = 1e9, period = '1mo' }"];

static SITES: LazyLock<[(Task, Deployment); 3]> = LazyLock::new(|| {
    MORE.map(|more| {
        let task = Task::parse(&format!("{TASK}{more}")).unwrap();
        let deployment = Deployment::load(&task, &[Source::from_bytes("file", READINGS)], None, &Silent).unwrap();
        (task, deployment)
    })
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(((task, deployment), sql)) = choose(input, &*SITES) else { return };
    let inquiry = Inquiry::from(sql).with_epsilon(task.budget().and_then(|_| "1".parse().ok()));
    let Ok(query) = Query::parse(task, inquiry, 1_720_000_000_000_000) else { return };
    if let Ok(table) = deployment.answer(&query, &Silent) {
        for cell in table.rows().iter().flatten() {
            drop(table.text(cell));
        }
    }
});
