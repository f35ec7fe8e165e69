//! A server's totals, and the only ways in which they can become a share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chacha20::ChaCha20Rng;
use rand_core::{SeedableRng, TryCryptoRng};
use veilsum_common::Error;
use veilsum_core::Secret;
use veilsum_core::noise::Noise;
use veilsum_core::prf::{SymmetricKey, prf};
use veilsum_protocol::{CellChecks, Charge, CountThresholds, Plan, Protection};
use veilsum_sfss::Tally;
use veilsum_sfss::lattice::Parameters;
use veilsum_twoparty::{Party, Session, SharedBits};

use crate::blinding::Pad;
use crate::job::Job;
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
    job: Job,
    table: Vec<Tally>,
    pad: Pad,
    parameters: Parameters,
}

veilsum_core::opaque_debug!(Untruncated);

/// See [`Draft::Ungated`].
#[derive(Debug)]
pub struct Ungated {
    pad: Pad,
    /// The rows; then the devices in each cell that is counted, and then the readings in each.
    words: Secret<Vec<u64>>,
    plan: Arc<Plan>,
}

/// See [`Draft::AwaitingCharge`].
#[derive(Debug)]
pub struct AwaitingCharge {
    pad: Pad,
    words: Secret<Vec<u64>>,
    noise: Vec<Noise>,
    charge: Charge,
}

impl Draft {
    pub(crate) fn untruncated(job: Job, table: Vec<Tally>, pad: Pad, parameters: Parameters) -> Draft {
        Draft::Untruncated(Box::new(Untruncated { job, table, pad, parameters }))
    }

    pub(crate) fn new(totals: Vec<u64>, plan: Arc<Plan>, pad: Pad) -> Draft {
        let words = Secret::new(totals);
        match &plan.protection {
            Protection::CountThresholds(_) if !words.expose().is_empty() => {
                Draft::Ungated(Ungated { pad, words, plan })
            }
            Protection::Noise { noise, price, lifetime } if !words.expose().is_empty() => {
                Draft::AwaitingCharge(Box::new(AwaitingCharge {
                    charge: Charge {
                        plan: pad.plan,
                        price: price.clone(),
                        lifetime: *lifetime,
                        data: pad.entries,
                        answered: pad.answered.as_deref().cloned(),
                    },
                    pad,
                    words,
                    noise: noise.clone(),
                }))
            }
            _ => Draft::Ready(pad.share(words)),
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
        let sums = Secret::new(lattice::places(&self.job).map(|place| self.table[place].sum).collect::<Vec<u64>>());
        let exact =
            party.truncate_signed(sums.expose(), self.parameters.modulus_bits(), self.parameters.scale_bits()).await?;
        for (place, &sum) in lattice::places(&self.job).zip(exact.expose()) {
            self.table[place].sum = sum;
        }
        Ok(Draft::new(self.job.totals(&self.table), self.job.plan, self.pad))
    }
}

impl Ungated {
    /// This server's side of hiding them, whose result is its encoded share. The leader takes the
    /// first step and the last. Neither server learns a count, or which totals are hidden.
    pub fn session<R: TryCryptoRng + ?Sized>(self, rng: &mut R) -> Result<Session<Vec<u8>>, Error> {
        let (role, witness) = (self.pad.role, self.pad.witness);
        let Protection::CountThresholds(gates) = self.plan.protection.clone() else { return Err(error::unprotected()) };
        let checks = CellChecks::of(&self.plan).ok_or_else(error::unprotected)?;
        Ok(Session::new(role, &witness, rng, |party| self.hide_small(party, gates, checks))?)
    }

    async fn hide_small(
        mut self,
        mut party: Party,
        gates: CountThresholds,
        checks: CellChecks,
    ) -> Result<Vec<u8>, veilsum_twoparty::Error> {
        let (CountThresholds { min_streams, bits, gate_of, row_gate }, width) = (gates, self.plan.totals.len());
        let (rows, gates) = (self.plan.rows(), width - gate_of.len());
        let (words, census) = self.words.expose_mut().split_at_mut(rows * width);
        let (devices, readings) = census.split_at(checks.counted.len());

        // A count gives way to a 1, so the analyst learns that its gate is open and no more.
        let mut counts = Secret::new(Vec::with_capacity(rows * gates + devices.len()));
        for count in words.chunks_mut(width).flat_map(|row| &mut row[gate_of.len()..]) {
            counts.expose_mut().push(std::mem::replace(count, party.share_of(1)));
        }
        counts.expose_mut().extend_from_slice(devices);
        let mut open = party.at_least(counts.expose(), min_streams.into(), bits.into()).await?;

        if !checks.counted.is_empty() {
            let rounds: u64 = self.plan.segments.iter().map(|own| own.rounds.end.abs_diff(own.rounds.start)).sum();
            let occupied = party.at_least(readings, 1, (u32::from(bits) + rounds.max(1).ilog2() + 1).min(63)).await?;
            let (enough, large) = open.expose().split_at(rows * gates);
            // Every large cell is occupied, so the small ones are those that are only one of the two.
            let small = occupied.expose().iter().zip(large).map(|(occupied, large)| occupied != large).collect();
            let enough: SharedBits = enough.iter().map(|&share| share == 1).collect();
            open = party.unless_any(&enough, &small, &checks.vetoes).await?;
        }

        let own_gates: Vec<usize> = gate_of.iter().map(|&gate| gate as usize).chain(0..gates).collect();
        let bits: Vec<usize> = (0..rows).flat_map(|row| own_gates.iter().map(move |own| row * gates + own)).collect();
        party.select(&open, words, |word| bits[word]).await?;
        // With devices that have re-enrolled, a part of a row can count more streams than the whole.
        if let Some(gate) = row_gate.filter(|_| gates > 1) {
            let rows = open.expose().iter().skip(gate as usize).step_by(gates).map(|&share| share == 1).collect();
            party.select(&rows, words, |word| word / width).await?;
        }
        self.words.expose_mut().truncate(rows * width);
        Ok(self.pad.share(self.words))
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
        for (word, noise) in self.words.expose_mut().iter_mut().zip(self.noise.iter().cycle()) {
            *word = word.wrapping_add(noise.sample(&mut rng) as u64);
        }
        // Larger noise takes longer to draw, and a repeat is free, so the other server could time it.
        std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
        Ok((self.pad, self.words))
    }
}
