//! Parts that are each in range and do not agree, in a task with a dimension.

use veilsum_device::gateway::Readings;
use veilsum_protocol::Outcome;

use super::INVALID_UPLOAD;
use super::cheater::{Cheater, post};
use crate::rules::site::{Site, TASK};

/// The position of `v` on the home screen, after the row markers of that and of NULL.
const HOME: u16 = 2;

#[test]
fn a_value_without_presence_or_without_the_other_cells_moves_totals_and_stops_no_query() {
    let rest = "measures.v.variance = true\nmeasures.v.buckets = [10]\ndimensions.screen.values = ['home']\n\
                privacy = { mode = 'exact', min_streams = 2 }";
    let site = Site::of_task(&format!("{TASK}{rest}"), 0);
    for (stream, value) in [("a", 1), ("b", 3)] {
        site.send(Readings::new(stream, &[0], &[vec![], vec![], vec![(0, value)], vec![]]));
    }
    // The parts are the value, its square, whether it is below the edge, and whether there is one.
    let mut cheater = Cheater::enrolled(&site, "cheat", &[0]);
    let claims =
        [(0, [900, 0, 1, 0]), (1, [0, 0, 0, 2])].map(|(round, parts)| cheater.encrypt((HOME, 0), round, &[&parts]));
    assert_eq!(post(&site, claims.iter().map(|claim| cheater.entry(claim))), [Outcome::Accepted, INVALID_UPLOAD]);

    let aggregates = "SUM(v), COUNT(*), AVG(v), VARIANCE(v), histogram(v), approx_quantile(v, 0.5) FROM readings";
    let expected = "904,2,452.000000,0.000000,3,-1,3.333333";
    assert_eq!(site.ask(format!("SELECT {aggregates}")).unwrap(), expected);
    assert_eq!(site.ask(format!("SELECT screen, {aggregates} GROUP BY screen")).unwrap(), format!("home,{expected}"));
}
