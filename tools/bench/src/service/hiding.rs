//! What hiding small groups adds to a query.

use getrandom::SysRng;
use veilsum_core::Role;
use veilsum_task::{Devices, Round};
use veilsum_twoparty::{Party, Session, play_both};

use super::site::{DEVICES, REGIONS, Site, value};
use super::{TURNS, time};
use crate::report::Row;
use crate::{Outcome, check};

const ROWS: i64 = 10_000;
const ROUNDS: Round = ROWS / REGIONS;

/// Just few enough that every region has them.
const MIN_STREAMS: i64 = DEVICES / REGIONS;

const SQL: &str = "SELECT region, time, SUM(value) FROM readings GROUP BY ALL";

/// From the analyst's first request to its table. The window is open, so the servers gate three
/// times as many rows as come out.
pub(super) fn whole_query() -> Outcome<Row> {
    let (mut sites, mut times) =
        ([Site::start(Devices::Trusted, MIN_STREAMS)?, Site::start(Devices::Trusted, 1)?], [0.0; 2]);
    let in_region = |region: i64| (0..DEVICES).filter(move |device| device % REGIONS == region);
    let total = |row: i64| in_region(row / ROUNDS).map(|device| value(device, row % ROUNDS)).sum::<i64>().to_string();
    for site in &mut sites {
        // Each device sent one round as it enrolled.
        site.upload(ROUNDS - 1, &site.connect(None)?)?;
        let table = site.ask(SQL)?;
        let totals: Vec<String> = table.rows().iter().map(|row| table.text(&row[2]).into_owned()).collect();
        check(SQL, totals, (0..ROWS).map(total).collect())?;
    }
    for _ in 0..TURNS {
        for (site, total) in sites.iter().zip(&mut times) {
            *total += time(|| site.ask(SQL).map(drop))?;
        }
    }
    sites.into_iter().try_for_each(Site::finish)?;
    let [ours_ns, baseline_ns] = times.map(|total| total / TURNS as f64);
    Ok(Row { name: "hide_small_groups", unit: "query", ours_ns, baseline: "min_streams = 1", baseline_ns })
}

/// Both servers' work and traffic for as many gates, each on one total, as a fleet's size changes them.
pub(super) fn gates_alone() -> Outcome<Vec<Vec<String>>> {
    let row = |bits: u32| {
        let start = |role: Role| {
            let mut shares: Vec<u64> =
                (0..ROWS as u64).map(|row| if role == Role::Leader { row % 20 } else { 0 }).collect();
            Session::new(role, b"bench", &mut SysRng, move |mut party: Party| async move {
                let open = party.at_least(&shares, 10, bits).await?;
                party.select(&open, &mut shares, |word| word).await?;
                Ok(shares)
            })
        };
        let gated = || -> Outcome<[Vec<u64>; 2]> { Ok(play_both(start(Role::Leader)?, start(Role::Helper)?)?) };
        let [leader, helper] = gated()?;
        let kept = leader.iter().zip(helper).map(|(one, other)| one.wrapping_add(other));
        check(
            "the gated counts",
            kept.sum::<u64>(),
            (0..ROWS as u64).map(|row| row % 20).filter(|&count| count >= 10).sum(),
        )?;
        let nanoseconds = time(|| (0..TURNS).try_for_each(|_| gated().map(drop)))? / TURNS as f64;

        let (mut sessions, mut message, mut lengths) = ([start(Role::Leader)?, start(Role::Helper)?], None, Vec::new());
        loop {
            let step = sessions[lengths.len() % 2].step(message.as_deref())?;
            if step.output.is_some() && lengths.len() % 2 == 0 {
                break;
            }
            lengths.push(step.message.len());
            message = Some(step.message);
        }
        let (bytes, milliseconds) = (lengths.iter().sum::<usize>() as i64 / ROWS, format!("{:.0}", nanoseconds / 1e6));
        Ok(vec![format!("2^{bits}"), milliseconds, bytes.to_string(), (lengths.len() / 2).to_string()])
    };
    [10, 17, 24].into_iter().map(row).collect()
}
