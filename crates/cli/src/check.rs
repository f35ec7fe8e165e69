//! `veilsum check`: a task's costs, or with a sample its ranges.

use std::path::PathBuf;

use clap::{ArgGroup, Args, value_parser};
use veilsum_sql::Table;
use veilsum_task::{Epsilon, Task};

use crate::files::Reading;
use crate::output::Format;
use crate::progress::Bar;
use crate::{Outcome, read_task, show, tell};

#[derive(Args)]
#[command(group(
    ArgGroup::new("sampling").args(["streams", "stream", "label", "fleet", "epsilon"]).multiple(true).requires("readings")
))]
pub(crate) struct Check {
    /// The task file
    pub(crate) task: PathBuf,
    /// A sample of readings, in the clear, on which to compare ranges and periods for dp mode
    pub(crate) readings: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) reading: Reading,
    /// How many streams the real fleet has [default: as many as the sample]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=u64::from(u32::MAX)))]
    fleet: Option<u64>,
    /// What one measure's daily totals spend in each period [default: the task's budget, or else 1]
    #[arg(long, value_name = "E", allow_negative_numbers = true, value_parser = str::parse::<Epsilon>)]
    epsilon: Option<Epsilon>,
    /// How to print the figures
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
}

pub(crate) fn run(arguments: &Check) -> Outcome {
    let (_, task) = read_task(&arguments.task)?;
    let veilsum_sql::Check { table, warnings, mut faults, .. } = veilsum_sql::check(&task)?;
    if arguments.readings.is_empty() {
        show(&table, arguments.format)?;
    } else if faults.is_empty() {
        show(&compare_ranges(&task, arguments)?, arguments.format)?;
    }
    for warning in warnings.iter() {
        tell("warning", &warning.to_string());
    }
    // With a sample, the recommendation has the lines that a deployment needs.
    let lacks_privacy = task.privacy().is_none() || task.check_lifetime().is_err();
    let undeployable = task.check_deployable().and(task.check_lifetime()).err();
    let undeployable = undeployable.filter(|_| arguments.readings.is_empty() || !lacks_privacy);
    let unverifiable = task.checks().err().filter(|_| task.lattice().is_none());
    for problem in undeployable.iter().chain(&unverifiable) {
        tell("note", &problem.to_string());
    }
    let last = faults.pop();
    for fault in faults.iter() {
        tell("error", &fault.to_string());
    }
    last.map_or(Ok(()), |fault| Err(fault.into()))
}

fn compare_ranges(task: &Task, arguments: &Check) -> Result<Table, veilsum_common::Error> {
    let (readings, streams) = arguments.reading.open(&arguments.readings)?;
    let (sample, notes) = veilsum_local::read_sample(task, &readings, streams.as_ref(), &Bar::new())?;
    for note in &notes {
        tell("note", note);
    }
    sample.compare_ranges(task, arguments.fleet, arguments.epsilon)
}
