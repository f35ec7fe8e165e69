//! Why an engine refuses a message. The fault is always the sender's, and the engine is unchanged.

use veilsum_common::Error;
use veilsum_common::text::thousands;
use veilsum_protocol::Work;

pub(crate) fn no_such_measure(position: u16) -> Error {
    Error::new(format!("the task has no such measure as number {position}"), "give every party the same task file")
}

/// A plan, or the use of its totals, is not what the task's `[privacy]` calls for.
pub(crate) fn unprotected() -> Error {
    Error::new("the answer lacks the protection that the task promises", "plan and release it as its [privacy] says")
}

/// The exact work depends on who reported when, so an analyst is told it rounded.
pub(crate) fn too_much_work(exact: Work) -> Error {
    let cause = |work: Work| {
        let [operations, nodes, boundaries, limit] =
            [work.operations(), work.nodes, work.boundaries, Work::LIMIT].map(thousands);
        format!(
            "the query takes {operations} operations on each server ({nodes} nodes, {boundaries} boundaries), and the limit is {limit}"
        )
    };
    Error::new(cause(exact), "filter on more attributes, shorten the window, or use wider time buckets")
        .with_public_cause(cause(exact.rounded()))
}

/// The plan needs more partial totals than fit in memory.
pub(crate) fn too_many_totals(count: u64, limit: u64) -> Error {
    Error::new(
        format!("the query keeps {} totals at once, and the limit is {}", thousands(count), thousands(limit)),
        "group by less, shorten the window, use wider time buckets, or ask for fewer aggregates",
    )
}

/// The plan visits wide lanes in too many places.
pub(crate) fn too_many_checked(nodes: u64, limit: u64) -> Error {
    Error::new(
        format!("the query checks {} nodes of each stream, and the limit is {}", thousands(nodes), thousands(limit)),
        "filter and group a wide attribute by fewer ranges",
    )
}

/// A total could be wrong under the task's lattice parameters, as it has too many of `what`.
pub(crate) fn beyond_lattice(what: &str, count: u64, limit: u64) -> Error {
    let cause = |count: &str| {
        format!(
            "one total of the query has {count} {what}, and the task's lattice parameters hold {}",
            thousands(limit)
        )
    };
    let fix = "shorten the window, group by time, raise `max_readings` under [consent], or use scheme = \"lanes\"";
    Error::new(cause(&thousands(count)), fix).with_public_cause(cause("too many"))
}
