//! The routes of a server of pseudonyms.

use veilsum_common::Content::Message;
use veilsum_common::Route;

const MAX_REQUEST_BYTES: usize = 1 << 20;

/// A client finds out which servers can evaluate for it.
pub const STOCK: Route =
    Route::post("stock", "/v1/oprf/stock", "The client's allowance, and the material that is left")
        .takes(Message("A signed request (;)."), MAX_REQUEST_BYTES)
        .gives(Message("The stock (@)."))
        .within(10);

/// A client has a batch evaluated.
pub const EVALUATIONS: Route =
    Route::post("evaluate", "/v1/oprf/evaluations", "Begin a batch, or take it a round further")
        .takes(
            Message("A signed request (;). Repeating it may waste material, and never reuses any."),
            MAX_REQUEST_BYTES,
        )
        .gives(Message("The server's turn (_)."))
        .within(20);
