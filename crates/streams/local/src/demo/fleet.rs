//! A made-up fleet of household meters. The seed shapes the data only: keys come from the system.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_task::{Code, Round};

pub(super) const TASK: &str = r#"
    name = "demo-meters"
    step = "1h"
    timezone = "Europe/London"
    columns = { stream = "meter", time = "time" }
    attributes.heating = { values = ["gas", "heat pump"] }
    attributes.occupants = { range = [1, 5] }
    attributes.tariff = { values = ["flat", "night"] }
    measures.kwh = { decimals = 3, range = [0, 25] }
"#;

/// The first hour of Monday 6 January 2025.
const FIRST_ROUND: Round = 9135 * 24;
const MAX_WATT_HOURS: f64 = 25_000.0;

/// A home's use in each hour of the day, against its mean.
const DAILY_SHAPE: [f64; 24] = [
    0.6, 0.5, 0.45, 0.45, 0.45, 0.5, 0.8, 1.2, 1.2, 1.0, 0.9, 0.9, 1.0, 0.9, 0.9, 1.0, 1.3, 1.7, 1.9, 1.8, 1.5, 1.3,
    1.0, 0.75,
];

pub(super) struct Home {
    pub(super) id: String,
    pub(super) has_heat_pump: bool,
    pub(super) occupants: u32,
    pub(super) has_night_tariff: bool,
    /// Rounds and watt-hours.
    pub(super) readings: Vec<(Round, i64)>,
}

impl Home {
    pub(super) fn generate(number: u64, days: i64) -> Home {
        let mut rng = ChaCha8Rng::seed_from_u64(number);
        let has_heat_pump = rng.random_bool(0.25);
        let occupants = [1, 1, 1, 2, 2, 2, 3, 3, 4, 5][rng.random_range(0..10)];
        let has_night_tariff = rng.random_bool(if has_heat_pump { 0.6 } else { 0.2 });
        let mean = (140.0 + 75.0 * f64::from(occupants)) * rng.random_range(0.6..1.5);
        let heating = if has_heat_pump { rng.random_range(400.0..900.0) } else { 0.0 };

        let mut readings = Vec::new();
        let mut offline_until = 0;
        for hour in 0..24 * days {
            if rng.random_bool(0.003) {
                offline_until = hour + rng.random_range(1..12);
            }
            let is_night = hour % 24 < 6;
            // A night tariff draws heating and laundry into the cheap hours.
            let shift = match (has_night_tariff, is_night) {
                (true, true) => 1.9,
                (true, false) => 0.7,
                (false, _) => 1.0,
            };
            let appliance = if rng.random_bool(0.03 * shift) { rng.random_range(500.0..2500.0) } else { 0.0 };
            let steady = mean * DAILY_SHAPE[hour as usize % 24] + heating * shift;
            let watt_hours = steady * rng.random_range(0.7..1.3) + appliance;
            if hour >= offline_until {
                readings.push((FIRST_ROUND + hour, watt_hours.min(MAX_WATT_HOURS) as i64));
            }
        }
        Home { id: format!("meter-{number:04}"), has_heat_pump, occupants, has_night_tariff, readings }
    }

    /// The home's attributes, in the task's order.
    pub(super) fn codes(&self) -> [Code; 3] {
        [self.has_heat_pump.into(), (self.occupants - 1).into(), self.has_night_tariff.into()]
    }
}
