//! The routes that work on an analyst's query. No reply leaves before it is in the audit log.

use std::sync::Arc;

use getrandom::SysRng;
use veilsum_common::time::now;
use veilsum_common::{Error, Reason};
use veilsum_core::Role;
use veilsum_core::codec::Decode;
use veilsum_http::server::{Request, Socket};
use veilsum_protocol::ShareOrder;

use crate::audit;
use crate::node::Node;
use crate::queries::Query;

/// What a request asks a server to do with an analyst's query.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The leader says what the query would seal and cost.
    Preview,
    /// The leader answers it, with the helper.
    Answer,
    /// The helper says whether it would answer.
    Check,
    /// The helper computes its totals.
    Share,
}

/// A reply, and the query's outcome if this is its last.
type Step = (Vec<u8>, Option<&'static str>);

/// Serves a request that holds an analyst's signed one.
pub(crate) async fn inquire(
    stage: Stage,
    node: Arc<Node>,
    Request { body, caller }: Request,
) -> Result<Vec<u8>, Error> {
    let order = match stage {
        Stage::Share => ShareOrder::decode(&body)?,
        _ => ShareOrder { position: 0, request: body.to_vec(), repeats: None },
    };
    let (query, order) = node.blocking(move |node| Ok((identify(node, stage, &order.request)?, order))).await?;
    let work = move |node: &Node, query: &Query| {
        let _room = body;
        compute(node, stage, &order, query)
    };
    attend(&node, query, &caller, work).await
}

pub(crate) async fn turn(node: Arc<Node>, Request { body, caller }: Request) -> Result<Vec<u8>, Error> {
    let gone = || Error::refused(Reason::TryAgain, "the helper no longer has the query, as after a restart");
    let work = move |node: &Node, _: &Query| {
        let (reply, answered) = node.helper()?.turn(&body, &mut SysRng)?;
        Ok((reply, answered.map(|_| audit::ANSWERED)))
    };
    attend(&node, node.queries.latest().ok_or_else(gone)?, &caller, work).await
}

/// This waits for neither the disk nor the cores, so a busy helper is never taken for a silent one.
pub(crate) async fn heartbeat(node: Arc<Node>, request: Request) -> Result<Vec<u8>, Error> {
    let id = String::from_utf8_lossy(&request.body);
    node.queries.note_heartbeat(&id);
    node.queries.check_not_cancelled(&node, &id).map(|()| Vec::new())
}

/// The query that a request begins or goes on with. A stranger is refused here, and takes no place in the queue.
fn identify(node: &Node, stage: Stage, request: &[u8]) -> Result<Arc<Query>, Error> {
    node.refresh()?;
    let (asked, id) = (node.replica()?.asked(request)?, node.query_id(request));
    if node.role == Role::Helper {
        // The leader runs one query at a time, so it has given up any other.
        for earlier in node.queries.live() {
            if stage == Stage::Share && earlier.id == id {
                return Ok(earlier);
            }
            earlier.abandon(node);
        }
    }
    let query = Query::new(id, asked, stage == Stage::Preview);
    if !query.asked.is_revoked {
        node.queries.admit(node, &query)?;
    }
    Ok(query)
}

/// Does `work` once the cores are free, unless the query is cancelled or its caller hangs up. Then the reply does not
/// wait for the work to stop, but the next query does.
async fn attend(
    node: &Arc<Node>,
    query: Arc<Query>,
    caller: &Socket,
    work: impl FnOnce(&Node, &Query) -> Result<Step, Error> + Send + 'static,
) -> Result<Vec<u8>, Error> {
    let run = async {
        // A revoked analyst is refused before any work, and need not wait for that.
        let working = if query.asked.is_revoked { None } else { Some(node.queries.begin(&query).await?) };
        let own = Arc::clone(&query);
        node.blocking(move |node| {
            let step = own.cancellation.check().and_then(|()| work(node, &own));
            drop(working);
            let (reply, outcome) = step?;
            outcome.map_or(Ok(()), |outcome| own.end(node, outcome, Ok(()))).map(|()| reply)
        })
        .await
    };
    let own = Arc::clone(&query);
    tokio::select! {
        reply = run => match reply {
            Ok(reply) => Ok(reply),
            Err(refusal) => node.blocking(move |node| Err(own.refuse(node, refusal))).await,
        },
        refusal = query.cancelled() => Err(refusal),
        () = caller.hung_up() => node.blocking(move |node| Err(own.abandon(node))).await,
    }
}

fn compute(node: &Node, stage: Stage, order: &ShareOrder, query: &Query) -> Result<Step, Error> {
    let (request, cancellation) = (&order.request, &query.cancellation);
    if stage == Stage::Answer && !query.asked.is_revoked {
        node.audit.record(&node.folder, query, audit::ASKED)?;
    }
    node.refresh()?;
    match stage {
        Stage::Check => node.helper()?.check(request, now(), cancellation).map(|()| (Vec::new(), None)),
        Stage::Share => {
            let first_turn = node.helper()?.share(order, now(), &mut SysRng, cancellation)?;
            node.audit.record(&node.folder, query, audit::ASKED).map(|()| (first_turn, None))
        }
        Stage::Preview => {
            let leading = node.leading()?;
            let preview = leading.leader.preview(request, now(), &leading.helper, cancellation)?;
            Ok((preview, Some(audit::PREVIEWED)))
        }
        Stage::Answer => {
            let leading = node.leading()?;
            let answer = leading.leader.answer(request, now(), &leading.helper, &mut SysRng, cancellation)?;
            Ok((answer, Some(audit::ANSWERED)))
        }
    }
}
