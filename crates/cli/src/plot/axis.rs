//! Axes: a range, and labelled ticks at round numbers or round times.

use veilsum_common::text::thousands;
use veilsum_common::time::{self, DAY, HOUR, MINUTE, ORIGIN, SECOND, Wall};

/// The most ticks along the bottom of a chart.
const TIME_TICKS: i64 = 7;
const NUMBER_TICKS: f64 = 6.0;

pub(super) struct Axis {
    low: f64,
    high: f64,
    pub(super) ticks: Vec<(f64, String)>,
}

impl Axis {
    /// From zero, or below it, to a round number past every value.
    pub(super) fn of_values(values: impl Iterator<Item = f64>) -> Axis {
        let (low, high) = values.fold((0.0f64, 0.0f64), |(low, high), value| (low.min(value), high.max(value)));
        let high = if low == high { 1.0 } else { high };
        let step = round_step(high - low);
        Axis::of_numbers((low / step).floor() * step, (high / step).ceil() * step, step)
    }

    /// Exactly from `low` to `high`.
    pub(super) fn between(low: f64, high: f64) -> Axis {
        Axis::of_numbers(low, high, round_step((high - low) / 2.0))
    }

    fn of_numbers(low: f64, high: f64, step: f64) -> Axis {
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        let label = |value: f64| match decimals {
            _ if value.abs() >= 1e15 => format!("{value:.1e}"),
            0 if value.abs() >= 1e4 || step >= 1e3 => {
                format!("{}{}", if value < 0.0 { "-" } else { "" }, thousands(value.abs() as u64))
            }
            _ => format!("{value:.decimals$}"),
        };
        let (first, last) = ((low / step - 1e-9).ceil() as i64, (high / step + 1e-9).floor() as i64);
        let ticks =
            (first..=last).take(100).map(|tick| tick as f64 * step).map(|value| (value, label(value))).collect();
        Axis { low, high, ticks }
    }

    /// Between two wall-clock times, with ticks at least `finest` apart. `position` places a
    /// wall-clock time on the axis.
    pub(super) fn of_times(first: Wall, last: Wall, finest: i64, position: impl Fn(Wall) -> f64) -> Axis {
        let span = last - first;
        let lengths = [
            SECOND,
            10 * SECOND,
            MINUTE,
            5 * MINUTE,
            15 * MINUTE,
            HOUR,
            3 * HOUR,
            6 * HOUR,
            12 * HOUR,
            DAY,
            2 * DAY,
            7 * DAY,
            14 * DAY,
        ];
        let (walls, format): (Vec<Wall>, &str) = match lengths
            .into_iter()
            .find(|&length| length >= finest && span / length < TIME_TICKS)
        {
            Some(length) => {
                let format = if length >= DAY {
                    "%-d %b %Y"
                } else if length >= MINUTE {
                    "%-d %b %H:%M"
                } else {
                    "%H:%M:%S"
                };
                ((first + (ORIGIN - first).rem_euclid(length)..=last).step_by(length as usize).collect(), format)
            }
            None => {
                let months = time::month_number(first)..=time::month_number(last);
                let count = months.end() - months.start();
                let step =
                    [1, 2, 3, 6, 12, 24, 60, 120].into_iter().find(|step| count / step <= TIME_TICKS).unwrap_or(1200);
                let starts = months.filter(|month| month % step == 0).map(time::month_start);
                (starts.filter(|&start| start >= first).collect(), if step >= 12 { "%Y" } else { "%b %Y" })
            }
        };
        let ticks =
            walls.into_iter().map(|wall| (position(wall), time::civil(wall).strftime(format).to_string())).collect();
        Axis { low: position(first), high: position(last), ticks }
    }

    /// Where `value` lies, when the axis runs from `start` to `end`.
    pub(super) fn place(&self, value: f64, start: f64, end: f64) -> f64 {
        start + (end - start) * if self.high > self.low { (value - self.low) / (self.high - self.low) } else { 0.5 }
    }
}

/// One, two or five times a power of ten.
fn round_step(span: f64) -> f64 {
    let least = span / NUMBER_TICKS;
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|&step| step >= least).unwrap_or(10.0 * power)
}
