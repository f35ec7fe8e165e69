//! The routes that work on an analyst's query. No reply leaves before it is in the audit log.

use std::sync::Arc;

use getrandom::SysRng;
use veilsum_common::time::now;
use veilsum_common::{Error, Reason};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_http::server::{Request, Socket};
use veilsum_protocol::{ShareOrder, TwoPartyMessage};

use crate::audit;
use crate::node::Node;
use crate::queries::{Lane, Query, Working};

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

/// A reply, and the query's outcome if this is its last. There is none yet for a query that must wait for the long lane.
type Step = Option<(Vec<u8>, Option<&'static str>)>;

/// Serves a request that holds an analyst's signed one.
pub(crate) async fn inquire(
    stage: Stage,
    node: Arc<Node>,
    Request { body, caller }: Request,
) -> Result<Vec<u8>, Error> {
    let order = match stage {
        Stage::Share => ShareOrder::decode(&body)?,
        _ => ShareOrder { position: 0, request: body.to_vec(), repeats: None, is_long: false },
    };
    let (query, order) = node.blocking(move |node| Ok((identify(node, stage, &order.request)?, order))).await?;
    let (lane, order) = (if order.is_long { Lane::Long } else { Lane::Quick }, Arc::new((order, body)));
    for lane in [lane, Lane::Long] {
        let order = Arc::clone(&order);
        let work = move |node: &Node, query: &Query, working: Option<&Working>| {
            if (stage, lane) == (Stage::Answer, Lane::Quick) && !query.asked.is_revoked {
                node.audit.record(&node.folder, query, audit::ASKED)?;
            }
            compute(node, stage, &order.0, query, working)
        };
        if let Some(reply) = attend(&node, (&query, lane), &caller, work).await? {
            return Ok(reply);
        }
    }
    Err(Reason::Internal.into())
}

pub(crate) async fn turn(node: Arc<Node>, Request { body, caller }: Request) -> Result<Vec<u8>, Error> {
    let (turn, room) = node.blocking(move |_| Ok((TwoPartyMessage::decode(&body)?, body))).await?;
    let query = node.queries.of_session(&turn.session)?;
    let work = move |node: &Node, _: &Query, _: Option<&Working>| {
        let _room = room;
        let (reply, answered) = node.helper()?.turn(turn, &mut SysRng)?;
        Ok(Some((reply, answered.map(|_| audit::ANSWERED))))
    };
    attend(&node, (&query, Lane::Quick), &caller, work).await?.ok_or_else(|| Reason::Internal.into())
}

/// This waits for neither the disk nor the cores, so a busy helper is never taken for a silent one.
pub(crate) async fn heartbeat(node: Arc<Node>, request: Request) -> Result<Vec<u8>, Error> {
    let ids = String::from_utf8_lossy(&request.body);
    let mut ids: Vec<&str> = ids.split(' ').collect();
    node.queries.note_heartbeat(&ids);
    ids.retain(|id| node.queries.check_not_cancelled(&node, id).is_err());
    Ok(ids.join(" ").into())
}

/// The query that a request begins or goes on with. A stranger is refused here, and takes no place in the queue.
fn identify(node: &Node, stage: Stage, request: &[u8]) -> Result<Arc<Query>, Error> {
    node.refresh()?;
    let (asked, id) = (node.replica()?.asked(request)?, node.query_id(request));
    if let Some(known) = node.queries.live().into_iter().find(|known| node.role == Role::Helper && known.id == id) {
        return Ok(known);
    }
    let query = Query::new(id, asked, stage == Stage::Preview);
    if !query.asked.is_revoked {
        node.queries.admit(node, &query)?;
    }
    Ok(query)
}

/// Does `work` once its lane has room, unless the query is cancelled or its caller hangs up. Then the reply does not
/// wait for the work to stop, but the next query in that place does.
async fn attend(
    node: &Arc<Node>,
    (query, lane): (&Arc<Query>, Lane),
    caller: &Socket,
    work: impl FnOnce(&Node, &Query, Option<&Working>) -> Result<Step, Error> + Send + 'static,
) -> Result<Option<Vec<u8>>, Error> {
    let run = async {
        // A revoked analyst is refused before any work, and need not wait for that.
        let working = if query.asked.is_revoked { None } else { Some(node.queries.begin(query, lane).await?) };
        let own = Arc::clone(query);
        node.blocking(move |node| {
            let step = own.cancellation.check().and_then(|()| work(node, &own, working.as_ref()));
            drop(working);
            let Some((reply, outcome)) = step? else { return node.queries.defer(&own).map(|()| None) };
            outcome.map_or(Ok(()), |outcome| own.end(node, outcome, Ok(()))).map(|()| Some(reply))
        })
        .await
    };
    let own = Arc::clone(query);
    tokio::select! {
        reply = run => match reply {
            Ok(reply) => Ok(reply),
            Err(refusal) => node.blocking(move |node| Err(own.refuse(node, refusal))).await,
        },
        refusal = query.cancelled() => Err(refusal),
        () = caller.hung_up() => node.blocking(move |node| Err(own.abandon(node))).await,
    }
}

fn compute(
    node: &Node,
    stage: Stage,
    order: &ShareOrder,
    query: &Query,
    working: Option<&Working>,
) -> Result<Step, Error> {
    let (request, cancellation) = (&order.request, &query.cancellation);
    node.refresh()?;
    Ok(match stage {
        Stage::Check => {
            let reply = node.helper()?.check(request, now(), cancellation)?;
            query.pause();
            Some((reply, None))
        }
        Stage::Share => {
            let first_turn = node.helper()?.share(order, now(), &mut SysRng, cancellation)?;
            query.set_session(first_turn.session);
            node.audit.record(&node.folder, query, audit::ASKED)?;
            Some((first_turn.encode(), None))
        }
        Stage::Preview => {
            let leading = node.leading()?;
            Some((leading.leader.preview(request, now(), &leading.helper, cancellation)?, Some(audit::PREVIEWED)))
        }
        Stage::Answer => {
            let (leading, may_be_long) =
                (node.leading()?, || working.is_some_and(|own| node.queries.try_long_lane(own)));
            let answer =
                leading.leader.answer_if(&may_be_long, request, now(), &leading.helper, &mut SysRng, cancellation);
            answer?.map(|answer| (answer, Some(audit::ANSWERED)))
        }
    })
}
