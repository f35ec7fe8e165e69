//! The leader's two threads. One writes all the uploads that have come in with a single commit,
//! while the other passes the earlier ones on to the helper.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{oneshot, watch};
use tokio::time::timeout;
use veilsum_common::time::now;
use veilsum_common::{Error, Reason};
use veilsum_engine::replica::Ticket;
use veilsum_http::server::Body;
use veilsum_protocol::{Batch, Receipt};

use crate::node::{Node, TICK};

/// How long a receipt waits to say "accepted" while the helper judges nothing, if it was up and if it was not.
const WAIT_FOR_HELPER: [Duration; 2] = [Duration::from_secs(5), Duration::from_millis(500)];

/// How long it waits in all, behind earlier uploads.
const WAIT_IN_LINE: Duration = Duration::from_secs(20);

/// The least time between two attempts to reach a helper that is down.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

type Request = (Body, oneshot::Sender<Result<Ticket, Error>>);

#[derive(Default)]
struct Work {
    requests: VecDeque<Request>,
    has_parcels: bool,
    is_closed: bool,
}

#[derive(Default)]
pub(crate) struct Intake {
    work: Mutex<Work>,
    to_receive: Condvar,
    to_forward: Condvar,
    /// Fires after each exchange with the helper.
    exchanged: watch::Sender<()>,
}

impl Intake {
    pub(crate) async fn upload(&self, body: Body) -> Result<Receipt, Error> {
        let (reply, ticket) = oneshot::channel();
        self.work().requests.push_back((body, reply));
        self.to_receive.notify_one();
        let ticket = ticket.await.map_err(|_| Error::from(Reason::Internal))??;
        let mut exchanged = self.exchanged.subscribe();
        let patience = WAIT_FOR_HELPER[usize::from(!ticket.helper_was_up())];
        let settled = async {
            while ticket.is_waiting() && matches!(timeout(patience, exchanged.changed()).await, Ok(Ok(()))) {}
        };
        let _ = timeout(if ticket.helper_was_up() { WAIT_IN_LINE } else { patience }, settled).await;
        Ok(ticket.receipt())
    }

    pub(crate) fn close(&self) {
        self.work().is_closed = true;
        self.to_receive.notify_all();
        self.to_forward.notify_all();
    }

    fn work(&self) -> MutexGuard<'_, Work> {
        self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for requests, and takes as many as make one parcel.
    fn next_group(&self) -> Vec<Request> {
        let work = self.to_receive.wait_while(self.work(), |work| work.requests.is_empty() && !work.is_closed);
        let requests = &mut work.unwrap_or_else(PoisonError::into_inner).requests;
        let mut bytes = 0;
        let has_room = |(body, _): &&Request| {
            bytes += body.len();
            bytes <= Batch::MAX_BYTES
        };
        let count = requests.iter().take_while(has_room).count();
        requests.drain(..count).collect()
    }
}

pub(crate) fn receive(node: &Node) {
    let Ok(leading) = node.leading() else { return };
    loop {
        let (bodies, replies): (Vec<Body>, Vec<_>) = leading.intake.next_group().into_iter().unzip();
        if bodies.is_empty() {
            return;
        }
        let tickets = match node.refresh() {
            Ok(()) => leading.leader.receive(&bodies.iter().map(|body| &body[..]).collect::<Vec<&[u8]>>(), now()),
            Err(refusal) => bodies.iter().map(|_| Err(refusal.clone())).collect(),
        };
        if tickets.iter().flatten().any(Ticket::is_waiting) {
            leading.intake.work().has_parcels = true;
            leading.intake.to_forward.notify_one();
        }
        // A device that has hung up will send its batch again.
        for (reply, ticket) in replies.into_iter().zip(tickets) {
            drop(reply.send(ticket));
        }
    }
}

pub(crate) fn forward(node: &Node) {
    let Ok(leading) = node.leading() else { return };
    let (intake, mut last_fault) = (&leading.intake, Some(Reason::Internal));
    let mut approvals_checked = Instant::now();
    while !node.is_stopping() {
        intake.work().has_parcels = false;
        let exchanged = leading.leader.exchange(&leading.helper);
        if approvals_checked.elapsed() >= TICK {
            approvals_checked = Instant::now();
            drop(leading.leader.try_approvals(&leading.helper));
        }
        intake.exchanged.send_replace(());
        node.note_record();
        let fault = exchanged.as_ref().err().map(|refusal| refusal.reason());
        match &exchanged {
            _ if fault == last_fault => {}
            Ok(_) => tracing::info!("the helper is up"),
            Err(refusal) => tracing::warn!(
                reason = refusal.reason().slug(),
                cause = refusal.cause(),
                fix = refusal.fix(),
                "uploads wait for the helper"
            ),
        }
        last_fault = fault;
        if fault.is_some() {
            std::thread::sleep(RETRY_PAUSE);
        }
        if exchanged != Ok(true) {
            drop(
                intake.to_forward.wait_timeout_while(intake.work(), TICK, |work| !work.has_parcels && !work.is_closed),
            );
        }
    }
}
