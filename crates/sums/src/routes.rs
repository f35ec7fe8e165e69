//! The aggregator's routes.

use veilsum_common::Content::Message;
use veilsum_common::{Access, Route};

/// A party takes part. The aggregator lowers the limit to what a party of its group can have to send.
pub const REQUESTS: Route =
    Route::post("request", "/v1/sum/requests", "Ask what to do next, fetch the roster, or take a step")
        .takes(Message("A request (q), signed by a member."), usize::MAX)
        .gives(Message("An instruction (i), a roster (2), a list (y) of endorsements, or nothing."));

/// The operator reads the totals.
pub const OUTCOMES: Route = Route::post("outcomes", "/v1/sum/outcomes", "The totals of closed rounds")
    .only_for(Access::Operator)
    .takes(Message("A page (t)."), 4096)
    .gives(Message("A list (y) of outcomes (r), which is empty once there are no more."));
