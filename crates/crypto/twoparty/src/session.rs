//! A program as steps. It is a future that waits only for the other party, so it needs no executor.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use chacha20::ChaCha20Rng;
use rand_core::{SeedableRng, TryCryptoRng};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::message;
use veilsum_core::prf::random_key;

use crate::channel::Channel;
use crate::{Error, Party};

type Program<T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send>>;

/// One party's run of a program. Its randomness is used once, so it can be neither cloned nor rewound.
pub struct Session<T> {
    channel: Channel,
    /// The program, until it ends or fails.
    program: Option<Program<T>>,
    /// The number of the message that it waits for. The leader starts, and waits for none.
    awaited: Option<u32>,
}

impl<T> std::fmt::Debug for Session<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Session")
    }
}

/// What one step gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Step<T> {
    /// For the other party, unless that has finished.
    pub message: Vec<u8>,
    /// The program's result, after its last step.
    pub output: Option<T>,
}

impl<T> Session<T> {
    /// Prepares `program` without running any of it. `context` says what is computed, and on which
    /// data; parties whose contexts differ stop at their first message.
    pub fn new<R: TryCryptoRng + ?Sized, Running>(
        role: Role,
        context: &[u8],
        rng: &mut R,
        program: impl FnOnce(Party) -> Running + Send + 'static,
    ) -> Result<Session<T>, Error>
    where
        Running: Future<Output = Result<T, Error>> + Send,
    {
        let seed = random_key(rng).map_err(|_| Error::Randomness)?;
        let channel = Channel::default();
        let party = Party::connect(role, context.to_vec(), ChaCha20Rng::from_seed(*seed.expose()), channel.clone());
        let program: Program<T> = Box::pin(async move { program(party.await?).await });
        Ok(Session { channel, program: Some(program), awaited: (role == Role::Helper).then_some(0) })
    }

    /// Runs the program until it needs the other party's next message. The leader's first step
    /// takes none.
    pub fn step(&mut self, message: Option<&[u8]>) -> Result<Step<T>, Error> {
        let (number, frames) =
            message.map(Message::decode).transpose()?.map(|Message { number, frames }| (number, frames)).unzip();
        let mut program = self.program.take_if(|_| number == self.awaited).ok_or(Error::OutOfTurn)?;
        // A party that has nothing to say is waiting too, or has finished.
        if frames.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::Mismatch);
        }
        self.channel.frames().incoming.extend(frames.into_iter().flatten());
        let output = match program.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => {
                self.program = Some(program);
                None
            }
            Poll::Ready(Ok(_)) if !self.channel.frames().incoming.is_empty() => return Err(Error::Mismatch),
            Poll::Ready(result) => Some(result?),
        };
        let own = number.map_or(0, |number| number + 1);
        self.awaited = Some(own + 1);
        let outgoing = std::mem::take(&mut self.channel.frames().outgoing);
        Ok(Step { message: Message { number: own, frames: outgoing }.encode(), output })
    }
}

/// Carries the messages between two sessions in one process, and returns both results.
pub fn play_both<T>(mut leader: Session<T>, mut helper: Session<T>) -> Result<[T; 2], Error> {
    let (mut message, mut outputs) = (None, [None, None]);
    loop {
        for (session, role) in [&mut leader, &mut helper].into_iter().zip(Role::BOTH) {
            if outputs[role.index()].is_some() {
                return Err(Error::Mismatch);
            }
            let step = session.step(message.as_deref())?;
            (message, outputs[role.index()]) = (Some(step.message), step.output);
            if let [Some(leaders), Some(helpers)] = outputs {
                return Ok([leaders, helpers]);
            }
        }
    }
}

struct Message {
    number: u32,
    frames: Vec<Vec<u8>>,
}

message!(Message = TwoPartyStep { number, frames });
