//! Reading text in memory, and showing what was read.

use veilsum_common::fixed_point;
use veilsum_ingest::Dataset;
use veilsum_tabular::Source;
use veilsum_task::Task;

#[derive(Debug)]
pub(crate) struct Read {
    /// `id [attribute codes] time value`, by stream, measure and time. With dimensions, their codes follow the attributes'.
    pub(crate) readings: Vec<String>,
    pub(crate) notes: Vec<String>,
}

/// The files are called 1.csv, 2.csv and so on.
pub(crate) fn read(task: &str, files: &[&[u8]], streams: Option<&str>) -> Result<Read, String> {
    let task = Task::parse(task).unwrap();
    let files: Vec<Source> =
        files.iter().zip(1..).map(|(bytes, n)| Source::from_bytes(&format!("{n}.csv"), bytes.to_vec())).collect();
    let streams = streams.map(|text| Source::from_bytes("streams.csv", text.to_owned()));
    let mut dataset = Dataset::read(&task, &files, streams.as_ref(), &veilsum_common::Silent)
        .map_err(|problem| problem.to_string())?;
    let mut readings = Vec::new();
    while let Some(batch) = dataset.next_batch().map_err(|problem| problem.to_string())? {
        for stream in batch {
            for (position, (measure, values)) in task.measures().iter().zip(&stream.readings).enumerate() {
                let codes = [stream.attributes.clone(), task.codes_of(position % task.cells())].concat();
                readings.extend(values.iter().map(|&(round, units)| {
                    let time = task.calendar().format(round);
                    let value = fixed_point::format(units, measure.decimals);
                    format!("{} {codes:?} {time} {value}", stream.id)
                }));
            }
        }
    }
    Ok(Read { readings, notes: dataset.notes() })
}

#[track_caller]
pub(crate) fn assert_mentions(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "expected {parts:?} in:\n{message}");
}
