//! One whole device, as a state machine with no I/O, no clock and no operating system.
//!
//! Its host calls [`Reporter::poll`], does what the [`Step`] says, and reports back. While the state has changed, the step is
//! to store it, so no request is handed out before what it rests on is durable.
//!
//! ```no_run
//! # use veilsum_device::reporter::{Error, Options, Reporter, Step};
//! # fn run(profile: &[u8], now: fn() -> i64, rng: &mut dyn rand_core::CryptoRng, store: fn(&[u8]),
//! #        post: fn(&str, &[u8]) -> Vec<u8>, voucher_for: fn([u8; 32]) -> String) -> Result<(), Error> {
//! let mut device = Reporter::open(profile, None, Options::default())?;
//! device.enrol(&[("tariff", "night")], "", None, now(), rng)?;
//! device.take_voucher(&voucher_for(device.public_key()?))?;
//! device.record(&[("kwh", "0.25")], None, now())?;
//! loop {
//!     match device.poll(now(), rng) {
//!         Step::Store(state) => {
//!             store(state.expose());
//!             device.stored();
//!         }
//!         Step::Send { path, body } => device.receive(Ok(&post(path, &body)), now()),
//!         Step::Sleep { .. } => return Ok(()),
//!     }
//! }
//! # }
//! ```
//!
//! # Why no mask serves two values
//!
//! Readings wait in the clear, and are encrypted only on their way out, under keys that follow from the device's seed. Before a
//! round first leaves it is *closed*, and that is stored. A closed round's values never change under their generation: a later
//! reading makes it a revision, which gets a generation above all that the device or the servers have seen, and that is
//! stored too. So sending again gives the same bytes. An old copy of the state has forgotten which rounds are closed. It learns
//! from its check-in that the servers hold more, and gives those rounds up. Two copies that run at once are told apart by their
//! [`Lineage`](veilsum_wire::Lineage), and take turns.

mod briefing;
mod codes;
mod error;
mod exchange;
mod record;
mod requests;
mod rounds;
mod secrets;
mod state;
mod terms;

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

pub use error::{Error, Fault};
use exchange::Exchange;
pub use record::Recorded;
pub use state::Counts;
use state::{Life, State};
pub use veilsum_common::Reason;
use veilsum_core::Secret;
use veilsum_core::codec::{Decode, Encode};
use veilsum_party::PublicKey;
pub use veilsum_wire::Instant;
use veilsum_wire::{Mark, Profile, Voucher};

/// How a device reports, and how much it holds.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Whether it reports after every round, with zeros for the sums and counts of what did not happen. Otherwise it reports
    /// only the rounds that have readings, and the servers see which those are.
    pub is_scheduled: bool,
    /// The most rounds in one request. The memory for a proof grows with them.
    pub rounds_per_upload: u32,
    /// How many rounds it keeps after sending them, for late readings and for servers that are restored.
    pub kept_rounds: u32,
    /// The most values that wait to be sent. Each takes 39 bytes of the state.
    pub capacity: u32,
}

impl Default for Options {
    fn default() -> Options {
        Options { is_scheduled: true, rounds_per_upload: 1024, kept_rounds: 100, capacity: 10_000 }
    }
}

/// What a device needs from its host.
#[derive(Debug)]
pub enum Step {
    /// Put these bytes in place of the stored state, atomically and durably, and then call [`Reporter::stored`].
    Store(Secret<Vec<u8>>),
    /// POST to the leader, and then call [`Reporter::receive`].
    Send {
        /// The route's path.
        path: &'static str,
        /// The request's body.
        body: Vec<u8>,
    },
    /// Poll again at this time, or after the next call that changes anything.
    Sleep {
        /// There is none if only the host can move the device on.
        until: Option<Instant>,
    },
}

/// How far a device has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It has not been told to enrol.
    New,
    /// It records, and sends nothing until it has a voucher.
    NeedsVoucher,
    /// It has a voucher, and the servers have yet to accept it.
    Enrolling,
    /// It is enrolled.
    Reporting,
    /// It has withdrawn, and the servers have yet to hear of it.
    Withdrawing,
    /// It has withdrawn.
    Withdrawn,
    /// Its readings and attributes are gone, and the servers have yet to hear that they are to erase theirs.
    Erasing,
    /// It is erased.
    Erased,
}

/// What a host can tell its user.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status<'a> {
    /// How far it has got.
    pub phase: Phase,
    /// The stream's id, which is empty until it has a voucher.
    pub stream: &'a str,
    /// The rounds with readings that the servers have yet to accept, the open one included.
    pub waiting: u32,
    /// What has become of its readings.
    pub counts: Counts,
    /// Why its last exchange with the leader failed, or why its last voucher was refused.
    pub refusal: Option<Reason>,
}

/// One device.
pub struct Reporter {
    /// Boxed, as each move of it would take a kilobyte of a microcontroller's stack.
    state: Box<State>,
    options: Options,
    /// Whether the state has changed since it was stored, and if so, whether the host has been handed it since.
    unsaved: Option<bool>,
    exchange: Exchange,
}

veilsum_core::opaque_debug!(Reporter);

/// That of a device that has stored nothing. Its frame is gone before a stored state is read.
#[inline(never)]
fn first_state(profile: &[u8]) -> Result<Box<State>, Fault> {
    Profile::decode(profile)
        .map(|profile| Box::new(State::new(profile)))
        .map_err(|error| Fault::of(error, Fault::BadProfile))
}

impl Reporter {
    /// The device that `veilsum profile` describes, with the state that it last had its host store, if any.
    pub fn open(profile: &[u8], state: Option<&[u8]>, options: Options) -> Result<Reporter, Error> {
        let mut device =
            Reporter { state: first_state(profile)?, options, unsaved: None, exchange: Exchange::default() };
        state.map(|state| device.reload(state)).transpose()?;
        Ok(device)
    }

    /// The leader's URL and, in PEM, the one certificate to trust there. If that is empty, trust the platform's authorities.
    pub fn leader(profile: &[u8]) -> Result<(&str, &str), Error> {
        let profile = Profile::decode(profile).map_err(|error| Fault::of(error, Fault::BadProfile))?;
        Ok((profile.leader, profile.certificate))
    }

    /// Takes the stored state in place of its own, where several processes take turns with one device. An exchange that is
    /// under way goes on.
    #[inline(never)] // Inlined, it would take 2 kB more of a microcontroller's stack.
    pub fn reload(&mut self, state: &[u8]) -> Result<(), Error> {
        let state = State::decode(state).map_err(|error| Fault::of(error, Fault::Damaged))?;
        if (state.task, state.signers()) != (self.state.task, self.state.signers()) {
            return Err(Fault::OtherDeployment.into());
        }
        if state.mark != self.state.mark {
            self.exchange = Exchange::default();
        }
        let known = core::mem::replace(&mut *self.state, state).blueprints;
        // An app's update may bring versions of the task that the stored state has yet to hear of.
        known.into_iter().for_each(|blueprint| _ = self.state.adopt(blueprint));
        self.unsaved = None;
        Ok(())
    }

    /// The key that a voucher must name. Store the state before asking for one.
    pub fn public_key(&self) -> Result<PublicKey, Error> {
        self.expect_active().map(|()| self.state.identity().signing_key())
    }

    /// Takes the text of a voucher. A device that has enrolled needs none, and passes it over.
    pub fn take_voucher(&mut self, text: &str) -> Result<(), Error> {
        let key = self.public_key()?;
        let voucher = Voucher::from_text(text).map_err(|error| Fault::of(error, Fault::BadVoucher))?;
        let (grant, state) = (&voucher.grant, &mut self.state);
        if grant.task != state.task {
            return Err(Reason::OtherTask.into());
        }
        // An earlier voucher may have been taken, and another id would make a second stream.
        if grant.device != key || (state.is_offered && grant.stream != state.stream) {
            return Err(Reason::StolenVoucher.into());
        }
        if !state.is_enrolled {
            (state.mark, state.stream) = (Mark::new(&key, &grant.stream), String::clone(&grant.stream));
            (state.voucher, state.refusal) = (Some(voucher), None);
            self.exchange = Exchange::default();
            self.touch();
        }
        Ok(())
    }

    /// Says that the bytes of the last [`Step::Store`] are durable.
    pub fn stored(&mut self) {
        self.unsaved = self.unsaved.filter(|&is_handed_out| !is_handed_out);
    }

    /// The state to store, if it has changed. It is what [`Reporter::poll`] would ask for, and starts no exchange.
    pub fn unsaved(&mut self) -> Option<Secret<Vec<u8>>> {
        *self.unsaved.as_mut()? = true;
        Some(self.state.encode_secret())
    }

    /// How it stands.
    pub fn status(&self) -> Status<'_> {
        let State { life, stream, is_enrolled, voucher, must_withdraw, counts, refusal, .. } = &*self.state;
        let needs_voucher = !is_enrolled && voucher.is_none();
        let phase = match life {
            Life::New => Phase::New,
            Life::Erasing => Phase::Erasing,
            Life::Erased => Phase::Erased,
            Life::Active if self.state.has_withdrawn() && *must_withdraw => Phase::Withdrawing,
            Life::Active if self.state.has_withdrawn() => Phase::Withdrawn,
            Life::Active if needs_voucher => Phase::NeedsVoucher,
            Life::Active if !is_enrolled => Phase::Enrolling,
            Life::Active => Phase::Reporting,
        };
        let (waiting, refusal) = (self.state.rounds.waiting(), refusal.or(self.exchange.refusal));
        Status { phase, stream, waiting, counts: *counts, refusal }
    }

    fn touch(&mut self) {
        self.unsaved = Some(false);
    }

    fn expect_active(&self) -> Result<(), Error> {
        match self.state.life {
            Life::Active => Ok(()),
            Life::New => Err(Fault::NotEnrolled.into()),
            Life::Erasing | Life::Erased => Err(Fault::HasLeft.into()),
        }
    }
}
