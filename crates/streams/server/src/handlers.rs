//! Which of the [`routes`] each server serves, and with what.

use std::sync::Arc;

use veilsum_client::{Admitted, Amended};
use veilsum_common::Error;
use veilsum_common::time::now;
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::{Role, Secret};
use veilsum_http::server::{Endpoint, Request};
use veilsum_protocol::{Amendment, Announcements, routes};

use crate::inquiry::{Stage, heartbeat, inquire, turn};
use crate::node::Node;

pub(crate) fn mount(endpoint: Endpoint<Node>, node: &Node) -> Endpoint<Node> {
    let inquiry = |stage: Stage| move |node: Arc<Node>, request: Request| inquire(stage, node, request);
    let endpoint = endpoint
        .route(routes::KEYS, keys)
        .route(routes::CANCEL, cancel)
        .route(routes::ADMIT, admit)
        .route(routes::AMEND, amend);
    match node.role {
        Role::Leader => endpoint
            .route_async(routes::UPLOADS, uploads)
            .route(routes::CHECK_INS, check_in)
            .route(routes::AMENDMENTS, amendments)
            .route(routes::HOLDINGS, holdings)
            .route_async(routes::PREVIEWS, inquiry(Stage::Preview))
            .route_async(routes::QUERIES, inquiry(Stage::Answer))
            .route(routes::BUDGET, budget)
            .route(routes::RESUME, resume),
        Role::Helper => endpoint
            .with_peer_token(Secret::new(node.peer_token.expose().clone()))
            .route(routes::PEER_LOG, append)
            .route(routes::PEER_APPROVALS, |node: &Node, request: &[u8]| node.helper()?.approvals(request))
            .route(routes::PEER_NOTICES, countersign)
            .route(routes::PEER_ANSWERS, |node: &Node, request: &[u8]| node.helper()?.has_answer(request))
            .route_async(routes::PEER_CHECKS, inquiry(Stage::Check))
            .route_async(routes::PEER_SHARES, inquiry(Stage::Share))
            .route_async(routes::PEER_TURNS, turn)
            .route_async(routes::PEER_HEARTBEAT, heartbeat),
    }
}

fn keys(node: &Node, _: &[u8]) -> Result<Vec<u8>, Error> {
    node.refresh()?;
    match node.leading() {
        Ok(leading) => leading.leader.keys(&leading.helper),
        Err(_) => Ok(Announcements(Vec::from_iter(node.replica()?.announcement()?)).encode()),
    }
}

async fn uploads(node: Arc<Node>, request: Request) -> Result<Vec<u8>, Error> {
    let receipt = node.leading()?.intake.upload(request.body).await?;
    node.entries.count(&receipt.outcomes);
    Ok(receipt.encode())
}

fn check_in(node: &Node, request: &[u8]) -> Result<Vec<u8>, Error> {
    let leading = node.refresh().and_then(|()| node.leading())?;
    leading.leader.brief(request, now(), &leading.helper)
}

fn countersign(node: &Node, _: &[u8]) -> Result<Vec<u8>, Error> {
    node.refresh().and_then(|()| node.helper())?.countersign(now())
}

fn amendments(node: &Node, _: &[u8]) -> Result<Vec<u8>, Error> {
    let leading = node.leading()?;
    leading.leader.amendments(&leading.helper)
}

fn admit(node: &Node, _: &[u8]) -> Result<Vec<u8>, Error> {
    // What the other operator has admitted already is not this admission's.
    try_approvals(node)?;
    let (held, mut admitted) = (node.replica()?.admit()?, Admitted::default());
    tracing::info!(
        readings = held.readings,
        streams = held.streams,
        erasures = held.erasures,
        "the operator has admitted held changes"
    );
    try_approvals(node)?;
    (admitted.readings, admitted.streams, admitted.erasures) = (held.readings, held.streams, held.erasures);
    admitted.is_in_force = !node.replica()?.status()?.has_approved;
    Ok(serde_json::json!(admitted).to_string().into())
}

fn amend(node: &Node, request: &[u8]) -> Result<Vec<u8>, Error> {
    let (Amendment { start, text, .. }, mut amended) = (Amendment::decode(request)?, Amended::default());
    try_approvals(node)?;
    amended.version = node.replica()?.amend(&text, start)?.version() + 1;
    tracing::info!(version = amended.version, "the operator has approved an amendment");
    try_approvals(node)?;
    node.store_amendments()?;
    let status = node.replica()?.status()?;
    if let Some((_, Some(fault))) = status.pending_amendment.as_ref().filter(|_| node.role == Role::Leader) {
        return Err(fault.clone());
    }
    amended.is_in_force = status.pending_amendment.is_none();
    Ok(serde_json::json!(amended).to_string().into())
}

fn try_approvals(node: &Node) -> Result<(), Error> {
    node.leading().map_or(Ok(()), |leading| leading.leader.try_approvals(&leading.helper))
}

fn holdings(node: &Node, survey: &[u8]) -> Result<Vec<u8>, Error> {
    let leading = node.refresh().and_then(|()| node.leading())?;
    leading.leader.survey(survey, now(), &leading.helper)
}

fn budget(node: &Node, request: &[u8]) -> Result<Vec<u8>, Error> {
    let leading = node.refresh().and_then(|()| node.leading())?;
    leading.leader.budget(request, &leading.helper)
}

fn resume(node: &Node, _: &[u8]) -> Result<Vec<u8>, Error> {
    let leading = node.refresh().and_then(|()| node.leading())?;
    Ok(serde_json::json!(leading.leader.resume(&leading.helper)?).to_string().into())
}

fn append(node: &Node, record: &[u8]) -> Result<Vec<u8>, Error> {
    node.refresh()?;
    node.helper()?.append(record, now()).inspect(|_| node.note_record())
}

fn cancel(node: &Node, id: &[u8]) -> Result<Vec<u8>, Error> {
    node.queries.cancel(node, String::from_utf8_lossy(id).trim()).map(|()| Vec::new())
}
