//! The party that has the values, and alone sees their pseudonyms.

use std::collections::HashMap;
use std::fmt;

use getrandom::SysRng;
use veilsum_common::{Error, Reason, Transport};
use veilsum_core::Secret;
use veilsum_core::codec::Decode;
use veilsum_core::fields;
use veilsum_oprf::{Committee, PreprocessingBatch, Quorum, block_of, combine, output_of, split};
use veilsum_party::Identity;
use veilsum_store::{Change, Durability};

use crate::marks::{Marks, offers_spent_material};
use crate::message::{Request, ServerMessage, Stock};
use crate::{Backend, Journal, Survey, malformed, routes};

/// Each batch that fails may cost material and allowance, so a server that keeps failing them is not tried for ever.
const MAX_FAILURES: u32 = 3;

/// The first 128 bits of the PRF's value. It is shown as `p` and 32 hexadecimal digits, which no spreadsheet takes for
/// a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pseudonym(pub [u8; 16]);

fields!(Pseudonym { 0 });

impl Pseudonym {
    /// Whether `text` is how some pseudonym is shown, in either letter case.
    pub fn is_spelled(text: &str) -> bool {
        let is_hash = |digits: &str| digits.len() == 32 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        text.strip_prefix(['p', 'P']).is_some_and(is_hash)
    }
}

impl fmt::Display for Pseudonym {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "p{}", hex::encode(self.0))
    }
}

/// A client of one deployment.
#[derive(Debug)]
pub struct Client<T> {
    identity: Identity,
    committee: Committee,
    servers: Vec<T>,
    /// How the servers compute; by default [`Backend::Tables`].
    pub backend: Backend,
    /// The only servers to use; by default any that answer.
    pub quorum: Option<Quorum>,
    survey: Option<Survey>,
    /// The batches that each server has failed since it last finished one.
    failures: HashMap<u8, u32>,
    /// Those of the batches that it has run without a journal.
    marks: Marks,
}

/// A refusal, and the server that it came from.
type Failure = (u8, Error);

/// Stores a change to the marks.
type Save<'a> = &'a mut dyn FnMut(Change, Durability) -> Result<(), veilsum_common::Error>;

impl<T: Transport + Sync> Client<T> {
    /// `identity` is under the deployment's id, and `connect` gives the way to each server by its number.
    pub fn new<E>(
        identity: Identity,
        committee: Committee,
        connect: impl FnMut(u8) -> Result<T, E>,
    ) -> Result<Self, E> {
        let (servers, failures) = ((1..=committee.servers()).map(connect).collect::<Result<_, E>>()?, HashMap::new());
        Ok(Client {
            identity,
            committee,
            servers,
            backend: Backend::Tables,
            quorum: None,
            survey: None,
            failures,
            marks: Marks::default(),
        })
    }

    /// Asks all servers at once what they have left.
    pub fn survey(&self) -> Survey {
        Survey::new(self.committee, self.stocks())
    }

    /// Has the next batch begin by asking the servers what they have left. Call it after a pause.
    pub fn forget_survey(&mut self) {
        self.survey = None;
    }

    /// What was left after the last batch, unless that failed or [`Client::forget_survey`] has been called since.
    pub(crate) fn last_survey(&self) -> Option<&Survey> {
        self.survey.as_ref()
    }

    fn stocks(&self) -> Vec<Result<Stock, Error>> {
        let is_wanted = |server: u8| self.quorum.is_none_or(|quorum| quorum.members().any(|member| member == server));
        let stock = |server: u8| match is_wanted(server) {
            true => Ok(Stock::decode(&self.call(server, &Request::Stock).map_err(|(_, refusal)| refusal)?)?),
            false => Err(Error::refused(Reason::TryAgain, format_args!("server {server} was not asked"))),
        };
        at_once(1..=self.committee.servers(), stock)
    }

    /// The pseudonyms of as many of the first `values` as fit one batch, which is at least one if there are any.
    ///
    /// After a refusal that [is temporary](Reason::is_temporary), call it again: it then looks for other servers and
    /// other material. It refuses servers that offer material which it has spent, but remembers that only for as long
    /// as it lives; [`Client::evaluate_with`] remembers it for good.
    pub fn evaluate(&mut self, values: &[impl AsRef<[u8]>]) -> Result<Vec<Pseudonym>, Error> {
        let mut marks = std::mem::take(&mut self.marks);
        let pseudonyms = self.run_batch(values, &mut marks, &mut |_, _| Ok(()));
        self.marks = marks;
        pseudonyms
    }

    /// As [`Client::evaluate`], with the record of spent material in `journal`.
    pub fn evaluate_with(
        &mut self,
        values: &[impl AsRef<[u8]>],
        journal: &mut Journal,
    ) -> Result<Vec<Pseudonym>, Error> {
        let Journal { store, marks, .. } = journal;
        self.run_batch(values, marks, &mut |change, durability| store.commit(&[change], durability))
    }

    fn run_batch(
        &mut self,
        values: &[impl AsRef<[u8]>],
        marks: &mut Marks,
        save: Save<'_>,
    ) -> Result<Vec<Pseudonym>, Error> {
        if values.is_empty() {
            return Ok(Vec::new());
        }
        let choose = |survey: Survey| Ok((survey.choose(self.backend, self.quorum, &self.failures)?, survey));
        let known: Option<Result<_, Error>> = self.survey.take().map(choose);
        let ((preprocessing, count), mut survey) = match known {
            Some(Ok(choice)) => choice,
            _ => {
                let stocks = self.stocks();
                marks.check(&stocks)?;
                choose(Survey::new(self.committee, stocks))?
            }
        };
        let values = &values[..values.len().min(count as usize)];
        let blocks = Secret::new(values.iter().flat_map(|value| block_of(value.as_ref())).collect::<Vec<u8>>());
        let shares =
            split(self.backend.protocol(), preprocessing.quorum, blocks.expose(), &mut SysRng).map_err(malformed)?;

        let ends = self.exchange(preprocessing, &shares, marks, save)?;
        let ends: Vec<&[u8]> = ends.iter().map(Vec::as_slice).collect();
        let encrypted = Secret::new(combine(self.backend.protocol(), preprocessing.quorum, &ends).map_err(malformed)?);
        if encrypted.expose().len() != blocks.expose().len() {
            return Err(Error::refused(Reason::Malformed, "the servers' shares are not one for each value"));
        }
        survey.deduct(preprocessing, values.len() as u32);
        self.survey = Some(survey);
        self.failures.retain(|server, _| preprocessing.quorum.members().all(|member| member != *server));
        let pseudonym = |(value, encrypted): (&_, &[u8; 16])| {
            let output = output_of(AsRef::<[u8]>::as_ref(value), encrypted);
            Pseudonym(std::array::from_fn(|byte| output[byte]))
        };
        Ok(values.iter().zip(encrypted.expose().as_chunks().0).map(pseudonym).collect())
    }

    /// Takes a batch through all its rounds, and returns each member's share of the outputs.
    fn exchange(
        &mut self,
        preprocessing: PreprocessingBatch,
        shares: &[Secret<Vec<u8>>],
        marks: &mut Marks,
        save: Save<'_>,
    ) -> Result<Vec<Vec<u8>>, Error> {
        let members: Vec<u8> = preprocessing.quorum.members().collect();
        let begin = |place: usize, ticket| Request::Begin {
            preprocessing: preprocessing.id,
            share: shares[place].expose(),
            ticket,
        };
        let (first_item, opening) =
            self.turn(members[0], &begin(0, None)).map_err(|failure| self.blame(preprocessing, failure))?;
        // A server may have been put back since the survey. No other has a share yet, so nothing is evaluated twice.
        if marks.is_spent(&preprocessing.id, members[0], first_item) {
            return Err(offers_spent_material(&members[..1]));
        }
        let end = first_item.saturating_add((shares[0].expose().len() / 16) as u32);
        save(marks.raise(preprocessing.id, &members[..1], end), Durability::Now).map_err(unsaved)?;

        let ticket = Some(ServerMessage { first_item, bytes: &opening });
        let others = at_once(1..members.len(), |place| Ok(self.turn(members[place], &begin(place, ticket))?.1));
        let openings: Result<Vec<Vec<u8>>, Failure> = [Ok(opening.clone())].into_iter().chain(others).collect();
        let mut sent = openings.map_err(|failure| self.blame(preprocessing, failure))?;
        // The first member chooses the items, so its mark is the one that must outlast a power cut.
        save(marks.raise(preprocessing.id, &members, end), Durability::Later).map_err(unsaved)?;
        for _ in 0..self.backend.protocol().rounds() {
            let step = |place: usize| {
                let messages = sent[..place].iter().chain(&sent[place + 1..]).map(Vec::as_slice).collect();
                Ok(self.turn(members[place], &Request::Step { batch: (preprocessing.id, first_item), messages })?.1)
            };
            let turns: Result<Vec<Vec<u8>>, Failure> = at_once(0..members.len(), step).into_iter().collect();
            sent = turns.map_err(|failure| self.blame(preprocessing, failure))?;
        }
        Ok(sent)
    }

    /// The batch's first item, and the server's message.
    fn turn(&self, server: u8, request: &Request<'_>) -> Result<(u32, Vec<u8>), Failure> {
        let reply = self.call(server, request)?;
        let turn = ServerMessage::decode(&reply).map_err(|error| (server, error.into()))?;
        Ok((turn.first_item, turn.bytes.to_vec()))
    }

    fn call(&self, server: u8, request: &Request<'_>) -> Result<Vec<u8>, Failure> {
        let route = if matches!(request, Request::Stock) { routes::STOCK } else { routes::EVALUATIONS };
        let reply = self.servers[usize::from(server) - 1].call(route, request.sign(&self.identity, server).expose());
        reply.map_err(|refusal| (server, refusal.at(format_args!("server {server}"))))
    }

    /// Makes a failed batch's refusal temporary, until its server has failed too many.
    fn blame(&mut self, preprocessing: PreprocessingBatch, (server, refusal): Failure) -> Error {
        // Another client was quicker, and nothing is lost.
        let is_race = refusal.reason() == Reason::Spent && preprocessing.quorum.members().next() == Some(server);
        let failures = self.failures.entry(server).or_default();
        *failures += u32::from(!is_race);
        if *failures < MAX_FAILURES {
            return refusal.with_reason(Reason::TryAgain);
        }
        let cause = format!("{}; it has failed {failures} batches in a row", refusal.cause());
        Error::refused(Reason::Internal, cause).with_fix(refusal.fix())
    }
}

/// It is not temporary, as each further try would spend material.
fn unsaved(error: veilsum_common::Error) -> Error {
    let cause = format!("the client cannot record the material that it spends: {}", error.cause());
    Error::refused(Reason::Internal, cause).with_fix(error.fix())
}

/// Each call waits for another server, so each gets a thread.
fn at_once<I: Send + Copy, O: Send>(items: impl Iterator<Item = I>, call: impl Fn(I) -> O + Sync) -> Vec<O> {
    let call = &call;
    std::thread::scope(|scope| {
        let spawn = |item: I| std::thread::Builder::new().spawn_scoped(scope, move || call(item)).map_err(|_| item);
        let threads: Vec<_> = items.map(spawn).collect();
        let finish = |thread: Result<std::thread::ScopedJoinHandle<'_, O>, I>| {
            thread.map_or_else(call, |thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        };
        threads.into_iter().map(finish).collect()
    })
}
