//! dp mode: how far one stream can move each total.
//!
//! Two data sets are *neighbours* if they differ in one stream's attributes, consent and values over one period. In each round
//! that the query selects, the stream can go from the least that it can add to the most, and 0 is always among those, as a
//! filter or its consent can leave it out. With dimensions it can do so in every cell. Where it can leave one row or bucket for
//! another, both change.

use std::collections::{BTreeMap, HashMap};

use num_bigint::BigUint;
use veilsum_common::Error;
use veilsum_common::text::thousands;
use veilsum_protocol::{Class, Plan, Price, Statistic, Total};
use veilsum_sfss::RoundSet;
use veilsum_task::{Budget, Consent, Sensitivity, Task, root_up};

use super::magnitude;

/// The bits after the point in a root of a squared sensitivity.
const ROOT_POINT: u32 = 32;

/// The selected rounds of one period.
pub(super) struct Touched {
    /// All its rounds, selected or not.
    pub(super) length: u64,
    pub(super) rounds_by_class: HashMap<Class, u64>,
}

pub(super) fn touched_periods(budget: &Budget, plan: &Plan) -> Result<(RoundSet, Vec<Touched>), Error> {
    let (mut periods, mut touched, mut period_end) = (RoundSet::default(), Vec::<Touched>::new(), i64::MIN);
    for segment in &plan.segments {
        let mut round = segment.rounds.start;
        while round < segment.rounds.end {
            if round >= period_end {
                if periods.count() == Price::MAX_PERIODS {
                    return Err(too_many_periods());
                }
                let period = budget.period_of(round);
                let rounds = budget.rounds_of(period);
                period_end = rounds.end.max(round + 1);
                periods.cover(period..period + 1);
                touched.push(Touched { length: period_end.abs_diff(rounds.start), rounds_by_class: HashMap::new() });
            }
            let (end, last) = (segment.rounds.end.min(period_end), touched.len() - 1);
            *touched[last].rounds_by_class.entry(plan.time_classes[segment.class as usize]).or_default() +=
                end.abs_diff(round);
            round = end;
        }
    }
    Ok((periods, touched))
}

pub(super) fn too_many_periods() -> Error {
    Error::new(format!("the query touches more than {} periods", thousands(Price::MAX_PERIODS)), "shorten its window")
}

/// A total's sensitivity to one stream's data.
pub(super) struct Sensitivities {
    /// Over the worst period, which sets the noise.
    pub(super) period: Sensitivity,
    /// Over the whole window, which the lifetime is charged for.
    pub(super) window: Sensitivity,
}

/// How much one stream can add to a total. Sums saturate only where the noise would not fit anyway.
#[derive(Clone, Copy, Default)]
struct Reach {
    up: u128,
    down: u128,
    /// The larger of the two in each round, which is more than either if their signs differ.
    either: u128,
}

/// Where a stream's readings can go.
#[derive(Clone, Copy)]
enum Freedom {
    /// They stay in their row, or are left out.
    Values,
    /// They can all move to another group's row.
    Groups,
    /// Each can also move to another of the buckets that share this total's part of epsilon.
    Buckets,
}

impl Reach {
    fn joined(self, other: Reach, join: impl Fn(u128, u128) -> u128) -> Reach {
        Reach {
            up: join(self.up, other.up),
            down: join(self.down, other.down),
            either: join(self.either, other.either),
        }
    }

    /// The sensitivity of the rows of one time group.
    fn sensitivity(self, freedom: Freedom) -> Sensitivity {
        let [up, down, either] = [self.up, self.down, self.either].map(BigUint::from);
        let (swing, farthest) = (&up + &down, up.max(down));
        match freedom {
            Freedom::Values => Sensitivity { l2_squared: swing.pow(2), l1: swing },
            Freedom::Groups => Sensitivity { l2_squared: swing.pow(2).max(farthest.pow(2) * 2u8), l1: farthest * 2u8 },
            Freedom::Buckets => {
                let squares = if self.up > 0 && self.down > 0 { 4u8 } else { 2 };
                Sensitivity { l2_squared: either.pow(2) * squares, l1: either * 2u8 }
            }
        }
    }
}

/// If the total `shares_part` of epsilon with other buckets, these are the sensitivities of them all.
pub(super) fn of_total(
    task: &Task,
    plan: &Plan,
    total: &Total,
    shares_part: bool,
    periods: &[Touched],
) -> Sensitivities {
    let freedom = match (shares_part, plan.leaf_groups() > 1) {
        (true, _) => Freedom::Buckets,
        (false, true) => Freedom::Groups,
        (false, false) => Freedom::Values,
    };
    let (of_round, is_distinct) =
        (reach_by_profile(task, plan, total), matches!(total.statistic, Statistic::Streams(_)));
    let (mut worst, mut window) = (Sensitivity::default(), Sensitivity::default());
    let mut squares_by_group: HashMap<u32, Vec<BigUint>> = HashMap::new();
    for period in periods {
        let mut by_group: BTreeMap<u32, Reach> = BTreeMap::new();
        for (class, &rounds) in &period.rounds_by_class {
            let own = by_group.entry(class.group).or_default();
            *own = own.joined(of_round[class.profile as usize], |so_far, each| match is_distinct {
                true => so_far.max(each),
                false => so_far.saturating_add(each.saturating_mul(rounds.into())),
            });
        }
        let mut own = Sensitivity::default();
        for (group, reach) in by_group {
            let Sensitivity { l1, l2_squared } = reach.sensitivity(freedom);
            own = Sensitivity { l1: own.l1 + l1, l2_squared: own.l2_squared + &l2_squared };
            squares_by_group.entry(group).or_default().push(l2_squared);
        }
        window.l1 += &own.l1;
        worst = Sensitivity { l1: worst.l1.max(own.l1), l2_squared: worst.l2_squared.max(own.l2_squared) };
    }
    window.l2_squared = squares_by_group.into_values().map(square_of_sum).sum();
    Sensitivities { period: worst, window }
}

/// Changes to the same rows add up before they are squared.
fn square_of_sum(mut squares: Vec<BigUint>) -> BigUint {
    if squares.len() == 1 {
        return squares.remove(0);
    }
    let sum: BigUint = squares.into_iter().map(|square| root_up(&(square << (2 * ROOT_POINT)))).sum();
    // A squared distance between whole numbers is whole, so rounding down loses nothing.
    sum.pow(2) >> (2 * ROOT_POINT)
}

/// For each time profile, what one round can add under any attributes.
fn reach_by_profile(task: &Task, plan: &Plan, total: &Total) -> Vec<Reach> {
    let [above, below] = extremes(task, total);
    let mut reaches = vec![Reach::default(); plan.time_profiles()];
    for weights in total.weights.chunks(reaches.len().max(1)) {
        for (reach, weight) in reaches.iter_mut().zip(weights) {
            let signed = if weight.is_negative() { [below, above] } else { [above, below] };
            let [up, down] = signed.map(|size| size.saturating_mul(weight.unsigned_abs().into()));
            *reach = reach.joined(Reach { up, down, either: up.max(down) }, u128::max);
        }
    }
    reaches
}

/// How far above and below zero one round can be before its weights, over all the total's cells.
fn extremes(task: &Task, total: &Total) -> [u128; 2] {
    if !matches!(total.statistic, Statistic::Sum(_)) {
        return [magnitude(task, total), 0];
    }
    let weight = u128::from(task.consent().and_then(Consent::max_weight).unwrap_or(1));
    let ranges =
        || total.statistics().filter_map(Statistic::measure).map(|own| task.measures()[usize::from(own)].sent_range());
    let [above, below]: [u128; 2] = [
        ranges().map(|range| u128::from(range.end().max(&0).unsigned_abs())).sum(),
        ranges().map(|range| u128::from(range.start().min(&0).unsigned_abs())).sum(),
    ];
    [above * weight, below * weight]
}
