//! The `[privacy]` section that a draft suggests. It is in comments, so that a first `run` gives exact answers.

use veilsum_common::time::{DAY, Zone};
use veilsum_task::Calendar;

const SHORTEST_MONTH: i64 = 28 * DAY;

/// It has `delta`, as a budget then pays for many more queries and buckets of time.
pub(super) fn suggest(step: &str) -> String {
    // A period cannot be shorter than a round.
    let is_long =
        Calendar::new(step, Zone::utc()).is_ok_and(|rounds| rounds.start(1) - rounds.start(0) > SHORTEST_MONTH);
    let period = if is_long { step } else { "1mo" };
    format!(
        r#"
# A deployment needs [privacy], which docs/privacy.md explains. The noise grows with each measure's range.
# Only if analysts may see single streams, give it just mode = "exact" and min_streams = 10.
# [privacy]
# mode = "dp"
# epsilon = 4  # what all queries together may spend on each period
# period = "{period}"
# lifetime = 20  # the most that a stream can lose over all periods
# delta = 1e-8  # keep it far below one over the number of streams"#
    )
}
