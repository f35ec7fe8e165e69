//! The main job on a made-up fleet, with a look at what each party saw.

mod cheat;
mod fleet;

use std::time::{Duration, Instant};

use crate::deployment::Sent;
use rayon::prelude::*;
use veilsum_common::{Error, Silent, fixed_point};
use veilsum_core::codec::{Decode, DecodeError};
use veilsum_protocol::{Enrolment, Share, Upload};
use veilsum_sql::{Query, Table};
use veilsum_task::Task;

use crate::Deployment;
pub use cheat::Cheat;
use fleet::Home;

const HOMES: u64 = 5000;
const DAYS: i64 = 28;
const READINGS_SHOWN: usize = 4;

const SQL: &str = "\
SELECT heating, tariff, COUNT(DISTINCT stream) AS homes, SUM(kwh) AS kwh,
       round(100 * SUM(kwh) FILTER (WHERE hour(time) < 6) / SUM(kwh), 1) AS night_pct
FROM readings
WHERE occupants BETWEEN 2 AND 4
GROUP BY heating, tariff ORDER BY heating, tariff";

/// The position of `SUM(kwh)` among the query's columns.
const KWH_COLUMN: usize = 3;

const TOTAL_SQL: &str = "SELECT SUM(kwh) FROM readings WHERE occupants BETWEEN 2 AND 4";

/// One reading, as the meter and as a server have it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// The start of its round.
    pub time: String,
    /// The reading's value.
    pub kwh: String,
    /// What both servers were sent.
    pub ciphertext: u64,
}

/// What happened in a run of the demonstration.
#[derive(Debug)]
#[non_exhaustive]
pub struct Demo {
    /// Meters in the fleet.
    pub meters: u64,
    /// Hourly readings that they sent.
    pub readings: u64,
    /// One meter's id.
    pub meter: String,
    /// That meter's attributes, in words.
    pub attributes: String,
    /// The key that it gave the leader.
    pub leader_key: Vec<u8>,
    /// That meter's first readings.
    pub first_readings: Vec<Reading>,
    /// The analyst's query.
    pub sql: &'static str,
    /// The query's result.
    pub table: Table,
    /// The leader's and the helper's shares of the selected homes' total, in watt-hours.
    pub total_shares: [u64; 2],
    /// One more meter, which tries to spoil that total.
    pub cheat: Cheat,
    /// Whether every group's total equals the one added up in the clear.
    pub matches_plain_sums: bool,
    /// The time to enrol the fleet, and to encrypt and store its readings.
    pub load_time: Duration,
    /// The time for the query, on both servers.
    pub query_time: Duration,
}

/// Generates a fleet, encrypts it, and queries it.
pub fn run() -> Result<Demo, Error> {
    let verified = Task::parse(fleet::TASK)?;
    let task = verified.without_checks();
    let homes: Vec<Home> = (1..=HOMES).into_par_iter().map(|number| Home::generate(number, DAYS)).collect();

    let start = Instant::now();
    let send = |home: &Home| Sent::by_device(&task, &home.id, &home.codes(), std::slice::from_ref(&home.readings));
    let sent: Vec<Sent> = homes.par_iter().map(send).collect::<Result<_, _>>()?;
    let mut deployment = Deployment::empty(&task)?;
    deployment.deliver(&sent)?;
    let load_time = start.elapsed();

    let start = Instant::now();
    let table = deployment.answer(&Query::parse(&task, SQL, 0)?, &Silent)?;
    let query_time = start.elapsed();

    let total_query = Query::parse(&task, TOTAL_SQL, 0)?;
    let (_, [leader, helper]) = deployment.shares(&total_query, &Silent)?;
    // The plan's totals are the sum, and then the count, which tells an empty sum from zero.
    let sum_share =
        |share: &[u8]| Ok::<u64, Error>(received(Share::decode(share))?.words.first().copied().unwrap_or(0));

    let cheater = Home { occupants: 2, ..Home::generate(HOMES + 1, DAYS) };
    let cheat = cheat::play(&verified, &cheater, deployment, TOTAL_SQL)?;

    let (home, sent) = (&homes[0], &sent[0]);
    let ciphertexts = received(Upload::decode(&sent.upload))?.runs.into_iter().flat_map(|run| run.ciphertexts);
    let first_readings =
        home.readings.iter().zip(ciphertexts).take(READINGS_SHOWN).map(|(&(round, units), ciphertext)| Reading {
            time: task.calendar().format(round),
            kwh: fixed_point::format(units, 3),
            ciphertext,
        });
    let heating = if home.has_heat_pump { "heat pump" } else { "gas" };
    let tariff = if home.has_night_tariff { "night" } else { "flat" };
    Ok(Demo {
        meters: HOMES,
        readings: homes.iter().map(|home| home.readings.len() as u64).sum(),
        meter: home.id.clone(),
        attributes: format!("{heating}, {tariff} tariff, {} at home", home.occupants),
        leader_key: received(Enrolment::decode(sent.enrolments[0].expose()))?.key.expose().clone(),
        first_readings: first_readings.collect(),
        sql: SQL,
        total_shares: [sum_share(&leader)?, sum_share(&helper)?],
        matches_plain_sums: table.rows().iter().map(|row| table.text(&row[KWH_COLUMN])).eq(plain_sums(&homes)),
        table,
        cheat,
        load_time,
        query_time,
    })
}

fn received<T>(message: Result<T, DecodeError>) -> Result<T, Error> {
    message.map_err(veilsum_common::Error::from)
}

/// The query's `kwh` column, added up without any cryptography.
fn plain_sums(homes: &[Home]) -> [String; 4] {
    let mut sums = [0i64; 4];
    for home in homes.iter().filter(|home| (2..=4).contains(&home.occupants)) {
        let group = 2 * usize::from(home.has_heat_pump) + usize::from(home.has_night_tariff);
        sums[group] += home.readings.iter().map(|&(_, units)| units).sum::<i64>();
    }
    sums.map(|sum| fixed_point::format(sum, 3))
}
