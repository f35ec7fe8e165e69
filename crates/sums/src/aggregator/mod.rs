//! The aggregator: it tells each party what it waits for, and adds up what they send.

mod event;
mod lobby;
mod round;
mod setup;
mod state;

use std::sync::{Mutex, PoisonError};

use veilsum_common::time::Instant;
use veilsum_common::{Error, Reason};
use veilsum_core::codec::{Decode, Encode};
use veilsum_psa::Members;
use veilsum_store::Store;

use crate::message::{Ask, Directive, Instruction, List, Request};
use crate::{Charter, Page, Step, check_label, tables};
use event::Event;
use state::State;

/// The most rounds that are open at once. Each holds a running total in memory.
const MAX_OPEN_ROUNDS: u64 = 16;

/// A page of outcomes ends once it has this many bytes.
const PAGE_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
enum Fault {
    /// The state is as it was.
    #[error(transparent)]
    Message(#[from] veilsum_psa::Error),
    /// The state may be ahead of the disk.
    #[error(transparent)]
    Store(#[from] Error),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        match fault {
            Fault::Store(error) => error,
            Fault::Message(veilsum_psa::Error::OutOfTurn) => Reason::OutOfTurn.into(),
            Fault::Message(error @ veilsum_psa::Error::Signature) => Error::refused(Reason::Credential, error)
                .with_fix("compare the fingerprint that `veilsum sum trust FOLDER` prints with the aggregator's"),
            Fault::Message(error) => Error::from(error).with_reason(Reason::Malformed),
        }
    }
}

/// A step that is under way.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Awaited {
    /// The round's label, unless it is of the set-up.
    pub label: Option<String>,
    /// The step.
    pub step: Step,
    /// The members that have yet to take it.
    pub members: Vec<u32>,
}

/// What an operator can see.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The epoch's number.
    pub epoch: u64,
    /// The size of its roster, once that is frozen.
    pub roster: Option<u32>,
    /// The rounds that have totals.
    pub finished: u64,
    /// The rounds that ended without totals.
    pub abandoned: u64,
    /// The set-up's step, or that of each round that is open or that some parties have come to.
    pub awaited: Vec<Awaited>,
}

/// The aggregator of one group. What it acknowledges is on its disk, so it can be killed at any point.
pub struct Aggregator {
    charter: Charter,
    members: Members,
    /// There is no state after a failure of the store, until it has been read again.
    inner: Mutex<(Box<dyn Store>, Option<State>)>,
}

veilsum_core::opaque_debug!(Aggregator);

impl Aggregator {
    /// Takes up where `store` left off. `members` are those of the charter's group.
    pub fn open(
        charter: &Charter,
        members: &Members,
        mut store: Box<dyn Store>,
        now: Instant,
    ) -> Result<Aggregator, Error> {
        store.claim(&[members.digest()]).map_err(Fault::from)?;
        let aggregator =
            Aggregator { charter: charter.clone(), members: members.clone(), inner: Mutex::new((store, None)) };
        aggregator.with_state(now, |_, _| Ok(())).map(|()| aggregator)
    }

    /// The most bytes in a party's request.
    pub fn max_request_bytes(&self) -> usize {
        let group = self.members.group();
        let key_words =
            group.parameters().map_or(0, |sizes| sizes.degree() * sizes.modulus_bits().div_ceil(62) as usize);
        let for_each_neighbour = if group.terms().post_quantum { 1088 } else { 40 };
        4096 + (8 * group.words().max(key_words)).max(for_each_neighbour * group.terms().parties as usize)
    }

    /// Answers a party's signed request. Any may be repeated.
    pub fn handle(&self, signed: &[u8], now: Instant) -> Result<Vec<u8>, Error> {
        let (member, message) = self.members.verify(signed).map_err(Fault::from)?;
        let request = Request::decode(message)?;
        if !request.label.is_empty() {
            check_label(request.label).map_err(|problem| Error::refused(Reason::Malformed, problem.cause()))?;
        }
        self.with_state(now, |state, store| {
            let epoch = state.setup.inner.number;
            match request.ask {
                Ask::Poll => {
                    return Ok(Instruction { epoch, order: order(state, store, member, &request, now)? }.encode());
                }
                _ if request.epoch != epoch => return Err(veilsum_psa::Error::OutOfTurn.into()),
                Ask::Roster | Ask::Endorsements => return Ok(state.setup.inner.fetch(request.ask)?),
                Ask::Renew if state.setup.inner.ready().is_some() => state.is_ending = true,
                Ask::Renew => state.begin(store)?,
                Ask::Take(step) => {
                    let round = step
                        .is_of_a_round()
                        .then(|| state.find(request.label).ok_or(veilsum_psa::Error::OutOfTurn))
                        .transpose()?;
                    state.record(store, round, Event::Message { member, request })?;
                }
            }
            Ok(Vec::new())
        })
    }

    /// Answers an operator's encoded [`Page`].
    pub fn outcomes(&self, page: &[u8], now: Instant) -> Result<Vec<u8>, Error> {
        let Page { skip, label } = Page::decode(page)?;
        self.with_state(now, |state, store| {
            let of_label = |label: String| state.closed.get(&label).map_or(0..0, |&key| key..key + 1);
            let keys = label.map_or(0..state.closed.len() as u64, of_label);
            let (mut outcomes, mut bytes) = (Vec::new(), 0);
            for stored in store.scan(tables::TOTALS, keys.start.saturating_add(skip).min(keys.end)..keys.end) {
                outcomes.push(std::mem::take(stored?.1.expose_mut()));
                bytes += outcomes.last().map_or(0, Vec::len);
                if bytes >= PAGE_BYTES {
                    break;
                }
            }
            Ok(List(outcomes).encode())
        })
    }

    /// Also ends the steps that are past their time, as every other call does.
    pub fn status(&self, now: Instant) -> Result<Status, Error> {
        self.with_state(now, |State { setup, rounds, lobby, closed, abandoned, .. }, _| {
            let (setup, members) = (&setup.inner, 0..self.members.group().terms().parties);
            let unopened = lobby.labels().filter(|_| setup.step().is_none()).take(MAX_OPEN_ROUNDS as usize);
            let of_lobby = unopened.map(|label| Awaited {
                label: Some(label.clone()),
                step: Step::Send,
                members: members.clone().filter(|&member| !lobby.has(member, label)).collect(),
            });
            let members = members.clone().filter(|&member| setup.awaits(member).is_some()).collect();
            let of_set_up = setup.step().map(|step| Awaited { label: None, step, members });
            let of_rounds = rounds.values().map(|round| &round.inner).map(|round| Awaited {
                label: Some(round.label.clone()),
                step: round.step,
                members: round.awaited().collect(),
            });
            let (roster, finished) =
                (setup.roster().map(|roster| roster.numbers().len() as u32), closed.len() as u64 - *abandoned);
            Ok(Status {
                epoch: setup.number,
                roster,
                finished,
                abandoned: *abandoned,
                awaited: of_set_up.into_iter().chain(of_rounds).chain(of_lobby).collect(),
            })
        })
    }

    fn with_state<T>(
        &self,
        now: Instant,
        work: impl FnOnce(&mut State, &mut dyn Store) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let (store, kept) = &mut *self.inner.lock().unwrap_or_else(PoisonError::into_inner);
        let mut state = kept.take().map_or_else(|| State::load(&self.charter, &self.members, &mut **store, now), Ok)?;
        state.advance(&mut **store, now)?;
        let result = work(&mut state, &mut **store);
        if !matches!(result, Err(Fault::Store(_))) {
            // The second starts the time of any step that the first began.
            state.advance(&mut **store, now).and_then(|()| state.advance(&mut **store, now))?;
            *kept = Some(state);
        }
        Ok(result?)
    }
}

/// What a member that has a vector under `label` should do next. Its round opens once a quorum has asked about it.
fn order(
    state: &mut State,
    store: &mut dyn Store,
    member: u32,
    poll: &Request<'_>,
    now: Instant,
) -> Result<Directive, Fault> {
    let (label, setup) = (poll.label, &state.setup.inner);
    // A member that missed the roster, or lacks its keys, gets into the next.
    state.is_ending |= setup.slot(member).is_none() || (setup.ready().is_some() && poll.epoch != setup.number);
    if let Some(outcome) = state.closed.get(label).map(|&key| store.get(tables::OUTCOMES, key)).transpose()?.flatten() {
        return Ok(Directive::Closed(outcome.expose().clone()));
    }
    if !label.is_empty() && state.find(label).is_none() && !state.lobby.arrive(member, label, now) {
        return Ok(Directive::PassedOver);
    }
    if let Some(order) = setup.order(member)? {
        return Ok(order);
    }
    let free = (0..MAX_OPEN_ROUNDS).find(|number| !state.rounds.contains_key(number));
    let number = match (state.find(label), free) {
        (Some(number), _) => number,
        _ if state.is_ending => return Ok(Directive::Wait(Step::Offer)),
        _ if label.is_empty() => return Ok(Directive::Ready),
        (None, Some(number)) if state.lobby.has_quorum(label) => {
            state.record(store, Some(number), Event::Open { label })?;
            state.lobby.release(label);
            number
        }
        (None, _) => return Ok(Directive::Wait(Step::Send)),
    };
    Ok(state.rounds[&number].inner.order(member)?)
}
