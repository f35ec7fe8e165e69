//! Exact mode: the two-party computation that hides small totals. All parts of a request go through it together.

use std::sync::Arc;

use veilsum_core::Secret;
use veilsum_protocol::{CellChecks, CountThresholds, JointPlan, Plan, Protection};
use veilsum_twoparty::{Error, Party, SharedBits};

/// The public side of the computation, which follows from the plan alone.
pub(crate) struct Gating {
    plan: Arc<JointPlan>,
    min_streams: i64,
    /// Every count of streams is below 2^`bits`, and every count of readings below 2^`reading_bits`.
    bits: u32,
    reading_bits: u32,
    /// How many cells the parts count for themselves. The pooling's blocks follow those.
    own_cells: usize,
    /// Pairs of a gate, and a cell or pool that closes it by being small.
    vetoes: Vec<(u32, u32)>,
}

/// A part, and where it starts among the words and the gates of all.
struct Placed<'a> {
    plan: &'a Plan,
    thresholds: &'a CountThresholds,
    first_word: usize,
    first_gate: usize,
}

fn placed(joint: &JointPlan) -> impl Iterator<Item = Placed<'_>> {
    joint.parts.iter().scan((0, 0), |(words, gates), plan| {
        let Protection::CountThresholds(thresholds) = &plan.protection else { return None };
        let part = Placed { plan, thresholds, first_word: *words, first_gate: *gates };
        (*words, *gates) = (*words + plan.words(), *gates + plan.rows() * plan.gates());
        Some(part)
    })
}

impl Gating {
    /// There is none for a plan that has no gates, or is past the limits.
    pub(crate) fn of(plan: Arc<JointPlan>) -> Option<Gating> {
        let min_streams = placed(&plan).next()?.thresholds.min_streams.into();
        let bits = u32::from(placed(&plan).map(|part| part.thresholds.bits).max()?);
        let rounds = |plan: &Arc<Plan>| plan.segments.iter().map(|own| own.rounds.end.abs_diff(own.rounds.start)).sum();
        let most_rounds: u64 = plan.plans().map(rounds).max()?;
        let reading_bits = (bits + most_rounds.max(1).ilog2() + 1).min(63);

        let (mut vetoes, mut own_cells) = (Vec::new(), 0);
        for part in placed(&plan) {
            let checks = CellChecks::of(part.plan)?;
            vetoes.extend(checks.vetoes.iter().map(|(gate, cell)| (part.first_gate as u32 + gate, own_cells + cell)));
            own_cells += checks.counted.len() as u32;
        }
        vetoes.extend(plan.pooling.vetoes.iter().map(|&(gate, block)| (gate, own_cells + block)));
        Some(Gating { plan, min_streams, bits, reading_bits, own_cells: own_cells as usize, vetoes })
    }

    /// The rows of all parts, with the hidden totals made zero. For each plan, `totals` has its rows, then the devices in
    /// each cell that it counts, and then the readings in each.
    pub(crate) async fn hide_small(&self, party: &mut Party, totals: &[Vec<u64>]) -> Result<Secret<Vec<u64>>, Error> {
        let (mut rows, mut devices, mut readings) = (Vec::new(), Vec::new(), Vec::new());
        for (plan, totals) in self.plan.plans().zip(totals) {
            let (own, census) = totals.split_at(plan.words());
            rows.push(own);
            devices.push(&census[..census.len() / 2]);
            readings.push(&census[census.len() / 2..]);
        }
        let [mut words, devices, readings] = [rows, devices, readings].map(|all| Secret::new(all.concat()));

        // A count gives way to a 1, so the analyst learns that its gate is open and no more.
        let gates: usize = self.plan.parts.iter().map(|part| part.rows() * part.gates()).sum();
        let mut counts = Secret::new(Vec::with_capacity(gates + devices.expose().len()));
        for Placed { plan, thresholds, first_word, .. } in placed(&self.plan) {
            let rows = words.expose_mut()[first_word..][..plan.words()].chunks_mut(plan.totals.len().max(1));
            for count in rows.flat_map(|row| &mut row[thresholds.gate_of.len()..]) {
                counts.expose_mut().push(std::mem::replace(count, party.share_of(1)));
            }
        }
        counts.expose_mut().extend_from_slice(devices.expose());
        let mut open = party.at_least(counts.expose(), self.min_streams, self.bits).await?;

        if !devices.expose().is_empty() {
            let (enough, large) = open.expose().split_at(gates);
            let cells = only_occupied(&party.at_least(readings.expose(), 1, self.reading_bits).await?, large);
            let small = self.with_pools(party, cells, devices.expose()).await?;
            open = party.unless_any(&shared_bits(enough), &small, &self.vetoes).await?;
        }

        let mut gate_of_word = Vec::with_capacity(words.expose().len());
        for Placed { plan, thresholds, first_gate, .. } in placed(&self.plan) {
            let in_row = thresholds.gate_of.iter().map(|&gate| gate as usize).chain(0..plan.gates());
            for row in 0..plan.rows() {
                gate_of_word.extend(in_row.clone().map(|gate| first_gate + row * plan.gates() + gate));
            }
        }
        party.select(&open, words.expose_mut(), |word| gate_of_word[word]).await?;
        self.hide_rows(party, &open, words.expose_mut()).await?;
        Ok(words)
    }

    /// Which blocks are small: the `cells`, which have so many `devices`, and then the pools.
    async fn with_pools(&self, party: &mut Party, cells: SharedBits, devices: &[u64]) -> Result<SharedBits, Error> {
        let mut small = Secret::new(Vec::with_capacity(self.own_cells + self.plan.blocks()));
        small.expose_mut().extend_from_slice(cells.expose());
        // What each block hands on to its pool: its devices and a 1 if it is small, and otherwise two zeros.
        let mut handed_on = Secret::new(Vec::with_capacity(2 * self.plan.blocks()));
        let mut devices = Secret::new(devices[self.own_cells..].to_vec());
        for stage in &self.plan.pooling.stages {
            let done = handed_on.expose().len();
            handed_on.expose_mut().extend(devices.expose().iter().flat_map(|&count| [count, party.share_of(1)]));
            let latest = shared_bits(&small.expose()[self.own_cells + done / 2..]);
            party.select(&latest, &mut handed_on.expose_mut()[done..], |word| word / 2).await?;

            let small_members;
            [devices, small_members] = [0, 1].map(|which| {
                let of_member = |&member: &u32| handed_on.expose()[2 * member as usize + which];
                Secret::new(Vec::from_iter(
                    stage.iter().map(|pool| pool.iter().map(of_member).fold(0, u64::wrapping_add)),
                ))
            });
            let large = party.at_least(devices.expose(), self.min_streams, self.bits).await?;
            let most_members = stage.iter().map(Vec::len).fold(1, usize::max);
            let occupied = party.at_least(small_members.expose(), 1, most_members.ilog2() + 1).await?;
            small.expose_mut().extend_from_slice(only_occupied(&occupied, large.expose()).expose());
        }
        Ok(shared_bits(small.expose()))
    }

    /// With devices that have re-enrolled, a part of a row can count more streams than the whole. So a row's own gate closes
    /// its others.
    async fn hide_rows(&self, party: &mut Party, open: &SharedBits, words: &mut [u64]) -> Result<(), Error> {
        // The gate of each such row, and for each word in one its position and its row.
        let (mut row_gates, mut places) = (Vec::new(), Vec::new());
        for Placed { plan, thresholds, first_word, first_gate } in placed(&self.plan) {
            let Some(gate) = thresholds.row_gate.filter(|_| plan.gates() > 1) else { continue };
            places
                .extend((0..plan.words()).map(|word| (first_word + word, row_gates.len() + word / plan.totals.len())));
            row_gates.extend((0..plan.rows()).map(|row| first_gate + row * plan.gates() + gate as usize));
        }
        if places.is_empty() {
            return Ok(());
        }
        let rows = row_gates.iter().map(|&gate| open.expose()[gate] == 1).collect();
        let mut kept = Secret::new(Vec::from_iter(places.iter().map(|&(word, _)| words[word])));
        party.select(&rows, kept.expose_mut(), |place| places[place].1).await?;
        for (&(word, _), &share) in places.iter().zip(kept.expose()) {
            words[word] = share;
        }
        Ok(())
    }
}

/// Every large block is occupied, so the small ones are those that are only one of the two.
fn only_occupied(occupied: &SharedBits, large: &[u8]) -> SharedBits {
    occupied.expose().iter().zip(large).map(|(occupied, large)| occupied != large).collect()
}

fn shared_bits(shares: &[u8]) -> SharedBits {
    shares.iter().map(|&share| share == 1).collect()
}
