//! Files to a sample, with nothing encrypted.

use veilsum_common::{Error, Progress};
use veilsum_ingest::Dataset;
use veilsum_sql::Sample;
use veilsum_tabular::Source;
use veilsum_task::Task;

/// Reads the files as a deployment would, but takes values outside a range too. It also returns the notes on reading them.
pub fn read_sample(
    task: &Task,
    readings: &[Source],
    streams: Option<&Source>,
    progress: &dyn Progress,
) -> Result<(Sample, Vec<String>), Error> {
    let task = task.clamping();
    let (mut dataset, mut sample) = (Dataset::read(&task, readings, streams, progress)?, Sample::new(&task));
    dataset.keep_unclamped();
    while let Some(batch) = dataset.next_batch()? {
        for stream in &batch {
            sample.add(stream.unclamped());
        }
    }
    Ok((sample, dataset.notes()))
}
