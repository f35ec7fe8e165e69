//! Task files, and the files of groups.

#![no_main]

use veilsum_sum::Charter;
use veilsum_task::Task;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(task) = Task::parse(text) {
        drop((veilsum_sql::check(&task), task.check_deployable(), task.checks()));
    }
    drop(Charter::parse(text));
});
