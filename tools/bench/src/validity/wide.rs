//! A range over a wide attribute, with and without verification, from the analyst's first request to its table.

use veilsum_device::gateway::Readings;
use veilsum_task::{Devices, Round};

use crate::report::Row;
use crate::service::site::{Site, value};
use crate::{Outcome, check, timing};

const STREAMS: i64 = 4000;
const ROUNDS: Round = 30;
const TRIALS: i64 = 9;

/// The attribute has five lanes, of which the last two are wide.
const TASK: &str = "name = 'bench'\nstep = '1d'\ncolumns = { stream = 'id', time = 'time' }\n\
                    attributes.income.range = [0, 1000000]\nmeasures.value.range = [0, 65535]\n\
                    privacy = { mode = 'exact', min_streams = 1 }";

fn income(stream: i64) -> i64 {
    stream * 7919 % 1_000_001
}

fn load(devices: Devices) -> Outcome<Site> {
    let mut site = Site::deploy(&format!("devices = '{devices}'\n{TASK}"))?;
    let own = |stream: i64| {
        let values: Vec<(Round, i64)> = (0..ROUNDS).map(|round| (round, value(stream, round))).collect();
        (format!("meter-{stream}"), [income(stream) as u64], [values])
    };
    let streams: Vec<_> = (0..STREAMS).map(own).collect();
    let readings: Vec<Readings<'_>> =
        streams.iter().map(|(id, codes, values)| Readings::new(id, codes, values)).collect();
    site.send(&readings, &site.connect(None)?)?;
    Ok(site)
}

/// The nanoseconds for each stream of one query. Each `trial` has other ends, in the middle of nodes of every lane.
fn ask(site: &Site, trial: i64) -> Outcome<f64> {
    let range = 0x2_7777 + 0x1000 * trial..=0xa_8888 + 0x1000 * trial;
    let sql = format!("SELECT SUM(value) FROM readings WHERE income BETWEEN {} AND {}", range.start(), range.end());
    let (table, nanoseconds) = timing::once(|| site.ask(&sql));
    let (table, selected) = (table?, (0..STREAMS).filter(|&stream| range.contains(&income(stream))));
    let plain: i64 = selected.flat_map(|stream| (0..ROUNDS).map(move |round| value(stream, round))).sum();
    check(&sql, table.text(&table.rows()[0][0]).into_owned(), plain.to_string())?;
    Ok(nanoseconds / STREAMS as f64)
}

/// A range that is asked for the first time, and one that is asked again.
pub(super) fn range() -> Outcome<[Row; 2]> {
    let (sites, mut fastest) = ([load(Devices::Verified)?, load(Devices::Trusted)?], [[f64::INFINITY; 2]; 2]);
    for trial in 0..TRIALS {
        for times in &mut fastest {
            for (site, time) in sites.iter().zip(times) {
                *time = time.min(ask(site, trial)?);
            }
        }
    }
    sites.into_iter().try_for_each(Site::stop)?;
    let row = |name: &'static str, [ours_ns, baseline_ns]: [f64; 2]| Row {
        name,
        unit: "stream",
        ours_ns,
        baseline: "trusted devices",
        baseline_ns,
    };
    Ok([row("wide_range", fastest[0]), row("wide_range_again", fastest[1])])
}
