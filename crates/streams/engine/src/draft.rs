//! A server's totals, and the only ways in which they can become a share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chacha20::ChaCha20Rng;
use rand_core::{SeedableRng, TryCryptoRng};
use veilsum_common::Error;
use veilsum_core::Secret;
use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_protocol::{Charge, JointPlan, Protection};
use veilsum_sfss::Tally;
use veilsum_sfss::lattice::Parameters;
use veilsum_twoparty::{Party, Session};

use crate::blinding::Pad;
use crate::gating::Gating;
use crate::job::Jobs;
use crate::{Paid, error, lattice};

/// Several times what drawing noise takes: for an answer, and for each of its totals.
const NOISE_TIME: [Duration; 2] = [Duration::from_millis(1), Duration::from_micros(2)];

/// What [`Engine::share`](crate::Engine::share) has worked out.
#[derive(Debug)]
#[non_exhaustive]
pub enum Draft {
    /// An encoded [`Share`](veilsum_protocol::Share), as there is nothing to protect.
    Ready(Vec<u8>),
    /// The lattice scheme's sums, whose low bits depend on which streams match.
    Untruncated(Box<Untruncated>),
    /// Totals of which the small ones have yet to be hidden.
    Ungated(Ungated),
    /// Totals that have yet to be paid for, and to get their noise.
    AwaitingCharge(Box<AwaitingCharge>),
}

/// See [`Draft::Untruncated`].
pub struct Untruncated {
    jobs: Jobs,
    /// One for each job.
    tables: Vec<Vec<Tally>>,
    pad: Pad,
    parameters: Parameters,
}

veilsum_core::opaque_debug!(Untruncated);

/// See [`Draft::Ungated`].
#[derive(Debug)]
pub struct Ungated {
    pad: Pad,
    /// What the jobs of each plan give.
    totals: Secret<Vec<Vec<u64>>>,
    plan: Arc<JointPlan>,
}

/// See [`Draft::AwaitingCharge`].
#[derive(Debug)]
pub struct AwaitingCharge {
    pad: Pad,
    words: Secret<Vec<u64>>,
    plan: Arc<JointPlan>,
    charge: Charge,
}

impl Draft {
    pub(crate) fn untruncated(jobs: Jobs, tables: Vec<Vec<Tally>>, pad: Pad, parameters: Parameters) -> Draft {
        Draft::Untruncated(Box::new(Untruncated { jobs, tables, pad, parameters }))
    }

    /// There are `totals` for each of the plans.
    pub(crate) fn new(totals: Secret<Vec<Vec<u64>>>, plan: Arc<JointPlan>, pad: Pad) -> Draft {
        let words = || Secret::new(totals.expose().concat());
        match &plan.parts[0].protection {
            _ if plan.words() == 0 => Draft::Ready(pad.share(Secret::new(Vec::new()))),
            Protection::None => Draft::Ready(pad.share(words())),
            Protection::CountThresholds(_) | Protection::Census(_) => Draft::Ungated(Ungated { pad, totals, plan }),
            Protection::Noise { price, lifetime, .. } => {
                let charge = Charge {
                    plan: pad.plan,
                    price: price.clone(),
                    lifetime: *lifetime,
                    data: pad.entries,
                    answered: pad.answered.as_deref().cloned(),
                };
                Draft::AwaitingCharge(Box::new(AwaitingCharge { charge, pad, words: words(), plan }))
            }
        }
    }

    /// The share, if it is [`Draft::Ready`].
    pub fn ready(self) -> Result<Vec<u8>, Error> {
        if let Draft::Ready(share) = self { Ok(share) } else { Err(error::unprotected()) }
    }
}

impl Untruncated {
    /// This server's side of dropping those bits, whose result is the draft that follows.
    pub fn session<R: TryCryptoRng + ?Sized>(self, rng: &mut R) -> Result<Session<Draft>, Error> {
        let (role, context) = (self.pad.role, [&self.pad.witness[..], b"truncation"].concat());
        Ok(Session::new(role, &context, rng, |party| self.truncate(party))?)
    }

    async fn truncate(mut self, mut party: Party) -> Result<Draft, veilsum_twoparty::Error> {
        let places =
            || self.jobs.iter().enumerate().flat_map(|(own, job)| lattice::places(job).map(move |at| (own, at)));
        let sums = Secret::new(Vec::from_iter(places().map(|(table, place)| self.tables[table][place].sum)));
        let exact =
            party.truncate_signed(sums.expose(), self.parameters.modulus_bits(), self.parameters.scale_bits()).await?;
        for ((table, place), &sum) in places().zip(exact.expose()) {
            self.tables[table][place].sum = sum;
        }
        let totals = self.jobs.iter().zip(&self.tables).map(|(job, table)| job.totals(table)).collect();
        Ok(Draft::new(Secret::new(totals), self.jobs.joint, self.pad))
    }
}

impl Ungated {
    /// This server's side of hiding them, whose result is its encoded share. The leader takes the
    /// first step and the last. Neither server learns a count, or which totals are hidden.
    pub fn session<R: TryCryptoRng + ?Sized>(self, rng: &mut R) -> Result<Session<Vec<u8>>, Error> {
        let Ungated { pad, totals, plan } = self;
        let (role, witness, gating) = (pad.role, pad.witness, Gating::of(plan).ok_or_else(error::unprotected)?);
        let program =
            |mut party: Party| async move { Ok(pad.share(gating.hide_small(&mut party, totals.expose()).await?)) };
        Ok(Session::new(role, &witness, rng, program)?)
    }
}

impl AwaitingCharge {
    /// What must be paid.
    pub fn charge(&self) -> &Charge {
        &self.charge
    }

    /// Adds this server's noise, and returns its encoded share. `noise_key` is this server's alone.
    ///
    /// The noise is drawn from that key and the payment, so the same payment must only ever be shown for the same data.
    pub fn release(self, paid: Paid, noise_key: &SymmetricKey) -> Result<Vec<u8>, Error> {
        self.add_noise(paid, noise_key).map(|(pad, words)| pad.share(words))
    }

    /// The noisy totals, and the pad that makes a share of them.
    pub(crate) fn add_noise(mut self, paid: Paid, noise_key: &SymmetricKey) -> Result<(Pad, Secret<Vec<u64>>), Error> {
        if paid.question != self.charge.question() {
            return Err(error::unprotected());
        }
        let deadline = Instant::now() + NOISE_TIME[0] + NOISE_TIME[1] * self.words.expose().len() as u32;
        let seed = prf(noise_key, "veilsum/v1/noise", &[&paid.question, &paid.data]);
        let mut rng = ChaCha20Rng::from_seed(*seed.expose());
        let noises = self.plan.parts.iter().flat_map(|part| {
            let in_row = if let Protection::Noise { noise, .. } = &part.protection { &noise[..] } else { &[] };
            in_row.iter().cycle().take(part.words())
        });
        for (word, noise) in self.words.expose_mut().iter_mut().zip(noises) {
            *word = word.wrapping_add(noise.sample(&mut rng) as u64);
        }
        // Larger noise takes longer to draw, and a repeat is free, so the other server could time it.
        std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
        Ok((self.pad, self.words))
    }
}
