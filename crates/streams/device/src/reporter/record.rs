//! Taking a reading.

use alloc::vec::Vec;

use veilsum_common::defaults::CLOCK_TOLERANCE_MINUTES;
use veilsum_common::fixed_point::{self, BILLION};
use veilsum_core::Secret;
use veilsum_wire::{Instant, Quantity, Rule};

use super::codes::{self, Fields};
use super::rounds::Tally;
use super::state::Life;
use super::{Error, Fault, Reporter};

/// What a device has made of a reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recorded {
    /// A value has more decimals than its measure, so its round's value is rounded.
    pub is_rounded: bool,
    /// Its round's value is now outside the range, so the nearer bound stands for it. Leaving it out would show the servers that.
    pub is_clamped: bool,
    /// Some or all of it is not kept, as the device has left, or a measure starts only with a later version of the task.
    pub is_left_out: bool,
}

impl Reporter {
    /// Takes a reading: measures with their values as decimal text, and dimensions with their categories. It counts once the
    /// state is stored.
    ///
    /// With no `time` it goes to the open round. A reading for a round that has left is sent as a revision, which the servers
    /// see. Recording never makes a scheduled device send, or changes when it does.
    pub fn record(&mut self, reading: &[(&str, &str)], time: Option<Instant>, now: Instant) -> Result<Recorded, Error> {
        let (state, left_out) = (&self.state, Recorded { is_left_out: true, ..Recorded::default() });
        let latest = &state.latest().schema;
        let declared = || latest.quantities.iter().filter(|own| !own.name.is_empty());
        codes::check(reading, &latest.dimensions, |name| declared().any(|own| codes::is_same(&own.name, name)))?;
        let mut given = 0;
        for quantity in declared() {
            given += usize::from(amount(quantity, reading)?.is_some());
        }
        if given == 0 {
            return Err(Fault::NoValue.into());
        }
        if matches!(state.life, Life::Erasing | Life::Erased) {
            return Ok(left_out);
        }
        self.expect_active()?;
        let round = time.map_or_else(|| state.open_round(now), |time| state.timetable.rounds.at(time));
        if time.is_some_and(|time| time > now.saturating_add(CLOCK_TOLERANCE_MINUTES * 60_000_000)) {
            return Err(Fault::Future.into());
        }
        if round < state.rounds.first_kept {
            return Err(Fault::TooOld.into());
        }
        let span = state.span_of(round);
        // The clock may have been ahead when it withdrew.
        if span.term.is_gap() || (state.has_withdrawn() && round >= state.open_round(now)) {
            return Ok(left_out);
        }

        let (schema, time, mut recorded) = (&span.blueprint.schema, time.unwrap_or(now), Recorded::default());
        let (cell, mut tallies) = (codes::cell(schema, reading), Secret::new(Vec::with_capacity(given + 1)));
        // The marker of rows is first, and is needed only if a measure follows it.
        for (number, quantity) in schema.quantities.iter().enumerate().rev() {
            let marker = (quantity.name.is_empty() && !tallies.expose().is_empty()).then_some((0, true));
            let Some((amount, is_exact)) = marker.map_or_else(|| amount(quantity, reading), |own| Ok(Some(own)))?
            else {
                continue;
            };
            let measure = (number * schema.cells() + cell) as u16;
            let new = Tally { round, measure, rule: quantity.rule, count: 1, amount, time };
            let second = || Fault::SecondValue.at(codes::field(reading, &quantity.name).map_or(0, |(own, _)| own));
            let tally = state.rounds.get(round, measure).map_or(Some(new), |old| old.with(new)).ok_or_else(second)?;
            recorded.is_rounded |= !is_exact;
            recorded.is_clamped |= !quantity.range.contains(&tally.units());
            given -= usize::from(marker.is_none());
            tallies.expose_mut().push(tally);
        }
        let added = tallies.expose().iter().filter(|own| state.rounds.get(round, own.measure).is_none()).count();
        if added > 0 && state.rounds.from(state.rounds.next).len() + added > self.options.capacity as usize {
            return Err(Fault::Full.into());
        }

        let state = &mut self.state;
        for tally in tallies.expose() {
            // A repeat must not become a revision.
            if state.rounds.get(round, tally.measure).is_none_or(|old| old.count != tally.count) {
                state.rounds.put(*tally);
            }
        }
        state.counts.recorded += 1;
        state.counts.rounded += u64::from(recorded.is_rounded);
        state.counts.clamped += u64::from(recorded.is_clamped);
        self.touch();
        Ok(Recorded { is_left_out: given > 0, ..recorded })
    }
}

/// What a reading has for a measure, in billionths of a unit, and whether that is a whole number of units.
fn amount(quantity: &Quantity, reading: Fields<'_>) -> Result<Option<(i128, bool)>, Error> {
    match (quantity.rule, codes::field(reading, &quantity.name)) {
        (Rule::CountAll, _) | (Rule::Count, Some(_)) => {
            Ok(Some((i128::from(10u64.pow(quantity.decimals)) * BILLION, true)))
        }
        (_, None) => Ok(None),
        (Rule::Register, Some((field, _))) => Err(Fault::Register.at(field)),
        (rule, Some((field, text))) => {
            let scaled = fixed_point::parse(text.as_bytes(), quantity.decimals).ok_or(Fault::NotANumber.at(field))?;
            // Values that are combined are rounded only afterwards.
            let dropped = if rule == Rule::Single { 0 } else { scaled.dropped_billionths() };
            Ok(Some((i128::from(scaled.units) * BILLION + i128::from(dropped), scaled.exact)))
        }
    }
}

impl Tally {
    /// The tally after one more reading, unless its rule takes only one. The same one again changes nothing.
    fn with(&self, new: Tally) -> Option<Tally> {
        let amount = match self.rule {
            Rule::Single | Rule::Register => return (self.amount == new.amount).then_some(*self),
            Rule::Sum | Rule::Mean | Rule::Count | Rule::CountAll => self.amount.saturating_add(new.amount),
            Rule::Last if new.time < self.time => self.amount,
            Rule::Last => new.amount,
            Rule::Min => self.amount.min(new.amount),
            Rule::Max => self.amount.max(new.amount),
        };
        Some(Tally { amount, count: self.count.wrapping_add(1), time: self.time.max(new.time), ..*self })
    }
}
